import { DEFAULT_SCHEMA, FAILSAFE_SCHEMA, Type } from 'js-yaml';
import { exactInteger } from './json.js';

// Helm and kubectl read YAML 1.1 less its dates: `0644` is 420, `yes` is true, and `2024-01-02` is text.

/** It gives the place and the cause, and never quotes the text, which may hold a credential. */
export class NotYaml extends Error {}

export const tagOf = (name: string): string => `tag:yaml.org,2002:${name}`;

/** `read` gives nothing for text that is not of this type. */
function scalar(name: string, read: (text: string) => unknown): Type {
  return new Type(tagOf(name), {
    kind: 'scalar',
    resolve: (text: string | null) => read(text ?? '') !== undefined,
    construct: (text: string | null) => read(text ?? ''),
  });
}

function matching(name: string, pattern: RegExp, construct: (text: string) => unknown): Type {
  return scalar(name, (text) => (pattern.test(text) ? construct(text) : undefined));
}

/** Go drops every underscore from what begins like a number. */
const numeral = (text: string): string => (/^[-+.\d]/.test(text) ? text.replaceAll('_', '') : '');

/** Past 64 bits, a decimal is a float and any other is text. */
function integerOf(text: string): number | bigint | undefined {
  const written = numeral(text).replace(/^0b([-+])/, '$10b');
  const [, sign, digits] =
    /^([-+]?)(0x[\da-f]{1,99}|0o?[0-7]{1,99}|0b[01]{1,99}|0|[1-9]\d{0,19})$/i.exec(written) ?? [];
  if (digits === undefined) return undefined;
  const size = BigInt(digits.replace(/^0(?=\d)/, '0o'));
  const integer = sign === '-' ? -size : size;
  return integer >= -(2n ** 63n) && integer < 2n ** 64n ? exactInteger(integer) : undefined;
}

/** An exponent too large for a number, as in the commit id 12e4567, leaves text. */
function floatOf(text: string): number | undefined {
  const written = numeral(text);
  const isFloat = /^[-+]?(\.\d+|\d+(\.\d*)?)(e[-+]?\d+)?$/i.test(written) && !/^\.(_|.*(\D_|_\D|_$))/.test(text);
  return isFloat && Number.isFinite(Number(written)) ? Number(written) : undefined;
}

const SCALARS = [
  matching('null', /^(|~|null|Null|NULL)$/, () => null),
  matching('bool', /^([yYnN]|yes|Yes|YES|no|No|NO|on|On|ON|off|Off|OFF|true|True|TRUE|false|False|FALSE)$/, (text) =>
    /^(y|on|t)/i.test(text),
  ),
  scalar('int', integerOf),
  scalar('float', floatOf),
  new Type(tagOf('non-finite'), {
    kind: 'scalar',
    resolve: (text: string | null) => /^([-+]?\.(inf|Inf|INF)|\.(nan|NaN|NAN))$/.test(text ?? ''),
    construct() {
      throw new NotYaml('it has .inf or .nan, which is not a finite number');
    },
  }),
  matching('merge', /^<<$/, (text) => text),
];

/** Go ignores a tag that it does not know. */
const UNKNOWN_TAGS = (['scalar', 'sequence', 'mapping'] as const).map((kind) => new Type('', { kind, multi: true }));

export const READ_SCHEMA = FAILSAFE_SCHEMA.extend({
  implicit: SCALARS,
  explicit: [scalar('binary', (text) => Buffer.from(text, 'base64').toString()), ...UNKNOWN_TAGS],
});

/** Text is quoted if any type would claim it. */
export const WRITE_SCHEMA = DEFAULT_SCHEMA.extend({
  implicit: [
    new Type('!bigint', {
      kind: 'scalar',
      resolve: () => false,
      predicate: (value: unknown) => typeof value === 'bigint',
      represent: String,
    }),
    new Type('!not-text', { kind: 'scalar', resolve: (text: string) => SCALARS.some((type) => type.resolve(text)) }),
  ],
});
