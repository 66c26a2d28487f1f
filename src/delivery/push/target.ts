import type { KubeApi } from '../../kube/api.js';
import type { Executor } from '../../resources/ocm/work.js';
import type { HubClient } from './hub-client.js';
import type { InventoryStore } from './inventory.js';
import type { LiveReader } from './live.js';

/** One add-on on one member, with the rights of one of its revisions. */
export interface Target {
  readonly addon: string;
  readonly cluster: string;
  readonly executor: Executor | undefined;
  /** For all that is read or written on the add-on's behalf. It acts as the executor, if there is one. */
  readonly api: KubeApi;
  /** Troupe's own rights: for its records, and for checks that must see everything before something is deleted. */
  readonly ownApi: KubeApi;
  readonly hub: HubClient;
  readonly live: LiveReader;
  readonly inventory: InventoryStore;
  /** Those of all the add-ons that are being delivered to this member. */
  readonly inventories: ReadonlyMap<string, InventoryStore>;
  /** Which add-on is claiming each object of this member just now. */
  readonly claims: Map<string, string>;
}
