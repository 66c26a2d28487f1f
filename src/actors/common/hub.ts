import type { Logger } from 'pino';
import type { KubeApi, Query } from '../../resources/api.js';
import { Namespaces } from '../../resources/core.js';
import type { Kind } from '../../resources/kind.js';
import { keyOf, type Stored } from '../../resources/meta.js';
import { type Addon, Addons, type Install, Installs } from '../../resources/ocm/addon.js';
import {
  type ClusterSet,
  type ClusterSetBinding,
  ClusterSetBindings,
  ClusterSets,
  type ManagedCluster,
  ManagedClusters,
} from '../../resources/ocm/cluster.js';
import { type DeploymentConfig, DeploymentConfigs, type Template, Templates } from '../../resources/ocm/configs.js';
import {
  type Placement,
  type PlacementDecision,
  PlacementDecisions,
  Placements,
  type PlacementScore,
  PlacementScores,
} from '../../resources/ocm/placement.js';
import { onAbort } from '../../system/signals.js';
import { Cache, whole } from './cache.js';

/** A watch may fail for this long before the replica calls itself unready. */
const TOLERATED_FAILURE_MS = 15_000;

/** How this hub serves the add-on API. */
export interface Dialect {
  readonly addons: Kind<Addon>;
  readonly installs: Kind<Install>;
  readonly templates: Kind<Template>;
  readonly deploymentConfigs: Kind<DeploymentConfig>;
  /** Troupe's own CRDs take the fields of both versions, and a few more. */
  readonly ownCrds: boolean;
}

export const OWN_DIALECT: Dialect = {
  addons: Addons,
  installs: Installs,
  templates: Templates,
  deploymentConfigs: DeploymentConfigs,
  ownCrds: true,
};

type CacheName = { [K in keyof Hub]: Hub[K] extends { readonly position: string } ? K : never }[keyof Hub];

export interface HubOptions {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly dialect: Dialect;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** The hub as one replica sees it. Each cache starts when it is first asked for, and all actors share it. */
export class Hub {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly dialect: Dialect;
  readonly signal: AbortSignal;
  readonly #log: Logger;
  readonly #caches = new Map<string, Cache<Stored>>();
  readonly #problemListeners = new Set<() => void>();

  constructor({ api, namespace, dialect, log, signal }: HubOptions) {
    this.api = api.within({ signal });
    this.namespace = namespace;
    this.dialect = dialect;
    this.signal = signal;
    this.#log = log;
  }

  get namespaces(): Cache<Stored> {
    return this.#cache(Namespaces, whole);
  }

  get clusters(): Cache<ManagedCluster> {
    return this.#cache(ManagedClusters, whole);
  }

  get clusterSets(): Cache<ClusterSet> {
    return this.#cache(ClusterSets, whole);
  }

  get bindings(): Cache<ClusterSetBinding> {
    return this.#cache(ClusterSetBindings, whole);
  }

  get placements(): Cache<Placement> {
    return this.#cache(Placements, whole);
  }

  get decisions(): Cache<PlacementDecision> {
    return this.#cache(PlacementDecisions, whole);
  }

  get scores(): Cache<PlacementScore> {
    return this.#cache(PlacementScores, whole);
  }

  get addons(): Cache<Addon> {
    return this.#cache(this.dialect.addons, whole);
  }

  get templates(): Cache<Template> {
    return this.#cache(this.dialect.templates, whole);
  }

  get deploymentConfigs(): Cache<DeploymentConfig> {
    return this.#cache(this.dialect.deploymentConfigs, whole);
  }

  /** Starts caches ahead of the actors that read them, so that `synced` covers them. */
  watch(...names: readonly CacheName[]): Cache<Stored>[] {
    return names.map((name) => this[name] as Cache<Stored>);
  }

  get synced(): boolean {
    return [...this.#caches.values()].every((cache) => cache.synced);
  }

  /** Calls back when a watch fails, recovers or has listed afresh, none of which need change any object. */
  onProblem(listener: () => void, signal: AbortSignal): void {
    const entry = (): void => listener();
    this.#problemListeners.add(entry);
    onAbort(signal, () => this.#problemListeners.delete(entry));
  }

  problems(): string[] {
    return [...this.#caches.values()]
      .filter((cache) => !cache.synced || cache.failingForMs > TOLERATED_FAILURE_MS)
      .map(({ kind, problem }) => `the hub's ${kind.plural} are not synced${problem ? `: ${problem}` : ' yet'}`);
  }

  #cache<T extends Stored, V extends Stored>(kind: Kind<T>, project: (object: T) => V, query?: Query): Cache<V> {
    const known = this.#caches.get(kind.plural) as Cache<V> | undefined;
    if (known) return known;
    const cache = Cache.watch(this.api, {
      kind,
      query,
      project,
      onState: (cause) => {
        if (cause) this.#log.warn({ resource: kind.plural, cause }, 'cannot watch the hub');
        for (const listener of this.#problemListeners) listener();
      },
      onMalformed: ({ metadata }, cause) => {
        this.#log.error(
          { kind: kind.kind, object: keyOf(metadata), cause },
          'ignoring a version of an object that breaks its schema',
        );
      },
    });
    this.#caches.set(kind.plural, cache as Cache<Stored>);
    return cache;
  }
}
