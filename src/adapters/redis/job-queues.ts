import type { JobsOptions } from 'bullmq';
import type { Address } from '../../system/address.js';
import { grouped } from '../../system/grouped.js';
import { JOB_RETRY_MS, type JobQueue, type JobQueues, type Registry, type Retry } from '../../system/ports.js';
import type { PromptConnection } from './connection.js';
import { type Queues, REMOVE_WHEN_DONE } from './queues.js';

/** Whoever runs a job says when it has had enough. */
const RETRIED: JobsOptions = {
  ...REMOVE_WHEN_DONE,
  attempts: 2 ** 31 - 1,
  backoff: { type: 'asked' },
  stackTraceLimit: 0,
};

/** BullMQ refuses an id that is a number. */
const ID_PREFIX = 'job-';

/** Its message is what Redis keeps of a failed attempt. */
class RetryLater extends Error {
  constructor(readonly retry: Retry) {
    super(retry.why);
  }
}

/** Bull Board has a queue's name in its paths. */
const queueNameOf = (owner: Address): string => owner.replaceAll('/', '.');

export class RedisJobQueues implements JobQueues {
  constructor(
    private readonly connection: PromptConnection,
    private readonly queues: Queues,
    private readonly registry: Registry,
  ) {}

  open(owner: Address, run: (id: string) => Promise<Retry | undefined>): JobQueue {
    const name = queueNameOf(owner);
    const worker = this.queues.work(
      'actors',
      name,
      async ({ id = '' }) => {
        const failed: Retry = { afterMs: JOB_RETRY_MS, why: 'The attempt could not be made' };
        const retry = await run(id.slice(ID_PREFIX.length)).catch(() => failed);
        if (retry) throw new RetryLater(retry);
      },
      (error) => Math.ceil(error instanceof RetryLater ? error.retry.afterMs : JOB_RETRY_MS),
    );
    return {
      add: async (id) => {
        await this.queues.with('actors', name, (queue) => queue.add('send', {}, { ...RETRIED, jobId: ID_PREFIX + id }));
      },
      retryNow: () => this.queues.with('actors', name, (queue) => queue.promoteJobs()),
      close: () => worker.close(),
    };
  }

  /** The keys of each queue that exists, by its name. */
  async keysByQueue(): Promise<Map<string, string[]>> {
    const prefix = `${this.queues.prefixOf('actors')}:`;
    return grouped(await this.connection.scan(`${prefix}*`), (key) => key.slice(prefix.length).split(':')[0] ?? '');
  }

  async sweep(): Promise<void> {
    const keys = await this.keysByQueue();
    if (keys.size === 0) return;
    for (const owner of (await this.registry.snapshot()).locks.keys()) keys.delete(queueNameOf(owner));
    for (const ofQueue of keys.values()) await this.connection.use((redis) => redis.unlink(ofQueue));
  }
}
