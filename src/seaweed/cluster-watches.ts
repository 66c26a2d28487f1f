import { Cache, keyOf, type Kind, metadataOf, type OperatedCluster, type Ref, type Stored } from '../index.js';
import { CHILD_KINDS, Claims, Seaweeds, Secrets, StorageClasses } from './kinds.js';
import { CHILD_SELECTOR, INSTANCE } from './labels.js';
import { OperatorWatch } from './operator-watch.js';
import { S3Watches } from './s3/watches.js';

export const WORKLOADS = 'reconcile Seaweed';
export const S3_OBJECTS = 'reconcile S3 objects';
/** The two kinds of work of a Seaweed's actor. */
export type Task = typeof WORKLOADS | typeof S3_OBJECTS;

function minimalMetadataOf({ metadata: { name, namespace, uid, resourceVersion, labels } }: Stored): Stored {
  const instance = labels?.[INSTANCE];
  return {
    metadata: { name, namespace, uid, resourceVersion, labels: instance ? { [INSTANCE]: instance } : undefined },
  };
}

/** The watches on one cluster. Each kind of child is watched once, from when the first Seaweed exists. */
export class ClusterWatches {
  readonly s3: S3Watches;
  /** Called when the SeaweedFS operator may have started or stopped. */
  onOperatorChange: (() => void) | undefined;
  readonly #seaweeds: Cache<Stored>;
  readonly #watchedKinds = new Set<Kind>();
  #secrets: Cache<Stored> | undefined;
  #operator: OperatorWatch | undefined;

  constructor(readonly cluster: OperatedCluster<Task>) {
    const { signal, enqueue, onKeysChanged } = cluster;
    this.#seaweeds = this.#watch(Seaweeds);
    this.#seaweeds.onArrivalOrDeparture(onKeysChanged, signal);
    this.#seaweeds.subscribe(({ key }) => this.#enqueue(key), signal);
    this.s3 = new S3Watches({
      signal,
      onKeysChanged,
      enqueue: (key) => enqueue(key, S3_OBJECTS),
      watch: (kind, project) => Cache.watch(cluster.api, { kind, project, onState: this.#onStateOf(kind, S3_OBJECTS) }),
    });
  }

  /** The Seaweeds that exist, or that an S3 object refers to. */
  keys(): Iterable<string> {
    return new Set([...this.#seaweeds.keys(), ...this.s3.keys()]);
  }

  hasSeaweed(ref: Ref): boolean {
    return this.#seaweeds.get(ref) !== undefined;
  }

  get operator(): OperatorWatch {
    return (this.#operator ??= new OperatorWatch(this.cluster.api, this.cluster.signal, () => {
      this.#enqueueAll();
      this.onOperatorChange?.();
    }));
  }

  /** Only their names and versions are kept. */
  get secrets(): Cache<Stored> {
    return (this.#secrets ??= this.#watch(Secrets));
  }

  watchChildren(): void {
    for (const kind of [...CHILD_KINDS, Claims, StorageClasses]) this.watchKind(kind);
  }

  /** A namespaced object enqueues the Seaweed that its label names. A cluster-scoped one enqueues every Seaweed. */
  watchKind(kind: Kind): void {
    if (this.#watchedKinds.has(kind)) return;
    this.#watchedKinds.add(kind);
    this.#watch(kind, kind.namespaced ? CHILD_SELECTOR : undefined).subscribe(({ before, after }) => {
      if (!kind.namespaced) this.#enqueueAll(WORKLOADS);
      for (const { metadata } of [before, after].flatMap((object) => object ?? [])) {
        const name = metadata.labels?.[INSTANCE];
        if (name) this.cluster.enqueue(keyOf({ name, namespace: metadata.namespace }), WORKLOADS);
      }
    }, this.cluster.signal);
  }

  #watch(kind: Kind, labelSelector?: string): Cache<Stored> {
    return Cache.watch(this.cluster.api, {
      kind: metadataOf(kind),
      query: { labelSelector },
      project: minimalMetadataOf,
      onState: this.#onStateOf(kind),
    });
  }

  /** A relist does not show objects that were created and deleted while the watch was down. */
  #onStateOf({ plural }: Kind, only?: Task): (cause: string | undefined) => void {
    return (cause) => (cause ? this.cluster.onProblem(plural, cause) : this.#enqueueAll(only));
  }

  #enqueue(key: string, only?: Task): void {
    for (const task of only ? [only] : ([WORKLOADS, S3_OBJECTS] as const)) this.cluster.enqueue(key, task);
  }

  #enqueueAll(only?: Task): void {
    for (const key of this.keys()) this.#enqueue(key, only);
  }
}
