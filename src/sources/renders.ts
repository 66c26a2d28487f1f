import { RenderError } from '../domain/manifest.js';
import type { Cancel } from '../system/clock.js';
import { TryAgain } from '../system/errors.js';
import { onAbort } from '../system/signals.js';
import { type Outcome, settled, suspended } from '../system/work-queue.js';
import type { Job } from './helm/render-queue.js';
import { type ChartOutput, digestOfRequest, type RenderRequest } from './helm/render.js';
import type { ChartRenderer } from './helm/renderer.js';

/** A shorter wait is not worth a write to the install's status. */
const BRIEF_MS = 5000;

/** Ends a pass that needs helm, so that it holds nothing while it waits. The pass runs again when there is news. */
export class RenderPending extends TryAgain {
  constructor(
    readonly isBrief: boolean,
    readonly backoffCause: string | undefined,
  ) {
    super(
      backoffCause === undefined
        ? 'It waits for helm to render the chart'
        : `Its render is put off, after failures on other clusters: ${backoffCause}`,
    );
  }
}

/** helm did not get to the end, so what the chart renders to is unknown. Any other `RenderError` says that it is nothing. */
export class RenderUnfinished extends RenderError {}

/** Throws `RenderPending`, or a `RenderError` whose message may quote values. */
export type RenderSource = (request: RenderRequest) => ChartOutput;

/** The jobs that one install's last pass asked for. */
interface Subscription {
  /** By the request's digest. A cluster that gains an API while it waits keeps its job, or it might never get one done. */
  readonly jobs: Map<string, Job>;
  readonly notify: () => void;
  /** Of the pass that is running. */
  asked: Set<string>;
  isWaiting: boolean;
  wait: { isBrief: boolean; readonly cancel: Cancel } | undefined;
}

/**
 * The renders that one actor's installs want, by the key of each install in the actor's work queue. What a pass does not
 * ask for again is no longer wanted, and so a newer revision, a pause or a removal cancels it.
 */
export class Renders {
  readonly #subscriptions = new Map<string, Subscription>();
  /** For the installs whose last pass met a failure, and which may have no other reason to run again. */
  readonly #retries = new Map<string, Cancel>();

  constructor(
    private readonly renderer: ChartRenderer,
    private readonly signal: AbortSignal,
    private readonly enqueue: (install: string) => void,
  ) {
    onAbort(signal, () => {
      for (const install of this.#subscriptions.keys()) this.#keepOnly(install, new Set());
      for (const cancel of this.#retries.values()) cancel();
    });
  }

  /** Every pass over an install goes through this. */
  async during<T>(install: string, pass: () => Promise<T>): Promise<T> {
    this.#cancelRetry(install);
    try {
      return await pass();
    } finally {
      const subscription = this.#subscriptions.get(install);
      if (subscription) this.#keepOnly(install, subscription.isWaiting ? subscription.asked : new Set());
    }
  }

  /** The same in a work queue. A pass that ends to wait for helm is neither a success nor a failure. */
  async run(install: string, pass: () => Promise<Outcome>): Promise<Outcome> {
    const outcome = await this.during(install, pass).catch((error: unknown) => {
      if (error instanceof RenderPending) return settled;
      throw error;
    });
    return outcome.is === 'settled' && this.#subscriptions.has(install) ? suspended : outcome;
  }

  sourceFor(install: string): RenderSource {
    return (request) => {
      this.signal.throwIfAborted();
      const key = digestOfRequest(request);
      const subscription = this.#subscriptionOf(install);
      const job = subscription.jobs.get(key) ?? this.renderer.subscribe(key, request, subscription.notify);
      subscription.jobs.set(key, job);
      subscription.asked.add(key);
      const status = this.renderer.read(job);
      if (status.is === 'rendered') return status.render;
      if (status.is === 'failed') {
        this.#retryAt(install, status.retryAt);
        throw status.kind === 'refused' ? new RenderError(status.message) : new RenderUnfinished(status.message);
      }
      const { isBrief } = this.#beginWaiting(subscription);
      throw new RenderPending(isBrief && status.backoffCause === undefined, status.backoffCause);
    };
  }

  #retryAt(install: string, time: number): void {
    const { clock } = this.renderer;
    if (this.#retries.has(install)) return;
    // A timer may fire a moment early, which only leads to another.
    this.#retries.set(
      install,
      clock.after(time - clock.now(), () => this.enqueue(install)),
    );
  }

  #cancelRetry(install: string): void {
    this.#retries.get(install)?.();
    this.#retries.delete(install);
  }

  #subscriptionOf(install: string): Subscription {
    const subscription = this.#subscriptions.get(install) ?? {
      jobs: new Map(),
      notify: () => this.enqueue(install),
      asked: new Set(),
      isWaiting: false,
      wait: undefined,
    };
    this.#subscriptions.set(install, subscription);
    return subscription;
  }

  #beginWaiting(subscription: Subscription): { readonly isBrief: boolean } {
    subscription.isWaiting = true;
    subscription.wait ??= {
      isBrief: true,
      cancel: this.renderer.clock.after(BRIEF_MS, () => {
        if (subscription.wait) subscription.wait.isBrief = false;
        subscription.notify();
      }),
    };
    return subscription.wait;
  }

  #keepOnly(install: string, wanted: ReadonlySet<string>): void {
    const subscription = this.#subscriptions.get(install);
    if (!subscription) return;
    for (const [key, job] of subscription.jobs) {
      if (wanted.has(key)) continue;
      subscription.jobs.delete(key);
      this.renderer.unsubscribe(job, subscription.notify);
    }
    [subscription.asked, subscription.isWaiting] = [new Set(), false];
    if (subscription.jobs.size > 0) return;
    subscription.wait?.cancel();
    this.#subscriptions.delete(install);
  }
}

/** For a caller without a work queue: runs the pass until it has all of its renders. */
export async function withRenders<T>(renderer: ChartRenderer, pass: (source: RenderSource) => Promise<T>): Promise<T> {
  const ending = new AbortController();
  let wake = (): void => undefined;
  const renders = new Renders(renderer, ending.signal, () => wake());
  try {
    for (;;) {
      const woken = new Promise<void>((resolve) => (wake = resolve));
      try {
        return await renders.during('', () => pass(renders.sourceFor('')));
      } catch (error) {
        if (!(error instanceof RenderPending)) throw error;
        if (error.backoffCause !== undefined) throw new RenderError(error.message);
      }
      await woken;
    }
  } finally {
    ending.abort();
  }
}
