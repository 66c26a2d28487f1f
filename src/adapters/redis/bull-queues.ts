import type { Queue } from 'bullmq';
import type { Backplane } from '../../system/ports.js';

export interface RedisBackplane extends Backplane {
  /** A handle on each replica's mail queue, each recurring job's and each actor's own. They share the backplane's connection. */
  bullQueues(): Promise<NamedQueue[]>;
}

export interface NamedQueue {
  /** "mail for REPLICA", "job NAME", or an actor's kind and key. */
  readonly title: string;
  readonly queue: Queue;
}

/** The queues that exist now, for Bull Board. A lone replica has none. Importing this loads neither BullMQ nor ioredis. */
export function bullQueuesOf(backplane: Backplane | RedisBackplane): Promise<NamedQueue[]> {
  return 'bullQueues' in backplane ? backplane.bullQueues() : Promise.resolve([]);
}
