import { parseDuration, parseShare, type Share } from '../../resources/amounts.js';
import { ADOPT, ROLLBACK } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon, RolloutStrategy } from '../../resources/ocm/addon.js';
import type { Placement } from '../../resources/ocm/placement.js';
import { InvalidField } from '../../resources/selectors.js';

const ROLLBACK_DEADLINE_MS = 10 * 60_000;

/** A rollout strategy, checked and with its defaults filled in. */
export interface Strategy {
  readonly type: 'All' | 'Progressive' | 'ProgressivePerGroup';
  readonly isMandatory: (group: { readonly name: string; readonly index: number }) => boolean;
  readonly maxConcurrency: Share;
  readonly maxFailures: Share;
  readonly minSuccessMs: number;
  readonly deadlineMs: number;
}

export const ALL_AT_ONCE: Strategy = {
  type: 'All',
  isMandatory: () => false,
  maxConcurrency: (total) => total,
  maxFailures: () => 0,
  minSuccessMs: 0,
  deadlineMs: Infinity,
};

function choice(addon: Addon, annotation: string, [off, on]: readonly [string, string]): boolean {
  const value = annotationOf(addon, annotation) ?? off;
  if (value !== off && value !== on)
    throw new InvalidField(`annotation ${annotation}`, `${JSON.stringify(value)} is not "${on}" or "${off}"`);
  return value === on;
}

export const rollsBack = (addon: Addon): boolean => choice(addon, ROLLBACK, ['off', 'auto']);
export const adopts = (addon: Addon): boolean => choice(addon, ADOPT, ['false', 'true']);

const SETTINGS = { All: 'all', Progressive: 'progressive', ProgressivePerGroup: 'progressivePerGroup' } as const;

export interface StrategyInput {
  readonly written: RolloutStrategy | undefined;
  readonly field: string;
  readonly placement: Placement | undefined;
  readonly rollsBack: boolean;
}

export function compileStrategy({ written = {}, field, placement, rollsBack }: StrategyInput): Strategy {
  const type = (['All', 'Progressive', 'ProgressivePerGroup'] as const).find(
    (name) => name === (written.type || 'All'),
  );
  if (!type)
    throw new InvalidField(
      `${field}.type`,
      `${JSON.stringify(written.type)} is not All, Progressive or ProgressivePerGroup`,
    );
  const at = `${field}.${SETTINGS[type]}`;
  const settings: NonNullable<RolloutStrategy['progressive']> = written[SETTINGS[type]] ?? {};
  const { mandatoryDecisionGroups = [], maxFailures = 0, minSuccessTime = '0', progressDeadline = 'None' } = settings;
  const concurrency =
    settings.maxConcurrency || (placement?.spec.decisionStrategy?.groupStrategy?.clustersPerDecisionGroup ?? '100%');
  const share = parseShare(concurrency, `${at}.maxConcurrency`);
  const hasDeadline = progressDeadline !== 'None' && progressDeadline !== '';
  return {
    type,
    isMandatory: ({ name, index }) =>
      mandatoryDecisionGroups.some(({ groupName, groupIndex = 0 }) =>
        groupName ? groupName === name : groupIndex === index,
      ),
    maxConcurrency: (total) => Math.max(1, share(total)),
    maxFailures: parseShare(maxFailures, `${at}.maxFailures`),
    // With everything started at once, a soak can only decide whether to roll back.
    minSuccessMs: parseDuration(minSuccessTime, `${at}.minSuccessTime`) * Number(type !== 'All' || rollsBack),
    deadlineMs: hasDeadline
      ? parseDuration(progressDeadline, `${at}.progressDeadline`)
      : rollsBack
        ? ROLLBACK_DEADLINE_MS
        : Infinity,
  };
}
