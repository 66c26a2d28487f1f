import { z } from 'zod';
import { type Envelope, envelopeSchema } from '../../system/envelope.js';
import {
  DEAD_LETTER_LIMIT,
  type DeadLetter,
  type SessionId,
  type Subscription,
  type Transport,
} from '../../system/ports.js';
import type { PromptConnection } from './connection.js';
import { LEAVE_NOTHING, type Queues } from './queues.js';
import { readJson } from './replies.js';

const deadLetterSchema = z.object({ envelope: envelopeSchema, cause: z.string(), at: z.string() });

export class RedisTransport implements Transport {
  constructor(
    private readonly connection: PromptConnection,
    private readonly queues: Queues,
    private readonly isAlive: (session: SessionId) => Promise<boolean>,
  ) {}

  async send(to: SessionId, batch: readonly Envelope[]): Promise<void> {
    await this.queues.with('mail', to, (queue) => queue.add('batch', batch, LEAVE_NOTHING));
  }

  listen(session: SessionId, receive: (batch: readonly unknown[]) => Promise<void>): Subscription {
    return this.queues.work('mail', session, (data) => receive(Array.isArray(data) ? data : [data]));
  }

  /** Goes by the keys that exist, so it also finds a queue that a late sender has brought back. */
  async sweep(): Promise<void> {
    const prefix = `${this.queues.prefixOf('mail')}:`;
    let cursor = '0';
    do {
      const [next, keys] = await this.connection.use((redis) =>
        redis.scan(cursor, 'MATCH', `${prefix}*`, 'COUNT', 1000),
      );
      for (const session of new Set(keys.map((key) => key.slice(prefix.length).split(':')[0] ?? ''))) {
        if (await this.isAlive(session)) continue;
        const dead = keys.filter((key) => key.startsWith(`${prefix}${session}:`));
        if (dead.length > 0) await this.connection.use((redis) => redis.unlink(dead));
      }
      cursor = next;
    } while (cursor !== '0');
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
    return entries.flatMap((json) => readJson(deadLetterSchema, json) ?? []);
  }

  async dropDeadLetters(isDropped: (entry: DeadLetter) => boolean): Promise<void> {
    const key = this.queues.prefixOf('set-aside');
    await this.connection.use(async (redis) => {
      const dropped = (await redis.lrange(key, 0, -1)).filter((json) => {
        const entry = readJson(deadLetterSchema, json);
        return entry !== undefined && isDropped(entry);
      });
      await Promise.all(dropped.map((json) => redis.lrem(key, 1, json)));
    });
  }
}
