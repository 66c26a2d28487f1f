import type { Volume } from '../../filer/client.js';
import type { BucketStatus } from './schema.js';

const REPORT_INTERVAL_MS = 60_000;

export interface Usage {
  /** Chunks, of which a large object has several. */
  readonly objectCount: number;
  readonly sizeBytes: number;
}

const EMPTY: Usage = { objectCount: 0, sizeBytes: 0 };

/** By collection. It counts one copy of what is not deleted, as the S3 gateways of a newer weed do for a quota. */
export function usageIn(volumes: readonly Volume[]): (collection: string) => Usage {
  const sizeOf = ({ size, deletedBytes }: Volume): number => Math.max(0, size - deletedBytes);
  // Replicas differ while a write is on its way. The largest comes last, and so counts.
  const distinct = new Map(volumes.toSorted((a, b) => sizeOf(a) - sizeOf(b)).map((each) => [each.id, each]));
  const totals = new Map<string, Usage>();
  for (const volume of distinct.values()) {
    const { objectCount, sizeBytes } = totals.get(volume.collection) ?? EMPTY;
    totals.set(volume.collection, {
      objectCount: objectCount + Math.max(0, volume.fileCount - volume.deleteCount),
      sizeBytes: sizeBytes + sizeOf(volume),
    });
  }
  return (collection) => totals.get(collection) ?? EMPTY;
}

/** The masters forget the volumes of a server that is down, so a smaller figure is believed only while all are up. */
export function credibleUsage(measured: Usage, reported: BucketStatus['usage'], areServersUp: boolean): Usage {
  const { objectCount = 0, sizeBytes = 0 } = reported ?? {};
  return areServersUp || measured.sizeBytes >= sizeBytes ? measured : { objectCount, sizeBytes };
}

/** A busy bucket's status changes once a minute, and at once when it gets its first object or crosses its limit. */
export function usageToReport(
  usage: Usage | undefined,
  reported: BucketStatus['usage'],
  limit: number,
  now: number,
): BucketStatus['usage'] {
  const { objectCount = 0, sizeBytes = 0, lastUpdated = '' } = reported ?? {};
  if (!usage || (reported && objectCount === usage.objectCount && sizeBytes === usage.sizeBytes)) return reported;
  const isRecent = objectCount > 0 && now - Date.parse(lastUpdated) < REPORT_INTERVAL_MS;
  const hasCrossed = limit > 0 && sizeBytes > limit !== usage.sizeBytes > limit;
  if (isRecent && !hasCrossed) return reported;
  return { ...usage, lastUpdated: new Date(now).toISOString().replace(/\.\d+Z$/, 'Z') };
}
