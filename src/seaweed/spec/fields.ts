import { z } from 'zod';
import { parseQuantity } from '../../index.js';

// Limits are zod refinements, which are left out of the CRD. The API server therefore checks only types, and an invalid
// value gets the same condition with Troupe's CRD as with the SeaweedFS operator's.

export const text = z.string().optional();
export const flag = z.boolean().optional();

export function between(least: number, most = 2 ** 31 - 1): z.ZodNumber {
  return z
    .number()
    .refine((value) => Number.isInteger(value) && value >= least && value <= most, {
      error: most < 2 ** 31 - 1 ? `must be a whole number from ${least} to ${most}` : `must be at least ${least}`,
    })
    .meta({ type: 'integer' });
}

/** Empty text counts as unset, as it does for a Go program. */
export function textWhere(test: (value: string) => boolean, expected: string): z.ZodOptional<z.ZodString> {
  return z
    .string()
    .refine((value) => value === '' || test(value), `must be ${expected}`)
    .optional();
}

export const oneOf = (...choices: string[]): z.ZodOptional<z.ZodString> =>
  textWhere((value) => choices.includes(value), `one of ${choices.join(', ')}`);

export const quantity = z
  .union([z.number(), z.string()])
  .refine((value) => parseQuantity(value) !== undefined, 'must be a quantity, such as 500m or 10Gi')
  .meta({ 'x-kubernetes-int-or-string': true });
