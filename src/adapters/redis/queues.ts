import { type Job, type JobsOptions, Queue, Worker } from 'bullmq';
import type { Logger } from 'pino';
import { settleWithin } from '../../system/clock.js';
import type { Subscription } from '../../system/ports.js';
import { untraced } from '../../system/tracing.js';
import { clientUntil, type PromptConnection, waitingOptions } from './connection.js';
import type { RedisSettings } from './settings.js';

/** Finished jobs are of no use, and would make Redis grow. */
export const REMOVE_WHEN_DONE: JobsOptions = { removeOnComplete: true, removeOnFail: true };

const CLOSE_MS = 500;
const IDLE_POLL_S = 2;

/**
 * A worker whose connection has fallen silent would wait for ever while its session looks well, so it connects again
 * after this long. That must exceed its longest blocking read: the idle poll, or BullMQ's 10 s before a delayed job.
 */
const SILENCE_MS = { mail: (IDLE_POLL_S + 1.5) * 1000, jobs: 12_000, actors: 12_000 };

export type QueueType = keyof typeof SILENCE_MS;

/** BullMQ queues and workers, set up the same way for mail, recurring jobs and actors' own jobs. */
export class Queues {
  constructor(
    private readonly connection: PromptConnection,
    private readonly settings: RedisSettings,
    private readonly log: Logger,
  ) {}

  /** A queue is only a handle on the shared connection. One per use cannot outlive a flush or a dead session. */
  with<T>(type: QueueType, name: string, use: (queue: Queue) => Promise<T>): Promise<T> {
    return this.connection.use(async () => {
      const queue = this.open(type, name);
      try {
        return await use(queue);
      } finally {
        await queue.close();
      }
    });
  }

  open(type: QueueType, name: string): Queue {
    const queue = new Queue(name, {
      connection: this.connection.redis,
      prefix: this.prefixOf(type),
      skipVersionCheck: true,
      skipWaitingForReady: true,
      streams: { events: { maxLen: 100 } },
    });
    return queue.on('error', (error) => this.#note(error));
  }

  /** The names of the recurring jobs. */
  async jobs(): Promise<string[]> {
    const prefix = `${this.prefixOf('jobs')}:`;
    const keys = await this.connection.scan(`${prefix}*:repeat`);
    return keys.map((key) => key.slice(prefix.length, -':repeat'.length)).sort();
  }

  /** `backoffMs` is for the jobs that have several attempts. */
  work(
    type: QueueType,
    name: string,
    handle: (job: Job<unknown>) => Promise<void>,
    backoffMs?: (error: unknown) => number,
  ): Subscription {
    const closing = new AbortController();
    const options = { ...waitingOptions(this.settings), socketTimeout: SILENCE_MS[type] };
    const worker = untraced(
      () =>
        new Worker<unknown>(name, handle, {
          connection: clientUntil(closing.signal, options, this.connection.follower),
          prefix: this.prefixOf(type),
          skipVersionCheck: true,
          // A job whose reply was lost with its connection comes back in seconds, not after BullMQ's half minute.
          lockDuration: 2000,
          stalledInterval: 1000,
          maxStalledCount: 100,
          runRetryDelay: 250,
          drainDelay: IDLE_POLL_S,
          settings: backoffMs && { backoffStrategy: (_attempts, _type, error) => backoffMs(error) },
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

  prefixOf(type: QueueType | 'set-aside'): string {
    return `${this.settings.prefix}:${type}`;
  }

  /** The session's renewals report an outage once; every queue would repeat it several times a second. */
  #note(error: Error): void {
    this.log.debug({ cause: error.message }, 'a queue reported an error');
  }
}
