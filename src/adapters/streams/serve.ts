import http from 'node:http';
import type { Socket } from 'node:net';
import { type Duplex, pipeline, Readable } from 'node:stream';
import { ApiError } from '../../kube/api.js';
import type { RawHeaders, RawReply, Relay } from '../../kube/relay.js';
import { messageOf } from '../../system/errors.js';
import { childOf, onAbort } from '../../system/signals.js';
import { endToEndHeadersOf, headOf } from './exchange.js';

/** A request to switch protocols, whose connection Node has let go of. */
export interface Upgrade {
  readonly socket: Duplex;
  readonly head: Buffer;
}

/** Where the reply to an incoming request goes. */
export type ReplyTo = http.ServerResponse | Upgrade;

/** kubectl chooses its words by these. */
const REASONS: Readonly<Record<number, string>> = {
  400: 'BadRequest',
  401: 'Unauthorized',
  403: 'Forbidden',
  404: 'NotFound',
  405: 'MethodNotAllowed',
  422: 'Invalid',
  429: 'TooManyRequests',
  500: 'InternalError',
  503: 'ServiceUnavailable',
};

/** A failure as an API server words one, so that Kubernetes clients show its cause. */
export function failureStatus(code: number, message: string): object {
  return { kind: 'Status', apiVersion: 'v1', metadata: {}, status: 'Failure', message, reason: REASONS[code], code };
}

export function failureReply(error: unknown): RawReply {
  const code = error instanceof ApiError ? error.code : 502;
  const waitMs = error instanceof ApiError ? error.retryAfterMs : undefined;
  const body = Buffer.from(JSON.stringify(failureStatus(code, messageOf(error))));
  const headers = {
    'content-type': ['application/json'],
    'content-length': [String(body.length)],
    ...(waitMs !== undefined && { 'retry-after': [String(Math.ceil(waitMs / 1000))] }),
  };
  return { is: 'answer', status: code, headers, body: Readable.from([body]) };
}

export const emptyReply = (status: number): RawReply => ({
  is: 'answer',
  status,
  headers: {},
  body: Readable.from([]),
});

/** Joins two connections. What one has sent before it closes still reaches the other. */
function splice(a: Duplex, b: Duplex): void {
  for (const [from, to] of [[a, b] as const, [b, a] as const]) {
    const follow = (): unknown => (from.readableEnded ? to.resume().end(() => to.destroy()) : to.destroy());
    if (from.destroyed) follow();
    else from.once('close', follow).pipe(to);
  }
}

export function switchingHead(protocol: string, headers: RawHeaders = {}): Buffer {
  return headOf('HTTP/1.1 101 Switching Protocols', { connection: ['Upgrade'], upgrade: [protocol], ...headers });
}

/** A plain answer to an upgrade is the last thing on its connection: whatever the client sent after it is dropped. */
function responseOn(incoming: http.IncomingMessage, socket: Duplex): http.ServerResponse {
  const response = new http.ServerResponse(incoming);
  response.shouldKeepAlive = false;
  // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- node:http takes any Duplex
  response.assignSocket(socket as Socket);
  socket.resume().on('drain', () => response.emit('drain'));
  return response.once('finish', () => socket.end(() => socket.destroy()));
}

function write(incoming: http.IncomingMessage, to: ReplyTo, reply: RawReply, signal: AbortSignal): void {
  if (reply.is === 'switch') {
    if (!('head' in to)) throw new Error('only an upgrade can switch protocols');
    to.socket.write(switchingHead(reply.protocol, reply.headers));
    to.socket.unshift(to.head);
    splice(to.socket, reply.socket);
    onAbort(signal, () => to.socket.destroy());
    return;
  }
  const response = 'head' in to ? responseOn(incoming, to.socket) : to;
  response.writeHead(reply.status, reply.headers as http.OutgoingHttpHeaders);
  // A watch may have nothing to say for a long time.
  if (!reply.headers['content-length']) response.flushHeaders();
  pipeline(reply.body, response, () => incoming.unpipe().resume());
}

/**
 * Answers an incoming request with what the relay replies, or with why it does not. An upgrade's further bytes are
 * passed on only once the far end has agreed to switch. Resolves when the reply has begun, and never rejects.
 */
export async function serve(incoming: http.IncomingMessage, to: ReplyTo, relay: Relay): Promise<void> {
  const ending = childOf();
  const outlet = 'head' in to ? to.socket.on('error', () => undefined) : to;
  if (outlet.destroyed) return;
  outlet.once('close', () => ending.abort());
  const { method = 'GET', url: path = '/', headers } = incoming;
  const hasBody = headers['transfer-encoding'] !== undefined || Number(headers['content-length']) > 0;
  const rest = 'head' in to ? { upgrade: headers.upgrade } : { body: hasBody ? incoming : undefined };
  try {
    const request = { method, path, headers: endToEndHeadersOf(incoming), signal: ending.signal, ...rest };
    write(incoming, to, await relay(request).catch(failureReply), ending.signal);
  } catch {
    outlet.destroy();
  }
}

/** Serves HTTP/1.1 on connections that have been authenticated already, and so are given no time limits. */
export function relayServer(relay: Relay): (connection: Duplex) => void {
  const server = http.createServer({ keepAliveTimeout: 0, maxHeaderSize: 128 * 1024 }, (incoming, response) => {
    void serve(incoming, response, relay);
  });
  server.on('upgrade', (incoming, socket, head) => void serve(incoming, { socket, head }, relay));
  return (connection) => server.emit('connection', connection);
}
