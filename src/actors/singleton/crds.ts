import type { Logger } from 'pino';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { Crds } from '../../resources/core.js';
import { CRD_DIGEST_ANNOTATION, CRD_REVISION, CRD_REVISION_ANNOTATION, crdOf } from '../../resources/crd.js';
import { apiVersionOf, type CustomKind, type Kind, resourceNameOf } from '../../resources/kind.js';
import { annotationOf, isDeleting, type Stored } from '../../resources/meta.js';
import type { AddonApi } from '../../resources/ocm/addon-api.js';
import { Addons, Installs } from '../../resources/ocm/addon.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../../resources/ocm/cluster.js';
import { DeploymentConfigs, Templates } from '../../resources/ocm/configs.js';
import { PlacementDecisions, Placements, PlacementScores } from '../../resources/ocm/placement.js';
import { ManifestWorks } from '../../resources/ocm/work.js';
import { type Outcome, settled } from '../../system/work-queue.js';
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

function isOutdated(live: Stored, digest: string | undefined): boolean {
  const revision = revisionOf(live) ?? Infinity;
  if (isDeleting(live) || revision > CRD_REVISION) return false;
  return revision < CRD_REVISION || (annotationOf(live, CRD_DIGEST_ANNOTATION) ?? digest) !== digest;
}

/** Installs the CRD if the server lacks it, and upgrades it if Troupe made it. It never changes anyone else's. */
export async function installCrd(api: KubeApi, kind: CustomKind, log: Logger): Promise<void> {
  const wanted = crdOf(kind);
  const live = await api.get(Crds, wanted.metadata);
  if (!live) await api.create(Crds, wanted).catch(ignoring(409));
  else if (isOutdated(live, wanted.metadata.annotations[CRD_DIGEST_ANNOTATION])) await api.patch(Crds, live, wanted);
  else return;
  log.info({ crd: wanted.metadata.name }, live ? 'upgraded a CRD' : 'installed a CRD');
}

/** Each CRD is retried by itself, so that one which is refused holds back no other. */
export function crdInstaller(hubApi: KubeApi, kinds: readonly CustomKind[]): Singleton {
  return (context) => {
    const api = hubApi.within(context);
    for (const kind of kinds) {
      const run = (): Promise<Outcome> => installCrd(api, kind, context.log).then(() => settled);
      context.queue({ name: 'install a CRD', run }).add(resourceNameOf(kind));
    }
    return {};
  };
}

/** The kind at the newest of its versions that the hub serves, if it serves any. */
export async function newestServed<T extends Stored>(api: KubeApi, kind: CustomKind<T>): Promise<Kind<T> | undefined> {
  for (const version of kind.versions) {
    if (await api.discover(apiVersionOf({ ...kind, version }), kind.kind)) return { ...kind, version };
  }
  return undefined;
}

const notServed = (kind: CustomKind): string =>
  `the CRD ${resourceNameOf(kind)} is not served at ${kind.versions.join(' or ')}`;

async function served<T extends Stored>(api: KubeApi, kind: CustomKind<T>): Promise<Kind<T>> {
  const newest = await newestServed(api, kind);
  if (newest) return newest;
  throw new Error(notServed(kind));
}

export async function unserved(
  api: KubeApi,
  kinds: readonly CustomKind[],
): Promise<{ kind: CustomKind; problem: string }[]> {
  const missing: CustomKind[] = [];
  for (const kind of kinds) if (!(await newestServed(api, kind))) missing.push(kind);
  return missing.map((kind) => ({ kind, problem: notServed(kind) }));
}

/** Finds out how the hub serves OCM's API. Throws while the add-on kinds are missing. */
export async function addonApiOf(api: KubeApi): Promise<AddonApi> {
  const crds = await Promise.all([Addons, Installs].map((kind) => api.get(Crds, { name: resourceNameOf(kind) })));
  return {
    addons: await served(api, Addons),
    installs: await served(api, Installs),
    templates: await served(api, Templates),
    deploymentConfigs: await served(api, DeploymentConfigs),
    ownCrds: crds.every((crd) => revisionOf(crd) !== undefined),
  };
}
