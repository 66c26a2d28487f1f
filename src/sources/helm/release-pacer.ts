import { LRUCache } from 'lru-cache';
import { MIB } from '../../resources/size.js';
import type { Clock } from '../../system/clock.js';
import { type Pace, Pacer } from '../../system/pacer.js';

/** A pass holds several copies of its release: the record, the objects, the requests and their replies. */
const BYTES_AT_ONCE = 12 * MIB;
const MIN_CONCURRENCY = 2;

class SizedPace implements Pace {
  /** Of the largest release that has been seen. Until there is one, only a few passes run. */
  size: number | undefined;

  get width(): number {
    return this.size === undefined ? MIN_CONCURRENCY : Math.max(MIN_CONCURRENCY, Math.floor(BYTES_AT_ONCE / this.size));
  }

  get longestHoldMs(): number {
    return this.size === undefined ? 1000 : 60_000;
  }
}

/** Bounds the passes over one add-on's releases that run at once, by how large those are. */
export class ReleasePacer {
  readonly #addons = new LRUCache<string, { readonly pace: SizedPace; readonly pacer: Pacer }>({
    max: 10_000,
    ttl: 10 * 60_000,
    updateAgeOnGet: true,
  });

  constructor(private readonly clock: Clock) {}

  run<T>(addon: string, signal: AbortSignal, pass: () => Promise<T>): Promise<T> {
    const pace = new SizedPace();
    const paced = this.#addons.get(addon) ?? { pace, pacer: new Pacer(pace, this.clock) };
    this.#addons.set(addon, paced);
    return paced.pacer.run(addon, signal, pass);
  }

  /** Takes note of the size of a render, or of a record if there is one. */
  noteSize(addon: string, size: number | undefined): void {
    const pace = this.#addons.get(addon)?.pace;
    if (pace && size) pace.size = Math.max(pace.size ?? 0, size);
  }
}
