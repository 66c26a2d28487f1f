import { ManagedClusters, type Module, type Setup } from '../index.js';
import { HUB, SeaweedActors } from './actors.js';
import type { ClusterWatches } from './cluster-watches.js';
import { SeaweedsOnMember } from './member.js';
import { OtherKinds } from './other-kinds.js';
import { SEAWEED_KINDS } from './s3/kinds.js';

/** The operator for SeaweedFS, on the hub and on the members that opt in. */
export function seaweed(): Module {
  const actors = new SeaweedActors();
  let hub: ClusterWatches | undefined;
  const onHub = (setup: Setup): SeaweedActors => {
    const { hub: api, signal, log } = setup;
    // Starting the watch here makes it sync before any member's label is read.
    setup.watch(ManagedClusters);
    // Start-up does not wait for these watches, so missing RBAC rights do not block the other controllers.
    hub = actors.watchCluster(HUB, {
      api,
      signal,
      onProblem: (resource, cause) =>
        log.warn({ resource, cause }, 'the seaweed controller cannot watch the hub; the other controllers carry on'),
    });
    return actors;
  };
  return {
    schemas: SEAWEED_KINDS,
    actors: [onHub],
    clusterComponents: [(context, setup) => new SeaweedsOnMember(context, setup, actors)],
    singletons: { 'seaweed-other-kinds': (context) => hub && new OtherKinds(context).start(hub) },
  };
}
