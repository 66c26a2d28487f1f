import type { KubeApi } from '../../kube/api.js';
import type { Hub } from '../../kube/hub.js';
import { hasInstall, IDENTITY_KINDS, listIdentities } from '../../registration/lookups.js';
import { type Agent, AGENT_ADDON_LABEL, AGENT_CLUSTER_LABEL } from '../../registration/subjects.js';
import { type KindName, metadataOf } from '../../resources/kind.js';
import { controllerOf, keyOf, type Ref, type Stored } from '../../resources/meta.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';

/** A restore brings objects back in any order, so a young one may only be ahead of its add-on. */
export const STRAY_AGE_MS = 10 * 60_000;

export type HubView = Pick<Hub, 'addonApi'> & Record<'addons' | 'clusters', { get(name: string): unknown }>;

/** The cache may be behind, so the hub confirms it. */
export async function isAddonGone(api: KubeApi, hub: HubView, name: string): Promise<boolean> {
  return !hub.addons.get(name) && !(await api.get(metadataOf(hub.addonApi.addons), { name }));
}

function agentOf({ metadata: { labels } }: Stored): Agent {
  return { addon: labels?.[AGENT_ADDON_LABEL] ?? '', cluster: labels?.[AGENT_CLUSTER_LABEL] ?? '' };
}

/** One that a missing add-on still owns does not wait, as it would not for the garbage collector. */
function isDue(hub: HubView, object: Stored, now: number): boolean {
  if (controllerOf(object) && !hub.addons.get(agentOf(object).addon)) return true;
  return now - Date.parse(object.metadata.creationTimestamp ?? '') >= STRAY_AGE_MS;
}

/** While the add-on and the cluster exist an actor is in charge, and an orphaned install still has a running add-on agent. */
async function isStray(api: KubeApi, hub: HubView, { addon, cluster }: Agent): Promise<boolean> {
  if (!addon || !cluster || (hub.addons.get(addon) && hub.clusters.get(cluster))) return false;
  const exists = async (kind: KindName, ref: Ref): Promise<boolean> => Boolean(await api.get(metadataOf(kind), ref));
  if (await hasInstall(api, hub.addonApi, { addon, cluster })) return false;
  return !(await exists(hub.addonApi.addons, { name: addon })) || !(await exists(ManagedClusters, { name: cluster }));
}

/** Deletes the bindings, roles and accounts that Troupe made for add-on agents whose add-on or cluster is gone. */
export async function dropStrayIdentities(api: KubeApi, hub: HubView, now: number): Promise<string[]> {
  const dropped: string[] = [];
  for (const kind of IDENTITY_KINDS) {
    for (const object of await listIdentities(api, kind)) {
      if (!isDue(hub, object, now) || !(await isStray(api, hub, agentOf(object)))) continue;
      await api.remove(kind, object);
      dropped.push(`${kind.kind} ${keyOf(object.metadata)}`);
    }
  }
  return dropped;
}
