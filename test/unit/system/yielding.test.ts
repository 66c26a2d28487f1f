import { expect, test } from 'vitest';
import { currentSpan, Span, within } from '../../../src/system/tracing.js';
import { CALLBACKS_PER_TURN, yielding } from '../../../src/system/yielding.js';

const { least, most } = CALLBACKS_PER_TURN;

/** An event loop that is turned by hand. A timer that is set in one turn fires in the next. */
function setUp() {
  const loop = { now: 0, timers: new Set(), ran: [] };
  const clock = yielding({
    now: () => loop.now,
    after(_, callback) {
      loop.timers.add(callback);
      return () => loop.timers.delete(callback);
    },
  });
  const schedule = (count) => Array.from({ length: count }, (_, i) => clock.after(0, () => loop.ran.push(i)));
  /** Returns how many callbacks ran in a turn, whose work then takes `ms`. */
  function turn(ms = 1) {
    const before = loop.ran.length;
    for (const timer of [...loop.timers]) if (loop.timers.delete(timer)) timer();
    loop.now += ms;
    return loop.ran.length - before;
  }
  return { loop, clock, schedule, turn };
}

test('a burst runs in order over several turns, and leaves no timer behind', () => {
  const { loop, schedule, turn } = setUp();
  const burst = schedule(2 * most + 3);
  expect([turn(), turn(), turn(), turn()]).toEqual([most, most, 3, 0]);
  expect(loop.ran).toEqual([...burst.keys()]);
  expect(loop.timers.size).toBe(0);
});

test('long turns start less but never nothing, and short ones start more again', () => {
  const { schedule, turn } = setUp();
  schedule(1000);
  expect([500, 500, 500, 500, 1, 1, 1].map(turn)).toEqual([32, 16, 8, least, least, least + 1, least + 2]);
});

test('a callback can be cancelled while it waits for its turn', () => {
  const { loop, schedule, turn } = setUp();
  const cancels = schedule(most + 2);
  turn();
  cancels[most]();
  turn();
  expect(loop.ran.slice(most)).toEqual([most + 1]);
});

test('a callback that had to wait stays in the trace that asked for it', () => {
  const { clock, schedule, turn } = setUp();
  const [cause, seen] = [Span.event('changed'), []];
  schedule(most);
  within(cause, () => clock.after(0, () => seen.push(currentSpan())));
  turn();
  turn();
  expect(seen).toEqual([cause]);
});
