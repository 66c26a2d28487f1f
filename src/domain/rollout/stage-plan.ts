import { timestampOf } from '../../resources/meta.js';
import { configKeyOf, type Pinned } from '../../resources/ocm/references.js';
import type { Approval } from './approvals.js';
import type { PlacementContext } from './assignments.js';
import { configsIn, hasEndedWell, type History, type Result, withLateResult } from './history.js';
import type { RevisedPlacement } from './input-revisions.js';
import { resultOf } from './outcome.js';
import { isGood, type RolloutRecord } from './record.js';
import { planFormer, planNewest, type RecordedPlan } from './rollback.js';
import { contextOf, entryTo, planAtGate, type Revisions } from './stage-entry.js';
import { haltAfter, type StageSummary, whyIncomplete } from './stage-gate.js';
import { type Entered, type StageRecord, stageRecordsOf, type StageWait } from './stage-record.js';
import { hasStages, type Stage } from './stages.js';
import { reachedBy } from './undo.js';

// Until the newest revision enters a stage, the stage goes on as if the spec still asked for the one that entered last: that
// one is finished, repaired, given to clusters that join, and rolled back if it fails.

/** The plan for one Placement, which need not be a stage. */
export interface StagePlan {
  readonly state: RevisedPlacement;
  readonly planned: RecordedPlan;
  readonly stage: StageRecord | undefined;
  /** Whether `planned` is for an older revision than the newest. */
  readonly isBehind: boolean;
  /** What this stage has to tell the history about that revision. */
  readonly late?: Result | undefined;
  /** The approval on which the newest revision enters just now. */
  readonly approval?: Approval | undefined;
}

interface Pipeline extends Revisions {
  readonly stages: readonly Stage[];
}

const storedStageOf = ({ spec, context }: RevisedPlacement): StageRecord | undefined =>
  stageRecordsOf(context.addon).get(spec.placement);

/** What was taken back belongs to the revision before, once another has entered. */
function recordFor(state: RevisedPlacement, { entered }: StageRecord): RolloutRecord | undefined {
  const [{ record }, before] = [state, storedStageOf(state)?.entered];
  return before && before.revision !== entered?.revision && record?.rejected ? { good: record.good } : record;
}

/** An install's own configs may name one of the revision's, whose newest content must not come in that way. */
function withHashesOf(configs: readonly Pinned[], context: PlacementContext): PlacementContext {
  const hashes = new Map(configs.map((config) => [configKeyOf(config), config.hash]));
  return { ...context, hashOf: (config) => hashes.get(configKeyOf(config)) ?? context.hashOf(config) };
}

/** Whether the spec has gone back to the last good configs, as a revert in Git does, before the revision was complete. */
function isReverted({ revision, configs }: Entered, { desired, record }: RevisedPlacement, history: History): boolean {
  const later = history.filter((entry) => entry.revision > revision);
  const asked = [...later.map((entry) => configsIn(entry, desired.placement) ?? []), desired.configs];
  return !isGood(record, configs) && asked.some((each) => isGood(record, each));
}

/** Plans the revision that the stage has. */
function planEntered(state: RevisedPlacement, stage: StageRecord, history: History): RecordedPlan {
  const [{ entered, wait, halt }, { desired }] = [stage, state];
  const [record, context] = [recordFor(state, stage), contextOf(state)];
  const halted = halt && 'earlier-stage';
  if (wait && entered) {
    const gate = halted ?? (isReverted(entered, state, history) ? 'not-entered' : undefined);
    const former = { ...desired, configs: entered.configs, isFormer: true, gate } as const;
    return planFormer({ desired: former, entered }, record, history, withHashesOf(entered.configs, context));
  }
  const { undo } = context.controls;
  const isPastGate = undo && undo.to > reachedBy(desired.placement, { stage, record }, history);
  const controls = { ...context.controls, undo: isPastGate ? undefined : undo };
  return planNewest({ ...desired, gate: wait ? 'not-entered' : halted }, record, history, { ...context, controls });
}

/** A cluster that is done with the stage's revision waits for the newest, as one does that a rollout has not reached. */
function withWaiting(former: RecordedPlan, state: RevisedPlacement): RecordedPlan {
  const newest = planAtGate(state);
  const [statuses, assignments] = [new Map(former.step.statuses), new Map(former.assignments)];
  for (const [cluster, assignment] of newest.assignments) {
    if (statuses.get(cluster) !== 'done' || !assignment.wait) continue;
    statuses.set(cluster, 'waiting');
    assignments.set(cluster, assignment);
  }
  return { ...former, step: { ...former.step, statuses }, assignments, problem: former.problem ?? newest.problem };
}

export const isUndone = (wait: StageWait): boolean => (wait.is === 'earlier' ? wait.why : wait.is) === 'undone';

/** Any stage can fail an older revision. Only the last completes it, and only once, so that a failure elsewhere stays. */
function lateResultOf(
  planned: RecordedPlan,
  { spec, record, context }: RevisedPlacement,
  entered: Entered,
  { stages, history }: Pipeline,
): Result | undefined {
  const result = resultOf([planned], context.installs);
  if (!hasEndedWell(result)) return result;
  const isPartial = history.some(({ revision, outcome }) => revision === entered.revision && outcome === 'partial');
  const isNews = isPartial || !isGood(record, entered.configs);
  return isNews && stages.at(-1)?.placement === spec.placement ? result : undefined;
}

function planStage(
  state: RevisedPlacement,
  earlier: readonly StageSummary[],
  pipeline: Pipeline,
): { readonly plan: StagePlan; readonly summary: StageSummary } {
  const { history } = pipeline;
  const { entered, wait, approval } = entryTo(state, earlier, pipeline);
  const stored = storedStageOf(state);
  let halt: StageRecord['halt'];
  if (entered?.configs.length && !isGood(state.record, entered.configs)) {
    // A halt is about one revision, and stages that cannot be read say nothing new about it.
    const before = stored?.entered?.revision === entered.revision ? stored.halt : undefined;
    halt = state.context.controls.stage ? haltAfter(earlier, { entered, wait, halt: before }, history) : before;
  }
  const stage = { entered, wait, halt };
  const planned = planEntered(state, stage, history);
  const summary = { placement: state.spec.placement, record: stage, incomplete: whyIncomplete(planned, state) };
  if (!wait || !entered) return { plan: { state, planned, stage, isBehind: false, approval }, summary };

  const late = lateResultOf(planned, state, entered, pipeline);
  const shown = isUndone(wait) ? planned : withWaiting(planned, state);
  return { plan: { state, planned: shown, stage, isBehind: true, late }, summary };
}

/** Plans the Placements in the order of their stages, and gives the plans back in the order of `states`. */
export function planStages(states: readonly RevisedPlacement[], pipeline: Pipeline): StagePlan[] {
  const turnOf = ({ spec }: RevisedPlacement): number =>
    pipeline.stages.findIndex(({ placement }) => placement === spec.placement);
  const earlier: StageSummary[] = [];
  const plans = states
    .toSorted((a, b) => turnOf(a) - turnOf(b))
    .map((state): StagePlan => {
      if (!hasStages(state.context.addon)) {
        const planned = planNewest(state.desired, state.record, pipeline.history, contextOf(state));
        return { state, planned, stage: undefined, isBehind: false };
      }
      const { plan, summary } = planStage(state, earlier, pipeline);
      earlier.push(summary);
      return plan;
    });
  return plans.sort((a, b) => states.indexOf(a.state) - states.indexOf(b.state));
}

/** The history with who has let the newest revision into the stage, or with how an older one is going there. */
export function withStage(
  history: History,
  { state, planned, stage, late, approval }: StagePlan,
  now: number,
): History {
  const last = history.at(-1);
  if (late && stage?.entered) {
    return withLateResult(history, stage.entered.revision, { ...late, undoneTo: planned.undo?.to });
  }
  if (!approval || !last) return history;
  const { placement } = state.spec;
  const others = last.approvals?.filter((each) => each.placement !== placement) ?? [];
  const approvals = [...others, { placement, by: approval.by, at: timestampOf(new Date(now)) }];
  return history.with(-1, { ...last, approvals });
}
