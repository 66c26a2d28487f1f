import { LRUCache } from 'lru-cache';
import { selectionNoteOf } from '../../domain/addon/selection-note.js';
import { placementsOf } from '../../domain/addon/spec.js';
import { sentences } from '../../domain/install/cause.js';
import { occurrencesOfAddon } from '../../domain/notification/addon-occurrences.js';
import { occurrencesOfCluster, occurrencesOfKeptRecord } from '../../domain/notification/cluster-occurrences.js';
import type { FilterContext } from '../../domain/notification/filter.js';
import type { Details, Occurrence } from '../../domain/notification/occurrence.js';
import { heldRemovalOf } from '../../domain/removal/held.js';
import type { KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import type { Hub } from '../../kube/hub.js';
import { Secrets } from '../../resources/core.js';
import { metadataOf } from '../../resources/kind.js';
import { KEPT_ON } from '../../resources/marks.js';
import { isDeleting, keyOf, type Stored } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';

/** Deleted add-ons, whose labels decide who is told of the data that they have left. */
const DEPARTED = { max: 200, ttl: 10 * 60_000 };

/** The hub as all the Notifiers on one replica see it. It is made with the first, so that others watch nothing for it. */
export class FleetView implements FilterContext {
  readonly #keptRecords: Cache<Stored>;
  readonly #departed = new LRUCache<string, Addon>(DEPARTED);

  /** `onChange` is called when there may be a new occurrence. */
  constructor(
    private readonly hub: Hub,
    onChange: () => void,
  ) {
    const { api, namespace, signal } = hub;
    const query = { namespace, labelSelector: KEPT_ON };
    this.#keptRecords = Cache.watch(api, { kind: metadataOf(Secrets), query, project: whole, onState: onChange });
    this.#keptRecords.subscribe(onChange, signal);
    hub.decisions.subscribe(onChange, signal);
    hub.clusters.subscribe(({ object }) => {
      if (occurrencesOfCluster(object).length > 0) onChange();
    }, signal);
    hub.addons.subscribe(({ key, object, after }) => {
      if (!after) this.#departed.set(key, object);
      onChange();
    }, signal);
  }

  /** Until then, nothing may be taken for absent. */
  get synced(): boolean {
    return this.#keptRecords.synced;
  }

  get problem(): string | undefined {
    const { problem } = this.#keptRecords;
    return problem && `Cannot watch the records of kept data: ${problem}`;
  }

  readonly addonNamed = (name: string): Addon | undefined => this.hub.addons.get(name) ?? this.#departed.get(name);
  readonly addons = (): Addon[] => this.hub.addons.values();
  readonly decisions: FilterContext['decisions'] = () => this.hub.decisions.values();

  occurrences(): Occurrence[] {
    return [
      ...this.hub.addons.values().flatMap(occurrencesOfAddon),
      ...this.hub.clusters.values().flatMap(occurrencesOfCluster),
      ...this.#keptRecords.values().flatMap(occurrencesOfKeptRecord),
    ];
  }

  /** Only an add-on's own actor watches its installs, so they are listed. A failure names its clusters in its cause. */
  async detailsOf({ reasons: [reason], addon: name = '', placement }: Occurrence, api: KubeApi): Promise<Details> {
    const { addons, addonApi, clusters } = this.hub;
    const addon = addons.get(name);
    if (!addon || !['RemovalHeld', 'AwaitingApproval', 'Completed'].includes(reason)) {
      return { clusters: [], isExact: true };
    }
    const installs = await api.list(addonApi.installs, { fieldSelector: `metadata.name=${name}`, mayLag: true });
    if (reason === 'RemovalHeld') {
      const hold = heldRemovalOf(addon, installs, clusters.values());
      if (!hold) return { clusters: [], isExact: true };
      const held = [...hold.clusters.map((each) => each.name), ...hold.revisions.map(({ cluster }) => cluster)];
      const emptied = hold.clusters.length > 0 && !isDeleting(addon) && this.#emptyPlacementOf(addon);
      return { clusters: held, remark: sentences(emptied, hold.remedy), isExact: hold.exact };
    }
    const governed = installs.filter(
      (install) => !isDeleting(install) && (!placement || selectionNoteOf(install)?.placements.at(-1) === placement),
    );
    return { clusters: governed.map(({ metadata }) => metadata.namespace ?? ''), isExact: true };
  }

  #emptyPlacementOf(addon: Addon): string | undefined {
    for (const ref of placementsOf(addon)) {
      const placement = this.hub.placements.get(ref);
      if (placement?.status?.numberOfSelectedClusters) continue;
      return `The Placement ${keyOf(ref)} ${placement ? 'selects no cluster' : 'does not exist'}`;
    }
    return undefined;
  }
}
