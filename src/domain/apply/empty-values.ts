import { isMap } from '../../resources/values.js';
import { isBuiltIn } from '../apply-order.js';
import { CRD, groupKindOf, type Manifest, type TypeMeta } from '../manifest.js';

const isEmpty = (key: string, member: unknown): boolean => member === null || (key === 'protocol' && member === '');

function withoutNulls(value: unknown, isItem = false): unknown {
  if (Array.isArray(value)) return value.map((item) => withoutNulls(item, true));
  if (!isMap(value)) return value;
  const members = Object.entries(value).filter(([key, member]) => !isItem || !isEmpty(key, member));
  return Object.fromEntries(members.map(([key, member]) => [key, withoutNulls(member)]));
}

/**
 * Templates leave keys such as a port's `protocol` empty. An apply would know the item by that null, and the stored one
 * by its default, and so keep both. Elsewhere a null may mean something: in a map of labels, or in a CRD's schema.
 */
export function withoutNullsInItems(manifest: Manifest): Manifest {
  return isBuiltIn(manifest) && groupKindOf(manifest) !== CRD ? (withoutNulls(manifest) as Manifest) : manifest;
}

function hasEmptyList(value: unknown): boolean {
  if (Array.isArray(value)) return value.length === 0 || value.some(hasEmptyList);
  return isMap(value) && Object.values(value).some(hasEmptyList);
}

/**
 * An apply owns only the items of a keyed list, so it removes one that becomes empty, and never one that was. Only a custom
 * resource stores an empty list, and only its CRD says which are keyed.
 */
export const mayHaveEmptySet = (type: TypeMeta, object: object): boolean =>
  !isBuiltIn(type) && hasEmptyList({ ...object, metadata: undefined, status: undefined });
