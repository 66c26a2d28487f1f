import {
  isAlias,
  isMap,
  isNode,
  isPair,
  isScalar,
  Lexer,
  LineCounter,
  type Pair,
  parseAllDocuments,
  stringify,
} from 'yaml';
import { messageOf } from '../system/errors.js';

export const DEEPEST = 100;
/** 2 MiB of manifests have fewer. */
const MOST_TOKENS = 1_200_000;

/** Text on both sides, so that it crosses to a worker cheaply. */
export type Job =
  | { readonly to: 'yaml'; readonly text: string }
  /** `longest` is what aliases may expand the text to. */
  | { readonly to: 'json'; readonly text: string; readonly longest: number };

export type Result =
  { readonly is: 'done'; readonly text: string } | { readonly is: 'refused'; readonly problem: string };

/** For what overflows the parser's stack, which is far beyond the limit on every body. */
const TOO_DEEP = `it is nested more than ${DEEPEST} deep`;

interface Anchored {
  readonly value: unknown;
  /** Roughly the length of its JSON. */
  readonly size: number;
}

const isPlainMap = (value: unknown): value is object =>
  typeof value === 'object' && value !== null && !Array.isArray(value);

/** Reads each node once. The library's `toJS` searches the document for each alias, which can take minutes for 30 kB. */
class Expansion {
  readonly #anchors = new Map<string, Anchored>();
  #size = 0;

  constructor(private readonly longest: number) {}

  read(node: unknown): unknown {
    if (isPair(node)) return this.#mapOf([node]);
    if (!isNode(node)) return null;
    if (isAlias(node)) {
      const anchored = this.#anchors.get(node.source);
      if (!anchored) throw new Error('an alias names no anchor that ends before it');
      this.#grow(anchored.size);
      return anchored.value;
    }
    const before = this.#size;
    this.#grow(2);
    const value = isScalar(node)
      ? this.#scalarOf(node.value)
      : isMap(node)
        ? this.#mapOf(node.items)
        : node.items.map((item) => this.read(item));
    if (node.anchor) this.#anchors.set(node.anchor, { value, size: this.#size - before });
    return value;
  }

  #scalarOf(value: unknown): unknown {
    if (typeof value === 'number' && !Number.isFinite(value)) throw new Error(`${value} is not a finite number`);
    if (typeof value === 'symbol') return value.description;
    this.#grow(JSON.stringify(value).length);
    return value;
  }

  #mapOf(pairs: readonly Pair[]): object {
    const [entries, seen] = [new Map<string, unknown>(), new Set<string>()];
    for (const { key, value } of pairs) {
      if (!isScalar(key)) throw new Error('a key is not plain text');
      const [name, content] = [String(this.read(key)), this.read(value)];
      if (seen.has(name)) throw new Error(`the key ${JSON.stringify(name)} is repeated`);
      seen.add(name);
      // The library gives the merge key as a symbol.
      if (typeof key.value !== 'symbol') entries.set(name, content);
      else for (const source of [content].flat()) mergeInto(entries, source);
    }
    return Object.fromEntries(entries);
  }

  #grow(size: number): void {
    this.#size += size;
    if (this.#size > this.longest) throw new Error(`with its aliases expanded it is over ${this.longest / 1024} KiB`);
  }
}

function mergeInto(entries: Map<string, unknown>, source: unknown): void {
  if (!isPlainMap(source)) throw new Error('only maps can be merged');
  for (const [name, value] of Object.entries(source)) if (!entries.has(name)) entries.set(name, value);
}

/** Counting is much quicker than parsing, and takes no memory. */
function assertFewTokens(text: string): void {
  const tokens = new Lexer().lex(text);
  for (let count = 0; !tokens.next().done; count++) {
    if (count >= MOST_TOKENS) throw new Error(`it has more than ${MOST_TOKENS} tokens: use JSON`);
  }
}

function toJson(text: string, longest: number): string {
  assertFewTokens(text);
  const lineCounter = new LineCounter();
  // The library's own check for repeated keys, and its excerpt for each error, take quadratic time.
  const options = { uniqueKeys: false, prettyErrors: false, merge: true, logLevel: 'silent', lineCounter } as const;
  const all = parseAllDocuments(text, options);
  const documents = all.filter(({ contents }) => contents && !(isScalar(contents) && contents.value === null));
  const [fault] = all.flatMap(({ errors }) => errors);
  if (fault?.code === 'RESOURCE_EXHAUSTION') throw new Error(TOO_DEEP);
  if (fault) {
    const { line, col } = lineCounter.linePos(fault.pos[0]);
    throw new Error(`${fault.message} at line ${line}, column ${col}`);
  }
  const [document] = documents;
  if (!document || documents.length > 1) throw new Error(`it has ${documents.length} documents, and must have one`);
  return JSON.stringify(new Expansion(longest).read(document.contents));
}

export function convert(job: Job): Result {
  // Quoted as YAML 1.1 needs, or kubectl would read the text "no" as false.
  if (job.to === 'yaml') {
    return { is: 'done', text: stringify(JSON.parse(job.text), { compat: 'yaml-1.1', lineWidth: 0 }) };
  }
  try {
    return { is: 'done', text: toJson(job.text, job.longest) };
  } catch (error) {
    return { is: 'refused', problem: error instanceof RangeError ? TOO_DEEP : messageOf(error) };
  }
}
