import { dump, loadAll, type LoadOptions, type State, YAMLException } from 'js-yaml';
import { GoYaml } from './go-yaml.js';
import { parseJson, toJson } from './json.js';
import { DEPTH_LIMIT, OverLimit, type SizeLimits, SizeMeter, TOO_DEEP } from './size.js';
import { NotYaml, READ_SCHEMA, WRITE_SCHEMA } from './yaml-scalars.js';

export { NotYaml };

/** The parser may report a node more than once, so what is counted as it goes only stops a runaway. */
const SLACK = 4;

/** One document, which kubectl reads as it would read the value's JSON. */
export function toYaml(value: unknown): string {
  return dump(parseJson(toJson(value ?? null)), {
    schema: WRITE_SCHEMA,
    lineWidth: -1,
    noRefs: true,
    quotingType: '"',
  });
}

/** What copying from a web page leaves in a text. The parser notices it only later, and in other words. */
const PASTED: readonly (readonly [RegExp, string])[] = [
  [/^```/, 'is a Markdown fence'],
  [/^ *-?\u00a0|^[^#"':]*:\u00a0/, 'has a non-breaking space in place of a space'],
];

function pastedIn(text: string, lastLine: number): string | undefined {
  const lines = text.split('\n', lastLine + 1);
  for (let at = Math.max(0, lastLine - 1); at < lines.length; at++) {
    const [, problem] = PASTED.find(([pattern]) => pattern.test(lines[at] ?? '')) ?? [];
    if (problem) return `line ${at + 1} ${problem}`;
  }
  return undefined;
}

function refusalOf(error: unknown, text: string, { values }: SizeLimits): NotYaml {
  if (error instanceof NotYaml) return error;
  if (error instanceof OverLimit) return new NotYaml(`with any aliases written out, it is ${error.message}`);
  const { reason = '', mark } = error instanceof YAMLException ? (error as Partial<YAMLException>) : {};
  const place = mark ? ` (line ${mark.line + 1})` : '';
  // The parser has no error codes.
  if (reason.includes('maxTotalMergeKeys')) {
    return new NotYaml(`it merges more than the limit of ${values.toLocaleString('en')} keys${place}`);
  }
  if (reason.includes('maxDepth')) return new NotYaml(`it is ${TOO_DEEP}${place}`);
  // What follows is the name of an alias or a tag, and so could be a password that begins with `*` or `!`.
  const cause = (mark && pastedIn(text, mark.line)) ?? reason.replace(/( "| !<|: ).*/s, '');
  return new NotYaml(`it is not valid YAML${place}${cause && `: ${cause}`}`);
}

export interface YamlDocument {
  /** Where its content begins. */
  readonly line: number;
  readonly value: unknown;
}

/** The parser has these, and its published types lack them. */
type ParserOptions = LoadOptions & { maxDepth: number; maxTotalMergeKeys: number };
type ParserState = State & { depth?: number; totalMergeKeys?: number };

/**
 * Reads YAML or JSON texts that share one limit. Aliases can make a small text into a value of any size, so they count
 * in full. Of a repeated key the last counts, as it does for Helm, unless `uniqueKeys` is set.
 */
export class YamlReader {
  readonly #meter: SizeMeter;
  readonly #parsing: SizeMeter;
  /** A merge copies keys, and merges within merges copy the same ones again. */
  #mergesLeft: number;

  constructor(
    private readonly limits: SizeLimits,
    private readonly options = { uniqueKeys: false },
  ) {
    this.#meter = new SizeMeter(limits);
    this.#parsing = new SizeMeter(limits, SLACK);
    this.#mergesLeft = limits.values;
  }

  /** The documents that are not empty. Throws `NotYaml`. */
  documentsIn(text: string): unknown[] {
    return this.documentsWithLines(text).map(({ value }) => value);
  }

  documentsWithLines(text: string): YamlDocument[] {
    const lines: number[] = [];
    const go = new GoYaml(text);
    const maxTotalMergeKeys = this.#mergesLeft;
    const options: ParserOptions = {
      schema: READ_SCHEMA,
      json: !this.options.uniqueKeys,
      maxDepth: SLACK * DEPTH_LIMIT,
      maxTotalMergeKeys,
      listener: (event, state: ParserState) => {
        const { kind, line, depth, totalMergeKeys = 0 } = state;
        if (event === 'open') go.open();
        else go.close(state);
        if (event === 'open' && depth === 1) lines.push(line + 1);
        // The parser writes out an alias that is used as a key, so this cannot wait until it has finished.
        if (event === 'close') this.#parsing.add(kind === 'mapping' || kind === 'sequence' ? null : state.result);
        this.#mergesLeft = Math.max(0, maxTotalMergeKeys - totalMergeKeys);
      },
    };
    try {
      const values = loadAll(go.text, undefined, options);
      for (const value of values) this.#meter.add(value);
      return values.flatMap((value, at) =>
        value === null || value === undefined ? [] : { line: lines[at] ?? 1, value },
      );
    } catch (error) {
      throw refusalOf(error, text, this.limits);
    }
  }
}
