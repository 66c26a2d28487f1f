import { isDeepStrictEqual } from 'node:util';
import { z } from 'zod';
import { managedFieldsOf } from '../../kube/managed-fields.js';
import { FIELD_MANAGER } from '../../resources/marks.js';
import { readStored, type Stored } from '../../resources/meta.js';
import { isMap, memberOf, type Values } from '../../resources/values.js';

// The fields of an object, as its `managedFields` name them.

const keysSchema = z.custom<Values>(isMap);
/** Each step is a key of a map, or the keys of a list's item. */
export const pathSchema = z.array(z.union([z.string(), keysSchema]));
export type Path = z.infer<typeof pathSchema>;

export interface Field {
  readonly path: Path;
  readonly value: unknown;
}

/** What these set follows from the object, and they set it again. k3s has one name for all of its controllers. */
const CONTROL_PLANE = /^(kube-(controller-manager|scheduler|apiserver)|k3s|clusterrole-aggregation-controller)$/;

/** A manifest may leave out a key that has a default, such as a port's protocol. */
function indexOf(list: unknown, keys: Values): number {
  const matches = (item: unknown): boolean =>
    Object.entries(keys).every(([key, value]) => isDeepStrictEqual(memberOf(item, key) ?? value, value));
  return Array.isArray(list) ? list.findIndex(matches) : -1;
}

const at = (value: unknown, step: Path[number]): unknown =>
  typeof step === 'string' ? memberOf(value, step) : Array.isArray(value) ? value[indexOf(value, step)] : undefined;

export const valueAt = (object: unknown, path: Path): unknown => path.reduce(at, object) ?? undefined;

/** Whether the object has every list item that the path leads through. Maps can be made on the way. */
export function hasPlaceFor(object: unknown, path: Path): boolean {
  return path.slice(0, -1).every((step, i) => typeof step === 'string' || valueAt(object, path.slice(0, i + 1)));
}

export function withValueAt(object: unknown, [step, ...rest]: Path, value: unknown): unknown {
  if (step === undefined) return value;
  const inner = withValueAt(at(object, step), rest, value);
  if (typeof step === 'string') return { ...(isMap(object) && object), [step]: inner };
  const [items, index] = [Array.isArray(object) ? (object as unknown[]) : [], indexOf(object, step)];
  return index < 0 ? [...items, inner] : items.with(index, inner);
}

/** An item that the manifest lacks counts as one field, since its parts are nothing without it. */
function pathsIn(fields: Values, manifest: unknown, path: Path): Path[] {
  return Object.entries(fields).flatMap(([name, inner]) => {
    const keys = name.startsWith('k:') ? readStored(keysSchema, name.slice(2)) : undefined;
    const step = name.startsWith('f:') ? name.slice(2) : keys;
    if (step === undefined || !isMap(inner)) return [];
    const isWhole = keys ? at(manifest, keys) === undefined : Object.keys(inner).length === 0;
    return isWhole ? [[...path, step]] : pathsIn(inner, at(manifest, step), [...path, step]);
  });
}

const isContent = ([first, second]: Path): boolean =>
  first === 'metadata' ? second === 'labels' || second === 'annotations' : first !== 'status';

/** The fields that neither the object's installer nor the control plane has set. */
export function foreignFieldsOf(live: Stored, manifest: unknown): Field[] {
  const isForeign = (manager: string): boolean =>
    manager !== FIELD_MANAGER && !manager.startsWith('helm') && !CONTROL_PLANE.test(manager);
  return managedFieldsOf(live)
    .filter(({ manager, subresource }) => !subresource && isForeign(manager))
    .flatMap(({ fieldsV1 }) => pathsIn(fieldsV1, manifest, []))
    .map((path) => ({ path, value: valueAt(live, path) }))
    .filter(({ path, value }) => value !== undefined && isContent(path));
}
