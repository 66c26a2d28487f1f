import { isPodReady, podCauseOf } from '../../index.js';
import { type Live, type Pod, StatefulSets } from '../kinds.js';
import { UPGRADE } from '../labels.js';
import type { Child, Fields } from '../render/child.js';
import { areIncompatible } from './compatibility.js';
import { ordinalIn, sizeOf } from './observed-state.js';
import {
  countsOf,
  currentPodsOf,
  isObserved,
  isOutdated,
  isServing,
  isUnfinished,
  manualStrategyOf,
  readinessChangedAt,
  type Workload,
} from './workload.js';

// How the pods of the workload whose turn it is are replaced. A StatefulSet's controller does that from the highest
// ordinal down. Depending on its version, it either goes on although a lower pod is down, or never replaces a broken one.

/** A pod that runs, and has been unready for less than this, may be waiting for an election. */
const UNREADY_MS = 60_000;

/**
 * The value of a workload's upgrade label. In a `trial` a partition keeps every pod as it is. In a `repair` the strategy
 * is OnDelete, so that the pods that are down are replaced before any other is stopped.
 */
type Phase = 'trial' | 'repair' | 'rolling';

const ordinalOf = ({ metadata }: Pod, set: Live): number => ordinalIn(metadata.name, `${set.metadata.name}-`)[0] ?? 0;

function needsRepair({ child, pods }: Workload, set: Live, writesTemplate: boolean): boolean {
  const phase = set.metadata.labels?.[UPGRADE];
  if (phase === 'repair') return !isObserved(set) || countsOf(set).ready < sizeOf(set);
  if (!writesTemplate || child.kind !== StatefulSets || manualStrategyOf(set)) return false;
  // Someone who allows several pods to be down keeps that setting.
  if ((set.spec?.updateStrategy?.rollingUpdate?.maxUnavailable ?? 1) !== 1) return false;
  const highestServing = Math.max(...pods.filter(isServing).map((pod) => ordinalOf(pod, set)));
  return pods.some((pod) => !isServing(pod) && ordinalOf(pod, set) < highestServing);
}

function strategyOf(phase: Phase | undefined, set: Live): Fields {
  if (phase === 'repair') return { type: 'OnDelete' };
  const partition = phase === 'trial' ? sizeOf(set) : 0;
  return { type: 'RollingUpdate', rollingUpdate: { ...set.spec?.updateStrategy?.rollingUpdate, partition } };
}

const isFailing = (pod: Pod, now: number): boolean => (podCauseOf(pod, [], now)?.is ?? 'starting') !== 'starting';

interface RestartInput {
  readonly writesTemplate: boolean;
  readonly isOnTrial: boolean;
  readonly now: number;
}

function phaseOf(workload: Workload, live: Live, { writesTemplate, isOnTrial }: RestartInput): Phase | undefined {
  // To undo an edit is no upgrade, unless the edit has left a pod to be replaced.
  const isDamaged = writesTemplate && !workload.pods.every(isServing);
  if (!isUnfinished(workload) && !isDamaged) return undefined;
  if (isOnTrial) return 'trial';
  return needsRepair(workload, live, writesTemplate) ? 'repair' : 'rolling';
}

/** For a workload that is created in the course of an upgrade. */
export const asRolling = (child: Child): Child => ({ ...child, marks: { [UPGRADE]: 'rolling' } });

/** The child with the label, the update strategy and the size that its restart calls for. */
export function withRestartPhase(child: Child, workload: Workload, live: Live, input: RestartInput): Child {
  const [before, phase] = [live.metadata.labels?.[UPGRADE], phaseOf(workload, live, input)];
  const changesStrategy = before !== phase && [before, phase].some((each) => each === 'trial' || each === 'repair');
  const isStuck = phase && !input.writesTemplate && currentPodsOf(workload).some((pod) => isFailing(pod, input.now));
  const wanted = child.fields.replicas;
  // A pod that is added gets the new template.
  const size = phase === 'trial' ? sizeOf(live) : isStuck ? Math.min(Number(wanted), sizeOf(live)) : wanted;
  const fields = {
    ...child.fields,
    ...(child.kind === StatefulSets && { replicas: size }),
    ...(changesStrategy && { updateStrategy: strategyOf(phase, live) }),
  };
  return { ...child, fields, marks: { [UPGRADE]: phase } };
}

function isLongUnready(pod: Pod, now: number): boolean {
  const since = readinessChangedAt(pod) ?? Date.parse(pod.metadata.creationTimestamp ?? '');
  return !isPodReady(pod) && now - since > UNREADY_MS;
}

/** The old pods that will not come up by themselves. None is returned once the new template fails too. */
function brokenAmong(outdated: Pod[], pods: readonly Pod[], live: Live, now: number): Pod[] {
  const isDown = (pod: Pod): boolean => !isPodReady(pod) && (pod.status?.phase === 'Pending' || isFailing(pod, now));
  const others = pods.filter((pod) => !outdated.includes(pod));
  if (others.some((pod) => !pod.metadata.deletionTimestamp && isFailing(pod, now))) return [];
  // There is nothing to lose, and masters become ready only together.
  if (!pods.some(isServing) && outdated.every(isDown)) return outdated;

  // One at a time. A new master may need a second one to become ready.
  const allowsNext = (pod: Pod): boolean =>
    isServing(pod) || (!pod.metadata.deletionTimestamp && !isDown(pod) && isLongUnready(pod, now));
  if (pods.length < sizeOf(live) || !others.every(allowsNext)) return [];
  return outdated
    .filter((pod) => isDown(pod) || isLongUnready(pod, now))
    .sort((a, b) => ordinalOf(b, live) - ordinalOf(a, live))
    .slice(0, 1);
}

/** The old pods that Troupe deletes itself. One that is ready goes only if it cannot work with the new ones. */
export function podsToReplace({ child, live, pods, isRolling, isPending }: Workload, now: number): Pod[] {
  if (!live || child.kind !== StatefulSets || !isRolling || isPending || manualStrategyOf(live)) return [];
  if (!['rolling', 'repair'].includes(live.metadata.labels?.[UPGRADE] ?? '')) return [];
  const outdated = pods.filter((pod) => isOutdated(pod, live) && !pod.metadata.deletionTimestamp);
  const incompatible = outdated.filter((pod) => areIncompatible(pod, live.spec?.template));
  return incompatible.length > 0 ? incompatible : brokenAmong(outdated, pods, live, now);
}
