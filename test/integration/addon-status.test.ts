import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { historyOf } from '../../src/domain/rollout/history.js';
import { applyAsAgent, join, stated, work } from '../support/agent-clusters.js';
import { chartAddon, chartObject, ChartShop, HELM, USABLE } from '../support/charts.js';
import { runCli } from '../support/cli.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const shop = new ChartShop();
const fleet = useFleet({ flags: ['--helm', HELM] });
beforeAll(() => shop.open());
afterAll(() => shop.close());

const ready = (name, fields) => fleet.hub.expectCondition(o.addon(name), 'Ready', fields);
const troupe = (...args) => runCli([...args, '--kubeconfig', fleet.hub.file]);
const eventsOf = async (name, reason) =>
  (await fleet.hub.eventsAbout(o.addon(name))).filter((each) => each.startsWith(`${reason}:`));
const warned = (name, reason) => fleet.hub.expectEvent(o.addon(name), new RegExp(`^${reason}:`));

/** Each makes one cluster of the add-on's name, and says how to set its label and have its first revision applied. */
const CLUSTERS = {
  pushed: (name) => ({
    join: () => fleet.register(name, [name]),
    label: (domain) => fleet.hub.patch(o.remoteSecret(name), { metadata: { labels: { domain } } }),
    apply: async () => {},
  }),
  agent: (name) => ({
    join: () => join(fleet.hub, name, [name]),
    label: (domain) => fleet.hub.patch(o.managedCluster(name), { metadata: { labels: { domain } } }),
    async apply() {
      const live = await fleet.hub.expect(work(name, name));
      const observed = { observedGeneration: live.metadata.generation };
      const conditions = ['Applied', 'Available'].map((type) => stated(type, 'True', observed));
      await fleet.hub.patch(live, { status: { conditions } }, '/status');
    },
  }),
};

describe.concurrent.each(Object.keys(CLUSTERS))('an add-on on a cluster that is %s is not Ready', (kind) => {
  /** The add-on is Ready only while `provide` is in force, and otherwise names the cause. */
  async function expectToNeed(name, { provide, withdraw, publish, cause }) {
    const cluster = CLUSTERS[kind](name);
    await cluster.join();
    await provide(cluster);
    await publish();
    await cluster.apply();
    await ready(name);
    await withdraw(cluster);
    await ready(name, { status: 'False', message: cause });
    await provide(cluster);
    await ready(name);
  }

  test('while a label that its template needs is gone', () => {
    const name = `label-${kind}`;
    return expectToNeed(name, {
      provide: ({ label }) => label('east.example'),
      withdraw: ({ label }) => label(null),
      publish: () =>
        fleet.publish(name, [o.configMap(`default/${name}`, { version: '1', host: '{{CLUSTER_LABEL:domain}}' })]),
      cause: /domain/,
    });
  });

  test('while its deployment config is gone', () => {
    const name = `config-${kind}`;
    const config = o.deploymentConfig(`default/${name}`, {});
    const configs = [{ group: o.ADDON, resource: 'addondeploymentconfigs', namespace: 'default', name }];
    return expectToNeed(name, {
      provide: () => fleet.hub.put(config),
      withdraw: () => fleet.hub.delete(config),
      publish: () => fleet.publish(name, [o.marker(name)], { configs }),
      cause: /AddOnDeploymentConfig .* does not exist/,
    });
  });

  test("while the Secret with its chart's values is gone", async () => {
    const name = `values-${kind}`;
    const values = o.secret(`default/${name}-values`, { 'values.yaml': 'word: one' }, USABLE);
    await shop.publish(name, '1.0.0', { 'templates/map.yaml': o.configMap(name, { version: '1' }) });
    const valuesFrom = [{ kind: 'Secret', namespace: 'default', name: values.metadata.name }];
    const chart = chartObject(name, {
      repository: shop.urlOf(name),
      chart: name,
      version: '1.0.0',
      namespace: 'default',
      valuesFrom,
    });
    await expectToNeed(name, {
      provide: () => fleet.hub.put(values),
      withdraw: () => fleet.hub.delete(values),
      publish: () => fleet.hub.put(chart, chartAddon(name)),
      cause: new RegExp(values.metadata.name),
    });
  });
});

describe.concurrent('a cause', () => {
  /** A manifest that the member refuses, in words that name the key. */
  const refusedFor = (name, key) => o.configMap(`default/${name}`, { [`${key} is no key`]: '' });

  test('outlives a rollback, in the status, one Event and the history', async () => {
    const name = 'kept';
    await fleet.deliver(name, [o.marker(name)], { annotations: { 'troupe.dev/rollback': 'auto' } });
    await ready(name);
    await fleet.hub.put(o.template(name, [refusedFor(name, 'this')]));
    await ready(name, { reason: 'RolledBack', message: /this is no key.*until the spec changes$/s });
    await warned(name, 'RolledBack');
    expect(await eventsOf(name, 'RolledBack')).toEqual([expect.stringContaining('this is no key')]);
    expect((await troupe('rollout', 'history', name)).stdout).toMatch(/^Revision 2: .*this is no key/m);
  });

  test('that keeps changing, on a cluster that fails and recovers, gets one Event', async () => {
    const name = 'flaps';
    const cluster = CLUSTERS.pushed(name);
    const app = o.deployment(`default/${name}`);
    await cluster.join();
    await fleet.publish(name, [app, o.configMap(`default/${name}-{{CLUSTER_LABEL:domain}}`, {})]);
    for (const domain of ['A', 'B', 'C']) {
      await cluster.label(domain);
      await ready(name, { reason: 'TooManyFailures', message: new RegExp(`${name}-${domain}`) });
      await cluster.label('valid');
      await ready(name, { reason: 'Progressing' });
    }
    await warned(name, 'TooManyFailures');
    expect(await eventsOf(name, 'TooManyFailures')).toHaveLength(1);
  });
});

test('a cluster whose install the hub refuses is counted with the cause, and holds up no other', async () => {
  const { hub } = fleet;
  const name = 'denied';
  const admission = (kind, spec) => o.manifest('admissionregistration.k8s.io/v1', kind, name, { spec });
  const rule = {
    apiGroups: [o.ADDON],
    apiVersions: ['*'],
    operations: ['CREATE'],
    resources: ['managedclusteraddons'],
  };
  const binding = admission('ValidatingAdmissionPolicyBinding', { policyName: name, validationActions: ['Deny'] });
  const validations = [{ expression: "request.namespace != 'denied-a'", message: 'this cluster is frozen' }];
  await join(hub, name, ['denied-a', 'denied-b']);
  await hub.put(
    admission('ValidatingAdmissionPolicy', { matchConstraints: { resourceRules: [rule] }, validations }),
    binding,
  );
  const path = `/apis/${o.ADDON}/v1beta1/namespaces/denied-a/managedclusteraddons?dryRun=All`;
  await until('the policy is in force', () =>
    hub.request('POST', path, o.install('probe', 'denied-a')).then(
      () => false,
      ({ message }) => message.includes('frozen'),
    ),
  );

  const rolloutStrategy = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
  await fleet.publish(name, [o.marker(name)], { rolloutStrategy });
  await applyAsAgent(hub, name, 'denied-b', '1');
  await ready(name, { reason: 'Failing', message: /on 1 of 2 clusters: denied-a.*this cluster is frozen/ });
  expect(await warned(name, 'Failing')).toContain('this cluster is frozen');
  const { code, stdout } = await troupe('rollout', 'status', name);
  expect([code, stdout]).toEqual([1, expect.stringContaining('1 of 2 ready, 1 failed')]);
  expect(stdout).toMatch(/^denied-a +Failed .*this cluster is frozen/m);
  const metrics = await (await fetch(`${fleet.replicas[0].url}/metrics`)).text();
  expect(metrics).toContain('troupe_rollout_clusters{addon="denied",state="failed"} 1');

  await hub.delete(binding);
  await applyAsAgent(hub, name, 'denied-a', '1');
  await ready(name);
  expect((await hub.get(o.addon(name))).metadata.annotations).not.toHaveProperty(['troupe.dev/missing-installs']);
});

test('a pushed cluster is not back while the hub has lost the revision that it was returned to', async () => {
  const { hub } = fleet;
  const name = 'lost';
  await fleet.register(name, [name]);
  for (const version of ['1', '2']) {
    await fleet.publish(name, [o.marker(name, version)]);
    await hub.expect(o.addon(name), 'has completed', (addon) => historyOf(addon)[version - 1]?.outcome === 'completed');
  }
  await hub.patch(o.addon(name), { metadata: { annotations: { 'troupe.dev/undo': '2 to 1' } } });
  await ready(name, { reason: 'Undone', message: /configs change$/ });
  await fleet.replicas[0].child.stop('SIGTERM');
  for (const { metadata } of await hub.list(o.secret('any'), { namespace: 'troupe-system' })) {
    if (metadata.annotations?.['troupe.dev/revision-of'] === name) {
      await hub.delete(o.secret(`troupe-system/${metadata.name}`));
    }
  }
  fleet.replicas = [await fleet.startReplica('second')];
  await ready(name, { reason: 'Undone', message: /Not back yet on 1 of 1 .*does not hold the content/ });
});
