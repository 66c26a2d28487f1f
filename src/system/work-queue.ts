import type { Logger } from 'pino';
import { type Backoff, backoffMs, jittered } from './backoff.js';
import type { Cancel, Clock } from './clock.js';
import { isRoutine, messageOf } from './errors.js';
import { onAbort } from './signals.js';
import { type Author, codeOf, currentSpan, newestCause, Span, within } from './tracing.js';

export type Outcome =
  | { readonly is: 'settled' }
  | { readonly is: 'suspended' }
  | { readonly is: 'revisit'; readonly afterMs: number }
  | { readonly is: 'stalled'; readonly reason: string };

export const settled: Outcome = { is: 'settled' };
/** It will be added again when what it waits for has come. Its failures so far still count towards its backoff. */
export const suspended: Outcome = { is: 'suspended' };
export const revisit = (afterMs: number): Outcome => ({ is: 'revisit', afterMs });
/**
 * Retrying cannot mend it, so it runs again only when it is added, or at a slow resync. The reason is logged and traced:
 * give a short code such as `Invalid`, and never text from a manifest.
 */
export const stalled = (reason: string): Outcome => ({ is: 'stalled', reason });

export interface Work<K extends string> {
  readonly name: string;
  /** How many keys may run at once. One unless given. */
  readonly concurrency?: number;
  /** Its revisits are a routine, such as a probe, and so no part of the change that set it going. */
  readonly polls?: boolean;
  /** Brings one key up to date. A throw means: try again after a backoff. */
  run(key: K): Promise<Outcome>;
}

export interface WorkContext {
  readonly clock: Clock;
  readonly log: Logger;
  readonly signal: AbortSignal;
  /** While this is false nothing starts. */
  readonly mayRun: () => boolean;
  readonly onFailure: () => void;
  /** Without one, its runs are neither traced nor timed, and only pass their cause on. */
  readonly author?: Author | undefined;
}

export const RETRY: Backoff = { firstMs: 100, longestMs: 30_000 };
const STALLED_RESYNC_MS = 5 * 60_000;
const PAUSED_POLL_MS = 200;
/** A retry or a revisit stays in the trace of its cause if it comes soon, and until the cause is old. */
const UNFINISHED = { revisitMs: 4 * 60_000, causeMs: 15 * 60_000 };
const ROUTINE_FAILURES = 8;
const FAILURES_TRACED = 3;

interface Failures {
  readonly count: number;
  /** When the change behind the last one began. */
  readonly began: number;
}

/** Runs keys, never one key twice at once. Adding a key any number of times during its run causes one more run. */
export class WorkQueue<K extends string = string> {
  readonly #waiting = new Set<K>();
  /** Those of the waiting that go first. */
  readonly #urgent = new Set<K>();
  /** What each key's next run is for. */
  readonly #causes = new Map<K, Span>();
  readonly #running = new Map<K, Promise<void>>();
  readonly #timers = new Map<K, Cancel>();
  readonly #failures = new Map<K, Failures>();
  /** Why each stalled key is stalled. */
  readonly #stalled = new Map<K, string>();
  #cancelDispatch: Cancel | undefined;

  constructor(
    private readonly work: Work<K>,
    private readonly context: WorkContext,
  ) {
    onAbort(context.signal, () => {
      this.#waiting.clear();
      this.#urgent.clear();
      this.#cancelDispatch?.();
      for (const cancel of this.#timers.values()) cancel();
    });
  }

  add(key: K, { urgent = false } = {}): void {
    if (urgent && !this.context.signal.aborted) this.#urgent.add(key);
    this.#noteCause(key, currentSpan());
    this.#enqueue(key);
  }

  /** Replaces any wait that the key had. A run that starts sooner ends the wait. */
  addAfter(key: K, ms: number): void {
    if (this.context.signal.aborted) return;
    this.#timers.get(key)?.();
    this.#timers.set(
      key,
      this.context.clock.after(ms, () => this.#enqueue(key)),
    );
  }

  get isIdle(): boolean {
    return this.#waiting.size + this.#running.size === 0;
  }

  get waiting(): number {
    return this.#waiting.size;
  }

  /** How many keys have failed more often in a row than a lost race explains. */
  get failing(): number {
    return [...this.#failures.values()].filter(({ count }) => count >= ROUTINE_FAILURES).length;
  }

  /** Settles when what is running now has ended. */
  async drained(): Promise<void> {
    await Promise.all(this.#running.values());
  }

  #noteCause(key: K, cause: Span | undefined): void {
    const newest = newestCause(this.#causes.get(key), cause);
    if (newest) this.#causes.set(key, newest);
  }

  #enqueue(key: K): void {
    if (this.context.signal.aborted) return;
    this.#waiting.add(key);
    // Starting from a timer folds a burst of additions into one run, and lets other work run in between.
    this.#dispatchIn(0);
  }

  #dispatchIn(ms: number): void {
    this.#cancelDispatch ??= this.context.clock.after(ms, () => {
      this.#cancelDispatch = undefined;
      if (this.context.mayRun()) this.#dispatch();
      else this.#dispatchIn(PAUSED_POLL_MS);
    });
  }

  #dispatch(): void {
    this.#startAmong(this.#urgent);
    this.#startAmong(this.#waiting);
  }

  #startAmong(keys: ReadonlySet<K>): void {
    for (const key of keys) {
      if (this.#running.size >= (this.work.concurrency ?? 1)) return;
      if (this.#running.has(key)) continue;
      this.#waiting.delete(key);
      this.#urgent.delete(key);
      this.#timers.get(key)?.();
      this.#timers.delete(key);
      const cause = this.#causes.get(key);
      this.#causes.delete(key);
      const span = this.#spanFor(key, cause);
      const run = within(span ?? cause, () => this.#attempt(key, span));
      this.#running.set(
        key,
        run.then((outcome) => this.#finish(key, outcome, cause ?? span)),
      );
    }
  }

  #spanFor(key: K, cause: Span | undefined): Span | undefined {
    const { author } = this.context;
    if (!author) return undefined;
    const span = Span.begin(cause, { is: 'work', name: this.work.name, detail: key }, author);
    const failures = this.#failures.get(key);
    span.isQuiet = failures !== undefined && failures.count >= FAILURES_TRACED && span.began <= failures.began;
    return span;
  }

  async #attempt(key: K, span: Span | undefined): Promise<Outcome> {
    let failure: string | undefined;
    try {
      const outcome = await this.work.run(key);
      if (span?.isQuiet) span.keep();
      if (outcome.is !== 'suspended') this.#failures.delete(key);
      if (outcome.is === 'settled' || outcome.is === 'revisit') this.#stalled.delete(key);
      if (outcome.is === 'stalled' && outcome.reason !== this.#stalled.get(key)) {
        failure = outcome.reason;
        this.#stalled.set(key, failure);
        if (span) span.isQuiet = false;
        this.context.log.warn(
          { work: this.work.name, key, reason: failure },
          'work is stalled until something changes',
        );
      }
      return outcome;
    } catch (error) {
      if (this.context.signal.aborted) return settled;
      const failures = (this.#failures.get(key)?.count ?? 0) + 1;
      this.#failures.set(key, { count: failures, began: span?.began ?? 0 });
      // Losing one race is routine. Losing every time is not.
      const quiet = isRoutine(error) && failures < ROUTINE_FAILURES;
      if (!quiet) {
        failure = codeOf(error);
        this.context.onFailure();
      }
      const fields = { work: this.work.name, key, failures, cause: messageOf(error) };
      this.context.log[quiet ? 'debug' : 'warn'](fields, 'work failed and will be retried');
      return revisit(backoffMs(RETRY, failures));
    } finally {
      span?.author?.observer.time(span.author.kind, this.work.name, span.end({ failure }));
    }
  }

  #finish(key: K, outcome: Outcome, cause: Span | undefined): void {
    this.#running.delete(key);
    if (this.context.signal.aborted) return;
    if (outcome.is === 'stalled' && !this.#timers.has(key)) this.addAfter(key, jittered(STALLED_RESYNC_MS));
    if (outcome.is === 'revisit') {
      this.addAfter(key, outcome.afterMs);
      const isUnfinished = !this.work.polls && outcome.afterMs < UNFINISHED.revisitMs;
      const isOutranked = (this.#causes.get(key)?.began ?? -1) >= (cause?.began ?? 0);
      if (cause && isUnfinished && !isOutranked && Date.now() - cause.at < UNFINISHED.causeMs) {
        this.#noteCause(key, cause);
      }
    }
    if (this.#waiting.size > 0) this.#dispatchIn(0);
  }
}
