import type { Clock } from '../system/clock.js';
import { onAbort } from '../system/signals.js';
import { HttpError } from './errors.js';

export interface TurnLimits {
  /** The weight that one user, and all users, may have in progress. */
  readonly atOnce: number;
  readonly inAll: number;
  /** Of one user. */
  readonly longestQueue: number;
  readonly withinMs: number;
  /** Names the limit to whoever is refused. */
  readonly refusal: string;
}

/** A request holds its body and its reply in memory, so each user has only a few in progress. */
export const USER_TURNS: TurnLimits = {
  atOnce: 16,
  inAll: Infinity,
  longestQueue: 2000,
  withinMs: 30_000,
  refusal: 'you have 16 requests in progress on this replica, and more are waiting',
};

interface Waiter {
  readonly weight: number;
  begin(): void;
}

interface Lane {
  used: number;
  readonly waiting: Set<Waiter>;
}

/** A weighted semaphore with a share for each user. A user's requests begin in order, and users take turns. */
export class Turns {
  /** Whoever was served last comes last. */
  readonly #lanes = new Map<string, Lane>();
  #used = 0;

  constructor(
    private readonly clock: Clock,
    private readonly limits: TurnLimits = USER_TURNS,
  ) {}

  /** Resolves when the request may begin. Its turn lasts until `over` aborts. None weighs more than a user's share. */
  async take(user: string, over: AbortSignal, wanted = 1): Promise<void> {
    const { atOnce, longestQueue, withinMs, refusal } = this.limits;
    const crowded = (): HttpError => new HttpError('TooManyRequests', refusal, { headers: { 'retry-after': '1' } });
    const lane = this.#lanes.get(user) ?? { used: 0, waiting: new Set() };
    if (lane.waiting.size >= longestQueue) throw crowded();
    over.throwIfAborted();
    const weight = Math.min(wanted, atOnce);
    await new Promise<void>((resolve, reject) => {
      const leave = (reason: Error): void => {
        if (!lane.waiting.delete(waiter)) return;
        cancel();
        reject(reason);
        this.#dispatch();
      };
      const cancel = this.clock.after(withinMs, () => leave(crowded()));
      const waiter: Waiter = {
        weight,
        begin: () => {
          cancel();
          resolve();
          onAbort(over, () => this.#release(lane, weight));
        },
      };
      onAbort(over, () => leave(over.reason as Error));
      lane.waiting.add(waiter);
      this.#lanes.set(user, lane);
      this.#dispatch();
    });
  }

  #release(lane: Lane, weight: number): void {
    lane.used -= weight;
    this.#used -= weight;
    // Not at once: one signal may be ending many turns, and the waits for them.
    queueMicrotask(() => this.#dispatch());
  }

  #dispatch(): void {
    const { atOnce, inAll } = this.limits;
    // A lane that is moved to the end is visited again.
    for (const [user, lane] of this.#lanes) {
      const [next] = lane.waiting;
      if (!next && lane.used === 0) this.#lanes.delete(user);
      if (!next || lane.used + next.weight > atOnce || this.#used + next.weight > inAll) continue;
      lane.waiting.delete(next);
      lane.used += next.weight;
      this.#used += next.weight;
      this.#lanes.delete(user);
      this.#lanes.set(user, lane);
      next.begin();
    }
  }
}
