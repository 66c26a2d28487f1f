import { timestampOf } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { configKeyOf, type Pinned, pinnedIn, revisionFrom, revisionOf } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { type Approval, approvalIdOf } from './approvals.js';
import { type Assignment, type PlacementContext, type PlacementPlan, planPlacement } from './assignments.js';
import { isUsable } from './desired-revision.js';
import { generationIn } from './generation.js';
import {
  areSame,
  configsIn,
  hasEndedWell,
  type History,
  type HistoryEntry,
  lastRevisionWith,
  withLateResult,
} from './history.js';
import { hasGeneration } from './input-log.js';
import type { RevisedPlacement } from './input-revisions.js';
import { resultOf } from './outcome.js';
import { isGood } from './record.js';
import { planFormer, planNewest, type RecordedPlan } from './rollback.js';
import { haltAfter, type StageSummary, waitAfter, whyIncomplete } from './stage-gate.js';
import { type Entered, type StageRecord, stageRecordsOf, type StageWait } from './stage-record.js';
import { hasStages, isNameOf, type Stage } from './stages.js';

// Only the newest revision enters a stage. Until it does, the stage goes on as if the spec still asked for the revision that
// entered last: that one is finished, repaired, given to clusters that join, and rolled back if it fails.

/** The plan for one Placement, which need not be a stage. */
export interface StagePlan {
  readonly state: RevisedPlacement;
  readonly planned: RecordedPlan;
  readonly stage: StageRecord | undefined;
  /** Whether `planned` is for an older revision than the newest. */
  readonly isBehind: boolean;
  /** How that revision is going, if this stage has the last word on it. */
  readonly late?: ReturnType<typeof resultOf> | undefined;
  /** The approval on which the newest revision enters just now. */
  readonly approval?: Approval | undefined;
}

interface Pipeline {
  readonly stages: readonly Stage[];
  readonly history: History;
  /** The number of the newest revision. */
  readonly revision: number;
}

const contextOf = ({ context, logs, current }: RevisedPlacement): PlacementContext => ({ ...context, logs, current });

/** A Placement that has just become a stage has its last good revision, unless a rollout has begun to replace that. */
function impliedEntry({ spec, record, context }: RevisedPlacement, history: History): Entered | undefined {
  if (!record?.good.length) return undefined;
  const { good } = record;
  const hasOther = (install: Install | undefined): boolean => {
    const given = sharedIn(pinnedIn(install?.status?.configReferences));
    if (!install || given.length === 0 || install.spec.configs?.length) return false;
    return !areSame(given, sharedIn(good)) || !hasGeneration(install, generationIn(good));
  };
  const clusters = context.governed.groups.flatMap((group) => group.clusters);
  if (!record.rejected && clusters.some((cluster) => hasOther(context.installs.get(cluster)))) return undefined;
  return { revision: lastRevisionWith(history, spec.placement, good) ?? 0, configs: good };
}

/** The newest revision, as if no cluster could start. */
const planAtGate = (state: RevisedPlacement): PlacementPlan =>
  planPlacement({ ...state.desired, gate: 'not-entered' }, false, contextOf(state));

/** As when a commit changes only another stage's overlay. Installs with configs of their own are no evidence of that. */
function changesNoCluster(state: RevisedPlacement): boolean {
  const { installs, governed } = state.context;
  const assignments = [...planAtGate(state).assignments];
  const isUnchanged = ([cluster, { wanted }]: [string, Assignment]): boolean => {
    const install = installs.get(cluster);
    const given = install && revisionOf(install);
    return given !== undefined && given.revision === revisionFrom(wanted)?.revision;
  };
  return governed.isWhole && assignments.some(([, { own }]) => !own?.length) && assignments.every(isUnchanged);
}

type Admission = { readonly wait: StageWait } | { readonly wait?: undefined; readonly approval?: Approval | undefined };

/** Whether the newest revision, which has other configs than the stage, may enter it now. */
function admissionTo(state: RevisedPlacement, earlier: readonly StageSummary[], revision: number): Admission {
  const { desired, back, context } = state;
  const { stage, approvals } = context.controls;
  if (!isUsable(desired)) return { wait: { is: 'invalid' } };
  if (back?.by === 'undo') return { wait: { is: 'undone' } };
  const wait = waitAfter(earlier);
  if (wait) return { wait };
  if (!stage?.needsApproval) return {};
  const id = approvalIdOf(revision, desired.placement, desired.configs);
  const approval = approvals.find((each) => each.id === id && isNameOf(desired.placement, each.stage));
  return approval || changesNoCluster(state) ? { approval } : { wait: { is: 'approval', id } };
}

/** An install's own configs may name one of the revision's, whose newest content must not come in that way. */
function withHashesOf(configs: readonly Pinned[], context: PlacementContext): PlacementContext {
  const hashes = new Map(configs.map((config) => [configKeyOf(config), config.hash]));
  return { ...context, hashOf: (config) => hashes.get(configKeyOf(config)) ?? context.hashOf(config) };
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

const isComing = (wait: StageWait): boolean => wait.is !== 'undone' && (wait.is !== 'earlier' || wait.why !== 'undone');

function planRunning(state: RevisedPlacement, { entered, wait, halt }: StageRecord, history: History): RecordedPlan {
  const [{ desired, record }, context] = [state, contextOf(state)];
  const gate = halt && 'earlier-stage';
  if (!wait) return planNewest({ ...desired, gate }, record, history, context);
  if (!entered) return planNewest({ ...desired, gate: 'not-entered' }, record, history, context);
  const former = { ...desired, configs: entered.configs, isFormer: true, gate } as const;
  return planFormer({ desired: former, entered }, record, history, withHashesOf(entered.configs, context));
}

/** Configs that were taken back, and that the spec asks for again after others, are a new revision. */
function isNewest({ revision, configs }: Entered, { desired, record }: RevisedPlacement, history: History): boolean {
  const differs = (entry: HistoryEntry): boolean =>
    entry.revision > revision && !areSame(configsIn(entry, desired.placement) ?? configs, configs);
  return areSame(configs, desired.configs) && !(record?.rejected && history.some(differs));
}

function nextRecord(
  state: RevisedPlacement,
  earlier: readonly StageSummary[],
  { history, revision }: Pipeline,
): Pick<StagePlan, 'approval'> & { readonly stage: StageRecord } {
  const { desired, record, context } = state;
  const stored = stageRecordsOf(context.addon).get(desired.placement);
  const entered = stored?.entered ?? impliedEntry(state, history);
  const newest = { revision, configs: [...desired.configs] };
  // Clusters that have gone back to these very configs have nothing to wait for.
  if (isGood(record, desired.configs) && (!entered || record?.rejected)) return { stage: { entered: newest } };
  const admission = entered && isNewest(entered, state, history) ? undefined : admissionTo(state, earlier, revision);
  if (admission && !admission.wait) return { stage: { entered: newest }, approval: admission.approval };

  const stage = { entered, wait: admission?.wait };
  if (!entered || isGood(record, entered.configs)) return { stage };
  // Stages that cannot be read say nothing new.
  const halt = context.controls.stage ? haltAfter(earlier, { ...stage, halt: stored?.halt }) : stored?.halt;
  return { stage: { ...stage, halt } };
}

function planStage(
  state: RevisedPlacement,
  earlier: readonly StageSummary[],
  pipeline: Pipeline,
): [StagePlan, StageSummary] {
  const { placement } = state.spec;
  const { stage, approval } = nextRecord(state, earlier, pipeline);
  const before = stageRecordsOf(state.context.addon).get(placement)?.entered;
  // What was taken back belongs to the revision before.
  const isFresh = before !== undefined && before.revision !== stage.entered?.revision;
  const record = isFresh && state.record?.rejected ? { good: state.record.good } : state.record;
  const running = planRunning({ ...state, record }, stage, pipeline.history);
  const summary = { placement, record: stage, incomplete: whyIncomplete(running, state) };
  if (!stage.wait || !stage.entered) return [{ state, planned: running, stage, isBehind: false, approval }, summary];

  const result = resultOf([running], state.context.installs);
  const late = hasEndedWell(result) && pipeline.stages.at(-1)?.placement !== placement ? undefined : result;
  const planned = isComing(stage.wait) ? withWaiting(running, state) : running;
  return [{ state, planned, stage, isBehind: true, late }, summary];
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
      const [plan, summary] = planStage(state, earlier, pipeline);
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
