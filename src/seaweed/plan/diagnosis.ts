import { examples, type ObjectEvent, podCauseOf, type Stored, worstPodAmong } from '../../index.js';
import type { Pod } from '../kinds.js';
import type { Turn } from './order.js';
import type { DesiredState } from './plan.js';
import { currentPodsOf, isUnfinished, manualStrategyOf, type Workload } from './workload.js';

// Says how an upgrade is getting on, and which pod keeps a Seaweed from being ready. What a container has printed is
// never quoted, because weed prints the lines of a config that it cannot use.

/** Every pod fails its first probes, so they are reported as a fault only after this long. */
const START_MS = 120_000;
/** The scheduler's words while a new pod's claim is being provisioned. */
const UNBOUND_CLAIM = 'unbound immediate PersistentVolumeClaims';

export interface Diagnosis {
  readonly reason: 'NotReady' | 'UpgradeWaiting' | 'UpgradeStalled';
  readonly sentences: readonly string[];
}

/** The workload that everything else waits for. */
function focusOf(turns: readonly Turn[]): Workload | undefined {
  const first = turns.find(isUnfinished);
  if (first?.wait?.is === 'unhealthy') return first.wait.on;
  return first && !first.wait ? first : turns.find(({ live, isHealthy }) => live && !isHealthy);
}

function suspectIn(workload: Workload, { trials, now }: DesiredState): Pod | undefined {
  const trial = trials.get(workload.child.name);
  // Until the workload's controller has acted on a new template, its pods say nothing about that.
  const candidates = workload.isPending ? [] : [trial?.pods ?? [], currentPodsOf(workload), workload.pods];
  const unchanged = workload.isPending && !workload.isRolling && !workload.isHealthy ? [workload.pods] : [];
  return [...candidates, ...unchanged].flatMap((pods) => worstPodAmong(pods, now)?.pod ?? [])[0];
}

/** The object whose Events may say more: a pod that is not ready, or a workload that lacks one. */
export function subjectOf(desired: DesiredState): Stored | undefined {
  const workload = focusOf(desired.turns);
  if (!workload) return undefined;
  const lacksPods = workload.pods.length < (workload.live?.spec?.replicas ?? 0);
  return suspectIn(workload, desired) ?? (lacksPods ? workload.live : undefined);
}

interface Cause {
  readonly why: string;
  readonly isFault: boolean;
}

function causeIn(workload: Workload, desired: DesiredState, events: readonly ObjectEvent[]): Cause | undefined {
  const pod = suspectIn(workload, desired);
  if (!pod) {
    const refusal =
      events.findLast(({ reason }) => reason === 'FailedCreate') ??
      workload.live?.status?.conditions?.find(({ type }) => type === 'ReplicaFailure');
    return refusal && { why: `${workload.child.name} cannot make a pod: ${refusal.message ?? ''}`, isFault: true };
  }
  const isOverdue = desired.now - Date.parse(pod.metadata.creationTimestamp ?? '') > START_MS;
  const cause = podCauseOf(
    pod,
    isOverdue ? events : events.filter(({ reason }) => reason !== 'Unhealthy'),
    desired.now,
  );
  if (!cause) return undefined;
  const isUsual = cause.is === 'starting' || cause.why.includes(UNBOUND_CLAIM);
  return { why: cause.why, isFault: isOverdue || !isUsual };
}

const capitalised = (text: string): string => text.replace(/^pod |^container /, (word) => `The ${word}`);

function progressOf(first: Turn, { trials, turns }: DesiredState): string[] {
  const { name } = first.child;
  const queued = turns.filter((turn) => turn !== first && turn.wait).map(({ child }) => child.name);
  const kept = trials.has(name) ? first.pods.map(({ metadata }) => metadata.name) : [];
  return [
    ...(kept.length > 0 ? [`A Job tries the new image before it replaces ${examples(kept)}`] : []),
    ...(queued.length > 0 ? [`Waiting for their turn: ${examples(queued)}`] : []),
  ];
}

/** `events` are those of `subjectOf(desired)`. */
export function diagnosisOf(desired: DesiredState, events: readonly ObjectEvent[]): Diagnosis {
  const focus = focusOf(desired.turns);
  const cause = focus && causeIn(focus, desired, events);
  const first = desired.turns.find(isUnfinished);
  if (!first) {
    const refusals = desired.turns.flatMap(({ child, wait }) =>
      wait?.is === 'refused' ? `${child.name} is not started, because ${wait.why}` : [],
    );
    return { reason: 'NotReady', sentences: [...refusals, ...(cause?.isFault ? [capitalised(cause.why)] : [])] };
  }

  const { name } = first.child;
  const report = (reason: Diagnosis['reason'], state: string, why?: string): Diagnosis => ({
    reason,
    sentences: [`The upgrade of ${name} ${state}${why ? `: ${why}` : ''}`, ...progressOf(first, desired)],
  });
  if (first.wait) return report('UpgradeWaiting', `waits, because ${first.wait.why}`, cause?.why);
  if (cause?.isFault) return report('UpgradeStalled', 'has stopped', cause.why);
  const strategy = manualStrategyOf(first.live);
  if (strategy) return report('UpgradeWaiting', `waits for its pods to be replaced by hand: it has ${strategy}`);
  return report('NotReady', 'is in progress', cause?.why);
}
