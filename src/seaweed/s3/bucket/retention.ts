import type { Entry, FilerService } from '../../filer/client.js';
import type { Layout } from './layout.js';
import { search } from './search.js';
import { type Problem, settingsOf } from './settings.js';

const SEARCH_MS = 10_000;

/** Whether a version of an object has a legal hold, or a retention that has not ended. */
export function isLocked({ extended }: Pick<Entry, 'extended'>, now: number): boolean {
  if (extended['Seaweed-X-Amz-Legal-Hold']?.trim().toUpperCase() === 'ON') return true;
  const until = extended['Seaweed-X-Amz-Retention-Until-Date'];
  // A date that cannot be read has not passed.
  return Boolean(until) && !(Number(until) * 1000 <= now);
}

/** Why Object Lock keeps the bucket from being deleted, if it does. */
export async function retentionIn(
  filer: FilerService,
  { path }: Layout,
  entry: Entry,
  now: number,
): Promise<Problem | undefined> {
  // weed 4.18 puts a legal hold on an object of any bucket that has versions, with or without Object Lock.
  const { versioning, objectLock } = settingsOf(entry);
  if (versioning === 'Off' && !objectLock) return undefined;
  const finding = await search(filer, { root: path, matches: (file) => isLocked(file, now), limitMs: SEARCH_MS });
  if (finding.is === 'none') return undefined;
  const remedy = 'To delete only the Bucket, set spec.reclaimPolicy to Retain';
  return finding.is === 'found'
    ? { reason: 'RetentionActive', message: `The bucket has objects under retention or a legal hold. ${remedy}` }
    : {
        reason: 'RetentionUnknown',
        message: `The bucket has too many versions to check for locks in ${SEARCH_MS / 1000} s. Empty it with an S3 client. ${remedy}`,
      };
}
