import { Jobs, type Live, Services, StatefulSets } from '../kinds.js';
import { POD_NAME, TOPOLOGY } from '../marks.js';
import type { Child } from '../render/child.js';
import { drainJobOf } from '../render/jobs.js';
import type { SizedPool } from '../render/volumes.js';
import { groupPool, hasGroups, isDaemonSet, plainPool, type Pool, poolsOf } from '../spec/pools.js';
import type { Store } from '../spec/schema.js';
import { checkedSize } from '../spec/size.js';
import { attemptOf, runOf } from './attempts.js';
import { isStamped } from './changes.js';
import { labelsOn, ordinalIn, type Scene, sizeOf } from './scene.js';

// A volume server is removed only after a Job has emptied it and taken it out of the SeaweedFS cluster. The Job runs
// beside the servers, so Troupe needs no access to the pod network.

export type Drain =
  | { readonly is: 'waiting'; readonly server: string; readonly why: string }
  | { readonly is: 'running'; readonly server: string; readonly job: Child }
  | {
      readonly is: 'failed';
      readonly server: string;
      readonly job: Child;
      readonly why: string;
      readonly retryInMs: number;
    };

export interface Scaling {
  readonly pools: readonly SizedPool[];
  readonly drain: Drain | undefined;
}

export interface Moment {
  readonly now: number;
  readonly hasQuorum: boolean;
}

const podsOf = (set: Live): number => set.status?.replicas ?? 0;

/** How many servers may hold data. */
function serversIn(pool: Pool, scene: Scene): number {
  const set = scene.get({ kind: StatefulSets, name: pool.name });
  // Each server keeps its Service until it is drained, so the Services show the size of a deleted StatefulSet.
  const served = scene
    .all(Services, 'volume')
    .filter((service) => scene.owns(service))
    .flatMap((service) => ordinalIn(service.metadata.labels?.[POD_NAME], `${pool.name}-`));
  if (!set) return Math.max(-1, ...served) + 1;
  if (!isStamped(set) || !set.spec?.volumeClaimTemplates?.length) return sizeOf(set);
  // A server that was added by hand and has no bound claim yet cannot hold data.
  const bound = scene.claims
    .filter(({ status }) => status?.phase !== 'Pending')
    .flatMap(({ metadata }) => ordinalIn(metadata.name, `mount0-${pool.name}-`));
  return Math.min(sizeOf(set), Math.max(-1, ...served, ...bound) + 1);
}

/** The StatefulSets that the spec no longer describes, until their last pod has gone. */
function retiredPools({ name, spec }: Store, scene: Scene, wanted: readonly Pool[]): SizedPool[] {
  return scene.all(StatefulSets, 'volume').flatMap((set) => {
    const isWanted = wanted.some((pool) => pool.name === set.metadata.name && !isDaemonSet(pool));
    if (isWanted || !scene.owns(set) || sizeOf(set) + podsOf(set) === 0) return [];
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

function obstacleTo(scene: Scene, { hasQuorum }: Moment): string | undefined {
  if (!hasQuorum) return 'the masters have no quorum';
  // A drain could move volumes to a server that is terminating.
  const shrinking = scene.all(StatefulSets, 'volume').find((set) => podsOf(set) > sizeOf(set));
  if (shrinking) return `a pod of ${shrinking.metadata.name} has yet to stop`;
  const balancing = scene.all(Jobs, 'balance').find((job) => runOf(job).is === 'running');
  return balancing && `the Job ${balancing.metadata.name} is balancing volumes`;
}

function drainOf(job: Child, server: string, scene: Scene, moment: Moment): Drain | 'drained' {
  const attempt = attemptOf(job, scene, moment.now);
  switch (attempt.is) {
    case 'absent': {
      const why = obstacleTo(scene, moment);
      return why ? { is: 'waiting', server, why } : { is: 'running', server, job };
    }
    case 'running':
      return { is: 'running', server, job };
    case 'succeeded':
      return 'drained';
    case 'failed':
      return { ...attempt, server, job };
    case 'expired':
      // Even after a success: a server that restarts joins the cluster again, and may be given volumes.
      return { is: 'waiting', server, why: 'a new Job is about to start' };
  }
}

/** The current target size of each pool. Servers are removed one at a time, highest ordinal first. */
export function scalingOf(store: Store, scene: Scene, moment: Moment): Scaling {
  const wanted = poolsOf(store.name, store.spec);
  const pools: SizedPool[] = [
    ...wanted.map((pool) => ({
      ...pool,
      size: isDaemonSet(pool)
        ? pool.settings.replicas
        : checkedSize(pool.name, Math.max(pool.settings.replicas, serversIn(pool, scene))),
    })),
    ...retiredPools(store, scene, wanted),
  ];
  const leaving = pools
    .filter((pool) => pool.size > pool.settings.replicas)
    .map((pool) => ({ pool, job: drainJobOf(store, pool.name, pool.size - 1) }));
  const next = leaving.find(({ job }) => scene.get(job)) ?? leaving[0];
  if (!next) return { pools, drain: undefined };
  const { pool, job } = next;
  const server = `${pool.name}-${pool.size - 1}`;
  const drain = drainOf(job, server, scene, moment);
  if (drain !== 'drained') return { pools, drain };
  return {
    pools: pools.map((each) => (each === pool ? { ...pool, size: pool.size - 1 } : each)),
    drain: { is: 'waiting', server, why: 'it is empty, and about to stop' },
  };
}
