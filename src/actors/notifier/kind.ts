import { z } from 'zod';
import type { Cache } from '../../kube/cache.js';
import type { Hub } from '../../kube/hub.js';
import { conditionOf } from '../../resources/conditions.js';
import type { Notifier } from '../../resources/notifier.js';
import type { ActorKind, Gauge } from '../../system/actor.js';
import { RunningActors } from '../running.js';
import { NotifierActor, type NotifierEvent, type NotifierOptions } from './actor.js';
import { FleetView } from './fleet.js';

export function notifierGauges(notifiers: Pick<Cache<Notifier>, 'values'>, counts: NotifierOptions['counts']): Gauge[] {
  return [
    {
      name: 'troupe_notifications_total',
      help: 'Attempts by this replica to send a notification, and the notifications that it gave up.',
      labels: ['result'],
      isCounter: true,
      read: () => Object.entries(counts).map(([result, count]) => [{ result }, count]),
    },
    {
      name: 'troupe_notifier_state',
      help: "1 for the reason of each Notifier's Ready condition. Every replica reports all of them.",
      labels: ['notifier', 'state'],
      read: () =>
        notifiers
          .values()
          .map((each) => [{ notifier: each.metadata.name, state: conditionOf(each, 'Ready')?.reason ?? 'Pending' }, 1]),
    },
  ];
}

/** A NotifierActor for each Notifier. */
export function notifierActors(
  hub: Hub,
  given: Pick<NotifierOptions, 'notifiers' | 'jobs' | 'http' | 'consoleUrl' | 'commandSuffix'>,
): ActorKind<never, NotifierEvent> {
  const { notifiers } = given;
  hub.watch('addons', 'clusters', 'placements', 'decisions');
  const running = new RunningActors<NotifierEvent>(hub.signal);
  running.watch(notifiers, { is: 'Notifier changed' }, ({ metadata }) => [metadata.name]);
  const options = {
    ...given,
    api: hub.api,
    addonKind: hub.addonApi.addons,
    counts: { sent: 0, failed: 0, dropped: 0 },
  };
  let fleet: FleetView | undefined;
  return {
    kind: 'notifier',
    schema: z.never(),
    gauges: notifierGauges(notifiers, options.counts),
    keys: () => notifiers.keys(),
    onKeysChanged: (listener, until) => notifiers.onArrivalOrDeparture(listener, until),
    start(context) {
      fleet ??= new FleetView(hub, () => running.notifyAll({ is: 'fleet changed' }));
      return new NotifierActor(running.add(context), { ...options, fleet });
    },
  };
}
