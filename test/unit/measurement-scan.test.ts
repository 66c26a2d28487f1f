import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { worstOf } from '../../src/domain/measurement/readings.js';
import {
  isBehind,
  rangeFor,
  scanFrom,
  withoutAnswer,
  withReadings,
  withSoaks,
} from '../../src/domain/measurement/scan.js';

const ZERO = Date.parse('2030-01-01T12:00:00Z');
const HELD = { is: 'held' };
const GAP = { is: 'unanswered', why: 'no data' };
const BREACH = { is: 'breached', why: 'too high' };
const during = (from, to, reading) => (second) => (second >= from && second < to ? reading : HELD);
const secondOf = (time) => time && (Date.parse(time) - ZERO) / 1000;

/** Polls as the controller does. Times are seconds from `ZERO`. A soak takes 300, and is looked at every 5 from 30 ago. */
class Scanning {
  asked = [];

  constructor(soaks, readingAt, timing) {
    Object.assign(this, { soaks, readingAt, timing: { minSuccessMs: 300_000, deadlineMs: Infinity, ...timing } });
  }

  poll(second, failure) {
    const soaks = this.soaks.filter((since) => since <= second).map((since) => ZERO + since * 1000);
    const subject = { soaks, timing: this.timing, now: ZERO + second * 1000 };
    for (let range; !range || isBehind(range);) {
      this.scan = withSoaks(this.scan ?? scanFrom('id', this.recorded, subject), subject);
      range = rangeFor(this.scan, subject);
      if (!range) break;
      if (failure) return (this.scan = withoutAnswer(this.scan, failure, subject)).verdict;
      const seconds = Array.from({ length: range.points }, (_, i) => (range.start + i * range.stepMs - ZERO) / 1000);
      this.asked.push(...seconds);
      this.scan = withReadings(this.scan, range, seconds.map(this.readingAt), subject);
    }
    return this.scan.verdict;
  }

  pollUntil(last, from = this.soaks[0]) {
    for (let second = from; second < last; second += 15) this.poll(second);
    return this.poll(last);
  }

  restart() {
    [this.recorded, this.scan] = [this.scan?.verdict ?? this.recorded, undefined];
  }
}

describe('a soak', () => {
  test('passes once the expression has held for all of it, and its last samples have had time to arrive', () => {
    const scanning = new Scanning([0], () => HELD);
    expect(scanning.pollUntil(334).passed).toBeUndefined();
    expect(secondOf(scanning.poll(335).passed)).toBe(0);
  });

  test('changes nothing that is recorded while it holds, and asks for each point once', () => {
    const scanning = new Scanning([0], () => HELD);
    const first = JSON.stringify(scanning.poll(0));
    expect(JSON.stringify(scanning.pollUntil(330))).toBe(first);
    expect(scanning.asked).toEqual([...new Set(scanning.asked)]);
  });

  test('fails by a breach that was over before anyone asked, for good', () => {
    const scanning = new Scanning([0], during(100, 105, BREACH));
    expect(scanning.poll(5000)).toMatchObject({ breach: 'at 2030-01-01T12:01:40Z, too high', passed: undefined });
    scanning.restart();
    Object.assign(scanning, { readingAt: () => HELD, soaks: [6000] });
    expect(scanning.poll(9000)).toMatchObject({ breach: expect.any(String), passed: undefined });
  });

  test.each([
    ['before it', [0], during(-100, 1, BREACH)],
    ['after it', [0], during(310, 400, BREACH)],
    ['between two', [0, 400], during(310, 400, BREACH)],
  ])('is not failed by a breach %s', (_when, soaks, readingAt) => {
    const { passed, breach } = new Scanning(soaks, readingAt).poll(1000);
    expect([secondOf(passed), breach]).toEqual([soaks.at(-1), undefined]);
  });

  test('passes before one that began later, which a later breach still fails', () => {
    const { passed, breach } = new Scanning([0, 100], during(350, 360, BREACH)).poll(1000);
    expect([secondOf(passed), breach]).toEqual([0, expect.any(String)]);
  });

  test('begins again after a time with no answer, and says so', () => {
    const scanning = new Scanning([0], during(100, 200, GAP));
    expect(scanning.pollUntil(180).delay).toBe('no data');
    expect(scanning.pollUntil(529, 195)).toMatchObject({
      passed: undefined,
      delay: expect.stringMatching(/began again at .*12:03:20Z/),
    });
    expect(scanning.poll(530)).toMatchObject({ passed: expect.any(String), delay: undefined });
  });

  test('is judged by samples that arrive late', () => {
    const scanning = new Scanning([0], during(100, Infinity, GAP));
    scanning.pollUntil(200);
    scanning.readingAt = during(100, 105, BREACH);
    expect(scanning.poll(215).breach).toContain('12:01:40Z');
  });

  test('of long ago is looked for in one day of history at most', () => {
    const scanning = new Scanning([-1e8], () => GAP);
    expect(scanning.poll(0)).toMatchObject({ passed: undefined, delay: 'no data' });
    expect(scanning.asked[0]).toBe(-86_700);
  });
});

describe('with no answer', () => {
  const DEADLINE = { deadlineMs: 600_000 };

  test('a soak never passes, and is overdue after the deadline', () => {
    const scanning = new Scanning([0], () => GAP, DEADLINE);
    expect(scanning.pollUntil(900).overdue).toBeUndefined();
    expect(scanning.pollUntil(945, 915)).toMatchObject({ passed: undefined, overdue: '2030-01-01T12:00:00Z' });
  });

  test('one lost request after a long downtime is not a timeout', () => {
    const scanning = new Scanning([0], () => HELD, DEADLINE);
    expect(scanning.poll(5000, 'refused')).toMatchObject({ delay: 'refused', overdue: undefined });
    expect(scanning.poll(5015)).toMatchObject({ passed: expect.any(String), delay: undefined });
  });

  test('a soak that began again is not timed out while it holds', () => {
    const scanning = new Scanning([0], during(0, 890, GAP), DEADLINE);
    expect(scanning.pollUntil(1200).overdue).toBeUndefined();
  });

  test('a soak that gaps keep from ending times out too', () => {
    const scanning = new Scanning([0], (second) => (second % 200 === 0 ? GAP : HELD), DEADLINE);
    expect(scanning.pollUntil(1800).overdue).toBeDefined();
  });

  test('a timeout ends when the soak passes or its install leaves, and a restart alone does not end it', () => {
    for (const change of [{ readingAt: () => HELD }, { soaks: [] }]) {
      const scanning = new Scanning([0], () => GAP, DEADLINE);
      const before = scanning.pollUntil(1000);
      scanning.restart();
      expect(scanning.poll(1015)).toEqual(before);
      expect(Object.assign(scanning, change).poll(2000)).toMatchObject({ overdue: undefined, delay: undefined });
    }
  });
});

test('the verdict does not depend on when polls and restarts come, nor pass a soak without enough points that held', () => {
  const second = fc.nat(1500);
  const spell = fc.tuple(second, fc.integer({ min: 1, max: 400 }), fc.constantFrom(GAP, GAP, BREACH));
  const polls = fc.array(fc.tuple(second, fc.boolean()), { maxLength: 30 });
  fc.assert(
    fc.property(
      fc.array(fc.nat(900), { maxLength: 3 }),
      fc.array(spell, { maxLength: 3 }),
      polls,
      (more, spells, at) => {
        const readingAt = (t) => spells.find(([from, length]) => t >= from && t < from + length)?.[2] ?? HELD;
        const [once, often] = [0, 1].map(() => new Scanning([0, ...more], readingAt));
        for (const [when, restarts] of at.toSorted(([a], [b]) => a - b)) {
          often.poll(when);
          if (restarts) often.restart();
        }
        const [{ passed, breach }, other] = [once.poll(1600), often.poll(1600)];
        expect([other.passed, other.breach]).toEqual([passed, breach]);
        if (passed === undefined) return;
        const points = Array.from({ length: 315 }, (_, i) => i * 5).filter((t) => t > secondOf(passed));
        expect(points.map((t) => readingAt(t).is[0]).join('')).toMatch(/^[hu]*h{61}/);
      },
    ),
    { numRuns: 300 },
  );
});

test('of several expressions, a breach counts before a missing answer, and that before a pass', () => {
  const first = [HELD, GAP, BREACH, HELD];
  expect(worstOf([first, [GAP, BREACH, GAP, HELD]])).toEqual([GAP, BREACH, BREACH, HELD]);
});
