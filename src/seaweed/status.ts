import { type KubeApi, type Outcome, settleStatus, type Verdict, type Warnings, withVerdicts } from '../index.js';
import { type Seaweed, Seaweeds } from './kinds.js';
import { CONDITION_TYPES } from './plan/conditions.js';
import { MANAGED } from './plan/operator.js';
import type { Counts } from './plan/readiness.js';

/** These reasons occur in healthy operation, so they cause no Event. */
const ROUTINE_REASONS = ['NotReady', 'Waiting', 'Applying', 'Scheduled', 'StoreUnknown'];
/** Conditions with negative polarity: `True` means trouble or an outage. */
const NEGATIVE_POLARITY = ['Draining', 'Migrating'];

export interface ReconcileResult {
  /** The Seaweed as it was last read. */
  readonly owner: Seaweed;
  readonly conditions: readonly Verdict[];
  /** Set only by a full reconcile, which also removes the conditions that it did not set. */
  readonly counts?: Counts;
  /** Some child is not updated to this generation yet, so `observedGeneration` must not advance. */
  readonly isBehind?: boolean;
  readonly outcome: Outcome;
}

/** Writes the status, and emits an Event for each new problem. */
export async function updateStatus(result: ReconcileResult, api: KubeApi, warnings: Warnings): Promise<void> {
  const { owner } = result;
  const { generation: observedGeneration } = owner.metadata;
  const conditions = result.conditions.map((condition) => ({ ...condition, observedGeneration }));
  const isObsolete = (type: string): boolean =>
    (type === MANAGED || (result.counts !== undefined && CONDITION_TYPES.includes(type))) &&
    !conditions.some((each) => each.type === type);
  const retained = owner.status?.conditions?.filter(({ type }) => !isObsolete(type));
  await settleStatus(api, Seaweeds, owner, {
    ...result.counts,
    ...(!result.isBehind && { observedGeneration }),
    conditions: withVerdicts(retained, conditions, new Date()),
  });
  for (const { type, status, reason, message } of conditions) {
    const isChanged = owner.status?.conditions?.find((each) => each.type === type)?.message !== message;
    const isAbnormal = !ROUTINE_REASONS.includes(reason) && (status !== 'True' || NEGATIVE_POLARITY.includes(type));
    if (isChanged && isAbnormal) await warnings.give({ kind: Seaweeds, object: owner, reason, message });
  }
}
