import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { areSame, configsIn, hasEndedWell, type History, lastRevisionWith } from './history.js';
import { isGood, type RolloutRecord, rolloutRecordsOf } from './record.js';
import { type Entered, type StageRecord, stageRecordsOf } from './stage-record.js';
import { cancels, formerUndoConfigsFor, reachedBy, type Undo, undoConfigsFor, undoFollowedIn } from './undo.js';

// Where each Placement stands and where an undo would take it, from the add-on's records alone.

/** What one Placement runs, and what it would run. */
export interface Move {
  readonly placement: string;
  readonly from: readonly Pinned[];
  readonly to: readonly Pinned[];
}

/** The revision that a Placement is meant to run, before any undo. */
export interface Position extends Entered {
  readonly placement: string;
  readonly record: RolloutRecord | undefined;
  readonly stage: StageRecord | undefined;
  /** Whether that is not the newest, for which it waits. */
  readonly isBehind: boolean;
  /** The newest revision that an undo may give it. */
  readonly reached: number;
}

/** Those of the Placements that the newest revision is for. */
export function positionsOf(addon: Addon, history: History): Position[] {
  const { revision = 0, courses = [] } = history.at(-1) ?? {};
  return courses.flatMap(({ placements, configs }) =>
    placements.map((placement) => {
      const [stage, record] = [stageRecordsOf(addon).get(placement), rolloutRecordsOf(addon).get(placement)];
      const former = stage?.wait && stage.entered;
      const reached = stage ? reachedBy(placement, { stage, record }, history) : revision;
      return { placement, record, stage, isBehind: Boolean(former), reached, ...(former ?? { revision, configs }) };
    }),
  );
}

/** The configs that the undo returns it to, if it is in force there. */
export function configsAfter(position: Position, undo: Undo | undefined, history: History): Pinned[] | undefined {
  const { placement, configs, isBehind, reached } = position;
  if (!undo || undo.to > reached) return undefined;
  return isBehind
    ? formerUndoConfigsFor(undo, placement, position, history)
    : undoConfigsFor(undo, { placement, configs, problem: undefined }, history);
}

/** What changes once this is the Placement's undo, or it has none any more. */
export function moveOf(position: Position, undo: Undo | undefined, history: History): Move | undefined {
  const { placement, revision, configs, record, isBehind } = position;
  const from = record?.rejected ? record.good : configs;
  // A stage that waits stays undone unless it is exempted by name.
  const isReleased = undoFollowedIn(record) !== undefined && (!isBehind || cancels(undo, revision));
  const to = configsAfter(position, undo, history) ?? (isReleased ? configs : from);
  return areSame(from, to) ? undefined : { placement, from, to };
}

/** The newest earlier revision that was good in this Placement, whatever became of it in the others. */
export function lastGoodFor({ placement, revision, configs, record }: Position, history: History): number | undefined {
  const earlier = history.filter(
    (entry) => entry.revision < revision && !areSame(configsIn(entry, placement) ?? configs, configs),
  );
  const recorded = isGood(record, configs) ? record?.probation?.previous : record?.good;
  return (
    lastRevisionWith(earlier, placement, recorded ?? []) ??
    earlier.findLast((entry) => hasEndedWell(entry) && entry.undoneTo === undefined)?.revision
  );
}
