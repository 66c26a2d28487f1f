import type { KubeApi } from '../../resources/api.js';
import { hashOf } from '../../resources/hash.js';
import type { Kind } from '../../resources/kind.js';
import type { Stored } from '../../resources/meta.js';

const EXAMPLES = 5;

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
  const isMap = (value: unknown): value is object =>
    typeof value === 'object' && value !== null && !Array.isArray(value);
  if (!isMap(live) || !isMap(wanted)) return wanted ?? null;
  const keys = new Set([...Object.keys(live), ...Object.keys(wanted)]);
  return Object.fromEntries([...keys].map((key) => [key, replacing(Reflect.get(live, key), Reflect.get(wanted, key))]));
}

/** Sets the given status fields and leaves the others alone. Nothing is written if they are already so. */
export async function settleStatus<T extends Stored & { status?: object | undefined }>(
  api: KubeApi,
  kind: Kind<T>,
  live: T,
  wanted: Partial<NonNullable<T['status']>>,
): Promise<T> {
  const liveField = (field: string): unknown => Reflect.get(live.status ?? {}, field);
  const changed = Object.entries(wanted).filter(([field, value]) => !isSame(liveField(field), value));
  if (changed.length === 0) return live;
  return api.patchStatus(
    kind,
    live,
    Object.fromEntries(changed.map(([field, value]) => [field, replacing(liveField(field), value)])),
  );
}

/** A short, stable id for a value. */
export function digestOf(value: unknown): string {
  return hashOf(value).slice(0, 16);
}

function listed(shown: readonly string[], total: number): string {
  return shown.join(', ') + (total > shown.length ? ` and ${total - shown.length} more` : '');
}

/** "a, b, c and 7 more": a status stays small at any fleet size. */
export function examples(names: readonly string[], most = EXAMPLES): string {
  return listed(names.slice(0, most), names.length);
}

/** The `examples` that sort first. They are picked in one pass, because the names may be a whole fleet's. */
export function examplesByName(names: readonly string[]): string {
  let first: string[] = [];
  for (const name of names) {
    const last = first[EXAMPLES - 1];
    if (last === undefined || name < last) first = [...first, name].sort().slice(0, EXAMPLES);
  }
  return listed(first, names.length);
}
