import type { KubeApi } from '../../kube/api.js';
import type { Relay } from '../../kube/relay.js';
import type { ActorContext } from '../../system/actor.js';

/** A working connection to a member. Requests and watches through `api` end when `signal` aborts. */
export interface Member {
  readonly api: KubeApi;
  readonly signal: AbortSignal;
  /** The uid of its `kube-system` namespace. New credentials may lead to another cluster. */
  readonly id: string;
  /** @internal */
  readonly relay: Relay;
}

/**
 * Something that runs once per cluster, beside its ClusterActor. No method may wait on the network.
 *
 * `added` comes first, then `updated` any number of times, then `deleted`; after that it may be added again.
 */
export interface ClusterComponent {
  added(member: Member): void;
  /** New credentials have proved to work. The old connection stays open until every component has `synced`. */
  updated(member: Member): void;
  /** The cluster is no longer registered here. Nothing on it may be changed because of this. */
  deleted(): void;
  /** Whether it has stopped needing any connection but the newest. */
  synced(): boolean;
}

/** Makes the components that modules have added, for the cluster that `context.key` names. */
export type ComponentsFor = (context: ActorContext) => ClusterComponent[];
