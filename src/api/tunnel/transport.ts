import http2 from 'node:http2';
import { Duplex } from 'node:stream';
import { createWebSocketStream, type WebSocket } from 'ws';
import { MIB } from '../../resources/size.js';

// A tunnel is HTTP/2 over a WebSocket, against the direction of the dial: the hub opens streams, and the agent serves
// them. Each stream stands for one connection, and has a window of its own.

export const TUNNEL_PATH = '/tunnel';
export const TUNNEL_PROTOCOL = 'v1.tunnel.troupe.dev';
export const REGISTRATION_HEADER = 'troupe-registration';
export const SOCKET_OPTIONS = { perMessageDeflate: false, autoPong: false, maxPayload: 4 * MIB };

/** The most that a stalled stream leaves waiting in the tunnel. */
const STREAM_WINDOW = 128 * 1024;
const SESSION_WINDOW = 4 * MIB;
/** Well above what the proxy lets through, so the controller always finds room. */
const STREAMS = 4000;
const SESSION_OPTIONS = {
  maxSessionMemory: 512,
  settings: { initialWindowSize: STREAM_WINDOW, maxConcurrentStreams: STREAMS, enablePush: false },
};
const HEARTBEAT_MS = 1000;
/** Leaves half of ten seconds for dialling again. */
const MISSED_HEARTBEATS = 4;
const LINGER_MS = 10_000;

/** A WebSocket that is open, and the connection under it. */
export interface TunnelSocket {
  readonly webSocket: WebSocket;
  readonly socket: Duplex;
}

/** Counts heartbeats instead of reading a clock, so that a stall of this process is not taken for the other's silence. */
function bytesOf({ webSocket, socket }: TunnelSocket, onHeartbeat?: () => void): Duplex {
  let silent = 0;
  // Any bytes show life: on a slow line, a whole message may take longer than this.
  socket.on('data', () => (silent = 0));
  const timer = setInterval(() => {
    if (++silent > MISSED_HEARTBEATS) webSocket.terminate();
    else onHeartbeat?.();
  }, HEARTBEAT_MS);
  webSocket.once('close', () => clearInterval(timer));
  answerPings(webSocket);
  return createWebSocketStream(webSocket).on('error', () => webSocket.terminate());
}

/** One answer at a time, or an end that pings and does not read could fill this one's memory with them. */
function answerPings(webSocket: WebSocket): void {
  let isAnswering = false;
  webSocket.on('ping', (data) => {
    if (isAnswering) return;
    isAnswering = true;
    webSocket.pong(data, undefined, () => (isAnswering = false));
  });
}

/** Neither outlives the other. */
function tie(session: http2.Http2Session, { webSocket }: TunnelSocket): void {
  const end = (): void => webSocket.terminate();
  session.on('error', end).on('goaway', end).on('close', end);
  session.once('connect', () => {
    if (!session.destroyed) session.setLocalWindowSize(SESSION_WINDOW);
  });
  webSocket.once('close', () => session.destroy());
}

/**
 * A stream, as the socket that `node:http` expects. Closing it ends the stream in order where it can: an HTTP/2 server
 * hangs up on a client that resets many streams, so callers who cancel their watches could break the tunnel for all.
 */
function socketOver(stream: http2.Http2Stream): Duplex {
  const socket = new Duplex({
    allowHalfOpen: false,
    read: () => stream.resume(),
    write: (chunk: Buffer, _, done) => stream.write(chunk, done),
    writev: (chunks, done) => stream.write(Buffer.concat(chunks.map(({ chunk }) => chunk as Buffer)), done),
    final(done) {
      stream.end();
      done();
    },
    destroy(error, done) {
      if (!stream.destroyed) {
        const timer = setTimeout(() => stream.destroy(), LINGER_MS).unref();
        stream.once('close', () => clearTimeout(timer));
        stream.resume().end();
      }
      done(error);
    },
  });
  stream.on('data', (chunk) => {
    if (!socket.destroyed && !socket.push(chunk)) stream.pause();
  });
  stream.on('end', () => socket.push(null));
  stream.on('error', () => socket.destroy(new Error('the tunnel broke')));
  stream.on('close', () => {
    if (!stream.readableEnded) socket.destroy();
  });
  const itself = (): Duplex => socket;
  const tuning = { setTimeout: itself, setKeepAlive: itself, setNoDelay: itself, ref: itself, unref: itself };
  return Object.assign(socket, tuning).on('error', () => undefined);
}

/** The hub's end. It returns the function that opens a connection to the agent, or nothing once the tunnel is gone. */
export function hubEnd(tunnel: TunnelSocket): () => Duplex | undefined {
  const session = http2.connect('http://agent', { ...SESSION_OPTIONS, createConnection: () => bytesOf(tunnel) });
  tie(session, tunnel);
  return () =>
    session.closed || session.destroyed
      ? undefined
      : socketOver(session.request({ ':method': 'CONNECT', ':authority': 'kubernetes' }));
}

/** The agent's end. Whatever address a stream names, it goes to `accept`. */
export function agentEnd(tunnel: TunnelSocket, accept: (connection: Duplex) => void): void {
  const server = http2.createServer(SESSION_OPTIONS);
  server.on('session', (session) => tie(session, tunnel));
  server.on('stream', (stream: http2.ServerHttp2Stream) => {
    const connection = socketOver(stream);
    if (stream.closed || stream.destroyed) return;
    stream.respond({ ':status': 200 });
    accept(connection);
  });
  server.emit(
    'connection',
    bytesOf(tunnel, () => tunnel.webSocket.ping()),
  );
}
