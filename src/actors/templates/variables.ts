import { labelOf, type Labels } from '../../resources/selectors.js';
import { RenderError } from './manifest.js';

const PLACEHOLDER = /\{\{(?:(CLUSTER_LABEL|LITERAL):([^{}\s]{1,400})|([A-Za-z_]\w{0,254}))\}\}/g;
const IN_CAPITALS = /^[A-Z][A-Z0-9_]*$/;

export interface Variables {
  readonly values: ReadonlyMap<string, string>;
  readonly clusterLabels: Labels | undefined;
  /** Told the length of each string, so that a render can be stopped before it has grown too large. */
  readonly count: (length: number) => void;
}

function fill(text: string, { values, clusterLabels, count }: Variables): string {
  count(text.length);
  return text.replace(PLACEHOLDER, (whole, form?: string, argument?: string, name?: string) => {
    if (form === 'LITERAL') return `{{${argument ?? ''}}}`;
    const value = form ? labelOf(clusterLabels, argument ?? '') : values.get(name ?? '');
    if (value === undefined && form)
      throw new RenderError(`the template uses ${whole}, and the cluster has no such label`);
    if (value === undefined && IN_CAPITALS.test(name ?? '')) {
      throw new RenderError(
        `the template uses ${whole}, which nothing defines. For those characters themselves, write {{LITERAL:${name ?? ''}}}`,
      );
    }
    count(value?.length ?? 0);
    return value ?? whole;
  });
}

/** Fills in variables once, inside strings and keys, so a value can never alter the object around it. */
export function substitute(value: unknown, variables: Variables): unknown {
  if (typeof value === 'string') return fill(value, variables);
  if (Array.isArray(value)) return value.map((item) => substitute(item, variables));
  if (typeof value !== 'object' || value === null) return value;
  return Object.fromEntries(
    Object.entries(value).map(([key, member]) => [fill(key, variables), substitute(member, variables)]),
  );
}
