import type { IamService } from '../../filer/client.js';
import { FilerRefusal } from '../../filer/errors.js';
import type { Sort } from './markers.js';
import { NO_ACCESS } from './names.js';
import { rebased, type UserChange } from './plan/changes.js';
import type { IamPlan } from './plan/plan.js';

/** The filer's words for each user and policy that it refused to write. */
export type Refusals = Record<Sort, Map<string, string>>;

function write(iam: IamService, { name, before, after }: UserChange): Promise<void> {
  if (!after) return iam.deleteUser(name);
  return before ? iam.updateUser(name, (now) => rebased(before, after, now)) : iam.createUser(name, after);
}

/** A policy exists for as long as any user has it. One refusal keeps no other change from being made. */
export async function applyChanges(iam: IamService, { users, policies }: IamPlan): Promise<Refusals> {
  const refusals: Refusals = { users: new Map(), policies: new Map() };
  const noting =
    (sort: Sort, name: string) =>
    (error: unknown): void => {
      if (!(error instanceof FilerRefusal)) throw error;
      refusals[sort].set(name, error.message);
    };
  for (const { name, content } of policies) {
    if (content) await iam.putPolicy({ name, content }).catch(noting('policies', name));
  }
  for (const change of users) await write(iam, change).catch(noting('users', change.name));
  for (const { name, content } of policies) if (!content) await iam.deletePolicy(name).catch(noting('policies', name));
  return refusals;
}

/** The filer pushes a change once, and ignores a failure. Writing the same again makes it push again. */
export async function pushAgain(iam: IamService, names: Readonly<Record<Sort, readonly string[]>>): Promise<void> {
  const { users, policies } = await iam.read();
  // What the filer refuses has never been in it, and is reported when the change itself is tried again.
  const unlessRefused = (error: unknown): void => {
    if (!(error instanceof FilerRefusal)) throw error;
  };
  for (const policy of policies) {
    if (names.policies.includes(policy.name)) await iam.putPolicy(policy).catch(unlessRefused);
  }
  for (const name of names.users) {
    const pushed = users.some((user) => user.name === name)
      ? iam.updateUser(name, () => ({}), { always: true })
      : iam.createUser(name, { actions: [NO_ACCESS] }).then(() => iam.deleteUser(name));
    await pushed.catch(unlessRefused);
  }
}
