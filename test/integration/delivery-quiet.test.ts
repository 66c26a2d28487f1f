import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import { connect, createSecureServer } from 'node:http2';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import * as d from '../support/delivery.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet();

/** Stands before the member with its certificate, and notes each request that passes. */
async function tap(member) {
  const [key, cert] = ['key', 'crt'].map((type) =>
    readFileSync(join(fleet.lab.folder, member.name, `apiserver.${type}`)),
  );
  const requests = [];
  const upstream = connect(member.url, { ca: cert });
  const server = createSecureServer({ key, cert }).on('stream', (incoming, headers) => {
    const seen = { method: headers[':method'], url: new URL(headers[':path'], member.url), open: true };
    requests.push(seen);
    if (upstream.destroyed) return incoming.destroy();
    const onward = upstream.request(headers, { endStream: seen.method === 'GET' });
    onward.on('error', () => incoming.destroy());
    onward.on('response', (answer) => {
      if (incoming.destroyed || incoming.closed) return;
      incoming.respond(answer);
      onward.pipe(incoming);
    });
    if (seen.method !== 'GET') incoming.pipe(onward);
    incoming.on('error', () => onward.destroy());
    incoming.on('close', () => {
      seen.open = false;
      onward.destroy();
    });
  });
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    upstream.destroy();
  });
  return { requests, kubeconfig: () => member.kubeconfig({ url: `https://127.0.0.1:${server.address().port}` }) };
}

test('it writes only what drifted, also after a restart, and looks only at its own objects', async () => {
  const { hub, member } = fleet;
  const tapped = await tap(member);
  const { requests } = tapped;
  const [edited, deleted, sentinel] = ['edited', 'deleted', 'sentinel'].map((name) =>
    o.configMap(`quiet/${name}`, { a: 'right' }),
  );
  const workload = o.deployment('quiet/{{CLUSTER_NAME}}');
  workload.spec.template.spec.containers[0].resources = { limits: { cpu: 0.5, memory: '1024Mi' } };
  const kept = [o.namespace('quiet'), edited, deleted, sentinel, o.secret('quiet/secret', { a: 'b' })];
  const rest = [
    workload,
    d.crd('quiet.example.com'),
    d.widget('quiet.example.com', 'quiet/widget'),
    d.clusterRole('quiet'),
  ];
  await fleet.register('quiet', ['quiet'], tapped);
  await fleet.publish('quiet', [...kept, ...rest]);
  await member.markReady(o.deployment('quiet/quiet'));
  await fleet.available('quiet', ['quiet']);

  await fleet.replicas[0].child.stop('SIGTERM');
  const restart = requests.length;
  await member.patch(edited, { data: { a: 'wrong' } });
  await member.delete(deleted);
  await fleet.startReplica('successor');
  const repaired = (map) => member.expect(map, 'is repaired', ({ data }) => data.a === 'right');
  await Promise.all([edited, deleted].map(repaired));
  // Passes of one add-on never overlap, so this repair shows that the first pass has ended.
  await member.patch(sentinel, { data: { a: 'wrong' } });
  await repaired(sentinel);
  const written = requests
    .slice(restart)
    .filter(({ method }) => method !== 'GET')
    .map(({ url }) => url.pathname.split('/').at(-1));
  expect(written.filter((name) => name !== 'inventory.quiet.quiet').sort()).toEqual(['deleted', 'edited', 'sentinel']);

  // The cluster's survey watches its nodes.
  const delivering = () => requests.filter(({ url }) => !url.pathname.endsWith('/nodes'));
  const collections = delivering().filter(({ url }) => ['limit', 'watch'].some((key) => url.searchParams.has(key)));
  const selectors = collections.map(({ url }) => url.searchParams.get('labelSelector'));
  expect(new Set(selectors)).toEqual(new Set(['troupe.dev/cluster=quiet', 'troupe.dev/inventory=quiet']));

  const expectWatches = (plurals) =>
    until(
      `it watches [${plurals}]`,
      () => {
        const watches = delivering().filter(({ url, open }) => open && url.searchParams.has('watch'));
        expect(watches.map(({ url }) => url.pathname.split('/').at(-1)).sort()).toEqual(plurals);
        return true;
      },
      20_000,
    );
  await fleet.publish('quiet', kept);
  await expectWatches(['configmaps', 'namespaces', 'secrets']);
  await hub.delete(o.addon('quiet'));
  await expectWatches([]);
});
