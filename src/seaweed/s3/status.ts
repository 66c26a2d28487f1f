import { type Condition, examples, type Verdict, withVerdicts } from '../../index.js';
import { type Assessed, isDeleting, type Problem } from './assess.js';
import type { Referrer, Result, Results } from './contract.js';
import { fieldOf } from './references.js';
import type { CommonStatus } from './schema.js';

// What a pass comes to for each object. Condition types and reasons are the SeaweedFS operator's where it has them.

const [READY, REACHABLE, SUPPORTED] = ['Ready', 'ClusterReachable', 'Supported'];
const GRANT_CONDITIONS = {
  seaweedRef: { type: 'ReferenceGranted', status: 'False' },
  clusterRef: { type: 'ClusterRefForbidden', status: 'True' },
} as const;
/** These occur in healthy operation, so they cause no Event. */
const ROUTINE_REASONS = ['NoReadyFiler', 'FilerMigrating'];

/** How far a pass got. */
export type Reach =
  | { readonly is: 'reached'; readonly results: Results }
  /** `absent` means that there is no filer to wait for. */
  | { readonly is: 'unreachable' | 'absent'; readonly reason: string; readonly message: string };

export interface Warning {
  readonly reason: string;
  readonly message: string;
  readonly key?: string;
}

export type Settlement = { readonly warnings: readonly Warning[] } & (
  | { readonly is: 'release' }
  | {
      readonly is: 'report';
      readonly status: CommonStatus & { readonly accessKey?: undefined };
      /** No watch will report the change that it waits for. */
      readonly needsRetry: boolean;
    }
);

const SEVERITY = { done: 0, pending: 1, failed: 2 };

/** Two results for one object. The worse decides, and the first wins a tie. */
export function combined(first: Result, second: Result | undefined): Result {
  if (!second) return first;
  const revisitMs = Math.min(first.revisitMs ?? Infinity, second.revisitMs ?? Infinity);
  return {
    ...(SEVERITY[second.is] > SEVERITY[first.is] ? second : first),
    status: { ...first.status, ...second.status },
    conditions: [...(first.conditions ?? []), ...(second.conditions ?? [])],
    warnings: [...(first.warnings ?? []), ...(second.warnings ?? [])],
    ...(revisitMs < Infinity && { revisitMs }),
  };
}

const isDeniedDeletion = ({ is, object }: Referrer): boolean => is === 'denied' && isDeleting(object);

const released = (skipped?: string): Settlement => ({
  is: 'release',
  warnings: skipped ? [{ reason: 'CleanupSkipped', message: skipped }] : [],
});

/** Lets a deleted object go without the filer, where waiting would gain nothing. */
function releaseOf({ kind, referrer }: Assessed, reach: Reach): Settlement | undefined {
  if (referrer.is !== 'deleting' || reach.is === 'reached') return undefined;
  if (referrer.reclaimPolicy === 'Retain') return reach.is === 'absent' || kind.holdsData ? released() : undefined;
  const outcome = kind.holdsData
    ? 'its data stays on the claims'
    : 'it is removed from the filer only if a filer of that Seaweed starts again';
  return reach.is === 'absent' ? released(`${reach.message}, so ${outcome}`) : undefined;
}

/** A deleted object without its grant deletes no data, and waits only until its access has been withdrawn. */
function releaseOfDenied({ kind, referrer: { object } }: Assessed, reach: Reach): Settlement | undefined {
  if (kind.holdsData) {
    const isSkipped = fieldOf(object, 'reclaimPolicy') === 'Delete';
    return released(isSkipped ? 'No grant permits its reference to the Seaweed, so its data stays' : undefined);
  }
  const isPending = reach.is === 'reached' && (reach.results.get(object.metadata.uid)?.is ?? 'done') !== 'done';
  return isPending || reach.is === 'unreachable' ? undefined : released();
}

function conditionsOf({ kind, referrer, problem, unknownFields }: Assessed, reach: Reach, result: Result): Verdict[] {
  const { reason, message } = result.is === 'done' ? { reason: 'Reconciled', message: '' } : result;
  const conditions: Verdict[] = [{ type: READY, status: result.is === 'done' ? 'True' : 'False', reason, message }];
  // A denied object does not learn whether the Seaweed exists.
  if (referrer.is === 'denied' && problem) {
    conditions.push({ ...GRANT_CONDITIONS[kind.referenceField], reason: problem.reason, message: problem.message });
  } else if (reach.is === 'reached') {
    conditions.push({ type: REACHABLE, status: 'True', reason: 'Reachable', message: '' });
  } else conditions.push({ type: REACHABLE, status: 'False', reason: reach.reason, message: reach.message });
  if (unknownFields.length > 0) {
    const ignored = `Troupe does not act on ${examples(unknownFields, 20)}`;
    conditions.push({ type: SUPPORTED, status: 'False', reason: 'UnsupportedFields', message: ignored });
  }
  return [...conditions, ...(result.conditions ?? [])];
}

/** One for each problem that the status does not show yet. */
function warningsOf({ referrer }: Assessed, conditions: readonly Condition[]): Warning[] {
  const before = referrer.object.status?.conditions ?? [];
  return (
    conditions
      .filter(({ type, status }) => status === 'False' && (type === READY || type === SUPPORTED))
      .filter(({ reason }) => !ROUTINE_REASONS.includes(reason))
      .filter(({ type, message }) => !before.some((each) => each.type === type && each.message === message))
      // The time tells a problem that has come back from the one before.
      .map(({ reason, message, lastTransitionTime }) => ({ reason, message, key: `${lastTransitionTime} ${message}` }))
  );
}

function problemOf({ kind, referrer, problem }: Assessed, reach: Reach): Problem {
  if (isDeniedDeletion(referrer)) {
    return { is: 'pending', reason: 'Revoking', message: 'The filer and the gateways have yet to withdraw its access' };
  }
  if (problem) return problem;
  const failure = referrer.is === 'live' && kind.failureOf?.(referrer.spec);
  if (failure) return { is: 'failed', ...failure };
  if (reach.is !== 'reached') return { is: 'pending', reason: reach.reason, message: reach.message };
  return { is: 'failed', reason: 'ReconcileFailed', message: 'Troupe came to no result for this object' };
}

export function settlementOf(assessed: Assessed, reach: Reach, now: Date): Settlement {
  const { kind, referrer, problem } = assessed;
  const { metadata, status } = referrer.object;
  const release = isDeniedDeletion(referrer) ? releaseOfDenied(assessed, reach) : releaseOf(assessed, reach);
  if (release) return release;
  const reconciled = reach.is === 'reached' && !problem ? reach.results.get(metadata.uid) : undefined;
  const result: Result = reconciled ?? problemOf(assessed, reach);
  const warnings = result.warnings ?? [];
  if (referrer.is === 'deleting' && result.is === 'done') return { is: 'release', warnings };

  const observedGeneration = metadata.generation;
  const verdicts = conditionsOf(assessed, reach, result).map((each) => ({ ...each, observedGeneration }));
  const settled = [REACHABLE, SUPPORTED, GRANT_CONDITIONS[kind.referenceField].type];
  if (reconciled) settled.push(...(kind.conditionTypes ?? []));
  const kept = status?.conditions?.filter(
    ({ type }) => !settled.includes(type) || verdicts.some((each) => each.type === type),
  );
  const conditions = withVerdicts(kept, verdicts, now);
  const phase = { done: 'Ready', pending: 'Pending', failed: 'Failed' }[result.is];
  return {
    is: 'report',
    status: {
      ...result.status,
      // The SeaweedFS operator shows the access key here. Until the key is taken over, nothing else may record it.
      ...(result.is === 'done' && { accessKey: undefined }),
      observedGeneration,
      phase: isDeleting(referrer.object) ? 'Terminating' : phase,
      conditions,
    },
    warnings: [...warningsOf(assessed, conditions), ...warnings],
    needsRetry: isDeniedDeletion(referrer) || (reconciled !== undefined && reconciled.is !== 'done'),
  };
}
