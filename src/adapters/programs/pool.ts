import { LRUCache } from 'lru-cache';
import pLimit, { type LimitFunction } from 'p-limit';
import type { Exit, Limits } from './confined.js';

const MIB = 1024 * 1024;

/** A program that waits for the network is kept apart from one that computes, so that neither delays the other. */
export type Workload = 'fetch' | 'render';

export interface PoolLimits {
  /** How many run at once, and what each may use at its first try. */
  readonly usual: Readonly<Record<Workload, { readonly width: number } & Pick<Limits, 'ms' | 'memoryBytes'>>>;
  /** What one program at a time may use. */
  readonly large: Readonly<Record<Workload, Limits>>;
}

/** Together they use 2 GiB at most, which the Helm chart's memory limit allows for. */
export const POOL_LIMITS: PoolLimits = {
  usual: {
    fetch: { width: 4, ms: 60_000, memoryBytes: 128 * MIB },
    render: { width: 2, ms: 5000, memoryBytes: 256 * MIB },
  },
  large: {
    fetch: { ms: 60_000, memoryBytes: 1024 * MIB, outputBytes: MIB, fileBytes: 128 * MIB },
    render: { ms: 30_000, memoryBytes: 1024 * MIB, outputBytes: 16 * MIB, fileBytes: 128 * MIB },
  },
};

export interface Task {
  readonly workload: Workload;
  /** Names what makes it large or small, such as a repository. */
  readonly subject: string;
  readonly signal: AbortSignal;
}

/**
 * Shares a replica's memory and processors among the programs that it runs on users' input.
 *
 * A program first gets little of both. If that is not enough, it is stopped and queued to run alone with more. So a
 * runaway soon gets out of the way of ordinary work, and any number of them use only so much together.
 */
export class ProgramPool {
  readonly #usual: Readonly<Record<Workload, LimitFunction>>;
  readonly #large = pLimit(1);
  /** The subjects that have needed the larger limits and then succeeded. They skip the first try. */
  readonly #knownLarge = new LRUCache<string, true>({ max: 1000, ttl: 60 * 60_000 });

  constructor(private readonly limits = POOL_LIMITS) {
    this.#usual = { fetch: pLimit(limits.usual.fetch.width), render: pLimit(limits.usual.render.width) };
  }

  /** `attempt` is called once or twice. */
  async run({ workload, subject, signal }: Task, attempt: (limits: Limits) => Promise<Exit>): Promise<Exit> {
    const large = this.limits.large[workload];
    const inTurn = (queue: LimitFunction, limits: Limits): Promise<Exit> =>
      queue(() => {
        signal.throwIfAborted();
        return attempt(limits);
      });
    if (this.#knownLarge.has(subject)) return inTurn(this.#large, large);

    const first = await inTurn(this.#usual[workload], { ...large, ...this.limits.usual[workload] });
    if (first.is !== 'exceeded' || first.limits[first.limit] >= large[first.limit]) return first;
    const second = await inTurn(this.#large, large);
    if (second.is === 'exited' && second.status === 0) this.#knownLarge.set(subject, true);
    return second;
  }
}
