import type { FieldSet } from '../../resources/field-owners.js';
import { isMap, memberOf, type Values } from '../../resources/values.js';
import { grouped } from '../../system/grouped.js';
import { fieldIn, hasSelf, isLeaf, itemsIn, keyOfItemsIn, union } from './field-set.js';

// What server-side apply would make of an object, worked out here for the cases in which the server cannot.

export interface MergeRules {
  /** These fields go if the manifest lacks them, unless they are also `theirs`. */
  readonly ours: FieldSet | undefined;
  readonly theirs: FieldSet | undefined;
  /** Paths in the result, such as `spec.ports[0]`, that get the manifest's value or none, whoever owns them. */
  readonly exact: readonly string[];
}

interface Position extends MergeRules {
  readonly path: string;
}

function mergedMap(live: Values, wanted: unknown, at: Position): Values {
  const keys = new Set([...Object.keys(live), ...Object.keys(isMap(wanted) ? wanted : {})]);
  const members = [...keys].map((key) => {
    const below = { ours: fieldIn(at.ours, key), theirs: fieldIn(at.theirs, key) };
    const path = at.path ? `${at.path}.${key}` : key;
    return [key, mergedAt(memberOf(live, key), memberOf(wanted, key), { ...at, ...below, path })] as const;
  });
  return Object.fromEntries(members.filter(([, value]) => value !== undefined));
}

function mergedList(live: readonly unknown[], wanted: unknown, at: Position): unknown {
  const keyOf = keyOfItemsIn([at.ours, at.theirs]);
  if (!keyOf) return wanted ?? live;
  const [ours, theirs] = [itemsIn(at.ours, keyOf), itemsIn(at.theirs, keyOf)];
  const wantedItems: readonly unknown[] = Array.isArray(wanted) ? wanted : [];
  const [liveByKey, wantedByKey] = [grouped(live, keyOf), grouped(wantedItems, keyOf)];
  const pairs: (readonly [live: unknown, wanted: unknown])[] = wantedItems.map((item) => {
    // Items with a repeated key cannot be matched, and are taken as they are written.
    const isUnique = [liveByKey, wantedByKey].every((byKey) => byKey.get(keyOf(item))?.length === 1);
    return [isUnique ? liveByKey.get(keyOf(item))?.[0] : undefined, item];
  });
  for (const [index, item] of live.entries()) {
    const key = keyOf(item);
    const stays = !hasSelf(ours.get(key)) || hasSelf(theirs.get(key));
    if (stays && !wantedByKey.has(key)) pairs.splice(index, 0, [item, undefined]);
  }
  const items = pairs.map(([liveItem, wantedItem], index) => {
    const key = keyOf(wantedItem ?? liveItem);
    const below = { ours: ours.get(key), theirs: theirs.get(key), path: `${at.path}[${index}]` };
    return mergedAt(liveItem, wantedItem, { ...at, ...below });
  });
  return items.filter((item) => item !== undefined);
}

function mergedAt(live: unknown, wanted: unknown, at: Position): unknown {
  const { ours, theirs, exact, path } = at;
  if (live === undefined || exact.includes(path)) return wanted;
  if (wanted === undefined || wanted === null) {
    const holdsExact = exact.some((each) => each.startsWith(`${path}.`) || each.startsWith(`${path}[`));
    // A manifest without annotations still leaves those that admission has added.
    if (holdsExact || (ours && !theirs && path !== 'metadata.annotations')) return wanted;
    if (!ours) return live;
  } else if (!isMap(wanted) && !Array.isArray(wanted)) return wanted;
  if (isLeaf(union([ours, theirs]))) return wanted ?? live;
  if (Array.isArray(live) && !isMap(wanted)) return mergedList(live, wanted, at);
  return isMap(live) && !Array.isArray(wanted) ? mergedMap(live, wanted, at) : (wanted ?? live);
}

/** The live object with the manifest's values, and without the fields that Troupe alone had and the manifest drops. */
export function merged<T extends object>(live: T, manifest: Values, rules: MergeRules): T {
  return mergedMap(live as Values, manifest, { ...rules, path: '' }) as T;
}
