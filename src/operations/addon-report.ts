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
import { isFailure } from '../domain/rollout/step.js';
import { conditionOf } from '../resources/conditions.js';
import { isDeleting, keyOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import { fingerprintOf, isClusterLabels, type Pinned, pinnedIn } from '../resources/ocm/references.js';
import type { HubView } from './hub-view.js';
import { planIn, type Planned } from './planning.js';
import type { SourceFacts } from './source-facts.js';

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
  readonly phase: Phase;
  readonly reason: AddonReason | 'Unmanaged';
  readonly message: string;
  readonly paused: boolean;
  /** The revision that the spec asks for, and the one that an undo has put in its place. */
  readonly revision: number | undefined;
  readonly undoneTo: number | undefined;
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

function summaryOf(planned: Planned, states: readonly ClusterState[]): Summary {
  const { addon, sources, tooLarge } = planned;
  if (!isManaged(addon)) return { reason: 'Unmanaged', message: 'It manages its own installs' };
  const deletion = whyNotReadyWithoutPlan(addon, undefined);
  if (deletion) return deletion;
  if (tooLarge) return { reason: 'Invalid', message: tooLarge };
  const problem = sources.pending ? NOT_FETCHED : whyNotReady(addon, observationIn(planned));
  if (!problem) return { reason: 'Completed', message: 'Every cluster is up to date' };
  // A plan that is made outside the controller fetches no source and may read no Secret, so an install can know more.
  const failed = TRANSIENT.includes(problem.reason) && states.find(([, { reason }]) => reason === 'unrenderable');
  return failed ? { reason: 'Invalid', message: `On ${failed[0]}: ${describeState(failed[1])}` } : problem;
}

function phaseOf({ reason }: Summary, { plan, selection }: Planned, states: readonly ClusterState[]): Phase {
  if (reason === 'Completed') return 'done';
  const statuses = new Map(plan.rollouts.flatMap(({ step }) => [...step.statuses]));
  const awaited = states.filter(([, { is }]) => is !== 'Ready' && is !== 'Offline');
  // A failure is not final while another revision is on its way, or while OCM's agent is still trying.
  const isFinalFailure = ([cluster, state]: ClusterState): boolean =>
    isFailure(statuses.get(cluster)) ||
    (state.is === 'Failed' && (statuses.get(cluster) === 'done' || state.reason === 'unrenderable'));
  // Failures within `maxFailures` halt nothing, but once only they are left there is nothing to wait for.
  if (awaited.length > 0 && awaited.every(isFinalFailure)) return 'stuck';
  if (reason !== 'Undone') return TRANSIENT.includes(reason) ? 'under-way' : 'stuck';
  // An undo ends well when every cluster is back.
  return selection.isSettled && states.every(([, { is }]) => is === 'Ready') ? 'done' : 'under-way';
}

export const commitsAt = (history: History, revision: number | undefined): readonly Commit[] | undefined =>
  history.find((entry) => entry.revision === revision)?.commits;

/** Plans afresh rather than trust the add-on's status, which lags behind an edit of a template and is not on every hub. */
export function addonReportOf(view: HubView, addon: Addon, sources?: SourceFacts): AddonReport {
  const planned = planIn(view, addon, { sources });
  const states = statesOf(planned);
  const summary = summaryOf(planned, states);
  const { revision, undoneTo } = (isManaged(addon) && planned.plan.history.at(-1)) || {};
  return {
    addon: addon.metadata.name,
    phase: phaseOf(summary, planned, states),
    ...summary,
    paused: isPaused(addon),
    revision,
    undoneTo,
    commits: commitsAt(planned.plan.history, undoneTo ?? revision),
    ready: states.filter(([, { is }]) => is === 'Ready').length,
    clusters: installReportsOf(planned, states),
  };
}

/** `addontemplates/hello@1a2b3c4d` */
export function describeConfig(config: Pinned): string {
  if (isClusterLabels(config)) return describePin(config.hash);
  return `${config.resource}/${keyOf(config)}@${config.hash.slice(0, 8) || 'missing'}`;
}
