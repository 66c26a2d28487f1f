import type { Container, ContainerStatus, ObjectEvent, Pod } from '../../resources/workloads.js';
import { latestEvent, timeOfEvent } from './events.js';
import { quoted } from './health.js';
import { latestOf } from './object.js';

// Why one pod is not running as it should, in the kubelet's and the scheduler's words. What a container or a probe's
// command has printed is never quoted, because it can hold anything.

interface Explained {
  readonly why: string;
}

interface Attempted extends Explained {
  /** When the kubelet last tried, as far as that is known. */
  readonly at: number;
}

export type PodCause =
  /** The image does not exist, or no node will ever accept it. */
  | (Attempted & { readonly is: 'image-missing' })
  /** The registry refuses, or cannot be reached from the cluster. Its Events may say since when. */
  | (Attempted & { readonly is: 'image-refused'; readonly since: number })
  /** If it is not down, it has been started again and has yet to outlast its last run. */
  | (Attempted & { readonly is: 'crashing'; readonly isDown: boolean; readonly restarts: number })
  /** Something else may still bring what it lacks, such as a node or a Secret. */
  | (Explained & { readonly is: 'blocked' | 'starting' });

interface Subject {
  readonly pod: Pod;
  readonly spec: Container | undefined;
  readonly status: ContainerStatus;
  /** Whether it is meant to run for ever, as opposed to once. */
  readonly isService: boolean;
  /** The words for it. */
  readonly name: string;
  readonly events: readonly ObjectEvent[];
}

/** A container that ran for longer than this has been restarted, and is not in a loop. */
const LONGEST_LOOP_MS = 2 * 60_000;
/** By how much a container must outlast its last run to count as recovered. */
const RECOVERY_MS = 30_000;

const UNUSABLE_IMAGE = ['InvalidImageName', 'ErrImageNeverPull'];
const FAILED_PULL = ['ErrImagePull', 'ImagePullBackOff', 'SignatureValidationFailed'];
const STARTING = ['ContainerCreating', 'PodInitializing'];
const CANNOT_BE_SET_UP = ['FailedMount', 'FailedAttachVolume', 'FailedMapVolume', 'FailedCreatePodSandBox'];
/** With another reason for waiting, such as a failed `postStart` hook, the message may hold a command's output. */
const CANNOT_BE_CREATED = ['CreateContainerConfigError', 'CreateContainerError'];
/** With these reasons the message is the runtime's. With any other it is the container's own. */
const NEVER_RAN = ['StartError', 'ContainerCannotRun'];

// A pull's error reaches the API only as text.
const NO_SUCH_IMAGE = /code = NotFound|: not found$|manifest unknown|name unknown/;
const SLOW_OR_BUSY = /time(d )?out|deadline exceeded|cancel|reset by peer|EOF|too ?many ?requests|QPS|: (429|5\d\d)\b/i;
/** The runtime repeats the image's name at each layer, and ends with the cause. */
const PULL_CONTEXT = /^.*(?:"|desc =):? (?=[^"]+$)/;

const PROBES = { Startup: 'startupProbe', Readiness: 'readinessProbe', Liveness: 'livenessProbe' } as const;

const sentence = (...parts: (string | undefined)[]): string => parts.filter(Boolean).join(': ');

function pullCause({ pod, spec, name, events }: Subject, reason: string, message: string): PodCause {
  const pulls = events.filter((event) => event.message?.startsWith('Failed to pull image'));
  const attempt = latestEvent(pulls, 'Failed');
  // Before Kubernetes 1.32, a pod that is backing off no longer says what the registry answered.
  const error = /^Back-off pulling image "[^"]*"$/.test(message) ? (attempt?.message ?? '') : message;
  const why = sentence(reason, `${name} cannot pull ${spec?.image ?? ''}`, quoted(error.replace(PULL_CONTEXT, '')));
  const at = Math.max(latestOf(pod.metadata.creationTimestamp), attempt ? timeOfEvent(attempt) : 0);
  const since = Math.min(...pulls.map(({ firstTimestamp }) => latestOf(firstTimestamp) || Infinity));
  if (UNUSABLE_IMAGE.includes(reason) || NO_SUCH_IMAGE.test(error)) return { is: 'image-missing', why, at };
  return SLOW_OR_BUSY.test(error.replaceAll(/"[^"]*"/g, ''))
    ? { is: 'blocked', why }
    : { is: 'image-refused', why, at, since };
}

/** What the kubelet last said of one of these probes. */
function probeFailure({ spec, events }: Subject, ...probes: (keyof typeof PROBES)[]): string | undefined {
  const probeOf = ({ message = '' }: ObjectEvent): keyof typeof PROBES | undefined =>
    probes.find((probe) => message.startsWith(probe));
  const event = latestEvent(events.filter(probeOf), 'Unhealthy');
  const probe = event && probeOf(event);
  if (!probe) return undefined;
  return spec?.[PROBES[probe]]?.exec ? `${probe} probe failed` : quoted(event.message ?? '');
}

function crashCause(subject: Subject, now: number): PodCause | undefined {
  const { pod, name, isService } = subject;
  const { state, lastState, restartCount = 0 } = subject.status;
  const isBackingOff = state?.waiting?.reason === 'CrashLoopBackOff';
  const run = state?.terminated ?? lastState?.terminated;
  if (!isBackingOff && (!run || (!isService && run.exitCode === 0))) return undefined;
  const startedAt = latestOf(run?.startedAt) || latestOf(run?.finishedAt);
  const ranMs = latestOf(run?.finishedAt) - startedAt;
  const isDown = !state?.running;
  const hasRecovered = ranMs > LONGEST_LOOP_MS || now - latestOf(state?.running?.startedAt) > ranMs + RECOVERY_MS;
  if (!isDown && hasRecovered) return undefined;

  const reason = isBackingOff ? 'CrashLoopBackOff' : run?.reason;
  const exit = run
    ? `exited with code ${run.exitCode}${isBackingOff && run.reason ? ` (${run.reason})` : ''}`
    : 'keeps exiting';
  const restarts =
    restartCount > 0 ? `, and has been restarted ${restartCount === 1 ? 'once' : `${restartCount} times`}` : '';
  const detail = NEVER_RAN.includes(run?.reason ?? '')
    ? quoted(run?.message ?? '')
    : probeFailure(subject, 'Startup', 'Liveness');
  const why = sentence(reason, `${name} ${exit}${restarts}`, detail);
  // A Job says itself how often its pods may fail.
  if (pod.spec?.restartPolicy !== 'Always') return { is: 'blocked', why };
  return {
    is: 'crashing',
    why,
    isDown,
    restarts: restartCount,
    at: Math.max(latestOf(pod.metadata.creationTimestamp), startedAt),
  };
}

function containerCause(subject: Subject, now: number): PodCause | undefined {
  const { name, isService, status } = subject;
  const { reason, message = '' } = status.state?.waiting ?? {};
  if (reason && [...UNUSABLE_IMAGE, ...FAILED_PULL].includes(reason)) return pullCause(subject, reason, message);
  if (reason && STARTING.includes(reason)) return undefined;
  if (reason && CANNOT_BE_CREATED.includes(reason)) {
    return { is: 'blocked', why: sentence(reason, `${name} cannot start`, quoted(message)) };
  }
  const crash = crashCause(subject, now);
  if (!crash && reason) return { is: 'blocked', why: sentence(reason, `${name} cannot start`) };
  if (crash || !status.state?.running || status.ready) return crash;
  if (!isService) return { is: 'starting', why: `${name} has not finished` };
  const probe = status.started === false ? 'Startup' : 'Readiness';
  const failure = probeFailure(subject, probe);
  return failure
    ? { is: 'blocked', why: sentence('Unhealthy', `${name} is not ready`, failure) }
    : { is: 'starting', why: `${name} has not passed its ${probe.toLowerCase()} probe` };
}

function subjectsIn(pod: Pod, events: readonly ObjectEvent[]): Subject[] {
  const among = (specs: Container[] = [], statuses: ContainerStatus[] = [], policy?: string): Subject[] =>
    statuses.map((status) => {
      const spec = specs.find(({ name }) => name === status.name);
      return {
        pod,
        spec,
        status,
        isService: (spec?.restartPolicy ?? policy) === 'Always',
        name: `container ${status.name} of pod ${pod.metadata.name}`,
        events: events.filter(({ involvedObject }) => involvedObject?.fieldPath?.endsWith(`{${status.name}}`)),
      };
    });
  return [
    ...among(pod.spec?.initContainers, pod.status?.initContainerStatuses),
    ...among(pod.spec?.containers, pod.status?.containerStatuses, pod.spec?.restartPolicy),
  ];
}

/** From the most pressing to the least. */
const ORDER: readonly (PodCause['is'] | undefined)[] = [
  'image-missing',
  'crashing',
  'image-refused',
  'blocked',
  undefined,
  'starting',
];

export const urgencyOf = (cause: PodCause['is'] | undefined): number => ORDER.indexOf(cause);
export const byUrgency = (a: PodCause, b: PodCause): number => urgencyOf(a.is) - urgencyOf(b.is);

export const isPodReady = ({ status }: Pod): boolean =>
  status?.conditions?.some((each) => each.type === 'Ready' && each.status === 'True') ?? false;

/** Nothing comes back for a pod that is fine. Its `events` add what its status leaves out. */
export function causeOf(pod: Pod, events: readonly ObjectEvent[], now: number): PodCause | undefined {
  const { phase, reason, message = '', conditions } = pod.status ?? {};
  const name = `pod ${pod.metadata.name}`;
  if (phase === 'Succeeded') return undefined;
  if (phase === 'Failed' && reason) return { is: 'blocked', why: sentence(reason, `${name} failed`, quoted(message)) };
  const unplaced = conditions?.find(({ type, status }) => type === 'PodScheduled' && status === 'False');
  if (unplaced) {
    return { is: 'blocked', why: sentence(unplaced.reason, `${name} has no node`, quoted(unplaced.message ?? '')) };
  }
  const [cause] = subjectsIn(pod, events)
    .flatMap((subject) => containerCause(subject, now) ?? [])
    .sort(byUrgency);
  if (cause || isPodReady(pod)) return cause;
  const event = phase === 'Pending' ? latestEvent(events, ...CANNOT_BE_SET_UP) : undefined;
  if (event) return { is: 'blocked', why: sentence(event.reason, `${name} cannot start`, quoted(event.message ?? '')) };
  const unready = conditions?.find(({ type }) => type === 'Ready');
  const why =
    phase === 'Running'
      ? sentence(unready?.reason, `${name} is not ready`, quoted(unready?.message ?? ''))
      : `${name} is starting`;
  return { is: 'starting', why };
}
