import { grouped } from '../system/grouped.js';

// What a change does to clusters. The console's code imports this file, so it imports nothing that needs Node.

export interface FieldChange {
  readonly path: string;
  /** As JSON. Absent where the field is. */
  readonly from?: string | undefined;
  readonly to?: string | undefined;
}

export interface ObjectChange {
  readonly is: 'created' | 'deleted' | 'kept' | 'changed';
  readonly object: string;
  /** Why it is kept, or what would keep it. */
  readonly remark?: string | undefined;
  readonly fields: readonly FieldChange[];
}

export interface Effect {
  readonly addon: string;
  readonly cluster: string;
  readonly is: 'gain' | 'lose' | 'change';
  /** Absent where Troupe does not render the add-on, or the content cannot be read. */
  readonly objects: readonly ObjectChange[] | undefined;
  /** For the member: they delete the data that would be kept. */
  readonly commands?: readonly string[] | undefined;
  /** Something was withheld from the reader, who is shown no fields but images. */
  readonly isOutline?: boolean | undefined;
  /** Why it would need an approval. */
  readonly held?: string | undefined;
  /** Why it would wait for more than its turn. */
  readonly wait?: string | undefined;
  readonly note: string | undefined;
}

/** One effect, and all the clusters that have it. */
export interface SharedEffect extends Effect {
  readonly clusters: readonly string[];
  /** The others have their own names in place of the first one's. */
  readonly isExample: boolean;
}

/** What lies between two revisions, or between what clusters have and a revision. */
export interface ChangeReport {
  /** Those in which objects go come first. */
  readonly groups: readonly SharedEffect[];
  /** The clusters that get other configs, and that a limit has kept out of `groups`. */
  readonly omitted: readonly string[];
  /** How many clusters stay as they are. */
  readonly unchanged: number;
}

export const isRemoval = ({ is }: ObjectChange): boolean => is === 'deleted' || is === 'kept';

const contentOf = ({ addon, is, objects, held, wait, note }: Effect): string[] => [
  JSON.stringify([addon, is]),
  JSON.stringify([objects, held, note, is === 'lose' && wait]),
];

function withoutOwnName(effect: Effect): string {
  const [subject = '', content = ''] = contentOf(effect);
  return subject + content.replace(new RegExp(`\\b${effect.cluster.replace(/\W/g, '\\$&')}\\b`, 'g'), '\0');
}

/** Clusters whose changes are equal share one. Unless `exactly` is set, so do those that differ only in their own names. */
export function shared(effects: readonly Effect[], { exactly = false } = {}): SharedEffect[] {
  const equals = [...grouped(effects, (effect) => contentOf(effect).join()).values()];
  const alike = grouped(equals, (group) =>
    !exactly && group.length === 1 && group[0] ? withoutOwnName(group[0]) : group,
  );
  return [...alike.values()].map((groups) => {
    const all = groups.flat() as [Effect, ...Effect[]];
    return { ...all[0], clusters: all.map(({ cluster }) => cluster), isExample: groups.length > 1 };
  });
}

/** Two long values are cut around the place where they first differ. */
export function excerpts(from: string, to: string, width: number): [string, string] {
  let same = 0;
  while (same < from.length && from[same] === to[same]) same++;
  const start = Math.max(from.length, to.length) > width ? Math.max(0, same - width / 4) : 0;
  const cut = (value: string): string =>
    (start > 0 ? '…' : '') + value.slice(start, start + width) + (value.length > start + width ? '…' : '');
  return [cut(from), cut(to)];
}

/** What a report that is not whole must say. */
export const describeOmitted = (count: number): string =>
  `This is partial: ${count} more ${count === 1 ? 'cluster gets' : 'clusters get'} other configs, and may change in other ways`;
