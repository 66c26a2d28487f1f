import { digestOf, keyOf } from '../../../../index.js';
import type { Credential } from '../../../filer/client.js';
import type { KeyRecord } from '../inventory.js';
import type { SecretState } from '../key-pair.js';
import { ANONYMOUS, userNameProblem } from '../names.js';
import { secretOf } from '../schema.js';
import {
  actionFor,
  byOwner,
  failed,
  type IamObjects,
  isLive,
  type Live,
  namespaceOf,
  ownerOf,
  pending,
  type Planning,
  type Problem,
} from './planning.js';
import type { UserClaims } from './users.js';

type Credentials = IamObjects['credentials'][number];
export type LiveCredentials = Live<Credentials>;

interface Request {
  readonly credentials: LiveCredentials;
  readonly secret: Extract<SecretState, { is: 'filled' }>;
  readonly record: KeyRecord;
}

/** Only the SeaweedFS operator writes `status.accessKey`. */
function inherit(planning: Planning, users: UserClaims, credentials: Credentials): void {
  const { accessKey, identityName } = credentials.object.status ?? {};
  const [user] =
    [...planning.users].find(
      ([name, { credentials: keys }]) =>
        (identityName ?? name) === name && keys.some((key) => key.accessKey === accessKey),
    ) ?? [];
  if (user === undefined) return;
  if (
    !planning.hasProvenStatus(credentials) &&
    (credentials.is === 'denied' || users.refusal('S3Credentials', credentials, user))
  ) {
    return;
  }
  const record = { ...planning.ownership(credentials), user, digest: digestOf(accessKey) };
  planning.before.keys.push({
    ...record,
    ...(users.refusal('S3Credentials', credentials, user) && { inherited: true }),
  });
}

function userFor(
  planning: Planning,
  users: UserClaims,
  credentials: LiveCredentials,
): Pick<KeyRecord, 'user' | 'inherited'> | Problem {
  const { spec, object } = credentials;
  const user = users.resolve(credentials, spec.identityRef.name, object.status?.identityName);
  const missing = pending('IdentityMissing', `The identity ${user ?? spec.identityRef.name} does not exist yet`);
  if (user === undefined) return missing;
  const unfit =
    user === ANONYMOUS ? `must not be ${ANONYMOUS}, which stands for requests without a key` : userNameProblem(user);
  if (unfit) return failed('InvalidSpec', `spec.identityRef.name: ${unfit}`);
  const problem = planning.staticProblem(user) ?? (planning.users.has(user) ? undefined : missing);
  if (problem) return problem;
  const owner = ownerOf(credentials);
  if (planning.before.keys.some((key) => key.inherited && key.owner === owner && key.user === user)) {
    return { user, inherited: true };
  }
  return users.refusal('S3Credentials', credentials, user) ?? { user };
}

function conflictOf(planning: Planning, { record, secret }: Request): Problem | undefined {
  const { accessKey } = secret.pair;
  const holder = planning.after.keys.find(({ digest }) => digest === record.digest);
  if (holder) {
    return failed('Conflict', `The access key in the Secret is already managed by S3Credentials ${holder.owner}`);
  }
  const { staticUsers, live } = planning.observed;
  const isTaken =
    staticUsers.accessKeys.has(accessKey) ||
    live.serviceAccountKeys.includes(accessKey) ||
    [...planning.users].some(
      ([name, user]) => name !== record.user && user.credentials.some((key) => key.accessKey === accessKey),
    );
  return isTaken ? failed('Conflict', 'The access key in the Secret belongs to another identity') : undefined;
}

function register(planning: Planning, { credentials, secret, record }: Request): void {
  const { accessKey, secretKey } = secret.pair;
  const live = planning.observed.live.users.find(({ name }) => name === record.user)?.credentials ?? [];
  // The SeaweedFS operator registers a secret key with its line end, and clients may sign with that.
  const isRight = (key: Credential): boolean =>
    key.accessKey === accessKey && key.status !== 'Inactive' && [secretKey, secret.asStored].includes(key.secretKey);
  const key = live.find(isRight) ?? { accessKey, secretKey, status: 'Active' };
  planning.change(record.user, credentials, (user) => ({
    credentials: [...user.credentials.filter((each) => each.accessKey !== accessKey), key],
  }));
  planning.after.keys.push(record);
  const ref = secretOf(credentials.spec, credentials.object);
  const secretName = ref.namespace === namespaceOf(credentials) ? ref.name : keyOf(ref);
  planning.settle(credentials, { is: 'done', status: { identityName: record.user, secretName } });
}

/** Takes every recorded key away, for those that are still asked for to be registered again. */
function withdraw(planning: Planning, isUnknown: (owner: Credentials) => boolean): void {
  const owners = byOwner(planning.observed.objects.credentials);
  const decided = planning.before.keys.map((record) => {
    const owner = owners.get(record.owner);
    return { record, owner, action: owner && isUnknown(owner) ? 'keep' : actionFor(record, owner) };
  });
  const staying = new Set(decided.filter(({ action }) => action !== 'withdraw').map(({ record }) => record.digest));
  for (const { record, owner, action } of decided) {
    if (action === 'keep' && planning.users.has(record.user)) planning.after.keys.push(record);
    if (staying.has(record.digest)) continue;
    planning.change(record.user, owner, ({ credentials }) => ({
      credentials: credentials.filter(({ accessKey }) => digestOf(accessKey) !== record.digest),
    }));
  }
}

/** Returns the objects that would get a key if their Secret had one. */
export function planKeys(planning: Planning, users: UserClaims): LiveCredentials[] {
  const { objects, secrets } = planning.observed;
  const requests: Request[] = [];
  const unfilled: LiveCredentials[] = [];
  const unknown = new Set<Credentials>();
  for (const credentials of objects.credentials) {
    if (credentials.object.status?.accessKey) inherit(planning, users, credentials);
  }
  for (const credentials of objects.credentials.filter(isLive)) {
    const target = userFor(planning, users, credentials);
    const secret = secrets.get(credentials.object.metadata.uid) ?? {
      is: 'unknown',
      message: 'The Secret was not read',
    };
    if ('reason' in target) planning.settle(credentials, target);
    else if (secret.is === 'filled') {
      const record = { ...target, ...planning.ownership(credentials), digest: digestOf(secret.pair.accessKey) };
      requests.push({ credentials, secret, record });
    } else if (secret.is === 'empty') {
      unfilled.push(credentials);
      planning.settle(credentials, pending('SecretNotFound', 'The Secret has no key yet'));
    } else if (secret.is === 'unknown') {
      unknown.add(credentials);
      planning.settle(credentials, failed('SecretUnreadable', secret.message));
    } else {
      planning.settle(
        credentials,
        (secret.reason === 'SecretNotFound' ? pending : failed)(secret.reason, secret.message),
      );
    }
  }
  withdraw(planning, (owner) => unknown.has(owner));

  // An object that has its key keeps it, even against an older one.
  const recorded = new Set(planning.before.keys.map(({ owner, digest }) => owner + digest));
  const rank = ({ record }: Request): number => Number(!recorded.has(record.owner + record.digest));
  for (const request of requests.toSorted((a, b) => rank(a) - rank(b))) {
    const conflict = conflictOf(planning, request);
    if (conflict) planning.settle(request.credentials, conflict);
    else register(planning, request);
  }
  return unfilled;
}
