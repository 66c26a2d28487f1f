import { type OperatorActor, type OperatorTask, type Outcome, settled, Warnings } from '../index.js';
import { type ClusterWatches, S3_OBJECTS, type Task, WORKLOADS } from './cluster-watches.js';
import type { ClusterContext } from './context.js';
import { reconcile } from './reconcile.js';
import { S3Reconciler } from './s3/reconcile.js';
import { SecretWatch } from './secret-watch.js';

/**
 * The actor of a Seaweed that exists, or that an S3 object refers to. Its two tasks have separate queues, so that a
 * slow filer does not delay the repair of its own pods.
 */
export function tasksOf({ key, context, enqueue }: OperatorActor<Task>): Record<Task, OperatorTask<ClusterWatches>> {
  const [namespace = '', name = ''] = key.split('/');
  const [ref, { log, signal }] = [{ namespace, name }, context];
  const taskOf = (task: Task, run: (cluster: ClusterContext) => Promise<Outcome>): OperatorTask<ClusterWatches> => {
    const secrets = new SecretWatch(signal, () => enqueue(task));
    return (watches, api) =>
      run({ api, log, watches, warnings: new Warnings(api, log), watchSecret: secrets.begin(() => watches.secrets) });
  };
  const s3 = new S3Reconciler(ref);
  return {
    [WORKLOADS]: taskOf(WORKLOADS, async (cluster) => {
      if (!cluster.watches.hasSeaweed(ref)) return settled;
      cluster.watches.watchChildren();
      return reconcile(ref, cluster);
    }),
    [S3_OBJECTS]: taskOf(S3_OBJECTS, (cluster) => s3.run(cluster)),
  };
}
