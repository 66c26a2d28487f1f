import type { Occurrence } from './occurrence.js';

/** Clusters that go together are found one by one, over a round of probes. */
const QUIET_MS = { usually: 2000, afterOutage: 10_000 };
const LONGEST_GATHERING_MS = 30_000;
const RATE = { messages: 10, perMs: 60_000 };

/** Says when what has been found should become messages: once no more comes, and not too often. */
export class Pace {
  #firstAt = Infinity;
  #quietAt = -Infinity;
  /** Of the last messages. */
  #times: number[] = [];

  found({ reasons }: Occurrence, now: number): void {
    this.#firstAt = Math.min(this.#firstAt, now);
    this.#quietAt = Math.max(
      this.#quietAt,
      now + QUIET_MS[reasons[0] === 'ClusterOffline' ? 'afterOutage' : 'usually'],
    );
  }

  /** Until then, it may wait for details. */
  get deadline(): number {
    return this.#firstAt + LONGEST_GATHERING_MS;
  }

  get dueAt(): number {
    const allowedAt = (this.#times.at(-RATE.messages) ?? -Infinity) + RATE.perMs;
    return Math.max(allowedAt, Math.min(this.#quietAt, this.deadline));
  }

  composed(messages: number, now: number): void {
    this.#times = [...this.#times, ...Array<number>(messages).fill(now)].slice(-RATE.messages);
    [this.#firstAt, this.#quietAt] = [Infinity, -Infinity];
  }
}
