import { createHash } from 'node:crypto';

/** Random choices that one seed always repeats. */
export class Dice {
  #rolls = 0;

  constructor(private readonly seed: number) {}

  /** From `least` up to, but not including, `limit`. */
  between(least: number, limit: number): number {
    const bits = createHash('sha256').update(`${this.seed}/${this.#rolls++}`).digest().readUInt32BE();
    return least + (bits % (limit - least));
  }

  /** Deals the cards without end, shuffling whenever all have been dealt, so that a short run meets each of them. */
  *deal<T>(cards: readonly T[]): Generator<T> {
    for (;;) {
      const deck = [...cards];
      while (deck.length > 0) yield* deck.splice(this.between(0, deck.length), 1);
    }
  }
}
