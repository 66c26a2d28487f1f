import { DELIVERY } from '../resources/marks.js';
import { annotationOf, type Stored } from '../resources/meta.js';

/** How add-ons reach a cluster, and what follows from that for the rules. */
export interface DeliveryMode {
  /** As the CLI and the metrics show it. */
  readonly name: 'push' | 'agent';
  /** Troupe connects to the cluster itself, and so owns its ManagedCluster and knows whether it is reachable. */
  readonly isDirect: boolean;
  /** An agent applies the cluster's ManifestWorks, whoever wrote them, and deletes whatever leaves them. */
  readonly usesWorks: boolean;
}

export const PUSH: DeliveryMode = { name: 'push', isDirect: true, usesWorks: false };
export const MANIFEST_WORK: DeliveryMode = { name: 'agent', isDirect: false, usesWorks: true };

const isPushed = (cluster: Stored | undefined): boolean => annotationOf(cluster, DELIVERY) === 'push';

/** Without a ManagedCluster there is no connection, and only works can be left. */
export function deliveryModeOf(cluster: Stored | undefined): DeliveryMode {
  return isPushed(cluster) ? PUSH : MANIFEST_WORK;
}
