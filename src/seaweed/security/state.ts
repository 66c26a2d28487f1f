import { z } from 'zod';
import { SECTIONS } from './settings.js';

// The record of a Seaweed's keys and of the step that each change is at. It is in a Secret that no pod mounts. The
// Secrets that pods do mount are written from it, and it is rebuilt from them, so that losing either loses no key.

export const STATE_FILE = 'state.json';

const section = z.enum(SECTIONS);
const count = z.number().int().nonnegative();
const pair = z.object({ certificate: z.string(), key: z.string() });
/** The CAs that pods are given. */
const trusted = z.array(z.string());
/** When the pods' Secret was last written, and whether they were then restarted to read it. */
const step = { since: z.number(), isRestarted: z.boolean() };

const authority = z.discriminatedUnion('is', [
  z.object({ is: z.literal('certManager'), trusted }),
  // There is no `signer` if the CA's key was not taken over.
  z.object({ is: z.literal('steady'), trusted, signer: pair.optional() }),
  // Pods learn to trust `next`, and keep the certificate from `signer`.
  z.object({ is: z.literal('trusting'), trusted, signer: pair.optional(), next: pair, ...step }),
  // Pods get a certificate from the new `signer`, and still trust the old CA.
  z.object({ is: z.literal('reissuing'), trusted, signer: pair, ...step }),
]);
export type Authority = z.infer<typeof authority>;

export const stateSchema = z.object({
  version: z.literal(1),
  hasTls: z.boolean(),
  authority: authority.optional(),
  keys: z.partialRecord(section, z.string().optional()),
  lifetimes: z.partialRecord(section, z.number().optional()),
  unchecked: z.array(section),
  /** The keys that the user has asked to replace. */
  stale: z.array(section),
  revisions: z.object({ epoch: count, certificates: count, keys: count }),
  /** How the pods are being restarted, until all of them have what this record says. */
  rollout: z.enum(['inOrder', 'atOnce']).optional(),
  /** The values of the annotations that have been acted on. */
  requests: z.object({ certificates: z.string().optional(), keys: z.string().optional() }),
  /** The generation at which pods were taken over with other settings than the spec's. They stay until it changes. */
  heldAt: z.number().optional(),
});
export type SecurityState = z.infer<typeof stateSchema>;

export const isChanging = ({ rollout, unchecked }: SecurityState): boolean =>
  rollout !== undefined || unchecked.length > 0;

/** Restarts the pods, by changing one of the counters in their templates. */
export function restarting(state: SecurityState, counter: keyof SecurityState['revisions']): SecurityState {
  const revisions = { ...state.revisions, [counter]: state.revisions[counter] + 1 };
  return { ...state, revisions, rollout: counter === 'epoch' ? 'atOnce' : (state.rollout ?? 'inOrder') };
}
