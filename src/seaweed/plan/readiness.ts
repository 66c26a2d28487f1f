import type { ObjectEvent, Verdict } from '../../index.js';
import { type Claim, DaemonSets, type Live, type Seaweed, WORKLOADS } from '../kinds.js';
import { COMPONENT } from '../labels.js';
import type { Child } from '../render/child.js';
import { isDaemonSet } from '../spec/pools.js';
import { diagnosisOf } from './diagnosis.js';
import type { ObservedState } from './observed-state.js';
import { type DesiredState, quorumOf } from './plan.js';
import { rejoinWaitOf } from './rejoin.js';
import { countsOf, isObserved, isUnfinished } from './workload.js';

const SERVING = ['master', 'volume', 'filer', 's3', 'sftp', 'admin', 'worker'] as const;

export type Counts = Pick<NonNullable<Seaweed['status']>, (typeof SERVING)[number]>;

interface ReplicaCounts {
  readonly component: string | undefined;
  readonly wanted: number;
  readonly ready: number;
  /** Whether its controller has seen the present template, and every pod has it. */
  readonly isCurrent: boolean;
}

export const notReady = (reason: string, message: string): Verdict => ({
  type: 'Ready',
  status: 'False',
  reason,
  message,
});

function replicaCountsOf(child: Child, live: Live | undefined, { pools }: DesiredState): ReplicaCounts {
  // A pool that is being drained has more replicas than it asks for.
  const pool = pools.find((each) => each.name === child.name && !isDaemonSet(each));
  const { pods, ready, updated } = countsOf(live);
  const replicas = pool?.settings.replicas ?? Number(child.fields.replicas);
  const wanted = child.kind === DaemonSets ? (live?.status?.desiredNumberScheduled ?? 1) : replicas;
  const isCurrent =
    pods + wanted === 0 || (live !== undefined && isObserved(live) && updated >= Math.max(pods, wanted));
  return { component: child.labels[COMPONENT], wanted, ready, isCurrent };
}

/** Troupe creates the filers' claims by default, so it explains why one is pending for lack of a StorageClass. */
export function pendingClaimMessage(claim: Claim | undefined): string | undefined {
  if (claim?.status?.phase !== 'Pending' || claim.spec.storageClassName) return undefined;
  return `The claim ${claim.metadata.name} has no volume and no storage class: make a volume for it, or a default class`;
}

/** Ready means that every pod runs the present spec, so that a rollout across clusters can wait on it. */
export function readinessOf(
  desired: DesiredState,
  observed: ObservedState,
  events: readonly ObjectEvent[] = [],
): { counts: Counts; condition: Verdict } {
  const workloads = desired.wanted
    .filter(({ kind }) => WORKLOADS.includes(kind))
    .map((child) => replicaCountsOf(child, observed.get(child), desired));
  const counts: Counts = {};
  const parts = SERVING.flatMap((component) => {
    const own = workloads.filter((each) => each.component === component);
    const sum = (field: 'wanted' | 'ready'): number => own.reduce((total, each) => total + each[field], 0);
    counts[component] =
      sum('wanted') + sum('ready') > 0
        ? { replicas: sum('wanted') || undefined, readyReplicas: sum('ready') || undefined }
        : undefined;
    const isRolling = sum('ready') > 0 && own.some(({ isCurrent }) => !isCurrent);
    return own.length > 0 ? `${component} ${sum('ready')}/${sum('wanted')}${isRolling ? ' (updating)' : ''}` : [];
  });
  const summary = `Pods ready: ${parts.join(', ')}`;
  const { seaweed, mayStartDependents, drain, migration, turns, now } = desired;
  const isMigrating = migration.is !== 'none' && migration.is !== 'kept';
  const isRejoining = rejoinWaitOf(turns, now) > 0;
  const isBusy = drain !== undefined || isMigrating || isRejoining || turns.some(isUnfinished);
  if (!isBusy && workloads.every(({ wanted, ready, isCurrent }) => ready === wanted && isCurrent)) {
    return { counts, condition: { type: 'Ready', status: 'True', reason: 'Ready', message: summary } };
  }
  const filerClaim = observed.claim(`${seaweed.name}-filer-${seaweed.name}-filer-0`);
  const { reason, sentences } = diagnosisOf(desired, events);
  const causes = [
    ...sentences,
    !mayStartDependents && `The rest waits for a quorum of ${quorumOf(seaweed)} masters`,
    isRejoining && 'A master has just started, and the volume servers may have yet to join the leader',
    drain && `${drain.server} is leaving`,
    isMigrating && 'Filer metadata is being migrated',
    pendingClaimMessage(filerClaim),
  ];
  return { counts, condition: notReady(reason, [summary, ...causes].filter(Boolean).join('. ')) };
}
