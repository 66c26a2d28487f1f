import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const MOST_PIPELINED = 32;

const pipelined = new WeakMap<Socket, Set<ServerResponse>>();

/**
 * Serves a request once those before it on its connection are answered. Node would start a pipelined one at once, and
 * not tell it when the connection closes, so it would neither end nor be audited.
 */
export function afterEarlierRequests(response: ServerResponse, serve: () => void): void {
  const connection = response.req.socket;
  if (connection.destroyed) return;
  if (response.socket) {
    serve();
    return;
  }
  const waiting = pipelined.get(connection) ?? new Set();
  pipelined.set(connection, waiting.add(response));
  if (waiting.size > MOST_PIPELINED) connection.destroy();
  response.once('socket', () => {
    waiting.delete(response);
    if (!connection.destroyed) serve();
  });
}
