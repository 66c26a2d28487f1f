import type { Result } from '../contract.js';
import type { Refusals } from './apply.js';
import type { Lag } from './gateways.js';
import type { IamPlan } from './plan/plan.js';
import { failed, type IamObjects, type Outcome, type Problem } from './plan/planning.js';

/** The SeaweedFS operator's reasons for a refused write: while the object lives, and while it is deleted. */
const FAILURES = [
  ['identities', 'UpdateFailed', 'DeleteFailed'],
  ['credentials', 'CreateAccessKeyFailed', 'DeleteAccessKeyFailed'],
  ['policies', 'PutFailed', 'DeleteFailed'],
  ['bindings', 'AttachFailed', 'DetachFailed'],
  ['buckets', 'AccessFailed', 'AccessFailed'],
] as const;

function refusalFor({ users, policies }: Outcome, refusals: Refusals): string | undefined {
  const refused = [
    ...[...users].map((name) => refusals.users.get(name)),
    ...[...policies].map((name) => refusals.policies.get(name)),
  ];
  return refused.find((message) => message !== undefined);
}

function lagFor(uid: string, outcome: Outcome, { after: { unconfirmed } }: IamPlan, lag: Lag): Problem | undefined {
  const { users, policies } = unconfirmed;
  const hasUser = users?.objects.includes(uid) || users?.names.some((name) => outcome.users.has(name));
  const hasPolicy = policies?.names.some((name) => outcome.policies.has(name));
  return (hasUser ? lag.users : undefined) ?? (hasPolicy ? lag.policies : undefined);
}

/** An object is done only once the filer has taken its changes, and every gateway has them. */
export function resultsOf(objects: IamObjects, plan: IamPlan, refusals: Refusals, lag: Lag): Map<string, Result> {
  const results = new Map<string, Result>();
  for (const [list, whileLive, whileDeleting] of FAILURES) {
    for (const {
      is,
      object: {
        metadata: { uid },
      },
    } of objects[list]) {
      const outcome = plan.outcomes.get(uid);
      if (!outcome) continue;
      const refusal = refusalFor(outcome, refusals);
      const problem = refusal
        ? failed(is === 'deleting' ? whileDeleting : whileLive, refusal)
        : lagFor(uid, outcome, plan, lag);
      results.set(uid, outcome.result.is === 'done' ? { ...outcome.result, ...problem } : outcome.result);
    }
  }
  return results;
}
