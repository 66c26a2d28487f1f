import { expect, test } from 'vitest';
import { addonMetricsOf } from '../../src/actors/addon/gauges.js';
import { columnOf, missingCellOf } from '../../src/api/console/matrix.js';
import { missingInstallsOf, missingInstallsTextOf } from '../../src/domain/addon/missing-installs.js';
import { observeAddon } from '../../src/domain/addon/status.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { addonReportOf } from '../../src/operations/addon-report.js';
import { MISSING_INSTALLS } from '../../src/resources/marks.js';
import { tallyOf } from '../../web/model/fleet.js';
import { hubWith } from '../support/hub-view.js';
import { HEALTHY, Planning } from '../support/planning.js';

const quotaOf = (cluster) => `exceeded quota: installs, in the namespace ${cluster}`;
const refused = (cluster, refusal = quotaOf(cluster)) => ({ cluster, hasManagedCluster: true, refusal });
const untried = (cluster) => ({ cluster, hasManagedCluster: true, refusal: undefined });

function record(addon, clusters) {
  const text = missingInstallsTextOf(addon, clusters) ?? undefined;
  addon.metadata.annotations = { ...addon.metadata.annotations, [MISSING_INSTALLS]: text };
  return text;
}

function refusing(names, all, options) {
  const fleet = new Planning(all, options);
  for (const name of names) fleet.installs.delete(name);
  record(
    fleet.addon,
    names.map((name) => refused(name)),
  );
  return fleet;
}

function metricsOf(fleet) {
  const observation = observeAddon(fleet.addon, { plan: fleet.think(), selection: fleet.selection }, (name) =>
    fleet.installs.get(name),
  );
  const { state, clusters } = addonMetricsOf(fleet.addon, observation);
  return { state, ...Object.fromEntries(clusters) };
}

test('a cluster whose install is refused takes no slot, and is counted as failed with the cause', () => {
  const rolloutStrategy = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
  const fleet = refusing(['a'], ['a', 'b', 'c'], { rolloutStrategy });
  expect([fleet.step(), fleet.report(HEALTHY, 'b'), fleet.report(HEALTHY, 'c')]).toEqual(['1-', '11', '11']);
  expect(fleet.ready).toMatch(/^Failing: No install can be created on 1 of 3 clusters: a\. On a: .*exceeded quota/);
  expect(fleet.status().installProgressions[0].conditions).toMatchObject([
    { type: 'Progressing', status: 'True', message: expect.stringContaining('configured addons 2/3') },
    { type: 'Stalled', message: expect.stringContaining(quotaOf('a')) },
  ]);
  expect(metricsOf(fleet)).toEqual({ state: 'Failing', failed: 1, done: 2 });
  expect(historyOf(fleet.addon)).toMatchObject([
    { outcome: 'partial', skipped: expect.stringContaining(quotaOf('a')) },
  ]);
});

test.each([
  [refused('b'), 'Failed', quotaOf('b')],
  [{ cluster: 'b', hasManagedCluster: false }, 'Waiting', 'there is no such ManagedCluster'],
])('the CLI and the console count it, in the same words: %j', (missing, state, cause) => {
  const view = hubWith();
  const addon = view.addons.get('app');
  view.installs.delete('b/app');
  if (!missing.hasManagedCluster) view.clusters.delete('b');
  record(addon, [missing]);
  const report = addonReportOf(view, addon);
  expect(report).toMatchObject({
    ready: 1,
    message: expect.stringContaining(cause),
    clusters: [{ cluster: 'b', state }, {}],
  });
  expect(report.phase).not.toBe('done');
  expect(missingCellOf('b', { addon })).toEqual({ state, why: report.clusters[0].why, version: '' });
});

test('the record stands until the install exists, so a hand-over writes nothing', () => {
  const { addon } = new Planning([]);
  const text = record(addon, [refused('east'), refused('west')]);
  expect(JSON.parse(text).groups).toHaveLength(1);
  expect(record(addon, [untried('west'), untried('new'), untried('east')])).toBe(text);
  expect(record(addon, [untried('new')])).toBeUndefined();
});

test('the record stays small with 3,000 refusals, and every count still has them all', () => {
  const names = Array.from({ length: 3000 }, (_, i) => `${'cluster-'.repeat(5)}${i}`);
  const fleet = refusing(names, names);
  const text = fleet.addon.metadata.annotations[MISSING_INSTALLS];
  expect(text.length).toBeLessThan(33 * 1024);
  expect(record(fleet.addon, names.map(untried))).toBe(text);
  expect(metricsOf(fleet)).toEqual({ state: 'Failing', failed: 3000 });
  const { addon } = fleet;
  const cells = new Map(
    [...missingInstallsOf(addon).listed.keys()].map((name) => [name, missingCellOf(name, { addon })]),
  );
  expect(tallyOf(columnOf(addon), cells)).toMatchObject({ total: 3000, counts: { Failed: 3000 } });
});
