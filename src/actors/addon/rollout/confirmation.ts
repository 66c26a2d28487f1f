import { type PlacementView, Selection, viewOf } from '../../../domain/addon/selection.js';
import { readDecisions } from '../../../domain/placement/decisions.js';
import type { KubeApi } from '../../../kube/api.js';
import { isSame } from '../../../resources/compare.js';
import { Crds } from '../../../resources/core.js';
import { type KindName, resourceNameOf } from '../../../resources/kind.js';
import { isDeleting, refOf } from '../../../resources/meta.js';
import type { Addon } from '../../../resources/ocm/addon.js';
import { ClusterSetBindings, ClusterSets, ManagedClusters } from '../../../resources/ocm/cluster.js';
import { PLACEMENT_LABEL, PlacementDecisions, Placements } from '../../../resources/ocm/placement.js';
import { TryAgain } from '../../../system/errors.js';
import type { AddonContext } from '../context.js';

// Mail and caches can be behind, so what a removal rests on is read again from the hub itself.

const SELECTING_KINDS = [ManagedClusters, ClusterSets, ClusterSetBindings, Placements, PlacementDecisions];

/** The name of one of these kinds' CRDs that is being deleted or is gone, if any is. */
export async function vanishingCrd(api: KubeApi, kinds: readonly KindName[]): Promise<string | undefined> {
  const names = kinds.map(resourceNameOf);
  const crds = await Promise.all(names.map((name) => api.get(Crds, { name })));
  return names.find((_, i) => !crds[i] || isDeleting(crds[i]));
}

async function readView(api: KubeApi, key: string): Promise<PlacementView> {
  const { namespace, name } = refOf(key);
  const placement = await api.get(Placements, { namespace, name });
  if (!placement) return { is: 'missing' };
  const decisions = await api.list(PlacementDecisions, { namespace, labelSelector: `${PLACEMENT_LABEL}=${name}` });
  return viewOf(placement, readDecisions(placement, decisions));
}

/** Throws unless the hub agrees that the add-on is as it was seen, and is not wanted on these clusters. */
export async function confirmUnwanted(
  { api, hub }: AddonContext,
  addon: Addon,
  selection: Selection,
  clusters: readonly string[],
): Promise<void> {
  const essence = (object: Addon | undefined): unknown => ({ ...object?.metadata, resourceVersion: undefined });
  if (!isSame(essence(await api.get(hub.addonApi.addons, addon.metadata)), essence(addon))) {
    throw new TryAgain('the add-on has changed');
  }
  if (isDeleting(addon) || selection.views.size === 0) return;

  const views = new Map<string, PlacementView>();
  for (const key of selection.views.keys()) views.set(key, await readView(api, key));
  const fresh = new Selection(addon, (key) => views.get(key) ?? { is: 'pending' });
  if (!fresh.isSettled || !isSame(fresh.missing, selection.missing) || clusters.some((name) => fresh.selects(name))) {
    throw new TryAgain('the decisions have changed');
  }

  // A CRD takes its objects with it, which empties the decisions although nobody has deselected anything.
  const crd = await vanishingCrd(api, SELECTING_KINDS);
  if (crd !== undefined) throw new Error(`nothing is removed while the CRD ${crd} is missing or being deleted`);
}
