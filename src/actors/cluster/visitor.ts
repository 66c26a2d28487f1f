import { z } from 'zod';
import { type Connect, type KubeApi, KubeconfigRefused } from '../../kube/api.js';
import { Secrets } from '../../resources/core.js';
import { clusterNameProblem } from '../../resources/marks.js';
import type { ActorContext, ActorKind } from '../../system/actor.js';
import { TryAgain } from '../../system/errors.js';
import { type Outcome, settled } from '../../system/work-queue.js';
import { RunningActors } from '../running.js';
import type { ComponentsFor } from './component.js';
import { clustersIn } from './formats.js';
import { Link } from './link.js';
import { winnerAmong } from './precedence.js';
import { digestOf, type Sources } from './sources.js';

const PROBE_INTERVAL_MS = 10_000;

export interface VisitorOptions {
  readonly hub: KubeApi;
  readonly namespace: string;
  readonly signal: AbortSignal;
  readonly sources: Sources;
  readonly connect: Connect;
  readonly componentsFor: ComponentsFor;
}

function visit(context: ActorContext, options: VisitorOptions): { enqueue(): void; stop(): void } {
  const { key: name, log } = context;
  const { sources, namespace: ownNamespace } = options;
  const report = (): void => {
    const { health } = link;
    const fault = health.is === 'down' ? health.fault : health.is === 'up' ? health.newer : undefined;
    if (fault) log.warn({ reason: fault.reason, cause: fault.message }, 'cannot use the cluster');
  };
  const link = new Link({
    context,
    components: options.componentsFor(context),
    probeIntervalMs: PROBE_INTERVAL_MS,
    shown: () => undefined,
    onChange: report,
  });
  let offered: string | undefined;
  const run = async (): Promise<Outcome> => {
    const outline = winnerAmong(sources.naming(name), { ownNamespace, incumbent: undefined });
    if (!outline || outline.digests.get(name) === offered) return settled;
    const secret = await options.hub.within(context).get(Secrets, outline.metadata);
    const content = secret && clustersIn(secret, outline.format).get(name);
    if (!content) throw new TryAgain('the Secret has changed');
    offered = digestOf(content);
    link.offer(() => {
      if (content instanceof KubeconfigRefused) throw content;
      return options.connect(content, outline.format.author);
    });
    report();
    return settled;
  };
  const work = context.queue({ name: 'connect', run });
  work.add(name);
  return { enqueue: () => work.add(name), stop: () => link.disconnect() };
}

/** Houses cluster components in a server that leaves ManagedClusters to someone else. It writes nothing to the hub. */
export function clusterVisitors(options: VisitorOptions): ActorKind<never> {
  const { sources, namespace, signal } = options;
  const running = new RunningActors();
  for (const { cache } of sources.all) running.follow(cache, (secret) => secret.digests.keys(), signal);
  return {
    kind: 'cluster',
    schema: z.never(),
    keys: () => sources.clusterNames().filter((name) => !clusterNameProblem(name, namespace)),
    onKeysChanged(listener, until) {
      for (const { cache } of sources.all) cache.subscribe(listener, until);
    },
    start: (context) => running.add(context, visit(context, options)),
  };
}
