import { describe, expect, test } from 'vitest';
import { StoredEntry, withChanges } from '../../src/seaweed/filer/entries.js';
import { Identity, withFields } from '../../src/seaweed/filer/iam-service.js';
import { securityOf } from '../../src/seaweed/filer/pod-security.js';
import { grpcPortOf, readyPodsOf } from '../../src/seaweed/filer/pods.js';
import { decode, encode } from '../../src/seaweed/filer/protobuf.js';
import { erasureCodedOf } from '../../src/seaweed/filer/volumes.js';
import { loopbackCertificate } from '../support/certificate.js';

describe('a change keeps what only a newer weed has', () => {
  /** One short field of text or of a message, as it is on the wire. */
  const field = (number, ...parts) => {
    const body = Buffer.concat(parts.map((part) => Buffer.from(part)));
    return Buffer.concat([Buffer.of((number << 3) | 2, body.length), body]);
  };
  const rewritten = (type, parts, change) => Buffer.from(encode(type, change(decode(type, Buffer.concat(parts)))));

  test('in a user, its keys and its account', () => {
    const key = (name) => field(2, field(1, name), field(15, `newer in ${name}`));
    const before = [
      field(1, 'ann'),
      key('kept'),
      key('revoked'),
      field(4, field(15, 'newer in account')),
      field(9, 'tags'),
    ];
    const account = { id: 'id', displayName: '', emailAddress: '' };
    const credentials = [{ accessKey: 'kept', secretKey: 'new', status: '' }];
    expect(rewritten(Identity, before, (user) => withFields(user, { credentials, account }))).toEqual(
      Buffer.concat([
        field(1, 'ann'),
        field(2, field(1, 'kept'), field(2, 'new'), field(15, 'newer in kept')),
        field(4, field(1, 'id'), field(15, 'newer in account')),
        field(9, 'tags'),
      ]),
    );
  });

  test('in an entry, its chunks and its attributes that are not text', () => {
    const attribute = (key, value) => field(5, field(1, key), field(2, value));
    const kept = [
      field(3, field(1, '3,01'), field(9, 'cipher')),
      field(4, field(15, 'stat')),
      attribute('raw', [0xff]),
    ];
    const before = [...kept, attribute('a', '1'), field(15, 'newer')];
    expect(rewritten(StoredEntry, before, (entry) => withChanges(entry, { extended: { a: '2' } }, 0))).toEqual(
      Buffer.concat([...kept, attribute('a', '2'), field(15, 'newer')]),
    );
  });
});

test('an erasure-coded volume counts once, with the size of its data', () => {
  const part = (id, sizes, deleteCount) => ({ id, collection: 'c', sizes, fileCount: 7n, deleteCount });
  expect(erasureCodedOf([part(1, [5n, 5n], 1n), part(1, [5n], 2n), part(2, [], 0n)])).toMatchObject([
    { id: 1, size: 50, fileCount: 7, deleteCount: 3 },
    { id: 2, size: 0 },
  ]);
});

describe('the pods that Troupe talks to', () => {
  const set = { metadata: { name: 's-filer', uid: 'set' }, spec: { replicas: 3 } };
  const pod = (name, { uid = 'set', status = 'True', since = '2026-01-02', ...metadata } = {}) => ({
    metadata: { name, ownerReferences: [{ uid, controller: true }], ...metadata },
    status: { conditions: [{ type: 'Ready', status, lastTransitionTime: since }] },
  });
  const chosen = (...pods) => readyPodsOf(set, pods).map(({ metadata }) => metadata.name);

  test.each([
    ['has no owner', pod('s-filer-0', { ownerReferences: [] })],
    ['has another owner', pod('s-filer-0', { uid: 'other' })],
    ['is not named as a replica', pod('s-filer-x')],
    ['only looks like the first replica', pod('s-filer-00')],
    ['is beyond the replicas', pod('s-filer-3')],
    ['is not ready', pod('s-filer-0', { status: 'False' })],
    ['is being deleted', pod('s-filer-0', { deletionTimestamp: 'now' })],
  ])('do not include one that %s', (_, other) => {
    expect(chosen(other, pod('s-filer-1'))).toEqual(['s-filer-1']);
  });

  test('begin with the one that has been ready longest', () => {
    const pods = [pod('s-filer-0', { since: '2026-01-03' }), pod('s-filer-2'), pod('s-filer-1')];
    expect(chosen(...pods)).toEqual(['s-filer-1', 's-filer-2', 's-filer-0']);
  });

  test.each([
    ['weed filer -s3.port=1 -s3.port.grpc=2', 18_888],
    ['weed filer -port=8888 --port 7000', 17_000],
    ["weed filer -port=8888 -port.grpc='9000'", 9000],
  ])('are reached at their own port: %s', (script, port) => {
    const containers = [{ name: 'mesh' }, { name: 'filer', command: ['/bin/sh', '-ec', script] }];
    expect(grpcPortOf({ spec: { containers } }, 'filer')).toBe(port);
  });
});

describe("a pod's security settings", () => {
  const toml = (key) => `[jwt.filer_signing]\nkey = "${key}"\n`;
  const VARIABLE = 'WEED_JWT_FILER_SIGNING_KEY';
  const OBJECTS = {
    'Secret a': { 'security.toml': toml('a'), other: toml('other'), raw: 'raw', [VARIABLE]: 'inherited' },
    'ConfigMap a': { 'security.toml': toml('map') },
  };
  const read = (container, volume = { secret: { secretName: 'a' } }, objects = OBJECTS) => {
    const spec = { containers: [{ name: 'filer', ...container }], volumes: [{ name: 'v', ...volume }] };
    const pod = { metadata: { namespace: 'ns', name: 'pod' }, spec };
    return securityOf(pod, 'filer', async ({ kind, name }) => objects[`${kind} ${name}`]);
  };
  const at = (mountPath, subPath) => ({ volumeMounts: [{ name: 'v', mountPath, subPath }] });
  const STANDARD = at('/etc/seaweedfs/');
  const ofFiles = (files) => read(STANDARD, undefined, { 'Secret a': files });
  const items = [{ key: 'other', path: 'security.toml' }];

  test.each([
    ['-config_dir', 'a', { ...at('/etc/sw'), command: ['sh', 'weed -config_dir=/etc/sw filer'] }],
    ['a directory where weed does not look', undefined, at('/etc/sw')],
    ['a ConfigMap', 'map', STANDARD, { configMap: { name: 'a' } }],
    ['one key under another name', 'other', STANDARD, { secret: { secretName: 'a', items } }],
    [
      'a volume that leaves the file out',
      undefined,
      STANDARD,
      { secret: { secretName: 'a', items: [{ key: 'raw', path: 'filer.toml' }] } },
    ],
    ['a subPath', 'other', at('/etc/seaweedfs/security.toml', 'other')],
    ['a projection', 'other', STANDARD, { projected: { sources: [{ secret: { name: 'a', items } }] } }],
    ['an optional Secret that is missing', undefined, STANDARD, { secret: { secretName: 'b', optional: true } }],
    ['a variable', 'own', { ...STANDARD, env: [{ name: VARIABLE, value: 'own' }] }],
    ['a secretKeyRef', 'raw', { env: [{ name: VARIABLE, valueFrom: { secretKeyRef: { name: 'a', key: 'raw' } } }] }],
    ['envFrom', 'inherited', { envFrom: [{ secretRef: { name: 'a' } }] }],
  ])('follow %s', async (_, signingKey, container, volume) => {
    expect(await read(container, volume)).toEqual({ signingKey, tls: undefined });
  });

  test('are read from a file as Windows saves it, whatever the case of its names', async () => {
    const text = '\uFEFF[JWT.Filer_Signing]\r\nKey = "k"\r\n';
    expect(await ofFiles({ 'security.toml': text })).toMatchObject({ signingKey: 'k' });
  });

  const { cert, key } = loopbackCertificate();
  const section = (name) => `[grpc.${name}]\ncert = "/etc/seaweedfs/${name}.crt"\nkey = "/etc/seaweedfs/${name}.key"\n`;
  const secured = (...names) => ({
    'security.toml': `[grpc]\nca = "/etc/seaweedfs/ca.crt"\n${names.map(section).join('')}`,
    ...{ 'ca.crt': cert, 'filer.crt': cert, 'filer.key': key },
  });

  test("ask for TLS only if the filer has a certificate, and prefer the clients' one", async () => {
    const client = loopbackCertificate();
    const files = { 'client.crt': client.cert, 'client.key': client.key };
    expect((await ofFiles({ ...secured('client'), ...files })).tls).toBeUndefined();
    expect((await ofFiles(secured('filer'))).tls).toEqual({ ca: cert, cert, key });
    expect((await ofFiles({ ...secured('filer', 'client'), ...files })).tls).toEqual({ ca: cert, ...client });
  });

  test.each([
    ['the Secret a does not exist', undefined],
    ['/etc/seaweedfs/security.toml is not valid TOML', { 'security.toml': 'key = hunter2' }],
    ['grpc.client.cert is /etc/seaweedfs/client.crt, which is in none', secured('filer', 'client')],
    ['are not a PEM pair', { ...secured('filer'), 'filer.key': 'hunter2' }],
  ])('are unusable, and are not quoted, if %s', async (cause, files) => {
    const { reason, message } = await ofFiles(files).catch((error) => error);
    expect({ reason, message }).toEqual({ reason: 'SecurityConfigUnusable', message: expect.stringContaining(cause) });
    expect(message).not.toContain('hunter2');
  });
});
