import { z } from 'zod';
import type { ActorContext, ActorEvent, ActorKind, Behaviour } from '../../system/actor.js';
import type { JobScheduler } from '../../system/ports.js';
import { onAbort } from '../../system/signals.js';
import { type Outcome, settled } from '../../system/work-queue.js';

/** Work that must run on one replica only. It ends when the context's signal aborts. */
export type Singleton = (context: ActorContext<ActorEvent>) => Behaviour<ActorEvent>;

/** Each singleton has a lock of its own, so they spread over the replicas like any other actor. */
export function singletonActors(singletons: ReadonlyMap<string, Singleton>): ActorKind<never, ActorEvent> {
  return {
    kind: 'singleton',
    schema: z.never(),
    keys: () => singletons.keys(),
    start: (context) => singletons.get(context.key)?.(context) ?? {},
  };
}

/** Calls `job` every period for as long as the actor runs. */
export function recur(context: ActorContext, scheduler: JobScheduler, periodMs: number, job: () => void): void {
  const register = async (): Promise<Outcome> => {
    const subscription = await scheduler.every(context.key, periodMs, job);
    onAbort(context.signal, () => void subscription.close());
    return settled;
  };
  context.queue({ name: 'schedule', run: register }).add('schedule');
}
