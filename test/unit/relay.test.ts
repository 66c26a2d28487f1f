import { getEventListeners, once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { connectThrough, connectTo } from '../../src/adapters/kubernetes/connect.js';
import { observeOnlyConnection } from '../../src/adapters/kubernetes/observe-only.js';
import { relayServer } from '../../src/adapters/streams/serve.js';
import { signedAddress } from '../../src/api/peers/address.js';
import { PeerLink } from '../../src/api/peers/link.js';
import { Peers } from '../../src/api/peers/peers.js';
import { OPEN_LIMITS, ServedCluster } from '../../src/api/proxy/served.js';
import { TunnelAgent } from '../../src/api/tunnel/agent.js';
import { agentEnd, hubEnd, SOCKET_OPTIONS } from '../../src/api/tunnel/transport.js';
import { until } from '../../src/cli/dev/processes.js';
import { PortForwardFailed } from '../../src/kube/api.js';
import { Namespaces } from '../../src/resources/core.js';
import { newPassword } from '../../src/resources/tunnel.js';
import { childOf } from '../../src/system/signals.js';
import { bodyOf, echoServer, get, listening, log, untilTestEnds } from '../support/relays.js';

const KEY = Buffer.alloc(32, 1);

function closing(connection) {
  onTestFinished(() => connection.close());
  return connection;
}

const direct = ({ port }, user = { token: 'secret' }, path = '') =>
  closing(connectTo({ server: new URL(`http://127.0.0.1:${port}${path}`), cluster: {}, user }));

async function tunnelTo(relay) {
  const server = await listening(http.createServer());
  const landed = once(new WebSocketServer({ server }), 'connection');
  const webSocket = new WebSocket(`ws://127.0.0.1:${server.port}`);
  webSocket.once('upgrade', ({ socket }) =>
    webSocket.once('open', () => agentEnd({ webSocket, socket }, relayServer(relay))),
  );
  const [hubSocket, { socket }] = await landed;
  const open = hubEnd({ webSocket: hubSocket, socket });
  return { webSocket, dial: async () => open() ?? Promise.reject(new Error('gone')), onArrival() {} };
}

async function replica(roster, relay, key = KEY) {
  const directory = { advertise: (address) => roster.push(address), advertised: () => roster };
  const peers = new Peers({ directory, relay, log, signal: untilTestEnds() });
  const server = await listening(http.createServer().on('upgrade', (_, socket) => peers.accept(socket)));
  const origin = `http://127.0.0.1:${server.port}`;
  peers.join(origin, key);
  return Object.assign(peers, { origin, server });
}

const yes = async () => ({ is: 'answer', status: 204, headers: {}, body: Readable.from([]) });

const WAYS = {
  'a connection of its own': async (member) => direct(member).relay,
  'a tunnel': async (member) => closing(connectThrough(await tunnelTo(direct(member).relay), 'edge')).relay,
  async 'another replica'(member) {
    const [roster, { relay }] = [[], direct(member)];
    await replica(roster, (request) => (request.path === '/has' ? yes() : relay(request)));
    const link = await (await replica(roster, yes)).find('/has');
    return (request) => link.relay(request);
  },
};

describe.each(Object.entries(WAYS))('through %s', (_, wayTo) => {
  test('a request arrives with the credentials, and its groups stay apart', async () => {
    const relay = await wayTo(await echoServer());
    const headers = { authorization: ['Bearer mine'], 'impersonate-user': ['a'], 'impersonate-group': ['b, c', 'd'] };
    expect(JSON.parse(await bodyOf(relay(get('/a%2Fb?c=d', { headers }))))).toMatchObject({
      url: '/a%2Fb?c=d',
      headers: { ...headers, authorization: ['Bearer secret'] },
    });
  });

  test.each(['GET', 'DELETE', 'POST'])('the body of a %s is never read as a second request', async (method) => {
    const member = await echoServer();
    const second = 'GET /second HTTP/1.1\r\nhost: a\r\n\r\n';
    const reply = (await wayTo(member))(get('/first', { method, body: Readable.from([second]) }));
    expect(JSON.parse(await bodyOf(reply)).body).toBe(second);
    expect(member.seen.requests).toEqual([`${method} /first`]);
  });

  test('stalled readers stop their own senders, and hold up nobody else', async () => {
    const member = await echoServer();
    const relay = await wayTo(member);
    const stalled = childOf();
    await Promise.all([1, 2, 3].map(() => relay(get('/flood', { signal: stalled.signal }))));
    let before;
    await until('the senders stand still', async () => {
      before = member.seen.flooded;
      for (let i = 0; i < 30; i++) expect(await bodyOf(relay(get('/other')))).toContain('/other');
      return member.seen.flooded === before;
    });
    // Nearly all of it is the kernel's socket buffers.
    expect(before / 3).toBeLessThan(48 * 1024 * 1024);
    stalled.abort();
    await until('the member is rid of them', () => member.seen.open === 0);
  });

  test('a reply that is cut short does not look whole', async () => {
    const member = await echoServer();
    const reply = await (await wayTo(member))(get('/silent'));
    for (const socket of member.sockets) socket.destroy();
    await expect(bodyOf(reply)).rejects.toThrow();
  });

  test('all that is sent before a switched connection closes arrives', async () => {
    const member = await echoServer();
    member.on('upgrade', (_, socket) => {
      socket.end(`HTTP/1.1 101 OK\r\nconnection: upgrade\r\nupgrade: SPDY/3.1\r\n\r\n${'x'.repeat(3_000_000)}`);
    });
    const { socket } = await (await wayTo(member))(get('/exec', { upgrade: 'SPDY/3.1' }));
    expect((await text(socket)).length).toBe(3_000_000);
  });
});

describe('a relay', () => {
  test('passes on nothing that follows an upgrade which the member did not agree to', async () => {
    const member = await echoServer();
    const front = await listening(net.createServer({ allowHalfOpen: true }, relayServer(direct(member).relay)));
    const client = net.connect(front.port, '127.0.0.1');
    client.write('GET /first HTTP/1.1\r\nhost: a\r\nconnection: upgrade\r\nupgrade: websocket\r\n\r\n');
    client.write('GET /second HTTP/1.1\r\nhost: a\r\n\r\n');
    expect(await text(client)).toMatch(/^HTTP\/1.1 200/);
    expect(member.seen.requests).toEqual(['GET /first']);
  });

  test("keeps to the kubeconfig's path, and adds none of its groups to the caller's", async () => {
    const { relay } = direct(await echoServer(), { token: 't', as: 'robot', 'as-groups': ['admins'] }, '/one/');
    const { url, headers } = JSON.parse(await bodyOf(relay(get('/api', { headers: { 'impersonate-user': ['a'] } }))));
    expect([url, headers['impersonate-user'], headers['impersonate-group']]).toEqual(['/one/api', ['a'], undefined]);
  });

  test("does not repeat a member's complaint about Troupe's credentials", async () => {
    await expect(direct(await echoServer()).relay(get('/unauthorized'))).rejects.toMatchObject({ code: 502 });
  });

  test('of an observer only reads', async () => {
    const member = await echoServer();
    const { relay } = observeOnlyConnection(direct(member), () => {});
    await expect(relay(get('/a', { method: 'POST' }))).rejects.toThrow('--observe-only');
    await expect(relay(get('/b', { upgrade: 'websocket' }))).rejects.toThrow('--observe-only');
    await bodyOf(relay(get('/c')));
    expect(member.seen.requests).toEqual(['GET /c']);
  });
});

describe('a tunnel', () => {
  test('outlasts more cancelled requests than an HTTP/2 server lets a client reset', async () => {
    const silent = async () => ({ is: 'answer', status: 200, headers: {}, body: new Readable({ read() {} }) });
    const tunnel = await tunnelTo(silent);
    const { relay } = closing(connectThrough(tunnel, 'edge'));
    for (let round = 0; round < 6; round++) {
      const cancel = childOf();
      await Promise.all(Array.from({ length: 250 }, () => relay(get('/', { signal: cancel.signal }))));
      cancel.abort();
    }
    expect((await relay(get('/'))).status).toBe(200);
  });

  test('is given up by a tunnel agent that hears nothing for five heartbeats', async () => {
    vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
    onTestFinished(() => vi.useRealTimers());
    const server = await listening(http.createServer());
    new WebSocketServer({ server, autoPong: false });
    const webSocket = new WebSocket(`ws://127.0.0.1:${server.port}`);
    const [[{ socket }]] = await Promise.all([once(webSocket, 'upgrade'), once(webSocket, 'open')]);
    agentEnd({ webSocket, socket }, () => {});
    vi.advanceTimersByTime(4000);
    expect(webSocket.readyState).toBe(WebSocket.OPEN);
    vi.advanceTimersByTime(1000);
    expect(webSocket.readyState).toBe(WebSocket.CLOSING);
  });

  test('answers pings, and queues no answer behind one that has not left', async () => {
    const server = await listening(http.createServer());
    const landed = once(new WebSocketServer({ ...SOCKET_OPTIONS, server }), 'connection');
    const agent = new WebSocket(`ws://127.0.0.1:${server.port}`).on('error', () => {});
    const [[webSocket, { socket }]] = await Promise.all([landed, once(agent, 'open')]);
    hubEnd({ webSocket, socket });
    agent.ping();
    await once(agent, 'pong');

    let pings = 0;
    webSocket.on('ping', () => pings++);
    // As if the agent had stopped reading.
    socket.cork();
    for (let i = 0; i < 1000; i++) agent.ping('x'.repeat(100));
    await until('all have arrived', () => pings === 1000);
    expect(webSocket.bufferedAmount).toBeLessThan(1000);
  });

  test('fails what is in flight when it breaks', async () => {
    const tunnel = await tunnelTo(direct(await echoServer()).relay);
    const reply = await closing(connectThrough(tunnel, 'edge')).relay(get('/flood'));
    tunnel.webSocket.terminate();
    await expect(bodyOf(reply)).rejects.toThrow();
  });

  test('sends no write whose lock was lost while it waited for the tunnel agent', async () => {
    const member = await echoServer();
    const tunnel = await tunnelTo(direct(member).relay);
    let holdsLock = true;
    const dial = () => tunnel.dial().finally(() => (holdsLock = false));
    const api = closing(connectThrough({ ...tunnel, dial }, 'edge')).api.within({
      signal: untilTestEnds(),
      assertEntitled() {
        if (!holdsLock) throw new Error('the lock is lost');
      },
    });
    await expect(api.create(Namespaces, { metadata: { name: 'late' } })).rejects.toThrow('the lock is lost');
    expect(member.seen.requests).toEqual([]);
  });
});

describe('a tunnel agent', () => {
  /** The agent's cluster has its key already. */
  function startAgent(member, { port }) {
    const api = { within: () => ({ get: async () => ({ data: { key: btoa(newPassword()) } }) }) };
    const nothing = () => undefined;
    void new TunnelAgent({
      ...{ cluster: 'edge', namespace: 'troupe-agent', log, signal: untilTestEnds() },
      ...{ certificateAuthority: nothing, registrationToken: nothing },
      servers: [new URL(`http://127.0.0.1:${port}`)],
      member: { ...direct(member), api },
    }).run();
  }

  test('reaches its own API server, whatever address the hub names', async () => {
    const [member, other, hub] = [await echoServer(), await echoServer(), await listening(http.createServer())];
    startAgent(member, hub);
    const [webSocket, { socket }] = await once(new WebSocketServer({ server: hub }), 'connection');
    const [open, host] = [hubEnd({ webSocket, socket }), `127.0.0.1:${other.port}`];
    for (const line of [`GET http://${host}/a`, `CONNECT ${host}`, `GET //${host}/b`, 'GET /c']) {
      const connection = open();
      connection.write(`${line} HTTP/1.1\r\nhost: ${host}\r\nconnection: close\r\n\r\n`);
      await text(connection);
    }
    expect([member.seen.requests, other.sockets.size]).toEqual([[`GET //${host}/b`, 'GET /c'], 0]);
  });

  test('follows no redirect, and dials again', async () => {
    const [member, other] = [await echoServer(), await echoServer()];
    const location = `http://127.0.0.1:${other.port}/`;
    const hub = await listening(http.createServer((_, response) => response.writeHead(307, { location }).end()));
    startAgent(member, hub);
    await until('it has dialled twice', () => hub.sockets.size >= 2);
    expect(other.sockets.size).toBe(0);
  });
});

describe('whoever can write to Redis', () => {
  test('cannot make a replica dial an address of their own', async () => {
    const roster = [];
    const [honest, lure] = [await replica(roster, yes), await listening(net.createServer())];
    const origin = `http://127.0.0.1:${lure.port}`;
    roster.push(origin, signedAddress(origin, Buffer.alloc(32, 2)), roster[0].replace(honest.origin, origin), '');
    expect(await honest.find('/has')).toBeUndefined();
    expect(lure.sockets.size).toBe(0);
  });

  test('cannot pass for a replica without the key', async () => {
    const asked = [];
    const honest = await replica([], (request) => yes(asked.push(request)));
    await expect(closing(new PeerLink(honest.origin, Buffer.alloc(32, 2))).relay(get('/has'))).rejects.toThrow();
    expect(asked).toEqual([]);
  });

  test("gains nothing from a dead replica's signed address, not even by passing bytes on to a live one", async () => {
    const [roster, asked] = [[], []];
    const live = await replica([], (request) => yes(asked.push(request)));
    const heir = await listening(
      net.createServer((socket) => {
        const onward = net.connect(live.server.port, '127.0.0.1').on('error', () => {});
        socket
          .on('error', () => {})
          .pipe(onward)
          .pipe(socket);
      }),
    );
    roster.push(signedAddress(`http://127.0.0.1:${heir.port}`, KEY));
    expect(await (await replica(roster, yes)).find('/has')).toBeUndefined();
    expect([heir.sockets.size, asked]).toEqual([1, []]);
  });
});

describe('connections between replicas', () => {
  async function streaming() {
    const [roster, { relay }] = [[], direct(await echoServer())];
    const far = await replica(roster, (request) => (request.path === '/has' ? yes() : relay(request)));
    const link = await (await replica(roster, yes)).find('/has');
    return { roster, far, reply: await link.relay(get('/silent')) };
  }

  test('end when the other leaves the roster without a word', async () => {
    const { roster, reply } = await streaming();
    roster.shift();
    await expect(bodyOf(reply)).rejects.toThrow();
  });

  test('are not opened one for each of a burst of requests that seek the same owner', async () => {
    const roster = [];
    const [far, near] = [await replica(roster, yes), await replica(roster, yes)];
    const links = await Promise.all(Array.from({ length: 100 }, () => near.find('/has')));
    expect([new Set(links.map(({ origin }) => origin)), far.server.sockets.size]).toEqual([new Set([far.origin]), 1]);
  });

  test('end when the key is replaced', async () => {
    const { far, reply } = await streaming();
    far.join(far.origin, Buffer.alloc(32, 2));
    await expect(bodyOf(reply)).rejects.toThrow();
  });
});

describe("a cluster's owner", () => {
  function served() {
    const cluster = new ServedCluster('east', new Map());
    cluster.added({ relay: yes, signal: untilTestEnds() });
    const as = (user, signal = childOf().signal) =>
      cluster.relay(get('/', { headers: { 'impersonate-user': [user] }, signal }));
    return { cluster, as };
  }

  test("passes nothing on under Troupe's own name", async () => {
    const { cluster, as } = served();
    await expect(cluster.relay(get('/'))).rejects.toMatchObject({ code: 403 });
    await expect(as('admin')).rejects.toMatchObject({ code: 403 });
  });

  test('limits what one user, and what all, may have open', async () => {
    const { as } = served();
    const greedy = childOf();
    for (let i = 0; i < OPEN_LIMITS.perUser; i++) await as('hub:greedy', greedy.signal);
    await expect(as('hub:greedy')).rejects.toMatchObject({ code: 429 });
    for (let i = OPEN_LIMITS.perUser; i < OPEN_LIMITS.perCluster; i++) await as(`hub:${i}`);
    await expect(as('hub:late')).rejects.toMatchObject({ code: 429 });
    greedy.abort();
    expect((await as('hub:greedy')).status).toBe(204);
  });

  test('keeps replaced credentials for the requests that use them', async () => {
    const { cluster, as } = served();
    const request = childOf();
    await as('hub:a', request.signal);
    cluster.updated({ relay: yes, signal: untilTestEnds() });
    expect(cluster.synced()).toBe(false);
    request.abort();
    expect(cluster.synced()).toBe(true);
  });
});

describe.each([
  ['a connection of its own', async (member) => direct(member)],
  ['a tunnel', async (member) => closing(connectThrough(await tunnelTo(direct(member).relay), 'edge'))],
])('a port-forward through %s', (_, connectionTo) => {
  const POD = { namespace: 'ns', name: 'pod' };

  /** An API server whose pod sends back what it gets, unless `onMessage` says otherwise. */
  async function forwarding(onMessage = (webSocket, message) => webSocket.send(message)) {
    const server = await listening(http.createServer());
    const [requests, received] = [[], []];
    const { clients } = new WebSocketServer({ server }).on('connection', (webSocket, request) => {
      requests.push(request);
      for (const channel of [0, 1]) webSocket.send(Buffer.of(channel, 80, 0));
      webSocket.on('message', (message) => {
        received.push(String(message.subarray(1)));
        onMessage(webSocket, message);
      });
    });
    const connection = await connectionTo(server);
    const open = (scope) =>
      connection.api.within({ signal: untilTestEnds(), assertEntitled() {}, ...scope }).portForward(POD, 80);
    return { connection, open, requests, received, closed: () => until('it is closed', () => clients.size === 0) };
  }

  test('carries bytes both ways under the credentials, until it is destroyed', async () => {
    const { open, requests, closed } = await forwarding();
    const socket = await open();
    const sent = 'abc'.repeat(500_000);
    for (const part of sent.match(/.{1,30000}/g)) socket.write(part);
    let echo = '';
    for await (const chunk of socket) if ((echo += chunk).length >= sent.length) break;
    expect(echo === sent).toBe(true);
    expect(requests).toMatchObject([
      { url: '/api/v1/namespaces/ns/pods/pod/portforward?ports=80', headers: { authorization: 'Bearer secret' } },
    ]);
    await closed();
  });

  test('sends nothing without a gate, after the gate has closed, or with --observe-only', async () => {
    const { connection, open, requests, received, closed } = await forwarding();
    await expect(connection.api.portForward(POD, 80)).rejects.toThrow('without a lock');
    const observing = observeOnlyConnection(connection, () => {}).api;
    const scope = { signal: untilTestEnds(), assertEntitled() {} };
    await expect(observing.within(scope).portForward(POD, 80)).rejects.toMatchObject({ code: 403 });
    expect(requests).toEqual([]);

    const assertEntitled = vi.fn();
    const socket = await open({ assertEntitled });
    socket.write('early');
    await once(socket, 'data');
    assertEntitled.mockImplementation(() => expect.fail('the lock is lost'));
    socket.write('late');
    await expect(text(socket)).rejects.toThrow('the lock is lost');
    await closed();
    expect(received).toEqual(['early']);
  });

  test("fails with the runtime's error, and ends with its scope", async () => {
    const said = '\x01error forwarding port 80: read tcp4 127.0.0.1:55438->127.0.0.1:80: connection reset by peer';
    const { open, closed } = await forwarding((webSocket) => webSocket.send(Buffer.from(said)));
    const refused = await open();
    refused.write('hello');
    await expect(text(refused)).rejects.toStrictEqual(new PortForwardFailed('connection reset by peer'));
    const scope = childOf();
    const abandoned = await open({ signal: scope.signal });
    scope.abort();
    await expect(text(abandoned)).rejects.toBe(scope.signal.reason);
    await closed();
  });

  test('leaves no timer and no listener on its scope', async () => {
    const { open } = await forwarding();
    const scope = childOf();
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const socket = await open({ signal: scope.signal });
    expect(vi.getTimerCount()).toBeGreaterThan(0);
    socket.destroy();
    while (vi.getTimerCount() > 0) await new Promise(setImmediate);
    await new Promise(setImmediate);
    expect(getEventListeners(scope.signal, 'abort')).toEqual([]);
  });

  test('reports a refusal, and gives up on a server that says nothing', async () => {
    const scope = { signal: untilTestEnds(), assertEntitled() {} };
    const openAt = async (onRequest, timeoutMs) => {
      const { api } = await connectionTo(await listening(http.createServer(onRequest)));
      return api.within({ ...scope, timeoutMs }).portForward(POD, 80);
    };
    const refuse = (_, response) => response.writeHead(403).end('{"message":"no pods/portforward"}');
    await expect(openAt(refuse)).rejects.toMatchObject({ code: 403, message: 'no pods/portforward' });
    await expect(openAt(() => {}, 100)).rejects.toStrictEqual(new PortForwardFailed('no answer within 0.1 s'));
  });
});
