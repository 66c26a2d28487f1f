import http from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';
import type { RawHeaders, RawReply, RawRequest, Relay } from '../../kube/relay.js';
import { onAbort } from '../../system/signals.js';
import { deadline } from '../kubernetes/deadline.js';

const CONNECT_MS = 5000;
/** Longer than the minute after which an API server gives up on a request by itself. */
const FIRST_BYTE_MS = 90_000;
/** Of a reply. */
const HEADER_BYTES = 16 * 1024;

const ONE_HOP = /^(connection|keep-alive|upgrade|transfer-encoding|te|trailer|host|expect|proxy-.*)$/;

export function headersWhere(headers: RawHeaders, passes: (name: string) => boolean): RawHeaders {
  return Object.fromEntries(Object.entries(headers).filter(([name]) => passes(name)));
}

export const endToEndHeadersOf = (message: http.IncomingMessage): RawHeaders =>
  headersWhere(message.headersDistinct, (name) => !ONE_HOP.test(name));

/** A message's first line and headers, as HTTP/1.1 sends them. */
export function headOf(firstLine: string, headers: RawHeaders): Buffer {
  const lines = Object.entries(headers).flatMap(([name, values = []]) => values.map((value) => `${name}: ${value}`));
  return Buffer.from([firstLine, ...lines, '', ''].join('\r\n'), 'latin1');
}

/** How a body ends is always stated. Node would send a GET's unframed, and it would be read as a second request. */
function framed({ headers, body, upgrade }: RawRequest): http.OutgoingHttpHeaders {
  const { 'content-length': length, ...others } = headers as Record<string, string[]>;
  if (upgrade !== undefined) return { ...others, connection: 'Upgrade', upgrade };
  if (!body) return others;
  return length ? { ...others, 'content-length': length[0] } : { ...others, 'transfer-encoding': 'chunked' };
}

function limitWaits(outgoing: http.ClientRequest, fail: (error: Error) => void): () => void {
  const cancels = [deadline(FIRST_BYTE_MS, fail)];
  outgoing.once('socket', (socket) => {
    if (!socket.connecting) return;
    const cancel = deadline(CONNECT_MS, fail);
    cancels.push(cancel);
    socket.once(socket instanceof TLSSocket ? 'secureConnect' : 'connect', cancel);
  });
  return () => cancels.forEach((cancel) => cancel());
}

/** Sends one request over HTTP/1.1, on a connection that is its own until the reply has ended. */
export function exchange(server: URL, options: https.RequestOptions, request: RawRequest): Promise<RawReply> {
  const { method, path, body, upgrade, signal } = request;
  return new Promise((resolve, reject) => {
    signal.throwIfAborted();
    const client = server.protocol === 'https:' ? https : http;
    const outgoing = client.request(server, {
      ...options,
      method,
      path,
      headers: framed(request),
      maxHeaderSize: HEADER_BYTES,
    });
    const fail = (error: Error): void => {
      stopWaiting();
      outgoing.destroy();
      reject(error);
    };
    const stopWaiting = limitWaits(outgoing, fail);
    onAbort(signal, () => fail(signal.reason as Error));
    outgoing.on('error', (error: NodeJS.ErrnoException) => {
      stopWaiting();
      if (error.code === 'HPE_HEADER_OVERFLOW') {
        reject(new Error(`the reply's headers are larger than ${HEADER_BYTES / 1024} KiB`));
        return;
      }
      // The server may close an idle connection just as it is taken up again.
      const isRepeatable = outgoing.reusedSocket && method === 'GET' && !body && !hasBegun && !signal.aborted;
      if (isRepeatable) resolve(exchange(server, options, request));
      else reject(error);
    });
    let hasBegun = false;
    outgoing.on('response', (reply) => {
      hasBegun = true;
      stopWaiting();
      // Whoever reads the body finds the error there, even if it comes before they begin.
      reply.on('error', () => undefined);
      resolve({ is: 'answer', status: reply.statusCode ?? 502, headers: endToEndHeadersOf(reply), body: reply });
    });
    outgoing.on('upgrade', (reply, socket, head) => {
      stopWaiting();
      socket.on('error', () => undefined).unshift(head);
      if (upgrade === undefined) {
        socket.destroy();
        reject(new Error('the server switched protocols unasked'));
        return;
      }
      onAbort(signal, () => socket.destroy());
      resolve({ is: 'switch', protocol: reply.headers.upgrade ?? upgrade, headers: endToEndHeadersOf(reply), socket });
    });
    if (body && upgrade === undefined) body.pipe(outgoing);
    else outgoing.end();
  });
}

/** Sends a request that has no headers and no body, and resolves with the status of its reply. */
export async function statusAt(
  to: { relay: Relay },
  method: string,
  path: string,
  signal: AbortSignal,
): Promise<number> {
  const reply = await to.relay({ method, path, headers: {}, signal });
  if (reply.is === 'switch') return 101;
  reply.body.resume();
  return reply.status;
}
