import { isHookWork, summarizeWork } from '../../delivery/manifestwork/summary.js';
import { Selection, viewOf } from '../../domain/addon/selection.js';
import type { ObservedState } from '../../domain/install/action.js';
import { availabilityOf } from '../../domain/install/progress.js';
import type { WorkSummary } from '../../domain/install/works.js';
import type { Decisions } from '../../domain/placement/decisions.js';
import type { GuardSettings } from '../../domain/removal/guard.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { Warnings } from '../../kube/events.js';
import type { Hub } from '../../kube/hub.js';
import { Index } from '../../kube/indexer.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { ADDON_NAME_LABEL, ManifestWorks } from '../../resources/ocm/work.js';
import { isLabelValue } from '../../resources/selectors.js';
import type { ChartRenderer } from '../../sources/helm/renderer.js';
import { Renders } from '../../sources/renders.js';
import type { Revisions } from '../../sources/revisions.js';
import type { ActorContext } from '../../system/actor.js';
import type { Report } from './messages.js';

/** On works that an add-on in hosted mode puts in another cluster's namespace. */
const ADDON_NAMESPACE_LABEL = 'open-cluster-management.io/addon-namespace';

export interface AddonOptions {
  readonly hub: Hub;
  readonly revisions: Revisions;
  readonly renderer: ChartRenderer;
  readonly guard: GuardSettings;
  readonly hookDeadlineMs: number;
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

/** Everything that one AddonActor knows. Only it watches its add-on's installs and works. */
export class AddonContext {
  readonly name: string;
  readonly hub: Hub;
  readonly revisions: Revisions;
  readonly api: KubeApi;
  readonly warnings: Warnings;
  /** By cluster. */
  readonly renders: Renders;
  readonly installs: Cache<Install>;
  readonly works: Cache<WorkSummary>;
  readonly decisions = new Map<string, Decisions>();
  readonly reports = new Map<string, Report>();
  /** Kept apart, because the add-on's status looks at it for every cluster whenever one of them changes. */
  readonly availability = new Map<string, boolean>();
  readonly #worksByCluster: Index<WorkSummary>;

  constructor(
    readonly context: ActorContext,
    readonly options: AddonOptions,
    onWatchState: (problem: string | undefined) => void,
    enqueue: (cluster: string) => void,
  ) {
    this.renders = new Renders(options.renderer, context.signal, enqueue);
    this.name = context.key;
    this.hub = options.hub;
    this.revisions = options.revisions;
    this.api = options.hub.api.within(context);
    this.warnings = new Warnings(this.api, context.log);
    this.installs = watchInstalls(this.api, this.hub, this.name, onWatchState);
    this.installs.subscribe(({ object: { metadata }, after }) => {
      const [cluster, isAvailable] = [metadata.namespace ?? '', availabilityOf(after)];
      if (isAvailable === undefined) this.availability.delete(cluster);
      else this.availability.set(cluster, isAvailable);
    }, context.signal);
    // No work can be labelled with a name that is too long, and asking for one would be an error.
    const ours = isLabelValue(this.name)
      ? `${ADDON_NAME_LABEL}=${this.name}`
      : `${ADDON_NAME_LABEL},!${ADDON_NAME_LABEL}`;
    const query = { labelSelector: `${ours},!${ADDON_NAMESPACE_LABEL}` };
    this.works = Cache.watch(this.api, { kind: ManifestWorks, query, project: summarizeWork, onState: onWatchState });
    this.#worksByCluster = new Index(this.works, ({ metadata }) => [metadata.namespace ?? ''], context.signal);
  }

  get addon(): Addon | undefined {
    return this.hub.addons.get(this.name);
  }

  get synced(): boolean {
    return this.installs.synced && this.works.synced;
  }

  installOn(cluster: string): Install | undefined {
    return this.installs.get({ namespace: cluster, name: this.name });
  }

  installsByCluster(): Map<string, Install> {
    return new Map(this.installs.values().map((install) => [install.metadata.namespace ?? '', install]));
  }

  worksOn(cluster: string, { hooks = false } = {}): WorkSummary[] {
    return this.#worksByCluster.get(cluster).filter((work) => hooks || !isHookWork(work, this.name));
  }

  selectionOf(addon: Addon): Selection {
    return new Selection(addon, (key) => viewOf(this.hub.placements.get(key), this.decisions.get(key)));
  }

  situationOn(name: string, addon: Addon, selection = this.selectionOf(addon)): ObservedState {
    return { addon, selection, name, cluster: this.hub.clusters.get(name), install: this.installOn(name) };
  }

  /** Of every cluster that has an install or is selected. */
  observations(addon: Addon): ObservedState[] {
    const selection = this.selectionOf(addon);
    const names = new Set([...this.installsByCluster().keys(), ...selection.clusters]);
    return [...names].map((name) => this.situationOn(name, addon, selection));
  }

  /** Puts an Event on the add-on. */
  async warn(reason: string, message: string): Promise<void> {
    const { addon: object } = this;
    if (object) await this.warnings.give({ kind: this.hub.addonApi.addons, object, reason, message });
  }

  /** Patches the add-on's metadata. Troupe never touches its spec. */
  async amend(addon: Addon, metadata: Readonly<Record<string, unknown>>): Promise<Addon> {
    return this.hub.addons.learn(await this.api.patch(this.hub.addonApi.addons, addon, { metadata }));
  }
}
