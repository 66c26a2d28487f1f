import { describe, expect, test } from 'vitest';
import { Deployments } from '../../src/seaweed/kinds.js';
import { labelsOf } from '../../src/seaweed/labels.js';
import { adminProtectedCondition, workerProblems } from '../../src/seaweed/plan/admin.js';
import { ineffectiveFieldsOf } from '../../src/seaweed/plan/conditions.js';
import { credentialsInput } from '../../src/seaweed/spec/admin-login.js';
import { ineffectiveFieldsIn } from '../../src/seaweed/spec/ineffective.js';
import { validateSpec } from '../../src/seaweed/spec/validate.js';
import { planned, running } from '../support/seaweed-plan.js';
import { containerOf, rendered, scriptOf, seaweedOf, specWith } from '../support/seaweed.js';

const filer = { replicas: 1 };
const credentialsSecret = { name: 'login' };
const sftp = { userStoreSecret: { name: 'users', key: 'users.json' }, hostKeysSecret: { name: 'keys' } };
const namesOf = (children, component) => Object.keys(children).filter((id) => id.includes(`s-${component}`));
const portsOf = (service) => service.fields.ports.map(({ name, port, targetPort }) => `${name} ${port} ${targetPort}`);

describe('the admin', () => {
  const children = rendered({
    admin: {
      ...{ metricsPort: 9327, extraArgs: ['-urlPrefix=/old', '--urlPrefix', 'ui/'] },
      ...{ ingress: { enabled: true, host: 'x.io' }, service: { type: 'NodePort', annotations: { a: 'b' } } },
    },
  });

  test('is one pod behind two Services and an Ingress', () => {
    expect(namesOf(children, 'admin')).toEqual([
      ...['Service s-admin-peer', 'Service s-admin', 'StatefulSet s-admin', 'ServiceMonitor s-admin'],
      'Ingress s-admin-ingress',
    ]);
    expect(children['StatefulSet s-admin'].fields).toEqual({ replicas: 1 });
    expect(Object.keys(children['Service s-admin'].annotations)).toEqual([expect.stringContaining('unready'), 'a']);
    const [{ backend }] = children['Ingress s-admin-ingress'].fields.rules[0].http.paths;
    expect(backend.service).toEqual({ name: 's-admin', port: { number: 23_646 } });
  });

  test('is probed and scraped on its HTTP port, behind its last URL prefix', () => {
    expect(portsOf(children['Service s-admin'])).toEqual([
      'admin-http 23646 23646',
      'admin-grpc 33646 33646',
      'admin-metrics 9327 23646',
    ]);
    expect(children['ServiceMonitor s-admin'].fields.endpoints).toEqual([
      { port: 'admin-metrics', path: '/ui/metrics' },
    ]);
    const { readinessProbe, livenessProbe } = containerOf(children['StatefulSet s-admin']);
    expect([readinessProbe.httpGet.path, livenessProbe.httpGet.path]).toEqual(['/ui/health', '/ui/health']);
  });

  test('keeps its settings in /data if a volume is mounted there', () => {
    const commandOf = (admin) => scriptOf(rendered({ admin })['StatefulSet s-admin']);
    const plain = 'exec weed -logtostderr=true admin -port=23646 -master=s-master-0.s-master-peer.ns:9333';
    expect(commandOf({})).toBe(plain);
    expect(commandOf({ volumeMounts: [{ name: 'v', mountPath: '/data/' }] })).toBe(`${plain} -dataDir=/data`);
  });

  test.each([
    ['NoCredentials', {}],
    ['ExposedWithoutCredentials', { ingress: { enabled: true } }],
    ['ExposedWithoutCredentials', { service: { type: 'LoadBalancer' } }],
    ['ExposedWithoutCredentials', { hostNetwork: true }],
    ['NoCredentials', { env: [{ name: 'WEED_ADMIN_PASSWORD', value: '' }] }],
    ['LoginRequired', { extraArgs: ['-adminPassword=x'] }],
    ['LoginRequired', { credentialsSecret, ingress: { enabled: true } }],
    ['LoginRequired', { env: [{ name: 'WEED_ADMIN_PASSWORD', valueFrom: {} }] }],
  ])('has the reason %s with %j', (reason, admin) => {
    expect(adminProtectedCondition(seaweedOf({ admin }), running({ admin }))).toMatchObject([{ reason }]);
  });

  test.each([
    ['PasswordMissing', undefined],
    ['PasswordMissing', { adminUser: btoa('root') }],
    ['PasswordMissing', { adminPassword: btoa('\r\n') }],
    ['LoginRequired', { adminPassword: btoa('x\n') }],
  ])('has the reason %s when its Secret holds %j', (reason, data) => {
    const spec = { admin: { credentialsSecret } };
    const inputs = { secrets: new Map(data && [['login', data]]), forbidden: [], configs: {} };
    expect(adminProtectedCondition({ ...seaweedOf(spec), inputs }, running(spec))).toMatchObject([{ reason }]);
  });

  test('has a digest of its password that cannot be worked out from the password alone', () => {
    const digestWith = (password, uid) => {
      const secrets = new Map([['login', { adminPassword: btoa(password) }]]);
      return credentialsInput({ inputs: { secrets, uids: new Map([['login', uid]]), forbidden: [] } }, 'login').digest;
    };
    expect(new Set([digestWith('x', 'a'), digestWith('x', 'a'), digestWith('x', 'b'), digestWith('y', 'a')]).size).toBe(
      3,
    );
  });

  test.each([{ credentialsSecret }, { extraArgs: ['-adminPassword=x'] }])(
    'is not called protected while it runs without %j',
    (admin) => {
      const conditions = adminProtectedCondition(seaweedOf({ admin }), running({ admin: {} }));
      expect(conditions).toMatchObject([{ status: 'False', reason: 'CredentialsNotApplied' }]);
    },
  );
});

describe('workers', () => {
  const childrenWith = (worker) => rendered({ admin: {}, worker });

  test('have a Service and probes only with a metrics port', () => {
    const [plain, watched] = [{}, { metricsPort: 9327 }].map(childrenWith);
    expect(namesOf(plain, 'worker')).toEqual(['Deployment s-worker']);
    expect(containerOf(plain['Deployment s-worker']).readinessProbe).toBeUndefined();
    expect(portsOf(watched['Service s-worker'])).toEqual(['worker-metrics 9327 9327']);
    expect(containerOf(watched['Deployment s-worker'])).toMatchObject({
      readinessProbe: { httpGet: { path: '/ready', port: 9327 } },
      livenessProbe: { httpGet: { path: '/health', port: 9327 } },
    });
  });

  test('work in an emptyDir, or share a claim under IDs of their own', () => {
    const [own, shared] = [undefined, 'scratch'].map(
      (existingClaim) => childrenWith({ persistence: { enabled: true, existingClaim } })['Deployment s-worker'],
    );
    expect(own.template.spec.volumes).toEqual([{ name: 'worker-data', emptyDir: {} }]);
    expect(scriptOf(own)).toBe('weed -logtostderr=true worker -admin=s-admin:23646 -workingDir=/data -jobType=all');
    expect(shared.template.spec.volumes[0].persistentVolumeClaim).toEqual({ claimName: 'scratch' });
    expect(scriptOf(shared)).toBe(`${scriptOf(own)} -id=$(POD_NAME)`);
    expect(shared.extras.strategy).toEqual({ type: 'Recreate' });
  });

  test('stop before a volume server is drained, and return once it has gone', () => {
    const [before, after] = [2, 1].map((replicas) => ({ volume: { replicas }, admin: {}, worker: { replicas: 3 } }));
    const pod = { metadata: { name: 's-worker-a', labels: labelsOf('s', 'worker') }, status: { phase: 'Running' } };
    const pods = [pod];
    const observed = running(before, { pods });
    const workers = observed.get({ kind: Deployments, name: 's-worker' });
    const step = (state) => {
      const plan = planned(after, state);
      return [plan.child('s-worker', Deployments).fields.replicas, plan.jobs];
    };
    expect(step(observed)).toEqual([0, []]);
    workers.spec.replicas = 0;
    expect(step(observed)).toEqual([0, []]);
    workers.status = {};
    expect(step(observed)).toEqual([0, []]);
    pods.pop();
    expect(step(observed)).toEqual([0, ['s-volume-1-drain']]);
    expect(step(running(after))).toEqual([3, []]);
  });

  test.each([
    ['a new Seaweed', true, undefined],
    ['a changed spec', true, { observedGeneration: 1 }],
    ['a spec that was refused', true, { observedGeneration: 2, conditions: [{ reason: 'InvalidSpec' }] }],
    ['a spec that already runs', false, { observedGeneration: 2, conditions: [{ reason: 'Ready' }] }],
  ])('are not deployed without an admin, and %s is refused for that: %s', (_, isRefused, status) => {
    expect(namesOf(rendered({ worker: {} }), 'worker')).toEqual([]);
    const problems = workerProblems(seaweedOf({ worker: {} }), { metadata: { generation: 2 }, status });
    expect(problems).toEqual(isRefused ? [expect.stringMatching(/^spec.worker: needs spec.admin/)] : []);
  });

  test('and their admin are counted, and go when the spec drops them', () => {
    const spec = { admin: {}, worker: { replicas: 2 } };
    expect(planned(spec, running(spec)).ready.counts).toMatchObject({
      admin: { replicas: 1, readyReplicas: 1 },
      worker: { replicas: 2, readyReplicas: 2 },
    });
    expect(planned({}, running(spec)).gone.sort()).toEqual([
      'Deployment s-worker',
      'Service s-admin',
      'Service s-admin-peer',
      'StatefulSet s-admin',
    ]);
  });
});

test('an admin, workers or an SFTP gateway that Troupe has never run are named, and stay until their workload is deleted', () => {
  const observed = running({ filer, admin: {}, worker: {}, sftp });
  for (const { live } of observed.owned()) {
    if (/admin|worker|sftp/.test(live.metadata.name)) delete live.metadata.labels['troupe.dev/template'];
  }
  const plan = planned({ filer, sftp: {} }, observed);
  expect(plan.gone).toEqual([]);
  expect(ineffectiveFieldsOf(plan).join()).toMatch(/StatefulSet s-admin .*Deployment s-worker .*Deployment s-sftp /);
  observed.delete({ kind: Deployments, name: 's-sftp' });
  expect(planned({ filer }, observed).gone).toEqual(['Service s-sftp']);
});

test('an SFTP gateway is deployed only with what weed needs to start', () => {
  expect(namesOf(rendered({ filer, sftp: {} }), 'sftp')).toEqual([]);
  expect(namesOf(rendered({ sftp }), 'sftp')).toEqual([]);
  const children = rendered({ filer, sftp });
  expect(portsOf(children['Service s-sftp'])).toEqual(['sftp 2222 2222']);
  expect(containerOf(children['Deployment s-sftp']).readinessProbe.tcpSocket).toEqual({ port: 2222 });
  const byFlags = { extraArgs: ['-userStoreFile=/u -sshPrivateKey /k'] };
  expect(namesOf(rendered({ filer, sftp: byFlags }), 'sftp')).toEqual(['Service s-sftp', 'Deployment s-sftp']);
});

describe('a spec', () => {
  const read = (changes) => validateSpec({ name: 's', namespace: 'ns' }, specWith(changes));

  test.each([
    [/^spec.worker.replicas: /, { admin: {}, worker: { replicas: 'two' } }],
    [/^spec.admin.metricsPort: /, { admin: { metricsPort: 33_646 } }],
    [/^spec.admin.credentialsSecret: /, { admin: { credentialsSecret: { name: '' } } }],
    [/^spec.master.replicas: .*spec.volumeTopology$/, { master: { replicas: 0 } }],
    [/^spec.filer.replicas: .*leave out spec.filer$/, { filer: { replicas: 0 } }],
    [/^spec.volume.requests.storage: .*has no default$/, { volume: { requests: undefined } }],
  ])('is refused with %s', (message, changes) => {
    expect(read(changes).message).toMatch(message);
  });

  test.each([{ garbageThreshold: '1.5' }, { garbageThreshold: '1e-2' }, { defaultReplication: '1' }])(
    'may have %j, as weed takes it',
    (master) => expect(read({ master }).is).toBe('valid'),
  );

  const groups = { a: { replicas: 1, rack: 'r', dataCenter: 'd' } };
  const hostPath = [{ path: '/a' }];
  const withWorker = (worker) => ({ admin: {}, worker });

  test.each([
    [
      'spec.volume.nodeSelector',
      { volume: { nodeSelector: { a: 'b' }, env: [{ name: 'A' }] }, volumeTopology: groups },
    ],
    ['spec.volume.storageClassName', { volume: { hostPath, storageClassName: 'fast' } }],
    ['spec.volumeServerDiskCount', { volume: { hostPath }, volumeServerDiskCount: 2 }],
    ['spec.volume.service', { volume: { hostPath, kind: 'DaemonSet', service: { type: 'NodePort' } } }],
    ['spec.master.persistence.existingClaim', { master: { persistence: { existingClaim: 'c' } } }],
    ['spec.filer.requests.storage', { filer: { ...filer, requests: { storage: '9Gi' } } }],
    ['spec.filer.iam', { filer: { ...filer, iam: false } }],
    ['spec.worker.persistence.storageClassName', withWorker({ persistence: { enabled: true, storageClassName: 'c' } })],
    ['spec.worker.livenessProbe', withWorker({ livenessProbe: { periodSeconds: 5 } })],
    ['spec.worker', { worker: {} }],
    ['spec.sftp', { filer, sftp: {} }],
    ['spec.sftp.ingress', { filer, sftp: { ...sftp, ingress: { enabled: true } } }],
  ])('has %s named when the rest leaves it without effect', (field, changes) => {
    expect(ineffectiveFieldsIn(seaweedOf(changes).spec).map((each) => each.split(' (')[0])).toEqual([field]);
  });

  test("has none of the defaults of the SeaweedFS operator's CRD named", () => {
    const claim = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '4Gi' } }, mountPath: '/data' };
    const { spec } = seaweedOf({
      ...withWorker({ persistence: { ...claim, enabled: true } }),
      filer: { ...filer, iam: true, persistence: { ...claim, enabled: false } },
      volume: { kind: 'StatefulSet' },
      volumeTopology: groups,
    });
    expect(ineffectiveFieldsIn(spec)).toEqual([]);
  });
});
