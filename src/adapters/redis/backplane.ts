import type { Logger } from 'pino';
import type { Backplane, Scheduler } from '../../system/ports.js';
import { PromptConnection } from './connection.js';
import { LEAVE_NOTHING, Queues } from './queues.js';
import { RedisRegistry } from './registry.js';
import type { RedisSettings } from './settings.js';
import { RedisTransport } from './transport.js';

function redisScheduler(queues: Queues): Scheduler {
  return {
    // A flush takes the schedule with it, but it also voids the session, so the actor starts again and comes back here.
    async every(name, periodMs, job) {
      await queues.with('jobs', name, (queue) =>
        queue.upsertJobScheduler(name, { every: periodMs }, { opts: LEAVE_NOTHING }),
      );
      return queues.work('jobs', name, () => {
        job();
        return Promise.resolve();
      });
    },
  };
}

/** Rejects if Redis answers and is set up unsafely. If it does not answer, the replica starts and waits for it. */
export async function openRedisBackplane(settings: RedisSettings, lifetimeMs: number, log: Logger): Promise<Backplane> {
  const connection = new PromptConnection(settings);
  const registry = new RedisRegistry(connection, settings, lifetimeMs);
  const queues = new Queues(connection, settings, log);
  const close = (): Promise<void> => {
    registry.close();
    connection.redis.disconnect();
    return Promise.resolve();
  };

  await connection.firstAttempt();
  const problem = connection.refusal ?? (await registry.unfitness().catch(() => undefined));
  if (problem) {
    await close();
    throw new Error(problem);
  }
  const transport = new RedisTransport(connection, queues, (session) => registry.isAlive(session));
  return { registry, transport, scheduler: redisScheduler(queues), close };
}
