import type { Redact } from '../../domain/redact.js';
import { deletesData } from '../../domain/removal/data.js';
import type { GuardSettings } from '../../domain/removal/guard.js';
import { isApproved } from '../../domain/removal/held-revision.js';
import type { KubeApi } from '../../kube/api.js';
import type { Warnings } from '../../kube/events.js';
import type { Hub } from '../../kube/hub.js';
import { metadataOf } from '../../resources/kind.js';
import { isCleared } from '../../resources/marks.js';
import { isDeleting, type Stored } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { revisionOf } from '../../resources/ocm/references.js';
import { redactorFor } from '../../sources/helm/inputs.js';
import type { Renders } from '../../sources/renders.js';
import type { Revisions } from '../../sources/revisions.js';
import type { ActorContext } from '../../system/actor.js';
import { TryAgain } from '../../system/errors.js';
import { Adopters } from '../adopters.js';
import { KeptRecords } from '../kept-records.js';

export interface HubClientOptions {
  readonly revisions: Revisions;
  /** By add-on. */
  readonly renders: Renders;
  readonly context: ActorContext;
  readonly hub: Hub;
  readonly hubApi: KubeApi;
  readonly warnings: Warnings;
  readonly guard: GuardSettings;
  /** Has another add-on on this member look again. */
  readonly enqueue: (addon: string) => void;
}

/** What one add-on's delivery to one member asks the hub, past every cache, and what it tells it. */
export class HubClient {
  readonly adopters: Adopters;
  readonly keptRecords: KeptRecords;

  constructor(
    private readonly addon: string,
    private readonly options: HubClientOptions,
  ) {
    const { context, hub, hubApi: api, guard, revisions, renders } = options;
    this.adopters = new Adopters(addon, {
      api,
      hub,
      revisions,
      renderOn: () => renders.sourceFor(addon),
      clock: context.clock,
      graceMs: guard.graceMs,
    });
    this.keptRecords = new KeptRecords(api, hub.namespace);
  }

  get cluster(): ManagedCluster {
    const cluster = this.options.hub.clusters.get(this.options.context.key);
    if (!cluster) throw new TryAgain('the ManagedCluster is not there yet');
    return cluster;
  }

  readAddon(): Promise<Stored | undefined> {
    const { hub, hubApi } = this.options;
    return hubApi.get(metadataOf(hub.addonApi.addons), { name: this.addon });
  }

  readInstall(cluster = this.options.context.key): Promise<Install | undefined> {
    const { hub, hubApi } = this.options;
    return hubApi.get(hub.addonApi.installs, { namespace: cluster, name: this.addon });
  }

  async deletesData(): Promise<boolean> {
    return deletesData(await this.readAddon());
  }

  /** Whether a revision that looks like an accident may go ahead. */
  async isApproved(): Promise<boolean> {
    if (!this.options.guard.enabled) return true;
    const install = await this.readInstall();
    return install !== undefined && isApproved(install, this.cluster);
  }

  /** Whether the add-on is to stay on the cluster of this other name. */
  async staysOn(cluster: string): Promise<boolean> {
    const install = await this.readInstall(cluster);
    return install !== undefined && !(isDeleting(install) && isCleared(install));
  }

  /** Takes the secret values of the install's revision out of a text. */
  async redactor(): Promise<Redact> {
    const install = await this.readInstall();
    return redactorFor(this.options.revisions, this.addon, install && revisionOf(install));
  }

  /** Puts an Event on the add-on. */
  async warn(reason: string, message: string): Promise<void> {
    const object = await this.readAddon();
    if (object) await this.options.warnings.give({ kind: this.options.hub.addonApi.addons, object, reason, message });
  }

  enqueue(addon: string): void {
    this.options.enqueue(addon);
  }
}
