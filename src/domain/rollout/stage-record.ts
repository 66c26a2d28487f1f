import { z } from 'zod';
import { STAGE_STATE } from '../../resources/marks.js';
import { annotationReader, readStored } from '../../resources/meta.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { pinnedSchema } from './record.js';

/** Why a stage does not let a revision go on to the later ones. */
const INCOMPLETE = ['under-way', 'failed', 'undone', 'paused', 'empty', 'unhealthy'] as const;

const earlierSchema = z.object({ is: z.literal('earlier'), stage: z.string(), why: z.enum(INCOMPLETE) });

const waitSchema = z.discriminatedUnion('is', [
  earlierSchema,
  z.object({ is: z.literal('approval'), id: z.string() }),
  /** An undo of the newest revision covers this stage too. */
  z.object({ is: z.literal('undone') }),
  z.object({ is: z.literal('invalid') }),
  z.object({ is: z.literal('unhashed') }),
]);

const recordSchema = z.object({
  /** The last revision that entered. */
  entered: z.object({ revision: z.number(), configs: z.array(pinnedSchema) }).optional(),
  /** Why the newest has not, if it has not. */
  wait: waitSchema.optional(),
  /** Why the one that entered goes to no more clusters, if an earlier stage is the reason. */
  halt: earlierSchema.optional(),
});

const stateSchema = z.object({ version: z.literal(1), stages: z.record(z.string(), recordSchema) });

export type Entered = NonNullable<StageRecord['entered']>;
export type EarlierStage = z.infer<typeof earlierSchema>;
export type StageWait = z.infer<typeof waitSchema>;
export type StageRecord = z.infer<typeof recordSchema>;

/** By Placement. */
export const stageRecordsOf = annotationReader(
  STAGE_STATE,
  (text): ReadonlyMap<string, StageRecord> => new Map(Object.entries(readStored(stateSchema, text)?.stages ?? {})),
);

export function stageStateOf(records: ReadonlyMap<string, StageRecord>): string | null {
  return records.size > 0
    ? JSON.stringify(stateSchema.parse({ version: 1, stages: Object.fromEntries(records) }))
    : null;
}

export const enteredIn = (records: ReadonlyMap<string, StageRecord>): Pinned[] =>
  [...records.values()].flatMap(({ entered }) => entered?.configs ?? []);

const INCOMPLETE_IN_WORDS: Readonly<Record<EarlierStage['why'], string>> = {
  'under-way': 'is not complete yet',
  failed: 'has failed',
  undone: 'was undone',
  paused: 'is paused',
  empty: 'has no cluster to try the revision on',
  unhealthy: 'is not healthy',
};

/** For use after "because". `nameOf` gives what people call a Placement. */
export function describeStageWait(wait: StageWait, nameOf: (placement: string) => string): string {
  switch (wait.is) {
    case 'earlier':
      return `the stage ${nameOf(wait.stage)} ${INCOMPLETE_IN_WORDS[wait.why]}`;
    case 'approval':
      return 'it needs an approval';
    case 'undone':
      return 'the revision was undone';
    case 'invalid':
      return "the add-on's spec cannot be used";
    case 'unhashed':
      return "the add-on's manager has not hashed its configs yet";
  }
}
