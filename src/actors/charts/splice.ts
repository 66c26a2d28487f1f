import { isDeepStrictEqual } from 'node:util';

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

/** Whether two texts differ only in the order of their words, as those made with `keys` or `values` do. */
function isReordering(a: string, b: string): boolean {
  return a.length === b.length && isDeepStrictEqual(wordsOf(a).sort(), wordsOf(b).sort()) && wordsOf(a).length > 1;
}

/** The place in `earlier` that is as far behind the same steady word as `at` is in `parts`. */
function counterpart(
  parts: readonly string[],
  twin: readonly string[],
  at: number,
  earlier: readonly string[],
): number {
  const anchor = parts.findLastIndex((part, i) => i < at && i % 2 === 1 && part === twin[i]);
  if (anchor < 0) return at;
  const placesIn = (list: readonly string[]): number[] => list.flatMap((part, i) => (part === parts[anchor] ? i : []));
  const found = placesIn(earlier)[placesIn(parts).indexOf(anchor)];
  if (found !== undefined) return found + at - anchor;
  return earlier.length === parts.length ? at : -1;
}

/** For generated values with punctuation, whose ends cannot be told: their whole lines stay. */
function byLine({ fresh, twin }: Draws, earlier: string): Spliced {
  const [lines, others, before] = [fresh.split('\n'), twin.split('\n'), earlier.split('\n')];
  if (lines.length !== others.length) return { text: earlier, isWhole: true };
  const spliced = lines.map((line, i) => {
    if (line === others[i]) return line;
    const [label] = wordsOf(line);
    if (label !== wordsOf(others[i] ?? '')[0]) return before.length === lines.length ? before[i] : undefined;
    const isLabelled = (each: string): boolean => wordsOf(each)[0] === label;
    return before.filter(isLabelled)[lines.slice(0, i).filter(isLabelled).length];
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
  const kept = parts.map((part, i) =>
    part === twin[i] ? part : (known.get(part) ?? before[counterpart(parts, twin, i, before)]),
  );
  return { text: kept.map((part, i) => part ?? parts[i]).join(''), isWhole: !kept.includes(undefined) };
}
