import { z } from 'zod';
import type { ActorContext, ActorKind } from '../../system/actor.js';
import type { JobScheduler } from '../../system/ports.js';
import { onAbort } from '../../system/signals.js';
import { settled } from '../../system/work-queue.js';

/** Work that must run on one replica only. It ends when the context's signal aborts. */
export type Singleton = (context: ActorContext) => void;

/** Each singleton has a lock of its own, so they spread over the replicas like any other actor. */
export function singletonActors(singletons: ReadonlyMap<string, Singleton>): ActorKind<never> {
  return {
    kind: 'singleton',
    schema: z.never(),
    keys: () => singletons.keys(),
    start(context) {
      singletons.get(context.key)?.(context);
      return {};
    },
  };
}

/** Calls `job` every period for as long as the actor runs. */
export function recur(context: ActorContext, scheduler: JobScheduler, periodMs: number, job: () => void): void {
  const register = async (): Promise<typeof settled> => {
    const subscription = await scheduler.every(context.key, periodMs, job);
    onAbort(context.signal, () => void subscription.close());
    return settled;
  };
  context.queue({ name: 'schedule', run: register }).add('schedule');
}

/** Starts the singleton once something that it needs has happened. A start that fails is tried again. */
export function after(needed: Promise<void>, start: (context: ActorContext) => Promise<void>): Singleton {
  return (context) => {
    // The wait is outside the queue, or a hand-over would have to sit it out.
    const queue = context.queue({ name: 'begin', run: () => start(context).then(() => settled) });
    void needed.then(() => queue.add('begin'));
  };
}
