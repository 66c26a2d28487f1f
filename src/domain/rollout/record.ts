import { z } from 'zod';
import { ROLLOUT_STATE } from '../../resources/marks.js';
import { annotationReader, readStored, type Stored } from '../../resources/meta.js';

export const pinnedSchema = z.object({
  group: z.string(),
  resource: z.string(),
  namespace: z.string(),
  name: z.string(),
  hash: z.string(),
});

const recordSchema = z.object({
  /** The last configs that were rolled out to the end. */
  good: z.array(pinnedSchema),
  /** The attempt that was rolled back, and why. It is not tried again. */
  rejected: z.object({ attempt: z.string(), why: z.string() }).optional(),
});

const stateSchema = z.object({ version: z.literal(1), placements: z.record(z.string(), recordSchema) });

export type RolloutRecord = z.infer<typeof recordSchema>;

/** Kept in an annotation, because OCM's status forgets the last good config when a config's name changes. */
export const rolloutRecordsOf = annotationReader(
  ROLLOUT_STATE,
  (text): ReadonlyMap<string, RolloutRecord> =>
    new Map(Object.entries(readStored(stateSchema, text)?.placements ?? {})),
);

export function rolloutStateOf(records: ReadonlyMap<string, RolloutRecord>): string | null {
  return records.size > 0
    ? JSON.stringify(stateSchema.parse({ version: 1, placements: Object.fromEntries(records) }))
    : null;
}

/** Whether this template is one that a rollback has returned to. */
export function isRolledBack(addon: Stored, template: string): boolean {
  return [...rolloutRecordsOf(addon).values()].some(
    ({ good, rejected }) => rejected && good.some(({ hash }) => hash === template),
  );
}
