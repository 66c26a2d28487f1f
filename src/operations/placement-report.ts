import { type AddonObservation, problemOf } from '../domain/addon/problems.js';
import { selectionNoteOf } from '../domain/addon/selection-note.js';
import { isRemovalHeld } from '../domain/install/state.js';
import type { AddonReason } from '../domain/reasons.js';
import { isRevisionHeld } from '../domain/removal/held-revision.js';
import { revisionInForce } from '../domain/rollout/in-force.js';
import type { Plan, Rollout } from '../domain/rollout/plan.js';
import { describeStageWait } from '../domain/rollout/stage-record.js';
import { placementNameIn } from '../domain/rollout/stages.js';
import { HELD_REMOVAL } from '../resources/marks.js';
import type { Addon } from '../resources/ocm/addon.js';
import type { Planned } from './planning.js';

// What an add-on's report says of single Placements and stages.

export interface StageReport {
  readonly stage: string;
  readonly needsApproval: boolean;
  /** The revision that its clusters are meant to run now, after any undo or rollback. */
  readonly revision: number | undefined;
  readonly clusters: number;
  readonly state: AddonReason | 'Waiting';
  /** Why the newest revision has not entered it, or goes no further in it. For use after "because". */
  readonly waits: string | undefined;
  /** The id of the approval that it waits for. */
  readonly awaited: string | undefined;
}

function withoutHold(addon: Addon): Addon {
  const others = Object.entries(addon.metadata.annotations ?? {}).filter(([key]) => key !== HELD_REMOVAL);
  return { ...addon, metadata: { ...addon.metadata, annotations: Object.fromEntries(others) } };
}

/** The plan as if the add-on had only these Placements, with the installs that they govern or have just let go. */
export function narrowedTo(planned: Planned, placements: readonly string[]): Planned {
  const { addon, plan } = planned;
  const rollouts = plan.rollouts.filter(({ placement }) => placements.includes(placement));
  const assignments = new Map(rollouts.flatMap((rollout) => [...rollout.assignments]));
  const installs = [...planned.installs].filter(([cluster, install]) =>
    plan.assignments.has(cluster)
      ? assignments.has(cluster)
      : placements.includes(selectionNoteOf(install)?.placements.at(-1) ?? ''),
  );
  const stages = new Map([...plan.stages].filter(([placement]) => placements.includes(placement)));
  return {
    ...planned,
    addon: installs.some(([, install]) => isRemovalHeld(install) || isRevisionHeld(install))
      ? addon
      : withoutHold(addon),
    plan: { ...plan, rollouts, assignments, stages },
    installs: new Map(installs),
  };
}

/** The Placement, after the stages before it if it waits for one of them. */
export function withAwaitedStages({ controls, stages }: Plan, placement: string): string[] {
  const { wait, halt } = stages.get(placement) ?? {};
  const order = controls.stages.map((stage) => stage.placement);
  const earlier = (wait ?? halt)?.is === 'earlier' ? order.slice(0, Math.max(0, order.indexOf(placement))) : [];
  return [...earlier, placement];
}

function stateOf(
  rollout: Rollout,
  observation: AddonObservation,
  reasonAlone: () => AddonReason,
): StageReport['state'] {
  const { stage, paused } = rollout;
  const problem = problemOf(rollout, observation);
  if (problem) return problem.reason;
  if (paused) return 'Paused';
  return (stage?.wait ?? stage?.halt) ? 'Waiting' : reasonAlone();
}

/** In order. `reasonAlone` says how a Placement's own clusters are doing. */
export function stageReportsOf(
  observation: AddonObservation,
  reasonAlone: (placement: string) => AddonReason,
): StageReport[] {
  const { addon, plan } = observation;
  const nameOf = (placement: string): string => placementNameIn(addon, placement);
  return plan.controls.stages.flatMap(({ placement, needsApproval }) => {
    const rollout = plan.rollouts.find((each) => each.placement === placement);
    if (!rollout) return [];
    const why = rollout.stage?.wait ?? rollout.stage?.halt;
    return {
      stage: nameOf(placement),
      needsApproval,
      revision: revisionInForce(rollout, plan.history),
      clusters: rollout.assignments.size,
      state: stateOf(rollout, observation, () => reasonAlone(placement)),
      waits: why && describeStageWait(why, nameOf),
      awaited: why?.is === 'approval' ? why.id : undefined,
    };
  });
}

/** What `--placement` takes for it. Nothing comes back for an add-on's only Placement, which needs no name. */
export const scopeNameOf = (
  { addon, selection }: Pick<Planned, 'addon' | 'selection'>,
  placement: string,
): string | undefined => (selection.views.size > 1 ? placementNameIn(addon, placement) : undefined);

/** The Placements that have failed with what they run, or are left halfway into a revision that an earlier stage undid. */
export function placementsToUndo(observation: AddonObservation): string[] {
  const hasFailed = (rollout: Rollout): boolean => {
    const reason = problemOf(rollout, observation)?.reason;
    return reason === 'TooManyFailures' || reason === 'ClusterOffline' || rollout.stage?.halt?.why === 'undone';
  };
  return observation.plan.rollouts
    .filter((rollout) => !rollout.rejected && hasFailed(rollout))
    .map(({ placement }) => placement);
}
