import { afterEach, describe, expect, test, vi } from 'vitest';
import { layoutOf } from '../../src/seaweed/s3/bucket/layout.js';
import { claimOf, mayDelete, rivalOf } from '../../src/seaweed/s3/bucket/ownership.js';
import { reconcileBuckets } from '../../src/seaweed/s3/bucket/reconcile.js';
import { isLocked } from '../../src/seaweed/s3/bucket/retention.js';
import { ruleChangesFor } from '../../src/seaweed/s3/bucket/rules.js';
import { Buckets, quotaBytesOf } from '../../src/seaweed/s3/bucket/schema.js';
import { entryChangesFor, transitionProblemIn, wouldChange } from '../../src/seaweed/s3/bucket/settings.js';
import { credibleUsage, usageIn, usageToReport } from '../../src/seaweed/s3/bucket/usage.js';

const NOW = Date.parse('2026-01-01T00:00:00Z');
const MIB = 2 ** 20;
const bucketOf = (namespace, status, metadata) => ({
  metadata: {
    namespace,
    name: 'photos',
    uid: namespace,
    generation: 1,
    creationTimestamp: '2026-01-01T00:00:00Z',
    ...metadata,
  },
  status,
});
const directory = (extended = {}) => ({ name: 'photos', isDirectory: true, extended, quota: 0, createdAt: 0 });

function applied(entry, { extended, ...rest } = {}) {
  const merged = Object.entries({ ...entry.extended, ...extended }).filter(([, value]) => value !== null);
  return { ...entry, ...rest, extended: Object.fromEntries(merged) };
}

const mine = bucketOf('a');
const written = (spec, entry, object = mine) => applied(entry ?? directory(), entryChangesFor(spec, object, entry));

describe("a Bucket's spec", () => {
  function problemsIn(fields, name = 'photos') {
    const { data, error } = Buckets.specSchema.safeParse({ clusterRef: { name: 's' }, ...fields });
    if (error) return error.issues.map(({ path }) => `spec.${path.join('.')}`);
    return [...Buckets.problemsIn(data, { metadata: { name } })].map((problem) => problem.split(':')[0]);
  }
  const grant = { user: 'u', actions: ['Read'] };

  test.each([
    ...['ab', 'Upper', 'a..b', '10.0.0.1', '../etc', 'a/b', 'xn--a', 'a-s3alias', 'abc\n'].map((name) => [
      { name },
      'spec.name',
    ]),
    ...['0d', '256d', '69y', '30', '1.5h'].map((ttl) => [{ placement: { ttl } }, 'spec.placement.ttl']),
    ...['-1Gi', 'lots', '9Pi'].map((size) => [{ quota: { size } }, 'spec.quota.size']),
    [{ objectLock: true }, 'spec.objectLock'],
    [{ objectLock: true, versioning: 'Suspended' }, 'spec.objectLock'],
    [{ access: [grant, grant] }, 'spec.access[1].user'],
    [{ placement: { replication: '300' } }, 'spec.placement.replication'],
    [{ placement: { replication: '001', volumeGrowthCount: 3 } }, 'spec.placement.volumeGrowthCount'],
  ])('%j is refused for %s', (fields, field) => {
    expect(problemsIn(fields)).toEqual([field]);
  });

  test('needs a name of its own only if metadata.name is no bucket name', () => {
    expect([problemsIn({}, 'ab'), problemsIn({ name: 'abc' }, 'ab')]).toEqual([['metadata.name'], []]);
  });

  test('may have the largest values that weed stores', () => {
    expect(problemsIn({ placement: { ttl: '68y', replication: '255' } })).toEqual([]);
  });

  test('rounds a quota up to whole MiB', () => {
    expect([0, 1, '1Mi', '1G'].map(quotaBytesOf)).toEqual([0, MIB, MIB, 954 * MIB]);
  });
});

describe('ownership', () => {
  const requestOf = (object, entry, adoptExisting = false) => ({ object, name: 'photos', adoptExisting, entry });
  const claim = (request, referrers = [], marked = undefined) =>
    claimOf(request, rivalOf(request, referrers, marked)).is;
  const marked = written({});
  const named = { bucketName: 'photos' };

  test('needs no status, and passes to a Bucket of the same namespace and name', () => {
    expect([mine, bucketOf('a', undefined, { uid: 'new' })].map((each) => claim(requestOf(each, marked)))).toEqual([
      'owned',
      'owned',
    ]);
  });

  test('passes to such a Bucket with Delete only by adoption, unless the earlier one had Delete too', () => {
    const deleting = { reclaimPolicy: 'Delete' };
    const again = bucketOf('a', undefined, { uid: 'new' });
    const claimBy = (...request) => claim({ ...requestOf(...request), ...deleting });
    expect([claimBy(again, marked), claimBy(again, marked, true)]).toEqual(['refused', 'adopted']);
    expect([claimBy(again, written(deleting)), claimBy(mine, marked)]).toEqual(['owned', 'owned']);
    expect(mayDelete(requestOf(again, written(deleting, written(deleting), again)), [])).toBe(true);
  });

  test('of a bucket that a client made is only by adoption', () => {
    expect([false, true].map((adopts) => claim(requestOf(mine, directory(), adopts)))).toEqual(['refused', 'adopted']);
  });

  test('is never of a file or a table bucket', () => {
    const entries = [{ ...directory(), isDirectory: false }, directory({ 's3tables.tableBucket': 'true' })];
    expect(entries.map((entry) => claim(requestOf(mine, entry, true)))).toEqual(['refused', 'refused']);
  });

  test('cannot be adopted from a Bucket that exists, wherever that now refers to', () => {
    const request = requestOf(bucketOf('b'), marked, true);
    expect([claim(request, [], mine), claim(request)]).toEqual(['refused', 'adopted']);
  });

  test('cannot be adopted from a restored Bucket that has yet to renew its mark', () => {
    const object = bucketOf('a', undefined, { uid: 'new' });
    const against = (spec) => claim(requestOf(bucketOf('b'), marked, true), [{ is: 'live', object, spec }], object);
    expect([against({}), against({ name: 'other' })]).toEqual(['refused', 'adopted']);
  });

  test('of a missing bucket stays with the Bucket that had it, unless that has no grant', () => {
    const beside = (is) => claim(requestOf(bucketOf('b')), [{ is, object: bucketOf('a', named) }]);
    expect([beside('held'), beside('denied')]).toEqual(['refused', 'missing']);
  });

  test("is taken from the operator's status, but not from Troupe's", () => {
    const statuses = [named, { ...named, conditions: [{ type: 'Owned' }] }];
    const requests = statuses.map((status) => requestOf(bucketOf('a', status), directory()));
    expect(requests.map((each) => [claim(each), mayDelete(each, [])])).toEqual([
      ['owned', true],
      ['refused', false],
    ]);
  });

  test("is not taken from the operator's status for an older bucket once the spec has been edited", () => {
    const status = { ...named, conditions: [{ type: 'ObjectLockEnabled', observedGeneration: 1 }] };
    const edited = bucketOf('a', status, { generation: 2 });
    const claims = [0, NOW / 1000].map((createdAt) => claim(requestOf(edited, { ...directory(), createdAt })));
    expect(claims).toEqual(['refused', 'owned']);
  });

  test('lets only the very object that marked the bucket delete it', () => {
    const objects = [mine, bucketOf('a', named, { uid: 'new' }), bucketOf('b', named)];
    expect(objects.map((each) => mayDelete(requestOf(each, marked, true), []))).toEqual([true, false, false]);
  });

  test('lets neither delete a bucket that the operator gave to two Buckets', () => {
    const referrers = ['a', 'b'].map((namespace) => ({ is: 'deleting', object: bucketOf(namespace, named) }));
    expect(referrers.map(({ object }) => mayDelete(requestOf(object, directory()), referrers))).toEqual([false, false]);
  });
});

describe("a bucket's directory", () => {
  const full = { versioning: 'Enabled', objectLock: true, owner: 'me', quota: { size: '1Mi' } };
  const settingsIn = ({ quota, extended }) => [quota, extended['s3-identity-id']];
  const others = { ...directory({ 's3-identity-id': 'them' }), quota: 5 };

  test('is not written again', () => {
    const entry = written(full);
    expect(wouldChange(entry, entryChangesFor(full, mine, entry))).toBe(false);
  });

  test('loses what the spec no longer has, and keeps what it never had', () => {
    expect(settingsIn(written({}, written(full)))).toEqual([0, undefined]);
    expect(settingsIn(written({}, written({}, others)))).toEqual([5, 'them']);
  });

  test('loses what the operator had set and the spec no longer has', () => {
    const inherited = bucketOf('a', { ownerIdentity: 'them', quota: { sizeBytes: 5 } });
    expect(settingsIn(written({}, others, inherited))).toEqual([0, undefined]);
  });

  test('has a quota that weed ignores if it is not enforced, or would undo readOnly', () => {
    const specs = [full, { quota: { size: '1Mi', enforce: false } }, { ...full, placement: { readOnly: true } }];
    expect(specs.map((spec) => written(spec).quota)).toEqual([MIB, -MIB, -MIB]);
  });

  test.each([
    [{ versioning: 'Enabled' }, { versioning: 'Off' }, 'spec.versioning'],
    [{ versioning: 'Suspended' }, {}, 'spec.versioning'],
    [full, { versioning: 'Enabled' }, 'spec.objectLock'],
  ])('cannot go from %j to %j', (before, after, field) => {
    expect(transitionProblemIn(after, mine, written(before)).message).toContain(field);
  });

  test('may have versions and locks that this Bucket never asked for, but cannot suspend them', () => {
    const problemFor = (spec) => transitionProblemIn(spec, bucketOf('b'), written(full))?.reason;
    expect([problemFor({}), problemFor({ versioning: 'Suspended' })]).toEqual([undefined, 'VersioningSuspendBlocked']);
  });
});

describe('filer.conf', () => {
  const { prefix } = layoutOf('photos', { bucketsFolder: '/buckets', filerGroup: '' });
  const fileOf = (content) => ({
    extended: {},
    content: typeof content === 'string' ? content : JSON.stringify(content),
  });
  const placed = (entry, ...placements) =>
    placements.reduce((each, placement) => applied(each, ruleChangesFor(each, prefix, placement)), entry);
  const contentOf = (entry) => JSON.parse(entry.content);

  test('gets a rule that reaches no bucket with a longer name', () => {
    expect(contentOf(placed(fileOf(''), { ttl: '1d', worm: false })).locations).toEqual([
      { locationPrefix: '/buckets/photos/', ttl: '1d' },
    ]);
  });

  test('is as before once the placement is removed', () => {
    const before = {
      version: 1,
      locations: [
        { locationPrefix: '/x/', newer: 1 },
        { locationPrefix: prefix, rack: 'theirs' },
      ],
    };
    expect(contentOf(placed(fileOf(before), { ttl: '1d', fsync: true }, { fsync: true }, {}))).toEqual(before);
  });

  test('is left alone after weed has written out every field, until the rule has nothing to say', () => {
    const rule = { locationPrefix: prefix, ttl: '1d', rack: '', worm: false, wormGracePeriodSeconds: '0' };
    const entry = { ...placed(fileOf(''), { ttl: '1d' }), content: JSON.stringify({ version: 0, locations: [rule] }) };
    expect(ruleChangesFor(entry, prefix, { ttl: '1d' })).toBeUndefined();
    expect(contentOf(placed(entry, {})).locations).toEqual([]);
  });

  test('never has one field in both spellings', () => {
    const entry = fileOf({ locations: [{ location_prefix: prefix, disk_type: 'hdd' }] });
    expect(contentOf(placed(entry, { diskType: 'ssd' })).locations).toEqual([
      { locationPrefix: prefix, diskType: 'ssd' },
    ]);
  });

  test('is read with a byte order mark and CRLF', () => {
    const entry = fileOf('\uFEFF{\r\n"locations": [{"locationPrefix": "/x/"}]\r\n}\r\n');
    expect(contentOf(placed(entry, { fsync: true })).locations).toHaveLength(2);
  });

  test.each([undefined, '{"locations": [', '[]'])('is not replaced if its content is %j', (content) => {
    expect(() => ruleChangesFor({ extended: {}, content }, prefix, { ttl: '1d' })).toThrow('filer.conf');
    expect(ruleChangesFor({ extended: {}, content }, prefix, {})).toBeUndefined();
  });
});

describe('usage', () => {
  const volume = (id, size, collection = 'photos') => ({
    id,
    collection,
    size,
    deletedBytes: 10,
    fileCount: 3,
    deleteCount: 1,
  });
  const reported = { objectCount: 1, sizeBytes: 100, lastUpdated: '2026-01-01T00:00:00Z' };

  test('counts the largest replica of each volume, without what is deleted', () => {
    const usage = usageIn([volume(1, 110), volume(1, 60), volume(2, 5), volume(3, 999, 'other')]);
    expect(usage('photos')).toEqual({ objectCount: 4, sizeBytes: 100 });
  });

  test('does not fall while a volume server is down', () => {
    const sizeFor = (sizeBytes, areUp) => credibleUsage({ objectCount: 1, sizeBytes }, reported, areUp).sizeBytes;
    expect([sizeFor(0, false), sizeFor(200, false), sizeFor(0, true)]).toEqual([100, 200, 0]);
  });

  test('is written when it has changed, once a minute unless it crosses the limit', () => {
    const isWritten = (sizeBytes, laterMs) =>
      usageToReport({ objectCount: 1, sizeBytes }, reported, 500, NOW + laterMs) !== reported;
    expect([isWritten(100, 1e9), isWritten(200, 59_000), isWritten(200, 60_000), isWritten(501, 0)]).toEqual([
      false,
      false,
      true,
      true,
    ]);
  });
});

test('a retention locks until its date, and for good if that cannot be read', () => {
  const until = (date) => isLocked({ extended: { 'Seaweed-X-Amz-Retention-Until-Date': String(date) } }, NOW);
  expect([until(NOW / 1000 + 1), until(NOW / 1000), until('soon')]).toEqual([true, false, true]);
});

describe('deleting a large bucket', () => {
  const CALL_MS = 20;
  const HELD = { extended: { 'Seaweed-X-Amz-Legal-Hold': 'ON' } };
  const many = (count, entry = () => ({})) =>
    new Map(Array.from({ length: count }, (_, i) => [String(10_000 + i), entry()]));
  const folder = (children) => ({ children: children instanceof Map ? children : new Map(Object.entries(children)) });
  const countIn = ({ children }) => (children ? [...children.values()].reduce((sum, it) => sum + countIn(it), 0) : 1);
  afterEach(() => vi.restoreAllMocks());

  /** A filer on which a call takes `CALL_MS`, and each file that it deletes a tenth of a millisecond more. */
  function deletionOf(uid, objects, others = {}) {
    let clock = 0;
    vi.spyOn(performance, 'now').mockImplementation(() => clock);
    const spec = { versioning: 'Enabled', reclaimPolicy: 'Delete' };
    const object = { ...bucketOf(uid, { bucketName: 'photos' }), spec };
    const bucket = { ...written(spec, undefined, object), ...folder(objects) };
    const root = folder({ buckets: folder({ photos: bucket, ...others }) });
    const at = (path) =>
      path.match(/[^/]+/g)?.reduce((each, name) => each?.children.get(name), root) ?? (path === '/' ? root : undefined);
    const entryOf = ([name, { children, ...rest }]) => ({
      name,
      isDirectory: Boolean(children),
      extended: {},
      volumeIds: [],
      ...rest,
    });
    const entriesIn = (path) => ((clock += CALL_MS), [...(at(path)?.children ?? [])]);
    const filer = {
      configuration: async () => ({ bucketsFolder: '/buckets', filerGroup: '', collection: '' }),
      lookUp: async (path, name) =>
        entriesIn(path)
          .map(entryOf)
          .find((each) => each.name === name),
      list: async (path, { after = '', limit }) =>
        entriesIn(path)
          .filter(([name]) => name > after)
          .slice(0, limit)
          .map(entryOf),
      async remove(path, name) {
        clock += CALL_MS + countIn(at(`${path}/${name}`)) / 10;
        at(path).children.delete(name);
      },
    };
    const client = { filer, volumes: async () => [{ id: 1, collection: 'photos' }] };
    const api = { get: async () => object };
    const referrers = [{ is: 'deleting', object, spec, reclaimPolicy: 'Delete' }];
    const passes = [];
    async function runUntil(isOver) {
      for (;;) {
        const start = clock;
        const result = (await reconcileBuckets({ client, api, now: NOW }, referrers)).results.get(uid);
        passes.push(clock - start);
        if (isOver(result)) return result;
        expect(passes.length).toBeLessThan(200);
      }
    }
    return { bucket, passes, runUntil, exists: () => at('/buckets/photos') !== undefined };
  }
  const isDone = ({ is }) => is === 'done';
  const isBlocked = ({ reason }) => reason === 'RetentionActive';

  test('holds no pass for more than a few seconds', async () => {
    const nested = folder({ deep: folder(many(150, () => folder(many(900)))) });
    const { passes, runUntil, exists } = deletionOf('large', { flat: folder(many(1100)), nested });
    await runUntil(isDone);
    expect(exists()).toBe(false);
    expect(Math.max(...passes)).toBeLessThan(5000);
  });

  test("reads every other bucket to its end, and keeps a collection that has one's file", async () => {
    const files = many(1500, () => folder({}));
    files.get('11499').children.set('lent', { volumeIds: [1] });
    const { bucket, runUntil, exists } = deletionOf('lender', { file: {} }, { other: folder(files) });
    const { warnings } = await runUntil(isDone);
    expect([warnings?.[0].reason, exists(), countIn(bucket)]).toEqual(['CollectionKept', true, 0]);
  });

  test('deletes nothing while an object is locked, and finds that object again at once', async () => {
    const versions = many(1200, () => folder({ v1: {} }));
    versions.get('11100').children.set('v2', HELD);
    const { bucket, runUntil, exists } = deletionOf('locked', versions);
    await runUntil(isBlocked);
    expect([isBlocked(await runUntil(() => true)), countIn(bucket)]).toEqual([true, 1201]);
    versions.get('11100').children.delete('v2');
    await runUntil(isDone);
    expect(exists()).toBe(false);
  });

  test('stops at an object that is locked after the search for locks', async () => {
    const versions = many(300, () => folder({ v1: {} }));
    const { runUntil } = deletionOf('late', versions);
    await runUntil(({ message }) => message.includes('being deleted'));
    versions.get('10299').children.set('v2', HELD);
    await runUntil(isBlocked);
    expect(versions.get('10299').children.has('v2')).toBe(true);
  });
});
