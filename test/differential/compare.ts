// The rule by which Troupe's result is judged.
import { EXISTS, type Fields } from './fields.js';

/** One object after a step. */
export interface Results {
  readonly id: string;
  readonly troupe: Fields;
  /** Of the tools that have made the step. */
  readonly tools: ReadonlyMap<string, Fields>;
  /** What creating it from its manifest gives, if the manifest is known. */
  readonly fresh: Fields | undefined;
}

export interface Difference {
  readonly id: string;
  readonly path: string;
  readonly troupe: string | undefined;
  readonly tools: Readonly<Record<string, string | undefined>>;
  readonly fresh: { readonly value: string | undefined } | undefined;
}

function differenceAt({ id, troupe, tools, fresh }: Results, path: string): Difference {
  // A new object cannot say what should be kept.
  const hasOpinion = fresh && (path === EXISTS || !path.startsWith('('));
  return {
    id,
    path,
    troupe: troupe.get(path),
    tools: Object.fromEntries([...tools].map(([name, fields]) => [name, fields.get(path)])),
    fresh: hasOpinion ? { value: fresh.get(path) } : undefined,
  };
}

function everyField(results: Results): Difference[] {
  const { troupe, tools, fresh } = results;
  if (!troupe.has(EXISTS) || fresh?.size === 0 || ![...tools.values(), fresh].some((each) => each?.has(EXISTS))) {
    return [differenceAt(results, EXISTS)];
  }
  const paths = new Set([troupe, ...tools.values(), fresh].flatMap((fields) => [...(fields?.keys() ?? [])]));
  return [...paths].map((path) => differenceAt(results, path));
}

/**
 * The tools do not always agree, since each has faults of its own. If any of them gives a field the value that it has in
 * a new object, or keeps a uid or an address, Troupe must too. Otherwise Troupe must agree with one of them.
 */
function isAsGood({ path, troupe, tools, fresh }: Difference): boolean {
  const values = Object.values(tools);
  if (values.length === 0) return true;
  if (fresh && values.includes(fresh.value)) return troupe === fresh.value;
  // A chart that makes up a value gives each tool another.
  if (
    !fresh &&
    path.startsWith('.') &&
    troupe &&
    values.length > 1 &&
    new Set([...values, undefined]).size > values.length
  ) {
    return true;
  }
  if (path.startsWith('(') && troupe === 'new') return !values.includes('kept');
  return values.includes(troupe) || (path.startsWith('(') && path !== EXISTS);
}

export const differencesIn = (results: Results): Difference[] => everyField(results).filter((each) => !isAsGood(each));

/** The fields in which Troupe agrees with a tool, and yet differs from a new object. These may be faults that both have. */
export const leftoversIn = (results: Results): Difference[] =>
  everyField(results).filter((each) => isAsGood(each) && each.fresh && each.troupe !== each.fresh.value);
