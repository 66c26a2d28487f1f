import { deliveryModeOf } from '../../domain/delivery-mode.js';
import type { Hub } from '../../kube/hub.js';
import { conditionOf } from '../../resources/conditions.js';
import { CLUSTER_AVAILABLE } from '../../resources/ocm/cluster.js';
import type { Gauge } from '../../system/actor.js';

/** Read from the cache that every replica has, because a cluster with OCM's agent has no actor. */
export function clusterGauge({ clusters }: Hub): Gauge {
  return {
    name: 'troupe_clusters',
    help: 'ManagedClusters on the hub. Every replica reports all of them.',
    labels: ['delivery', 'state'],
    read() {
      const none = { available: 0, unavailable: 0, unknown: 0 };
      const counts = { push: { ...none }, agent: { ...none } };
      for (const cluster of clusters.values()) {
        const { status } = conditionOf(cluster, CLUSTER_AVAILABLE) ?? {};
        const state = status === 'True' ? 'available' : status === 'False' ? 'unavailable' : 'unknown';
        counts[deliveryModeOf(cluster).name][state]++;
      }
      return Object.entries(counts).flatMap(([delivery, states]) =>
        Object.entries(states).map(([state, count]) => [{ delivery, state }, count] as const),
      );
    },
  };
}
