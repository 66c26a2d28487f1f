import type { Logger } from 'pino';
import type { Clock } from '../system/clock.js';
import { Pacer } from '../system/pacer.js';

export const IN_FLIGHT = { least: 4, most: 64, step: 4 };
/** A hub that takes this much longer than it can over one small read has more to do than it can get through. */
export const SLOW_READ_MS = 400;
/** An admission webhook that holds up one add-on's writes must not hold up everything else. */
export const LONGEST_HOLD_MS = 1000;

/**
 * How many requests a replica has in flight on the hub. More than the hub can serve only make each one slower, until
 * listings and the renewals of Leases time out, and the hand-overs that follow add to the load.
 *
 * It goes by the reads of the Leases: they are regular and small, and no admission webhook can delay them.
 */
export class HubPace {
  readonly #pace = { width: IN_FLIGHT.most, longestHoldMs: LONGEST_HOLD_MS };
  readonly #pacer: Pacer;
  /** Tells a hub that is far away from one that is busy. */
  #quickestMs = Infinity;

  constructor(
    clock: Clock,
    private readonly log: Logger,
  ) {
    this.#pacer = new Pacer(this.#pace, clock);
  }

  get inFlight(): number {
    return this.#pace.width;
  }

  run<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> {
    return this.#pacer.run('hub', signal, request);
  }

  observe(readMs: number | 'failed'): void {
    const { least, most, step } = IN_FLIGHT;
    const before = this.inFlight;
    if (readMs !== 'failed') this.#quickestMs = Math.min(this.#quickestMs, readMs);
    const isSlow = readMs === 'failed' || readMs > this.#quickestMs + SLOW_READ_MS;
    this.#pace.width = isSlow ? Math.max(least, Math.floor(before / 2)) : Math.min(most, before + step);
    if (before === most && isSlow) this.log.info('the hub answers slowly, so it gets fewer requests at once');
    if (before < most && this.inFlight === most) this.log.info('the hub answers promptly again');
  }
}
