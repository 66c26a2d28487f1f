import { ID_LENGTH, type Occurrence } from './occurrence.js';

/** Their ids take 480 kB of a Notifier's status. */
export const MOST_OCCURRENCES = 60_000;
/** Ids of occurrences that are over. One that comes back within so many others is not told again. */
export const MOST_ENDED = 1000;

/** The ids of the occurrences that need no further message, with those that have been over for longest first. */
export type Ledger = ReadonlySet<string>;

export const readLedger = (text = ''): Ledger => new Set(text.match(new RegExp(`.{${ID_LENGTH}}`, 'g')));

export const idsOf = ({ id, covers = [] }: Occurrence): string[] => [id, ...covers];

/** The ledger's text with more ids. It keeps all that are `current`, and the last of the others. */
export function ledgerWith(ledger: Ledger, added: readonly string[], current: readonly Occurrence[]): string {
  const [all, standing] = [[...new Set([...ledger, ...added])], new Set(current.flatMap(idsOf))];
  const ended = all.filter((id) => !standing.has(id)).slice(-MOST_ENDED);
  return [...ended, ...all.filter((id) => standing.has(id))].join('');
}

/** What was gathered, as it is to be told now. The command of one that has ended might undo the very fix. */
export function asOf(current: readonly Occurrence[], gathered: readonly Occurrence[]): Occurrence[] {
  const standing = new Set(current.flatMap(idsOf));
  return gathered.map((each) =>
    each.past || standing.has(each.id)
      ? each
      : { ...each, cause: `This had ended by the time of this message. ${each.cause}`, command: 'troupe status' },
  );
}

interface Review {
  readonly ledger: Ledger;
  /** Found earlier, and not in a message yet. */
  readonly gathered: ReadonlyMap<string, Occurrence>;
  readonly isWanted: (occurrence: Occurrence) => boolean;
  /** When the Notifier was made, if this is its first review. */
  readonly createdAt: string | undefined;
}

/**
 * Picks the occurrences to tell, and the ids to record without a message. What is past and unwanted is recorded, so that a
 * wider filter does not bring it up later. What still needs a person is not, so that a wider filter does.
 */
export function reviewOccurrences(
  current: readonly Occurrence[],
  { ledger, gathered, isWanted, createdAt }: Review,
): { readonly due: Occurrence[]; readonly passed: string[] } {
  const covered = new Set([...gathered.values()].flatMap(({ covers = [] }) => covers));
  const [due, passed]: [Occurrence[], string[]] = [[], []];
  for (const occurrence of current) {
    const { id, covers = [], past } = occurrence;
    const isOlder = past && createdAt !== undefined && (past.since ?? '') <= createdAt;
    if (ledger.has(id)) passed.push(...covers.filter((each) => !ledger.has(each)));
    else if (gathered.has(id) ? past : covered.has(id)) continue;
    else if (!isOlder && isWanted(occurrence)) due.push(occurrence);
    else if (past) passed.push(id);
  }
  return { due, passed };
}
