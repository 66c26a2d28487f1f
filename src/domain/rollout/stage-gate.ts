import { summarizeInstall } from '../install/state.js';
import { isFailing } from '../reasons.js';
import type { RevisedPlacement } from './input-revisions.js';
import { isGood } from './record.js';
import type { RecordedPlan } from './rollback.js';
import type { EarlierStage, StageRecord } from './stage-record.js';

// What the earlier stages mean for a later one.

/** What a later stage needs to know of an earlier one. */
export interface StageSummary {
  readonly placement: string;
  readonly record: StageRecord;
  /** Why the revision that it has is not complete, if it is not. */
  readonly incomplete: EarlierStage['why'] | undefined;
}

/** A rollout counts a cluster as done whatever has happened to it since, which is not enough to go on. */
function isUnhealthy({ step, strategy, outages }: RecordedPlan, { context }: RevisedPlacement): boolean {
  let [done, failing, healthy] = [0, 0, 0];
  step.statuses.forEach((status, cluster) => {
    const install = context.installs.get(cluster);
    if (status !== 'done' || !install) return;
    done++;
    if (outages.has(cluster)) return;
    if (isFailing(summarizeInstall(install).reported.is)) failing++;
    else healthy++;
  });
  return failing > strategy.maxFailures(step.statuses.size) || (done > 0 && healthy === 0);
}

function whyStopped(planned: RecordedPlan, { takenBack }: RevisedPlacement): StageSummary['incomplete'] {
  const { undo, record, problem, step } = planned;
  const carried = takenBack?.hasConfigs && takenBack.by;
  if (undo || carried === 'undo') return 'undone';
  if (record?.rejected || carried || problem) return 'failed';
  return step.halt && (step.halt.reason === 'ClusterOffline' ? 'unhealthy' : 'failed');
}

export function whyIncomplete(planned: RecordedPlan, state: RevisedPlacement): StageSummary['incomplete'] {
  const [{ step, record, desired }, { controls, governed }] = [planned, state.context];
  const stopped = whyStopped(planned, state);
  if (stopped) return stopped;
  if (controls.paused) return 'paused';
  if (!step.isIdle || !governed.isWhole) return 'under-way';
  if (!isGood(record, desired)) return step.finished ? 'under-way' : 'empty';
  return isUnhealthy(planned, state) ? 'unhealthy' : undefined;
}

/** The first of the earlier stages that the newest revision has not come through. */
export function waitAfter(earlier: readonly StageSummary[]): EarlierStage | undefined {
  const first = earlier.find(({ record, incomplete }) => record.wait ?? incomplete);
  if (!first) return undefined;
  const { placement: stage, record, incomplete = 'under-way' } = first;
  if (!record.wait) return { is: 'earlier', stage, why: incomplete };
  return { is: 'earlier', stage, why: record.wait.is === 'undone' ? 'undone' : 'under-way' };
}

/**
 * The earlier stage that stops the revision in this one, if one does. A stage that has moved on to a newer revision says
 * nothing more about this one, so its failure is remembered: the fix must not release what it fixes.
 */
export function haltAfter(
  earlier: readonly StageSummary[],
  { entered, wait, halt }: StageRecord,
): EarlierStage | undefined {
  const hasMovedOn = ({ record }: StageSummary): boolean => (record.entered?.revision ?? 0) > (entered?.revision ?? 0);
  const failed = halt && ['failed', 'unhealthy', 'undone'].includes(halt.why) ? halt.stage : undefined;
  // Unless this stage waits, its configs are part of the newer revision too, and go on when that has come through.
  const isRemembered = (stage: StageSummary): boolean =>
    stage.placement === failed && hasMovedOn(stage) && (wait ?? stage.record.wait ?? stage.incomplete) !== undefined;
  if (halt && earlier.some(isRemembered)) return { ...halt, why: halt.why === 'undone' ? 'undone' : 'failed' };
  const peer = earlier.find((stage) => stage.incomplete && !hasMovedOn(stage));
  return peer?.incomplete && { is: 'earlier', stage: peer.placement, why: peer.incomplete };
}
