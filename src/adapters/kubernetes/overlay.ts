import { z } from 'zod';
import type { Query } from '../../kube/api.js';
import { Crds } from '../../resources/core.js';
import { type KindName, resourceNameOf } from '../../resources/kind.js';
import { isDeleting, keyOf, type Ref, type Stored } from '../../resources/meta.js';
import { compareVersions } from '../../system/versions.js';

/** Real versions get this many more digits, which leaves room between two of them for simulated ones. */
const SPARE_DIGITS = '000000';

const definitionSchema = z.object({
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string(), plural: z.string() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean() })),
  }),
});

export interface Entry {
  readonly object: Stored;
  readonly gone: boolean;
  /** The real version that it was made from, if there was one. A real change after that replaces it. */
  readonly basis: string | undefined;
}

interface KindStore {
  readonly entries: Map<string, Entry>;
  readonly watchers: Set<(entry: Entry) => void>;
}

/** Understands the selectors that Troupe itself sends. */
export function matches({ namespace, labelSelector, fieldSelector }: Query, { metadata }: Stored): boolean {
  const holds = (term: string): boolean => {
    const [key = '', value] = term.replace(/^!/, '').split('=');
    const label = metadata.labels?.[key];
    return (value === undefined ? label !== undefined : label === value) !== term.startsWith('!');
  };
  const named = !fieldSelector || fieldSelector === `metadata.name=${metadata.name}`;
  return named && (!namespace || namespace === metadata.namespace) && (labelSelector?.split(',').every(holds) ?? true);
}

/** How one server would differ if the writes had been sent. It holds one entry for each object that would. */
export class Overlay {
  readonly #stores = new Map<string, KindStore>();
  #version = 0n;

  get version(): string {
    return String(this.#version);
  }

  /** Takes note of a real version, and gives it in the overlay's own numbering. */
  widen(real: string): string {
    const version = real + SPARE_DIGITS;
    if (BigInt(version) > this.#version) this.#version = BigInt(version);
    return version;
  }

  widened(real: Stored): Stored {
    return { ...real, metadata: { ...real.metadata, resourceVersion: this.widen(real.metadata.resourceVersion) } };
  }

  /** A real object's simulated version if that still applies, and otherwise the object itself. */
  over(kind: KindName, real: Stored): Entry {
    const { entries } = this.#storeOf(kind);
    const object = this.widened(real);
    const basis = object.metadata.resourceVersion;
    const simulated = entries.get(keyOf(real.metadata));
    if (simulated && compareVersions(basis, simulated.basis ?? '') <= 0) return simulated;
    entries.delete(keyOf(real.metadata));
    return { object, gone: false, basis };
  }

  /** The simulated object where the server has none. It does not outlive the real object that it was made from. */
  overNothing(kind: KindName, ref: Ref): Entry | undefined {
    const { entries } = this.#storeOf(kind);
    if (entries.get(keyOf(ref))?.basis !== undefined) entries.delete(keyOf(ref));
    return entries.get(keyOf(ref));
  }

  /** The simulated objects that a query finds. */
  find(kind: KindName, query: Query): Entry[] {
    return [...this.#storeOf(kind).entries.values()].filter(({ object, gone }) => !gone && matches(query, object));
  }

  /** The kinds whose CRDs are simulated, at each version that they would be served at. */
  simulatedKinds(): KindName[] {
    return this.find(Crds, {}).flatMap(({ object, basis }) => {
      const spec = basis === undefined ? definitionSchema.safeParse(object).data?.spec : undefined;
      if (!spec) return [];
      const name = { group: spec.group, ...spec.names, namespaced: spec.scope === 'Namespaced' };
      return spec.versions.filter(({ served }) => served).map(({ name: version }) => ({ ...name, version }));
    });
  }

  /** Whether the server knows nothing of the kind, because its CRD was only simulated. */
  simulates(kind: KindName): boolean {
    const crd = this.#storeOf(Crds).entries.get(resourceNameOf(kind));
    return crd !== undefined && crd.basis === undefined;
  }

  put(kind: KindName, from: Stored | undefined, next: Stored): Stored {
    const { entries, watchers } = this.#storeOf(kind);
    const key = keyOf(next.metadata);
    const object = { ...next, metadata: { ...next.metadata, resourceVersion: String(++this.#version) } };
    const basis = entries.has(key) ? entries.get(key)?.basis : from?.metadata.resourceVersion;
    const entry = { object, basis, gone: isDeleting(object) && !object.metadata.finalizers?.length };
    if (entry.gone && basis === undefined) entries.delete(key);
    else entries.set(key, entry);
    for (const watcher of watchers) watcher(entry);
    return object;
  }

  /** Returns the function that ends it. */
  watch(kind: KindName, watcher: (entry: Entry) => void): () => void {
    const { watchers } = this.#storeOf(kind);
    watchers.add(watcher);
    return () => watchers.delete(watcher);
  }

  #storeOf(kind: KindName): KindStore {
    const store = this.#stores.get(resourceNameOf(kind)) ?? { entries: new Map(), watchers: new Set() };
    this.#stores.set(resourceNameOf(kind), store);
    return store;
  }
}
