import type { Entry, FilerService } from '../../filer/client.js';

export const PAGE_SIZE = 1000;
export const CALLS_AT_ONCE = 16;

interface Position {
  readonly directory: string;
  readonly after?: string | undefined;
}

/** A search for a file in a directory tree of the filer, which may take many passes. */
export class Search {
  #pending: Position[];

  constructor(
    private readonly root: string,
    /** Directories that are left out. */
    private readonly except: readonly string[] = [],
  ) {
    this.#pending = [{ directory: root }];
  }

  /** Goes on until the deadline, and for at least one step. After a match it starts again, and looks there first. */
  async find(
    filer: FilerService,
    matches: (file: Entry) => boolean,
    deadline: number,
  ): Promise<'found' | 'none' | 'unfinished'> {
    do {
      const reads = this.#pending.slice(-CALLS_AT_ONCE).map(async ({ directory, after }) => ({
        position: { directory, after },
        entries: await filer.list(directory, { after, limit: PAGE_SIZE }),
      }));
      const pages = await Promise.all(reads);
      const found = pages.find(({ entries }) => entries.some((each) => !each.isDirectory && matches(each)));
      if (found) {
        this.#pending = [{ directory: this.root }, found.position];
        return 'found';
      }
      this.#pending.splice(-CALLS_AT_ONCE);
      for (const { position, entries } of pages) this.#pending.push(...this.#following(position, entries));
      if (this.#pending.length === 0) return 'none';
    } while (performance.now() < deadline);
    return 'unfinished';
  }

  *#following({ directory }: Position, entries: readonly Entry[]): Iterable<Position> {
    if (entries.length === PAGE_SIZE) yield { directory, after: entries.at(-1)?.name };
    for (const { name, isDirectory } of entries) {
      const path = `${directory === '/' ? '' : directory}/${name}`;
      if (isDirectory && !this.except.includes(path)) yield { directory: path };
    }
  }
}
