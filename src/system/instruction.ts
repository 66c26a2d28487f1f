import { z } from 'zod';
import { addressSchema } from './address.js';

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
