import { z } from 'zod';
import { MEASUREMENT_STATE } from '../../resources/marks.js';
import { annotationReader, readStored, timestampOf } from '../../resources/meta.js';

// A soak is known by the time at which its install succeeded, which the install stores. Soaks pass in that order, so one time
// says which have, whatever the size of the fleet.

const verdictSchema = z.object({
  /** Stands for the revision and the measurement. */
  id: z.string(),
  /** The first soak that was measured. */
  from: z.iso.datetime(),
  /** The last soak through which it has held. */
  passed: z.iso.datetime().optional(),
  /** What did not hold. This is final. */
  breach: z.string().optional(),
  /** Why the soaks that are left take longer than the soak time. */
  delay: z.string().optional(),
  /** The last soak that has had no answer by its deadline. */
  overdue: z.iso.datetime().optional(),
});

const stateSchema = z.object({ version: z.literal(1), stages: z.record(z.string(), verdictSchema) });

/** What the controller has found of one stage's measurement. Everything that does not ask Prometheus goes by this. */
export type Verdict = z.infer<typeof verdictSchema>;

/** By Placement. */
export const verdictsOf = annotationReader(
  MEASUREMENT_STATE,
  (text): ReadonlyMap<string, Verdict> => new Map(Object.entries(readStored(stateSchema, text)?.stages ?? {})),
);

export function measurementStateOf(verdicts: ReadonlyMap<string, Verdict>): string | null {
  if (verdicts.size === 0) return null;
  return JSON.stringify(stateSchema.parse({ version: 1, stages: Object.fromEntries(verdicts) }));
}

export const timeAt = (ms: number): string => timestampOf(new Date(ms));

/** Whether the soak is the one that the time names, or an earlier one. */
export const isUpTo = (since: number, time: string | undefined): boolean => since < Date.parse(time ?? '') + 1000;

/** Why the stage has failed, if it has. For use after "because". */
export function describeFailure(verdict: Verdict | undefined): string | undefined {
  if (verdict?.breach !== undefined) return `its measurement failed: ${verdict.breach}`;
  if (verdict?.overdue === undefined) return undefined;
  return `its measurement had not passed by the progressDeadline${verdict.delay ? `: ${verdict.delay}` : ''}`;
}
