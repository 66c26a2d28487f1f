import { MEASUREMENTS, STAGES } from '../../resources/marks.js';
import { annotationOf, annotationReader, type Ref } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { checked, InvalidField } from '../../resources/selectors.js';
import { NotYaml, YamlReader } from '../../resources/yaml.js';
import { placementNamedIn } from '../rollout/stages.js';
import { type Comparison, comparisonFrom } from './comparison.js';

const FIELD = `annotation ${MEASUREMENTS}`;
const LIMITS = { bytes: 32 * 1024, values: 4096 };
const MOST_STAGES = 50;
const MOST_EXPRESSIONS = 20;
const OBJECT_NAME = /^[a-z0-9]([-a-z0-9.]{0,251}[a-z0-9])?$/;

/** What must hold while a stage soaks, and whom to ask. */
export interface Measurement {
  /** It has the address of Prometheus. */
  readonly secret: Ref;
  readonly comparisons: readonly Comparison[];
}

function entriesOf(value: unknown, field: string, wanted: string): [string, unknown][] {
  const entries = typeof value === 'object' && value && !Array.isArray(value) ? Object.entries(value) : [];
  if (entries.length === 0) throw new InvalidField(field, `it must be a map of ${wanted}`);
  return entries;
}

function fieldsOf(value: unknown, field: string, names: readonly string[]): unknown[] {
  const fields = new Map(entriesOf(value, field, names.join(' and ')));
  const unknown = [...fields.keys()].find((name) => !names.includes(name));
  if (unknown !== undefined) {
    throw new InvalidField(field, `${JSON.stringify(unknown.slice(0, 100))} is neither ${names.join(' nor ')}`);
  }
  return names.map((name) => {
    if (!fields.has(name)) throw new InvalidField(field, `it lacks ${name}`);
    return fields.get(name);
  });
}

function secretFrom(value: unknown, field: string): Ref {
  const [namespace = '', name = ''] = fieldsOf(value, field, ['namespace', 'name']).map((each) => {
    if (typeof each === 'string' && OBJECT_NAME.test(each)) return each;
    throw new InvalidField(field, 'its namespace and name must be names of Kubernetes objects, as strings');
  });
  return { namespace, name };
}

function comparisonsFrom(value: unknown, field: string): Comparison[] {
  const all: unknown[] = Array.isArray(value) ? value : [value];
  if (all.length === 0 || all.length > MOST_EXPRESSIONS) {
    throw new InvalidField(field, `it has ${all.length} expressions, and must have 1 to ${MOST_EXPRESSIONS}`);
  }
  return all.map((each, i) => {
    const at = Array.isArray(value) ? `${field}[${i}]` : field;
    if (typeof each === 'string') return comparisonFrom(each, at);
    throw new InvalidField(at, 'it must be a string. Put an expression that has ": " in quotes');
  });
}

function documentIn(text: string): unknown {
  try {
    const [document, second] = new YamlReader(LIMITS, { uniqueKeys: true }).documentsIn(text);
    if (second !== undefined) throw new NotYaml('it has more than one YAML document');
    return document;
  } catch (error) {
    throw error instanceof NotYaml ? new InvalidField(FIELD, error.message) : error;
  }
}

function parsed(text: string): [string, Measurement][] {
  const entries = entriesOf(documentIn(text), FIELD, 'stages to their measurements');
  if (entries.length > MOST_STAGES) {
    throw new InvalidField(FIELD, `it has ${entries.length} stages, and the limit is ${MOST_STAGES}`);
  }
  return entries.map(([stage, value]) => {
    const field = `${FIELD}, at ${stage.slice(0, 100)}`;
    const [secret, expr] = fieldsOf(value, field, ['secret', 'expr']);
    return [
      stage,
      { secret: secretFrom(secret, `${field}.secret`), comparisons: comparisonsFrom(expr, `${field}.expr`) },
    ];
  });
}

/** A refusal is kept too, because every Placement asks. */
const writtenIn = annotationReader(MEASUREMENTS, (text) => {
  try {
    return text === undefined ? [] : parsed(text);
  } catch (error) {
    if (error instanceof InvalidField) return error;
    throw error;
  }
});

/** By Placement. Throws `InvalidField`. */
export function measurementsOf(addon: Addon): ReadonlyMap<string, Measurement> {
  const written = writtenIn(addon);
  if (written instanceof InvalidField) throw written;
  const measurements = new Map<string, Measurement>();
  for (const [stage, measurement] of written) {
    if (annotationOf(addon, STAGES) === undefined) {
      throw new InvalidField(FIELD, `only a stage can have a measurement, and the add-on has no ${STAGES}`);
    }
    const placement = placementNamedIn(addon, stage, FIELD);
    if (measurements.has(placement)) throw new InvalidField(FIELD, `${placement} is there twice`);
    measurements.set(placement, measurement);
  }
  return measurements;
}

/** While the annotation cannot be read, any Placement may be meant. */
export const mayBeMeasured = (addon: Addon, placement: string): boolean =>
  checked(() => measurementsOf(addon).has(placement)).value ?? true;

/** Throws `InvalidField` if the annotation cannot be used, or gives the Placement a measurement that has no time to hold in. */
export function checkMeasurement(addon: Addon, placement: string, soakMs: number): void {
  if (!measurementsOf(addon).has(placement) || soakMs > 0) return;
  throw new InvalidField(
    FIELD,
    `the stage ${placement} has no soak to measure. Give its rolloutStrategy a minSuccessTime`,
  );
}
