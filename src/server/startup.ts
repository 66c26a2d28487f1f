import { installCrd, unserved } from '../actors/singleton/crds.js';
import { recur } from '../actors/singleton/kind.js';
import type { ApiRouter } from '../api/router.js';
import type { CustomKind } from '../resources/kind.js';
import { pause } from '../system/clock.js';
import { messageOf } from '../system/errors.js';
import { actorKinds, singletonKind } from './actor-kinds.js';
import type { Client, Module, Setup } from './config.js';
import { openHttpApi } from './http-api.js';
import type { Services } from './services.js';

/** Optional CRDs are installed together with the others, so one that is missing after this long has been refused. */
const OPTIONAL_CRD_MS = 2000;

function setupOf(services: Services, modules: readonly Module[]): Setup {
  const { options, signal } = services;
  const setup: Setup = {
    ...{ name: options.name, namespace: options.namespace, log: options.log, signal, services },
    hub: services.hubConnection.api.within({ signal }),
    connect: services.connectToMember,
    watch: (kind, query) => services.caches.of(kind, query),
    every: (context, periodMs, job) => recur(context, services.backplane.scheduler, periodMs, job),
    componentsFor: (context) =>
      modules.flatMap(({ clusterComponents = [] }) => clusterComponents.map((make) => make(context, setup))),
  };
  return setup;
}

/** Takes a server from open connections to running actors, in the order that docs/library.md states. */
export class Startup {
  /** In the order in which they were opened. */
  readonly clients: Client[] = [];
  api: ApiRouter | undefined;
  /** What the start is waiting for, until it is done. */
  waitingFor: string | undefined = 'the CRDs have not been looked for yet';
  readonly #setup: Setup;

  constructor(
    readonly services: Services,
    private readonly modules: readonly Module[],
  ) {
    this.#setup = setupOf(services, modules);
  }

  async run(): Promise<void> {
    const { options, runtime, caches, metrics, signal } = this.services;
    const { enableControllers, enableApi } = options;
    const { modules } = this;
    const setup = this.#setup;
    let markStarted = (): void => undefined;
    if (enableControllers) {
      runtime.host(singletonKind(setup, modules, new Promise((resolve) => (markStarted = resolve))));
    }

    const schemas = new Map(modules.flatMap((module) => module.schemas ?? []).map((kind) => [kind.plural, kind]));
    await this.#awaitCrds([...schemas.values()]);
    this.waitingFor = 'the server is starting';
    for (const open of modules.flatMap(({ clients = [] }) => clients)) await this.#open(open);
    for (const { customizeSchemas } of modules) await this.#step(() => customizeSchemas?.(schemas, setup));
    for (const { globalSetup } of modules) await this.#step(() => globalSetup?.(setup));
    const kinds = enableControllers ? actorKinds(setup, modules, (client) => this.clients.push(client)) : [];
    const api = enableApi ? await this.#step(() => openHttpApi(setup, modules, schemas)) : undefined;
    for (const { preStart } of modules) await this.#step(() => preStart?.(setup));
    this.api = api;

    // An actor that started on a cache which is still filling would take what is missing for gone.
    while (!caches.synced || this.clients.some(({ synced }) => synced === false)) {
      await this.#step(() => pause(20, signal));
    }
    for (const kind of kinds) {
      metrics.expect(kind);
      runtime.host(kind);
    }
    this.waitingFor = undefined;
    markStarted();
  }

  async #step<T>(step: () => T | Promise<T>): Promise<T> {
    const result = await step();
    this.services.signal.throwIfAborted();
    return result;
  }

  /** A client that opens after the server has begun to stop is closed here, since nobody else knows of it. */
  async #open(open: (setup: Setup) => Client | undefined | Promise<Client | undefined>): Promise<void> {
    const { signal } = this.services;
    const client = await open(this.#setup);
    if (signal.aborted) await client?.close?.();
    else if (client) this.clients.push(client);
    signal.throwIfAborted();
  }

  async #awaitCrds(kinds: readonly CustomKind[]): Promise<void> {
    const { options, hubConnection, signal } = this.services;
    let optionalUntil: number | undefined;
    for (let tries = 1; ; tries++) {
      try {
        const missing = await this.#missingAmong(kinds, tries);
        const needed = missing.find(({ kind }) => !kind.optional);
        if (needed) throw new Error(needed.problem);
        optionalUntil ??= performance.now() + OPTIONAL_CRD_MS;
        if (missing.length === 0 || performance.now() > optionalUntil) {
          for (const { problem } of missing) options.log.warn({ cause: problem }, 'starting without a CRD');
          return;
        }
      } catch (error) {
        signal.throwIfAborted();
        const waitingFor = `waiting for the hub ${hubConnection.server}: ${messageOf(error)}`;
        if (waitingFor !== this.waitingFor) options.log.info({ cause: messageOf(error) }, 'waiting for the hub');
        this.waitingFor = waitingFor;
      }
      await this.#step(() => pause(tries < 50 ? 200 : 2000, signal));
    }
  }

  async #missingAmong(kinds: readonly CustomKind[], tries: number): ReturnType<typeof unserved> {
    const { hub, signal, log } = this.#setup;
    const missing = await unserved(hub, kinds);
    if (this.services.options.enableControllers) return missing;
    // No singleton runs here. Installing is safe without a lock: it only creates, or upgrades on a precondition.
    const api = hub.within({ signal, assertEntitled: () => undefined });
    for (const kind of tries === 1 ? kinds : missing.map((each) => each.kind)) {
      await installCrd(api, kind, log).catch((error: unknown) => {
        if (missing.some((each) => each.kind === kind && !kind.optional)) throw error;
      });
    }
    return missing;
  }
}
