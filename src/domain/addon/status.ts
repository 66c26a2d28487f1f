import { conditionOf, type Verdict, withVerdicts } from '../../resources/conditions.js';
import { examples, examplesByName } from '../../resources/examples.js';
import { APPROVE_REMOVAL, HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting, keyOf, refOf } from '../../resources/meta.js';
import { type AddonApi, formsOf } from '../../resources/ocm/addon-api.js';
import type { Addon, Install, Progression } from '../../resources/ocm/addon.js';
import { configKeyOf, hashedOf, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { availabilityOf, PROGRESSING } from '../install/progress.js';
import { MANUAL } from '../rollout/desired-revision.js';
import type { Plan, Rollout } from '../rollout/plan.js';
import { isFailure, type RolloutStatus } from '../rollout/step.js';
import type { Selection } from './selection.js';
import { hasSource, isPaused } from './spec.js';

const STALLED = 'Stalled';

type Status = NonNullable<Addon['status']>;
type Reference = NonNullable<Status['defaultConfigReferences']>[number];

/** Something that keeps the add-on from being ready, and that waiting will not mend. */
export interface Problem {
  readonly reason: string;
  readonly message: string;
}

export interface Overview {
  readonly plan: Plan;
  readonly selection: Selection;
  /** The selected clusters on which the add-on is not available. */
  readonly unavailable: () => string[];
  /** What went wrong outside the rollouts, such as a refused write. */
  readonly trouble: Problem | undefined;
  readonly failureOn: (cluster: string) => string | undefined;
}

export function overviewOf(
  addon: Addon,
  { plan, selection, trouble }: Pick<Overview, 'plan' | 'selection' | 'trouble'>,
  installOn: (cluster: string) => Install | undefined,
  availabilityOn = (cluster: string): boolean | undefined => availabilityOf(installOn(cluster)),
): Overview {
  // An add-on with a manager of its own need never say.
  const ifUnsaid = !hasSource(addon);
  return {
    plan,
    selection,
    trouble,
    unavailable: () => [...plan.assignments.keys()].filter((cluster) => !(availabilityOn(cluster) ?? ifUnsaid)),
    failureOn: (cluster) => conditionOf(installOn(cluster), PROGRESSING)?.message,
  };
}

function clustersWhere(rollouts: readonly Rollout[], test: (standing: RolloutStatus) => boolean): string[] {
  const clusters: string[] = [];
  for (const { step } of rollouts) {
    step.statuses.forEach((standing, cluster) => {
      if (test(standing)) clusters.push(cluster);
    });
  }
  return clusters;
}

/** Counts the clusters with any of the given standings, after one pass over them all. */
function counterOf({ step }: Rollout): (...statuses: RolloutStatus[]) => number {
  const counts = new Map<RolloutStatus, number>();
  step.statuses.forEach((standing) => counts.set(standing, (counts.get(standing) ?? 0) + 1));
  return (...statuses) => statuses.reduce((sum, standing) => sum + (counts.get(standing) ?? 0), 0);
}

/** Zero of zero is not complete. */
function isComplete({ step, rejected }: Rollout): boolean {
  if (rejected) return false;
  for (const standing of step.statuses.values()) if (standing !== 'done') return false;
  return step.statuses.size > 0;
}

function faultOf(rollout: Rollout, { selection, failureOn }: Overview): Problem | undefined {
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
  const cause = first !== undefined && failureOn(first);
  return {
    reason: step.halt.reason,
    message: `${step.halt.stopsStarts ? 'Halted' : 'Failing'}, because ${step.halt.message}${cause ? `. On ${first}: ${cause}` : ''}`,
  };
}

function undoOf({ undoneTo }: Rollout): Problem | undefined {
  if (undoneTo === undefined) return undefined;
  return { reason: 'Undone', message: `Returned to revision ${undoneTo} on request, until its configs change` };
}

/** An undo was asked for, so it hides nothing that goes wrong on the way back. */
export function problemOf(rollout: Rollout, overview: Overview): Problem | undefined {
  return faultOf(rollout, overview) ?? undoOf(rollout);
}

function progressingOf(rollout: Rollout): Verdict {
  const count = counterOf(rollout);
  if (rollout.rejected) {
    const message = `${count('done')} of ${rollout.step.statuses.size} clusters are on the last good revision`;
    return { type: PROGRESSING, status: 'False', reason: 'RolledBack', message };
  }
  // Other programs parse this message, so it has OCM's form.
  const tally = `selected clusters ${rollout.selected}. configured addons ${count('starting', 'progressing', 'soaking', 'done')}/${rollout.step.statuses.size}`;
  const failures = `${count('failed')} failed ${count('timed-out')} timeout.`;
  return isComplete(rollout)
    ? {
        type: PROGRESSING,
        status: 'False',
        reason: 'Completed',
        message: `${tally} completed with no errors, ${failures}`,
      }
    : { type: PROGRESSING, status: 'True', reason: 'Progressing', message: `${tally} progressing..., ${failures}` };
}

function referenceTo(config: Pinned): Reference {
  return { group: config.group, resource: config.resource, desiredConfig: hashedOf(config) };
}

function progressionOf(rollout: Rollout, live: Progression | undefined, overview: Overview, now: Date): Progression {
  const { namespace = '', name } = refOf(rollout.placement);
  const complete = isComplete(rollout);
  const configReferences = rollout.configs.map((config) => {
    const before = live?.configReferences?.find((reference) =>
      pinnedIn([reference]).map(configKeyOf).includes(configKeyOf(config)),
    );
    const reached = complete && {
      lastAppliedConfig: hashedOf(config),
      lastKnownGoodConfig: hashedOf(config),
    };
    return { ...before, ...referenceTo(config), ...reached };
  });
  const offline = rollout.offline.length > 0 && {
    reason: 'Offline',
    message: `${rollout.offline.length} offline: ${examples(rollout.offline)}`,
  };
  const trouble = problemOf(rollout, overview) ?? (!complete && offline);
  const verdicts: Verdict[] = overview.selection.missing.includes(rollout.placement) ? [] : [progressingOf(rollout)];
  if (trouble) verdicts.push({ type: STALLED, status: 'True', ...trouble });
  const kept = live?.conditions?.filter(({ type }) => type !== STALLED || trouble);
  return { name, namespace, configReferences, conditions: withVerdicts(kept, verdicts, now) };
}

function heldRemoval(addon: Addon, trouble: Problem | undefined): Problem | undefined {
  const id = annotationOf(addon, HELD_REMOVAL);
  if (!id) return undefined;
  const besides = trouble ? `. ${trouble.message}` : '';
  return { reason: 'RemovalHeld', message: `A removal is held until ${APPROVE_REMOVAL} is "${id}"${besides}` };
}

function unsettledDecisions({ selection: { unsettled } }: Overview): Problem | undefined {
  if (unsettled.length === 0) return undefined;
  const message = `Nothing is removed while these Placements' decisions are incomplete: ${examples(unsettled)}`;
  return { reason: 'WaitingForDecisions', message };
}

function clustersBehind({ plan: { rollouts, assignments, controls } }: Overview): Problem | undefined {
  const behind = clustersWhere(rollouts, (standing) => standing !== 'done');
  if (behind.length === 0) return undefined;
  const offline = rollouts.flatMap((rollout) => rollout.offline);
  const [first] = clustersWhere(rollouts, (standing) => standing === 'waiting').sort();
  const sentences = [`${behind.length} of ${assignments.size} clusters are not done: ${examplesByName(behind)}`];
  if (first !== undefined) sentences.push(`${first} waits, because ${assignments.get(first)?.wait ?? ''}`);
  if (offline.length > 0) sentences.push(`Offline: ${examplesByName(offline)}`);
  const message = sentences.join('. ');
  if (controls.paused) return { reason: 'Paused', message };
  return { reason: first !== undefined && !controls.window.open ? 'WindowClosed' : 'Progressing', message };
}

function lackOfAvailability(overview: Overview): Problem | undefined {
  const { rollouts, assignments } = overview.plan;
  const unavailable = overview.unavailable();
  if (unavailable.length > 0) {
    const message = `Not available on ${unavailable.length} of ${assignments.size} clusters: ${examplesByName(unavailable)}`;
    return { reason: 'Unavailable', message };
  }
  const isManual = rollouts.some(({ placement }) => placement === MANUAL);
  return assignments.size === 0 && !isManual ? { reason: 'NoClusters', message: 'No cluster is selected' } : undefined;
}

/** The most pressing reason, if there are several. */
export function whyNotReady(addon: Addon, overview: Overview): Problem | undefined {
  const { rollouts } = overview.plan;
  const troubles = [overview.trouble, ...rollouts.map((each) => faultOf(each, overview)), ...rollouts.map(undoOf)];
  const trouble = troubles.find(Boolean);
  return (
    heldRemoval(addon, trouble) ??
    trouble ??
    unsettledDecisions(overview) ??
    clustersBehind(overview) ??
    lackOfAvailability(overview)
  );
}

function readiness(addon: Addon, verdict: Omit<Verdict, 'type'>, now: Date): Status {
  const observedGeneration = addon.metadata.generation;
  const ready = { type: 'Ready', ...verdict, observedGeneration };
  return { observedGeneration, conditions: withVerdicts(addon.status?.conditions, [ready], now) };
}

/** The add-on's status: counts and a few names, whatever the size of the fleet. */
export function addonStatusOf(addon: Addon, overview: Overview, addonApi: AddonApi, now: Date): Status {
  const { plan } = overview;
  const { alpha, beta } = formsOf(addonApi, 'addons');
  const defaults = plan.defaults.map(referenceTo);
  const unready = whyNotReady(addon, overview);
  const ready: Omit<Verdict, 'type'> = unready
    ? { status: 'False', ...unready }
    : { status: 'True', reason: 'Completed', message: `Up to date on ${plan.assignments.size} clusters` };
  const written = new Map(addon.status?.installProgressions?.map((each) => [keyOf(each), each]));
  return {
    installProgressions: plan.rollouts
      .filter(({ placement }) => placement !== MANUAL)
      .map((rollout) => progressionOf(rollout, written.get(rollout.placement), overview, now)),
    ...(beta && { defaultConfigReferences: defaults }),
    ...(alpha && { defaultconfigReferences: defaults }),
    ...(addonApi.ownCrds && readiness(addon, ready, now)),
  };
}

export function deletionOf(addon: Addon): Problem {
  const message = isPaused(addon)
    ? 'It is paused, and nothing is removed until it is resumed'
    : 'Its installs are being removed';
  return { reason: 'Deleting', message };
}

/** What can be said without a plan. Merely not having one yet, as after a restart, is not worth a write. */
export function unplannedStatusOf(
  addon: Addon,
  trouble: Problem | undefined,
  { ownCrds }: AddonApi,
  now: Date,
): Status {
  const unready = isDeleting(addon) ? (heldRemoval(addon, trouble) ?? trouble ?? deletionOf(addon)) : trouble;
  return ownCrds && unready ? readiness(addon, { status: 'False', ...unready }, now) : {};
}
