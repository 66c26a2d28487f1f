import type { Changes } from '../../resources/api.js';
import { controllerReference, type KindName, ownersWith } from '../../resources/kind.js';
import { CLEARED, isPushed, SELECTED_BY, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { hasFinalizer, isDeleting, mapChanges, type Stored } from '../../resources/meta.js';
import { ADDON_GROUP } from '../../resources/ocm/addon.js';
import type { Situation } from './fate.js';
import type { SelectionNote } from './selection-note.js';
import { followsPlacements } from './spec.js';

/** In v1beta1 this annotation stands for a field of the install's own spec. */
const INSTALL_NAMESPACE = `${ADDON_GROUP}/v1alpha1-install-namespace`;

function addonAnnotations(object: Stored | undefined): [string, string][] {
  return Object.entries(object?.metadata.annotations ?? {}).filter(([key]) => key.startsWith(ADDON_GROUP));
}

export function noteFor({ addon, selection, name, install }: Situation, cluster: Stored): string {
  const note: SelectionNote = {
    version: 1,
    placements: selection.claimsOn(name, install),
    cluster: cluster.metadata.uid,
    addon: addon.metadata.uid,
  };
  return JSON.stringify(note);
}

function wantedAnnotations(situation: Situation): Record<string, string | null> {
  const { addon, selection, name, cluster, install } = situation;
  if (!cluster || isDeleting(addon)) return {};
  if (!followsPlacements(addon)) return { [SELECTED_BY]: noteFor(situation, cluster), [CLEARED]: null };
  const stale = addonAnnotations(install)
    .filter(([key]) => key !== INSTALL_NAMESPACE)
    .map(([key]): [string, null] => [key, null]);
  const copied = Object.fromEntries<string | null>([...stale, ...addonAnnotations(cluster)]);
  return selection.selects(name) ? { ...copied, [SELECTED_BY]: noteFor(situation, cluster), [CLEARED]: null } : copied;
}

/** What a kept or new install's metadata lacks: its owner, its finalizer, its note and its cluster's annotations. */
export function metadataChanges(situation: Situation, addonKind: KindName): Changes['metadata'] {
  const { addon, cluster, install } = situation;
  const owner = controllerReference(addonKind, addon);
  const needsFinalizer =
    cluster !== undefined && isPushed(cluster) && !(install && hasFinalizer(install, WITHDRAW_FINALIZER));
  const changes = {
    annotations: mapChanges(install?.metadata.annotations, wantedAnnotations(situation)),
    ownerReferences: install ? ownersWith(install, owner) : [owner],
    finalizers: needsFinalizer ? [...(install?.metadata.finalizers ?? []), WITHDRAW_FINALIZER] : undefined,
  };
  return Object.values(changes).some(Boolean) ? changes : undefined;
}
