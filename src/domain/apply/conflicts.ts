import type { FieldSet } from '../../resources/field-owners.js';
import type { StatusCause } from '../../resources/status.js';
import { memberOf } from '../../resources/values.js';
import { fieldIn } from './field-set.js';

// Fields of a built-in object that are not Troupe's, and yet cannot stay beside what its manifest says.

const parentOf = (path: string): string => path.replace(/(\.[^.[]+|\[[^[]*\])$/, '');
const listAround = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf('[')));

function scopeOf({ field, reason }: StatusCause): string {
  // Someone else's item repeats a name, or makes names necessary.
  if (reason === 'FieldValueDuplicate' || reason === 'FieldValueRequired') return listAround(field) || field;
  if (reason !== 'FieldValueForbidden' && reason !== 'FieldValueInvalid') return '';
  // Of two fields that exclude each other, the server may name either.
  const parent = parentOf(field);
  const isUnion = reason === 'FieldValueForbidden' ? parent.includes('.') : parent.endsWith(']');
  return isUnion ? parent : field;
}

/**
 * The parts of an object that have to be exactly as the manifest has them, by the causes of the server's refusal. A
 * Deployment that is to be `Recreate`, for one, still has the `rollingUpdate` that the server gave it by default.
 */
export function conflictingPaths(causes: readonly StatusCause[], tried: readonly string[] = []): string[] {
  return (
    causes
      .map(scopeOf)
      // The server numbers a StatefulSet's volumes after its claim templates, so it may have meant another.
      .map((path) => (tried.includes(path) ? path.replace(/(?<=\.volumes)\[\d+\]$/, '') : path))
      // A fault of a whole `spec` is about a field that may not change, and is no reason to drop other people's.
      .filter((path) => path.includes('.') && !tried.includes(path))
  );
}

const POD_SPECS = [['spec'], ['spec', 'template', 'spec'], ['spec', 'jobTemplate', 'spec', 'template', 'spec']];
/** The server fills in each of these from the other, so neither can be removed alone. */
const ACCOUNT_FIELDS = ['serviceAccountName', 'serviceAccount'];

/** The path to the pod spec whose ServiceAccount is among the fields. */
export function podSpecWithAccountIn(fields: readonly FieldSet[]): readonly string[] | undefined {
  return POD_SPECS.find((path) =>
    fields.some((set) => ACCOUNT_FIELDS.some((name) => [...path, name].reduce(fieldIn, set))),
  );
}

/** The paths of a ServiceAccount's name and its alias, unless the manifest sets the name, which then decides. */
export function staleAccountPaths(podSpec: readonly string[] | undefined, manifest: unknown): string[] {
  if (!podSpec || [...podSpec, 'serviceAccountName'].reduce(memberOf, manifest)) return [];
  return ACCOUNT_FIELDS.map((name) => [...podSpec, name].join('.'));
}
