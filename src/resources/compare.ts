import { isMap } from './values.js';

function isEmpty(value: unknown): boolean {
  return value === undefined || value === null || (typeof value === 'object' && Object.keys(value).length === 0);
}

/** Whether two values would be stored alike. An empty list or map counts as absent, as it does for Go's encoder. */
export function isSame(a: unknown, b: unknown): boolean {
  if (a === b || (isEmpty(a) && isEmpty(b))) return true;
  if (typeof a !== 'object' || typeof b !== 'object' || a === null || b === null) return false;
  // An empty item still counts: a toleration with no fields is not the same as no toleration.
  if (Array.isArray(a) && Array.isArray(b) && a.length !== b.length) return false;
  return (
    Object.keys(a).every((key) => isSame(Reflect.get(a, key), Reflect.get(b, key))) &&
    Object.keys(b).every((key) => Object.hasOwn(a, key) || isEmpty(Reflect.get(b, key)))
  );
}

/** The merge patch that turns `live` into `wanted`, removing what `wanted` lacks. */
export function replacing(live: unknown, wanted: unknown): unknown {
  if (!isMap(live) || !isMap(wanted)) return wanted ?? null;
  const keys = new Set([...Object.keys(live), ...Object.keys(wanted)]);
  return Object.fromEntries([...keys].map((key) => [key, replacing(Reflect.get(live, key), Reflect.get(wanted, key))]));
}
