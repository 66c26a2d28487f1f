import { LRUCache } from 'lru-cache';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Clock } from '../../system/clock.js';
import { HttpError } from '../errors.js';

const FAILURES_PER_MINUTE = 60;
const MINUTE_MS = 60_000;
const CLIENTS = 10_000;
const THROTTLED = { pauseMs: 25, longestQueue: 256 };

interface Client<T> {
  failures: number[];
  inFlight: number;
  /** By the token's digest, whether running or waiting. */
  readonly checks: Map<string, Promise<T | undefined>>;
  readonly throttle: LimitFunction;
}

/**
 * Limits the failed attempts of each client. Many users can share an address, so a client past its limit is not shut
 * out: its tokens are checked slowly and one at a time, which spares the hub and still lets a good one in.
 */
export class FailureLimiter<T> {
  readonly #clients = new LRUCache<string, Client<T>>({ max: CLIENTS });

  constructor(private readonly clock: Clock) {}

  /** Runs the check of a token that has not been seen to work. A burst of requests with one token is one check. */
  pace(address: string, digest: string, check: () => Promise<T | undefined>): Promise<T | undefined> {
    const client = this.#client(address);
    const { checks } = client;
    const outcome = checks.get(digest) ?? this.#run(client, check).finally(() => checks.delete(digest));
    checks.set(digest, outcome);
    return outcome;
  }

  /** Counts a failure, and gives the answer to it. */
  fail(address: string): HttpError {
    const client = this.#client(address);
    if (client.failures.length >= FAILURES_PER_MINUTE) return this.#tooMany(client);
    client.failures.push(this.clock.now());
    return new HttpError('Unauthorized', 'the token is wrong, expired or revoked');
  }

  async #run(client: Client<T>, check: () => Promise<T | undefined>): Promise<T | undefined> {
    if (client.failures.length + client.inFlight < FAILURES_PER_MINUTE) {
      client.inFlight++;
      return check().finally(() => client.inFlight--);
    }
    if (client.throttle.pendingCount >= THROTTLED.longestQueue) throw this.#tooMany(client);
    return client.throttle(async () => {
      const result = await check();
      if (result === undefined) await new Promise<void>((resolve) => this.clock.after(THROTTLED.pauseMs, resolve));
      return result;
    });
  }

  #client(address: string): Client<T> {
    const client: Client<T> = this.#clients.get(address) ?? {
      failures: [],
      inFlight: 0,
      checks: new Map(),
      throttle: pLimit(1),
    };
    client.failures = client.failures.filter((at) => this.clock.now() - at < MINUTE_MS);
    this.#clients.set(address, client);
    return client;
  }

  #tooMany({ failures: [oldest = this.clock.now()] }: Client<T>): HttpError {
    const seconds = Math.ceil((oldest + MINUTE_MS - this.clock.now()) / 1000);
    const message = `more than ${FAILURES_PER_MINUTE} attempts from this address have failed within a minute`;
    return new HttpError('TooManyRequests', message, { headers: { 'retry-after': String(seconds) } });
  }
}
