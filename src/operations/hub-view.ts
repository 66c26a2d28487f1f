import { dependenciesOf } from '../domain/addon/spec.js';
import { ignoring, type KubeApi, type Query } from '../kube/api.js';
import { Cache, whole } from '../kube/cache.js';
import { Namespaces } from '../resources/core.js';
import type { Kind, ObjectOf } from '../resources/kind.js';
import { keyOf, type Stored } from '../resources/meta.js';
import { type Addon, Addons, Installs } from '../resources/ocm/addon.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../resources/ocm/cluster.js';
import { DeploymentConfigs, Templates } from '../resources/ocm/configs.js';
import { PlacementDecisions, Placements, PlacementScores } from '../resources/ocm/placement.js';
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

export type Shelf = keyof typeof VIEWED;

/** The hub at one moment, each kind by `NAMESPACE/NAME`. */
export type HubView = { readonly [S in Shelf]: ReadonlyMap<string, ObjectOf<(typeof VIEWED)[S]>> } & {
  /** Absent if the reader may not list them. */
  readonly namespaces?: ReadonlyMap<string, Stored> | undefined;
};

interface Source {
  readonly shelf: Shelf;
  readonly kind: Kind;
  readonly query: Query;
}

const byKey = (objects: readonly Stored[]): Map<string, Stored> =>
  new Map(objects.map((object) => [keyOf(object.metadata), object]));

function viewFrom(lists: readonly (readonly [Shelf, readonly Stored[]])[], namespaces?: readonly Stored[]): HubView {
  const shelves = Object.keys(VIEWED).map((shelf) => [
    shelf,
    byKey(lists.flatMap(([name, objects]) => (name === shelf ? objects : []))),
  ]);
  return { ...Object.fromEntries(shelves), namespaces: namespaces && byKey(namespaces) } as HubView;
}

/** Installs are the one numerous kind, so for one add-on only its own and its dependencies' are read. */
async function sourcesFor(api: KubeApi, addon: Addon | undefined): Promise<Source[]> {
  const installs = addon && [addon.metadata.name, ...dependenciesOf(addon)];
  const sources: Source[] = [];
  for (const shelf of Object.keys(VIEWED) as Shelf[]) {
    const kind = await servedKind<Stored>(api, VIEWED[shelf]);
    const narrowed = shelf === 'installs' && installs?.map((name) => ({ fieldSelector: `metadata.name=${name}` }));
    sources.push(...(narrowed || [{}]).map((query) => ({ shelf, kind, query })));
  }
  return sources;
}

/** Reads the whole hub, or what bears on one add-on. */
export async function readView(api: KubeApi, addon?: string): Promise<HubView> {
  const sources = await sourcesFor(api, addon === undefined ? undefined : await readAddon(api, addon));
  const [lists, namespaces] = await Promise.all([
    Promise.all(sources.map(async ({ shelf, kind, query }) => [shelf, await api.list(kind, query)] as const)),
    api.list(Namespaces).catch(ignoring(403)),
  ]);
  return viewFrom(lists, namespaces);
}

/** The newest view, once every watch has listed, and why it may be stale. */
export type Look = () => { readonly view: HubView | undefined; readonly problem: string | undefined };

/** Follows what bears on one add-on until the scope of `api` ends. */
export async function watchView(api: KubeApi, addon: string): Promise<Look> {
  const sources = await sourcesFor(api, await readAddon(api, addon));
  const caches = sources.map(
    ({ shelf, ...source }) => [shelf, Cache.watch(api, { ...source, project: whole })] as const,
  );
  return () => ({
    view: caches.every(([, { synced }]) => synced)
      ? viewFrom(caches.map(([shelf, cache]) => [shelf, cache.values()]))
      : undefined,
    problem: caches.map(([, { problem }]) => problem).find(Boolean),
  });
}

export function addonIn(view: HubView, name: string): Addon {
  const addon = view.addons.get(name);
  if (!addon) throw noSuchAddon(name);
  return addon;
}
