import { isDeepStrictEqual } from 'node:util';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { addonStatusOf, observeAddon } from '../../src/domain/addon/status.js';
import { MANUAL } from '../../src/domain/rollout/desired-revision.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { updatePlan } from '../../src/domain/rollout/incremental.js';
import { planRollouts, recordsOf } from '../../src/domain/rollout/plan.js';
import { SELECTED_BY } from '../../src/resources/marks.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import * as o from '../support/objects.js';
import { BROKEN, CRASHING, HEALTHY, PENDING, Planning } from '../support/planning.js';

const AUTO = { 'troupe.dev/rollback': 'auto' };
const PAUSED = 'troupe.dev/paused';
const GROUPS = { app: { first: ['a'], second: ['b'], '': ['c'] }, later: { first: ['c'], second: ['d'] } };
const NAMES = ['a', 'b', 'c', 'd', 'e'];

const maybe = (...values) => fc.constantFrom(undefined, ...values);
const pace = { minSuccessTime: maybe('20s'), progressDeadline: maybe('1m'), maxFailures: maybe(1, '30%') };
const grouped = { ...pace, mandatoryDecisionGroups: maybe([{ groupName: 'first' }], [{ groupIndex: 1 }]) };
const strategies = fc.oneof(
  fc.constant(undefined),
  fc.record({ type: fc.constant('All'), all: fc.record(pace) }),
  fc.record({ type: fc.constant('Progressive'), progressive: fc.record({ ...grouped, maxConcurrency: maybe(1, 2) }) }),
  fc.record({ type: fc.constant('ProgressivePerGroup'), progressivePerGroup: fc.record(grouped) }),
);

const setups = fc.record({
  placements: fc.constantFrom(['app'], ['app'], ['app', 'later'], ['app', 'later'], []),
  rolloutStrategies: fc.tuple(strategies, strategies),
  rollsBack: fc.boolean(),
  // It is open for one minute in two.
  window: maybe(undefined, '*/2 * * * * 1m'),
  isUpgrade: fc.constantFrom(true, true, false),
});

function fleetOf({ placements, rolloutStrategies, rollsBack, window, isUpgrade, stages }) {
  const fleet = new Planning(GROUPS.app, { placements, annotations: rollsBack ? { ...AUTO } : {} });
  placements.forEach((name, i) => {
    fleet.addon.spec.installStrategy.placements[i].rolloutStrategy = rolloutStrategies[i];
    fleet.decide(name, GROUPS[name]);
  });
  fleet.hashes.other = 'v9';
  if (isUpgrade) fleet.finish();
  fleet.annotate({ 'troupe.dev/stages': stages });
  if (isUpgrade) fleet.publish('v2');
  fleet.annotate({ 'troupe.dev/window': window });
  return fleet;
}

const toggle = ({ metadata: { annotations } }, key) => (annotations[key] = annotations[key] ? undefined : 'true');
const reports = (state) => (fleet, name) => fleet.write(name, { state });
const edit = (fleet, name, change) => fleet.installs.set(name, change(fleet.installs.get(name)));

function regroup(fleet, placement, change) {
  const groups = fleet.decisions[`default/${placement}`].map(({ name, clusters }, i, all) => [
    name,
    change(clusters, i === all.length - 1),
  ]);
  fleet.decide(placement, Object.fromEntries(groups));
}

function select(fleet, name, placement) {
  if (fleet.decisions[`default/${placement}`]?.some(({ clusters }) => clusters.includes(name)) !== false) return;
  regroup(fleet, placement, (clusters, isLast) => (isLast ? [...clusters, name] : clusters));
}

/** After these the actor tries to amend its plan. */
const CLUSTER_CHANGES = {
  nothing() {},
  recordsAssignment: (fleet, name) => fleet.write(name),
  isHealthy: reports(HEALTHY),
  isPending: reports(PENDING),
  isBroken: reports(BROKEN),
  crashes: reports(CRASHING),
  goesOffline: (fleet, name) => fleet.setOnline(name, false),
  comesBack: (fleet, name) => fleet.setOnline(name, true),
  togglesPause: (fleet, name) => toggle(fleet.clusters.get(name), PAUSED),
  joinsLaterPlacement: (fleet, name) => select(fleet, name, 'later'),
  isRecreated: (fleet, name) => edit(fleet, name, () => o.install('app', name)),
  togglesOwnConfig: (fleet, name) =>
    edit(fleet, name, (install) => {
      const config = { group: o.ADDON, resource: 'addontemplates', name: name < 'c' ? 'app' : 'other' };
      return { ...install, spec: install.spec.configs ? {} : { configs: [config] } };
    }),
};

/** After these it plans the whole fleet. */
const ADDON_CHANGES = {
  publish: (fleet) => (fleet.hashes.app += '1'),
  togglePause: (fleet) => toggle(fleet.addon, PAUSED),
  toggleUndo(fleet) {
    const from = historyOf(fleet.addon).at(-1)?.revision;
    const isDue = from > 1 && !fleet.addon.metadata.annotations['troupe.dev/undo'];
    fleet.annotate({ 'troupe.dev/undo': isDue ? `${from} to ${from - 1}` : undefined });
  },
  toggleCompleteness: (fleet) => (fleet.complete = !fleet.complete),
  dropFromIncompleteDecisions(fleet, name) {
    fleet.complete = false;
    const note = JSON.stringify({ version: 1, placements: ['default/app'], cluster: '', addon: '' });
    edit(fleet, name, (install) => ({
      ...install,
      metadata: { ...install.metadata, annotations: { [SELECTED_BY]: note } },
    }));
    regroup(fleet, 'app', (clusters) => clusters.filter((each) => each !== name));
  },
};

const changes = fc.oneof(
  { weight: 6, arbitrary: fc.constantFrom('recordsAssignment', 'isHealthy', 'isHealthy', 'isHealthy', 'isBroken') },
  { weight: 3, arbitrary: fc.constantFrom(...Object.keys(CLUSTER_CHANGES)) },
  { weight: 1, arbitrary: fc.constantFrom(...Object.keys(ADDON_CHANGES)) },
);
const batches = fc.uniqueArray(fc.constantFrom(...NAMES), { minLength: 1, maxLength: 2 });
const histories = fc.array(fc.tuple(changes, batches), { maxLength: 40, size: 'max' });

function updated(fleet, clusters) {
  const installs = new Map([...fleet.installs].filter(([name]) => clusters.includes(name)));
  return updatePlan(fleet.plan, planRollouts({ ...fleet.input, installs, only: clusters }), clusters);
}

/** All that the actor does with a plan: the assignments that it gives, what it records and what it reports. */
function effectsOf(plan, { addon, selection, installs, now }) {
  const observation = observeAddon(addon, { plan, selection }, (cluster) => installs.get(cluster));
  return {
    assignments: plan.assignments,
    records: recordsOf(addon, plan),
    status: addonStatusOf(addon, observation, OWN_ADDON_API, new Date(now)),
    rollouts: plan.rollouts.map(({ step: { statuses, halt }, outages, selected, rejected, undoneTo, problem }) => ({
      statuses,
      halt,
      outages,
      selected,
      rejected,
      undoneTo,
      problem,
    })),
  };
}

/** The test fails if it stops comparing amendments under one of these. */
const TYPES = ['default', 'All', 'Progressive', 'ProgressivePerGroup'];
const SITUATIONS = {
  manual: ({ rollouts }) => rollouts[0].placement === MANUAL,
  severalPlacements: ({ rollouts }) => rollouts.length > 1,
  paused: ({ controls }) => controls.paused,
  windowClosed: ({ controls }) => !controls.window.open,
  rolledBack: ({ rollouts }) => rollouts.some(({ rejected, undoneTo }) => rejected && !undoneTo),
  undone: ({ rollouts }) => rollouts.some(({ undoneTo }) => undoneTo),
  toleratedFailure: ({ rollouts }) => rollouts.some(({ step }) => [...step.statuses.values()].includes('failed')),
};

function situationsOf({ addon, plan }) {
  const types = addon.spec.installStrategy.placements?.map((each) => each.rolloutStrategy?.type ?? 'default') ?? [];
  return [...types, ...Object.keys(SITUATIONS).filter((name) => SITUATIONS[name](plan))];
}

/** Amends the plan wherever the actor would, compares it with a whole one, and adds what it compared to `compared`. */
function replay(fleet, steps, { compared, stepMs }) {
  // The actor plans again after it has written its records.
  const planWhole = () => (fleet.think(), fleet.think());
  planWhole();
  for (const [change, clusters] of steps) {
    fleet.now += stepMs;
    if (change in ADDON_CHANGES) {
      if (fleet.clusters.has(clusters[0])) ADDON_CHANGES[change](fleet, clusters[0]);
      planWhole();
      continue;
    }
    for (const name of clusters) {
      if (fleet.clusters.has(name)) CLUSTER_CHANGES[change](fleet, name);
      else select(fleet, name, 'app');
    }
    const whole = planRollouts(fleet.input);
    const update = fleet.now < fleet.plan.recheckAt && updated(fleet, clusters);
    if (!update) {
      planWhole();
      continue;
    }
    fleet.plan = update.plan;
    const [actual, expected] = [fleet.plan, whole].map((plan) => effectsOf(plan, fleet));
    // `expect` is slow, and needed only to show a difference.
    if (!isDeepStrictEqual(actual, expected)) expect(actual).toEqual(expected);
    expect(fleet.plan.recheckAt).toBeLessThanOrEqual(whole.recheckAt);
    for (const observed of situationsOf(fleet)) compared.add(observed);
  }
}

test('an amended plan always agrees with a whole plan', () => {
  const compared = new Set();
  const property = fc.property(setups, histories, (setup, steps) =>
    replay(fleetOf(setup), steps, { compared, stepMs: 5000 }),
  );
  fc.assert(property, { seed: 10, numRuns: 200 });
  expect([...compared].sort()).toEqual([...TYPES, ...Object.keys(SITUATIONS)].sort());
});

test('an amended plan agrees with a whole plan while a revision is on probation, and after that', () => {
  const compared = new Set();
  const late = fc.constantFrom(
    'crashes',
    'crashes',
    'isHealthy',
    'isHealthy',
    'recordsAssignment',
    'nothing',
    'publish',
  );
  const steps = fc.array(fc.tuple(late, batches), { maxLength: 20, size: 'max' });
  let revoked = 0;
  const property = fc.property(setups, steps, (setup, each) => {
    const fleet = fleetOf({ ...setup, window: undefined }).finish();
    fleet.publish('v3');
    for (let round = 0; round < fleet.installs.size; round++) {
      fleet.report(HEALTHY, ...fleet.installs.keys());
      fleet.step(21);
    }
    replay(fleet, each, { compared, stepMs: 80_000 });
    if ([...fleet.plan.records.values()].some((record) => record.revoked)) revoked++;
  });
  fc.assert(property, { seed: 10, numRuns: 60 });
  expect([...compared]).toEqual(expect.arrayContaining([...TYPES, 'rolledBack']));
  expect(revoked).toBeGreaterThan(10);
});

test('an amended plan agrees with a whole plan when there are stages', () => {
  const compared = new Set();
  const stages = fc.constantFrom('app, later', 'later, app', 'app, later:approve');
  const property = fc.property(setups, stages, fc.boolean(), histories, (setup, order, isOver, steps) => {
    const fleet = fleetOf({ ...setup, placements: ['app', 'later'], window: undefined, stages: order });
    replay(isOver ? fleet.finish() : fleet, steps, { compared, stepMs: 5000 });
  });
  fc.assert(property, { seed: 10, numRuns: 40 });
  expect([...compared]).toEqual(expect.arrayContaining(TYPES));
});

test('a cluster that joins a finished rollout gets its assignment without planning the others', () => {
  const fleet = new Planning(['a', 'b']).finish();
  fleet.decide('app', { '': ['a', 'b', 'c'] });
  const { reassigned, plan } = updated(fleet, ['c']);
  expect(reassigned).toEqual(['c']);
  expect([...plan.rollouts[0].step.statuses.values()]).toEqual(['done', 'done', 'starting']);
});

test('a failure that causes a rollback takes a whole plan, which records it', () => {
  const fleet = new Planning(['a', 'b'], { annotations: { ...AUTO } }).finish();
  fleet.publish('v2');
  fleet.think();
  CLUSTER_CHANGES.isBroken(fleet, 'a');
  expect(updated(fleet, ['a'])).toBeUndefined();
  expect([fleet.step(), fleet.step()]).toEqual(['11', '11']);
});

test('the end of a rollout with a tolerated failure takes a whole plan, which records it', () => {
  const fleet = new Planning(['a', 'b'], { rolloutStrategy: { type: 'All', all: { maxFailures: 1 } } }).finish();
  fleet.publish('v2');
  fleet.report(BROKEN, 'a');
  CLUSTER_CHANGES.isHealthy(fleet, 'b');
  expect(updated(fleet, ['b'])).toBeUndefined();
  expect(fleet.think().history.at(-1)).toMatchObject({ revision: 2, outcome: 'completed' });
});
