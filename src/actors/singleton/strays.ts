import { ignoring, type KubeApi } from '../../kube/api.js';
import type { Hub } from '../../kube/hub.js';
import { hasInstall, IDENTITY_KINDS, listIdentities } from '../../registration/lookups.js';
import { type AddonAgent, AGENT_ADDON_LABEL, AGENT_CLUSTER_LABEL } from '../../registration/subjects.js';
import { type KindName, metadataOf } from '../../resources/kind.js';
import { controllerOf, keyOf, type Ref, type Stored } from '../../resources/meta.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import type { Revisions } from '../../sources/revisions.js';

/** A restore brings objects back in any order, so a young one may only be ahead of its add-on. */
export const STRAY_AGE_MS = 10 * 60_000;

type HubView = Pick<Hub, 'addonApi'> & Record<'addons' | 'clusters', { get(name: string): unknown }>;

/** The cache may be behind, so the hub confirms it. */
export async function isAddonGone(api: KubeApi, hub: HubView, name: string): Promise<boolean> {
  return !hub.addons.get(name) && !(await api.get(metadataOf(hub.addonApi.addons), { name }));
}

function agentOf({ metadata: { labels } }: Stored): AddonAgent {
  return { addon: labels?.[AGENT_ADDON_LABEL] ?? '', cluster: labels?.[AGENT_CLUSTER_LABEL] ?? '' };
}

/** One that a missing add-on still owns does not wait, as it would not for the garbage collector. */
function isDue(hub: HubView, object: Stored, now: number): boolean {
  if (controllerOf(object) && !hub.addons.get(agentOf(object).addon)) return true;
  return now - Date.parse(object.metadata.creationTimestamp ?? '') >= STRAY_AGE_MS;
}

/** While the add-on and the cluster exist an actor is in charge, and an orphaned install still has a running add-on agent. */
async function isStray(api: KubeApi, hub: HubView, { addon, cluster }: AddonAgent): Promise<boolean> {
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

/**
 * Deletes the revisions of add-ons that have been gone for a while. A restore brings Secrets back before add-ons, and
 * an add-on's undo history cannot be made again.
 */
export class StrayRevisions {
  /** Lost in a move, after which the wait starts again. */
  #goneSince = new Map<string, number>();

  constructor(
    private readonly api: KubeApi,
    private readonly hub: HubView,
    private readonly revisions: Revisions,
  ) {}

  /** Resolves with the add-ons whose revisions it deleted. */
  async sweep(now: number): Promise<string[]> {
    const goneSince = new Map<string, number>();
    const dropped: string[] = [];
    for (const addon of await this.revisions.owners()) {
      if (!(await this.#isGone(addon))) continue;
      const since = this.#goneSince.get(addon) ?? now;
      if (now - since < STRAY_AGE_MS) goneSince.set(addon, since);
      else {
        await this.revisions.prune(this.api, addon, () => new Set(), 0);
        dropped.push(addon);
      }
    }
    this.#goneSince = goneSince;
    return dropped;
  }

  /** An orphaned install still names its revision, and needs it when the add-on is applied again. */
  async #isGone(name: string): Promise<boolean> {
    const { api, hub } = this;
    if (!(await isAddonGone(api, hub, name))) return false;
    const query = { fieldSelector: `metadata.name=${name}` };
    return !(await api.list(metadataOf(hub.addonApi.installs), query).catch(ignoring(404)))?.length;
  }
}
