import { RE2JS } from 're2js';
import { memoized } from '../../resources/memoized.js';
import { Budget } from './cost.js';

// Regular expressions run on RE2, as in Kubernetes. It never backtracks, so its cost is known in advance.

const COMPILE_COST = { base: 1000, instruction: 50, unicodeClass: 1000, foldedRange: 300_000 };
/** RE2 refuses repetitions that multiply to more than this. */
const MAX_REPEATS = 1000;

/** A repetition, quoted text, an escape, a class, or one character. */
const TOKEN = /\{(\d{1,4})(?:,(\d{0,4}))?\}|\\Q[^]*?(?:\\E|$)|\\[^]|\[\^?\]?(?:\[:\^?\w+:\]|\\[^]|[^\]\\])*\]?|[^]/g;

/** An upper bound on the size of the program, in which `{n,m}` is written out. */
export function instructionsIn(pattern: string): number {
  const ceiling = 2 * pattern.length * MAX_REPEATS;
  /** The size so far at each group that is open. */
  const starts: number[] = [];
  // A repetition applies to `last`. Flags and quotes may stand for nothing, and then it may apply to anything before.
  let [size, last] = [0, 0];
  for (const { 0: token, 1: least, 2: most, index } of pattern.matchAll(TOKEN)) {
    if (least !== undefined) {
      const repeated = (last + 1) * Math.max(1, Number(least), Number(most ?? 0));
      [size, last] = [size - last + repeated, repeated];
      if (size > ceiling) return ceiling;
      continue;
    }
    if (token === '(') starts.push(size);
    size += token.length;
    const endsFlags = token === ')' && /(^|\(\?)[imsU-]*$/.test(pattern.slice(Math.max(0, index - 16), index));
    const start = token === ')' ? starts.pop() : undefined;
    if (endsFlags || token.startsWith('\\Q')) last = size;
    else last = token === ')' ? size - (start ?? 0) : 1;
  }
  return size;
}

const countOf = (part: RegExp, pattern: string): number => pattern.match(part)?.length ?? 0;

function compileCostOf(pattern: string): number {
  const { base, instruction, unicodeClass, foldedRange } = COMPILE_COST;
  // An instruction may hold a copy of its class's ranges. `\pL` has hundreds.
  const ranges = (/\\[pP]/.test(pattern) ? unicodeClass : 0) + countOf(/\\x|[^\0-\x7f]/g, pattern);
  // Under `(?i)`, a range that ends beyond ASCII is walked letter by letter.
  const folded = /\(\?[msU-]*i/.test(pattern) ? countOf(/-(?:\\x\{|\\?[^\0-\x7f])/g, pattern) : 0;
  return base + (instruction + ranges) * instructionsIn(pattern) + foldedRange * folded;
}

/** The regular expressions of one Placement or config. */
export class Patterns {
  /** The budget for compiling the patterns that are literals in the expressions. */
  readonly #literals = new Budget();
  /** A computed pattern is compiled again for each cluster, so that no cost depends on an earlier evaluation. */
  readonly #compiledFor = memoized<Budget, Map<string, RE2JS>>(() => new Map());

  /** Compiles a pattern once for all clusters. */
  declare(pattern: string): void {
    this.#compile(pattern, this.#literals);
  }

  /** The first `most` matches. */
  find(text: string, pattern: string, most: number, budget: Budget): string[] {
    const program = this.#compiledFor(this.#literals).get(pattern) ?? this.#compile(pattern, budget);
    // Not `test`, which keeps megabytes of states with each pattern.
    const matcher = program.matcher(text);
    const found: string[] = [];
    for (let from = 0; found.length < most; from = matcher.end()) {
      // Any search may read to the end of the text.
      budget.charge(20 + ((text.length - from + 1) * program.programSize()) / 4);
      if (!matcher.find()) break;
      found.push(text.slice(matcher.start(), matcher.end()));
    }
    return found;
  }

  #compile(pattern: string, budget: Budget): RE2JS {
    const compiled = this.#compiledFor(budget);
    let program = compiled.get(pattern);
    if (!program) {
      // Working out the cost reads the pattern.
      budget.charge(pattern.length);
      budget.charge(compileCostOf(pattern));
      program = RE2JS.compile(pattern);
      compiled.set(pattern, program);
    }
    return program;
  }
}
