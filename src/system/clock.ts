export type Cancel = () => void;

/** Monotonic time. Simulations replace it. */
export interface Clock {
  now(): number;
  after(ms: number, callback: () => void): Cancel;
}

const LONGEST_TIMER_MS = 2 ** 31 - 1;
const SLACK = { fromMs: 60_000, tickMs: 2000 };

/** Lets a long wait end on a shared tick. Waking up is much of what a large, idle fleet's routine checks cost. */
export function withSlack(ms: number, now = performance.now()): number {
  return ms < SLACK.fromMs ? ms : Math.ceil((now + ms) / SLACK.tickMs) * SLACK.tickMs - now;
}

export const systemClock: Clock = {
  now: () => performance.now(),
  after(ms, callback) {
    const timer = setTimeout(callback, Math.min(withSlack(ms), LONGEST_TIMER_MS));
    return () => clearTimeout(timer);
  },
};

/** Resolves after `ms`, or as soon as the signal aborts. Never rejects. */
export function pause(ms: number, signal: AbortSignal, clock: Clock = systemClock): Promise<void> {
  if (signal.aborted) return Promise.resolve();
  return new Promise((resolve) => {
    const finish = (): void => {
      cancel();
      signal.removeEventListener('abort', finish);
      resolve();
    };
    const cancel = clock.after(ms, finish);
    signal.addEventListener('abort', finish);
  });
}

/** Waits for `work` to settle, but no longer than `ms`. */
export function settleWithin(ms: number, work: Promise<unknown>, clock: Clock = systemClock): Promise<void> {
  return new Promise((resolve) => {
    const cancel = clock.after(ms, resolve);
    const finish = (): void => {
      cancel();
      resolve();
    };
    work.then(finish, finish);
  });
}
