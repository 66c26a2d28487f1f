import { isSame } from '../../../../index.js';
import type { Account } from '../../../filer/client.js';
import { ANONYMOUS, NO_ACCESS } from '../names.js';
import type { IdentitySpec } from '../schema.js';
import { Claims } from './claims.js';
import { type IamObjects, NO_RIGHTS, type Planning } from './planning.js';

export type UserClaims = Claims<IamObjects['identities'][number]>;

function accountOf({ account }: IdentitySpec, live: Account | undefined): Account | undefined {
  const wanted = { id: live?.id ?? '', displayName: account?.displayName ?? '', emailAddress: account?.email ?? '' };
  return Object.values(wanted).some(Boolean) ? wanted : undefined;
}

export function planUsers(planning: Planning): UserClaims {
  const claims = new Claims(planning, 'users', planning.observed.objects.identities).settle();
  for (const { name, by } of claims.deleted) {
    planning.change(name, by, () => NO_RIGHTS);
    planning.users.delete(name);
  }
  // Without this record, `anonymousRead` creates the user again.
  if (claims.records.get(ANONYMOUS)?.is === 'deleted') claims.records.delete(ANONYMOUS);
  for (const { name, by } of claims.denied) planning.change(name, by, () => ({ disabled: true }));
  for (const [name, holder] of claims.holders) {
    if (!planning.users.has(name)) planning.users.set(name, NO_RIGHTS);
    const { spec } = holder;
    planning.change(name, holder, ({ account }) => ({
      disabled: spec.disabled ?? false,
      account: accountOf(spec, account),
    }));
  }
  return claims;
}

/** The last step: forgets the users that nothing needs, and leaves none of the others with every right. */
export function finishUsers(planning: Planning, { records }: UserClaims): void {
  const { users, after, observed } = planning;
  const granted = new Set(after.grants.map(({ user }) => user));
  for (const record of records.values()) {
    const { credentials, actions, policyNames } = users.get(record.name) ?? NO_RIGHTS;
    const isUsed =
      granted.has(record.name) ||
      credentials.length + policyNames.length > 0 ||
      actions.some((each) => each !== NO_ACCESS);
    if (isUsed || record.is === 'claimed' || record.is === 'retained') after.users.push(record);
    else if (record.is === 'implicit') users.delete(record.name);
  }
  const recorded = new Set([
    ...after.users.filter(({ is }) => is !== 'retained').map(({ name }) => name),
    ...[...after.keys, ...after.attachments].map(({ user }) => user),
  ]);
  const live = new Map(observed.live.users.map((user) => [user.name, user]));
  for (const [name, user] of users) {
    if (!recorded.has(name) && isSame(user, live.get(name))) continue;
    const actions = user.actions.filter((action) => action !== NO_ACCESS);
    users.set(name, { ...user, actions: actions.length > 0 ? actions : [NO_ACCESS] });
  }
}
