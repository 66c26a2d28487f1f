import { isDeepStrictEqual } from 'node:util';
import { groupKindOf, type Manifest } from '../../domain/manifest.js';
import { configsUsedBy } from '../../domain/removal/data.js';
import { isSame } from '../../resources/compare.js';
import { hashOf } from '../../resources/hash.js';
import { memoized } from '../../resources/memoized.js';
import { MIB } from '../../resources/size.js';
import { isMap, memberOf } from '../../resources/values.js';
import { grouped } from '../../system/grouped.js';
import { counterUpTo } from '../limits.js';
import { type ChartObject, idOfChartObject, isConfig } from './output.js';
import { isWhollyGenerated, spliced } from './splice.js';

// Whatever differs between two renders of the same input is generated, and keeps the value that it had.

/** Texts with generated values are compared word by word, which takes time. */
const GENERATED_TEXT_LIMIT = 2 * MIB;
const CHECKSUM = /^[0-9a-f]{40,128}$/;

/** One generated value in an object: as it came out of two renders, and what was there before. */
interface Leaf {
  readonly path: readonly string[];
  readonly fresh: unknown;
  readonly second: unknown;
  readonly earlier: unknown;
}

type List = readonly unknown[];

const nameOf = (item: unknown): unknown => memberOf(item, 'name');
/** An argument such as `--token=…` is known by its start. */
const flagOf = (item: unknown): string | undefined =>
  typeof item === 'string' ? /^-[\w.-]+=/.exec(item)?.[0] : undefined;

const byName = memoized((list: List) => grouped(list, nameOf));
const byFlag = memoized((list: List) => grouped(list, flagOf));
const byHash = memoized((list: List) => grouped(list, hashOf));

function isPermutation(list: List, other: unknown): boolean {
  if (!Array.isArray(other) || other.length !== list.length) return false;
  return [...byHash(list)].every(([hash, copies]) => byHash(other).get(hash)?.length === copies.length);
}

/** `keys` and `values` give a map's members in any order, so the second render may have an item at another index. */
function secondItem(list: List, item: unknown, index: number): unknown {
  const name = nameOf(item);
  if (name === undefined ? isDeepStrictEqual(item, list[index]) : name === nameOf(list[index])) return list[index];
  return (name === undefined ? byHash(list).get(hashOf(item)) : byName(list).get(name))?.[0] ?? list[index];
}

/** Lists change between versions of a chart, so an item whose name is not generated is matched by name. */
function earlierItem(list: unknown, item: unknown, second: unknown, index: number): unknown {
  if (!Array.isArray(list)) return undefined;
  const [name, flag] = [nameOf(item), flagOf(item)];
  if (name !== undefined && name === nameOf(second)) return byName(list).get(name)?.[0];
  return flag ? byFlag(list).get(flag)?.[0] : list[index];
}

/** The fresh value, with each generated leaf as `replace` has it. */
function mapLeaves(leaf: Leaf, replace: (leaf: Leaf) => unknown): unknown {
  const { path, fresh, second, earlier } = leaf;
  if (second === undefined || isDeepStrictEqual(fresh, second)) return fresh;
  if (Array.isArray(fresh) && Array.isArray(second)) {
    const items = fresh.map((item: unknown, i) => {
      const inner = { path: [...path, String(i)], fresh: item, second: secondItem(second, item, i) };
      return mapLeaves({ ...inner, earlier: earlierItem(earlier, item, inner.second, i) }, replace);
    });
    return isPermutation(fresh, second) && isPermutation(fresh, earlier) ? earlier : items;
  }
  if (!isMap(fresh)) return replace(leaf);
  const members = Object.entries(fresh).map(([key, member]) => {
    const inner = { path: [...path, key], fresh: member, second: memberOf(second, key) };
    return [key, mapLeaves({ ...inner, earlier: memberOf(earlier, key) }, replace)];
  });
  return Object.fromEntries(members);
}

export const decoded = (text: string): string => Buffer.from(text, 'base64').toString('latin1');
const encoded = (text: string): string => Buffer.from(text, 'latin1').toString('base64');
const isEncoded = (manifest: Manifest, { path }: Leaf): boolean =>
  groupKindOf(manifest) === 'Secret' && path[0] === 'data';

/** The leaf as plain text, if it is text. An empty value is nothing to keep. */
function textsOf(manifest: Manifest, leaf: Leaf): { fresh: string; second: string; earlier?: string } | undefined {
  const { fresh, second, earlier } = leaf;
  if (typeof fresh !== 'string' || typeof second !== 'string') return undefined;
  const plain = isEncoded(manifest, leaf) ? decoded : (text: string): string => text;
  return {
    fresh: plain(fresh),
    second: plain(second),
    ...(typeof earlier === 'string' && earlier && { earlier: plain(earlier) }),
  };
}

const isChecksum = ({ path, fresh }: Pick<Leaf, 'path' | 'fresh'>): boolean =>
  path.at(-2) === 'annotations' && path.at(-4) === 'template' && typeof fresh === 'string' && CHECKSUM.test(fresh);

/** Whether a config's data differs. A key that only the object on the cluster has is someone else's, and does not count. */
function hasChanged({ data }: Manifest, predecessor: unknown): boolean {
  const before = memberOf(predecessor, 'data');
  const isLive = memberOf(memberOf(predecessor, 'metadata'), 'uid') !== undefined;
  return !isSame(isLive && isMap(before) ? { ...before, ...(isMap(data) && data) } : data, before);
}

/** By the index of a rendered object, the object that it replaces. */
export type Predecessors = ReadonlyMap<number, unknown>;

export interface RenderPair {
  readonly objects: readonly ChartObject[];
  readonly second: readonly ChartObject[];
  /** Files that generate values, although these two renders agree on them. */
  readonly files?: readonly string[];
}

const differingIn = ({ objects, second }: RenderPair): ChartObject[] =>
  objects.filter((each, i) => !isDeepStrictEqual(each, second[i]));

const generatingFilesOf = (pair: RenderPair): Set<string> =>
  new Set([...differingIn(pair).map(({ source }) => source), ...(pair.files ?? [])]);

/** The value, with the checksums of `second` wherever those differ from the ones in `fresh`. */
function withChecksums(value: unknown, leaf: Omit<Leaf, 'earlier'>): unknown {
  const { path, fresh, second } = leaf;
  if (isDeepStrictEqual(fresh, second)) return value;
  if (!isMap(value)) return isChecksum(leaf) ? second : value;
  const members = Object.entries(value).map(([key, member]) => {
    const inner = { path: [...path, key], fresh: memberOf(fresh, key), second: memberOf(second, key) };
    return [key, withChecksums(member, inner)];
  });
  return Object.fromEntries(members);
}

/**
 * A chart that finds its generated values with `lookup` renders the same twice. Its checksums of them are not those that it
 * gave at the `first` install, though, and would restart the pods. So they count as generated still.
 */
export function withGeneratedChecksums({ objects, second }: RenderPair, first: RenderPair): RenderPair {
  const indexes = new Map(first.objects.map((object, i) => [idOfChartObject(object), i]));
  const marked = second.map((object) => {
    const i = indexes.get(idOfChartObject(object)) ?? -1;
    const root = { path: [], fresh: first.objects[i]?.manifest, second: first.second[i]?.manifest };
    return { ...object, manifest: withChecksums(object.manifest, root) as Manifest };
  });
  return { objects, second: marked, files: [...generatingFilesOf(first)] };
}

/**
 * Finds the predecessor of each object from a file that generates something, and of the configs that such an object uses:
 * in `history`, newest first, or else on the cluster.
 */
export async function predecessorsOf(
  pair: RenderPair,
  history: readonly (readonly ChartObject[])[],
  live: (manifest: Manifest) => Promise<unknown>,
): Promise<Predecessors> {
  const { objects, second } = pair;
  const [differing, files] = [differingIn(pair), generatingFilesOf(pair)];
  const used = new Set(differing.flatMap(({ manifest }) => configsUsedBy(manifest)));
  const fileAndKindOf = ({ source, manifest }: ChartObject): string => `${manifest.kind} ${source}`;
  const earlierById = grouped(history.flat(), idOfChartObject);
  const [siblings, ...earlierSiblings] = [objects, ...history].map((each) => grouped(each, fileAndKindOf));
  const found = new Map<number, unknown>();
  for (const [i, object] of objects.entries()) {
    const { source, manifest } = object;
    if (!files.has(source) && !used.has(idOfChartObject(object))) continue;
    if (manifest.metadata.name === second[i]?.manifest.metadata.name) {
      found.set(i, earlierById.get(idOfChartObject(object))?.[0]?.manifest ?? (await live(manifest)));
    } else if (groupKindOf(manifest) !== 'Job.batch') {
      // A Job has a random name so that it runs again. Anything else is matched by its position in its file.
      const position = siblings?.get(fileAndKindOf(object))?.indexOf(object) ?? 0;
      found.set(i, earlierSiblings.map((each) => each.get(fileAndKindOf(object))?.[position]).find(Boolean)?.manifest);
    }
  }
  return found;
}

/** The objects with their generated values as they were. `isWhole` says that none of them is new. */
export function carriedOver(
  pair: RenderPair,
  predecessors: Predecessors,
): { objects: ChartObject[]; isWhole: boolean } {
  const { objects, second } = pair;
  const mapAll = (replace: (leaf: Leaf, manifest: Manifest) => unknown): ChartObject[] =>
    objects.map(({ source, manifest }, i) => {
      const root = { path: [], fresh: manifest, second: second[i]?.manifest, earlier: predecessors.get(i) };
      return { source, manifest: mapLeaves(root, (leaf) => replace(leaf, manifest)) as Manifest };
    });

  // One value may be used in several places, of which some are new.
  const known = new Map<string, string>();
  const tooLong = `the texts with generated values are longer than the limit of ${GENERATED_TEXT_LIMIT / MIB} MiB`;
  const count = counterUpTo(GENERATED_TEXT_LIMIT, tooLong);
  mapAll((leaf, manifest) => {
    const texts = textsOf(manifest, leaf);
    count(texts?.fresh.length ?? 0);
    if (!texts?.earlier || !isWhollyGenerated(texts)) return;
    known.set(texts.fresh, texts.earlier).set(encoded(texts.fresh), encoded(texts.earlier));
  });

  const outcome = { isWhole: true };
  const keep = (leaf: Leaf, manifest: Manifest): unknown => {
    const texts = textsOf(manifest, leaf);
    if (!texts) {
      outcome.isWhole &&= leaf.earlier !== undefined;
      return leaf.earlier ?? leaf.fresh;
    }
    const { text, isWhole } = spliced(texts, texts.earlier, known);
    if (!isWhole && !isChecksum(leaf)) outcome.isWhole = false;
    return isEncoded(manifest, leaf) ? encoded(text) : text;
  };
  const kept = mapAll(keep);

  // A checksum of a file with a generated value differs every time too. Its job is to restart pods when the file changes.
  // It may cover other files as well, so every config that the pods use counts.
  const files = generatingFilesOf(pair);
  const changed = kept.filter(
    ({ manifest }, i) => predecessors.has(i) && isConfig(manifest) && hasChanged(manifest, predecessors.get(i)),
  );
  const changedIds = new Set(changed.map(idOfChartObject));
  const hasFileChanged = changed.some(({ source }) => files.has(source));
  const isStale = memoized(
    (manifest: Manifest) => hasFileChanged || configsUsedBy(manifest).some((id) => changedIds.has(id)),
  );
  const result = mapAll((leaf, manifest) =>
    isChecksum(leaf) && isStale(manifest) ? leaf.fresh : keep(leaf, manifest),
  );
  return { objects: result, isWhole: outcome.isWhole };
}
