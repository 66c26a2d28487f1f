import { unknownAnnotationsOf } from '../domain/addon/annotations.js';
import { sharedIn } from '../domain/addon/configs.js';
import type { AddonObservation, Problem } from '../domain/addon/problems.js';
import { whyNotReady, whyNotReadyWithoutPlan } from '../domain/addon/readiness.js';
import type { Commit } from '../domain/addon/source-records.js';
import { isManaged, isPaused } from '../domain/addon/spec.js';
import { observeAddon } from '../domain/addon/status.js';
import { describePin } from '../domain/install/pinned-labels.js';
import { type AddonReason, describeState, type InstallState, type StateName, STATES } from '../domain/reasons.js';
import { generationIn } from '../domain/rollout/generation.js';
import { hasGeneration, inputLogOf } from '../domain/rollout/input-log.js';
import type { History } from '../domain/rollout/history.js';
import type { Rollout } from '../domain/rollout/plan.js';
import { isUndone } from '../domain/rollout/stage-plan.js';
import { placementNameIn } from '../domain/rollout/stages.js';
import { isFailure } from '../domain/rollout/step.js';
import { conditionOf } from '../resources/conditions.js';
import { isDeleting, keyOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import { fingerprintOf, isClusterLabels, type Pinned, pinnedIn } from '../resources/ocm/references.js';
import type { HubView } from './hub-view.js';
import {
  narrowedTo,
  placementsToUndo,
  scopeNameOf,
  type StageReport,
  stageReportsOf,
  withAwaitedStages,
} from './placement-report.js';
import { planIn, type Planned } from './planning.js';
import type { SourceFacts } from './source-facts.js';
import { isStageWait } from './stage-preview.js';

/** An add-on's state on one cluster, in words. */
export interface InstallReport {
  readonly cluster: string;
  readonly state: StateName;
  readonly why: string;
  /** The revision that it has been given, if the history has that. */
  readonly revision: number | undefined;
}

/** `stuck`: waiting will not fix it. */
export type Phase = 'done' | 'under-way' | 'stuck';

export interface AddonReport {
  readonly addon: string;
  /** Present if the report is of this Placement alone. */
  readonly placement?: string | undefined;
  readonly phase: Phase;
  readonly reason: AddonReason | 'Unmanaged';
  readonly message: string;
  readonly unknownAnnotations: readonly string[];
  readonly paused: boolean;
  /** The Placements that are paused, unless it is paused as a whole. */
  readonly pausedIn: readonly string[];
  /** The revision that the spec asks for, and the one that an undo has put in its place. */
  readonly revision: number | undefined;
  readonly undoneTo: number | undefined;
  /** The Placements that are undone, unless `undoneTo` holds for all. */
  readonly undoneIn: readonly string[];
  /** Where it has failed. An add-on's only Placement needs no name. */
  readonly toUndo: readonly { readonly placement?: string | undefined }[];
  /** In order. */
  readonly stages: readonly StageReport[];
  /** Those of the revision in force, if it is from a Source. */
  readonly commits: readonly Commit[] | undefined;
  readonly ready: number;
  /** The most pressing first. */
  readonly clusters: readonly InstallReport[];
}

type Summary = Pick<AddonReport, 'reason' | 'message'>;

/** Only the controller can know of these. */
const CONTROLLER_PROBLEMS = ['HubUnreadable', 'Failing'] as const;
const NOT_FETCHED: Problem = { reason: 'Progressing', message: 'Troupe has yet to fetch its source' };
const TRANSIENT: readonly Summary['reason'][] = [
  'Progressing',
  'Paused',
  'WindowClosed',
  'WaitingForDecisions',
  'Unavailable',
  'Deleting',
];

type ClusterState = readonly [cluster: string, state: InstallState];

function observationIn({ addon, plan, selection, installs }: Planned): AddonObservation {
  const stated = conditionOf(addon, 'Ready');
  const reason = CONTROLLER_PROBLEMS.find((each) => each === stated?.reason);
  const problem = stated && reason && { reason, message: stated.message };
  return observeAddon(addon, { plan, selection, problem }, (cluster) => installs.get(cluster));
}

/** Every cluster that has an install or an assignment, the most pressing first. */
function statesOf(planned: Planned): ClusterState[] {
  const [{ addon, plan, installs }, { stateOn }] = [planned, observationIn(planned)];
  const assigned = isManaged(addon) && !isDeleting(addon) ? plan.assignments.keys() : [];
  return [...new Set([...installs.keys(), ...assigned])]
    .map((cluster): ClusterState => [cluster, stateOn(cluster)])
    .sort(([a, { is: ofA }], [b, { is: ofB }]) => STATES.indexOf(ofA) - STATES.indexOf(ofB) || (a < b ? -1 : 1));
}

export function installReportsOf(planned: Planned, states = statesOf(planned)): InstallReport[] {
  const { plan, installs } = planned;
  const groups = plan.history.flatMap(({ revision, courses }) =>
    courses.map((group) => ({ ...group, revision, shared: fingerprintOf(sharedIn(group.configs)) })),
  );
  function revisionOn(cluster: string): number | undefined {
    const install = installs.get(cluster);
    if (!install) return undefined;
    const given = fingerprintOf(sharedIn(pinnedIn(install.status?.configReferences)));
    const log = plan.assignments.get(cluster)?.log?.entries ?? inputLogOf(install);
    const { placement = '' } = plan.rollouts.find(({ assignments }) => assignments.has(cluster)) ?? {};
    // Another Placement has other generations.
    return groups.findLast(
      ({ shared, placements, configs }) =>
        shared === given &&
        (log.length === 0 || (placements.includes(placement) && hasGeneration(install, generationIn(configs), log))),
    )?.revision;
  }
  return states.map(([cluster, state]) => ({
    cluster,
    state: state.is,
    why: describeState(state),
    revision: revisionOn(cluster),
  }));
}

function summaryOf(planned: Planned, states: readonly ClusterState[], scope = ''): Summary {
  const { addon, sources, tooLarge } = planned;
  if (!isManaged(addon)) return { reason: 'Unmanaged', message: 'It manages its own installs' };
  const deletion = whyNotReadyWithoutPlan(addon, undefined);
  if (deletion) return deletion;
  if (tooLarge) return { reason: 'Invalid', message: tooLarge };
  const problem = sources.pending ? NOT_FETCHED : whyNotReady(addon, observationIn(planned));
  if (!problem) return { reason: 'Completed', message: `Every cluster${scope && ` in ${scope}`} is up to date` };
  // A plan that is made outside the controller fetches no source and may read no Secret, so an install can know more.
  const failed = TRANSIENT.includes(problem.reason) && states.find(([, { reason }]) => reason === 'unrenderable');
  return failed ? { reason: 'Invalid', message: `On ${failed[0]}: ${describeState(failed[1])}` } : problem;
}

/** Once its clusters are back, an undo has ended well, unless a stage waits for something else or is left halfway. */
function leavesNothingOpen({ plan }: Planned): boolean {
  return [...plan.stages.values()].every(({ wait, halt }) => !halt && (!wait || isUndone(wait)));
}

function phaseOf({ reason }: Summary, planned: Planned, states: readonly ClusterState[]): Phase {
  if (reason === 'Completed') return 'done';
  const { plan, selection } = planned;
  const statuses = new Map(plan.rollouts.flatMap(({ step }) => [...step.statuses]));
  // What becomes of a cluster that waits for its stage is decided on other clusters.
  const unready = states.filter(
    ([cluster, { is }]) => is !== 'Ready' && !(is === 'Waiting' && isStageWait(plan.assignments.get(cluster)?.wait)),
  );
  const awaited = unready.filter(([, { is }]) => is !== 'Offline');
  // A failure is not final while another revision is on its way, or while OCM's agent is still trying.
  const isFinalFailure = ([cluster, state]: ClusterState): boolean =>
    isFailure(statuses.get(cluster)) ||
    (state.is === 'Failed' && (statuses.get(cluster) === 'done' || state.reason === 'unrenderable'));
  // Failures within `maxFailures` halt nothing, but once only they are left there is nothing to wait for.
  if (awaited.length > 0 && awaited.every(isFinalFailure)) return 'stuck';
  if (reason === 'Undone') {
    if (!selection.isSettled || unready.length > 0) return 'under-way';
    return leavesNothingOpen(planned) ? 'done' : 'stuck';
  }
  // The stage that awaits an approval may itself be on its way back.
  const isReturning = ({ undoneTo, assignments }: Rollout): boolean =>
    undoneTo !== undefined && awaited.some(([cluster]) => assignments.has(cluster));
  if (reason === 'AwaitingApproval' && plan.rollouts.some(isReturning)) return 'under-way';
  return TRANSIENT.includes(reason) ? 'under-way' : 'stuck';
}

export function stagesIn(planned: Planned): StageReport[] {
  return stageReportsOf(observationIn(planned), (placement) => {
    const alone = narrowedTo(planned, [placement]);
    return whyNotReady(alone.addon, observationIn(alone))?.reason ?? 'Completed';
  });
}

/** The newest revision counts as undone if no Placement goes on with it. */
function undoIn({ addon, plan: { rollouts } }: Planned): Pick<AddonReport, 'undoneTo' | 'undoneIn'> {
  const undone = rollouts.filter(({ undoneTo }) => undoneTo !== undefined);
  const undoneTo = undone.find(({ isBehind }) => !isBehind)?.undoneTo;
  const isAlike = (rollout: Rollout): boolean =>
    rollout.undoneTo === undefined ? rollout.isBehind || rollout.assignments.size === 0 : rollout.undoneTo === undoneTo;
  return rollouts.every(isAlike)
    ? { undoneTo, undoneIn: [] }
    : { undoneTo: undefined, undoneIn: undone.map(({ placement }) => placementNameIn(addon, placement)) };
}

export const commitsAt = (history: History, revision: number | undefined): readonly Commit[] | undefined =>
  history.find((entry) => entry.revision === revision)?.commits;

/**
 * Plans afresh rather than trust the add-on's status, which lags behind an edit of a template and is not on every hub. With
 * `placement`, a key, it reports on that one's clusters, and on what they wait for.
 */
export function addonReportOf(view: HubView, addon: Addon, sources?: SourceFacts, placement?: string): AddonReport {
  const whole = planIn(view, addon, { sources });
  const { history } = whole.plan;
  const planned = placement === undefined ? whole : narrowedTo(whole, withAwaitedStages(whole.plan, placement));
  const own = placement === undefined ? whole : narrowedTo(whole, [placement]);
  const states = statesOf(planned);
  const ownStates = own === planned ? states : statesOf(own);
  const nameOf = (key: string): string => placementNameIn(addon, key);
  const summary = summaryOf(planned, states, placement && nameOf(placement));
  const phase = phaseOf(summary, planned, states);
  // An earlier stage's undo may end well, but it means that this one does not get the revision.
  const isLeftOut =
    phase === 'done' && planned.plan.rollouts.length > own.plan.rollouts.length && !own.plan.rollouts[0]?.undo;
  const isActive = isManaged(addon) && !isDeleting(addon);
  // A stage that the newest revision will not reach is ready with its own.
  const { wait, entered } = whole.plan.stages.get(placement ?? '') ?? {};
  const { revision } = (wait && isUndone(wait) ? entered : isManaged(addon) && history.at(-1)) || {};
  const undo = isManaged(addon) ? undoIn(own) : { undoneTo: undefined, undoneIn: [] };
  const paused = isPaused(addon);
  return {
    addon: addon.metadata.name,
    placement: placement && nameOf(placement),
    phase: isLeftOut ? 'stuck' : phase,
    ...summary,
    unknownAnnotations: unknownAnnotationsOf(addon),
    paused,
    pausedIn: paused ? [] : planned.plan.rollouts.filter((each) => each.paused).map((each) => nameOf(each.placement)),
    revision,
    ...undo,
    toUndo: isActive
      ? placementsToUndo(observationIn(planned)).map((key) => ({ placement: scopeNameOf(whole, key) }))
      : [],
    stages: isActive ? stagesIn(whole) : [],
    commits: commitsAt(history, undo.undoneTo ?? revision),
    ready: ownStates.filter(([, { is }]) => is === 'Ready').length,
    clusters: installReportsOf(own, ownStates),
  };
}

/** `addontemplates/hello@1a2b3c4d` */
export function describeConfig(config: Pinned): string {
  if (isClusterLabels(config)) return describePin(config.hash);
  return `${config.resource}/${keyOf(config)}@${config.hash.slice(0, 8) || 'missing'}`;
}
