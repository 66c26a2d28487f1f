import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { check } from '../../src/adapters/kubernetes/reading.js';
import { hashOf, sha256 } from '../../src/resources/hash.js';
import { exactInteger, parseJson, toJson } from '../../src/resources/json.js';
import { DeploymentConfigs } from '../../src/resources/ocm/configs.js';
import { Placements } from '../../src/resources/ocm/placement.js';
import { NotYaml, toYaml } from '../../src/resources/yaml.js';
import { readAsKubectl } from '../support/yaml.js';

describe('64-bit integers', () => {
  const integer = fc.bigInt({ min: -(2n ** 63n), max: 2n ** 63n - 1n });

  test('keep every digit through JSON and YAML, and text that looks like one stays text', () => {
    const lookalike = fc
      .tuple(fc.constantFrom('', ':', '": ', '\\', '\\",[', ' -'), integer)
      .map((parts) => parts.join(''));
    const leaf = fc.oneof(
      integer.map(exactInteger),
      lookalike,
      fc.double({ noNaN: true, noDefaultInfinity: true, min: 1e-9 }),
    );
    fc.assert(
      fc.property(fc.array(fc.oneof(leaf, fc.dictionary(lookalike, leaf, { noNullPrototype: true }))), (value) => {
        expect(parseJson(toJson(value))).toEqual(value);
        expect(parseJson(toJson(value, 2))).toEqual(value);
        expect(readAsKubectl(toYaml(value))).toEqual(value);
      }),
    );
  });

  test('are written and hashed as their digits, and any other number as before', () => {
    const text = '[9007199254740993,-9223372036854775808,1000000000000000000,1234567890123456800,0.12345678901234568]';
    expect(toJson(parseJson(text))).toBe(text);
    expect(hashOf(parseJson(text))).toBe(sha256(text));
    expect(parseJson('[9223372036854775808,1234567890123456789.5]')).toEqual([2 ** 63, 1234567890123456800]);
  });

  test('make no object malformed, and are rounded only where Troupe computes with them', () => {
    const metadata = { name: 'a', uid: 'a', resourceVersion: '1' };
    const { object } = check(Placements, { metadata, spec: { tolerations: [{ tolerationSeconds: 2n ** 63n - 1n }] } });
    expect(object.spec.tolerations[0].tolerationSeconds).toBe(2 ** 63);
    const nodePlacement = { tolerations: [{ tolerationSeconds: 2n ** 63n - 1n }] };
    expect(toJson(check(DeploymentConfigs, { metadata, spec: { nodePlacement } }).object)).toContain(
      '9223372036854775807',
    );
  });
});

describe('YAML', () => {
  // What `fromYaml` gives in Helm 3.19 and 4.
  test.each([
    [
      '[1.0, 1e6, 1__0.5_1, 0x_1f, 0b-1, 089, ._5, 0xfffffffffffffffff]',
      [1, 1e6, 10.51, 31, -1, 89, '._5', '0xfffffffffffffffff'],
    ],
    [
      '{1e6: a, 1.10: b, 3.14159265358979: c, 0.00001: d, on: e, 010: f, "": g}',
      { '1e+06': 'a', 1.1: 'b', 3.1415927: 'c', '1e-05': 'd', true: 'e', 8: 'f', '': 'g' },
    ],
    ['[!x 12, !x {b: 1}, !!timestamp 2024-01-02]', ['12', { b: 1 }, '2024-01-02']],
    ['a: 1\nb: 1\n<<: [{a: 2, b: 2}, {a: 3}]\nb: 4', { a: 2, b: 4 }],
    ['a:\n- 1\n:b: |\n  <<\n:c: 1\n<<: {}', { a: [1], ':b': '<<\n', ':c': 1 }],
    [String.raw`[&a "it\'s \\'", *a, 'x\', y\'z]`, ["it's \\'", "it's \\'", 'x\\', "y\\'z"]],
  ])('is read as Helm reads it: %j', (text, value) => expect(readAsKubectl(text)).toEqual(value));

  test.each(['~: a', 'null: a', '[1]: a', 'a: {{ b }}', 'password: !secret'])(
    'is refused, and not changed: %j',
    (text) => {
      expect(() => readAsKubectl(text)).toThrow(NotYaml);
    },
  );
});
