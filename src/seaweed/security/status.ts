import { revisit, type Verdict } from '../../index.js';
import { notReady } from '../plan/readiness.js';
import type { ReconcileResult } from '../status.js';
import type { Problem } from './condition.js';
import type { SecurityResult } from './reconcile.js';

/** Pods that lack the security that was asked for are not ready. A fault of their own says more than a step does. */
function readyWith(ready: Verdict, { reason, message, isStep }: Problem): Verdict {
  if (ready.status !== 'True') return isStep ? ready : { ...ready, message: `${message}. ${ready.message}` };
  return isStep ? notReady('NotReady', `${ready.message}. ${message}`) : notReady(reason, message);
}

/** Adds what the security pass found to the result of a reconcile. */
export function withSecurityStatus(
  result: ReconcileResult,
  { conditions, shortfall, revisitAfterMs }: Extract<SecurityResult, { is: 'applied' }>,
): ReconcileResult {
  const { outcome } = result;
  if (outcome.is !== 'revisit') return result;
  const others = result.conditions.map((each) =>
    each.type === 'Ready' && shortfall ? readyWith(each, shortfall) : each,
  );
  return {
    ...result,
    conditions: [...others, ...conditions],
    outcome: revisit(Math.min(outcome.afterMs, revisitAfterMs ?? Infinity)),
  };
}
