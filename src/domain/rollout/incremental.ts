import { isSameAssignment } from './assignments.js';
import type { Plan, Rollout } from './plan.js';
import { isGood } from './record.js';
import { isFailure, type RolloutStatus } from './step.js';

// Most changes to one cluster do not affect the others. For those, a plan of just the clusters that changed is merged
// into the last whole one, at a cost that does not grow with the fleet.

/** A failure within `maxFailures` does not keep a rollout from ending. */
const isUnderWay = (status: RolloutStatus): boolean => status !== 'done' && status !== 'waiting' && !isFailure(status);
const hasProblem = ({ problem, step, isContested }: Rollout): boolean =>
  problem !== undefined || step.halt !== undefined || isContested;
/** Whether a stage may go on depends on all the clusters of the earlier ones. */
const isMidway = ({ stage, record, desired }: Rollout): boolean =>
  stage !== undefined && (stage.wait !== undefined || !isGood(record, desired));

/** Whether what became of this cluster could change another's assignment, or a halt. */
function concernsOthers(whole: Rollout, part: Rollout, cluster: string): boolean {
  const [was, is] = [whole, part].map(({ step }) => step.statuses.get(cluster));
  if (is === undefined) return was !== undefined;
  if (isFailure(was) || isFailure(is) || was === 'waiting' || is === 'waiting') return true;
  if (whole.outages.has(cluster) !== part.outages.has(cluster)) return true;
  // In a paced rollout, only the whole can tell whether a cluster may start, and who gets the slot that it frees.
  return whole.isPaced && (was !== is || is === 'starting');
}

/** The end of a rollout is recorded, once, by a whole plan. */
function mayEnd(whole: Rollout, part: Rollout): boolean {
  const changed = part.step.statuses;
  if (![...changed].some(([cluster, is]) => is === 'done' && whole.step.statuses.get(cluster) !== 'done')) {
    return false;
  }
  if ([...changed.values()].some(isUnderWay)) return false;
  for (const [cluster, was] of whole.step.statuses) if (isUnderWay(was) && !changed.has(cluster)) return false;
  return true;
}

function fits(whole: Rollout, part: Rollout | undefined, clusters: readonly string[], isOver: boolean): boolean {
  if (part?.placement !== whole.placement || hasProblem(whole) || hasProblem(part)) return false;
  if (isMidway(whole) || isMidway(part)) return false;
  // Only a whole plan may make a revision of a cluster's new labels or values.
  if (whole.hasEdits || part.hasEdits) return false;
  // A part that has gone back shows no failure any more. Only a whole plan may decide on a rollback, and record it.
  if (part.rejected !== whole.rejected) return false;
  if (whole.isPaced && whole.selected !== part.selected) return false;
  return !clusters.some((cluster) => concernsOthers(whole, part, cluster)) && (isOver || !mayEnd(whole, part));
}

export interface PlanUpdate {
  /** It takes over the maps of the plan that it amends, which must not be used again. */
  readonly plan: Plan;
  readonly reassigned: readonly string[];
  readonly hasChanged: boolean;
}

/** Merges in `part`, the plan of just these clusters. If only a whole plan will do, it changes and returns nothing. */
export function updatePlan(whole: Plan, part: Plan, clusters: readonly string[]): PlanUpdate | undefined {
  const isOver = whole.history.at(-1)?.outcome === 'completed' && whole.rollouts.every(({ isProven }) => isProven);
  if (!whole.rollouts.every((rollout, i) => fits(rollout, part.rollouts[i], clusters, isOver))) return undefined;

  const reassigned = [...part.assignments].filter(
    ([name, assignment]) => !isSameAssignment(whole.assignments.get(name), assignment),
  );
  let hasMoved = reassigned.length > 0;
  const rollouts = whole.rollouts.map((rollout, i) => {
    const { step, assignments, selected } = part.rollouts[i] ?? rollout;
    hasMoved ||= selected !== rollout.selected;
    for (const [cluster, status] of step.statuses) {
      hasMoved ||= rollout.step.statuses.get(cluster) !== status;
      rollout.step.statuses.set(cluster, status);
    }
    for (const [cluster, assignment] of assignments) rollout.assignments.set(cluster, assignment);
    return { ...rollout, selected };
  });
  for (const [cluster, assignment] of reassigned) whole.assignments.set(cluster, assignment);
  const plan = { ...whole, rollouts, recheckAt: Math.min(whole.recheckAt, part.recheckAt) };
  return { plan, reassigned: reassigned.map(([cluster]) => cluster), hasChanged: hasMoved };
}
