import fc from 'fast-check';
import { afterEach, expect, test } from 'vitest';
import { Dice } from '../../../chaos/dice.js';
import { Membership } from '../../../src/system/membership.js';
import { RECEIVERS, REPLICA_COUNT, SENDERS, Simulation } from '../../support/simulation.js';

/** Far less than the resync period, so the slow backstop cannot hide a lost message. */
const SETTLE_MS = 30_000;
const SEED = Number(process.env.SIMULATION_SEED ?? 1);
const RUNS = Number(process.env.SIMULATION_RUNS ?? 100);

const upTo = (max) => fc.noBias(fc.integer({ min: 0, max }));
const event = (is, fields = {}) => fc.record({ is: fc.constant(is), ...fields });
const [index, ms] = [upTo(REPLICA_COUNT - 1), upTo(6000)];
const link = fc.record({ slowestMs: fc.constantFrom(50, 600, 3000), lossPercent: fc.constantFrom(0, 20, 100) });

const events = fc.oneof(
  // Few values, so that a value often returns at a later version.
  { arbitrary: event('change', { sender: fc.constantFrom(...SENDERS), value: upTo(1) }), weight: 5 },
  { arbitrary: event('degrade', { index, ms, link }), weight: 3 },
  event('resize', { receivers: fc.subarray(RECEIVERS) }),
  event('kill', { index }),
  event('terminate', { index }),
  event('freeze', { index, ms }),
  event('lose Redis', { ms: fc.oneof(fc.constant(0), ms) }),
  event('crash actors'),
);
const history = fc.array(fc.tuple(fc.oneof(upTo(30), upTo(2000)), events), { maxLength: 40, size: 'max' });

// Replaced by hand, because a spy would record millions of calls.
const real = { random: Math.random, holds: Membership.prototype.holds };
afterEach(() => {
  Math.random = real.random;
  delete crypto.randomUUID;
  Membership.prototype.holds = real.holds;
});

const ownershipAndMail = fc.asyncProperty(fc.noShrink(fc.nat()), history, async (seed, steps) => {
  const dice = new Dice(-seed);
  Math.random = () => dice.between(0, 1000) / 1000;
  crypto.randomUUID = () => String(dice.between(0, 2 ** 32));
  const world = new Simulation(seed);
  try {
    for (const [waitMs, step] of steps) {
      await world.run(waitMs);
      world.apply(step);
    }
    await world.run(SETTLE_MS);

    const { facts, receivers } = world.truth;
    const newest = Object.fromEntries(SENDERS.map((sender) => [sender, facts[sender].value]));
    expect(Object.fromEntries(world.entitled().map(({ address, known }) => [address, known]))).toStrictEqual({
      ...Object.fromEntries(SENDERS.map((key) => [`sender/${key}`, undefined])),
      ...Object.fromEntries(receivers.map((key) => [`receiver/${key}`, newest])),
    });
  } finally {
    await world.close();
  }
});

test(
  'no actor ever has two writers, and every actor ends up owned with its newest messages handled',
  { timeout: 60_000 + 1000 * RUNS },
  () => fc.assert(ownershipAndMail, { seed: SEED, numRuns: RUNS }),
);

test('without self-fencing, the simulation finds two writers', async () => {
  Membership.prototype.holds = function (session) {
    return this.current?.id === session;
  };
  const { errorInstance } = await fc.check(ownershipAndMail, { seed: 1, numRuns: 100, endOnFailure: true });
  expect(errorInstance?.message).toMatch(/^two replicas are entitled to write/);
});
