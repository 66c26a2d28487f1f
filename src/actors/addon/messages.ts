import { z } from 'zod';
import type { Protocol } from '../../system/actor.js';
import type { Ending } from '../../system/tracing.js';

const decisions = z.object({
  is: z.literal('decisions'),
  /** `NAMESPACE/NAME` */
  placement: z.string(),
  uid: z.string(),
  /** Whether a cluster's absence means that it is not selected. */
  complete: z.boolean(),
  groups: z.array(z.object({ index: z.number(), name: z.string(), clusters: z.array(z.string()) })),
});

const state = z.discriminatedUnion('is', [
  z.object({
    is: z.literal('applied'),
    health: z.enum(['healthy', 'pending', 'failed']),
    message: z.string(),
    /** The fields of the template's `agentSpec` that had no effect. */
    ignored: z.array(z.string()).optional(),
  }),
  /** The member or the template refused it. What was running stays. */
  z.object({
    is: z.literal('refused'),
    reason: z.enum(['Invalid', 'Conflict']),
    message: z.string(),
    /** Why what is running can be neither checked nor repaired, if that is so. */
    unverified: z.string().optional(),
  }),
  /** Not done yet, for a reason that may pass. */
  z.object({ is: z.literal('waiting'), message: z.string() }),
  /** The revision needs an approval, for this reason. What was running stays. */
  z.object({ is: z.literal('held'), message: z.string() }),
  /** `left` says what could not be done on the way. */
  z.object({ is: z.literal('withdrawn'), left: z.string().optional() }),
]);

const report = z.object({
  is: z.literal('report'),
  cluster: z.string(),
  uid: z.string(),
  /** The revision that was observed. Absent in a report on a withdrawal. */
  revision: z.string().optional(),
  state,
});

const messageSchema = z.discriminatedUnion('is', [decisions, report]);

export type Decisions = z.infer<typeof decisions>;
export type DeliveryState = z.infer<typeof state>;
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
