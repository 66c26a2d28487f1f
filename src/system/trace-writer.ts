import type { Logger } from 'pino';
import type { Cancel, Clock } from './clock.js';
import { messageOf } from './errors.js';
import type { TraceStore } from './ports.js';
import type { Step } from './steps.js';
import { untraced } from './tracing.js';

const FLUSH_MS = 250;
const BATCH_SIZE = 200;
const MOST_WAITING = 10_000;
const TRACES_COUNTED = 1000;
/** One rollout to thousands of clusters would otherwise push out everything else, its own beginning included. */
export const STEPS_PER_TRACE = 2000;
/** Beyond that, a trace may add this many failures. */
export const LATE_FAILURES = 200;

export interface TraceWriterOptions {
  readonly traces: Pick<TraceStore, 'record'>;
  readonly clock: Clock;
  readonly log: Logger;
}

/** Writes one replica's steps to the backplane in batches. It never holds work up: what cannot be written is dropped. */
export class TraceWriter {
  readonly #waiting: Step[] = [];
  readonly #counts = new Map<string, number>();
  #cancel: Cancel | undefined;
  #flushed = Promise.resolve();

  constructor(private readonly options: TraceWriterOptions) {}

  add(step: Step): void {
    const count = this.#counts.get(step.trace) ?? 0;
    if (count === STEPS_PER_TRACE) {
      const { trace, replica, at } = step;
      const name = `after ${STEPS_PER_TRACE} steps on this replica, only failures are kept`;
      this.#admit({ trace, id: `${replica} full`, is: 'note', name, replica, at, ms: 0 }, count);
      this.add(step);
    } else if (count < STEPS_PER_TRACE || (step.failure !== undefined && count <= STEPS_PER_TRACE + LATE_FAILURES)) {
      this.#admit(step, count);
    }
  }

  /** Resolves once everything added so far is written or dropped. Never rejects. */
  flush(): Promise<void> {
    this.#cancel?.();
    this.#cancel = undefined;
    return (this.#flushed = this.#flushed.then(() => this.#write()));
  }

  #admit(step: Step, count: number): void {
    if (count === 0 && this.#counts.size >= TRACES_COUNTED) this.#forgetSmallTraces();
    this.#counts.set(step.trace, count + 1);
    if (this.#waiting.length < MOST_WAITING) this.#waiting.push(step);
    this.#cancel ??= untraced(() => this.options.clock.after(FLUSH_MS, () => void this.flush()));
  }

  #forgetSmallTraces(): void {
    const smallestFirst = [...this.#counts].sort(([, a], [, b]) => a - b);
    for (const [trace] of smallestFirst.slice(0, TRACES_COUNTED / 2)) this.#counts.delete(trace);
  }

  async #write(): Promise<void> {
    const { traces, log } = this.options;
    try {
      // Steps that arrive meanwhile wait for the next flush, or a busy replica would write them one by one.
      const steps = this.#waiting.splice(0);
      while (steps.length > 0) await traces.record(steps.splice(0, BATCH_SIZE));
    } catch (error) {
      // The session's renewals report an outage already.
      log.debug({ cause: messageOf(error) }, 'dropped steps of traces');
    }
  }
}
