import { keyOf, type Ref } from '../../../../index.js';
import type { IamConfiguration, UserFields } from '../../../filer/client.js';
import type { Buckets } from '../../bucket/schema.js';
import type { Pass, Referrer, ReferrerOf, Result } from '../../contract.js';
import { EMPTY_INVENTORY, type Inventory } from '../inventory.js';
import type { SecretState } from '../key-pair.js';
import type { S3Credentials, S3Identities, S3Policies, S3PolicyBindings } from '../schema.js';

/** Each list is oldest first. */
export interface IamObjects {
  readonly identities: readonly ReferrerOf<typeof S3Identities>[];
  readonly credentials: readonly ReferrerOf<typeof S3Credentials>[];
  readonly policies: readonly ReferrerOf<typeof S3Policies>[];
  readonly bindings: readonly ReferrerOf<typeof S3PolicyBindings>[];
  readonly buckets: readonly ReferrerOf<typeof Buckets>[];
  /** The name of the bucket that each `live` Bucket owns, by the Bucket's uid. */
  readonly owned: ReadonlyMap<string, string>;
  /** The uids of the `deleting` Buckets whose buckets are gone. */
  readonly deleted: ReadonlySet<string>;
}

/** What gateways read from a `configSecret`. They ignore a user of the filer's that has one of these names. */
export interface StaticUsers {
  readonly names: ReadonlySet<string>;
  readonly accessKeys: ReadonlySet<string>;
  /** A policy of the filer's would replace these. */
  readonly policies: ReadonlySet<string>;
}

export interface Observed {
  /** The Seaweed's. */
  readonly namespace: string;
  readonly objects: IamObjects;
  readonly live: IamConfiguration;
  /** Absent until Troupe first manages something in the filer. */
  readonly inventory: Inventory | undefined;
  /** By the uid of a `live` S3Credentials. */
  readonly secrets: ReadonlyMap<string, SecretState>;
  readonly staticUsers: StaticUsers;
  readonly permits: Pass['permits'];
  readonly now: number;
}

export type Live<R extends Referrer> = Extract<R, { readonly is: 'live' }>;
export type Problem = Pick<Extract<Result, { reason: string }>, 'is' | 'reason' | 'message'>;

export const pending = (reason: string, message: string): Problem => ({ is: 'pending', reason, message });
export const failed = (reason: string, message: string): Problem => ({ is: 'failed', reason, message });

export const isLive = <R extends Referrer>(referrer: R): referrer is Live<R> => referrer.is === 'live';
export const ownerOf = ({ object }: Referrer): string => keyOf(object.metadata);
export const namespaceOf = ({ object }: Referrer): string => object.metadata.namespace ?? '';
export const refOf = (owner: string): Ref => ({ namespace: owner.split('/')[0], name: owner.split('/')[1] ?? '' });

/** The policy of an object that cannot be read is taken for the one that deletes nothing. */
export const retains = (referrer: Referrer): boolean =>
  !('reclaimPolicy' in referrer) || referrer.reclaimPolicy === 'Retain';

/**
 * The namespaces that have a key in this filer from the SeaweedFS operator, which let them use every name. Only that
 * operator writes `status.accessKey`.
 */
function namespacesWithKeys({ objects, live }: Observed): Set<string> {
  const keys = new Set(live.users.flatMap(({ credentials }) => credentials.map(({ accessKey }) => accessKey)));
  return new Set(objects.credentials.filter(({ object }) => keys.has(object.status?.accessKey ?? '')).map(namespaceOf));
}

export function byOwner<R extends Referrer>(referrers: readonly R[]): Map<string, R> {
  return new Map(referrers.map((each) => [ownerOf(each), each]));
}

export const awaitsGrant = (referrer: Referrer | undefined): boolean =>
  referrer?.is === 'denied' && referrer.object.metadata.deletionTimestamp === undefined;

/** What happens to a record of the inventory. What a `live` owner still asks for is recorded anew. */
export function actionFor(
  record: { readonly retain: boolean; readonly ungranted?: true | undefined },
  owner: Referrer | undefined,
): 'keep' | 'retain' | 'withdraw' {
  if (!owner) return record.retain ? 'retain' : 'withdraw';
  if (owner.is === 'held' || (record.ungranted && awaitsGrant(owner))) return 'keep';
  return owner.is === 'deleting' && retains(owner) ? 'retain' : 'withdraw';
}

export const NO_RIGHTS: UserFields = {
  credentials: [],
  actions: [],
  policyNames: [],
  account: undefined,
  disabled: false,
};

/** An object's result, which holds once its users and policies are as planned on every gateway. */
export interface Outcome {
  result: Result;
  readonly users: Set<string>;
  readonly policies: Set<string>;
}

/** A copy of the filer's users and policies, which the steps of a plan change in turn. */
export class Planning {
  readonly users: Map<string, UserFields>;
  readonly policies: Map<string, string>;
  /** The stored inventory, and what the steps take over from the SeaweedFS operator. */
  readonly before: Inventory;
  readonly after: Inventory = structuredClone(EMPTY_INVENTORY);
  /** By uid. */
  readonly outcomes = new Map<string, Outcome>();
  readonly #takenOver: ReadonlySet<string>;

  constructor(readonly observed: Observed) {
    const { live, inventory } = observed;
    this.users = new Map(live.users.filter(({ isStatic }) => !isStatic).map((user) => [user.name, user]));
    this.policies = new Map(live.policies.map(({ name, content }) => [name, content]));
    this.before = structuredClone(inventory ?? EMPTY_INVENTORY);
    this.#takenOver = inventory ? new Set() : namespacesWithKeys(observed);
  }

  /**
   * Whether the object's status is about this Seaweed, and so shows what the SeaweedFS operator did for it. The status of
   * an object that was pointed here from another Seaweed proves nothing.
   */
  hasProvenStatus(referrer: Referrer): boolean {
    const { metadata, status } = referrer.object;
    // A deletion counts as a generation.
    const generation = (metadata.generation ?? 0) - Number(metadata.deletionTimestamp !== undefined);
    const isReady = status?.conditions?.some(({ type, status }) => type === 'Ready' && status === 'True') ?? false;
    const isCurrent = generation === 1 || (isReady && status?.observedGeneration === generation);
    return isCurrent || this.#takenOver.has(namespaceOf(referrer));
  }

  /** The fields that name an object in a record. A take-over cuts off nobody, not even those who have no grant. */
  ownership(referrer: Referrer): { owner: string; retain: boolean; ungranted?: true } {
    const isUngranted = !this.observed.inventory && referrer.is === 'denied';
    return { owner: ownerOf(referrer), retain: retains(referrer), ...(isUngranted && { ungranted: true }) };
  }

  outcomeOf({ object }: Referrer): Outcome {
    const outcome = this.outcomes.get(object.metadata.uid) ?? {
      result: { is: 'done' },
      users: new Set(),
      policies: new Set(),
    };
    this.outcomes.set(object.metadata.uid, outcome);
    return outcome;
  }

  settle(referrer: Referrer, result: Result): void {
    this.outcomeOf(referrer).result = result;
  }

  /** Changes a user, if there is one, on behalf of an object. */
  change(name: string, by: Referrer | undefined, change: (user: UserFields) => Partial<UserFields>): void {
    const user = this.users.get(name);
    if (user) this.users.set(name, { ...user, ...change(user) });
    if (by) this.outcomeOf(by).users.add(name);
  }

  /** Why no object can use this name, if that is so. */
  staticProblem(name: string, noun: 'user' | 'policy' = 'user'): Problem | undefined {
    const { names, policies } = this.observed.staticUsers;
    if (!(noun === 'user' ? names : policies).has(name)) return undefined;
    return failed(
      'Conflict',
      `The ${noun} ${name} is defined in the Seaweed's configSecret, and can be changed only there`,
    );
  }
}
