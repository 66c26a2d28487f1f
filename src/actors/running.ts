import type { Cache } from '../kube/cache.js';
import type { Stored } from '../resources/meta.js';
import type { ActorContext, ActorEvent } from '../system/actor.js';
import { onAbort } from '../system/signals.js';

/** Sends a cache's changes, as events, to the running actors that they concern, at no cost to the others. */
export class RunningActors<E extends ActorEvent> {
  readonly #actors = new Map<string, ActorContext<E>>();

  /** Its subscriptions end when the signal aborts. */
  constructor(private readonly signal: AbortSignal) {}

  get size(): number {
    return this.#actors.size;
  }

  add(context: ActorContext<E>): ActorContext<E> {
    this.#actors.set(context.key, context);
    onAbort(context.signal, () => this.#actors.delete(context.key));
    return context;
  }

  notifyAll(event: E): void {
    for (const actor of this.#actors.values()) actor.notify(event);
  }

  watch<V extends Stored>(cache: Cache<V>, event: E, keysOf: (object: V) => Iterable<string>): void {
    cache.subscribe(({ before, after }) => {
      for (const object of [before, after]) {
        for (const key of object ? keysOf(object) : []) this.#actors.get(key)?.notify(event);
      }
    }, this.signal);
  }
}
