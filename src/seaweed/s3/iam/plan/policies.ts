import { denialsIn, policyTextOf } from '../policy-document.js';
import { Claims } from './claims.js';
import { awaitsGrant, failed, type IamObjects, type Planning } from './planning.js';

export type PolicyClaims = Claims<IamObjects['policies'][number]>;

export function planPolicies(planning: Planning): PolicyClaims {
  const claims = new Claims(planning, 'policies', planning.observed.objects.policies).settle();
  for (const { name, by } of [...claims.deleted, ...claims.denied]) {
    // A lost grant must not lift a restriction.
    const denials = awaitsGrant(by) && denialsIn(planning.policies.get(name));
    if (denials) {
      planning.policies.set(name, denials);
      continue;
    }
    planning.policies.delete(name);
    if (by) planning.outcomeOf(by).policies.add(name);
    // Whoever created a policy of this name next would otherwise decide what these users may do.
    for (const [user, { policyNames }] of planning.users) {
      if (!policyNames.includes(name)) continue;
      planning.change(user, by, () => ({ policyNames: policyNames.filter((each) => each !== name) }));
    }
  }
  for (const [name, holder] of claims.holders) {
    const text = policyTextOf(holder.spec);
    if ('problem' in text) {
      const kept = planning.policies.has(name) ? '. The previous document stays in force' : '';
      planning.settle(holder, failed('InvalidPolicy', text.problem + kept));
      continue;
    }
    planning.policies.set(name, text.content);
    planning.outcomeOf(holder).policies.add(name);
  }
  planning.after.policies.push(...[...claims.records.values()].filter(({ is }) => is !== 'deleted'));
  return claims;
}
