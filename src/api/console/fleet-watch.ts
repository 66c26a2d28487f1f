import { missingInstallsOf } from '../../domain/addon/missing-installs.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { isSame } from '../../resources/compare.js';
import { keyOf, refOf, type Stored } from '../../resources/meta.js';
import type { AddonApi } from '../../resources/ocm/addon-api.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { pause } from '../../system/clock.js';
import { childOf, onAbort } from '../../system/signals.js';
import { type CachedInstall, cachedInstallOf, cellOf, columnOf, missingCellOf, rowOf } from './matrix.js';
import type { Changed, ClusterRow, FleetChanges, FleetUpdate, InstallGroup } from './wire.js';

/** Each has a backlog of its own, which begins as large as the fleet. */
const MOST_VIEWERS = 100;
const BATCH_MS = 250;
/** A browser takes three missed beats for a lost connection. */
const HEARTBEAT_MS = 5000;
const DEADLINE_CHECK_MS = 2000;

/** The keys that one viewer has yet to be sent. A slow viewer costs a key per object at most. */
type Backlog = Record<keyof FleetChanges, Set<string>>;

function changedIn<V extends Stored, T>(cache: Cache<V>, keys: Set<string>, show: (object: V) => T): Changed<T> {
  return {
    put: [...keys].map((key) => cache.get(key)).flatMap((object) => (object ? [show(object)] : [])),
    gone: [...keys].filter((key) => !cache.get(key)),
  };
}

/** What a cell takes from its add-on. The rest of the status changes with every install. */
function stateInputsOf(addon: Addon | undefined): unknown {
  const { generation, deletionTimestamp, annotations } = addon?.metadata ?? {};
  const wanted = addon?.status?.installProgressions?.map(({ configReferences }) => configReferences);
  return [generation, deletionTimestamp, annotations, wanted];
}

/** The keys of the installs that the add-on says cannot be created. */
function missingKeysOf(addon: Addon | undefined): string[] {
  if (!addon) return [];
  return [...missingInstallsOf(addon).listed.keys()].map((namespace) =>
    keyOf({ namespace, name: addon.metadata.name }),
  );
}

/** Watches the fleet once for all viewers, until the signal aborts. */
export class FleetWatch {
  readonly #clusters: Cache<Stored & { readonly row: ClusterRow }>;
  readonly #addons: Cache<Addon>;
  readonly #installs: Cache<CachedInstall>;
  readonly #backlogs = new Set<Backlog>();
  /** When the cells that were sent during a soak or before a deadline have to be sent again. */
  readonly #expiries = new Map<string, number>();

  constructor(hub: KubeApi, addonApi: Pick<AddonApi, 'addons' | 'installs'>, signal: AbortSignal) {
    const api = hub.within({ signal });
    this.#clusters = Cache.watch(api, {
      kind: ManagedClusters,
      project: (cluster) => ({ metadata: cluster.metadata, row: rowOf(cluster) }),
    });
    this.#addons = Cache.watch(api, { kind: addonApi.addons, project: whole });
    this.#installs = Cache.watch(api, { kind: addonApi.installs, project: cachedInstallOf });
    this.#clusters.subscribe(({ key, before, after }) => {
      this.#note('clusters', key);
      if (before?.row.outage !== after?.row.outage) this.#noteInstalls([key], [...this.#addons.keys()]);
    }, signal);
    this.#addons.subscribe(({ key, before, after }) => {
      this.#note('addons', key);
      if (isSame(stateInputsOf(before), stateInputsOf(after))) return;
      this.#noteInstalls(this.#clusters.keys(), [key]);
      for (const missing of [before, after].flatMap(missingKeysOf)) this.#note('installs', missing);
    }, signal);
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
      installs: new Set([...this.#installs.keys(), ...this.#addons.values().flatMap(missingKeysOf)]),
    };
    this.#backlogs.add(backlog);
    onAbort(signal, () => this.#backlogs.delete(backlog));

    let [isFirst, sentAt] = [true, -Infinity];
    while (!signal.aborted) {
      const hasChanges = isFirst || Object.values(backlog).some(({ size }) => size > 0);
      const changes = hasChanges && caches.every(({ synced }) => synced) ? this.#take(backlog) : undefined;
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

  #noteInstalls(clusters: Iterable<string>, addons: readonly string[]): void {
    for (const namespace of clusters) {
      for (const name of addons) {
        const addon = this.#addons.get(name);
        const hasCell =
          this.#installs.get({ namespace, name }) ?? (addon && missingInstallsOf(addon).listed.get(namespace));
        if (hasCell) this.#note('installs', keyOf({ namespace, name }));
      }
    }
  }

  #checkDeadlines(): void {
    const now = Date.now();
    for (const [key, until] of this.#expiries) {
      if (until > now) continue;
      this.#expiries.delete(key);
      this.#note('installs', key);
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
      const context = { addon: this.#addons.get(addon), outage: this.#clusters.get(cluster)?.row.outage };
      const { cell, until = Infinity } = install
        ? cellOf(install, context, Date.now())
        : { cell: missingCellOf(cluster, context) };
      if (until < Infinity) this.#expiries.set(key, Math.min(until, this.#expiries.get(key) ?? until));
      else if (!install) this.#expiries.delete(key);
      const groupKey = JSON.stringify([addon, cell]);
      const group = groups.get(groupKey) ?? { addon, cell, clusters: [] };
      group.clusters.push(cluster);
      groups.set(groupKey, group);
    }
    return [...groups.values()];
  }
}

/**
 * Makes something when it is first asked for, and ends it once nobody has used it for `lingerMs`. So a replica that
 * nobody looks at holds nothing, and a reload does not list the fleet again.
 */
export function sharedWhileUsed<T>(options: {
  readonly lingerMs: number;
  readonly signal: AbortSignal;
}): (use: AbortSignal, make: (lifetime: AbortSignal) => T) => T {
  let held: { readonly value: T; readonly lifetime: AbortController } | undefined;
  let users = 0;
  let timer: NodeJS.Timeout | undefined;
  const end = (): void => {
    held?.lifetime.abort();
    held = undefined;
  };
  return (use, make) => {
    if (!held) {
      const lifetime = childOf(options.signal);
      held = { value: make(lifetime.signal), lifetime };
    }
    users++;
    clearTimeout(timer);
    onAbort(use, () => {
      if (--users === 0) timer = setTimeout(end, options.lingerMs).unref();
    });
    return held.value;
  };
}
