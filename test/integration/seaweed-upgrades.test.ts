import { describe, expect, test } from 'vitest';
import { labelsOf } from '../../src/seaweed/labels.js';
import { condition, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { specWith } from '../support/seaweed.js';

const fleet = useFleet({ members: 0 });

const inDefault = (apiVersion, kind) => (name, fields) => o.manifest(apiVersion, kind, `default/${name}`, fields);
const seaweed = inDefault('seaweed.seaweedfs.com/v1', 'Seaweed');
const workload = (name, fields) =>
  inDefault('apps/v1', /-(s3|worker)$/.test(name) ? 'Deployment' : 'StatefulSet')(name, fields);
const pod = inDefault('v1', 'Pod');
const imageOf = (live) => live.spec.template.spec.containers[0].image;
const COMPONENTS = ['master', 'volume', 'filer', 's3'];
const WITH_ADMIN = ['master', 'volume', 'admin', 'worker'];

async function bringUp(name, changes, components = COMPONENTS) {
  const gateway = components.includes('s3') && { filer: { replicas: 1 }, s3: {} };
  const object = seaweed(name, { spec: specWith({ ...gateway, ...changes }) });
  await fleet.hub.put(object);
  for (const component of components) await fleet.hub.markReady(workload(`${name}-${component}`));
  await fleet.hub.expectCondition(object, 'Ready');
  return object;
}

/** The components whose workloads have been changed since they were made. */
async function changedIn(name) {
  const workloads = await Promise.all(COMPONENTS.map((component) => fleet.hub.get(workload(`${name}-${component}`))));
  return COMPONENTS.filter((_, i) => workloads[i].metadata.generation > 1);
}

/** Stands in for the nodes, and checks at each step that no later component has been changed. */
async function expectOrder(object, components) {
  const { name } = object.metadata;
  for (const [i, component] of components.entries()) {
    const message = new RegExp(`upgrade of ${name}-${component} is in progress`);
    await fleet.hub.expectCondition(object, 'Ready', { status: 'False', message });
    await fleet.hub.expect(workload(`${name}-${component}`), 'is changed', ({ metadata }) => metadata.generation > 1);
    expect(await changedIn(name)).toEqual(components.slice(0, i + 1));
    await fleet.hub.markReady(workload(`${name}-${component}`));
  }
  await fleet.hub.expectCondition(object, 'Ready');
}

describe.concurrent('a Seaweed', () => {
  test('is upgraded in order, with no warning, and keeps no record of it', async () => {
    const object = await bringUp('ordered');
    await fleet.hub.patch(object, { spec: { version: '5' } });
    await expectOrder(object, COMPONENTS);
    expect(await fleet.hub.eventsAbout(object)).toEqual([]);
    await fleet.hub.expectGone(o.configMap('default/ordered-s3-previous'));
  });

  test('restarts the readers of a Secret in order when it changes', async () => {
    const secret = inDefault('v1', 'Secret')('files', { stringData: { toml: 'a = 1', json: '{}' } });
    await fleet.hub.put(secret);
    const from = (key) => ({ configSecret: { name: 'files', key } });
    const object = await bringUp('secret', { master: from('toml'), s3: from('json') });
    await fleet.hub.patch(secret, { stringData: { toml: 'a = 2', json: '{ }' } });
    await expectOrder(object, ['master', 's3']);
  });

  test("stops at a bad image with the pod's reason, repairs with the old one, and recovers", async () => {
    const { hub } = fleet;
    const object = await bringUp('stuck');
    const masters = workload('stuck-master');
    const report = (live, updateRevision) => {
      const status = { observedGeneration: live.metadata.generation, readyReplicas: 0, availableReplicas: 0 };
      return hub.patch(masters, { status: { ...status, updateRevision } }, '/status');
    };
    await hub.patch(object, { spec: { version: 'bad' } });
    const bad = await hub.expect(masters, 'has the bad image', (live) => imageOf(live).endsWith(':bad'));
    const waiting = { reason: 'ErrImagePull', message: 'manifest unknown' };
    const broken = pod('stuck-master-0', {
      labels: { ...bad.spec.template.metadata.labels, 'controller-revision-hash': 'bad' },
      spec: bad.spec.template.spec,
      status: { phase: 'Pending', containerStatuses: [{ name: 'master', image: imageOf(bad), state: { waiting } }] },
    });
    await hub.put(broken);
    await report(bad, 'bad');
    await hub.expectCondition(object, 'Ready', { reason: 'UpgradeStalled', message: /ErrImagePull.*stuck-master-0/ });
    await hub.expectEvent(object, /UpgradeStalled.*manifest unknown/);

    await hub.delete(workload('stuck-volume'));
    expect(imageOf(await hub.expect(workload('stuck-volume')))).toBe(object.spec.image);

    await hub.patch(object, { spec: { version: null } });
    await report(await hub.expect(masters, 'has the old image', (live) => imageOf(live) === object.spec.image), 'good');
    await hub.expectGone(broken);
    await hub.markReady(masters);
    await hub.markReady(workload('stuck-volume'));
    await hub.expectCondition(object, 'Ready');
    expect(await changedIn('stuck')).toEqual(['master']);
  });

  test('stops no master for a change that its gateway could not take', async () => {
    const object = await bringUp('checked');
    await fleet.hub.patch(object, { spec: { version: '5', s3: { tolerations: [{ operator: 'Maybe' }] } } });
    await fleet.hub.expect(object, 'is refused', (live) => condition(live, 'Ready').reason === 'InvalidSpec');
    expect(await changedIn('checked')).toEqual([]);
  });

  test('runs an admin and workers, keeps their unknown fields, and warns that no login is needed', async () => {
    const { hub } = fleet;
    const admin = { ingress: { enabled: true, later: 1 } };
    const persistence = { enabled: true, existingClaim: 'scratch' };
    const object = await bringUp('new', { admin, worker: { replicas: 2, persistence } }, WITH_ADMIN);
    expect(await hub.get(object)).toMatchObject({
      spec: { admin },
      status: { admin: { replicas: 1, readyReplicas: 1 }, worker: { replicas: 2, readyReplicas: 2 } },
    });
    await hub.expectCondition(object, 'Supported', { status: 'False', message: /spec\.admin\.ingress\.later$/ });
    await hub.expectEvent(object, /spec\.admin\.ingress exposes it/);

    await hub.patch(object, { spec: { worker: { persistence: null } } });
    await hub.expect(workload('new-worker'), 'rolls again', ({ spec }) => spec.strategy.type === 'RollingUpdate');
    await hub.patch(object, { spec: { admin: null, worker: null } });
    await hub.expectGone(workload('new-admin'));
    await hub.expectGone(workload('new-worker'));
    await hub.expect(object, 'counts neither', ({ status }) => !status.admin && !status.worker);
  });

  test("adopts the SeaweedFS operator's admin and workers as they are, and reports them until they match the spec", async () => {
    const { hub } = fleet;
    const theirs = (component) => {
      const labels = labelsOf('old', component);
      const containers = [{ name: component, image: 'chrislusf/seaweedfs:4.17', command: ['weed', component] }];
      const template = { metadata: { labels }, spec: { containers } };
      return workload(`old-${component}`, { spec: { replicas: 1, selector: { matchLabels: labels }, template } });
    };
    const workloads = ['admin', 'worker'].map(theirs);
    const login = o.manifest('v1', 'Secret', 'default/login', { stringData: { adminPassword: 'x' } });
    await hub.put(login, ...workloads);
    const object = await bringUp('old', { admin: { credentialsSecret: { name: 'login' } }, worker: {} }, WITH_ADMIN);
    for (const each of workloads) {
      expect((await hub.get(each)).metadata).toMatchObject({ generation: 1, ownerReferences: [{ name: 'old' }] });
    }
    await hub.expectCondition(object, 'AdminProtected', { status: 'False', reason: 'CredentialsNotApplied' });
    await hub.expectCondition(object, 'Supported', {
      message: /image of StatefulSet old-admin .* Deployment old-worker/,
    });

    for (const each of workloads) await hub.delete(each);
    await hub.expectCondition(object, 'AdminProtected');
    await hub.expectCondition(object, 'Supported');
  });

  test('is refused with workers and no admin', async () => {
    const object = seaweed('idle', { spec: specWith({ worker: {} }) });
    await fleet.hub.put(object);
    await fleet.hub.expectCondition(object, 'Ready', {
      reason: 'InvalidSpec',
      message: /^spec.worker: needs spec.admin/,
    });
  });
});
