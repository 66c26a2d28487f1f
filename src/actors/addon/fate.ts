import { isTrue } from '../../resources/conditions.js';
import { isCleared, isForgotten, isPushed, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { controllerOf, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { isSelectable } from '../placement/sets.js';
import { REMOVING } from './install-status.js';
import { isHosted } from './progress.js';
import { predates, selectionNoteOf } from './selection-note.js';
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
  /** The cluster's name, and the install's namespace. */
  readonly name: string;
  readonly cluster: ManagedCluster | undefined;
  readonly install: Install | undefined;
}

export function isOwnedBy(install: Install, addon: Addon): boolean {
  return controllerOf(install)?.uid === addon.metadata.uid;
}

function fateOfAbsent({ addon, selection, name, cluster }: Situation): Fate {
  const isWanted = isManaged(addon) && !isDeleting(addon) && selection.selects(name);
  return isWanted && cluster && isSelectable(cluster) && !isForgotten(cluster) ? 'create' : 'ignore';
}

/** Only a deletion that someone meant as an uninstall leads to one. Every doubt ends in `release`. */
function fateOfDeleted({ addon, selection, name, cluster }: Situation, install: Install): Fate {
  if (!hasFinalizer(install, WITHDRAW_FINALIZER)) return 'ignore';
  if (!cluster || !isPushed(cluster) || isForgotten(cluster) || isDeleting(cluster)) return 'release';
  if (keepsOnRemoval(addon) || keepsOnRemoval(install)) return 'release';
  // It would be put back at once, so withdrawing would only cause an outage.
  if (!isDeleting(addon) && selection.selects(name)) return 'release';
  // The garbage collector deletes a restored install whose owner has a new uid.
  const note = selectionNoteOf(install);
  if (!isOwnedBy(install, addon) || !note || predates(note, addon, cluster)) return 'release';
  if (isCleared(install)) return 'withdraw';
  return isDeleting(addon) || selection.isSettled ? 'unwanted' : 'ignore';
}

function fateOfLive({ addon, selection, name, cluster }: Situation, install: Install): Fate {
  if (cluster && isForgotten(cluster)) return 'discard';
  if (isDeleting(addon)) return 'unwanted';
  if (isHosted(install) && usesTemplates(addon)) return 'hosted';
  if (!followsPlacements(addon) || selection.selects(name)) return 'keep';
  if (selection.isSettled) return 'unwanted';
  // Nothing is known, as after every restart, so it stays as it was. The guard clears nothing meanwhile.
  return isTrue(install, REMOVING) && !isCleared(install) ? 'unwanted' : 'keep';
}

/** What should become of an add-on's install on one cluster. */
export function fateOf(situation: Situation): Fate {
  const { addon, install } = situation;
  if (!install) return fateOfAbsent(situation);
  // With `--cascade=orphan` the collector first disowns the installs, and then takes its finalizer off the add-on.
  const isOrphaned = isDeleting(addon) && (hasFinalizer(addon, 'orphan') || !isOwnedBy(install, addon));
  if (!isManaged(addon) || isOrphaned) return hasFinalizer(install, WITHDRAW_FINALIZER) ? 'release' : 'ignore';
  return isDeleting(install) ? fateOfDeleted(situation, install) : fateOfLive(situation, install);
}

/** Why an install's being unselected cannot be taken at face value, if it cannot. */
export function doubtAbout({ addon, selection, name, cluster }: Situation, install: Install): string | undefined {
  if (isDeleting(addon) || isDeleting(install)) return undefined;
  const note = selectionNoteOf(install);
  // If no Placement is known to have selected it, any missing one may be meant to.
  const [lost] = note?.placements.length ? selection.claimsOn(name, install) : selection.missing;
  if (lost !== undefined) return `the Placement ${lost} is missing`;
  return note && predates(note, addon, cluster)
    ? 'nothing has selected them since the add-on or their ManagedClusters were restored or made again'
    : undefined;
}
