import { isPodReady, podCauseOf } from '../../index.js';
import { DaemonSets, type Live, type Pod, StatefulSets, WORKLOADS } from '../kinds.js';
import { COMPONENT, POD_NAME, TOPOLOGY, UPGRADE } from '../labels.js';
import type { Child } from '../render/child.js';
import { hasNewRevision } from './changes.js';
import { type ObservedState, ordinalIn, sizeOf } from './observed-state.js';
import { hasRecord } from './previous.js';

// Where one workload is in an upgrade. All of it is read from the workload and its pods.

const REVISION = 'controller-revision-hash';

export interface Workload {
  readonly child: Child;
  readonly live: Live | undefined;
  readonly pods: readonly Pod[];
  /** The spec asks for a pod template that the workload does not have yet. */
  readonly isPending: boolean;
  /** Troupe has written a pod template whose pods have yet to be all healthy at once. */
  readonly isRolling: boolean;
  readonly isHealthy: boolean;
}

export const isUnfinished = ({ isPending, isRolling }: Workload): boolean => isPending || isRolling;
export const isUpgrading = (workloads: readonly Workload[]): boolean => workloads.some(isUnfinished);
export const isComponent = ({ child }: Workload, ...components: string[]): boolean =>
  components.includes(child.labels[COMPONENT] ?? '');

export const isServing = (pod: Pod): boolean => isPodReady(pod) && !pod.metadata.deletionTimestamp;
export const mainImageOf = (spec: Pod['spec'] | undefined): string | undefined => spec?.containers?.[0]?.image;

export function readinessChangedAt({ status }: Pod): number | undefined {
  const time = status?.conditions?.find(({ type }) => type === 'Ready')?.lastTransitionTime;
  return time ? Date.parse(time) : undefined;
}

export const isObserved = ({ metadata, status }: Live): boolean =>
  !metadata.deletionTimestamp && status?.observedGeneration === metadata.generation;

/** A DaemonSet has its own names for these counts. */
export function countsOf(live: Live | undefined): { pods: number; ready: number; updated: number } {
  const status = live?.status ?? {};
  return {
    pods: status.replicas ?? status.desiredNumberScheduled ?? 0,
    ready: status.readyReplicas ?? status.numberReady ?? 0,
    updated: status.updatedReplicas ?? status.updatedNumberScheduled ?? 0,
  };
}

/** Whether a StatefulSet's controller says that the pod has an older template. */
export function isOutdated({ metadata }: Pod, set: Live): boolean {
  const [has, wants] = [metadata.labels?.[REVISION], set.status?.updateRevision];
  return isObserved(set) && has !== undefined && wants !== undefined && has !== wants;
}

/** The pods of the present template. Where no revision tells them apart, their image does. */
export function currentPodsOf({ live, pods }: Pick<Workload, 'live' | 'pods'>): Pod[] {
  if (!live || !isObserved(live)) return [];
  return pods.filter((pod) =>
    pod.metadata.labels?.[REVISION] && live.status?.updateRevision
      ? !isOutdated(pod, live)
      : mainImageOf(pod.spec) === mainImageOf(live.spec?.template?.spec),
  );
}

/** The update strategy that keeps pods on an old template, if someone other than Troupe has set one. */
export function manualStrategyOf(live: Live | undefined): string | undefined {
  if (['trial', 'repair'].includes(live?.metadata.labels?.[UPGRADE] ?? '')) return undefined;
  const { type, rollingUpdate: { partition = 0 } = {} } = live?.spec?.updateStrategy ?? {};
  if (type === 'OnDelete') return 'the update strategy OnDelete';
  if (live?.spec?.paused) return 'a paused rollout';
  return partition > 0 ? `the partition ${partition}` : undefined;
}

function podsOf({ kind, name, labels }: Child, observed: ObservedState): Pod[] {
  return observed.related.pods.filter(({ metadata }) => {
    if (![COMPONENT, TOPOLOGY].every((label) => metadata.labels?.[label] === labels[label])) return false;
    return kind === StatefulSets ? ordinalIn(metadata.name, `${name}-`).length > 0 : !metadata.labels?.[POD_NAME];
  });
}

function workloadOf(child: Child, observed: ObservedState, now: number): Workload {
  const [live, pods] = [observed.get(child), podsOf(child, observed)];
  // One that was deleted while it waited is still a part of the upgrade.
  if (!live) return { child, live, pods, isPending: hasRecord(child, observed), isRolling: false, isHealthy: false };
  const counts = countsOf(live);
  const size = child.kind === DaemonSets ? counts.pods : sizeOf(live);
  const isUpdated = counts.updated >= Math.max(size, counts.pods);
  // A pod that crashes soon after each start is ready in between.
  const isCrashing = currentPodsOf({ live, pods }).some((pod) => podCauseOf(pod, [], now)?.is === 'crashing');
  const isReady = counts.ready >= size && !isCrashing;
  return {
    ...{ child, live, pods },
    isPending: hasNewRevision(child, live, observed.owner),
    isRolling: live.metadata.labels?.[UPGRADE] !== undefined && !(isObserved(live) && isUpdated && isReady),
    isHealthy: isReady && (isUpdated || manualStrategyOf(live) !== undefined),
  };
}

export function workloadsOf(children: readonly Child[], observed: ObservedState, now: number): Workload[] {
  return children.filter(({ kind }) => WORKLOADS.includes(kind)).map((child) => workloadOf(child, observed, now));
}
