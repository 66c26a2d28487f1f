import type { Logger } from 'pino';

export const IN_FLIGHT = { least: 4, most: 64, step: 4 };
/** A hub that takes longer over one small read has more to do than it can get through. */
export const SLOW_READ_MS = 400;

/**
 * How many requests a replica has in flight on the hub. More than the hub can serve only make each one slower, until
 * listings and the renewals of Leases time out, and the hand-overs that follow add to the load.
 *
 * It goes by the reads of the Leases: they are regular and small, and no admission webhook can delay them.
 */
export class HubPace {
  #inFlight = IN_FLIGHT.most;

  constructor(private readonly log: Logger) {}

  get inFlight(): number {
    return this.#inFlight;
  }

  heed(readMs: number): void {
    const { least, most, step } = IN_FLIGHT;
    const isSlow = readMs > SLOW_READ_MS;
    if (isSlow && this.#inFlight === most) {
      this.log.info({ readMs: Math.round(readMs) }, 'the hub answers slowly, so it gets fewer requests at once');
    }
    this.#inFlight = isSlow ? Math.max(least, Math.floor(this.#inFlight / 2)) : Math.min(most, this.#inFlight + step);
  }
}
