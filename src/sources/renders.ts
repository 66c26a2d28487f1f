import { DeliveryError } from '../domain/install/errors.js';
import { RenderError } from '../domain/manifest.js';
import type { ActorContext } from '../system/actor.js';
import { type Cancel, systemClock } from '../system/clock.js';
import { TryAgain } from '../system/errors.js';
import { childOf, unlessAborted } from '../system/signals.js';
import { type Outcome, settled, suspended } from '../system/work-queue.js';

/** A shorter wait is not worth a write to the install's status. */
const BRIEF_MS = 5000;

/** Ends a pass that needs a program's output, so that it holds nothing while it waits. It runs again when the job's status changes. */
export class RenderPending extends TryAgain {
  constructor(
    readonly isBrief: boolean,
    readonly status: Extract<JobStatus<never>, { is: 'waiting' }>,
  ) {
    super(
      status.backoffCause === undefined
        ? `It waits for ${status.program}`
        : `Its render is put off, after failures on other clusters: ${status.backoffCause}`,
    );
  }
}

/** What the revision renders to is unknown, and another try may succeed. Any other `RenderError` is final. */
export class RenderUnfinished extends RenderError {}

/** A program has rejected its input. That includes the APIs that the cluster serves, which can change with no event. */
export class RenderRefused extends RenderError {}

/** What the source needs to read on the cluster cannot be read. */
export class RenderBlocked extends DeliveryError {}

export type JobStatus<T> =
  | { readonly is: 'rendered'; readonly render: T }
  | { readonly is: 'failed'; readonly error: RenderRefused | RenderUnfinished; readonly retryAt: number }
  | { readonly is: 'waiting'; readonly program: string; readonly backoffCause: string | undefined };

/** A subscription to a program's run. */
export interface RenderJob<T> {
  status(): JobStatus<T>;
  cancel(): void;
}

/**
 * The slow renders that one install waits for. What a pass does not ask for again is no longer wanted, and so a newer
 * revision, a pause or a removal cancels it.
 */
export class Renders {
  /** The keys leave out the cluster's APIs. Otherwise a cluster that keeps gaining APIs might never finish a render. */
  readonly #jobs = new Map<string, RenderJob<unknown>>();
  /** What the running pass has asked for, and whether it ended to wait. */
  #pass = { asked: new Set<string>(), isWaiting: false };
  #wait: { isBrief: boolean; readonly cancel: Cancel } | undefined;
  /** After a failure, the install may have no other reason to be looked at again. */
  #cancelRetry: Cancel | undefined;
  #cancelRenewal: Cancel | undefined;

  constructor(
    private readonly context: Pick<ActorContext, 'clock' | 'signal'>,
    private readonly enqueue: () => void,
  ) {}

  /** Every pass over the install goes through this. */
  async during<T>(pass: () => Promise<T>): Promise<T> {
    this.#stopRetry();
    this.#pass = { asked: new Set(), isWaiting: false };
    try {
      return await pass();
    } finally {
      this.#keepOnly(this.#pass.isWaiting ? this.#pass.asked : undefined);
    }
  }

  /** The same in a work queue. A pass that ends to wait for a render is neither a success nor a failure. */
  async run(pass: () => Promise<Outcome>): Promise<Outcome> {
    let outcome = settled;
    try {
      outcome = await this.during(pass);
    } catch (error) {
      if (!(error instanceof RenderPending)) throw error;
    }
    return outcome.is === 'settled' && this.#jobs.size > 0 ? suspended : outcome;
  }

  /** `key` is a digest of the input. Throws `RenderPending`, or a `RenderError` whose message may quote values. */
  resultOf<T>(key: string, subscribe: (notify: () => void) => RenderJob<T>): T {
    const { clock, signal } = this.context;
    signal.throwIfAborted();
    const job = (this.#jobs.get(key) as RenderJob<T> | undefined) ?? subscribe(this.enqueue);
    this.#jobs.set(key, job);
    this.#pass.asked.add(key);
    const status = job.status();
    if (status.is === 'rendered') return status.render;
    if (status.is === 'failed') {
      // A timer may fire a moment early, which only leads to another.
      this.#cancelRetry ??= clock.after(status.retryAt - clock.now(), this.enqueue);
      throw status.error;
    }
    this.#pass.isWaiting = true;
    this.#wait ??= {
      isBrief: true,
      cancel: clock.after(BRIEF_MS, () => {
        if (this.#wait) this.#wait.isBrief = false;
        this.enqueue();
      }),
    };
    throw new RenderPending(this.#wait.isBrief && status.backoffCause === undefined, status);
  }

  /** Keeps a value from one pass to the next, for as long as they ask for it and end to wait for a render. */
  kept<T extends { close(): void }>(key: string, create: () => T): T {
    return this.resultOf(key, () => {
      const render = create();
      return { status: () => ({ is: 'rendered', render }), cancel: () => render.close() };
    });
  }

  /** For a render that expires. It replaces an earlier call. */
  enqueueIn(ms: number): void {
    this.#cancelRenewal?.();
    if (!this.context.signal.aborted) this.#cancelRenewal = this.context.clock.after(ms, this.enqueue);
  }

  /** For when the install, or its actor, is gone. */
  close(): void {
    this.#cancelRenewal?.();
    this.#stopRetry();
    this.#keepOnly(undefined);
  }

  #stopRetry(): void {
    this.#cancelRetry?.();
    this.#cancelRetry = undefined;
  }

  #keepOnly(wanted: ReadonlySet<string> | undefined): void {
    for (const [key, job] of this.#jobs) {
      if (wanted?.has(key)) continue;
      this.#jobs.delete(key);
      job.cancel();
    }
    if (this.#jobs.size > 0) return;
    this.#wait?.cancel();
    this.#wait = undefined;
  }
}

/** For a caller without a work queue: runs the pass until it has all of its renders. */
export async function withRenders<T>(
  pass: (renders: Renders) => Promise<T>,
  clock = systemClock,
  signal: AbortSignal = childOf().signal,
): Promise<T> {
  let wake = (): void => undefined;
  const renders = new Renders({ clock, signal }, () => wake());
  try {
    for (;;) {
      const woken = new Promise<void>((resolve) => (wake = resolve));
      try {
        return await renders.during(() => pass(renders));
      } catch (error) {
        if (!(error instanceof RenderPending)) throw error;
        if (error.status.backoffCause !== undefined) throw new RenderError(error.message);
      }
      await unlessAborted(woken, signal);
    }
  } finally {
    renders.close();
  }
}
