// Manifests as users write them.

export const ADDON = 'addon.open-cluster-management.io';
export const CLUSTER = 'cluster.open-cluster-management.io';

/** `labels` and `annotations` go into the metadata, and every other field beside it. */
export function manifest(apiVersion, kind, key, { labels, annotations, ...fields } = {}) {
  const [name, namespace] = key.split('/').reverse();
  return { apiVersion, kind, metadata: { name, namespace, labels, annotations }, ...fields };
}

export const namespace = (name) => manifest('v1', 'Namespace', name);
export const configMap = (key, data, fields) => manifest('v1', 'ConfigMap', key, { data, ...fields });
export const secret = (key, stringData, fields) => manifest('v1', 'Secret', key, { stringData, ...fields });

export function deployment(key, image = 'app:1', spec = {}) {
  const labels = { app: key.split('/').at(-1) };
  const template = { metadata: { labels }, spec: { containers: [{ name: 'app', image }] } };
  return manifest('apps/v1', 'Deployment', key, { spec: { selector: { matchLabels: labels }, template, ...spec } });
}

export const remoteSecret = (name, kubeconfigs, labels) =>
  secret(`troupe-system/${name}`, kubeconfigs, { labels: { 'istio/multiCluster': 'true', ...labels } });

export const managedCluster = (name, fields) =>
  manifest(`${CLUSTER}/v1`, 'ManagedCluster', name, { spec: { hubAcceptsClient: true }, ...fields });

export const binding = (set, into = 'default') =>
  manifest(`${CLUSTER}/v1beta2`, 'ManagedClusterSetBinding', `${into}/${set}`, { spec: { clusterSet: set } });

export const placement = (name, spec, fields) =>
  manifest(`${CLUSTER}/v1beta1`, 'Placement', `default/${name}`, { spec, ...fields });

export const selecting = (matchLabels) => ({
  predicates: [{ requiredClusterSelector: { labelSelector: { matchLabels } } }],
});

export const template = (name, manifests, { agentSpec, ...spec } = {}) =>
  manifest(`${ADDON}/v1alpha1`, 'AddOnTemplate', name, {
    spec: { addonName: name, agentSpec: { workload: { manifests }, ...agentSpec }, ...spec },
  });

export const deploymentConfig = (key, spec) => manifest(`${ADDON}/v1beta1`, 'AddOnDeploymentConfig', key, { spec });

/** An add-on with the template of its own name, on the Placement of its own name unless others are given. */
export function addon(name, { placements = [name], rolloutStrategy, configs = [], annotations } = {}) {
  const strategies = placements.map((each) => ({ name: each, namespace: 'default', rolloutStrategy }));
  const installStrategy = placements.length > 0 ? { type: 'Placements', placements: strategies } : { type: 'Manual' };
  const defaultConfigs = [{ group: ADDON, resource: 'addontemplates', name }, ...configs];
  return manifest(`${ADDON}/v1beta1`, 'ClusterManagementAddOn', name, {
    annotations,
    spec: { defaultConfigs, installStrategy },
  });
}

export const install = (name, cluster, spec = {}) =>
  manifest(`${ADDON}/v1beta1`, 'ManagedClusterAddOn', `${cluster}/${name}`, { spec });

/** A ConfigMap named after the add-on and the cluster, so that cluster names which share a server stay apart. */
export const marker = (name, version = '1') => configMap(`default/${name}-{{CLUSTER_NAME}}`, { version });
export const markerOn = (name, cluster) => configMap(`default/${name}-${cluster}`);
