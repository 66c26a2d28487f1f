import { afterEach, describe, expect, test, vi } from 'vitest';
import { FleetWatch, sharedWhileUsed } from '../../src/api/console/fleet-watch.js';
import { cachedInstallOf, cellOf, columnOf } from '../../src/api/console/matrix.js';
import { versionOf } from '../../src/api/console/version.js';
import { describeConfig } from '../../src/operations/addon-report.js';
import { Addons, Installs } from '../../src/resources/ocm/addon.js';
import { clusterConfig } from '../../src/resources/ocm/references.js';
import { appearanceOf } from '../../web/model/appearance.js';
import { causesOf } from '../../web/model/causes.js';
import { installsOf, NO_FLEET, withChanges } from '../../web/model/fleet.js';
import { matrixOf, moved, ROW_HEIGHT, visibleRows } from '../../web/model/matrix.js';
import { queryOf } from '../../web/model/search.js';
import { barsOf } from '../../web/model/timeline.js';

const BEGAN = '2020-01-01T00:00:00Z';
let version = 0;
const metadata = (name, fields) => ({ name, uid: name, resourceVersion: String(++version), ...fields });

/** Each line is "TYPE STATUS REASON", and the reason doubles as the message. */
function install(lines, cluster = 'east') {
  const conditions = lines.map((line) => {
    const [type, status, reason = type] = line.split(' ');
    return { type, status, reason, message: reason, lastTransitionTime: BEGAN };
  });
  const note = JSON.stringify({ version: 1, placements: ['default/prod'], cluster: '', addon: '' });
  const config = { name: 'web', specHash: 'a' };
  return {
    metadata: metadata('web', { namespace: cluster, annotations: { 'troupe.dev/selected-by': note } }),
    spec: {},
    status: { conditions, configReferences: [{ resource: 'r', desiredConfig: config, lastAppliedConfig: config }] },
  };
}

function addon(progressDeadline, fields) {
  const rolloutStrategy = { type: 'All', all: { progressDeadline } };
  const placements = [{ namespace: 'default', name: 'prod', rolloutStrategy }];
  return { metadata: metadata('web'), spec: { installStrategy: { type: 'Placements', placements } }, ...fields };
}

afterEach(() => vi.useRealTimers());

const cellAt = (lines, owner, minutes = 0) =>
  cellOf(cachedInstallOf(install(lines)), { addon: owner }, Date.parse(BEGAN) + minutes * 60_000).cell;

describe('a cell', () => {
  test.each([
    [['Available True Healthy', 'Progressing False Completed'], 'Ready', ''],
    [['Available True', 'Progressing False Failed'], 'Failed', 'Failed'],
    [['Available False Unhealthy', 'Progressing False Completed'], 'Unavailable', 'Unhealthy'],
    [['Available False Unhealthy', 'Progressing True'], 'Progressing', 'Progressing'],
    [['ManifestApplied False Refused', 'Progressing True'], 'Failed', 'Refused'],
    [['ManifestApplied False Waiting', 'Progressing True'], 'Progressing', 'Progressing'],
    [['Available True', 'Configured False NotYet'], 'Waiting', 'NotYet'],
    [['Configured False', 'Progressing False Failed'], 'Failed', 'Failed'],
    [['Available Unknown ClusterOffline', 'Progressing False Completed'], 'Offline', 'ClusterOffline'],
    [['Available Unknown ClusterOffline', 'Progressing True'], 'Offline', 'ClusterOffline'],
    [['Available True', 'Removing True Held'], 'Held', 'Its removal waits for approval'],
    [['Available True', 'Removing True Withdrawing'], 'Removing', 'Withdrawing'],
    [[], 'Progressing', 'Nothing has reported on it yet'],
  ])('with %j is %s', (lines, state, why) => {
    expect(cellAt(lines)).toMatchObject({ state, why });
  });

  test('names a lone config by the hash that the CLI shows', () => {
    const config = { resource: 'addontemplates', name: 'web', hash: '0123456789abcdef' };
    expect(`addontemplates/${versionOf([config])}`).toBe(describeConfig(config));
  });

  test("has the same version whatever the cluster's own values are", () => {
    const chart = { group: 'troupe.dev', resource: 'charts', name: 'web', hash: 'a' };
    expect(versionOf([chart, clusterConfig('clustervalues', 'east', 'b')])).toBe(versionOf([chart]));
  });

  test('has timed out only while it progresses past the deadline of its Placement', () => {
    const slow = ['Configured True', 'Progressing True'];
    expect([4, 6].map((minutes) => cellAt(slow, addon('5m'), minutes).state)).toEqual(['Progressing', 'TimedOut']);
    expect(cellAt(slow, addon('None'), 600).state).toBe('Progressing');
    expect(cellAt(slow, addon('soon'), 600).state).toBe('Progressing');
    expect(cellAt(['Configured True', 'Available True'], addon('5m'), 6).state).toBe('Ready');
  });
});

describe('an add-on', () => {
  const column = (reason, fields) => ({ reason, message: '', paused: false, held: false, ...fields });

  test('is shown as failing for a reason that the console does not know, paused or not', () => {
    expect(appearanceOf(column('ChartUnreadable', { paused: true }))).toMatchObject({
      tone: 'bad',
      label: 'Chart unreadable',
    });
    expect(appearanceOf(column('Completed', { paused: true })).label).toBe('Paused');
  });

  test('without a Ready condition is judged by its Placements', () => {
    const conditions = [
      { type: 'Progressing', status: 'True', reason: 'Progressing', message: '' },
      { type: 'Stalled', status: 'True', reason: 'TooManyFailures', message: 'Halted, because' },
    ];
    const status = { installProgressions: [{ namespace: 'default', name: 'prod', conditions }] };
    expect(appearanceOf(columnOf(addon('None', { status }))).label).toBe('Too many failures');
  });

  test.each([
    ...['Failed', 'TimedOut', 'Unavailable', 'Offline'].map((state) => [state, { label: 'Unavailable', tone: 'bad' }]),
    ...['Held', 'Progressing'].map((state) => [state, { label: 'Rolling out', tone: 'busy' }]),
  ])('whose rollout has completed is not green while an install is %s', (state, appearance) => {
    const conditions = [{ type: 'Progressing', status: 'False', reason: 'Completed', message: '' }];
    const status = { installProgressions: [{ namespace: 'default', name: 'prod', conditions }] };
    const update = (state, put = []) => ({
      clusters: { put: [], gone: [] },
      addons: { put, gone: [] },
      installs: [{ addon: 'web', cell: { state }, clusters: ['east'] }],
    });
    const healthy = withChanges(NO_FLEET, update('Ready', [columnOf(addon('None', { status }))]));
    const broken = withChanges(healthy, update(state));
    const recovered = withChanges(broken, update('Ready'));
    expect([healthy, broken, recovered].map(({ addons }) => appearanceOf(addons.get('web')))).toMatchObject([
      { label: 'Completed', tone: 'good' },
      appearance,
      { label: 'Completed', tone: 'good' },
    ]);
  });
});

describe('the board', () => {
  function watched() {
    vi.useFakeTimers();
    const listeners = {};
    const api = { within: () => api, watch: ({ plural }, _, listener) => (listeners[plural] = listener) };
    const { signal } = new AbortController();
    const fleetWatch = new FleetWatch(api, { addons: Addons, installs: Installs }, signal);
    const updates = fleetWatch.updates(signal);
    const next = async (ms = 6000) => (await Promise.all([updates.next(), vi.advanceTimersByTimeAsync(ms)]))[0].value;
    const list = (plural, objects) =>
      [{ is: 'listing' }, ...objects.map((object) => ({ is: 'put', object })), { is: 'listed', version: '0' }].forEach(
        (event) => listeners[plural](event),
      );
    return { fleetWatch, next, list, tell: (event, plural = 'managedclusteraddons') => listeners[plural](event) };
  }

  test('sends no fleet until all of it is known, and then each cell once', async () => {
    const { next, list, tell } = watched();
    list('managedclusters', []);
    list('clustermanagementaddons', []);
    tell({ is: 'failed', problem: 'the hub is away' });
    expect(await next()).toEqual({ problem: 'the hub is away' });

    list(
      'managedclusteraddons',
      ['east', 'west'].map((cluster) => install(['Available True'], cluster)),
    );
    tell({ is: 'connected' });
    expect(await next()).toMatchObject({ problem: undefined, changes: { installs: [{ clusters: ['east', 'west'] }] } });
  });

  test('gives a slow viewer only the last of many changes', async () => {
    const { next, list, tell } = watched();
    for (const plural of ['managedclusters', 'clustermanagementaddons', 'managedclusteraddons']) list(plural, []);
    await next();
    for (let i = 0; i < 100; i++) tell({ is: 'put', object: install([`Available False Try${i}`]) });
    expect((await next()).changes.installs).toMatchObject([{ cell: { why: 'Try99' }, clusters: ['east'] }]);
    tell({ is: 'removed', object: install([]) });
    expect((await next()).changes.installs).toEqual([{ addon: 'web', clusters: ['east'] }]);
  });

  test('reports a deadline that passes with no event', async () => {
    const { next, list } = watched();
    vi.setSystemTime(Date.parse(BEGAN));
    list('managedclusters', []);
    list('clustermanagementaddons', [addon('1s')]);
    list('managedclusteraddons', [install(['Configured True', 'Progressing True'])]);
    const states = [await next(), await next()].map(({ changes }) => changes.installs[0].cell.state);
    expect(states).toEqual(['Progressing', 'TimedOut']);
  });

  test("sends a cell again when its cluster goes offline, and when its add-on's deadline is shortened", async () => {
    const { next, list, tell } = watched();
    const east = (status) => ({
      metadata: metadata('east'),
      status: { conditions: [{ type: 'ManagedClusterConditionAvailable', status, message: 'no answer' }] },
    });
    const cell = async () => (await next()).changes.installs[0].cell;
    vi.setSystemTime(Date.parse(BEGAN));
    list('managedclusters', [east('True')]);
    list('clustermanagementaddons', [addon('1h')]);
    list('managedclusteraddons', [install(['Configured True', 'Progressing True'])]);
    expect((await cell()).state).toBe('Progressing');
    tell(
      { is: 'put', object: addon('1s', { metadata: metadata('web', { generation: 2 }) }) },
      'clustermanagementaddons',
    );
    expect((await cell()).state).toBe('TimedOut');
    tell({ is: 'put', object: east('Unknown') }, 'managedclusters');
    expect(await cell()).toMatchObject({ state: 'Offline', why: 'no answer' });
  });

  test('has a cell for a cluster whose install cannot be created, for as long as the add-on says so', async () => {
    const { next, list, tell } = watched();
    const groups = [{ refusal: ['no quota in ', ''], clusters: ['east'] }];
    const annotations = { 'troupe.dev/missing-installs': JSON.stringify({ version: 1, groups }) };
    for (const plural of ['managedclusters', 'managedclusteraddons']) list(plural, []);
    list('clustermanagementaddons', [addon('None', { metadata: metadata('web', { annotations }) })]);
    const cell = { state: 'Failed', why: expect.stringContaining('no quota in east') };
    expect((await next()).changes.installs).toMatchObject([{ cell, clusters: ['east'] }]);
    tell({ is: 'put', object: addon('None') }, 'clustermanagementaddons');
    expect((await next()).changes.installs).toEqual([{ addon: 'web', clusters: ['east'] }]);
  });

  test('is full at a hundred viewers, until one leaves', () => {
    const { fleetWatch } = watched();
    const viewers = Array.from({ length: 100 }, () => new AbortController());
    for (const { signal } of viewers) void fleetWatch.updates(signal).next();
    expect(fleetWatch.isFull).toBe(true);
    viewers[0].abort();
    expect(fleetWatch.isFull).toBe(false);
  });

  test('is shared, and ends a while after its last viewer has left', () => {
    vi.useFakeTimers();
    const join = sharedWhileUsed({ lingerMs: 1000, signal: new AbortController().signal });
    const viewers = [new AbortController(), new AbortController()];
    const [life, same] = viewers.map(({ signal }) => join(signal, (made) => made));
    expect(same).toBe(life);
    const ended = viewers.map((viewer) => (viewer.abort(), vi.advanceTimersByTime(1000), life.aborted));
    expect(ended).toEqual([false, true]);
    expect(join(new AbortController().signal, (made) => made).aborted).toBe(false);
  });
});

describe('the matrix', () => {
  const group = (name, state, clusters, why = '') => ({ addon: name, cell: { state, why, version: '' }, clusters });
  const changes = (clusters, addons, installs) => ({
    clusters: { put: clusters, gone: [] },
    addons: { put: addons.map((name) => ({ name })), gone: [] },
    installs,
  });
  const fleet = withChanges(
    NO_FLEET,
    changes(
      [
        { name: 'edge-10', labels: { env: 'Prod' } },
        { name: 'edge-2', labels: { env: 'prod' }, outage: 'no answer' },
        { name: 'core', labels: {} },
      ],
      ['web', 'dns'],
      [group('web', 'Failed', ['edge-10']), group('dns', 'Waiting', ['core']), group('dns', 'Offline', ['edge-2'])],
    ),
  );
  const found = (search, filter = 'all') =>
    matrixOf(fleet, queryOf(search, fleet).terms).rows[filter].map(({ name }) => name);

  test('finds clusters by name and label, in natural order', () => {
    expect(found('')).toEqual(['core', 'edge-2', 'edge-10']);
    expect(found(' EDGE  env in (prod, Prod)')).toEqual(['edge-2', 'edge-10']);
    expect(found('e.g')).toEqual([]);
  });

  test('filters by the add-ons in view', () => {
    expect(['behind', 'failing', 'offline'].map((filter) => found('', filter))).toEqual([
      ['core', 'edge-10'],
      ['edge-10'],
      ['edge-2'],
    ]);
    expect(found('dns', 'behind')).toEqual(['core']);
  });

  test('keeps the identity of what an update does not touch', () => {
    const after = withChanges(fleet, changes([], [], [{ addon: 'web', clusters: ['edge-10'] }]));
    expect([installsOf(after, 'web').size, installsOf(fleet, 'web').size]).toEqual([0, 1]);
    expect(installsOf(after, 'dns')).toBe(installsOf(fleet, 'dns'));
    expect(after.clusters).toBe(fleet.clusters);
  });

  test('draws a screenful of 5,000 rows wherever it is scrolled to, past the end included', () => {
    for (const row of [0, 2500, 4999, 9000]) {
      const { first, end } = visibleRows(row * ROW_HEIGHT, 20 * ROW_HEIGHT, 5000);
      expect(end - first).toBeLessThanOrEqual(36);
      expect([first <= Math.min(row, 4980), end >= Math.min(row + 20, 5000)]).toEqual([true, true]);
    }
  });

  test('keeps the cursor inside', () => {
    const to = (key, ctrlKey) => moved({ row: 0, column: 1 }, { key, ctrlKey }, { row: 9, column: 2 }, 20);
    expect([to('ArrowUp'), to('PageDown'), to('End'), to('End', true), to('Tab')]).toEqual([
      { row: 0, column: 1 },
      { row: 9, column: 1 },
      { row: 0, column: 2 },
      { row: 9, column: 1 },
      undefined,
    ]);
  });

  test('tells each cause once, failures first', () => {
    const installs = [
      group('web', 'Waiting', ['x1', 'x2', 'x3']),
      ...['east', 'west'].map((name) => group('web', 'Failed', [name], `ConfigMap web-${name} is invalid`)),
      group('web', 'Ready', ['fine']),
    ];
    const causes = causesOf(installsOf(withChanges(NO_FLEET, changes([], [], installs)), 'web'));
    expect(causes.map(({ clusters }) => clusters.join())).toEqual(['east,west', 'x1,x2,x3']);
  });
});

test.each([
  ['PATCH /apis/apps/v1/namespaces/shop/deployments/web', 'PATCH shop/deployments/web'],
  ['DELETE /api/v1/namespaces/shop', 'DELETE namespaces/shop'],
])('a timeline shortens %s', (name, label) => {
  expect(barsOf([{ is: 'request', name, at: 0, ms: 0, depth: 0 }]).bars[0].label).toBe(label);
});

test("a timeline fits a step that, by another replica's clock, began before its cause", () => {
  const { spanMs, bars } = barsOf([
    { at: 1050, ms: 50, depth: 0 },
    { at: 1000, ms: 25, depth: 900 },
  ]);
  expect([spanMs, ...bars.map(({ left, width, indent }) => [left, width, indent])]).toEqual([
    100,
    [50, 50, 0],
    [0, 25, 10],
  ]);
});
