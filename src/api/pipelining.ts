import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';

const MOST_PIPELINED = 32;

const pipelined = new WeakMap<Socket, number>();

/**
 * Serves a request once those before it on its connection are answered. Node would start a pipelined one at once, and
 * not tell it when the connection closes, so it would neither end nor be audited.
 */
export function afterEarlierRequests(response: ServerResponse, serve: () => void): void {
  const connection = response.req.socket;
  const count = (change: number): number => {
    const waiting = (pipelined.get(connection) ?? 0) + change;
    pipelined.set(connection, waiting);
    return waiting;
  };
  if (connection.destroyed) return;
  if (response.socket) serve();
  else if (count(1) > MOST_PIPELINED) connection.destroy();
  else {
    response.once('socket', () => {
      count(-1);
      if (!connection.destroyed) serve();
    });
  }
}
