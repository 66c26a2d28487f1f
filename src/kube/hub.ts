import { Namespaces } from '../resources/core.js';
import type { Kind, ObjectOf } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import type { AddonApi } from '../resources/ocm/addon-api.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../resources/ocm/cluster.js';
import { PlacementDecisions, Placements, PlacementScores } from '../resources/ocm/placement.js';
import type { KubeApi } from './api.js';
import type { Cache } from './cache.js';
import type { Caches } from './caches.js';

const KINDS = {
  namespaces: Namespaces,
  clusters: ManagedClusters,
  clusterSets: ClusterSets,
  bindings: ClusterSetBindings,
  placements: Placements,
  decisions: PlacementDecisions,
  scores: PlacementScores,
};

type Kinds = typeof KINDS & Pick<AddonApi, 'addons' | 'templates' | 'deploymentConfigs'>;
type HubCaches = { readonly [Name in keyof Kinds]: Cache<ObjectOf<Kinds[Name]>> };

interface HubScope {
  readonly api: KubeApi;
  readonly namespace: string;
  readonly addonApi: AddonApi;
  readonly signal: AbortSignal;
}

/** The hub as one replica sees it. Each cache starts when it is first asked for, and all actors share it. */
export interface Hub extends HubScope, HubCaches, Pick<Caches, 'onProblem'> {
  /** Starts caches ahead of the actors that read them, so that the start waits for them. */
  watch(...names: readonly (keyof Kinds)[]): Cache<Stored>[];
}

export function openHub({ api, namespace, addonApi, signal, caches }: HubScope & { readonly caches: Caches }): Hub {
  const { addons, templates, deploymentConfigs } = addonApi;
  const hub = {
    ...{ api: api.within({ signal }), namespace, addonApi, signal },
    watch: (...names) => names.map((name) => hub[name] as Cache<Stored>),
    onProblem: (listener, until) => caches.onProblem(listener, until),
  } as Hub;
  for (const [name, kind] of Object.entries<Kind>({ ...KINDS, addons, templates, deploymentConfigs })) {
    // The getters are on hot paths, where working out a cache's id each time would show.
    let cache: Cache<Stored> | undefined;
    Object.defineProperty(hub, name, { get: () => (cache ??= caches.of(kind)) });
  }
  return hub;
}
