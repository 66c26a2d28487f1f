import { z } from 'zod';
import { list, stringMap } from './fields.js';
import { isLabelKey, isLabelValue, labelOf, type Labels } from './labels.js';

export * from './labels.js';

const requirement = z.object({ key: z.string(), operator: z.string(), values: list(z.string()) });

export const claimSelector = z.object({ matchExpressions: list(requirement) });
export const labelSelector = claimSelector.extend({ matchLabels: stringMap.optional() });

export type LabelSelector = z.infer<typeof labelSelector>;
export type Matcher = (labels: Labels | undefined) => boolean;

/** A value that users wrote and Troupe cannot use. The message names the field. */
export class InvalidField extends Error {
  constructor(
    readonly field: string,
    problem: string,
  ) {
    super(`${field}: ${problem}`);
  }
}

/** What `read` gives, or why a field keeps it from giving anything. */
export function checked<T>(read: () => T): { readonly value?: T; readonly problem?: string } {
  try {
    return { value: read() };
  } catch (error) {
    if (error instanceof InvalidField) return { problem: error.message };
    throw error;
  }
}

function compileRequirement({ key, operator, values = [] }: z.infer<typeof requirement>, field: string): Matcher {
  if (!isLabelKey(key)) throw new InvalidField(field, `${JSON.stringify(key)} is not a valid label key`);
  const invalid = values.find((value) => !isLabelValue(value));
  if (invalid !== undefined) throw new InvalidField(field, `${JSON.stringify(invalid)} is not a valid label value`);
  switch (operator) {
    case 'In':
    case 'NotIn': {
      if (values.length === 0) throw new InvalidField(field, `${operator} needs at least one value`);
      const listed = new Set<string | undefined>(values);
      return (labels) => listed.has(labelOf(labels, key)) === (operator === 'In');
    }
    case 'Exists':
    case 'DoesNotExist':
      if (values.length > 0) throw new InvalidField(field, `${operator} takes no values`);
      return (labels) => (labelOf(labels, key) !== undefined) === (operator === 'Exists');
    default:
      throw new InvalidField(
        field,
        `the operator ${JSON.stringify(operator)} is not In, NotIn, Exists or DoesNotExist`,
      );
  }
}

/** Each is tried on every cluster. A long list belongs in the values of one `In`. */
const MOST_REQUIREMENTS = 100;

export function requirementsIn(selector: LabelSelector | undefined): number {
  return Object.keys(selector?.matchLabels ?? {}).length + (selector?.matchExpressions?.length ?? 0);
}

/** An empty selector matches everything. An invalid one throws, rather than matching nothing. */
export function compileSelector(selector: LabelSelector | undefined, field: string): Matcher {
  const count = requirementsIn(selector);
  if (count > MOST_REQUIREMENTS) {
    throw new InvalidField(field, `there are ${count} requirements, and the limit is ${MOST_REQUIREMENTS}`);
  }
  const matchers = [
    ...Object.entries(selector?.matchLabels ?? {}).map(([key, value]) =>
      compileRequirement({ key, operator: 'In', values: [value] }, `${field}.matchLabels`),
    ),
    ...(selector?.matchExpressions ?? []).map((each, i) => compileRequirement(each, `${field}.matchExpressions[${i}]`)),
  ];
  return (labels) => matchers.every((matches) => matches(labels));
}

/** The selector as a query takes it. */
export function selectorText({ matchLabels = {}, matchExpressions = [] }: LabelSelector = {}): string {
  const requirements = matchExpressions.map(({ key, operator, values = [] }) => {
    if (values.length > 0) return `${key} ${operator.toLowerCase()} (${values.join()})`;
    return operator === 'Exists' ? key : `!${key}`;
  });
  return [...Object.entries(matchLabels).map(([key, value]) => `${key}=${value}`), ...requirements].join();
}
