import type { ActorKind } from '../../system/actor.js';
import { onAbort } from '../../system/signals.js';
import { clusterGauge } from '../cluster/gauges.js';
import { AddonActor } from './actor.js';
import type { AddonOptions } from './context.js';
import { rolloutGauges } from './gauges.js';
import { type AddonEvent, addonMail, type AddonMessage } from './messages.js';
import type { StatusWriter } from './rollout/status.js';

/** An AddonActor for each ClusterManagementAddOn, which its finalizer keeps until the last install is gone. */
export function addonActors(options: AddonOptions): ActorKind<AddonMessage, AddonEvent> {
  const { hub } = options;
  hub.watch('addons', 'clusters', 'namespaces', 'placements', 'decisions', 'templates', 'deploymentConfigs');
  const running = new Map<string, StatusWriter>();
  return {
    ...addonMail,
    gauges: [clusterGauge(hub), ...rolloutGauges(running)],
    keys: () => hub.addons.keys(),
    onKeysChanged: (listener, until) => hub.addons.onArrivalOrDeparture(listener, until),
    start(context) {
      const actor = new AddonActor(context, options);
      running.set(context.key, actor.rollout.status);
      onAbort(context.signal, () => running.delete(context.key));
      return actor;
    },
  };
}
