// The public API, described in docs/library.md. Nothing else in the package is promised to stay.

export type { Client, Controller, Hook, Module, ServerConfig, Setup } from './server/config.js';
export type { RedisConfig } from './adapters/redis/settings.js';
export { createServer, type Server } from './server/server.js';

// Actors
export type { ClusterComponent, Member } from './actors/cluster/component.js';
export { actorPerObject, type Reconciler } from './actors/per-object.js';
export { multiClusterOperator } from './server/multi-cluster/module.js';
export type {
  MultiClusterOperator,
  OperatedCluster,
  OperatorActor,
  OperatorTask,
} from './server/multi-cluster/operator.js';
export type { ActorContext, ActorEvent, ActorKind, Behaviour, Fact, Protocol } from './system/actor.js';
export { type Backoff, backoffMs, jittered } from './system/backoff.js';
export { childOf } from './system/signals.js';
export { type Outcome, revisit, settled, stalled, type Work, type WorkQueue } from './system/work-queue.js';

// The HTTP API
export {
  type Action,
  type ApiSetup,
  type BodyLimit,
  type Call,
  type Caller,
  Reply,
  type Route,
} from './api/contract.js';
export { HttpError } from './api/errors.js';

// Kinds
export { builtInKind, controllerReference, customKind, metadataOf } from './resources/kind.js';
export type { CustomKind, Kind, KindName, ObjectOf } from './resources/kind.js';
export { keyOf, readStored, type Ref, type Stored } from './resources/meta.js';
export { ManagedClusters } from './resources/ocm/cluster.js';
export { type ObjectEvent, ObjectEvents, Pods } from './resources/workloads.js';
export { parseQuantity } from './resources/quantity.js';
export { compileSelector, labelSelector } from './resources/selectors.js';

// Certificates
export { issueCertificate, type KeyPair } from './system/certificates.js';

// Talking to pods
export { GrpcConnection, GrpcDisconnected, GrpcError } from './adapters/streams/grpc.js';

// Reading and writing
export { Cache } from './kube/cache.js';
export { Warnings } from './kube/events.js';
export { settleStatus } from './kube/status.js';
export { isSame, replacing } from './resources/compare.js';
export { examples } from './resources/examples.js';
export { digestOf } from './resources/hash.js';
export { installCrd } from './actors/singleton/crds.js';
export {
  ApiError,
  type Changes,
  type Draft,
  ignoring,
  type KubeApi,
  PortForwardFailed,
  type Query,
} from './kube/api.js';
export { type Condition, conditions, type Verdict, withVerdicts } from './resources/conditions.js';

// Why a pod is not ready
export { causeOf as podCauseOf, isPodReady } from './domain/health/pod-cause.js';
export { worstAmong as worstPodAmong } from './domain/health/workload.js';
