import { ApiError } from '../../index.js';
import { FilerUnreachable } from '../filer/errors.js';
import type { Assessed, Problem } from './assess.js';
import { reconcileBuckets } from './bucket/reconcile.js';
import { Buckets } from './bucket/schema.js';
import type { BucketResults, IamResults, Pass, Referrer, Result } from './contract.js';
import { reconcileIam } from './iam/reconcile.js';
import { S3Credentials, S3Identities, S3Policies, S3PolicyBindings } from './iam/schema.js';
import type { S3Kind } from './schema.js';
import { combined } from './status.js';

const uidOf = ({ object }: Referrer): string => object.metadata.uid;

function referrersOf<Spec, Status>(kind: S3Kind<Spec, Status>, all: readonly Assessed[]): Referrer<Spec, Status>[] {
  // Each was read and validated with the schemas of its kind.
  return all.filter((each) => each.kind.kind === kind.kind).map(({ referrer }) => referrer as Referrer<Spec, Status>);
}

/** Turns an error that ended a reconciler into the result of all its objects. */
function failuresOf(error: unknown, referrers: readonly Referrer[], { log }: Pass): Map<string, Problem> {
  const isLostRace = error instanceof ApiError && error.routine;
  if (error instanceof FilerUnreachable || isLostRace || !(error instanceof Error) || referrers.length === 0) {
    throw error;
  }
  log.warn({ cause: error.message }, 'cannot reconcile S3 objects');
  const failure: Problem = { is: 'failed', reason: 'ReconcileFailed', message: error.message };
  return new Map(referrers.map((referrer) => [uidOf(referrer), failure]));
}

/** Reconciles the buckets, and then IAM. A failure of the buckets does not keep a key from being revoked. */
export async function runReconcilers(pass: Pass, all: readonly Assessed[]): Promise<IamResults> {
  const buckets = referrersOf(Buckets, all);
  const nothing: BucketResults = { results: new Map(), owned: new Map(), held: new Set(), deleted: new Set() };
  const ofBuckets =
    buckets.length === 0
      ? nothing
      : await reconcileBuckets(pass, buckets).catch((error: unknown): BucketResults => {
          const results = failuresOf(error, buckets, pass);
          return { ...nothing, results, held: new Set(results.keys()) };
        });

  const ofIam = await reconcileIam(pass, {
    identities: referrersOf(S3Identities, all),
    credentials: referrersOf(S3Credentials, all),
    policies: referrersOf(S3Policies, all),
    bindings: referrersOf(S3PolicyBindings, all),
    buckets: buckets.map((bucket) =>
      bucket.is !== 'denied' && ofBuckets.held.has(uidOf(bucket)) ? { is: 'held', object: bucket.object } : bucket,
    ),
    owned: ofBuckets.owned,
    deleted: ofBuckets.deleted,
  }).catch((error: unknown): IamResults => {
    const referrers = all.map(({ referrer }) => referrer);
    return { results: failuresOf(error, referrers, pass), isUnfinished: true };
  });

  const results = new Map<string, Result>(ofIam.results);
  for (const [uid, result] of ofBuckets.results) results.set(uid, combined(result, ofIam.results.get(uid)));
  return { ...ofIam, results };
}
