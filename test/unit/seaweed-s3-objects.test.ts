import { describe, expect, test } from 'vitest';
import { healthOf } from '../../src/domain/health/health.js';
import { isData } from '../../src/domain/removal/data.js';
import { assess, MAX_OBJECTS_PER_KIND, protectionOf, withinLimit } from '../../src/seaweed/s3/assess.js';
import { Buckets } from '../../src/seaweed/s3/bucket/schema.js';
import { GRACE_MS, GrantGrace } from '../../src/seaweed/s3/grace.js';
import { permitsOf, readGrant } from '../../src/seaweed/s3/grants.js';
import { S3Credentials, S3Identities, S3Policies } from '../../src/seaweed/s3/iam/schema.js';
import { S3_KINDS } from '../../src/seaweed/s3/kinds.js';
import { seaweedOf } from '../../src/seaweed/s3/references.js';
import { combined, settlementOf } from '../../src/seaweed/s3/status.js';

const GROUP = 'seaweed.seaweedfs.com';
const NOW = new Date('2026-01-01T00:00:00Z');
const DELETED = { deletionTimestamp: '2026-01-01T00:00:00Z' };
const noGrants = permitsOf([], new Map());

function listed(kind, spec = {}, metadata = {}, status = undefined) {
  const identity = { name: 'one', namespace: 'team', uid: 'uid-1', resourceVersion: '1', generation: 3 };
  const object = {
    metadata: { ...identity, ...metadata },
    spec: { [kind.referenceField]: { name: 'store' }, ...spec },
  };
  return { kind, object: { ...object, status } };
}

const elsewhere = (kind) => ({ [kind.referenceField]: { name: 'store', namespace: 'storage' } });
const reached = (result) => ({ is: 'reached', results: new Map([['uid-1', result]]) });
const DOWN = { is: 'unreachable', reason: 'ConnectionFailed', message: 'no answer' };
const GONE = { is: 'absent', reason: 'ClusterRefNotFound', message: 'it does not exist' };
const settle = (each, reach) => settlementOf(assess(each, noGrants), reach, NOW);
const conditionsIn = ({ status }) => status.conditions.map(({ type, status, reason }) => `${type}=${status} ${reason}`);

test('an invalid policy document is named before any filer answers', () => {
  const ready = conditionsIn(settle(listed(S3Policies, { policyDocument: '{' }), GONE))[0];
  expect(ready).toBe('Ready=False InvalidPolicy');
});

describe('a grant', () => {
  const from = { group: GROUP, kind: 'Bucket', namespace: 'team' };
  const to = { group: GROUP, kind: 'Seaweed' };
  const bySelector = (namespaceSelector) => ({ group: GROUP, kind: 'Bucket', namespaceSelector });
  const read = (spec, namespace = 'storage') => readGrant({ metadata: { name: 'grant', namespace }, spec });
  const reference = {
    from: { kind: 'Bucket', namespace: 'team' },
    to: { ...to, namespace: 'storage', name: 'store' },
  };
  const permits = (grants, labels = new Map([['team', { tier: 'gold' }]])) =>
    permitsOf(
      grants.map(({ permission }) => permission),
      labels,
    )(reference);

  test.each([
    ['names the namespace', from, to, true],
    ['names the target', from, { ...to, name: 'store' }, true],
    ['selects the namespace', bySelector({ matchLabels: { tier: 'gold' } }), to, true],
    ['has an empty selector', bySelector({}), to, true],
    ['selects other namespaces', bySelector({ matchLabels: { tier: 'tin' } }), to, false],
    ['names another namespace', { ...from, namespace: 'other' }, to, false],
    ['is from another kind', { ...from, kind: 'S3Identity' }, to, false],
    ['is from another group', { ...from, group: '' }, to, false],
    ['names another target', from, { ...to, name: 'other' }, false],
    ['is to Secrets', from, { group: '', kind: 'Secret' }, false],
  ])('that %s', (_, source, target, expected) => {
    expect(permits([read({ from: [source], to: [target] })])).toBe(expected);
  });

  test('counts only in the namespace of the target', () => {
    expect(permits([read({ from: [from], to: [to] }, 'team')])).toBe(false);
  });

  test('does not combine its source with the target of another', () => {
    const secrets = read({ from: [from], to: [{ group: '', kind: 'Secret' }] });
    expect(permits([secrets, read({ from: [{ ...from, namespace: 'other' }], to: [to] })])).toBe(false);
  });

  test('does not select a namespace whose labels are unknown', () => {
    const selector = { matchExpressions: [{ key: 'banned', operator: 'DoesNotExist' }] };
    expect(permits([read({ from: [bySelector(selector)], to: [to] })], new Map())).toBe(false);
  });

  test.each([
    [{ from: [from], to: [{ ...to, verbs: ['read'] }] }, 'spec.to[0].verbs'],
    [{ from: [from], to: [to], expires: '2020-01-01' }, 'spec.expires'],
    [{ from: [{ ...from, namespaceSelector: {} }], to: [to] }, 'spec.from[0]: needs either'],
    [{ from: [bySelector({ matchExpressions: [{ key: 'a', operator: 'Is' }] })], to: [to] }, 'the operator "Is"'],
    [undefined, 'spec.from'],
  ])('that cannot be read in full permits nothing: %j', (spec, cause) => {
    expect(read(spec)).toEqual({ is: 'invalid', message: expect.stringContaining(cause) });
  });
});

describe('a lost grant', () => {
  const inUse = { finalizers: [S3Identities.finalizer] };
  const denied = (metadata, status) => listed(S3Identities, elsewhere(S3Identities), metadata, status);
  const [lost, granted] = [noGrants, () => true].map((permits) => [assess(denied(inUse), permits)]);

  test('is acted on after a wait, which further passes do not prolong', () => {
    const grace = new GrantGrace();
    expect([0, 1000, GRACE_MS].map((now) => grace.waitMs(lost, now))).toEqual([GRACE_MS, GRACE_MS - 1000, 0]);
  });

  test('that returns ends the wait, and has a whole one the next time', () => {
    const grace = new GrantGrace();
    expect([lost, granted, lost].map((objects, i) => grace.waitMs(objects, i * 1000))).toEqual([GRACE_MS, 0, GRACE_MS]);
  });

  test('delays nothing for an object that has never had access, or has lost it already', () => {
    const objects = [denied({}), denied(inUse, settle(denied(inUse), reached()).status)];
    const assessed = objects.map((each) => assess(each, noGrants));
    expect(new GrantGrace().waitMs(assessed, 0)).toBe(0);
  });
});

describe('an object', () => {
  test('without a grant is denied, even while it is invalid or being deleted', () => {
    for (const each of [
      listed(Buckets, elsewhere(Buckets)),
      listed(Buckets, { ...elsewhere(Buckets), versioning: 'Maybe' }),
      listed(Buckets, { ...elsewhere(Buckets), reclaimPolicy: 'Delete' }, DELETED),
      listed(S3Credentials, { identityRef: { name: 'me' }, secretRef: { namespace: 'vault' } }),
    ]) {
      expect(assess(each, noGrants).referrer.is).toBe('denied');
    }
  });

  test('that is denied does not learn whether the Seaweed exists', () => {
    const [bucket, identity] = [Buckets, S3Identities].map((kind) => listed(kind, elsewhere(kind)));
    expect(settle(bucket, GONE)).toEqual(settle(bucket, reached()));
    expect(conditionsIn(settle(bucket, GONE))).toContain('ClusterRefForbidden=True ReferenceGrantMissing');
    expect(conditionsIn(settle(identity, GONE))).toContain('ReferenceGranted=False ReferenceGrantMissing');
  });

  test.each(['', 'a/b', 'Store'])('whose reference is %j has an actor that says so', (name) => {
    const each = listed(S3Identities, { seaweedRef: { name } });
    expect(seaweedOf(each.kind, each.object)).toEqual({ namespace: 'team', name: '-' });
    expect(assess(each, noGrants).problem).toMatchObject({
      reason: 'InvalidSpec',
      message: expect.stringMatching(/^spec.seaweedRef/),
    });
  });

  test('with an unknown field is applied and names it, unless the field is part of a rule', () => {
    const statement = { effect: 'Allow', actions: ['*'], resources: ['*'] };
    const described = settle(listed(S3Policies, { statements: [statement], note: 'x' }), reached({ is: 'done' }));
    expect(conditionsIn(described)).toEqual(
      expect.arrayContaining(['Ready=True Reconciled', 'Supported=False UnsupportedFields']),
    );
    expect(described.warnings).toMatchObject([
      { reason: 'UnsupportedFields', message: 'Troupe does not act on spec.note' },
    ]);
    const limited = assess(listed(S3Policies, { statements: [{ ...statement, sourceIp: '10.0.0.0/8' }] }), noGrants);
    expect(limited.referrer.is).toBe('held');
    expect(limited.problem.message).toContain('spec.statements[0].sourceIp');
  });

  test('that is invalid can still be cleaned up', () => {
    const { referrer } = assess(listed(S3Credentials, { identityRef: 7 }, DELETED), noGrants);
    expect(referrer).toMatchObject({ is: 'deleting', spec: undefined, reclaimPolicy: 'Delete' });
  });

  test('beyond the limit is held, unless it is in use already', () => {
    const live = (metadata) => assess(listed(S3Identities, {}, metadata), noGrants);
    const denied = assess(listed(S3Identities, elsewhere(S3Identities)), noGrants);
    const all = [
      denied,
      ...Array(MAX_OBJECTS_PER_KIND + 1).fill(live()),
      live({ finalizers: [S3Identities.finalizer] }),
    ];
    const last = withinLimit(all).slice(-3);
    expect(last.map(({ referrer }) => referrer.is)).toEqual(['live', 'held', 'live']);
  });

  test.each(S3_KINDS.map(({ kind }) => kind))('of the kind %s is not healthy before it has been reconciled', (kind) => {
    expect(healthOf(`${kind}.${GROUP}`, { metadata: { generation: 1 }, spec: {} }).is).toBe('pending');
  });
});

describe('a Bucket', () => {
  const protection = protectionOf(Buckets, listed(Buckets).object);
  const moved = (metadata) =>
    listed(Buckets, { clusterRef: { name: 'other' }, reclaimPolicy: 'Delete' }, { ...protection, ...metadata });

  test('is protected once', () => {
    expect(protection.finalizers).toEqual(['seaweed.seaweedfs.com/bucket-protection']);
    expect(protectionOf(Buckets, listed(Buckets, {}, protection).object)).toBeUndefined();
  });

  test('stays with its first Seaweed, and deletes no data there once it names another', () => {
    expect(seaweedOf(Buckets, moved().object).name).toBe('store');
    expect(assess(moved(), noGrants).problem.reason).toBe('ClusterRefChanged');
    expect(assess(moved(DELETED), noGrants).referrer.reclaimPolicy).toBe('Retain');
  });

  test('that is a copy of another is not bound by it', () => {
    expect(seaweedOf(Buckets, moved({ uid: 'uid-2' }).object).name).toBe('other');
  });

  test('is data to an add-on if its objects would be deleted with it', () => {
    const bucket = (spec, group = GROUP) => ({ apiVersion: `${group}/v1`, kind: 'Bucket', metadata: {}, spec });
    const spec = { reclaimPolicy: 'Delete' };
    expect([bucket(spec), bucket({}), bucket(spec, 'example.com')].map(isData)).toEqual([true, false, false]);
  });

  test('is done only when its bucket and its access both are', () => {
    const waiting = { is: 'pending', reason: 'UserMissing', message: 'no user' };
    expect(combined({ is: 'done', status: { bucketName: 'one' } }, waiting)).toMatchObject({
      ...waiting,
      status: { bucketName: 'one' },
    });
  });
});

describe('a status', () => {
  const owned = { type: 'Owned', status: 'True', reason: 'Created', message: '' };
  const ready = settle(listed(Buckets), reached({ is: 'done', conditions: [owned] })).status;

  test('is Ready for the generation that was applied, and is the same when nothing has changed', () => {
    expect(ready).toMatchObject({ phase: 'Ready', observedGeneration: 3 });
    const again = assess(listed(Buckets, {}, {}, ready), noGrants);
    expect(settlementOf(again, reached({ is: 'done', conditions: [owned] }), new Date()).status).toEqual(ready);
  });

  test('is not Ready while the filer does not answer, keeps what was known, and causes one Event', () => {
    const down = settle(listed(Buckets, {}, {}, ready), DOWN);
    expect(conditionsIn(down)).toEqual([
      'Ready=False ConnectionFailed',
      'ClusterReachable=False ConnectionFailed',
      'Owned=True Created',
    ]);
    expect(down.warnings).toHaveLength(1);
    expect(settle(listed(Buckets, {}, {}, down.status), DOWN).warnings).toEqual([]);
  });

  test('is not Ready if no reconciler has given a result', () => {
    expect(settle(listed(S3Identities), reached()).status.phase).toBe('Failed');
  });
});

describe('a deleted object', () => {
  const deleted = (kind, spec) => listed(kind, spec, DELETED);

  test('goes once it has been cleaned up, and not before', () => {
    expect(settle(deleted(S3Identities), reached({ is: 'done' })).is).toBe('release');
    const failed = settle(deleted(S3Identities), reached({ is: 'failed', reason: 'DeleteFailed', message: 'no' }));
    expect(failed).toMatchObject({ is: 'report', status: { phase: 'Terminating' }, needsRetry: true });
  });

  test('waits for a filer that is down, unless it is a Bucket whose data stays', () => {
    expect(settle(deleted(S3Identities), DOWN).is).toBe('report');
    expect(settle(deleted(Buckets, { reclaimPolicy: 'Delete' }), DOWN).is).toBe('report');
    expect(settle(deleted(Buckets), DOWN).is).toBe('release');
  });

  test('without its grant waits until its access is withdrawn', () => {
    const credentials = deleted(S3Credentials, { ...elsewhere(S3Credentials), identityRef: { name: 'me' } });
    for (const reach of [DOWN, reached({ is: 'pending', reason: 'GatewayBehind', message: 'behind' })]) {
      const waiting = settle(credentials, reach);
      expect(waiting).toMatchObject({ status: { phase: 'Terminating' }, needsRetry: true });
      expect(conditionsIn(waiting)).toEqual(['Ready=False Revoking', 'ReferenceGranted=False ReferenceGrantMissing']);
    }
    for (const reach of [GONE, reached(), reached({ is: 'done' })]) {
      expect(settle(credentials, reach).is).toBe('release');
    }
  });

  test('without its grant says that its data stays', () => {
    const bucket = deleted(Buckets, { ...elsewhere(Buckets), reclaimPolicy: 'Delete' });
    expect(settle(bucket, DOWN)).toMatchObject({ is: 'release', warnings: [{ reason: 'CleanupSkipped' }] });
  });

  test('does not wait for a Seaweed that has gone, and says what was left', () => {
    expect(settle(deleted(Buckets, { reclaimPolicy: 'Delete' }), GONE)).toEqual({
      is: 'release',
      warnings: [{ reason: 'CleanupSkipped', message: 'it does not exist, so its data stays on the claims' }],
    });
    expect(settle(deleted(Buckets), GONE)).toEqual({ is: 'release', warnings: [] });
  });
});
