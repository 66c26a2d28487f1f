import { isSame } from '../../../../index.js';
import type { Credential, IamConfiguration, UserFields } from '../../../filer/client.js';
import { isSamePolicy } from '../policy-document.js';

/** A user without `before` is created, and one without `after` is deleted. */
export interface UserChange {
  readonly name: string;
  readonly before: UserFields | undefined;
  readonly after: UserFields | undefined;
}

/** A policy without `content` is deleted. */
export interface PolicyChange {
  readonly name: string;
  readonly content: string | undefined;
}

const idOf = (item: string | Credential): string =>
  typeof item === 'string' ? item : JSON.stringify([item.accessKey, item.secretKey, item.status]);

function without<T extends string | Credential>(items: readonly T[], others: readonly T[]): T[] {
  const ids = new Set(others.map(idOf));
  return items.filter((item) => !ids.has(idOf(item)));
}

/** Makes the change to the user as it is now, so that what someone else has changed since it was read stays. */
export function rebased(before: UserFields, after: UserFields, now: UserFields): UserFields {
  const merged = <T extends string | Credential>(listOf: (user: UserFields) => readonly T[]): T[] => {
    const kept = without(listOf(now), without(listOf(before), listOf(after)));
    return [...kept, ...without(without(listOf(after), listOf(before)), kept)];
  };
  return {
    credentials: merged((user) => user.credentials),
    actions: merged((user) => user.actions),
    policyNames: merged((user) => user.policyNames),
    account: isSame(before.account, after.account) ? now.account : after.account,
    disabled: before.disabled === after.disabled ? now.disabled : after.disabled,
  };
}

/** The order of a list is no change. */
function differs({ before, after }: UserChange): boolean {
  return !before || !after || !isSame(rebased(before, after, before), rebased(before, before, before));
}

export function userChanges({ users }: IamConfiguration, wanted: ReadonlyMap<string, UserFields>): UserChange[] {
  const live = new Map(users.filter(({ isStatic }) => !isStatic).map((user) => [user.name, user]));
  return [...new Set([...live.keys(), ...wanted.keys()])]
    .map((name) => ({ name, before: live.get(name), after: wanted.get(name) }))
    .filter(differs);
}

export function policyChanges({ policies }: IamConfiguration, wanted: ReadonlyMap<string, string>): PolicyChange[] {
  const live = new Map(policies.map(({ name, content }) => [name, content]));
  return [...new Set([...live.keys(), ...wanted.keys()])]
    .map((name) => ({ name, content: wanted.get(name) }))
    .filter(({ name, content }) => {
      const stored = live.get(name);
      return stored !== content && (!stored || !content || !isSamePolicy(stored, content));
    });
}
