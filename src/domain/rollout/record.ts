import { z } from 'zod';
import { ROLLOUT_STATE } from '../../resources/marks.js';
import { annotationReader, readStored, type Stored } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { fingerprintOf, isSource, type Pinned, pinnedIn } from '../../resources/ocm/references.js';

/** All of an object's annotations share 256 KiB. */
const SIZE_LIMIT = 64 * 1024;

export const pinnedSchema = z.object({
  group: z.string(),
  resource: z.string(),
  namespace: z.string(),
  name: z.string(),
  hash: z.string(),
});

const recordSchema = z.object({
  /** The last configs that were rolled out to the end. Empty if the only such configs were revoked. */
  good: z.array(pinnedSchema),
  /** What was good before. It is so again if too many installs that complete by `until` go on to crash. */
  probation: z.object({ previous: z.array(pinnedSchema), until: z.string() }).optional(),
  /** The configs that stopped being good in that way. */
  revoked: z.array(pinnedSchema).optional(),
  /** The attempt that was rolled back, why, and what an install said. It is not tried again. */
  rejected: z
    .object({
      attempt: z.string(),
      why: z.string(),
      cause: z.string().optional(),
      /** The digest of the measurement that failed it, if one did. Another measurement gives it another try. */
      measurement: z.string().optional(),
    })
    .optional(),
});

const stateSchema = z.object({ version: z.literal(1), placements: z.record(z.string(), recordSchema) });

export type RolloutRecord = z.infer<typeof recordSchema>;

/** Kept in an annotation, because OCM's status forgets the last good config when a config's name changes. */
export const rolloutRecordsOf = annotationReader(
  ROLLOUT_STATE,
  (text): ReadonlyMap<string, RolloutRecord> =>
    new Map(Object.entries(readStored(stateSchema, text)?.placements ?? {})),
);

const textOf = (records: Iterable<readonly [string, RolloutRecord]>): string =>
  JSON.stringify(stateSchema.parse({ version: 1, placements: Object.fromEntries(records) }));

/** With very many Placements and configs, only what a rollback cannot do without is kept. */
export function rolloutStateOf(records: ReadonlyMap<string, RolloutRecord>): string | null {
  if (records.size === 0) return null;
  const text = textOf(records);
  if (Buffer.byteLength(text) <= SIZE_LIMIT) return text;
  return textOf(
    [...records].map(([key, { good, rejected }]) => [
      key,
      { good, rejected: rejected && { ...rejected, cause: undefined } },
    ]),
  );
}

export function isGood(record: RolloutRecord | undefined, configs: readonly Pinned[]): boolean {
  return record !== undefined && record.good.length > 0 && fingerprintOf(record.good) === fingerprintOf(configs);
}

/** The configs that a rollback may return to, now or once a probation has failed. */
export function fallbacksIn(records: ReadonlyMap<string, RolloutRecord>): Pinned[] {
  return [...records.values()].flatMap(({ good, probation }) => [...good, ...(probation?.previous ?? [])]);
}

/** Whether the install's source is one that a rollback has returned to. */
export function isRolledBack(addon: Stored, { status }: Install): boolean {
  const source = pinnedIn(status?.configReferences).find(isSource)?.hash;
  return [...rolloutRecordsOf(addon).values()].some(
    ({ good, rejected }) => rejected && good.some(({ hash }) => hash === source),
  );
}
