import { describe, expect, test } from 'vitest';
import { undoTargetOf } from '../../src/domain/rollout/undo-target.js';
import { BROKEN, CRASHING, PENDING } from '../support/planning.js';
import { APPROVE, AUTO, awaiting, promoted, running, Staged, STAGES, templateRef } from '../support/stages.js';

const UNDO = 'troupe.dev/undo';
const join = (fleet, placement = 'prod') => fleet.decide(placement, { '': ['c', 'd', 'e'] });

function rename(fleet) {
  fleet.entry('prod').name = 'live';
  fleet.decide('live', { '': ['c', 'd'] });
  fleet.annotate({ [STAGES]: 'dev, staging, live:approve' });
}

describe('an undo gives a stage nothing that has not entered it', () => {
  test('before its first install', () => {
    const fleet = new Staged({ dev: ['a'], prod: ['b'] }, { annotations: { [STAGES]: 'dev, prod:approve' } });
    fleet.finish().publish('v2');
    fleet.report(BROKEN, 'a');
    expect(undoTargetOf(fleet.addon, { toRevision: 1 }).moves).toMatchObject([{ placement: 'default/dev' }]);
    expect([fleet.ask({ toRevision: 1 }), fleet.finish().versions]).toEqual(['1-', '1-']);
  });

  test('and returns the earlier stage to what was good there, without being told', () => {
    const fleet = new Staged({ dev: ['a'], prod: ['b'] }, { annotations: { [STAGES]: 'dev, prod:approve' } });
    fleet.finish().publish('v2');
    expect([fleet.ask(), fleet.finish().versions]).toEqual(['1-', '1-']);
  });

  test('after the spec has withdrawn that revision', () => {
    const fleet = awaiting();
    fleet.publish('v1');
    fleet.finish();
    expect(() => fleet.ask({ placement: 'prod', toRevision: 2 })).toThrow('revision 2 has not entered the stage prod');
    expect([fleet.ask({ toRevision: 2 }), fleet.finish().versions]).toEqual(['2211', '2211']);
  });

  test('when the stages came in the middle of a rollout, which it can still take back', () => {
    const fleet = running(null);
    fleet.publish('v2');
    fleet.annotate({ [STAGES]: 'dev, staging, prod:approve' });
    for (const version of ['v3', 'v4']) fleet.finish().publish(version);
    expect([fleet.ask({ toRevision: 3 }), fleet.finish().versions]).toEqual(['3321', '3321']);
    expect(fleet.ask({ placement: 'prod' })).toBe('3311');
  });
});

describe('a revision that the spec has gone back from', () => {
  test('goes to no more clusters while the way back waits', () => {
    const fleet = promoted();
    fleet.publish('v1');
    expect(fleet.finish().versions).toBe('1121');
    fleet.publish('v3');
    expect([fleet.finish().versions, fleet.approve('prod')]).toEqual(['3321', '3331']);
  });

  test('does not begin when the window opens', () => {
    const fleet = awaiting();
    fleet.annotate({ 'troupe.dev/window': '0 0 1 6 * 1h' });
    expect([fleet.approve('prod'), fleet.publish('v1')]).toEqual(['2211', '2211']);
    fleet.annotate({ 'troupe.dev/window': undefined });
    expect([fleet.step(), fleet.finish().ready]).toEqual(['1211', expect.stringMatching(/^Completed/)]);
  });
});

describe('a stage without a record of its own', () => {
  test.each([
    ['was renamed', 'live', rename],
    ['has lost it', 'prod', (fleet) => (fleet.addon.metadata.annotations = { [STAGES]: 'dev, staging, prod:approve' })],
  ])('gives a cluster that joins what the others run, if it %s', (_, stage, happen) => {
    const fleet = awaiting();
    happen(fleet);
    fleet.step();
    join(fleet, stage);
    expect([fleet.finish().versions, fleet.approve(stage)]).toEqual(['22111', '22211']);
  });

  test('gives its other clusters nothing because one came from an earlier stage', () => {
    const fleet = awaiting();
    fleet.publish('v3');
    fleet.addon.spec.installStrategy.placements.push({ name: 'edge', namespace: 'default' });
    fleet.decide('edge', { '': ['b', 'e'] });
    fleet.annotate({ [STAGES]: 'dev, staging, prod:approve, edge:approve' });
    expect(fleet.finish().versions).toBe('3211-');
  });

  test('takes no cluster back because the decisions lacked it when the stages came', () => {
    const fleet = running(null);
    expect(fleet.publish('v2')).toBe('2221');
    fleet.annotate({ [STAGES]: 'dev, staging, prod:approve' });
    fleet.complete = false;
    fleet.decide('prod', { '': ['d'] });
    fleet.step();
    fleet.complete = true;
    fleet.decide('prod', { '': ['c', 'd'] });
    expect(fleet.finish().versions).toBe('2221');
  });
});

describe('an earlier stage that lets nothing pass is named with the cause', () => {
  const tolerant = { type: 'All', all: { maxFailures: 1 } };

  test('when maxFailures tolerates the failure of its only cluster', () => {
    const fleet = running();
    fleet.entry('dev').rolloutStrategy = tolerant;
    fleet.publish('v2');
    expect(fleet.report(BROKEN, 'a')).toBe('2111');
    expect(fleet.ready).toMatch(/^Unavailable: Failed on 1 of 4 clusters: a.*the stage dev is not healthy/);
  });

  test('when its failed and its unhealthy installs together exceed maxFailures', () => {
    const fleet = running();
    fleet.entry('dev').rolloutStrategy = tolerant;
    fleet.decide('dev', { '': ['a', 'x', 'y'] });
    fleet.finish().publish('v2');
    fleet.report(BROKEN, 'x');
    fleet.heal('a', 'y');
    fleet.heal('b');
    const { id } = fleet.stage('prod').wait;
    fleet.report(PENDING, 'y');
    fleet.annotate({ [APPROVE]: `prod=${id}` });
    expect([fleet.step(), fleet.ready]).toEqual(['221122', expect.stringMatching(/the stage dev is not healthy/)]);
  });

  test('when all its installs have configs of their own', () => {
    const fleet = running();
    fleet.hashes.hotfix = 'v7';
    fleet.installs.set('a', { ...fleet.installs.get('a'), spec: { configs: [templateRef('hotfix')] } });
    fleet.publish('v2');
    expect(fleet.finish().versions).toBe('7111');
    expect(fleet.ready).toMatch(/^NoClusters: .*the stage dev has no cluster to try the revision on/);
  });

  test('when a later Placement of the spec governs all its clusters', () => {
    const fleet = running();
    fleet.decide('prod', { '': ['a', 'c', 'd'] });
    expect(fleet.publish('v2')).toBe('1111');
    expect(fleet.ready).toMatch(/^NoClusters: .*Move dev down in spec.installStrategy.placements/);
  });
});

describe('an add-on with its own manager', () => {
  const settings = { group: 'example.com', resource: 'settings', name: 'app' };
  function managed(defaultConfigs, annotations = { [STAGES]: 'dev, prod:approve' }) {
    const fleet = new Staged({ dev: ['a'], prod: ['b'] }, { annotations });
    fleet.addon.spec.defaultConfigs = defaultConfigs;
    return fleet;
  }
  function hash(fleet, specHash) {
    const { group, resource, name } = settings;
    fleet.addon.status = { defaultConfigReferences: [{ group, resource, desiredConfig: { name, specHash } }] };
    return fleet;
  }

  test('is not called invalid while that has yet to hash a config', () => {
    const fleet = managed([settings]);
    expect(fleet.ready).toMatch(/^Progressing: .*The stage dev waits, because the add-on's manager has not hashed/);
    expect([hash(fleet, 'v1').finish().versions, fleet.approve('prod')]).toEqual(['1-', '11']);
  });

  test('has nothing to wait for if it has no configs', () => {
    const fleet = managed([]);
    fleet.step();
    fleet.heal('a', 'b');
    expect(fleet.ready).toMatch(/^Completed/);
  });

  test('goes on after a stage that has no configs', () => {
    const fleet = managed([]);
    fleet.entry('prod').configs = [settings];
    const { group, resource, name } = settings;
    const configReferences = [{ group, resource, desiredConfig: { name, specHash: 'v1' } }];
    fleet.addon.status = { installProgressions: [{ namespace: 'default', name: 'prod', configReferences }] };
    fleet.step();
    expect([fleet.heal('a'), fleet.approve('prod')]).toEqual(['--', '-1']);
  });

  test('needs no approval for what the clusters of a renamed stage have', () => {
    const fleet = hash(managed([settings]), 'v1').finish();
    fleet.approve('prod');
    fleet.finish().entry('prod').name = 'live';
    fleet.decide('live', { '': ['b'] });
    fleet.annotate({ [STAGES]: 'dev, live:approve' });
    expect(fleet.finish().ready).toMatch(/^Completed/);
  });
});

test('a revision that crashes in one stage stays failed in the history, although a later stage runs it', () => {
  const fleet = promoted(AUTO);
  fleet.heal('c');
  fleet.heal('d');
  fleet.publish('v3');
  fleet.report(CRASHING, 'b');
  expect([fleet.step(), fleet.outcomes[1]]).toEqual(['3122', 'rolled-back']);
  fleet.finish().approve('prod');
  expect(fleet.finish().ask()).toBe('1111');
  expect(fleet.addon.metadata.annotations[UNDO]).toBe('3 to 1');
});
