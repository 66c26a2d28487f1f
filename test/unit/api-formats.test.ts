import { expect, test } from 'vitest';
import { decode } from '../../src/api/formats.js';

const YAML = 'application/yaml';
const laughs = [...'bcdefghi'].reduce(
  (text, key, i) => `${text}${key}: &${key} [${Array(9).fill(`*${'abcdefgh'[i]}`)}]\n`,
  'a: &a [x]\n',
);

test.each([
  ['\ufeff{"a": 1}\r\n', 'application/json; charset=utf-8'],
  ['{"a": 1}', 'application/merge-patch+json'],
  ['{"a": 1}', undefined],
  ['\ufeff---\r\n# note\r\na: 1\r\n---\r\n', YAML],
  ['<<: {a: 1}', 'text/x-yaml'],
])('%j is read as %s', async (text, type) => {
  expect(await decode(Buffer.from(text), type)).toEqual({ a: 1 });
});

test.each([
  ['two documents', 'a: 1\n---\na: 2', YAML, '2 documents'],
  ['a repeated key', 'a: 1\na: 2', YAML, '"a" is repeated'],
  ['bad indentation', 'a:\n\tb: 1', YAML, 'line 2'],
  ['a number that JSON lacks', 'a: .inf', YAML, 'not a finite number'],
  ['aliases that multiply', laughs, YAML, 'alias'],
  ['an alias of itself', 'a: &a [*a]', YAML, 'not usable YAML'],
  ['deep nesting', '['.repeat(100_000) + ']'.repeat(100_000), 'application/json', 'nested'],
  ['another encoding', Buffer.from('\ufeff{}', 'utf16le'), 'application/json', 'not UTF-8'],
])('a body with %s is refused', async (_, body, type, message) => {
  await expect(decode(Buffer.from(body), type)).rejects.toMatchObject({
    status: 422,
    message: expect.stringContaining(message),
  });
});
