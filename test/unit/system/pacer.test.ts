import { expect, test } from 'vitest';
import { pause } from '../../../src/system/clock.js';
import { Pacer } from '../../../src/system/pacer.js';
import { VirtualClock } from '../../support/virtual-time.js';

function setUp() {
  const [clock, starts, never] = [new VirtualClock(), [], new AbortController().signal];
  const pace = { width: 2, longestHoldMs: 100 };
  const pacer = new Pacer(pace, clock);
  const run = (lane, ms = 10, signal = never) =>
    pacer.run(lane, signal, () => (starts.push(`${lane}@${clock.now()}`), pause(ms, never, clock)));
  return { clock, pace, starts, run };
}

test('a short lane passes a long one, and no more than the width runs at once', async () => {
  const { clock, starts, run } = setUp();
  for (let i = 0; i < 6; i++) void run('large');
  void run('small');
  await clock.advance(1000);
  expect(starts.join(' ')).toBe('large@0 large@0 large@10 small@10 large@20 large@20 large@30');
});

test('slow work gives its place up, once', async () => {
  const { clock, starts, run } = setUp();
  for (const ms of [120, 120, 50, 50, 50]) void run('a', ms);
  await clock.advance(1000);
  expect(starts.join(' ')).toBe('a@0 a@0 a@100 a@100 a@150');
});

test.each([
  [1, 'a@0 a@0 a@10 a@20 a@30'],
  [3, 'a@0 a@0 a@10 a@10 a@10'],
])('a new width of %i counts once a place is given up', async (width, expected) => {
  const { clock, pace, starts, run } = setUp();
  for (let i = 0; i < 5; i++) void run('a');
  pace.width = width;
  await clock.advance(1000);
  expect(starts.join(' ')).toBe(expected);
});

test('work that is aborted while it waits never runs, and takes no place', async () => {
  const { clock, starts, run } = setUp();
  const stopping = new AbortController();
  void Promise.all([run('a'), run('a')]);
  const aborted = expect(run('gone', 10, stopping.signal)).rejects.toThrow('stopped');
  void Promise.all([run('b'), run('b')]);
  stopping.abort(new Error('stopped'));
  await aborted;
  await clock.advance(1000);
  expect(starts.join(' ')).toBe('a@0 a@0 b@10 b@10');
});
