import { examples } from '../../../index.js';
import type { IamResults, Result } from '../contract.js';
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

/** Names the users whose keys could do everything on weed 4.18, and now can do only what they are given. */
export function warningsOf({ users }: IamPlan): IamResults['warnings'] {
  const names = users
    .filter(
      ({ before, after }) =>
        after && before?.credentials.length && before.actions.length + before.policyNames.length === 0,
    )
    .map(({ name }) => name);
  const message = `These users had no action or policy, which weed 4.18 takes for every right. They now have only what a Bucket or a binding gives them: ${examples(names)}`;
  return names.length > 0 ? [{ reason: 'UsersRestricted', message }] : [];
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
      results.set(uid, problem && outcome.result.is === 'done' ? { ...outcome.result, ...problem } : outcome.result);
    }
  }
  return results;
}
