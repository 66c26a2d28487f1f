import { layoutOf } from './layout.js';
import { markOf } from './mark.js';
import { hasSetReadOnly, placementIn } from './rules.js';
import type { Bucket, BucketSpec } from './schema.js';
import { type BucketResult, problemOf } from './status.js';
import type { Store } from './store.js';

/** Lets a Bucket with `Retain` go. If its quota has made the bucket read-only, nothing would undo that later. */
export async function releaseBucket(store: Store, object: Bucket, spec: BucketSpec | undefined): Promise<BucketResult> {
  const name = object.status?.bucketName;
  if (!name || !spec || spec.placement?.readOnly) return { is: 'done' };
  const { folder, prefix } = layoutOf(name, store.configuration);
  try {
    const rules = await store.rules();
    if (hasSetReadOnly(rules, prefix) && markOf(await store.filer.lookUp(folder, name))?.uid === object.metadata.uid) {
      await store.place(prefix, { ...placementIn(rules, prefix), readOnly: false });
    }
    return { is: 'done' };
  } catch (error) {
    return { is: 'done', warnings: [problemOf('PlacementFailed', error)] };
  }
}
