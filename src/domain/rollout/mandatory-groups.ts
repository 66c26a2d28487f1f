import { conditionOf } from '../../resources/conditions.js';
import { examples } from '../../resources/examples.js';
import { type Placement, SATISFIED } from '../../resources/ocm/placement.js';
import { InvalidField } from '../../resources/selectors.js';
import { isScheduledElsewhere } from '../placement/decisions.js';
import { type GroupId, isGroup, type MandatoryGroup } from './strategy.js';

// A group without clusters has no PlacementDecision. One that the decisions lack may therefore be empty, misspelt or
// not decided yet, and a rollout may skip only the first.

/** What is known of a Placement's decision groups. */
export interface GroupFacts {
  readonly placement: Placement | undefined;
  readonly groups: readonly (GroupId & { readonly size: number })[];
  /** False while the decisions may lack some clusters. */
  readonly isWhole: boolean;
}

function declaredIn(placement: Placement | undefined): string[] {
  return placement?.spec.decisionStrategy?.groupStrategy?.decisionGroups?.map(({ groupName }) => groupName) ?? [];
}

/** Another scheduler may make groups that the spec does not declare. */
const followsSpec = (placement: Placement | undefined): placement is Placement =>
  placement !== undefined && !isScheduledElsewhere(placement);

/** The generation that the scheduler last answered, and the groups with clusters that it found. */
export function scheduledGroupsOf(placement: Placement | undefined): { generation?: number; names: string[] } {
  const filled = placement?.status?.decisionGroups?.filter(({ clusterCount }) => clusterCount) ?? [];
  return {
    generation: conditionOf(placement, SATISFIED)?.observedGeneration,
    names: filled.flatMap(({ decisionGroupName }) => decisionGroupName || []),
  };
}

/** An edit to a Placement is seen before the decisions that follow from it, while the old ones still look complete. */
function areCurrent({ placement, groups, isWhole }: GroupFacts): boolean {
  if (!isWhole || !followsSpec(placement)) return isWhole;
  const { generation = Infinity, names } = scheduledGroupsOf(placement);
  const [declared, decided] = [declaredIn(placement), groups.flatMap(({ name }) => name || [])];
  return (
    generation >= (placement.metadata.generation ?? 0) &&
    names.every((name) => decided.includes(name)) &&
    decided.every((name) => declared.includes(name))
  );
}

/** Why a group that the decisions lack is not merely empty, if that is certain. */
function whyUnknown(group: MandatoryGroup, facts: GroupFacts): string | undefined {
  const declared = declaredIn(facts.placement);
  const isDecided = areCurrent(facts) && facts.groups.some(({ size }) => size > 0);
  if (group.by === 'index') {
    const last = Math.max(declared.length - 1, ...facts.groups.map(({ index }) => index));
    return isDecided && group.index > last
      ? `the Placement has no group ${group.index}: its last is ${last}`
      : undefined;
  }
  if (declared.includes(group.name) || !(isDecided || followsSpec(facts.placement))) return undefined;
  const known = [...new Set([...declared, ...facts.groups.flatMap(({ name }) => name || [])])];
  const choice = known.length > 0 ? `it has ${examples(known)}` : 'none of its groups has a name';
  return `the Placement has no group ${JSON.stringify(group.name.slice(0, 64))}: ${choice}`;
}

/**
 * Names a mandatory group that may have clusters which the decisions do not show yet. Throws `InvalidField` for one
 * that the Placement does not have: OCM skips it, and so rolls out with no canary.
 */
export function undecidedGroupOf(mandatory: readonly MandatoryGroup[], facts: GroupFacts): string | undefined {
  const absent = mandatory.filter((group) => !facts.groups.some((decided) => isGroup(group, decided)));
  for (const group of absent) {
    const problem = whyUnknown(group, facts);
    if (problem) throw new InvalidField(group.field, problem);
  }
  const [first] = absent;
  if (!first || areCurrent(facts)) return undefined;
  return first.by === 'name' ? first.name : String(first.index);
}
