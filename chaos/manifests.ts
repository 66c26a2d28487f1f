import { type KindName, metadataOf } from '../src/resources/kind.js';
import { REPLICAS } from './rig.js';

const ADDON = 'addon.open-cluster-management.io';
const CLUSTER = 'cluster.open-cluster-management.io';

/** One for each replica, so that every fault hits an AddonActor as well as a third of the clusters. */
export const ADDONS = Array.from({ length: REPLICAS }, (_, i) => `app-${i}`);
export const CLUSTERS = Array.from({ length: 3 * REPLICAS }, (_, i) => `cluster-${i}`);
export const MARKER_LABEL = 'chaos';

/** The clusters share one API server, so each has a ConfigMap of its own there. */
export function templateSpec(addonName: string, version: number): object {
  const name = `${addonName}-{{CLUSTER_NAME}}`;
  const metadata = { name, namespace: 'default', labels: { [MARKER_LABEL]: 'true' } };
  const marker = { apiVersion: 'v1', kind: 'ConfigMap', metadata, data: { version: String(version) } };
  return { addonName, agentSpec: { workload: { manifests: [marker] } } };
}

function addon(name: string): object[] {
  const placement = { name, namespace: 'default' };
  const spec = {
    defaultConfigs: [{ group: ADDON, resource: 'addontemplates', name }],
    installStrategy: { type: 'Placements', placements: [placement] },
  };
  return [
    { apiVersion: `${CLUSTER}/v1beta1`, kind: 'Placement', metadata: placement, spec: {} },
    { apiVersion: `${ADDON}/v1alpha1`, kind: 'AddOnTemplate', metadata: { name }, spec: templateSpec(name, 0) },
    { apiVersion: `${ADDON}/v1beta1`, kind: 'ClusterManagementAddOn', metadata: { name }, spec },
  ];
}

/** What the hub needs for every add-on to be on every cluster, at version 0. */
export function fleetManifests(kubeconfig: string): object {
  const secret = {
    apiVersion: 'v1',
    kind: 'Secret',
    metadata: { name: 'clusters', namespace: 'troupe-system', labels: { 'istio/multiCluster': 'true' } },
    stringData: Object.fromEntries(CLUSTERS.map((name) => [name, kubeconfig])),
  };
  const binding = {
    apiVersion: `${CLUSTER}/v1beta2`,
    kind: 'ManagedClusterSetBinding',
    metadata: { name: 'global', namespace: 'default' },
    spec: { clusterSet: 'global' },
  };
  return { apiVersion: 'v1', kind: 'List', items: [secret, binding, ...ADDONS.flatMap(addon)] };
}

const served = (group: string, version: string, kind: string, namespaced: boolean): KindName => ({
  ...{ group, version, kind, namespaced },
  plural: `${kind.toLowerCase()}s`,
});

export const Templates = metadataOf(served(ADDON, 'v1alpha1', 'AddOnTemplate', false));
export const Installs = metadataOf(served(ADDON, 'v1beta1', 'ManagedClusterAddOn', true));
export const Clusters = metadataOf(served(CLUSTER, 'v1', 'ManagedCluster', false));
