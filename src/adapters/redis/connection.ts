import { Redis, type RedisOptions } from 'ioredis';
import { backoffMs } from '../../system/backoff.js';
import { messageOf } from '../../system/errors.js';
import { onAbort } from '../../system/signals.js';
import { AddressFollower } from './address-follower.js';
import { sentinelTlsOptions } from './sentinel-tls.js';
import type { RedisSettings } from './settings.js';

const COMMAND_MS = 2000;

const reconnectMs = (attempts: number): number => backoffMs({ firstMs: 100, longestMs: 1000 }, attempts);

/** For connections that wait for Redis as long as it takes: BullMQ's workers, and the subscriber. */
export function waitingOptions({ options }: RedisSettings): RedisOptions & { retryStrategy: typeof reconnectMs } {
  return {
    ...options,
    ...(options.sentinelTLS && sentinelTlsOptions(options.sentinelTLS)),
    connectTimeout: COMMAND_MS,
    keepAlive: 5000,
    maxRetriesPerRequest: null,
    retryStrategy: reconnectMs,
    sentinelRetryStrategy: reconnectMs,
    sentinelReconnectStrategy: reconnectMs,
    sentinelCommandTimeout: COMMAND_MS,
    failoverDetector: true,
    // A demoted master stays connected, so its refusal is the sign to look for the new one.
    reconnectOnError: (error) => error.message.includes('READONLY'),
  };
}

/**
 * A client that stays closed once the signal has aborted, as do its duplicates. A BullMQ worker that is closed while
 * Redis is away connects its own again, after it has stopped listening: that would leak, and print every failure.
 */
export function clientUntil(signal: AbortSignal, options: RedisOptions, follower: AddressFollower): Redis {
  const client = new Redis(options).on('error', () => undefined);
  follower.track(client);
  const connect = client.connect.bind(client);
  onAbort(signal, () => client.disconnect());
  return Object.assign(client, {
    connect: () => (signal.aborted ? Promise.reject(new Error('Connection is closed.')) : connect()),
    duplicate: (more?: RedisOptions) => clientUntil(signal, { ...options, ...more }, follower),
  });
}

/** A connection whose commands fail quickly, and are never sent late: a lock taken late is taken on old knowledge. */
export class PromptConnection {
  readonly redis: Redis;
  /** For this connection, and every other one of the replica. */
  readonly follower: AddressFollower;
  #lastError = 'connecting';
  #refusal: string | undefined;

  constructor(settings: RedisSettings) {
    this.redis = new Redis({
      ...waitingOptions(settings),
      enableOfflineQueue: false,
      autoResendUnfulfilledCommands: false,
      commandTimeout: COMMAND_MS,
      socketTimeout: COMMAND_MS * 1.5,
    });
    this.follower = new AddressFollower({
      ...settings.options,
      connectTimeout: COMMAND_MS,
      commandTimeout: COMMAND_MS,
    });
    this.follower.track(this.redis);
    this.redis.on('connect', () => (this.#refusal = undefined));
    this.redis.on('error', (error) => {
      this.#lastError = messageOf(error);
      // ioredis carries on in database 0, which may belong to another deployment.
      if (/DB index|SELECT is not allowed|'select'/.test(error.message)) {
        this.#refusal = `Redis refused database ${settings.options.db ?? 0}: ${error.message}`;
      }
    });
    this.redis.on('ready', () => (this.#lastError = 'the connection was lost'));
  }

  /** Why the server that answered will not serve these settings, if it will not. */
  get refusal(): string | undefined {
    return this.#refusal;
  }

  /** Runs commands, and says why if there is no connection to run them on. */
  async use<T>(commands: (redis: Redis) => Promise<T>): Promise<T> {
    if (this.#refusal) throw new Error(this.#refusal);
    if (this.redis.status !== 'ready') throw new Error(`Redis is not connected: ${this.#lastError}`);
    try {
      return await commands(this.redis);
    } catch (error) {
      throw new Error(`Redis: ${messageOf(error).replace(/ script: [0-9a-f]{40}.*/, '')}`, { cause: error });
    }
  }

  /** The keys that match, each once. */
  scan(match: string): Promise<string[]> {
    return this.use(async (redis) => {
      const pages = (await redis.scanStream({ match, count: 1000 }).toArray()) as string[][];
      return [...new Set(pages.flat())];
    });
  }

  /** Resolves when the first attempt to connect has succeeded or failed. */
  firstAttempt(): Promise<void> {
    return new Promise((resolve) => {
      for (const event of ['ready', 'error', 'close']) this.redis.once(event, () => resolve());
    });
  }
}
