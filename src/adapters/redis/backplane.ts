import type { Logger } from 'pino';
import type { JobScheduler, Registry } from '../../system/ports.js';
import type { NamedQueue, RedisBackplane } from './bull-queues.js';
import { PromptConnection } from './connection.js';
import { RedisJobQueues } from './job-queues.js';
import { Queues, type QueueType, REMOVE_WHEN_DONE } from './queues.js';
import { RedisRegistry } from './registry.js';
import type { RedisSettings } from './settings.js';
import { RedisTraceStore } from './trace-store.js';
import { RedisTransport } from './transport.js';

function redisScheduler(queues: Queues): JobScheduler {
  return {
    // A flush takes the schedule with it, but it also voids the session, so the actor starts again and comes back here.
    async every(name, periodMs, job) {
      await queues.with('jobs', name, (queue) =>
        queue.upsertJobScheduler(name, { every: periodMs }, { opts: REMOVE_WHEN_DONE }),
      );
      return queues.work('jobs', name, () => {
        job();
        return Promise.resolve();
      });
    },
  };
}

/** A handle is kept for as long as its queue exists, because each one listens to the shared connection. */
function queueLister(queues: Queues, registry: Registry, jobQueues: RedisJobQueues): RedisBackplane['bullQueues'] {
  let handles = new Map<string, NamedQueue>();
  return async () => {
    const [{ peers }, jobs, owned] = await Promise.all([registry.snapshot(), queues.jobs(), jobQueues.keysByQueue()]);
    const before = handles;
    const entry = (type: QueueType, name: string, title: string): [string, NamedQueue] => [
      name,
      before.get(name) ?? { title, queue: queues.open(type, name) },
    ];
    handles = new Map([
      ...peers.map(({ session, replica }) => entry('mail', session, `mail for ${replica}`)),
      ...jobs.map((name) => entry('jobs', name, `job ${name}`)),
      ...[...owned.keys()].sort().map((name) => entry('actors', name, name.replace('.', ' '))),
    ]);
    await Promise.all([...before].filter(([name]) => !handles.has(name)).map(([, { queue }]) => queue.close()));
    return [...handles.values()];
  };
}

/** Rejects if Redis answers and is set up unsafely. If it does not answer, the replica starts and waits for it. */
export async function openRedisBackplane(
  settings: RedisSettings,
  lifetimeMs: number,
  log: Logger,
): Promise<RedisBackplane> {
  const connection = new PromptConnection(settings);
  const registry = new RedisRegistry(connection, settings, lifetimeMs);
  const queues = new Queues(connection, settings, log);
  const closing = new AbortController();
  const close = (): Promise<void> => {
    closing.abort();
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
  // Sentinel names the master itself, and its clients follow.
  if (!settings.options.sentinels) void connection.follower.follow(lifetimeMs, closing.signal, log);
  const transport = new RedisTransport(connection, queues, (session) => registry.isAlive(session));
  const traces = new RedisTraceStore(connection, `${settings.prefix}:traces`);
  const jobs = new RedisJobQueues(connection, queues, registry);
  const bullQueues = queueLister(queues, registry, jobs);
  return { registry, transport, scheduler: redisScheduler(queues), jobs, traces, bullQueues, close };
}
