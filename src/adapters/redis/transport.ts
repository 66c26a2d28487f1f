import { z } from 'zod';
import { type Envelope, envelopeSchema } from '../../system/envelope.js';
import {
  type SessionId,
  SET_ASIDE_LIMIT,
  type SetAside,
  type Subscription,
  type Transport,
} from '../../system/ports.js';
import type { PromptConnection } from './connection.js';
import { LEAVE_NOTHING, type Queues } from './queues.js';
import { readJson } from './replies.js';

const setAsideSchema = z.object({ envelope: envelopeSchema, cause: z.string(), at: z.string() });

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

  async setAside(entry: SetAside): Promise<void> {
    const key = this.queues.prefixOf('set-aside');
    await this.connection.use((redis) =>
      redis
        .multi()
        .lpush(key, JSON.stringify(entry))
        .ltrim(key, 0, SET_ASIDE_LIMIT - 1)
        .exec(),
    );
  }

  async readSetAside(): Promise<SetAside[]> {
    const entries = await this.connection.use((redis) => redis.lrange(this.queues.prefixOf('set-aside'), 0, -1));
    return entries.flatMap((json) => readJson(setAsideSchema, json) ?? []);
  }

  async dropSetAside(isDropped: (entry: SetAside) => boolean): Promise<void> {
    const key = this.queues.prefixOf('set-aside');
    await this.connection.use(async (redis) => {
      const dropped = (await redis.lrange(key, 0, -1)).filter((json) => {
        const entry = readJson(setAsideSchema, json);
        return entry !== undefined && isDropped(entry);
      });
      await Promise.all(dropped.map((json) => redis.lrem(key, 1, json)));
    });
  }
}
