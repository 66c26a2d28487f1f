import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import type { ClusterComponent, ComponentsFor } from '../actors/cluster/component.js';
import type { Allowance } from '../adapters/kubernetes/kubeconfig-policy.js';
import type { ApiSetup } from '../api/contract.js';
import type { Connect, KubeApi, Query } from '../kube/api.js';
import type { Cache } from '../kube/cache.js';
import type { CustomKind, Kind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import type { ActorContext, ActorKind } from '../system/actor.js';
import type { Parts } from './parts.js';

/** What every hook, client and controller is given. */
export interface Setup {
  readonly name: string;
  readonly namespace: string;
  readonly log: Logger;
  /** Aborts when the server stops, or its start fails. */
  readonly signal: AbortSignal;
  /** Reads only. `hub.within(context)` also writes, for as long as that actor holds its lock. */
  readonly hub: KubeApi;
  /** A cache that all callers share. Actors start only once those asked for during the start have synced. */
  watch<T extends Stored>(kind: Kind<T>, query?: Query): Cache<T>;
  /** Opens a connection from a kubeconfig that need not be trusted. */
  readonly connect: Connect;
  /** Calls `job` every period while the actor runs, keeping the rhythm when it moves. One for each actor. */
  readonly every: (context: ActorContext, periodMs: number, job: () => void) => void;
  /** @internal */
  readonly parts: Parts;
  /** @internal */
  readonly componentsFor: ComponentsFor;
}

/** Something that the server keeps open, such as a connection to another system. */
export interface Client {
  /** Actors start only once this is no longer false. */
  readonly synced?: boolean;
  /** Why the server is not ready. */
  problems?(): readonly string[];
  close?(): unknown;
  /** @internal Answers whether it has taken this connection, which then does not go to the API. */
  takeUpgrade?(request: IncomingMessage, socket: Duplex): boolean;
}

export type Hook = (setup: Setup) => unknown;
/** Sets work going, which must end when `context.signal` aborts. If it throws or rejects, it runs again after a backoff. */
export type Controller = (context: ActorContext, setup: Setup) => unknown;

/** A set of controllers with all that they need. The fields are in the order in which a start uses them. */
export interface Module {
  /** Their CRDs are installed or upgraded, and the start waits until the hub serves them. */
  readonly schemas?: readonly CustomKind[];
  readonly clients?: readonly ((setup: Setup) => Client | Promise<Client>)[];
  /** May change which kinds the API serves, and how. They are keyed by plural. */
  readonly customizeSchemas?: (schemas: Map<string, CustomKind>, setup: Setup) => unknown;
  readonly globalSetup?: Hook;
  /** Each runs on every replica. */
  readonly controllers?: Readonly<Record<string, Controller>>;
  /** Kinds of actor. Each key of each kind runs on one replica. */
  readonly actors?: readonly ((setup: Setup) => ActorKind)[];
  /** Each runs once for each registered cluster, whose name is `context.key`. */
  readonly clusterComponents?: readonly ((context: ActorContext, setup: Setup) => ClusterComponent)[];
  /** Adds routes and actions. It runs only with `enableApi`. */
  readonly apiSetup?: (api: ApiSetup, setup: Setup) => unknown;
  readonly preStart?: Hook;
  /** Runs on a replica before the first of these singletons starts there, and is retried until it succeeds. */
  readonly singletonSetup?: Hook;
  /** Each runs on one replica. */
  readonly singletons?: Readonly<Record<string, Controller>>;
}

export interface RedisConfig {
  readonly url: string;
  /** The server's name, unless given. */
  readonly prefix?: string;
  readonly ca?: Buffer | undefined;
  readonly sentinelPassword?: string | undefined;
}

export interface ServerConfig extends Module {
  /** A DNS label. It names the Leases that keep a second deployment waiting, and the keys in Redis. */
  readonly name: string;
  /** More modules, used after the server's own. Each has the Lease `NAME-KEY`. */
  readonly modules?: Readonly<Record<string, Module>>;
  /** The hub's file; else `KUBECONFIG`, the pod's ServiceAccount or `~/.kube/config`. */
  readonly kubeconfig?: string | undefined;
  /** Where the Leases and the remote-cluster Secrets are: `troupe-system`, unless given. */
  readonly namespace?: string;
  /** Without it, one replica runs alone. */
  readonly redis?: RedisConfig | undefined;
  /** The host name, unless given. */
  readonly replicaId?: string;
  readonly log?: Logger;
  /** How many pieces of work each kind of actor may run at once on one replica: 5, unless given. */
  readonly concurrency?: number;
  /** With `false`, CRDs, clients, hooks and the API are still set up, and nothing else runs. */
  readonly enableControllers?: boolean;
  /** Off, unless given. */
  readonly enableApi?: boolean;
  /** The path, such as `/troupe`, under which `handler` is mounted, if the outer server leaves it on the requests. */
  readonly apiPrefix?: string | undefined;
  /** Where clients reach the API. Without it, links are made from the headers of each request. */
  readonly publicUrl?: URL | undefined;
  /** How long a start waits for the hub, its CRDs and the caches: a minute, unless given. */
  readonly startWithinMs?: number;
  /** Runs everything, writes nothing, and logs what would have been written. */
  readonly observeOnly?: boolean;
  /** What a member's kubeconfig may run or read, and which variables such a command inherits. Nothing, unless given. */
  readonly members?: { readonly allowed: readonly Allowance[]; readonly passed: readonly string[] };
}
