import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { dependentsOf } from '../../src/domain/addon/dependencies.js';
import { unplannedStatusOf } from '../../src/domain/addon/status.js';
import { windowAt } from '../../src/domain/rollout/window.js';
import { parseDuration, parseShare } from '../../src/resources/amounts.js';
import { contentOf, hashOf, sha256 } from '../../src/resources/hash.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import * as o from '../support/objects.js';
import { BROKEN, HEALTHY, PENDING, Planning } from '../support/planning.js';

const ABCD = ['a', 'b', 'c', 'd'];
const CANARY = { canary: ['d'], '': ['a', 'b', 'c'] };
const MANDATORY = { mandatoryDecisionGroups: [{ groupName: 'canary' }] };
const AUTO = { 'troupe.dev/rollback': 'auto' };
const progressive = (settings) => ({ type: 'Progressive', progressive: { maxConcurrency: 1, ...settings } });
const perGroup = (settings) => ({ type: 'ProgressivePerGroup', progressivePerGroup: settings });
const settled = (groups, rolloutStrategy, annotations) =>
  new Planning(groups, { rolloutStrategy, annotations: { ...annotations } }).finish();
const config = (name) => ({ group: o.ADDON, resource: 'addondeploymentconfigs', namespace: 'default', name });

describe.each([
  ['Progressive', progressive],
  ['ProgressivePerGroup', perGroup],
])('a mandatory group under %s', (_type, strategyOf) => {
  const ELSEWHERE = { 'cluster.open-cluster-management.io/experimental-scheduling-disable': 'true' };
  const declaring = (names, fields) => {
    const decisionGroups = names.map((groupName) => ({ groupName }));
    return o.placement('app', { decisionStrategy: { groupStrategy: { decisionGroups } } }, fields);
  };

  function requiring(group, groups, placement) {
    const fleet = settled(groups);
    fleet.placement = placement;
    fleet.addon.spec.installStrategy.placements[0].rolloutStrategy = strategyOf({ mandatoryDecisionGroups: [group] });
    return fleet;
  }

  test.each([
    [{ groupName: 'canery' }, declaring(['canary']), 'groupName: the Placement has no group "canery": it has canary'],
    [{ groupName: 'canery' }, declaring([], { annotations: ELSEWHERE }), 'groupName: the Placement has no group'],
    [{ groupIndex: 2 }, declaring(['canary']), 'groupIndex: the Placement has no group 2: its last is 1'],
    [{ groupIndex: -1 }, declaring(['canary']), 'groupIndex: -1 is negative'],
  ])('is Invalid if the Placement lacks it, and nothing starts: %j', (group, placement, problem) => {
    const fleet = requiring(group, CANARY, placement);
    expect(fleet.publish('v2')).toBe('1111');
    expect(fleet.ready).toMatch(/^Invalid: spec.installStrategy.placements\[0\].rolloutStrategy/);
    expect(fleet.ready).toContain(`mandatoryDecisionGroups[0].${problem}`);
  });

  test.each([
    [{ groupName: 'canary' }, declaring([], { annotations: ELSEWHERE })],
    [{ groupIndex: 0 }, declaring(['canary'])],
    [{}, declaring(['canary'])],
  ])('goes first if the decisions have it: %j', (group, placement) => {
    expect(requiring(group, CANARY, placement).publish('v2')).toBe('1112');
  });

  test.each([{ groupName: 'second' }, { groupIndex: 1 }])('is skipped if it is declared and empty: %j', (group) => {
    expect(requiring(group, ['a'], declaring(['first', 'second'])).publish('v2')).toBe('2');
  });

  test('is not Invalid for an index while no cluster is selected', () => {
    expect(requiring({ groupIndex: 1 }, [], declaring([])).ready).toMatch(/^NoClusters/);
  });

  test('holds back first installs while incomplete decisions lack it', () => {
    const fleet = new Planning(['a'], { rolloutStrategy: strategyOf(MANDATORY) });
    fleet.complete = false;
    expect(fleet.step()).toBe('-');
    expect(fleet.plan.assignments.get('a').wait).toEqual({ is: 'undecided-group', group: 'canary' });
  });

  test('still goes first when the Placement is mended, and its decisions arrive later', () => {
    const fleet = requiring({ groupName: 'canary' }, ABCD, declaring([]));
    expect(fleet.publish('v2')).toBe('1111');
    const answered = (observedGeneration) => [{ type: 'PlacementSatisfied', status: 'True', observedGeneration }];
    fleet.placement = declaring(['canary'], { status: { conditions: answered(1) } });
    fleet.placement.metadata.generation = 2;
    expect(fleet.step()).toBe('1111');
    const decisionGroups = [{ decisionGroupName: 'canary', clusterCount: 1 }];
    fleet.placement.status = { conditions: answered(2), decisionGroups };
    expect(fleet.step()).toBe('1111');
    fleet.decide('app', CANARY);
    expect(fleet.step()).toBe('1112');
  });

  test('is Invalid if the type is another, which would ignore it', () => {
    for (const type of [undefined, 'All', 'Progressive', 'ProgressivePerGroup']) {
      const [fleet, written] = [settled(CANARY), strategyOf(MANDATORY)];
      if (type === written.type) continue;
      fleet.addon.spec.installStrategy.placements[0].rolloutStrategy = { ...written, type };
      expect(fleet.publish('v2')).toBe('1111');
      expect(fleet.ready).toMatch(/^Invalid: .*mandatoryDecisionGroups: they have no effect while the type is/);
    }
  });
});

describe('strategies', () => {
  test('All starts everything at once, and a failure keeps no new cluster from its add-on', () => {
    const fleet = settled(['a', 'b']);
    expect(fleet.publish('v2')).toBe('22');
    fleet.decide('app', { '': ['a', 'b', 'c'] });
    expect(fleet.report(BROKEN, 'a')).toBe('222');
    expect(fleet.ready).toMatch(/^TooManyFailures: Failing, because a failed/);
  });

  test.each([
    [2, undefined, '2211'],
    ['30%', undefined, '2211'],
    [undefined, undefined, '2222'],
    [undefined, 3, '2221'],
    ['0%', 3, '2221'],
  ])('maxConcurrency %s with groups of %s starts %s', (maxConcurrency, clustersPerDecisionGroup, versions) => {
    const fleet = settled(ABCD, progressive({ maxConcurrency }));
    fleet.placement = o.placement('app', { decisionStrategy: { groupStrategy: { clustersPerDecisionGroup } } });
    expect(fleet.publish('v2')).toBe(versions);
  });

  test('a mandatory group goes first and tolerates no failure', () => {
    const fleet = settled(CANARY, progressive({ ...MANDATORY, maxFailures: 3 }));
    expect(fleet.publish('v2')).toBe('1112');
    expect(fleet.report(BROKEN, 'd')).toBe('1112');
    expect(fleet.report(HEALTHY, 'd')).toBe('2112');
  });

  test('ProgressivePerGroup counts failures for each group', () => {
    const fleet = settled({ x: ['a', 'b'], y: ['c', 'd'], z: ['e'] }, perGroup({ maxFailures: 1 }));
    expect(fleet.publish('v2')).toBe('22111');
    expect(fleet.report(BROKEN, 'a')).toBe('22111');
    expect(fleet.report(HEALTHY, 'b')).toBe('22221');
    expect(fleet.report(BROKEN, 'c', 'd')).toBe('22221');
    expect(fleet.ready).toContain('Halted, because c, d failed, and maxFailures allows only 1');
  });

  test('a soak keeps its slot, and the plan says when it ends', () => {
    const fleet = settled(ABCD, progressive({ minSuccessTime: '1m' }));
    fleet.publish('v2');
    fleet.report(HEALTHY, 'a');
    expect(fleet.plan.recheckAt - fleet.now).toBe(61_000);
    expect([fleet.step(60), fleet.step(1)]).toEqual(['2111', '2211']);
  });

  test('a missed deadline frees the slot and counts as a failure', () => {
    const fleet = settled(ABCD, progressive({ progressDeadline: '1m', maxFailures: 1 }));
    fleet.publish('v2');
    expect([fleet.step(60), fleet.step(1), fleet.step(61)]).toEqual(['2111', '2211', '2211']);
    expect(fleet.ready).toContain('because a, b timed out');
  });

  test('a pod that keeps crashing never finishes its soak', () => {
    const fleet = settled(ABCD, progressive({ minSuccessTime: '1m' }));
    fleet.publish('v2');
    for (const state of [HEALTHY, PENDING, HEALTHY, PENDING, HEALTHY, PENDING]) {
      fleet.now += 25_000;
      expect(fleet.report(state, 'a')).toBe('2111');
    }
  });

  test("a ManifestWork's workload that is not up yet is waited for, and is no failure", () => {
    const fleet = settled(['a', 'b'], progressive({ minSuccessTime: '1m' }), AUTO);
    fleet.publish('v2');
    const annotations = { 'open-cluster-management.io/config-spec-hash': `{"addontemplates.${o.ADDON}//app":"v2"}` };
    const work = { metadata: { annotations }, applied: { status: 'True' }, available: { status: 'True' } };
    fleet.write('a', { works: [{ ...work, workloads: 'unready' }] });
    expect(fleet.step(120)).toBe('21');
    fleet.write('a', { works: [{ ...work, workloads: 'ready' }] });
    expect([fleet.step(60), fleet.step(1)]).toEqual(['21', '22']);
  });

  test('no upgrade starts while the decisions may lack the canaries', () => {
    const fleet = settled(CANARY, progressive(MANDATORY));
    fleet.complete = false;
    fleet.decide('app', { ...CANARY, canary: [] });
    expect(fleet.publish('v2')).toBe('1111');
    fleet.complete = true;
    fleet.decide('app', CANARY);
    expect(fleet.step()).toBe('1112');
  });

  test('a cluster on which no install can be created takes no slot', () => {
    const fleet = new Planning(ABCD, { rolloutStrategy: progressive() });
    fleet.installs.delete('a');
    fleet.hasNamespace = (cluster) => cluster !== 'a';
    expect(fleet.step()).toBe('1--');
  });
});

describe('offline clusters', () => {
  test('one takes no slot, is shown, and catches up', () => {
    const fleet = settled(['a', 'b'], progressive());
    fleet.setOnline('a', false);
    expect(fleet.publish('v2')).toBe('12');
    fleet.report(HEALTHY, 'b');
    expect(fleet.ready).toContain('a waits, because the cluster is offline. Offline: a');
    fleet.setOnline('a', true);
    expect(fleet.step()).toBe('22');
  });

  test('one in a mandatory group blocks the rollout', () => {
    const fleet = settled(CANARY, progressive(MANDATORY));
    fleet.setOnline('d', false);
    expect(fleet.publish('v2')).toBe('1111');
    expect(fleet.ready).toMatch(/^ClusterOffline: .*: d$/);
  });

  test('one that goes offline after its change blocks the rollout', () => {
    const fleet = settled(ABCD, progressive());
    fleet.publish('v2');
    fleet.setOnline('a', false);
    expect(fleet.report(HEALTHY, 'a')).toBe('2111');
  });

  test('one does not block a revision that was finished before the hub was taken over', () => {
    const fleet = settled(['a', 'b'], progressive());
    fleet.addon.status = fleet.status();
    fleet.annotate({ 'troupe.dev/rollout-state': undefined });
    fleet.setOnline('a', false);
    fleet.decide('app', { '': ['a', 'b', 'c'] });
    expect(fleet.step()).toBe('111');
  });
});

describe('rollback', () => {
  test('the changed clusters return, and nothing is retried until the spec changes', () => {
    const fleet = settled(ABCD, progressive(), AUTO);
    fleet.publish('v2');
    fleet.report(HEALTHY, 'a');
    expect(fleet.report(BROKEN, 'b')).toBe('1111');
    expect(fleet.finish().versions).toBe('1111');
    expect(fleet.ready).toMatch(/^RolledBack: .*because b failed/);
    expect([fleet.publish(''), fleet.publish('v2'), fleet.publish('v3')]).toEqual(['1111', '1111', '3111']);
  });

  test('the deadline is ten minutes unless one is given', () => {
    const fleet = settled(['a'], undefined, AUTO);
    expect([fleet.publish('v2'), fleet.step(600), fleet.step(1)]).toEqual(['2', '2', '1']);
  });

  test('health lost during the soak rolls back, even outside the window', () => {
    const fleet = settled(ABCD, progressive({ minSuccessTime: '1m' }), AUTO);
    fleet.publish('v2');
    fleet.report(HEALTHY, 'a');
    fleet.annotate({ 'troupe.dev/window': '0 0 1 7 * 1h' });
    expect(fleet.report(PENDING, 'a')).toBe('1111');
  });

  test('health lost after the rollout has ended rolls nothing back', () => {
    const fleet = settled(['a', 'b'], progressive({ minSuccessTime: '1m' }), AUTO);
    fleet.publish('v2');
    expect(fleet.finish().report(PENDING, 'a')).toBe('22');
  });

  test('a paused add-on is not judged', () => {
    const fleet = settled(['a'], undefined, AUTO);
    fleet.publish('v2');
    fleet.annotate({ 'troupe.dev/paused': 'true' });
    fleet.report(BROKEN, 'a');
    fleet.annotate({ 'troupe.dev/paused': 'false' });
    expect(fleet.report(HEALTHY, 'a')).toBe('2');
  });

  test('a revision that no cluster ran is not taken for a good one', () => {
    const fleet = settled(['a'], undefined, AUTO);
    fleet.hashes.pinned = 'v7';
    fleet.installs.get('a').spec = { configs: [{ group: o.ADDON, resource: 'addontemplates', name: 'pinned' }] };
    fleet.publish('v2');
    expect(fleet.finish().plan.records.get('default/app').good).toMatchObject([{ hash: 'v1' }]);
  });
});

describe('windows', () => {
  test.each([
    ['0 2 * * 6 4h Europe/Berlin', '2030-01-05T00:59:59Z', false, '2030-01-05T01:00:00Z'],
    ['0 2 * * 6 4h Europe/Berlin', '2030-01-05T01:00:00Z', true, '2030-01-05T05:00:00Z'],
    ['0 2 * * 6 4h Europe/Berlin', '2030-01-05T05:00:00Z', false, '2030-01-12T01:00:00Z'],
    ['0 2 * * 6 4h Europe/Berlin', '2030-07-06T00:00:00Z', true, '2030-07-06T04:00:00Z'],
    ['0 23 * * 1,2 1h30m', '2030-01-02T00:15:00Z', true, '2030-01-02T00:30:00Z'],
  ])('%s at %s is open: %s', (text, now, open, changesAt) => {
    expect(windowAt(text, Date.parse(now))).toEqual({ open, changesAt: Date.parse(changesAt) });
  });

  test('a closed window holds upgrades until it opens, and not first installs', () => {
    const fleet = settled(['a'], undefined);
    fleet.annotate({ 'troupe.dev/window': '0 13 * * * 1h UTC' });
    fleet.decide('app', { '': ['a', 'b'] });
    expect(fleet.publish('v2')).toBe('12');
    expect(fleet.ready).toMatch(/^WindowClosed/);
    fleet.now = fleet.plan.recheckAt;
    expect(fleet.step()).toBe('22');
  });
});

describe('dependencies', () => {
  const needing = (name, needs) => o.addon(name, { annotations: { 'troupe.dev/depends-on': needs } });

  test('each cluster waits for its own copy of the dependency', () => {
    const fleet = new Planning(['a', 'b'], { annotations: { 'troupe.dev/depends-on': 'base' } });
    fleet.otherAddons = [o.addon('base')];
    fleet.isReady = (_, cluster) => cluster === 'b';
    expect(fleet.step()).toBe('-1');
    expect(fleet.ready).toContain('a waits, because the add-on base');
  });

  test('a cycle is spelled out', () => {
    const fleet = new Planning(['a'], { annotations: { 'troupe.dev/depends-on': 'x' } });
    fleet.otherAddons = [needing('x', 'y'), needing('y', 'x, app')];
    expect(fleet.ready).toContain('there is a cycle: app → x → y → app');
  });

  test('add-ons in a cycle do not wait for each other to be removed', () => {
    const all = [needing('x', 'y'), needing('y', 'x'), needing('top', 'x')];
    expect(dependentsOf(all[0], all, (name) => all.find(({ metadata }) => metadata.name === name))).toEqual(['top']);
  });
});

describe('configs', () => {
  test('an install beats the last Placement, which beats the defaults, kind by kind', () => {
    const fleet = new Planning(['a', 'b', 'c'], {
      placements: ['app', 'last'],
      configs: [config('d1'), config('d2'), config('d1')],
    });
    fleet.decide('last', { '': ['b', 'c'] });
    fleet.addon.spec.installStrategy.placements[1].configs = [config('p')];
    fleet.installs.get('c').spec = { configs: [config('i2'), config('i1')] };
    for (const name of ['d1', 'd2', 'p', 'i1', 'i2']) fleet.hashes[name] = name;
    fleet.step();
    expect(['a', 'b', 'c'].map((cluster) => fleet.configsOn(cluster).join())).toEqual(['d1,d2,v1', 'p,v1', 'i2,i1,v1']);
  });

  test("a hash is made from Go's encoding of everything but the bookkeeping", () => {
    const spec = { z: '<a&b>\u2028"\n', é: [1.5, null, true], 10: {}, 9: 1e21, Z: 'é' };
    const z = '\\u003ca\\u0026b\\u003e\\u2028\\"\\n';
    const encoded = `{"spec":{"10":{},"9":1e+21,"Z":"é","z":"${z}","é":[1.5,null,true]}}`;
    expect(hashOf(contentOf({ apiVersion: 'v1', kind: 'K', metadata: {}, status: {}, spec }))).toBe(sha256(encoded));
  });

  test('durations and shares are read as Go reads them', () => {
    expect(['0', '1h30m', '1.5s', '.5m', '2000us'].map((text) => parseDuration(text, 'f'))).toEqual([
      0, 5_400_000, 1500, 30_000, 2,
    ]);
    expect([3, '3', '1%', '34%', '100%'].map((value) => parseShare(value, 'f')(6))).toEqual([3, 3, 1, 3, 6]);
  });
});

describe('a bad value is named and changes nothing', () => {
  const AT = 'spec.installStrategy.placements[0]';

  test.each([
    ['troupe.dev/rollback', 'yes'],
    ['troupe.dev/paused', 'yes'],
    ['troupe.dev/adopt', 'True'],
    ['troupe.dev/keep-on-removal', '1'],
    ['troupe.dev/depends-on', 'nobody'],
    ['troupe.dev/depends-on', 'app'],
    ...[
      '',
      'at night',
      '0 2 * * 6',
      '0 2 * * 6 0',
      '0 2 * * 6 4d',
      '0 25 * * * 1h',
      '0 2 * * 6 4h Mars/Base',
      '0 0 31 2 * 1h',
    ].map((text) => ['troupe.dev/window', text]),
  ])('%s: "%s"', (annotation, value) => {
    const fleet = settled(['a']);
    fleet.annotate({ [annotation]: value });
    expect(fleet.publish('v2')).toBe('1');
    expect(fleet.ready).toContain(`Invalid: annotation ${annotation}: `);
  });

  test.each([
    ['rolloutStrategy.type', { rolloutStrategy: { type: 'Canary' } }],
    ['rolloutStrategy.progressive.maxConcurrency', { rolloutStrategy: progressive({ maxConcurrency: -1 }) }],
    ['rolloutStrategy.progressive.maxFailures', { rolloutStrategy: progressive({ maxFailures: '101%' }) }],
    ['rolloutStrategy.progressive.minSuccessTime', { rolloutStrategy: progressive({ minSuccessTime: '5' }) }],
    [
      'rolloutStrategy.progressivePerGroup.progressDeadline',
      { rolloutStrategy: perGroup({ progressDeadline: 'soon' }) },
    ],
    ['configs', { configs: [config('absent')] }],
  ])('%s', (field, entry) => {
    const fleet = settled(['a']);
    Object.assign(fleet.addon.spec.installStrategy.placements[0], entry);
    expect(fleet.publish('v2')).toBe('1');
    expect(fleet.ready).toContain(`Invalid: ${AT}.${field}: `);
  });

  test("one install's missing config stops only that cluster", () => {
    const fleet = settled(['a', 'b'], progressive());
    fleet.installs.get('a').spec = { configs: [config('absent')] };
    expect(fleet.publish('v2')).toBe('12');
    expect(fleet.ready).toBe(
      'Invalid: spec.configs of the install on a: the AddOnDeploymentConfig default/absent does not exist',
    );
  });
});

describe('status', () => {
  test('it stays small with 2,000 failing clusters', () => {
    const names = Array.from({ length: 2000 }, (_, i) => `${'cluster-'.repeat(7)}${i}`);
    const fleet = new Planning(names);
    fleet.step();
    fleet.report(BROKEN, ...names);
    const status = JSON.stringify(fleet.status({ stateOn: () => ({ is: 'Failed', message: 'x'.repeat(50_000) }) }));
    expect(status).toContain('and 1995 more');
    expect(status).toContain('2000 failed');
    expect(status.length).toBeLessThan(4096);
  });

  test('zero of zero is not complete', () => {
    const fleet = new Planning([]);
    expect(fleet.status().installProgressions[0].conditions).toMatchObject([{ type: 'Progressing', status: 'True' }]);
    expect(fleet.ready).toMatch(/^NoClusters/);
  });

  test('without a plan, Ready still reports a problem and a held deletion', () => {
    const addon = o.addon('app', { annotations: { 'troupe.dev/held-removal': 'id' } });
    const reasonWith = (problem) => unplannedStatusOf(addon, problem, OWN_ADDON_API, new Date()).conditions?.[0].reason;
    expect([reasonWith(), reasonWith({ reason: 'HubUnreadable', message: '' })]).toEqual([undefined, 'HubUnreadable']);
    addon.metadata.deletionTimestamp = '2030-01-01T00:00:00Z';
    expect(reasonWith()).toBe('RemovalHeld');
  });
});

describe('whatever happens during a rollout', () => {
  const SEEDED = { seed: 4, numRuns: 50 };
  const NAMES = [...'abcdefgh'];
  const cluster = fc.constantFrom(...NAMES);
  const history = fc.record({
    maxConcurrency: fc.integer({ min: 1, max: 4 }),
    maxFailures: fc.integer({ min: 0, max: 2 }),
    events: fc.array(
      fc.tuple(fc.constantFrom('start', 'start', 'start', 'succeed', 'fail', 'join', 'offline', 'online'), cluster),
      { maxLength: 60, size: 'max' },
    ),
  });

  /** Installs record their assignments late and in any order, and clusters that sort early join on the way. */
  function replay({ events, ...limits }, check) {
    const members = new Set(NAMES.slice(3));
    const fleet = settled([...members], progressive(limits));
    const [inFlight, failed] = [new Set(), new Set()];
    fleet.hashes.app = 'v2';
    for (const [event, name] of events) {
      const hasStarted = (each) => fleet.configsOn(each).includes('v2');
      const allowed = [...fleet.think().assignments]
        .filter(([each, { wait }]) => !wait && !hasStarted(each))
        .map(([each]) => each);
      check({ fleet, allowed, inFlight, failed, ...limits });
      const pick = (some) => [...some][NAMES.indexOf(name) % [...some].length];
      if (event === 'join') fleet.decide('app', { '': [...members.add(name)] });
      else if (event === 'start' && allowed.length > 0) {
        fleet.write(pick(allowed));
        inFlight.add(pick(allowed));
      } else if ((event === 'succeed' || event === 'fail') && inFlight.size > 0) {
        const ending = pick(inFlight);
        fleet.write(ending, { state: event === 'fail' ? BROKEN : HEALTHY });
        inFlight.delete(ending);
        if (event === 'fail') failed.add(ending);
      } else if (event.endsWith('line') && members.has(name)) fleet.setOnline(name, event === 'online');
    }
  }
  const always = (check) =>
    fc.assert(
      fc.property(history, (each) => replay(each, check)),
      SEEDED,
    );

  test('never more than maxConcurrency are in flight or allowed to start', () => {
    always(({ allowed, inFlight, maxConcurrency }) =>
      expect(allowed.length + inFlight.size).toBeLessThanOrEqual(maxConcurrency),
    );
  });

  test('nothing starts after a breach', () => {
    let breaches = 0;
    always(({ allowed, failed, maxFailures }) => {
      if (failed.size <= maxFailures) return;
      breaches++;
      expect(allowed).toEqual([]);
    });
    expect(breaches).toBeGreaterThan(0);
  });

  test('the order of the input makes no difference', () => {
    always(({ fleet }) => {
      const { plan, installs, decisions } = fleet;
      const answer = () => {
        fleet.plan = plan;
        return JSON.stringify([fleet.status(), [...fleet.plan.assignments]]);
      };
      const expected = answer();
      fleet.installs = new Map([...installs].reverse());
      decisions['default/app'][0].clusters.reverse();
      expect(answer()).toBe(expected);
    });
  });
});
