import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { isRealCaBundle } from '../../domain/ca-bundle.js';
import { isRunnable } from '../../domain/hooks.js';
import { idOfManifest, type Manifest } from '../../domain/manifest.js';
import { isVolume } from '../../domain/removal/data.js';
import { flag, text } from '../../resources/fields.js';
import { digestOf } from '../../resources/hash.js';
import { REPLACE } from '../../resources/marks.js';
import type { Stored } from '../../resources/meta.js';
import { grouped } from '../../system/grouped.js';
import { type Field, foreignFieldsOf, hasPlaceFor, pathSchema, valueAt, withValueAt } from './owned-fields.js';

// The rules for the fields that hooks have set on a release's objects. Such a field follows the cluster, and Troupe
// applies it only to put it back, so nobody who changes it later is overruled.

export const hookFieldSchema = z.object({
  /** The object's. */
  id: z.string(),
  path: pathSchema,
  value: z.unknown(),
  /** If it replaces a value of the manifest: a digest of that value and, unless it is a CA bundle, of the revision. */
  replaces: text,
  /** Whether Troupe applies it. Leaving it out again would then remove it. */
  isApplied: flag,
});
export type HookField = z.infer<typeof hookFieldSchema>;

/** One object of a revision, and what the cluster has of it. */
export interface Sighting {
  readonly revision: string;
  readonly manifest: Manifest;
  readonly live: Stored | undefined;
}

/** Without it, a webhook refuses every request that it is asked about. */
const isCaBundle = ({ path }: Pick<Field, 'path'>): boolean => path.at(-1) === 'caBundle';

export const mayHaveCaBundle = (manifest: Manifest): boolean =>
  [['webhooks'], ['spec', 'conversion', 'webhook']].some((path) => valueAt(manifest, path)) ||
  manifest.kind === 'APIService';

/** What is filled into these belongs to one instance: a claim's volume, a Pod's node, a ServiceAccount's token. */
export const mayHaveHookFields = (manifest: Manifest): boolean =>
  !isVolume(manifest) && !isRunnable(manifest) && manifest.type !== 'kubernetes.io/service-account-token';

function replacedIn({ revision, manifest }: Omit<Sighting, 'live'>, field: Field): string | undefined {
  const value = valueAt(manifest, field.path);
  return value === undefined ? undefined : digestOf([isCaBundle(field) ? '' : revision, value]);
}

/** Whether the field still has a place in the manifest, which gives no value for it but the one that was replaced. */
export function holdsFor(object: Omit<Sighting, 'live'>, field: HookField): boolean {
  const replaced = replacedIn(object, field);
  const isAsItWas = replaced === field.replaces || (replaced === undefined && isCaBundle(field));
  return isAsItWas && hasPlaceFor(object.manifest, field.path);
}

const foreignIn = ({ live, manifest }: Sighting): Field[] => (live ? foreignFieldsOf(live, manifest) : []);
const markOf = ({ manifest }: Sighting, { path, value }: Field): string =>
  digestOf([idOfManifest(manifest), path, value]);

/** What others had set before the hooks ran. */
export const baselineOf = (object: Sighting): string[] => foreignIn(object).map((field) => markOf(object, field));

/** A hook may have run before anything was recorded, or under Helm. Then only a CA bundle can be told to be its work. */
function isFilledInCaBundle({ manifest }: Sighting, field: Field): boolean {
  return isCaBundle(field) && !isRealCaBundle(valueAt(manifest, field.path));
}

function followed(object: Sighting, field: HookField, foreign: readonly Field[], areHooksOver: boolean): HookField[] {
  if (!holdsFor(object, field)) return [field];
  if (!object.live || !hasPlaceFor(object.live, field.path)) return [{ ...field, isApplied: true }];
  const value = valueAt(object.live, field.path);
  // Any other field may be a request that an operator removes when it has acted, and must not get again.
  if (value === undefined) return isCaBundle(field) && !areHooksOver ? [{ ...field, isApplied: true }] : [];
  const isChanged = !isDeepStrictEqual(value, field.value);
  const isByAnother = foreign.some(({ path }) => isDeepStrictEqual(path, field.path));
  return [
    isChanged && isByAnother ? { ...field, value, isApplied: isCaBundle(field) ? field.isApplied : undefined } : field,
  ];
}

/**
 * One object's fields as they are now. With a `baseline`, hooks have just run, and what is not in it is their work.
 * Unless the object `mayBeWritten` anyway, finding a field causes no write.
 */
export function hookFieldsOf(
  object: Sighting,
  known: readonly HookField[],
  { baseline, mayBeWritten }: { readonly baseline: ReadonlySet<string> | undefined; readonly mayBeWritten: boolean },
): HookField[] {
  const foreign = foreignIn(object);
  const fields = known.flatMap((field) => followed(object, field, foreign, baseline !== undefined));
  const byPath = new Map(fields.map((field) => [digestOf(field.path), field]));
  for (const field of foreign) {
    const [key, isNew] = [digestOf(field.path), baseline?.has(markOf(object, field)) === false];
    const same = byPath.get(key);
    if ((same && holdsFor(object, same)) || !(isNew || isFilledInCaBundle(object, field))) continue;
    if (isDeepStrictEqual(valueAt(object.manifest, field.path), field.value)) continue;
    byPath.set(key, { id: idOfManifest(object.manifest), ...field, replaces: replacedIn(object, field) });
  }
  // Troupe hears of a change only to a field that it has applied too, and a CA bundle must be up to date.
  return [...byPath.values()].map((field) =>
    mayBeWritten && isCaBundle(field) ? { ...field, isApplied: true } : field,
  );
}

/** The manifests with the fields that a write could otherwise lose. */
export function withHookFields(
  revision: string,
  manifests: readonly Manifest[],
  fields: readonly HookField[],
): Manifest[] {
  const byId = grouped(fields, ({ id }) => id);
  return manifests.map((manifest) => {
    const isReplaceable = manifest.metadata.annotations?.[REPLACE] === 'true';
    return (byId.get(idOfManifest(manifest)) ?? [])
      .filter(
        (field) => holdsFor({ revision, manifest }, field) && (field.isApplied ?? field.replaces ?? isReplaceable),
      )
      .reduce((result, { path, value }) => withValueAt(result, path, value) as Manifest, manifest);
  });
}

/** Those that matter most come first, since a record has room for only so many. */
export const byImportance = (fields: readonly HookField[]): HookField[] =>
  fields.toSorted((a, b) => Number(isCaBundle(b)) - Number(isCaBundle(a)));
