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
