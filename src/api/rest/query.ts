import { z } from 'zod';
import { readStored } from '../../resources/meta.js';
import { invalid } from '../errors.js';
import { ENVELOPE, type Field, fieldOf, type JsonSchema, locate } from './fields.js';

export const DEFAULT_LIMIT = 1000;
export const GREATEST_LIMIT = 10_000;
export const MODIFIERS = ['eq', 'ne', 'in', 'notin', 'null', 'notnull'] as const;
/** Each of these is worked through for every item of a list. */
const MOST = { filters: 32, fields: 64, nameCharacters: 512 };
const MODIFIED = new RegExp(`^(.+)_(${MODIFIERS.join('|')})$`);
const CONTROLS = ['sort', 'order', 'limit', 'marker', 'fields', '_format'];

export interface Filter {
  readonly field: Field;
  readonly modifier: (typeof MODIFIERS)[number];
  readonly values: ReadonlySet<string>;
}

/** Where a page ended. It names a place in the order, so it stays good when that item has gone. */
const marker = z.object({
  version: z.literal(1),
  sorting: z.string(),
  value: z.union([z.string(), z.number(), z.boolean()]).optional(),
  id: z.string(),
  /** The hub's own token for the batch in which the next page begins. */
  cursor: z.string().optional(),
  total: z.number().optional(),
});
export type Marker = z.infer<typeof marker>;

export interface ListQuery {
  readonly filters: readonly Filter[];
  readonly sort: Field;
  readonly order: 'asc' | 'desc';
  readonly limit: number;
  readonly marker: Marker | undefined;
  /** The parts of each item to send, if not all of them. */
  readonly fields: readonly (readonly string[])[] | undefined;
}

export const encodeMarker = (place: Marker): string => Buffer.from(JSON.stringify(place)).toString('base64url');
export const sortingOf = ({ sort, order }: Pick<ListQuery, 'sort' | 'order'>): string => `${sort.name} ${order}`;

export function single(query: URLSearchParams, name: string): string | undefined {
  const values = query.getAll(name);
  if (values.length > 1) throw invalid('NotUnique', name, 'it is given more than once');
  return values[0];
}

export function choice<const T extends string>(
  query: URLSearchParams,
  name: string,
  choices: readonly T[],
): T | undefined {
  const given = single(query, name);
  const chosen = choices.find((each) => each.toLowerCase() === given?.toLowerCase());
  if (given !== undefined && !chosen) throw invalid('InvalidOption', name, `it must be ${choices.join(' or ')}`);
  return chosen;
}

/** A parameter that is ignored would make a request do other than was meant. */
export function allowOnly(query: URLSearchParams, ...names: string[]): void {
  choice(query, '_format', ['json', 'yaml']);
  const unknown = [...query.keys()].find((name) => name !== '_format' && !names.includes(name));
  if (unknown === undefined) return;
  const accepted = names.length > 0 ? `only ${names.join(', ')}` : 'no parameters';
  throw invalid('UnknownField', unknown, `this request takes ${accepted}`);
}

function canonical(text: string, { type }: Field, parameter: string): string {
  if (type === 'boolean' && text !== 'true' && text !== 'false') {
    throw invalid('InvalidType', parameter, 'it must be true or false');
  }
  if (type !== 'number') return text;
  if (text.trim() === '' || !Number.isFinite(Number(text))) {
    throw invalid('InvalidType', parameter, 'it must be a number');
  }
  return String(Number(text));
}

function bounded(name: string, parameter: string): string {
  if (name.length <= MOST.nameCharacters) return name;
  throw invalid('MaxLimitExceeded', parameter, `a field's name has ${MOST.nameCharacters} characters at most`);
}

function filtersFor(shape: JsonSchema, parameter: string, texts: readonly string[]): Filter[] {
  const [, name = parameter, suffix] = MODIFIED.exec(parameter) ?? [];
  const modifier = MODIFIERS.find((each) => each === suffix) ?? 'eq';
  const field = fieldOf(shape, bounded(name, parameter.slice(0, 64)));
  if (!field) throw invalid('UnknownField', parameter, "there is no such filter: the type's schema lists them");
  if (modifier === 'null' || modifier === 'notnull') {
    if (texts.every((text) => text === '' || text === 'true')) return [{ field, modifier, values: new Set() }];
    throw invalid('InvalidOption', parameter, 'it takes no value');
  }
  const values = texts.map((text) => canonical(text, field, parameter));
  const sets = modifier === 'eq' ? values.map((value) => [value]) : [values];
  return sets.map((set) => ({ field, modifier, values: new Set(set) }));
}

export function passes({ field, modifier, values }: Filter, item: unknown): boolean {
  const found = field.read(item);
  if (modifier === 'null' || modifier === 'notnull') return found.length > 0 === (modifier === 'notnull');
  return found.some((value) => values.has(String(value))) === (modifier === 'eq' || modifier === 'in');
}

function limitOf(text = String(DEFAULT_LIMIT)): number {
  if (text === '-1') return GREATEST_LIMIT;
  if (!/^-?\d+$/.test(text)) throw invalid('InvalidType', 'limit', 'it must be a whole number');
  if (Number(text) < 1) throw invalid('MinLimitExceeded', 'limit', 'it must be 1 or more, or -1 for the most');
  return Math.min(Number(text), GREATEST_LIMIT);
}

function markerOf(text: string | undefined, sorting: string): Marker | undefined {
  if (text === undefined) return undefined;
  const found = readStored(marker, Buffer.from(text, 'base64url').toString());
  if (found?.sorting === sorting) return found;
  throw invalid('InvalidFormat', 'marker', 'it is not from the pagination.next of a list in this order');
}

function partsOf(shape: JsonSchema, text: string | undefined): ListQuery['fields'] {
  const names = text?.split(',');
  if (names && names.length > MOST.fields) {
    throw invalid('MaxLimitExceeded', 'fields', `it takes ${MOST.fields} names at most`);
  }
  const chosen = names?.map((name) => {
    const keys = ENVELOPE.includes(name) ? [name] : locate(shape, bounded(name, 'fields'))?.keys;
    if (!keys) throw invalid('UnknownField', 'fields', `there is no field ${JSON.stringify(name)}`);
    return keys;
  });
  return chosen && [['id'], ['type'], ...chosen];
}

/** Reads the query of a list. Parameters in `others` are left to the caller, and any other unknown one is refused. */
export function listQueryOf(shape: JsonSchema, query: URLSearchParams, others: readonly string[] = []): ListQuery {
  choice(query, '_format', ['json', 'yaml']);
  const names = [...new Set(query.keys())].filter((name) => !CONTROLS.includes(name) && !others.includes(name));
  const filters = names.flatMap((name) => filtersFor(shape, name, query.getAll(name)));
  if (filters.length > MOST.filters) {
    throw invalid('MaxLimitExceeded', names.at(-1) ?? '', `a list takes ${MOST.filters} filters at most`);
  }
  const sortName = single(query, 'sort') ?? 'id';
  const sort = fieldOf(shape, bounded(sortName, 'sort'));
  if (!sort) throw invalid('InvalidOption', 'sort', `there is no field ${JSON.stringify(sortName)} to sort by`);
  const order = choice(query, 'order', ['asc', 'desc']) ?? 'asc';
  return {
    ...{ filters, sort, order },
    limit: limitOf(single(query, 'limit')),
    marker: markerOf(single(query, 'marker'), sortingOf({ sort, order })),
    fields: partsOf(shape, single(query, 'fields')),
  };
}
