import { placementsOf } from '../domain/addon/spec.js';
import type { HeldRemoval } from '../domain/removal/held-removal.js';
import { isRevisionHeld } from '../domain/removal/held-revision.js';
import { heldRemovalOf } from '../domain/removal/held.js';
import { ignoring, type KubeApi } from '../kube/api.js';
import { HELD_REMOVAL } from '../resources/marks.js';
import { annotationOf, isDeleting, keyOf } from '../resources/meta.js';
import { type Addon, Installs } from '../resources/ocm/addon.js';
import { ManagedClusters } from '../resources/ocm/cluster.js';
import { Placements } from '../resources/ocm/placement.js';
import { readAddon, servedKind } from './addon-controls.js';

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
