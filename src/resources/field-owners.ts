import { z } from 'zod';

/** The `fieldsV1` of a field manager. */
export interface FieldSet {
  readonly [step: string]: FieldSet;
}

/** One entry of `metadata.managedFields`. */
export const fieldOwnerSchema = z.looseObject({
  manager: z.string().default(''),
  operation: z.string().optional(),
  apiVersion: z.string().optional(),
  subresource: z.string().optional(),
  fieldsV1: z.custom<FieldSet>().default({}),
});

export type FieldOwner = z.infer<typeof fieldOwnerSchema>;
