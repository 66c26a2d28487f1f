import { isSame, keyOf } from '../../../index.js';
import type { Entry, EntryChanges } from '../../filer/client.js';
import { FilerRefusal, FilerUnreachable } from '../../filer/errors.js';
import { type Layout, layoutOf } from './layout.js';
import { markOf } from './mark.js';
import { type Claim, claimOf, type Request, rivalOf } from './ownership.js';
import { hasSetReadOnly } from './rules.js';
import { type Bucket, bucketNameOf, Buckets, type BucketSpec } from './schema.js';
import {
  entryChangesFor,
  limitOf,
  type Problem,
  type Settings,
  settingsAfter,
  transitionProblemIn,
  wouldChange,
} from './settings.js';
import {
  type BucketResult,
  failed,
  type Observed,
  problemOf,
  type QuotaState,
  reconciled,
  refused,
  unfinished,
} from './status.js';
import type { Context, Store } from './store.js';
import { credibleUsage, type Usage, usageToReport } from './usage.js';

export interface Provision {
  /** `held` keeps the access that the Bucket gave, and gives no new. */
  readonly is: 'owned' | 'held' | 'refused';
  readonly result: BucketResult;
}

interface Wanted {
  readonly object: Bucket;
  readonly spec: BucketSpec;
  readonly layout: Layout;
}

async function claim({ pass, store, referrers }: Context, request: Request, { prefix }: Layout): Promise<Claim> {
  const mark = markOf(request.entry);
  // The Bucket that a mark names may have left this Seaweed's list, and still own the bucket.
  const isContested = mark && request.adoptExisting && keyOf(mark) !== keyOf(request.object.metadata);
  const rival = rivalOf(request, referrers, isContested ? await pass.api.get(Buckets, mark) : undefined);
  const claimed = claimOf(request, rival);
  // Someone has replaced a bucket that Troupe had placed, and its TTL must not reach their objects.
  if (claimed.is === 'refused' && !mark && !rival) await store.place(prefix, {});
  return claimed;
}

/** The masters know the sizes. Buckets are managed without them too, so their silence is an answer. */
async function measure(store: Store, collection: string): Promise<Usage | Error> {
  try {
    return await store.usageOf(collection);
  } catch (error) {
    if (error instanceof FilerUnreachable || error instanceof FilerRefusal) return error;
    throw error;
  }
}

async function holdsData(store: Store, collection: string): Promise<boolean> {
  const usage = await measure(store, collection);
  // The filer still answers, so this must not end the pass.
  if (usage instanceof Error) throw new FilerRefusal('Failed', usage.message);
  return usage.objectCount > 0;
}

/** Creates or updates the bucket's directory, and marks it in the same write. */
async function writeEntry(
  store: Store,
  { object, spec, layout }: Wanted,
  entry: Entry | undefined,
): Promise<EntryChanges> {
  const { folder, name, collection } = layout;
  const changes = entryChangesFor(spec, object, entry, !entry && (await holdsData(store, collection)));
  if (!entry) await store.filer.create(folder, name, { ...changes, isDirectory: true });
  else if (wouldChange(entry, changes)) {
    await store.filer.update(folder, name, (live) => {
      if (isSame(live, entry)) return changes;
      throw new FilerRefusal('FailedPrecondition', `the bucket ${name} was changed while Troupe was reading it`);
    });
  }
  return changes;
}

/** weed stops writes only by a read-only rule, which 4.18 leaves to others to set. */
async function placeWithinQuota(
  { pass, store }: Context,
  { object, spec, layout }: Wanted,
): Promise<Pick<Observed, 'quota' | 'usage'>> {
  const { readyReplicas = 0, replicas = 0 } = pass.seaweed.status?.volume ?? {};
  const [reported, limit] = [object.status?.usage, limitOf(spec)];
  const measured = await measure(store, layout.collection);
  const usage = measured instanceof Error ? undefined : credibleUsage(measured, reported, readyReplicas >= replicas);
  const isOver = limit > 0 && (usage ? usage.sizeBytes > limit : hasSetReadOnly(await store.rules(), layout.prefix));
  await store.place(layout.prefix, { ...spec.placement, ...(isOver && { readOnly: true }) });
  const quota: QuotaState =
    measured instanceof Error
      ? { is: 'unknown', message: `The size of the bucket is unknown: ${measured.message}` }
      : { is: isOver ? 'exceeded' : 'within' };
  return { quota, usage: usageToReport(usage, reported, limit, pass.now) };
}

function noticesOf({ is }: Claim, { object, layout: { name } }: Wanted, now: number): Problem[] {
  if (is === 'adopted') return [{ reason: 'BucketAdopted', message: `The existing bucket ${name} is adopted` }];
  if (is !== 'missing' || object.status?.bucketName !== name) return [];
  // With the time in it, each loss gets an Event of its own.
  const message = `The bucket ${name} was missing at ${new Date(now).toISOString()}, and is created again, empty`;
  return [{ reason: 'BucketRecreated', message }];
}

/** The steps that follow once the bucket is certain to be this Bucket's. */
async function finish(context: Context, wanted: Wanted, settings: Settings): Promise<BucketResult> {
  const { object, spec, layout } = wanted;
  try {
    const measured = await placeWithinQuota(context, wanted);
    const isOwnerMissing = spec.owner ? !(await context.pass.client.iam.getUser(spec.owner)) : false;
    return reconciled(spec, object, { name: layout.name, settings, isOwnerMissing, ...measured });
  } catch (error) {
    return unfinished(object, layout.name, problemOf('PlacementFailed', error));
  }
}

/** Brings the bucket of a live Bucket to its spec. */
export async function provision(context: Context, object: Bucket, spec: BucketSpec): Promise<Provision> {
  const { store } = context;
  const held = (problem: Problem): Provision => ({ is: 'held', result: failed(object, problem) });
  const [name, recorded] = [bucketNameOf(spec, object), object.status?.bucketName];
  if (recorded && recorded !== name) {
    const message = `spec.name: the bucket ${recorded} cannot be renamed to ${name}. Restore the name, or create another Bucket`;
    return held({ reason: 'BucketRenameNotSupported', message });
  }
  const wanted = { object, spec, layout: layoutOf(name, store.configuration) };
  let failure = 'ExistsCheckFailed';
  try {
    const entry = await store.filer.lookUp(wanted.layout.folder, name);
    const claimed = await claim(
      context,
      { object, name, adoptExisting: spec.adoptExisting ?? false, reclaimPolicy: spec.reclaimPolicy, entry },
      wanted.layout,
    );
    if (claimed.is === 'refused') return { is: 'refused', result: refused(claimed.message) };
    const problem = entry && transitionProblemIn(spec, object, entry);
    if (problem) return held(problem);
    failure = entry ? 'UpdateFailed' : 'CreateFailed';
    const result = await finish(context, wanted, settingsAfter(entry, await writeEntry(store, wanted, entry)));
    return {
      is: 'owned',
      result: { ...result, warnings: [...noticesOf(claimed, wanted, context.pass.now), ...(result.warnings ?? [])] },
    };
  } catch (error) {
    return held(problemOf(failure, error));
  }
}
