import type { ActorKind } from '../../system/actor.js';
import { AddonActor } from './actor.js';
import { addonMail, type AddonMessage } from './messages.js';
import type { AddonOptions } from './scene.js';

/** An AddonActor for each ClusterManagementAddOn, which its finalizer keeps until the last pushed install is gone. */
export function addonActors(options: AddonOptions): ActorKind<AddonMessage> {
  const { hub } = options;
  hub.watch('addons', 'clusters', 'namespaces', 'placements', 'decisions', 'templates', 'deploymentConfigs');
  return {
    ...addonMail,
    keys: () => hub.addons.keys(),
    onKeysChanged: (listener, until) => hub.addons.onArrivalOrDeparture(listener, until),
    start: (context) => new AddonActor(context, options),
  };
}
