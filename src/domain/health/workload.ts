import { isDeleting } from '../../resources/meta.js';
import type { Pod, Workload } from '../../resources/workloads.js';
import { type Health, pending } from './health.js';
import { latestOf } from './object.js';
import { byUrgency, causeOf, isPodReady, type PodCause } from './pod-cause.js';

// What a workload's pods add to the health that its controller reports.

export const STATEFUL_SET = 'StatefulSet.apps';
export const REVISION_HASH = 'controller-revision-hash';
/** Long enough for a container to be tried four times, and short enough to fail a revision within two minutes. */
export const PATIENCE_MS = 80_000;

/** The pods that a workload controls, by whether they are of its present template. */
export interface OwnedPods {
  readonly current: readonly Pod[];
  readonly outdated: readonly Pod[];
}

export interface PodWithCause<P extends Pod = Pod> {
  readonly pod: P;
  readonly cause: PodCause;
}

/** The pod that best explains what is wrong. Of equals it is the newest, because failed pods stay beside their successors. */
export function worstAmong<P extends Pod>(pods: readonly P[], now: number): PodWithCause<P> | undefined {
  const createdAt = ({ pod }: PodWithCause): number => latestOf(pod.metadata.creationTimestamp);
  const all = pods.flatMap((pod) => {
    const cause = isDeleting(pod) ? undefined : causeOf(pod, [], now);
    return cause ? [{ pod, cause }] : [];
  });
  // A pod that has ended says something only if it is a Job's, or no other has come in its place.
  const isHistory = ({ pod }: PodWithCause): boolean =>
    pod.status?.phase === 'Failed' && pod.spec?.restartPolicy === 'Always';
  const telling = pods.some((pod) => pod.status?.phase !== 'Failed') ? all.filter((each) => !isHistory(each)) : all;
  return telling.sort((a, b) => byUrgency(a.cause, b.cause) || createdAt(b) - createdAt(a))[0];
}

/** Why a workload is not getting on although its present pods are fine. That says nothing against its template. */
export function obstacleAmong({ current, outdated }: OwnedPods, now: number): PodCause | undefined {
  const old = worstAmong(outdated, now);
  if (old) return { is: 'blocked', why: `a pod of an earlier version is not healthy: ${old.cause.why}` };
  const leaving = [...outdated, ...current].find(isDeleting);
  return leaving && { is: 'starting', why: `pod ${leaving.metadata.name} is terminating` };
}

/** A cause, and for how long there has been one of its kind under this revision. */
export interface Diagnosis {
  readonly cause: PodCause;
  readonly since: number;
  /** Whether waiting is of no more use. A crash loop stays so while its container is up between two crashes. */
  readonly isFinal: boolean;
}

export function diagnose(
  cause: PodCause,
  earlier: Diagnosis | undefined,
  now: number,
  isKnownToCrash = false,
): Diagnosis {
  const { since = now, isFinal: wasFinal = false } = earlier?.cause.is === cause.is ? earlier : {};
  const isOverdue = now - Math.min(since, cause.is === 'image-refused' ? cause.since : now) >= PATIENCE_MS;
  // In a rolling update, one pod after another may crash once. That is no loop.
  const isLooping = cause.is === 'crashing' && cause.isDown && cause.restarts >= 2;
  const isFinal =
    wasFinal ||
    (isKnownToCrash && cause.is === 'crashing') ||
    cause.is === 'image-missing' ||
    (isOverdue && (cause.is === 'image-refused' || isLooping));
  return { cause, since, isFinal };
}

/** `reported` is what the workload's own status says. */
export function withDiagnosis(reported: Health, diagnosis: Diagnosis | undefined): Health {
  if (!diagnosis) return reported;
  const { cause, isFinal } = diagnosis;
  if (reported.is === 'healthy' && cause.is !== 'crashing') return reported;
  if (isFinal && 'at' in cause) return { is: 'failed', why: cause.why, at: cause.at };
  const isIncidental = reported.is === 'failed' || (reported.is === 'pending' && cause.is === 'starting');
  return isIncidental ? { ...reported, why: `${reported.why}; ${cause.why}` } : pending(cause.why);
}

/** Whether it will not come up. A container that is running and not ready may be restoring its data. */
function isBroken({ status }: Pod): boolean {
  const containers = [...(status?.initContainerStatuses ?? []), ...(status?.containerStatuses ?? [])];
  if (containers.some(({ state, ready }) => state?.running && !ready)) return false;
  return status?.phase === 'Pending' || containers.some(({ state }) => state?.waiting?.reason === 'CrashLoopBackOff');
}

/**
 * The pods for which a StatefulSet would wait for ever. Its controller replaces no pod until all are ready, so a broken
 * pod outlives the template that broke it. One that is only slow, under a template that worked, is left to come up.
 */
export function podsInTheWay({ spec, status }: Workload, { outdated }: OwnedPods, appliedAt: number): Pod[] {
  if (spec?.updateStrategy?.type === 'OnDelete') return [];
  const partition = spec?.updateStrategy?.rollingUpdate?.partition ?? 0;
  return outdated.filter((pod) => {
    const { name, labels, creationTimestamp } = pod.metadata;
    const isUpdated = Number(name.slice(name.lastIndexOf('-') + 1)) >= (spec?.ordinals?.start ?? 0) + partition;
    // The controller can make a pod again from the old template. Each revision replaces a pod only once.
    if (!isUpdated || isDeleting(pod) || isPodReady(pod) || latestOf(creationTimestamp) > appliedAt) return false;
    // With a partition, no template is ever rolled out in full.
    const isAbandoned = partition === 0 && labels?.[REVISION_HASH] !== status?.currentRevision;
    return isAbandoned || isBroken(pod);
  });
}
