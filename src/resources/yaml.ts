import {
  DEFAULT_SCHEMA,
  dump,
  FAILSAFE_SCHEMA,
  loadAll,
  type LoadOptions,
  type State,
  Type,
  YAMLException,
} from 'js-yaml';
import { exactInteger, parseJson, toJson } from './json.js';
import { DEPTH_LIMIT, OverLimit, type SizeLimits, SizeMeter, TOO_DEEP } from './size.js';

// Helm and kubectl read YAML 1.1 less its dates: `0644` is 420, `yes` is true, and `2024-01-02` is text.

/** The parser may report a node more than once, so what is counted as it goes only stops a runaway. */
const SLACK = 4;

function scalar(tag: string, pattern: RegExp, construct: (text: string) => unknown): Type {
  return new Type(`tag:yaml.org,2002:${tag}`, {
    kind: 'scalar',
    resolve: (text: string | null) => pattern.test(text ?? ''),
    construct: (text: string | null) => construct(text ?? ''),
  });
}

function integerOf(text: string): number | bigint {
  const digits = BigInt(text.replace(/^[-+]|_/g, '').replace(/^0(?=[0-7]+$)/, '0o'));
  return exactInteger(text.startsWith('-') ? -digits : digits);
}

const SCALARS = [
  scalar('null', /^(|~|null|Null|NULL)$/, () => null),
  scalar('bool', /^([yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|true|True|TRUE|false|False|FALSE)$/, (text) =>
    /^(y|on|t)/i.test(text),
  ),
  scalar('int', /^[-+]?(0x[\da-f][\da-f_]*|0o[0-7][0-7_]*|0b[01][01_]*|\d[\d_]*)$/i, integerOf),
  // An exponent too large for a number, as in the commit id 12e4567, leaves text.
  scalar('float', /^[-+]?(\.\d+|\d[\d_]*(\.\d*)?)([eE][-+]?\d+)?$/, (text) => {
    const number = Number(text.replaceAll('_', ''));
    return Number.isFinite(number) ? number : text;
  }),
  scalar('non-finite', /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/, () => {
    throw new NotYaml('it has .inf or .nan, which is not a finite number');
  }),
  scalar('merge', /^<<$/, (text) => text),
];

const READ_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: SCALARS,
  explicit: [scalar('binary', /^/, (text) => Buffer.from(text, 'base64').toString())],
});

/** Text is quoted if any type would claim it. kubectl finds a number despite underscores, and in `0b-1`. */
const WRITE_SCHEMA = DEFAULT_SCHEMA.extend({
  implicit: [
    new Type('!bigint', {
      kind: 'scalar',
      resolve: () => false,
      predicate: (value: unknown) => typeof value === 'bigint',
      represent: String,
    }),
    new Type('!not-text', {
      kind: 'scalar',
      resolve: (text: string) =>
        SCALARS.some((type) => type.resolve(text.replaceAll('_', '').replace(/^(0[bo])[-+]/, '$1'))),
    }),
  ],
});

/** One document, which kubectl reads as it would read the value's JSON. */
export function toYaml(value: unknown): string {
  return dump(parseJson(toJson(value ?? null)), {
    schema: WRITE_SCHEMA,
    lineWidth: -1,
    noRefs: true,
    quotingType: '"',
  });
}

/** It gives the place and the cause, and never quotes the text, which may hold a credential. */
export class NotYaml extends Error {}

function refusalOf(error: unknown, { values }: SizeLimits): NotYaml {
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
  const cause = reason.replace(/( "| !<|: ).*/s, '');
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
    const maxTotalMergeKeys = this.#mergesLeft;
    const options: ParserOptions = {
      schema: READ_SCHEMA,
      json: !this.options.uniqueKeys,
      maxDepth: SLACK * DEPTH_LIMIT,
      maxTotalMergeKeys,
      listener: (event, { kind, result, line, depth, totalMergeKeys = 0 }: ParserState) => {
        if (event === 'open' && depth === 1) lines.push(line + 1);
        // The parser writes out an alias that is used as a key, so this cannot wait until it has finished.
        if (event === 'close') this.#parsing.add(kind === 'mapping' || kind === 'sequence' ? null : result);
        this.#mergesLeft = Math.max(0, maxTotalMergeKeys - totalMergeKeys);
      },
    };
    try {
      const values = loadAll(text, undefined, options);
      for (const value of values) this.#meter.add(value);
      return values.flatMap((value, at) =>
        value === null || value === undefined ? [] : { line: lines[at] ?? 1, value },
      );
    } catch (error) {
      throw refusalOf(error, this.limits);
    }
  }
}
