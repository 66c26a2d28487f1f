import fc from 'fast-check';
import { expect, test } from 'vitest';
import { withSlack } from '../../../src/system/clock.js';

test('a wait of under a minute is exact', () => {
  expect([0, 3000, 59_999].map((ms) => withSlack(ms, 123))).toEqual([0, 3000, 59_999]);
});

test('a longer wait is never cut short, and ends on the next shared tick', () => {
  const rule = fc.property(fc.integer({ min: 60_000 }), fc.nat(), (ms, now) => {
    const slack = withSlack(ms, now) - ms;
    expect(slack).toBeGreaterThanOrEqual(0);
    expect(slack).toBeLessThan(2000);
    expect((now + ms + slack) % 2000).toBe(0);
  });
  fc.assert(rule, { seed: 1 });
});
