import { z } from 'zod';
import type { ActorContext, ActorKind, Behaviour } from '../../system/actor.js';
import { onAbort } from '../../system/signals.js';
import { settled, type WorkQueue } from '../../system/work-queue.js';
import type { MultiClusterOperator, OperatedCluster, OperatorTask, Watches } from './operator.js';

/** The hub's name in an address, as it is with `--local-cluster`. */
export const HUB = 'local';

/** An operator's actors: one for each key of each watched cluster. */
export class OperatorActors<W extends Watches, Task extends string> implements ActorKind<never> {
  readonly kind: string;
  readonly schema = z.never();
  readonly #clusters = new Map<string, { readonly cluster: OperatedCluster<Task>; readonly watches: W }>();
  readonly #enqueuers = new Map<string, (task: Task) => void>();
  readonly #listeners = new Set<() => void>();

  constructor(private readonly operator: MultiClusterOperator<W, Task>) {
    this.kind = operator.name;
  }

  /** Runs the cluster's actors until the signal aborts. Stopping changes nothing on the cluster. */
  watchCluster(name: string, { api, signal, onProblem }: Pick<OperatedCluster, 'api' | 'signal' | 'onProblem'>): W {
    const cluster: OperatedCluster<Task> = {
      ...{ api, signal, onProblem },
      apiFor: (actor) =>
        api.within({
          signal: actor.signal,
          assertEntitled() {
            signal.throwIfAborted();
            actor.assertEntitled();
          },
        }),
      onKeysChanged: () => this.#listeners.forEach((listener) => listener()),
      enqueue: (key, task) => this.#enqueuers.get(`${name}/${key}`)?.(task),
    };
    const watches = this.operator.watch(cluster);
    this.#clusters.set(name, { cluster, watches });
    onAbort(signal, () => {
      if (this.#clusters.get(name)?.cluster === cluster) this.#clusters.delete(name);
      cluster.onKeysChanged();
    });
    return watches;
  }

  keys(): string[] {
    return [...this.#clusters].flatMap(([name, { watches }]) => [...watches.keys()].map((key) => `${name}/${key}`));
  }

  /** Only the replica that runs a member's ClusterActor has its credentials. */
  isLocal(key: string): boolean {
    return !key.startsWith(`${HUB}/`);
  }

  onKeysChanged(listener: () => void, signal: AbortSignal): void {
    this.#listeners.add(listener);
    onAbort(signal, () => this.#listeners.delete(listener));
  }

  start(context: ActorContext): Behaviour<never> {
    const [clusterName = '', ...rest] = context.key.split('/');
    const queues = new Map<string, WorkQueue>();
    const enqueue = (task: string): void => queues.get(task)?.add(context.key);
    const tasks = this.operator.tasks({ key: rest.join('/'), context, enqueue });
    for (const [name, task] of Object.entries<OperatorTask<W>>(tasks)) {
      const run = async (): ReturnType<typeof task> => {
        const current = this.#clusters.get(clusterName);
        return current ? task(current.watches, current.cluster.apiFor(context)) : settled;
      };
      queues.set(name, context.queue({ name, run }));
      enqueue(name);
    }
    this.#enqueuers.set(context.key, enqueue);
    onAbort(context.signal, () => this.#enqueuers.delete(context.key));
    return {};
  }
}
