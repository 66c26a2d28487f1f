import { FAILSAFE_SCHEMA, loadAll, type LoadOptions, type State, Type, YAMLException } from 'js-yaml';
import { pastedFault } from './pasted.js';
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

function integerOf(text: string): number {
  const digits = text.replace(/^[-+]|_/g, '');
  return (text.startsWith('-') ? -1 : 1) * Number(digits.replace(/^0(?=[0-7]+$)/, '0o'));
}

const SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: [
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
    scalar('merge', /^<<$/, (text) => text),
  ],
  explicit: [scalar('binary', /^/, (text) => Buffer.from(text, 'base64').toString())],
});

/** It gives the place, and never quotes the text. */
export class NotYaml extends Error {}

function refusalOf(error: unknown, text: string, { values }: SizeLimits): NotYaml {
  if (error instanceof OverLimit) return new NotYaml(`with any aliases written out, it is ${error.message}`);
  const { reason = '', mark } = error instanceof YAMLException ? (error as Partial<YAMLException>) : {};
  const place = mark ? ` (line ${mark.line + 1})` : '';
  if (reason.includes('maxTotalMergeKeys')) {
    return new NotYaml(`it merges more than the limit of ${values.toLocaleString('en')} keys${place}`);
  }
  if (reason.includes('maxDepth')) return new NotYaml(`it is ${TOO_DEEP}${place}`);
  // The parser may stumble a line late.
  const lines = mark ? text.split('\n', mark.line + 1).slice(-2) : [];
  const fault = lines.map(pastedFault).findLast(Boolean);
  return new NotYaml(`it is not valid YAML${place}${fault ? `: ${fault}` : ''}`);
}

/** Reads texts that share one limit. Aliases can make a small text into a value of any size, so they count in full. */
export class YamlReader {
  readonly #meter: SizeMeter;
  readonly #parsing: SizeMeter;
  /** A merge copies keys, and merges within merges copy the same ones again. */
  #mergesLeft: number;

  constructor(private readonly limits: SizeLimits) {
    this.#meter = new SizeMeter(limits);
    this.#parsing = new SizeMeter(limits, SLACK);
    this.#mergesLeft = limits.values;
  }

  /** The documents that are not empty. Throws `NotYaml`. */
  documentsIn(text: string): unknown[] {
    try {
      const documents = loadAll(text, undefined, this.#options());
      for (const document of documents) this.#meter.add(document);
      return documents.filter((document) => document !== null && document !== undefined);
    } catch (error) {
      throw refusalOf(error, text, this.limits);
    }
  }

  #options(): LoadOptions & { maxDepth: number; maxTotalMergeKeys: number } {
    const maxTotalMergeKeys = this.#mergesLeft;
    return {
      schema: SCHEMA,
      // Of a repeated key the last counts, as it does for Helm.
      json: true,
      maxDepth: SLACK * DEPTH_LIMIT,
      maxTotalMergeKeys,
      // The parser writes out an alias that is used as a key, so this cannot wait until it has finished.
      listener: (event, { kind, result, totalMergeKeys = 0 }: State & { totalMergeKeys?: number }) => {
        if (event === 'close') this.#parsing.add(kind === 'mapping' || kind === 'sequence' ? null : result);
        this.#mergesLeft = Math.max(0, maxTotalMergeKeys - totalMergeKeys);
      },
    };
  }
}
