import { isDeepStrictEqual } from 'node:util';
import type { Channel } from './channel.js';
import type { IamConfiguration, IamService, Policy, User, UserFields } from './client.js';
import { ignoringAbsence } from './errors.js';
import { bool, build, Empty, message, method, repeated, string, type ValueOf } from './protobuf.js';

const Credential = message({ accessKey: [1, string], secretKey: [2, string], status: [3, string] });
const Account = message({ id: [1, string], displayName: [2, string], emailAddress: [3, string] });
export const Identity = message({
  name: [1, string],
  credentials: [2, repeated(Credential)],
  actions: [3, repeated(string)],
  account: [4, Account],
  disabled: [5, bool],
  serviceAccountIds: [6, repeated(string)],
  policyNames: [7, repeated(string)],
  isStatic: [8, bool],
});
type Identity = ValueOf<typeof Identity>;

const Named = message({ name: [1, string] });
const HasIdentity = message({ identity: [1, Identity] });
const NamedContent = message({ name: [1, string], content: [2, string] });
const Group = message({ name: [1, string], members: [2, repeated(string)], policyNames: [3, repeated(string)] });
const Configuration = message({
  identities: [1, repeated(Identity)],
  serviceAccounts: [3, repeated(message({ credential: [4, Credential] }))],
  groups: [5, repeated(Group)],
});

const IAM = 'iam_pb.SeaweedIdentityAccessManagement';
const GetConfiguration = method(`${IAM}/GetConfiguration`, Empty, message({ configuration: [1, Configuration] }));
const GetUser = method(`${IAM}/GetUser`, Named, HasIdentity);
const CreateUser = method(`${IAM}/CreateUser`, HasIdentity, Empty);
const UpdateUser = method(`${IAM}/UpdateUser`, message({ name: [1, string], identity: [2, Identity] }), Empty);
const DeleteUser = method(`${IAM}/DeleteUser`, Named, Empty);
const ListPolicies = method(`${IAM}/ListPolicies`, Empty, message({ policies: [1, repeated(NamedContent)] }));
const PutPolicy = method(`${IAM}/PutPolicy`, NamedContent, Empty);
const DeletePolicy = method(`${IAM}/DeletePolicy`, Named, Empty);

function userOf(identity: Identity): User {
  const { name, credentials, actions, account, disabled, serviceAccountIds, policyNames, isStatic } = identity;
  return {
    ...{ name, actions, disabled, serviceAccountIds, policyNames, isStatic },
    credentials: credentials.map(({ accessKey, secretKey, status }) => ({ accessKey, secretKey, status })),
    account: account && { id: account.id, displayName: account.displayName, emailAddress: account.emailAddress },
  };
}

/** A key and an account that stay also keep what only a newer weed has. */
export function withFields(identity: Identity, fields: Partial<UserFields>): Identity {
  const { credentials, actions, policyNames, account, disabled } = { ...userOf(identity), ...fields };
  const existing = new Map(identity.credentials.map((each) => [each.accessKey, each]));
  return {
    ...identity,
    ...{ actions, policyNames, disabled },
    credentials: credentials.map((each) => build(Credential, each, existing.get(each.accessKey))),
    account: account && build(Account, account, identity.account),
  };
}

export class GrpcIamService implements IamService {
  constructor(private readonly channel: Channel) {}

  async read(): Promise<IamConfiguration> {
    const { configuration = build(Configuration, {}) } = await this.channel.call(GetConfiguration, {});
    const { identities, groups, serviceAccounts } = configuration;
    const serviceAccountKeys = serviceAccounts.flatMap(({ credential }) => credential?.accessKey ?? []);
    this.channel.conceal(serviceAccountKeys);
    const users = identities.map((identity) => userOf(this.#concealing(identity)));
    // The filer's own store leaves the policies out of its configuration.
    const { policies } = await this.channel.call(ListPolicies, {});
    return {
      users,
      policies: policies.map(({ name, content }) => ({ name, content })),
      groups: groups.map(({ name, members, policyNames }) => ({ name, members, policyNames })),
      serviceAccountKeys,
    };
  }

  async getUser(name: string): Promise<User | undefined> {
    const identity = await this.#identity(name).catch(ignoringAbsence);
    return identity && userOf(identity);
  }

  async createUser(name: string, fields: Partial<UserFields>): Promise<void> {
    await this.channel.call(CreateUser, { identity: this.#concealing(withFields(build(Identity, { name }), fields)) });
  }

  async updateUser(
    name: string,
    change: (user: User) => Partial<UserFields>,
    { always } = { always: false },
  ): Promise<void> {
    const before = await this.#identity(name);
    const identity = this.#concealing(withFields(before, change(userOf(before))));
    if (!always && isDeepStrictEqual(userOf(identity), userOf(before))) return;
    await this.channel.call(UpdateUser, { name, identity });
  }

  async deleteUser(name: string): Promise<void> {
    await this.channel.call(DeleteUser, { name }).catch(ignoringAbsence);
  }

  async putPolicy({ name, content }: Policy): Promise<void> {
    await this.channel.call(PutPolicy, { name, content });
  }

  async deletePolicy(name: string): Promise<void> {
    await this.channel.call(DeletePolicy, { name }).catch(ignoringAbsence);
  }

  async #identity(name: string): Promise<Identity> {
    const { identity } = await this.channel.call(GetUser, { name });
    if (!identity) throw this.channel.refusal('Failed', 'GetUser', 'the reply has no user');
    return this.#concealing(identity);
  }

  #concealing(identity: Identity): Identity {
    this.channel.conceal(identity.credentials.flatMap(({ accessKey, secretKey }) => [accessKey, secretKey]));
    return identity;
  }
}
