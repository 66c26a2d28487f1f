import { keyOf, type Ref } from '../../../index.js';
import type { Entry } from '../../filer/client.js';
import type { ReferrerOf } from '../contract.js';
import { markOf } from './mark.js';
import { type Bucket, bucketNameOf, type Buckets } from './schema.js';

const TABLE_BUCKET = 's3tables.tableBucket';

export type BucketReferrer = ReferrerOf<typeof Buckets>;

/** A Bucket, and what the filer has under the name that it asks for. */
export interface Request {
  readonly object: Bucket;
  readonly name: string;
  readonly adoptExisting: boolean;
  readonly reclaimPolicy?: string | undefined;
  readonly entry: Entry | undefined;
}

export type Claim =
  { readonly is: 'missing' | 'owned' | 'adopted' } | { readonly is: 'refused'; readonly message: string };

/** Whether the SeaweedFS operator has left this bucket to this Bucket. It marks nothing, so its status is the record. */
export function isInherited({ object: { metadata, status }, name, adoptExisting, entry }: Request): boolean {
  const conditions = status?.conditions ?? [];
  if (!entry || markOf(entry) || status?.bucketName !== name) return false;
  // Troupe has marked the bucket before, so an entry without a mark is someone else's.
  if (conditions.some(({ type }) => type === 'Owned')) return false;
  // A later edit may have changed `clusterRef`, and a bucket that is older than its Bucket was not created by it.
  const reconciled = conditions.find(({ type }) => type === 'ObjectLockEnabled')?.observedGeneration;
  const isEdited = reconciled !== undefined && reconciled !== metadata.generation;
  return !isEdited || adoptExisting || entry.createdAt * 1000 >= Date.parse(metadata.creationTimestamp ?? '');
}

/**
 * Another Bucket that has the bucket. `marked` is the Bucket that the mark names, if there still is one.
 * `referrers` are the Buckets of this Seaweed.
 */
export function rivalOf(
  { object, name, entry }: Request,
  referrers: readonly BucketReferrer[],
  marked: Bucket | undefined,
): Ref | undefined {
  const mark = markOf(entry);
  if (!mark) {
    // A Bucket without a grant keeps its data, but reserves no name.
    const others = referrers.filter((each) => each.object !== object && (entry !== undefined || each.is !== 'denied'));
    return others.find((each) => each.object.status?.bucketName === name)?.object.metadata;
  }
  if (keyOf(mark) === keyOf(object.metadata)) return undefined;
  if (marked?.metadata.uid === mark.uid) return mark;
  // It was restored or applied again, and has yet to renew its mark.
  const successor = referrers.find((each) => keyOf(each.object.metadata) === keyOf(mark));
  const wantsAnother = successor?.is === 'live' && bucketNameOf(successor.spec, successor.object) !== name;
  return successor && !wantsAnother ? mark : undefined;
}

export function claimOf(request: Request, rival: Ref | undefined): Claim {
  const { object, name, adoptExisting, reclaimPolicy, entry } = request;
  const refused = (message: string): Claim => ({ is: 'refused', message });
  const mark = markOf(entry);
  if (entry && (!entry.isDirectory || TABLE_BUCKET in entry.extended)) {
    return refused(`the name ${name} is taken by a ${entry.isDirectory ? 'table bucket' : 'file'}`);
  }
  if (mark && keyOf(mark) === keyOf(object.metadata)) {
    const endangersData =
      mark.uid !== object.metadata.uid && reclaimPolicy === 'Delete' && mark.reclaimPolicy !== 'Delete';
    if (!endangersData) return { is: 'owned' };
    if (adoptExisting) return { is: 'adopted' };
    return refused(
      `the bucket ${name} was retained by an earlier Bucket of this name. Set spec.adoptExisting to adopt it with reclaimPolicy: Delete`,
    );
  }
  if (isInherited(request)) return { is: 'owned' };
  if (!entry && (!rival || object.status?.bucketName === name)) return { is: 'missing' };
  if (rival) return refused(`the bucket ${name} belongs to the Bucket ${keyOf(rival)}`);
  if (adoptExisting) return { is: 'adopted' };
  return refused(`the bucket ${name} exists, and this Bucket did not create it. Set spec.adoptExisting to adopt it`);
}

/** Stricter than a claim: this very object must have created or adopted the bucket, and no other may have it too. */
export function mayDelete(request: Request, referrers: readonly BucketReferrer[]): boolean {
  const mark = markOf(request.entry);
  if (mark) return mark.uid === request.object.metadata.uid;
  return isInherited(request) && !rivalOf(request, referrers, undefined);
}
