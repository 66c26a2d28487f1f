import { z } from 'zod';
import { addressSchema } from './address.js';
import { compareVersions } from './versions.js';

export const ENVELOPE_FORMAT = 1;

export const envelopeSchema = z.object({
  format: z.literal(ENVELOPE_FORMAT),
  from: addressSchema,
  to: addressSchema,
  /** What the message is about. A newer message on a topic replaces the older. */
  topic: z.string(),
  /** The version of the Kubernetes objects behind the message. */
  version: z.string().regex(/^\d*$/),
  /** The sender's lock epoch and message count. They only break ties between equal versions. */
  epoch: z.number(),
  sequence: z.number(),
  /** How often it has been sent on after its recipient moved. */
  hops: z.number(),
  trace: z.record(z.string(), z.string()),
  message: z.unknown(),
});

export type Envelope = z.infer<typeof envelopeSchema>;

/** Positive when `a` is the newer. */
export function compareEnvelopes(a: Envelope, b: Envelope): number {
  return compareVersions(a.version, b.version) || a.epoch - b.epoch || a.sequence - b.sequence;
}

/** Whether both carry one statement of one sender, whatever versions it was made at. */
export function isSameStatement(a: Envelope, b: Envelope): boolean {
  return a.from === b.from && a.epoch === b.epoch && a.sequence === b.sequence;
}

/**
 * What an operator tells one replica. It travels in the replica's mail queue, where a version that does not know it
 * ignores it. Like all mail it may arrive twice, so each is harmless when repeated.
 */
export const instructionSchema = z.discriminatedUnion('instruction', [
  z.object({ instruction: z.literal('drain.v1'), drained: z.boolean() }),
  z.object({ instruction: z.literal('restart.v1'), address: addressSchema, epoch: z.number() }),
  z.object({ instruction: z.literal('retry.v1'), address: addressSchema, topic: z.string() }),
]);

export type Instruction = z.infer<typeof instructionSchema>;

/** A message that was set aside because it kept crashing its actor. */
export const deadLetterSchema = z.object({ envelope: envelopeSchema, cause: z.string(), at: z.string() });

export type DeadLetter = z.infer<typeof deadLetterSchema>;
