import { describe, expect, test } from 'vitest';
import { pinnedFor } from '../../src/domain/addon/references.js';
import { PROBATION_MS } from '../../src/domain/install/progress.js';
import { historyOf, lastGoodIn } from '../../src/domain/rollout/history.js';
import { fallbacksIn } from '../../src/domain/rollout/record.js';
import { undoTargetOf } from '../../src/domain/rollout/undo-target.js';
import { ADDON } from '../support/objects.js';
import { BROKEN, CRASH, CRASHING, HEALTHY, Planning } from '../support/planning.js';

const AUTO = { 'troupe.dev/rollback': 'auto' };
const STATE = 'troupe.dev/rollout-state';
const PROBATION = PROBATION_MS / 1000;
const WEEK = 7 * 86_400;
const oneByOne = (settings) => ({ type: 'Progressive', progressive: { maxConcurrency: 1, ...settings } });
const tolerating = (maxFailures) => ({ type: 'All', all: { maxFailures } });

const outcomes = ({ addon }) => historyOf(addon).map(({ outcome }) => outcome);
const goodIn = ({ plan }) => plan.records.get('default/app').good.at(-1)?.hash;

/** Writes the status, as the actor does after each plan, and returns OCM's last known good config from it. */
function knownGoodIn(fleet) {
  fleet.addon.status = fleet.status();
  return fleet.addon.status.installProgressions[0].configReferences[0].lastKnownGoodConfig?.specHash;
}

function rollOut(fleet, hash) {
  fleet.publish(hash);
  for (const cluster of fleet.installs.keys()) fleet.report(HEALTHY, cluster);
  expect([goodIn(fleet), knownGoodIn(fleet)]).toEqual([hash, hash]);
  return fleet;
}

/** A fleet that ran v1 for a week, and whose rollout of v2 has just ended. */
function upgraded(annotations, rolloutStrategy) {
  const fleet = new Planning(['a', 'b', 'c'], { annotations: { ...annotations }, rolloutStrategy }).finish();
  fleet.step(WEEK);
  return rollOut(fleet, 'v2');
}

describe('a container that crashes after its install has completed, while the rollout goes on', () => {
  const RESTARTING = { ...CRASHING, health: 'pending' };
  function withFirstRestarting() {
    const fleet = new Planning(['a', 'b', 'c'], { annotations: { ...AUTO }, rolloutStrategy: oneByOne() }).finish();
    fleet.publish('v2');
    fleet.report(HEALTHY, 'a');
    fleet.report(RESTARTING, 'a');
    expect(fleet.report(HEALTHY, 'b')).toBe('221');
    return fleet;
  }

  test('keeps the revision from spreading until the container stays up', () => {
    const fleet = withFirstRestarting();
    expect([fleet.step(3600), fleet.report(HEALTHY, 'a')]).toEqual(['221', '222']);
  });

  test('has it rolled back if it does not', () => {
    expect(withFirstRestarting().report(CRASHING, 'a')).toBe('111');
  });
});

describe('a crash loop soon after a rollout has ended', () => {
  test('halts it, and the revision is no longer the last good one anywhere', () => {
    const fleet = upgraded();
    fleet.step(90);
    expect(fleet.report(CRASHING, 'b')).toBe('222');
    expect(fleet.ready).toBe(`TooManyFailures: Failing, because b failed. On b: ${CRASH}`);
    expect([goodIn(fleet), knownGoodIn(fleet), outcomes(fleet)]).toEqual(['v1', 'v1', ['completed', 'halted']]);
    expect(historyOf(fleet.addon)[1].failure.message).toContain(CRASH);
    fleet.publish('v3');
    expect(undoTargetOf(fleet.addon)).toMatchObject({ is: 'allowed', from: 3, to: 1, annotation: '3 to 1' });
  });

  test.each([undefined, oneByOne()])('is rolled back to the revision before, in one write: %j', (strategy) => {
    const fleet = upgraded(AUTO, strategy);
    fleet.step(90);
    fleet.writes = 0;
    expect(fleet.report(CRASHING, 'b')).toBe('111');
    expect([knownGoodIn(fleet), outcomes(fleet)]).toEqual(['v1', ['completed', 'rolled-back']]);
    expect([fleet.finish().versions, fleet.writes]).toEqual(['111', 1]);
    expect(fleet.ready).toContain(CRASH);
  });

  test('counts against maxFailures together with other failures', () => {
    const fleet = new Planning(['a', 'b', 'c'], { annotations: { ...AUTO }, rolloutStrategy: tolerating(2) }).finish();
    fleet.publish('v2');
    fleet.report(BROKEN, 'a');
    fleet.report(HEALTHY, 'b', 'c');
    expect([fleet.report(CRASHING, 'b'), goodIn(fleet)]).toEqual(['222', 'v2']);
    expect([fleet.report(CRASHING, 'c'), goodIn(fleet)]).toEqual(['111', 'v1']);
  });

  test('is judged the same by a replica that takes over much later', () => {
    const fleet = upgraded(AUTO);
    fleet.step(90);
    fleet.write('b', { state: CRASHING });
    fleet.plan = undefined;
    expect(fleet.step(WEEK)).toBe('111');
  });

  test('is rolled back once a paused add-on is resumed', () => {
    const fleet = upgraded(AUTO);
    fleet.annotate({ 'troupe.dev/paused': 'true' });
    expect([fleet.report(CRASHING, 'b'), goodIn(fleet)]).toEqual(['222', 'v1']);
    fleet.annotate({ 'troupe.dev/paused': undefined });
    expect(fleet.step(WEEK)).toBe('111');
  });

  test('counts while the next revision is starting, which goes on, and is rolled back past it', () => {
    const fleet = upgraded(AUTO, oneByOne());
    expect([fleet.publish('v3'), fleet.report(CRASHING, 'c')]).toEqual(['322', '322']);
    expect([goodIn(fleet), knownGoodIn(fleet)]).toEqual(['v1', 'v1']);
    expect(outcomes(fleet)).toEqual(['completed', 'halted', 'started']);
    expect(fleet.report(BROKEN, 'a')).toBe('111');
  });

  test('only halts a first revision, which leaves nothing good', () => {
    const fleet = rollOut(new Planning(['a', 'b'], { annotations: { ...AUTO } }), 'v1');
    expect([fleet.report(CRASHING, 'a'), fleet.step(), fleet.step()]).toEqual(['11', '11', '11']);
    expect([goodIn(fleet), knownGoodIn(fleet), outcomes(fleet)]).toEqual([undefined, undefined, ['halted']]);
    expect(fleet.ready).toMatch(/^TooManyFailures/);
    expect([fleet.publish('v2'), fleet.report(BROKEN, 'a')]).toEqual(['22', '22']);
    expect(lastGoodIn(historyOf(fleet.addon))).toBeUndefined();
  });

  test('counts on the last cluster of a slow rollout, when the first is past its probation', () => {
    const fleet = new Planning(['a', 'b'], {
      annotations: { ...AUTO },
      rolloutStrategy: oneByOne({ progressDeadline: '1h' }),
    });
    fleet.finish().publish('v2');
    fleet.report(HEALTHY, 'a');
    fleet.step(2 * PROBATION);
    fleet.report(HEALTHY, 'b');
    expect([fleet.report(CRASHING, 'a'), goodIn(fleet)]).toEqual(['22', 'v2']);
    expect(fleet.report(CRASHING, 'b')).toBe('11');
  });

  test('counts on an install with a config of its own only if the revision has changed it', () => {
    const crashWith = (config) => {
      const fleet = new Planning(['a', 'b'], { annotations: { ...AUTO } });
      fleet.hashes.own = 'v7';
      fleet.installs.get('b').spec = { configs: [{ group: ADDON, name: 'own', ...config }] };
      rollOut(fleet.finish(), 'v2').report(CRASHING, 'b');
      return goodIn(fleet);
    };
    expect(crashWith({ resource: 'addondeploymentconfigs', namespace: 'default' })).toBe('v1');
    expect(crashWith({ resource: 'addontemplates' })).toBe('v2');
  });
});

describe('the fleet is not rolled back further', () => {
  test('by a cluster that joins a proven revision and crashes', () => {
    const fleet = upgraded(AUTO);
    fleet.step(PROBATION + 1);
    fleet.decide('app', { '': ['a', 'b', 'c', 'd'] });
    fleet.step();
    fleet.report(HEALTHY, 'd');
    fleet.writes = 0;
    expect([fleet.report(CRASHING, 'd'), goodIn(fleet), fleet.writes]).toEqual(['2222', 'v2', 0]);
    expect(outcomes(fleet)).toEqual(['completed', 'completed']);
  });

  test('by a crash loop after a rollback to a revision that was itself on probation', () => {
    const fleet = upgraded(AUTO);
    fleet.publish('v3');
    expect(fleet.report(BROKEN, 'a')).toBe('222');
    fleet.report(HEALTHY, 'a', 'b', 'c');
    expect([fleet.report(CRASHING, 'a'), goodIn(fleet)]).toEqual(['222', 'v2']);
    expect([fleet.publish('v2'), fleet.report(CRASHING, 'b')]).toEqual(['222', '222']);
  });

  test('by a crash loop after an undo', () => {
    const fleet = rollOut(upgraded(AUTO), 'v3');
    fleet.annotate({ 'troupe.dev/undo': '3 to 2' });
    fleet.step();
    fleet.report(HEALTHY, 'a', 'b', 'c');
    expect([fleet.report(CRASHING, 'a'), goodIn(fleet)]).toEqual(['222', 'v2']);
  });

  test('by a crash loop that was tolerated, when maxFailures is lowered long afterwards', () => {
    const fleet = upgraded(AUTO, tolerating(1));
    fleet.report(CRASHING, 'a');
    fleet.now = fleet.plan.recheckAt;
    fleet.step();
    fleet.addon.spec.installStrategy.placements[0].rolloutStrategy = tolerating(0);
    expect([fleet.step(WEEK), goodIn(fleet)]).toEqual(['222', 'v2']);
  });

  test('by a crash loop that is tolerated, while the strategy cannot be read', () => {
    const fleet = upgraded(AUTO, tolerating(1));
    fleet.addon.spec.installStrategy.placements[0].rolloutStrategy.all.progressDeadline = 'soon';
    expect([fleet.report(CRASHING, 'a'), goodIn(fleet)]).toEqual(['222', 'v2']);
  });
});

test('a revision is good at once: a bad one a second later is rolled back to it', () => {
  const fleet = upgraded(AUTO);
  fleet.step(1);
  expect([fleet.publish('v3'), fleet.report(BROKEN, 'a')]).toEqual(['333', '222']);
});

test('a pod that crashes now and then costs one write, and its revision is good again after a whole probation', () => {
  const fleet = upgraded();
  fleet.writes = 0;
  for (let restarts = 0; restarts < 10; restarts++) {
    fleet.step(180);
    fleet.report({ ...CRASHING, message: `restart ${restarts}` }, 'a');
    fleet.report(HEALTHY, 'a');
    expect(knownGoodIn(fleet)).toBe('v1');
  }
  expect([fleet.writes, goodIn(fleet), fleet.plan.recheckAt]).toEqual([1, 'v1', fleet.now + PROBATION_MS]);
  expect(fleet.ready).toMatch(/^Completed/);
  fleet.step(PROBATION);
  expect([fleet.writes, goodIn(fleet), knownGoodIn(fleet)]).toEqual([2, 'v2', 'v2']);
  expect(historyOf(fleet.addon)[1]).toEqual(expect.not.objectContaining({ failure: expect.anything() }));
  expect(outcomes(fleet)).toEqual(['completed', 'completed']);
});

test('a probation that passes is not written, and neither is one for a record from an earlier release', () => {
  const fleet = upgraded(AUTO);
  fleet.writes = 0;
  fleet.step(WEEK);
  const { good } = fleet.plan.records.get('default/app');
  fleet.annotate({ [STATE]: JSON.stringify({ version: 1, placements: { 'default/app': { good } } }) });
  fleet.step();
  expect([fleet.writes, fleet.plan.recheckAt]).toEqual([0, Infinity]);
});

test('the revision before one on probation keeps its content and its place in the history', () => {
  const fleet = upgraded({}, oneByOne());
  for (let version = 3; version < 20; version++) fleet.publish(`v${version}`);
  for (const kept of [fallbacksIn(fleet.plan.records), pinnedFor(fleet.addon, [])]) {
    expect(kept.map(({ hash }) => hash)).toContain('v1');
  }
  fleet.report(CRASHING, 'c');
  expect(lastGoodIn(historyOf(fleet.addon)).revision).toBe(1);
});
