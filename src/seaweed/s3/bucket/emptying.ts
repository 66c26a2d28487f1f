import type { Entry, FilerService } from '../../filer/client.js';
import { CALLS_AT_ONCE, PAGE_SIZE } from './search.js';

// weed can delete a whole tree in one call, but that call takes as long as the tree is large, goes on when its caller
// has given up, and deletes locked objects too.

export interface Emptying {
  readonly filer: FilerService;
  /** A file may have been locked since the bucket was searched. */
  readonly isLocked: (file: Entry) => boolean;
  readonly deadline: number;
}

/** Deletes a file, or a directory that has only a few files. Says whether it did. */
async function removeIfSmall({ filer, isLocked }: Emptying, directory: string, entry: Entry): Promise<boolean> {
  const inside = entry.isDirectory ? await filer.list(`${directory}/${entry.name}`, { limit: PAGE_SIZE }) : [];
  if (inside.length === PAGE_SIZE || inside.some((each) => each.isDirectory || isLocked(each))) return false;
  await filer.remove(directory, entry.name, { recursive: true });
  return true;
}

/** Deletes what is in a directory until the deadline, and at least something. Collections are left alone. */
export async function empty(emptying: Emptying, directory: string): Promise<'done' | 'locked' | 'unfinished'> {
  const { filer, isLocked, deadline } = emptying;
  for (;;) {
    const entries = await filer.list(directory, { limit: PAGE_SIZE });
    if (entries.some((each) => !each.isDirectory && isLocked(each))) return 'locked';
    const isLastPage = entries.length < PAGE_SIZE;
    while (entries.length > 0) {
      const batch = entries.splice(0, CALLS_AT_ONCE);
      const removed = await Promise.all(batch.map((each) => removeIfSmall(emptying, directory, each)));
      for (const { name } of batch.filter((_, i) => !removed[i])) {
        const outcome = await empty(emptying, `${directory}/${name}`);
        if (outcome !== 'done') return outcome;
        await filer.remove(directory, name, { recursive: true });
        if (performance.now() > deadline) return 'unfinished';
      }
      if (performance.now() > deadline) return 'unfinished';
    }
    if (isLastPage) return 'done';
  }
}
