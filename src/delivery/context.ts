import { renderedRevisionOf } from '../domain/install/pinned-labels.js';
import { describe, type Identity } from '../domain/manifest.js';
import { type Redact, redacting } from '../domain/redact.js';
import { deletesData } from '../domain/removal/data.js';
import type { GuardSettings } from '../domain/removal/guard.js';
import { isApproved } from '../domain/removal/held-revision.js';
import { type KeptData, keptMessage, type KeptObject, keptSummary } from '../domain/removal/kept.js';
import type { KubeApi } from '../kube/api.js';
import type { Warnings } from '../kube/events.js';
import type { Hub } from '../kube/hub.js';
import { examples } from '../resources/examples.js';
import { metadataOf } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';
import type { Install } from '../resources/ocm/addon.js';
import type { ManagedCluster } from '../resources/ocm/cluster.js';
import type { Artifacts } from '../sources/artifacts.js';
import type { Renders } from '../sources/renders.js';
import type { Artifact, Render } from '../sources/source.js';
import type { ActorContext } from '../system/actor.js';
import { TryAgain } from '../system/errors.js';
import { Adopters } from './adopters.js';
import { KeptRecords } from './kept-records.js';

export const CONTENT_IS_LOST = 'the hub does not hold the content of this revision';

/** What all the deliveries of a replica share. */
export interface DeliveryOptions {
  readonly hub: Hub;
  readonly artifacts: Artifacts;
  readonly guard: GuardSettings;
  readonly hookDeadlineMs: number;
}

/** What the actor that runs a delivery adds. */
export interface ActorOptions extends DeliveryOptions {
  readonly actor: Pick<ActorContext, 'clock' | 'log' | 'signal'>;
  /** The hub, under the actor's lock. */
  readonly api: KubeApi;
  readonly warnings: Warnings;
}

/** The runs of a hook that is run again whenever it fails. */
export interface HookFailures {
  readonly count: number;
  readonly why: string;
}

/** One add-on on one cluster: what its delivery asks the hub and tells it. Only `managedCluster` comes from a cache. */
export class InstallContext {
  readonly hub: Hub;
  readonly api: KubeApi;
  readonly actor: ActorOptions['actor'];
  readonly artifacts: Artifacts;
  readonly adopters: Adopters;
  #hookFailures: Map<string, HookFailures> | undefined;
  #lastRender: Pick<Render, 'secrets' | 'note' | 'renewAt'> | undefined;

  constructor(
    readonly addon: string,
    readonly cluster: string,
    readonly renders: Renders,
    readonly options: ActorOptions,
  ) {
    ({ hub: this.hub, api: this.api, actor: this.actor, artifacts: this.artifacts } = options);
    this.adopters = new Adopters(this, options.guard.graceMs);
  }

  /** By the hook's id. The objects that could tell are deleted to make room for the next run. */
  get hookFailures(): Map<string, HookFailures> {
    return (this.#hookFailures ??= new Map());
  }

  /** The note of the last render, which is null if it had none. It is not known before the first. */
  get renderNote(): string | null | undefined {
    return this.#lastRender && (this.#lastRender.note ?? null);
  }

  /** How long the last render is still good for. */
  get renewsInMs(): number {
    return (this.#lastRender?.renewAt ?? Infinity) - Date.now();
  }

  /** Keeps what later passes and messages need to know of a render. */
  noteRender({ secrets = [], note, renewAt }: Render): void {
    this.#lastRender = { secrets, note, renewAt };
  }

  get keptRecords(): KeptRecords {
    return new KeptRecords(this.api, this.hub.namespace);
  }

  get managedCluster(): ManagedCluster {
    const cluster = this.hub.clusters.get(this.cluster);
    if (!cluster) throw new TryAgain('the ManagedCluster is not there yet');
    return cluster;
  }

  readAddon(): Promise<Stored | undefined> {
    return this.api.get(metadataOf(this.hub.addonApi.addons), { name: this.addon });
  }

  readInstall(cluster = this.cluster): Promise<Install | undefined> {
    return this.api.get(this.hub.addonApi.installs, { namespace: cluster, name: this.addon });
  }

  async deletesData(): Promise<boolean> {
    return deletesData(await this.readAddon());
  }

  /** Whether a revision that looks like an accident may go ahead. */
  async isApproved(): Promise<boolean> {
    if (!this.options.guard.enabled) return true;
    const install = await this.readInstall();
    return install !== undefined && isApproved(install, this.managedCluster);
  }

  /** Takes the revision's secret values, and those that were read from the cluster, out of a text. */
  redactorOf(artifact: Artifact | undefined): Redact {
    return (text) => {
      const rest = redacting(this.#lastRender?.secrets ?? [])(text);
      return artifact?.redactor(this.hub.clusters.get(this.cluster))(rest) ?? rest;
    };
  }

  /** The same for the revision that the install has recorded. */
  async redactor(): Promise<Redact> {
    const install = await this.readInstall();
    return this.redactorOf(await this.artifacts.load(this.addon, install && renderedRevisionOf(install)));
  }

  /** Puts an Event on the add-on. */
  async warn(reason: string, message: string): Promise<void> {
    const object = await this.readAddon();
    if (object) await this.options.warnings.give({ kind: this.hub.addonApi.addons, object, reason, message });
  }

  /** Puts kept data on record and names it in an Event. That comes before anything is deleted. */
  async announceKept(
    objects: readonly KeptObject[],
    deleted: readonly Identity[],
    records: KeptData['records'],
  ): Promise<void> {
    const { addon, cluster, keptRecords } = this;
    const kept: KeptData = {
      version: 1,
      addon,
      cluster,
      objects: [...objects],
      deleted: examples(deleted.map(describe), 4) || undefined,
      records: { ...records, hub: [keptRecords.identityOf({ cluster, addon }), ...records.hub] },
    };
    if (objects.length === 0) return keptRecords.put(kept);
    const redact = await this.redactor();
    await keptRecords.put(kept, keptSummary(kept, redact));
    await this.warn('DataKept', keptMessage(kept, redact));
  }

  /** Names what a prune leaves for other reasons than being data. */
  async warnOfLeft(left: string | undefined, verb: 'Pruned on' | 'Removed from' = 'Pruned on'): Promise<void> {
    if (left) await this.warn('LeftBehind', `${verb} ${this.cluster}, but ${(await this.redactor())(left)}`);
  }
}
