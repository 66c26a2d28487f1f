import { z } from 'zod';
import { memoized } from './memoized.js';

// Schemas check only shapes at run time and never change an object, so hashes of stored content stay exact.
// Defaults, patterns and choices go into the CRD, where the API server applies them.

export const text = z.string().optional();
export const integer = z.number().meta({ type: 'integer' });
/** For a field that Troupe only passes on, which may be a bigint. */
export const int64 = z
  .unknown()
  .refine((value) => typeof value === 'number' || typeof value === 'bigint', 'expected an integer')
  .meta({ type: 'integer' });
export const flag = z.boolean().optional();
export const timestamp = z.string().meta({ format: 'date-time' });
export const stringMap = z.record(z.string(), z.string());
export const intOrString = z.union([z.number(), z.string()]).meta({ 'x-kubernetes-int-or-string': true });
export const quantities = z.record(z.string(), intOrString);

export const DNS_LABEL = '^[a-z0-9]([-a-z0-9]*[a-z0-9])?$';

export function list<T extends z.ZodType>(item: T): z.ZodOptional<z.ZodArray<T>> {
  return z.array(item).optional();
}

export function part<T extends z.ZodRawShape>(shape: T): z.ZodOptional<z.ZodObject<T>> {
  return z.object(shape).optional();
}

/** Someone else's CRD may allow more choices, so readers must expect any string. */
export function oneOf(...choices: string[]): z.ZodString {
  return z.string().meta({ enum: choices });
}

export function defaulted<T extends z.ZodType>(schema: T, value: unknown): z.ZodOptional<T> {
  return schema.optional().meta({ default: value });
}

const compiled = memoized((schema: z.ZodType) => z.compile(schema));

/** For hot paths: it makes neither a copy of the value nor a list of its faults. */
export function fits<S extends z.ZodType>(schema: S, value: unknown): value is z.input<S> {
  return z.validate(compiled(schema), value);
}
