import { Cache, keyOf, type Kind, type KubeApi, metadataOf, type Stored } from '../index.js';
import { CHILD_KINDS, Claims, Seaweeds, StorageClasses } from './kinds.js';
import { CHILD_SELECTOR, INSTANCE } from './labels.js';
import { OperatorWatch } from './operator-watch.js';

export interface ClusterWatchOptions {
  /** Its watches end when `signal` aborts. */
  readonly api: KubeApi;
  readonly signal: AbortSignal;
  readonly onKeysChanged: () => void;
  /** Called with the `NAMESPACE/NAME` of a Seaweed to reconcile. */
  readonly enqueue: (key: string) => void;
  readonly onProblem: (resource: string, cause: string) => void;
}

const Secrets = metadataOf({ group: '', version: 'v1', kind: 'Secret', plural: 'secrets', namespaced: true });

function minimalMetadataOf({ metadata: { name, namespace, uid, resourceVersion, labels } }: Stored): Stored {
  const instance = labels?.[INSTANCE];
  return {
    metadata: { name, namespace, uid, resourceVersion, labels: instance ? { [INSTANCE]: instance } : undefined },
  };
}

/** The watches on one cluster. Only Seaweeds are watched until the first exists, and then each kind of child once. */
export class ClusterWatches {
  readonly #seaweeds: Cache<Stored>;
  readonly #watchedKinds = new Set<Kind>();
  #secrets: Cache<Stored> | undefined;
  #operator: OperatorWatch | undefined;

  constructor(readonly options: ClusterWatchOptions) {
    const { signal, enqueue, onKeysChanged } = options;
    this.#seaweeds = this.#watch(Seaweeds);
    this.#seaweeds.onArrivalOrDeparture(onKeysChanged, signal);
    this.#seaweeds.subscribe(({ key }) => enqueue(key), signal);
  }

  keys(): Iterable<string> {
    return this.#seaweeds.keys();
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
      if (!kind.namespaced) this.#enqueueAll();
      for (const { metadata } of [before, after].flatMap((object) => object ?? [])) {
        const name = metadata.labels?.[INSTANCE];
        if (name) this.options.enqueue(keyOf({ name, namespace: metadata.namespace }));
      }
    }, this.options.signal);
  }

  #watch(kind: Kind, labelSelector?: string): Cache<Stored> {
    return Cache.watch(this.options.api, {
      kind: metadataOf(kind),
      query: { labelSelector },
      project: minimalMetadataOf,
      // A relist does not show objects that were created and deleted while the watch was down.
      onState: (cause) => (cause ? this.options.onProblem(kind.plural, cause) : this.#enqueueAll()),
    });
  }

  #enqueueAll(): void {
    for (const key of this.keys()) this.options.enqueue(key);
  }
}
