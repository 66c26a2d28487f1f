import { grouped } from '../../system/grouped.js';

// A generated value is often part of a longer text, such as a password in a config file. The value has to stay, and the
// rest has to follow the chart.

/** A PEM block, or a run of what passwords, hashes and ids are made of. */
const WORD = /(-----BEGIN [A-Z ]+-----[^-]+-----END [A-Z ]+-----|[\w+/.$-]+=*)/;
/** A shorter word can be in two random texts by chance. */
const SHORTEST_LANDMARK = 4;

/** Two renders of one text. */
export interface Draws {
  readonly fresh: string;
  readonly twin: string;
}

/** Words at the odd places, and what is between them at the even ones. */
const partsOf = (text: string): string[] => text.split(WORD);
const wordsOf = (text: string): string[] => partsOf(text).filter((_, i) => i % 2 === 1);

/** Whether nothing in the text stays the same from one render to the next. */
export function isWhollyGenerated({ fresh, twin }: Draws): boolean {
  const others = new Set(wordsOf(twin));
  return !wordsOf(fresh).some((word) => word.length >= SHORTEST_LANDMARK && others.has(word));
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

/** For each of `parts`, the part of `earlier` that is as far behind the same steady word. */
function counterparts(
  parts: readonly string[],
  twin: readonly string[],
  earlier: readonly string[],
): (string | undefined)[] {
  const [places, countOf] = [grouped(earlier.keys(), (i) => earlier[i]), counter()];
  let shift: number | undefined = 0;
  return parts.map((part, i) => {
    const counterpart = shift === undefined ? undefined : earlier[i + shift];
    const nth = countOf(part);
    if (i % 2 === 1 && part === twin[i]) {
      const found = places.get(part)?.[nth] ?? (earlier.length === parts.length ? i : undefined);
      shift = found === undefined ? undefined : found - i;
    }
    return counterpart;
  });
}

/** For generated values with punctuation, whose ends cannot be told: their whole lines stay. */
function byLine({ fresh, twin }: Draws, earlier: string): Spliced {
  const [lines, others, before] = [fresh.split('\n'), twin.split('\n'), earlier.split('\n')];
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
export function spliced(draws: Draws, earlier: string | undefined, known: ReadonlyMap<string, string>): Spliced {
  if (isReordering(draws.fresh, draws.twin)) {
    return { text: earlier !== undefined && isReordering(draws.fresh, earlier) ? earlier : draws.fresh, isWhole: true };
  }
  if (isWhollyGenerated(draws)) {
    const text = earlier ?? known.get(draws.fresh);
    return { text: text ?? draws.fresh, isWhole: text !== undefined };
  }
  const [parts, twin, before] = [partsOf(draws.fresh), partsOf(draws.twin), partsOf(earlier ?? '')];
  if (parts.length !== twin.length || parts.some((part, i) => i % 2 === 0 && part !== twin[i])) {
    return earlier === undefined ? { text: draws.fresh, isWhole: false } : byLine(draws, earlier);
  }
  const matched = counterparts(parts, twin, before);
  const kept = parts.map((part, i) => (part === twin[i] ? part : (known.get(part) ?? matched[i])));
  return { text: kept.map((part, i) => part ?? parts[i]).join(''), isWhole: !kept.includes(undefined) };
}
