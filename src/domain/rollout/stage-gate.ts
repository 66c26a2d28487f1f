import { sharedIn } from '../addon/configs.js';
import { summarizeInstall } from '../install/state.js';
import { isFailing } from '../reasons.js';
import { areSame, configsIn, type History } from './history.js';
import type { RevisedPlacement } from './input-revisions.js';
import { isGood } from './record.js';
import type { RecordedPlan } from './rollback.js';
import type { EarlierStage, Entered, StageRecord } from './stage-record.js';
import { isFailure } from './step.js';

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
  let [tried, tolerated, failing, healthy] = [0, 0, 0, 0];
  step.statuses.forEach((status, cluster) => {
    const install = context.installs.get(cluster);
    if (!install || status === 'waiting') return;
    tried++;
    if (isFailure(status)) tolerated++;
    else if (outages.has(cluster)) return;
    else if (isFailing(summarizeInstall(install).reported.is)) failing++;
    else healthy++;
  });
  if (tried > 0 && healthy === 0) return true;
  return failing > 0 && failing + tolerated > strategy.maxFailures(step.statuses.size);
}

function whyStopped(planned: RecordedPlan, { takenBack }: RevisedPlacement): StageSummary['incomplete'] {
  const { undo, record, problem, step } = planned;
  if (undo || takenBack?.by === 'undo') return 'undone';
  if (record?.rejected || takenBack || problem) return 'failed';
  return step.halt && (step.halt.reason === 'ClusterOffline' ? 'unhealthy' : 'failed');
}

export function whyIncomplete(planned: RecordedPlan, state: RevisedPlacement): StageSummary['incomplete'] {
  const [{ step, record, desired }, { controls, governed }] = [planned, state.context];
  const stopped = whyStopped(planned, state);
  if (stopped) return stopped;
  if (controls.paused) return 'paused';
  if (!step.isIdle || !governed.isWhole) return 'under-way';
  if (isUnhealthy(planned, state)) return 'unhealthy';
  if (isGood(record, desired) || desired.length === 0) return undefined;
  // After a crash loop, it has to stay up for a while.
  return step.finished && areSame(record?.revoked ?? [], desired) ? 'under-way' : 'empty';
}

/** The first of the earlier stages that the newest revision has not come through. */
export function waitAfter(earlier: readonly StageSummary[]): EarlierStage | undefined {
  const first = earlier.find(({ record, incomplete }) => record.wait ?? incomplete);
  if (!first) return undefined;
  const { placement: stage, record, incomplete = 'under-way' } = first;
  if (!record.wait) return { is: 'earlier', stage, why: incomplete };
  return { is: 'earlier', stage, why: record.wait.is === 'undone' ? 'undone' : 'under-way' };
}

const isSetback = (why: EarlierStage['why'] | undefined): boolean =>
  why === 'failed' || why === 'unhealthy' || why === 'undone';

/**
 * The earlier stage that stops the revision in this one, if one does. A stage that has moved on to a newer revision says
 * nothing more about this one, so its failure is remembered: the fix must not release what it fixes.
 */
export function haltAfter(
  earlier: readonly StageSummary[],
  { entered, wait, halt }: StageRecord & { readonly entered: Entered },
  history: History,
): EarlierStage | undefined {
  const hasMovedOn = ({ record }: StageSummary): boolean => (record.entered?.revision ?? 0) > entered.revision;
  const failed = isSetback(halt?.why) ? earlier.find(({ placement }) => placement === halt?.stage) : undefined;
  // Unless this stage waits, its configs are part of the newer revision too, and go on when that has come through.
  if (halt && failed && hasMovedOn(failed) && (wait ?? failed.record.wait ?? failed.incomplete)) {
    return { ...halt, why: halt.why === 'undone' ? 'undone' : 'failed' };
  }

  const entry = history.find(({ revision }) => revision === entered.revision);
  // Where only labels or values have changed since, it may still be this revision's configs that fail.
  const hasSameConfigs = ({ placement, record }: StageSummary): boolean =>
    areSame(sharedIn((entry && configsIn(entry, placement)) ?? []), sharedIn(record.entered?.configs ?? []));
  const cause = earlier.find((stage) =>
    hasMovedOn(stage) ? isSetback(stage.incomplete) && hasSameConfigs(stage) : stage.incomplete,
  );
  return cause?.incomplete && { is: 'earlier', stage: cause.placement, why: cause.incomplete };
}
