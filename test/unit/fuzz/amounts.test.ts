import fc from 'fast-check';
import { expect } from 'vitest';
import { parseDuration, parseShare } from '../../../src/resources/amounts.js';
import { formatQuantity, parseQuantity } from '../../../src/resources/quantity.js';
import { compileSelector, InvalidField } from '../../../src/resources/selectors.js';
import { fuzz, textsOf, unlessRefused } from '../../support/fuzz.js';

const short = (fragments) =>
  fc.oneof(
    textsOf(fragments),
    fc.array(fc.constantFrom(...fragments), { maxLength: 5 }).map((parts) => parts.join('')),
  );

fuzz(
  'amounts: a duration leads to a valid date',
  short(['0', '9', '9999999', '.', 'h', 'm', 's', 'µs', '-', 'e']),
  async (text) => {
    const ms = (await unlessRefused(InvalidField, () => parseDuration(text, 'field'))) ?? 0;
    expect(new Date(ms).getTime()).toBeGreaterThanOrEqual(0);
  },
);

fuzz(
  'amounts: a share is a whole number',
  fc.oneof(short(['0', '1', '999999999', '%', '.', '-']), fc.double()),
  async (value) => {
    const share = await unlessRefused(InvalidField, () => parseShare(value, 'field'));
    expect(share?.(10_000) ?? 0).toSatisfy((count) => Number.isSafeInteger(count) && count >= 0);
  },
);

fuzz(
  'amounts: a quantity is written as at least as much',
  short(['0', '1', '99', '.', 'e', 'E', '+', '-', 'Ki', 'Ei', 'm', 'n']),
  (text) => {
    const nanos = parseQuantity(text) ?? 0n;
    expect(String(nanos).length).toBeLessThan(200);
    expect(parseQuantity(formatQuantity(nanos, 'binary')) ?? nanos).toBeGreaterThanOrEqual(nanos);
  },
);

const word = short(['a', 'Z', '0', '-', '.', '_', '/', ' ', 'constructor', '__proto__']);
const requirement = fc.record({
  key: word,
  operator: fc.constantFrom('In', 'NotIn', 'Exists', 'DoesNotExist', 'Gt'),
  values: fc.array(word, { maxLength: 2 }),
});
fuzz('selectors: only a negative requirement matches no labels', requirement, async (each) => {
  const matches = await unlessRefused(InvalidField, () => compileSelector({ matchExpressions: [each] }, 'field'));
  if (matches) expect(matches({})).toBe(each.operator.includes('Not'));
});
