import { setTimeout as sleep } from 'node:timers/promises';
import pLimit from 'p-limit';
import { newestServed } from '../actors/singleton/crds.js';
import { ocmControllerFinder } from '../actors/work-set/ocm-controller.js';
import { connectTo } from '../adapters/kubernetes/connect.js';
import { hubProfile } from '../adapters/kubernetes/hub-profile.js';
import { WORK_FINALIZERS } from '../domain/work-admission.js';
import { type Connection, hasCode, ignoring, type KubeApi } from '../kube/api.js';
import { describeLease, LEASE_MS, readLeases } from '../kube/leases.js';
import type { Lease } from '../resources/core.js';
import { type CustomKind, type Kind, metadataOf } from '../resources/kind.js';
import { WITHDRAW_FINALIZER } from '../resources/marks.js';
import { finalizersWithout, hasFinalizer, isDeleting, type Stored } from '../resources/meta.js';
import { Addons, Installs } from '../resources/ocm/addon.js';
import { ManagedClusters } from '../resources/ocm/cluster.js';
import { SET_FINALIZER, WorkSets } from '../resources/ocm/work-set.js';
import { ADDON_NAME_LABEL, ManifestWorks } from '../resources/ocm/work.js';
import { findOperator } from '../seaweed/operator-watch.js';
import { S3_KINDS } from '../seaweed/s3/kinds.js';
import { childOf } from '../system/signals.js';
import { CONTROLLERS, type HubSettings } from './settings.js';

const POLL_MS = 500;
const TRIES = 5;
const CONCURRENCY = 16;

/** Waits until the Leases have gone unrenewed for their lifetime. It takes none, and so leaves nothing on the hub. */
async function awaitLeaseExpiry({ api, server }: Connection, namespace: string): Promise<void> {
  const read = (): Promise<Lease[]> => readLeases(api, { namespace, controllers: CONTROLLERS });
  const versions = new Set((await read()).map(({ metadata }) => metadata.resourceVersion));
  if (versions.size === 0) return;
  console.log(`Making sure that no replica is running on ${server}. This takes ${LEASE_MS / 1000} s.`);
  const deadline = performance.now() + LEASE_MS;
  while (performance.now() < deadline) {
    await sleep(POLL_MS);
    const renewed = (await read()).find(({ metadata }) => !versions.has(metadata.resourceVersion));
    if (renewed) {
      throw new Error(`stop every replica first, or it would put the finalizers back: ${describeLease(renewed)}`);
    }
  }
}

interface Listing {
  readonly kind: Kind;
  readonly objects: readonly Stored[];
}

/** The CRD may be missing: a hub whose CRDs are half deleted is just the one that needs this command. */
async function listAll(api: KubeApi, custom: CustomKind): Promise<Listing> {
  const served = await newestServed(api, custom);
  const kind = metadataOf(served ?? custom);
  return { kind, objects: served ? await api.list(kind) : [] };
}

const deletingIn = ({ objects }: Listing): string[] => objects.filter(isDeleting).map(({ metadata }) => metadata.uid);

/** Takes off the finalizer with its `companions`, and any owner whose uid is among `leaving`. */
async function detach(
  api: KubeApi,
  { kind, objects }: Listing,
  leaving: ReadonlySet<string>,
  [finalizer, ...companions]: readonly [string, ...string[]] = [WITHDRAW_FINALIZER],
): Promise<void> {
  const detachOne = async (object: Stored, tries: number): Promise<boolean> => {
    const owners = object.metadata.ownerReferences;
    const ownerReferences = owners?.filter(({ uid }) => !leaving.has(uid));
    if (!hasFinalizer(object, finalizer) && ownerReferences?.length === owners?.length) return false;
    const released = hasFinalizer(object, finalizer) ? [finalizer, ...companions] : [];
    const metadata = { finalizers: finalizersWithout(object, ...released), ownerReferences };
    try {
      await api.patch(kind, object, { metadata }).catch(ignoring(404));
      return true;
    } catch (error) {
      if (!hasCode(error, 409) || tries === TRIES) throw error;
      const changed = await api.get(kind, object.metadata);
      return changed !== undefined && detachOne(changed, tries + 1);
    }
  };
  const limit = pLimit(CONCURRENCY);
  const detached = await Promise.all(objects.map((object) => limit(detachOne, object, 1)));
  console.log(`Released ${detached.filter(Boolean).length} ${kind.plural}.`);
}

/** Their finalizer has the name of OCM's, and is OCM's own while its controller runs. */
async function releaseSets(api: KubeApi): Promise<void> {
  const sets = await listAll(api, WorkSets);
  if (sets.objects.length > 0 && !(await ocmControllerFinder(api)())) {
    await detach(api, sets, new Set(), [SET_FINALIZER]);
  }
}

/** Likewise, theirs are the SeaweedFS operator's own while it runs. */
async function releaseS3Objects(api: KubeApi): Promise<void> {
  for (const kind of S3_KINDS) {
    const listing = await listAll(api, kind);
    if (listing.objects.length > 0 && !(await findOperator(api))) {
      await detach(api, listing, new Set(), [kind.finalizer]);
    }
  }
}

/** Takes Troupe's finalizers off the hub once no replica runs. It connects to no member. */
export async function release({ kubeconfig, namespace }: HubSettings): Promise<void> {
  const connection = connectTo(hubProfile(kubeconfig, process.env));
  await awaitLeaseExpiry(connection, namespace);
  const api = connection.api.within({ signal: childOf().signal, assertEntitled: () => undefined });
  const [addons, installs] = await Promise.all([listAll(api, Addons), listAll(api, Installs)]);
  const works = await listAll(api, ManifestWorks);
  const ofAddons = works.objects.filter(({ metadata }) => metadata.labels?.[ADDON_NAME_LABEL] !== undefined);
  const clusters = ofAddons.flatMap(({ metadata }) =>
    (metadata.ownerReferences ?? []).filter(({ kind, controller }) => kind === ManagedClusters.kind && !controller),
  );
  const objects = [
    ...new Set([...ofAddons, ...works.objects.filter((work) => hasFinalizer(work, WITHDRAW_FINALIZER))]),
  ];
  // What is being deleted goes with its finalizer, and the garbage collector must not take what it owns too.
  await detach(
    api,
    { ...works, objects },
    new Set([...deletingIn(installs), ...clusters.map(({ uid }) => uid)]),
    WORK_FINALIZERS,
  );
  await detach(api, installs, new Set(deletingIn(addons)));
  await detach(api, addons, new Set());
  await releaseSets(api);
  await releaseS3Objects(api);
  connection.close();
  console.log('No finalizer of Troupe is left, and no member was touched.');
}
