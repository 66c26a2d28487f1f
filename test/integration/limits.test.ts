import { readdirSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { join } from '../support/agent-clusters.js';
import { chartAddon, chartObject, ChartShop } from '../support/charts.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const shop = new ChartShop();
const spy = shop.spy();
const fleet = useFleet({ flags: ['--helm', spy.program] });
beforeAll(() => shop.open());
afterAll(() => shop.close());

const times = (count, make) => Array.from({ length: count }, (_, i) => make(i));
const nested = (levels) => JSON.parse(`${'{"a":'.repeat(levels)}1${'}'.repeat(levels)}`);
const chart = (name, spec) =>
  chartObject(name, { repository: shop.urlOf(name), chart: name, version: '1.0.0', namespace: 'default', ...spec });
const rendersOf = (name) => spy.calls().filter((call) => call.includes(` -- ${name} `)).length;
const BY_CLUSTER = { values: { cluster: '{{CLUSTER_NAME}}' } };
const MAP = { 'templates/map.yaml': o.configMap('{{ .Release.Name }}-{{ .Values.cluster }}', { a: 'b' }) };
const LOOP = { 'templates/loop.yaml': '{{ range until 30000 }}{{ range until 30000 }}{{ end }}{{ end }}' };

/** Whether any process has this file's helm on its command line. */
async function isHelmRunning() {
  const lines = readdirSync('/proc').map((id) => readFile(`/proc/${id}/cmdline`, 'utf8').catch(() => ''));
  return (await Promise.all(lines)).some((line) => line.includes(`${spy.program}\0template`));
}

test('a chart that loops says so, holds up neither another chart nor a repair, and is stopped by its fix', async () => {
  const { hub, member } = fleet;
  const clusters = times(8, (i) => `loop-${i}`);
  await Promise.all([
    shop.publish('loop', '1.0.0', MAP),
    shop.publish('loop', '2.0.0', LOOP),
    shop.publish('good', '1.0.0', MAP),
  ]);
  await Promise.all([fleet.register('loop', clusters), fleet.register('good', ['good'])]);
  await join(hub, 'loop', ['loop-agent']);
  await hub.put(chart('loop', BY_CLUSTER), chartAddon('loop'));
  await fleet.available('loop', clusters);
  const before = rendersOf('loop');

  await hub.put(chart('loop', { ...BY_CLUSTER, version: '2.0.0' }));
  for (const cluster of ['loop-7', 'loop-agent']) {
    await hub.expectCondition(o.install('loop', cluster), 'ManifestApplied', { status: 'False', message: /helm/ });
  }
  await until('helm is at work', isHelmRunning);
  await hub.put(chart('good', BY_CLUSTER), chartAddon('good'));
  await fleet.available('good', ['good']);
  await member.delete(o.configMap('default/loop-loop-7'));
  await member.expect(o.configMap('default/loop-loop-7'));
  // Two clusters have had their two tries each, at most.
  expect(rendersOf('loop') - before).toBeLessThanOrEqual(4);

  await hub.put(chart('loop', { values: { cluster: '{{CLUSTER_NAME}}-mended' } }));
  for (const cluster of clusters) await member.expect(o.configMap(`default/loop-${cluster}-mended`));
  await until('no helm is left', async () => !(await isHelmRunning()), 10_000);
});

test("values that expand too far in one cluster's namespace are refused there alone, until they are mended", async () => {
  const { hub, member } = fleet;
  await Promise.all([shop.publish('aliases', '1.0.0', MAP), fleet.register('aliases', ['greedy', 'modest'])]);
  await hub.expect(o.manifest('v1', 'Namespace', 'greedy'));
  const texts = (copies) => `s: &s ${'x'.repeat(20_000)}\na: [${times(copies, () => '*s')}]\n`;
  const values = (one, two) => hub.put(o.configMap('greedy/values', { one, two }));
  await values(`${texts(300).replace('a:', 'a: &a')}b: [${times(300, () => '*a')}]`, '');
  const valuesFrom = ['one', 'two'].map((key) => ({ kind: 'ConfigMap', name: 'values', key }));
  await hub.put(chart('aliases', { ...BY_CLUSTER, valuesFrom }), chartAddon('aliases'));
  const refused = (message) =>
    hub.expectCondition(o.install('aliases', 'greedy'), 'Configured', { status: 'False', message });
  await refused(/one in the ConfigMap greedy\/values .* larger than the limit of 3 MiB/);
  await fleet.available('aliases', ['modest']);

  await values(texts(100), texts(100));
  await refused(/taken together, the values are larger than the limit of 3 MiB/);
  await values(texts(100), '');
  await member.expect(o.configMap('default/aliases-greedy'));
});

test('a template or a Chart that is nested too deeply is named with the limit, and what runs stays', async () => {
  const { hub, member } = fleet;
  const map = o.configMap('default/deep');
  await fleet.deliver('deep', [map]);
  await fleet.available('deep', ['deep']);
  await fleet.publish('deep', [o.configMap('default/deeper', {}), { ...map, spec: nested(3000) }]);
  const invalid = (name, message) => hub.expectCondition(o.addon(name), 'Ready', { reason: 'Invalid', message });
  await invalid('deep', /the AddOnTemplate deep is nested deeper than the limit of 100 levels/);
  expect(await member.get(map)).toBeDefined();

  await Promise.all([shop.publish('nested', '1.0.0', MAP), fleet.register('nested', ['nested'])]);
  await hub.put(chart('nested', { values: nested(3000) }), chartAddon('nested'));
  await invalid('nested', /the Chart nested: .* nested deeper than the limit of 100 levels/);
});
