import { grouped } from '../../system/grouped.js';

// A generated value is often part of a longer text, such as a password in a config file. The value has to stay, and the
// rest has to follow the chart.

/** A PEM block, or a run of what passwords, hashes and ids are made of. */
const WORD = /(-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----|[\w+/.$-]+=*)/;
/** A shorter word can be in two random texts by chance. */
const SHORTEST_ANCHOR = 4;

/** Two renders of one text. */
export interface TextPair {
  readonly fresh: string;
  readonly second: string;
}

/** Words at the odd indexes, and what is between them at the even ones. */
const partsOf = (text: string): string[] => text.split(WORD);
const wordsOf = (text: string): string[] => partsOf(text).filter((_, i) => i % 2 === 1);

/** Whether nothing in the text stays the same from one render to the next. */
export function isWhollyGenerated({ fresh, second }: TextPair): boolean {
  const others = new Set(wordsOf(second));
  return !wordsOf(fresh).some((word) => word.length >= SHORTEST_ANCHOR && others.has(word));
}

/** Returns how often each value has been given to it before. */
function counter(): (value: unknown) => number {
  const counts = new Map<unknown, number>();
  return (value) => {
    const count = counts.get(value) ?? 0;
    counts.set(value, count + 1);
    return count;
  };
}

/** Whether two texts differ only in the order of their words, as those made with `keys` or `values` do. */
function isReordering(a: string, b: string): boolean {
  if (a.length !== b.length) return false;
  const [words, others] = [wordsOf(a), wordsOf(b)];
  const [copies, countOf] = [grouped(others, (word) => word), counter()];
  const isMatched = (word: string): boolean => countOf(word) < (copies.get(word)?.length ?? 0);
  return words.length > 1 && words.length === others.length && words.every(isMatched);
}

/** For each of `parts`, the part of `earlier` that is as far behind the same word that is not generated. */
function counterparts(
  parts: readonly string[],
  second: readonly string[],
  earlier: readonly string[],
): (string | undefined)[] {
  const [indexes, countOf] = [grouped(earlier.keys(), (i) => earlier[i]), counter()];
  let shift: number | undefined = 0;
  return parts.map((part, i) => {
    const counterpart = shift === undefined ? undefined : earlier[i + shift];
    const nth = countOf(part);
    if (i % 2 === 1 && part === second[i]) {
      const found = indexes.get(part)?.[nth] ?? (earlier.length === parts.length ? i : undefined);
      shift = found === undefined ? undefined : found - i;
    }
    return counterpart;
  });
}

/** For generated values with punctuation, whose ends cannot be told: their whole lines stay. */
function byLine({ fresh, second }: TextPair, earlier: string): Spliced {
  const [lines, others, before] = [fresh.split('\n'), second.split('\n'), earlier.split('\n')];
  if (lines.length !== others.length) return { text: earlier, isWhole: true };
  const labelOf = (line = ''): string | undefined => WORD.exec(line)?.[0];
  const [labelled, countOf] = [grouped(before, labelOf), counter()];
  const spliced = lines.map((line, i) => {
    const label = labelOf(line);
    const nth = countOf(label);
    if (line === others[i]) return line;
    if (label !== labelOf(others[i])) return before.length === lines.length ? before[i] : undefined;
    return labelled.get(label)?.[nth];
  });
  return { text: spliced.map((line, i) => line ?? lines[i]).join('\n'), isWhole: !spliced.includes(undefined) };
}

export interface Spliced {
  readonly text: string;
  /** Whether every generated part had an earlier value. */
  readonly isWhole: boolean;
}

/** The fresh text with its generated parts as they were. `known` has the earlier value of some fresh ones. */
export function spliced(texts: TextPair, earlier: string | undefined, known: ReadonlyMap<string, string>): Spliced {
  if (isReordering(texts.fresh, texts.second)) {
    return { text: earlier !== undefined && isReordering(texts.fresh, earlier) ? earlier : texts.fresh, isWhole: true };
  }
  if (isWhollyGenerated(texts)) {
    const text = earlier ?? known.get(texts.fresh);
    return { text: text ?? texts.fresh, isWhole: text !== undefined };
  }
  const [parts, second, before] = [partsOf(texts.fresh), partsOf(texts.second), partsOf(earlier ?? '')];
  if (parts.length !== second.length || parts.some((part, i) => i % 2 === 0 && part !== second[i])) {
    return earlier === undefined ? { text: texts.fresh, isWhole: false } : byLine(texts, earlier);
  }
  const matched = counterparts(parts, second, before);
  const kept = parts.map((part, i) => (part === second[i] ? part : (known.get(part) ?? matched[i])));
  return { text: kept.map((part, i) => part ?? parts[i]).join(''), isWhole: !kept.includes(undefined) };
}
