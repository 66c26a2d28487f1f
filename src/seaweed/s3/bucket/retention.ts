import type { Entry } from '../../filer/client.js';
import type { Pass } from '../contract.js';
import type { Layout } from './layout.js';
import { type Finding, type Remainder, search } from './search.js';
import { settingsOf } from './settings.js';

const SEARCH_MS = 5000;
const LONGEST_PAUSE_MS = 120_000;

/** A large bucket takes many passes to search. By the uid of its Bucket; a search that is forgotten starts again. */
const paused = new Map<string, { readonly remainder: Remainder; readonly at: number }>();

function takeRemainder(uid: string): Remainder | undefined {
  for (const [each, { at }] of paused) if (performance.now() - at > LONGEST_PAUSE_MS) paused.delete(each);
  const remainder = paused.get(uid)?.remainder;
  paused.delete(uid);
  return remainder;
}

/** Whether a version of an object has a legal hold, or a retention that has not ended. */
export function isLocked({ extended }: Pick<Entry, 'extended'>, now: number): boolean {
  if (extended['Seaweed-X-Amz-Legal-Hold']?.trim().toUpperCase() === 'ON') return true;
  const until = extended['Seaweed-X-Amz-Retention-Until-Date'];
  // A date that cannot be read has not passed.
  return Boolean(until) && !(Number(until) * 1000 <= now);
}

/** Looks for an object that Object Lock keeps from being deleted. */
export async function findLock(
  { client, now }: Pass,
  uid: string,
  { path }: Layout,
  entry: Entry,
): Promise<Finding['is']> {
  // weed 4.18 puts a legal hold on an object of any bucket that has versions, with or without Object Lock.
  const { versioning, objectLock } = settingsOf(entry);
  if (versioning === 'Off' && !objectLock) return 'none';
  const matches = (file: Entry): boolean => isLocked(file, now);
  const finding = await search(client.filer, {
    root: path,
    remainder: takeRemainder(uid),
    matches,
    limitMs: SEARCH_MS,
  });
  if (finding.is === 'unfinished') paused.set(uid, { remainder: finding.remainder, at: performance.now() });
  return finding.is;
}
