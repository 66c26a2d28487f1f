import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { Catalog } from '../../src/api/rest/catalog.js';
import { fieldNames, fieldOf, pick, shapeOf } from '../../src/api/rest/fields.js';
import { PAGE_CHARACTERS, pageOf } from '../../src/api/rest/paging.js';
import { encodeMarker, listQueryOf, passes } from '../../src/api/rest/query.js';
import { CUSTOM_KINDS } from '../../src/actors/singleton/crds.js';
import { ManagedClusters } from '../../src/resources/ocm/cluster.js';

const catalog = new Catalog(CUSTOM_KINDS);
const shape = shapeOf(catalog.named('managedclusters'));
const queryOf = (text) => listQueryOf(shape, new URLSearchParams(text));

const cluster = {
  id: 'east',
  metadata: { name: 'east', generation: 10, labels: { 'app.example.com/tier': 'gold' } },
  spec: { hubAcceptsClient: true, taints: [{ key: 'a' }, { key: 'b' }] },
  status: {
    conditions: [
      { type: 'Joined', status: 'True' },
      { type: 'Available', status: 'False' },
    ],
  },
};

describe('filters', () => {
  test.each([
    ['32 filters at most', 'name=a&'.repeat(33)],
    ['64 names at most', `fields=${Array(65).fill('id')}`],
    ['512 characters at most', `labels.${'a'.repeat(512)}=b`],
    ['512 characters at most', `sort=labels.${'a'.repeat(512)}`],
    ['512 characters at most', `fields=labels.${'a'.repeat(512)}`],
  ])('a query has %s (%#)', (message, text) => {
    expect(() => queryOf(text)).toThrow(message);
  });

  test.each([
    ['name=east', true],
    ['name=east&name=west', false],
    ['id_ne=east', false],
    ['id_in=west&id_in=east', true],
    ['id_notin=west&id_notin=east', false],
    ['labels.app.example.com/tier=gold', true],
    ['labels.missing_ne=gold', true],
    ['labels.constructor_notnull', false],
    ['metadata.deletionTimestamp_null', true],
    ['metadata.generation=10.0', true],
    ['spec.hubAcceptsClient=false', false],
    ['spec.taints.key=b', true],
    ['spec.taints.key_ne=b', false],
    ['conditions.Available=True', false],
    ['conditions.Joined=True', true],
  ])('%s gives %s', (text, expected) => {
    expect(queryOf(text).filters.every((filter) => passes(filter, cluster))).toBe(expected);
  });

  test.each([
    ['colour=red', 'colour'],
    ['id_like=e', 'id_like'],
    ['spec=x', 'spec'],
    ['spec.taints.colour=x', 'spec.taints.colour'],
    ['id.length=1', 'id.length'],
    ['__proto__=x', '__proto__'],
    ['labels.=x', 'labels.'],
    ['spec.hubAcceptsClient=yes', 'spec.hubAcceptsClient'],
    ['metadata.generation=', 'metadata.generation'],
    ['id_null=false', 'id_null'],
    ['sort=colour', 'sort'],
    ['order=up', 'order'],
    ['limit=0', 'limit'],
    ['limit=ten', 'limit'],
    ['limit=1&limit=2', 'limit'],
    ['marker=east', 'marker'],
    [`order=desc&marker=${encodeMarker({ version: 1, sorting: 'id asc', id: 'a' })}`, 'marker'],
    ['fields=spec.colour', 'fields'],
    ['_format=xml', '_format'],
  ])('%s is refused', (text, field) => {
    expect(() => queryOf(text)).toThrow(expect.objectContaining({ status: 422, field }));
  });

  test('every filter that a schema lists is accepted', () => {
    for (const type of catalog.types) {
      const names = fieldNames(shapeOf(type));
      expect(names).toContain('metadata.labels.*');
      expect(
        names.filter((name) => !fieldOf(shapeOf(type), name)),
        type.id,
      ).toEqual([]);
    }
  });

  test('fields keeps the named parts, also inside lists', () => {
    const { fields } = queryOf('fields=name,status.conditions.type');
    const conditions = [{ type: 'Joined' }, { type: 'Available' }];
    expect(pick(cluster, fields)).toEqual({ id: 'east', metadata: { name: 'east' }, status: { conditions } });
  });
});

test("a kind cannot take one of the API's own names", () => {
  const [type] = new Catalog([{ ...ManagedClusters, kind: 'Token', plural: 'tokens', group: 'example.com' }]).types;
  expect(type.plural).toBe('tokens.example.com');
});

describe('paging', () => {
  const numbered = (generations) =>
    generations.map((generation, i) => ({ id: `c${String(i).padStart(5, '0')}`, metadata: { generation } }));

  function sourceOf(items, size, reads = []) {
    return function* (from) {
      for (let at = Number(from ?? 0); ; at += size) {
        reads.push(at);
        const isLast = at + size >= items.length;
        yield { items: items.slice(at, at + size), cursor: at ? String(at) : undefined, isLast };
        if (isLast) return;
      }
    };
  }

  async function walk(source, text) {
    const found = [];
    for (let marker = ''; marker !== undefined;) {
      const { items, next } = await pageOf(source, queryOf(text + marker));
      found.push(...items);
      marker = next && `&marker=${encodeMarker(next)}`;
    }
    return found;
  }

  test('the pages together are the filtered collection in order, with numbers in numeric order', async () => {
    const sizes = fc.integer({ min: 1, max: 7 });
    const generations = fc.array(fc.option(fc.nat(12), { nil: undefined }), { maxLength: 30 });
    const property = fc.asyncProperty(
      generations,
      sizes,
      sizes,
      fc.boolean(),
      fc.boolean(),
      async (values, size, limit, byId, isDown) => {
        const items = numbered(values);
        const wanted = items.filter(({ metadata }) => metadata.generation !== 3);
        if (!byId) wanted.sort((a, b) => (a.metadata.generation ?? -1) - (b.metadata.generation ?? -1));
        const text = `metadata.generation_ne=3&limit=${limit}&sort=${byId ? 'id' : 'metadata.generation'}&order=${isDown ? 'desc' : 'asc'}`;
        expect(await walk(sourceOf(items, size), text)).toEqual(isDown ? wanted.reverse() : wanted);
      },
    );
    await fc.assert(property, { seed: 7, numRuns: 200 });
  });

  test('in the default order a page reads only its own part of 25,000 items', async () => {
    const reads = [];
    expect(await walk(sourceOf(numbered(Array(25_000).fill(1)), 500, reads), 'limit=1000')).toHaveLength(25_000);
    expect(reads).toHaveLength(24 * 3 + 2);
  });

  test.each(['order=asc', 'order=desc', 'sort=metadata.generation'])(
    'a page of large items ends early, and the next one misses none (%s)',
    async (order) => {
      const shares = [0.6, 0, 0.6, 1.1, 0, 0, 0.6, 0];
      const items = numbered([3, 1, 2, 4, 9, 8, 0, 7]).map((item, i) => ({
        ...item,
        bulk: 'x'.repeat(shares[i] * PAGE_CHARACTERS),
      }));
      const first = await pageOf(sourceOf(items, 3), queryOf(order));
      expect(first.items.filter(({ bulk }) => bulk)).toHaveLength(1);
      const ids = (await walk(sourceOf(items, 3), order)).map(({ id }) => id);
      expect(ids.sort()).toEqual(items.map(({ id }) => id));
    },
  );

  test('a marker outlives the item that it was made from', async () => {
    const items = numbered([1, 1, 1, 1]);
    const { next } = await pageOf(sourceOf(items, 9), queryOf('limit=2'));
    const rest = await pageOf(sourceOf(items.toSpliced(1, 1), 9), queryOf(`marker=${encodeMarker(next)}`));
    expect(rest.items).toEqual(items.slice(2));
  });
});
