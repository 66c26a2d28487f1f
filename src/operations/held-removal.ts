import { isPaused, placementsOf, retentionOf } from '../domain/addon/spec.js';
import { isRemovalHeld } from '../domain/install/state.js';
import { REMOVING } from '../domain/install/status.js';
import { heldRevisionOf } from '../domain/removal/candidates.js';
import { deletesData } from '../domain/removal/data.js';
import { holdCauseOf, isHoldOn, subjectOf, TOO_MANY } from '../domain/removal/guard.js';
import { isRevisionHeld } from '../domain/removal/held-revision.js';
import { ignoring, type KubeApi } from '../kube/api.js';
import { conditionOf } from '../resources/conditions.js';
import { HELD_REMOVAL, KEEP_ON_REMOVAL } from '../resources/marks.js';
import { annotationOf, isDeleting, keyOf } from '../resources/meta.js';
import { type Addon, type Install, Installs } from '../resources/ocm/addon.js';
import { type ManagedCluster, ManagedClusters } from '../resources/ocm/cluster.js';
import { Placements } from '../resources/ocm/placement.js';
import { readAddon, servedKind } from './addon-controls.js';
import type { HeldRemoval } from './addon-preconditions.js';

function whyHeld(addon: Addon): string {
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

/** A mistyped selector is the likeliest cause of a hold, and its id does not say so. */
async function emptyPlacementOf(api: KubeApi, addon: Addon): Promise<string | undefined> {
  for (const ref of placementsOf(addon)) {
    const placement = await api.get(Placements, ref).catch(ignoring(403));
    if (placement?.status && !placement.status.numberOfSelectedClusters) return keyOf(ref);
  }
  return undefined;
}

/** What approving the add-on's held removal would take, if one is held. It needs `list` on installs too. */
export async function readHeldRemoval(api: KubeApi, name: string): Promise<HeldRemoval | undefined> {
  const addon = await readAddon(api, name);
  if (annotationOf(addon, HELD_REMOVAL) === undefined) return undefined;
  const installs = await api.list(await servedKind(api, Installs), { fieldSelector: `metadata.name=${name}` });
  const held = heldRemovalOf(addon, installs, installs.some(isRevisionHeld) ? await api.list(ManagedClusters) : []);
  const empty = held?.clusters.length && !isDeleting(addon) ? await emptyPlacementOf(api, addon) : undefined;
  return held && empty ? { ...held, why: `${held.why}. The Placement ${empty} selects no cluster` } : held;
}
