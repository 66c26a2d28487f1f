import { createPrivateKey, X509Certificate } from 'node:crypto';
import { describe, expect, test } from 'vitest';
import { Approver } from '../../src/registration/approver.js';
import { issueWithKey, loadAuthority } from '../../src/registration/certificates.js';
import { credentialsOf } from '../../src/registration/credentials.js';
import { planGrants } from '../../src/registration/grants.js';
import { registrationsFor } from '../../src/registration/registrations.js';
import { decideApproval } from '../../src/registration/requests.js';
import { validateRole } from '../../src/registration/roles.js';
import { subjectOf } from '../../src/registration/subjects.js';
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

describe("another add-on's identity", () => {
  const refusalsOf = (registration) => planGrants(agent, registration, 'push', 'own').refusals;
  const role = (resource, verb, { group = '', names, labels } = {}) => ({
    metadata: { labels },
    rules: [{ apiGroups: [group], resources: [resource], verbs: [verb], resourceNames: names }],
  });
  const usable = { 'troupe.dev/usable': 'true' };

  test.each(['other-token-role', 'metrics-token-role'])('the Role %s is bound in no namespace', (name) => {
    const plan = planGrants(agent, kubeClient(inNamespace('east', name), inNamespace('west', name)), 'push', 'own');
    expect(plan.grants.map(({ kind }) => kind)).toEqual(['ServiceAccount']);
    expect(plan.refusals).toEqual(Array(2).fill(expect.stringContaining('gives the tokens')));
  });

  test.each([
    ['serviceaccounts/token', 'create'],
    ['serviceaccounts/token', 'create', { names: ['other-agent'] }],
    ['*/token', '*'],
    ['*', 'create', { group: '*' }],
    ['serviceaccounts', 'impersonate'],
    ['roles', 'bind', { group: 'rbac.authorization.k8s.io' }],
    ['manifestworks', 'update', { group: 'work.open-cluster-management.io' }],
  ])('a role with %s and %s needs the label', (resource, verb, more = {}) => {
    expect(validateRole(role(resource, verb, more))).toContain('label it troupe.dev/usable=true');
    expect(validateRole(role(resource, verb, { ...more, labels: usable }))).toBeUndefined();
  });

  test.each([
    ['configmaps', '*'],
    ['pods', 'create'],
    ['secrets', 'create'],
    ['serviceaccounts', 'get'],
    ['serviceaccounts/token', 'create', { names: ['mine'] }],
    ['serviceaccounts/token', 'create', { group: 'example.com' }],
    ['managedclusteraddons/status', 'patch', { group: 'addon.open-cluster-management.io' }],
  ])('a role with %s and %s needs no label', (resource, verb, more = {}) => {
    expect(validateRole(role(resource, verb, more))).toBeUndefined();
  });

  test.each([
    { 'app.kubernetes.io/managed-by': 'troupe' },
    { 'addon.open-cluster-management.io/token-infrastructure': 'true' },
    { 'troupe.dev/addon': 'metrics' },
  ])('the label does not help a role that is labelled %j', (labels) => {
    expect(validateRole(role('serviceaccounts/token', 'create', { labels: { ...labels, ...usable } }))).toMatch(/made/);
  });

  test('no two agents share the name of an object, however their own names run together', () => {
    const names = ['a', 'a-b', 'b', 'b-c', 'c', 'a-agent', 'a-token-role', 'a.b'];
    const refs = names
      .flatMap((addon) => names.map((cluster) => ({ addon, cluster: cluster.replace('.', '0') })))
      .flatMap((each) => planGrants(each, kubeClient(inNamespace('shared', 'reader')), 'token', 'own').grants)
      .map(({ kind, ref }) => `${kind} ${ref.namespace}/${ref.name}`);
    expect(new Set(refs).size).toBe(4 * names.length ** 2);
  });

  const signedAs = (subject) => [{ type: 'CustomSigner', customSigner: { ...signer, subject } }];

  test.each([
    { user: subjectOf({ ...agent, addon: 'metrics-2' }).user },
    { user: subjectOf({ ...agent, cluster: 'west' }).user },
    { user: 'system:serviceaccount:east:other-agent' },
    { groups: ['system:open-cluster-management:addon:other'] },
    { groups: ['system:masters'] },
    { groups: ['open-cluster-management:west'] },
  ])('the subject %j is refused, and no certificate is issued for it', async (subject) => {
    expect(refusalsOf(signedAs(subject))).toEqual([expect.stringContaining('is reserved')]);
    await expect(credentialsOf(agent, signedAs(subject), 'agents')[0].resolve({})).rejects.toThrow('is reserved');
  });

  test.each([
    subjectOf(agent),
    { user: 'user1', groups: ['g1'] },
    { user: 'open-cluster-management:metrics:proxy', groups: ['open-cluster-management:metrics'] },
  ])("the subject %j is the agent's to have", (subject) => {
    expect(refusalsOf(signedAs(subject))).toEqual([]);
  });
});

describe('limits on registrations', () => {
  const signing = (more) => ({ type: 'CustomSigner', customSigner: { ...signer, ...more } });
  const times = (count, make) => Array.from({ length: count }, (_, i) => make(`n${i}`));
  const refusalsOf = (registration) => planGrants(agent, registration, 'push', 'own').refusals;

  test.each([
    ['registrations', 16, (n) => times(n, (name) => signing({ signerName: `example.com/${name}` }))],
    ['hubPermissions', 64, (n) => [...kubeClient(inCluster('a')), ...kubeClient(...times(n - 1, inCluster))]],
    ["characters in a role's name", 253, (n) => kubeClient(inCluster('r'.repeat(n)))],
    ["characters in a CA's name", 253, (n) => [signing({ signingCA: { name: 'c'.repeat(n) } })]],
    ['names in a subject', 32, (n) => [signing({ subject: { groups: times(n, String) } })]],
    ["characters in a subject's name", 512, (n) => [signing({ subject: { user: 'u'.repeat(n) } })]],
  ])('the limit on %s is %d', (_, limit, make) => {
    expect(refusalsOf(make(limit))).toEqual([]);
    expect(refusalsOf(make(limit + 1))).toEqual([expect.stringContaining(`limit of ${limit}`)]);
  });

  test.each([
    [kubeClient(inCluster('../x')), 'cannot be the name of a role'],
    [kubeClient(inNamespace('shared', 'x', 'role')), 'must be a Role or a ClusterRole'],
    [[{ type: 'CustomSigner' }], 'settings are missing'],
    [[signing({ signerName: 'kubernetes.io/kube-apiserver-client' })], 'cannot be named kubernetes.io'],
    [[signing({ signingCA: { name: '..' } })], 'name of a Secret'],
    [[signing({ signingCA: { name: 'ca', namespace: 'a/b' } })], 'name of a namespace'],
    [[signing({ signerName: 'a.io/b-c' }), signing({ signerName: 'a.io-b/c' })], 'has the same Secret'],
  ])('%j is refused', (registration, why) => {
    expect(refusalsOf(registration)).toEqual([expect.stringContaining(why)]);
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
  const decide = async ({ subject, ...spec } = {}) => {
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
    return decideApproval({ spec: { ...usual, ...spec } }, agent, registration);
  };

  test("the agent's own request matches, for either signer", async () => {
    expect(await decide()).toMatchObject({ is: 'approved', signer: undefined });
    expect(await decide({ signerName: signer.signerName })).toMatchObject({ is: 'approved', signer });
  });

  test.each([
    ['another signer', { signerName: 'example.com/other' }, /does not register/],
    [
      'a cluster whose name only starts alike',
      { username: 'system:open-cluster-management:east-2:abc' },
      /does not come from/,
    ],
    ['a request of more than 16 KiB', { request: btoa('A'.repeat(16 * 1024 + 1)) }, /limit of 16 KiB/],
    ['a server certificate', { usages: ['server auth'] }, /more than a client/],
    ['another user', { subject: { user: 'admin' } }, /subject/],
    ['one group more', { subject: { groups: [...subjectOf(agent).groups, 'system:masters'] } }, /subject/],
    ['another user from the custom signer', { signerName: signer.signerName, subject: { user: 'admin' } }, /subject/],
    ['another host name', { subject: { dnsNames: ['hub.example.com'] } }, /other names/],
    ['what is no request', { request: 'AAAA' }, /cannot be read/],
  ])('%s is refused', async (_, change, why) => {
    expect(await decide(change)).toEqual({ is: 'refused', why: expect.stringMatching(why) });
  });

  const requestOf = async (of, username) => ({
    request: await signingRequest(subjectOf(of)),
    signerName: 'kubernetes.io/kube-apiserver-client',
    username,
  });

  test("an add-on's agent does not pass for the agent of a cluster named cluster", async () => {
    const victim = { addon: 'other', cluster: 'cluster' };
    const spec = await requestOf(victim, subjectOf(agent).user);
    expect(await decideApproval({ spec }, victim, registration)).toEqual({
      is: 'refused',
      why: expect.stringContaining('does not come from'),
    });
  });

  test("an agent's newest 32 requests are handled, and those of others do not count", async () => {
    const own = await requestOf(agent, 'system:open-cluster-management:east:abc');
    const requests = Array.from({ length: 40 }, (_, i) => ({
      metadata: {
        name: `r${i}`,
        resourceVersion: '1',
        creationTimestamp: new Date(i * 1000).toISOString(),
        labels: { 'open-cluster-management.io/cluster-name': 'east' },
      },
      spec: i < 33 ? own : { ...own, username: 'stranger' },
    }));
    const [approved, warned] = [[], []];
    const api = {
      watch(_, __, emit) {
        emit({ is: 'listing' });
        for (const object of requests) emit({ is: 'put', object });
        emit({ is: 'listed', version: '1' });
      },
      putSubresource: async (_, { metadata }) => approved.push(metadata.name),
    };
    const warnings = { give: async ({ object, message }) => warned.push([object.metadata.name, message]) };
    const options = { addon: 'metrics', api, warnings, signal: new AbortController().signal, onChange() {} };
    await new Approver(options).approveAndSign(agent, registration);
    expect([approved.length, warned[0]]).toEqual([32, ['r0', expect.stringContaining('limit of 32')]]);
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
    expect(certificate.subject.split('\n').sort()).toEqual(['CN=a\\, O=b', 'O=\\#one', 'OU=two']);
    expect([certificate.ca, certificate.keyUsage]).toEqual([false, ['1.3.6.1.5.5.7.3.2']]);
  });

  test('an authority that cannot be used is refused with the cause', async () => {
    const [good, other] = [await newAuthority(), await newAuthority()];
    await expect(load(good, {})).rejects.toThrow('labelled troupe.dev/usable=true');
    await expect(load({ ...good, 'tls.key': 'text' })).rejects.toThrow('both as PEM');
    await expect(load({ ...good, 'tls.key': other['tls.key'] })).rejects.toThrow('does not belong');
    await expect(load(await newAuthority({ days: -1 }))).rejects.toThrow('expired');
  });

  test('a file of more than 64 KiB, or a key of more than 8192 bits, is refused', async () => {
    const good = await newAuthority();
    for (const file of ['tls.crt', 'tls.key']) {
      await load({ ...good, [file]: good[file].padEnd(64 * 1024, '\n') });
      await expect(load({ ...good, [file]: good[file].padEnd(64 * 1024 + 1, '\n') })).rejects.toThrow(
        `${file} that is larger than the limit of 64 KiB`,
      );
    }
    // Making a real key of this size takes too long, and its size is all that is looked at.
    const jwk = createPrivateKey((await newAuthority({ algorithm: RSA }))['tls.key']).export({ format: 'jwk' });
    const key = createPrivateKey({ format: 'jwk', key: { ...jwk, n: Buffer.alloc(1025, 255).toString('base64url') } });
    const pem = key.export({ type: 'pkcs1', format: 'pem' });
    await expect(load({ ...good, 'tls.key': pem })).rejects.toThrow('limit of 8192 bits');
  });
});
