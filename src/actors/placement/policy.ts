import { parseDuration, parseShare, type Share } from '../../resources/amounts.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import type { ClusterSelector, Placement, ScoreCoordinate, Toleration } from '../../resources/ocm/placement.js';
import { compileSelector, InvalidField, isLabelValue, type Labels } from '../../resources/selectors.js';
import type { ScoreLookup } from './cel-functions.js';
import { Expression } from './cel.js';

/** Each is compiled and evaluated on the event loop. */
const MOST_EXPRESSIONS = 64;
const BUILT_IN = ['Steady', 'Balance', 'ResourceAllocatableCPU', 'ResourceAllocatableMemory'] as const;

export type Prioritizer =
  | { readonly is: (typeof BUILT_IN)[number] }
  | { readonly is: 'AddOn'; readonly resourceName: string; readonly scoreName: string };

export interface Weighted {
  readonly name: string;
  readonly prioritizer: Prioritizer;
  readonly weight: number;
}

/** Says why a cluster does not match, or nothing if it does. */
export type Test = (cluster: ManagedCluster) => string | undefined;

/** A Placement's spec, checked and ready to run. */
export interface Policy {
  readonly clusterSets: readonly string[];
  readonly count: number | undefined;
  readonly predicates: readonly Test[];
  readonly expressions: readonly Expression[];
  readonly tolerations: readonly Toleration[];
  readonly prioritizers: readonly Weighted[];
  readonly groups: readonly { readonly name: string; readonly test: Test }[];
  readonly groupSize: Share;
  readonly byScore: boolean;
  readonly scoreRateLimitMs: number;
}

function claimsOf({ status }: ManagedCluster): Labels {
  return Object.fromEntries((status?.clusterClaims ?? []).map(({ name = '', value = '' }) => [name, value]));
}

function compileTest(
  selector: ClusterSelector | undefined,
  field: string,
  expressions: readonly Expression[] = [],
): Test {
  const labels = compileSelector(selector?.labelSelector, `${field}.labelSelector`);
  const claims = selector?.claimSelector && compileSelector(selector.claimSelector, `${field}.claimSelector`);
  const wrongLabels = `its labels do not match ${field}.labelSelector`;
  return (cluster) => {
    if (!labels(cluster.metadata.labels)) return wrongLabels;
    if (claims && !claims(claimsOf(cluster))) return `its claims do not match ${field}.claimSelector`;
    for (const expression of expressions) {
      const result = expression.resultFor(cluster);
      if (result !== true) return `\`${expression.source}\` ${result ? `fails: ${result.error}` : 'is false'}`;
    }
    return undefined;
  };
}

function checkToleration({ key, operator, value }: Toleration, field: string): void {
  if (operator && operator !== 'Equal' && operator !== 'Exists') {
    throw new InvalidField(`${field}.operator`, `${JSON.stringify(operator)} is not Equal or Exists`);
  }
  if (!key && operator !== 'Exists') {
    throw new InvalidField(`${field}.operator`, 'it must be Exists when there is no key');
  }
  if (value && operator === 'Exists') {
    throw new InvalidField(`${field}.value`, 'it must be empty when the operator is Exists');
  }
}

function prioritizerAt({ type, builtIn = '', addOn }: ScoreCoordinate, field: string): Prioritizer {
  if (type === 'AddOn') {
    if (!addOn) throw new InvalidField(`${field}.addOn`, 'it is required when the type is AddOn');
    return { is: 'AddOn', ...addOn };
  }
  const is = BUILT_IN.find((name) => name === builtIn);
  if (!is) {
    throw new InvalidField(`${field}.builtIn`, `${JSON.stringify(builtIn)} is not one of ${BUILT_IN.join(', ')}`);
  }
  return { is };
}

function prioritizersOf({ prioritizerPolicy }: Placement['spec']): Weighted[] {
  const { mode, configurations = [] } = prioritizerPolicy ?? {};
  if (mode && mode !== 'Additive' && mode !== 'Exact') {
    throw new InvalidField('spec.prioritizerPolicy.mode', `${JSON.stringify(mode)} is not Additive or Exact`);
  }
  const implied = mode === 'Exact' ? [] : (['Balance', 'Steady'] as const);
  const byName = new Map<string, Weighted>(implied.map((is) => [is, { name: is, prioritizer: { is }, weight: 1 }]));
  for (const [i, { scoreCoordinate, weight = 1 }] of configurations.entries()) {
    const prioritizer = prioritizerAt(scoreCoordinate, `spec.prioritizerPolicy.configurations[${i}].scoreCoordinate`);
    const name =
      prioritizer.is === 'AddOn' ? `AddOn/${prioritizer.resourceName}/${prioritizer.scoreName}` : prioritizer.is;
    byName.set(name, { name, prioritizer, weight });
  }
  return [...byName.values()].filter(({ weight }) => weight !== 0);
}

/** Throws `InvalidField` for a spec that cannot mean anything. */
export function compilePolicy({ metadata, spec }: Placement, scoreOf: ScoreLookup): Policy {
  if (!isLabelValue(metadata.name)) {
    throw new InvalidField('metadata.name', 'it labels the decisions, so it may have 63 characters at most');
  }
  if ((spec.numberOfClusters ?? 0) < 0) throw new InvalidField('spec.numberOfClusters', 'it must not be negative');
  spec.tolerations?.forEach((toleration, i) => checkToleration(toleration, `spec.tolerations[${i}]`));
  const written = spec.predicates?.flatMap((each) => each.requiredClusterSelector?.celSelector?.celExpressions ?? []);
  if (written && written.length > MOST_EXPRESSIONS) {
    throw new InvalidField('spec.predicates', `they may have ${MOST_EXPRESSIONS} CEL expressions at most`);
  }

  const predicates = (spec.predicates ?? []).map(({ requiredClusterSelector: selector }, i) => {
    const field = `spec.predicates[${i}].requiredClusterSelector`;
    const sources = selector?.celSelector?.celExpressions ?? [];
    const expressions = sources.map(
      (source, j) => new Expression(source, `${field}.celSelector.celExpressions[${j}]`, scoreOf),
    );
    return { expressions, test: compileTest(selector, field, expressions) };
  });

  const grouping = 'spec.decisionStrategy.groupStrategy';
  const { decisionGroups = [], clustersPerDecisionGroup = '100%' } = spec.decisionStrategy?.groupStrategy ?? {};
  const groupSize = parseShare(clustersPerDecisionGroup, `${grouping}.clustersPerDecisionGroup`);
  return {
    clusterSets: spec.clusterSets ?? [],
    count: spec.numberOfClusters,
    predicates: predicates.map(({ test }) => test),
    expressions: predicates.flatMap(({ expressions }) => expressions),
    tolerations: spec.tolerations ?? [],
    prioritizers: prioritizersOf(spec),
    groups: decisionGroups.map(({ groupName, groupClusterSelector }, i) => ({
      name: groupName,
      test: compileTest(groupClusterSelector, `${grouping}.decisionGroups[${i}].groupClusterSelector`),
    })),
    groupSize: (total) => groupSize(total) || total,
    byScore: spec.sortBy === 'Score',
    scoreRateLimitMs: parseDuration(spec.scoreRateLimit ?? '1m', 'spec.scoreRateLimit'),
  };
}
