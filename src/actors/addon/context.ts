import type { DeliveryOptions } from '../../delivery/context.js';
import { WorkStore } from '../../delivery/manifestwork/store.js';
import { Selection, viewOf } from '../../domain/addon/selection.js';
import type { ObservedState } from '../../domain/install/action.js';
import type { Decisions } from '../../domain/placement/decisions.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { Warnings } from '../../kube/events.js';
import type { Hub } from '../../kube/hub.js';
import { settleStatus } from '../../kube/status.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import type { ActorContext } from '../../system/actor.js';
import type { Http } from '../../system/http.js';
import type { AddonEvent } from './messages.js';

export interface AddonOptions extends DeliveryOptions {
  /** For asking Prometheus. */
  readonly http: Http;
}

export function watchInstalls(
  api: KubeApi,
  hub: Hub,
  addon: string,
  onState: (problem: string | undefined) => void,
): Cache<Install> {
  return Cache.watch(api, {
    kind: hub.addonApi.installs,
    query: { fieldSelector: `metadata.name=${addon}` },
    project: whole,
    onState,
  });
}

/** What both halves of an AddonActor read: the caches, and the Placements' decisions. Only it watches its installs and works. */
export class AddonContext {
  readonly name: string;
  readonly hub: Hub;
  readonly api: KubeApi;
  readonly warnings: Warnings;
  readonly installs: Cache<Install>;
  readonly works: WorkStore;

  constructor(
    readonly actor: ActorContext<AddonEvent>,
    readonly options: AddonOptions,
    /** By Placement. The actor writes it. */
    private readonly decisions: ReadonlyMap<string, Decisions>,
  ) {
    this.hub = options.hub;
    this.name = actor.key;
    this.api = this.hub.api.within(actor);
    this.warnings = new Warnings(this.api, actor.log);
    const onState = (cause: string | undefined): void => {
      if (cause) actor.log.warn({ cause }, 'cannot watch the hub');
      actor.notify({ is: 'own watch changed' });
    };
    this.installs = watchInstalls(this.api, this.hub, this.name, onState);
    this.works = new WorkStore(this.api, this.name, actor.signal, onState);
  }

  get addon(): Addon | undefined {
    return this.hub.addons.get(this.name);
  }

  get synced(): boolean {
    return this.installs.synced && this.works.cache.synced;
  }

  installOn(cluster: string): Install | undefined {
    return this.installs.get({ namespace: cluster, name: this.name });
  }

  installsByCluster(): Map<string, Install> {
    return new Map(this.installs.values().map((install) => [install.metadata.namespace ?? '', install]));
  }

  selectionOf(addon: Addon): Selection {
    return new Selection(addon, (key) => viewOf(this.hub.placements.get(key), this.decisions.get(key)));
  }

  observe(name: string, addon: Addon, selection = this.selectionOf(addon)): ObservedState {
    return { addon, selection, name, cluster: this.hub.clusters.get(name), install: this.installOn(name) };
  }

  /** Every cluster that has an install or is selected. */
  observeAll(addon: Addon): ObservedState[] {
    const selection = this.selectionOf(addon);
    const names = new Set([...this.installsByCluster().keys(), ...selection.clusters]);
    return [...names].map((name) => this.observe(name, addon, selection));
  }

  /** Puts an Event on the add-on. */
  async warn(reason: string, message: string, key?: string): Promise<void> {
    const { addon: object } = this;
    if (object) await this.warnings.give({ kind: this.hub.addonApi.addons, object, reason, message, key });
  }

  /** Troupe never touches an add-on's spec. */
  async patchAddon(addon: Addon, metadata: Readonly<Record<string, unknown>>): Promise<Addon> {
    return this.hub.addons.learn(await this.api.patch(this.hub.addonApi.addons, addon, { metadata }));
  }

  async patchInstall(install: Install, metadata: Readonly<Record<string, unknown>>): Promise<Install> {
    return this.installs.learn(await this.api.patch(this.hub.addonApi.installs, install, { metadata }));
  }

  async settleInstall(install: Install, status: NonNullable<Install['status']>): Promise<Install> {
    return this.installs.learn(await settleStatus(this.api, this.hub.addonApi.installs, install, status));
  }
}
