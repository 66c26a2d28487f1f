import { z } from 'zod';
import { type ActorContext, type ActorKind, type Behaviour, type Outcome, settled, Warnings } from '../index.js';
import { ServiceMonitors } from './kinds.js';
import { reconcile } from './reconcile.js';
import { Site, type SiteOptions } from './site.js';

/** The hub's name in an address, as it is with `--local-cluster`. */
export const HUB = 'local';

/** One SeaweedActor per Seaweed on each watched cluster, at `seaweed/CLUSTER/NAMESPACE/NAME`. */
export class SeaweedActors implements ActorKind<never> {
  readonly kind = 'seaweed';
  readonly schema = z.never();
  readonly #sites = new Map<string, Site>();
  readonly #nudges = new Map<string, () => void>();
  readonly #listeners = new Set<() => void>();

  /** Reconciles a cluster's Seaweeds until the signal aborts. Stopping changes nothing on the cluster. */
  open(cluster: string, options: Pick<SiteOptions, 'api' | 'signal' | 'onProblem'>): void {
    if (options.signal.aborted) return;
    const onKeysChanged = (): void => this.#listeners.forEach((listener) => listener());
    const site = new Site({ ...options, onKeysChanged, enqueue: (key) => this.#nudges.get(`${cluster}/${key}`)?.() });
    this.#sites.set(cluster, site);
    options.signal.addEventListener('abort', () => {
      if (this.#sites.get(cluster) === site) this.#sites.delete(cluster);
      onKeysChanged();
    });
  }

  keys(): string[] {
    return [...this.#sites].flatMap(([cluster, site]) => [...site.keys()].map((key) => `${cluster}/${key}`));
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
    const work = context.queue({ name: 'reconcile Seaweed', run: () => this.#reconcile(context) });
    const enqueue = (): void => work.add(context.key);
    this.#nudges.set(context.key, enqueue);
    context.signal.addEventListener('abort', () => this.#nudges.delete(context.key));
    enqueue();
    return {};
  }

  async #reconcile({ key, signal, log, assertEntitled }: ActorContext): Promise<Outcome> {
    const [cluster = '', namespace, name = ''] = key.split('/');
    // New credentials replace the watches, so each reconcile looks them up again.
    const site = this.#sites.get(cluster);
    if (!site) return settled;
    site.followChildren();
    const api = site.options.api.within({
      signal,
      assertEntitled() {
        site.options.signal.throwIfAborted();
        assertEntitled();
      },
    });
    const onMonitors = (): void => site.follow(ServiceMonitors);
    return reconcile(
      { name, namespace },
      { api, warnings: new Warnings(api, log), operator: site.operator, onMonitors },
    );
  }
}
