import { z } from 'zod';
import { isSame } from '../../../index.js';
import { FilerUnreachable } from '../../filer/errors.js';
import { text } from '../../spec/fields.js';
import { type Layout, layoutOf } from './layout.js';
import { mayDelete, rivalOf } from './ownership.js';
import { findLock } from './retention.js';
import { type Bucket, bucketNameOf, Buckets, nameProblemIn } from './schema.js';
import { PAGE_SIZE } from './search.js';
import { sharingOf } from './sharing.js';
import { type BucketResult, conditionsOf, failed, problemOf, verdict } from './status.js';
import type { Context, Store } from './store.js';

const EMPTYING_MS = 10_000;
const CONTINUE_MS = 1000;

/** All that a deletion needs of a spec, so the rest may be invalid. */
const naming = z.object({ name: text, adoptExisting: z.boolean().optional() });

export interface Removal {
  readonly result: BucketResult;
  /** The bucket's objects are gone. */
  readonly isDeleted?: boolean;
}

const kept = (why: string): Removal => ({
  result: { is: 'done', warnings: [{ reason: 'BucketKept', message: `No bucket is deleted, because ${why}` }] },
});

const waiting = (object: Bucket, message: string, revisitMs?: number): Removal => ({
  result: {
    is: 'pending',
    reason: 'Deleting',
    message,
    conditions: conditionsOf(object),
    ...(revisitMs && { revisitMs }),
  },
});

function blocked(object: Bucket): Removal {
  const reason = 'RetentionActive';
  const message =
    'The bucket has objects under retention or a legal hold. To delete only the Bucket, set spec.reclaimPolicy to Retain';
  const conditions = conditionsOf(object, verdict('DeleteBlockedByRetention', 'True', reason, message));
  return { result: { is: 'pending', reason, message, conditions } };
}

/** Deletes the objects one by one, which leaves the collection alone. Says whether all are gone. */
async function empty({ filer }: Store, { path }: Layout): Promise<boolean> {
  const deadline = performance.now() + EMPTYING_MS;
  for (;;) {
    const entries = await filer.list(path, { limit: PAGE_SIZE });
    if (entries.length === 0) return true;
    for (const { name } of entries) {
      if (performance.now() > deadline) return false;
      await filer.remove(path, name, { recursive: true });
    }
  }
}

async function drop(store: Store, { name, folder, collection }: Layout): Promise<void> {
  if (collection !== name) await store.filer.deleteCollection(collection);
  await store.filer.remove(folder, name, { recursive: true });
}

/** Deletes the bucket of a Bucket that is being deleted with `reclaimPolicy: Delete`, if nothing speaks against it. */
async function removeIfOwned({ pass, store, referrers }: Context, object: Bucket): Promise<Removal> {
  const { data: spec } = naming.safeParse(object.spec);
  const recorded = object.status?.bucketName;
  if (!spec || (recorded && recorded !== bucketNameOf(spec, object))) return kept('spec.name has changed');
  const layout = layoutOf(bucketNameOf(spec, object), store.configuration);
  const { name, folder, prefix } = layout;
  // A name that no bucket can have must not be looked up: it may be a path.
  if (nameProblemIn(name)) return { result: { is: 'done' } };

  const entry = await store.filer.lookUp(folder, name);
  const request = { object, name, adoptExisting: spec.adoptExisting ?? false, entry };
  if (!entry) {
    const wasOwned = recorded === name && !rivalOf(request, referrers, undefined);
    if (wasOwned) await store.place(prefix, {});
    return { result: { is: 'done' }, isDeleted: wasOwned };
  }
  if (!mayDelete(request, referrers)) return kept(`this Bucket did not create or adopt ${name}`);

  const lock = await findLock(pass, object.metadata.uid, layout, entry);
  if (lock === 'found') return blocked(object);
  if (lock === 'unfinished') {
    // Whether it is blocked changes only with a finished search, so that a bucket which stays locked gets no new status.
    const wasBlocked = conditionsOf(object).some(({ type }) => type === 'DeleteBlockedByRetention');
    return wasBlocked
      ? blocked(object)
      : waiting(object, "The bucket's objects are being checked for locks", CONTINUE_MS);
  }
  const sharing = await sharingOf(store, layout, entry);

  // The cache may be behind, and the searches take time in which the user may have changed their mind.
  const current = await pass.api.get(Buckets, object.metadata);
  if (current?.metadata.uid !== object.metadata.uid || !isSame(current.spec, object.spec)) {
    return waiting(object, 'The Bucket has just changed');
  }
  if (!isSame(await store.filer.lookUp(folder, name), entry)) return waiting(object, 'The bucket has just changed');

  // First, so that a TTL is never left behind for the next bucket of this name.
  await store.place(prefix, {});
  if (!sharing) {
    await drop(store, layout);
    return { result: { is: 'done' }, isDeleted: true };
  }
  if (!(await empty(store, layout))) return waiting(object, "The bucket's objects are being deleted", CONTINUE_MS);
  const message = `The objects of ${name} are deleted. The empty bucket stays, because weed would delete its collection with it, and ${sharing}`;
  return { result: { is: 'done', warnings: [{ reason: 'CollectionKept', message }] }, isDeleted: true };
}

export async function removeBucket(context: Context, object: Bucket): Promise<Removal> {
  try {
    return await removeIfOwned(context, object);
  } catch (error) {
    // It may be only the masters that do not answer, which must not hold up the other objects.
    if (error instanceof FilerUnreachable) return waiting(object, error.message);
    return { result: failed(object, problemOf('DeleteFailed', error)) };
  }
}
