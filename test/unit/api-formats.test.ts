import { expect, test } from 'vitest';
import { decode, JSON_LIMITS } from '../../src/api/formats.js';
import { convert } from '../../src/api/yaml.js';

const YAML = 'application/yaml';
const LIMIT = 32 * 1024;
const { entries, values } = JSON_LIMITS;
const listOf = (length, item) => `[${Array(length).fill(item)}]`;
const laughs = [...'bcdefghi'].reduce(
  (text, key, i) => `${text}${key}: &${key} [${Array(9).fill(`*${'abcdefgh'[i]}`)}]\n`,
  'a: &a [x]\n',
);

test.each([
  ['\ufeff{"a": 1}\r\n', 'application/json; charset=utf-8'],
  ['{"a": 1}', 'application/merge-patch+json'],
  ['{"a": 1}', undefined],
  ['\ufeff---\r\n# note\r\na: 1\r\n---\r\n', YAML],
  ['{a: 2, <<: [{a: 1}, {a: 3}]}', YAML],
  ['<<: {a: 1}', 'text/x-yaml'],
  [Buffer.from('\ufeff{"a": 1}', 'utf16le'), 'application/json'],
])('%j is read as %s', async (text, type) => {
  expect(await decode(Buffer.from(text), type, LIMIT)).toEqual({ a: 1 });
});

test.each([
  ['two documents', 'a: 1\n---\na: 2', YAML, '2 documents'],
  ['a repeated key', 'a: 1\na: 2', YAML, '(line 2): duplicated mapping key'],
  ['bad indentation', 'a:\n\tb: 1', YAML, 'line 2'],
  ['a number that JSON lacks', 'a: .inf', YAML, 'not a finite number'],
  ['aliases that multiply', laughs, YAML, 'alias'],
  [
    'aliases of nothing that multiply',
    `a: &a []\nb: &b ${listOf(1300, '*a')}\nc: ${listOf(1300, '*b')}`,
    YAML,
    'larger than the limit',
  ],
  [
    'merges that multiply',
    `a: &a {${[...Array(500).keys()]}}\nb: ${listOf(500, '{<<: *a}')}`,
    YAML,
    'larger than the limit',
  ],
  ['deep YAML', '['.repeat(4000) + ']'.repeat(4000), YAML, 'limit of 100 levels'],
  ['too many values', listOf(values / entries, listOf(entries, '{}')), 'application/json', 'more than 200000 values'],
  ['too long a list', listOf(entries + 1, 0), 'application/json', 'more than 20000 entries'],
  ['an alias of itself', 'a: &a [*a]', YAML, 'not usable YAML'],
  ['deep nesting', '['.repeat(100_000) + ']'.repeat(100_000), 'application/json', 'nested'],
  ['another encoding', Buffer.from('"caf\xe9"', 'latin1'), 'application/json', 'not valid UTF-8'],
])('a body with %s is refused', async (_, body, type, message) => {
  await expect(decode(Buffer.from(body), type, LIMIT)).rejects.toMatchObject({
    status: 422,
    message: expect.stringContaining(message),
  });
});

test('the event loop gets a turn between bodies that arrive together', async () => {
  const order = [];
  const first = decode(Buffer.from('1'), undefined, LIMIT).then(() => setImmediate(() => order.push('other work')));
  const rest = ['2', '3'].map((text) => decode(Buffer.from(text), undefined, LIMIT).then((value) => order.push(value)));
  await Promise.all([first, ...rest]);
  expect(order.slice(0, -1)).toContain('other work');
});

test('YAML of too many values is refused before all of it is parsed', () => {
  const text = `${listOf(1_000_000, '{}')} and then no YAML`;
  const { problem } = convert({ to: 'json', text, limits: { bytes: 2 ** 23, values } });
  expect(problem).toContain('limit of 200,000 maps, lists and scalars');
});

test('a YAML body has the scalars that kubectl sees', async () => {
  expect(await decode(Buffer.from('{ a: no, b: 0644, c: "no" }'), YAML, LIMIT)).toEqual({ a: false, b: 420, c: 'no' });
});
