import { X509Certificate } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import { freePort } from '../../src/cli/dev/processes.js';
import { subjectOf } from '../../src/registration/subjects.js';
import { join, versionIn, work } from '../support/agent-clusters.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { newAuthority, signingRequest } from '../support/pki.js';

const RBAC = 'rbac.authorization.k8s.io';
const fleet = useFleet({ flags: ['--removal-grace', '0s', '--hook-deadline', '15s'] });

const viewing = (...more) => ({
  type: 'KubeClient',
  kubeClient: { hubPermissions: [{ type: 'CurrentCluster', currentCluster: { clusterRoleName: 'maps' } }, ...more] },
});
const elsewhere = (namespace) => ({
  type: 'SingleNamespace',
  singleNamespace: { namespace, roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'maps' } },
});
const signedBy = (name) => ({
  type: 'CustomSigner',
  customSigner: { signerName: 'example.com/agents', signingCA: { name } },
});
const decoded = (secret, key) => Buffer.from(secret.data[key], 'base64').toString();
const mapsRole = o.manifest(`${RBAC}/v1`, 'ClusterRole', 'maps', {
  rules: [{ apiGroups: [''], resources: ['configmaps'], verbs: ['list'] }],
});

const allows = (file, ...args) =>
  fleet.hub.kubectl(['--kubeconfig', file, 'auth', 'can-i', ...args]).then(
    () => true,
    () => false,
  );

beforeAll(() => fleet.hub.put(mapsRole));

describe.concurrent('on a pushed cluster', () => {
  const deliver = (name, registration) =>
    fleet.deliver(name, [o.deployment(`default/${name}`)], { spec: { registration } });
  const kubeconfigSecret = (name) => o.secret(`default/${name}-hub-kubeconfig`);
  const save = (secret) =>
    fleet.lab.write(`${secret.metadata.name}.${secret.metadata.resourceVersion}`, decoded(secret, 'kubeconfig'));

  test('an agent gets a short-lived token with only the rights asked for, and loses it at removal', async () => {
    const { hub, member } = fleet;
    await hub.put(o.namespace('common'));
    const install = await deliver('rights', [viewing(elsewhere('common'))]);
    const secret = await member.expect(kubeconfigSecret('rights'));
    const file = save(secret);
    await until('it may read in its own namespace', () => allows(file, 'list', 'configmaps', '-n', 'rights'));
    await deliver('rights', [viewing(elsewhere('common'), elsewhere('troupe-system'))]);
    await hub.expectCondition(install, 'RegistrationApplied', {
      status: 'False',
      message: /hubPermissions\[2\].*troupe-system/,
    });
    expect(
      await Promise.all(
        ['common', 'default', 'troupe-system'].map((ns) => allows(file, 'list', 'configmaps', '-n', ns)),
      ),
    ).toEqual([true, false, false]);
    const { iat, exp } = JSON.parse(Buffer.from(decoded(secret, 'token').split('.')[1], 'base64url'));
    expect(exp - iat).toBe(3600);

    await hub.delete(o.addon('rights'));
    await hub.expectGone(o.addon('rights'));
    expect(await member.get(kubeconfigSecret('rights'))).toBeUndefined();
    expect(await hub.get(o.manifest('v1', 'ServiceAccount', 'rights/rights-agent'))).toBeUndefined();
    expect(
      await hub.list(o.manifest(`${RBAC}/v1`, 'RoleBinding', 'any'), {
        labelSelector: 'troupe.dev/agent-addon=rights',
      }),
    ).toEqual([]);
    expect(fleet.replicas[0].child.log()).not.toContain(decoded(secret, 'token'));
  });

  test('a permission that leaves the template is taken away, and a binding that is deleted comes back', async () => {
    const { hub } = fleet;
    const bindings = () => hub.list(o.manifest(`${RBAC}/v1`, 'RoleBinding', 'any'), { namespace: 'less' });
    await deliver('less', [viewing()]);
    const first = await until('it is bound', async () => (await bindings())[0]);
    await hub.delete(o.manifest(`${RBAC}/v1`, 'RoleBinding', `less/${first.metadata.name}`));
    await until('it is bound again', async () =>
      (await bindings()).some(({ metadata }) => metadata.uid !== first.metadata.uid),
    );
    await deliver('less', [{ type: 'KubeClient' }]);
    await until('it is unbound', async () => (await bindings()).length === 0);
  });

  test("someone else's ServiceAccount is neither used nor given rights", async () => {
    const { hub, member } = fleet;
    await hub.put(o.namespace('taken'), o.manifest('v1', 'ServiceAccount', 'taken/taken-agent'));
    const install = await deliver('taken', [viewing()]);
    await hub.expectCondition(install, 'RegistrationApplied', { status: 'False', message: /Troupe did not make it/ });
    await hub.expectCondition(install, 'ManifestApplied', { status: 'False', message: /Troupe did not make it/ });
    expect(await member.get(kubeconfigSecret('taken'))).toBeUndefined();
    expect(await hub.list(o.manifest(`${RBAC}/v1`, 'RoleBinding', 'any'), { namespace: 'taken' })).toEqual([]);
  });

  test('a custom signer issues a certificate only once its Secret is labelled usable', async () => {
    const { hub, member } = fleet;
    const files = await newAuthority();
    const certificateSecret = o.secret('default/signed-example.com-agents-client-cert');
    await hub.put(o.secret('troupe-system/signed', files));
    const install = await deliver('signed', [signedBy('signed')]);
    await hub.expectCondition(install, 'ManifestApplied', { status: 'False', message: /troupe.dev\/usable=true/ });
    expect(await member.get(certificateSecret)).toBeUndefined();
    await hub.put(o.secret('troupe-system/signed', files, { labels: { 'troupe.dev/usable': 'true' } }));
    const certificate = new X509Certificate(decoded(await member.expect(certificateSecret), 'tls.crt'));
    expect(certificate.verify(new X509Certificate(files['tls.crt']).publicKey)).toBe(true);
    expect(certificate.toLegacyObject().subject.CN).toBe(subjectOf({ addon: 'signed', cluster: 'signed' }).user);
  });
});

describe("when Troupe knows only the hub's in-cluster address", () => {
  const inPod = useFleet({ replicas: 0 });

  async function start(...flags) {
    const { lab, hub } = inPod;
    const command = ['run', '--kubeconfig', hub.file, '--listen', `127.0.0.1:${await freePort()}`, ...flags];
    const child = lab.processes.start('pod', [...lab.troupe, ...command], { KUBERNETES_SERVICE_HOST: '127.0.0.1' });
    await hub.put(o.binding('global'));
    return child;
  }

  test('only an agent on the hub gets it, and the others wait for --hub-url and say so', async () => {
    const { hub, member } = inPod;
    const secret = o.secret('open-cluster-management-agent-addon/caller-hub-kubeconfig');
    const replica = await start();
    await hub.expect(o.namespace('troupe-system'));
    await inPod.register('caller', ['far']);
    await inPod.register('caller', ['near'], hub);
    await inPod.publish('caller', [o.marker('caller')], { spec: { registration: [{ type: 'KubeClient' }] } });

    await inPod.available('caller', ['near']);
    await hub.expect(secret);
    const far = o.install('caller', 'far');
    const message = /in-cluster address https:\/\/127.0.0.1:\d+: set --hub-url \(flags.hub-url/;
    await hub.expectCondition(far, 'ManifestApplied', { status: 'False', message });
    expect(condition(await hub.get(far), 'Available')?.status).not.toBe('True');
    expect(await member.get(secret)).toBeUndefined();

    await replica.stop('SIGTERM');
    await start('--hub-url', 'https://hub.example');
    await inPod.available('caller', ['far']);
    expect(decoded(await member.get(secret), 'kubeconfig')).toContain('https://hub.example');
  });
});

describe.concurrent("on a cluster with OCM's agent", () => {
  const work = (name, suffix) =>
    o.manifest('work.open-cluster-management.io/v1', 'ManifestWork', `${name}/addon-${name}-${suffix}`);

  async function deliver(name, manifests, registration) {
    const { hub } = fleet;
    await hub.put(
      o.namespace(name),
      o.managedCluster(name, { labels: { group: name } }),
      o.placement(name, o.selecting({ group: name })),
    );
    await fleet.publish(name, manifests, { spec: { registration } });
    await hub.expect(work(name, 'deploy-0'));
    return o.install(name, name);
  }

  async function ask(
    name,
    { cluster, requester = cluster, signerName = 'kubernetes.io/kube-apiserver-client', subject },
  ) {
    const request = o.manifest('certificates.k8s.io/v1', 'CertificateSigningRequest', name, {
      labels: { 'open-cluster-management.io/addon-name': cluster, 'open-cluster-management.io/cluster-name': cluster },
      spec: {
        signerName,
        usages: ['client auth'],
        request: await signingRequest({ ...subjectOf({ addon: cluster, cluster }), ...subject }),
      },
    });
    await fleet.hub.kubectl(
      [
        '--as',
        `system:open-cluster-management:${requester}:agent`,
        '--as-group',
        'system:masters',
        'create',
        '-f',
        '-',
      ],
      JSON.stringify(request),
    );
    return request;
  }

  test('registrations are published, and only matching requests are approved or signed', async () => {
    const { hub } = fleet;
    const files = await newAuthority();
    await hub.put(o.secret('troupe-system/csr', files, { labels: { 'troupe.dev/usable': 'true' } }));
    const install = await deliver('csr', [o.deployment('agents/csr')], [viewing(), signedBy('csr')]);
    const { status } = await hub.get(install);
    expect([status.namespace, status.registrations.map(({ type }) => type)]).toEqual([
      'agents',
      ['kubeClient', 'customSigner'],
    ]);

    const wrong = [
      await ask('stranger', { cluster: 'csr', requester: 'csr-2' }),
      await ask('greedy', { cluster: 'csr', signerName: 'example.com/agents', subject: { user: 'admin' } }),
    ];
    await hub.expectCondition(await ask('client', { cluster: 'csr' }), 'Approved');
    const signed = await hub.expect(
      await ask('custom', { cluster: 'csr', signerName: 'example.com/agents' }),
      'is signed',
      (live) => live.status?.certificate,
    );
    expect(
      new X509Certificate(Buffer.from(signed.status.certificate, 'base64')).verify(
        new X509Certificate(files['tls.crt']).publicKey,
      ),
    ).toBe(true);
    for (const request of wrong) {
      await hub.expectEvent(request, /^NotApproved/);
      expect((await hub.get(request)).status).toEqual({});
    }

    const [own, all] = subjectOf({ addon: 'csr', cluster: 'csr' }).groups;
    const asMemberOf = (group) =>
      allows(hub.file, '--as', 'agent', '--as-group', group, 'list', 'configmaps', '-n', 'csr');
    expect([await asMemberOf(own), await asMemberOf(all)]).toEqual([true, false]);
  });

  test('the token driver gets an account, and a subject that the agent writes gains nothing', async () => {
    const { hub } = fleet;
    const install = await deliver('token', [o.marker('token')], [viewing()]);
    await hub.patch(
      install,
      {
        status: {
          registrations: [{ type: 'kubeClient', kubeClient: { driver: 'token', subject: { user: 'intruder' } } }],
        },
      },
      '/status',
    );
    const { message } = await hub.expectCondition(install, 'TokenInfrastructureReady');
    expect(message).toContain(
      `(UID: ${(await hub.get(o.manifest('v1', 'ServiceAccount', 'token/token-agent'))).metadata.uid})`,
    );
    const may = (user, ...args) => allows(hub.file, '--as', user, ...args, '-n', 'token');
    await until('the account has its rights', () =>
      may('system:serviceaccount:token:token-agent', 'list', 'configmaps'),
    );
    expect(await may('intruder', 'list', 'configmaps')).toBe(false);
    expect(
      await may(
        'agent',
        '--as-group',
        'system:open-cluster-management:token',
        'create',
        'serviceaccounts/token-agent',
        '--subresource',
        'token',
      ),
    ).toBe(true);
  });

  test('deleting an add-on from many such clusters is held, and takes their works once approved', async () => {
    const { hub } = fleet;
    const names = Array.from({ length: 11 }, (_, i) => `many-${i}`);
    const works = () => hub.list(work('many', 'any'), { labelSelector: 'open-cluster-management.io/addon-name=many' });
    for (const name of names) await hub.put(o.namespace(name), o.managedCluster(name, { labels: { group: 'many' } }));
    await hub.put(o.placement('many', o.selecting({ group: 'many' })));
    await fleet.publish('many', [o.marker('many')]);
    await until('each has its work', async () => (await works()).length === names.length);
    await hub.delete(o.addon('many'));
    const idOf = ({ metadata }) => metadata.annotations?.['troupe.dev/held-removal'];
    const held = await hub.expect(o.addon('many'), 'is held', idOf);
    expect(await works()).toHaveLength(names.length);
    await hub.patch(held, { metadata: { annotations: { 'troupe.dev/approve-removal': idOf(held) } } });
    await hub.expectGone(held);
    expect(await works()).toEqual([]);
  });

  const hook = o.manifest('batch/v1', 'Job', 'default/farewell', {
    annotations: { [`${o.ADDON}/addon-pre-delete`]: '' },
    spec: {},
  });

  async function startRemoval(name) {
    const install = await deliver(name, [o.marker(name), hook]);
    await fleet.hub.expect(o.addon(name), 'waits for the hook', ({ metadata }) => metadata.finalizers?.length);
    await fleet.hub.delete(o.addon(name));
    return install;
  }

  test('a hook is run again until it succeeds, and only then do the works go', async () => {
    const { hub } = fleet;
    const report = (name) => {
      const values = [{ name, fieldValue: { type: 'String', string: 'True' } }];
      return hub.patch(
        work('hook', 'pre-delete'),
        {
          status: {
            resourceStatus: {
              manifests: [
                { resourceMeta: { resource: 'jobs', ordinal: 0 }, conditions: [], statusFeedback: { values } },
              ],
            },
          },
        },
        '/status',
      );
    };
    await startRemoval('hook');
    const first = await hub.expect(work('hook', 'pre-delete'));
    expect(first.spec.workload.manifests.map(({ kind }) => kind)).toEqual(['Job']);
    await report('JobFailed');
    await hub.expect(
      work('hook', 'pre-delete'),
      'is made again',
      ({ metadata }) => metadata.uid !== first.metadata.uid,
    );
    expect((await hub.get(work('hook', 'deploy-0'))).spec.workload.manifests.map(({ kind }) => kind)).toEqual([
      'ConfigMap',
    ]);
    await report('JobComplete');
    await hub.expectGone(o.addon('hook'));
    expect(await hub.list(work('hook', 'any'), { namespace: 'hook' })).toEqual([]);
  });

  test('a hook that never finishes holds the removal until its deadline, and is recorded', async () => {
    const install = await startRemoval('late');
    await fleet.hub.expectCondition(install, 'Removing', { reason: 'RunningHooks' });
    await fleet.hub.expectGone(install);
    await fleet.hub.expectEvent(o.addon('late'), /^LeftBehind: .*deadline/);
  });
});

describe.concurrent("another add-on's identity", () => {
  const binding = (kind, name, namespace) => [
    {
      type: 'KubeClient',
      kubeClient: {
        hubPermissions: [
          { type: 'SingleNamespace', singleNamespace: { namespace, roleRef: { apiGroup: RBAC, kind, name } } },
        ],
      },
    },
  ];
  const role = (name, rule, labels) =>
    o.manifest(`${RBAC}/v1`, 'ClusterRole', name, { labels, rules: [{ apiGroups: [''], ...rule }] });
  const deliver = (name, registration, options) =>
    fleet.deliver(name, [o.marker(name)], { spec: { registration }, ...options });
  const rolesOf = async (addon) =>
    (
      await fleet.hub.list(o.manifest(`${RBAC}/v1`, 'RoleBinding', 'any'), {
        labelSelector: `troupe.dev/agent-addon=${addon}`,
      })
    ).map(({ roleRef }) => roleRef.name);
  const refused = (install, message) =>
    fleet.hub.expectCondition(install, 'RegistrationApplied', { status: 'False', message });

  test('a role that gives tokens is bound only once an administrator has labelled it', async () => {
    const minter = (labels) => role('minter', { resources: ['*/token'], verbs: ['create'] }, labels);
    await fleet.hub.put(minter());
    const install = await deliver('minting', binding('ClusterRole', 'minter', 'minting'));
    await refused(install, /hubPermissions\[0\]: the ClusterRole minter may create serviceaccounts\/token/);
    expect(await rolesOf('minting')).toEqual([]);
    await fleet.hub.put(minter({ 'troupe.dev/usable': 'true' }));
    await fleet.hub.expectCondition(install, 'RegistrationApplied');
    expect(await rolesOf('minting')).toEqual(['minter']);
  });

  test("a certificate is not issued in another agent's name", async () => {
    const labels = { 'troupe.dev/usable': 'true' };
    await fleet.hub.put(o.secret('troupe-system/posing', await newAuthority(), { labels }));
    const { customSigner } = signedBy('posing');
    const subject = { user: subjectOf({ addon: 'other', cluster: 'posing' }).user };
    const install = await deliver('posing', [{ type: 'CustomSigner', customSigner: { ...customSigner, subject } }]);
    await refused(install, /registration\[0\].customSigner: its subject names .*addon:other/);
    const secret = o.secret('open-cluster-management-agent-addon/posing-example.com-agents-client-cert');
    expect(await fleet.member.get(secret)).toBeUndefined();
  });

  test('an add-on whose Secret would have the name of that of another gets neither it nor its place', async () => {
    const { hub, member } = fleet;
    await hub.put(o.secret('troupe-system/alike', await newAuthority(), { labels: { 'troupe.dev/usable': 'true' } }));
    const signer = (signerName) => [
      { type: 'CustomSigner', customSigner: { signerName, signingCA: { name: 'alike' } } },
    ];
    await deliver('alike-b', signer('c.io/d'));
    const secret = await member.expect(o.secret('open-cluster-management-agent-addon/alike-b-c.io-d-client-cert'));
    await fleet.publish('alike', [o.marker('alike')], {
      spec: { registration: signer('b-c.io/d') },
      placements: ['alike-b'],
    });
    const fields = { status: 'False', message: /belongs to the add-on alike-b/ };
    await hub.expectCondition(o.install('alike', 'alike-b'), 'ManifestApplied', fields);
    expect((await member.get(secret)).data).toEqual(secret.data);
    expect(await member.get(o.markerOn('alike', 'alike-b'))).toBeUndefined();
  });

  test('a token Role is refused, and a binding to it that was made before goes while the add-on is paused', async () => {
    const { hub } = fleet;
    await join(hub, 'owner', ['owner']);
    await fleet.publish('owner', [o.marker('owner')], { spec: { registration: [viewing()] } });
    await hub.expectCondition(o.install('owner', 'owner'), 'RegistrationApplied');
    const registrations = [{ type: 'kubeClient', kubeClient: { driver: 'token' } }];
    await hub.patch(o.install('owner', 'owner'), { status: { registrations } }, '/status');
    await hub.expect(o.manifest(`${RBAC}/v1`, 'RoleBinding', 'owner/owner-token-role'));
    const request = ['create', 'serviceaccounts/owner-agent', '--subresource', 'token', '-n', 'owner'];
    const getsToken = () => allows(hub.file, '--as', 'system:serviceaccount:thief:thief-agent', ...request);

    // Without an install, the binding would go as a stray.
    await join(hub, 'thief', ['thief']);
    const install = o.install('thief', 'thief');
    await hub.put(install);
    const labels = { 'troupe.dev/agent-addon': 'thief', 'troupe.dev/agent-cluster': 'thief' };
    const stored = await hub.put(
      o.manifest(`${RBAC}/v1`, 'RoleBinding', 'owner/troupe:thief:thief:0123abcd', {
        labels: { ...labels, 'app.kubernetes.io/managed-by': 'troupe' },
        roleRef: { apiGroup: RBAC, kind: 'Role', name: 'owner-token-role' },
        subjects: [{ kind: 'ServiceAccount', namespace: 'thief', name: 'thief-agent' }],
      }),
    );
    await until('the stored binding gives the token', getsToken);
    const registration = binding('Role', 'owner-token-role', 'owner');
    const annotations = { 'troupe.dev/paused': 'true' };
    await fleet.publish('thief', [o.marker('thief')], { spec: { registration }, annotations });
    await until('the token is out of reach', async () => !(await getsToken()));
    await hub.expectEvent(stored, /BindingRemoved.*owner-token-role/);
    await hub.patch(o.addon('thief'), { metadata: { annotations: { 'troupe.dev/paused': null } } });
    await refused(install, /hubPermissions\[0\]: the Role owner-token-role gives the tokens/);
    expect([await rolesOf('thief'), (await rolesOf('owner')).sort()]).toEqual([[], ['maps', 'owner-token-role']]);
  });
});

test('a restart keeps a fresh token, and renews one that is due even while the add-on is paused', async () => {
  const { hub, member } = fleet;
  const secrets = {};
  for (const name of ['fresh', 'due']) {
    const install = await fleet.deliver(name, [o.marker(name)], { spec: { registration: [viewing()] } });
    await hub.expect(install, 'is available', (live) => condition(live, 'Available')?.status === 'True');
    secrets[name] = await member.get(o.secret(`open-cluster-management-agent-addon/${name}-hub-kubeconfig`));
  }
  await fleet.replicas[0].child.stop('SIGTERM');
  await hub.patch(o.addon('due'), { metadata: { annotations: { 'troupe.dev/paused': 'true' } } });
  const note = JSON.parse(secrets.due.metadata.annotations['troupe.dev/credential']);
  await member.patch(secrets.due, {
    metadata: { annotations: { 'troupe.dev/credential': JSON.stringify({ ...note, renewAt: 0 }) } },
  });
  fleet.replicas[0] = await fleet.startReplica('again');

  await member.expect(secrets.due, 'is renewed', ({ data }) => data.token !== secrets.due.data.token);
  await fleet.publish('fresh', [o.marker('fresh', '2')], { spec: { registration: [viewing()] } });
  await member.expect(o.markerOn('fresh', 'fresh'), 'is updated', ({ data }) => data.version === '2');
  expect((await member.get(secrets.fresh)).metadata.resourceVersion).toBe(secrets.fresh.metadata.resourceVersion);
});

describe.concurrent('after a restart with an account that may give only some roles', () => {
  const clusterRole = (name, ...rules) => o.manifest(`${RBAC}/v1`, 'ClusterRole', name, { rules });
  const asking = (clusterRoleName) => ({
    registration: [
      {
        type: 'KubeClient',
        kubeClient: { hubPermissions: [{ type: 'CurrentCluster', currentCluster: { clusterRoleName } }] },
      },
    ],
  });
  const listOf = (addon, apiVersion, kind, namespace) =>
    fleet.hub.list({ apiVersion, kind }, { namespace, labelSelector: `troupe.dev/agent-addon=${addon}` });
  const rolesOf = async (addon) =>
    (await listOf(addon, `${RBAC}/v1`, 'RoleBinding')).map(({ roleRef }) => roleRef.name);
  const objectsOf = async (addon, cluster) => [
    ...(await listOf(addon, 'v1', 'ServiceAccount', cluster)),
    ...(await listOf(addon, `${RBAC}/v1`, 'Role', cluster)),
    ...(await listOf(addon, `${RBAC}/v1`, 'RoleBinding', cluster)),
  ];
  const cleared = (addon, cluster) =>
    until(`${addon} has nothing for ${cluster}`, async () => (await objectsOf(addon, cluster)).length === 0, 40_000);
  let before;

  /** With the token driver, an agent has an account, a Role and two bindings. */
  async function install(addon, clusters, placements = []) {
    const status = { registrations: [{ type: 'kubeClient', kubeClient: { driver: 'token' } }] };
    await fleet.publish(addon, [o.marker(addon)], { spec: asking('maps'), placements });
    for (const cluster of clusters) {
      await fleet.hub.put(o.install(addon, cluster));
      await fleet.hub.expectCondition(o.install(addon, cluster), 'RegistrationApplied');
      await fleet.hub.patch(o.install(addon, cluster), { status }, '/status');
      await fleet.hub.expectCondition(o.install(addon, cluster), 'TokenInfrastructureReady');
    }
  }

  async function destroy(object) {
    await fleet.hub.patch(object, { metadata: { finalizers: null } });
    await fleet.hub.delete(object);
  }

  beforeAll(async () => {
    const { hub, lab } = fleet;
    const ocm = ['addon', 'cluster', 'work'].map((group) => `${group}.open-cluster-management.io`);
    const builtIn = ['apiextensions', 'coordination', 'certificates', 'authentication', 'authorization'];
    const apiGroups = ['', 'troupe.dev', 'auth.troupe.dev', ...ocm, ...builtIn.map((group) => `${group}.k8s.io`)];
    const account = await hub.put(o.manifest('v1', 'ServiceAccount', 'default/limited'));
    await hub.put(
      clusterRole(
        'limited',
        { apiGroups, resources: ['*'], verbs: ['*'] },
        { apiGroups: [RBAC], resources: ['*'], verbs: ['get', 'list', 'watch', 'create', 'patch', 'delete'] },
      ),
      o.manifest(`${RBAC}/v1`, 'ClusterRoleBinding', 'limited', {
        roleRef: { apiGroup: RBAC, kind: 'ClusterRole', name: 'limited' },
        subjects: [{ kind: 'ServiceAccount', namespace: 'default', name: 'limited' }],
      }),
      clusterRole('pods', { apiGroups: [''], resources: ['pods'], verbs: ['list'] }),
      clusterRole('jobs', { apiGroups: ['batch'], resources: ['jobs'], verbs: ['list'] }),
    );
    await Promise.all([join(hub, 'left', ['left']), join(hub, 'right', ['right'])]);
    await Promise.all([
      install('last', ['left']),
      install('both', ['left', 'right']),
      install('deleted', ['left']),
      install('deselected', ['left'], ['left']),
    ]);
    before = await objectsOf('both', 'right');

    await fleet.replicas[0].child.stop('SIGTERM');
    for (const addon of ['last', 'both', 'deleted', 'deselected']) await destroy(o.install(addon, 'left'));
    await destroy(o.addon('deleted'));
    await hub.put(o.placement('left', o.selecting({ group: 'none' })));
    const { token } = await hub.api.requestToken(account.metadata, 3600);
    const file = lab.write('limited.kubeconfig', hub.kubeconfig({ user: { token } }));
    await lab.ready(await lab.startReplica('limited', { file }, []));
  });

  test.for([
    ['the last install', 'last'],
    ['an install that is no longer selected', 'deselected'],
    ['an install that went with its add-on', 'deleted'],
  ])('the hub objects of %s go, though Troupe was down', ([, addon]) => cleared(addon, 'left'));

  test('the hub objects of one of two installs go, and those of the other are not written', async () => {
    await cleared('both', 'left');
    expect(await objectsOf('both', 'right')).toEqual(before);
  });

  test.for([
    ['pushed', (name) => fleet.register(name, [name])],
    ['pulled', (name) => join(fleet.hub, name, [name])],
  ])(
    'a %s agent keeps its old role while the new one is refused, and loses it to one that is given',
    async ([name, add]) => {
      const ask = async (role, fields) => {
        await fleet.publish(name, [o.marker(name, role)], { spec: asking(role) });
        await fleet.hub.expectCondition(o.install(name, name), 'RegistrationApplied', fields);
      };
      await add(name);
      const running = async () =>
        name === 'pushed'
          ? (await fleet.member.get(o.markerOn(name, name)))?.data.version
          : versionIn(await fleet.hub.get(work(name, name)));
      await ask('maps');
      await until('it runs', async () => (await running()) === 'maps');
      await ask('jobs', { status: 'False', message: /forbidden/ });
      await fleet.hub.expect(o.addon(name), 'counts a failure', ({ status }) =>
        / 1 failed/.test(condition(status.installProgressions[0], 'Progressing').message),
      );
      expect([await rolesOf(name), await running()]).toEqual([['maps'], 'maps']);
      await ask('pods');
      expect(await rolesOf(name)).toEqual(['pods']);
    },
  );
});
