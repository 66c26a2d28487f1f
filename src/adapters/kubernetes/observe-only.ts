import { randomUUID } from 'node:crypto';
import { isDeepStrictEqual } from 'node:util';
import { ApiError, type Changes, type Connection, type KubeApi, type Query, type WatchEvent } from '../../kube/api.js';
import type { Relay } from '../../kube/relay.js';
import { replacing } from '../../resources/compare.js';
import { apiVersionOf, groupOf, type Kind, type KindName } from '../../resources/kind.js';
import { keyOf, type Ref, type Stored, storedObject, timestampOf } from '../../resources/meta.js';
import { isMap, memberOf } from '../../resources/values.js';
import { onAbort } from '../../system/signals.js';
import { type Entry, matches, Overlay } from './overlay.js';

type Verb = 'create' | 'update' | 'update status' | 'apply' | 'delete';
type Report = (write: Omit<UnsentWrite, 'server'>) => void;

/** A write that was not sent. It names fields and never their values. */
export interface UnsentWrite {
  readonly server: string;
  readonly verb: Verb;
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
  const isSameSpec = isDeepStrictEqual(memberOf(before, 'spec'), memberOf(after, 'spec'));
  if (generation === undefined || isSameSpec) return after;
  return { ...after, metadata: { ...after.metadata, generation: generation + 1 } };
}

/** Reads from a real server, and only simulates writes, so that each decision is followed by the next as it would be. */
function observeOnlyApi(real: KubeApi, overlay: Overlay, report: Report, until?: AbortSignal): KubeApi {
  async function get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined> {
    const found = overlay.simulates(kind) ? undefined : await real.get(kind, ref);
    const entry = found ? overlay.over(kind, found) : overlay.overNothing(kind, ref);
    return entry && !entry.gone ? (entry.object as T) : undefined;
  }

  async function list<T extends Stored>(kind: Kind<T>, query: Query = {}): Promise<T[]> {
    const found = overlay.simulates(kind) ? [] : await real.list(kind, query);
    const entries = new Set([...found.map((each) => overlay.over(kind, each)), ...overlay.find(kind, query)]);
    return [...entries].filter(({ gone }) => !gone).map(({ object }) => object as T);
  }

  function watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void {
    const emit = ({ object, gone }: Entry): void =>
      listener(gone ? { is: 'removed', object } : { is: 'put', object: object as T });
    const endListing = (version: string): void => {
      overlay.find(kind, query).forEach(emit);
      listener({ is: 'listed', version });
    };
    const stop = overlay.watch(kind, (entry) => {
      if (matches(query, entry.object)) emit(entry);
    });
    if (until) onAbort(until, stop);
    if (overlay.simulates(kind)) {
      // No real watch calls back before its caller has returned.
      queueMicrotask(() => {
        listener({ is: 'listing' });
        endListing(overlay.version);
      });
      return;
    }
    real.watch(kind, query, (event) => {
      if (event.is === 'removed') overlay.overNothing(kind, event.object.metadata);
      if (event.is === 'put') emit(overlay.over(kind, event.object));
      else if (event.is === 'listed') endListing(overlay.widen(event.version));
      else listener('object' in event ? { ...event, object: overlay.widened(event.object) } : event);
    });
  }

  async function simulate<T extends Stored>(
    kind: Kind<T>,
    verb: Verb,
    live: Stored | undefined,
    changes: Changes,
  ): Promise<T> {
    // Callers often hold only a part of the object.
    const whole = live && ((await get({ ...kind, metadataOnly: false }, live.metadata)) ?? live);
    const next = afterWrite(kind, whole, changes);
    const fields = verb.startsWith('update') ? fieldsOf(changes) : undefined;
    report({ verb, kind: kind.kind, object: keyOf(next.metadata), fields });
    return overlay.put(kind, whole, next) as T;
  }

  return {
    // The gate is left out, so the real client could not send a write even if it were asked to.
    within({ signal, timeoutMs, as }) {
      const scoped = real.within({ signal, ...(timeoutMs && { timeoutMs }), ...(as && { as }) });
      return observeOnlyApi(scoped, overlay, report, signal);
    },
    get,
    list,
    watch,
    async create(kind, draft) {
      if (await get(kind, draft.metadata)) {
        throw new ApiError(409, `${kind.plural} "${draft.metadata.name}" already exists`);
      }
      return simulate(kind, 'create', undefined, draft);
    },
    async update(kind, object) {
      const live = await get(kind, object.metadata);
      return simulate(kind, 'update', live, replacing(live, object) as Changes);
    },
    patch: (kind, live, changes) => simulate(kind, 'update', live, changes),
    patchStatus: (kind, live, status) => simulate(kind, 'update status', live, { status }),
    apply: (kind, draft, live) => simulate(kind, 'apply', live, draft),
    async remove(kind, live) {
      const metadata = { deletionTimestamp: timestampOf(new Date()) };
      await simulate({ ...kind, schema: storedObject }, 'delete', live, { metadata });
    },
    putSubresource(kind, { metadata }, subresource) {
      report({ verb: 'update', kind: kind.kind, object: keyOf(metadata), fields: [subresource] });
      return Promise.resolve();
    },
    requestToken(account, seconds) {
      report({ verb: 'create', kind: 'TokenRequest', object: keyOf(account) });
      return Promise.resolve({ token: 'simulated', expiresAt: Date.now() + seconds * 1000 });
    },
    portForward: () =>
      Promise.reject(new ApiError(403, 'this replica runs with --observe-only, and forwards no ports')),
    dryRun: () => Promise.resolve(),
    discover: async (apiVersion, kind) =>
      (await real.discover(apiVersion, kind)) ??
      overlay.simulatedKinds().find((each) => each.kind === kind && apiVersionOf(each) === apiVersion),
    discoverAnyVersion: async (sought) =>
      (await real.discoverAnyVersion(sought)) ??
      overlay.simulatedKinds().find(({ kind, group }) => kind === sought.kind && group === groupOf(sought.apiVersion)),
    discoverKinds: (apiVersion) => real.discoverKinds(apiVersion),
    servedApis: () => real.servedApis(),
    discoverAll: () => real.discoverAll(),
    review: (kind, spec) => real.review(kind, spec),
    version: () => real.version(),
    fullVersion: () => real.fullVersion(),
  };
}

/** The same connection for `--observe-only`: nothing is written, and each write that would have been is reported. */
export function observeOnlyConnection(connection: Connection, report: (write: UnsentWrite) => void): Connection {
  const { server } = connection;
  const api = observeOnlyApi(connection.api, new Overlay(), (write) => report({ server, ...write }));
  const relay: Relay = (request) =>
    ['GET', 'HEAD'].includes(request.method) && request.upgrade === undefined
      ? connection.relay(request)
      : Promise.reject(new ApiError(403, 'this replica runs with --observe-only, and passes on nothing but reads'));
  return { ...connection, api, relay };
}
