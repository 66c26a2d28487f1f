import { randomUUID, X509Certificate } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { gunzipSync } from 'node:zlib';
import pLimit from 'p-limit';
import { describe, expect, test } from 'vitest';
import { connectTo } from '../../src/adapters/kubernetes/connect.js';
import { discoverGroups } from '../../src/adapters/kubernetes/discovery.js';
import { profileFromFile } from '../../src/adapters/kubernetes/hub-profile.js';
import { runTool } from '../../src/cli/dev/processes.js';
import { Cache, whole } from '../../src/kube/cache.js';
import { ConfigMaps, Namespaces } from '../../src/resources/core.js';
import { childOf } from '../../src/system/signals.js';
import { until, useFleet } from '../support/fleet.js';
import { httpGateway, keyPairOf, tcpGateway, tunnelGateway } from '../support/gateways.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ members: 0, replicas: 0 });
const { signal } = childOf();
const isWatch = (request) => request.isWatch;
const any = () => true;
const status = (code, message, details) => ({ kind: 'Status', code, message, details });
const base64 = (text) => Buffer.from(text).toString('base64');
const readSystem = (api) => api.get(Namespaces, { name: 'kube-system' });

/** Gives a test a client, gateways and a namespace of its own, and closes them after it. */
function scenario(name, body) {
  test.concurrent(name, async ({ onTestFinished }) => {
    const { hub, lab } = fleet;
    const closing = (thing) => (onTestFinished(() => thing.close()), thing);
    const namespace = `n-${randomUUID()}`;
    await hub.put(o.namespace(namespace));
    const put = (key) => hub.put(o.configMap(`${namespace}/${key}`, {}));
    await body({
      namespace,
      put,
      gateway: async (make, options) => closing(await make(hub, options)),
      connect(url, { user, cluster, ...limits } = {}) {
        const profile = profileFromFile(lab.write(randomUUID(), hub.kubeconfig({ url, user })));
        const { api } = closing(connectTo({ ...profile, cluster: { ...profile.cluster, ...cluster } }, limits));
        return api;
      },
      /** `sees` writes an object and waits until the watch has delivered it. */
      async follow(api) {
        const problems = [];
        const onState = (problem) => problem && problems.push(problem);
        const cache = Cache.watch(api, { kind: ConfigMaps, query: { namespace }, project: whole, onState });
        const sees = async (key) => {
          await put(key);
          await until(`the watch delivers ${key}`, () => cache.get(`${namespace}/${key}`), 30_000);
        };
        await until('the cache has synced', () => cache.synced);
        await sees('first');
        return { cache, problems, sees };
      },
    });
  });
}

describe.concurrent.each(['HTTP/2', 'HTTP/1.1'])('over %s', (protocol) => {
  scenario('requests in a row share one kept-alive connection', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway, { protocol });
    const api = connect(front.url);
    await readSystem(api);
    const { connections } = front;
    for (let i = 0; i < 10; i++) await api.get(Namespaces, { name: i % 2 ? 'default' : 'absent' });
    expect([front.connections, front.sockets.size]).toEqual([connections, 1]);
  });

  scenario('a server with a path gets it before every request', async ({ gateway, connect, follow }) => {
    const front = await gateway(httpGateway, { protocol, prefix: '/k8s/clusters/c-1' });
    await follow(connect(`${front.url}/`));
    expect(front.requests.filter(({ url }) => !url.startsWith('/k8s/clusters/c-1/api/v1/'))).toEqual([]);
  });

  const gone = status(410, 'too old resource version');
  for (const [form, reply] of Object.entries({
    status: { status: 410, body: gone },
    event: { body: { type: 'ERROR', object: gone } },
  })) {
    scenario(`a 410 as ${form} causes a new list, which finds what was deleted`, async (t) => {
      const front = await t.gateway(httpGateway, { protocol });
      const { cache, problems, sees } = await t.follow(t.connect(front.url));
      front.answer(isWatch, reply);
      front.watches().at(-1).response.end();
      await fleet.hub.delete(o.configMap(`${t.namespace}/first`));
      await until('it lists again', () => front.lists().length === 2);
      await sees('second');
      expect([...cache.keys()]).toEqual([`${t.namespace}/second`]);
      expect(problems).toEqual([]);
    });
  }

  for (const [form, reply] of Object.entries({
    header: { status: 429, headers: { 'retry-after': '2' } },
    event: { body: { type: 'ERROR', object: status(429, 'slow down', { retryAfterSeconds: 2 }) } },
  })) {
    scenario(`a throttled watch waits as long as the ${form} asks`, async ({ gateway, connect, follow }) => {
      const front = await gateway(httpGateway, { protocol });
      front.answer(isWatch, reply);
      await follow(connect(front.url));
      const [refused, next] = front.watches();
      expect(next.at - refused.at).toBeGreaterThanOrEqual(2000);
    });
  }

  for (const [fault, reply] of Object.entries({
    'a 503': { status: 503, body: '<html>' },
    'a stream that ends at once': {},
    'an event that is cut short': { body: '{"type":"ADDED","obj\n' },
  })) {
    scenario(`after ${fault} a watch backs off, and resumes without listing`, async ({ gateway, connect, follow }) => {
      const front = await gateway(httpGateway, { protocol });
      front.answer(isWatch, { ...reply, times: 4 });
      const { cache } = await follow(connect(front.url));
      const times = front.watches().map(({ at }) => at);
      expect(times[4] - times[3]).toBeGreaterThanOrEqual(800);
      expect([front.lists().length, cache.problem]).toEqual([1, undefined]);
    });
  }

  scenario('a watch resumes after a dropped connection and after a clean end', async ({ gateway, connect, follow }) => {
    const front = await gateway(httpGateway, { protocol });
    const { sees } = await follow(connect(front.url));
    front.drop();
    await sees('after-drop');
    front.watches().at(-1).response.end();
    await sees('after-end');
    expect(front.lists()).toHaveLength(1);
  });

  scenario('a watch leaves a connection that has fallen silent', async ({ gateway, connect, follow }) => {
    const front = await gateway(httpGateway, { protocol });
    const wire = await gateway(() => tcpGateway(front));
    const limits = protocol === 'HTTP/2' ? { pingEveryMs: 200, pongWithinMs: 1000 } : { watchSilenceMs: 2000 };
    const { sees } = await follow(connect(wire.url, limits));
    wire.silence();
    await sees('after-silence');
    expect(front.lists()).toHaveLength(1);
  });

  scenario('a watch of something that never changes is not a failure', async ({ gateway, connect, follow }) => {
    const front = await gateway(httpGateway, { protocol });
    const { problems } = await follow(connect(front.url, { watchSilenceMs: 2500 }));
    await until('the watch is opened again', () => front.watches().length > 1);
    expect(problems).toEqual([]);
  });

  scenario('a request that is never answered meets its deadline', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway, { protocol });
    front.intercept = any;
    await expect(readSystem(connect(front.url, { requestMs: 300 }))).rejects.toThrow('no answer within 0.3 s');
  });

  scenario('a reply that is cut short is an error, not a shorter list', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway, { protocol });
    front.answer(any, { body: '{"metadata":{"resourceVersion":"1"},"items":[' });
    await expect(connect(front.url).list(Namespaces)).rejects.toThrow('cut short');
  });

  scenario('a write or a delete that rests on an old version is refused', async ({ gateway, connect, put }) => {
    const front = await gateway(httpGateway, { protocol });
    const api = connect(front.url).within({ signal, assertEntitled: any });
    const stale = await put('contested');
    const live = await api.patch(ConfigMaps, stale, { data: { a: 'été' } });
    await expect(api.patch(ConfigMaps, stale, { data: { a: '2' } })).rejects.toMatchObject({ code: 409 });
    await expect(api.remove(ConfigMaps, stale)).rejects.toMatchObject({ code: 409 });
    expect((await api.get(ConfigMaps, live.metadata)).data).toEqual({ a: 'été' });
    await api.remove(ConfigMaps, live);
    expect(await api.get(ConfigMaps, live.metadata)).toBeUndefined();
  });

  scenario('a client certificate is shown to the server', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway, { protocol, requestCert: true, rejectUnauthorized: false });
    const { cert, key } = keyPairOf(fleet.hub);
    const pair = { 'client-certificate-data': base64(cert), 'client-key-data': base64(key) };
    await readSystem(connect(front.url, { user: { token: fleet.lab.adminToken, ...pair } }));
    expect(front.requests[0].peer.fingerprint256).toBe(new X509Certificate(cert).fingerprint256);
  });
});

describe.concurrent('connections', () => {
  scenario('pings that are spaced out still find a silent connection, but no sooner', async (t) => {
    const front = await t.gateway(httpGateway, { protocol: 'HTTP/2' });
    const wire = await t.gateway(() => tcpGateway(front));
    const began = performance.now();
    const { sees } = await t.follow(
      t.connect(wire.url, { pingEveryMs: 1, pingRestMs: () => 3000, pongWithinMs: 1000 }),
    );
    wire.silence();
    await sees('after-silence');
    expect(performance.now() - began).toBeGreaterThan(3000);
  });

  scenario('a connection is pinged only once it has stopped answering requests', async (t) => {
    const front = await t.gateway(httpGateway);
    const api = t.connect(front.url, { pingEveryMs: 1000 });
    let stalls = 0;
    for (const end = performance.now() + 2500; performance.now() < end;) {
      const began = performance.now();
      await readSystem(api);
      // A stalled machine leaves the connection quiet, and then a ping is right.
      stalls += Math.floor((performance.now() - began) / 400);
    }
    const { pings } = front;
    expect(pings).toBeLessThanOrEqual(stalls);
    await until('the quiet connection is pinged', () => front.pings > pings);
  });

  scenario('a quiet watch is opened again as much more seldom as pings are', async (t) => {
    const front = await t.gateway(httpGateway);
    const began = performance.now();
    await t.follow(t.connect(front.url, { watchSilenceMs: 100, pingEveryMs: 1000, pingRestMs: () => 20_000 }));
    await until('the watch is opened again', () => front.watches().length > 1);
    expect(performance.now() - began).toBeGreaterThan(2000);
  });

  scenario('watches and parallel requests share one connection to an API server', async (t) => {
    const wire = await t.gateway(tcpGateway);
    const api = t.connect(wire.url);
    await Promise.all([t.follow(api), ...Array.from({ length: 40 }, () => readSystem(api))]);
    expect(wire.connections).toBe(1);
  });

  scenario("watches beyond the server's stream limit get another connection", async (t) => {
    const front = await t.gateway(httpGateway, { settings: { maxConcurrentStreams: 2 } });
    const api = t.connect(front.url);
    for (let i = 0; i < 3; i++) await t.follow(api);
    await until('all three are watching', () => front.watches().length === 3);
    expect(await readSystem(api)).toBeDefined();
    expect(front.connections).toBe(2);
  });

  scenario('one silent HTTP/1.1 connection condemns the idle ones', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway, { protocol: 'HTTP/1.1' });
    const wire = await gateway(() => tcpGateway(front));
    const api = connect(wire.url);
    await Promise.all([1, 2, 3, 4].map(() => readSystem(api)));
    wire.silence();
    await expect(readSystem(api.within({ signal, timeoutMs: 200 }))).rejects.toThrow('no answer');
    expect(await readSystem(api)).toBeDefined();
  });

  scenario('a server that accepts connections and says nothing is given up on', async ({ gateway, connect }) => {
    const wire = await gateway(tcpGateway, 'silent');
    await expect(readSystem(connect(wire.url, { connectMs: 200 }))).rejects.toThrow('no answer within 0.2 s');
  });

  scenario('proxy-url carries requests and watches, on tunnels that are kept', async ({ gateway, connect, follow }) => {
    const proxy = await gateway(tunnelGateway);
    const api = connect(fleet.hub.url, { cluster: { 'proxy-url': proxy.url } });
    for (let i = 0; i < 5; i++) await readSystem(api);
    expect(proxy.connections).toBe(1);
    await follow(api);
  });

  scenario('a proxy that never opens the tunnel does not outlast the deadline', async ({ gateway, connect }) => {
    const { port } = await gateway(tcpGateway, 'silent');
    const api = connect(fleet.hub.url, { cluster: { 'proxy-url': `http://127.0.0.1:${port}` }, requestMs: 300 });
    await expect(readSystem(api)).rejects.toThrow('no answer within 0.3 s');
  });

  scenario('requests wait their turn, and an urgent one goes past them', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    front.intercept = ({ url }) => url.endsWith('/stuck');
    const api = connect(front.url, { concurrency: 2 });
    for (let i = 0; i < 5; i++) api.get(Namespaces, { name: 'stuck' }).catch(() => {});
    expect(await readSystem(api.within({ signal, urgent: true }))).toBeDefined();
    expect(front.requests).toHaveLength(3);
  });

  scenario('a pace holds requests back within the bound, but not urgent ones', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    front.intercept = ({ url }) => url.endsWith('/stuck');
    const oneAtATime = pLimit(1);
    const api = connect(front.url, { concurrency: 8, pace: { run: (_signal, request) => oneAtATime(request) } });
    await readSystem(api);
    for (let i = 0; i < 5; i++) api.get(Namespaces, { name: 'stuck' }).catch(() => {});
    await readSystem(api.within({ signal, urgent: true }));
    expect(front.requests).toHaveLength(3);
  });
});

test.concurrent('GOAWAY fails no request and no watch, and no write is made twice', async ({ onTestFinished }) => {
  const server = await fleet.lab.startApiServer('balanced', { 'goaway-chance': 0.02 });
  const wire = await tcpGateway(server);
  const connection = connectTo({ ...profileFromFile(server.file), server: new URL(wire.url) });
  onTestFinished(() => [connection, wire].forEach((each) => each.close()));
  const api = connection.api.within({ signal, assertEntitled: any });
  const events = [];
  connection.api.watch(ConfigMaps, { namespace: 'default' }, ({ is }) => events.push(is));
  await until('it is watching', () => events.includes('connected'));
  let made = 0;
  while (wire.connections < 10) {
    const create = () => api.create(ConfigMaps, { metadata: { namespace: 'default', name: `map-${made++}` } });
    await Promise.all(Array.from({ length: 50 }, () => [create(), readSystem(api)]).flat());
  }
  await until('the watch has seen them all', () => events.filter((is) => is === 'put').length === made);
  expect(events.filter((is) => is !== 'put')).toEqual(['listing', 'listed', 'connected']);
  await until("only the watch's connection and the newest are left", () => wire.sockets.size <= 2);
});

describe.concurrent('reads', () => {
  scenario('a large list is gzipped, unless the kubeconfig disables that', async ({ gateway, connect, namespace }) => {
    const data = { text: 'x'.repeat(200_000) };
    await fleet.hub.put(o.configMap(`${namespace}/large`, data));
    const bytesFor = async (cluster) => {
      const wire = await gateway(tcpGateway);
      expect(await connect(wire.url, { cluster }).list(ConfigMaps, { namespace })).toMatchObject([{ data }]);
      return [...wire.sockets][0].bytesWritten;
    };
    expect(await bytesFor({})).toBeLessThan(20_000);
    expect(await bytesFor({ 'disable-compression': true })).toBeGreaterThan(200_000);

    const { relay } = await gateway(() => connectTo(profileFromFile(fleet.hub.file)));
    const request = { method: 'GET', path: `/api/v1/namespaces/${namespace}/configmaps`, signal: childOf().signal };
    const bodyWith = async (headers) => buffer((await relay({ ...request, headers })).body);
    const bodies = [await bodyWith({}), gunzipSync(await bodyWith({ 'accept-encoding': ['gzip'] }))];
    expect(bodies.map((body) => JSON.parse(body).items[0].data)).toEqual([data, data]);
  });

  scenario('a list comes in pages, and a page that fails fails the whole', async (t) => {
    await Promise.all(Array.from({ length: 510 }, (_, i) => t.put(`item-${i}`)));
    const front = await t.gateway(httpGateway);
    const list = () => t.connect(front.url).list(ConfigMaps, { namespace: t.namespace });
    expect(await list()).toHaveLength(510);
    expect(front.lists()).toHaveLength(2);

    const isLaterPage = ({ url }) => url.includes('continue=');
    front.answer(isLaterPage, { status: 500, body: status(500, 'etcd is away') });
    await expect(list()).rejects.toThrow('etcd is away');
    front.answer(isLaterPage, { status: 410, body: status(410, 'the continue token has expired') });
    expect((await t.follow(t.connect(front.url))).cache.values()).toHaveLength(511);
  });

  scenario('a list that never ends is an error', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    front.answer(any, { times: Infinity, body: { metadata: { resourceVersion: '1', continue: 'x' }, items: [] } });
    await expect(connect(front.url).list(Namespaces)).rejects.toThrow('does not end');
  });

  scenario('a throttled request is sent again when the server says, a few times', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    const api = connect(front.url);
    front.answer(any, { status: 429, headers: { 'retry-after': '2' } });
    expect(await readSystem(api)).toBeDefined();
    expect(front.requests[1].at - front.requests[0].at).toBeGreaterThanOrEqual(1990);
    front.answer(any, { status: 429, headers: { 'retry-after': '0.01' }, times: Infinity });
    await expect(readSystem(api)).rejects.toMatchObject({ code: 429 });
  });

  scenario("only an API server's 404 means that something is absent", async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    const api = connect(front.url);
    expect(await api.get(Namespaces, { name: 'absent' })).toBeUndefined();
    expect(await api.discover('absent.example/v1', 'Thing')).toBeUndefined();
    front.answer(any, { status: 404, body: '404 page not found' });
    await expect(readSystem(api)).rejects.toThrow('other than a Kubernetes API server');
  });
});

describe('discovery', () => {
  scenario('an aggregated API that is down is unknown, and never taken for one without kinds', async ({ connect }) => {
    const api = connect(fleet.hub.url);
    const kinds = await api.discoverAll();
    expect(kinds).toContainEqual({ group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true });
    expect(kinds.filter(({ kind }) => kind === 'HorizontalPodAutoscaler')).toMatchObject([{ version: 'v2' }]);
    expect(kinds.map(({ kind }) => kind)).not.toContain('TokenReview');

    const [group, service] = ['down.example.com', { namespace: 'default', name: 'absent' }];
    const spec = { group, version: 'v1', groupPriorityMinimum: 100, versionPriority: 100, service };
    await fleet.hub.put(o.manifest('apiregistration.k8s.io/v1', 'APIService', `v1.${group}`, { spec }));
    const find = async (wanted) => (await api.servedApis()).find(({ apiVersion }) => apiVersion === wanted);
    expect(await until('it is listed', () => find(`${group}/v1`))).toEqual({ apiVersion: `${group}/v1` });
    expect((await find('apps/v1')).kinds).toContain('Deployment');
    await expect(api.discoverAll()).rejects.toThrow(`${group}/v1 does not answer`);
    await fleet.hub.kubectl(['delete', 'apiservice', `v1.${group}`]);
  });

  test('a server without aggregated discovery is refused, with the version that has it', async () => {
    const old = { json: async ({ path }) => ({ kind: path === '/api' ? 'APIVersions' : 'APIGroupList' }) };
    await expect(discoverGroups(old, {})).rejects.toThrow('Kubernetes 1.27 or later');
  });
});

describe.concurrent('credentials', () => {
  const settings = { name: 'client.authentication.k8s.io/exec', extension: { audience: 'east', nested: { n: [1] } } };
  for (const [what, fields] of Object.entries({
    'a plain cluster': { 'insecure-skip-tls-verify': false },
    'its extension': { extensions: [{ name: 'other', extension: { a: 1 } }, settings], 'disable-compression': true },
  })) {
    scenario(`a credential command is told of ${what} what kubectl tells it`, async ({ gateway, namespace }) => {
      const { hub, lab } = fleet;
      const told = lab.write(`${namespace}.told`, '');
      const [apiVersion, kind] = ['client.authentication.k8s.io/v1', 'ExecCredential'];
      const reply = JSON.stringify({ apiVersion, kind, status: { token: lab.adminToken } });
      const args = ['-c', 'printf %s "$KUBERNETES_EXEC_INFO" > "$0"; echo "$1"', told, reply];
      const exec = { apiVersion, command: '/bin/sh', args, provideClusterInfo: true, interactiveMode: 'Never' };
      const config = JSON.parse(hub.kubeconfig({ user: { exec } }));
      const authority = lab.write(`${namespace}.crt`, hub.certificate);
      config.clusters[0].cluster = { server: hub.url, 'certificate-authority': authority, ...fields };
      const file = lab.write(namespace, JSON.stringify(config));
      await runTool({
        program: lab.programs.kubectl,
        args: ['--kubeconfig', file, 'get', '--raw', '/version'],
        env: {},
      });
      const byKubectl = JSON.parse(readFileSync(told, 'utf8'));
      lab.write(`${namespace}.told`, '');
      await readSystem((await gateway(() => connectTo(profileFromFile(file)))).api);
      expect(JSON.parse(readFileSync(told, 'utf8'))).toEqual(byKubectl);
    });
  }

  scenario('a token file is read again when its token is refused', async ({ connect, namespace }) => {
    const api = connect(fleet.hub.url, { user: { tokenFile: fleet.lab.write(namespace, 'stale') } });
    await expect(readSystem(api)).rejects.toMatchObject({ code: 401 });
    fleet.lab.write(namespace, `${fleet.lab.adminToken}\n`);
    expect(await readSystem(api)).toBeDefined();
  });

  scenario('a rotated token file is picked up while the old token still works', async (t) => {
    const front = await t.gateway(httpGateway);
    const tokenFile = fleet.lab.write(t.namespace, fleet.lab.adminToken);
    const api = t.connect(front.url, { user: { tokenFile }, rereadMs: 50 });
    await readSystem(api);
    await fleet.hub.put(o.manifest('v1', 'ServiceAccount', `${t.namespace}/next`));
    const { token, expiresAt } = await fleet.hub.api.requestToken({ namespace: t.namespace, name: 'next' }, 600);
    expect(Math.round((expiresAt - Date.now()) / 60_000)).toBe(10);
    fleet.lab.write(t.namespace, token);
    await until(
      'the new token is sent',
      async () => (await api.version()) && front.requests.at(-1).headers.authorization === `Bearer ${token}`,
    );
    expect(front.connections).toBe(1);
  });

  scenario('a refusal that repeats the token is passed on without it', async ({ gateway, connect }) => {
    const front = await gateway(httpGateway);
    front.answer(any, { status: 403, body: status(403, `no access for ${fleet.lab.adminToken}`) });
    await expect(readSystem(connect(front.url))).rejects.toThrow(/^no access for \[redacted\]$/);
  });
});

describe.concurrent('the write gate', () => {
  const lost = () => {
    throw new Error('the lock is lost');
  };

  scenario('no kind of write leaves without a lock', async ({ gateway, connect, put }) => {
    const front = await gateway(httpGateway);
    const [live, open] = [await put('gated'), connect(front.url)];
    const writes = [
      (api) => api.create(ConfigMaps, live),
      (api) => api.patch(ConfigMaps, live, {}),
      (api) => api.patchStatus(ConfigMaps, live, {}),
      (api) => api.apply(ConfigMaps, live, live),
      (api) => api.remove(ConfigMaps, live),
      (api) => api.putSubresource(ConfigMaps, live, 'status'),
      (api) => api.requestToken(live.metadata, 600),
    ];
    for (const write of writes) {
      await expect(write(open)).rejects.toThrow('without a lock');
      await expect(write(open.within({ signal, assertEntitled: lost }))).rejects.toThrow('the lock is lost');
    }
    await readSystem(open);
    expect(front.requests.map(({ method }) => method)).toEqual(['GET']);
  });

  scenario('a write that waited to be sent again is checked again', async ({ gateway, connect, put }) => {
    const front = await gateway(httpGateway);
    front.answer(any, { status: 429, headers: { 'retry-after': '0.01' } });
    const api = connect(front.url).within({ signal, assertEntitled: () => front.requests.length > 0 && lost() });
    await expect(api.remove(ConfigMaps, await put('kept'))).rejects.toThrow('the lock is lost');
    expect(front.requests).toHaveLength(1);
  });
});

test('a stall of this process is not held against the server', async ({ onTestFinished }) => {
  const connection = connectTo(profileFromFile(fleet.hub.file), { connectMs: 1500, requestMs: 1500 });
  onTestFinished(() => connection.close());
  const reply = readSystem(connection.api);
  await new Promise(setImmediate);
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, 1600);
  expect(await reply).toBeDefined();
});
