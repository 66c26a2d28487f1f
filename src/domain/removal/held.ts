import { conditionOf } from '../../resources/conditions.js';
import { HELD_REMOVAL, KEEP_ON_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { isPaused, retentionOf } from '../addon/spec.js';
import { isRemovalHeld } from '../install/state.js';
import { REMOVING } from '../install/status.js';
import { heldRevisionOf } from './candidates.js';
import { deletesData } from './data.js';
import { holdCauseOf, isHoldOn, subjectOf, TOO_MANY } from './guard.js';
import type { HeldRemoval } from './held-removal.js';

export function whyHeld(addon: Addon): string {
  const cause = holdCauseOf(addon);
  if (cause === 'revision') return 'a revision would move an install away from its data, or prune most of it';
  if (cause === 'unsafe-deselection') {
    return 'their Placement is missing or empty, or nothing has selected them since a restore';
  }
  return isDeleting(addon) ? 'the add-on was deleted' : TOO_MANY;
}

function remedyFor(addon: Addon): string {
  return isDeleting(addon)
    ? `A deletion cannot be taken back. To keep its objects, annotate the add-on with ${KEEP_ON_REMOVAL}=true first`
    : 'If that was a mistake, fix it, and the hold lifts by itself';
}

export function heldRemovalOf(
  addon: Addon,
  installs: readonly Install[],
  records: readonly ManagedCluster[] = [],
): HeldRemoval | undefined {
  const id = annotationOf(addon, HELD_REMOVAL);
  if (id === undefined) return undefined;
  const held = installs.filter(isRemovalHeld);
  const named = new Map(records.map((cluster) => [cluster.metadata.name, cluster]));
  const revisions = installs.flatMap((install) => {
    const name = install.metadata.namespace ?? '';
    return conditionOf(install, REMOVING) ? [] : (heldRevisionOf({ name, install, cluster: named.get(name) }) ?? []);
  });
  const subjects = [
    ...held.map((install) => subjectOf(install, retentionOf(addon, install))),
    ...revisions.map(({ subject }) => subject),
  ];
  const clusters = held.map((install) => ({
    name: install.metadata.namespace ?? '',
    keepsObjects: retentionOf(addon, install) === 'everything',
  }));
  return {
    addon: addon.metadata.name,
    id,
    why: whyHeld(addon),
    remedy: remedyFor(addon),
    clusters: clusters.sort((a, b) => (a.name < b.name ? -1 : 1)),
    revisions: revisions.map(({ cluster, why }) => ({ cluster, why })).sort((a, b) => (a.cluster < b.cluster ? -1 : 1)),
    deletesData: deletesData(addon),
    exact: isHoldOn(id, subjects),
    installs: installs.length,
    paused: isPaused(addon),
  };
}
