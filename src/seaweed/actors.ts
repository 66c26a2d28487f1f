import { z } from 'zod';
import { type ActorContext, type ActorKind, type Behaviour, type Outcome, settled, Warnings } from '../index.js';
import { ClusterWatches, type ClusterWatchOptions, type Task } from './cluster-watches.js';
import type { ClusterContext } from './context.js';
import { reconcile } from './reconcile.js';
import { S3Reconciler } from './s3/reconcile.js';
import { SecretWatch } from './secret-watch.js';

/** The hub's name in an address, as it is with `--local-cluster`. */
export const HUB = 'local';

type Run = (context: ClusterContext) => Promise<Outcome>;

/** An actor at `seaweed/CLUSTER/NAMESPACE/NAME` for each Seaweed that exists, or that an S3 object refers to. */
export class SeaweedActors implements ActorKind<never> {
  readonly kind = 'seaweed';
  readonly schema = z.never();
  readonly #clusters = new Map<string, ClusterWatches>();
  readonly #enqueuers = new Map<string, Record<Task, () => void>>();
  readonly #listeners = new Set<() => void>();

  /** Reconciles a cluster's Seaweeds until the signal aborts. Stopping changes nothing on the cluster. */
  watchCluster(
    cluster: string,
    options: Pick<ClusterWatchOptions, 'api' | 'signal' | 'onProblem'>,
  ): ClusterWatches | undefined {
    if (options.signal.aborted) return undefined;
    const onKeysChanged = (): void => this.#listeners.forEach((listener) => listener());
    const enqueue = (key: string, task: Task): void => this.#enqueuers.get(`${cluster}/${key}`)?.[task]();
    const watches = new ClusterWatches({ ...options, onKeysChanged, enqueue });
    this.#clusters.set(cluster, watches);
    options.signal.addEventListener('abort', () => {
      if (this.#clusters.get(cluster) === watches) this.#clusters.delete(cluster);
      onKeysChanged();
    });
    return watches;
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

  start(actor: ActorContext): Behaviour<never> {
    const [cluster = '', namespace = '', name = ''] = actor.key.split('/');
    const ref = { namespace, name };
    const s3 = new S3Reconciler(ref);
    // Each has its own queue, so that a slow filer does not delay the repair of its own pods.
    const workloads = this.#queue(actor, cluster, 'reconcile Seaweed', async (context) => {
      if (!context.watches.hasSeaweed(ref)) return settled;
      context.watches.watchChildren();
      // A problem that comes back after its Event has expired gets a new one.
      return reconcile(ref, { ...context, warnings: new Warnings(context.api, context.log) });
    });
    const pass = this.#queue(actor, cluster, 'reconcile S3 objects', (context) => s3.run(context));
    const enqueuers = {
      workloads,
      s3: (): void => {
        s3.resetBackoff();
        pass();
      },
    };
    this.#enqueuers.set(actor.key, enqueuers);
    actor.signal.addEventListener('abort', () => this.#enqueuers.delete(actor.key));
    workloads();
    pass();
    return {};
  }

  /** Returns the function that enqueues the work. */
  #queue(actor: ActorContext, cluster: string, name: string, run: Run): () => void {
    const { key, log, signal } = actor;
    const enqueue = (): void => work.add(key);
    const secrets = new SecretWatch(signal, enqueue);
    let access: Omit<ClusterContext, 'watchSecret'> | undefined;
    const work = actor.queue({
      name,
      run: async () => {
        // New credentials replace the watches, so each run looks them up again.
        const watches = this.#clusters.get(cluster);
        if (!watches) return settled;
        if (access?.watches !== watches) {
          const api = watches.apiFor(actor);
          access = { api, log, warnings: new Warnings(api, log), watches };
        }
        return run({ ...access, watchSecret: secrets.begin(() => watches.secrets) });
      },
    });
    return enqueue;
  }
}
