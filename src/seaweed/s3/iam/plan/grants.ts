import { examples } from '../../../../index.js';
import type { UserFields } from '../../../filer/client.js';
import type { BucketSpec } from '../../bucket/schema.js';
import type { GrantRecord } from '../inventory.js';
import { ACCESS_POLICY_PREFIX, ANONYMOUS, SPECIAL_USERS, userNameProblem } from '../names.js';
import {
  actionFor,
  byOwner,
  failed,
  type IamObjects,
  isLive,
  type Live,
  namespaceOf,
  NO_RIGHTS,
  ownerOf,
  type Planning,
  retains,
} from './planning.js';
import type { UserClaims } from './users.js';

// A Bucket's `access`, `anonymousRead` and `owner`, which weed keeps on each user as actions such as `Read:BUCKET`.

type Bucket = IamObjects['buckets'][number];

/** On a Bucket: the users to whom the SeaweedFS operator gave access. */
const APPLIED_ACCESS = 'bucket.seaweed.seaweedfs.com/applied-access';
const OWNER_ACTIONS = ['Read', 'Write', 'List', 'Tagging'];

export const actionsOn = (bucket: string, { actions }: UserFields): string[] =>
  actions.filter((action) => action.endsWith(`:${bucket}`)).map((action) => action.slice(0, -bucket.length - 1));

export const hasPolicies = ({ policyNames }: UserFields): boolean =>
  policyNames.some((name) => !name.startsWith(ACCESS_POLICY_PREFIX));

function accessOf({ access = [], anonymousRead }: BucketSpec): Map<string, readonly string[]> {
  const actions = new Map<string, readonly string[]>(access.map(({ user, actions }) => [user, actions]));
  if (anonymousRead) actions.set(ANONYMOUS, ['Read', ...(actions.get(ANONYMOUS) ?? [])]);
  return actions;
}

function ownersOfBuckets({ observed: { objects } }: Planning): Map<string, Live<Bucket>> {
  return new Map(
    objects.buckets.filter(isLive).flatMap((each) => {
      const name = objects.owned.get(each.object.metadata.uid);
      return name === undefined ? [] : [[name, each] as const];
    }),
  );
}

/** Creates the users that only a Bucket names, as the SeaweedFS operator does, so that they can be given keys. */
export function planGrantees(planning: Planning, { records }: UserClaims): void {
  for (const bucket of ownersOfBuckets(planning).values()) {
    for (const [name, actions] of accessOf(bucket.spec)) {
      const isKnown = planning.users.has(name) || records.has(name) || planning.staticProblem(name);
      if (isKnown || actions.length === 0 || userNameProblem(name)) continue;
      const namespace = SPECIAL_USERS.includes(name) ? planning.observed.namespace : namespaceOf(bucket);
      planning.users.set(name, NO_RIGHTS);
      records.set(name, { is: 'implicit', name, namespace });
    }
  }
}

function inherit(planning: Planning, bucket: Bucket): void {
  const { metadata, status } = bucket.object;
  if (!status?.bucketName || bucket.is === 'denied') return;
  for (const user of metadata.annotations?.[APPLIED_ACCESS]?.match(/[^,\s]+/g) ?? []) {
    planning.before.grants.push({ owner: ownerOf(bucket), retain: retains(bucket), user, bucket: status.bucketName });
  }
}

function setActions(
  planning: Planning,
  { user, bucket }: GrantRecord,
  by: Bucket | undefined,
  wanted: readonly string[],
): void {
  planning.change(user, by, ({ actions }) => ({
    actions: [
      ...actions.filter((action) => !action.endsWith(`:${bucket}`)),
      ...new Set(wanted.map((action) => `${action}:${bucket}`)),
    ],
  }));
}

function grant(planning: Planning, users: UserClaims, name: string, bucket: Live<Bucket>): void {
  const access = accessOf(bucket.spec);
  const { owner = '' } = bucket.spec;
  // weed gives an owner nothing. One that has no entry and no policy to say what it may do gets the use of its bucket.
  const claim = users.records.get(owner);
  const isPlainOwner =
    claim?.is === 'claimed' &&
    claim.namespace === namespaceOf(bucket) &&
    !hasPolicies(planning.users.get(owner) ?? NO_RIGHTS);
  if (isPlainOwner && owner !== ANONYMOUS && !access.has(owner)) access.set(owner, OWNER_ACTIONS);

  const [problems, deleted] = [[] as string[], [] as string[]];
  for (const [user, actions] of access) {
    const malformed = userNameProblem(user);
    const problem = malformed ? `The name of the user ${user} ${malformed}` : planning.staticProblem(user)?.message;
    if (problem) {
      problems.push(problem);
      continue;
    }
    const record = { owner: ownerOf(bucket), retain: retains(bucket), user, bucket: name };
    setActions(planning, record, bucket, actions);
    planning.after.grants.push(record);
    if (users.records.get(user)?.is === 'deleted') deleted.push(user);
  }
  const message = `spec.access names users whose S3Identity was deleted: ${examples(deleted)}`;
  planning.settle(bucket, {
    ...(problems.length > 0 ? failed('AccessFailed', examples(problems)) : { is: 'done' }),
    ...(deleted.length > 0 && { warnings: [{ reason: 'IdentityMissing', message }] }),
  });
}

export function planGrants(planning: Planning, users: UserClaims): void {
  const { buckets, deleted } = planning.observed.objects;
  const [owners, current] = [byOwner(buckets), ownersOfBuckets(planning)];
  // Troupe does not update the annotation, so it counts only once.
  if (!planning.observed.inventory) for (const bucket of buckets) inherit(planning, bucket);
  for (const record of planning.before.grants) {
    const owner = record.owner === undefined ? undefined : owners.get(record.owner);
    // A bucket whose deletion is blocked stays in use.
    const isBlocked = owner?.is === 'deleting' && !retains(owner) && !deleted.has(owner.object.metadata.uid);
    const action = current.has(record.bucket) ? 'withdraw' : isBlocked ? 'keep' : actionFor(record, owner);
    if (action === 'withdraw') setActions(planning, record, current.get(record.bucket) ?? owner, []);
    else if (action === 'keep') planning.after.grants.push(record);
    else if (actionsOn(record.bucket, planning.users.get(record.user) ?? NO_RIGHTS).length > 0) {
      planning.after.grants.push({ ...record, owner: undefined, retain: true });
    }
  }
  for (const [name, bucket] of current) grant(planning, users, name, bucket);
}
