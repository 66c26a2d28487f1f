import { randomBytes } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { GetObjectCommand, ListObjectsV2Command, PutObjectCommand, S3Client } from '@aws-sdk/client-s3';
import { beforeAll, describe, expect, test } from 'vitest';
import * as o from '../support/objects.js';
import { condition, hub, IMAGES, kubectl, NAMESPACE, replicas, until, untilReady } from './support.js';

const HOME = 'secured';
const GATEWAY = `http://store-s3.${HOME}.svc:8333`;
const WITHIN_MS = 240_000;

const file = readFileSync('examples/seaweed-s3/store.yaml', 'utf8').replace(/image: .*/, `image: ${IMAGES.seaweed}`);
const seaweed = o.manifest('seaweed.seaweedfs.com/v1', 'Seaweed', `${HOME}/store`);
const inHome = (...args: string[]) => kubectl(['-n', HOME, ...args]);

/** The node has no provisioner. */
const disks = ['store-master-store-master-0', 'mount0-store-volume-0', 'store-filer-store-filer-0'].map((name) =>
  o.manifest('v1', 'PersistentVolume', `${HOME}-${name}`, {
    spec: {
      claimRef: { namespace: HOME, name },
      capacity: { storage: '10Gi' },
      accessModes: ['ReadWriteOnce'],
      hostPath: { path: `/var/lib/disks/${HOME}-${name}`, type: 'DirectoryOrCreate' },
    },
  }),
);

/** It is large enough to be kept on the volume server. */
const photo = randomBytes(100_000).toString('hex');
let credentials: { accessKeyId: string; secretAccessKey: string };

async function send(command) {
  const options = { endpoint: GATEWAY, region: 'us-east-1', forcePathStyle: true, maxAttempts: 1 };
  const client = new S3Client({ ...options, credentials: { ...credentials } });
  try {
    const reply = await client.send(command, { abortSignal: AbortSignal.timeout(15_000) });
    return await reply.Body?.transformToString();
  } finally {
    client.destroy();
  }
}

const write = (Key: string, Bucket = 'photos') => send(new PutObjectCommand({ Bucket, Key, Body: photo }));
const isIntact = async (Key: string) => (await send(new GetObjectCommand({ Bucket: 'photos', Key }))) === photo;
const FORBIDDEN = { $metadata: { httpStatusCode: 403 } };

/** The running pods of each component. */
async function pods(): Promise<Record<string, { uid: string; image: string; createdAt: number; readyAt: number }>> {
  const { items } = await hub.request('GET', `/api/v1/namespaces/${HOME}/pods`);
  const running = items.filter((pod) => !pod.metadata.deletionTimestamp && condition(pod, 'Ready')?.status === 'True');
  return Object.fromEntries(
    running.map((pod) => [
      pod.metadata.labels['app.kubernetes.io/component'],
      {
        uid: pod.metadata.uid,
        image: pod.spec.containers[0].image,
        createdAt: Date.parse(pod.metadata.creationTimestamp),
        readyAt: Date.parse(condition(pod, 'Ready').lastTransitionTime),
      },
    ]),
  );
}

describe('a secured Seaweed with a bucket and credentials, from one file', () => {
  beforeAll(async () => {
    await hub.put(o.namespace(HOME), ...disks);
    await kubectl(['-n', HOME, 'apply', '-f', '-'], file);
  });

  test('serves an S3 client as soon as everything says that it is ready', async () => {
    await kubectl(['-n', HOME, 'wait', '--for=condition=Ready', `--timeout=${WITHIN_MS}ms`, '-f', '-'], file);
    const { data } = await hub.get(o.manifest('v1', 'Secret', `${HOME}/photos-key`));
    credentials = { accessKeyId: atob(data.accessKey), secretAccessKey: atob(data.secretKey) };
    await write('first');
    expect(await isIntact('first')).toBe(true);
  });

  test('refuses whoever has no key or no token, and what the policy does not allow', async () => {
    expect((await fetch(`${GATEWAY}/photos/first`)).status).toBe(403);
    expect((await fetch(`http://store-filer.${HOME}.svc:8888/buckets/photos/first`)).status).toBe(401);
    await expect(write('first', 'other')).rejects.toMatchObject(FORBIDDEN);
  });

  test('shows the key nowhere but in its Secret', async () => {
    const logsOf = async ({ name }) => kubectl(['-n', NAMESPACE, 'logs', name]);
    const texts = await Promise.all([
      kubectl(['-n', HOME, 'get', '-o', 'json', '-f', '-'], file),
      inHome('get', 'pods,jobs,configmaps,events', '-o', 'json'),
      ...(await replicas()).map(logsOf),
    ]);
    for (const key of Object.values(credentials)) expect(texts.some((text) => text.includes(key))).toBe(false);
  });

  test('stops a bad image at the master, says why, and leaves the other pods alone', async () => {
    const { volume, filer, s3 } = await pods();
    await hub.patch(seaweed, { spec: { image: IMAGES.missing } });
    const namesThePod = (live) =>
      /store-master\S*\b.*(ErrImagePull|ImagePullBackOff)/.test(condition(live, 'Ready').message);
    await hub.expect(seaweed, "gives the pod's reason", namesThePod, WITHIN_MS);
    expect(await pods()).toMatchObject({ volume, filer, s3 });
  });

  test('then upgrades to a good image in order, and keeps its data', async () => {
    await hub.patch(seaweed, { spec: { image: IMAGES.seaweedNext } });
    await untilReady(seaweed, WITHIN_MS);
    const { master, volume, filer, s3 } = await pods();
    expect([master, volume, filer, s3].map(({ image }) => image)).toEqual(Array(4).fill(IMAGES.seaweedNext));
    expect(volume.createdAt).toBeGreaterThanOrEqual(master.readyAt);
    expect(filer.createdAt).toBeGreaterThanOrEqual(volume.readyAt);
    expect(s3.createdAt).toBeGreaterThanOrEqual(volume.readyAt);
    expect(await isIntact('first')).toBe(true);
    await write('second');
    expect(await isIntact('second')).toBe(true);
  });

  test('refuses the key once its S3Credentials are deleted, and does not open to everyone', async () => {
    await inHome('delete', 's3credentials', 'gallery', '--timeout=60s');
    const list = () =>
      send(new ListObjectsV2Command({ Bucket: 'photos' })).then(
        () => undefined,
        (error) => error,
      );
    expect(await until('the key is refused', list)).toMatchObject(FORBIDDEN);
    expect((await fetch(`${GATEWAY}/photos/first`)).status).toBe(403);
  });

  test('keeps the objects when the Bucket is deleted, and serves them to a new key', async () => {
    await inHome('delete', 'bucket', 'photos', '--timeout=60s');
    const again = file.replace(IMAGES.seaweed, IMAGES.seaweedNext);
    await kubectl(['-n', HOME, 'apply', '-f', '-'], again);
    await kubectl(['-n', HOME, 'wait', '--for=condition=Ready', '--timeout=60s', '-f', '-'], again);
    const { data } = await hub.get(o.manifest('v1', 'Secret', `${HOME}/photos-key`));
    expect(atob(data.accessKey)).not.toBe(credentials.accessKeyId);
    credentials = { accessKeyId: atob(data.accessKey), secretAccessKey: atob(data.secretKey) };
    expect(await isIntact('first')).toBe(true);
  });
});
