import { expect, test } from 'vitest';
import { Survey } from '../../src/actors/cluster/survey.js';
import { childOf } from '../../src/system/signals.js';
import { VirtualClock } from '../support/virtual-time.js';

/** A survey of a member that has just been connected, and the kinds that it has begun to watch. */
function connected({ isKnown, probeMs }) {
  const [clock, watched] = [new VirtualClock(), []];
  const context = { clock, queue: () => ({ add() {} }) };
  const survey = new Survey(context, { onChange() {}, onTrouble() {}, isKnown: () => isKnown, restMs: () => probeMs });
  survey.added({ signal: childOf().signal, api: { watch: ({ kind }) => watched.push(kind) } });
  return { clock, watched };
}

test('a new cluster is surveyed at once, however large the fleet', () => {
  expect(connected({ isKnown: false, probeMs: 100_000 }).watched).toEqual(['Node']);
});

test.each([
  [10_000, 4000],
  [100_000, 40_000],
  [3_600_000, 60_000],
])('with probes every %i ms, a cluster that is handed over is surveyed after about %i ms', async (probeMs, restMs) => {
  const { clock, watched } = connected({ isKnown: true, probeMs });
  await clock.advance(0.89 * restMs);
  expect(watched).toEqual([]);
  await clock.advance(0.22 * restMs);
  expect(watched).toEqual(['Node']);
});
