import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { causesIn, Progress } from '../../src/cli/commands/progress.js';
import { historyLines } from '../../src/cli/commands/rollout.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { rolloutRecordsOf, rolloutStateOf } from '../../src/domain/rollout/record.js';
import { undoTargetOf } from '../../src/domain/rollout/undo-target.js';
import { revisionsOf } from '../../src/operations/addon-controls.js';
import { addonReportOf } from '../../src/operations/addon-report.js';
import { explain } from '../../src/operations/explanation.js';
import { after, app, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';
import { HEALTHY, Planning } from '../support/planning.js';

const AUTO = { 'troupe.dev/rollback': 'auto' };
const [STATE, HISTORY] = ['troupe.dev/rollout-state', 'troupe.dev/rollout-history'];
const ONE_BY_ONE = { type: 'Progressive', progressive: { maxConcurrency: 1 } };

/** As long as a delivery makes them, with what matters at the end. */
const causeEnding = (end) => `Deployment default/web: ImagePullBackOff: ${end.padStart(560, '.')}`;
const [PULL, STUCK] = [causeEnding('"nginx:no-such-tag": not found'), causeEnding('exits with code 137')];
const pending = (message) => ({ is: 'applied', health: 'pending', message });
const failed = (message) => ({ is: 'applied', health: 'failed', message });
const historyText = ({ addon }) => historyLines(revisionsOf(addon), 'table').join('\n');
const stalledIn = (fleet) => fleet.status().installProgressions[0].conditions.find(({ type }) => type === 'Stalled');

function upgrading(options, clusters = ['a', 'b']) {
  const fleet = new Planning(clusters, { ...options, annotations: { ...options?.annotations } }).finish();
  fleet.publish('v2');
  return fleet;
}

describe("an install's cause is in the add-on's message, whole", () => {
  test('while it is only progressing, and another cluster is offline', () => {
    const fleet = upgrading();
    fleet.setOnline('a', false);
    fleet.report(pending(PULL), 'b');
    expect(fleet.ready).toBe(`Progressing: 2 of 2 clusters are not done: a, b. On b: ${PULL}. Offline: a`);
  });

  test('when it has lost its health since', () => {
    const fleet = upgrading().finish();
    fleet.step(3600);
    fleet.report(pending(STUCK), 'b');
    expect(fleet.ready).toBe(`Unavailable: Not available on 1 of 2 clusters: b. On b: ${STUCK}`);
  });

  test('of a halt, a rollback and a cluster that is not back, with the longest names', () => {
    const names = [...'abcdefg'].map((letter) => letter.repeat(63));
    const fleet = upgrading({}, names);
    fleet.report(failed(PULL), ...names);
    for (const message of [fleet.ready, stalledIn(fleet).message]) expect(message).toContain(PULL);
    fleet.annotate(AUTO);
    fleet.step();
    fleet.report(pending(STUCK), ...names);
    for (const message of [fleet.ready, stalledIn(fleet).message]) {
      expect(message).toContain(PULL);
      expect(message).toContain(STUCK);
    }
  });
});

describe('the cause outlives', () => {
  test('a rollback, which names the clusters that are not back until they are', () => {
    const fleet = upgrading({ annotations: AUTO });
    fleet.report(failed(PULL), 'b');
    fleet.report(HEALTHY, 'a');
    fleet.report(pending(STUCK), 'b');
    const why = `b failed. On b: ${PULL}`;
    const headline = `RolledBack: Rolled back to the last good revision, because ${why}. It is not tried again until the spec changes`;
    expect(fleet.ready).toBe(`${headline}. Not back yet on 1 of 2 clusters: b. On b: ${STUCK}`);
    fleet.report(HEALTHY, 'b');
    expect(fleet.ready).toBe(headline);
    fleet.publish('v3');
    expect(historyText(fleet.finish())).toContain(`Revision 2: ${why}`);
  });

  test('a deadline that has passed', () => {
    const fleet = upgrading({ annotations: AUTO }, ['a']);
    fleet.report(pending(PULL), 'a');
    expect(fleet.step(601)).toBe('1');
    expect(fleet.finish().ready).toContain(PULL);
  });

  test('a halt, and is written once however the cluster flaps and its words change', () => {
    const fleet = upgrading({ rolloutStrategy: ONE_BY_ONE });
    fleet.report(failed(PULL), 'a');
    fleet.writes = 0;
    for (let i = 0; i < 5; i++) for (const state of [pending, failed]) fleet.report(state(`try ${i}`), 'a');
    expect(fleet.writes).toBe(0);
    fleet.publish('v3');
    expect(historyText(fleet.finish())).toContain(PULL);
  });

  test('a halt that an outage began', () => {
    const fleet = upgrading({ rolloutStrategy: ONE_BY_ONE });
    for (const isOnline of [false, true]) {
      fleet.setOnline('a', isOnline);
      fleet.step();
    }
    expect(historyText(fleet)).toContain('is offline: a');
    fleet.report(failed(PULL), 'a');
    expect(historyText(fleet)).toContain(PULL);
  });

  test.each([pending, failed])('an undo, which names the clusters that are not back (%#)', (state) => {
    const fleet = upgrading();
    fleet.report(HEALTHY, 'a');
    fleet.report(state(PULL), 'b');
    fleet.annotate({ 'troupe.dev/undo': '2 to 1' });
    fleet.step();
    fleet.writes = 0;
    fleet.report(HEALTHY, 'a');
    fleet.report(pending(STUCK), 'b');
    expect(fleet.ready).toContain(`On b: ${PULL}. Not back yet on 1 of 2 clusters: b. On b: ${STUCK}`);
    expect(fleet.finish().ready).toMatch(/^Undone: .*not found$/);
    expect([historyText(fleet), fleet.writes]).toEqual([expect.stringContaining(PULL), 0]);
  });

  test('a rollback in the report and the explanation, which also say who is not back', () => {
    const broken = after(hubWith(o.addon('app', { annotations: AUTO })), [app('2')], failed(PULL));
    const view = after(broken, [], pending(STUCK));
    const report = addonReportOf(view, view.addons.get('app'));
    expect(report).toMatchObject({ reason: 'RolledBack', ready: 0, clusters: [{ why: STUCK }, { why: STUCK }] });
    expect(report.message).toMatch(/not found\. .*Not back yet on 2 of 2 clusters: a, b\. On a: .*code 137$/);
    expect(explain(view, 'app', 'b')).toMatchObject({ why: STUCK, detour: expect.stringContaining(PULL) });
  });
});

describe('what is stored', () => {
  test.each([{}, AUTO, { 'troupe.dev/undo': '2 to 1' }])(
    'is not given a cause by an upgrade of Troupe: %j',
    (annotations) => {
      const fleet = upgrading();
      fleet.report(failed(PULL), 'a');
      fleet.annotate(annotations);
      fleet.think();
      const isNew = (key) => ['failure', 'cause', 'probation'].includes(key);
      for (const key of [STATE, HISTORY]) {
        const stored = JSON.parse(fleet.addon.metadata.annotations[key], (name, value) =>
          isNew(name) ? undefined : value,
        );
        fleet.annotate({ [key]: JSON.stringify(stored) });
      }
      fleet.writes = 0;
      fleet.step();
      expect(fleet.writes).toBe(0);
    },
  );

  test('stays small whatever an install says, and however many Placements are rolled back', () => {
    const fleet = upgrading({ annotations: AUTO });
    fleet.report(failed('x'.repeat(50_000)), 'a');
    expect(JSON.stringify(fleet.addon.metadata.annotations).length).toBeLessThan(4096);
    const record = fleet.plan.records.get('default/app');
    fleet.annotate({ [STATE]: rolloutStateOf(new Map(Array.from({ length: 200 }, (_, i) => [`p${i}`, record]))) });
    expect(fleet.addon.metadata.annotations[STATE].length).toBeLessThan(64 * 1024);
    expect(rolloutRecordsOf(fleet.addon).get('p199')).toMatchObject({
      good: record.good,
      rejected: { why: record.rejected.why },
    });
  });
});

describe.each([
  ['offline', (fleet, cluster, isAway) => fleet.setOnline(cluster, !isAway)],
  [
    'paused',
    (fleet, cluster, isAway) =>
      (fleet.clusters.get(cluster).metadata.annotations['troupe.dev/paused'] = String(isAway)),
  ],
])('a rollout that ends without a cluster that is %s', (why, setAway) => {
  const outcomes = ({ addon }) => historyOf(addon).map(({ outcome }) => outcome);

  function without(clusters, fleet = new Planning(['a', ...clusters], { annotations: { ...AUTO } })) {
    fleet.finish();
    for (const cluster of clusters) setAway(fleet, cluster, true);
    fleet.publish('v2');
    fleet.report(HEALTHY, 'a');
    return fleet;
  }

  test('is partial and names it, until the last cluster has caught up, which takes one write', () => {
    const fleet = without(['b', 'c']);
    expect(historyText(fleet)).toMatch(/^2 \(spec\) .* Partial /m);
    expect(historyText(fleet)).toContain(
      `Revision 2: It ended without b, c. b was skipped, because the cluster is ${why}`,
    );
    fleet.writes = 0;
    for (const cluster of ['b', 'c']) {
      expect(outcomes(fleet)).toEqual(['completed', 'partial']);
      setAway(fleet, cluster, false);
      fleet.step();
      fleet.report(HEALTHY, cluster);
    }
    expect([outcomes(fleet), fleet.writes]).toEqual([['completed', 'completed'], 1]);
    expect(historyText(fleet)).not.toContain('without');
  });

  test('is stored with an outcome that earlier releases know, and not as completed', () => {
    const { entries } = JSON.parse(without(['b']).addon.metadata.annotations[HISTORY]);
    expect(entries[1]).toMatchObject({ outcome: 'started', skipped: expect.stringContaining('without b') });
  });

  test('is what a rollback and an undo return to', () => {
    const fleet = without(['b']);
    fleet.publish('v3');
    expect(undoTargetOf(fleet.addon)).toMatchObject({ to: 2 });
    expect(fleet.report(failed(PULL), 'a')).toBe('21');
  });

  test('is what an undo returns to when that cluster has a Placement of its own', () => {
    const fleet = new Planning(['a'], { placements: ['app', 'edge'] });
    fleet.decide('edge', { '': ['b'] });
    without(['b'], fleet).publish('v3');
    expect(undoTargetOf(fleet.addon)).toMatchObject({ to: 2 });
  });
});

test('rollout status shows the cause on a progressing cluster, however many are offline or say the same', () => {
  const some = (state, whys) => whys.map((why, i) => ({ cluster: `${state}-${i}`, state, why }));
  const clusters = [
    ...some('Offline', ['away 0', 'away 1', 'away 2', 'away 3']),
    ...some('Progressing', ['starting', 'starting', PULL]),
    ...some('Waiting', ['not yet']),
  ];
  expect(causesIn({ clusters, message: '' })).toEqual([
    'Offline-0: away 0',
    'Offline-1: away 1',
    'Progressing-0: starting',
    `Progressing-2: ${PULL}`,
  ]);
});

describe('rollout status shows a cause whole, and again when it changes', () => {
  /** What it writes for each of these causes, a second apart. */
  function drawn(stream, causes) {
    const written = [];
    vi.useFakeTimers({ toFake: ['performance'] });
    vi.stubEnv('TERM', 'xterm');
    vi.stubEnv('NO_COLOR', '1');
    vi.spyOn(process, 'stdout', 'get').mockReturnValue({ ...stream, write: (text) => written.push(text) });
    onTestFinished(() => void vi.useRealTimers().unstubAllEnvs().restoreAllMocks());
    const progress = new Progress();
    return causes.map((why) => {
      vi.advanceTimersByTime(1000);
      const clusters = [{ cluster: 'a', state: 'Progressing', why }];
      progress.draw({ addon: 'app', ready: 0, pausedIn: [], undoneIn: [], clusters });
      return written.splice(0).join('');
    });
  }

  test('in a log', () => {
    const lineOf = (cause) => `app: 0 of 1 ready, 1 progressing (a: ${cause})\n`;
    expect(drawn({}, [PULL, PULL, STUCK])).toEqual([lineOf(PULL), '', lineOf(STUCK)]);
  });

  test('on a terminal, in rows that fit and that it draws over', () => {
    const [first, second] = drawn({ isTTY: true, columns: 80, rows: 24 }, [PULL, STUCK]);
    const rows = first.split('\n');
    expect(Math.max(...rows.map(({ length }) => length))).toBeLessThan(80);
    expect(first.replaceAll('\n  ', '')).toContain(PULL);
    expect(second.split('\x1b[A')).toHaveLength(rows.length);
    expect(second.replaceAll('\n  ', '')).toContain(STUCK);
  });
});
