import type { BucketResults, Pass } from '../contract.js';
import type { BucketReferrer } from './ownership.js';
import { provision } from './provision.js';
import { releaseBucket } from './release.js';
import { removeBucket } from './removal.js';
import { bucketNameOf } from './schema.js';
import type { BucketResult } from './status.js';
import { Store } from './store.js';

/** For all deletions of a pass together, because the revocation of a key waits for them. */
const DELETING_MS = 2000;

const deletesData = (each: BucketReferrer): boolean => each.is === 'deleting' && each.reclaimPolicy === 'Delete';

/** One Bucket at a time and oldest first, so that of two that ask for one name, the second finds the first one's mark. */
export async function reconcileBuckets(pass: Pass, referrers: readonly BucketReferrer[]): Promise<BucketResults> {
  const context = { pass, referrers, store: new Store(pass, await pass.client.filer.configuration()) };
  const [results, owned] = [new Map<string, BucketResult>(), new Map<string, string>()];
  const [held, deleted] = [new Set<string>(), new Set<string>()];
  const shareMs = DELETING_MS / referrers.filter(deletesData).length;
  for (const referrer of referrers) {
    const { object } = referrer;
    const { uid } = object.metadata;
    if (referrer.is === 'live') {
      const { is, result } = await provision(context, object, referrer.spec);
      results.set(uid, result);
      if (is === 'owned') owned.set(uid, bucketNameOf(referrer.spec, object));
      if (is === 'held') held.add(uid);
    } else if (deletesData(referrer)) {
      const { result, isDeleted } = await removeBucket(context, object, shareMs);
      results.set(uid, result);
      if (isDeleted) deleted.add(uid);
    } else if (referrer.is === 'deleting') {
      results.set(uid, await releaseBucket(context.store, object, referrer.spec));
    }
  }
  return { results, owned, held, deleted };
}
