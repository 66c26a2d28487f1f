import {
  type ActorContext,
  Cache,
  keyOf,
  type Kind,
  type KubeApi,
  metadataOf,
  type Ref,
  type Stored,
} from '../index.js';
import { CHILD_KINDS, Claims, Seaweeds, StorageClasses } from './kinds.js';
import { CHILD_SELECTOR, INSTANCE } from './labels.js';
import { OperatorWatch } from './operator-watch.js';
import { S3Watches } from './s3/watches.js';

/** The two kinds of work of a Seaweed's actor. */
export type Task = 'workloads' | 's3';

export interface ClusterWatchOptions {
  /** Its watches end when `signal` aborts. */
  readonly api: KubeApi;
  readonly signal: AbortSignal;
  readonly onKeysChanged: () => void;
  /** Called with the `NAMESPACE/NAME` of a Seaweed to reconcile. */
  readonly enqueue: (key: string, task: Task) => void;
  readonly onProblem: (resource: string, cause: string) => void;
}

const Secrets = metadataOf({ group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true });

function minimalMetadataOf({ metadata: { name, namespace, uid, resourceVersion, labels } }: Stored): Stored {
  const instance = labels?.[INSTANCE];
  return {
    metadata: { name, namespace, uid, resourceVersion, labels: instance ? { [INSTANCE]: instance } : undefined },
  };
}

/** The watches on one cluster. Each kind of child is watched once, from when the first Seaweed exists. */
export class ClusterWatches {
  readonly s3: S3Watches;
  readonly #seaweeds: Cache<Stored>;
  readonly #watchedKinds = new Set<Kind>();
  #secrets: Cache<Stored> | undefined;
  #operator: OperatorWatch | undefined;

  constructor(readonly options: ClusterWatchOptions) {
    const { signal, enqueue, onKeysChanged } = options;
    this.#seaweeds = this.#watch(Seaweeds);
    this.#seaweeds.onArrivalOrDeparture(onKeysChanged, signal);
    this.#seaweeds.subscribe(({ key }) => this.#enqueue(key), signal);
    this.s3 = new S3Watches({
      signal,
      onKeysChanged,
      enqueue: (key) => enqueue(key, 's3'),
      watch: (kind, project) => Cache.watch(options.api, { kind, project, onState: this.#onStateOf(kind, 's3') }),
    });
  }

  /** The Seaweeds that exist, or that an S3 object refers to. */
  keys(): Iterable<string> {
    return new Set([...this.#seaweeds.keys(), ...this.s3.keys()]);
  }

  hasSeaweed(ref: Ref): boolean {
    return this.#seaweeds.get(ref) !== undefined;
  }

  /** The cluster's API for an actor. It writes only while the actor holds its lock and these watches run. */
  apiFor({ signal, assertEntitled }: ActorContext): KubeApi {
    return this.options.api.within({
      signal,
      assertEntitled: () => {
        this.options.signal.throwIfAborted();
        assertEntitled();
      },
    });
  }

  get operator(): OperatorWatch {
    return (this.#operator ??= new OperatorWatch(this.options.api, this.options.signal, () => this.#enqueueAll()));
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
      if (!kind.namespaced) this.#enqueueAll('workloads');
      for (const { metadata } of [before, after].flatMap((object) => object ?? [])) {
        const name = metadata.labels?.[INSTANCE];
        if (name) this.options.enqueue(keyOf({ name, namespace: metadata.namespace }), 'workloads');
      }
    }, this.options.signal);
  }

  #watch(kind: Kind, labelSelector?: string): Cache<Stored> {
    return Cache.watch(this.options.api, {
      kind: metadataOf(kind),
      query: { labelSelector },
      project: minimalMetadataOf,
      onState: this.#onStateOf(kind),
    });
  }

  /** A relist does not show objects that were created and deleted while the watch was down. */
  #onStateOf({ plural }: Kind, only?: Task): (cause: string | undefined) => void {
    return (cause) => (cause ? this.options.onProblem(plural, cause) : this.#enqueueAll(only));
  }

  #enqueue(key: string, only?: Task): void {
    for (const task of only ? [only] : (['workloads', 's3'] as const)) this.options.enqueue(key, task);
  }

  #enqueueAll(only?: Task): void {
    for (const key of this.keys()) this.#enqueue(key, only);
  }
}
