import { ManagedClusters, type Module, type Setup } from '../index.js';
import { HUB, SeaweedActors } from './actors.js';
import { Seaweeds } from './kinds.js';
import { SeaweedsOnMember } from './member.js';

/** The operator for SeaweedFS, on the hub and on the members that opt in. */
export function seaweed(): Module {
  const actors = new SeaweedActors();
  const onHub = (setup: Setup): SeaweedActors => {
    const { hub: api, signal, log } = setup;
    // Starting the watch here makes it sync before any member's label is read.
    setup.watch(ManagedClusters);
    // Start-up does not wait for these watches, so missing RBAC rights do not block the other controllers.
    actors.watchCluster(HUB, {
      api,
      signal,
      onProblem: (resource, cause) =>
        log.warn({ resource, cause }, 'the seaweed controller cannot watch the hub; the other controllers carry on'),
    });
    return actors;
  };
  return {
    schemas: [Seaweeds],
    actors: [onHub],
    clusterComponents: [(context, setup) => new SeaweedsOnMember(context, setup, actors)],
  };
}
