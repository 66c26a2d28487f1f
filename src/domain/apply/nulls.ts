import { isMap } from '../../resources/values.js';
import { isBuiltIn } from '../apply-order.js';
import { CRD, groupKindOf, type Manifest } from '../manifest.js';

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
