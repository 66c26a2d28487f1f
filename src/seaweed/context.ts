import type { ActorContext, KubeApi, Ref, Warnings } from '../index.js';
import type { ClusterWatches } from './cluster-watches.js';

/** What one run of a Seaweed's actor has of its cluster. */
export interface ClusterContext {
  readonly api: KubeApi;
  readonly log: ActorContext['log'];
  readonly warnings: Warnings;
  readonly watches: ClusterWatches;
  /** Call it before reading a Secret. The work runs again when that is created, changed or deleted. */
  readonly watchSecret: (secret: Ref) => void;
}
