import type { Addon } from '../../resources/ocm/addon.js';
import { type History, historyOf, lastRevisionWith } from './history.js';
import { type RolloutRecord, rolloutRecordsOf } from './record.js';
import { type StageRecord, stageRecordsOf } from './stage-record.js';
import { undoFollowedIn } from './undo.js';

interface PlacementRecords {
  readonly placement: string;
  readonly record: RolloutRecord | undefined;
  readonly stage: StageRecord | undefined;
}

/** The revision that a Placement's clusters are being given, after any undo or rollback. A stage that none has entered has none. */
export function revisionInForce({ placement, record, stage }: PlacementRecords, history: History): number | undefined {
  if (record?.rejected) return undoFollowedIn(record)?.to ?? lastRevisionWith(history, placement, record.good);
  // A revision that changes nothing for a stage does not have to enter it.
  return stage?.wait ? stage.entered?.revision : history.at(-1)?.revision;
}

/** The same, from what the controller has recorded on the add-on. */
export function inForceOn(addon: Addon, placement: string): number | undefined {
  const [record, stage] = [rolloutRecordsOf(addon).get(placement), stageRecordsOf(addon).get(placement)];
  return revisionInForce({ placement, record, stage }, historyOf(addon));
}
