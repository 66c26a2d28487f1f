import type { KubeApi } from '../../resources/api.js';
import type { Executor } from '../../resources/ocm/work.js';
import type { DeliveryState } from '../addon/messages.js';
import type { HubSide } from './hub-side.js';
import type { InventoryFile } from './inventory.js';
import type { LiveReader } from './live.js';

/** One add-on on one member, with the rights of one of its revisions. */
export interface Site {
  readonly addon: string;
  readonly cluster: string;
  readonly executor: Executor | undefined;
  /** For all that is read or written on the add-on's behalf. It acts as the executor, if there is one. */
  readonly api: KubeApi;
  /** Troupe's own rights: for its records, and for checks that must see everything before something is deleted. */
  readonly ownApi: KubeApi;
  readonly hub: HubSide;
  readonly live: LiveReader;
  readonly inventory: InventoryFile;
  /** Those of all the add-ons that are being delivered to this member. */
  readonly inventories: ReadonlyMap<string, InventoryFile>;
  /** Which add-on is claiming each object of this member just now. */
  readonly claims: Map<string, string>;
}

type Unfinished = Extract<DeliveryState, { is: 'refused' | 'waiting' | 'held' }>;

/** Ends a pass early, with what to report. The pass is tried again after a backoff. */
export class Halt extends Error {
  readonly routine: boolean;

  constructor(readonly state: Unfinished) {
    super(state.message);
    this.routine = state.is !== 'refused';
  }
}

export const waiting = (message: string): Halt => new Halt({ is: 'waiting', message });
export const invalid = (message: string): Halt => new Halt({ is: 'refused', reason: 'Invalid', message });
export const conflict = (message: string): Halt => new Halt({ is: 'refused', reason: 'Conflict', message });
