import { toJson } from '../../resources/json.js';
import { MIB } from '../../resources/size.js';
import type { Scalar } from './fields.js';
import { type ListQuery, type Marker, passes, sortingOf } from './query.js';

export interface Item {
  readonly id: string;
}

export interface Batch<T> {
  readonly items: readonly T[];
  /** What the source takes to begin again at this batch. The first has none. */
  readonly cursor?: string | undefined;
  readonly isLast: boolean;
  /** How many items that pass the filters come after this batch, if that is known. */
  readonly remaining?: number | undefined;
}

/** Gives every item, with the batches in the order of their ids. It may begin earlier than `cursor` asks. */
export type Source<T> = (cursor: string | undefined) => AsyncIterable<Batch<T>> | Iterable<Batch<T>>;

export interface Page<T> {
  readonly items: readonly T[];
  readonly total: number | undefined;
  readonly next: Marker | undefined;
}

type Place = Pick<Marker, 'value' | 'id'>;

interface Candidate<T> {
  readonly item: T;
  readonly place: Place;
  readonly cursor: string | undefined;
  size?: number;
}

/** Of JSON. More would be held for as long as its reader liked, and could stall the replica while it is written. */
export const PAGE_CHARACTERS = 4 * MIB;
/** A marker holds the value, and must fit in a URL. */
const SORTED_CHARACTERS = 256;

function compareScalars(a: Scalar | undefined, b: Scalar | undefined): number {
  if (a === b) return 0;
  if (a === undefined || b === undefined) return a === undefined ? -1 : 1;
  return (typeof a === typeof b ? a < b : typeof a < typeof b) ? -1 : 1;
}

/** Ties go by id, in the order in which the hub keeps its keys. */
function comparePlaces(a: Place, b: Place): number {
  return compareScalars(a.value, b.value) || compareScalars(a.id.replace(':', '/'), b.id.replace(':', '/'));
}

function placeOf(item: Item, { sort }: ListQuery): Place {
  const [value] = sort.name === 'id' ? [] : sort.read(item);
  return { id: item.id, value: typeof value === 'string' ? value.slice(0, SORTED_CHARACTERS) : value };
}

/** The limit, or less if the items are large. A page always takes one. */
function roomAmong(candidates: readonly Candidate<Item>[], limit: number): number {
  let total = 0;
  const tooMuch = candidates.findIndex((each) => (total += each.size ??= toJson(each.item).length) > PAGE_CHARACTERS);
  return tooMuch < 0 ? limit : Math.min(limit, Math.max(1, tooMuch));
}

/**
 * One page of a collection of any size. It holds no more than a page and a batch at once. In the source's own order it
 * reads only as far as the page goes, and in any other it reads everything.
 */
export async function pageOf<T extends Item>(source: Source<T>, query: ListQuery): Promise<Page<T>> {
  const { filters, order, marker } = query;
  // It only ever shrinks: what has been dropped for want of room would otherwise leave a gap.
  let { limit } = query;
  const compare = (a: Place, b: Place): number => (order === 'asc' ? comparePlaces(a, b) : comparePlaces(b, a));
  const isSourceOrder = sortingOf(query) === 'id asc';
  const from = isSourceOrder ? marker?.cursor : undefined;
  let best: Candidate<T>[] = [];
  let [seen, unseen]: [number, number | undefined] = [0, 0];

  for await (const { items, cursor, isLast, remaining } of source(from)) {
    const passing = items.filter((item) => filters.every((filter) => passes(filter, item)));
    const placed = passing.map((item) => ({ item, cursor, place: placeOf(item, query) }));
    seen += passing.length;
    best = [...best, ...placed.filter(({ place }) => !marker || compare(place, marker) > 0)]
      .sort((a, b) => compare(a.place, b.place))
      .slice(0, limit + 1);
    limit = roomAmong(best, limit);
    best.splice(limit + 1);
    if (isSourceOrder && !isLast && best.length > limit) {
      unseen = remaining;
      break;
    }
  }

  const total = from !== undefined ? marker?.total : unseen === undefined ? undefined : seen + unseen;
  const [last, following] = [best[limit - 1], best[limit]];
  const cursor = isSourceOrder ? following?.cursor : undefined;
  return {
    items: best.slice(0, limit).map(({ item }) => item),
    total,
    next: last && following && { version: 1, sorting: sortingOf(query), ...last.place, cursor, total },
  };
}
