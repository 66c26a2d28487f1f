import { isPlacementPaused } from '../../domain/addon/pause.js';
import { placementsOf } from '../../domain/addon/spec.js';
import { measurementsOf } from '../../domain/measurement/spec.js';
import { describeFailure, type Verdict, verdictsOf } from '../../domain/measurement/verdict.js';
import { approvalsOf } from '../../domain/rollout/approvals.js';
import { historyOf } from '../../domain/rollout/history.js';
import { inForceOn } from '../../domain/rollout/in-force.js';
import { rolloutRecordsOf } from '../../domain/rollout/record.js';
import { soakMsOf } from '../../domain/rollout/recorded-status.js';
import { describeStageWait, stageRecordsOf, type StageWait } from '../../domain/rollout/stage-record.js';
import { isNameOf, placementNameIn, type Stage, stagesOf } from '../../domain/rollout/stages.js';
import { awaitedApprovalsOf } from '../../operations/promotion.js';
import { conditionOf } from '../../resources/conditions.js';
import { keyOf } from '../../resources/meta.js';
import type { Addon, Progression } from '../../resources/ocm/addon.js';
import { pinnedIn } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import { versionOf } from './version.js';
import type { PlacementRollout, StageMeasurement, StageState } from './wire.js';

function findingOf(verdict: Verdict): StageMeasurement['verdict'] {
  const failure = describeFailure(verdict);
  if (failure) return { is: 'failed', says: failure };
  if (verdict.delay) return { is: 'delayed', says: `the soak takes longer: ${verdict.delay}` };
  return { is: 'measuring', says: 'it is being measured' };
}

function measurementOf(addon: Addon, placement: string): StageMeasurement | undefined {
  const measurement = checked(() => measurementsOf(addon)).value?.get(placement);
  const verdict = verdictsOf(addon).get(placement);
  const expressions = measurement?.comparisons.map(({ text }) => text);
  return expressions && { expressions, verdict: verdict && findingOf(verdict) };
}

function stageStateOf(addon: Addon, { placement, needsApproval }: Stage): StageState {
  const { entered, wait, halt } = stageRecordsOf(addon).get(placement) ?? {};
  const inWords = (why: StageWait | undefined): string | undefined =>
    why && describeStageWait(why, (key) => placementNameIn(addon, key));
  const awaited = awaitedApprovalsOf(addon).find((each) => each.placement === placement);
  // An approval counts from when it is given, which is a moment before the controller records it.
  const given = checked(() => approvalsOf(addon)).value?.find(
    ({ stage, id }) => id === awaited?.id && isNameOf(placement, stage),
  );
  const common = { needsApproval, halt: inWords(halt), measurement: measurementOf(addon, placement) };
  if (awaited && given) return { ...common, approval: { revision: awaited.revision, by: given.by } };
  const entry = historyOf(addon).find(({ revision }) => revision === entered?.revision);
  const approval = entry?.approvals?.find((each) => each.placement === placement);
  return {
    ...common,
    wait: inWords(wait),
    awaited: awaited && { id: awaited.id, revision: awaited.revision },
    approval: entry && approval && { revision: entry.revision, by: approval.by, at: approval.at },
  };
}

function runningIn(addon: Addon, progression: Progression): PlacementRollout['running'] {
  const key = keyOf(progression);
  const [record, stage] = [rolloutRecordsOf(addon).get(key), stageRecordsOf(addon).get(key)];
  const wanted = stage?.wait ? stage.entered?.configs : pinnedIn(progression.configReferences);
  const configs = record?.rejected ? record.good : wanted;
  return configs && { revision: inForceOn(addon, key), version: versionOf(configs) };
}

function placementRolloutOf(addon: Addon, progression: Progression, stage: Stage | undefined): PlacementRollout {
  const key = keyOf(progression);
  const stalled = conditionOf({ status: progression }, 'Stalled');
  return {
    key,
    name: placementNameIn(addon, key),
    paused: isPlacementPaused(addon, key),
    strategy: placementsOf(addon).findLast((each) => keyOf(each) === key)?.rolloutStrategy?.type ?? 'All',
    soakMs: soakMsOf(addon, key),
    running: runningIn(addon, progression),
    wanted: versionOf(pinnedIn(progression.configReferences)),
    lastGood: versionOf(rolloutRecordsOf(addon).get(key)?.good ?? []),
    // The stage says that itself.
    stalled:
      stalled && stalled.reason !== 'AwaitingApproval'
        ? { reason: stalled.reason, message: stalled.message }
        : undefined,
    stage: stage && stageStateOf(addon, stage),
  };
}

/** In the order of the stages, if the add-on has any that can be used. */
export function placementRolloutsOf(addon: Addon): PlacementRollout[] {
  const { value: stages = [] } = checked(() => stagesOf(addon));
  const turnOf = (progression: Progression): number =>
    stages.findIndex(({ placement }) => placement === keyOf(progression));
  return (addon.status?.installProgressions ?? [])
    .toSorted((a, b) => turnOf(a) - turnOf(b))
    .map((progression) => placementRolloutOf(addon, progression, stages[turnOf(progression)]));
}
