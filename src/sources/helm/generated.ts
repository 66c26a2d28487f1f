import { isDeepStrictEqual } from 'node:util';
import { groupKindOf, type Manifest } from '../../domain/manifest.js';
import { configsUsedBy } from '../../domain/removal/data.js';
import { isSame } from '../../resources/compare.js';
import { grouped } from '../../system/grouped.js';
import { hashOf } from '../../resources/hash.js';
import { remembered } from '../../resources/remembered.js';
import { MIB } from '../../resources/size.js';
import { isMap, memberOf } from '../../resources/values.js';
import { counterUpTo } from '../limits.js';
import { type ChartObject, idOfChartObject, isConfig } from './output.js';
import { isWhollyGenerated, spliced } from './splice.js';

// Whatever differs between two renders of the same input is generated, and keeps the value that it had.

/** They are compared word by word. */
const GENERATED_TEXT_LIMIT = 2 * MIB;
const CHECKSUM = /^[0-9a-f]{40,128}$/;

/** One generated value in an object: two draws of it, and what was there before. */
interface Leaf {
  readonly path: readonly string[];
  readonly fresh: unknown;
  readonly twin: unknown;
  readonly earlier: unknown;
}

type List = readonly unknown[];

const nameOf = (item: unknown): unknown => memberOf(item, 'name');
/** An argument such as `--token=…` is known by its start. */
const flagOf = (item: unknown): string | undefined =>
  typeof item === 'string' ? /^-[\w.-]+=/.exec(item)?.[0] : undefined;

const byName = remembered((list: List) => grouped(list, nameOf));
const byFlag = remembered((list: List) => grouped(list, flagOf));
const byHash = remembered((list: List) => grouped(list, hashOf));

function isPermutation(list: List, other: unknown): boolean {
  if (!Array.isArray(other) || other.length !== list.length) return false;
  return [...byHash(list)].every(([hash, copies]) => byHash(other).get(hash)?.length === copies.length);
}

/** `keys` and `values` give a map's members in any order, so an item's twin may be at another place. */
function twinItem(list: List, item: unknown, index: number): unknown {
  const name = nameOf(item);
  if (name === undefined ? isDeepStrictEqual(item, list[index]) : name === nameOf(list[index])) return list[index];
  return (name === undefined ? byHash(list).get(hashOf(item)) : byName(list).get(name))?.[0] ?? list[index];
}

/** Lists change between versions of a chart, so an item with a steady name is known by that. */
function earlierItem(list: unknown, item: unknown, twin: unknown, index: number): unknown {
  if (!Array.isArray(list)) return undefined;
  const [name, flag] = [nameOf(item), flagOf(item)];
  if (name !== undefined && name === nameOf(twin)) return byName(list).get(name)?.[0];
  return flag ? byFlag(list).get(flag)?.[0] : list[index];
}

/** The fresh value, with each generated leaf as `replace` has it. */
function mapLeaves(leaf: Leaf, replace: (leaf: Leaf) => unknown): unknown {
  const { path, fresh, twin, earlier } = leaf;
  if (twin === undefined || isDeepStrictEqual(fresh, twin)) return fresh;
  if (Array.isArray(fresh) && Array.isArray(twin)) {
    const items = fresh.map((item: unknown, i) => {
      const inner = { path: [...path, String(i)], fresh: item, twin: twinItem(twin, item, i) };
      return mapLeaves({ ...inner, earlier: earlierItem(earlier, item, inner.twin, i) }, replace);
    });
    return isPermutation(fresh, twin) && isPermutation(fresh, earlier) ? earlier : items;
  }
  if (!isMap(fresh)) return replace(leaf);
  const members = Object.entries(fresh).map(([key, member]) => {
    const inner = { path: [...path, key], fresh: member, twin: memberOf(twin, key), earlier: memberOf(earlier, key) };
    return [key, mapLeaves(inner, replace)];
  });
  return Object.fromEntries(members);
}

export const decoded = (text: string): string => Buffer.from(text, 'base64').toString('latin1');
const encoded = (text: string): string => Buffer.from(text, 'latin1').toString('base64');
const isEncoded = (manifest: Manifest, { path }: Leaf): boolean =>
  groupKindOf(manifest) === 'Secret' && path[0] === 'data';

/** The leaf as plain text, if it is text. An empty value is nothing to keep. */
function textsOf(manifest: Manifest, leaf: Leaf): { fresh: string; twin: string; earlier?: string } | undefined {
  const { fresh, twin, earlier } = leaf;
  if (typeof fresh !== 'string' || typeof twin !== 'string') return undefined;
  const plain = isEncoded(manifest, leaf) ? decoded : (text: string): string => text;
  return {
    fresh: plain(fresh),
    twin: plain(twin),
    ...(typeof earlier === 'string' && earlier && { earlier: plain(earlier) }),
  };
}

const isChecksum = ({ path, fresh }: Leaf): boolean =>
  path.at(-2) === 'annotations' && path.at(-4) === 'template' && typeof fresh === 'string' && CHECKSUM.test(fresh);

/** Whether a config's data differs. A key that only the object on the cluster has is someone else's, and does not count. */
function hasChanged({ data }: Manifest, predecessor: unknown): boolean {
  const before = memberOf(predecessor, 'data');
  const isLive = memberOf(memberOf(predecessor, 'metadata'), 'uid') !== undefined;
  return !isSame(isLive && isMap(before) ? { ...before, ...(isMap(data) && data) } : data, before);
}

/** The object that a piece replaces, if it replaces one. */
export type Predecessors = ReadonlyMap<number, unknown>;

export interface Draws {
  readonly pieces: readonly ChartObject[];
  readonly twin: readonly ChartObject[];
}

const unsteadyIn = ({ pieces, twin }: Draws): ChartObject[] =>
  pieces.filter((each, i) => !isDeepStrictEqual(each, twin[i]));

/**
 * Finds the predecessor of each piece from a file that generates something, and of the configs that such a piece uses:
 * in `history`, newest first, or else on the cluster.
 */
export async function predecessorsOf(
  { pieces, twin }: Draws,
  history: readonly (readonly ChartObject[])[],
  standing: (manifest: Manifest) => Promise<unknown>,
): Promise<Predecessors> {
  const unsteady = unsteadyIn({ pieces, twin });
  const files = new Set(unsteady.map(({ source }) => source));
  const used = new Set(unsteady.flatMap(({ manifest }) => configsUsedBy(manifest)));
  const familyOf = ({ source, manifest }: ChartObject): string => `${manifest.kind} ${source}`;
  const namesakes = grouped(history.flat(), idOfChartObject);
  const [siblings, ...earlierSiblings] = [pieces, ...history].map((each) => grouped(each, familyOf));
  const found = new Map<number, unknown>();
  for (const [i, piece] of pieces.entries()) {
    const { source, manifest } = piece;
    if (!files.has(source) && !used.has(idOfChartObject(piece))) continue;
    if (manifest.metadata.name === twin[i]?.manifest.metadata.name) {
      found.set(i, namesakes.get(idOfChartObject(piece))?.[0]?.manifest ?? (await standing(manifest)));
    } else if (groupKindOf(manifest) !== 'Job.batch') {
      // A Job has a random name so that it runs again. Anything else is known by its place in its file.
      const place = siblings?.get(familyOf(piece))?.indexOf(piece) ?? 0;
      found.set(i, earlierSiblings.map((each) => each.get(familyOf(piece))?.[place]).find(Boolean)?.manifest);
    }
  }
  return found;
}

/** The pieces with their generated values as they were. `isWhole` says that none of them is new. */
export function carriedOver(
  { pieces, twin }: Draws,
  predecessors: Predecessors,
): { pieces: ChartObject[]; isWhole: boolean } {
  const mapAll = (replace: (leaf: Leaf, manifest: Manifest) => unknown): ChartObject[] =>
    pieces.map(({ source, manifest }, i) => {
      const root = { path: [], fresh: manifest, twin: twin[i]?.manifest, earlier: predecessors.get(i) };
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
  const files = new Set(unsteadyIn({ pieces, twin }).map(({ source }) => source));
  const changed = kept.filter(
    ({ manifest }, i) => predecessors.has(i) && isConfig(manifest) && hasChanged(manifest, predecessors.get(i)),
  );
  const changedIds = new Set(changed.map(idOfChartObject));
  const hasFileChanged = changed.some(({ source }) => files.has(source));
  const isStale = remembered(
    (manifest: Manifest) => hasFileChanged || configsUsedBy(manifest).some((id) => changedIds.has(id)),
  );
  const result = mapAll((leaf, manifest) =>
    isChecksum(leaf) && isStale(manifest) ? leaf.fresh : keep(leaf, manifest),
  );
  return { pieces: result, isWhole: outcome.isWhole };
}
