import fc from 'fast-check';
import { expect, test } from 'vitest';
import { assign } from '../../../src/system/rendezvous.js';

const names = (prefix, count) => Array.from({ length: count }, (_, i) => `${prefix}-${i}`);
const nobody = () => undefined;
const loads = (plan, sessions) => sessions.map((session) => [...plan.values()].filter((s) => s === session).length);
const moved = (before, after) => [...after.keys()].filter((key) => before.get(key) !== after.get(key));

/** Any number of actors, held in any way: by live sessions, by dead ones, or by none. */
const fleets = fc
  .tuple(fc.integer({ min: 1, max: 7 }), fc.array(fc.option(fc.nat(7)), { maxLength: 300, size: 'max' }))
  .map(([count, holders]) => {
    const keys = names('key', holders.length);
    const held = new Map(keys.flatMap((key, i) => (holders[i] === null ? [] : [[key, `session-${holders[i]}`]])));
    return { keys, sessions: names('session', count), held };
  });
const always = (rule) => fc.assert(fc.property(fleets, rule), { seed: 1, numRuns: 200 });
const planFor = ({ keys, sessions, held }) => assign(keys, sessions, (key) => held.get(key));

test('every actor gets one live session, and each load is within 20% of even or as near as whole numbers allow', () =>
  always((fleet) => {
    const even = fleet.keys.length / fleet.sessions.length;
    const counts = loads(planFor(fleet), fleet.sessions);
    expect(counts.reduce((a, b) => a + b)).toBe(fleet.keys.length);
    expect(Math.max(...counts)).toBeLessThanOrEqual(Math.max(Math.ceil(even), 1.2 * even));
    expect(Math.min(...counts)).toBeGreaterThanOrEqual(Math.min(Math.floor(even), 0.8 * even));
  }));

test('replicas agree whatever order they learned the facts in', () =>
  always((fleet) => {
    const reversed = { ...fleet, keys: fleet.keys.toReversed(), sessions: fleet.sessions.toReversed() };
    expect(planFor(reversed)).toEqual(planFor(fleet));
  }));

test('once a plan is carried out, nothing moves again', () =>
  always((fleet) => {
    const held = planFor(fleet);
    expect(moved(held, planFor({ ...fleet, held }))).toEqual([]);
  }));

test('a replica that joins moves no more than about its share', () =>
  always((fleet) => {
    const held = assign(fleet.keys, fleet.sessions, nobody);
    const sessions = [...fleet.sessions, 'newcomer'];
    const share = fleet.keys.length / sessions.length;
    expect(moved(held, planFor({ ...fleet, sessions, held })).length).toBeLessThanOrEqual(Math.ceil(1.2 * share) + 1);
  }));

test('when one of three replicas goes, only its actors move', () => {
  const [keys, sessions] = [names('cluster', 500), names('session', 3)];
  const held = assign(keys, sessions, nobody);
  const after = planFor({ keys, sessions: sessions.slice(1), held });
  expect(new Set(moved(held, after).map((key) => held.get(key)))).toEqual(new Set(['session-0']));
});

test('with no session, nothing is assigned', () => expect(assign(['a'], [], nobody).size).toBe(0));
