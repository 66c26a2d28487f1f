import type { Wait } from '../domain/reasons.js';
import { areSame } from '../domain/rollout/history.js';
import type { Plan } from '../domain/rollout/plan.js';
import { type StageRecord, stageStateOf } from '../domain/rollout/stage-record.js';
import { entriesIn } from '../domain/rollout/stages.js';
import { STAGE_STATE, STAGES } from '../resources/marks.js';
import { annotationOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import type { Planned } from './planning.js';

// A plan says what happens now, but a preview also has to say what the later stages get in the end.

export const isStageWait = (wait: Wait | undefined): boolean => wait === 'not-entered' || wait === 'earlier-stage';

/** Whether the newest revision needs someone's approval to get as far as this stage. */
function needsApproval({ controls, stages }: Plan, placement: string): boolean {
  const upTo = controls.stages.slice(0, controls.stages.findIndex((stage) => stage.placement === placement) + 1);
  return upTo.some((stage) => stage.needsApproval && stages.get(stage.placement)?.wait);
}

const isReleased = (was: Plan, is: Plan, placement: string): boolean =>
  needsApproval(was, placement) && !needsApproval(is, placement);

/** Whether the stage that a cluster waited for in one plan is open in the other, or will be without an approval. */
export function isReleasedOn(was: Plan, is: Plan, cluster: string): boolean {
  const { placement = '', stage } = is.rollouts.find(({ assignments }) => assignments.has(cluster)) ?? {};
  return !(stage?.wait ?? stage?.halt) || isReleased(was, is, placement);
}

/**
 * `is` with the newest revision assigned in the waiting stages that the change is for. Their clusters and records still say that
 * they wait. Other waiting stages stay as they are, so that a cluster which joins one is shown with that stage's revision.
 */
export function lookingAhead(was: Planned | undefined, is: Planned, replan: (addon: Addon) => Planned): Planned {
  const { addon, plan } = is;
  const reached = plan.rollouts.filter(({ placement, desired, isBehind }) => {
    const before = was?.plan.rollouts.find((each) => each.placement === placement);
    return isBehind && (!was || !before || !areSame(before.desired, desired) || isReleased(was.plan, plan, placement));
  });
  const revision = plan.history.at(-1)?.revision ?? 0;
  const entries = reached.map(({ placement, desired }): [string, StageRecord] => [
    placement,
    { entered: { revision, configs: [...desired] } },
  ]);
  const state = reached.length > 0 && stageStateOf(new Map([...plan.stages, ...entries]));
  if (!state) return is;

  const annotations = { ...addon.metadata.annotations, [STAGE_STATE]: state };
  const ahead = replan({ ...addon, metadata: { ...addon.metadata, annotations } }).plan.rollouts;
  const rollouts = plan.rollouts.map((rollout) => {
    const entered = reached.includes(rollout) && ahead.find(({ placement }) => placement === rollout.placement);
    if (!entered) return rollout;
    const assignments = [...entered.assignments].map(([cluster, assignment]) => {
      const isOnlyForStage = (assignment.wait ?? 'not-started') === 'not-started' || isStageWait(assignment.wait);
      return [cluster, isOnlyForStage ? { ...assignment, wait: 'not-entered' as const } : assignment] as const;
    });
    return { ...entered, stage: rollout.stage, assignments: new Map(assignments) };
  });
  const assignments = new Map(rollouts.flatMap((rollout) => [...rollout.assignments]));
  return { ...is, plan: { ...plan, rollouts, assignments } };
}

/** An edit of an add-on's stages, which matters even if no cluster changes now. Either side is absent if it has none. */
export interface StagesEdit {
  readonly addon: string;
  readonly from: string | undefined;
  readonly to: string | undefined;
}

export function stagesEditOf(live: Addon | undefined, addon: Addon): StagesEdit | undefined {
  const [from, to] = [live, addon].map((each) => entriesIn(annotationOf(each, STAGES)).join(', ') || undefined);
  return live && from !== to ? { addon: addon.metadata.name, from, to } : undefined;
}
