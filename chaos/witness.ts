import type { WatchEvent } from '../src/kube/api.js';
import { keyOf, type Stored } from '../src/resources/meta.js';

export interface Violation {
  readonly is: 'unwanted delete' | 'stale write' | 'not survived';
  readonly detail: string;
}

interface LastSeen {
  readonly uid: string;
  readonly version: number;
}

/** Watches objects of one kind that must never be deleted, and whose version must never go back. */
export class Witness<T extends Stored> {
  readonly violations: Violation[] = [];
  readonly #seen = new Map<string, LastSeen>();
  readonly #deleted = new Set<string>();
  #unlisted = new Set<string>();

  constructor(
    private readonly kind: string,
    private readonly versionOf: (object: T) => number = () => 0,
  ) {}

  /** The version of each object that exists. */
  versions(): number[] {
    return [...this.#seen.values()].map(({ version }) => version);
  }

  see(event: WatchEvent<T>): void {
    if (event.is === 'put') this.#put(event.object);
    else if (event.is === 'removed') this.#remove(keyOf(event.object.metadata));
    // What a new listing leaves out was deleted while the watch was away.
    else if (event.is === 'listing') this.#unlisted = new Set(this.#seen.keys());
    else if (event.is === 'listed') for (const key of this.#unlisted) this.#remove(key);
  }

  #put(object: T): void {
    const { uid, deletionTimestamp } = object.metadata;
    const [key, version] = [keyOf(object.metadata), this.versionOf(object)];
    const before = this.#seen.get(key);
    this.#unlisted.delete(key);
    this.#seen.set(key, { uid, version });
    if (before && before.uid !== uid) this.#noteDelete(key, before.uid);
    if (deletionTimestamp) this.#noteDelete(key, uid);
    if (before && version < before.version) {
      const detail = `${this.kind} ${key} went from version ${before.version} back to ${version}`;
      this.violations.push({ is: 'stale write', detail });
    }
  }

  #remove(key: string): void {
    const before = this.#seen.get(key);
    this.#seen.delete(key);
    if (before) this.#noteDelete(key, before.uid);
  }

  #noteDelete(key: string, uid: string): void {
    if (!this.#deleted.has(uid)) this.violations.push({ is: 'unwanted delete', detail: `${this.kind} ${key}` });
    this.#deleted.add(uid);
  }
}
