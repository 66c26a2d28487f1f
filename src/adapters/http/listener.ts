import { once } from 'node:events';
import { readFile } from 'node:fs/promises';
import http from 'node:http';
import https from 'node:https';
import type { Duplex } from 'node:stream';
import { createSecureContext } from 'node:tls';
import type { Logger } from 'pino';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { childOf } from '../../system/signals.js';
import { headOf } from '../streams/exchange.js';
import { refuseOnSocket } from './status.js';

/** Files are read, not watched: a mounted Secret changes by the swap of a link, which a watch on the file misses. */
const REREAD_MS = 1000;
/** With the URL. A token that lists hundreds of groups fits. */
export const HEADER_BYTES = 32 * 1024;
const LIMITS = {
  maxHeaderSize: HEADER_BYTES,
  headersTimeout: 20_000,
  // Longer than a load balancer's usual minute, or it would reuse a connection just as it closes.
  keepAliveTimeout: 75_000,
  // Or the quiet watches and shells of a client that vanished would stay open, and count against its user.
  keepAlive: true,
  keepAliveInitialDelay: 30_000,
};

export interface Handlers {
  readonly handler: http.RequestListener;
  readonly upgrade: (request: http.IncomingMessage, socket: Duplex, head: Buffer) => void;
}

export interface ListenOptions {
  readonly host: string | undefined;
  readonly port: number;
  /** The paths of PEM files. With them the listener speaks only HTTPS. */
  readonly cert: string | undefined;
  readonly key: string | undefined;
  readonly log: Logger;
}

type Pair = Readonly<Record<'cert' | 'key', string>>;

function blaming(flag: string): (error: unknown) => never {
  return (error) => {
    throw new Error(`${flag}: ${messageOf(error)}`, { cause: error });
  };
}

async function readPair(files: Pair): Promise<Pair> {
  const cert = await readFile(files.cert, 'utf8').catch(blaming('--tls-cert'));
  const key = await readFile(files.key, 'utf8').catch(blaming('--tls-key'));
  return { cert, key };
}

function usable(pair: Pair): Pair {
  try {
    // TLS takes an empty file for one that was not given.
    if (!pair.cert || !pair.key) throw new Error('a file is empty');
    createSecureContext(pair);
    return pair;
  } catch (error) {
    return blaming('--tls-cert and --tls-key are not a matching pair in PEM')(error);
  }
}

async function secureServer(files: Pair, log: Logger): Promise<https.Server> {
  let current = usable(await readPair(files));
  const server = https.createServer({ ...LIMITS, ...current });
  const reload = async (): Promise<void> => {
    const found = await readPair(files);
    if (found.cert === current.cert && found.key === current.key) return;
    server.setSecureContext(usable(found));
    current = found;
    log.info('reloaded the TLS certificate');
  };
  const follow = async (signal: AbortSignal): Promise<void> => {
    let reported: string | undefined;
    while (!signal.aborted) {
      const cause = await reload().then(() => undefined, messageOf);
      if (cause !== undefined && cause !== reported) log.warn({ cause }, 'keeping the TLS certificate that is in use');
      reported = cause;
      await pause(REREAD_MS, signal);
    }
  };
  const closed = childOf();
  return server.once('listening', () => void follow(closed.signal)).once('close', () => closed.abort());
}

/**
 * Java's client and `curl --http2` offer HTTP/2 with each request in the clear. Node takes that for an upgrade and lets
 * go of the connection, so it is handed back with the offer left out.
 */
function declineHttp2(server: http.Server, request: http.IncomingMessage, socket: Duplex, head: Buffer): void {
  const { method = '', url = '', httpVersion, headersDistinct } = request;
  const again = headOf(`${method} ${url} HTTP/${httpVersion}`, { ...headersDistinct, upgrade: [] });
  socket.unshift(Buffer.concat([again, head]));
  server.emit('connection', socket);
}

const REFUSALS: Readonly<Record<string, readonly [number, string]>> = {
  HPE_HEADER_OVERFLOW: [431, `the URL and the headers may have ${HEADER_BYTES / 1024} KiB at most`],
  ERR_HTTP_REQUEST_TIMEOUT: [
    408,
    `the headers must arrive within ${LIMITS.headersTimeout / 1000} s, and the body within 5 minutes`,
  ],
};

/** Node's own refusals name no limit. None is written into the middle of a reply. */
function explainClientErrors(server: http.Server): void {
  const replies = new WeakMap<Duplex, http.ServerResponse>();
  server.on('request', ({ socket }, response) => replies.set(socket, response));
  server.on('clientError', ({ code = '' }: NodeJS.ErrnoException, socket) => {
    const [status, text] = REFUSALS[code] ?? [400, 'the request is not valid HTTP'];
    const reply = replies.get(socket);
    const isBetweenReplies = !reply || reply.writableFinished || (reply.socket !== null && !reply.headersSent);
    if (socket.writable && isBetweenReplies) refuseOnSocket(socket, status, text);
    else if (!socket.writableEnded) socket.destroy();
  });
}

/** Rejects with an error that names the flag at fault. */
export async function listen({ handler, upgrade }: Handlers, options: ListenOptions): Promise<http.Server> {
  const { host, port, cert, key, log } = options;
  if ((cert === undefined) !== (key === undefined)) throw new Error('--tls-cert and --tls-key must be given together');
  const server: http.Server = cert && key ? await secureServer({ cert, key }, log) : http.createServer(LIMITS);
  explainClientErrors(server);
  server.on('request', handler).on('upgrade', (request, socket, head) => {
    if (!cert && request.headers.upgrade === 'h2c') declineHttp2(server, request, socket, head);
    else upgrade(request, socket, head);
  });
  await once(server.listen(port, host), 'listening').catch(blaming('--listen'));
  return server;
}
