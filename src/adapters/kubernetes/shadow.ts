import { randomUUID } from 'node:crypto';
import type {
  Changes,
  Connection,
  Draft,
  IssuedToken,
  KubeApi,
  Query,
  Scope,
  WatchEvent,
} from '../../resources/api.js';
import { type Kind, type KindName, resourceNameOf } from '../../resources/kind.js';
import { isDeleting, keyOf, type Ref, type Stored, storedObject, timestampOf } from '../../resources/meta.js';
import { onAbort } from '../../system/signals.js';
import { compareVersions } from '../../system/versions.js';

/** A write that was not sent. It names fields and never their values. */
export interface UnsentWrite {
  readonly server: string;
  readonly verb: 'create' | 'update' | 'update status' | 'apply' | 'delete';
  readonly kind: string;
  readonly object: string;
  readonly fields?: readonly string[] | undefined;
}

/** Real versions get this many more digits, which leaves room between two of them for imagined ones. */
const SPARE_DIGITS = '000000';

const widened = <T extends Stored>(object: T): T => ({
  ...object,
  metadata: { ...object.metadata, resourceVersion: object.metadata.resourceVersion + SPARE_DIGITS },
});
const isMap = (value: unknown): value is Record<string, unknown> =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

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

/** Understands the selectors that Troupe itself sends. */
function matches({ namespace, labelSelector, fieldSelector }: Query, { metadata }: Stored): boolean {
  const holds = (term: string): boolean => {
    const [key = '', value] = term.replace(/^!/, '').split('=');
    const label = metadata.labels?.[key];
    return (value === undefined ? label !== undefined : label === value) !== term.startsWith('!');
  };
  const named = !fieldSelector || fieldSelector === `metadata.name=${metadata.name}`;
  return named && (!namespace || namespace === metadata.namespace) && (labelSelector?.split(',').every(holds) ?? true);
}

interface Imagined {
  readonly object: Stored;
  readonly gone: boolean;
  /** The real version that it was made from. A real change after that replaces it. */
  readonly basis: string;
}

/** What one server would hold if the writes had been sent. */
class Overlay {
  readonly #kinds = new Map<string, { objects: Map<string, Imagined>; watchers: Set<(entry: Imagined) => void> }>();
  #version = 0n;

  of(kind: KindName): { objects: Map<string, Imagined>; watchers: Set<(entry: Imagined) => void> } {
    const known = this.#kinds.get(resourceNameOf(kind)) ?? { objects: new Map(), watchers: new Set() };
    this.#kinds.set(resourceNameOf(kind), known);
    return known;
  }

  /** Takes note of a real object, and returns its stand-in if that still applies. */
  over(kind: KindName, real: Stored): Imagined {
    const { objects } = this.of(kind);
    const object = widened(real);
    const { resourceVersion } = object.metadata;
    this.passed(resourceVersion);
    const imagined = objects.get(keyOf(real.metadata));
    if (imagined && compareVersions(resourceVersion, imagined.basis) <= 0) return imagined;
    objects.delete(keyOf(real.metadata));
    return { object, gone: false, basis: resourceVersion };
  }

  passed(version: string): void {
    if (BigInt(version) > this.#version) this.#version = BigInt(version);
  }

  put(kind: KindName, from: Stored | undefined, next: Stored): Stored {
    const { objects, watchers } = this.of(kind);
    const key = keyOf(next.metadata);
    const object = { ...next, metadata: { ...next.metadata, resourceVersion: String(++this.#version) } };
    const basis = objects.get(key)?.basis ?? from?.metadata.resourceVersion ?? '';
    const entry = { object, basis, gone: isDeleting(object) && !object.metadata.finalizers?.length };
    objects.set(key, entry);
    for (const watcher of watchers) watcher(entry);
    return object;
  }
}

/** Reads from a real server, and only imagines writes, so that each decision is followed by the next as it would be. */
class ShadowApi implements KubeApi {
  constructor(
    private readonly real: KubeApi,
    private readonly overlay: Overlay,
    private readonly report: (write: Omit<UnsentWrite, 'server'>) => void,
    private readonly signal?: AbortSignal,
  ) {}

  /** The gate is left out, so the real client could not send a write even if it were asked to. */
  within({ signal, timeoutMs }: Scope): KubeApi {
    return new ShadowApi(
      this.real.within({ signal, ...(timeoutMs && { timeoutMs }) }),
      this.overlay,
      this.report,
      signal,
    );
  }

  async get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    const real = await this.real.get(kind, ref);
    const entry = real ? this.overlay.over(kind, real) : this.overlay.of(kind).objects.get(keyOf(ref));
    return entry && !entry.gone && (real ?? entry.basis === '') ? (entry.object as T) : undefined;
  }

  async list<T extends Stored>(kind: Kind<T>, query: Query = {}): Promise<T[]> {
    const real = (await this.real.list(kind, query)).map((object) => this.overlay.over(kind, object));
    return [...real, ...this.#created(kind, query)].filter(({ gone }) => !gone).map(({ object }) => object as T);
  }

  watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void {
    const { objects, watchers } = this.overlay.of(kind);
    const emit = ({ object, gone }: Imagined): void =>
      listener(gone ? { is: 'removed', object } : { is: 'put', object: object as T });
    const watcher = (entry: Imagined): void => {
      if (matches(query, entry.object)) emit(entry);
    };
    watchers.add(watcher);
    if (this.signal) onAbort(this.signal, () => watchers.delete(watcher));
    this.real.watch(kind, query, (event) => {
      if (event.is === 'put') {
        emit(this.overlay.over(kind, event.object));
        return;
      }
      if (event.is === 'removed') objects.delete(keyOf(event.object.metadata));
      if (event.is !== 'listed') {
        listener('object' in event ? { ...event, object: widened(event.object) } : event);
        return;
      }
      this.#created(kind, query).forEach(emit);
      this.overlay.passed(event.version + SPARE_DIGITS);
      listener({ is: 'listed', version: event.version + SPARE_DIGITS });
    });
  }

  create<T extends Stored>(kind: Kind<T>, draft: Draft): Promise<T> {
    return this.#imagine(kind, 'create', undefined, draft);
  }

  patch<T extends Stored>(kind: Kind<T>, live: Stored, changes: Changes): Promise<T> {
    return this.#imagine(kind, 'update', live, changes);
  }

  patchStatus<T extends Stored>(kind: Kind<T>, live: Stored, status: object | null): Promise<T> {
    return this.#imagine(kind, 'update status', live, { status });
  }

  putSubresource(kind: KindName, { metadata }: Stored, subresource: string): Promise<void> {
    this.report({ verb: 'update', kind: kind.kind, object: keyOf(metadata), fields: [subresource] });
    return Promise.resolve();
  }

  requestToken(account: Ref, seconds: number): Promise<IssuedToken> {
    this.report({ verb: 'create', kind: 'TokenRequest', object: keyOf(account) });
    return Promise.resolve({ token: 'imagined', expiresAt: Date.now() + seconds * 1000 });
  }

  apply<T extends Stored>(kind: Kind<T>, draft: Draft, live: Stored | undefined): Promise<T> {
    return this.#imagine(kind, 'apply', live, draft);
  }

  rehearse(): Promise<void> {
    return Promise.resolve();
  }

  async remove(kind: KindName, live: Stored): Promise<void> {
    await this.#imagine({ ...kind, schema: storedObject }, 'delete', live, {
      metadata: { deletionTimestamp: timestampOf(new Date()) },
    });
  }

  discover(apiVersion: string, kind: string): Promise<KindName | undefined> {
    return this.real.discover(apiVersion, kind);
  }

  discoverAll(): Promise<KindName[]> {
    return this.real.discoverAll();
  }

  version(): Promise<string> {
    return this.real.version();
  }

  #created(kind: KindName, query: Query): Imagined[] {
    return [...this.overlay.of(kind).objects.values()].filter(
      ({ basis, object }) => basis === '' && matches(query, object),
    );
  }

  async #imagine<T extends Stored>(
    kind: Kind<T>,
    verb: UnsentWrite['verb'],
    live: Stored | undefined,
    changes: Changes,
  ): Promise<T> {
    // Callers often hold only a part of the object.
    const whole = live && ((await this.get({ ...kind, metadataOnly: false }, live.metadata)) ?? live);
    const fresh = { metadata: { uid: randomUUID(), generation: 1, creationTimestamp: timestampOf(new Date()) } };
    const next = merged(whole ?? fresh, changes) as Stored;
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
  const api = new ShadowApi(connection.api, new Overlay(), (write) => report({ server, ...write }));
  return { server, api, close: () => connection.close() };
}
