import { examples } from '../shared/status.js';
import type { Strategy } from './strategy.js';

/** Stored times are rounded down to the second. Adding this keeps a soak or a deadline from ending early. */
const ROUNDING_MS = 1000;

export type Stage =
  | {
      readonly is: 'to-apply';
      /** Told to start in an earlier step, and not yet seen to have done so. */
      readonly granted: boolean;
      /** Why it cannot start. It takes no slot meanwhile, and unless `passable`, later groups wait for it. */
      readonly obstacle?: { readonly why: string; readonly passable: boolean } | undefined;
    }
  | { readonly is: 'progressing'; readonly since: number }
  | { readonly is: 'failed' }
  | { readonly is: 'succeeded'; readonly since: number; readonly unhealthySince?: number | undefined };

export interface Target {
  readonly cluster: string;
  readonly stage: Stage;
  readonly offline: boolean;
}

export interface TargetGroup {
  readonly name: string;
  readonly index: number;
  /** How many clusters the group has, of which some may be governed by another Placement. */
  readonly size: number;
  readonly targets: readonly Target[];
}

export type Standing = 'waiting' | 'starting' | 'progressing' | 'soaking' | 'done' | 'failed' | 'timed-out';

export interface RolloutStep {
  readonly standings: ReadonlyMap<string, Standing>;
  /** Why nothing more starts, when waiting alone will not mend it. */
  readonly halt: { readonly reason: 'TooManyFailures' | 'ClusterOffline'; readonly message: string } | undefined;
  /** Whether every cluster that can be reached has had its turn, with no more failures than allowed. */
  readonly finished: boolean;
  /** When a soak or a deadline ends. */
  readonly recheckAt: number;
}

interface Wave {
  readonly targets: readonly Target[];
  readonly mandatory: boolean;
  readonly slots: number;
  readonly tolerance: number;
}

function wavesOf(strategy: Strategy, groups: readonly TargetGroup[]): Wave[] {
  const ordered = groups.toSorted((a, b) => a.index - b.index);
  const sizeOf = (some: readonly TargetGroup[]): number => some.reduce((sum, { size }) => sum + size, 0);
  const mandatory = ordered
    .filter(strategy.isMandatory)
    .map(({ targets }) => ({ targets, mandatory: true, slots: Infinity, tolerance: 0 }));
  const rest = ordered.filter((group) => !strategy.isMandatory(group));
  if (strategy.type === 'ProgressivePerGroup') {
    return [
      ...mandatory,
      ...rest.map(({ targets, size }) => ({
        targets,
        mandatory: false,
        slots: Infinity,
        tolerance: strategy.maxFailures(size),
      })),
    ];
  }
  const slots = strategy.type === 'All' ? Infinity : strategy.maxConcurrency(sizeOf(rest));
  return [
    ...mandatory,
    {
      targets: rest.flatMap(({ targets }) => targets),
      mandatory: false,
      slots,
      tolerance: strategy.maxFailures(sizeOf(ordered)),
    },
  ];
}

/** A target's standing, and until when it holds with no event. */
function judge({ stage }: Target, { deadlineMs, minSuccessMs }: Strategy, now: number): [Standing, number] {
  switch (stage.is) {
    case 'to-apply':
      return ['waiting', Infinity];
    case 'failed':
      return ['failed', Infinity];
    case 'progressing': {
      const deadline = stage.since + ROUNDING_MS + deadlineMs;
      return now < deadline ? ['progressing', deadline] : ['timed-out', Infinity];
    }
    case 'succeeded': {
      if (minSuccessMs === 0) return ['done', Infinity];
      const soaked = stage.since + ROUNDING_MS + minSuccessMs;
      if ((stage.unhealthySince ?? Infinity) < soaked) return ['failed', Infinity];
      return now < soaked ? ['soaking', soaked] : ['done', Infinity];
    }
  }
}

export interface RolloutInput {
  readonly strategy: Strategy;
  readonly groups: readonly TargetGroup[];
  /** Whether this revision has been rolled out before, so that a cluster's outage says nothing about it. */
  readonly proven: boolean;
  readonly now: number;
}

/**
 * Decides who starts next. Slots and failures are counted over all clusters before any is chosen, so the answer does
 * not depend on where a cluster sorts.
 */
export function stepRollout({ strategy, groups, proven, now }: RolloutInput): RolloutStep {
  const waves = wavesOf(strategy, groups);
  const all = waves.flatMap(({ targets }) => targets);
  const standings = new Map<string, Standing>();
  let recheckAt = Infinity;
  for (const target of all) {
    const [standing, until] = judge(target, strategy, now);
    standings.set(target.cluster, standing);
    recheckAt = Math.min(recheckAt, until);
  }
  const among = (targets: readonly Target[], ...wanted: Standing[]): Target[] =>
    targets.filter(({ cluster }) => wanted.includes(standings.get(cluster) ?? 'waiting'));
  const names = (targets: readonly Target[]): string => examples(targets.map(({ cluster }) => cluster).sort());

  const breach = waves.find(({ targets, tolerance }) => among(targets, 'failed', 'timed-out').length > tolerance);
  const blockers = waves.flatMap(({ targets, mandatory }) =>
    strategy.type === 'All'
      ? []
      : targets.filter(({ offline, stage }) => offline && !proven && (mandatory || stage.is !== 'to-apply')),
  );
  let halt: RolloutStep['halt'];
  if (breach) {
    const message = `more than ${breach.tolerance} failed or timed out: ${names(among(breach.targets, 'failed', 'timed-out'))}`;
    halt = { reason: 'TooManyFailures', message };
  } else if (blockers.length > 0) {
    halt = { reason: 'ClusterOffline', message: `offline, and mandatory or already changed: ${names(blockers)}` };
  }

  // As in OCM, failures under `All` keep no cluster from its add-on.
  let finished = !halt;
  for (const { targets, slots, mandatory } of halt && strategy.type !== 'All' ? [] : waves) {
    const queue = among(targets, 'waiting').flatMap(({ cluster, stage }) =>
      stage.is === 'to-apply' ? [{ cluster, ...stage }] : [],
    );
    const ready = queue
      .filter(({ obstacle }) => !obstacle)
      .sort((a, b) => Number(b.granted) - Number(a.granted) || (a.cluster < b.cluster ? -1 : 1));
    const busy = among(targets, 'progressing', 'soaking').length;
    for (const { cluster } of ready.slice(0, Math.max(0, slots - busy))) standings.set(cluster, 'starting');
    if (busy > 0 || queue.some(({ obstacle }) => !obstacle?.passable || (mandatory && !proven))) {
      finished = false;
      break;
    }
  }
  return { standings, halt, finished: finished && among(all, 'done').length > 0, recheckAt };
}
