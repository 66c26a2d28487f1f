// A manifest with choices in it. Drawing some of them again gives its next version.
import type { Dice } from '../../../chaos/dice.js';
import { isList, isObject, type Json } from '../json.js';

export type Tree = Json | undefined | Choice | readonly Tree[] | { readonly [key: string]: Tree };

/** What only some series have, because most tools refuse it or get it wrong. */
export type Oddity = 'blanks' | 'repeats';

export interface Drawing {
  readonly dice: Dice;
  readonly oddities: readonly Oddity[];
}

export class Choice {
  constructor(
    readonly draw: (drawing: Drawing) => Tree,
    readonly isImmutable = false,
  ) {}
}

export const pick = <T>(dice: Dice, options: readonly T[]): T => options[dice.between(0, options.length)] as T;

export function dealt<T>(dice: Dice, cards: readonly T[], count: number): T[] {
  const deck = dice.deal(cards);
  return Array.from({ length: Math.min(count, cards.length) }, () => deck.next().value as T);
}

export const oneOf = (...options: Tree[]): Choice => new Choice(({ dice }) => pick(dice, options));

/** Only a new object can have another of these. They must hold no further choices. */
export const immutable = (...options: (Json | undefined)[]): Choice =>
  new Choice(({ dice }) => pick(dice, options), true);

/** What a template leaves where a value is not set: usually nothing, and sometimes null or an empty value. */
function blank({ dice, oddities }: Drawing, example: Tree): Tree {
  if (!oddities.includes('blanks')) return undefined;
  return pick<Tree>(dice, [undefined, null, isList(example) ? [] : undefined]);
}

export const maybe = (...options: Tree[]): Choice =>
  new Choice((drawing) => (drawing.dice.between(0, 5) < 2 ? blank(drawing, options[0]) : pick(drawing.dice, options)));

/** At least one of the items, in any order. */
export const someOf = (...items: Tree[]): Choice =>
  new Choice(({ dice }) => dealt(dice, items, dice.between(1, items.length + 1)));

export const anyOf = (...items: Tree[]): Choice =>
  new Choice((drawing) => (drawing.dice.between(0, 4) === 0 ? blank(drawing, []) : someOf(...items).draw(drawing)));

/** In some series the list may also have `repeat`, which has the key of another item. */
const orTwice =
  (list: typeof anyOf) =>
  (repeat: Tree, ...items: Tree[]): Choice =>
    new Choice((drawing) => list(...items, ...(drawing.oddities.includes('repeats') ? [repeat] : [])).draw(drawing));

export const [anyOfOrTwice, someOfOrTwice] = [orTwice(anyOf), orTwice(someOf)];

/** An object's key `...` holds more of its fields, for those that must be chosen together. */
export const SPREAD = '...';

/** A tree with what has been drawn for its choices. */
export class Variant {
  readonly #drawn = new Map<Choice, Tree>();
  #reached: Choice[] = [];

  constructor(
    private readonly tree: Tree,
    private readonly drawing: Drawing,
  ) {}

  value(): Json | undefined {
    this.#reached = [];
    return this.#valueOf(this.tree);
  }

  /** Draws about a third of the choices again. Returns whether one that is immutable has changed. */
  change({ mayReplace }: { mayReplace: boolean }): boolean {
    const choices = this.#reached.filter(
      (choice) => (mayReplace || !choice.isImmutable) && this.drawing.dice.between(0, 3) === 0,
    );
    const changed = [...new Set(choices)].filter((choice) => {
      const before = this.#drawn.get(choice);
      return this.#drawn.set(choice, choice.draw(this.drawing)).get(choice) !== before;
    });
    return changed.some((choice) => choice.isImmutable);
  }

  #valueOf(tree: Tree): Json | undefined {
    if (tree instanceof Choice) {
      this.#reached.push(tree);
      if (!this.#drawn.has(tree)) this.#drawn.set(tree, tree.draw(this.drawing));
      return this.#valueOf(this.#drawn.get(tree));
    }
    if (Array.isArray(tree)) return tree.flatMap((item: Tree) => this.#valueOf(item) ?? []);
    if (typeof tree !== 'object' || tree === null) return tree;
    const entries = Object.entries(tree).flatMap(([key, child]: [string, Tree]): [string, Json | undefined][] => {
      const value = this.#valueOf(child);
      return key.startsWith(SPREAD) ? Object.entries(isObject(value) ? value : {}) : [[key, value]];
    });
    return Object.fromEntries(entries.filter(([, value]) => value !== undefined));
  }
}
