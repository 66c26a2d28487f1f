import { z } from 'zod';
import { readStored } from '../../../index.js';
import type { Entry } from '../../filer/client.js';

// Troupe's records are extended attributes of the entries that they describe, so one write changes both.

export const MARK = 'Troupe-Bucket';

const mark = z.object({
  version: z.literal(1),
  namespace: z.string(),
  name: z.string(),
  uid: z.string(),
  /** The fields that the spec has set on the entry. Whatever else is there belongs to others. */
  settings: z.array(z.string()),
  reclaimPolicy: z.string().optional(),
  /** The bucket's collection held data before the bucket was created. */
  isCollectionShared: z.boolean().optional(),
});

/** Says which Bucket owns a bucket. It outlives that Bucket, so that one of the same name gets the bucket back. */
export type Mark = z.infer<typeof mark>;

export const markOf = (entry: Entry | undefined): Mark | undefined => readStored(mark, entry?.extended[MARK]);
