import type { ServerResponse } from 'node:http';
import type { Socket } from 'node:net';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Clock } from '../system/clock.js';
import { onAbort } from '../system/signals.js';
import { HttpError } from './errors.js';

export const USER_TURNS = { atOnce: 16, longestQueue: 2000, withinMs: 30_000 };
const MOST_PIPELINED = 32;

const pipelined = new WeakMap<Socket, number>();

/**
 * Serves a request once those before it on its connection are answered. Node would start a pipelined one at once, and
 * not tell it when the connection closes, so it would neither end nor be audited.
 */
export function whenFirstInLine(response: ServerResponse, serve: () => void): void {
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

interface Lane {
  readonly limit: LimitFunction;
  requests: number;
}

function crowded(): HttpError {
  const message = `you have ${USER_TURNS.atOnce} requests in progress on this replica, and more are waiting`;
  return new HttpError('TooManyRequests', message, { headers: { 'retry-after': '1' } });
}

/** A request holds its body and its reply in memory, so each user has only a few in progress, and waits only for their own. */
export class Turns {
  readonly #lanes = new Map<string, Lane>();

  constructor(private readonly clock: Clock) {}

  /** Resolves when the request may begin. Its turn lasts until `over` aborts. */
  async take(user: string, over: AbortSignal): Promise<void> {
    const lane = this.#lanes.get(user) ?? { limit: pLimit(USER_TURNS.atOnce), requests: 0 };
    if (lane.limit.pendingCount >= USER_TURNS.longestQueue) throw crowded();
    this.#lanes.set(user, lane);
    lane.requests++;
    const ended = new Promise<void>((resolve) => onAbort(over, resolve));
    await new Promise<void>((begin, refuse) => {
      const cancel = this.clock.after(USER_TURNS.withinMs, () => refuse(crowded()));
      onAbort(over, () => {
        cancel();
        refuse(over.reason as Error);
      });
      void lane.limit(async () => {
        cancel();
        begin();
        await ended;
        if (--lane.requests === 0) this.#lanes.delete(user);
      });
    });
  }
}
