import type { Logger } from 'pino';
import { type Kind, resourceNameOf } from '../resources/kind.js';
import { keyOf, type Stored } from '../resources/meta.js';
import { onAbort } from '../system/signals.js';
import type { KubeApi, Query } from './api.js';
import { Cache, whole } from './cache.js';

/** A watch may fail for this long before the replica calls itself unready. */
const TOLERATED_FAILURE_MS = 15_000;

/** One replica's watches of the hub. Each starts when it is first asked for, and all who ask share it. */
export class Caches {
  readonly #caches = new Map<string, Cache<Stored>>();
  readonly #problemListeners = new Set<() => void>();

  /** The watches end with the scope of `api`. */
  constructor(
    private readonly api: KubeApi,
    private readonly log: Logger,
  ) {}

  of<T extends Stored>(kind: Kind<T>, query?: Query): Cache<T> {
    const id = `${resourceNameOf(kind)} ${kind.version} ${kind.metadataOnly ?? false} ${JSON.stringify(query)}`;
    const known = this.#caches.get(id) as Cache<T> | undefined;
    if (known) return known;
    const cache = Cache.watch(this.api, {
      kind,
      query,
      project: whole<T>,
      onState: (cause) => {
        if (cause) this.log.warn({ resource: kind.plural, cause }, 'cannot watch the hub');
        for (const listener of this.#problemListeners) listener();
      },
      onMalformed: ({ metadata }, cause) => {
        this.log.error(
          { kind: kind.kind, object: keyOf(metadata), cause },
          'ignoring a version of an object that breaks its schema',
        );
      },
    });
    this.#caches.set(id, cache as Cache<Stored>);
    return cache;
  }

  get synced(): boolean {
    return [...this.#caches.values()].every((cache) => cache.synced);
  }

  /** Calls back when a watch fails, recovers or has listed afresh, none of which need change any object. */
  onProblem(listener: () => void, signal: AbortSignal): void {
    const entry = (): void => listener();
    this.#problemListeners.add(entry);
    onAbort(signal, () => this.#problemListeners.delete(entry));
  }

  problems(): string[] {
    return [...this.#caches.values()].flatMap(problemsOf);
  }
}

/** Why a cache of the hub keeps the replica from being ready, if it does. */
export function problemsOf<V extends Stored>({ kind, synced, failingForMs, problem }: Cache<V>): string[] {
  if (synced && failingForMs <= TOLERATED_FAILURE_MS) return [];
  return [`the hub's ${kind.plural} are not synced${problem ? `: ${problem}` : ' yet'}`];
}
