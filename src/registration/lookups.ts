import { ignoring, type KubeApi } from '../kube/api.js';
import { RoleBindings, Roles, ServiceAccounts } from '../resources/access.js';
import { type Kind, metadataOf } from '../resources/kind.js';
import { FIELD_MANAGER, MANAGED_BY } from '../resources/marks.js';
import type { Stored } from '../resources/meta.js';
import type { AddonApi } from '../resources/ocm/addon-api.js';
import { isLabelValue } from '../resources/selectors.js';
import { type AddonAgent, AGENT_ADDON_LABEL, AGENT_CLUSTER_LABEL } from './subjects.js';

// Uncached reads of the hub objects of add-on agents. None of them starts a watch.

export const IDENTITY_KINDS: readonly Kind[] = [RoleBindings, Roles, ServiceAccounts].map(metadataOf);

/** The objects of one kind that Troupe made for the agents of one add-on, or of all. */
export async function listIdentities(api: KubeApi, kind: Kind, addon?: string): Promise<Stored[]> {
  const ofAddon = addon === undefined ? AGENT_ADDON_LABEL : `${AGENT_ADDON_LABEL}=${addon}`;
  const labelSelector = `${MANAGED_BY}=${FIELD_MANAGER},${ofAddon},${AGENT_CLUSTER_LABEL}`;
  // A deployment that issues no credentials has no right to these kinds.
  return (await api.list(kind, { labelSelector }).catch(ignoring(403))) ?? [];
}

export async function hasIdentities(api: KubeApi, addon: string): Promise<boolean> {
  // Nothing can be labelled with a name that is too long, and asking for it would be an error.
  if (!isLabelValue(addon)) return false;
  for (const kind of IDENTITY_KINDS) if ((await listIdentities(api, kind, addon)).length > 0) return true;
  return false;
}

export async function hasInstall(
  api: KubeApi,
  { installs }: AddonApi,
  { addon, cluster }: AddonAgent,
): Promise<boolean> {
  return (await api.get(metadataOf(installs), { namespace: cluster, name: addon })) !== undefined;
}
