import {
  CreateMultipartUploadCommand,
  GetObjectCommand,
  ListObjectsV2Command,
  PutObjectCommand,
} from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/seaweed/filer/connect.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { specWith } from '../support/seaweed.js';
import { Weed } from '../support/weed.js';

// Identities, keys and policies on real weed processes. No request is retried: once a status says so, it must hold.

const fleet = useFleet({ members: 0, flags: ['--controllers=seaweed'] });

const object = (kind, name, spec, fields) =>
  o.manifest('seaweed.seaweedfs.com/v1', kind, `default/${name}`, { spec, ...fields });
const secret = (name, data, fields) => o.secret(`default/${name}`, data, fields);
const allow = (actions, ...resources) => ({ effect: 'Allow', actions, resources });

async function ready(...objects) {
  await Promise.all(objects.map((each) => fleet.hub.put(each)));
  const isReady = (live) =>
    condition(live, 'Ready')?.status === 'True' && live.status.observedGeneration === live.metadata.generation;
  await Promise.all(objects.map((each) => fleet.hub.expect(each, 'is ready', isReady)));
}

async function remove(...objects) {
  await Promise.all(objects.map((each) => fleet.hub.delete(each)));
  await Promise.all(objects.map((each) => fleet.hub.expectGone(each)));
}

async function pairIn(name) {
  const { data } = await fleet.hub.expect(secret(name));
  return { accessKey: atob(data.accessKey), secretKey: atob(data.secretKey) };
}

/** A running Seaweed, and the objects that refer to it. */
class Store {
  constructor(name) {
    this.ref = { name };
  }

  async start(spec) {
    this.weed = await Weed.start(
      fleet.hub,
      object('Seaweed', this.ref.name, specWith({ filer: { replicas: 1 }, ...spec })),
    );
    await this.weed.untilWarm();
    return this;
  }

  #own = (kind, name, spec, fields) => object(kind, name, { seaweedRef: this.ref, ...spec }, fields);
  bucket = (name, spec) => object('Bucket', name, { clusterRef: this.ref, ...spec });
  identity = (name, spec, fields) => this.#own('S3Identity', name, spec, fields);
  credentials = (name, spec, fields) => this.#own('S3Credentials', name, { identityRef: { name }, ...spec }, fields);
  policy = (name, spec) => this.#own('S3Policy', name, spec);
  binding = (name) => this.#own('S3PolicyBinding', name, { policyRef: { name }, subjects: [{ name }] });
  /** A bucket, an identity that may use it, and a key, all of one name. */
  tenant = (name, spec) => [
    this.bucket(name, { access: [{ user: name, actions: ['Read', 'Write'] }] }),
    this.identity(name),
    this.credentials(name, spec),
  ];

  /** The HTTP status. */
  async send(pair, Command, Bucket, Key = 'file') {
    const Body = Command === PutObjectCommand ? 'text' : undefined;
    const answer = await this.weed
      .s3(pair)
      .send(new Command({ Bucket, Key, Body }))
      .catch((error) => error);
    answer.Body?.destroy();
    return answer.$metadata.httpStatusCode;
  }

  write = (pair, bucket, key) => this.send(pair, PutObjectCommand, bucket, key);
  read = (pair, bucket) => this.send(pair, GetObjectCommand, bucket);
  anonymous = async (path) => (await fetch(`${this.weed.s3Url}/${path}`)).status;

  async filer(use) {
    const client = await connect(fleet.hub.api, this.weed.ref);
    return use(client).finally(() => client.close());
  }
}

describe.concurrent('with a gateway of its own', () => {
  const store = new Store('own');
  beforeAll(() => store.start({ s3: {} }));

  test('a generated key works until its object is deleted, and is only in its Secret', async () => {
    const [bucket, identity, credentials] = store.tenant('ann');
    await ready(bucket, identity, credentials);
    const pair = await pairIn('ann');
    expect([await store.write(pair, 'ann'), await store.read(pair, 'ann')]).toEqual([200, 200]);
    expect(await store.send(pair, ListObjectsV2Command, 'ann')).toBe(403);
    const inventory = await store.filer(({ filer }) => filer.lookUp('/etc/troupe', 'iam.json'));
    const shown = JSON.stringify([
      inventory.content,
      await fleet.hub.get(credentials),
      await fleet.hub.eventsAbout(credentials),
    ]);
    expect(shown).not.toMatch(new RegExp(`${pair.accessKey}|${pair.secretKey}`));

    await ready(store.identity('ann', { disabled: true }));
    expect(await store.read(pair, 'ann')).toBe(403);
    await ready(store.identity('ann', { disabled: false }));
    expect(await store.read(pair, 'ann')).toBe(200);
    await remove(credentials);
    expect(await store.read(pair, 'ann')).toBe(403);
    expect(await fleet.hub.get(secret('ann'))).toBeUndefined();
  });

  test("a user's Secret is followed, and never changed", async () => {
    const [first, second] = [1, 2].map((n) => ({ accessKey: `BOB${n}`, secretKey: `secret/of+bob${n}` }));
    await fleet.hub.put(secret('bob', { accessKey: `${first.accessKey}\n`, secretKey: `${first.secretKey}\r\n` }));
    // The Bucket's `access` is enough to create the user.
    const [bucket, , credentials] = store.tenant('bob');
    await ready(bucket, credentials);
    expect(await store.write(first, 'bob')).toBe(200);

    await fleet.hub.put(secret('bob', second));
    await until('the new key works', async () => (await store.read(second, 'bob')) === 200);
    expect(await store.read(first, 'bob')).toBe(403);
    const { data } = await fleet.hub.put(secret('bob', { secretKey: '' }));
    await fleet.hub.expectCondition(credentials, 'Ready', { reason: 'SecretIncomplete' });
    expect(await store.read(second, 'bob')).toBe(403);
    await remove(credentials);
    expect((await fleet.hub.get(secret('bob'))).data).toEqual(data);
  });

  test('deleting a generated Secret replaces the key, and Retain keeps both', async () => {
    await ready(...store.tenant('cal'));
    const old = await pairIn('cal');
    await fleet.hub.delete(secret('cal'));
    const pair = await pairIn('cal');
    await until('the new key works', async () => (await store.write(pair, 'cal')) === 200);
    expect(await store.read(old, 'cal')).toBe(403);

    await remove(await fleet.hub.put(store.credentials('cal', { reclaimPolicy: 'Retain' })));
    expect(await store.read(pair, 'cal')).toBe(200);
    expect((await fleet.hub.get(secret('cal'))).metadata.ownerReferences).toBeUndefined();
  });

  test('an identity may do nothing until a policy allows it', async () => {
    await ready(store.bucket('dee'), store.identity('dee'), store.credentials('dee'));
    const pair = await pairIn('dee');
    expect(await store.write(pair, 'dee')).toBe(403);

    const statements = [allow(['s3:PutObject'], 'dee/*'), { ...allow(['*'], 'dee/locked/*'), effect: 'Deny' }];
    await ready(store.policy('dee', { statements }), store.binding('dee'));
    expect(await store.write(pair, 'dee')).toBe(200);
    expect(await store.send(pair, CreateMultipartUploadCommand, 'dee')).toBe(200);
    expect([await store.write(pair, 'dee', 'locked/file'), await store.read(pair, 'dee')]).toEqual([403, 403]);

    await ready(store.bucket('dee', { access: [{ user: 'dee', actions: ['Read'] }] }));
    expect([await store.write(pair, 'dee'), await store.read(pair, 'dee')]).toEqual([200, 200]);
    await ready(store.bucket('dee', { access: [] }));
    await remove(store.binding('dee'));
    expect([await store.write(pair, 'dee'), await store.read(pair, 'dee')]).toEqual([403, 403]);
  });

  test('conditions limit a policy, and an invalid edit leaves it in force', async () => {
    const from = (address, folder) => ({
      ...{ Effect: 'Allow', Action: 's3:PutObject', Resource: `arn:aws:s3:::eve/${folder}/*` },
      Condition: { IpAddress: { 'aws:SourceIp': address }, StringEquals: { 'aws:username': ['eve'] } },
    });
    const policyDocument = JSON.stringify({ Statement: [from('127.0.0.0/8', 'near'), from('192.0.2.0/24', 'far')] });
    await ready(
      store.bucket('eve'),
      store.identity('eve'),
      store.credentials('eve'),
      store.policy('eve', { policyDocument }),
      store.binding('eve'),
    );
    const pair = await pairIn('eve');
    const invalid = await fleet.hub.put(
      store.policy('eve', { policyDocument: policyDocument.replace('Resource', 'NotResource') }),
    );
    await fleet.hub.expectCondition(invalid, 'Ready', { reason: 'InvalidPolicy', message: /NotResource/ });
    expect([await store.write(pair, 'eve', 'near/a'), await store.write(pair, 'eve', 'far/a')]).toEqual([200, 403]);
  });

  test('anonymousRead opens only the objects of its bucket', async () => {
    await ready(...store.tenant('fay'));
    await store.write(await pairIn('fay'), 'fay');
    expect(await store.anonymous('fay/file')).toBe(403);
    await ready(store.bucket('fay', { anonymousRead: true }));
    expect(await Promise.all(['fay/file', 'fay', 'ann/file'].map(store.anonymous))).toEqual([200, 403, 403]);
    await ready(store.bucket('fay', { anonymousRead: false }));
    expect(await store.anonymous('fay/file')).toBe(403);
  });

  test('a key is revoked when its object moves to another Seaweed, and one made by hand stays', async () => {
    await ready(...store.tenant('gus'));
    const [pair, byHand] = [await pairIn('gus'), { accessKey: 'GUS', secretKey: 'by-hand', status: 'Active' }];
    await store.filer(({ iam }) =>
      iam.updateUser('gus', ({ credentials }) => ({ credentials: [...credentials, byHand] })),
    );
    await fleet.hub.put(store.credentials('gus', { seaweedRef: { name: 'elsewhere' } }));
    await until('the key is refused', async () => (await store.write(pair, 'gus')) === 403);
    expect(await store.write(byHand, 'gus')).toBe(200);
  });
});

describe.concurrent('with iam off in the filer', () => {
  test('drift is repaired, a second pass writes nothing, and the gateway stays closed after the last identity', async () => {
    const store = await new Store('inside').start({ filer: { replicas: 1, s3: { enabled: true }, iam: false } });
    await fleet.hub.expectEvent(object('Seaweed', 'inside'), /NoIdentities/);
    const objects = [store.identity('hal', { account: { email: 'hal@example.com' } }), store.credentials('hal')];
    objects.push(store.policy('hal', { statements: [allow(['s3:PutObject'], 'hal/*')] }), store.binding('hal'));
    await ready(store.bucket('hal'), ...objects);
    const pair = await pairIn('hal');
    expect([await store.write(pair, 'hal'), await store.read(pair, 'hal')]).toEqual([200, 403]);

    let passes = 0;
    // An object that has to wait changes nothing, and its status shows that a pass has ended.
    const pass = async () => {
      const waiting = await fleet.hub.put(store.credentials(`nobody-${++passes}`));
      await fleet.hub.expectCondition(waiting, 'Ready', { reason: 'IdentityMissing' });
      await remove(waiting);
    };
    await store.filer(({ iam }) => Promise.all([iam.deleteUser('hal'), iam.deletePolicy('hal')]));
    await pass();
    expect(await store.write(pair, 'hal')).toBe(200);
    // Every change to a user or policy is followed by one to this user's keys.
    const state = () =>
      Promise.all([
        store.filer(({ iam }) => iam.getUser('troupe-loaded')),
        ...[...objects, secret('hal')].map((each) => fleet.hub.get(each)),
      ]);
    const before = await state();
    await pass();
    expect(await state()).toEqual(before);

    await remove(...objects);
    await store.weed.restart('inside-filer-0');
    expect([await store.anonymous('hal/file'), await store.read(pair, 'hal')]).toEqual([403, 403]);
  });
});

describe.concurrent('with a configSecret', () => {
  test('keys take effect at once, a policy waits for a restart, and a deletion waits for the gateway', async () => {
    const root = { accessKey: 'ROOT', secretKey: 'secret-of-root' };
    const identities = [{ name: 'root', credentials: [root], actions: ['Admin'] }];
    await fleet.hub.put(secret('users', { 'users.json': JSON.stringify({ identities }) }));
    const store = await new Store('fixed').start({ s3: { configSecret: { name: 'users', key: 'users.json' } } });
    const [bucket, identity, credentials] = store.tenant('ida');
    await ready({ ...bucket, spec: { ...bucket.spec, anonymousRead: true } }, identity, credentials);
    const pair = await pairIn('ida');
    expect([await store.write(pair, 'ida'), await store.read(root, 'ida')]).toEqual([200, 200]);
    expect(await store.anonymous('ida/file')).toBe(200);
    await fleet.hub.expectCondition(await fleet.hub.put(store.identity('root')), 'Ready', { reason: 'Conflict' });

    const policy = store.policy('ida', { statements: [allow(['s3:ListBucket'], 'ida')] });
    const binding = store.binding('ida');
    await fleet.hub.put(binding, policy);
    for (const each of [policy, binding]) {
      await fleet.hub.expectCondition(each, 'Ready', { reason: 'GatewayRestartNeeded' });
    }
    await store.weed.restart('fixed-s3-0');
    await ready(store.identity('ida', { account: { displayName: 'Ida' } }), policy, binding);
    expect([await store.send(pair, ListObjectsV2Command, 'ida'), await store.read(pair, 'ida')]).toEqual([200, 200]);
    await remove(policy);
    expect([await store.send(pair, ListObjectsV2Command, 'ida'), await store.read(pair, 'ida')]).toEqual([403, 200]);

    const { routes } = store.weed.forwarder;
    const [route, port] = ['default/fixed-s3-0:8333', routes.get('default/fixed-s3-0:8333')];
    routes.delete(route);
    await fleet.hub.delete(credentials);
    await fleet.hub.expectCondition(credentials, 'Ready', { reason: 'GatewayUnreachable' });
    routes.set(route, port);
    await fleet.hub.expectGone(credentials);
    expect([await store.read(pair, 'ida'), await store.read(root, 'ida')]).toEqual([403, 200]);
  });
});
