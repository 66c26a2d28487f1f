import { z } from 'zod';
import { isSame } from '../../../index.js';
import type { Entry } from '../../filer/client.js';
import { FilerUnreachable } from '../../filer/errors.js';
import { text } from '../../spec/fields.js';
import { empty } from './emptying.js';
import { type Layout, layoutOf } from './layout.js';
import { mayDelete, rivalOf } from './ownership.js';
import { isLocked, mayHaveLocks } from './retention.js';
import { type Bucket, bucketNameOf, Buckets, nameProblemIn } from './schema.js';
import { Search } from './search.js';
import { SharingCheck } from './sharing.js';
import { type BucketResult, conditionsOf, failed, problemOf, verdict } from './status.js';
import type { Context } from './store.js';

const CONTINUE_MS = 1000;
const LONGEST_PAUSE_MS = 120_000;
const BLOCKED = 'DeleteBlockedByRetention';

/** All that a deletion needs of a spec, so the rest may be invalid. */
const naming = z.object({ name: text, adoptExisting: z.boolean().optional() });

export interface Removal {
  readonly result: BucketResult;
  /** The bucket's objects are gone. */
  readonly isDeleted?: boolean;
}

/** A bucket that its Bucket may delete. */
interface Target {
  readonly object: Bucket;
  readonly layout: Layout;
  readonly entry: Entry;
}

/** How far the deletion of a large bucket has come. One that is forgotten starts again. */
interface Progress {
  readonly locks: Search;
  readonly sharing: SharingCheck;
}

/** By the uid of the Bucket. */
const paused = new Map<string, { readonly progress: Progress; readonly at: number }>();

function takeProgress(uid: string, layout: Layout): Progress {
  for (const [each, { at }] of paused) if (performance.now() - at > LONGEST_PAUSE_MS) paused.delete(each);
  const progress = paused.get(uid)?.progress;
  paused.delete(uid);
  return progress ?? { locks: new Search(layout.path), sharing: new SharingCheck(layout) };
}

const kept = (why: string): Removal => ({
  result: { is: 'done', warnings: [{ reason: 'BucketKept', message: `No bucket is deleted, because ${why}` }] },
});

const waiting = (object: Bucket, message: string, revisitMs?: number): Removal => ({
  result: {
    is: 'pending',
    reason: 'Deleting',
    message,
    conditions: conditionsOf(object).filter(({ type }) => type !== BLOCKED),
    ...(revisitMs && { revisitMs }),
  },
});

function blocked(object: Bucket): Removal {
  const reason = 'RetentionActive';
  const message =
    'The bucket has objects under retention or a legal hold. To delete only the Bucket, set spec.reclaimPolicy to Retain';
  const conditions = conditionsOf(object, verdict(BLOCKED, 'True', reason, message));
  return { result: { is: 'pending', reason, message, conditions } };
}

/** The cache may be behind, and each step takes time in which the user may have changed their mind. */
async function hasChanged({ pass, store }: Context, { object, layout, entry }: Target): Promise<boolean> {
  const current = await pass.api.get(Buckets, object.metadata);
  if (current?.metadata.uid !== object.metadata.uid || !isSame(current.spec, object.spec)) return true;
  return !isSame(await store.filer.lookUp(layout.folder, layout.name), entry);
}

/** Looks for locks, deletes the objects, looks for others' files, and deletes the bucket with its collection. */
async function proceed(context: Context, target: Target, deadline: number): Promise<Removal> {
  const { object, layout, entry } = target;
  const { pass, store } = context;
  const { filer } = store;
  const { name, folder, path, prefix, collection } = layout;
  const progress = takeProgress(object.metadata.uid, layout);
  const pausing = (removal: Removal): Removal => {
    paused.set(object.metadata.uid, { progress, at: performance.now() });
    return removal;
  };
  const unfinished = (message: string): Removal => pausing(waiting(object, message, CONTINUE_MS));
  const changed = (): Removal => unfinished('The Bucket or its bucket has just changed');
  const isLockedNow = (file: Entry): boolean => isLocked(file, pass.now);

  const lock = mayHaveLocks(entry) ? await progress.locks.find(filer, isLockedNow, deadline) : 'none';
  if (lock === 'found') return pausing(blocked(object));
  if (lock === 'unfinished') return unfinished("The bucket's objects are being checked for locks");

  if (await hasChanged(context, target)) return changed();
  // First, so that a TTL is never left behind for the next bucket of this name.
  await store.place(prefix, {});
  const emptied = await empty({ filer, isLocked: isLockedNow, deadline }, path);
  if (emptied === 'locked') return blocked(object);
  if (emptied === 'unfinished') return unfinished("The bucket's objects are being deleted");

  const sharing = await progress.sharing.run(context, entry, deadline);
  if (sharing.is === 'shared') {
    const message = `The objects of ${name} are deleted. The empty bucket stays, because weed would delete its collection with it, and ${sharing.cause}`;
    return { result: { is: 'done', warnings: [{ reason: 'CollectionKept', message }] }, isDeleted: true };
  }
  if (sharing.is === 'unfinished') {
    return unfinished(
      "The objects are deleted. The filer is being searched for others' files in the bucket's collection",
    );
  }

  if (await hasChanged(context, target)) return changed();
  if (collection !== name) await filer.deleteCollection(collection);
  await filer.remove(folder, name, { recursive: true });
  return { result: { is: 'done' }, isDeleted: true };
}

/** Deletes the bucket of a Bucket that is being deleted with `reclaimPolicy: Delete`, if nothing speaks against it. */
async function removeIfOwned(context: Context, object: Bucket, deadline: number): Promise<Removal> {
  const { store, referrers } = context;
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
  return proceed(context, { object, layout, entry }, deadline);
}

/** Takes about `limitMs`. What is left then is for the next pass. */
export async function removeBucket(context: Context, object: Bucket, limitMs: number): Promise<Removal> {
  try {
    return await removeIfOwned(context, object, performance.now() + limitMs);
  } catch (error) {
    // It may be only the masters that do not answer, which must not hold up the other objects.
    if (error instanceof FilerUnreachable) return waiting(object, error.message);
    return { result: failed(object, problemOf('DeleteFailed', error)) };
  }
}
