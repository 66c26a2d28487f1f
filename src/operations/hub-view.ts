import { withoutDuplicates } from '../domain/addon/configs.js';
import { dependenciesOf } from '../domain/addon/spec.js';
import { ignoring, type KubeApi, type Query } from '../kube/api.js';
import { Cache, whole } from '../kube/cache.js';
import { concurrently } from '../kube/concurrently.js';
import { Namespaces } from '../resources/core.js';
import type { Kind, ObjectOf } from '../resources/kind.js';
import { keyOf, type Stored } from '../resources/meta.js';
import { type Addon, Addons, Installs } from '../resources/ocm/addon.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../resources/ocm/cluster.js';
import { DeploymentConfigs, Templates } from '../resources/ocm/configs.js';
import { PlacementDecisions, Placements, PlacementScores } from '../resources/ocm/placement.js';
import { isDeploymentConfig, isTemplate, type Pinned } from '../resources/ocm/references.js';
import { noSuchAddon, readAddon, servedKind } from './addon-controls.js';

/** What the planners read. */
export const VIEWED = {
  clusters: ManagedClusters,
  clusterSets: ClusterSets,
  bindings: ClusterSetBindings,
  placements: Placements,
  decisions: PlacementDecisions,
  scores: PlacementScores,
  addons: Addons,
  installs: Installs,
  templates: Templates,
  deploymentConfigs: DeploymentConfigs,
};

export type ViewedKind = keyof typeof VIEWED;

/** The hub at one moment, each kind by `NAMESPACE/NAME`. */
export type HubView = { readonly [S in ViewedKind]: ReadonlyMap<string, ObjectOf<(typeof VIEWED)[S]>> } & {
  /** Absent if the reader may not list them. */
  readonly namespaces?: ReadonlyMap<string, Stored> | undefined;
};

interface ListRequest {
  readonly viewed: ViewedKind;
  readonly kind: Kind;
  readonly query: Query;
}

type List = readonly [ViewedKind, readonly Stored[]];

const byKey = (objects: readonly Stored[]): Map<string, Stored> =>
  new Map(objects.map((object) => [keyOf(object.metadata), object]));

function viewFrom(lists: readonly List[], namespaces?: readonly Stored[]): HubView {
  const objectsOf = (viewed: string): Stored[] => lists.flatMap(([name, objects]) => (name === viewed ? objects : []));
  const kinds = Object.keys(VIEWED).map((viewed) => [viewed, byKey(objectsOf(viewed))]);
  return { ...Object.fromEntries(kinds), namespaces: namespaces && byKey(namespaces) } as HubView;
}

/** Installs are the one numerous kind, so for one add-on only its own and its dependencies' are read. */
async function requestsFor(api: KubeApi, addon: Addon | undefined): Promise<ListRequest[]> {
  const installs = addon && [addon.metadata.name, ...dependenciesOf(addon)];
  const requests: ListRequest[] = [];
  for (const viewed of Object.keys(VIEWED) as ViewedKind[]) {
    const kind = await servedKind<Stored>(api, VIEWED[viewed]);
    const narrowed = viewed === 'installs' && installs?.map((name) => ({ fieldSelector: `metadata.name=${name}` }));
    requests.push(...(narrowed || [{}]).map((query) => ({ viewed, kind, query })));
  }
  return requests;
}

/** Reads the whole hub, or what bears on one add-on. */
export async function readView(api: KubeApi, addon?: string): Promise<HubView> {
  const requests = await requestsFor(api, addon === undefined ? undefined : await readAddon(api, addon));
  const [lists, namespaces] = await Promise.all([
    Promise.all(requests.map(async ({ viewed, kind, query }) => [viewed, await api.list(kind, query)] as const)),
    api.list(Namespaces).catch(ignoring(403)),
  ]);
  return viewFrom(lists, namespaces);
}

/** The clusters of one add-on and what they have been given. The rights of a viewer of the console are enough to read it. */
export type InstallsView = Pick<
  HubView,
  'clusters' | 'installs' | 'placements' | 'decisions' | 'templates' | 'deploymentConfigs'
>;

/** Of the configs, it has those of `named` that the reader may get. */
export async function readInstallsView(
  api: KubeApi,
  addon: string,
  named: readonly Pinned[],
  cluster?: string,
): Promise<InstallsView> {
  const list = async (viewed: ViewedKind, query?: Query): Promise<List> => [
    viewed,
    await api.list(await servedKind<Stored>(api, VIEWED[viewed]), query),
  ];
  const [clusters, installs, ...optional] = await Promise.all([
    list('clusters', cluster === undefined ? {} : { fieldSelector: `metadata.name=${cluster}` }),
    list('installs', { fieldSelector: `metadata.name=${addon}`, namespace: cluster }),
    // Without these, each install says what selected it.
    list('placements').catch(ignoring(403)),
    list('decisions').catch(ignoring(403)),
  ]);
  const get = async (config: Pinned): Promise<List> => {
    const viewed = isTemplate(config) ? 'templates' : 'deploymentConfigs';
    const ref = { name: config.name, namespace: isTemplate(config) ? undefined : config.namespace };
    const object = await api.get(await servedKind<Stored>(api, VIEWED[viewed]), ref).catch(ignoring(403));
    return [viewed, object ? [object] : []];
  };
  const configs = withoutDuplicates(named.filter((config) => isTemplate(config) || isDeploymentConfig(config)));
  return viewFrom([clusters, installs, ...optional.filter((each) => !!each), ...(await concurrently(configs, get))]);
}

/** The newest view, once every watch has listed, and why it may be stale. */
export type ViewSnapshot = () => { readonly view: HubView | undefined; readonly problem: string | undefined };

/** Follows what bears on one add-on until the scope of `api` ends. */
export async function watchView(api: KubeApi, addon: string): Promise<ViewSnapshot> {
  const requests = await requestsFor(api, await readAddon(api, addon));
  const caches = requests.map(
    ({ viewed, ...request }) => [viewed, Cache.watch(api, { ...request, project: whole })] as const,
  );
  return () => ({
    view: caches.every(([, { synced }]) => synced)
      ? viewFrom(caches.map(([viewed, cache]) => [viewed, cache.values()]))
      : undefined,
    problem: caches.map(([, { problem }]) => problem).find(Boolean),
  });
}

export function addonIn(view: HubView, name: string): Addon {
  const addon = view.addons.get(name);
  if (!addon) throw noSuchAddon(name);
  return addon;
}
