import { keyOf, type Stored } from '../resources/meta.js';
import type { Cache } from './cache.js';

/** Looks a cache's objects up by something other than their name. Make it before the cache's other subscribers. */
export class Index<V extends Stored> {
  readonly #groups = new Map<string, Map<string, V>>();

  constructor(cache: Cache<V>, termsOf: (object: V) => Iterable<string>, signal: AbortSignal) {
    const add = (key: string, object: V): void => {
      for (const term of termsOf(object)) {
        this.#groups.set(term, (this.#groups.get(term) ?? new Map<string, V>()).set(key, object));
      }
    };
    for (const object of cache.values()) add(keyOf(object.metadata), object);
    cache.subscribe(({ key, before, after }) => {
      for (const term of before ? termsOf(before) : []) {
        const group = this.#groups.get(term);
        group?.delete(key);
        if (group?.size === 0) this.#groups.delete(term);
      }
      if (after) add(key, after);
    }, signal);
  }

  terms(): Iterable<string> {
    return this.#groups.keys();
  }

  get(term: string): V[] {
    return [...(this.#groups.get(term)?.values() ?? [])];
  }
}
