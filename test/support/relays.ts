import { once } from 'node:events';
import http from 'node:http';
import { Readable } from 'node:stream';
import { text } from 'node:stream/consumers';
import pino from 'pino';
import { onTestFinished } from 'vitest';
import { childOf } from '../../src/system/signals.js';

export const log = pino({ level: 'silent' });

export function untilTestEnds() {
  const ending = childOf();
  onTestFinished(() => ending.abort());
  return ending.signal;
}

/** Listens on loopback until the test ends. */
export async function listening(server) {
  const sockets = new Set();
  server.on('connection', (socket) => sockets.add(socket));
  await once(server.listen(0, '127.0.0.1'), 'listening');
  onTestFinished(() => {
    server.close();
    for (const socket of sockets) socket.destroy();
  });
  return Object.assign(server, { port: server.address().port, sockets });
}

export const get = (path, rest) => ({ method: 'GET', path, headers: {}, signal: childOf().signal, ...rest });
export const bodyOf = async (reply) => text((await reply).body);

/** Stands where an API server would: `/flood` never ends, `/silent` never says more, and the rest repeat the request. */
export async function echoServer() {
  const seen = { requests: [], flooded: 0, open: 0 };
  const server = http.createServer(async (request, response) => {
    const { method, url, headersDistinct: headers } = request;
    seen.requests.push(`${method} ${url}`);
    seen.open++;
    response.on('close', () => seen.open--);
    if (url === '/silent') return response.flushHeaders();
    if (url === '/flood') {
      const chunk = Buffer.alloc(64 * 1024);
      const read = function () {
        seen.flooded += chunk.length;
        this.push(chunk);
      };
      return new Readable({ read }).pipe(response);
    }
    if (url === '/unauthorized') response.statusCode = 401;
    response.end(JSON.stringify({ url, headers, body: await text(request) }));
  });
  return Object.assign(await listening(server), { seen });
}
