import { type Pod, StatefulSets } from '../kinds.js';
import { UPGRADE } from '../labels.js';
import type { Child } from '../render/child.js';
import { trialJobOf } from '../render/jobs.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { areIncompatible } from './compatibility.js';
import { jobStateOf } from './job-progress.js';
import { type ObservedState, sizeOf } from './observed-state.js';
import type { Turn } from './order.js';
import { countsOf, isObserved, isServing, isUnfinished, mainImageOf, manualStrategyOf } from './workload.js';

// Where a new image would replace all of a StatefulSet's pods at once, as with the only master, a Job tries it first.

/** A Job's pod that has no node by then, for lack of room or quota, says nothing about the image. */
const SCHEDULING_MS = 30_000;

export interface Trial {
  /** Unset while a Job that ended without a result is deleted, to be made again. */
  readonly job: Child | undefined;
  readonly pods: readonly Pod[];
}

const exitCodeOf = ({ status }: Pod): number | undefined =>
  status?.containerStatuses?.find(({ name }) => name === 'trial')?.state?.terminated?.exitCode;

/** The images of the ready pods, and of the workloads whose controllers report them as rolled out. */
function provedImagesOf(turns: readonly Turn[], observed: ObservedState): Set<string | undefined> {
  const rolledOut = turns.flatMap(({ live, isHealthy }) =>
    live && isHealthy && isObserved(live) && countsOf(live).updated > 0 ? (live.spec?.template ?? []) : [],
  );
  return new Set([...observed.related.pods.filter(isServing), ...rolledOut].map(({ spec }) => mainImageOf(spec)));
}

function needsTrial(turn: Turn, proved: ReadonlySet<string | undefined>): boolean {
  const { child, live, pods, isPending, wait } = turn;
  const spec = child.template?.spec;
  if (!live || !spec || child.kind !== StatefulSets || manualStrategyOf(live)) return false;
  if (!isPending || wait) return isUnfinished(turn) && live.metadata.labels?.[UPGRADE] === 'trial';
  const serving = pods.filter((pod) => isServing(pod) && pod.spec.nodeName);
  const isProved = proved.has(mainImageOf(spec));
  return !isProved && serving.some((pod) => sizeOf(live) === 1 || areIncompatible(pod, child.template));
}

/** The trial that keeps a workload's pods as they are, until it has passed. */
function trialOf(seaweed: ValidSeaweed, turn: Turn, observed: ObservedState, now: number): Trial | undefined {
  if (!turn.child.template) return undefined;
  if (turn.wait) return { job: undefined, pods: [] };
  const job = trialJobOf(seaweed, turn.child.name, turn.child.template);
  const live = observed.get(job);
  if (!live) return { job, pods: [] };
  const pods = observed.related.pods.filter(({ metadata }) => metadata.labels?.['job-name'] === job.name);
  const state = jobStateOf(live);
  // The Job never completes if a service mesh has added a container.
  if (state.is === 'succeeded' || pods.some((pod) => exitCodeOf(pod) === 0)) return undefined;
  if (state.is === 'failed') return { job: pods.some(exitCodeOf) ? job : undefined, pods };
  const isOverdue = now - Date.parse(live.metadata.creationTimestamp ?? '') > SCHEDULING_MS;
  return isOverdue && !pods.some(({ spec }) => spec.nodeName) ? undefined : { job, pods };
}

/** By the name of the workload. */
export function trialsOf(
  seaweed: ValidSeaweed,
  turns: readonly Turn[],
  observed: ObservedState,
  now: number,
): Map<string, Trial> {
  const proved = provedImagesOf(turns, observed);
  return new Map(
    turns.flatMap((turn) => {
      const trial = needsTrial(turn, proved) && trialOf(seaweed, turn, observed, now);
      return trial ? [[turn.child.name, trial] as const] : [];
    }),
  );
}
