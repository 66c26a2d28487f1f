import { COMPONENT } from '../labels.js';
import { type Child, idOf } from '../render/child.js';
import { contentProblemOf, inputProblemOf } from './changes.js';
import { switchesTls } from './compatibility.js';
import { isComponent, isUnfinished, type Workload } from './workload.js';

// Decides whose turn it is to get a new pod template: masters, then volume servers one group at a time, then filers,
// and then everything else together.

const STAGES = ['master', 'volume', 'filer'];

/** Why a workload may not be given the spec's pod template now. */
export type Wait = { readonly why: string } & (
  { readonly is: 'queued' | 'unhealthy'; readonly on: Workload } | { readonly is: 'no-quorum' | 'refused' }
);

export interface Turn extends Workload {
  readonly wait: Wait | undefined;
  /** A workload before it is being upgraded, so it would have to wait if it were deleted. */
  readonly isBehind: boolean;
}

function stageOf({ child }: Workload): number {
  const stage = STAGES.indexOf(child.labels[COMPONENT] ?? '');
  return stage < 0 ? STAGES.length : stage;
}

/** A group that has begun goes on, and a broken one goes before healthy ones, so that only one is short of servers. */
function placeInStage({ isRolling, isPending, isHealthy }: Workload): number {
  if (isRolling) return 0;
  if (!isPending) return 1;
  return isHealthy ? 3 : 2;
}

function waitOf(workload: Workload, ahead: readonly Workload[], mayStartDependents: boolean): Wait | undefined {
  const { child, live, isPending, isHealthy } = workload;
  if (live && !isPending) return undefined;
  // A new filer that skipped its config would keep its metadata in a store that nobody chose.
  const problem = isPending ? inputProblemOf(child, live) : isComponent(workload, 'filer') && contentProblemOf(child);
  if (problem) return { is: 'refused', why: problem };
  // In plain text and with TLS, servers cannot reach each other, so no stage could be healthy before the next.
  if (live && switchesTls(workload)) return undefined;
  const unfinished = ahead.find((each) => isUnfinished(each) || (isPending && !each.live));
  if (unfinished) return { is: 'queued', on: unfinished, why: `${unfinished.child.name} is upgraded first` };
  if (!live) return undefined;
  if (!mayStartDependents && !isComponent(workload, 'master')) {
    return { is: 'no-quorum', why: 'the masters have no quorum' };
  }
  // The change may be what a broken workload needs, so only a healthy one waits for the health of others.
  const unhealthy = isHealthy ? ahead.find((each) => !each.isHealthy) : undefined;
  return unhealthy && { is: 'unhealthy', on: unhealthy, why: `${unhealthy.child.name} is not healthy` };
}

/** The workloads in the order of their upgrade, each with what it waits for. */
export function turnsOf(workloads: readonly Workload[], mayStartDependents: boolean): Turn[] {
  const ordered = workloads.toSorted((a, b) => stageOf(a) - stageOf(b) || placeInStage(a) - placeInStage(b));
  return ordered.map((workload, i) => {
    const ahead = ordered.slice(0, i).filter((each) => stageOf(each) < STAGES.length);
    return { ...workload, isBehind: ahead.some(isUnfinished), wait: waitOf(workload, ahead, mayStartDependents) };
  });
}

export const turnOf = (child: Child, turns: readonly Turn[]): Turn | undefined =>
  turns.find((turn) => idOf(turn.child) === idOf(child));
