import { type Cache, isSame, keyOf, type Kind, metadataOf, type Stored } from '../../index.js';
import { Namespaces } from '../kinds.js';
import { hasFinalizer } from './assess.js';
import { Grants } from './grants.js';
import { S3_KINDS } from './kinds.js';
import { type SeaweedRef, seaweedOf } from './references.js';
import type { S3Kind, S3Object } from './schema.js';

export interface S3WatchOptions {
  readonly signal: AbortSignal;
  readonly watch: <T extends Stored, V extends Stored>(kind: Kind<T>, project: (object: T) => V) => Cache<V>;
  readonly onKeysChanged: () => void;
  /** Called with the `NAMESPACE/NAME` of a Seaweed whose S3 objects need a pass. */
  readonly enqueue: (key: string) => void;
}

interface Summary extends Stored {
  /** The key of the Seaweed that it refers to. */
  readonly seaweed: string;
  readonly isProtected: boolean;
}

function summaryOf(kind: S3Kind, object: S3Object): Summary {
  const { name, namespace, uid, resourceVersion, generation } = object.metadata;
  return {
    metadata: { name, namespace, uid, resourceVersion, generation },
    seaweed: keyOf(seaweedOf(kind, object)),
    isProtected: hasFinalizer(kind, object),
  };
}

/** Leaves out what a pass itself writes. Deleting an object raises its generation too. */
function needsPass(before: Summary | undefined, after: Summary | undefined): boolean {
  if (!before || !after) return true;
  const versionOf = ({ metadata, seaweed }: Summary): unknown[] => [metadata.uid, metadata.generation, seaweed];
  return !isSame(versionOf(before), versionOf(after)) || (before.isProtected && !after.isProtected);
}

function withLabelsOnly({ metadata: { name, namespace, uid, resourceVersion, labels } }: Stored): Stored {
  return { metadata: { name, namespace, uid, resourceVersion, labels } };
}

/** Knows which Seaweeds the S3 objects of one cluster refer to. It only triggers passes, which read for themselves. */
export class S3Watches {
  /** For the key of each Seaweed, the namespace of each object that refers to it, by uid. */
  readonly #referrers = new Map<string, Map<string, string | undefined>>();
  #grants: Cache<Stored> | undefined;
  #namespaces: Cache<Stored> | undefined;

  constructor(private readonly options: S3WatchOptions) {
    const { signal, watch } = options;
    for (const kind of S3_KINDS) {
      watch(kind, (object) => summaryOf(kind, object)).subscribe(({ before, after }) => {
        if (needsPass(before, after)) this.#update(before, after);
      }, signal);
    }
  }

  /** The Seaweeds that objects refer to. They need not exist. */
  keys(): Iterable<string> {
    return this.#referrers.keys();
  }

  hasReferrers(seaweed: SeaweedRef): boolean {
    return this.#referrers.has(keyOf(seaweed));
  }

  hasForeignReferrers(seaweed: SeaweedRef): boolean {
    return [...(this.#referrers.get(keyOf(seaweed))?.values() ?? [])].some((each) => each !== seaweed.namespace);
  }

  /** They matter only once an object refers to a Seaweed. */
  watchGrants(): void {
    if (this.#grants) return;
    this.#grants = this.options.watch(metadataOf(Grants), withLabelsOnly);
    this.#grants.subscribe(() => this.#enqueueAll(), this.options.signal);
  }

  /** Their labels matter only once a grant selects by them. */
  watchNamespaces(): void {
    if (this.#namespaces) return;
    this.#namespaces = this.options.watch(Namespaces, withLabelsOnly);
    this.#namespaces.subscribe(({ before, after }) => {
      if (before && after && !isSame(before.metadata.labels, after.metadata.labels)) this.#enqueueAll();
    }, this.options.signal);
  }

  #update(before: Summary | undefined, after: Summary | undefined): void {
    const keys = new Set([before, after].flatMap((summary) => summary?.seaweed ?? []));
    if (before) this.#referrers.get(before.seaweed)?.delete(before.metadata.uid);
    for (const key of keys) {
      const referrers = this.#referrers.get(key) ?? new Map<string, string | undefined>();
      const wasKnown = this.#referrers.has(key);
      if (key === after?.seaweed) referrers.set(after.metadata.uid, after.metadata.namespace);
      if (referrers.size > 0) this.#referrers.set(key, referrers);
      else this.#referrers.delete(key);
      if (wasKnown !== this.#referrers.has(key)) this.options.onKeysChanged();
      this.options.enqueue(key);
    }
  }

  #enqueueAll(): void {
    for (const key of this.keys()) this.options.enqueue(key);
  }
}
