import { once } from 'node:events';
import http from 'node:http';
import net from 'node:net';
import { Readable } from 'node:stream';
import fc from 'fast-check';
import { afterAll, beforeAll, expect, vi } from 'vitest';
import { WebSocket, WebSocketServer } from 'ws';
import { listen } from '../../../src/adapters/http/listener.js';
import { exchange } from '../../../src/adapters/streams/exchange.js';
import { relayServer, serve } from '../../../src/adapters/streams/serve.js';
import { signedAddress, verifiedOrigin } from '../../../src/api/peers/address.js';
import { peerAcceptor } from '../../../src/api/peers/link.js';
import { authenticateAgent } from '../../../src/api/tunnel/authentication.js';
import { agentEnd, hubEnd, SOCKET_OPTIONS } from '../../../src/api/tunnel/transport.js';
import { digestOfPassword, registrationIn } from '../../../src/resources/tunnel.js';
import { childOf } from '../../../src/system/signals.js';
import { fuzz, textsOf } from '../../support/fuzz.js';
import { log } from '../../support/relays.js';

// An error that nobody hears fails the run, as it would end a replica. So does a connection that never closes.

const KEY = Buffer.alloc(32, 1);
const FEW = { numRuns: 25 };
const ignore = () => {};
const closed = (stream) => new Promise((resolve) => (stream.destroyed ? resolve() : stream.once('close', resolve)));

/** What each server does with its next connection. */
const next = {};
const servers = {};
beforeAll(async () => {
  vi.useFakeTimers({ toFake: ['setInterval', 'clearInterval'] });
  servers.raw = net.createServer((socket) => next.raw(socket.on('error', ignore)));
  servers.tunnels = http.createServer();
  new WebSocketServer({ ...SOCKET_OPTIONS, server: servers.tunnels }).on('connection', (webSocket, { socket }) =>
    next.tunnel({ webSocket, socket }),
  );
  await Promise.all(Object.values(servers).map((server) => once(server.listen(0, '127.0.0.1'), 'listening')));
  const handlers = {
    handler: (request, response) => void serve(request, response, next.relay),
    upgrade: (request, socket, head) => void serve(request, { socket, head }, next.relay),
  };
  servers.front = await listen(handlers, { host: '127.0.0.1', port: 0, log });
});
afterAll(() => {
  for (const server of Object.values(servers)) server.close();
  vi.useRealTimers();
});

/** Sends these bytes, hangs up, and resolves with the answer. */
async function answerTo(server, bytes, { hangsUp = true } = {}) {
  const socket = net.connect(server.address().port, '127.0.0.1').on('error', ignore);
  const chunks = [];
  socket.on('data', (chunk) => chunks.push(chunk))[hangsUp ? 'end' : 'write'](bytes);
  await closed(socket);
  return Buffer.concat(chunks).toString('latin1');
}

const HEADERS = [
  ...['connection: upgrade\r\n', 'upgrade: h2c\r\n', 'upgrade: websocket\r\n', 'expect: 100-continue\r\n'],
  ...['content-length: 3\r\n', 'transfer-encoding: chunked\r\n', '__proto__: a\r\n', 'constructor: a\r\n', 'a: b\r\n'],
  '\r\n',
  ...['3\r\nabc\r\n', '0\r\n\r\n', 'a: \xff\r\n'],
];
const messagesOf = (starts) =>
  fc
    .tuple(fc.constantFrom(...starts), textsOf([...HEADERS, ...starts], { longest: 70_000 }))
    .map(([start, rest]) => `${start}${rest}\r\n`);
const requests = messagesOf(
  ['GET /', 'POST /a?b', 'HEAD /', 'OPTIONS *', 'CONNECT a:1'].map((line) => `${line} HTTP/1.1\r\nhost: a\r\n`),
);
const ok = async () => ({ is: 'answer', status: 200, headers: {}, body: Readable.from(['ok']) });
const HTTP_OR_NOTHING = /^(HTTP\/1\.1 \d{3} |$)/;

fuzz(
  'streams: the listener answers any bytes in HTTP, or hangs up',
  requests,
  async (text) => {
    next.relay = ok;
    expect(await answerTo(servers.front, text)).toMatch(HTTP_OR_NOTHING);
  },
  FEW,
);

fuzz(
  'streams: a relay answers whatever a peer or the hub sends in HTTP, or hangs up',
  requests,
  async (text) => {
    next.raw = relayServer(ok);
    expect(await answerTo(servers.raw, text)).toMatch(HTTP_OR_NOTHING);
  },
  FEW,
);

const replies = messagesOf([200, 101, 100, 204, 304, '099', 999].map((status) => `HTTP/1.1 ${status} A\r\n`));
fuzz(
  'streams: whatever a member replies, the caller gets HTTP or is hung up on',
  fc.tuple(replies, fc.boolean()),
  async ([text, isUpgrade]) => {
    const member = new URL(`http://127.0.0.1:${servers.raw.address().port}`);
    next.raw = (socket) => socket.resume().end(text);
    next.relay = (request) => exchange(member, { agent: false }, request);
    const headers = isUpgrade ? 'connection: upgrade\r\nupgrade: websocket' : 'connection: close';
    const answer = await answerTo(servers.front, `GET / HTTP/1.1\r\nhost: a\r\n${headers}\r\n\r\n`, { hangsUp: false });
    expect(answer).toMatch(HTTP_OR_NOTHING);
  },
  FEW,
);

function http2Frame({ type, flags, stream, payload, surplus }) {
  const head = Buffer.alloc(9);
  head.writeUIntBE(payload.length + surplus, 0, 3);
  head.writeUInt8(type, 3);
  head.writeUInt8(flags, 4);
  head.writeUInt32BE(stream, 5);
  return Buffer.concat([head, payload]);
}
const frame = (type, flags, stream, payload = []) =>
  http2Frame({ type, flags, stream, payload: Buffer.from(payload), surplus: 0 });
const SETTINGS = frame(4, 0, 0);
/** In HPACK, `:method: CONNECT` with `:authority: a`. */
const CONNECT = [0x02, 7, ...Buffer.from('CONNECT'), 0x01, 1, 0x61];
const wellFormed = fc.constantFrom(
  ...[SETTINGS, frame(4, 1, 0), frame(6, 0, 0, Buffer.alloc(8)), frame(7, 0, 0, Buffer.alloc(8))],
  ...[1, 3].flatMap((stream) => [
    ...[frame(1, 4, stream, [0x88]), frame(1, 5, stream, [0x88]), frame(1, 4, stream, CONNECT)],
    ...[frame(0, 0, stream, 'a'), frame(0, 1, stream), frame(0, 0, stream, Buffer.alloc(16_384))],
    ...[frame(3, 0, stream, [0, 0, 0, 8]), frame(3, 0, stream, [0, 0, 0, 0]), frame(8, 0, stream, [0, 0, 1, 0])],
  ]),
);
const anyFrame = fc
  .record({
    ...{ type: fc.nat(13), flags: fc.nat(255), stream: fc.constantFrom(0, 1, 2, 3, 2 ** 31 - 1) },
    ...{ payload: fc.uint8Array({ maxLength: 12 }), surplus: fc.constantFrom(0, 0, 0, 1, 2 ** 23) },
  })
  .map(http2Frame);
const frames = fc.array(
  fc
    .tuple(fc.oneof({ weight: 6, arbitrary: wellFormed }, anyFrame), fc.constantFrom(1, 1, 1, 1, 200))
    .map(([one, times]) => Buffer.concat(Array(times).fill(one))),
);

/** Plays the far end of a tunnel, and resolves when the near end has closed. */
async function sendFrames(start, messages) {
  let isClosed = false;
  next.tunnel = (carrier) => {
    start(carrier);
    carrier.webSocket.once('close', () => (isClosed = true));
  };
  const far = new WebSocket(`ws://127.0.0.1:${servers.tunnels.address().port}`).on('error', ignore);
  await once(far, 'open');
  for (const message of messages) far.send(message);
  // The answer shows that the frames have arrived.
  far.once('pong', () => far.terminate()).ping();
  // An end that has stopped reading finds out by its heartbeat.
  await vi.waitUntil(() => vi.advanceTimersByTime(1000) && isClosed, { interval: 5, timeout: 10_000 });
}

fuzz(
  "streams: whatever frames an agent sends, the hub's connections end with the tunnel",
  frames,
  async (messages) => {
    let open, connections;
    await sendFrames(
      (carrier) => {
        open = hubEnd(carrier);
        connections = [open(), open()].map((connection) => connection.resume());
      },
      [SETTINGS, ...messages],
    );
    await Promise.all(connections.map(closed));
    expect(open()).toBeUndefined();
  },
  FEW,
);

fuzz(
  "streams: whatever frames the hub sends, an agent's connections end with the tunnel",
  frames,
  async (messages) => {
    const connections = [];
    const preface = Buffer.from('PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n');
    await sendFrames(
      (carrier) => agentEnd(carrier, (each) => connections.push(each.resume())),
      [preface, SETTINGS, ...messages],
    );
    await Promise.all(connections.map(closed));
    expect(connections.length).toBeLessThanOrEqual(3);
  },
  FEW,
);

const tlsRecords = fc
  .array(fc.tuple(fc.constantFrom(20, 21, 22, 23), fc.uint8Array({ maxLength: 200, size: 'max' })))
  .map((records) => Buffer.from(records.flatMap(([type, body]) => [type, 3, 3, 0, body.length, ...body])));
fuzz(
  'streams: no bytes pass for a replica without its key',
  tlsRecords,
  async (bytes) => {
    const accepted = [];
    next.raw = peerAcceptor(KEY, (link) => accepted.push(link), childOf().signal);
    await answerTo(servers.raw, bytes);
    expect(accepted).toEqual([]);
  },
  FEW,
);

const ORIGIN = 'http://127.0.0.1:1';
fuzz(
  "streams: only a replica's own seal opens an address",
  textsOf([...signedAddress(ORIGIN, KEY).split(/( )/), '2', 'é']),
  (address) => expect(verifiedOrigin(address, KEY)).toBe(address === signedAddress(ORIGIN, KEY) ? ORIGIN : undefined),
);

const PASSWORD = 'a'.repeat(43);
const passwords = fc.oneof(fc.constantFrom(undefined, PASSWORD, 'b'.repeat(43)), textsOf([PASSWORD, 'a', ' ', '\n']));
const digests = fc.oneof(fc.constant(digestOfPassword(PASSWORD)), textsOf(['0'.repeat(32), '0', 'é']));
const stored = fc.oneof(
  fc.record({ version: fc.constant(1), agentKey: digests }).map(JSON.stringify),
  textsOf(['{"version":1', ',"token":', ',"agentKey":', '{', '}', '[', 'null', '"a"']),
);
fuzz(
  'streams: whatever its Secret holds, a tunnel opens only to the right key',
  fc.tuple(passwords, passwords, stored),
  ([key, token, text]) => {
    const admission = registrationIn({ data: { admission: Buffer.from(text).toString('base64') } });
    const isRight = key === PASSWORD && admission?.agentKey === digestOfPassword(PASSWORD);
    expect(authenticateAgent({ key, token }, admission, new Date()).is).toBe(isRight ? 'known' : 'refused');
  },
);
