import { z } from 'zod';
import { placementsOf } from '../../domain/addon/spec.js';
import { placementKeyOf } from '../../domain/placement/decisions.js';
import type { Hub } from '../../kube/hub.js';
import { Index } from '../../kube/indexer.js';
import { keyOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { PlacementDecision } from '../../resources/ocm/placement.js';
import type { ActorKind } from '../../system/actor.js';
import { RunningActors } from '../running.js';
import { isOwnedByPlacement, PlacementActor, type PlacementEvent } from './actor.js';

/** A PlacementActor for each Placement, until the decisions that it owned are gone. */
export function placementActors(
  hub: Hub,
  roles: { schedules: boolean; servesAddons: boolean },
): ActorKind<never, PlacementEvent> {
  const { placements, decisions, signal } = hub;
  const { schedules, servesAddons } = roles;
  if (schedules) hub.watch('clusters', 'clusterSets', 'bindings', 'scores');
  const ownerOf = (decision: PlacementDecision): string[] => [placementKeyOf(decision) ?? []].flat();
  const namedBy = (addon: Addon): string[] => placementsOf(addon).map(keyOf);
  const decisionsByPlacement = new Index(decisions, ownerOf, signal);
  const addonsByPlacement = servesAddons ? new Index(hub.addons, namedBy, signal) : undefined;

  const running = new RunningActors<PlacementEvent>(signal);
  running.watch(placements, { is: 'Placement changed' }, ({ metadata }) => [keyOf(metadata)]);
  running.watch(decisions, { is: 'PlacementDecision changed' }, ownerOf);
  if (servesAddons) running.watch(hub.addons, { is: 'ClusterManagementAddOn changed' }, namedBy);

  return {
    kind: 'placement',
    schema: z.never(),
    keys: () => [
      ...placements.keys(),
      ...(schedules ? decisions.values().filter(isOwnedByPlacement).flatMap(ownerOf) : []),
    ],
    onKeysChanged(listener, until) {
      placements.onArrivalOrDeparture(listener, until);
      decisions.onArrivalOrDeparture(listener, until);
    },
    start: (context) =>
      new PlacementActor(running.add(context), { hub, schedules, decisionsByPlacement, addonsByPlacement }),
  };
}
