import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { differencesIn } from '../differential/compare.js';
import { DELIBERATE, DELIBERATE_REFUSALS } from '../differential/deliberate.js';
import { fieldsOf } from '../differential/fields.js';
import { generated } from '../differential/generate/series.js';
import { fromJson, toJson } from '../differential/json.js';

const object = (spec, uid = 'first') => ({ apiVersion: 'v1', kind: 'Thing', metadata: { name: 'a', uid }, spec });

function pathsThatDiffer({ troupe, tools, fresh }) {
  const after = (each) => fieldsOf(each, object({}));
  const results = { id: 'a', troupe: after(troupe), tools: new Map(tools.map((each, i) => [`${i}`, after(each)])) };
  return differencesIn({ ...results, fresh: fresh && fieldsOf(fresh) }).map(({ path }) => path);
}

test('Troupe must agree with one of the tools, in values, order and existence', () => {
  const tools = [object({ list: [1, 2] }), object({ list: [1, 2], more: 1 })];
  expect(pathsThatDiffer({ troupe: tools[1], tools })).toEqual([]);
  expect(pathsThatDiffer({ troupe: object({ list: [2, 1] }), tools })).toEqual(['.spec.list[0]', '.spec.list[1]']);
  expect(pathsThatDiffer({ troupe: undefined, tools })).toEqual(['(exists)']);
  expect(pathsThatDiffer({ troupe: tools[0], tools: [undefined] })).toEqual(['(exists)']);
});

test("one tool's fault is no excuse where another tool gets it right", () => {
  const [right, wrong, remade] = [object({ a: 1 }), object({ a: 1, old: 1 }), object({ a: 1 }, 'second')];
  expect(pathsThatDiffer({ troupe: wrong, tools: [wrong, right], fresh: right })).toEqual(['.spec.old']);
  expect(pathsThatDiffer({ troupe: remade, tools: [remade, right], fresh: right })).toEqual(['(uid)']);
});

test('the comparison sees the last digit of a 64-bit integer', () => {
  const text = '{"a":1234567890123456789,"b":"1234567890123456789","c":0.12345678901234566}';
  expect(toJson(fromJson(text))).toBe(text);
});

test('a seed always gives the same series', () => {
  expect(generated(1)).toEqual(generated(1));
  expect(generated(1).steps[0]).not.toEqual(generated(1).steps[1]);
});

test('the manual lists exactly the deliberate differences', () => {
  const [, section] = readFileSync('docs/upgrades.md', 'utf8').split(
    /^## Where Troupe differs$|^## Where it does no better$/m,
  );
  const names = [...section.matchAll(/^\| (\w.*?) +\|/gm)].slice(1).map(([, name]) => name);
  expect(names).toEqual(Object.keys({ ...DELIBERATE, ...DELIBERATE_REFUSALS }));
});
