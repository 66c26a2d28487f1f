import { z } from 'zod';
import type { Kind, KindName } from '../resources/kind.js';
import { type Stored, storedObject } from '../resources/meta.js';
import type { Values } from '../resources/values.js';

const fieldOwner = z.looseObject({
  manager: z.string().default(''),
  subresource: z.string().optional(),
  fieldsV1: z.custom<Values>().default({}),
});
const withOwners = z.object({ metadata: z.object({ managedFields: z.array(fieldOwner).default([]) }) });

/** The kind, read with any content and with `metadata.managedFields`. */
export const withManagedFields = (name: KindName): Kind => ({ ...name, schema: storedObject, withFieldOwners: true });

export const managedFieldsOf = (object: Stored): z.infer<typeof fieldOwner>[] =>
  withOwners.parse(object).metadata.managedFields;
