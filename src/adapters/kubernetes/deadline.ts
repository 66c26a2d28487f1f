import type { Cancel } from '../../system/clock.js';

const SLICES = 5;

/**
 * A time limit for a peer. If this process stalls, a plain timer fires before the answer that is waiting has been read.
 * Here a stall of any length uses up only one slice of the time.
 */
export function deadline(ms: number, expire: (timeout: Error) => void): Cancel {
  let left = SLICES;
  const timer = setTimeout(() => {
    if (--left > 0) timer.refresh();
    else expire(new Error(`no answer within ${ms / 1000} s`));
  }, ms / SLICES);
  return () => clearTimeout(timer);
}
