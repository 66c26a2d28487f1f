import { examplesByName } from '../../resources/examples.js';
import { APPROVE_STAGE } from '../../resources/marks.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { fingerprintOf } from '../../resources/ocm/references.js';
import { causeAmong, describeCause, sentences } from '../install/cause.js';
import { type AddonReason, describeState, type InstallState, isRefused, type StateName } from '../reasons.js';
import { changesOnlyClusters } from '../rollout/history.js';
import type { Plan, Rollout } from '../rollout/plan.js';
import { placementNameIn } from '../rollout/stages.js';
import { describeHalt, type RolloutStatus } from '../rollout/step.js';
import type { Selection } from './selection.js';
import { whyStale } from './source-records.js';

// What is wrong with the rollout to one Placement. Each message has counts, a few names and one cause.

/** Why an add-on is not ready. */
export interface Problem {
  readonly reason: AddonReason;
  readonly message: string;
}

export interface AddonObservation {
  readonly addon: Addon;
  readonly plan: Plan;
  readonly selection: Selection;
  /** What went wrong outside the rollouts, such as a refused write. */
  readonly problem: Problem | undefined;
  readonly stateOn: (cluster: string) => InstallState;
}

export interface RolloutProblem extends Problem {
  /** The part of the message that is worth an Event, if the rest only follows the clusters. */
  readonly headline?: string;
  /** Present if even that changes with the installs. One Event is enough while the revision stays the same. */
  readonly topic?: { readonly revision: string; readonly cluster: string | undefined };
}

export function clustersWhere(rollouts: readonly Rollout[], test: (status: RolloutStatus) => boolean): string[] {
  const clusters: string[] = [];
  for (const { step } of rollouts) {
    step.statuses.forEach((status, cluster) => {
      if (test(status)) clusters.push(cluster);
    });
  }
  return clusters;
}

export function unreadyIn({ assignments }: Pick<Rollout, 'assignments'>, { stateOn }: AddonObservation): string[] {
  // One that waits for a revision to enter its stage is done with the one that it has.
  const isReady = (cluster: string, state: StateName): boolean =>
    state === 'Ready' || (state === 'Waiting' && assignments.get(cluster)?.wait === 'not-entered');
  return [...assignments.keys()].filter((cluster) => !isReady(cluster, stateOn(cluster).is));
}

/** "2 of 9 clusters: a, b. On a: …" */
export function countWithCause(clusters: readonly string[], total: number, { stateOn }: AddonObservation): string {
  const cause = causeAmong(clusters, (cluster) => {
    const state = stateOn(cluster);
    return { ...state, message: describeState(state) };
  });
  return sentences(`${clusters.length} of ${total} clusters: ${examplesByName(clusters)}`, describeCause(cause));
}

/** The rollouts count a cluster as done once its revision has completed, whatever has happened to it since. */
export function installsFailing(observation: AddonObservation): Problem | undefined {
  const { plan, stateOn } = observation;
  const unready = unreadyIn(plan, observation);
  const those = (...states: StateName[]): string[] => unready.filter((cluster) => states.includes(stateOn(cluster).is));
  const among = (clusters: string[]): string => countWithCause(clusters, plan.assignments.size, observation);
  const [failed, unavailable] = [those('Failed'), those('Unavailable', 'Offline')];
  if (failed.length > 0) return { reason: 'Unavailable', message: `Failed on ${among(failed)}` };
  if (unavailable.length === 0) return undefined;
  return { reason: 'Unavailable', message: `Not available on ${among(unavailable)}` };
}

/** A rollback or an undo is not over until every cluster is healthy on the older revision. */
function returnOf(
  reason: AddonReason,
  headline: string,
  rollout: Rollout,
  observation: AddonObservation,
): RolloutProblem {
  const unready = unreadyIn(rollout, observation);
  const rest =
    unready.length > 0 && `Not back yet on ${countWithCause(unready, rollout.assignments.size, observation)}`;
  return { reason, headline, message: sentences(headline, rest) };
}

function topicOf(
  { placement, configs }: Rollout,
  cluster: string | undefined,
  { plan }: AddonObservation,
): RolloutProblem['topic'] {
  // A cluster that fails with one label after another is still one topic.
  const { revision = 0 } = plan.history.findLast((entry) => !changesOnlyClusters(entry)) ?? {};
  return { revision: `${placement} ${revision} ${fingerprintOf(configs)}`, cluster };
}

function failureOf(rollout: Rollout, observation: AddonObservation): RolloutProblem | undefined {
  const { placement, problem, rejected, undoneTo, step, record } = rollout;
  if (problem) return { reason: 'Invalid', message: problem };
  if (rejected && undoneTo === undefined) {
    const input = record?.rejected?.measurement ? 'the measurement or the spec' : 'the spec';
    const headline = sentences(
      `Rolled back to the last good revision, because ${rejected}`,
      record?.rejected?.cause,
      !rollout.isBehind && `It is not tried again until ${input} changes`,
    );
    return returnOf('RolledBack', headline, rollout, observation);
  }
  if (observation.selection.missing.includes(placement)) {
    return { reason: 'PlacementMissing', message: `The Placement ${placement} does not exist` };
  }
  const { halt } = step;
  if (!halt) return undefined;
  const cause = halt.reason === 'TooManyFailures' ? causeAmong(halt.clusters, observation.stateOn) : undefined;
  return {
    reason: halt.reason,
    message: sentences(
      `${halt.stopsStarts ? 'Halted' : 'Failing'}, because ${describeHalt(halt)}`,
      describeCause(cause),
    ),
    topic: topicOf(rollout, cause?.cluster ?? halt.clusters.toSorted()[0], observation),
  };
}

function undoOf(rollout: Rollout, observation: AddonObservation): RolloutProblem | undefined {
  const { undoneTo, record, isBehind } = rollout;
  if (undoneTo === undefined) return undefined;
  const cause = record?.rejected?.cause;
  const headline = sentences(
    `Returned to revision ${undoneTo} on request, until ${isBehind ? 'a newer one enters' : 'its configs change'}`,
    cause && `The undone revision was not healthy. ${cause}`,
  );
  return returnOf('Undone', headline, rollout, observation);
}

function takenBackOf(rollout: Rollout, observation: AddonObservation): RolloutProblem | undefined {
  const { takenBack } = rollout;
  if (!takenBack) return undefined;
  const { by, hasConfigs, clusters } = takenBack;
  const how = by === 'undo' ? 'undone' : 'rolled back';
  const headline = hasConfigs
    ? `The configs that the spec asks for stay ${how} until they change`
    : `The labels or values of ${examplesByName(clusters)} stay ${how} until they or the configs change`;
  const unready = unreadyIn(rollout, observation);
  const rest = unready.length > 0 && `Not ready on ${countWithCause(unready, rollout.assignments.size, observation)}`;
  return { reason: by === 'undo' ? 'Undone' : 'RolledBack', headline, message: sentences(headline, rest) };
}

function refusalsOf(rollout: Rollout, observation: AddonObservation): RolloutProblem | undefined {
  const { assignments } = rollout;
  const refused = clustersWhere([rollout], (status) => status === 'waiting').filter((cluster) =>
    isRefused(assignments.get(cluster)?.wait),
  );
  if (refused.length === 0) return undefined;
  const message = `No install can be created on ${countWithCause(refused, assignments.size, observation)}`;
  return { reason: 'Failing', message, topic: topicOf(rollout, refused.sort()[0], observation) };
}

function approvalOf({ placement, stage }: Rollout, observation: AddonObservation): RolloutProblem | undefined {
  if (stage?.wait?.is !== 'approval') return undefined;
  const { addon, plan } = observation;
  const [name, revision] = [placementNameIn(addon, placement), plan.history.at(-1)?.revision ?? 0];
  const headline = sentences(
    `Revision ${revision} awaits approval for the stage ${name}`,
    `Run troupe rollout promote ${addon.metadata.name} --to ${name}, or set ${APPROVE_STAGE} to "${name}=${stage.wait.id}"`,
  );
  return { reason: 'AwaitingApproval', headline, message: sentences(headline, installsFailing(observation)?.message) };
}

function staleSourceOf(_: Rollout, { plan }: AddonObservation): RolloutProblem | undefined {
  const message = whyStale(plan.sourceRecords);
  return message === undefined ? undefined : { reason: 'SourceFailed', message };
}

/** The most pressing first: a failure during an undo is reported in preference to the undo. */
export const ROLLOUT_PROBLEMS = [failureOf, undoOf, takenBackOf, refusalsOf, approvalOf, staleSourceOf];

export const problemOf = (rollout: Rollout, observation: AddonObservation): RolloutProblem | undefined =>
  ROLLOUT_PROBLEMS.flatMap((find) => find(rollout, observation) ?? [])[0];
