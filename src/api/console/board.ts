import type { KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { refOf, type Stored } from '../../resources/meta.js';
import type { AddonApi } from '../../resources/ocm/addon-api.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { pause } from '../../system/clock.js';
import { childOf, onAbort } from '../../system/signals.js';
import { columnOf, isOverdue, rowOf, type Sighting, sightingOf, timedOut } from './standing.js';
import type { Changed, ClusterRow, FleetChanges, FleetUpdate, InstallGroup } from './wire.js';

/** Each has a backlog of its own, which begins as large as the fleet. */
const MOST_VIEWERS = 100;
const BATCH_MS = 250;
/** A browser takes three missed beats for a lost connection. */
const HEARTBEAT_MS = 5000;
const DEADLINE_CHECK_MS = 2000;

/** The keys that one viewer has yet to hear of. A slow viewer costs a key per object at most. */
type Backlog = Record<keyof FleetChanges, Set<string>>;

function changedIn<V extends Stored, T>(cache: Cache<V>, keys: Set<string>, show: (object: V) => T): Changed<T> {
  return {
    put: [...keys].map((key) => cache.get(key)).flatMap((object) => (object ? [show(object)] : [])),
    gone: [...keys].filter((key) => !cache.get(key)),
  };
}

/** The whole fleet in brief, watched once for all who look at it, until the signal aborts. */
export class Board {
  readonly #clusters: Cache<Stored & { readonly row: ClusterRow }>;
  readonly #addons: Cache<Addon>;
  readonly #installs: Cache<Sighting>;
  readonly #backlogs = new Set<Backlog>();
  #overdue = new Set<string>();

  constructor(hub: KubeApi, addonApi: Pick<AddonApi, 'addons' | 'installs'>, signal: AbortSignal) {
    const api = hub.within({ signal });
    this.#clusters = Cache.watch(api, {
      kind: ManagedClusters,
      project: (cluster) => ({ metadata: cluster.metadata, row: rowOf(cluster) }),
    });
    this.#addons = Cache.watch(api, { kind: addonApi.addons, project: whole });
    this.#installs = Cache.watch(api, { kind: addonApi.installs, project: sightingOf });
    this.#clusters.subscribe(({ key }) => this.#note('clusters', key), signal);
    this.#addons.subscribe(({ key }) => this.#note('addons', key), signal);
    this.#installs.subscribe(({ key }) => this.#note('installs', key), signal);
    const timer = setInterval(() => this.#checkDeadlines(), DEADLINE_CHECK_MS);
    onAbort(signal, () => clearInterval(timer));
  }

  get isFull(): boolean {
    return this.#backlogs.size >= MOST_VIEWERS;
  }

  /** The whole fleet and then its changes, at the reader's pace. A fleet that is not known yet is never sent as empty. */
  async *updates(signal: AbortSignal): AsyncGenerator<FleetUpdate> {
    const caches = [this.#clusters, this.#addons, this.#installs];
    const backlog: Backlog = {
      clusters: new Set(this.#clusters.keys()),
      addons: new Set(this.#addons.keys()),
      installs: new Set(this.#installs.keys()),
    };
    this.#backlogs.add(backlog);
    onAbort(signal, () => this.#backlogs.delete(backlog));

    let [isFirst, sentAt] = [true, -Infinity];
    while (!signal.aborted) {
      const hasNews = isFirst || Object.values(backlog).some(({ size }) => size > 0);
      const changes = hasNews && caches.every(({ synced }) => synced) ? this.#take(backlog) : undefined;
      if (changes) isFirst = false;
      if (changes || performance.now() - sentAt >= HEARTBEAT_MS) {
        sentAt = performance.now();
        yield { changes, problem: caches.map(({ problem }) => problem).find(Boolean) };
      }
      await pause(BATCH_MS, signal);
    }
  }

  #note(part: keyof Backlog, key: string): void {
    for (const backlog of this.#backlogs) backlog[part].add(key);
  }

  #checkDeadlines(): void {
    const [before, now] = [this.#overdue, Date.now()];
    this.#overdue = new Set();
    for (const key of this.#installs.keys()) {
      const install = this.#installs.get(key);
      const isLate = install?.attempt !== undefined && isOverdue(install, this.#addons.get(install.metadata.name), now);
      if (isLate) this.#overdue.add(key);
      if (isLate !== before.has(key)) this.#note('installs', key);
    }
  }

  #take(backlog: Backlog): FleetChanges {
    const changes = {
      clusters: changedIn(this.#clusters, backlog.clusters, ({ row }) => row),
      addons: changedIn(this.#addons, backlog.addons, columnOf),
      installs: this.#grouped(backlog.installs),
    };
    for (const keys of Object.values(backlog)) keys.clear();
    return changes;
  }

  #grouped(keys: Iterable<string>): InstallGroup[] {
    const groups = new Map<string, InstallGroup & { readonly clusters: string[] }>();
    for (const key of keys) {
      const { namespace: cluster = '', name: addon } = refOf(key);
      const install = this.#installs.get(key);
      const standing = install?.attempt && this.#overdue.has(key) ? timedOut(install.standing) : install?.standing;
      const likeness = [addon, standing?.state, standing?.version, standing?.why].join('\n');
      const group = groups.get(likeness) ?? { addon, standing, clusters: [] };
      group.clusters.push(cluster);
      groups.set(likeness, group);
    }
    return [...groups.values()];
  }
}

/**
 * Makes something when it is first asked for, and ends it once nobody has used it for `lingerMs`. So a replica that
 * nobody looks at holds nothing, and a reload does not list the fleet again.
 */
export function sharedWhileUsed<T>({
  lingerMs,
  signal,
}: {
  readonly lingerMs: number;
  readonly signal: AbortSignal;
}): (use: AbortSignal, make: (life: AbortSignal) => T) => T {
  let held: { readonly value: T; readonly life: AbortController } | undefined;
  let users = 0;
  let timer: NodeJS.Timeout | undefined;
  const end = (): void => {
    held?.life.abort();
    held = undefined;
  };
  return (use, make) => {
    if (!held) {
      const life = childOf(signal);
      held = { value: make(life.signal), life };
    }
    users++;
    clearTimeout(timer);
    onAbort(use, () => {
      if (--users === 0) timer = setTimeout(end, lingerMs).unref();
    });
    return held.value;
  };
}
