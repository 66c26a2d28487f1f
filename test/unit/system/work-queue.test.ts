import { expect, test } from 'vitest';
import { pause } from '../../../src/system/clock.js';
import { TryAgain } from '../../../src/system/errors.js';
import { revisit, settled, stalled, WorkQueue } from '../../../src/system/work-queue.js';
import { recordingLog } from '../../support/actors.js';
import { VirtualClock } from '../../support/virtual-time.js';

/** A queue whose runs take 10 ms and then end as `outcome` says. */
function setUp({ outcome = () => settled, concurrency, mayRun = () => true } = {}) {
  const [clock, stopping, { log, lines }, runs] = [new VirtualClock(), new AbortController(), recordingLog(), []];
  const run = async (key) => {
    runs.push([key, clock.now()]);
    await pause(10, stopping.signal, clock);
    return outcome(runs.length);
  };
  const context = { clock, log, signal: stopping.signal, mayRun, onFailure() {} };
  return { queue: new WorkQueue({ name: 'test', concurrency, run }, context), clock, runs, stopping, lines };
}

const failing = (error) => () => Promise.reject(error);

test('adding a key ten times during its run causes one more run, after it', async () => {
  const { queue, clock, runs } = setUp({ concurrency: 4 });
  queue.add('a');
  await clock.advance(5);
  for (let i = 0; i < 10; i++) queue.add('a');
  await clock.advance(1000);
  expect(runs.join(' ')).toBe('a,0 a,10');
});

test('no more keys run at once than the concurrency allows', async () => {
  const { queue, clock, runs } = setUp({ concurrency: 2 });
  for (const key of 'abcde') queue.add(key);
  await clock.advance(1000);
  expect(runs.join(' ')).toBe('a,0 b,0 c,10 d,10 e,20');
});

test('adding a key takes the place of a revisit', async () => {
  const { queue, clock, runs } = setUp({ outcome: (run) => (run < 3 ? revisit(100) : settled) });
  queue.add('a');
  await clock.advance(50);
  queue.add('a');
  await clock.advance(1000);
  expect(runs.join(' ')).toBe('a,0 a,50 a,160');
});

test('failed work is retried with a backoff that doubles up to 30 s, and the log names the cause', async () => {
  const { queue, clock, runs, lines } = setUp({ outcome: failing(new Error('no route')) });
  queue.add('a');
  await clock.advance(300_000);
  expect(runs.length).toBeGreaterThan(15);
  for (let i = 1; i < runs.length; i++) {
    const [waited, ceiling] = [runs[i][1] - runs[i - 1][1] - 10, Math.min(30_000, 100 * 2 ** (i - 1))];
    expect(waited).toBeGreaterThanOrEqual(ceiling / 2);
    expect(waited).toBeLessThanOrEqual(ceiling);
  }
  expect(lines[0]).toMatchObject({ key: 'a', cause: 'no route' });
});

test('a lost race is logged only once it keeps being lost', async () => {
  const { queue, clock, lines } = setUp({ outcome: failing(new TryAgain('conflict')) });
  queue.add('a');
  await clock.advance(60_000);
  expect(lines[0]).toMatchObject({ failures: 8, cause: 'conflict' });
});

test('work waits while it may not run, and is not lost', async () => {
  let allowed = false;
  const { queue, clock, runs } = setUp({ mayRun: () => allowed });
  queue.add('a');
  await clock.advance(5000);
  expect(runs).toEqual([]);
  allowed = true;
  await clock.advance(300);
  expect(runs).toHaveLength(1);
});

test('a stopped queue starts nothing and leaves no timer', async () => {
  const { queue, clock, runs, stopping } = setUp({ outcome: () => revisit(60_000) });
  for (const key of 'abc') queue.add(key);
  await clock.advance(15);
  stopping.abort();
  queue.add('d');
  await queue.drained();
  expect(clock.pendingTimers).toBe(0);
  expect(runs.join(' ')).toBe('a,0 b,10');
});

test('an urgent key passes those that wait', async () => {
  const { queue, clock, runs } = setUp();
  for (const key of ['a', 'b', 'c']) queue.add(key);
  await clock.advance(5);
  queue.add('c', { urgent: true });
  queue.add('a', { urgent: true });
  await clock.advance(1000);
  expect(runs.join(' ')).toBe('a,0 c,10 a,20 b,30');
});

test('stalled work is not retried, but runs when it is added and at a slow resync', async () => {
  const { queue, clock, runs } = setUp({ outcome: () => stalled('Invalid') });
  queue.add('a');
  await clock.advance(200_000);
  queue.add('a');
  await clock.advance(269_000);
  expect(runs.join(' ')).toBe('a,0 a,200000');
  await clock.advance(62_000);
  expect(runs).toHaveLength(3);
});

test('a stall is logged once for each reason, and again after a success', async () => {
  const outcomes = [stalled('Invalid'), stalled('Invalid'), stalled('Forbidden'), settled, stalled('Forbidden')];
  const { queue, clock, lines } = setUp({ outcome: (run) => outcomes[run - 1] });
  for (let run = 0; run < outcomes.length; run++) {
    queue.add('a');
    await clock.advance(100);
  }
  expect(lines.map(({ reason }) => reason)).toEqual(['Invalid', 'Forbidden', 'Forbidden']);
});

test('a stall keeps an earlier wait that the run asked for', async () => {
  const { queue, clock, runs } = setUp({
    outcome: (run) => (run === 1 && queue.addAfter('a', 500), stalled('Invalid')),
  });
  queue.add('a');
  await clock.advance(1000);
  expect(runs.join(' ')).toBe('a,0 a,510');
});
