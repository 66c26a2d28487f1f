import type { KubeApi } from '../../kube/api.js';
import type { CustomKind } from '../../resources/kind.js';
import type { ActorContext } from '../../system/actor.js';
import type { Outcome } from '../../system/work-queue.js';

/** The hub, or a member that has opted in, for as long as one connection to it is in use. */
export interface OperatedCluster<Task extends string = string> {
  /** For watches, which end when `signal` aborts. */
  readonly api: KubeApi;
  readonly signal: AbortSignal;
  /** The API for an actor's work. It writes only while the actor holds its lock and the cluster is still operated. */
  readonly apiFor: (actor: ActorContext) => KubeApi;
  /** Call it when `keys()` may have changed. */
  readonly onKeysChanged: () => void;
  /** Runs one task of the actor with this key, if that actor is on this replica. */
  readonly enqueue: (key: string, task: Task) => void;
  /** Call it when a watch fails. It logs the cause. On a member it also reports a missing right, and reinstalls a CRD. */
  readonly onProblem: (resource: string, cause: string) => void;
}

export interface Watches {
  /** The keys that should have an actor, such as `NAMESPACE/NAME`. */
  keys(): Iterable<string>;
}

export interface OperatorActor<Task extends string = string> {
  /** One of `keys()`. */
  readonly key: string;
  readonly context: ActorContext;
  readonly enqueue: (task: Task) => void;
}

/** New credentials replace a member's watches and API, so each run is given the current ones. */
export type OperatorTask<W> = (watches: W, api: KubeApi) => Promise<Outcome>;

export interface MultiClusterOperator<W extends Watches, Task extends string> {
  /** The kind of its actors, whose addresses are `NAME/CLUSTER/KEY`. */
  readonly name: string;
  /** A member opts in when its ManagedCluster has this label with the value `true`. */
  readonly label: string;
  /** Their CRDs are installed on the hub and on each member that opts in. */
  readonly schemas: readonly CustomKind[];
  /** Starts the watches of one cluster. For the hub, it runs on every replica. */
  watch(cluster: OperatedCluster<Task>): W;
  /** Called when an actor starts. Each task has its own queue, and runs once at the start. */
  tasks(actor: OperatorActor<Task>): Readonly<Record<Task, OperatorTask<W>>>;
  /** Sets up work that runs on one replica for each cluster. Its `start` is called whenever the watches are new. */
  perCluster?(context: ActorContext): { start(watches: W): void };
}
