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

const union = (earlier: readonly string[] | undefined, later: readonly string[]): string[] => [
  ...new Set([...(earlier ?? []), ...later]),
];

type Changes = Pick<IamPlan, 'users' | 'policies' | 'outcomes'>;

function unconfirmedUsers(
  earlier: Unconfirmed['users'],
  { users, outcomes }: Changes,
  revision: number,
): Unconfirmed['users'] {
  if (users.length === 0) return earlier;
  const changed = new Set(users.map(({ name }) => name));
  const uids = [...outcomes]
    .filter(([, outcome]) => [...outcome.users].some((name) => changed.has(name)))
    .map(([uid]) => uid);
  return { revision, names: union(earlier?.names, [...changed]), objects: union(earlier?.objects, uids) };
}

function unconfirmedPolicies(
  earlier: Unconfirmed['policies'],
  { policies }: Changes,
  revision: number,
): Unconfirmed['policies'] {
  const written = policies.filter(({ content }) => content).map(({ name }) => name);
  // A deleted policy is attached to no user, so it does not matter when a gateway drops it.
  const awaited = earlier?.names.filter((name) => !policies.some((change) => change.name === name)) ?? [];
  if (written.length > 0) return { revision, names: union(awaited, written) };
  return earlier && awaited.length > 0 ? { ...earlier, names: awaited } : undefined;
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
  const acted = [...identities, ...credentials, ...policies, ...bindings, ...buckets].filter(
    ({ is }) => is === 'live' || is === 'deleting',
  );
  const plan = {
    users: userChanges(observed.live, planning.users),
    policies: policyChanges(observed.live, planning.policies),
    outcomes: new Map(acted.map((each) => [each.object.metadata.uid, planning.outcomeOf(each)])),
  };
  const earlier = planning.before.unconfirmed;
  const unconfirmed = {
    users: unconfirmedUsers(earlier.users, plan, observed.now),
    policies: unconfirmedPolicies(earlier.policies, plan, observed.now),
  };
  const after = tidied({ ...planning.after, unconfirmed });
  return { ...plan, unfilled, during: during(planning.before, after), after };
}
