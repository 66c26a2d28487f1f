import { fileURLToPath } from 'node:url';
import { beforeAll, describe, expect, test } from 'vitest';
import { ServiceAccounts } from '../../src/resources/core.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { Subject } from '../support/removal.js';
import { specWith } from '../support/seaweed.js';

const fleet = useFleet({ replicas: 0 });
const RBAC = 'rbac.authorization.k8s.io';
const BALANCE = 'troupe.dev/balance-schedule';

const inDefault = (apiVersion, kind) => (name, fields) => o.manifest(apiVersion, kind, `default/${name}`, fields);
const seaweed = (name, changes, annotations) =>
  inDefault('seaweed.seaweedfs.com/v1', 'Seaweed')(name, { spec: specWith(changes), annotations });
const set = inDefault('apps/v1', 'StatefulSet');
const deployment = inDefault('apps/v1', 'Deployment');
const service = inDefault('v1', 'Service');
const claim = inDefault('v1', 'PersistentVolumeClaim');
const ingress = inDefault('networking.k8s.io/v1', 'Ingress');
const job = inDefault('batch/v1', 'Job');
const cronJob = inDefault('batch/v1', 'CronJob');
const mainOf = (workload) => workload.spec.template.spec.containers[0];

const labelsOf = (name, component) => ({
  'app.kubernetes.io/managed-by': 'seaweedfs-operator',
  'app.kubernetes.io/name': 'seaweedfs',
  'app.kubernetes.io/component': component,
  'app.kubernetes.io/instance': name,
});

function grant(name, rules) {
  const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name };
  const subjects = [{ kind: 'ServiceAccount', name: 'troupe', namespace: 'default' }];
  const asRule = ([apiGroups, resources, verbs]) => ({
    apiGroups,
    resources: resources.split(' '),
    verbs: verbs.split(' '),
  });
  return fleet.hub.put(
    o.manifest(`${RBAC}/v1`, 'ClusterRole', name, { rules: rules.map(asRule) }),
    o.manifest(`${RBAC}/v1`, 'ClusterRoleBinding', name, { roleRef, subjects }),
  );
}

/** Applies a Seaweed, and stands in for the nodes until it is ready. */
async function bringUp(object, sets = ['master', 'volume']) {
  const { hub } = fleet;
  const { name } = object.metadata;
  await hub.put(object);
  for (const component of sets) await hub.markReady(set(`${name}-${component}`));
  if (object.spec.s3) await hub.markReady(deployment(`${name}-s3`));
  await hub.expectCondition(object, 'Ready');
  return object;
}

/** Changes the spec, and waits until Troupe has dealt with that. */
async function change(object, spec) {
  const { generation } = (await fleet.hub.patch(object, { spec })).metadata;
  return fleet.hub.expect(object, 'is observed', ({ status }) => status?.observedGeneration === generation);
}

const pod = inDefault('v1', 'Pod');

/** Waits for the one Job of this component. */
async function jobOf(name, component) {
  const isIt = ({ metadata }) => metadata.name.startsWith(`${name}-${component}-`);
  const found = await until(`${name} has its ${component} Job`, async () =>
    (await fleet.hub.list(job('any'))).find(isIt),
  );
  return job(found.metadata.name);
}

function endJob(object, succeeded) {
  const now = new Date().toISOString();
  const types = succeeded ? ['SuccessCriteriaMet', 'Complete'] : ['FailureTarget', 'Failed'];
  const conditions = types.map((type) => ({ type, status: 'True', lastTransitionTime: now, message: 'it ended' }));
  const status = { conditions, ready: 0, startTime: now, ...(succeeded && { completionTime: now }) };
  return fleet.hub.patch(object, { status }, '/status');
}

let replica;
beforeAll(async () => {
  const { hub, lab } = fleet;
  const account = { name: 'troupe', namespace: 'default' };
  await hub.api.create(ServiceAccounts, { metadata: account });
  const ocm = ['cluster', 'addon', 'work'].map((group) => `${group}.open-cluster-management.io`);
  await grant('others', [
    [[...ocm, RBAC, 'apiextensions.k8s.io', 'coordination.k8s.io', 'certificates.k8s.io'], '*', '*'],
    [[''], 'secrets namespaces events serviceaccounts', '*'],
  ]);
  const { token } = await hub.api.requestToken(account, 3600);
  const file = lab.write('troupe.kubeconfig', hub.kubeconfig({ user: { token } }));
  replica = await lab.ready(await lab.startReplica('replica', { file }, ['--removal-grace', '1s']));
});

test('without the rights to Seaweeds a replica is ready, says what it lacks, and starts once it has them', async () => {
  await until('it complains', () =>
    /cannot list resource \W+seaweeds.*the other controllers carry on/.test(replica.child.log()),
  );
  // Every later test runs with these, which leave out the S3 kinds: plain Seaweeds must not depend on those.
  const keep = 'get list watch create patch delete';
  await grant('seaweed', [
    [['seaweed.seaweedfs.com'], 'seaweeds', 'get list watch'],
    [['seaweed.seaweedfs.com'], 'seaweeds/status', 'patch'],
    [['apps'], 'statefulsets deployments daemonsets', keep],
    [[''], 'services configmaps', keep],
    [['networking.k8s.io'], 'ingresses', keep],
    [['batch'], 'jobs cronjobs', keep],
    [['monitoring.coreos.com'], 'servicemonitors', keep],
    [[''], 'persistentvolumeclaims', 'list watch create patch'],
    [[''], 'pods', 'list'],
    [['storage.k8s.io'], 'storageclasses', 'list watch'],
  ]);
  await bringUp(seaweed('first'));
  expect(await fleet.actorsOn(replica, 'seaweed')).toBe(1);
});

describe.concurrent('a Seaweed', () => {
  const filer = { replicas: 1, config: '[leveldb2]\nenabled = true' };

  test('starts with its masters, and gives its filer a claim by default', async () => {
    const { hub } = fleet;
    const object = seaweed('gated', { filer });
    await hub.put(object);
    await hub.expectCondition(object, 'Ready', { status: 'False', message: /waits for a quorum/ });
    expect(await hub.get(set('gated-volume'))).toBeUndefined();
    await bringUp(object, ['master', 'volume', 'filer']);
    expect((await hub.get(object)).status.filer).toEqual({ replicas: 1, readyReplicas: 1 });
    expect(await hub.eventsAbout(object)).toEqual([]);
    await hub.expectCondition(object, 'FilerDurable');
    expect((await hub.get(set('gated-filer'))).spec.volumeClaimTemplates).toHaveLength(1);
  });

  test('whose filer is not durable saves its metadata, restarts it with a claim, and loads it before clients return', async () => {
    const { hub } = fleet;
    const spec = { filer: { ...filer, persistence: { enabled: false } }, s3: {} };
    const object = await bringUp(seaweed('moved', spec), ['master', 'volume', 'filer']);
    await hub.expectEvent(object, /^MetadataNotDurable/);
    expect(await hub.eventsAbout(object)).toEqual([expect.stringMatching(/^MetadataNotDurable/)]);
    const filers = set('moved-filer');
    const {
      metadata: old,
      spec: { template },
    } = await hub.get(filers);
    const running = pod('moved-filer-0', {
      labels: template.metadata.labels,
      spec: template.spec,
      status: { phase: 'Running' },
    });
    await hub.put(running);
    const clients = async () => [
      (await hub.get(service('moved-filer'))).spec.selector['troupe.dev/suspended'],
      (await hub.get(deployment('moved-s3'))).spec.replicas,
    ];

    // The pods that would follow are dry-run before any is stopped for them.
    const invalid = await change(object, { filer: { tolerations: [{ operator: 'Maybe' }] } });
    expect(condition(invalid, 'Ready').reason).toBe('InvalidSpec');
    await change(object, { filer: { tolerations: null, persistence: null, version: '5' } });
    const save = await jobOf('moved', 'filer-save');
    await endJob(save, false);
    await hub.expectCondition(object, 'Migrating', { reason: 'SaveFailed' });
    expect([(await hub.get(filers)).metadata.generation, await clients()]).toEqual([old.generation, [undefined, 1]]);

    await hub.kubectl(['delete', 'job', save.metadata.name, '--wait=false']);
    await hub.expect(save, 'is tried again', ({ status }) => !status.conditions);
    await hub.patch(save, { status: { active: 1, ready: 1 } }, '/status');
    await hub.expectCondition(object, 'Migrating', { reason: 'StoppingFilers' });
    expect((await hub.get(filers)).spec).toMatchObject({ replicas: 0, template });
    await hub.delete(running);
    await hub.patch(save, { status: { active: 0, ready: 0 } }, '/status');
    await endJob(save, true);

    const made = await hub.expect(filers, 'is made again', ({ metadata }) => metadata.uid !== old.uid);
    expect([mainOf(made).image, made.spec.volumeClaimTemplates.length]).toEqual(['chrislusf/seaweedfs:5', 1]);
    await hub.markReady(filers);
    const load = await jobOf('moved', 'filer-load');
    await hub.expectCondition(object, 'Ready', { status: 'False', message: /being migrated/ });
    expect(await clients()).toEqual(['true', 0]);
    await endJob(load, true);
    await hub.expectGone(load);
    expect(await clients()).toEqual([undefined, 1]);
    await hub.markReady(deployment('moved-s3'));
    await hub.expectCondition(object, 'Ready');
    await hub.expectCondition(object, 'FilerDurable');
    expect((await hub.get(claim('moved-filer-save'))).metadata.ownerReferences).toBeUndefined();
  });

  test('keeps the claims of a StatefulSet that it deletes', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('owned', { filer }), ['master', 'volume', 'filer']);
    const { apiVersion, kind, metadata, spec } = await hub.get(set('owned-filer'));
    const disk = claim('owned-filer-owned-filer-0', { spec: spec.volumeClaimTemplates[0].spec });
    const ownerReferences = [{ apiVersion, kind, name: metadata.name, uid: metadata.uid }];
    await hub.put({ ...disk, metadata: { ...disk.metadata, ownerReferences } });
    await change(object, { filer: null });
    await hub.expectGone(set('owned-filer'));
    expect((await hub.get(disk)).metadata.ownerReferences).toBeUndefined();
  });

  test('has its children repaired, and loses those that it no longer asks for', async () => {
    const { hub } = fleet;
    const exposed = {
      service: { type: 'NodePort', annotations: { a: 'b' } },
      ingress: { enabled: true, className: 'c' },
    };
    const spec = { hostSuffix: 'x.io', master: exposed, filer, s3: {} };
    const object = await bringUp(seaweed('kept', spec), ['master', 'volume', 'filer']);
    const { template } = (await hub.get(set('kept-master'))).spec;
    const edited = { spec: { nodeSelector: { a: 'b' }, containers: [{ name: 'other', image: 'other' }] } };
    await hub.patch(set('kept-master'), { spec: { replicas: 4, template: edited } });
    await hub.patch(service('kept-filer'), { metadata: { labels: null }, spec: { selector: { a: 'b' } } });
    await hub.patch(o.configMap('default/kept-filer'), { data: { 'filer.toml': '' } });
    await hub.delete(deployment('kept-s3'));
    const repaired = await hub.expect(set('kept-master'), 'is repaired', ({ spec }) => spec.replicas === 1);
    expect(repaired.spec.template).toEqual(template);
    await hub.expect(service('kept-filer'), 'is repaired', ({ spec, metadata }) => !spec.selector.a && metadata.labels);
    await hub.expect(
      o.configMap('default/kept-filer'),
      'is repaired',
      ({ data }) => data['filer.toml'] === filer.config,
    );
    await hub.expect(deployment('kept-s3'));

    await change(object, {
      hostSuffix: null,
      filer: null,
      s3: null,
      master: { service: null, ingress: { className: null } },
    });
    for (const child of [
      set('kept-filer'),
      service('kept-filer-peer'),
      deployment('kept-s3'),
      ingress('kept-ingress'),
    ]) {
      await hub.expectGone(child);
    }
    const { metadata, spec: plain } = await hub.get(service('kept-master'));
    expect([plain.type, metadata.annotations.a]).toEqual(['ClusterIP', undefined]);
    expect((await hub.get(ingress('kept-master-ingress'))).spec.ingressClassName).toBeUndefined();
  });

  test("adopts an older operator's workloads as they are, until the spec changes their pods", async () => {
    const { hub } = fleet;
    const older = (make, component, more) => {
      const labels = labelsOf('old', component);
      const containers = [{ name: component, image: 'chrislusf/seaweedfs:4.18', command: ['weed', component] }];
      const volumes = component === 'master' ? [{ name: 'master-config', configMap: { name: 'old-master' } }] : [];
      const template = { metadata: { labels }, spec: { containers, volumes } };
      return make(`old-${component}`, { spec: { replicas: 1, selector: { matchLabels: labels }, template, ...more } });
    };
    const disk = {
      metadata: { name: 'mount0' },
      spec: { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } },
    };
    const workloads = [
      older(set, 'master'),
      older(set, 'volume', { volumeClaimTemplates: [disk] }),
      older(set, 'filer'),
      older(deployment, 's3'),
    ];
    await hub.put(...workloads);
    const object = await bringUp(seaweed('old', { filer: { replicas: 1 }, s3: {} }), ['master', 'volume', 'filer']);
    const { apiVersion, kind, metadata } = await hub.get(object);
    const ownerReferences = [{ apiVersion, kind, name: 'old', uid: metadata.uid, controller: true }];
    const config = inDefault('v1', 'ConfigMap')('old-master', { labels: labelsOf('old', 'master') });
    await hub.put({ ...config, metadata: { ...config.metadata, ownerReferences } });
    const each = async (read) => (await Promise.all(workloads.map((workload) => hub.get(workload)))).map(read);
    expect(await each(({ metadata }) => [metadata.generation, metadata.ownerReferences[0].name])).toEqual(
      Array(4).fill([1, 'old']),
    );

    expect(await hub.get(claim('old-filer-save'))).toBeUndefined();

    await change(object, {
      filer: { maxMB: 8 },
      s3: { domainName: 'x.io' },
      master: { service: { type: 'NodePort' } },
    });
    await jobOf('old', 'filer-save');
    await hub.expectCondition(object, 'Ready', { status: 'False', message: /Waiting for their turn: old-s3/ });
    expect(await each((live) => mainOf(live).command[0])).toEqual(Array(4).fill('weed'));
    // Without it, a master could not start again.
    expect(await hub.get(config)).toBeDefined();
    await change(object, { master: { volumeSizeLimitMB: 64 } });
    await hub.expectGone(config);
  });

  test('that becomes invalid is told the field, and keeps what it runs', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('bad', { backup: { anything: 1 } }));
    expect((await hub.get(object)).spec.backup).toEqual({ anything: 1 });
    await hub.expectCondition(object, 'Supported', { status: 'False', message: /spec\.backup/ });
    for (const [spec, reason, field] of [
      [{ version: '5', master: { replicas: 0 } }, 'InvalidSpec', /spec\.master\.replicas/],
      [
        { master: { replicas: 1 }, volume: { tolerations: [{ operator: 'Maybe' }] } },
        'InvalidSpec',
        /spec\.volume.*tolerations/,
      ],
      [{ volume: { tolerations: [{ kee: 'a' }] } }, 'InvalidSpec', /spec\.volume.*kee/],
      [{ volume: { tolerations: null }, tls: { mutual: true } }, 'SecurityUnsupported', /spec\.tls\.mutual/],
    ]) {
      const ready = condition(await change(object, spec), 'Ready');
      expect(ready).toMatchObject({ status: 'False', reason, message: expect.stringMatching(field) });
    }
    expect((await hub.get(set('bad-master'))).metadata.generation).toBe(1);
  });

  test('leaves alone what belongs to someone else', async () => {
    const { hub } = fleet;
    await hub.put(set('rival-master', { spec: o.deployment('other').spec }), seaweed('rival'));
    await hub.expectCondition(seaweed('rival'), 'Ready', { reason: 'Blocked', message: /rival-master exists already/ });
    expect((await hub.get(set('rival-master'))).metadata.ownerReferences).toBeUndefined();
    await hub.delete(seaweed('rival'));
  });

  test('says so while an admission webhook that is down keeps a child from being made', async () => {
    const { hub } = fleet;
    const webhook = {
      name: 'down.example.com',
      // The Service does not exist, so the API server calls nobody.
      clientConfig: { service: { namespace: 'default', name: 'missing' } },
      rules: [{ apiGroups: ['apps'], apiVersions: ['v1'], resources: ['statefulsets'], operations: ['*'] }],
      objectSelector: { matchLabels: { 'app.kubernetes.io/instance': 'barred' } },
      sideEffects: 'None',
      admissionReviewVersions: ['v1'],
    };
    const object = await bringUp(seaweed('barred'));
    await hub.put(
      o.manifest('admissionregistration.k8s.io/v1', 'ValidatingWebhookConfiguration', 'down', { webhooks: [webhook] }),
    );
    await until('the webhook is in force', () =>
      hub.patch(set('barred-master'), { metadata: { annotations: { try: String(Date.now()) } } }).then(
        () => false,
        () => true,
      ),
    );
    await hub.patch(object, { spec: { version: '5' } });
    await hub.expectCondition(object, 'Ready', { reason: 'Blocked', message: /failed calling webhook/ });
    await hub.delete(object);
  });

  test('grows its claims once their class allows it, and never shrinks them', async () => {
    const { hub } = fleet;
    const storageClass = o.manifest('storage.k8s.io/v1', 'StorageClass', 'disks', { provisioner: 'example.com/disks' });
    const spec = {
      storageClassName: 'disks',
      accessModes: ['ReadWriteOnce'],
      resources: { requests: { storage: '1Gi' } },
    };
    const disk = claim('mount0-grown-volume-0', { spec, status: { phase: 'Bound' } });
    await hub.put(storageClass, disk);
    const object = await bringUp(seaweed('grown', { volume: { storageClassName: 'disks' } }));
    const ask = async (storage) =>
      condition(await change(object, { volume: { requests: { storage } } }), 'StorageSettled');
    expect((await ask('3Gi')).message).toContain('disks does not allow volume expansion');
    await hub.patch(storageClass, { allowVolumeExpansion: true });
    await hub.expect(disk, 'has grown', (live) => live.spec.resources.requests.storage === '3Gi');
    expect((await ask('2Gi')).message).toContain('cannot shrink from 3Gi to 2Gi');
    expect((await hub.get(set('grown-volume'))).metadata.generation).toBe(1);
  });

  test('loses a volume server only when a Job has drained it, and does not balance meanwhile', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('less', { volume: { replicas: 3 } }, { [BALANCE]: '@daily' }));
    const size = async () => (await hub.get(set('less-volume'))).spec.replicas;
    await change(object, { volume: { replicas: 1 } });
    expect([await size(), (await hub.get(cronJob('less-balance'))).spec.suspend]).toEqual([3, true]);
    await endJob(job('less-volume-2-drain'), true);
    await hub.expectGone(service('less-volume-2'));
    expect(await size()).toBe(2);

    await hub.markReady(set('less-volume'));
    await hub.expect(job('less-volume-1-drain'));
    const containers = [{ name: 'drain', image: 'weed' }];
    const state = { terminated: { exitCode: 1, message: 'error: failed to move volume 7\n' } };
    const status = { containerStatuses: [{ ...containers[0], state }] };
    await hub.put(
      inDefault('v1', 'Pod')('less', { labels: { 'job-name': 'less-volume-1-drain' }, spec: { containers }, status }),
    );
    await endJob(job('less-volume-1-drain'), false);
    await hub.expectCondition(object, 'Draining', { message: /less-volume-1 stays.*failed to move volume 7/ });
    expect(await size()).toBe(2);

    const live = await change(object, { volume: { replicas: 2 } });
    expect([condition(live, 'Draining'), condition(live, 'Ready').status]).toEqual([undefined, 'True']);
    expect(await hub.get(job('less-volume-1-drain'))).toBeUndefined();
  });

  test('reports how its scheduled balancing went', async () => {
    const { hub } = fleet;
    const object = await bringUp(seaweed('even', {}, { [BALANCE]: 'often' }));
    const schedule = (value) => hub.patch(object, { metadata: { annotations: { [BALANCE]: value } } });
    await hub.expectCondition(object, 'Balanced', { reason: 'ScheduleRefused', message: /often/ });
    await schedule('0 3 * * *');
    await hub.expect(cronJob('even-balance'));
    for (const [name, status] of [
      ['even-1', 'False'],
      ['even-2', 'True'],
    ]) {
      await hub.kubectl(['create', 'job', name, '--from=cronjob/even-balance']);
      await endJob(job(name), status === 'True');
      await hub.expectCondition(object, 'Balanced', { status, message: new RegExp(name) });
    }
    await schedule(null);
    await hub.expectGone(cronJob('even-balance'));
  });

  test('gets ServiceMonitors where the cluster has them, and says so where it does not', async () => {
    const { hub } = fleet;
    const volumeTopology = { a: { replicas: 1, rack: 'r', dataCenter: 'd', metricsPort: 9325 } };
    const object = await bringUp(seaweed('seen', { volume: { replicas: 0 }, volumeTopology }), ['master', 'volume-a']);
    await hub.expectCondition(object, 'Supported', { status: 'False', message: /ServiceMonitors/ });
    const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
    const spec = {
      ...{
        group: 'monitoring.coreos.com',
        scope: 'Namespaced',
        names: { kind: 'ServiceMonitor', plural: 'servicemonitors' },
      },
      versions: [{ name: 'v1', served: true, storage: true, schema }],
    };
    await hub.put(
      o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `servicemonitors.${spec.group}`, { spec }),
    );
    const monitor = inDefault('monitoring.coreos.com/v1', 'ServiceMonitor')('seen-volume-a');
    await hub.kindOf(monitor);
    await hub.patch(object, { metadata: { labels: { look: 'now' } } });
    expect((await hub.expect(monitor)).spec.endpoints).toEqual([{ port: 'volume-metrics', path: '/metrics' }]);
    await change(object, { volumeTopology: { a: { metricsPort: null } } });
    await hub.expectGone(monitor);
  });

  test('is rolled out by the example to a member that opts in, whose add-on waits until it is Ready', async () => {
    const { hub, member } = fleet;
    const optedIn = { 'troupe.dev/seaweed': 'true' };
    await hub.put(o.remoteSecret('fleet', { far: member.kubeconfig() }, optedIn));
    await hub.kubectl(['apply', '-f', fileURLToPath(new URL('../../examples/seaweed', import.meta.url))]);
    const [install, there] = [
      o.install('storage', 'far'),
      (name) => o.manifest('apps/v1', 'StatefulSet', `storage/store-${name}`),
    ];
    await hub.expectCondition(install, 'Available', { status: 'False', message: /not Ready/ });
    for (const component of ['master', 'volume', 'filer']) await member.markReady(there(component));
    await hub.expectCondition(install, 'Available');
    expect(mainOf(await member.get(there('volume'))).command[2]).toContain('-dataCenter=far');
  });
});

test('reconciling Seaweeds that are up to date writes nothing', async () => {
  const { hub } = fleet;
  const seaweeds = await hub.list(seaweed('any'));
  const reads = async () => {
    const lines = (await hub.kubectl(['get', '--raw', '/metrics'])).split('\n');
    const line = lines.find((each) =>
      /^apiserver_request_total\{code="200".*resource="storageclasses".*verb="LIST"/.test(each),
    );
    return Number(line.split(' ').at(-1));
  };
  const [readsBefore, writesBefore] = [await reads(), await hub.writes()];
  // A change to a storage class makes every actor reconcile, and each reconcile lists the classes.
  // Two rounds: the first has ended when the second begins.
  const due = seaweeds.filter((each) => condition(each, 'Ready').reason !== 'SecurityUnsupported').length;
  for (const round of [1, 2]) {
    await hub.patch(o.manifest('storage.k8s.io/v1', 'StorageClass', 'disks'), {
      metadata: { labels: { round: String(round) } },
    });
    await until('every actor has looked', async () => (await reads()) >= readsBefore + round * due);
  }
  expect(await hub.writes()).toBe(writesBefore + 2);
});

test('while the SeaweedFS operator runs, a Seaweed is left alone and says so, and is then adopted as it is', async () => {
  const { hub } = fleet;
  const [object, masters] = [seaweed('first'), set('first-master')];
  const isManaged = (live) => !condition(live, 'Managed');
  const renewTime = new Date().toISOString().replace('Z', '000Z');
  const lease = inDefault('coordination.k8s.io/v1', 'Lease')('674006ec.seaweedfs.com', {
    spec: { holderIdentity: 'operator', leaseDurationSeconds: 3600, renewTime },
  });
  await hub.put(lease);
  await hub.expectCondition(object, 'Managed', {
    status: 'False',
    reason: 'OperatorRunning',
    message: /Lease default/,
  });
  await hub.expectEvent(object, /OperatorRunning/);
  const { metadata } = await hub.patch(masters, { spec: { template: { spec: { nodeSelector: { by: 'operator' } } } } });
  await hub.delete(service('first-master'));

  const operator = o.deployment('default/manager');
  operator.spec.template.spec.containers[0].image = 'ghcr.io/seaweedfs/seaweedfs-operator:1.0.36';
  await hub.put(operator);
  await hub.expectCondition(object, 'Managed', { status: 'False', message: /Deployment default\/manager/ });
  await hub.patch(lease, { spec: { renewTime: '2020-01-01T00:00:00.000000Z' } });
  expect(await hub.get(service('first-master'))).toBeUndefined();

  await hub.patch(operator, { spec: { replicas: 0 } });
  await hub.expect(object, 'is taken over', isManaged);
  expect(await hub.get(service('first-master'))).toBeDefined();
  expect((await hub.get(masters)).metadata.generation).toBe(metadata.generation);
});

test('a member that opts out keeps its Seaweeds, and has no actor for them', async () => {
  const { hub, member } = fleet;
  const onHub = (await hub.list(seaweed('any'))).length;
  await until('each has an actor', async () => (await fleet.actorsOn(replica, 'seaweed')) === onHub + 1);
  await hub.patch(o.remoteSecret('fleet'), { metadata: { labels: { 'troupe.dev/seaweed': null } } });
  const storage = new Subject(fleet, 'storage');
  await storage.approve(await storage.held([o.install('storage', 'far')]));
  await hub.expectGone(o.install('storage', 'far'));
  await until('its actor has stopped', async () => (await fleet.actorsOn(replica, 'seaweed')) === onHub);
  expect(await member.list(seaweed('any'))).toHaveLength(1);
});

test('a hub that is also a member gets only one actor for each Seaweed', async () => {
  const { hub } = fleet;
  await hub.delete(o.addon('storage'));
  await hub.expectGone(o.addon('storage'));
  await hub.put(o.remoteSecret('self', { self: hub.kubeconfig() }, { 'troupe.dev/seaweed': 'true' }));
  await until('it is recognised', () => replica.child.log().includes('this member is the hub'));
  expect(await fleet.actorsOn(replica, 'seaweed')).toBe((await hub.list(seaweed('any'))).length);
});
