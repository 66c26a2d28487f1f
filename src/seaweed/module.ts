import { type Module, multiClusterOperator } from '../index.js';
import { tasksOf } from './actor.js';
import { ClusterWatches } from './cluster-watches.js';
import { OPT_IN } from './labels.js';
import { OtherKinds } from './other-kinds.js';
import { SEAWEED_KINDS } from './s3/kinds.js';

/** The operator for SeaweedFS, on the hub and on the members that opt in. */
export function seaweed(): Module {
  return multiClusterOperator({
    name: 'seaweed',
    label: OPT_IN,
    schemas: SEAWEED_KINDS,
    watch: (cluster) => new ClusterWatches(cluster),
    tasks: tasksOf,
    perCluster: (context) => new OtherKinds(context),
  });
}
