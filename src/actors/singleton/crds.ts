import { ignoring, type KubeApi } from '../../resources/api.js';
import { Crds } from '../../resources/core.js';
import { CRD_REVISION, CRD_REVISION_ANNOTATION, crdOf } from '../../resources/crd.js';
import { apiVersionOf, type CustomKind, type Kind, resourceNameOf } from '../../resources/kind.js';
import { annotationOf, isDeleting, type Stored } from '../../resources/meta.js';
import { Addons, Installs } from '../../resources/ocm/addon.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../../resources/ocm/cluster.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import { PlacementDecisions, Placements, PlacementScores } from '../../resources/ocm/placement.js';
import { ManifestWorks } from '../../resources/ocm/work.js';
import { settled } from '../../system/work-queue.js';
import type { Dialect } from '../common/hub.js';
import type { Singleton } from './kind.js';

export const CUSTOM_KINDS: readonly CustomKind[] = [
  ManagedClusters,
  ClusterSets,
  ClusterSetBindings,
  Placements,
  PlacementDecisions,
  PlacementScores,
  Addons,
  Installs,
  Templates,
  DeploymentConfigs,
  ManifestWorks,
];

/** Nothing comes back for a CRD that Troupe did not make. */
function revisionOf(crd: Stored | undefined): number | undefined {
  const revision = annotationOf(crd, CRD_REVISION_ANNOTATION);
  return revision === undefined ? undefined : Number(revision);
}

/** Installs the CRDs that the hub lacks, and upgrades those that Troupe made. It never changes anyone else's. */
export function crdInstaller(hubApi: KubeApi): Singleton {
  return (context) => {
    const api = hubApi.within(context);
    const install = async (kind: CustomKind): Promise<void> => {
      const wanted = crdOf(kind);
      const live = await api.get(Crds, wanted.metadata);
      if (!live) await api.create(Crds, wanted).catch(ignoring(409));
      else if (!isDeleting(live) && (revisionOf(live) ?? Infinity) < CRD_REVISION) await api.patch(Crds, live, wanted);
      else return;
      context.log.info({ crd: wanted.metadata.name }, live ? 'upgraded a CRD' : 'installed a CRD');
    };
    const run = async (): Promise<typeof settled> => {
      await Promise.all(CUSTOM_KINDS.map(install));
      return settled;
    };
    context.queue({ name: 'install CRDs', run }).add('all');
  };
}

/** The kind at the newest of its versions that the hub serves, if it serves any. */
export async function newestServed<T extends Stored>(api: KubeApi, kind: CustomKind<T>): Promise<Kind<T> | undefined> {
  for (const version of kind.versions) {
    if (await api.discover(apiVersionOf({ ...kind, version }), kind.kind)) return { ...kind, version };
  }
  return undefined;
}

async function served<T extends Stored>(api: KubeApi, kind: CustomKind<T>): Promise<Kind<T>> {
  const newest = await newestServed(api, kind);
  if (newest) return newest;
  throw new Error(`the CRD ${resourceNameOf(kind)} is not served at ${kind.versions.join(' or ')}`);
}

/** Finds out how the hub serves OCM's API. Throws while any of it is missing. */
export async function dialectOf(api: KubeApi): Promise<Dialect> {
  for (const kind of CUSTOM_KINDS) await served(api, kind);
  const crds = await Promise.all([Addons, Installs].map((kind) => api.get(Crds, { name: resourceNameOf(kind) })));
  return {
    addons: await served(api, Addons),
    installs: await served(api, Installs),
    templates: await served(api, Templates),
    deploymentConfigs: await served(api, DeploymentConfigs),
    ownCrds: crds.every((crd) => revisionOf(crd) !== undefined),
  };
}
