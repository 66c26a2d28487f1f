import fc from 'fast-check';
import { expect, test } from 'vitest';
import { amend } from '../../src/actors/addon/amendment.js';
import { planRollouts, recordsOf } from '../../src/actors/addon/plan.js';
import { BROKEN, HEALTHY, PENDING, Planning } from '../support/planning.js';

const NAMES = ['a', 'b', 'c', 'd', 'e'];
const STRATEGIES = [
  undefined,
  { type: 'All', all: { minSuccessTime: '30s', maxFailures: 1 } },
  { type: 'Progressive', progressive: { maxConcurrency: 2, progressDeadline: '1m', maxFailures: '30%' } },
  { type: 'ProgressivePerGroup', progressivePerGroup: { mandatoryDecisionGroups: [{ groupName: 'first' }] } },
];

const CHANGES = {
  nothing() {},
  takesItsTurn: (fleet, name) => fleet.write(name),
  isHealthy: (fleet, name) => fleet.write(name, { from: 'member', state: HEALTHY }),
  isPending: (fleet, name) => fleet.write(name, { from: 'member', state: PENDING }),
  isBroken: (fleet, name) => fleet.write(name, { from: 'member', state: BROKEN }),
  goesOffline: (fleet, name) => fleet.setOnline(name, false),
  comesBack: (fleet, name) => fleet.setOnline(name, true),
  isPaused: (fleet, name) => (fleet.clusters.get(name).metadata.annotations['troupe.dev/paused'] = 'true'),
};
const USUAL = ['takesItsTurn', 'isHealthy', 'isHealthy', 'isHealthy'];

function amended(fleet, clusters) {
  const installs = new Map([...fleet.installs].filter(([name]) => clusters.includes(name)));
  return amend(fleet.plan, planRollouts({ ...fleet.input, installs, only: clusters }), clusters);
}

const substanceOf = (plan, { addon }) => ({
  turns: plan.turns,
  records: recordsOf(addon, plan),
  rollouts: plan.rollouts.map(({ step: { standings, halt }, offline, selected }) => [
    standings,
    halt,
    offline,
    selected,
  ]),
});

test('an amended plan says what a whole plan would', () => {
  const step = fc.tuple(fc.constantFrom(...NAMES), fc.constantFrom(...Object.keys(CHANGES), ...USUAL, 'publish'));
  const setups = fc.record({ rolloutStrategy: fc.constantFrom(...STRATEGIES), isUpgrade: fc.boolean() });
  const outcomes = { amended: 0, whole: 0 };
  const property = fc.property(setups, fc.array(step, { minLength: 25, maxLength: 25 }), (setup, steps) => {
    const fleet = new Planning({ first: ['a'], rest: ['b', 'c'] }, { rolloutStrategy: setup.rolloutStrategy });
    if (setup.isUpgrade) fleet.finish();
    // The actor plans again after it has written its records.
    const thinkWhole = () => (fleet.think(), fleet.think());
    thinkWhole();
    for (const [name, change] of steps) {
      fleet.now += 5000;
      if (change === 'publish') fleet.hashes.app += '1';
      else if (fleet.clusters.has(name)) CHANGES[change](fleet, name);
      else fleet.decide('app', { first: ['a'], rest: [...fleet.clusters.keys(), name].slice(1) });
      const whole = planRollouts(fleet.input);
      const amendment = change !== 'publish' && fleet.now < fleet.plan.recheckAt && amended(fleet, [name]);
      outcomes[amendment ? 'amended' : 'whole']++;
      if (!amendment) thinkWhole();
      else {
        fleet.plan = amendment.plan;
        expect(substanceOf(fleet.plan, fleet)).toEqual(substanceOf(whole, fleet));
        expect(fleet.plan.recheckAt).toBeLessThanOrEqual(whole.recheckAt);
      }
    }
  });
  fc.assert(property, { seed: 10, numRuns: 120 });
  expect(Math.min(outcomes.amended, outcomes.whole)).toBeGreaterThan(300);
});

test('a cluster that joins a finished rollout gets its turn without a look at the others', () => {
  const fleet = new Planning(['a', 'b']).finish();
  fleet.decide('app', { '': ['a', 'b', 'c'] });
  const { turned, plan } = amended(fleet, ['c']);
  expect(turned).toEqual(['c']);
  expect([...plan.rollouts[0].step.standings.values()]).toEqual(['done', 'done', 'starting']);
});
