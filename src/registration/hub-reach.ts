import type { HubAddress, KubeApi } from '../kube/api.js';
import { Namespaces } from '../resources/core.js';
import { isLoopback } from '../resources/hosts.js';

/** The cluster on which an add-on agent runs. */
export interface AgentCluster {
  /** The uid of its `kube-system` namespace. */
  readonly id: string | undefined;
  /** Where Troupe reaches it. */
  readonly server: string | undefined;
}

const REMEDY =
  "set --hub-url (flags.hub-url in the Helm chart) to an address of the hub that this cluster's pods reach";

const isOnLoopback = (server: string): boolean => isLoopback(URL.parse(server)?.hostname ?? '');

async function isHub(hub: KubeApi, { id }: AgentCluster): Promise<boolean> {
  // The clusters controller may list namespaces, but not get one.
  const [system] = await hub.list(Namespaces, { fieldSelector: 'metadata.name=kube-system' });
  return id !== undefined && system?.metadata.uid === id;
}

/** Why an add-on agent on that cluster cannot reach the hub at this address, if that can be told without trying. */
export async function whyUnreachable(
  hub: KubeApi,
  { server, origin }: HubAddress,
  cluster: AgentCluster,
): Promise<string | undefined> {
  if (origin === 'flag') return undefined;
  if (origin === 'in-cluster' && !(await isHub(hub, cluster))) {
    return `Troupe knows only the hub's in-cluster address ${server}: ${REMEDY}`;
  }
  // A member that is on loopback too may be a program on the same machine, whose agents are as well.
  if (isOnLoopback(server) && cluster.server !== undefined && !isOnLoopback(cluster.server)) {
    return `Troupe knows only the hub's loopback address ${server}: ${REMEDY}`;
  }
  return undefined;
}
