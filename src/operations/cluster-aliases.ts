import { deliveryModeOf } from '../domain/delivery-mode.js';
import { ignoring, type KubeApi } from '../kube/api.js';
import { isForgotten, KUBE_SYSTEM_UID } from '../resources/marks.js';
import { annotationOf, isDeleting } from '../resources/meta.js';
import { type ManagedCluster, ManagedClusters } from '../resources/ocm/cluster.js';
import { grouped } from '../system/grouped.js';

// Aliases are names that are registered for one and the same cluster.

/** The standard ClusterClaim for a cluster's id, which by convention is the uid of `kube-system`. */
const ID_CLAIM = 'id.k8s.io';

export const ALIAS_EFFECT = 'Each name gets its own installs, and an object that several of them render is shared';

export interface ClusterIdentity {
  readonly name: string;
  /** The uid of its `kube-system` namespace, as last seen. */
  readonly id: string | undefined;
  /** Where the hub last reached it. */
  readonly server: string | undefined;
}

export function identityOf(cluster: ManagedCluster): ClusterIdentity {
  const { metadata, spec, status } = cluster;
  const { name } = metadata;
  if (deliveryModeOf(cluster).isDirect) {
    const id = annotationOf(cluster, KUBE_SYSTEM_UID) || undefined;
    return { name, id, server: spec?.managedClusterClientConfigs?.[0]?.url };
  }
  // OCM's agent reports the URL that it uses itself, which is often the same in every cluster.
  const id = status?.clusterClaims?.find((claim) => claim.name === ID_CLAIM)?.value || undefined;
  return { name, id, server: undefined };
}

/** Each group of names for one cluster. The id decides, and the URL is used only where there is no id. */
export function findAliases(clusters: readonly ClusterIdentity[]): string[][] {
  const idAt = new Map(clusters.flatMap(({ id, server }) => (id && server ? [[server, id] as const] : [])));
  const groups = grouped(clusters, ({ id, server }) => id ?? (server && (idAt.get(server) ?? server)));
  return [...groups].flatMap(([key, group]) => (key && group.length > 1 ? [group.map(({ name }) => name)] : []));
}

/** The other names of a cluster. What the hub holds under its own name may be about the server that it had before. */
export function aliasesOf(cluster: ClusterIdentity, registered: readonly ClusterIdentity[]): string[] {
  const groups = findAliases([...registered.filter(({ name }) => name !== cluster.name), cluster]);
  return groups.find((names) => names.includes(cluster.name))?.filter((name) => name !== cluster.name) ?? [];
}

/** One list of the hub, and no request to any member. Nothing comes back if the hub has no such kind. */
export async function readIdentities(hub: KubeApi): Promise<ClusterIdentity[] | undefined> {
  const clusters = await hub.list(ManagedClusters).catch(ignoring(404));
  return clusters?.filter((cluster) => !isForgotten(cluster) && !isDeleting(cluster)).map(identityOf);
}
