import { examples, examplesByName } from '../../resources/examples.js';
import { APPROVE_REMOVAL, HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { causeAmong, describeCause, sentences } from '../install/cause.js';
import { type AddonReason, describeWait, isFailing } from '../reasons.js';
import { MANUAL } from '../rollout/desired-revision.js';
import type { Rollout } from '../rollout/plan.js';
import { describeStageWait, type EarlierStage, type StageWait } from '../rollout/stage-record.js';
import { placementNameIn } from '../rollout/stages.js';
import type { RolloutStatus } from '../rollout/step.js';
import { hasPause } from './pause.js';
import {
  type AddonObservation,
  clustersWhere,
  countWithCause,
  installsFailing,
  type Problem,
  problemOf,
  ROLLOUT_PROBLEMS,
  unreadyIn,
} from './problems.js';
import { whyStale } from './source-records.js';
import { isPaused } from './spec.js';

// Why an add-on as a whole is not ready.

const SETBACKS: readonly AddonReason[] = ['TooManyFailures', 'ClusterOffline', 'RolledBack', 'Undone'];

/** The newest revision may be the fix for what has happened to an older one, so that must not make it look stuck. */
const isFormerSetback = ({ isBehind }: Rollout, { reason }: Problem): boolean => isBehind && SETBACKS.includes(reason);

function firstProblemIn(observation: AddonObservation): Problem | undefined {
  const { addon, plan } = observation;
  for (const find of ROLLOUT_PROBLEMS) {
    for (const rollout of plan.rollouts) {
      const problem = find(rollout, observation);
      if (!problem || isFormerSetback(rollout, problem)) continue;
      const isNamed = (rollout.stage ?? rollout.undo?.placement) && SETBACKS.includes(problem.reason);
      return isNamed ? { ...problem, message: withPlace(addon, rollout, problem) } : problem;
    }
  }
  return undefined;
}

const withPlace = (addon: Addon, { placement, stage }: Rollout, { message }: Problem): string =>
  `In the ${stage ? 'stage' : 'Placement'} ${placementNameIn(addon, placement)}: ${message}`;

function formerSetbackIn(observation: AddonObservation): string | undefined {
  return observation.plan.rollouts.flatMap((rollout) => {
    const problem = rollout.isBehind ? problemOf(rollout, observation) : undefined;
    return problem && isFormerSetback(rollout, problem) ? withPlace(observation.addon, rollout, problem) : [];
  })[0];
}

function heldRemoval(addon: Addon, problem: Problem | undefined): Problem | undefined {
  const id = annotationOf(addon, HELD_REMOVAL);
  if (!id) return undefined;
  return {
    reason: 'RemovalHeld',
    message: sentences(`A removal is held until ${APPROVE_REMOVAL} is "${id}"`, problem?.message),
  };
}

function unsettledDecisions({ selection: { unsettled } }: AddonObservation): Problem | undefined {
  if (unsettled.length === 0) return undefined;
  const message = `Nothing is removed while these Placements' decisions are incomplete: ${examples(unsettled)}`;
  return { reason: 'WaitingForDecisions', message };
}

function measurementDelayIn(addon: Addon, rollouts: readonly Rollout[]): string | undefined {
  return rollouts.flatMap(({ placement, measured }) => {
    const delay = measured?.verdict?.delay;
    return delay ? `The stage ${placementNameIn(addon, placement)} waits for its measurement: ${delay}` : [];
  })[0];
}

function clustersBehind({ addon, plan, stateOn }: AddonObservation): Problem | undefined {
  const { rollouts, assignments, controls } = plan;
  const isBehind = (status: RolloutStatus): boolean => status !== 'done';
  const behind = clustersWhere(rollouts, isBehind);
  if (behind.length === 0) return undefined;
  const offline = rollouts.flatMap(({ outages }) => [...outages.keys()]);
  const entered = rollouts.filter(({ stage }) => !stage?.wait && !stage?.halt);
  const [first] = clustersWhere(entered, (status) => status === 'waiting').sort();
  const wait = assignments.get(first ?? '')?.wait;
  // A cluster that is done may have failed since, and one that is away for weeks must not hide that.
  const cause = causeAmong(assignments.keys(), (cluster) => {
    const state = stateOn(cluster);
    return isFailing(state.is) || state.reason === 'applying' ? state : undefined;
  });
  const message = sentences(
    `${behind.length} of ${assignments.size} clusters are not done: ${examplesByName(behind)}`,
    describeCause(cause),
    measurementDelayIn(addon, rollouts),
    wait && `${first ?? ''} waits, because ${describeWait(wait)}`,
    offline.length > 0 && `Offline: ${examplesByName(offline)}`,
  );
  const isHeldByPause = entered.some((rollout) => rollout.paused && clustersWhere([rollout], isBehind).length > 0);
  if (controls.paused || isHeldByPause) return { reason: 'Paused', message };
  return { reason: first !== undefined && !controls.window.open ? 'WindowClosed' : 'Progressing', message };
}

const STAGE_REASONS: Readonly<Record<EarlierStage['why'] | Exclude<StageWait['is'], 'earlier'>, AddonReason>> = {
  'under-way': 'Progressing',
  failed: 'TooManyFailures',
  undone: 'Undone',
  paused: 'Paused',
  empty: 'NoClusters',
  unhealthy: 'Unavailable',
  approval: 'AwaitingApproval',
  invalid: 'Invalid',
  unhashed: 'Progressing',
};

/** As when the stages are a few canaries and then all clusters, and the spec has them in that order too. */
function adviceOnOverlap({ addon, plan }: AddonObservation, stage: string): string | undefined {
  const rollout = plan.rollouts.find(({ placement }) => placement === stage);
  if (!rollout?.selected || rollout.assignments.size > 0) return undefined;
  const name = placementNameIn(addon, stage);
  return `A cluster belongs to the last Placement that selects it. Move ${name} down in spec.installStrategy.placements`;
}

/** The first stage that the newest revision is not getting through, although nothing is wrong with that stage itself. */
function stageWaiting(observation: AddonObservation): Problem | undefined {
  const { addon, plan } = observation;
  const [found] = plan.controls.stages.flatMap(({ placement }) => {
    const { wait, halt } = plan.stages.get(placement) ?? {};
    const why = wait ?? halt;
    return why ? { placement, why } : [];
  });
  if (!found) return undefined;
  const { placement, why } = found;
  const nameOf = (key: string): string => placementNameIn(addon, key);
  const waiting = `The stage ${nameOf(placement)} waits, because ${describeStageWait(why, nameOf)}`;
  if (why.is !== 'earlier') return { reason: STAGE_REASONS[why.is], message: waiting };
  const rest = (why.why === 'unhealthy' ? installsFailing(observation) : undefined) ?? clustersBehind(observation);
  // A failure that no stage has any more was an older revision's, and the newest is on its way.
  const isComing = why.why === 'under-way' || (why.why === 'failed' && !plan.stages.get(placement)?.wait);
  return {
    reason: isComing ? (rest?.reason ?? 'Progressing') : STAGE_REASONS[why.why],
    message: sentences(rest?.message, waiting, adviceOnOverlap(observation, why.stage)),
  };
}

function installsNotReady(observation: AddonObservation): Problem | undefined {
  const { plan } = observation;
  const unready = unreadyIn(plan, observation);
  if (unready.length > 0) {
    return {
      reason: 'Progressing',
      message: `Not ready on ${countWithCause(unready, plan.assignments.size, observation)}`,
    };
  }
  const isManual = plan.rollouts.some(({ placement }) => placement === MANUAL);
  return plan.assignments.size === 0 && !isManual
    ? { reason: 'NoClusters', message: 'No cluster is selected' }
    : undefined;
}

/** The most pressing reason, if there are several. */
export function whyNotReady(addon: Addon, observation: AddonObservation): Problem | undefined {
  const found = observation.problem ?? firstProblemIn(observation);
  // The commit that fails may be the fix for what is more pressing. A Source with no revision is named there already.
  const stale = found?.reason !== 'SourceFailed' && whyStale(observation.plan.sourceRecords, ({ hash }) => hash !== '');
  const problem = found && { reason: found.reason, message: sentences(found.message, stale && `Also, ${stale}`) };
  const first =
    heldRemoval(addon, problem) ??
    problem ??
    unsettledDecisions(observation) ??
    stageWaiting(observation) ??
    clustersBehind(observation) ??
    installsFailing(observation) ??
    installsNotReady(observation);
  return first && { reason: first.reason, message: sentences(first.message, formerSetbackIn(observation)) };
}

/** Why an add-on that has no plan is not ready, if that is known. */
export function whyNotReadyWithoutPlan(addon: Addon, problem: Problem | undefined): Problem | undefined {
  if (!isDeleting(addon)) return problem;
  const message = isPaused(addon)
    ? 'It is paused, and nothing is removed until it is resumed'
    : sentences(
        'Its installs are being removed',
        hasPause(addon) && 'Those of a paused Placement stay until it is resumed',
      );
  return heldRemoval(addon, problem) ?? problem ?? { reason: 'Deleting', message };
}
