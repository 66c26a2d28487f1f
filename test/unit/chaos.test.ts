import { expect, test } from 'vitest';
import { Dice } from '../../chaos/dice.js';
import { formatReport, percentile } from '../../chaos/report.js';
import { Witness } from '../../chaos/witness.js';

const object = (version, metadata) => ({ version, metadata: { name: 'a', uid: 'first', ...metadata } });
const put = (...args) => ({ is: 'put', object: object(...args) });
const removed = { is: 'removed', object: object(1) };
const relisting = (...events) => [{ is: 'listing' }, ...events, { is: 'listed' }];

test.each([
  ['versions that rise or repeat', [put(1), put(1), ...relisting(put(3))], []],
  ['a version that goes back', [put(2), put(1)], ['stale write']],
  ['a delete', [put(1), removed], ['unwanted delete']],
  ['a delete held by a finalizer, once', [put(1, { deletionTimestamp: 'now' }), removed], ['unwanted delete']],
  ['a delete while the watch was away', [put(1), ...relisting()], ['unwanted delete']],
  ['a replacement while the watch was away', [put(1), ...relisting(put(1, { uid: 'second' }))], ['unwanted delete']],
])('the witness judges %s', (_, events, verdicts) => {
  const witness = new Witness('Thing', ({ version }) => version);
  for (const event of events) witness.see(event);
  expect(witness.violations.map(({ is }) => is)).toEqual(verdicts);
});

test('a seed repeats its faults, and deals each kind before any comes again', () => {
  const hand = (seed) => {
    const cards = new Dice(seed).deal([...'abcdefgh']);
    return Array.from({ length: 8 }, () => cards.next().value);
  };
  expect(hand(1)).toEqual(hand(1));
  expect(hand(1)).not.toEqual(hand(2));
  expect(hand(1).sort().join('')).toBe('abcdefgh');
});

test('percentiles are measured values, by nearest rank', () => {
  const values = Array.from({ length: 200 }, (_, i) => 200 - i);
  expect([percentile(values, 50), percentile(values, 99), percentile([], 50)]).toEqual([100, 198, undefined]);
});

test('the report keeps fail-overs apart from outages, and names each violation', () => {
  const survived = [
    { fault: { name: 'killed', is: 'fail-over' }, delayMs: 3000 },
    { fault: { name: 'flushed', is: 'outage' }, delayMs: 9000 },
  ];
  const violations = [{ is: 'unwanted delete', detail: 'ConfigMap default/a' }];
  const text = formatReport({ inflicted: 3, survived, changes: 9, calmDelayMs: 100, violations });
  expect(text).toMatch(/Faults survived +2 of 3\nUnwanted deletes +1\nStale writes +0\n/);
  expect(text).toMatch(/Fail-over, from the fault +1 +3.00 s +3.00 s\n/);
  expect(text).toContain('VIOLATION, unwanted delete: ConfigMap default/a');
});
