import { deliveryModeOf } from '../../domain/delivery-mode.js';
import type { Stored } from '../../resources/meta.js';
import type { ActorKind } from '../../system/actor.js';
import { systemClock } from '../../system/clock.js';
import { type Pace, Pacer } from '../../system/pacer.js';
import { yielding } from '../../system/yielding.js';
import { RunningActors } from '../running.js';
import { ClusterActor, type ClusterOptions, LOCAL_CLUSTER } from './actor.js';
import { clusterGauge } from './gauges.js';
import { clusterMail, type Order } from './messages.js';

/** Keeps a rollout to thousands of clusters from starving the heartbeat, or filling the queue to the hub. */
const DELIVERIES: Pace = { width: 64, longestHoldMs: 1000 };
/** Beyond this rate a replica probes each cluster less often. A broken connection is still probed at once. */
const PROBES_PER_SECOND = 10;

function probeIntervalAmong(clusters: number, leastMs: number): number {
  return Math.max(leastMs, (clusters * 1000) / PROBES_PER_SECOND);
}

/** A ClusterActor for each cluster that a Secret names, until its ManagedCluster is gone. */
export function clusterActors(given: Omit<ClusterOptions, 'restMs' | 'pacer'>): ActorKind<Order> {
  const options = {
    ...given,
    pacer: new Pacer(DELIVERIES, yielding(systemClock)),
    restMs: () => probeIntervalAmong(running.size, given.probeIntervalMs),
  };
  const { sources } = options;
  const { clusters, signal } = options.hub;
  options.hub.watch('namespaces');
  const running = new RunningActors();
  for (const { cache } of sources.all) running.follow(cache, (secret) => secret.digests.keys(), signal);
  const isDirect = (cluster: Stored | undefined): boolean => deliveryModeOf(cluster).isDirect;

  return {
    ...clusterMail,
    gauges: [clusterGauge(options.hub)],
    keys: () => [
      ...sources.clusterNames(),
      ...clusters
        .values()
        .filter(isDirect)
        .map((cluster) => cluster.metadata.name),
      ...(options.connectToHub ? [LOCAL_CLUSTER] : []),
    ],
    onKeysChanged(listener, until) {
      for (const { cache } of sources.all) cache.subscribe(listener, until);
      clusters.subscribe(({ before, after }) => {
        if (isDirect(before) !== isDirect(after)) listener();
      }, until);
    },
    start: (context) => running.add(context, new ClusterActor(context, options)),
  };
}
