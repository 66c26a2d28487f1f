import { expect, test } from 'vitest';
import * as o from '../support/objects.js';
import { fleet, hub, IMAGES, podRunning, troupe, until, workload } from './support.js';

function webServer(version: string, image: string): object[] {
  const pod = podRunning(`echo ${version} on {{CLUSTER_NAME}} > /tmp/index.html; exec httpd -f -p 80 -h /tmp`, {
    image,
    readinessProbe: { httpGet: { port: 80 }, periodSeconds: 1 },
  });
  const spec = { selector: { app: 'web' }, ports: [{ port: 80 }] };
  return [
    o.namespace('web'),
    workload('Deployment', 'web/web', pod, { replicas: 2 }),
    o.manifest('v1', 'Service', 'web/web', { spec }),
  ];
}

async function served(): Promise<string> {
  const reply = await fetch('http://web.web.svc', { signal: AbortSignal.timeout(2000) });
  return (await reply.text()).trim();
}

async function readyImages(): Promise<string[]> {
  const { items } = await hub.request('GET', '/api/v1/namespaces/web/pods');
  return items
    .filter(({ metadata, status }) => !metadata.deletionTimestamp && status.containerStatuses?.[0].ready)
    .map(({ spec }) => spec.containers[0].image);
}

test('an add-on with real pods rolls out, upgrades and is removed', async () => {
  await fleet.deliver('web', webServer('one', IMAGES.busybox));
  await fleet.available('web', ['web']);
  expect(await readyImages()).toEqual([IMAGES.busybox, IMAGES.busybox]);
  await until('the first version is served', async () => (await served()) === 'one on web');

  await fleet.publish('web', webServer('two', IMAGES.busyboxNext));
  await until('the second revision is complete', async () => {
    const { code, text } = await troupe('rollout', 'status', 'web');
    expect(code, text).toBe(0);
    return text.includes('revision 2');
  });
  expect(await readyImages()).toEqual([IMAGES.busyboxNext, IMAGES.busyboxNext]);
  await until('the second version is served', async () => (await served()) === 'two on web');

  await hub.delete(o.addon('web'));
  await hub.expectGone(o.addon('web'));
  await until('no pod is left', async () => (await readyImages()).length === 0);
});
