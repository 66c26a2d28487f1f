import { isCleared, isForgotten, isPushed, selectionNoteOf, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { controllerOf, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { isSelectable } from '../placement/sets.js';
import { isHosted } from './progress.js';
import type { Selection } from './selection.js';
import { followsPlacements, isManaged, keepsOnRemoval, usesTemplates } from './spec.js';

export type Fate =
  /** There is nothing to do, or it is not ours to do. */
  | 'ignore'
  | 'create'
  | 'keep'
  /** A template add-on in hosted mode, which Troupe cannot render. */
  | 'hosted'
  /** It should go. It is kept until the removal guard has cleared it. */
  | 'unwanted'
  /** Its cluster is being forgotten: delete it, with no hold and no withdrawal. */
  | 'discard'
  /** Cleared and deleted: take its objects off the member. */
  | 'withdraw'
  /** Take the finalizer off, and leave the member as it is. */
  | 'release';

export interface Situation {
  readonly addon: Addon;
  readonly selection: Selection;
  readonly name: string;
  readonly cluster: ManagedCluster | undefined;
  readonly install: Install | undefined;
}

export function isOwnedBy(install: Install, addon: Addon): boolean {
  return controllerOf(install)?.uid === addon.metadata.uid;
}

/** False after a restore, or after someone deleted the ManagedCluster: the labels that selected it may be lost. */
export function remembers(install: Install, cluster: ManagedCluster): boolean {
  return selectionNoteOf(install)?.cluster === cluster.metadata.uid;
}

/** Only a deletion that someone meant as an uninstall leads to one. Every doubt ends in `release`. */
function fateOfDeleted({ addon, selection, name, cluster }: Situation, install: Install): Fate {
  if (!hasFinalizer(install, WITHDRAW_FINALIZER)) return 'ignore';
  if (!cluster || !isPushed(cluster) || isForgotten(cluster) || keepsOnRemoval(addon) || keepsOnRemoval(install))
    return 'release';
  // It would be put back at once, so withdrawing would only cause an outage.
  if (!isDeleting(addon) && selection.selects(name)) return 'release';
  // The garbage collector deletes a restored install whose owner has a new uid.
  if (!isOwnedBy(install, addon) || !remembers(install, cluster)) return 'release';
  if (isCleared(install)) return 'withdraw';
  return isDeleting(addon) || selection.unsettled.length === 0 ? 'unwanted' : 'ignore';
}

/** What should become of an add-on's install on one cluster. */
export function fateOf(situation: Situation): Fate {
  const { addon, selection, name, cluster, install } = situation;
  if (!install) {
    const isWanted = isManaged(addon) && !isDeleting(addon) && selection.selects(name);
    return isWanted && cluster && isSelectable(cluster) && !isForgotten(cluster) ? 'create' : 'ignore';
  }
  // With `--cascade=orphan` the collector first disowns the installs, and then takes its finalizer off the add-on.
  const isOrphaned = isDeleting(addon) && (hasFinalizer(addon, 'orphan') || !isOwnedBy(install, addon));
  if (!isManaged(addon) || isOrphaned) return hasFinalizer(install, WITHDRAW_FINALIZER) ? 'release' : 'ignore';
  if (isDeleting(install)) return fateOfDeleted(situation, install);
  if (cluster && isForgotten(cluster)) return 'discard';
  if (isDeleting(addon)) return 'unwanted';
  if (isHosted(install) && usesTemplates(addon)) return 'hosted';
  return followsPlacements(addon) && !selection.selects(name) && selection.unsettled.length === 0 ? 'unwanted' : 'keep';
}
