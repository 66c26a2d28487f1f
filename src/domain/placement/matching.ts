import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { InvalidField } from '../../resources/selectors.js';
import { Budget, COST_LIMIT } from '../cel/cost.js';
import { byName } from './decisions.js';
import type { Match, Policy, Predicate } from './policy.js';

/** For all of a Placement's expressions on all of its candidates. */
const TOTAL_COST_LIMIT = 250_000_000;
/** Evaluation holds the event loop, so it pauses after this much. */
const SLICE_COST = 200_000;
/** If an expression is too costly on more clusters than this, the Placement counts as misconfigured. */
const MAX_UNKNOWN = 10;

/** Why a cluster does not satisfy a predicate. */
interface Failure {
  readonly why: string;
  /** The field of the expression in which the budget ran out, if it did. */
  readonly costlyField?: string;
}

function failureOf(predicate: Predicate, cluster: ManagedCluster, budget: Budget): Failure | undefined {
  const why = predicate.whyMismatched(cluster);
  if (why !== undefined) return { why };
  for (const { source, field, evaluate } of predicate.expressions) {
    const result = evaluate(cluster, budget);
    if (result.is === 'false') return { why: `\`${source}\` is false` };
    if (result.is === 'error') return { why: `\`${source}\` fails: ${result.message}` };
    if (result.is === 'tooCostly') {
      return { why: `\`${source}\` exceeds the cost limit of ${COST_LIMIT}`, costlyField: field };
    }
  }
  return undefined;
}

function matchOf(cluster: ManagedCluster, { predicates }: Policy): Match {
  const budget = new Budget();
  let field: string | undefined;
  for (const predicate of predicates) {
    const failure = failureOf(predicate, cluster, budget);
    if (!failure) return { is: 'matched', cost: budget.spent };
    field ??= failure.costlyField;
  }
  return field ? { is: 'unknown', field, cost: budget.spent } : { is: 'unmatched', cost: budget.spent };
}

/** Checks only the label and claim selectors, which is enough for a policy without CEL expressions. */
export function passesSelectors(cluster: ManagedCluster, { predicates }: Policy): boolean {
  return predicates.length === 0 || predicates.some(({ whyMismatched }) => whyMismatched(cluster) === undefined);
}

/** Computed on demand, because storing it for every cluster would take much memory. */
export function whyUnmatched(cluster: ManagedCluster, { predicates }: Policy): string {
  const budget = new Budget();
  return predicates.map((predicate) => failureOf(predicate, cluster, budget)?.why).join('; ');
}

interface Matches {
  readonly matched: ReadonlySet<ManagedCluster>;
  /** Those on which an expression costs too much, and that expression's field. */
  readonly unknown: ReadonlyMap<ManagedCluster, string>;
  readonly warning: string | undefined;
}

function costErrorFor(unknown: Matches['unknown']): InvalidField {
  const [field = ''] = unknown.values();
  const names = [...unknown.keys()].map(({ metadata }) => metadata.name);
  const where = names.length > MAX_UNKNOWN ? `more than ${MAX_UNKNOWN} clusters` : names.join(', ');
  return new InvalidField(field, `it is too costly: it exceeds the cost limit of ${COST_LIMIT} on ${where}`);
}

/** Yields between slices of work. Throws `InvalidField` if the expressions cost too much for the fleet as a whole. */
export function* matchAll(policy: Policy, clusters: readonly ManagedCluster[]): Generator<void, Matches> {
  const unknown = new Map<ManagedCluster, string>();
  if (!policy.hasExpressions) {
    return { matched: new Set(clusters.filter((each) => passesSelectors(each, policy))), unknown, warning: undefined };
  }
  const matched = new Set<ManagedCluster>();
  let [total, slice, evaluated] = [0, 0, 0];
  // In the order of their names, so that every replica gives the same message.
  for (const cluster of clusters.toSorted(byName)) {
    if (slice >= SLICE_COST) {
      slice = 0;
      yield;
    }
    const known = policy.matches.get(cluster);
    const match = known ?? matchOf(cluster, policy);
    policy.matches.set(cluster, match);
    if (!known) slice += match.cost;
    total += match.cost;
    if (match.cost > 0) evaluated++;
    if (match.is === 'matched') matched.add(cluster);
    if (match.is === 'unknown') unknown.set(cluster, match.field);
    if (unknown.size > MAX_UNKNOWN) throw costErrorFor(unknown);
    if (total > TOTAL_COST_LIMIT) {
      const problem = `their expressions are too costly: the cost limit for all clusters together is ${TOTAL_COST_LIMIT}`;
      throw new InvalidField('spec.predicates', problem);
    }
  }
  if (unknown.size === 0) return { matched, unknown, warning: undefined };
  if (unknown.size === evaluated) throw costErrorFor(unknown);
  return { matched, unknown, warning: `${costErrorFor(unknown).message}. Each stays selected or unselected as it was` };
}
