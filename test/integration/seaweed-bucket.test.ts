import { randomBytes } from 'node:crypto';
import * as s3 from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, test } from 'vitest';
import { connect } from '../../src/seaweed/filer/connect.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { specWith } from '../support/seaweed.js';
import { Weed } from '../support/weed.js';

// Buckets on real weed processes, as a real S3 client sees them.

const fleet = useFleet({ members: 0, flags: ['--controllers=seaweed'] });

const API = 'seaweed.seaweedfs.com/v1';
const ADMIN = { accessKey: 'admin', secretKey: 'admin-secret' };
const OTHERS_RULES = [
  { locationPrefix: '/archive/', collection: 'ruled' },
  { locationPrefix: '/buckets/placed/', maxFileNameLength: 200 },
];
const DELETE = { reclaimPolicy: 'Delete' };
let weed;

const bucket = (name, spec, fields) =>
  o.manifest(API, 'Bucket', `default/${name}`, { spec: { clusterRef: { name: 'store' }, ...spec }, ...fields });

async function settled(object, reason = 'Reconciled') {
  await fleet.hub.put(object);
  return fleet.hub.expect(object, `is ${reason}`, (live) => {
    const ready = condition(live, 'Ready');
    return ready?.reason === reason && ready.observedGeneration === live.metadata.generation;
  });
}

async function remove(object) {
  await fleet.hub.delete(object);
  await fleet.hub.expectGone(object);
}

/** Any change starts a pass over all Buckets, which saves waiting for the next one. */
async function pass() {
  await settled(bucket(`pass-${randomBytes(4).toString('hex')}`));
}

const send = (name, input) => weed.s3(ADMIN).send(new s3[`${name}Command`](input));
const statusOf = async (name, input) => (await send(name, input).catch((error) => error)).$metadata.httpStatusCode;
const put = (Bucket, fields) => send('PutObject', { Bucket, Key: 'dir/file', Body: 'data', ...fields });
const read = async (Bucket) => (await send('GetObject', { Bucket, Key: 'dir/file' })).Body.transformToString();
const inFiler = (path, init) => fetch(`${weed.url('filer')}${path}`, init);
const rulesFor = async (prefix) =>
  (await (await inFiler('/etc/seaweedfs/filer.conf')).json()).locations.filter((each) =>
    each.locationPrefix.startsWith(prefix),
  );

async function withClient(use) {
  const client = await connect(fleet.hub.api, weed.ref);
  return use(client).finally(() => client.close());
}

const volumes = () => withClient((client) => client.volumes());
const collections = async () => (await volumes()).map(({ collection }) => collection);

beforeAll(async () => {
  const identities = [{ name: 'admin', credentials: [ADMIN], actions: ['Admin'] }];
  await fleet.hub.put(o.secret('default/s3', { 's3.json': JSON.stringify({ identities }) }));
  const spec = specWith({
    master: { config: '[master.volume_growth]\ncopy_1 = 1\n' },
    filer: { replicas: 1, s3: { configSecret: { name: 's3', key: 's3.json' } } },
  });
  weed = await Weed.start(fleet.hub, o.manifest(API, 'Seaweed', 'default/store', { spec }));
  const content = JSON.stringify({ locations: OTHERS_RULES });
  await withClient(({ filer }) => filer.create('/etc/seaweedfs', 'filer.conf', { isDirectory: false, content }));
  await weed.untilWarm();
});

describe.concurrent('a Bucket', () => {
  // First, because it waits for a heartbeat of the volume server.
  test('takes no writes while it is over its quota, until that is raised or the Bucket goes', async () => {
    const write = () => statusOf('PutObject', { Bucket: 'full', Key: 'more', Body: 'data' });
    const limited = (size) => bucket('full', { quota: { size }, placement: { fsync: true } });
    const placed = [{ locationPrefix: '/buckets/full/', fsync: true }];
    await settled(limited('1Mi'));
    await put('full', { Body: randomBytes(2 ** 21) });
    await until('the master knows', async () =>
      (await volumes()).some(({ collection, size }) => collection === 'full' && size > 2 ** 21),
    );
    await pass();
    const isFull = (live) => condition(live, 'QuotaEnforced').reason === 'QuotaExceeded';
    const { status } = await fleet.hub.expect(bucket('full'), 'is over its quota', isFull);
    expect(status.usage.sizeBytes / 2 ** 21).toBeCloseTo(1, 2);
    expect([await write(), await statusOf('HeadObject', { Bucket: 'full', Key: 'dir/file' })]).toEqual([500, 200]);
    await settled(limited('1Gi'));
    expect([await write(), await rulesFor('/buckets/full')]).toEqual([200, placed]);
    expect(isFull(await settled(limited('1Mi')))).toBe(true);
    await remove(bucket('full'));
    expect([await write(), await rulesFor('/buckets/full')]).toEqual([200, placed]);
  });

  test('leaves its objects by default, gets them back when applied again, and deletes them when told to', async () => {
    await settled(bucket('kept'));
    await put('kept');
    await remove(bucket('kept'));
    await settled(bucket('kept', DELETE), 'BucketAlreadyExists');
    await settled(bucket('kept', { reclaimPolicy: 'Retain' }));
    expect(await read('kept')).toBe('data');
    await settled(bucket('kept', DELETE));
    await remove(bucket('kept'));
    expect(await statusOf('HeadBucket', { Bucket: 'kept' })).toBe(404);
    await until('its collection is gone', async () => !(await collections()).includes('kept'));
  });

  test("takes a client's bucket only by adoption, and never another Bucket's", async () => {
    await send('CreateBucket', { Bucket: 'theirs' });
    await put('theirs');
    await settled(bucket('theirs', { ...DELETE, placement: { ttl: '1m' } }), 'BucketAlreadyExists');
    await remove(bucket('theirs'));
    await settled(bucket('theirs', { adoptExisting: true }));
    const rival = bucket('rival', { ...DELETE, name: 'theirs', adoptExisting: true });
    expect(condition(await settled(rival, 'BucketAlreadyExists'), 'Ready').message).toContain('default/theirs');
    await remove(rival);
    expect([await read('theirs'), await rulesFor('/buckets/theirs')]).toEqual(['data', []]);
  });

  test('that the SeaweedFS operator reconciled keeps its bucket', async () => {
    await send('CreateBucket', { Bucket: 'inherited' });
    // It is held until its status is there.
    await settled(bucket('inherited', { versioning: 'later' }), 'InvalidSpec');
    await fleet.hub.put(bucket('inherited', {}, { status: { bucketName: 'inherited' } }));
    expect(condition(await settled(bucket('inherited', { versioning: 'Off' })), 'Owned').status).toBe('True');
  });

  test('that is renamed changes and deletes neither bucket', async () => {
    await settled(bucket('named', DELETE));
    await put('named');
    await settled(bucket('named', { ...DELETE, name: 'renamed' }), 'BucketRenameNotSupported');
    await remove(bucket('named'));
    expect([await read('named'), await statusOf('HeadBucket', { Bucket: 'renamed' })]).toEqual(['data', 404]);
  });

  test('keeps versions, repairs its versioning, and cannot turn it off', async () => {
    const input = { Bucket: 'versions' };
    await settled(bucket('versions', { versioning: 'Enabled', owner: 'nobody' }));
    await put('versions');
    await put('versions');
    expect((await send('ListObjectVersions', input)).Versions.filter(({ Key }) => Key === 'dir/file')).toHaveLength(2);
    await send('PutBucketVersioning', { ...input, VersioningConfiguration: { Status: 'Suspended' } });
    await pass();
    await until('versioning is repaired', async () => (await send('GetBucketVersioning', input)).Status === 'Enabled');
    const live = await settled(bucket('versions', { versioning: 'Off', owner: 'other' }), 'InvalidSpec');
    expect(condition(live, 'Ready').message).toContain('spec.versioning');
    expect([live.status.ownerIdentity, condition(live, 'OwnerMissing').status]).toEqual(['nobody', 'True']);
    await remove(live);
  });

  test.each([
    ['a retention', 'retained', { objectLock: true }],
    ['a legal hold', 'held', {}],
  ])('deletes nothing while an object has %s', async (_, name, spec) => {
    const object = bucket(name, { ...DELETE, versioning: 'Enabled', ...spec });
    await settled(object);
    const retention = { ObjectLockMode: 'GOVERNANCE', ObjectLockRetainUntilDate: new Date(Date.now() + 86_400_000) };
    const { VersionId } = await put(name, spec.objectLock && retention);
    const version = { Bucket: name, Key: 'dir/file', VersionId };
    if (spec.objectLock) expect(await statusOf('DeleteObject', version)).toBe(403);
    else await send('PutObjectLegalHold', { ...version, LegalHold: { Status: 'ON' } });
    await fleet.hub.delete(object);
    await fleet.hub.expect(
      object,
      'is blocked',
      (live) => condition(live, 'DeleteBlockedByRetention')?.status === 'True',
    );
    expect(await read(name)).toBe('data');
    if (spec.objectLock) await send('DeleteObject', { ...version, BypassGovernanceRetention: true });
    else await send('PutObjectLegalHold', { ...version, LegalHold: { Status: 'OFF' } });
    await pass();
    await fleet.hub.expectGone(object);
    expect(await statusOf('HeadBucket', { Bucket: name })).toBe(404);
  });

  test.each([
    ['by a rule', 'ruled', '/archive/file'],
    ['by choice', 'chosen', '/home/file?collection=chosen'],
    ["for another bucket's file", 'lent', '/buckets/borrower/file?collection=lent'],
  ])('deletes only its objects if others use its collection %s', async (_, name, path) => {
    await settled(bucket(name, DELETE));
    await put(name);
    await inFiler(path, { method: 'PUT', body: 'x'.repeat(5000) });
    await remove(bucket(name));
    await fleet.hub.expectEvent(bucket(name), /CollectionKept/);
    expect(await statusOf('HeadObject', { Bucket: name, Key: 'dir/file' })).toBe(404);
    expect(await collections()).toContain(name);
    expect(await (await inFiler(path)).text()).toHaveLength(5000);
  });

  test('places only its own objects, and removes only its own part of filer.conf', async () => {
    const ttlIn = async (name) => (await (await inFiler(`/buckets/${name}/dir/file?metadata=true`)).json()).TtlSec;
    await settled(bucket('placed', { placement: { ttl: '1d', fsync: true } }));
    await settled(bucket('placed-too'));
    await Promise.all([put('placed'), put('placed-too')]);
    expect([await ttlIn('placed'), await ttlIn('placed-too')]).toEqual([86_400, 0]);
    await settled(bucket('placed', { placement: null }));
    await put('placed');
    expect([await ttlIn('placed'), await rulesFor('/buckets/placed')]).toEqual([0, [OTHERS_RULES[1]]]);
  });

  test('creates a deleted bucket again, and says so', async () => {
    await settled(bucket('lost'));
    await send('DeleteBucket', { Bucket: 'lost' });
    await pass();
    await fleet.hub.expectEvent(bucket('lost'), /BucketRecreated/);
    await until('the bucket is back', async () => (await statusOf('HeadBucket', { Bucket: 'lost' })) === 200);
  });
});

test('a second pass writes nothing', async () => {
  const placement = { replication: '000', worm: true, volumeGrowthCount: 2 };
  const object = bucket('quiet', {
    versioning: 'Enabled',
    objectLock: true,
    quota: { size: '1G' },
    owner: 'me',
    placement,
  });
  const { metadata } = await settled(object);
  const stored = () =>
    Promise.all(
      ['/buckets/quiet', '/etc/seaweedfs/filer.conf'].map(async (path) =>
        (await inFiler(`${path}?metadata=true`)).text(),
      ),
    );
  const before = await stored();
  await pass();
  await pass();
  expect([(await fleet.hub.get(object)).metadata.resourceVersion, await stored()]).toEqual([
    metadata.resourceVersion,
    before,
  ]);
});
