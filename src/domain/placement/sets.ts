import { isDeleting } from '../../resources/meta.js';
import { CLUSTER_SET_LABEL, type ClusterSet, type ManagedCluster } from '../../resources/ocm/cluster.js';
import { compileSelector } from '../../resources/selectors.js';
import { deliveryModeOf } from '../delivery-mode.js';

/** Returns a test for membership of the cluster set. Throws `InvalidField` if its selector is invalid. */
export function membershipOf({ metadata: { name }, spec }: ClusterSet): (cluster: ManagedCluster) => boolean {
  const { selectorType, labelSelector } = spec?.clusterSelector ?? {};
  if (selectorType !== 'LabelSelector') return ({ metadata }) => metadata.labels?.[CLUSTER_SET_LABEL] === name;
  // As everywhere in Kubernetes, an absent selector matches nothing and an empty one everything.
  if (!labelSelector) return () => false;
  const matches = compileSelector(labelSelector, `ManagedClusterSet ${name}: spec.clusterSelector.labelSelector`);
  return ({ metadata }) => matches(metadata.labels);
}

/** Excludes terminating clusters, and ManagedClusters that exist only to report that their name was refused. */
export function isSelectable(cluster: ManagedCluster): boolean {
  return !isDeleting(cluster) && !(deliveryModeOf(cluster).isDirect && cluster.spec?.hubAcceptsClient === false);
}
