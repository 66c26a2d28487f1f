import { GetObjectCommand, PutObjectCommand } from '@aws-sdk/client-s3';
import { describe, expect, test } from 'vitest';
import { GRACE_MS } from '../../src/seaweed/s3/grace.js';
import { condition, until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { specWith } from '../support/seaweed.js';
import { Weed } from '../support/weed.js';

const fleet = useFleet({ flags: ['--removal-grace', '1s'] });
const GROUP = 'seaweed.seaweedfs.com';

const object = (kind, key, spec, fields) => o.manifest(`${GROUP}/v1`, kind, key, { spec, ...fields });
const namespace = (name, labels) => o.manifest('v1', 'Namespace', name, { labels });
const seaweed = (key) => object('Seaweed', key, specWith({ filer: { replicas: 1, s3: { enabled: true } } }));

/** A bucket, and a key that may use it. All are named like the last part of `key`. */
function tenant(key, ref, reclaimPolicy = 'Retain') {
  const name = key.split('/')[1];
  const access = [{ user: name, actions: ['Read', 'Write'] }];
  return [
    object('Bucket', key, { clusterRef: ref, access, reclaimPolicy }),
    object('S3Identity', key, { seaweedRef: ref }),
    object('S3Credentials', key, { seaweedRef: ref, identityRef: { name } }),
  ];
}

async function clientFor(server, weed, key) {
  const { data } = await server.expect(o.manifest('v1', 'Secret', key));
  const [accessKey, secretKey] = [data.accessKey, data.secretKey].map((each) => Buffer.from(each, 'base64').toString());
  const [s3, file] = [weed.s3({ accessKey, secretKey }), { Bucket: key.split('/')[1], Key: 'file' }];
  return {
    write: (Body) => s3.send(new PutObjectCommand({ ...file, Body })),
    /** The text, or the status of a refusal. */
    read: () =>
      s3.send(new GetObjectCommand(file)).then(
        ({ Body }) => Body.transformToString(),
        (error) => error.$metadata.httpStatusCode,
      ),
  };
}

const allReady = (server, objects) => Promise.all(objects.map((each) => server.expectCondition(each, 'Ready')));
const hasBucket = async (weed, name) => (await fetch(`${weed.url('filer')}/buckets/${name}/?metadata=true`)).ok;

function crdOf(kind) {
  const plural = `${kind.toLowerCase()}s`;
  const schema = { openAPIV3Schema: { type: 'object', 'x-kubernetes-preserve-unknown-fields': true } };
  const versions = [{ name: 'v1', served: true, storage: true, schema }];
  const spec = { group: GROUP, scope: 'Namespaced', names: { kind, plural }, versions };
  return o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', `${plural}.${GROUP}`, { spec });
}

function withFinalizer(manifest, finalizer) {
  return { ...manifest, metadata: { ...manifest.metadata, finalizers: [`${GROUP}/${finalizer}`] } };
}

let shared;

describe.concurrent('S3 objects', () => {
  test('wait for a Seaweed that does not exist, say so, and can be deleted meanwhile', async () => {
    const { hub } = fleet;
    const spec = { clusterRef: { name: 'absent' }, reclaimPolicy: 'Delete' };
    const bucket = withFinalizer(object('Bucket', 'default/early', spec), 'bucket-protection');
    const nameless = object('S3Identity', 'default/nameless', { seaweedRef: { name: 'a/b' } });
    await hub.put(bucket, nameless);
    await hub.expectCondition(nameless, 'Ready', { reason: 'InvalidSpec', message: /spec.seaweedRef/ });
    await hub.expectEvent(bucket, /ClusterRefNotFound: The Seaweed default\/absent does not exist/);
    expect((await hub.get(bucket)).status).toMatchObject({ phase: 'Pending', observedGeneration: 1 });
    await hub.delete(bucket);
    await hub.expectGone(bucket);
    await hub.expectEvent(bucket, /CleanupSkipped/);
  });

  test.each(['hub', 'member'])(
    'of a kind that is not run, and whose CRD is new, get an Event on the %s',
    async (name) => {
      const server = fleet[name];
      const [first, second] = [object('AdminScript', 'default/first'), object('FutureKind', 'default/second')];
      await server.put(crdOf('AdminScript'), crdOf('FutureKind'), first, second);
      await server.expectEvent(first, /UnsupportedKind: Troupe does not run the kind AdminScript/);
      expect(await server.expectEvent(second, /UnsupportedKind/)).not.toContain('finalizer');
    },
  );

  test('in another namespace have access only while a grant selects it, and never delete data without one', async () => {
    const { hub } = fleet;
    await hub.put(namespace('storage'), namespace('team'));
    const objects = tenant('team/photos', { name: 'shared', namespace: 'storage' }, 'Delete');
    const [bucket, identity] = objects;
    const namespaceSelector = { matchLabels: { storage: 'shared' } };
    const from = objects.map(({ kind }) => ({ group: GROUP, kind, namespaceSelector }));
    const grant = object('ResourceReferenceGrant', 'storage/teams', { from, to: [{ group: GROUP, kind: 'Seaweed' }] });
    const spare = object('Bucket', 'team/spare', { clusterRef: bucket.spec.clusterRef, reclaimPolicy: 'Delete' });
    await hub.put(...objects, spare, grant);
    const weed = (shared = await Weed.start(hub, seaweed('storage/shared')));
    const own = object('Bucket', 'storage/own', { clusterRef: { name: 'shared' } });
    await hub.put(own, object('Bucket', 'storage/invalid', { clusterRef: { name: 'shared' }, versioning: 'Maybe' }));
    await hub.expectCondition(own, 'Ready');
    await hub.expectCondition(identity, 'ReferenceGranted', { status: 'False', reason: 'ReferenceGrantMissing' });
    expect((await hub.get(bucket)).metadata.finalizers).toBeUndefined();
    expect(await hasBucket(weed, 'photos')).toBe(false);

    await hub.put(namespace('team', { storage: 'shared' }));
    await allReady(hub, [...objects, spare]);
    expect(condition(await hub.get(bucket), 'ClusterRefForbidden')).toBeUndefined();
    const client = await clientFor(hub, weed, 'team/photos');
    await client.write('kept');

    const grantedAt = performance.now();
    await hub.delete(grant);
    await until('the key is refused', async () => (await client.read()) === 403);
    expect(performance.now() - grantedAt).toBeGreaterThan(GRACE_MS);
    await hub.expectCondition(spare, 'ClusterRefForbidden');
    await hub.delete(spare);
    await hub.expectGone(spare);
    expect(await hasBucket(weed, 'spare')).toBe(true);

    await hub.put(grant);
    await until('the same key works again', async () => (await client.read()) === 'kept');
    await allReady(hub, objects);
  });

  test('keep an add-on on a member unavailable until they work, and lose their keys but no data when it is removed', async () => {
    const { hub, member } = fleet;
    const [store, objects] = [seaweed('default/store'), tenant('default/logs', { name: 'store' })];
    const labels = { group: 'store', 'troupe.dev/seaweed': 'true' };
    await hub.put(o.remoteSecret('far', { far: member.kubeconfig() }, labels));
    await hub.put(o.placement('store', o.selecting({ group: 'store' })));
    await Promise.all([store, ...objects].map((each) => member.kindOf(each)));
    const archive = object('Bucket', 'default/archive', { clusterRef: { name: 'store' }, reclaimPolicy: 'Delete' });
    await fleet.publish('store', [store, archive, ...objects]);
    const install = o.install('store', 'far');
    await member.expectCondition(objects[0], 'Ready', { status: 'False', reason: 'NoReadyFiler' });
    await hub.expectCondition(install, 'Available', { status: 'False' });
    const weed = await Weed.start(member, store);
    await hub.expectCondition(install, 'Available');
    const client = await clientFor(member, weed, 'default/logs');
    await client.write('kept');

    // A deleted key Secret is noticed long before the next drift check.
    const secret = o.manifest('v1', 'Secret', 'default/logs');
    await member.delete(secret);
    await member.expect(secret, 'is back', undefined, 20_000);
    await allReady(member, objects);
    const renewed = await clientFor(member, weed, 'default/logs');
    await until('the new key works', async () => (await renewed.read()) === 'kept');

    await hub.delete(o.addon('store'));
    await hub.expectGone(install);
    for (const each of [...objects, secret]) await member.expectGone(each);
    await until('the key is refused', async () => (await renewed.read()) === 403);
    for (const name of ['logs', 'archive']) expect(await hasBucket(weed, name)).toBe(true);
    await hub.expectEvent(o.addon('store'), /DataKept.*Bucket default\/archive/);
  });

  test('that are deleted together with their Seaweed lose their keys when it returns', async () => {
    const { hub } = fleet;
    const [store, objects] = [seaweed('default/again'), tenant('default/notes', { name: 'again' }, 'Delete')];
    await hub.put(...objects);
    const weed = await Weed.start(hub, store);
    await allReady(hub, objects);
    const client = await clientFor(hub, weed, 'default/notes');
    await client.write('kept');

    await weed.stop('again-filer-0');
    await hub.delete(objects[2]);
    await hub.expect(objects[2], 'waits for the filer', ({ status }) => status.phase === 'Terminating');
    for (const each of [store, ...objects.slice(0, 2)]) await hub.delete(each);
    for (const each of objects) await hub.expectGone(each);

    // This server collects no garbage, so the test does.
    for (const example of [o.manifest('apps/v1', 'StatefulSet', 'any'), o.manifest('v1', 'Service', 'any')]) {
      const query = { labelSelector: 'app.kubernetes.io/instance=again' };
      for (const { metadata } of await hub.list(example, query)) await hub.delete({ ...example, metadata });
    }
    await hub.put(store);
    await hub.markReady(o.manifest('apps/v1', 'StatefulSet', 'default/again-master'));
    await weed.restart('again-filer-0');
    await until('the key is refused', async () => (await client.read()) === 403);
    expect(await hasBucket(weed, 'notes')).toBe(true);
  });
});

test('a pass that finds no difference writes nothing', async () => {
  const { hub } = fleet;
  const passes = async () => {
    const metrics = await (await fetch(`${fleet.replicas[0].url}/metrics`)).text();
    return Number(/^troupe_handling_seconds_count\{.*reconcile S3 objects.*\} (\d+)$/m.exec(metrics)[1]);
  };
  // A change to any grant starts a pass for each Seaweed that has objects, and two on the hub do.
  const from = [{ group: GROUP, kind: 'Bucket', namespace: 'nobody' }];
  const grant = (name) =>
    object('ResourceReferenceGrant', 'team/unused', { from, to: [{ group: '', kind: 'Secret', name }] });
  const round = async (name) => {
    const before = await passes();
    await hub.put(grant(name));
    await until('each has had a pass', async () => (await passes()) >= before + 2);
  };
  await round('first');
  const writes = await hub.writes();
  for (const name of ['second', 'third']) await round(name);
  expect(await hub.writes()).toBe(writes + 2);
});

describe.concurrent('afterwards', () => {
  test('nothing is said while the SeaweedFS operator runs, and each object is attended to once it stops', async () => {
    const { hub, member } = fleet;
    const operator = o.deployment('default/manager');
    operator.spec.template.spec.containers[0].image = 'ghcr.io/seaweedfs/seaweedfs-operator:1.0.36';
    await member.put(operator);
    await member.expectCondition(seaweed('default/store'), 'Managed', { status: 'False' });
    const bucket = object('Bucket', 'default/late', { clusterRef: { name: 'store' } });
    const script = withFinalizer(object('AdminScript', 'default/guarded'), 'adminscript-protection');
    await member.put(bucket, script);

    // The hub has no operator, and shows how long an Event takes.
    await hub.put(script);
    await hub.expectEvent(script, /UnsupportedKind/);
    expect(await member.eventsAbout(script)).toEqual([]);
    expect((await member.get(bucket)).status).toBeUndefined();

    await member.delete(operator);
    await member.expectCondition(bucket, 'Ready');
    await member.expectEvent(script, /adminscript-protection will block its deletion/);
    expect(await member.eventsAbout(script)).toHaveLength(1);
  });

  test('deleting the CRD of Buckets deletes no data', async () => {
    const { hub } = fleet;
    const spec = { clusterRef: { name: 'shared' }, reclaimPolicy: 'Delete' };
    const bucket = object('Bucket', 'storage/precious', spec);
    await hub.put(bucket);
    await hub.expectCondition(bucket, 'Ready');
    await hub.delete(crdOf('Bucket'));
    await hub.expectGone(crdOf('Bucket'));
    expect(await hasBucket(shared, 'precious')).toBe(true);
  });
});
