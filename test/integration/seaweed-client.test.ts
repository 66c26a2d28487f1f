import { execFileSync } from 'node:child_process';
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand } from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/seaweed/filer/connect.js';
import { saveClaimNameOf } from '../../src/seaweed/render/migration.js';
import { loopbackCertificate } from '../support/certificate.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { specWith } from '../support/seaweed.js';
import { Weed } from '../support/weed.js';

// The filer's client, on real weed processes behind a real API server.

const fleet = useFleet({ members: 0, flags: ['--controllers=seaweed'] });

const seaweed = (name, changes) =>
  o.manifest('seaweed.seaweedfs.com/v1', 'Seaweed', `default/${name}`, {
    spec: specWith({ filer: { replicas: 1 }, ...changes }),
  });
const keyPair = (name) => ({ accessKey: `ACCESS${name}`, secretKey: `secret-of-${name}`, status: 'Active' });
const failureOf = (promise) =>
  promise.then(
    () => expect.unreachable(),
    (error) => error,
  );

async function withClient(weed, use, api = fleet.hub.api) {
  const client = await connect(api, weed.ref);
  try {
    return await use(client);
  } finally {
    client.close();
  }
}

describe.concurrent('a filer', () => {
  let weed;
  beforeAll(async () => {
    weed = await Weed.start(fleet.hub, seaweed('plain', { s3: {} }));
  });

  test('keeps users and policies, and changes only the fields that are named', () =>
    withClient(weed, async ({ iam }) => {
      const account = { id: 'ann', displayName: 'Ann Ö', emailAddress: 'ann@example.com' };
      const fields = { credentials: [keyPair('ann')], actions: ['Read:a'], account };
      await iam.createUser('ann', fields);
      expect(await failureOf(iam.createUser('ann', {}))).toMatchObject({ code: 'AlreadyExists' });
      const Statement = [{ Effect: 'Allow', Action: ['s3:GetObject'], Resource: ['arn:aws:s3:::a/*'] }];
      await iam.putPolicy({ name: 'reader', content: JSON.stringify({ Version: '2012-10-17', Statement }) });
      await iam.updateUser('ann', () => ({ disabled: true, policyNames: ['reader'] }));

      const { users, policies } = await iam.read();
      expect(users).toContainEqual(expect.objectContaining({ ...fields, disabled: true, policyNames: ['reader'] }));
      expect(policies).toEqual([{ name: 'reader', content: expect.stringContaining('s3:GetObject') }]);
      for (let i = 0; i < 2; i++) await Promise.all([iam.deleteUser('ann'), iam.deletePolicy('reader')]);
      expect(await iam.getUser('ann')).toBeUndefined();
      expect((await iam.read()).policies).toEqual([]);
      expect(await failureOf(iam.updateUser('ann', () => ({})))).toMatchObject({ code: 'NotFound' });
    }));

  test('keeps entries, and refuses to replace one or to delete what is in a directory unasked', () =>
    withClient(weed, async ({ filer }) => {
      await filer.create('/', 'dir', { isDirectory: true, extended: { a: '1', b: '2' }, quota: 5 });
      for (const name of 'xyz') await filer.create('/dir', name, { isDirectory: false, content: `ü ${name}` });
      expect(await failureOf(filer.create('/', 'dir', { isDirectory: true }))).toMatchObject({ code: 'AlreadyExists' });
      await filer.update('/', 'dir', () => ({ extended: { a: null, c: '3' }, quota: -(2 ** 40) }));
      const { extended, quota } = await filer.lookUp('/', 'dir');
      expect({ extended, quota }).toEqual({ extended: { b: '2', c: '3' }, quota: -(2 ** 40) });
      await filer.update('/dir', 'x', ({ content }) => ({ content: `${content} and more` }));
      expect(await (await fetch(`${weed.url('filer')}/dir/x`)).text()).toBe('ü x and more');

      const names = async (page) => (await filer.list('/dir', page)).map(({ name }) => name);
      expect([await names({ limit: 2 }), await names({ limit: 2, after: 'y' })]).toEqual([['x', 'y'], ['z']]);
      expect(await failureOf(filer.remove('/', 'dir', { recursive: false }))).toMatchObject({ code: 'Failed' });
      for (const name of ['', '.', '..', 'x/..']) {
        const refusal = await failureOf(filer.remove('/dir', name, { recursive: true }));
        expect(refusal).toMatchObject({ code: 'InvalidArgument' });
      }
      expect(await names({ limit: 5 })).toHaveLength(3);
      for (let i = 0; i < 2; i++) await filer.remove('/', 'dir', { recursive: true });
      expect([await filer.lookUp('/', 'dir'), await names({ limit: 5 })]).toEqual([undefined, []]);
    }));

  test('refuses an update of an attribute that has changed since it was read', () =>
    withClient(weed, async ({ filer }) => {
      await filer.create('/', 'contested', { isDirectory: true });
      const tag = `fetch('${weed.url('filer')}/contested?tagging', { method: 'PUT', headers: { 'Seaweed-A': 'theirs' } })`;
      const late = filer.update('/', 'contested', () => {
        execFileSync(process.execPath, ['-e', tag]);
        return { extended: { 'Seaweed-A': 'ours' } };
      });
      expect(await failureOf(late)).toMatchObject({ code: 'FailedPrecondition' });
      expect((await filer.lookUp('/', 'contested')).extended).toEqual({ 'Seaweed-A': 'theirs' });
    }));

  test('gives an S3 client a bucket and a key, and an update leaves its objects readable', () =>
    withClient(weed, async ({ iam, filer, volumes }) => {
      const { bucketsFolder } = await filer.configuration();
      await filer.create(bucketsFolder, 'photos', { isDirectory: true });
      await iam.createUser('bob', { credentials: [keyPair('bob')], actions: ['Admin'] });
      const [s3, object] = [weed.s3(keyPair('bob')), { Bucket: 'photos', Key: 'a' }];
      const Body = 'content '.repeat(50_000);
      await until('the key works', () => s3.send(new PutObjectCommand({ ...object, Body })));

      await filer.update(`${bucketsFolder}/photos`, 'a', () => ({ extended: { mark: 'x' } }));
      expect(await (await s3.send(new GetObjectCommand(object))).Body.transformToString()).toBe(Body);
      const { content, size, volumeIds } = await filer.lookUp(`${bucketsFolder}/photos`, 'a');
      expect({ content, size }).toEqual({ content: undefined, size: Body.length });
      const holding = await until('the master knows', async () =>
        (await volumes()).find((it) => it.id === volumeIds[0] && it.fileCount > 0),
      );
      expect(holding).toMatchObject({ collection: 'photos', fileCount: 1, deleteCount: 0 });

      await iam.deleteUser('bob');
      await until('the key is refused', () =>
        s3.send(new ListObjectsV2Command(object)).then(
          () => false,
          (error) => error.$metadata.httpStatusCode === 403,
        ),
      );
      await filer.deleteCollection('photos');
      expect((await volumes()).map(({ collection }) => collection)).not.toContain('photos');
    }));

  test('is sent nothing once the lock is lost, and the caller gets the error of the gate', async () => {
    const lost = new Error('the lock is lost');
    let isHeld = true;
    const assertEntitled = () => {
      if (!isHeld) throw lost;
    };
    const api = fleet.hub.api.within({ signal: new AbortController().signal, assertEntitled });
    const late = ({ filer }) => ((isHeld = false), filer.create('/', 'late', { isDirectory: true }));
    expect(await failureOf(withClient(weed, late, api))).toBe(lost);
    expect(await failureOf(connect(api, weed.ref))).toBe(lost);
    expect(await withClient(weed, ({ filer }) => filer.lookUp('/', 'late'))).toBeUndefined();
  });

  test('is not reached without the right to forward ports, which the error names', async () => {
    const rules = [
      {
        apiGroups: ['*'],
        resources: ['pods', 'seaweeds', 'statefulsets', 'persistentvolumeclaims'],
        verbs: ['get', 'list'],
      },
    ];
    const RBAC = 'rbac.authorization.k8s.io';
    const roleRef = { apiGroup: RBAC, kind: 'ClusterRole', name: 'reader' };
    await fleet.hub.put(
      o.manifest(`${RBAC}/v1`, 'ClusterRole', 'reader', { rules }),
      o.manifest(`${RBAC}/v1`, 'ClusterRoleBinding', 'reader', {
        roleRef,
        subjects: [{ kind: 'User', name: 'reader' }],
      }),
    );
    const as = { user: 'reader', groups: [], extra: {} };
    const api = fleet.hub.api.within({ signal: new AbortController().signal, as });
    await until('it is refused', async () => {
      const { reason, message } = await failureOf(connect(api, weed.ref));
      return reason === 'Forbidden' && message.includes('pods/portforward');
    });
  });
});

describe.concurrent('connecting', () => {
  const sections = ['master', 'volume', 'filer', 'client'].map(
    (name) => `[grpc.${name}]\ncert = "/etc/seaweedfs/tls.crt"\nkey = "/etc/seaweedfs/tls.key"\n`,
  );
  const toml = `[jwt.filer_signing]\nkey = "signing"\n[grpc]\nca = "/etc/seaweedfs/ca.crt"\n${sections.join('')}`;
  const [own, other] = [loopbackCertificate(), loopbackCertificate()];
  const files = (ca, { cert, key }) =>
    o.secret('default/own', { 'security.toml': toml, 'ca.crt': ca.cert, 'tls.crt': cert, 'tls.key': key });
  let weed;
  beforeAll(async () => {
    await fleet.hub.put(files(own, own));
    const mount = {
      volumes: [{ name: 'own', secret: { secretName: 'own' } }],
      volumeMounts: [{ name: 'own', mountPath: '/etc/seaweedfs' }],
    };
    weed = await Weed.start(
      fleet.hub,
      seaweed('secured', { master: mount, volume: mount, filer: { replicas: 2, ...mount } }),
    );
  });

  test('is refused while the metadata is being migrated', async () => {
    const annotations = { 'troupe.dev/migration': JSON.stringify({ version: 1, id: 'a', step: 'loading' }) };
    const spec = { accessModes: ['ReadWriteOnce'], resources: { requests: { storage: '1Gi' } } };
    const ref = { namespace: 'default', name: 'moving' };
    await fleet.hub.put(
      o.manifest('v1', 'PersistentVolumeClaim', `default/${saveClaimNameOf(ref)}`, { annotations, spec }),
    );
    expect(await failureOf(connect(fleet.hub.api, ref))).toMatchObject({ reason: 'FilerMigrating' });
  });

  // One after the other, because each breaks the filers.
  test(
    "uses the certificate in a user's own security.toml, and checks the filer against its authority",
    { concurrent: false },
    async () => {
      const read = () => withClient(weed, async ({ iam, volumes }) => [(await iam.read()).users, await volumes()]);
      expect(await read()).toEqual([[], expect.any(Array)]);

      for (const secret of [files(other, own), files(own, other)]) {
        await fleet.hub.put(secret);
        expect(await failureOf(read())).toMatchObject({ reason: 'TLSFailed' });
      }
      await fleet.hub.delete(files(own, own));
      expect(await failureOf(read())).toMatchObject({
        reason: 'SecurityConfigUnusable',
        message: expect.stringContaining('Secret own'),
      });
      await fleet.hub.put(files(own, own));
      await until('every connection is closed', () => weed.forwarder.connections() === 0);
    },
  );

  test('stays with one filer, fails when it dies, and leaves no connection open', { concurrent: false }, async () => {
    const chosen = () => withClient(weed, ({ pod }) => pod);
    const first = await chosen();
    const lost = await failureOf(
      withClient(weed, async ({ filer }) => {
        await weed.pods.get(first).process.stop();
        await filer.configuration();
      }),
    );
    expect(lost).toMatchObject({ reason: 'ConnectionFailed', message: expect.stringContaining(first) });
    // Its pod still counts as ready.
    const second = await chosen();
    expect(second).not.toBe(first);
    await weed.restart(first);
    expect(await chosen()).toBe(second);

    const scope = new AbortController();
    const { filer } = await connect(fleet.hub.api.within({ signal: scope.signal }), weed.ref);
    scope.abort();
    expect(await failureOf(filer.configuration())).toBe(scope.signal.reason);
    await until('every connection is closed', () => weed.forwarder.connections() === 0);

    for (const pod of [first, second]) await weed.pods.get(pod).process.stop();
    expect((await failureOf(chosen())).message).toContain('connection refused');
    for (const pod of [first, second]) await weed.stop(pod);
    expect(await failureOf(chosen())).toMatchObject({ reason: 'NoReadyFiler' });
  });
});
