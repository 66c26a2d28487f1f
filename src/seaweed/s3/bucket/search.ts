import type { Entry, FilerService, Page } from '../../filer/client.js';

export const PAGE_SIZE = 1000;
const CONCURRENT_LISTS = 16;

/** The pages that are left to read. */
export type Remainder = readonly { readonly directory: string; readonly after?: Page['after'] }[];

export interface Search {
  readonly root: string;
  /** Of an unfinished search, to go on from there. */
  readonly remainder?: Remainder | undefined;
  /** Directories that are left out. */
  readonly except?: readonly string[];
  readonly matches: (file: Entry) => boolean;
  /** The pass has other work, such as revoking keys. */
  readonly limitMs: number;
}

export type Finding =
  | { readonly is: 'found'; readonly path: string }
  | { readonly is: 'none' }
  | { readonly is: 'unfinished'; readonly remainder: Remainder };

/** Looks for a file in a directory tree of the filer. */
export async function search(
  filer: FilerService,
  { root, remainder, except = [], matches, limitMs }: Search,
): Promise<Finding> {
  const deadline = performance.now() + limitMs;
  const pending = [...(remainder ?? [{ directory: root }])];
  while (pending.length > 0) {
    if (performance.now() > deadline) return { is: 'unfinished', remainder: pending };
    const reads = pending.splice(-CONCURRENT_LISTS).map(async ({ directory, after }) => ({
      directory,
      entries: await filer.list(directory, { after, limit: PAGE_SIZE }),
    }));
    for (const { directory, entries } of await Promise.all(reads)) {
      const pathOf = ({ name }: Entry): string => `${directory === '/' ? '' : directory}/${name}`;
      const found = entries.find((each) => !each.isDirectory && matches(each));
      if (found) return { is: 'found', path: pathOf(found) };
      if (entries.length === PAGE_SIZE) pending.push({ directory, after: entries.at(-1)?.name });
      const directories = entries.filter((each) => each.isDirectory).map(pathOf);
      pending.push(...directories.filter((each) => !except.includes(each)).map((each) => ({ directory: each })));
    }
  }
  return { is: 'none' };
}
