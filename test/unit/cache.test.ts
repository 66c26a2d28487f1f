import fc from 'fast-check';
import { expect, test } from 'vitest';
import { Cache, whole } from '../../src/kube/cache.js';
import { Index } from '../../src/kube/indexer.js';
import { isSame, replacing } from '../../src/resources/compare.js';
import { ConfigMaps } from '../../src/resources/core.js';
import { examples, examplesByName } from '../../src/resources/examples.js';
import { childOf } from '../../src/system/signals.js';

const { signal } = childOf();
const at = (name, version) => ({ metadata: { name, uid: name, resourceVersion: String(version) } });
const put = (object) => ({ is: 'put', object });
const listing = (version, ...objects) => [
  { is: 'listing' },
  ...objects.map(put),
  { is: 'listed', version: String(version) },
];

/** A cache whose watch the test plays. */
function watched(...events) {
  let listener;
  const states = [];
  const api = { watch: (_kind, _query, given) => (listener = given) };
  const cache = Cache.watch(api, { kind: ConfigMaps, project: whole, onState: (problem) => states.push(problem) });
  const feed = (...more) => more.forEach((event) => listener(event));
  feed(...events);
  const changes = [];
  cache.subscribe(({ key, after }) => changes.push(`${key}@${after?.metadata.resourceVersion ?? 'gone'}`), signal);
  return { cache, feed, changes, states };
}

test('a cache is not synced, and shows nothing, until a listing is whole', () => {
  const { cache, feed } = watched({ is: 'listing' }, put(at('a', 1)));
  expect([cache.synced, cache.values()]).toEqual([false, []]);
  feed({ is: 'listed', version: '1' });
  expect([cache.synced, cache.values()]).toEqual([true, [at('a', 1)]]);
});

test('a listing that fails half way removes nothing, and is reported until the watch is back', () => {
  const { cache, feed, changes, states } = watched(...listing(2, at('a', 1), at('b', 2)));
  feed({ is: 'listing' }, put(at('a', 1)), { is: 'failed', problem: 'refused' });
  expect([cache.values().length, changes, cache.problem]).toEqual([2, [], 'refused']);
  feed(...listing(2, at('a', 1), at('b', 2)), { is: 'connected' });
  expect([changes, states.at(-1)]).toEqual([[], undefined]);
});

test('a new listing announces only what differs, even from a server whose versions have gone back', () => {
  const { feed, changes } = watched(...listing(90, at('same', 1), at('gone', 2), at('back', 90)));
  feed(...listing(5, at('same', 1), at('back', 3), at('new', 5)));
  expect(changes).toEqual(['gone@gone', 'back@3', 'new@5']);
});

test('a malformed version never looks like a deletion', () => {
  const { cache, feed } = watched(...listing(1, at('a', 1)));
  const malformed = { is: 'malformed', object: at('a', 2), problem: 'bad' };
  feed(malformed, { is: 'listing' }, malformed, { is: 'listed', version: '2' });
  expect(cache.get('a')).toEqual(at('a', 1));
});

test('however our own writes and the watch interleave, no object goes back, and the cache ends as the server', () => {
  const writes = fc.record({ name: fc.constantFrom('a', 'b'), deletes: fc.boolean(), learntAt: fc.nat(12) });
  const rule = (history) => {
    const { cache, feed } = watched(...listing(0));
    const [server, newest] = [new Map(), new Map()];
    cache.subscribe(({ key, after }) => {
      if (!after) return;
      expect(Number(after.metadata.resourceVersion)).toBeGreaterThan(newest.get(key) ?? 0);
      newest.set(key, Number(after.metadata.resourceVersion));
    }, signal);
    for (let step = 0; step <= 12; step++) {
      history.forEach((each, i) => each.learntAt === step && !each.deletes && cache.learn(at(each.name, i + 1)));
      if (!history[step]) continue;
      const { name, deletes } = history[step];
      server.set(name, deletes ? undefined : at(name, step + 1));
      feed({ is: deletes ? 'removed' : 'put', object: at(name, step + 1) });
    }
    for (const [name, object] of server) expect(cache.get(name)).toEqual(object);
  };
  fc.assert(fc.property(fc.array(writes, { maxLength: 12 }), rule), { seed: 5, numRuns: 1000 });
});

test('an index covers what the cache held before it was made, and follows changes', () => {
  const { cache, feed } = watched(...listing(1, at('a', 1)));
  const index = new Index(cache, ({ metadata }) => [metadata.resourceVersion], signal);
  expect(index.get('1')).toEqual([at('a', 1)]);
  feed(put(at('a', 2)));
  expect([...index.terms()]).toEqual(['2']);
});

test('an empty field is the same as an absent one, but an empty item is not', () => {
  expect(isSame({ a: [], b: {}, c: undefined }, {})).toBe(true);
  expect(isSame({ tolerations: [{}] }, { tolerations: [] })).toBe(false);
  expect(isSame({ tolerations: [{}] }, {})).toBe(false);
  expect(isSame({ a: 0 }, {})).toBe(false);
});

test('a replacing patch removes what is no longer wanted', () => {
  expect(replacing({ a: { b: 1, c: 2 }, d: [1] }, { a: { b: 3 } })).toEqual({ a: { b: 3, c: null }, d: null });
});

test('examples by name are those of the sorted list, in whatever order the names come', () => {
  const rule = (names) => void expect(examplesByName(names)).toBe(examples(names.toSorted()));
  fc.assert(fc.property(fc.array(fc.string({ maxLength: 2 }), { maxLength: 20, size: 'max' }), rule), { seed: 5 });
  expect(examplesByName([...'gfedcba'])).toBe('a, b, c, d, e and 2 more');
});
