import type { Verdict } from '../../../index.js';
import { FilerRefusal } from '../../filer/errors.js';
import type { Result } from '../contract.js';
import { RulesUnreadable } from './rules.js';
import { type Bucket, Buckets, type BucketSpec, type BucketStatus, quotaBytesOf } from './schema.js';
import { limitOf, type Problem, type Settings } from './settings.js';

/** How soon a quota is checked again, and so about how long a full bucket still takes writes. */
const QUOTA_INTERVAL_MS = 15_000;

export type BucketResult = Result<BucketStatus>;

/** Whether a bucket is over its limit. */
export type QuotaState = { readonly is: 'within' | 'exceeded' } | { readonly is: 'unknown'; readonly message: string };

/** What is known of a bucket that matches its spec. */
export interface Observed {
  readonly name: string;
  readonly settings: Settings;
  readonly quota: QuotaState;
  readonly usage: BucketStatus['usage'];
  readonly isOwnerMissing: boolean;
}

export const verdict = (type: string, status: Verdict['status'], reason: string, message = ''): Verdict => ({
  type,
  status,
  reason,
  message,
});

/** Besides telling users, its presence tells a status that Troupe wrote from one that the SeaweedFS operator left. */
const OWNED = verdict('Owned', 'True', 'Marked', "The bucket's entry in the filer names this Bucket");

/** The Bucket's own conditions as they are, with these in the place of those of the same type. */
export function conditionsOf({ status }: Bucket, ...newer: Verdict[]): Verdict[] {
  const isKept = ({ type }: Pick<Verdict, 'type'>): boolean =>
    Boolean(Buckets.conditionTypes?.includes(type)) && !newer.some((each) => each.type === type);
  const kept = (status?.conditions ?? []).filter(isKept);
  return [
    ...kept.map((each) => verdict(each.type, each.status as Verdict['status'], each.reason, each.message)),
    ...newer,
  ];
}

/** An error that concerns one bucket, as a problem. Any other is thrown again. */
export function problemOf(reason: string, error: unknown): Problem {
  if (error instanceof FilerRefusal || error instanceof RulesUnreadable) return { reason, message: error.message };
  throw error;
}

/** Nothing new is known of the bucket. */
export const failed = (object: Bucket, problem: Problem): BucketResult => ({
  is: 'failed',
  ...problem,
  conditions: conditionsOf(object),
});

/** The bucket is this Bucket's, and lacks a setting. */
export const unfinished = (object: Bucket, name: string, problem: Problem): BucketResult => ({
  is: 'failed',
  ...problem,
  status: { bucketName: name },
  conditions: conditionsOf(object, OWNED).filter(({ type }) => type !== 'BucketAlreadyExists'),
});

export const refused = (message: string): BucketResult => ({
  is: 'failed',
  reason: 'BucketAlreadyExists',
  message,
  status: {
    ...{ bucketName: undefined, versioning: undefined, objectLockEnabled: undefined },
    ...{ quota: undefined, ownerIdentity: undefined, usage: undefined },
  },
  conditions: [verdict('BucketAlreadyExists', 'True', 'AlreadyExists', message)],
});

function quotaConditionsOf(spec: BucketSpec, { status }: Bucket, quota: QuotaState): Verdict[] {
  const type = 'QuotaEnforced';
  if (!spec.quota) {
    return status?.conditions?.some((each) => each.type === type) ? [verdict(type, 'False', 'Removed')] : [];
  }
  if (limitOf(spec) === 0) return [verdict(type, 'False', 'Reconciled')];
  if (quota.is === 'unknown') return [verdict(type, 'Unknown', 'UsageUnknown', quota.message)];
  if (quota.is === 'within') return [verdict(type, 'True', 'Reconciled')];
  return [
    verdict(type, 'True', 'QuotaExceeded', 'The bucket is over its quota, and is read-only until it is below it'),
  ];
}

function* warningsOf(
  spec: BucketSpec,
  { versioning, objectLock }: Settings,
  conditions: readonly Verdict[],
): Iterable<Problem> {
  for (const { reason, message } of conditions) if (message) yield { reason, message };
  if ((spec.versioning || 'Off') === 'Off' && versioning !== 'Off') {
    const message = `spec.versioning is Off, but the bucket's versioning is ${versioning} and cannot be turned off`;
    yield { reason: 'VersioningKept', message };
  }
  if (spec.placement?.ttl && objectLock) {
    yield { reason: 'TTLOverridesLock', message: 'spec.placement.ttl deletes objects even while they are locked' };
  }
  if (spec.placement?.worm) {
    const message =
      "weed applies spec.placement.worm to mounts and the filer's HTTP API. S3 clients need spec.objectLock";
    yield { reason: 'WormNotForS3', message };
  }
}

export function reconciled(spec: BucketSpec, object: Bucket, observed: Observed): BucketResult {
  const { name, settings, quota, usage, isOwnerMissing } = observed;
  const isLimited = limitOf(spec) > 0;
  const missing = `The filer has no identity named ${spec.owner ?? ''}. One that is only in a gateway's configSecret works too`;
  const quotaConditions = quotaConditionsOf(spec, object, quota);
  return {
    is: 'done',
    status: {
      bucketName: name,
      versioning: settings.versioning,
      objectLockEnabled: settings.objectLock,
      ownerIdentity: settings.owner,
      quota: spec.quota && { sizeBytes: quotaBytesOf(spec.quota.size), enforced: isLimited && quota.is !== 'unknown' },
      usage,
    },
    conditions: [
      OWNED,
      verdict('ObjectLockEnabled', settings.objectLock ? 'True' : 'False', 'Reconciled'),
      ...quotaConditions,
      ...(isOwnerMissing ? [verdict('OwnerMissing', 'True', 'IdentityNotFound', missing)] : []),
    ],
    warnings: [...warningsOf(spec, settings, quotaConditions)],
    ...(isLimited && { revisitMs: QUOTA_INTERVAL_MS }),
  };
}
