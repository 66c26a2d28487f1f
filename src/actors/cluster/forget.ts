import type { KubeApi } from '../../kube/api.js';
import type { Hub } from '../../kube/hub.js';
import { metadataOf } from '../../resources/kind.js';
import { FORGOTTEN, isForgotten, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { hasFinalizer, isDeleting } from '../../resources/meta.js';
import { type ManagedCluster, ManagedClusters } from '../../resources/ocm/cluster.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';

const POLL_MS = 500;

/**
 * One step of forgetting a cluster: mark it, wait until each AddonActor has orphaned its install, delete it.
 * The member is not touched, and the hub keeps the cluster's namespace.
 */
export async function forget(cluster: ManagedCluster, hub: Hub, api: KubeApi): Promise<Outcome> {
  if (!isForgotten(cluster)) {
    hub.clusters.learn(
      await api.patch(ManagedClusters, cluster, { metadata: { annotations: { [FORGOTTEN]: 'true' } } }),
    );
    return revisit(POLL_MS);
  }
  const installs = await api.list(metadataOf(hub.addonApi.installs), { namespace: cluster.metadata.name });
  if (installs.some((install) => hasFinalizer(install, WITHDRAW_FINALIZER))) return revisit(POLL_MS);
  if (!isDeleting(cluster)) await api.remove(ManagedClusters, cluster);
  return settled;
}
