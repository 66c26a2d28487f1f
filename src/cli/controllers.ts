import type { Logger } from 'pino';
import { addonActors } from '../actors/addon/kind.js';
import { clusterActors } from '../actors/cluster/kind.js';
import { Sources } from '../actors/cluster/sources.js';
import { placementActors } from '../actors/placement/kind.js';
import { Hub } from '../actors/common/hub.js';
import { Revisions } from '../actors/common/revisions.js';
import { setStatuses, STANDARD_SETS, standardSets } from '../actors/singleton/cluster-sets.js';
import { crdInstaller, dialectOf } from '../actors/singleton/crds.js';
import { leftoverSweeper, queueSweeper } from '../actors/singleton/housekeeping.js';
import { after, type Singleton, singletonActors } from '../actors/singleton/kind.js';
import { tokenIn } from '../adapters/kubernetes/kubeconfig.js';
import type { Connect, Connection, HubAddress } from '../resources/api.js';
import type { ActorKind } from '../system/actor.js';
import { pause } from '../system/clock.js';
import { messageOf } from '../system/errors.js';
import type { Backplane } from '../system/ports.js';
import type { Runtime } from '../system/runtime.js';
import type { Settings } from './settings.js';

export interface Wiring {
  readonly settings: Settings;
  readonly runtime: Runtime;
  readonly backplane: Backplane;
  readonly hubConnection: Connection;
  readonly hubAddress: HubAddress;
  readonly connectToHub: () => Connection;
  readonly connectToMember: Connect;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** Puts the chosen controllers on the runtime: the singletons at once, and the rest when the hub has been read. */
export class Controllers {
  readonly #revisions: Revisions;
  #hub: Hub | undefined;
  #sources: Sources | undefined;
  #obstacle = 'the CRDs have not been looked for yet';

  constructor(private readonly wiring: Wiring) {
    this.#revisions = new Revisions(wiring.hubConnection.api, wiring.settings.namespace);
  }

  problems(): string[] {
    const hub = this.#hub;
    if (!hub) return [this.#obstacle];
    const missing =
      this.#runs('clusters') && hub.synced
        ? Object.keys(STANDARD_SETS).filter((name) => !hub.clusterSets.get(name))
        : [];
    return [
      ...hub.problems(),
      ...(this.#sources?.problems() ?? []),
      ...missing.map((name) => `the cluster set ${name} does not exist yet`),
    ];
  }

  async start(): Promise<void> {
    const { runtime, backplane, hubConnection } = this.wiring;
    const synced = this.#sync();
    const singletons = new Map<string, Singleton>([
      ['crds', crdInstaller(hubConnection.api)],
      ['queues', queueSweeper(backplane)],
    ]);
    if (this.#runs('clusters')) singletons.set('standard-sets', after(synced, standardSets));
    if (this.#runs('placements')) singletons.set('set-statuses', after(synced, setStatuses));
    if (this.#runs('addons')) {
      singletons.set(
        'leftovers',
        after(synced, (hub) => leftoverSweeper(hub, this.#revisions, backplane.scheduler)),
      );
    }
    runtime.host(singletonActors(singletons));
    await synced;
  }

  #runs(controller: Settings['controllers'][number]): boolean {
    return this.wiring.settings.controllers.includes(controller);
  }

  async #sync(): Promise<Hub> {
    const { runtime, signal } = this.wiring;
    const hub = await this.#findHub();
    const kinds = this.#kindsOn(hub);
    this.#hub = hub;
    // An actor that started on a cache which is still filling would take what is missing for gone.
    while (!hub.synced || this.#sources?.synced === false) {
      signal.throwIfAborted();
      await pause(20, signal);
    }
    for (const kind of kinds) runtime.host(kind);
    return hub;
  }

  async #findHub(): Promise<Hub> {
    const { hubConnection, settings, log, signal } = this.wiring;
    for (let tries = 1; ; tries++) {
      signal.throwIfAborted();
      try {
        const dialect = await dialectOf(hubConnection.api.within({ signal }));
        return new Hub({ api: hubConnection.api, namespace: settings.namespace, dialect, log, signal });
      } catch (error) {
        const obstacle = `waiting for the hub ${hubConnection.server}: ${messageOf(error)}`;
        if (obstacle !== this.#obstacle) log.info({ cause: messageOf(error) }, 'waiting for the hub');
        this.#obstacle = obstacle;
        await pause(tries < 50 ? 200 : 2000, signal);
      }
    }
  }

  #kindsOn(hub: Hub): ActorKind[] {
    const { settings, hubAddress, connectToHub, connectToMember, log } = this.wiring;
    const shared = { hub, hubAddress, revisions: this.#revisions, hookDeadlineMs: settings.hookDeadline };
    const graceMs = settings.removalGrace;
    const kinds: ActorKind[] = [];
    if (this.#runs('clusters')) {
      hub.watch('clusterSets');
      const sources = (this.#sources = new Sources(hub, log, {
        argocd: settings.argocdSecrets,
        'cluster-api': settings.clusterApiSecrets,
        'multicluster-runtime': settings.multiclusterRuntimeSecrets,
      }));
      const connections = { connect: connectToMember, connectToHub: settings.localCluster ? connectToHub : undefined };
      kinds.push(
        clusterActors({
          ...shared,
          ...connections,
          sources,
          tokenIn,
          graceMs,
          probeIntervalMs: settings.probeInterval,
        }),
      );
    }
    if (this.#runs('placements') || this.#runs('addons')) {
      kinds.push(placementActors(hub, { schedules: this.#runs('placements'), servesAddons: this.#runs('addons') }));
    }
    if (this.#runs('addons')) {
      const guard = {
        enabled: settings.removalGuard === 'on',
        graceMs,
        count: settings.removalHoldCount,
        share: settings.removalHoldPercent / 100,
      };
      kinds.push(addonActors({ ...shared, guard }));
    }
    return kinds;
  }
}
