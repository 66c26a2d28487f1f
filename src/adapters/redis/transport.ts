import { z } from 'zod';
import { readStored } from '../../resources/meta.js';
import { type DeadLetter, deadLetterSchema } from '../../system/envelope.js';
import { grouped } from '../../system/grouped.js';
import {
  type Backlog,
  DEAD_LETTER_LIMIT,
  type SessionId,
  type Subscription,
  type Transport,
} from '../../system/ports.js';
import type { PromptConnection } from './connection.js';
import { type Queues, REMOVE_WHEN_DONE } from './queues.js';

const stamped = z.object({ timestamp: z.number() });

export class RedisTransport implements Transport {
  constructor(
    private readonly connection: PromptConnection,
    private readonly queues: Queues,
    private readonly isAlive: (session: SessionId) => Promise<boolean>,
  ) {}

  async send(to: SessionId, batch: readonly unknown[]): Promise<void> {
    await this.queues.with('mail', to, (queue) => queue.add('batch', batch, REMOVE_WHEN_DONE));
  }

  backlog(session: SessionId): Promise<Backlog> {
    return this.queues.with('mail', session, async (queue) => {
      const [depth, firsts] = await Promise.all([
        queue.getJobCountByTypes('waiting', 'active'),
        queue.getJobs(['waiting', 'active'], 0, 0, true),
      ]);
      // A job that ends between the two reads behind `getJobs` leaves a hole.
      const times = firsts.flatMap((job) => stamped.safeParse(job).data?.timestamp ?? []);
      return { depth, oldestMs: times.length > 0 ? Math.max(0, Date.now() - Math.min(...times)) : undefined };
    });
  }

  listen(session: SessionId, receive: (batch: readonly unknown[]) => Promise<void>): Subscription {
    return this.queues.work('mail', session, ({ data }) => receive(Array.isArray(data) ? data : [data]));
  }

  /** Goes by the keys that exist, so it also finds a queue that a late sender has brought back. */
  async sweep(): Promise<void> {
    const prefix = `${this.queues.prefixOf('mail')}:`;
    const keys = await this.connection.scan(`${prefix}*`);
    for (const [session, ofSession] of grouped(keys, (key) => key.slice(prefix.length).split(':')[0] ?? '')) {
      if (!(await this.isAlive(session))) await this.connection.use((redis) => redis.unlink(ofSession));
    }
  }

  async addDeadLetter(entry: DeadLetter): Promise<void> {
    const key = this.queues.prefixOf('set-aside');
    await this.connection.use((redis) =>
      redis
        .multi()
        .lpush(key, JSON.stringify(entry))
        .ltrim(key, 0, DEAD_LETTER_LIMIT - 1)
        .exec(),
    );
  }

  async readDeadLetters(): Promise<DeadLetter[]> {
    const entries = await this.connection.use((redis) => redis.lrange(this.queues.prefixOf('set-aside'), 0, -1));
    return entries.flatMap((json) => readStored(deadLetterSchema, json) ?? []);
  }

  async dropDeadLetters(isDropped: (entry: DeadLetter) => boolean): Promise<void> {
    const key = this.queues.prefixOf('set-aside');
    await this.connection.use(async (redis) => {
      const dropped = (await redis.lrange(key, 0, -1)).filter((json) => {
        const entry = readStored(deadLetterSchema, json);
        return entry !== undefined && isDropped(entry);
      });
      await Promise.all(dropped.map((json) => redis.lrem(key, 1, json)));
    });
  }
}
