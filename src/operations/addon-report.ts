import { isManaged, isPaused } from '../domain/addon/spec.js';
import { overviewOf, whyNotReady, whyNotReadyWithoutPlan } from '../domain/addon/status.js';
import { outageOf } from '../domain/install/progress.js';
import { installStateOf, summarizeInstall } from '../domain/install/state.js';
import { type AddonReason, describeState, type InstallState, type StateName, STATES } from '../domain/reasons.js';
import { isFailure, type RolloutStatus } from '../domain/rollout/step.js';
import { conditionOf } from '../resources/conditions.js';
import { isDeleting } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import { fingerprintOf, isClusterValues, pinnedIn } from '../resources/ocm/references.js';
import type { ChartFacts } from './chart-facts.js';
import type { HubView } from './hub-view.js';
import { planIn, type Planned } from './planning.js';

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
  readonly ready: number;
  /** The most pressing first. */
  readonly clusters: readonly InstallReport[];
}

type Summary = Pick<AddonReport, 'reason' | 'message'>;

/** Only the controller can know of these. */
const CONTROLLER_PROBLEMS = ['HubUnreadable', 'Failing'] as const;
const TRANSIENT: readonly Summary['reason'][] = [
  'Progressing',
  'Paused',
  'WindowClosed',
  'WaitingForDecisions',
  'Unavailable',
  'Deleting',
];

interface PlannedInstall {
  readonly cluster: string;
  readonly state: InstallState;
  readonly status: RolloutStatus | undefined;
}

/** Every cluster that has an install or an assignment, the most pressing first. */
function installsOf(view: HubView, { addon, plan, installs }: Planned): PlannedInstall[] {
  const isPlanned = isManaged(addon) && !isDeleting(addon);
  const statuses = new Map(isPlanned ? plan.rollouts.flatMap(({ step }) => [...step.statuses]) : []);
  return [...new Set([...installs.keys(), ...statuses.keys()])]
    .map((cluster) => {
      const [install, status] = [installs.get(cluster), statuses.get(cluster)];
      const outage = outageOf(view.clusters.get(cluster));
      const context = { addon, status, outage, wait: plan.assignments.get(cluster)?.wait };
      return { cluster, status, state: installStateOf(install && summarizeInstall(install), context) };
    })
    .sort((a, b) => STATES.indexOf(a.state.is) - STATES.indexOf(b.state.is) || (a.cluster < b.cluster ? -1 : 1));
}

export function installReportsOf(
  view: HubView,
  planned: Planned,
  installs = installsOf(view, planned),
): InstallReport[] {
  const revisions = new Map(
    planned.plan.history.flatMap(({ revision, courses }) =>
      courses.map(({ configs }) => [fingerprintOf(configs), revision]),
    ),
  );
  return installs.map(({ cluster, state }) => {
    const given = pinnedIn(planned.installs.get(cluster)?.status?.configReferences);
    const revision = revisions.get(fingerprintOf(given.filter((config) => !isClusterValues(config))));
    return { cluster, state: state.is, why: describeState(state), revision };
  });
}

function summaryOf({ addon, plan, selection, installs, charts, tooLarge }: Planned): Summary {
  if (!isManaged(addon)) return { reason: 'Unmanaged', message: 'It manages its own installs' };
  const unplanned = whyNotReadyWithoutPlan(
    addon,
    tooLarge && !isDeleting(addon) ? { reason: 'Invalid', message: tooLarge } : undefined,
  );
  if (unplanned) return unplanned;
  if (charts.pending) return { reason: 'Progressing', message: 'Troupe has yet to pull its Chart' };
  const stated = conditionOf(addon, 'Ready');
  const reason = CONTROLLER_PROBLEMS.find((each) => each === stated?.reason);
  const trouble = stated && reason && { reason, message: stated.message };
  const overview = overviewOf(addon, { plan, selection, trouble }, (cluster) => installs.get(cluster));
  return whyNotReady(addon, overview) ?? { reason: 'Completed', message: 'Every cluster is up to date' };
}

/** A plan that is made outside the controller pulls no chart and may read no Secret, so an install can know more. */
function withRenderFailure(summary: Summary, installs: readonly PlannedInstall[]): Summary {
  const failed = installs.find(({ state }) => state.reason === 'unrenderable');
  if (!failed || !TRANSIENT.includes(summary.reason)) return summary;
  return { reason: 'Invalid', message: `On ${failed.cluster}: ${describeState(failed.state)}` };
}

function phaseOf({ reason }: Summary, { selection }: Planned, installs: readonly PlannedInstall[]): Phase {
  if (reason === 'Completed') return 'done';
  const awaited = installs.filter(({ state }) => state.is !== 'Ready' && state.is !== 'Offline');
  // A failure is not final while another revision is on its way, or while OCM's agent is still trying.
  const isFinalFailure = ({ state, status }: PlannedInstall): boolean =>
    isFailure(status) || (state.is === 'Failed' && (status === 'done' || state.reason === 'unrenderable'));
  // Failures within `maxFailures` halt nothing, but once only they are left there is nothing to wait for.
  if (awaited.length > 0 && awaited.every(isFinalFailure)) return 'stuck';
  if (reason !== 'Undone') return TRANSIENT.includes(reason) ? 'under-way' : 'stuck';
  // An undo ends well when every cluster is back.
  return selection.isSettled && installs.every(({ state }) => state.is === 'Ready') ? 'done' : 'under-way';
}

/** Plans afresh rather than trust the add-on's status, which lags behind an edit of a template and is not on every hub. */
export function addonReportOf(view: HubView, addon: Addon, charts?: ChartFacts): AddonReport {
  const planned = planIn(view, addon, { charts });
  const installs = installsOf(view, planned);
  const summary = withRenderFailure(summaryOf(planned), installs);
  const { revision, undoneTo } = (isManaged(addon) && planned.plan.history.at(-1)) || {};
  return {
    addon: addon.metadata.name,
    phase: phaseOf(summary, planned, installs),
    ...summary,
    paused: isPaused(addon),
    revision,
    undoneTo,
    ready: installs.filter(({ state }) => state.is === 'Ready').length,
    clusters: installReportsOf(view, planned, installs),
  };
}
