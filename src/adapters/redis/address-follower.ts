import { Redis, type RedisOptions } from 'ioredis';
import type { Logger } from 'pino';
import { pause } from '../../system/clock.js';
import { infoField, unfitness } from './fitness.js';

/**
 * Keeps a replica's connections on the server that its address leads to now. One that stayed open on the former server
 * would keep the replica apart from the others, or wait there for mail that is sent to the new one.
 */
export class AddressFollower {
  /** The `run_id` behind each open connection. */
  readonly #runIds = new Map<Redis, string>();

  constructor(private readonly options: RedisOptions) {}

  /** Call it before any other listener can subscribe the client, which could then no longer ask. */
  track(client: Redis): void {
    client.on('close', () => this.#runIds.delete(client));
    client.on('ready', () => {
      client.info('server').then(
        (info) => {
          const runId = infoField(info, 'run_id');
          if (runId && client.status === 'ready') this.#runIds.set(client, runId);
        },
        () => undefined,
      );
    });
  }

  async follow(periodMs: number, signal: AbortSignal, log: Logger): Promise<void> {
    await pause(periodMs, signal);
    while (!signal.aborted) {
      // A connection that is made during the look-up may know better.
      const before = [...this.#runIds];
      const runId = await this.#lookUp().catch(() => undefined);
      const stale = before.filter(([client, id]) => runId && id !== runId && this.#runIds.get(client) === id);
      if (stale.length > 0) log.warn({ runId }, 'the address of Redis leads to another server now; connecting to it');
      for (const [client] of stale) client.disconnect(true);
      await pause(periodMs, signal);
    }
  }

  /** The `run_id` that a new connection reaches, unless that server could not take the work over. */
  async #lookUp(): Promise<string | undefined> {
    const client = new Redis({ ...this.options, lazyConnect: true, enableReadyCheck: false, retryStrategy: null });
    try {
      await client.on('error', () => undefined).connect();
      const info = await client.info();
      const isUsable = infoField(info, 'role') === 'master' && unfitness(info, false) === undefined;
      return isUsable ? infoField(info, 'run_id') : undefined;
    } finally {
      client.disconnect();
    }
  }
}
