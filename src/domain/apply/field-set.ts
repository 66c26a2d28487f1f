import type { FieldSet } from '../../resources/field-owners.js';
import { parseJson } from '../../resources/json.js';
import { isMap, memberOf } from '../../resources/values.js';
import { grouped } from '../../system/grouped.js';

// Sets of fields in the server's notation. A step is `f:NAME`, `k:{KEYS}` or `v:VALUE`, and `.` is the field itself.

const SELF = '.';
/** The keys of Kubernetes' own lists that a manifest may leave out. */
const DEFAULT_KEYS: Readonly<Record<string, string>> = { protocol: 'TCP' };

type MaybeSet = FieldSet | undefined;

const stepsIn = (set: MaybeSet): [string, FieldSet][] => Object.entries(set ?? {}).filter(([step]) => step !== SELF);

/** Whether the set has the field as a whole, and says nothing of its parts. */
export const isLeaf = (set: MaybeSet): boolean => set !== undefined && stepsIn(set).length === 0;

/** Whether the set has the field itself, and not only parts of it. */
export const hasSelf = (set: MaybeSet): boolean => set !== undefined && (SELF in set || isLeaf(set));

export const fieldIn = (set: MaybeSet, name: string): MaybeSet => set?.[`f:${name}`];

export const sizeOf = (set: MaybeSet): number =>
  isLeaf(set) ? 1 : stepsIn(set).reduce((sum, [, below]) => sum + sizeOf(below), 0);

function setOf(isMember: boolean, steps: readonly (readonly [string, MaybeSet])[]): MaybeSet {
  const present = steps.flatMap(([step, below]) => (below ? [[step, below] as const] : []));
  if (present.length === 0) return isMember ? {} : undefined;
  return Object.fromEntries(isMember ? [[SELF, {}], ...present] : present);
}

export function union(sets: readonly MaybeSet[]): MaybeSet {
  const steps = [...grouped(sets.flatMap(stepsIn), ([step]) => step)];
  return setOf(
    sets.some(hasSelf),
    steps.map(([step, all]) => [step, union(all.map(([, below]) => below))]),
  );
}

export function without(set: MaybeSet, other: MaybeSet): MaybeSet {
  if (!set || !other) return set;
  const steps = stepsIn(set).map(([step, below]) => [step, without(below, other[step])] as const);
  return setOf(hasSelf(set) && !hasSelf(other), steps);
}

export const overlaps = (set: MaybeSet, other: MaybeSet): boolean => sizeOf(without(set, other)) < sizeOf(set);

const itemNamedBy = (step: string): unknown => parseJson(step.slice(2));
const itemStepsIn = (set: MaybeSet): [string, FieldSet][] => stepsIn(set).filter(([step]) => /^[kv]:/.test(step));

export type KeyOfItem = (item: unknown) => string;

/** What tells the items of a list apart. Nothing comes back for a list that is owned as a whole, or by nobody. */
export function keyOfItemsIn(sets: readonly MaybeSet[]): KeyOfItem | undefined {
  const items = sets.flatMap(itemStepsIn).map(([step]) => itemNamedBy(step));
  if (items.length === 0) return undefined;
  const keys = [...new Set(items.filter(isMap).flatMap((item) => Object.keys(item)))];
  const partsOf = (item: unknown): unknown[] => keys.map((key) => memberOf(item, key) ?? DEFAULT_KEYS[key]);
  return (item) => (keys.length > 0 ? partsOf(item) : [item]).join('\0');
}

export function itemsIn(set: MaybeSet, keyOf: KeyOfItem): Map<string, FieldSet> {
  return new Map(itemStepsIn(set).map(([step, below]) => [keyOf(itemNamedBy(step)), below]));
}

/** Those of the fields that the value has. */
export function within(set: MaybeSet, value: unknown): MaybeSet {
  if (!set || value === undefined || value === null) return undefined;
  const keyOf = keyOfItemsIn([set]);
  const items = keyOf && Array.isArray(value) ? grouped<unknown, string>(value, keyOf) : undefined;
  const memberAt = (step: string): unknown =>
    keyOf ? items?.get(keyOf(itemNamedBy(step)))?.[0] : memberOf(value, step.slice(2));
  return setOf(
    // A list that has lost its last item is a field of its own.
    hasSelf(set) || items?.size === 0,
    stepsIn(set).map(([step, below]) => [step, within(below, memberAt(step))]),
  );
}
