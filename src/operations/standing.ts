import { isManaged, isPaused } from '../domain/addon/spec.js';
import { deletionOf, overviewOf, type Problem, whyNotReady } from '../domain/addon/status.js';
import { APPLIED, AVAILABLE, isOffline, PROGRESSING } from '../domain/install/progress.js';
import { HOSTED, REMOVING } from '../domain/install/status.js';
import { isRevisionHeld } from '../domain/removal/held-revision.js';
import type { RolloutStatus } from '../domain/rollout/step.js';
import { conditionOf, isTrue } from '../resources/conditions.js';
import { HELD_REMOVAL } from '../resources/marks.js';
import { annotationOf, isDeleting } from '../resources/meta.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import { CLUSTER_AVAILABLE } from '../resources/ocm/cluster.js';
import { fingerprintOf, isClusterValues, pinnedIn } from '../resources/ocm/references.js';
import type { ChartFacts } from './chart-facts.js';
import type { HubView } from './hub-view.js';
import { planIn, type Planned } from './planning.js';

/** From the most pressing to the least. */
export const STATES = [
  'Failed',
  'TimedOut',
  'Unavailable',
  'Offline',
  'Held',
  'Removing',
  'Progressing',
  'Soaking',
  'Waiting',
  'Unmanaged',
  'Ready',
] as const;

export type State = (typeof STATES)[number];

/** Where an add-on stands on one cluster. */
export interface ClusterStanding {
  readonly cluster: string;
  readonly state: State;
  readonly why: string;
  /** The revision that it has been given, if the history has that. */
  readonly revision: number | undefined;
}

/** `stuck`: waiting will not mend it. */
export type Phase = 'done' | 'under-way' | 'stuck';

export interface AddonReport extends Problem {
  readonly addon: string;
  readonly phase: Phase;
  readonly paused: boolean;
  /** The revision that the spec asks for, and the one that an undo has put in its place. */
  readonly revision: number | undefined;
  readonly undoneTo: number | undefined;
  readonly ready: number;
  /** The most pressing first. */
  readonly clusters: readonly ClusterStanding[];
}

/** Only the controller can know of these. */
const CONTROLLER_TROUBLES = ['HubUnreadable', 'Failing'];
const PASSING = ['Progressing', 'Paused', 'WindowClosed', 'WaitingForDecisions', 'Unavailable', 'Deleting'];

type Finding = readonly [State, string];

const messageOn = (install: Install | undefined, type: string): string => conditionOf(install, type)?.message ?? '';

/** For an install that no rollout governs. */
function findingOutside(addon: Addon, install: Install | undefined): Finding {
  if (isTrue(install, HOSTED)) return ['Unmanaged', messageOn(install, HOSTED)];
  const removing = conditionOf(install, REMOVING);
  if (removing?.reason === 'Held') return ['Held', 'its removal waits for approval'];
  if (removing) return ['Removing', removing.message];
  if (isDeleting(addon) || (install && isDeleting(install))) return ['Removing', 'it was deleted'];
  return ['Waiting', 'no Placement is known to select it'];
}

function findingIn(standing: RolloutStatus, install: Install | undefined, wait: string | undefined): Finding {
  const progress = messageOn(install, PROGRESSING);
  switch (standing) {
    case 'waiting':
      return ['Waiting', wait ?? ''];
    case 'starting':
      return ['Progressing', 'its turn has come'];
    case 'progressing':
      return ['Progressing', progress];
    case 'soaking':
      return ['Soaking', 'it must stay available for minSuccessTime'];
    case 'timed-out':
      return ['TimedOut', `past progressDeadline: ${progress}`];
    case 'failed':
      // One that relapsed in its soak has completed, so only its availability says what is wrong.
      return [
        'Failed',
        conditionOf(install, PROGRESSING)?.reason === 'Failed' ? progress : messageOn(install, AVAILABLE),
      ];
    case 'done':
      return ['Ready', ''];
  }
}

export function standingsOf(view: HubView, planned: Planned): ClusterStanding[] {
  const { addon, plan, selection, installs } = planned;
  const statuses = new Map(isDeleting(addon) ? [] : plan.rollouts.flatMap(({ step }) => [...step.statuses]));
  const unavailable = new Set(
    overviewOf(addon, { plan, selection, trouble: undefined }, (at) => installs.get(at)).unavailable(),
  );
  const revisions = new Map(
    plan.history.flatMap(({ revision, courses }) => courses.map(({ configs }) => [fingerprintOf(configs), revision])),
  );
  const findingOn = (cluster: string, install: Install | undefined): Finding => {
    const [standing, record] = [statuses.get(cluster), view.clusters.get(cluster)];
    if (!isManaged(addon)) return [isTrue(install, AVAILABLE) ? 'Ready' : 'Unmanaged', messageOn(install, AVAILABLE)];
    if (!standing || isTrue(install, REMOVING)) return findingOutside(addon, install);
    if (record && isOffline(record)) {
      return ['Offline', conditionOf(record, CLUSTER_AVAILABLE)?.message ?? 'it has not been reached yet'];
    }
    if (isRevisionHeld(install)) {
      return ['Held', `its revision waits for approval, because ${messageOn(install, APPLIED)}`];
    }
    if (standing === 'done' && unavailable.has(cluster)) return ['Unavailable', messageOn(install, AVAILABLE)];
    return findingIn(standing, install, plan.assignments.get(cluster)?.wait);
  };
  return [...new Set([...installs.keys(), ...(isManaged(addon) ? statuses.keys() : [])])]
    .map((cluster): ClusterStanding => {
      const install = installs.get(cluster);
      const [state, why] = findingOn(cluster, install);
      const given = pinnedIn(install?.status?.configReferences).filter((config) => !isClusterValues(config));
      return { cluster, state, why, revision: revisions.get(fingerprintOf(given)) };
    })
    .sort((a, b) => STATES.indexOf(a.state) - STATES.indexOf(b.state) || (a.cluster < b.cluster ? -1 : 1));
}

function summaryOf({ addon, plan, selection, installs, charts, tooLarge }: Planned): Problem {
  if (!isManaged(addon)) return { reason: 'Unmanaged', message: 'It manages its own installs' };
  if (isDeleting(addon) && annotationOf(addon, HELD_REMOVAL) === undefined) return deletionOf(addon);
  if (tooLarge && !isDeleting(addon)) return { reason: 'Invalid', message: tooLarge };
  if (charts.pending && !isDeleting(addon)) {
    return { reason: 'Progressing', message: 'Troupe has yet to pull its Chart' };
  }
  const stated = conditionOf(addon, 'Ready');
  const trouble =
    stated && CONTROLLER_TROUBLES.includes(stated.reason)
      ? { reason: stated.reason, message: stated.message }
      : undefined;
  const overview = overviewOf(addon, { plan, selection, trouble }, (cluster) => installs.get(cluster));
  return (
    whyNotReady(addon, overview) ?? {
      reason: 'Completed',
      message: 'Every cluster is up to date',
    }
  );
}

function phaseOf(reason: string, { selection }: Planned, clusters: readonly ClusterStanding[]): Phase {
  if (reason === 'Completed') return 'done';
  const areAll = (...states: State[]): boolean => clusters.every(({ state }) => states.includes(state));
  // Failures within `maxFailures` halt nothing, but once only they are left there is nothing to wait for.
  if (areAll('Ready', 'Offline', 'Failed', 'TimedOut') && !areAll('Ready', 'Offline')) return 'stuck';
  if (reason !== 'Undone') return PASSING.includes(reason) ? 'under-way' : 'stuck';
  // An undo ends well when every cluster is back.
  return selection.isSettled && areAll('Ready') ? 'done' : 'under-way';
}

/** Plans afresh rather than trust the add-on's status, which lags behind an edit of a template and is not on every hub. */
export function addonReportOf(view: HubView, addon: Addon, charts?: ChartFacts): AddonReport {
  const planned = planIn(view, addon, { charts });
  const clusters = standingsOf(view, planned);
  const ready = clusters.filter(({ state }) => state === 'Ready').length;
  const summary = summaryOf(planned);
  const { revision, undoneTo } = (isManaged(addon) && planned.plan.history.at(-1)) || {};
  return {
    addon: addon.metadata.name,
    phase: phaseOf(summary.reason, planned, clusters),
    ...summary,
    paused: isPaused(addon),
    revision,
    undoneTo,
    ready,
    clusters,
  };
}
