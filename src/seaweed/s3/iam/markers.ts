import type { Credential, FilerClient, IamConfiguration } from '../../filer/client.js';
import { FilerRefusal } from '../../filer/errors.js';
import type { Unconfirmed } from './inventory.js';
import { generatePair } from './key-pair.js';
import { ANONYMOUS, LOADED_MARKER, NO_ACCESS, PUSHED_MARKER } from './names.js';

// A gateway learns of a change in two ways: it reloads everything when a file under /etc/iam changes, and the filer pushes
// each change to it. weed 4.18 with a `configSecret` does not reload. To find out what a gateway has, without sending it a
// real key, Troupe writes a user last whose access keys name the revisions. Nobody has the secret keys.

const USERS_DIRECTORY = '/etc/iam/identities';

export type Sort = keyof Unconfirmed;

export const markerKey = (how: 'loaded' | 'pushed', sort: Sort, revision: number): string =>
  `troupe-${how}-${sort}-${revision}`;

function credentialsFor(how: 'loaded' | 'pushed', { users, policies }: Unconfirmed): Credential[] {
  const keys = [
    users && markerKey(how, 'users', users.revision),
    policies && markerKey(how, 'policies', policies.revision),
  ];
  return keys.flatMap((accessKey) => (accessKey ? [{ ...generatePair(), accessKey, status: 'Active' }] : []));
}

export class Markers {
  readonly #keys: Map<string, readonly Credential[]>;

  constructor(
    private readonly client: FilerClient,
    { users }: IamConfiguration,
  ) {
    this.#keys = new Map(users.map(({ name, credentials }) => [name, credentials]));
  }

  /** A gateway that starts without any user serves everyone, so this user is never deleted. */
  async closeGateways(): Promise<void> {
    if (!this.#keys.has(LOADED_MARKER)) await this.#push(LOADED_MARKER, []);
  }

  /** Writes the user's file itself, which the filer does not push, so a gateway has it only if it has reloaded since. */
  async markLoaded(unconfirmed: Unconfirmed): Promise<void> {
    const credentials = credentialsFor('loaded', unconfirmed);
    if (this.#has(LOADED_MARKER, credentials)) return;
    const content = JSON.stringify({
      name: LOADED_MARKER,
      credentials: credentials.map(({ accessKey, secretKey }) => ({ access_key: accessKey, secret_key: secretKey })),
      actions: [NO_ACCESS],
    });
    await this.client.filer
      .update(USERS_DIRECTORY, `${LOADED_MARKER}.json`, () => ({ content }))
      .catch((error: unknown) => {
        if (!(error instanceof FilerRefusal && error.code === 'NotFound')) throw error;
        // The filer keeps its users in a database.
        return this.#push(LOADED_MARKER, credentials);
      });
  }

  async markPushed(unconfirmed: Unconfirmed, { always }: { readonly always: boolean }): Promise<void> {
    const credentials = credentialsFor('pushed', unconfirmed);
    if (always || !this.#has(PUSHED_MARKER, credentials)) await this.#push(PUSHED_MARKER, credentials);
  }

  #has(name: string, wanted: readonly Credential[]): boolean {
    return wanted.every(({ accessKey }) => this.#keys.get(name)?.some((key) => key.accessKey === accessKey));
  }

  async #push(name: string, credentials: readonly Credential[]): Promise<void> {
    const { iam } = this.client;
    if (this.#keys.has(name)) await iam.updateUser(name, () => ({ credentials }));
    else await iam.createUser(name, { credentials, actions: [NO_ACCESS] });
    this.#keys.set(name, credentials);
    // A gateway of weed 4.18 forgets this user whenever another is pushed to it.
    const anonymous = await iam.getUser(ANONYMOUS);
    if (anonymous && !anonymous.isStatic) await iam.updateUser(ANONYMOUS, () => ({}), { always: true });
  }
}
