import type { Cache } from '../kube/cache.js';
import type { Stored } from '../resources/meta.js';
import type { ActorContext } from '../system/actor.js';
import { onAbort } from '../system/signals.js';

/** Routes a cache's changes to the running actors that they concern, at no cost to the others. */
export class RunningActors {
  readonly #actors = new Map<string, { enqueue(): void }>();

  get size(): number {
    return this.#actors.size;
  }

  add<A extends { enqueue(): void }>({ key, signal }: ActorContext, actor: A): A {
    this.#actors.set(key, actor);
    onAbort(signal, () => this.#actors.delete(key));
    return actor;
  }

  follow<V extends Stored>(cache: Cache<V>, keysOf: (object: V) => Iterable<string>, signal: AbortSignal): void {
    cache.subscribe(({ before, after }) => {
      for (const object of [before, after]) {
        for (const key of object ? keysOf(object) : []) this.#actors.get(key)?.enqueue();
      }
    }, signal);
  }
}
