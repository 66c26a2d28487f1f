import type { Entry } from '../../filer/client.js';
import { settingsOf } from './settings.js';

/** weed 4.18 puts a legal hold on an object of any bucket that has versions, with or without Object Lock. */
export function mayHaveLocks(bucket: Entry): boolean {
  const { versioning, objectLock } = settingsOf(bucket);
  return versioning !== 'Off' || objectLock;
}

/** Whether a version of an object has a legal hold, or a retention that has not ended. */
export function isLocked({ extended }: Pick<Entry, 'extended'>, now: number): boolean {
  if (extended['Seaweed-X-Amz-Legal-Hold']?.trim().toUpperCase() === 'ON') return true;
  const until = extended['Seaweed-X-Amz-Retention-Until-Date'];
  // A date that cannot be read has not passed.
  return Boolean(until) && !(Number(until) * 1000 <= now);
}
