import { randomBytes } from 'node:crypto';
import { beforeAll, describe, expect, test } from 'vitest';
import * as o from '../support/objects.js';
import { condition, hub, IMAGES, kubectl, until, untilReady } from './support.js';

const HOME = 'seaweed';
const FILER = `http://store-filer.${HOME}.svc:8888`;
const MASTER = `http://store-master.${HOME}.svc:9333`;
const WITHIN_MS = 180_000;

const seaweed = o.manifest('seaweed.seaweedfs.com/v1', 'Seaweed', `${HOME}/store`, {
  spec: {
    image: IMAGES.seaweed,
    master: { replicas: 1, volumeSizeLimitMB: 16 },
    volume: { replicas: 2, requests: { storage: '1Gi' }, storageClassName: HOME },
    filer: { replicas: 1, persistence: { enabled: true, storageClassName: HOME } },
  },
});

/** The node has no provisioner. */
const disks = ['a', 'b', 'c'].map((name) =>
  o.manifest('v1', 'PersistentVolume', `${HOME}-${name}`, {
    spec: {
      storageClassName: HOME,
      capacity: { storage: '4Gi' },
      accessModes: ['ReadWriteOnce'],
      hostPath: { path: `/var/lib/disks/${HOME}-${name}`, type: 'DirectoryOrCreate' },
    },
  }),
);

/** They are large enough for the filer to keep them on volume servers. */
const files = new Map<string, string>();

async function ask(url: string, init?: RequestInit): Promise<string> {
  const reply = await fetch(url, { ...init, signal: AbortSignal.timeout(10_000) });
  const body = await reply.text();
  if (!reply.ok) throw new Error(`${url}: ${reply.status} ${body}`);
  return body;
}

/** How many of SeaweedFS's volumes each server has, by the name of its pod. */
async function volumeCounts(): Promise<Record<string, number>> {
  const { Topology } = JSON.parse(await ask(`${MASTER}/dir/status`));
  const servers = (Topology.DataCenters ?? []).flatMap(({ Racks }) => Racks).flatMap(({ DataNodes }) => DataNodes);
  return Object.fromEntries(servers.map(({ Url, Volumes }) => [Url.split('.')[0], Volumes]));
}

/** Writes a file into a new volume on that server. Few volumes make a short drain, because each takes 10 s to move. */
async function writeOn(server: string): Promise<void> {
  const dataNode = `${server}.store-volume-peer.${HOME}:8444`;
  await ask(`${MASTER}/vol/grow?count=1&collection=${server}&dataNode=${dataNode}`);
  const content = randomBytes(100_000).toString('hex');
  await until('the filer takes a file', () =>
    ask(`${FILER}/files/${server}?collection=${server}`, { method: 'PUT', body: content }),
  );
  files.set(server, content);
}

async function expectEveryFile(): Promise<void> {
  expect(files.size).toBe(2);
  for (const [name, content] of files) {
    const read = await until(`${name} is read`, () => ask(`${FILER}/files/${name}`));
    expect(read === content, `${name} is unchanged`).toBe(true);
  }
}

async function serverPods(): Promise<{ name: string; uid: string; isReady: boolean }[]> {
  const { items } = await hub.request('GET', `/api/v1/namespaces/${HOME}/pods`);
  return items
    .filter(({ metadata }) => metadata.ownerReferences[0].kind === 'StatefulSet')
    .map((pod) => ({ ...pod.metadata, isReady: condition(pod, 'Ready')?.status === 'True' }));
}

describe('a Seaweed with real servers', () => {
  beforeAll(() => hub.put(o.namespace(HOME), ...disks, seaweed));

  test('becomes ready, and stores files on both volume servers', async () => {
    await untilReady(seaweed, WITHIN_MS);
    await until('both servers have joined', async () => Object.keys(await volumeCounts()).length === 2);
    await writeOn('store-volume-0');
    await writeOn('store-volume-1');
    await expectEveryFile();
    expect((await volumeCounts())['store-volume-1']).toBeGreaterThan(0);
  });

  test('keeps its files through a restart of every pod', async () => {
    const before = (await serverPods()).map(({ uid }) => uid);
    expect(before).toHaveLength(4);
    await kubectl(['-n', HOME, 'delete', 'pods', '--all', '--wait=false']);
    const areReplaced = async () =>
      (await serverPods()).filter(({ uid, isReady }) => isReady && !before.includes(uid)).length === before.length;
    await until('every pod is new and ready', areReplaced, WITHIN_MS);
    await expectEveryFile();
  });

  test('keeps its files when a volume server is drained, and keeps that claim', async () => {
    await hub.patch(seaweed, { spec: { volume: { replicas: 1 } } });
    const isGone = async () => !(await serverPods()).some(({ name }) => name === 'store-volume-1');
    await until('the second volume server is gone', isGone, WITHIN_MS);
    await untilReady(seaweed, WITHIN_MS);
    await expectEveryFile();
    expect(await kubectl(['-n', HOME, 'get', 'pvc', '-o', 'name'])).toContain('store-volume-1');
  });
});
