import { isPushed } from '../../resources/marks.js';
import type { Stored } from '../../resources/meta.js';
import type { ActorKind } from '../../system/actor.js';
import { Index } from '../shared/index-by.js';
import { Nudgeable } from '../shared/nudgeable.js';
import { ClusterActor, type ClusterOptions, LOCAL_CLUSTER } from './actor.js';
import { clusterMail, type Order } from './messages.js';

/** A ClusterActor for each key of a remote-cluster Secret, until its ManagedCluster is gone. */
export function clusterActors(options: ClusterOptions): ActorKind<Order> {
  const { secrets, clusters, signal } = options.hub;
  options.hub.watch('namespaces');
  const secretsByKey = new Index(secrets, (secret) => secret.digests.keys(), signal);
  const running = new Nudgeable();
  running.follow(secrets, (secret) => secret.digests.keys(), signal);
  const pushed = (cluster: Stored | undefined): boolean => cluster !== undefined && isPushed(cluster);

  return {
    ...clusterMail,
    keys: () => [
      ...secretsByKey.terms(),
      ...clusters
        .values()
        .filter(isPushed)
        .map((cluster) => cluster.metadata.name),
      ...(options.connectToHub ? [LOCAL_CLUSTER] : []),
    ],
    onKeysChanged(listener, until) {
      secrets.subscribe(listener, until);
      clusters.subscribe(({ before, after }) => {
        if (pushed(before) !== pushed(after)) listener();
      }, until);
    },
    start: (context) => running.add(context, new ClusterActor(context, options, secretsByKey)),
  };
}
