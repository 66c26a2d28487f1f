import { examplesByName } from '../../resources/examples.js';
import { isGroup, type Strategy } from './strategy.js';

/** Stored times are rounded down to the second. Adding this keeps a soak or a deadline from ending early. */
const ROUNDING_MS = 1000;

/** Why a cluster cannot start. It takes no slot meanwhile, and unless `passable`, later groups wait for it. */
export interface Blocker {
  readonly why: string;
  readonly passable: boolean;
}

/** How far a cluster has come with the wanted configs. */
export type Progress =
  /** `granted`: told to start in an earlier step, and not yet seen to have done so. */
  | { readonly is: 'to-apply'; readonly granted: boolean; readonly blocker?: Blocker | undefined }
  | { readonly is: 'progressing'; readonly startedAt: number }
  | { readonly is: 'failed' }
  /** Applied, and not available yet. */
  | { readonly is: 'warming'; readonly startedAt: number }
  | { readonly is: 'succeeded'; readonly since: number }
  /** It succeeded, and is no longer available. */
  | { readonly is: 'relapsed'; readonly since: number; readonly at: number };

export interface Target {
  readonly cluster: string;
  readonly stage: Progress;
  readonly offline: boolean;
}

export interface TargetGroup {
  readonly name: string;
  readonly index: number;
  /** How many clusters the group has, of which some may be governed by another Placement. */
  readonly size: number;
  readonly targets: readonly Target[];
}

export interface RolloutInput {
  readonly strategy: Strategy;
  readonly groups: readonly TargetGroup[];
  /** Whether this revision has been rolled out before, so that a cluster's outage says nothing about it. */
  readonly proven: boolean;
  readonly now: number;
}

export type RolloutStatus = 'waiting' | 'starting' | 'progressing' | 'soaking' | 'done' | 'failed' | 'timed-out';

export const isFailure = (standing: RolloutStatus | undefined): boolean =>
  standing === 'failed' || standing === 'timed-out';

/** What has gone wrong, when waiting alone will not mend it. */
export interface Halt {
  readonly reason: 'TooManyFailures' | 'ClusterOffline';
  readonly message: string;
  /** As in OCM, failures under `All` keep no cluster from its add-on. */
  readonly stopsStarts: boolean;
}

export interface RolloutStep {
  readonly statuses: Map<string, RolloutStatus>;
  readonly halt: Halt | undefined;
  /** Whether every cluster that can be reached has had its turn, with no more failures than allowed. */
  readonly finished: boolean;
  /** When a soak or a deadline ends. */
  readonly recheckAt: number;
}

/** A standing, and until when it holds with no event. */
interface Judgement {
  readonly standing: RolloutStatus;
  readonly until?: number;
}

type Judged = Target & Judgement;

/** Clusters that go together. The next wave waits for this one. */
interface Wave {
  readonly targets: readonly Judged[];
  readonly mandatory: boolean;
  readonly slots: number;
  readonly tolerance: number;
}

function judge(stage: Progress, { strategy, proven, now }: RolloutInput): Judgement {
  const { deadlineMs, minSuccessMs, needsHealth } = strategy;
  const endOfSoak = (since: number): number => since + ROUNDING_MS + minSuccessMs;
  const lasting = (until: number, standing: RolloutStatus, afterwards: RolloutStatus): Judgement =>
    now < until ? { standing, until } : { standing: afterwards };
  switch (stage.is) {
    case 'to-apply':
      return { standing: 'waiting' };
    case 'failed':
      return { standing: 'failed' };
    case 'progressing':
    case 'warming':
      if (stage.is === 'warming' && !needsHealth) return { standing: 'done' };
      return lasting(stage.startedAt + ROUNDING_MS + deadlineMs, 'progressing', 'timed-out');
    case 'succeeded':
      return minSuccessMs > 0 ? lasting(endOfSoak(stage.since), 'soaking', 'done') : { standing: 'done' };
    case 'relapsed':
      // The hub keeps only the latest relapse, so a late one may come from a pod that has been crashing all along.
      return { standing: minSuccessMs > 0 && (!proven || stage.at < endOfSoak(stage.since)) ? 'failed' : 'done' };
  }
}

function wavesOf(input: RolloutInput): Wave[] {
  const { strategy } = input;
  const groups = input.groups.toSorted((a, b) => a.index - b.index);
  const sizeOf = (some: readonly TargetGroup[]): number => some.reduce((sum, { size }) => sum + size, 0);
  const judged = ({ cluster, stage, offline }: Target): Judged => {
    const { standing, until } = judge(stage, input);
    return { cluster, stage, offline, standing, until };
  };
  const waveOf = (some: readonly TargetGroup[], limits: Partial<Wave>): Wave => ({
    targets: some.flatMap(({ targets }) => targets.map(judged)),
    mandatory: false,
    slots: Infinity,
    tolerance: 0,
    ...limits,
  });
  const isMandatory = (group: TargetGroup): boolean => strategy.mandatory.some((each) => isGroup(each, group));
  const first = groups.filter(isMandatory).map((group) => waveOf([group], { mandatory: true }));
  const rest = groups.filter((group) => !isMandatory(group));
  const tolerance = strategy.maxFailures(sizeOf(groups));
  switch (strategy.type) {
    case 'All':
      return [waveOf(groups, { tolerance })];
    case 'Progressive':
      return [...first, waveOf(rest, { tolerance, slots: Math.max(1, strategy.maxConcurrency(sizeOf(rest))) })];
    case 'ProgressivePerGroup':
      return [...first, ...rest.map((group) => waveOf([group], { tolerance: strategy.maxFailures(group.size) }))];
  }
}

const among = ({ targets }: Wave, ...statuses: RolloutStatus[]): Judged[] =>
  targets.filter(({ standing }) => statuses.includes(standing));
const namesOf = (targets: readonly Target[]): string => examplesByName(targets.map(({ cluster }) => cluster));

function haltOf(waves: readonly Wave[], { strategy, proven }: RolloutInput): Halt | undefined {
  const stopsStarts = strategy.type !== 'All';
  for (const wave of waves) {
    const failures = among(wave, 'failed', 'timed-out');
    if (failures.length <= wave.tolerance) continue;
    const message = `more than ${wave.tolerance} failed or timed out: ${namesOf(failures)}`;
    return { reason: 'TooManyFailures', message, stopsStarts };
  }
  const silent = waves.flatMap(({ targets, mandatory }) =>
    targets.filter(({ offline, standing }) => offline && (mandatory || standing !== 'waiting')),
  );
  if (silent.length === 0 || proven || !stopsStarts) return undefined;
  const message = `a cluster that is mandatory or already changed is offline: ${namesOf(silent)}`;
  return { reason: 'ClusterOffline', message, stopsStarts };
}

/** Whether later waves have to wait for this one. */
function isUnderWay({ targets, mandatory }: Wave, proven: boolean): boolean {
  const isExcused = (blocker: Blocker | undefined): boolean => blocker?.passable === true && (proven || !mandatory);
  return targets.some(({ stage, standing }) =>
    stage.is === 'to-apply' ? !isExcused(stage.blocker) : standing === 'progressing' || standing === 'soaking',
  );
}

/** Those that may be starting already keep their slots. The rest follow by name. */
function startersOf(wave: Wave): string[] {
  const free = Math.max(0, wave.slots - among(wave, 'progressing', 'soaking').length);
  return wave.targets
    .flatMap(({ cluster, stage }) => (stage.is === 'to-apply' && !stage.blocker ? [{ cluster, ...stage }] : []))
    .sort((a, b) => Number(b.granted) - Number(a.granted) || (a.cluster < b.cluster ? -1 : 1))
    .slice(0, free)
    .map(({ cluster }) => cluster);
}

/**
 * Decides who starts next. Slots and failures are counted over all clusters before any is chosen, so the answer does
 * not depend on where a cluster sorts.
 */
export function stepRollout(input: RolloutInput): RolloutStep {
  const waves = wavesOf(input);
  const all = waves.flatMap(({ targets }) => targets);
  const halt = haltOf(waves, input);
  const current = waves.find((wave) => isUnderWay(wave, input.proven));
  const statuses = new Map(all.map(({ cluster, standing }) => [cluster, standing]));
  if (current && !halt?.stopsStarts) for (const cluster of startersOf(current)) statuses.set(cluster, 'starting');
  return {
    statuses,
    halt,
    finished: !halt && !current && all.some(({ standing }) => standing === 'done'),
    recheckAt: all.reduce((soonest, { until = Infinity }) => Math.min(soonest, until), Infinity),
  };
}
