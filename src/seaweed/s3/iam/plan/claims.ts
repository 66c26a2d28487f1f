import type { Referrer } from '../../contract.js';
import type { Claim } from '../inventory.js';
import { NO_ACCESS, SPECIAL_USERS } from '../names.js';
import { iamNameOf } from '../schema.js';
import {
  actionFor,
  byOwner,
  failed,
  isLive,
  type Live,
  namespaceOf,
  NO_RIGHTS,
  ownerOf,
  pending,
  type Planning,
  type Problem,
} from './planning.js';

// Users and policies have names that are global to the Seaweed, while their objects are in namespaces. A name belongs to
// the namespace of the object that claimed it. What no object has claimed belongs to the Seaweed's namespace.

type Claimant = Referrer<
  { readonly name?: string | undefined },
  { identityName?: string | undefined; policyName?: string | undefined }
>;

const KINDS = {
  users: { kind: 'S3Identity', noun: 'user', pin: 'identityName', renamed: 'IdentityRenameNotSupported' },
  policies: { kind: 'S3Policy', noun: 'policy', pin: 'policyName', renamed: 'PolicyRenameNotSupported' },
} as const;

export interface Released {
  readonly name: string;
  readonly by: Referrer | undefined;
}

/** Decides who has each name of one sort. `settle` comes before any other call. */
export class Claims<R extends Claimant> {
  readonly records = new Map<string, Claim>();
  /** The objects that have their names. */
  readonly holders = new Map<string, Live<R>>();
  readonly deleted: Released[] = [];
  /** Their objects have lost the grant to refer to the Seaweed. */
  readonly denied: Released[] = [];
  readonly #byOwner: Map<string, R>;
  readonly #words: (typeof KINDS)[keyof typeof KINDS];

  constructor(
    private readonly planning: Planning,
    private readonly sort: keyof typeof KINDS,
    private readonly referrers: readonly R[],
  ) {
    this.#byOwner = byOwner(referrers);
    this.#words = KINDS[sort];
  }

  settle(): this {
    const before = this.planning.before[this.sort];
    for (const record of before) this.records.set(record.name, record);
    for (const referrer of this.referrers) this.#inherit(referrer);
    const claimants = this.referrers.filter(isLive).filter((each) => !this.#isRenamed(each));
    for (const record of before) this.#review(record, claimants);
    // If the filer has lost its store, the objects that had their names come first.
    const hadName = (each: R): number => Number(this.#pinOf(each) !== undefined);
    for (const claimant of claimants.toSorted((a, b) => hadName(b) - hadName(a))) this.#claim(claimant);
    return this;
  }

  /** The name that a reference means: that of the object which it names, or else the reference itself. */
  resolve(from: Referrer, reference: string, pinned?: string): string | undefined {
    if (pinned && this.#exists(pinned)) return pinned;
    const target = this.#byOwner.get(`${namespaceOf(from)}/${reference}`);
    if (!target) return pinned || reference;
    return this.#pinOf(target) ?? (target.is === 'live' ? iamNameOf(target.spec, target.object) : undefined);
  }

  /** Why an object of this kind may not use the name, if that is so. */
  refusal(kind: string, from: Referrer, name: string): Problem | undefined {
    const { observed } = this.planning;
    const namespace = this.records.get(name)?.namespace ?? observed.namespace;
    const source = { kind, namespace: namespaceOf(from) };
    if (namespace === source.namespace || observed.permits(source, { kind: this.#words.kind, namespace, name })) {
      return undefined;
    }
    const grant = `a ResourceReferenceGrant there from ${kind} in ${source.namespace} to ${this.#words.kind} ${name}`;
    return failed(
      'Conflict',
      `The ${this.#words.noun} ${name} belongs to the namespace ${namespace}. Using it takes ${grant}`,
    );
  }

  #pinOf({ object }: Claimant): string | undefined {
    return object.status?.[this.#words.pin] || undefined;
  }

  #exists(name: string): boolean {
    return this.planning[this.sort].has(name);
  }

  #recordOf(name: string, referrer: Referrer): Claim {
    return { is: 'claimed', name, namespace: namespaceOf(referrer), ...this.planning.ownership(referrer) };
  }

  #inherit(referrer: R): void {
    const name = this.#pinOf(referrer);
    if (name === undefined || this.records.has(name) || !this.#exists(name)) return;
    const mayDelete = referrer.is === 'deleting' && !this.refusal(this.#words.kind, referrer, name);
    if (!this.planning.hasProvenStatus(referrer) && !mayDelete) return;
    const record = this.#recordOf(name, referrer);
    this.records.set(name, record);
    this.planning.before[this.sort].push(record);
  }

  #isRenamed(referrer: Live<R>): boolean {
    const [pinned, name] = [this.#pinOf(referrer), iamNameOf(referrer.spec, referrer.object)];
    if (pinned === undefined || pinned === name) return false;
    const message = `The ${this.#words.noun} ${pinned} cannot be renamed to ${name}. Restore the name, or recreate the object`;
    this.planning.settle(referrer, failed(this.#words.renamed, message));
    return true;
  }

  #review(record: Claim, claimants: readonly Live<R>[]): void {
    const { name, namespace } = record;
    if (record.is !== 'claimed') {
      if (this.#exists(name) === (record.is === 'deleted')) this.records.delete(name);
      return;
    }
    const wants = (each: Live<R>): boolean => iamNameOf(each.spec, each.object) === name;
    const found = this.#byOwner.get(record.owner);
    if (found && isLive(found) && (wants(found) || this.#pinOf(found) === name)) return;
    // A live object that has another name has replaced the owner.
    const owner = found?.is === 'live' ? undefined : found;
    const action = actionFor(record, owner);
    if (action === 'keep') return;
    if (owner?.is === 'denied') {
      this.denied.push({ name, by: owner });
      return;
    }
    // Only an object of the same namespace succeeds to a user's keys, or to a policy's attachments.
    const stays = action === 'retain' || claimants.some((each) => namespaceOf(each) === namespace && wants(each));
    this.records.set(name, { is: stays ? 'retained' : 'deleted', name, namespace });
    if (!stays) this.deleted.push({ name, by: owner });
  }

  #claim(claimant: Live<R>): void {
    const name = iamNameOf(claimant.spec, claimant.object);
    const problem = this.#obstacleTo(claimant, name);
    this.planning.settle(claimant, {
      ...(problem ?? { is: 'done' }),
      status: { [this.#words.pin]: problem ? undefined : name },
    });
    if (problem) return;
    this.records.set(name, this.#recordOf(name, claimant));
    this.holders.set(name, claimant);
  }

  #obstacleTo(claimant: Live<R>, name: string): Problem | undefined {
    const { kind, noun } = this.#words;
    const record = this.records.get(name);
    const staticProblem = this.planning.staticProblem(name, noun);
    if (staticProblem) return staticProblem;
    if (record?.is === 'claimed') {
      if (record.owner === ownerOf(claimant)) return undefined;
      return failed('Conflict', `The ${noun} ${name} is already managed by ${kind} ${record.owner}`);
    }
    if (this.deleted.some((each) => each.name === name)) {
      return pending('Conflict', `The ${noun} ${name} is being deleted`);
    }
    const isFree = !this.#isSpokenFor(name) && (record ? this.#isVacant(record) : !this.#exists(name));
    return isFree ? undefined : this.refusal(kind, claimant, name);
  }

  /** Whoever created it would get a group's rights, or decide what someone else's user may do. */
  #isSpokenFor(name: string): boolean {
    const { users, observed } = this.planning;
    const { groups } = observed.live;
    if (this.sort === 'policies') {
      return [...users.values(), ...groups].some(({ policyNames }) => policyNames.includes(name));
    }
    return SPECIAL_USERS.includes(name) || groups.some(({ members }) => members.includes(name));
  }

  /** A Bucket may name another namespace's user before that user's S3Identity exists. */
  #isVacant({ is, name }: Claim): boolean {
    const { credentials, policyNames, actions } = this.planning.users.get(name) ?? NO_RIGHTS;
    const buckets = new Set(
      this.planning.before.grants.filter(({ user }) => user === name).map(({ bucket }) => bucket),
    );
    const hasOnlyGrants = actions.every((action) => action === NO_ACCESS || buckets.has(action.split(':')[1] ?? ''));
    return is === 'implicit' && hasOnlyGrants && credentials.length + policyNames.length === 0;
  }
}
