import { examplesByName } from '../../resources/examples.js';
import { describeFailure, isUpTo, type Verdict } from '../measurement/verdict.js';
import { isRefused, isUnrenderable, type Wait } from '../reasons.js';
import { type GroupId, isGroup, type Strategy } from './strategy.js';

/** Stored times are rounded down to the second. Adding this keeps a soak or a deadline from ending early. */
export const ROUNDING_MS = 1000;

/** How far a cluster has come with the wanted configs. */
export type Progress =
  /** `granted`: told to start by an earlier plan, and not yet seen to have done so. A blocked cluster takes no slot. */
  | { readonly is: 'to-apply'; readonly granted: boolean; readonly blocker?: Wait | undefined }
  | { readonly is: 'progressing'; readonly startedAt: number }
  | { readonly is: 'failed' }
  /** Applied, and not available yet. */
  | { readonly is: 'awaiting-availability'; readonly startedAt: number }
  | { readonly is: 'succeeded'; readonly since: number }
  /** It succeeded, and is no longer available. If it `isRestarting`, that may yet turn out to be a crash loop. */
  | { readonly is: 'lost-availability'; readonly since: number; readonly at: number; readonly isRestarting?: boolean };

export const NOT_STARTED: Progress = { is: 'to-apply', granted: false };

export interface Target {
  readonly cluster: string;
  readonly progress: Progress;
  readonly offline: boolean;
  /** The revision changes only other clusters, so this one's failure or outage says nothing about it. */
  readonly isUnaffected?: boolean | undefined;
  /** Its soak does not end until the stage's measurement has held through it. */
  readonly isMeasured?: boolean | undefined;
}

export interface TargetGroup extends GroupId {
  /** How many clusters the group has, of which some may be governed by another Placement. */
  readonly size: number;
  readonly targets: readonly Target[];
}

/** What decides whether an install has succeeded, failed or timed out. */
export interface SuccessCriteria {
  readonly strategy: Strategy;
  /** Whether this revision has been rolled out before, so that a cluster's outage says nothing about it. */
  readonly proven: boolean;
}

export interface RolloutInput extends SuccessCriteria {
  readonly groups: readonly TargetGroup[];
  readonly verdict?: Verdict | undefined;
  readonly now: number;
}

export type RolloutStatus = 'waiting' | 'starting' | 'progressing' | 'soaking' | 'done' | 'failed' | 'timed-out';

export const isFailure = (status: RolloutStatus | undefined): boolean => status === 'failed' || status === 'timed-out';

/** What has gone wrong, when waiting alone will not fix it. */
export type Halt = {
  readonly clusters: readonly string[];
  /** As in OCM, failures under `All` keep no cluster from its add-on. */
  readonly stopsStarts: boolean;
} & ({ readonly reason: 'TooManyFailures'; readonly why: string } | { readonly reason: 'ClusterOffline' });

export function describeHalt(halt: Halt): string {
  if (halt.reason === 'TooManyFailures') return halt.why;
  return `a cluster that is mandatory or already changed is offline: ${examplesByName(halt.clusters)}`;
}

export interface RolloutStep {
  readonly statuses: Map<string, RolloutStatus>;
  readonly halt: Halt | undefined;
  /** Whether it has neither halted nor anything to wait for, apart from the clusters that it skips. */
  readonly isIdle: boolean;
  /** Whether every cluster that can be reached has been updated, with no more failures than allowed. */
  readonly finished: boolean;
  /** When a soak or a deadline ends. */
  readonly recheckAt: number;
}

/** A status, and when a soak or a deadline changes it. */
export interface TimedStatus {
  readonly status: RolloutStatus;
  readonly until?: number;
}

type TargetStatus = Target & TimedStatus;

/** Clusters that go together. The next batch waits for this one. */
interface Batch {
  readonly groups: readonly GroupId[];
  readonly targets: readonly TargetStatus[];
  readonly mandatory: boolean;
  readonly slots: number;
  readonly maxFailures: number;
}

export function rolloutStatusOf(progress: Progress, { strategy, proven }: SuccessCriteria, now: number): TimedStatus {
  const { deadlineMs, minSuccessMs, needsHealth } = strategy;
  const endOfSoak = (since: number): number => since + ROUNDING_MS + minSuccessMs;
  const lasting = (until: number, status: RolloutStatus, afterwards: RolloutStatus): TimedStatus =>
    now < until ? { status, until } : { status: afterwards };
  switch (progress.is) {
    case 'to-apply':
      return { status: 'waiting' };
    case 'failed':
      return { status: 'failed' };
    case 'progressing':
    case 'awaiting-availability':
      if (progress.is === 'awaiting-availability' && !needsHealth) return { status: 'done' };
      return lasting(progress.startedAt + ROUNDING_MS + deadlineMs, 'progressing', 'timed-out');
    case 'succeeded':
      return minSuccessMs > 0 ? lasting(endOfSoak(progress.since), 'soaking', 'done') : { status: 'done' };
    case 'lost-availability':
      // The hub keeps only the latest loss of availability, so a late one may come from a pod that has been crashing all along.
      if (minSuccessMs > 0 && (!proven || progress.at < endOfSoak(progress.since))) return { status: 'failed' };
      // It takes its slot again, so that the revision does not spread meanwhile.
      return { status: progress.isRestarting && !proven ? 'progressing' : 'done' };
  }
}

/** For an install that a measurement judges too. No time ends its soak: only the recorded verdict does. */
export function withVerdict(timed: TimedStatus, progress: Progress, verdict: Verdict | undefined): TimedStatus {
  if (timed.status !== 'done' && timed.status !== 'soaking') return timed;
  const since = progress.is === 'succeeded' ? progress.since : Infinity;
  if (isUpTo(since, verdict?.passed)) return timed;
  if (verdict?.breach !== undefined) return { status: 'failed' };
  return { status: isUpTo(since, verdict?.overdue) ? 'timed-out' : 'soaking' };
}

export function batchesOf(input: RolloutInput): Batch[] {
  const { strategy } = input;
  const groups = input.groups.toSorted((a, b) => a.index - b.index);
  const sizeOf = (some: readonly TargetGroup[]): number => some.reduce((sum, { size }) => sum + size, 0);
  const withStatus = ({ cluster, progress, offline, isUnaffected, isMeasured }: Target): TargetStatus => {
    const timed = rolloutStatusOf(progress, isUnaffected ? { strategy, proven: true } : input, input.now);
    const { status, until } = isMeasured ? withVerdict(timed, progress, input.verdict) : timed;
    return { cluster, progress, offline, isUnaffected, status, until };
  };
  const batchOf = (some: readonly TargetGroup[], limits: Partial<Batch>): Batch => ({
    groups: some,
    targets: some.flatMap(({ targets }) => targets.map(withStatus)),
    mandatory: false,
    slots: Infinity,
    maxFailures: 0,
    ...limits,
  });
  const isMandatory = (group: TargetGroup): boolean => strategy.mandatory.some((each) => isGroup(each, group));
  const first = groups.filter(isMandatory).map((group) => batchOf([group], { mandatory: true }));
  const rest = groups.filter((group) => !isMandatory(group));
  const maxFailures = strategy.maxFailures(sizeOf(groups));
  switch (strategy.type) {
    case 'All':
      return [batchOf(groups, { maxFailures })];
    case 'Progressive':
      return [...first, batchOf(rest, { maxFailures, slots: Math.max(1, strategy.maxConcurrency(sizeOf(rest))) })];
    case 'ProgressivePerGroup':
      return [...first, ...rest.map((group) => batchOf([group], { maxFailures: strategy.maxFailures(group.size) }))];
  }
}

const among = ({ targets }: Batch, ...statuses: RolloutStatus[]): TargetStatus[] =>
  targets.filter(({ status }) => statuses.includes(status));
const namesOf = (targets: readonly Target[]): string[] => targets.map(({ cluster }) => cluster);

/** "a, b failed and c timed out, and maxFailures allows only 2" */
function describeFailures(failures: readonly TargetStatus[], allowed: number): string {
  const parts = (['failed', 'timed-out'] as const).flatMap((wanted) => {
    const names = namesOf(failures.filter(({ status }) => status === wanted));
    return names.length > 0 ? `${examplesByName(names)} ${wanted === 'failed' ? 'failed' : 'timed out'}` : [];
  });
  return parts.join(' and ') + (allowed > 0 ? `, and maxFailures allows only ${allowed}` : '');
}

function haltOf(batches: readonly Batch[], { strategy, proven, verdict }: RolloutInput): Halt | undefined {
  const stopsStarts = strategy.type !== 'All';
  // A measurement is of the whole stage, so it is no cluster's failure for `maxFailures` to tolerate.
  const failure = describeFailure(verdict);
  if (failure !== undefined) {
    const clusters = batches.flatMap((batch) => namesOf(among(batch, 'failed', 'timed-out')));
    const why = clusters.length > 0 ? `${failure}. The stage has failed on ${examplesByName(clusters)}` : failure;
    return { reason: 'TooManyFailures', clusters, why, stopsStarts };
  }
  for (const batch of batches) {
    const failures = among(batch, 'failed', 'timed-out').filter(({ isUnaffected }) => !isUnaffected);
    if (failures.length <= batch.maxFailures) continue;
    const why = describeFailures(failures, batch.maxFailures);
    return { reason: 'TooManyFailures', clusters: namesOf(failures), why, stopsStarts };
  }
  const unreachable = batches.flatMap(({ targets, mandatory }) =>
    targets.filter(
      ({ offline, isUnaffected, status }) => offline && !isUnaffected && (mandatory || status !== 'waiting'),
    ),
  );
  if (unreachable.length === 0 || proven || !stopsStarts) return undefined;
  return { reason: 'ClusterOffline', clusters: namesOf(unreachable), stopsStarts };
}

const SKIPPABLE: readonly Wait[] = [
  'cluster-missing',
  'cluster-paused',
  'cluster-offline',
  'namespace-missing',
  'removing',
];

/** Whether the rollout may go on without a cluster that is blocked for this reason. */
const isSkippable = (wait: Wait): boolean => isUnrenderable(wait) || isRefused(wait) || SKIPPABLE.includes(wait);

/** Whether later batches have to wait for this one. */
export function isUnderWay({ targets, mandatory }: Batch, proven: boolean): boolean {
  const isSkipped = (blocker: Wait | undefined): boolean =>
    blocker !== undefined && isSkippable(blocker) && (proven || !mandatory);
  return targets.some(({ progress, status }) =>
    progress.is === 'to-apply' ? !isSkipped(progress.blocker) : status === 'progressing' || status === 'soaking',
  );
}

/** Those that may be starting already keep their slots. The rest follow by name. */
export function startersOf(batch: Batch): string[] {
  const free = Math.max(0, batch.slots - among(batch, 'progressing', 'soaking').length);
  return batch.targets
    .flatMap(({ cluster, progress }) =>
      progress.is === 'to-apply' && !progress.blocker ? [{ cluster, ...progress }] : [],
    )
    .sort((a, b) => Number(b.granted) - Number(a.granted) || (a.cluster < b.cluster ? -1 : 1))
    .slice(0, free)
    .map(({ cluster }) => cluster);
}

/**
 * Decides who starts next. Slots and failures are counted over all clusters before any is chosen, so the answer does
 * not depend on where a cluster sorts.
 */
export function stepRollout(input: RolloutInput): RolloutStep {
  const batches = batchesOf(input);
  const all = batches.flatMap(({ targets }) => targets);
  const halt = haltOf(batches, input);
  const current = batches.find((batch) => isUnderWay(batch, input.proven));
  const statuses = new Map(all.map(({ cluster, status }) => [cluster, status]));
  if (current && !halt?.stopsStarts) for (const cluster of startersOf(current)) statuses.set(cluster, 'starting');
  const isIdle = !halt && !current;
  return {
    statuses,
    halt,
    isIdle,
    finished: isIdle && all.some(({ status }) => status === 'done'),
    recheckAt: all.reduce((soonest, { until = Infinity }) => Math.min(soonest, until), Infinity),
  };
}
