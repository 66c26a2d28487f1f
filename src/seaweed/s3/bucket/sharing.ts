import type { Entry } from '../../filer/client.js';
import type { Layout } from './layout.js';
import { markOf } from './mark.js';
import type { Store } from './store.js';
import { rulesIn } from './rules.js';
import { search } from './search.js';

const SEARCH_MS = { files: 10_000, otherBuckets: 2000 };
/** The filer's change log, which goes to its default collection and gains a file a minute. */
const CHANGE_LOG = '/topics/.system';

/**
 * Why others may have data in the bucket's collection. weed drops the collection of a bucket's name together with the
 * bucket, whatever is in it, and any writer can choose any collection.
 */
export async function sharingOf(store: Store, layout: Layout, entry: Entry): Promise<string | undefined> {
  const { name, collection, folder, path, prefix } = layout;
  const collections = (await store.volumes()).map((each) => each.collection);
  if (collection !== name && collections.includes(name)) return `the collection ${name} is shared by all filer groups`;
  if (!collections.includes(collection)) return undefined;
  if (markOf(entry)?.isCollectionShared) return `the collection ${collection} held data before the bucket was created`;
  if (store.configuration.collection === collection) return `the collection ${collection} is the filer's default`;
  const isShared = rulesIn(await store.rules()).locations.some(
    (rule) => rule.collection === collection && !String(rule.locationPrefix).startsWith(prefix),
  );
  if (isShared) return `filer.conf sends other paths to the collection ${collection}`;

  const volumes = await store.volumes();
  const elsewhere = new Set(volumes.filter((each) => each.collection !== collection).map(({ id }) => id));
  const inside = new Set(volumes.filter((each) => each.collection === collection).map(({ id }) => id));
  // The volume of a server that is down may be in any collection.
  const mayBeInside = (file: Entry): boolean => file.volumeIds.some((id) => !elsewhere.has(id));
  const except = [folder, CHANGE_LOG];
  const outside = await search(store.filer, { root: '/', except, matches: mayBeInside, limitMs: SEARCH_MS.files });
  if (outside.is === 'unfinished') {
    return `the filer has too many files to rule out that one is in the collection ${collection}`;
  }
  if (outside.is === 'found') return `files outside the buckets may be in the collection ${collection}`;
  // S3 never writes to another bucket's collection, so this search need not finish.
  const isInside = (file: Entry): boolean => file.volumeIds.some((id) => inside.has(id));
  const others = await search(store.filer, {
    root: folder,
    except: [path],
    matches: isInside,
    limitMs: SEARCH_MS.otherBuckets,
  });
  return others.is === 'found' ? `another bucket has files in the collection ${collection}` : undefined;
}
