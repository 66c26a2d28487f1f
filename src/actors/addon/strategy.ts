import { parseDuration, parseShare, type Share } from '../../resources/amounts.js';
import type { RolloutStrategy } from '../../resources/ocm/addon.js';
import type { Placement } from '../../resources/ocm/placement.js';
import { InvalidField } from '../../resources/selectors.js';
import { isScheduledElsewhere } from '../placement/decisions.js';

const ROLLBACK_DEADLINE_MS = 10 * 60_000;

/** A rollout strategy, checked and with its defaults filled in. */
export interface Strategy {
  readonly type: 'All' | 'Progressive' | 'ProgressivePerGroup';
  readonly isMandatory: (group: { readonly name: string; readonly index: number }) => boolean;
  readonly maxConcurrency: Share;
  readonly maxFailures: Share;
  readonly minSuccessMs: number;
  readonly deadlineMs: number;
  /** Whether an install has to be available, and not merely applied, before it counts as a success. */
  readonly needsHealth: boolean;
}

export const ALL_AT_ONCE: Strategy = {
  type: 'All',
  isMandatory: () => false,
  maxConcurrency: (total) => total,
  maxFailures: () => 0,
  minSuccessMs: 0,
  deadlineMs: Infinity,
  needsHealth: false,
};

const TYPES = ['All', 'Progressive', 'ProgressivePerGroup'] as const;
const SETTINGS = { All: 'all', Progressive: 'progressive', ProgressivePerGroup: 'progressivePerGroup' } as const;

export interface StrategyInput {
  readonly written: RolloutStrategy | undefined;
  readonly field: string;
  readonly placement: Placement | undefined;
  readonly rollsBack: boolean;
}

/** As in OCM, zero means the same as nothing: the size of the Placement's groups. */
function concurrencyOf(written: number | string, placement: Placement | undefined, field: string): Share {
  const groupSize = placement?.spec.decisionStrategy?.groupStrategy?.clustersPerDecisionGroup ?? '100%';
  const share = parseShare(written, field);
  return share(1) > 0 ? share : parseShare(groupSize, `${field} (from the Placement's clustersPerDecisionGroup)`);
}

function deadlineOf(written: string, rollsBack: boolean, field: string): number {
  if (written !== 'None' && written !== '') return parseDuration(written, field);
  // The API server fills in `None`, so it cannot be told from a deadline that was left out.
  return rollsBack ? ROLLBACK_DEADLINE_MS : Infinity;
}

/** A mandatory group that the Placement does not declare. OCM skips it, and so the rollout has no canary. */
export function unknownGroupIn({ written = {}, field, placement }: StrategyInput): string | undefined {
  if (!placement || isScheduledElsewhere(placement)) return undefined;
  const key =
    written.type === 'Progressive' || written.type === 'ProgressivePerGroup' ? SETTINGS[written.type] : undefined;
  const declared = placement.spec.decisionStrategy?.groupStrategy?.decisionGroups?.map(({ groupName }) => groupName);
  const mandatory = key && written[key]?.mandatoryDecisionGroups;
  const unknown = mandatory?.find(({ groupName }) => groupName && !declared?.includes(groupName))?.groupName;
  return (
    unknown &&
    `${field}.${key ?? ''}.mandatoryDecisionGroups: the Placement has no group "${unknown}", so it is skipped`
  );
}

/** Throws `InvalidField` for a setting that cannot mean anything. */
export function compileStrategy({ written = {}, field, placement, rollsBack }: StrategyInput): Strategy {
  const type = TYPES.find((name) => name === (written.type || 'All'));
  if (!type) {
    throw new InvalidField(`${field}.type`, `${JSON.stringify(written.type)} is not one of ${TYPES.join(', ')}`);
  }
  const at = `${field}.${SETTINGS[type]}`;
  const settings: NonNullable<RolloutStrategy['progressive']> = written[SETTINGS[type]] ?? {};
  const soakMs = parseDuration(settings.minSuccessTime ?? '0', `${at}.minSuccessTime`);
  // With everything started at once, a soak can only decide whether to roll back.
  const minSuccessMs = type === 'All' && !rollsBack ? 0 : soakMs;
  return {
    type,
    isMandatory: ({ name, index }) =>
      (settings.mandatoryDecisionGroups ?? []).some(({ groupName, groupIndex = 0 }) =>
        groupName ? groupName === name : groupIndex === index,
      ),
    maxConcurrency: concurrencyOf(settings.maxConcurrency ?? 0, placement, `${at}.maxConcurrency`),
    maxFailures: parseShare(settings.maxFailures ?? 0, `${at}.maxFailures`),
    minSuccessMs,
    deadlineMs: deadlineOf(settings.progressDeadline ?? 'None', rollsBack, `${at}.progressDeadline`),
    needsHealth: rollsBack || minSuccessMs > 0,
  };
}
