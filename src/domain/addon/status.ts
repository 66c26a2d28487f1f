import { type Verdict, withVerdicts } from '../../resources/conditions.js';
import { examples, examplesByName } from '../../resources/examples.js';
import { APPROVE_REMOVAL, HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting, keyOf, refOf } from '../../resources/meta.js';
import { type AddonApi, formsOf } from '../../resources/ocm/addon-api.js';
import type { Addon, Install, Progression } from '../../resources/ocm/addon.js';
import { hashedOf, type Pinned } from '../../resources/ocm/references.js';
import { PROGRESSING } from '../install/progress.js';
import { installStateOf, summarizeInstall } from '../install/state.js';
import { verdict } from '../install/verdicts.js';
import { type AddonReason, describeState, describeWait, type InstallState, type StateName } from '../reasons.js';
import { MANUAL } from '../rollout/desired-revision.js';
import type { Plan, Rollout } from '../rollout/plan.js';
import { describeHalt, isFailure, type RolloutStatus } from '../rollout/step.js';
import { referenceFor } from './configs.js';
import type { Selection } from './selection.js';
import { isPaused } from './spec.js';

const STALLED = 'Stalled';

type Status = NonNullable<Addon['status']>;
type Reference = NonNullable<Status['defaultConfigReferences']>[number];

/** Why an add-on is not ready. */
export interface Problem {
  readonly reason: AddonReason;
  readonly message: string;
}

export interface AddonObservation {
  readonly plan: Plan;
  readonly selection: Selection;
  /** What went wrong outside the rollouts, such as a refused write. */
  readonly problem: Problem | undefined;
  readonly stateOn: (cluster: string) => InstallState;
}

export function observeAddon(
  addon: Addon,
  { plan, selection, problem }: Pick<AddonObservation, 'plan' | 'selection' | 'problem'>,
  installOn: (cluster: string) => Install | undefined,
): AddonObservation {
  const stateOn = (cluster: string): InstallState => {
    const [install, rollout] = [installOn(cluster), plan.rollouts.find(({ assignments }) => assignments.has(cluster))];
    return installStateOf(install && summarizeInstall(install), {
      addon,
      status: rollout?.step.statuses.get(cluster),
      wait: rollout?.assignments.get(cluster)?.wait,
      outage: rollout?.outages.get(cluster),
    });
  };
  return { plan, selection, problem, stateOn };
}

function clustersWhere(rollouts: readonly Rollout[], test: (status: RolloutStatus) => boolean): string[] {
  const clusters: string[] = [];
  for (const { step } of rollouts) {
    step.statuses.forEach((status, cluster) => {
      if (test(status)) clusters.push(cluster);
    });
  }
  return clusters;
}

/** Counts the clusters with any of the given statuses, after one pass over them all. */
function counterOf({ step }: Rollout): (...statuses: RolloutStatus[]) => number {
  const counts = new Map<RolloutStatus, number>();
  step.statuses.forEach((status) => counts.set(status, (counts.get(status) ?? 0) + 1));
  return (...statuses) => statuses.reduce((sum, status) => sum + (counts.get(status) ?? 0), 0);
}

/** Zero of zero is not complete. */
function isComplete({ step, rejected }: Rollout): boolean {
  if (rejected) return false;
  for (const status of step.statuses.values()) if (status !== 'done') return false;
  return step.statuses.size > 0;
}

function failureOf(rollout: Rollout, { selection, stateOn }: AddonObservation): Problem | undefined {
  const { placement, problem, rejected, undoneTo, step } = rollout;
  if (problem) return { reason: 'Invalid', message: problem };
  if (rejected && undoneTo === undefined) {
    return {
      reason: 'RolledBack',
      message: `Rolled back to the last good revision, because ${rejected}. It is not tried again until the spec changes`,
    };
  }
  if (selection.missing.includes(placement)) {
    return { reason: 'PlacementMissing', message: `The Placement ${placement} does not exist` };
  }
  if (!step.halt) return undefined;
  const [first] = clustersWhere([rollout], isFailure).sort();
  const cause = first !== undefined && stateOn(first).message;
  return {
    reason: step.halt.reason,
    message: `${step.halt.stopsStarts ? 'Halted' : 'Failing'}, because ${describeHalt(step.halt)}${cause ? `. On ${first}: ${cause}` : ''}`,
  };
}

function undoOf({ undoneTo }: Rollout): Problem | undefined {
  if (undoneTo === undefined) return undefined;
  return { reason: 'Undone', message: `Returned to revision ${undoneTo} on request, until its configs change` };
}

/** A failure during an undo is reported in preference to the undo. */
export function problemOf(rollout: Rollout, observation: AddonObservation): Problem | undefined {
  return failureOf(rollout, observation) ?? undoOf(rollout);
}

function progressingOf(rollout: Rollout): Verdict {
  const count = counterOf(rollout);
  if (rollout.rejected) {
    const message = `${count('done')} of ${rollout.step.statuses.size} clusters are on the last good revision`;
    return verdict(PROGRESSING, 'False', 'RolledBack', message);
  }
  // Other programs parse this message, so it has OCM's form.
  const tally = `selected clusters ${rollout.selected}. configured addons ${count('starting', 'progressing', 'soaking', 'done')}/${rollout.step.statuses.size}`;
  const failures = `${count('failed')} failed ${count('timed-out')} timeout.`;
  if (!isComplete(rollout)) return verdict(PROGRESSING, 'True', 'Progressing', `${tally} progressing..., ${failures}`);
  return verdict(PROGRESSING, 'False', 'Completed', `${tally} completed with no errors, ${failures}`);
}

function referenceTo(config: Pinned): Reference {
  return { group: config.group, resource: config.resource, desiredConfig: hashedOf(config) };
}

function progressionOf(
  rollout: Rollout,
  live: Progression | undefined,
  observation: AddonObservation,
  now: Date,
): Progression {
  const { namespace = '', name } = refOf(rollout.placement);
  const complete = isComplete(rollout);
  const configReferences = rollout.configs.map((config) => {
    const reached = complete && { lastAppliedConfig: hashedOf(config), lastKnownGoodConfig: hashedOf(config) };
    return { ...referenceFor(config, live?.configReferences), ...referenceTo(config), ...reached };
  });
  const offline = rollout.outages.size > 0 && {
    reason: 'Offline',
    message: `${rollout.outages.size} offline: ${examples([...rollout.outages.keys()])}`,
  };
  const problem = problemOf(rollout, observation) ?? (!complete && offline);
  const verdicts: Verdict[] = observation.selection.missing.includes(rollout.placement) ? [] : [progressingOf(rollout)];
  if (problem) verdicts.push({ type: STALLED, status: 'True', ...problem });
  const kept = live?.conditions?.filter(({ type }) => type !== STALLED || problem);
  return { name, namespace, configReferences, conditions: withVerdicts(kept, verdicts, now) };
}

function heldRemoval(addon: Addon, problem: Problem | undefined): Problem | undefined {
  const id = annotationOf(addon, HELD_REMOVAL);
  if (!id) return undefined;
  const besides = problem ? `. ${problem.message}` : '';
  return { reason: 'RemovalHeld', message: `A removal is held until ${APPROVE_REMOVAL} is "${id}"${besides}` };
}

function unsettledDecisions({ selection: { unsettled } }: AddonObservation): Problem | undefined {
  if (unsettled.length === 0) return undefined;
  const message = `Nothing is removed while these Placements' decisions are incomplete: ${examples(unsettled)}`;
  return { reason: 'WaitingForDecisions', message };
}

function clustersBehind({ plan: { rollouts, assignments, controls } }: AddonObservation): Problem | undefined {
  const behind = clustersWhere(rollouts, (status) => status !== 'done');
  if (behind.length === 0) return undefined;
  const offline = rollouts.flatMap(({ outages }) => [...outages.keys()]);
  const [first] = clustersWhere(rollouts, (status) => status === 'waiting').sort();
  const sentences = [`${behind.length} of ${assignments.size} clusters are not done: ${examplesByName(behind)}`];
  const wait = assignments.get(first ?? '')?.wait;
  if (wait) sentences.push(`${first ?? ''} waits, because ${describeWait(wait)}`);
  if (offline.length > 0) sentences.push(`Offline: ${examplesByName(offline)}`);
  const message = sentences.join('. ');
  if (controls.paused) return { reason: 'Paused', message };
  return { reason: first !== undefined && !controls.window.open ? 'WindowClosed' : 'Progressing', message };
}

/** The rollouts count a cluster as done once its revision has completed, whatever has happened to it since. */
function installsNotReady({ plan: { rollouts, assignments }, stateOn }: AddonObservation): Problem | undefined {
  const unready = [...assignments.keys()].filter((cluster) => stateOn(cluster).is !== 'Ready').sort();
  const those = (...states: StateName[]): string[] => unready.filter((cluster) => states.includes(stateOn(cluster).is));
  const among = (clusters: string[]): string =>
    `${clusters.length} of ${assignments.size} clusters: ${examples(clusters)}`;
  const cause = (cluster: string): string => `On ${cluster}: ${describeState(stateOn(cluster))}`;
  const [failed, unavailable] = [those('Failed'), those('Unavailable', 'Offline')];
  if (failed[0]) return { reason: 'Unavailable', message: `Failed on ${among(failed)}. ${cause(failed[0])}` };
  if (unavailable[0]) return { reason: 'Unavailable', message: `Not available on ${among(unavailable)}` };
  if (unready[0]) return { reason: 'Progressing', message: `Not ready on ${among(unready)}. ${cause(unready[0])}` };
  const isManual = rollouts.some(({ placement }) => placement === MANUAL);
  return assignments.size === 0 && !isManual ? { reason: 'NoClusters', message: 'No cluster is selected' } : undefined;
}

/** The most pressing reason, if there are several. */
export function whyNotReady(addon: Addon, observation: AddonObservation): Problem | undefined {
  const { rollouts } = observation.plan;
  const problems = [
    observation.problem,
    ...rollouts.map((each) => failureOf(each, observation)),
    ...rollouts.map(undoOf),
  ];
  const problem = problems.find(Boolean);
  return (
    heldRemoval(addon, problem) ??
    problem ??
    unsettledDecisions(observation) ??
    clustersBehind(observation) ??
    installsNotReady(observation)
  );
}

/** Only with the reason `Completed` is the add-on ready. */
function readiness(addon: Addon, { reason, message }: Problem, now: Date): Status {
  const observedGeneration = addon.metadata.generation;
  const ready = { ...verdict('Ready', reason === 'Completed' ? 'True' : 'False', reason, message), observedGeneration };
  return { observedGeneration, conditions: withVerdicts(addon.status?.conditions, [ready], now) };
}

/** The add-on's status: counts and a few names, whatever the size of the fleet. */
export function addonStatusOf(addon: Addon, observation: AddonObservation, addonApi: AddonApi, now: Date): Status {
  const { plan } = observation;
  const { alpha, beta } = formsOf(addonApi, 'addons');
  const defaults = plan.defaults.map(referenceTo);
  const completed: Problem = { reason: 'Completed', message: `Up to date on ${plan.assignments.size} clusters` };
  const ready = whyNotReady(addon, observation) ?? completed;
  const written = new Map(addon.status?.installProgressions?.map((each) => [keyOf(each), each]));
  return {
    installProgressions: plan.rollouts
      .filter(({ placement }) => placement !== MANUAL)
      .map((rollout) => progressionOf(rollout, written.get(rollout.placement), observation, now)),
    ...(beta && { defaultConfigReferences: defaults }),
    ...(alpha && { defaultconfigReferences: defaults }),
    ...(addonApi.ownCrds && readiness(addon, ready, now)),
  };
}

/** Why an add-on that has no plan is not ready, if that is known. */
export function whyNotReadyWithoutPlan(addon: Addon, problem: Problem | undefined): Problem | undefined {
  if (!isDeleting(addon)) return problem;
  const message = isPaused(addon)
    ? 'It is paused, and nothing is removed until it is resumed'
    : 'Its installs are being removed';
  return heldRemoval(addon, problem) ?? problem ?? { reason: 'Deleting', message };
}

/** Merely not having a plan yet, as after a restart, is not worth a write. */
export function unplannedStatusOf(
  addon: Addon,
  problem: Problem | undefined,
  { ownCrds }: AddonApi,
  now: Date,
): Status {
  const unready = whyNotReadyWithoutPlan(addon, problem);
  return ownCrds && unready ? readiness(addon, unready, now) : {};
}
