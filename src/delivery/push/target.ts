import type { KubeApi } from '../../kube/api.js';
import type { Executor } from '../../resources/ocm/work.js';
import type { MemberApi } from '../../sources/source.js';
import type { InstallContext } from '../context.js';
import type { Contention } from './contention.js';
import type { HealthMonitor } from './health-monitor.js';
import type { InventoryStore } from './inventory.js';
import type { LiveObjects, LiveReader } from './live.js';

/** What all the add-ons on one member share, for as long as the connection lasts. */
export interface MemberState {
  /** With Troupe's own rights. */
  readonly api: KubeApi;
  readonly signal: AbortSignal;
  readonly objects: LiveObjects;
  /** Those of all the add-ons that are being delivered to it. */
  readonly inventories: Map<string, InventoryStore>;
  /** Which add-on is claiming each object just now. */
  readonly claims: Map<string, string>;
  readonly enqueue: (addon: string) => void;
}

/** One add-on on one member, with the rights of one of its revisions. */
export interface Target extends Pick<MemberState, 'inventories' | 'claims' | 'enqueue'> {
  readonly addon: string;
  readonly cluster: string;
  readonly executor: Executor | undefined;
  /** For all that is read or written on the add-on's behalf. It acts as the executor, if there is one. */
  readonly api: MemberApi;
  /** Troupe's own rights: for its records, and for checks that must see everything before something is deleted. */
  readonly ownApi: KubeApi;
  readonly context: InstallContext;
  readonly live: LiveReader;
  readonly inventory: InventoryStore;
  readonly monitor: HealthMonitor;
  readonly contention: Contention;
}

export type TargetAs = (executor: Executor | undefined) => Target;
