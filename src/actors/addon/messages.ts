import { z } from 'zod';
import { deliveryStateSchema } from '../../domain/install/delivery-state.js';
import { decisionsSchema } from '../../domain/placement/decisions.js';
import type { Protocol } from '../../system/actor.js';
import type { Ending } from '../../system/tracing.js';

const report = z.object({
  is: z.literal('report'),
  cluster: z.string(),
  uid: z.string(),
  /** The revision that was observed. Absent in a report on a withdrawal. */
  revision: z.string().optional(),
  state: deliveryStateSchema,
});

const messageSchema = z.discriminatedUnion('is', [decisionsSchema, report]);
export type Report = z.infer<typeof report>;
export type AddonMessage = z.infer<typeof messageSchema>;

/** A report's `message` may quote a manifest, so it stays out. The install's conditions have it. */
function outline(message: AddonMessage): Ending {
  if (message.is === 'decisions') {
    const count = message.groups.reduce((sum, { clusters }) => sum + clusters.length, 0);
    return { detail: `decisions: ${count} selected${message.complete ? '' : ' so far'}` };
  }
  const { state } = message;
  if (state.is === 'refused') return { detail: 'report: refused', failure: state.reason };
  if (state.is !== 'applied') return { detail: `report: ${state.is}` };
  return state.health === 'failed'
    ? { detail: 'report: applied', failure: 'Unhealthy' }
    : { detail: `report: applied, ${state.health}` };
}

export const addonMail: Protocol<AddonMessage> = { kind: 'addon', schema: messageSchema, outline };

/** A change in one of the replica's caches, as far as it matters to one add-on. */
export type AddonEvent =
  /** The key is the cluster's name. */
  | { readonly is: 'install changed' | 'install deleted' | 'work changed' | 'cluster changed'; readonly key: string }
  /** The key is `NAMESPACE/NAME`. One that is replaced has been created, deleted, or both. */
  | { readonly is: 'placement changed' | 'placement replaced'; readonly key: string }
  /** What users decide about the add-on, what Troupe records on it, and the rest of its status. */
  | { readonly is: 'spec changed' | 'record changed' | 'status changed' }
  | { readonly is: 'config changed' | 'dependency changed' | 'other add-on changed' }
  /** A watch has listed, failed or recovered: one of the add-on's own, or one that the replica shares. */
  | { readonly is: 'own watch changed' | 'hub watch changed' };
