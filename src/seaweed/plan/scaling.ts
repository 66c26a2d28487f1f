import { Deployments, Jobs, type Live, type Pod, Services, StatefulSets } from '../kinds.js';
import { COMPONENT, POD_NAME, TOPOLOGY } from '../labels.js';
import type { Child } from '../render/child.js';
import { drainJobOf } from '../render/jobs.js';
import type { SizedPool } from '../render/volumes.js';
import { groupPool, hasGroups, isDaemonSet, plainPool, type Pool, poolsOf } from '../spec/pools.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { checkedSize } from '../spec/size.js';
import { hasTemplateHash } from './changes.js';
import { attemptOf, type JobContext, jobStateOf, type Progress, progressOf } from './job-progress.js';
import { labelsOn, type ObservedState, ordinalIn, sizeOf } from './observed-state.js';

// A volume server is removed only after a Job has emptied it and taken it out of the SeaweedFS cluster. The Job runs
// beside the servers, so Troupe needs no access to the pod network.

export type Drain = Progress & { readonly server: string };

export interface Scaling {
  readonly pools: readonly SizedPool[];
  readonly drain: Drain | undefined;
}

const podsOf = (set: Live): number => set.status?.replicas ?? 0;

/** How many servers may hold data. */
function serversIn(pool: Pool, observed: ObservedState): number {
  const set = observed.get({ kind: StatefulSets, name: pool.name });
  // Each server keeps its Service until it is drained, so the Services show the size of a deleted StatefulSet.
  const served = observed
    .all(Services, 'volume')
    .filter((service) => observed.owns(service))
    .flatMap((service) => ordinalIn(service.metadata.labels?.[POD_NAME], `${pool.name}-`));
  if (!set) return Math.max(-1, ...served) + 1;
  if (!hasTemplateHash(set) || !set.spec?.volumeClaimTemplates?.length) return sizeOf(set);
  // A server that was added by hand and has no bound claim yet cannot hold data.
  const bound = observed.related.claims
    .filter(({ status }) => status?.phase !== 'Pending')
    .flatMap(({ metadata }) => ordinalIn(metadata.name, `mount0-${pool.name}-`));
  return Math.min(sizeOf(set), Math.max(-1, ...served, ...bound) + 1);
}

/** The StatefulSets that the spec no longer describes, until their last pod has gone. */
function retiredPools({ name, spec }: ValidSeaweed, observed: ObservedState, wanted: readonly Pool[]): SizedPool[] {
  return observed.all(StatefulSets, 'volume').flatMap((set) => {
    const isWanted = wanted.some((pool) => pool.name === set.metadata.name && !isDaemonSet(pool));
    if (isWanted || !observed.owns(set) || sizeOf(set) + podsOf(set) === 0) return [];
    const group = labelsOn(set)[TOPOLOGY];
    // Servers created before the spec had topology groups stay for as long as `spec.volume.replicas` counts them.
    const replicas = hasGroups(spec) ? Math.min(spec.volume?.replicas ?? 0, sizeOf(set)) : 0;
    const pool =
      group === undefined
        ? plainPool(name, { ...spec.volume, kind: undefined, replicas })
        : groupPool(name, spec, group, { replicas: 0 });
    return { ...pool, name: set.metadata.name, size: checkedSize(set.metadata.name, sizeOf(set)), isRetired: true };
  });
}

/** Workers balance volumes and place shards, so they would fill the server that is being emptied, even once it has left. */
export function withoutWorkers(child: Child): Child {
  const isWorkers = child.kind === Deployments && child.labels[COMPONENT] === 'worker';
  return isWorkers ? { ...child, fields: { ...child.fields, replicas: 0 } } : child;
}

function hasWorkers(observed: ObservedState): boolean {
  const isCounted = (workers: Live): boolean => observed.owns(workers) && sizeOf(workers) + podsOf(workers) > 0;
  // A Deployment does not count a pod that is terminating, which may still be moving a volume.
  const isRunning = ({ metadata, status }: Pod): boolean =>
    metadata.labels?.[COMPONENT] === 'worker' && status?.phase === 'Running';
  return observed.all(Deployments, 'worker').some(isCounted) || observed.related.pods.some(isRunning);
}

function drainBlocker(observed: ObservedState, { blocker }: JobContext): string | undefined {
  if (blocker) return blocker;
  // A drain could move volumes to a server that is terminating.
  const shrinking = observed.all(StatefulSets, 'volume').find((set) => podsOf(set) > sizeOf(set));
  if (shrinking) return `a pod of ${shrinking.metadata.name} has yet to stop`;
  if (hasWorkers(observed)) return 'the workers have yet to stop';
  const balancing = observed.all(Jobs, 'balance').find((job) => jobStateOf(job).is === 'running');
  return balancing && `the Job ${balancing.metadata.name} is balancing volumes`;
}

/** The current target size of each pool. Servers are removed one at a time, highest ordinal first. */
export function scalingOf(seaweed: ValidSeaweed, observed: ObservedState, context: JobContext): Scaling {
  const wanted = poolsOf(seaweed.name, seaweed.spec);
  const pools: SizedPool[] = [
    ...wanted.map((pool) => ({
      ...pool,
      size: isDaemonSet(pool)
        ? pool.settings.replicas
        : checkedSize(pool.name, Math.max(pool.settings.replicas, serversIn(pool, observed))),
    })),
    ...retiredPools(seaweed, observed, wanted),
  ];
  const leaving = pools
    .filter((pool) => pool.size > pool.settings.replicas)
    .map((pool) => ({ pool, job: drainJobOf(seaweed, pool.name, pool.size - 1) }));
  const next = leaving.find(({ job }) => observed.get(job)) ?? leaving[0];
  if (!next) return { pools, drain: undefined };
  const { pool, job } = next;
  const server = `${pool.name}-${pool.size - 1}`;
  const attempt = attemptOf(job, observed, context.now);
  // An expired success does not count: a server that restarts joins the cluster again, and may be given volumes.
  if (attempt.is !== 'succeeded') {
    return { pools, drain: { ...progressOf(job, attempt, drainBlocker(observed, context)), server } };
  }
  return {
    pools: pools.map((each) => (each === pool ? { ...pool, size: pool.size - 1 } : each)),
    drain: { is: 'waiting', server, why: 'it is empty, and about to stop' },
  };
}
