import { MIB } from '../../resources/size.js';
import { type Backoff, backoffMs } from '../../system/backoff.js';
import type { Cancel, Clock } from '../../system/clock.js';
import type { HelmFailure, Lookup } from './program.js';
import { type ChartJob, type ChartOutput, isForOneCluster } from './render.js';

const CONCURRENCY = 2;
/** No render starts while the results that no cluster has read yet add up to more than this. */
const UNREAD_LIMIT = 8 * MIB;
/** One render that exceeds helm's limits may be due to a single cluster. More in a row are probably due to the chart. */
const FAILURES_BEFORE_BACKOFF = 2;
const BACKOFF: Backoff = { firstMs: 2 * 60_000, longestMs: 15 * 60_000 };

export type Result =
  | { readonly is: 'rendered'; readonly render: ChartOutput; readonly size: number }
  /** Not the error itself, which would keep alive whatever its stack refers to. The message may quote values. */
  | {
      readonly is: 'failed';
      readonly kind: HelmFailure['kind'];
      readonly message: string;
      readonly lookups: readonly Lookup[];
      readonly retryAt: number;
    };

export interface Job {
  readonly key: string;
  readonly request: ChartJob;
  /** It has failed before. */
  readonly isRetry: boolean;
  /** Each is called when there is a result, or another reason to wait. */
  readonly subscribers: Set<() => void>;
  state:
    | { readonly is: 'queued' }
    | { readonly is: 'running'; readonly lifetime: AbortController }
    | { readonly is: 'done'; readonly result: Result };
}

function notify({ subscribers }: Job): void {
  for (const subscriber of subscribers) subscriber();
}

/**
 * The renders of one revision of an add-on. At most two are under way however many clusters wait, so add-ons take turns
 * at helm, and memory does not grow with the fleet.
 */
export class RenderQueue {
  /** Private renders go first, since whoever waits for one holds a shared result or looked-up objects meanwhile. */
  readonly #queued = { private: new Set<Job>(), shared: new Set<Job>() };
  /** With the sizes of their results. */
  readonly #unread = new Map<Job, number>();
  #running = 0;
  /** Until a render has kept within helm's limits, they go one at a time. */
  #concurrency = 1;
  #limitFailures = 0;
  #backoff: { readonly cause: string; readonly cancel: Cancel } | undefined;

  constructor(
    private readonly clock: Clock,
    /** Never rejects. */
    private readonly run: (job: Job, signal: AbortSignal) => Promise<Result>,
    private readonly onEmpty: () => void,
  ) {}

  /** The failure that it is backing off from. */
  get backoffCause(): string | undefined {
    return this.#backoff?.cause;
  }

  add(job: Job): void {
    this.#queued[isForOneCluster(job.request) ? 'private' : 'shared'].add(job);
    this.#advance();
  }

  /** For a job whose result has been read, or is not wanted any more. If it is running, it is stopped. */
  remove(job: Job): void {
    if (job.state.is === 'running') job.state.lifetime.abort();
    for (const jobs of [this.#unread, this.#queued.private, this.#queued.shared]) jobs.delete(job);
    this.#advance();
  }

  #advance(): void {
    const unread = [...this.#unread.values()].reduce((sum, size) => sum + size, 0);
    for (const jobs of Object.values(this.#queued)) {
      for (const job of jobs) {
        if (this.#backoff || this.#running >= this.#concurrency || unread > UNREAD_LIMIT) return;
        jobs.delete(job);
        void this.#start(job);
      }
    }
    if (this.#running + this.#unread.size > 0) return;
    this.#backoff?.cancel();
    this.onEmpty();
  }

  async #start(job: Job): Promise<void> {
    const lifetime = new AbortController();
    job.state = { is: 'running', lifetime };
    this.#running++;
    const result = await this.run(job, lifetime.signal);
    this.#running--;
    if (!lifetime.signal.aborted) {
      job.state = { is: 'done', result };
      this.#unread.set(job, result.is === 'rendered' ? result.size : 0);
      this.#learn(job, result);
      notify(job);
    }
    this.#advance();
  }

  #learn(job: Job, result: Result): void {
    if (result.is === 'rendered' || result.kind !== 'exceeded') {
      [this.#concurrency, this.#limitFailures] = [CONCURRENCY, 0];
      return;
    }
    this.#concurrency = 1;
    if (!job.isRetry) this.#limitFailures++;
    if (this.#limitFailures < FAILURES_BEFORE_BACKOFF || this.#backoff) return;
    const cancel = this.clock.after(backoffMs(BACKOFF, this.#limitFailures - FAILURES_BEFORE_BACKOFF + 1), () => {
      this.#backoff = undefined;
      this.#advance();
    });
    this.#backoff = { cause: result.message, cancel };
    for (const jobs of Object.values(this.#queued)) jobs.forEach(notify);
  }
}
