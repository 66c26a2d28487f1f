import { z } from 'zod';
import { conditionOf, isTrue } from '../../resources/conditions.js';
import { annotationOf, isDeleting, keyOf, type Stored } from '../../resources/meta.js';
import {
  GROUP_INDEX_LABEL,
  GROUP_NAME_LABEL,
  MISCONFIGURED,
  type Placement,
  PLACEMENT_LABEL,
  type PlacementDecision,
  SATISFIED,
  SCHEDULING_DISABLED,
} from '../../resources/ocm/placement.js';
import { grouped } from '../../system/grouped.js';

export const byName = (a: Stored, b: Stored): number => (a.metadata.name < b.metadata.name ? -1 : 1);

export function isScheduledElsewhere(placement: Placement): boolean {
  return annotationOf(placement, SCHEDULING_DISABLED) === 'true';
}

/** `NAMESPACE/NAME` of the Placement that a decision belongs to. */
export function placementKeyOf({ metadata }: PlacementDecision): string | undefined {
  const name = metadata.labels?.[PLACEMENT_LABEL];
  return name ? keyOf({ namespace: metadata.namespace, name }) : undefined;
}

export function clustersIn(decision: PlacementDecision | undefined): string[] {
  return decision?.status?.decisions.map(({ clusterName }) => clusterName) ?? [];
}

/** Whether the decisions are the scheduler's full result for the current spec, and not partial or stale. */
function isComplete(placement: Placement, decisions: readonly PlacementDecision[], selected: number): boolean {
  const satisfied = conditionOf(placement, SATISFIED);
  const count = placement.status?.numberOfSelectedClusters;
  if (isDeleting(placement)) return false;
  if (!isScheduledElsewhere(placement)) {
    // OCM's scheduler empties the decisions of a Placement that it cannot read.
    if (isTrue(placement, MISCONFIGURED)) return false;
    if ((satisfied?.observedGeneration ?? Infinity) < (placement.metadata.generation ?? 0)) return false;
    // It also leaves out a count of zero.
    if (satisfied) return (count ?? 0) === selected;
    if (decisions.length === 0 && count === undefined) return false;
  }
  return count === undefined ? decisions.every((decision) => decision.status) : count === selected;
}

/** What a Placement's decisions say, whoever wrote them. */
export function readDecisions(placement: Placement, decisions: readonly PlacementDecision[]): Decisions {
  const indexOf = ({ metadata }: PlacementDecision): number => Number(metadata.labels?.[GROUP_INDEX_LABEL]) || 0;
  const sorted = decisions.toSorted((a, b) => indexOf(a) - indexOf(b) || byName(a, b));
  // A cluster that is in several groups counts in the first.
  const seen = new Set<string>();
  const groups = [...grouped(sorted, indexOf)].map(([index, pages]) => ({
    index,
    name: pages[0]?.metadata.labels?.[GROUP_NAME_LABEL] ?? '',
    clusters: pages.flatMap(clustersIn).filter((cluster) => !seen.has(cluster) && seen.add(cluster)),
  }));
  return {
    is: 'decisions',
    placement: keyOf(placement.metadata),
    uid: placement.metadata.uid,
    complete: isComplete(placement, decisions, seen.size),
    groups,
  };
}

/** What a Placement has decided, as its actor tells the add-ons that name it. */
export const decisionsSchema = z.object({
  is: z.literal('decisions'),
  /** `NAMESPACE/NAME` */
  placement: z.string(),
  uid: z.string(),
  /** Whether a cluster's absence means that it is not selected. */
  complete: z.boolean(),
  groups: z.array(z.object({ index: z.number(), name: z.string(), clusters: z.array(z.string()) })),
});

export type Decisions = z.infer<typeof decisionsSchema>;
