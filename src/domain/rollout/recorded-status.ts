import { conditionOf } from '../../resources/conditions.js';
import { memoized } from '../../resources/memoized.js';
import { keyOf } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { pinnedIn } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import { sharedIn } from '../addon/configs.js';
import { selectionNoteOf } from '../addon/selection-note.js';
import { followsPlacements, placementsOf } from '../addon/spec.js';
import { CONFIGURED, progressOf } from '../install/progress.js';
import { mayBeMeasured } from '../measurement/spec.js';
import { verdictsOf } from '../measurement/verdict.js';
import { rollsBack } from './controls.js';
import { MANUAL, progressionFor } from './desired-revision.js';
import { areSame } from './history.js';
import { isGood, rolloutRecordsOf } from './record.js';
import { stageRecordsOf } from './stage-record.js';
import { hasStages } from './stages.js';
import {
  NOT_STARTED,
  type Progress,
  rolloutStatusOf,
  type SuccessCriteria,
  type TimedStatus,
  withVerdict,
} from './step.js';
import { ALL_AT_ONCE, compileStrategy } from './strategy.js';

// A cluster's rollout status without a plan, from what the controller has written on the install and the add-on.

/** An install's place in its rollout, as the install itself records it. */
export interface RecordedProgress {
  readonly placement: string;
  readonly progress: Progress;
}

/** As in a rollback: no deadline and no soak. */
const PROVEN: SuccessCriteria = { strategy: ALL_AT_ONCE, proven: true };

export function recordedProgressOf(install: Install): RecordedProgress {
  return {
    placement: selectionNoteOf(install)?.placements.at(-1) ?? MANUAL,
    progress: conditionOf(install, CONFIGURED)?.status === 'False' ? NOT_STARTED : progressOf(install, Infinity),
  };
}

/** By Placement. One whose strategy is invalid has the default, as in a plan. */
const criteriaOf = memoized((addon: Addon): ReadonlyMap<string, SuccessCriteria> => {
  const entries = followsPlacements(addon)
    ? placementsOf(addon).map((each) => [keyOf(each), each] as const)
    : [[MANUAL] as const];
  return new Map(
    entries.map(([placement, entry]) => {
      const record = rolloutRecordsOf(addon).get(placement);
      if (record?.rejected) return [placement, PROVEN];
      const input = {
        written: entry?.rolloutStrategy,
        field: '',
        placement: undefined,
        rollsBack: rollsBack(addon),
        isStage: hasStages(addon),
      };
      const { value: strategy = ALL_AT_ONCE } = checked(() => compileStrategy(input));
      const wanted = pinnedIn(progressionFor(addon, placement)?.configReferences);
      return [placement, { strategy, proven: isGood({ good: sharedIn(record?.good ?? []) }, wanted) }];
    }),
  );
});

/** The Placements whose revision has yet to pass a measurement, each with when the first soak that counts began. */
const measuredSinceOf = memoized((addon: Addon): ReadonlyMap<string, number> => {
  const measured = [...stageRecordsOf(addon)].flatMap(([placement, { entered }]): [string, number][] => {
    const { good = [], rejected } = rolloutRecordsOf(addon).get(placement) ?? {};
    if (!entered || rejected || areSame(good, entered.configs) || !mayBeMeasured(addon, placement)) return [];
    const verdict = verdictsOf(addon).get(placement);
    if (verdict) return [[placement, Date.parse(verdict.from)]];
    // Until then it is unknown which clusters a change of labels or values concerns.
    return areSame(sharedIn(good), sharedIn(entered.configs)) ? [] : [[placement, -Infinity]];
  });
  return new Map(measured);
});

export function recordedStatusOf(
  { placement, progress }: RecordedProgress,
  addon: Addon | undefined,
  now: number,
): TimedStatus {
  const key = addon && followsPlacements(addon) ? placement : MANUAL;
  const timed = rolloutStatusOf(progress, (addon && criteriaOf(addon).get(key)) ?? PROVEN, now);
  if (!addon || progress.is !== 'succeeded' || progress.since < (measuredSinceOf(addon).get(key) ?? Infinity)) {
    return timed;
  }
  return withVerdict(timed, progress, verdictsOf(addon).get(key));
}

/** How long each of the Placement's installs has to stay available. */
export const soakMsOf = (addon: Addon, placement: string): number =>
  criteriaOf(addon).get(placement)?.strategy.minSuccessMs ?? 0;
