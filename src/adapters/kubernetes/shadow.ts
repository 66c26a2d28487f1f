import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import {
  ApiError,
  type Changes,
  type Connection,
  type Draft,
  type IssuedToken,
  type KubeApi,
  type Query,
  type Scope,
  type WatchEvent,
} from '../../kube/api.js';
import type { Relay } from '../../kube/relay.js';
import { apiVersionOf, type Kind, type KindName } from '../../resources/kind.js';
import { keyOf, type Ref, type Stored, storedObject, timestampOf } from '../../resources/meta.js';
import { isMap } from '../../resources/values.js';
import { onAbort } from '../../system/signals.js';
import { type Entry, matches, Overlay } from './overlay.js';

/** A write that was not sent. It names fields and never their values. */
export interface UnsentWrite {
  readonly server: string;
  readonly verb: 'create' | 'update' | 'update status' | 'apply' | 'delete';
  readonly kind: string;
  readonly object: string;
  readonly fields?: readonly string[] | undefined;
}

function merged(live: unknown, patch: unknown): unknown {
  if (!isMap(patch)) return patch === undefined ? live : (patch ?? undefined);
  const base = isMap(live) ? live : {};
  const members = [...new Set([...Object.keys(base), ...Object.keys(patch)])].map(
    (key) => [key, merged(base[key], patch[key])] as const,
  );
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}

function fieldsOf(changes: object, depth = 2): string[] {
  return Object.entries(changes).flatMap(([key, value]) => {
    if (value === undefined) return [];
    return isMap(value) && depth > 1 ? fieldsOf(value, depth - 1).map((field) => `${key}.${field}`) : [key];
  });
}

/** The object as a write would leave it. Defaults and admission, which only the server knows, are missing. */
function afterWrite(kind: KindName, before: Stored | undefined, changes: Changes): Stored {
  const metadata = { uid: randomUUID(), generation: 1, creationTimestamp: timestampOf(new Date()) };
  const after = merged(before ?? { apiVersion: apiVersionOf(kind), kind: kind.kind, metadata }, changes) as Stored;
  const generation = before?.metadata.generation;
  if (
    !before ||
    generation === undefined ||
    isDeepStrictEqual(Reflect.get(before, 'spec'), Reflect.get(after, 'spec'))
  ) {
    return after;
  }
  return { ...after, metadata: { ...after.metadata, generation: generation + 1 } };
}

/** Reads from a real server, and only simulates writes, so that each decision is followed by the next as it would be. */
class ObserveOnlyApi implements KubeApi {
  constructor(
    private readonly real: KubeApi,
    private readonly overlay: Overlay,
    private readonly report: (write: Omit<UnsentWrite, 'server'>) => void,
    private readonly signal?: AbortSignal,
  ) {}

  /** The gate is left out, so the real client could not send a write even if it were asked to. */
  within({ signal, timeoutMs, as }: Scope): KubeApi {
    return new ObserveOnlyApi(
      this.real.within({ signal, ...(timeoutMs && { timeoutMs }), ...(as && { as }) }),
      this.overlay,
      this.report,
      signal,
    );
  }

  async get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    const real = this.overlay.simulates(kind) ? undefined : await this.real.get(kind, ref);
    const entry = real ? this.overlay.over(kind, real) : this.overlay.overNothing(kind, ref);
    return entry && !entry.gone ? (entry.object as T) : undefined;
  }

  async list<T extends Stored>(kind: Kind<T>, query: Query = {}): Promise<T[]> {
    const real = this.overlay.simulates(kind) ? [] : await this.real.list(kind, query);
    const entries = new Set([...real.map((each) => this.overlay.over(kind, each)), ...this.overlay.find(kind, query)]);
    return [...entries].filter(({ gone }) => !gone).map(({ object }) => object as T);
  }

  watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void {
    const { overlay } = this;
    const emit = ({ object, gone }: Entry): void =>
      listener(gone ? { is: 'removed', object } : { is: 'put', object: object as T });
    const endListing = (version: string): void => {
      overlay.find(kind, query).forEach(emit);
      listener({ is: 'listed', version });
    };
    const stop = overlay.watch(kind, (entry) => {
      if (matches(query, entry.object)) emit(entry);
    });
    if (this.signal) onAbort(this.signal, stop);
    if (overlay.simulates(kind)) {
      // No real watch calls back before its caller has returned.
      queueMicrotask(() => {
        listener({ is: 'listing' });
        endListing(overlay.version);
      });
      return;
    }
    this.real.watch(kind, query, (event) => {
      if (event.is === 'removed') overlay.overNothing(kind, event.object.metadata);
      if (event.is === 'put') emit(overlay.over(kind, event.object));
      else if (event.is === 'listed') endListing(overlay.widen(event.version));
      else listener('object' in event ? { ...event, object: overlay.widened(event.object) } : event);
    });
  }

  async create<T extends Stored>(kind: Kind<T>, draft: Draft): Promise<T> {
    if (await this.get(kind, draft.metadata)) {
      throw new ApiError(409, `${kind.plural} "${draft.metadata.name}" already exists`);
    }
    return this.#simulate(kind, 'create', undefined, draft);
  }

  patch<T extends Stored>(kind: Kind<T>, live: Stored, changes: Changes): Promise<T> {
    return this.#simulate(kind, 'update', live, changes);
  }

  patchStatus<T extends Stored>(kind: Kind<T>, live: Stored, status: object | null): Promise<T> {
    return this.#simulate(kind, 'update status', live, { status });
  }

  putSubresource(kind: KindName, { metadata }: Stored, subresource: string): Promise<void> {
    this.report({ verb: 'update', kind: kind.kind, object: keyOf(metadata), fields: [subresource] });
    return Promise.resolve();
  }

  requestToken(account: Ref, seconds: number): Promise<IssuedToken> {
    this.report({ verb: 'create', kind: 'TokenRequest', object: keyOf(account) });
    return Promise.resolve({ token: 'simulated', expiresAt: Date.now() + seconds * 1000 });
  }

  apply<T extends Stored>(kind: Kind<T>, draft: Draft, live: Stored | undefined): Promise<T> {
    return this.#simulate(kind, 'apply', live, draft);
  }

  dryRun(): Promise<void> {
    return Promise.resolve();
  }

  async remove(kind: KindName, live: Stored): Promise<void> {
    await this.#simulate({ ...kind, schema: storedObject }, 'delete', live, {
      metadata: { deletionTimestamp: timestampOf(new Date()) },
    });
  }

  async discover(apiVersion: string, kind: string): Promise<KindName | undefined> {
    return (
      (await this.real.discover(apiVersion, kind)) ??
      this.overlay.simulatedKinds().find((each) => each.kind === kind && apiVersionOf(each) === apiVersion)
    );
  }

  servedApis(): ReturnType<KubeApi['servedApis']> {
    return this.real.servedApis();
  }

  discoverAll(): Promise<KindName[]> {
    return this.real.discoverAll();
  }

  review(kind: KindName, spec?: object): Promise<unknown> {
    return this.real.review(kind, spec);
  }

  version(): Promise<string> {
    return this.real.version();
  }

  async #simulate<T extends Stored>(
    kind: Kind<T>,
    verb: UnsentWrite['verb'],
    live: Stored | undefined,
    changes: Changes,
  ): Promise<T> {
    // Callers often hold only a part of the object.
    const whole = live && ((await this.get({ ...kind, metadataOnly: false }, live.metadata)) ?? live);
    const next = afterWrite(kind, whole, changes);
    this.report({
      verb,
      kind: kind.kind,
      object: keyOf(next.metadata),
      fields: verb.startsWith('update') ? fieldsOf(changes) : undefined,
    });
    return this.overlay.put(kind, whole, next) as T;
  }
}

/** The same connection for `--observe-only`: nothing is written, and each write that would have been is reported. */
export function shadowOf(connection: Connection, report: (write: UnsentWrite) => void): Connection {
  const { server } = connection;
  const api = new ObserveOnlyApi(connection.api, new Overlay(), (write) => report({ server, ...write }));
  const relay: Relay = (request) =>
    ['GET', 'HEAD'].includes(request.method) && request.upgrade === undefined
      ? connection.relay(request)
      : Promise.reject(new ApiError(403, 'this replica runs with --observe-only, and passes on nothing but reads'));
  return { ...connection, api, relay };
}
