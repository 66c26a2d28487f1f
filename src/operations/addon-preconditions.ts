import { z } from 'zod';
import { PAUSED_PLACEMENTS, UNDO } from '../resources/marks.js';

// An add-on's `resourceVersion` changes with every status write, so it cannot stand for what a person has seen.

const stateSchema = z.strictObject({
  uid: z.string().max(200).describe("The add-on's metadata.uid."),
  generation: z.int().min(0).describe('Its metadata.generation.'),
  revision: z.int().min(0).describe('The newest revision in its history, or 0 if there is none.'),
  undo: z.string().describe(`Its annotation ${UNDO}, or "" if there is none.`),
  paused: z.boolean().describe('Whether it is paused as a whole.'),
  pausedPlacements: z.string().describe(`Its annotation ${PAUSED_PLACEMENTS}, or "" if there is none.`),
});

export const expectedSchema = stateSchema.partial();

/** What decides the effect of an action on an add-on. */
export type ControlState = z.infer<typeof stateSchema>;
/** As much of that as the author of an action saw. */
export type Expected = z.infer<typeof expectedSchema>;

/** The first way in which the add-on is not as expected, if there is one. */
export function differenceFrom(expected: Expected, state: ControlState): string | undefined {
  const differs = (field: keyof ControlState): boolean =>
    expected[field] !== undefined && expected[field] !== state[field];
  if (differs('uid')) return 'it was deleted and created again';
  if (differs('revision')) return `it is at revision ${state.revision}, not ${expected.revision ?? 0}`;
  if (differs('generation')) return 'its spec was edited';
  if (differs('undo')) return state.undo ? `its undo is now ${JSON.stringify(state.undo)}` : 'its undo was taken back';
  if (differs('paused')) return state.paused ? 'it was paused' : 'it was resumed';
  if (differs('pausedPlacements')) return 'one of its Placements was paused or resumed';
  return undefined;
}
