import { describeWait, type Wait } from '../domain/reasons.js';
import type { Assignment } from '../domain/rollout/assignments.js';
import { turnsOf } from '../domain/rollout/order.js';
import type { Rollout } from '../domain/rollout/plan.js';
import { placementNameIn } from '../domain/rollout/stages.js';
import type { Target, TargetGroup } from '../domain/rollout/step.js';
import { timestampOf } from '../resources/meta.js';
import { grouped } from '../system/grouped.js';
import type { Planned } from './planning.js';
import { isStageWait } from './stage-preview.js';

export interface Step {
  /** Those of its decision groups that have a name. */
  readonly groups: readonly string[];
  readonly mandatory: boolean;
  /** How many at a time. Absent if they all go at once. */
  readonly slots?: number | undefined;
  readonly clusters: readonly string[];
}

export interface Waiting {
  readonly why: string;
  /** Whether the rollout goes on without them. */
  readonly skipped: boolean;
  readonly clusters: readonly string[];
}

/** What a stage's clusters wait for before the first step. */
export interface Gate {
  readonly stage: string;
  /** The stage before it, if that has to be complete first. */
  readonly after: string | undefined;
  readonly needsApproval: boolean;
}

/** How a change reaches one Placement's clusters. Unless they are stages, Placements roll out side by side. */
export interface Order {
  readonly addon: string;
  /** Absent for installs that were made by hand. */
  readonly placement?: string | undefined;
  readonly gate?: Gate | undefined;
  readonly steps: readonly Step[];
  /** How long a cluster must stay available before the next one starts. */
  readonly soakSeconds: number;
  readonly waiting: readonly Waiting[];
}

/** Why the cluster would have to wait for more than its turn. */
export const blockerOn = ({ plan }: Planned, cluster: string): Wait | undefined => {
  const wait = plan.assignments.get(cluster)?.wait;
  return wait === 'not-started' ? undefined : wait;
};

export function whyWaiting({ plan }: Planned, wait: Wait): string {
  const until = wait === 'window-closed' ? ` until ${timestampOf(new Date(plan.controls.window.changesAt))}` : '';
  return describeWait(wait) + until;
}

function groupsOf(planned: Planned, { placement, assignments }: Rollout, changing: ReadonlySet<string>): TargetGroup[] {
  const view = planned.selection.views.get(placement);
  const groups =
    view?.is === 'decided' ? view.decisions.groups : [{ name: '', index: 0, clusters: [...assignments.keys()] }];
  const targetOf = (cluster: string): Target => {
    const blocker = blockerOn(planned, cluster);
    // The gate says that once, for all of them.
    const progress = { is: 'to-apply', granted: false, blocker: isStageWait(blocker) ? undefined : blocker } as const;
    return { cluster, progress, offline: false };
  };
  return groups.map(({ name, index, clusters }) => ({
    ...{ name, index, size: clusters.length },
    targets: clusters.filter((cluster) => changing.has(cluster) && assignments.has(cluster)).map(targetOf),
  }));
}

function gateOf(
  { addon, plan }: Planned,
  { placement, stage, assignments }: Rollout,
  changing: ReadonlySet<string>,
): Gate | undefined {
  const { stages } = plan.controls;
  const at = stages.findIndex((each) => each.placement === placement);
  if (at < 0) return undefined;
  // A cluster that joins gets the stage's own revision at once.
  const isFree = ([cluster, { wait }]: [string, Assignment]): boolean =>
    changing.has(cluster) && (wait ?? 'not-started') === 'not-started';
  const why = [...assignments].some(isFree) ? undefined : (stage?.wait ?? stage?.halt);
  const before = why?.is === 'earlier' ? stages[at - 1] : undefined;
  return {
    stage: placementNameIn(addon, placement),
    after: before && placementNameIn(addon, before.placement),
    needsApproval: Boolean(why && stage?.wait && stages[at]?.needsApproval),
  };
}

/** The order in which the plan's rollouts reach these clusters. */
export function ordersIn(planned: Planned, changing: ReadonlySet<string>): Order[] {
  const { rollouts, controls } = planned.plan;
  const turnOf = ({ placement }: Rollout): number => controls.stages.findIndex((each) => each.placement === placement);
  const inTurn = rollouts.toSorted((a, b) => turnOf(a) - turnOf(b));
  return inTurn.flatMap((rollout): Order | [] => {
    const { strategy, isProven: proven, isPaced } = rollout;
    const turns = turnsOf({ strategy, proven, groups: groupsOf(planned, rollout, changing), now: Date.now() });
    if (turns.length === 0) return [];
    const steps = turns.map(({ groups, mandatory, slots, clusters }) => ({
      groups: mandatory || strategy.type === 'ProgressivePerGroup' ? groups.flatMap(({ name }) => name || []) : [],
      mandatory,
      slots: slots < clusters.length ? slots : undefined,
      clusters,
    }));
    const blocked = turns.flatMap((turn) =>
      turn.blocked.map((each) => ({ ...each, why: whyWaiting(planned, each.wait) })),
    );
    const waiting = [...grouped(blocked, ({ why, skipped }) => `${String(skipped)} ${why}`).values()].map((alike) => {
      const [{ why, skipped }] = alike as [(typeof alike)[number]];
      return { why, skipped, clusters: alike.map(({ cluster }) => cluster).sort() };
    });
    const [addon, placement] = [planned.addon.metadata.name, rollout.placement || undefined];
    const gate = gateOf(planned, rollout, changing);
    return { addon, placement, gate, steps, soakSeconds: isPaced || gate ? strategy.minSuccessMs / 1000 : 0, waiting };
  });
}
