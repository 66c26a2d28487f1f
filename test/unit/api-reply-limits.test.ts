import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { connectThrough } from '../../src/adapters/kubernetes/connect.js';
import { FileReply } from '../../src/api/contract.js';
import { HubAccess } from '../../src/api/hub-access.js';
import { PROXY_REQUESTS, proxyMount } from '../../src/api/proxy/handler.js';
import { Catalog } from '../../src/api/rest/catalog.js';
import { Lists } from '../../src/api/rest/listing.js';
import { ApiRouter } from '../../src/api/router.js';
import { Namespaces } from '../../src/resources/core.js';
import { ManagedClusters } from '../../src/resources/ocm/cluster.js';
import { childOf } from '../../src/system/signals.js';
import { get, listening, untilTestEnds } from '../support/relays.js';

const MIB = 1024 * 1024;

describe("a member's reply", () => {
  async function memberThat(answers) {
    const { port } = await listening(http.createServer((request, response) => answers(response, request)));
    async function dial() {
      const socket = net.connect(port, '127.0.0.1');
      await once(socket, 'connect');
      return socket;
    }
    const connection = connectThrough({ dial, onArrival() {} }, 'edge');
    onTestFinished(() => connection.close());
    return connection;
  }

  test.each([
    ['is larger than 64 MiB', () => Buffer.alloc(64 * MIB + 1, ' ')],
    ['has more than 2000000 values', () => `[${'{},'.repeat(2_000_000)}{}]`],
  ])('to the controller is not parsed if it %s', async (message, bodyOf) => {
    const { api } = await memberThat((response) => response.end(bodyOf()));
    await expect(api.get(Namespaces, { name: 'a' })).rejects.toThrow(message);
  });

  test('to a list is asked for in smaller pages if it is too large, and not from the cache', async () => {
    const asked = [];
    const { api } = await memberThat((response, { url }) => {
      const query = new URL(url, 'http://member').searchParams;
      asked.push([query.get('limit'), query.get('resourceVersion')]);
      const bulk = query.get('limit') === '500' ? Array(2_000_000).fill(0) : [];
      const items = [{ metadata: { name: 'a', uid: 'u', resourceVersion: '1' }, bulk }];
      response.end(JSON.stringify({ metadata: { resourceVersion: '1' }, items }));
    });
    expect(await api.list(Namespaces, { mayLag: true })).toHaveLength(1);
    expect(asked).toEqual([
      ['500', '0'],
      ['100', null],
    ]);
  });

  test('through the proxy has 16 KiB of headers at most', async () => {
    const { relay } = await memberThat((response) => response.setHeader('warning', 'x'.repeat(17 * 1024)).end());
    await expect(relay(get('/'))).rejects.toThrow('headers are larger than 16 KiB');
  });
});

test('a list of large objects is read from the hub in smaller batches, and ends its page early', async () => {
  const limits = [];
  const server = http.createServer((request, response) => {
    const query = new URL(request.url, 'http://hub').searchParams;
    const [from, limit] = [Number(query.get('continue')), Number(query.get('limit'))];
    limits.push(limit);
    const names = Array.from({ length: 12 }, (_, i) => `c${10 + i}`).slice(from, from + limit);
    const metadata = { resourceVersion: '1', continue: from + limit < 12 ? String(from + limit) : undefined };
    const items = names.map((name) => ({ metadata: { name }, bulk: 'x'.repeat(MIB) }));
    response.end(JSON.stringify({ metadata, items }));
  });
  const profile = { server: new URL(`http://127.0.0.1:${(await listening(server)).port}`), cluster: {}, user: {} };
  const hub = new HubAccess(profile, untilTestEnds(), false);
  onTestFinished(() => hub.close());
  const caller = { user: 'ann', groups: [], extra: {}, signal: untilTestEnds() };
  const call = { caller, base: 'http://troupe', query: new URLSearchParams(), may: async () => false };
  const { data, pagination } = await new Lists(hub).stored(
    call,
    new Catalog([ManagedClusters]).named('managedclusters'),
  );
  expect([limits, data.map(({ id }) => id)]).toEqual([
    [500, 100, 20, 4],
    ['c10', 'c11', 'c12'],
  ]);
  expect(pagination.next).toContain('marker=');
});

test('a replica limits the proxied requests that one user, and that all, have open over all clusters', async () => {
  const mount = proxyMount({}, {});
  let clusters = 0;
  function open(user, over = childOf()) {
    const call = { url: `/k8s/clusters/c${clusters++}/`, base: 'http://troupe', caller: { user }, signal: over.signal };
    return mount.request({ ...call, note() {}, authorize() {} }, {}, { destroyed: true });
  }
  const fill = (user, over) => Promise.all(Array.from({ length: PROXY_REQUESTS.atOnce }, () => open(user, over)));
  const anns = childOf();
  await fill('ann', anns);
  await expect(open('ann')).rejects.toThrow('2000 open requests to clusters from a user');
  await fill('bob');
  await expect(open('cy')).rejects.toMatchObject({ status: 429 });
  anns.abort();
  await expect(open('cy')).resolves.toBeUndefined();
});

test('a file is served with its type and the safe headers, and no name leads out of its folder', async () => {
  const profile = { server: new URL('http://127.0.0.1:1'), cluster: {}, user: {} };
  const router = new ApiRouter({ profile, kinds: [], observeOnly: false, log: pino({ level: 'silent' }) });
  onTestFinished(() => router.close());
  const handle = ({ params }) => new FileReply(`${process.cwd()}/web`, params['*'], { 'x-own': 'kept' });
  router.openRoute({ method: 'GET', path: '/files/*', handle });
  const { port } = await listening(http.createServer(router.handle));
  const read = (name) => fetch(`http://127.0.0.1:${port}/files/${name}`);
  expect(Object.fromEntries((await read('index.html')).headers)).toMatchObject({
    'content-type': 'text/html; charset=utf-8',
    'cache-control': 'no-store',
    'x-content-type-options': 'nosniff',
    'x-own': 'kept',
  });
  for (const name of ['..%2fpackage.json', 'styles%2f..%2f..%2fpackage.json', 'styles', 'absent', 'a%00b']) {
    expect([name, await (await read(name)).json()]).toMatchObject([name, { status: 404, code: 'NotFound' }]);
  }
});
