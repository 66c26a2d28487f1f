import { RE2JS, RE2JSException } from 're2js';
import { groupOf } from '../../resources/kind.js';
import type { PatchSpec } from '../../resources/override.js';
import { InvalidField } from '../../resources/selectors.js';
import { type Budget, CostExceeded } from '../cel/cost.js';
import { Patterns } from '../cel/patterns.js';
import type { Manifest } from '../manifest.js';
import { meets, partsOf, type Requirement, REQUIREMENT_FORMS, requirementOf } from '../selector.js';

const PATTERN_FIELDS = ['group', 'version', 'kind', 'name', 'namespace'] as const;
type PatternField = (typeof PATTERN_FIELDS)[number];

/** Which objects a patch is for. */
export interface Target {
  /** Each alternates between a part of a regular expression and a variable, which stands for its own characters. */
  readonly patterns: readonly { readonly field: PatternField; readonly parts: readonly string[] }[];
  readonly labels: readonly Requirement[];
  readonly annotations: readonly Requirement[];
}

/** Most patterns are plain names, and need not be compiled. */
const PLAIN = /^[\w-]*$/;

const sourceOf = (parts: readonly string[]): string =>
  parts.map((part, i) => (i % 2 === 0 || PLAIN.test(part) ? part : RE2JS.quote(part))).join('');

function assertValid(parts: readonly string[], field: string, budget: Budget): void {
  const source = sourceOf(parts);
  if (PLAIN.test(source)) return;
  try {
    // The first keeps `a)|(b` from getting round the anchors.
    for (const each of [source, `^(?:${source})$`]) new Patterns().find('', each, 1, budget);
  } catch (error) {
    if (error instanceof CostExceeded) throw new InvalidField(field, 'the regular expressions are too complex');
    if (!(error instanceof RE2JSException)) throw error;
    throw new InvalidField(field, 'it is not a regular expression. For any text, write .* and not *');
  }
}

function requirementsOf(selector: string, field: string): Requirement[] {
  if (!selector.trim()) return [];
  const parts = partsOf(selector).filter(Boolean);
  return (parts.length > 0 ? parts : [selector]).map((part, i) => {
    const requirement = requirementOf(part);
    if (!requirement) throw new InvalidField(field, `requirement ${i} is not of the form ${REQUIREMENT_FORMS}`);
    return requirement;
  });
}

export interface TargetReading {
  /** It has one group, which matches the whole of a variable. */
  readonly variable: RegExp;
  /** For compiling regular expressions. */
  readonly budget: Budget;
}

/** Throws `InvalidField`. */
export function targetOf(
  spec: NonNullable<PatchSpec['target']>,
  field: string,
  { variable, budget }: TargetReading,
): Target {
  const patterns = PATTERN_FIELDS.flatMap((name) =>
    spec[name] ? { field: name, parts: spec[name].split(variable) } : [],
  );
  for (const pattern of patterns) assertValid(pattern.parts, `${field}.${pattern.field}`, budget);
  return {
    patterns,
    labels: requirementsOf(spec.labelSelector ?? '', `${field}.labelSelector`),
    annotations: requirementsOf(spec.annotationSelector ?? '', `${field}.annotationSelector`),
  };
}

function fieldIn({ apiVersion, kind, metadata }: Manifest, field: PatternField): string {
  if (field === 'group') return groupOf(apiVersion);
  if (field === 'version') return apiVersion.slice(apiVersion.indexOf('/') + 1);
  return field === 'kind' ? kind : (metadata[field] ?? '');
}

/** Whether the target selects an object that goes by any of these forms. Throws `CostExceeded`. */
export function selectorFor(target: Target, budget: Budget): (forms: readonly [Manifest, ...Manifest[]]) => boolean {
  const compiled = new Patterns();
  const tests = target.patterns.map(({ field, parts }) => {
    const source = sourceOf(parts);
    if (PLAIN.test(source)) return (manifest: Manifest) => fieldIn(manifest, field) === source;
    const answers = new Map<string, boolean>();
    return (manifest: Manifest) => {
      const text = fieldIn(manifest, field);
      const matches = answers.get(text) ?? compiled.find(text, `^(?:${source})$`, 1, budget).length > 0;
      answers.set(text, matches);
      return matches;
    };
  });
  return (forms) => {
    const { labels, annotations } = forms[0].metadata;
    budget.charge(1 + target.labels.length + target.annotations.length);
    return (
      target.labels.every((each) => meets(labels, each)) &&
      target.annotations.every((each) => meets(annotations, each)) &&
      tests.every((test) => forms.some(test))
    );
  };
}
