import type { z } from 'zod';
import { sizeProblemIn } from '../spec/size.js';
import { unknownIn } from '../spec/unsupported.js';
import { fieldAt } from '../spec/validate.js';
import { namedSeaweedOf } from './references.js';
import type { S3Kind, S3Object } from './schema.js';

/** Each problem begins with the path of a field. Unknown fields come from a newer CRD of the SeaweedFS operator. */
export type Validation<Spec> =
  | { readonly is: 'valid'; readonly spec: Spec; readonly unknownFields: readonly string[] }
  | { readonly is: 'invalid'; readonly problems: readonly string[] };

export const unknownLimit = (field: string): string =>
  `${field}: Troupe does not know this field, which may limit rights`;

export function parseSpec<Spec>(schema: z.ZodType<Spec>, raw: unknown): Validation<Spec> {
  const sizeProblem = sizeProblemIn(raw);
  if (sizeProblem) return { is: 'invalid', problems: [sizeProblem] };
  const { success, data, error } = schema.safeParse(raw ?? {});
  if (success) return { is: 'valid', spec: data, unknownFields: unknownIn('spec', raw, data) };
  return { is: 'invalid', problems: error.issues.map(({ path, message }) => `${fieldAt(path)}: ${message}`) };
}

export function validate<Spec>(kind: S3Kind<Spec>, object: S3Object): Validation<Spec> {
  const parsed = parseSpec(kind.specSchema, object.spec);
  if (parsed.is === 'invalid') return parsed;
  const problems = [
    ...(namedSeaweedOf(kind, object) ? [] : [`spec.${kind.referenceField}: is not a valid name and namespace`]),
    // Every list in these kinds gives rights, so an item is never applied in part.
    ...parsed.unknownFields.filter((field) => field.includes('[')).map(unknownLimit),
    ...(kind.problemsIn?.(parsed.spec, object) ?? []),
  ];
  return problems.length > 0 ? { is: 'invalid', problems } : parsed;
}
