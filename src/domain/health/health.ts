import { FIELD_MANAGER } from '../../resources/marks.js';
import { CRD } from '../manifest.js';
import { conditionIn, latestOf, objectSchema, type ParsedCondition, type ParsedObject, trueIn } from './object.js';

export type Health =
  | { readonly is: 'healthy' }
  | { readonly is: 'pending'; readonly why: string }
  /** `at` is when the evidence dates from, if the object can recover without being changed. */
  | { readonly is: 'failed'; readonly why: string; readonly at?: number };

/** What one of a manifest's `conditionRules` came to. */
export interface RuleResult {
  readonly type: string;
  readonly status: string;
  readonly message: string;
}

export const CLAIM = 'PersistentVolumeClaim';
/** How long a revision has to mend a failure that it found there. It is a Deployment's default progress deadline. */
export const MENDING_MS = 10 * 60_000;
const LONGEST_QUOTE = 300;

export const healthy: Health = { is: 'healthy' };
export const pending = (why: string): Health => ({ is: 'pending', why });
const failed = (why: string, at?: number): Health => ({ is: 'failed', why, ...(at && { at }) });
const UNSEEN = pending('its controller has not seen this version yet');

/** Another program's words, to stand inside a sentence. */
export const quoted = (text: string): string =>
  text.length > LONGEST_QUOTE ? `${text.slice(0, LONGEST_QUOTE)}…` : text.replace(/\.$/, '');

/** A sentence, followed by what the condition says. */
const citing = (sentence: string, condition: ParsedCondition | undefined): string =>
  [sentence, condition?.reason, quoted(condition?.message ?? '')].filter(Boolean).join(': ');

function pods(wanted: number, counts: { all: number; updated: number; available: number }, toUpdate = wanted): Health {
  if (counts.updated < toUpdate) return pending(`${counts.updated} of ${toUpdate} pods are updated`);
  // Until the surplus is gone, the pods that are available may be the old ones.
  const surplus = counts.all - wanted;
  if (surplus > 0) return pending(`${surplus} old or surplus ${surplus === 1 ? 'pod is' : 'pods are'} still running`);
  return counts.available < wanted ? pending(`${counts.available} of ${wanted} pods are available`) : healthy;
}

/** Whether the manifest pauses or suspends the object. Someone who does so on the cluster may keep a revision from running. */
function isAtRest({ metadata, spec }: ParsedObject): boolean {
  const field = spec.paused ? 'f:paused' : spec.suspend ? 'f:suspend' : undefined;
  if (!field) return false;
  const owners = metadata.managedFields?.filter(({ fieldsV1 }) => fieldsV1?.['f:spec']?.[field]);
  return owners?.some(({ manager }) => manager === FIELD_MANAGER) ?? true;
}

function replicated(object: ParsedObject, updated: number, wanted = object.spec.replicas ?? 1): Health {
  const { replicas: all, readyReplicas = Infinity, availableReplicas } = object.status;
  const refusal = trueIn(object, 'ReplicaFailure');
  if (refusal) return pending(citing('ReplicaFailure', refusal));
  return pods(wanted, { all, updated, available: Math.min(readyReplicas, availableReplicas) });
}

function deployment(object: ParsedObject): Health {
  const { spec, status } = object;
  if (isAtRest(object)) return replicated(object, status.replicas, status.replicas);
  const health = replicated(object, status.updatedReplicas);
  const progress = conditionIn(object, 'Progressing');
  if (progress?.reason === 'ProgressDeadlineExceeded') {
    const why = `it exceeded its progress deadline${health.is === 'healthy' ? '' : `: ${health.why}`}`;
    return failed(why, latestOf(progress.lastUpdateTime, progress.lastTransitionTime));
  }
  if (health.is !== 'healthy') return spec.paused ? pending(`it is paused: ${health.why}`) : health;
  const denial = [progress, conditionIn(object, 'Available')].find((each) => each?.status === 'False');
  return denial ? pending(citing(`it is not ${denial.type ?? ''}`, denial)) : healthy;
}

const replicaSet = (object: ParsedObject): Health => replicated(object, object.status.replicas);

/** Their controllers always state which generation they have seen. */
const WORKLOADS: Readonly<Record<string, (object: ParsedObject) => Health>> = {
  'Deployment.apps': deployment,
  'ReplicaSet.apps': replicaSet,
  ReplicationController: replicaSet,
  'DaemonSet.apps': ({ spec, status }) => {
    const { desiredNumberScheduled: wanted, updatedNumberScheduled: updated, numberReady = Infinity } = status;
    if (wanted === undefined) return UNSEEN;
    const counts = { all: wanted, updated, available: Math.min(numberReady, status.numberAvailable) };
    return pods(wanted, counts, spec.updateStrategy?.type === 'OnDelete' ? 0 : wanted);
  },
  'StatefulSet.apps': ({ spec, status }) => {
    const { replicas: wanted = 1, updateStrategy: strategy } = spec;
    const updated = Math.max(
      status.updatedReplicas,
      status.currentRevision === status.updateRevision ? status.currentReplicas : 0,
    );
    const available = spec.minReadySeconds ? status.availableReplicas : (status.readyReplicas ?? 0);
    const toUpdate = strategy?.type === 'OnDelete' ? 0 : wanted - (strategy?.rollingUpdate?.partition ?? 0);
    return pods(wanted, { all: status.replicas, updated, available }, toUpdate);
  },
};

const OTHERS: Readonly<Record<string, (object: ParsedObject) => Health>> = {
  'Job.batch': (object) => {
    const failure = trueIn(object, 'Failed');
    if (failure) return failed(citing('it failed', failure));
    if (trueIn(object, 'Complete') || isAtRest(object)) return healthy;
    const { failed: failures } = object.status;
    const state = object.spec.suspend ? 'it is suspended' : 'it has not completed';
    return pending(failures > 0 ? `${state}, and ${failures} of its pods failed` : state);
  },
  Pod: (object) => {
    if (object.status.phase === 'Failed') return failed('it failed');
    return object.status.phase === 'Succeeded' || trueIn(object, 'Ready') ? healthy : pending('it is not ready');
  },
  [CLAIM]: ({ status: { phase } }) => {
    if (phase === 'Lost') return failed('its volume is lost');
    return phase === 'Bound' ? healthy : pending('it is Pending');
  },
  [CRD]: (object) => {
    const names = conditionIn(object, 'NamesAccepted');
    if (names?.status === 'False') return failed(citing('its names are not accepted', names));
    return trueIn(object, 'Established') ? healthy : pending('it is not established');
  },
  'APIService.apiregistration.k8s.io': (object) =>
    trueIn(object, 'Available') ? healthy : pending(citing('it is not Available', conditionIn(object, 'Available'))),
};

/** Kinds whose controller always states `Ready`, so that one without it has not been reconciled yet. */
const ALWAYS_REPORT_READY = ['Seaweed', 'Bucket', 'S3Identity', 'S3Credentials', 'S3Policy', 'S3PolicyBinding'].map(
  (kind) => `${kind}.seaweed.seaweedfs.com`,
);

/** By the conventions of kstatus. */
function byConditions(groupKind: string, object: ParsedObject): Health {
  const { generation = 0, managedFields = [] } = object.metadata;
  const [stalled, reconciling] = [trueIn(object, 'Stalled'), trueIn(object, 'Reconciling')];
  const ready = conditionIn(object, 'Ready');
  const decisive = stalled ?? reconciling ?? ready;
  if (!decisive) return ALWAYS_REPORT_READY.includes(groupKind) ? UNSEEN : healthy;
  if ((decisive.observedGeneration ?? generation) < generation) return UNSEEN;
  if (stalled) {
    // A condition that stays True keeps its time, however often its controller has looked again since.
    const reportedAt = managedFields.filter(({ subresource }) => subresource === 'status').map(({ time }) => time);
    return failed(citing('it is Stalled', stalled), latestOf(stalled.lastTransitionTime, ...reportedAt));
  }
  if (reconciling) return pending(citing('it is Reconciling', reconciling));
  return ready?.status === 'True' ? healthy : pending(citing('it is not Ready', ready));
}

/** Conditions that are bad when they are True. Any other has to be True. */
const ABNORMAL = new Map<string, 'failed' | 'pending'>([
  ['Stalled', 'failed'],
  ['Failed', 'failed'],
  ['Degraded', 'pending'],
  ['Progressing', 'pending'],
  ['Reconciling', 'pending'],
]);

function byRule({ type, status, message }: RuleResult): Health {
  const is = ABNORMAL.get(type);
  const why = (verb: string): string =>
    [`by its conditionRules it ${verb} ${type}`, quoted(message)].filter(Boolean).join(': ');
  if (is) return status === 'True' ? { is, why: why('is') } : healthy;
  return status === 'True' ? healthy : pending(why('is not'));
}

export function worstOf(healths: readonly Health[]): Health {
  return healths.find(({ is }) => is === 'failed') ?? healths.find(({ is }) => is === 'pending') ?? healthy;
}

/**
 * The health of an object at its current generation: status left from an earlier one counts for nothing. A rule for
 * `Available` takes the place of the rules for its kind, and any other rule adds to them.
 */
export function healthOf(groupKind: string, raw: unknown, rules: readonly RuleResult[] = []): Health {
  const object = objectSchema.parse(raw);
  const { generation = 0, deletionTimestamp } = object.metadata;
  if (deletionTimestamp) return pending('it is being deleted');
  const byKind = WORKLOADS[groupKind] ?? OTHERS[groupKind];
  // The controller of a suspended custom resource may never look at it.
  if (!byKind && isAtRest(object)) return worstOf(rules.map(byRule));
  if ((object.status.observedGeneration ?? (groupKind in WORKLOADS ? 0 : generation)) < generation) return UNSEEN;
  const isReplaced = rules.some(({ type }) => type === 'Available');
  const own = isReplaced ? healthy : (byKind?.(object) ?? byConditions(groupKind, object));
  return worstOf([own, ...rules.map(byRule)]);
}

/** A failure from before a revision was applied is not that revision's, until it has had time to mend it. */
export function sinceApplied(health: Health, appliedAt: number, now: number): Health {
  if (health.is !== 'failed' || health.at === undefined) return health;
  // Kubernetes rounds times down to the second.
  const isInherited = health.at + 1000 <= appliedAt && now < appliedAt + MENDING_MS;
  return isInherited ? pending(`it has yet to recover from before this revision: ${health.why}`) : health;
}

/** Whether a Job or Pod has run to its end, and succeeded. */
export function hasCompleted(raw: unknown): boolean {
  const object = objectSchema.parse(raw);
  return object.status.phase === 'Succeeded' || trueIn(object, 'Complete') !== undefined;
}
