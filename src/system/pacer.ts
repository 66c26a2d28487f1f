import type { Clock } from './clock.js';
import { onAbort } from './signals.js';

export interface Pace {
  /** How much work runs at once. A change counts from the next time that a place is given up. */
  readonly width: number;
  /** Work that takes longer goes on, but gives its place up, so that a slow cluster holds up no other. */
  readonly longestHoldMs: number;
}

/** Bounds the work that many actors do at once. Lanes take turns, so a short one does not wait for a long one. */
export class Pacer {
  /** The lane whose turn is next comes first. */
  readonly #lanes = new Map<string, Set<() => void>>();
  #running = 0;

  constructor(
    private readonly pace: Pace,
    private readonly clock: Clock,
  ) {}

  /** Rejects, without running the work, if the signal aborts first. */
  async run<T>(lane: string, signal: AbortSignal, work: () => Promise<T>): Promise<T> {
    if (this.#running < this.pace.width && this.#lanes.size === 0) this.#running++;
    else await this.#waitIn(lane, signal);
    let isHeld = true;
    const release = (): void => {
      if (isHeld) this.#freeSlot();
      isHeld = false;
    };
    const cancel = this.clock.after(this.pace.longestHoldMs, release);
    try {
      return await work();
    } finally {
      cancel();
      release();
    }
  }

  #waitIn(lane: string, signal: AbortSignal): Promise<void> {
    return new Promise((resolve, reject) => {
      const waiting = this.#lanes.get(lane) ?? new Set();
      const leave = (): void => {
        waiting.delete(admit);
        if (waiting.size === 0) this.#lanes.delete(lane);
        signal.removeEventListener('abort', abort);
      };
      const admit = (): void => {
        leave();
        this.#running++;
        resolve();
      };
      const abort = (): void => {
        leave();
        reject(signal.reason as Error);
      };
      this.#lanes.set(lane, waiting.add(admit));
      onAbort(signal, abort);
    });
  }

  #freeSlot(): void {
    this.#running--;
    // A lane that goes to the back is met again, for as long as it has work that waits.
    for (const [lane, waiting] of this.#lanes) {
      if (this.#running >= this.pace.width) return;
      this.#lanes.delete(lane);
      this.#lanes.set(lane, waiting);
      const [admit] = waiting;
      admit?.();
    }
  }
}
