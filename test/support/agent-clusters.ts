import * as o from './objects.js';

// Clusters that run OCM's agent, of which the hub sees only what the agent writes.

export const HASHES = 'open-cluster-management.io/config-spec-hash';

export function stated(type, status = 'True', fields = {}) {
  return { type, status, reason: type, message: '', lastTransitionTime: '2020-01-01T00:00:00Z', ...fields };
}

export const work = (addon, cluster, fields) =>
  o.manifest('work.open-cluster-management.io/v1', 'ManifestWork', `${cluster}/addon-${addon}-deploy-0`, fields);

export const decision = (placement, fields) =>
  o.manifest(`${o.CLUSTER}/v1beta1`, 'PlacementDecision', `default/${placement}-decision-1`, fields);

export async function join(hub, group, names) {
  for (const name of names) await hub.put(o.namespace(name), o.managedCluster(name, { labels: { group } }));
  await hub.put(o.placement(group, o.selecting({ group })));
}

export const versionIn = (live) => live?.spec.workload.manifests[0].data.version;

/** Waits for the cluster's work to hold this version of a marker, and answers as the agent would. */
export async function applyAsAgent(hub, addon, cluster, version) {
  const live = await hub.expect(work(addon, cluster), `has version ${version}`, (each) => versionIn(each) === version);
  const conditions = ['Applied', 'Available'].map((type) =>
    stated(type, 'True', { observedGeneration: live.metadata.generation }),
  );
  return hub.patch(live, { status: { conditions } }, '/status');
}
