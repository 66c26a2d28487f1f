import { z } from 'zod';

/** What a delivery last found or did on one cluster. */
export const deliveryStateSchema = z.discriminatedUnion('is', [
  z.object({
    is: z.literal('applied'),
    health: z.enum(['healthy', 'pending', 'failed']),
    /** Whether that is because a container has crashed. */
    crashing: z.boolean().optional(),
    message: z.string(),
    /** Why it is not kept as its manifests say, whatever its health. */
    problem: z
      .object({ reason: z.enum(['Contended', 'CredentialsFailing', 'DataKept']), message: z.string() })
      .optional(),
    /** The fields of the template's `agentSpec` that had no effect. */
    ignored: z.array(z.string()).optional(),
    /** Sentences on what else was not applied as its author may expect. */
    notes: z.array(z.string()).optional(),
  }),
  /** The ManifestWorks are as they should be, and their status says the rest. */
  z.object({ is: z.literal('written') }),
  /** The member or the template refused it. What was running stays. */
  z.object({
    is: z.literal('refused'),
    reason: z.enum(['Invalid', 'Conflict']),
    message: z.string(),
    /** Why what is running can be neither checked nor repaired, if that is so. */
    unverified: z.string().optional(),
  }),
  /** Not done yet, for a reason that may pass. */
  z.object({ is: z.literal('waiting'), message: z.string() }),
  /** The revision needs an approval, for this reason. What was running stays. */
  z.object({ is: z.literal('held'), message: z.string() }),
  /** `left` says what could not be done on the way. */
  z.object({ is: z.literal('withdrawn'), left: z.string().optional() }),
]);
export type DeliveryState = z.infer<typeof deliveryStateSchema>;

/** The state with each of its messages rewritten. */
export function withMessages(state: DeliveryState, rewrite: (message: string) => string): DeliveryState {
  if (!('message' in state)) return state;
  const problem = state.is === 'applied' && state.problem;
  return {
    ...state,
    message: rewrite(state.message),
    ...(state.is === 'applied' && state.notes && { notes: state.notes.map((note) => rewrite(note)) }),
    ...(problem && { problem: { ...problem, message: rewrite(problem.message) } }),
  };
}
