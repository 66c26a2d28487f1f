import { ManagedClusters } from '../../resources/ocm/cluster.js';
import type { ActorKind } from '../../system/actor.js';
import type { Controller, Module, Setup } from '../config.js';
import { HUB, OperatorActors } from './actors.js';
import { OperatorOnMember } from './member.js';
import type { MultiClusterOperator, Watches } from './operator.js';

/** A module that runs an operator on the hub, and on every member that opts in. Each server needs its own. */
export function multiClusterOperator<W extends Watches, Task extends string>(
  operator: MultiClusterOperator<W, Task>,
): Module {
  const { name, schemas } = operator;
  const actors = new OperatorActors(operator);
  let onHub: W | undefined;
  const watchHub = (setup: Setup): ActorKind => {
    const { hub: api, signal, log } = setup;
    // Starting the watch here makes it sync before any member's label is read.
    setup.watch(ManagedClusters);
    // Start-up does not wait for these watches, so missing RBAC rights do not block the other controllers.
    onHub = actors.watchCluster(HUB, {
      api,
      signal,
      onProblem: (resource, cause) =>
        log.warn({ resource, cause }, `the ${name} controller cannot watch the hub; the other controllers carry on`),
    });
    return actors;
  };
  const onceForHub: Controller = (context) => onHub && operator.perCluster?.(context).start(onHub);
  return {
    schemas,
    actors: [watchHub],
    clusterComponents: [(context, setup) => new OperatorOnMember(context, setup, operator, actors)],
    singletons: operator.perCluster ? { [`${name}-hub`]: onceForHub } : {},
  };
}
