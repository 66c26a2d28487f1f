import type { Clock } from '../system/clock.js';
import { onAbort } from '../system/signals.js';
import { HttpError } from './errors.js';

export interface SemaphoreLimits {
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
export const REQUESTS_PER_USER: SemaphoreLimits = {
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

interface UserQueue {
  used: number;
  readonly waiting: Set<Waiter>;
}

/** A weighted semaphore with a share for each user. A user's requests begin in order, and users take turns. */
export class FairSemaphore {
  /** Whoever was served last comes last. */
  readonly #queues = new Map<string, UserQueue>();
  #used = 0;

  constructor(
    private readonly clock: Clock,
    private readonly limits: SemaphoreLimits = REQUESTS_PER_USER,
  ) {}

  /** Resolves when the request may begin, and holds its weight until `over` aborts. The weight is capped at a user's share. */
  async acquire(user: string, over: AbortSignal, wanted = 1): Promise<void> {
    const { atOnce, longestQueue, withinMs, refusal } = this.limits;
    const tooMany = (): HttpError => new HttpError('TooManyRequests', refusal, { headers: { 'retry-after': '1' } });
    const queue = this.#queues.get(user) ?? { used: 0, waiting: new Set() };
    if (queue.waiting.size >= longestQueue) throw tooMany();
    over.throwIfAborted();
    const weight = Math.min(wanted, atOnce);
    await new Promise<void>((resolve, reject) => {
      const leave = (reason: Error): void => {
        if (!queue.waiting.delete(waiter)) return;
        cancel();
        reject(reason);
        this.#dispatch();
      };
      const cancel = this.clock.after(withinMs, () => leave(tooMany()));
      const waiter: Waiter = {
        weight,
        begin: () => {
          cancel();
          resolve();
          onAbort(over, () => this.#release(queue, weight));
        },
      };
      onAbort(over, () => leave(over.reason as Error));
      queue.waiting.add(waiter);
      this.#queues.set(user, queue);
      this.#dispatch();
    });
  }

  #release(queue: UserQueue, weight: number): void {
    queue.used -= weight;
    this.#used -= weight;
    // Not at once: one signal may be freeing many holders and cancelling many waiters.
    queueMicrotask(() => this.#dispatch());
  }

  #dispatch(): void {
    const { atOnce, inAll } = this.limits;
    // A queue that is moved to the end is visited again.
    for (const [user, queue] of this.#queues) {
      const [next] = queue.waiting;
      if (!next && queue.used === 0) this.#queues.delete(user);
      if (!next || queue.used + next.weight > atOnce || this.#used + next.weight > inAll) continue;
      queue.waiting.delete(next);
      queue.used += next.weight;
      this.#used += next.weight;
      this.#queues.delete(user);
      this.#queues.set(user, queue);
      next.begin();
    }
  }
}
