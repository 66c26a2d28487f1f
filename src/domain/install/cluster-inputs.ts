import { annotationOf } from '../../resources/meta.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';

export const IMAGE_REGISTRIES = 'open-cluster-management.io/image-registries';

/** All that a rendering takes from the cluster, beside its name. */
export function clusterInputsOf(cluster: ManagedCluster): unknown {
  return [cluster.metadata.labels, annotationOf(cluster, IMAGE_REGISTRIES), cluster.status?.version?.kubernetes];
}
