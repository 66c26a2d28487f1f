import { describe, test } from 'vitest';
import { join, stated, work } from '../support/agent-clusters.js';
import * as d from '../support/delivery.js';
import { condition, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { WorkAgent } from '../support/work-agent.js';

// Health behind OCM's agent. The member runs no controller, so each test writes the status of its objects.

const fleet = useFleet({ members: 2 });
const ONE_BY_ONE = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
const ROLLBACK = { 'troupe.dev/rollback': 'auto' };
const now = () => new Date().toISOString().replace(/\.\d+/, '');

async function joined(group, clusters, { onTestFinished }) {
  await join(fleet.hub, group, clusters);
  for (const [i, cluster] of clusters.entries()) {
    const agent = new WorkAgent(fleet.hub, fleet.members[i], cluster);
    await agent.start();
    onTestFinished(() => agent.stop());
  }
  return clusters.map((cluster) => o.install(group, cluster));
}

const imageOf = ({ spec }) => spec.template.spec.containers[0].image;
const running = (app, image) => fleet.member.expect(app, `has ${image}`, (live) => imageOf(live) === image);
const completed = (install) => fleet.hub.expectCondition(install, 'Progressing', { reason: 'Completed' });
const waitsFor = (install, message) => fleet.hub.expectCondition(install, 'Progressing', { status: 'True', message });

async function report(object, status) {
  const { generation } = (await fleet.member.expect(object)).metadata;
  await fleet.member.patch(object, { status: { observedGeneration: generation, ...status } }, '/status');
}

describe.concurrent('behind the agent', () => {
  test('pods that never start keep a revision from the next cluster, and their deadline rolls it back', async (context) => {
    const clusters = ['stuck-a', 'stuck-b'];
    const installs = await joined('stuck', clusters, context);
    const apps = clusters.map((cluster) => o.deployment(`default/${cluster}`));
    const options = { rolloutStrategy: ONE_BY_ONE, annotations: ROLLBACK };
    const publish = (image) => fleet.publish('stuck', [o.deployment('default/{{CLUSTER_NAME}}', image)], options);
    await publish('app:1');
    for (const [i, app] of apps.entries()) await fleet.members[i].markReady(app);
    await fleet.hub.expectCondition(o.addon('stuck'), 'Ready');

    await publish('app:2');
    await waitsFor(installs[0], /Deployment default\/stuck-a: its controller has not seen/);
    await report(apps[0], { replicas: 2, updatedReplicas: 1 });
    await waitsFor(installs[0], /Deployment default\/stuck-a: .*1 of 2 pods are ready/);
    const late = { type: 'Progressing', status: 'False', reason: 'ProgressDeadlineExceeded', lastUpdateTime: now() };
    await report(apps[0], { conditions: [late] });
    await running(apps[0], 'app:1');
    await report(apps[0], { replicas: 1, conditions: null });
    await fleet.hub.expectCondition(o.addon('stuck'), 'Ready', { reason: 'RolledBack' });
    context.expect((await fleet.members[1].get(apps[1])).metadata.generation).toBe(1);
  });

  test('a soak begins when the new pods are up, so the gap of a Recreate upgrade is no failure', async (context) => {
    const [install] = await joined('gap', ['gap'], context);
    const rolloutStrategy = { type: 'Progressive', progressive: { minSuccessTime: '2s' } };
    const app = (image) => o.deployment('default/gap', image, { strategy: { type: 'Recreate' } });
    await fleet.publish('gap', [app('app:1')], { rolloutStrategy, annotations: ROLLBACK });
    await fleet.member.markReady(app());
    await fleet.hub.expectCondition(o.addon('gap'), 'Ready');

    await fleet.hub.put(o.template('gap', [app('app:2')]));
    await running(app(), 'app:2');
    await report(app(), { readyReplicas: 0, availableReplicas: 0 });
    await waitsFor(install, /0 of 1 pods are available/);
    await fleet.member.markReady(app());
    await fleet.hub.expectCondition(o.addon('gap'), 'Ready');
    context.expect(imageOf(await fleet.member.get(app()))).toBe('app:2');
  });

  test('a revision that leaves its workloads as they are completes, and changes none of them', async (context) => {
    const [install] = await joined('same', ['same'], context);
    const [app, job] = [o.deployment('default/same'), d.job('default/same')];
    await fleet.publish('same', [app, job, o.marker('same', '1')]);
    await fleet.member.markReady(app);
    await waitsFor(install, /Job default\/same: it has not completed/);
    await d.finishJob(fleet.member, job, 'Complete');
    await completed(install);

    // The workloads also move to other places in the work.
    await fleet.publish('same', [o.configMap('default/same-first'), job, app, o.marker('same', '2')]);
    await fleet.member.expect(o.markerOn('same', 'same'), 'is new', ({ data }) => data.version === '2');
    await completed(install);
    const generations = await Promise.all(
      [app, job].map(async (each) => (await fleet.member.get(each)).metadata.generation),
    );
    context.expect(generations).toEqual([1, 1]);
    context.expect((await fleet.hub.get(work('same', 'same'))).metadata.generation).toBe(3);
  });

  test('a custom resource is waited for while it is Reconciling, and fails when it is Stalled', async (context) => {
    const [install] = await joined('custom', ['custom'], context);
    const widget = d.widget('health.example.com', 'default/custom');
    await fleet.member.put(d.crd('health.example.com'));
    await fleet.member.put({
      ...widget,
      status: { conditions: [stated('Reconciling', 'True', { message: 'copying' })] },
    });
    await fleet.publish('custom', [widget]);
    await waitsFor(install, /Widget default\/custom: it is Reconciling.*copying/);
    await report(widget, {
      conditions: [stated('Stalled', 'True', { message: 'no disk', lastTransitionTime: now() })],
    });
    await fleet.hub.expectCondition(install, 'Progressing', { reason: 'Failed', message: /Stalled.*no disk/ });
  });

  test('conditionRules decide, and a work that they make Complete takes no upgrade until the rule goes', async (context) => {
    const [install] = await joined('ruled', ['ruled'], context);
    const map = (version) => o.configMap('default/ruled', { version });
    const resourceIdentifier = { resource: 'configmaps', namespace: 'default', name: 'ruled' };
    const conditionRules = [{ type: 'CEL', condition: 'Complete', celExpressions: ['"done" in object.data'] }];
    const spec = { agentSpec: { manifestConfigs: [{ resourceIdentifier, conditionRules }] } };
    await fleet.publish('ruled', [map('1')], { spec });
    await waitsFor(install, /ConfigMap default\/ruled: .*Complete/);
    await fleet.member.patch(map(), { data: { done: '' } });
    await completed(install);

    await fleet.publish('ruled', [map('2')], { spec });
    await fleet.hub.expectCondition(install, 'Progressing', { reason: 'Failed', message: /deploy-0 is Complete/ });
    context.expect((await fleet.member.get(map())).data.version).toBe('1');

    await fleet.publish('ruled', [map('3')], { spec: { agentSpec: { manifestConfigs: null } } });
    await fleet.member.expect(map(), 'is upgraded', ({ data }) => data.version === '3');
    await completed(install);
  });

  test("a hook's failures are counted while it runs", async (context) => {
    const [install] = await joined('hooked', ['hooked'], context);
    const job = d.job('default/hooked');
    await fleet.publish('hooked', [o.marker('hooked'), d.annotated(job, d.PRE_DELETE)]);
    await completed(install);
    await fleet.hub.delete(o.addon('hooked'));
    await fleet.member.expect(job);
    await fleet.member.patch(job, { status: { failed: 3, startTime: now() } }, '/status');
    await fleet.hub.expectCondition(install, 'Removing', { message: /Job default\/hooked .*3 of its pods failed/ });
  });
});

test("a work of an earlier release is not rewritten, and keeps OCM's rules until its next revision", async (context) => {
  const { hub, member } = fleet;
  const [install] = await joined('earlier', ['earlier'], context);
  const app = o.deployment('default/earlier', 'app:1', { replicas: 2 });
  await fleet.publish('earlier', [app]);
  await member.markReady(app);
  await completed(install);

  await fleet.replicas[0].child.stop('SIGTERM');
  const { metadata, spec } = await hub.get(work('earlier', 'earlier'));
  const generation = metadata.generation + 1;
  const mark = metadata.annotations['troupe.dev/rendered'].replace(/\d+$/, generation);
  await hub.patch(work('earlier', 'earlier'), {
    metadata: { annotations: { 'troupe.dev/rendered': mark } },
    spec: { manifestConfigs: spec.manifestConfigs.slice(1) },
  });
  await report(app, { readyReplicas: 0, availableReplicas: 0 });
  await fleet.startReplica('replica-0');
  await hub.expectCondition(install, 'Available', { status: 'False' });
  await report(app, { readyReplicas: 1, availableReplicas: 1 });
  await hub.expectCondition(install, 'Available');
  context.expect((await hub.get(work('earlier', 'earlier'))).metadata.generation).toBe(generation);
  context.expect(condition(await hub.get(install), 'Progressing').reason).toBe('Completed');
});
