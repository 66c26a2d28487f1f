import { type JobsOptions, Queue, Worker } from 'bullmq';
import type { Logger } from 'pino';
import { settleWithin } from '../../system/clock.js';
import type { Subscription } from '../../system/ports.js';
import { untraced } from '../../system/tracing.js';
import { clientUntil, patientOptions, type PromptConnection } from './connection.js';
import type { RedisSettings } from './settings.js';

/** Finished jobs are of no use, and would make Redis grow. */
export const LEAVE_NOTHING: JobsOptions = { removeOnComplete: true, removeOnFail: true };

const CLOSE_MS = 500;
const IDLE_POLL_S = 2;

/**
 * A worker whose connection has fallen silent would wait for ever while its session looks well, so it connects again
 * after this long. That must exceed its longest blocking read: the idle poll, or BullMQ's 10 s before a delayed job.
 */
const SILENCE_MS = { mail: (IDLE_POLL_S + 1.5) * 1000, jobs: 12_000 };

export type Family = keyof typeof SILENCE_MS;

/** BullMQ queues and workers, set up the same way for mail and for recurring jobs. */
export class Queues {
  constructor(
    private readonly connection: PromptConnection,
    private readonly settings: RedisSettings,
    private readonly log: Logger,
  ) {}

  /** A queue is only a handle on the shared connection. One per use cannot outlive a flush or a dead session. */
  with<T>(family: Family, name: string, use: (queue: Queue) => Promise<T>): Promise<T> {
    return this.connection.use(async () => {
      const queue = this.open(family, name);
      try {
        return await use(queue);
      } finally {
        await queue.close();
      }
    });
  }

  open(family: Family, name: string): Queue {
    const queue = new Queue(name, {
      connection: this.connection.redis,
      prefix: this.prefixOf(family),
      skipVersionCheck: true,
      skipWaitingForReady: true,
      streams: { events: { maxLen: 100 } },
    });
    return queue.on('error', (error) => this.#note(error));
  }

  /** The names of the recurring jobs. */
  async jobs(): Promise<string[]> {
    const prefix = `${this.prefixOf('jobs')}:`;
    const names = new Set<string>();
    let cursor = '0';
    do {
      const [next, keys] = await this.connection.use((redis) =>
        redis.scan(cursor, 'MATCH', `${prefix}*:repeat`, 'COUNT', 1000),
      );
      for (const key of keys) names.add(key.slice(prefix.length, -':repeat'.length));
      cursor = next;
    } while (cursor !== '0');
    return [...names].sort();
  }

  work(family: Family, name: string, handle: (data: unknown) => Promise<void>): Subscription {
    const closing = new AbortController();
    const options = { ...patientOptions(this.settings), socketTimeout: SILENCE_MS[family] };
    const worker = untraced(
      () =>
        new Worker<unknown>(name, (job) => handle(job.data), {
          connection: clientUntil(closing.signal, options, this.connection.follower),
          prefix: this.prefixOf(family),
          skipVersionCheck: true,
          // A job whose reply was lost with its connection comes back in seconds, not after BullMQ's half minute.
          lockDuration: 2000,
          stalledInterval: 1000,
          maxStalledCount: 100,
          runRetryDelay: 250,
          drainDelay: IDLE_POLL_S,
        }),
    );
    worker.on('error', (error) => this.#note(error));
    return {
      close() {
        const closed = worker.close(true);
        closing.abort();
        return settleWithin(CLOSE_MS, closed);
      },
    };
  }

  prefixOf(family: Family | 'set-aside'): string {
    return `${this.settings.prefix}:${family}`;
  }

  /** The session's renewals report an outage once; every queue would repeat it several times a second. */
  #note(error: Error): void {
    this.log.debug({ cause: error.message }, 'a queue reported an error');
  }
}
