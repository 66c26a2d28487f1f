import { z } from 'zod';
import type { KubeApi, Query } from '../kube/api.js';
import type { Cache } from '../kube/cache.js';
import type { Kind } from '../resources/kind.js';
import { controllerOf, keyOf, type Stored } from '../resources/meta.js';
import type { ActorContext, ActorKind } from '../system/actor.js';
import { type Outcome, settled } from '../system/work-queue.js';
import { RunningActors } from './running.js';

export interface Reconciler<T extends Stored> {
  readonly kind: Kind<T>;
  /** A change to an object of these kinds reconciles its controlling owner. */
  readonly owns?: readonly Kind[];
  /** Brings one object up to date. `hub` may write while this actor holds its lock. A throw is retried with backoff. */
  reconcile(object: T, hub: KubeApi, context: ActorContext): Promise<Outcome>;
}

interface Watcher {
  readonly hub: KubeApi;
  readonly signal: AbortSignal;
  watch<T extends Stored>(kind: Kind<T>, query?: Query): Cache<T>;
}

/** An actor for each object of a kind, at the address `KIND/NAMESPACE/NAME` with the kind in lower case. */
export function actorPerObject<T extends Stored>(reconciler: Reconciler<T>): (setup: Watcher) => ActorKind<never> {
  const { kind, owns = [] } = reconciler;
  const ownerOf = (child: Stored): string[] => {
    const owner = controllerOf(child);
    const namespace = kind.namespaced ? child.metadata.namespace : undefined;
    return owner?.kind === kind.kind ? [keyOf({ namespace, name: owner.name })] : [];
  };
  return (setup) => {
    const objects = setup.watch(kind);
    const running = new RunningActors<{ is: `${string} changed` }>(setup.signal);
    running.watch(objects, { is: `${kind.kind} changed` }, ({ metadata }) => [keyOf(metadata)]);
    for (const owned of owns) running.watch(setup.watch(owned), { is: `${owned.kind} changed` }, ownerOf);
    return {
      kind: kind.kind.toLowerCase(),
      schema: z.never(),
      keys: () => objects.keys(),
      onKeysChanged: (listener, until) => objects.onArrivalOrDeparture(listener, until),
      start(context) {
        const hub = setup.hub.within(context);
        const run = async (key: string): Promise<Outcome> => {
          const object = objects.get(key);
          return object ? reconciler.reconcile(object, hub, context) : settled;
        };
        const work = context.queue({ name: 'reconcile', run });
        running.add(context);
        work.add(context.key);
        return { receive: () => work.add(context.key) };
      },
    };
  };
}
