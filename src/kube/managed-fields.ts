import { z } from 'zod';
import { type FieldOwner, fieldOwnerSchema } from '../resources/field-owners.js';
import type { Kind, KindName } from '../resources/kind.js';
import { type Stored, storedObject } from '../resources/meta.js';

const withOwners = z.object({ metadata: z.object({ managedFields: z.array(fieldOwnerSchema).default([]) }) });

/** The kind, read with any content and with `metadata.managedFields`. */
export const withManagedFields = (name: KindName): Kind => ({ ...name, schema: storedObject, withFieldOwners: true });

export const managedFieldsOf = (object: Stored): FieldOwner[] => withOwners.parse(object).metadata.managedFields;
