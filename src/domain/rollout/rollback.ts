import { digestOf } from '../../resources/hash.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { isMeasuredOn, type Measured, measuredOf, measurementDigestOf } from '../measurement/measured.js';
import { describeFailure } from '../measurement/verdict.js';
import { type Assignment, type PlacementContext, type PlacementPlan, planPlacement } from './assignments.js';
import { type DesiredRevision, isUsable, returningTo } from './desired-revision.js';
import { causeOfHalt, causeOfUndo } from './failure.js';
import { generationIn } from './generation.js';
import { areSame, type History } from './history.js';
import { hasChangedBetween } from './input-log.js';
import { type ProbationReview, reviewProbation, withCompleted } from './probation.js';
import { isGood, type RolloutRecord } from './record.js';
import type { Entered } from './stage-record.js';
import { describeHalt } from './step.js';
import { cancels, formerUndoConfigsFor, type Undo, undoConfigsFor, undoFollowedIn, undoTextOf } from './undo.js';

/** A plan for one Placement, and what to record for next time. */
export interface RecordedPlan extends PlacementPlan, ProbationReview {
  /** The revision that it is for, even while that is rolled back or undone. */
  readonly desired: readonly Pinned[];
  /** The undo that it follows, if it follows one. */
  readonly undo: Undo | undefined;
  readonly measured?: Measured | undefined;
}

/** Whether the rollout has ended well, with at least one cluster that really runs the desired configs and not its own. */
function hasCompleted(
  plan: PlacementPlan,
  desired: DesiredRevision,
  { governed, affected, isMeasured }: PlacementContext,
): boolean {
  const { step, assignments } = plan;
  const isDone = (cluster: string): boolean => step.statuses.get(cluster) === 'done';
  if (affected?.size && ![...affected].some(isDone)) return false;
  // Installs that had these configs before the revision did are not measured, so they alone pass no measurement.
  const hasPassed = (cluster: string): boolean => isDone(cluster) && isMeasured?.(cluster) === true;
  if (isMeasured && !affected && ![...assignments.keys()].some(hasPassed)) return false;
  if (!step.finished || !governed.isWhole || !isUsable(desired) || desired.configs.length === 0) return false;
  const runsDesired = ({ wanted }: Assignment): boolean => areSame(sharedIn(wanted), sharedIn(desired.configs));
  return [...assignments].some(([name, assignment]) => isDone(name) && runsDesired(assignment));
}

/** The configs that it returns to are on probation no longer. */
function planRollback(desired: DesiredRevision, record: RolloutRecord, context: PlacementContext): RecordedPlan {
  const planned = planPlacement(returningTo(record.good, desired), true, context);
  return { ...planned, desired: desired.configs, record, isContested: false, undo: undefined };
}

const attemptOf = ({ configs }: DesiredRevision, addon: Addon): string => digestOf([configs, addon.spec]);

/** A rejection also outlasts a spec that is broken or incomplete for a while. */
export function isRejected(desired: DesiredRevision, { rejected }: RolloutRecord, addon: Addon): boolean {
  if (!rejected) return false;
  if (!isUsable(desired)) return true;
  const { attempt, measurement } = rejected;
  if (attempt !== attemptOf(desired, addon)) return false;
  return measurement === undefined || measurement === measurementDigestOf(addon, desired.placement);
}

/** The clusters whose labels or values the revision changes, if it changes nothing else of the last good one. */
function affectedBy(
  { configs }: DesiredRevision,
  good: readonly Pinned[],
  { logs }: PlacementContext,
): Set<string> | undefined {
  if (areSame(good, configs) || !areSame(sharedIn(good), sharedIn(configs))) return undefined;
  const [from, to] = [generationIn(good), generationIn(configs)];
  return new Set([...(logs ?? [])].filter(([, log]) => hasChangedBetween(log, from, to)).map(([cluster]) => cluster));
}

/** Plans the revision, unless it fails and the add-on asks to be rolled back. */
function planOrRollBack(
  desired: DesiredRevision,
  stored: RolloutRecord | undefined,
  context: PlacementContext,
): RecordedPlan {
  const { addon, controls, installs } = context;
  const review = reviewProbation(stored?.rejected ? { good: stored.good } : stored, desired, context);
  const { record } = review;
  const proven = isGood(record, desired.configs);
  const affected = affectedBy(desired, record?.good ?? [], context);
  const measured = proven ? undefined : measuredOf(desired, { addon, good: record?.good, affected });
  const isMeasured = measured && ((cluster: string) => isMeasuredOn(cluster, installs.get(cluster), measured));
  const forward = { ...context, affected, isMeasured, verdict: measured?.verdict };
  const planned = planPlacement(desired, proven, forward);
  const { halt } = planned.step;
  const mayRollBack = controls.rollsBack && !controls.paused && !proven && isUsable(desired);
  if (record?.good.length && mayRollBack && halt?.reason === 'TooManyFailures') {
    const rejected = {
      attempt: attemptOf(desired, addon),
      why: describeHalt(halt),
      cause: causeOfHalt(halt, installs),
      measurement: describeFailure(measured?.verdict) && measurementDigestOf(addon, desired.placement),
    };
    const back = planRollback(desired, { good: record.good, revoked: record.revoked, rejected }, context);
    return { ...back, ...review, record: back.record };
  }
  const ended =
    hasCompleted(planned, desired, forward) && withCompleted(record, desired.configs, planned.step, context);
  return { ...planned, ...review, ...ended, desired: desired.configs, undo: undefined, measured };
}

/** An undo is recorded as a rollback is, whatever else the spec says meanwhile. */
function planUndo(
  desired: DesiredRevision,
  { undo, back }: { readonly undo: Undo; readonly back: Pinned[] },
  stored: RolloutRecord | undefined,
  context: PlacementContext,
): RecordedPlan {
  const attempt = undoTextOf({ from: undo.from, to: undo.to });
  const isNew = stored?.rejected?.attempt !== attempt;
  const cause = (isNew ? causeOfUndo(desired.configs, back, context) : undefined) ?? stored?.rejected?.cause;
  const rejected = { attempt, why: 'it was undone', cause };
  return { ...planRollback(desired, { good: back, revoked: stored?.revoked, rejected }, context), undo };
}

/** Plans the newest revision, or the undo or the rollback that takes its place. */
export function planNewest(
  desired: DesiredRevision,
  stored: RolloutRecord | undefined,
  history: History,
  context: PlacementContext,
): RecordedPlan {
  const { undo } = context.controls;
  const back = undoConfigsFor(undo, desired, history);
  if (undo && back) return planUndo(desired, { undo, back }, stored, context);
  if (stored && isRejected(desired, stored, context.addon)) return planRollback(desired, stored, context);
  return planOrRollBack(desired, stored, context);
}

/** The same for a stage that waits for the newest revision. What was taken back there stays so until that enters. */
export function planFormer(
  { desired, entered }: { readonly desired: DesiredRevision; readonly entered: Entered },
  stored: RolloutRecord | undefined,
  history: History,
  context: PlacementContext,
): RecordedPlan {
  const { undo } = context.controls;
  const back = formerUndoConfigsFor(undo, desired.placement, entered, history);
  if (undo && back) return planUndo(desired, { undo, back }, stored, context);
  const followed = undoFollowedIn(stored);
  if (!stored?.rejected || (followed && cancels(undo, entered.revision))) {
    return planOrRollBack(desired, stored, context);
  }
  return { ...planRollback(desired, stored, context), undo: followed };
}
