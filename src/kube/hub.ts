import { Namespaces } from '../resources/core.js';
import type { Kind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import type { AddonApi } from '../resources/ocm/addon-api.js';
import type { Addon } from '../resources/ocm/addon.js';
import {
  type ClusterSet,
  type ClusterSetBinding,
  ClusterSetBindings,
  ClusterSets,
  type ManagedCluster,
  ManagedClusters,
} from '../resources/ocm/cluster.js';
import type { DeploymentConfig, Template } from '../resources/ocm/configs.js';
import {
  type Placement,
  type PlacementDecision,
  PlacementDecisions,
  Placements,
  type PlacementScore,
  PlacementScores,
} from '../resources/ocm/placement.js';
import type { KubeApi } from './api.js';
import type { Cache } from './cache.js';
import type { Caches } from './caches.js';

type CacheName = { [K in keyof Hub]: Hub[K] extends { readonly position: string } ? K : never }[keyof Hub];

export interface HubOptions {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly addonApi: AddonApi;
  readonly caches: Caches;
  readonly signal: AbortSignal;
}

/** The hub as one replica sees it. Each cache starts when it is first asked for, and all actors share it. */
export class Hub {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly addonApi: AddonApi;
  readonly signal: AbortSignal;
  readonly #shared: Caches;
  /** The getters are on hot paths, where working out a cache's id would show. */
  readonly #known = new Map<Kind, Cache<Stored>>();

  constructor({ api, namespace, addonApi, caches, signal }: HubOptions) {
    this.api = api.within({ signal });
    this.namespace = namespace;
    this.addonApi = addonApi;
    this.signal = signal;
    this.#shared = caches;
  }

  get namespaces(): Cache<Stored> {
    return this.#cache(Namespaces);
  }

  get clusters(): Cache<ManagedCluster> {
    return this.#cache(ManagedClusters);
  }

  get clusterSets(): Cache<ClusterSet> {
    return this.#cache(ClusterSets);
  }

  get bindings(): Cache<ClusterSetBinding> {
    return this.#cache(ClusterSetBindings);
  }

  get placements(): Cache<Placement> {
    return this.#cache(Placements);
  }

  get decisions(): Cache<PlacementDecision> {
    return this.#cache(PlacementDecisions);
  }

  get scores(): Cache<PlacementScore> {
    return this.#cache(PlacementScores);
  }

  get addons(): Cache<Addon> {
    return this.#cache(this.addonApi.addons);
  }

  get templates(): Cache<Template> {
    return this.#cache(this.addonApi.templates);
  }

  get deploymentConfigs(): Cache<DeploymentConfig> {
    return this.#cache(this.addonApi.deploymentConfigs);
  }

  /** Starts caches ahead of the actors that read them, so that the start waits for them. */
  watch(...names: readonly CacheName[]): Cache<Stored>[] {
    return names.map((name) => this[name] as Cache<Stored>);
  }

  onProblem(listener: () => void, signal: AbortSignal): void {
    this.#shared.onProblem(listener, signal);
  }

  #cache<T extends Stored>(kind: Kind<T>): Cache<T> {
    const cache = (this.#known.get(kind) as Cache<T> | undefined) ?? this.#shared.of(kind);
    this.#known.set(kind, cache as Cache<Stored>);
    return cache;
  }
}
