import { ROLLOUT_HISTORY, ROLLOUT_STATE, SOURCE_STATE, STAGE_STATE } from '../../resources/marks.js';
import { annotationOf, mapChanges } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { pinned, type Pinned } from '../../resources/ocm/references.js';
import type { Selection } from '../addon/selection.js';
import { commitsOf, type SourceRecords, sourceStateOf } from '../addon/source-records.js';
import { followsPlacements, hasSource } from '../addon/spec.js';
import { isHosted } from '../install/progress.js';
import type { Measured } from '../measurement/measured.js';
import type { Assignment, FleetState, GovernedClusters, PlacementContext, PlacementPlan } from './assignments.js';
import { type Controls, controlsFor, controlsOf } from './controls.js';
import {
  type ConfigContext,
  defaultsOf,
  type DesiredRevision,
  desiredRevisionOf,
  isUsable,
  MANUAL,
  progressionFor,
} from './desired-revision.js';
import {
  areSame,
  hasEndedWell,
  type History,
  historyOf,
  historyTextOf,
  lastRevisionWith,
  originOf,
  revisionWith,
  trimmed,
  withCurrent,
  withRevocation,
} from './history.js';
import { entryAt, inputLogOf } from './input-log.js';
import {
  generationsOf,
  type PlacementState,
  type Revised,
  type TakenBack,
  withEdits,
  withLastGeneration,
} from './input-revisions.js';
import { resultOf } from './outcome.js';
import { type RolloutRecord, rolloutRecordsOf, rolloutStateOf } from './record.js';
import { isRejected } from './rollback.js';
import { planStages, type StagePlan, withStage } from './stage-plan.js';
import { type StageRecord, stageStateOf } from './stage-record.js';
import { type Undo, undoConfigsFor } from './undo.js';

// Planning does no I/O, and has these layers:
//   desired-revision.ts  which configs a Placement's clusters should get, and with which strategy
//   input-revisions.ts   whether changes to their labels and values make a revision
//   assignments.ts       how far each cluster has come with them, and what keeps it from starting
//   step.ts              which clusters start next, given the slots and the failures
//   probation.ts         whether the last good revision is still good
//   rollback.ts          whether to go forward or back
//   stage-entry.ts       whether the newest revision may enter a stage yet
//   stage-plan.ts        what a stage does until then
//   this file            what to record for next time

export interface PlanInput extends ConfigContext, FleetState {
  readonly selection: Selection;
  /** Plans just these clusters, for `updatePlan`. `installs` then holds only theirs. */
  readonly only?: readonly string[] | undefined;
  readonly addonNamed: (name: string) => Addon | undefined;
}

export interface Rollout extends PlacementPlan {
  readonly placement: string;
  /** What the spec asks for, even while that is rolled back. */
  readonly configs: readonly Pinned[];
  /** The configs of its newest revision, with their generation. */
  readonly desired: readonly Pinned[];
  /** How many clusters the Placement selects, of which a later one may govern some. */
  readonly selected: number;
  /** Why the configs were rolled back, if they were. */
  readonly rejected: string | undefined;
  /** The revision that it runs instead, if it was rolled back on request. */
  readonly undoneTo: number | undefined;
  readonly undo: Undo | undefined;
  readonly paused: boolean;
  readonly takenBack: TakenBack | undefined;
  /** Whether a cluster's labels or values have changed since the last plan that was recorded. */
  readonly hasEdits: boolean;
  readonly record: RolloutRecord | undefined;
  /** Whether a crash loop counts against its last good revision. */
  readonly isContested: boolean;
  /** Present if it is a stage. */
  readonly stage: StageRecord | undefined;
  /** Whether it waits for the newest revision, so that its halt, rollback or undo is about an older one. */
  readonly isBehind: boolean;
  /** Present while its revision has to pass a measurement. */
  readonly measured?: Measured | undefined;
}

export interface Plan {
  readonly controls: Controls;
  readonly defaults: readonly Pinned[];
  readonly rollouts: readonly Rollout[];
  readonly assignments: Map<string, Assignment>;
  readonly records: ReadonlyMap<string, RolloutRecord>;
  readonly stages: ReadonlyMap<string, StageRecord>;
  readonly history: History;
  readonly sourceRecords: SourceRecords | undefined;
  /** When a soak, a deadline, a probation or the window makes another plan necessary. */
  readonly recheckAt: number;
}

/** A cluster is governed by the last Placement that selects it. A template in hosted mode is left alone. */
function governedClustersOf({ addon, selection, installs, only }: PlanInput): Map<string, GovernedClusters> {
  const rendered = hasSource(addon);
  const isOurs = (cluster: string): boolean => !(rendered && isHosted(installs.get(cluster)));
  if (!followsPlacements(addon)) {
    const clusters = [...installs.keys()].filter(isOurs);
    // No Placement selects them, and a part could not count them.
    return new Map([[MANUAL, { groups: [{ name: '', index: 0, size: 0, clusters }], isWhole: true }]]);
  }
  const governed = [...selection.views].map(([placement, view]): [string, GovernedClusters] => {
    if (view.is !== 'decided') return [placement, { groups: [], isWhole: false }];
    const isGoverned = (cluster: string): boolean =>
      isOurs(cluster) && selection.claimsOn(cluster, installs.get(cluster)).at(-1) === placement;
    const groups = view.decisions.groups.map(({ name, index, clusters }, i) => ({
      name,
      index,
      size: clusters.length,
      // A cluster's group matters only to who starts next in a paced rollout, which no part decides.
      clusters: (only ? only.filter((cluster) => i === 0 && view.clusters.has(cluster)) : clusters).filter(isGoverned),
    }));
    return [placement, { groups, isWhole: view.decisions.complete }];
  });
  return new Map(governed);
}

/** On a hub that was taken over, the status says whether today's configs were rolled out to the end. */
function inheritedRecord(addon: Addon, desired: DesiredRevision): RolloutRecord | undefined {
  const references = progressionFor(addon, desired.placement)?.configReferences ?? [];
  const good = references.flatMap((each) => (each.lastKnownGoodConfig ? [pinned(each, each.lastKnownGoodConfig)] : []));
  return good.length > 0 && isUsable(desired) && areSame(good, desired.configs) ? { good } : undefined;
}

/** The revisions that an undo names, that a stage runs, and that are or would be a Placement's last good one. */
function neededIn(history: History, rollouts: readonly Rollout[]): (number | undefined)[] {
  return rollouts.flatMap(({ placement, record, undo, stage }) => {
    const good = undo ? [] : [record?.good, record?.probation?.previous];
    const revisions = good.map((configs) => configs && lastRevisionWith(history, placement, configs));
    return [undo?.from, undo?.to, stage?.entered?.revision, ...revisions];
  });
}

function placementStateOf(placement: string, history: History, context: PlacementContext): PlacementState {
  const { addon, controls, governed } = context;
  const spec = desiredRevisionOf(placement, context, controls, governed);
  const stored = rolloutRecordsOf(addon).get(placement);
  const desired = withLastGeneration(spec, { history, record: stored }, context);
  const undone = undoConfigsFor(controls.undo, desired, history);
  const rejected = stored && isRejected(desired, stored, addon) ? stored.good : undefined;
  const back: PlacementState['back'] = undone
    ? { by: 'undo', configs: undone }
    : rejected && { by: 'rollback', configs: rejected };
  return { spec, desired, record: stored ?? inheritedRecord(addon, desired), back, context };
}

function rolloutOf({ state, planned, stage, isBehind }: StagePlan): Rollout {
  const { spec, desired, context, takenBack, hasEdits } = state;
  return {
    ...planned,
    placement: spec.placement,
    configs: spec.configs,
    desired: desired.configs,
    selected: context.governed.groups.reduce((sum, { size }) => sum + size, 0),
    problem: desired.problem ?? desired.missing ?? planned.problem,
    rejected: planned.record?.rejected?.why,
    undoneTo: planned.undo?.to,
    paused: context.controls.paused,
    takenBack,
    hasEdits,
    stage,
    isBehind,
  };
}

/** The history with the newest revision as its last entry, and with what has become of the earlier ones. */
function historyAfter(edited: Revised, plans: readonly StagePlan[], input: PlanInput): History {
  const { addon, installs, sourceRecords, now } = input;
  const { asked, edits } = edited;
  const parts = plans.filter(({ isBehind }) => !isBehind).map(({ planned }) => planned);
  const result = resultOf(parts, installs);
  const isHeldUp = hasEndedWell(result) && plans.some(({ stage }) => stage?.wait);
  const undoneTo = parts.find(({ undo }) => undo)?.undo?.to;
  // A revision that carries an undo on does not have the Source's newest commit.
  const newest = [...asked.values()].flat().filter(({ name, hash }) => sourceRecords?.get(name)?.hash === hash);
  const origin = { commits: commitsOf(newest, sourceRecords), edits, ...originOf(addon, now) };
  const current = { configs: asked, ...(isHeldUp ? { outcome: 'started' as const } : result), undoneTo, ...origin };
  const revised = plans.flatMap(({ planned }) => planned.revocation ?? []).reduce(withRevocation, edited.history);
  return plans.reduce((history, plan) => withStage(history, plan, now), withCurrent(revised, current));
}

/** Works out which configs every cluster should have, and which clusters may start. */
export function planRollouts(input: PlanInput): Plan {
  const { addon, addonNamed, sourceRecords, now } = input;
  const controls = controlsOf(addon, addonNamed, now);
  const past = historyOf(addon);
  const placements = [...governedClustersOf(input)].map(([placement, governed]) =>
    placementStateOf(placement, past, { controls: controlsFor(addon, controls, placement), governed, ...input }),
  );
  const edited = withEdits(placements, past, now);
  const revision = revisionWith(edited.history, edited.asked);
  const plans = planStages(edited.placements, { stages: controls.stages, history: past, revision });
  const rollouts = plans.map(rolloutOf);
  const history = historyAfter(edited, plans, input);
  const rechecks = plans.flatMap(({ planned }) => [planned.step.recheckAt, planned.recheckAt ?? Infinity]);
  return {
    controls,
    history: trimmed(history, neededIn(history, rollouts)),
    sourceRecords,
    defaults: defaultsOf(input),
    rollouts,
    assignments: new Map(rollouts.flatMap(({ assignments }) => [...assignments])),
    records: new Map(rollouts.flatMap(({ placement, record }) => (record ? [[placement, record] as const] : []))),
    stages: new Map(rollouts.flatMap(({ placement, stage }) => (stage ? [[placement, stage] as const] : []))),
    recheckAt: Math.min(controls.window.changesAt, ...rechecks),
  };
}

/** The hashes of the clusters' own values that an undo or a rollback may return to. */
export function formerValuesIn({ rollouts, history }: Plan, installs: PlanInput['installs']): string[] {
  return rollouts.flatMap(({ placement, record, assignments }) => {
    const generations = generationsOf(placement, history, record);
    return [...assignments].flatMap(([cluster, { log: pending }]) => {
      const install = installs.get(cluster);
      const log = pending?.entries ?? (install ? inputLogOf(install) : []);
      return log.length > 0 ? generations.flatMap((generation) => entryAt(log, generation)?.values ?? []) : [];
    });
  });
}

/** The annotations to change before the plan is followed, if any. */
export function recordsOf(
  addon: Addon,
  { records, stages, history, sourceRecords }: Plan,
): Record<string, string | null> | undefined {
  const live = addon.metadata.annotations;
  const state = {
    [ROLLOUT_STATE]: rolloutStateOf(records),
    [STAGE_STATE]: stageStateOf(stages),
    [SOURCE_STATE]: sourceStateOf(sourceRecords),
  };
  const [was, is] = [historyOf(addon).at(-1), history.at(-1)];
  // A history begins with a change, so that upgrading Troupe writes nothing.
  const hasChanged = mapChanges(live, state) ?? (was?.revision !== is?.revision || was?.undoneTo !== is?.undoneTo);
  if (!hasChanged && annotationOf(addon, ROLLOUT_HISTORY) === undefined) return undefined;
  return mapChanges(live, { ...state, [ROLLOUT_HISTORY]: historyTextOf(history) });
}
