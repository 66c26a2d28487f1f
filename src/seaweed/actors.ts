import { z } from 'zod';
import { type ActorContext, type ActorKind, type Behaviour, type Outcome, settled, Warnings } from '../index.js';
import { ClusterWatches, type ClusterWatchOptions } from './cluster-watches.js';
import { reconcile } from './reconcile.js';
import { SecretWatch } from './secret-watch.js';

/** The hub's name in an address, as it is with `--local-cluster`. */
export const HUB = 'local';

/** One SeaweedActor per Seaweed on each watched cluster, at `seaweed/CLUSTER/NAMESPACE/NAME`. */
export class SeaweedActors implements ActorKind<never> {
  readonly kind = 'seaweed';
  readonly schema = z.never();
  readonly #clusters = new Map<string, ClusterWatches>();
  readonly #enqueuers = new Map<string, () => void>();
  readonly #listeners = new Set<() => void>();

  /** Reconciles a cluster's Seaweeds until the signal aborts. Stopping changes nothing on the cluster. */
  watchCluster(cluster: string, options: Pick<ClusterWatchOptions, 'api' | 'signal' | 'onProblem'>): void {
    if (options.signal.aborted) return;
    const onKeysChanged = (): void => this.#listeners.forEach((listener) => listener());
    const enqueue = (key: string): void => this.#enqueuers.get(`${cluster}/${key}`)?.();
    const watches = new ClusterWatches({ ...options, onKeysChanged, enqueue });
    this.#clusters.set(cluster, watches);
    options.signal.addEventListener('abort', () => {
      if (this.#clusters.get(cluster) === watches) this.#clusters.delete(cluster);
      onKeysChanged();
    });
  }

  keys(): string[] {
    return [...this.#clusters].flatMap(([cluster, watches]) => [...watches.keys()].map((key) => `${cluster}/${key}`));
  }

  /** Only the replica that runs a member's ClusterActor has its credentials. */
  isLocal(key: string): boolean {
    return !key.startsWith(`${HUB}/`);
  }

  onKeysChanged(listener: () => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    signal.addEventListener('abort', () => this.#listeners.delete(listener));
  }

  start(context: ActorContext): Behaviour<never> {
    const work = context.queue({ name: 'reconcile Seaweed', run: () => this.#reconcile(context, secrets) });
    const enqueue = (): void => work.add(context.key);
    const secrets: SecretWatch = new SecretWatch(context.signal, enqueue);
    this.#enqueuers.set(context.key, enqueue);
    context.signal.addEventListener('abort', () => this.#enqueuers.delete(context.key));
    enqueue();
    return {};
  }

  async #reconcile({ key, signal, log, assertEntitled }: ActorContext, secrets: SecretWatch): Promise<Outcome> {
    const [cluster = '', namespace, name = ''] = key.split('/');
    // New credentials replace the watches, so each reconcile looks them up again.
    const watches = this.#clusters.get(cluster);
    if (!watches) return settled;
    watches.watchChildren();
    const api = watches.options.api.within({
      signal,
      assertEntitled() {
        watches.options.signal.throwIfAborted();
        assertEntitled();
      },
    });
    const watchSecret = secrets.begin(() => watches.secrets);
    return reconcile({ name, namespace }, { api, warnings: new Warnings(api, log), watches, watchSecret });
  }
}
