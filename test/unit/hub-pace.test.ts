import { expect, test } from 'vitest';
import { HubPace, IN_FLIGHT, LONGEST_HOLD_MS, SLOW_READ_MS } from '../../src/server/hub-pace.js';
import { childOf } from '../../src/system/signals.js';
import { recordingLog } from '../support/actors.js';
import { VirtualClock } from '../support/virtual-time.js';

const [QUICK, SLOW] = [SLOW_READ_MS, SLOW_READ_MS + 1];

function setUp({ quickestMs = 0 } = {}) {
  const [clock, { lines, log }] = [new VirtualClock(), recordingLog()];
  const pace = new HubPace(clock, log);
  const after = (readMs) => {
    pace.observe(readMs);
    return pace.inFlight;
  };
  after(quickestMs);
  return { clock, pace, lines, after };
}

test('slow reads halve the requests in flight, but never to none', () => {
  expect(Array(6).fill(SLOW).map(setUp().after)).toEqual([32, 16, 8, 4, 4, 4]);
});

test('quick reads win them back step by step, up to the bound', () => {
  const { after } = setUp();
  expect([QUICK, SLOW, QUICK, QUICK].map(after)).toEqual([64, 32, 36, 40]);
  expect(Math.max(...Array(20).fill(QUICK).map(after))).toBe(IN_FLIGHT.most);
});

test('a read that fails counts as slow', () => {
  expect(['failed', 'failed', QUICK].map(setUp().after)).toEqual([32, 16, 20]);
});

test('a hub that is far away is slow only when it takes longer than it can', () => {
  expect([900, 900 + QUICK, 900 + SLOW].map(setUp({ quickestMs: 900 }).after)).toEqual([64, 64, 32]);
});

test('requests that hang delay the others by a moment at most', async () => {
  const { clock, pace, after } = setUp();
  Array(4).fill(SLOW).forEach(after);
  const { signal } = childOf();
  for (let i = 0; i < IN_FLIGHT.least; i++) void pace.run(signal, () => new Promise(() => {}));
  const sentAt = pace.run(signal, async () => clock.now());
  await clock.advance(30_000);
  expect(await sentAt).toBe(LONGEST_HOLD_MS);
});

test('a slow spell is logged when it begins and when it ends', () => {
  const { lines, after } = setUp();
  [QUICK, SLOW, SLOW, QUICK, SLOW, ...Array(20).fill(QUICK)].forEach(after);
  expect(lines.map(({ msg }) => msg)).toEqual([expect.stringContaining('slowly'), expect.stringContaining('again')]);
});
