import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import net from 'node:net';
import { gzipSync } from 'node:zlib';
import { describe, expect, onTestFinished, test } from 'vitest';
import { WebSocketServer } from 'ws';
import { memberConnector } from '../../src/adapters/kubernetes/connect.js';
import { TunnelAgent } from '../../src/api/tunnel/agent.js';
import { until } from '../../src/cli/dev/processes.js';
import { Namespaces } from '../../src/resources/core.js';
import { newPassword } from '../../src/resources/tunnel.js';
import { certificateChain } from '../support/chain.js';
import { tcpGateway } from '../support/gateways.js';
import { bodyOf, get, listening, log, untilTestEnds } from '../support/relays.js';

/** A name that only the proxies here can resolve. */
const HIDDEN = 'member.invalid';
const chain = await certificateChain(HIDDEN);
const OBJECT = { gitVersion: 'v1', metadata: { name: 'a', uid: 'u', resourceVersion: '7' }, items: [] };
const ANSWER = JSON.stringify(OBJECT);
const { NGHTTP2_INTERNAL_ERROR, NGHTTP2_REFUSED_STREAM } = http2.constants;
const ignore = () => {};

/** `handle` gets each request with its number, and leaves those that it returns nothing for to a plain answer. */
async function apiServer(handle = ignore, create = http2.createSecureServer) {
  const requests = [];
  const server = create({ ...chain.serving, allowHTTP1: true }, (request, response) => {
    requests.push(request.resume());
    if (!handle(request, response, requests.length)) response.end(ANSWER);
  });
  return Object.assign(await listening(server), { requests, url: `https://127.0.0.1:${server.address().port}` });
}

function connect(server, { ca = chain.root, cluster, user = { token: 't' }, environment = {}, ...limits } = {}) {
  const kubeconfig = {
    clusters: [{ name: 'c', cluster: { server, 'certificate-authority-data': btoa(ca), ...cluster } }],
    users: [{ name: 'u', user }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  };
  const connector = memberConnector({ allowed: ['exec'], passed: [], environment }, limits);
  const connection = connector(Buffer.from(JSON.stringify(kubeconfig)), 'operator');
  onTestFinished(() => connection.close());
  return connection;
}

const create = ({ api }, assertEntitled = ignore) =>
  api.within({ signal: untilTestEnds(), assertEntitled }).create(Namespaces, { metadata: { name: 'a' } });
const reset = ({ stream }, code) => (stream.close(code), true);

async function expectReachable({ api, relay }) {
  expect([await api.version(), await bodyOf(relay(get('/version')))]).toEqual(['v1', ANSWER]);
}

describe('a request that gets no answer', () => {
  test('is sent again if the server refused it, and a write passes the gate each time', async () => {
    const server = await apiServer((request, _, nth) => nth !== 3 && reset(request, NGHTTP2_REFUSED_STREAM));
    const connection = connect(server.url);
    let checks = 0;
    await create(connection, () => checks++);
    expect(checks).toBe(3);
    const losing = () => expect(server.requests, 'the lock is lost').toHaveLength(3);
    await expect(create(connection, losing)).rejects.toThrow('the lock is lost');
    expect(server.requests).toHaveLength(4);
  });

  test.each([
    ['a reset', (request) => reset(request, NGHTTP2_INTERNAL_ERROR)],
    ['a lost connection', ({ stream }) => (stream.session.destroy(), true)],
    ['a GOAWAY that covers it', ({ stream }) => (stream.session.goaway(NGHTTP2_REFUSED_STREAM, stream.id), true)],
    ['a lost HTTP/1.1 connection', ({ socket }) => socket.destroy(), https.createServer],
  ])('after %s is sent again only if it is a read, and only twice', async (_, fail, protocol) => {
    const server = await apiServer((request, _, nth) => nth !== 3 && fail(request), protocol);
    const connection = connect(server.url);
    await expect(create(connection)).rejects.toThrow();
    expect(await connection.api.version()).toBe('v1');
    await expect(connection.api.version()).rejects.toThrow();
    expect(server.requests.map(({ method }) => method)).toEqual(['POST', ...Array(5).fill('GET')]);
  });
});

test('a read waits as a 503 asks, but a write and an urgent read fail at once', async () => {
  const server = await apiServer(
    (_, response, nth) => nth < 4 && response.writeHead(503, { 'retry-after': '0.01' }).end(),
  );
  const connection = connect(server.url);
  await expect(create(connection)).rejects.toMatchObject({ code: 503 });
  await expect(connection.api.within({ signal: untilTestEnds(), urgent: true }).version()).rejects.toThrow('503');
  expect(await connection.api.version()).toBe('v1');
});

describe('a watch on a connection that has had a GOAWAY', () => {
  async function watching(limits) {
    const watches = [];
    const server = await apiServer(
      ({ url }, response) => url.includes('watch=') && watches.push(response.writeHead(200)),
    );
    const wire = await tcpGateway(server);
    onTestFinished(() => wire.close());
    const events = [];
    connect(wire.url, limits).api.watch(Namespaces, {}, ({ is }) => events.push(is));
    await until('it is watching', () => events.includes('connected'));
    const { session } = watches[0].stream;
    session.goaway();
    return { server, wire, watches, events, session };
  }

  test('stays while the server answers, and leaves when it falls silent', async () => {
    const { wire, watches, events, session } = await watching({ pingEveryMs: 20, pongWithinMs: 1000 });
    for (let i = 0; i < 3; i++) await once(session, 'remoteSettings');
    watches[0].write(`${JSON.stringify({ type: 'ADDED', object: OBJECT })}\n`);
    await until('the event arrives', () => events.includes('put'));
    expect([watches.length, events]).toEqual([1, ['listing', 'listed', 'connected', 'put']]);
    wire.silence();
    await until('it watches anew', () => watches.length === 2);
  });

  test('resumes on a new one in the end, with no failure and no list, and the old one closes', async () => {
    const { server, wire, events } = await watching({ drainMs: 50 });
    await until('it has moved', () => events.length > 3 && wire.sockets.size === 1);
    expect([wire.connections, events]).toEqual([2, ['listing', 'listed', 'connected', 'connected']]);
    expect(server.requests.at(-1).url).toContain('resourceVersion=7');
  });
});

describe.each([
  ['HTTP/2', http2.createSecureServer],
  ['HTTP/1.1', https.createServer],
])('over %s', (_, protocol) => {
  test.each(['root', 'intermediate', 'leaf'])('the %s can be the authority', async (which) => {
    await expectReachable(connect((await apiServer(ignore, protocol)).url, { ca: chain[which] }));
  });

  test('another intermediate of the same root is not trusted, and nor is another name', async () => {
    const { url, requests } = await apiServer(ignore, protocol);
    for (const options of [{ ca: chain.sibling }, { ca: chain.leaf, cluster: { 'tls-server-name': '127.0.0.2' } }]) {
      const { api, relay } = connect(url, options);
      await expect(api.version()).rejects.toThrow('certificate');
      await expect(relay(get('/'))).rejects.toThrow('certificate');
    }
    expect(requests).toEqual([]);
  });

  const gzipped = (bytes, status = 200) =>
    apiServer((_, response) => response.writeHead(status, { 'content-encoding': 'gzip' }).end(bytes), protocol);

  test('the limit on a reply applies to what it unpacks to', async () => {
    const { url } = await gzipped(gzipSync(ANSWER.padEnd(2 * 1024 * 1024)));
    await expect(connect(url, { reply: { bytes: 1024 * 1024 } }).api.version()).rejects.toThrow('larger than 1 MiB');
  });

  test('a gzipped refusal is read, and a gzipped reply that is cut short is an error', async () => {
    const refusing = await gzipped(gzipSync('{"message":"not for you"}'), 403);
    await expect(connect(refusing.url).api.version()).rejects.toThrow('not for you');
    const cut = await gzipped(gzipSync(ANSWER).subarray(0, -4));
    await expect(connect(cut.url).api.version()).rejects.toThrow('unexpected end');
  });
});

test('a reply with many warnings is read', async () => {
  const { url } = await apiServer((_, response) => void response.setHeader('warning', Array(200).fill('299 - "a"')));
  expect(await connect(url).api.version()).toBe('v1');
});

test('a user without a password, and a name that is not ASCII, are sent as kubectl sends them', async () => {
  const { url, requests } = await apiServer();
  await expectReachable(connect(url, { user: { username: 'ann', as: 'José 李' } }));
  for (const { headers } of requests) {
    expect(headers.authorization).toBe(`Basic ${btoa('ann:')}`);
    expect(Buffer.from(headers['impersonate-user'], 'latin1').toString()).toBe('José 李');
  }
});

describe('a proxy', () => {
  const join = (socket, { port }) =>
    socket.on('error', ignore).pipe(net.connect(port, '127.0.0.1')).on('error', ignore).pipe(socket);

  /** Each leads every tunnel to the target, and notes who asked for which address. */
  const httpProxy = (server, target, asked) =>
    server.on('connect', ({ url, headers }, socket) => {
      asked.push(`${atob(headers['proxy-authorization'].replace('Basic ', ''))} ${url}`);
      socket.write('HTTP/1.1 200 OK\r\n\r\n');
      join(socket, target);
    });
  const PROXIES = {
    http: (...rest) => httpProxy(http.createServer(), ...rest),
    https: (...rest) => httpProxy(https.createServer(chain.serving), ...rest),
    socks5: (target, asked) =>
      net.createServer(async (socket) => {
        const after = async (bytes) => (socket.write(Buffer.from(bytes)), (await once(socket, 'data'))[0]);
        await once(socket, 'data');
        const login = await after([5, 2]);
        const address = await after([1, 0]);
        const [user, password] = [login.subarray(2, 2 + login[1]), login.subarray(3 + login[1])];
        asked.push(`${user}:${password} ${address.subarray(5, -2)}:${address.readUInt16BE(address.length - 2)}`);
        socket.write(Buffer.from([5, 0, 0, 1, 0, 0, 0, 0, 0, 0]));
        join(socket, target);
      }),
  };

  async function proxyTo(target, scheme = 'http') {
    const asked = [];
    const { port } = await listening(PROXIES[scheme](target, asked));
    return { asked, url: `${scheme}://me:p%40ss@127.0.0.1:${port}` };
  }

  test.each(Object.keys(PROXIES))('of the kind %s resolves the name, and carries HTTP/2', async (scheme) => {
    const server = await apiServer();
    const greetings = [];
    server.on('secureConnection', ({ alpnProtocol, servername }) => greetings.push(`${alpnProtocol} ${servername}`));
    const { url, asked } = await proxyTo(server, scheme);
    await expectReachable(connect(`https://${HIDDEN}:6443`, { cluster: { 'proxy-url': url } }));
    expect(asked).toEqual(Array(2).fill(`me:p@ss ${HIDDEN}:6443`));
    expect(greetings).toEqual([`h2 ${HIDDEN}`, `http/1.1 ${HIDDEN}`]);
  });

  test('comes from HTTPS_PROXY unless the kubeconfig names one', async () => {
    const server = await apiServer();
    const [general, own] = [await proxyTo(server), await proxyTo(server)];
    const environment = { HTTPS_PROXY: general.url };
    await connect(`https://${HIDDEN}`, { environment }).api.version();
    await connect(`https://${HIDDEN}:1`, { environment, cluster: { 'proxy-url': own.url } }).api.version();
    expect([general.asked, own.asked]).toEqual([[`me:p@ss ${HIDDEN}:443`], [`me:p@ss ${HIDDEN}:1`]]);
  });

  test('that refuses is named, without its password', async () => {
    const refusing = http.createServer().on('connect', (_, socket) => socket.end('HTTP/1.1 407 No\r\n\r\n'));
    const address = `127.0.0.1:${(await listening(refusing)).port}`;
    const { api } = connect(`https://${HIDDEN}`, { environment: { https_proxy: `me:hunter2@${address}` } });
    await expect(api.version()).rejects.toMatchObject({
      message: `the proxy ${address} gave no connection: it answered with status 407`,
    });
  });

  test("carries a tunnel agent's connection, whose authority may be an intermediate", async () => {
    const hub = await listening(https.createServer(chain.serving));
    const { url, asked } = await proxyTo(hub);
    const api = { within: () => ({ get: async () => ({ data: { key: btoa(newPassword()) } }) }) };
    void new TunnelAgent({
      ...{ cluster: 'edge', namespace: 'troupe-agent', log, signal: untilTestEnds(), member: { api } },
      ...{ certificateAuthority: () => chain.intermediate, registrationToken: ignore },
      ...{ servers: [new URL(`https://${HIDDEN}`)], environment: { HTTPS_PROXY: url } },
    }).run();
    const [, { headers }] = await once(new WebSocketServer({ server: hub }), 'connection');
    expect([asked, headers.host]).toEqual([[`me:p@ss ${HIDDEN}:443`], HIDDEN]);
  });
});

describe('a relayed 401', () => {
  const refusing = (refuses) => apiServer(({ url }, response) => refuses(url) && response.writeHead(401).end('who?'));
  const PATHS = [
    '/api/v1/namespaces/a/services/https:b:443/proxy/',
    '/api/v1/namespaces/a/pods/b/proxy?c=d',
    '/api/v1/nodes/a/proxy/metrics',
    '/apis/metrics.k8s.io/v1beta1/nodes',
  ];

  test('from behind the API server is passed on, is not sent twice, and leaves the credentials in use', async () => {
    const { url, requests } = await refusing((path) => path !== '/api');
    const exec = { command: '/bin/sh', args: ['-c', 'echo "{\\"status\\":{\\"token\\":\\"$$\\"}}"'] };
    const { relay } = connect(url, { user: { exec } });
    // Only credentials that are a second old are ever fetched again.
    for (const end = performance.now() + 1200; performance.now() < end;) {
      for (const path of PATHS) {
        const reply = await relay(get(path, { method: 'POST' }));
        expect([reply.status, await bodyOf(reply), requests.at(-2).url]).toEqual([401, 'who?', path]);
      }
    }
    expect(new Set(requests.map(({ headers }) => headers.authorization)).size).toBe(1);
    expect(requests.filter(({ method }) => method === 'POST')).toHaveLength(requests.length / 2);
  });

  test.each(PATHS)("for %s is a 502 if the API server refuses Troupe's credentials", async (path) => {
    const { url } = await refusing(() => true);
    await expect(connect(url).relay(get(path))).rejects.toMatchObject({ code: 502 });
  });
});
