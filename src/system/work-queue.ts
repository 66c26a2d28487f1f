import type { Logger } from 'pino';
import { type Backoff, backoffMs } from './backoff.js';
import type { Cancel, Clock } from './clock.js';
import { isRoutine, messageOf } from './errors.js';
import { onAbort } from './signals.js';
import { currentTrace, type TraceCarrier, traced } from './tracing.js';

export type Outcome = { readonly is: 'settled' } | { readonly is: 'revisit'; readonly afterMs: number };

export const settled: Outcome = { is: 'settled' };
export const revisit = (afterMs: number): Outcome => ({ is: 'revisit', afterMs });

export interface Work<K extends string> {
  readonly name: string;
  /** How many keys may run at once. One unless given. */
  readonly concurrency?: number;
  /** Brings one key up to date. A throw means: try again after a backoff. */
  run(key: K): Promise<Outcome>;
}

export interface WorkSurroundings {
  readonly clock: Clock;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** While this is false nothing starts. */
  readonly mayRun: () => boolean;
  readonly onFailure: () => void;
}

const RETRY: Backoff = { firstMs: 100, longestMs: 30_000 };
const PAUSED_POLL_MS = 200;

/** Runs keys, never one key twice at once. Any number of nudges during a run cause one more run. */
export class WorkQueue<K extends string = string> {
  readonly #waiting = new Map<K, TraceCarrier>();
  readonly #running = new Map<K, Promise<void>>();
  readonly #timers = new Map<K, Cancel>();
  readonly #failures = new Map<K, number>();
  #cancelPump: Cancel | undefined;

  constructor(
    private readonly work: Work<K>,
    private readonly around: WorkSurroundings,
  ) {
    onAbort(around.signal, () => {
      this.#waiting.clear();
      this.#cancelPump?.();
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: K): void {
    this.#enqueue(key, currentTrace());
  }

  /** Replaces any wait that the key had. A run that starts sooner ends the wait. */
  addAfter(key: K, ms: number): void {
    if (this.around.signal.aborted) return;
    this.#timers.get(key)?.();
    this.#timers.set(
      key,
      this.around.clock.after(ms, () => this.#enqueue(key, {})),
    );
  }

  get isIdle(): boolean {
    return this.#waiting.size + this.#running.size === 0;
  }

  /** Settles when what is running now has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #enqueue(key: K, trace: TraceCarrier): void {
    if (this.around.signal.aborted) return;
    this.#waiting.set(key, trace);
    // Starting from a timer folds a burst of nudges into one run, and lets the event loop breathe between runs.
    this.#pumpIn(0);
  }

  #pumpIn(ms: number): void {
    this.#cancelPump ??= this.around.clock.after(ms, () => {
      this.#cancelPump = undefined;
      if (this.around.mayRun()) this.#pump();
      else this.#pumpIn(PAUSED_POLL_MS);
    });
  }

  #pump(): void {
    for (const [key, trace] of this.#waiting) {
      if (this.#running.size >= (this.work.concurrency ?? 1)) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      this.#timers.get(key)?.();
      this.#timers.delete(key);
      const run = traced(this.work.name, trace, { key }, () => this.#attempt(key));
      this.#running.set(
        key,
        run.then((outcome) => this.#finish(key, outcome)),
      );
    }
  }

  async #attempt(key: K): Promise<Outcome> {
    try {
      const outcome = await this.work.run(key);
      this.#failures.delete(key);
      return outcome;
    } catch (error) {
      if (this.around.signal.aborted) return settled;
      const failures = (this.#failures.get(key) ?? 0) + 1;
      this.#failures.set(key, failures);
      // Losing one race is routine. Losing every time is not.
      const quiet = isRoutine(error) && failures < 8;
      if (!quiet) this.around.onFailure();
      const fields = { work: this.work.name, key, failures, cause: messageOf(error) };
      this.around.log[quiet ? 'debug' : 'warn'](fields, 'work failed and will be retried');
      return revisit(backoffMs(RETRY, failures));
    }
  }

  #finish(key: K, outcome: Outcome): void {
    this.#running.delete(key);
    if (this.around.signal.aborted) return;
    if (outcome.is === 'revisit') this.addAfter(key, outcome.afterMs);
    if (this.#waiting.size > 0) this.#pumpIn(0);
  }
}
