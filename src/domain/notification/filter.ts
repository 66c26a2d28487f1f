import { keyOf } from '../../resources/meta.js';
import { NOTIFIER_REASONS, NOTIFIER_TYPES, type NotifierReason, type NotifierSpec } from '../../resources/notifier.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { PlacementDecision } from '../../resources/ocm/placement.js';
import { compileSelector, InvalidField, requirementsIn } from '../../resources/selectors.js';
import { followsPlacements, placementsOf } from '../addon/spec.js';
import { clustersIn, placementKeyOf } from '../placement/decisions.js';
import type { Occurrence } from './occurrence.js';

export interface FilterContext {
  /** It may give one that has just been deleted. */
  readonly addonNamed: (name: string) => Addon | undefined;
  readonly addons: () => readonly Addon[];
  readonly decisions: () => readonly PlacementDecision[];
}

/** Someone else's copy of the CRD may let any text through. */
export function chosen<T extends string>(text: string, choices: readonly T[], field: string): T {
  const choice = choices.find((each) => each === text);
  if (choice) return choice;
  throw new InvalidField(field, `${JSON.stringify(text.slice(0, 64))} is not one of ${choices.join(', ')}`);
}

/** The name by which the Notifier asks for the occurrence, if it does. */
export function reasonFor({ reasons: asked = [] }: NotifierSpec, { reasons }: Occurrence): NotifierReason | undefined {
  return reasons.find((reason) => asked.length === 0 || asked.includes(reason));
}

/** An add-on without Placements may be on any cluster. */
function isOnAnyOf(addons: readonly Addon[], { decisions }: FilterContext): (cluster: string) => boolean {
  if (!addons.every(followsPlacements)) return () => true;
  const placements = new Set<string | undefined>(addons.flatMap(placementsOf).map(keyOf));
  const clusters = new Set(
    decisions().flatMap((each) => (placements.has(placementKeyOf(each)) ? clustersIn(each) : [])),
  );
  return (cluster) => clusters.has(cluster);
}

/** Which occurrences the Notifier wants, as the hub is now. Throws `InvalidField`. */
export function compileFilter(spec: NotifierSpec, context: FilterContext): (occurrence: Occurrence) => boolean {
  chosen(spec.type, NOTIFIER_TYPES, 'spec.type');
  spec.reasons?.forEach((reason, at) => chosen(reason, NOTIFIER_REASONS, `spec.reasons[${at}]`));
  const matches = compileSelector(spec.addonSelector, 'spec.addonSelector');
  const isSelected = ({ metadata }: Addon): boolean => matches(metadata.labels);
  let hasSelectedAddon: ((cluster: string) => boolean) | undefined;
  return (occurrence) => {
    if (!reasonFor(spec, occurrence)) return false;
    if (requirementsIn(spec.addonSelector) === 0) return true;
    if (occurrence.addon === undefined) {
      hasSelectedAddon ??= isOnAnyOf(context.addons().filter(isSelected), context);
      return hasSelectedAddon(occurrence.cluster ?? '');
    }
    // Kept data outlasts its add-on, and a message too many is better than none.
    const addon = context.addonNamed(occurrence.addon);
    return !addon || isSelected(addon);
  };
}
