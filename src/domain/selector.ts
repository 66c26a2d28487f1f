import { labelOf, type Labels } from '../resources/labels.js';

// A selector written as text, as `kubectl -l` takes it. It may select by annotations, so values are not held to a label's form.

export interface Requirement {
  readonly key: string;
  readonly operator: string;
  readonly values: readonly string[];
}

const WORD = String.raw`[^\s,()!=<>]`;
const FORMS = [
  String.raw`(?<not>!)\s*(?<absent>${WORD}+)`,
  String.raw`(?<key>${WORD}+)(?:\s*(?<sign>==?|!=|[<>])\s*(?<value>${WORD}*)|\s+(?<set>in|notin)\s*\((?<values>[^()]*)\))?`,
];
const REQUIREMENT = new RegExp(`^(?:${FORMS.join('|')})$`);
const OPERATORS = new Map([
  ['=', 'in'],
  ['==', 'in'],
  ['!=', 'notin'],
]);

export const REQUIREMENT_FORMS = 'a=b, a!=b, a in (b, c), a notin (b, c), a or !a';

/** The text of each requirement. Between two commas in a row, and after a last one, there is an empty text. */
export function partsOf(selector: string): string[] {
  return selector.match(/(?<=^|,)(?:[^,(]|\([^)]*\)?)*/g) ?? [];
}

/** Undefined if the text has none of the forms. */
export function requirementOf(text: string): Requirement | undefined {
  const groups = REQUIREMENT.exec(text.trim())?.groups;
  if (!groups) return undefined;
  const { not, absent = '', key = absent, sign, value = '', set, values = value } = groups;
  const operator = not ?? set ?? (sign ? (OPERATORS.get(sign) ?? sign) : 'exists');
  const listed = values.split(',').map((each) => each.trim());
  const isValid = !/\s/.test(listed.join()) && (!/[<>]/.test(operator) || /^\d+$/.test(value));
  return isValid ? { key, operator, values: listed } : undefined;
}

export function meets(labels: Labels | undefined, { key, operator, values }: Requirement): boolean {
  const value = labelOf(labels, key);
  if (value === undefined) return operator === '!' || operator === 'notin';
  if (operator === 'in' || operator === 'notin') return values.includes(value) === (operator === 'in');
  if (operator === '!' || operator === 'exists') return operator === 'exists';
  const difference = /^[-+]?\d+$/.test(value) ? Number(value) - Number(values[0]) : 0;
  return operator === '>' ? difference > 0 : difference < 0;
}
