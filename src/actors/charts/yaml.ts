import { FAILSAFE_SCHEMA, loadAll, Type, YAMLException } from 'js-yaml';

// Helm and kubectl read YAML 1.1 less its dates: `0644` is 420, `yes` is true, and `2024-01-02` is text.

/** Aliases can make a small text into a value of any size. */
const NODE_LIMIT = 2_000_000;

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

function assertBounded(documents: unknown[]): void {
  const pending: unknown[] = [documents];
  for (let seen = 0; pending.length > 0;) {
    const node = pending.pop();
    if (typeof node !== 'object' || node === null) continue;
    for (const child of Object.values(node)) {
      if (++seen > NODE_LIMIT) throw new NotYaml(`it expands to more than ${NODE_LIMIT} values`);
      pending.push(child);
    }
  }
}

/** The documents that are not empty. Of a repeated key the last counts, as it does for Helm. */
export function documentsIn(text: string): unknown[] {
  try {
    const documents = loadAll(text, undefined, { schema: SCHEMA, json: true });
    assertBounded(documents);
    return documents.filter((document) => document !== null && document !== undefined);
  } catch (error) {
    if (error instanceof NotYaml) throw error;
    const line = error instanceof YAMLException ? (error.mark as { line: number } | undefined)?.line : undefined;
    throw new NotYaml(`it is not valid YAML${line === undefined ? '' : ` (line ${line + 1})`}`);
  }
}
