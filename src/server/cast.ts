import pLimit from 'p-limit';
import { z } from 'zod';
import { Sources } from '../actors/cluster/sources.js';
import { clusterVisitors } from '../actors/cluster/visitor.js';
import { crdInstaller } from '../actors/singleton/crds.js';
import { queueSweeper } from '../actors/singleton/housekeeping.js';
import { after, singletonActors } from '../actors/singleton/kind.js';
import type { ActorContext, ActorKind } from '../system/actor.js';
import { type Backoff, backoffMs } from '../system/backoff.js';
import { pause } from '../system/clock.js';
import { messageOf } from '../system/errors.js';
import { settled } from '../system/work-queue.js';
import type { Client, Controller, Module, Setup } from './config.js';
import { assertDistinct } from './options.js';

// Turns what modules declare into kinds of actor, so that all of it gets locks, restarts and the gate on writes.

const RELAUNCH: Backoff = { firstMs: 100, longestMs: 30_000 };

/** A throw is the caller's to handle. A rejection comes too late for that, and unheard it would end the process. */
function launch(controller: Controller, context: ActorContext, setup: Setup): void {
  const { signal, log, clock } = context;
  const follow = (run: unknown, failures: number): void => {
    void Promise.resolve(run).catch(async (error: unknown) => {
      if (!signal.aborted) log.warn({ failures, cause: messageOf(error) }, 'a controller failed and will run again');
      await pause(backoffMs(RELAUNCH, failures), signal, clock);
      if (signal.aborted) return;
      const rerun = Promise.resolve().then(() => controller(context, setup));
      follow(rerun, failures + 1);
    });
  };
  follow(controller(context, setup), 1);
}

function limited(kind: ActorKind, concurrency: number): ActorKind {
  if (concurrency === Infinity) return kind;
  const limit = pLimit(concurrency);
  // The kind may be an instance of a class, whose methods a spread would lose.
  return {
    kind: kind.kind,
    schema: kind.schema,
    gauges: kind.gauges,
    outline: kind.outline?.bind(kind),
    keys: () => kind.keys(),
    isLocal: kind.isLocal?.bind(kind),
    onKeysChanged: kind.onKeysChanged?.bind(kind),
    start: (context) =>
      kind.start({
        ...context,
        queue: (work) =>
          context.queue({ ...work, run: (key) => limit(() => (context.signal.aborted ? settled : work.run(key))) }),
      }),
  };
}

function singletonsOf(
  { singletons = {}, singletonSetup }: Module,
  setup: Setup,
): [string, (context: ActorContext) => Promise<void>][] {
  let prepared: Promise<unknown> | undefined;
  const prepare = async (): Promise<void> => {
    prepared ??= Promise.resolve(singletonSetup?.(setup));
    await prepared.catch((error: unknown) => {
      prepared = undefined;
      throw error;
    });
  };
  return Object.entries(singletons).map(([name, singleton]) => [
    name,
    async (context) => {
      await prepare();
      if (!context.signal.aborted) launch(singleton, context, setup);
    },
  ]);
}

/** The server's own singletons run at once, since a start waits for the CRDs. Those of modules wait for `started`. */
export function singletonKind(setup: Setup, started: Promise<void>): ActorKind {
  const { options, backplane } = setup.parts;
  const kinds = options.modules.flatMap(({ schemas = [] }) => schemas);
  const declared = options.modules.flatMap((module) => singletonsOf(module, setup));
  return singletonActors(
    new Map([
      ['crds', crdInstaller(setup.hub, kinds)],
      ['queues', queueSweeper(backplane)],
      ...declared.map(([name, singleton]) => [name, after(started, singleton)] as const),
    ]),
  );
}

function controllerKinds(setup: Setup): ActorKind[] {
  const { modules, replicaId } = setup.parts.options;
  const declared = modules.flatMap(({ controllers = {} }) => Object.entries(controllers));
  const byKey = new Map(declared.map(([name, controller]) => [`${name}/${replicaId}`, controller]));
  const kind: ActorKind<never> = {
    kind: 'controller',
    schema: z.never(),
    keys: () => byKey.keys(),
    isLocal: () => true,
    start(context) {
      const controller = byKey.get(context.key);
      if (controller) launch(controller, context, setup);
      return {};
    },
  };
  return byKey.size > 0 ? [kind] : [];
}

/** Every kind but the singletons. `keep` takes the clients that they need. */
export function actorKinds(setup: Setup, keep: (client: Client) => void): ActorKind[] {
  const { modules, concurrency } = setup.parts.options;
  const declared = modules.flatMap(({ actors = [] }) => actors.map((make) => make(setup)));
  const kinds = [...controllerKinds(setup), ...declared].map((kind) => limited(kind, concurrency));
  assertDistinct('kind of actor', ['singleton', ...kinds.map(({ kind }) => kind)]);
  const hasComponents = modules.some(({ clusterComponents }) => clusterComponents?.length);
  if (!hasComponents || kinds.some(({ kind }) => kind === 'cluster')) {
    return kinds;
  }
  const sources = new Sources({ ...setup, api: setup.hub }, setup.log);
  keep(sources);
  return [...kinds, clusterVisitors({ ...setup, sources })];
}
