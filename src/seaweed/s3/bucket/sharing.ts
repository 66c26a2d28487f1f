import type { Entry } from '../../filer/client.js';
import type { Layout } from './layout.js';
import { markOf } from './mark.js';
import { rulesIn } from './rules.js';
import { Search } from './search.js';
import type { Context } from './store.js';

/** The filer's change log, which goes to its default collection and gains a file a minute. */
const CHANGE_LOG = '/topics/.system';

export type Sharing = { readonly is: 'none' | 'unfinished' } | { readonly is: 'shared'; readonly cause: string };

const shared = (cause: string): Sharing => ({ is: 'shared', cause });

/**
 * Finds out whether others may have data in a bucket's collection. weed drops the collection of a bucket's name together
 * with the bucket, whatever is in it, and any writer can choose any collection.
 */
export class SharingCheck {
  readonly #search: Search;
  /** Of the files that have been read so far. */
  readonly #volumeIds = new Set<number>();

  constructor(private readonly layout: Layout) {
    this.#search = new Search('/', [layout.path, CHANGE_LOG]);
  }

  async run({ pass: { client }, store }: Context, entry: Entry, deadline: number): Promise<Sharing> {
    const { name, collection, prefix } = this.layout;
    const collections = new Set((await client.volumes()).map((each) => each.collection));
    if (collection !== name && collections.has(name)) {
      return shared(`the collection ${name} is shared by all filer groups`);
    }
    if (!collections.has(collection)) return { is: 'none' };
    if (markOf(entry)?.isCollectionShared) {
      return shared(`the collection ${collection} held data before the bucket was created`);
    }
    if (store.configuration.collection === collection) {
      return shared(`the collection ${collection} is the filer's default`);
    }
    const isRuled = rulesIn(await store.rules()).locations.some(
      (rule) => rule.collection === collection && !String(rule.locationPrefix).startsWith(prefix),
    );
    if (isRuled) return shared(`filer.conf sends other paths to the collection ${collection}`);

    const note = ({ volumeIds }: Entry): boolean => {
      for (const id of volumeIds) this.#volumeIds.add(id);
      return false;
    };
    if ((await this.#search.find(client.filer, note, deadline)) === 'unfinished') return { is: 'unfinished' };
    // Servers come and go during a search. The volumes that the masters know at its end are those that they would delete.
    const isUsed = (await client.volumes()).some(
      (each) => each.collection === collection && this.#volumeIds.has(each.id),
    );
    return isUsed ? shared(`files outside the bucket are in the collection ${collection}`) : { is: 'none' };
  }
}
