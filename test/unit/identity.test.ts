import { createPrivateKey, X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { issueWithKey, loadAuthority } from '../../src/actors/identity/certificates.js';
import { planGrants } from '../../src/actors/identity/grants.js';
import { registrationsFor } from '../../src/actors/identity/registrations.js';
import { judgeRequest } from '../../src/actors/identity/requests.js';
import { subjectOf } from '../../src/actors/identity/subjects.js';
import { ECDSA, newAuthority, RSA, signingRequest } from '../support/pki.js';

const agent = { addon: 'metrics', cluster: 'east' };
const GROUP = 'system:open-cluster-management:cluster:east:addon:metrics';
const inCluster = (clusterRoleName) => ({ type: 'CurrentCluster', currentCluster: { clusterRoleName } });
const inNamespace = (namespace, name, kind = 'Role') => ({
  type: 'SingleNamespace',
  singleNamespace: { namespace, roleRef: { apiGroup: '', kind, name } },
});
const kubeClient = (...hubPermissions) => [{ type: 'KubeClient', kubeClient: { hubPermissions } }];
const signer = { signerName: 'example.com/metrics', signingCA: { name: 'ca' } };

describe('hub permissions', () => {
  const bindingsOf = ({ grants }) => grants.filter(({ ref }) => ref.name.startsWith('troupe:'));

  test.each([
    ['push', { kind: 'ServiceAccount', namespace: 'east', name: 'metrics-agent' }],
    ['token', { kind: 'ServiceAccount', namespace: 'east', name: 'metrics-agent' }],
    ['csr', { apiGroup: 'rbac.authorization.k8s.io', kind: 'Group', name: GROUP }],
  ])('with the %s driver a binding names this one agent', (driver, subject) => {
    const plan = planGrants(
      agent,
      kubeClient(inCluster('view'), inNamespace('shared', 'reader')),
      driver,
      'troupe-system',
    );
    expect(bindingsOf(plan).map(({ ref, body }) => [ref.namespace, body.roleRef.name, body.subjects])).toEqual([
      ['east', 'view', [subject]],
      ['shared', 'reader', [subject]],
    ]);
  });

  test('two clusters never share a binding', () => {
    const nameOn = (cluster) =>
      bindingsOf(planGrants({ ...agent, cluster }, kubeClient(inNamespace('shared', 'reader')), 'push', 'own'))[0].ref
        .name;
    expect(nameOn('east')).not.toBe(nameOn('west'));
  });

  test("nothing is bound in Troupe's namespace or a system one, and the other permissions still are", () => {
    const asked = [
      inNamespace('own', 'view', 'ClusterRole'),
      inNamespace('kube-system', 'admin', 'ClusterRole'),
      inNamespace('kube-system', 'extension-apiserver-authentication-reader'),
      { type: 'CurrentCluster' },
    ];
    const plan = planGrants(agent, kubeClient(...asked), 'push', 'own');
    expect(bindingsOf(plan).map(({ body }) => body.roleRef.name)).toEqual([
      'extension-apiserver-authentication-reader',
    ]);
    expect(plan.refusals.map((refusal) => refusal.split(':')[0])).toEqual(
      [0, 1, 3].map((i) => `spec.registration[0].kubeClient.hubPermissions[${i}]`),
    );
  });

  test.each(['', 'a/b', '..', 'Shared'])('"%s" is refused as a namespace before the hub is asked', (namespace) => {
    const plan = planGrants(agent, kubeClient(inNamespace(namespace, 'reader')), 'push', 'own');
    expect([bindingsOf(plan), plan.refusals]).toEqual([[], [expect.stringContaining('name of a namespace')]]);
  });

  test('a custom signer alone gets nothing on the hub', () => {
    expect(planGrants(agent, [{ type: 'CustomSigner', customSigner: signer }], 'push', 'own').grants).toEqual([]);
  });
});

describe('registrations', () => {
  const publish = (status, forms) => registrationsFor(agent, kubeClient(), { status }, forms);
  const { user, groups } = subjectOf(agent);

  test('each API version gets its own form', () => {
    expect(publish({}, { alpha: true })).toEqual([
      { signerName: 'kubernetes.io/kube-apiserver-client', subject: { user, groups } },
    ]);
    expect(publish({}, { beta: true })).toEqual([{ type: 'kubeClient', kubeClient: { subject: { user, groups } } }]);
  });

  test('the driver and subject that an agent on the token driver wrote are kept', () => {
    const written = [{ type: 'kubeClient', kubeClient: { driver: 'token', subject: { user: 'its account' } } }];
    expect(publish({ registrations: written }, { beta: true })).toEqual(written);
  });
});

describe('signing requests', () => {
  const registration = [...kubeClient(), { type: 'CustomSigner', customSigner: signer }];
  const judge = async ({ subject, ...spec } = {}) => {
    const request = await signingRequest({
      ...subjectOf(agent),
      dnsNames: ['metrics.addon.open-cluster-management.io'],
      ...subject,
    });
    const usual = {
      request,
      signerName: 'kubernetes.io/kube-apiserver-client',
      username: 'system:open-cluster-management:east:abc',
      usages: ['client auth'],
    };
    return judgeRequest({ spec: { ...usual, ...spec } }, agent, registration);
  };

  test("the agent's own request matches, for either signer", async () => {
    expect(await judge()).toMatchObject({ is: 'matching', signer: undefined });
    expect(await judge({ signerName: signer.signerName })).toMatchObject({ is: 'matching', signer });
  });

  test.each([
    ['another signer', { signerName: 'example.com/other' }, /does not register/],
    [
      'a cluster whose name only starts alike',
      { username: 'system:open-cluster-management:east-2:abc' },
      /does not come from/,
    ],
    ['a server certificate', { usages: ['server auth'] }, /more than a client/],
    ['another user', { subject: { user: 'admin' } }, /subject/],
    ['one group more', { subject: { groups: [...subjectOf(agent).groups, 'system:masters'] } }, /subject/],
    ['another user from the custom signer', { signerName: signer.signerName, subject: { user: 'admin' } }, /subject/],
    ['another host name', { subject: { dnsNames: ['hub.example.com'] } }, /other names/],
    ['what is no request', { request: 'AAAA' }, /cannot be read/],
  ])('%s is refused', async (_, change, why) => {
    expect(await judge(change)).toEqual({ is: 'refused', why: expect.stringMatching(why) });
  });
});

describe('custom signers', () => {
  const load = (files, labels = { 'troupe.dev/usable': 'true' }) => {
    const data = Object.fromEntries(
      Object.entries(files).map(([key, pem]) => [key, Buffer.from(pem).toString('base64')]),
    );
    return loadAuthority({ get: async (_, ref) => ({ metadata: { ...ref, labels }, data }) }, signer, 'own');
  };

  test.each([
    ['RSA in PKCS #1', RSA, 'pkcs1'],
    ['RSA in PKCS #8', RSA, 'pkcs8'],
    ['ECDSA in SEC 1', ECDSA, 'sec1'],
  ])('an authority with %s signs a client certificate', async (_, algorithm, keyFormat) => {
    const authority = await load(await newAuthority({ algorithm, keyFormat }));
    const issued = await issueWithKey(authority, {
      subject: { user: 'a, O=b', groups: ['#one'], units: ['two'] },
      dnsNames: [],
    });
    const certificate = new X509Certificate(issued.certificate);
    expect(certificate.verify(authority.certificate.publicKey) && certificate.checkIssued(authority.certificate)).toBe(
      true,
    );
    expect(certificate.checkPrivateKey(createPrivateKey(issued.key))).toBe(true);
    expect(certificate.toLegacyObject().subject).toEqual({ CN: 'a, O=b', O: '#one', OU: 'two' });
    expect([certificate.ca, certificate.keyUsage]).toEqual([false, ['1.3.6.1.5.5.7.3.2']]);
  });

  test('an authority that cannot be used is refused with the cause', async () => {
    const [good, other] = [await newAuthority(), await newAuthority()];
    await expect(load(good, {})).rejects.toThrow('labelled troupe.dev/usable=true');
    await expect(load({ ...good, 'tls.key': 'text' })).rejects.toThrow('both as PEM');
    await expect(load({ ...good, 'tls.key': other['tls.key'] })).rejects.toThrow('does not belong');
    await expect(load(await newAuthority({ days: -1 }))).rejects.toThrow('expired');
  });
});
