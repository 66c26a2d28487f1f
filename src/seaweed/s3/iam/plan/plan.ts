import { during, type Inventory, tidied, type Unconfirmed } from '../inventory.js';
import { planAccessPolicies } from './access-policies.js';
import { planAttachments } from './attachments.js';
import { type PolicyChange, policyChanges, type UserChange, userChanges } from './changes.js';
import { planGrantees, planGrants } from './grants.js';
import { type LiveCredentials, planKeys } from './keys.js';
import { type Observed, type Outcome, Planning } from './planning.js';
import { planPolicies } from './policies.js';
import { finishUsers, planUsers } from './users.js';

export interface IamPlan {
  /** Their Secrets need a generated pair, after which the plan is made again. */
  readonly unfilled: readonly LiveCredentials[];
  /** To be stored before the first change. */
  readonly during: Inventory;
  readonly users: readonly UserChange[];
  readonly policies: readonly PolicyChange[];
  /** To be stored once every change is made. */
  readonly after: Inventory;
  /** For each `live` and `deleting` object, by uid. */
  readonly outcomes: ReadonlyMap<string, Outcome>;
}

const union = (earlier: readonly string[] | undefined, later: readonly string[]): string[] => [...new Set([...(earlier ?? []), ...later])];

function unconfirmedAfter({ before, observed }: Planning, plan: Pick<IamPlan, 'users' | 'policies' | 'outcomes'>): Unconfirmed {
  const { users, policies } = before.unconfirmed;
  const changed = new Set(plan.users.map(({ name }) => name));
  // A deleted policy is attached to no user, so it does not matter when a gateway drops it.
  const written = plan.policies.filter(({ content }) => content !== undefined).map(({ name }) => name);
  const objects = [...plan.outcomes].filter(([, outcome]) => [...outcome.users].some((name) => changed.has(name))).map(([uid]) => uid);
  const revision = observed.now;
  return {
    users: changed.size === 0 ? users : { revision, names: union(users?.names, [...changed]), objects: union(users?.objects, objects) },
    policies: written.length === 0 ? policies : { revision, names: union(policies?.names, written) },
  };
}

/** Decides what the filer's users and policies should be. What no object or record names is left as it is. */
export function planIam(observed: Observed): IamPlan {
  const planning = new Planning(observed);
  const claims = { users: planUsers(planning), policies: planPolicies(planning) };
  planGrantees(planning, claims.users);
  const unfilled = planKeys(planning, claims.users);
  planAttachments(planning, claims);
  planGrants(planning, claims.users);
  planAccessPolicies(planning);
  finishUsers(planning, claims.users);

  const { identities, credentials, policies, bindings, buckets } = observed.objects;
  const acted = [...identities, ...credentials, ...policies, ...bindings, ...buckets].filter(({ is }) => is === 'live' || is === 'deleting');
  const plan = {
    users: userChanges(observed.live, planning.users),
    policies: policyChanges(observed.live, planning.policies),
    outcomes: new Map(acted.map((each) => [each.object.metadata.uid, planning.outcomeOf(each)])),
  };
  const after = tidied({ ...planning.after, unconfirmed: unconfirmedAfter(planning, plan) });
  return { ...plan, unfilled, during: during(planning.before, after), after };
}
