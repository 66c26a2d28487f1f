import type { ClusterSelector, Placement } from '../../resources/ocm/placement.js';
import { InvalidField, requirementsIn } from '../../resources/selectors.js';

const requirementsOf = (selector: ClusterSelector | undefined): number =>
  requirementsIn(selector?.labelSelector) + requirementsIn(selector?.claimSelector);

const sum = (counts: readonly number[]): number => counts.reduce((a, b) => a + b, 0);

/** Throws `InvalidField` if a spec has too many of the items that are evaluated against every cluster. */
export function checkSize({ predicates = [], tolerations = [], ...spec }: Placement['spec']): void {
  const groups = spec.decisionStrategy?.groupStrategy?.decisionGroups ?? [];
  const required = predicates.map((each) => each.requiredClusterSelector);
  const expressions = sum(required.map((each) => each?.celSelector?.celExpressions?.length ?? 0));
  const requirements = sum([...required, ...groups.map((each) => each.groupClusterSelector)].map(requirementsOf));
  const prioritizers = spec.prioritizerPolicy?.configurations?.length ?? 0;
  const limits = [
    ['spec.predicates', 'predicates', predicates.length, 100],
    ['spec.predicates', 'CEL expressions', expressions, 64],
    ['spec.decisionStrategy.groupStrategy.decisionGroups', 'groups', groups.length, 100],
    ['spec', 'label and claim requirements', requirements, 500],
    ['spec.tolerations', 'tolerations', tolerations.length, 100],
    ['spec.prioritizerPolicy.configurations', 'prioritizers', prioritizers, 32],
  ] as const;
  for (const [field, what, count, most] of limits) {
    if (count > most) throw new InvalidField(field, `there are ${count} ${what}, and the limit is ${most}`);
  }
}
