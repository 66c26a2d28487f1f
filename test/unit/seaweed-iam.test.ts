import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { PortForwardFailed } from '../../src/index.js';
import { lagOfAll } from '../../src/seaweed/s3/iam/gateways.js';
import { generatePair, pairIn } from '../../src/seaweed/s3/iam/key-pair.js';
import { closeIfUnused } from '../../src/seaweed/s3/iam/open-gateway.js';
import { rebased } from '../../src/seaweed/s3/iam/plan/changes.js';
import { planIam } from '../../src/seaweed/s3/iam/plan/plan.js';
import { NO_RIGHTS } from '../../src/seaweed/s3/iam/plan/planning.js';
import { NO_ACCESS } from '../../src/seaweed/s3/iam/names.js';
import { policyTextOf } from '../../src/seaweed/s3/iam/policy-document.js';
import { KeySecrets } from '../../src/seaweed/s3/iam/secrets.js';

const LISTS = ['identities', 'credentials', 'policies', 'bindings', 'buckets'];
const statements = [{ effect: 'Allow', actions: ['s3:GetObject'], resources: ['photos/*'] }];
const pairOf = (name) => ({ accessKey: `ACCESS-${name}`, secretKey: `secret-${name}` });
const keyOf = (name) => ({ ...pairOf(name), status: 'Active' });

/** A filer and the objects that refer to it. The Seaweed is in the namespace `home`. */
class World {
  users = new Map();
  policies = new Map();
  objects = new Map();
  groups = [];
  grants = [];
  staticUsers = { names: new Set(), accessKeys: new Set(), policies: new Set() };
  inventory;
  #clock = 0;

  byHand(name, fields) {
    this.users.set(name, { ...NO_RIGHTS, ...this.users.get(name), ...fields });
    return this;
  }

  /** Creates or changes an object. The Secret of an S3Credentials holds the pair that `key` names. */
  put(list, id, { key, reclaimPolicy = 'Delete', ...spec } = {}, extra = {}) {
    const [namespace, name] = id.split('/');
    const earlier = this.objects.get(`${list} ${id}`)?.object;
    const generation = (earlier?.metadata.generation ?? 0) + 1;
    const metadata = { namespace, name, uid: `${list} ${id}`, generation, ...extra.metadata };
    const object = { metadata, status: extra.status ?? earlier?.status };
    const secret = typeof key === 'string' ? { is: 'filled', pair: pairOf(key) } : key;
    this.objects.set(metadata.uid, { list, is: 'live', object, spec, reclaimPolicy, secret });
    return this;
  }

  identity = (id, spec, extra) => this.put('identities', id, spec, extra);
  policy = (id, spec, extra) => this.put('policies', id, { statements, ...spec }, extra);
  bucket = (id, spec, extra) => this.put('buckets', id, spec, extra);
  credentials = (id, name, key, spec, extra) =>
    this.put('credentials', id, { identityRef: { name }, key, ...spec }, extra);
  binding = (id, name, users, spec, extra) =>
    this.put('bindings', id, { policyRef: { name }, subjects: users.map((user) => ({ name: user })), ...spec }, extra);

  /** `gone` removes an object without its finalizer. */
  set(uid, is) {
    const each = this.objects.get(uid);
    if (is === 'gone') this.objects.delete(uid);
    else if (each) each.is = is;
    return this;
  }

  plan() {
    const all = [...this.objects.values()];
    const referrerOf = (each) => (['held', 'denied'].includes(each.is) ? { is: each.is, object: each.object } : each);
    const lists = LISTS.map((list) => [list, all.filter((each) => each.list === list).map(referrerOf)]);
    const buckets = (is) =>
      all.filter((each) => each.list === 'buckets' && each.is === is).map(({ object }) => object.metadata);
    return planIam({
      namespace: 'home',
      objects: {
        ...Object.fromEntries(lists),
        owned: new Map(buckets('live').map(({ uid, name }) => [uid, name])),
        deleted: new Set(buckets('deleting').map(({ uid }) => uid)),
      },
      live: {
        users: [...this.users].map(([name, user]) => ({ ...user, name, isStatic: false, serviceAccountIds: [] })),
        policies: [...this.policies].map(([name, content]) => ({ name, content })),
        groups: this.groups,
        serviceAccountKeys: [],
      },
      inventory: this.inventory,
      secrets: new Map(all.map(({ object, secret }) => [object.metadata.uid, secret])),
      staticUsers: this.staticUsers,
      permits: (from, to) => this.grants.includes(`${from.kind} ${from.namespace} ${to.namespace}/${to.name}`),
      now: ++this.#clock,
    });
  }

  /** One pass, which ends without a trace of the rest after `writes` changes. */
  pass(writes = Infinity) {
    const plan = this.plan();
    const steps = [
      ...plan.policies.map(
        ({ name, content }) =>
          () =>
            content ? this.policies.set(name, content) : this.policies.delete(name),
      ),
      ...plan.users.map(
        ({ name, before, after }) =>
          () =>
            after
              ? this.users.set(name, rebased(before ?? NO_RIGHTS, after, before ?? NO_RIGHTS))
              : this.users.delete(name),
      ),
    ];
    if (steps.length > 0) this.inventory = plan.during;
    for (const step of steps.slice(0, writes)) step();
    if (writes < Infinity) return this;
    this.inventory = { ...plan.after, unconfirmed: {} };
    for (const [uid, { result }] of plan.outcomes) {
      const each = this.objects.get(uid);
      each.reason = result.reason ?? 'Reconciled';
      each.object.status = {
        ...each.object.status,
        ...result.status,
        ...(result.is === 'done' && { accessKey: undefined }),
      };
      if (each.is === 'deleting' && result.is === 'done') this.objects.delete(uid);
    }
    return this;
  }

  settle = () => this.pass().pass().pass();
  reasonOf = (uid) => this.objects.get(uid).reason;
  keysOf = (name) => this.users.get(name)?.credentials.map(({ accessKey }) => accessKey.replace('ACCESS-', ''));
}

const withAnn = (namespace = 'home', spec) =>
  new World().identity(`${namespace}/ann`, spec).credentials(`${namespace}/key`, 'ann', 'one', spec).pass();

describe('a key', () => {
  test.each(['deleting', 'gone', 'denied'])('is revoked when its object is %s', (is) => {
    expect(withAnn().keysOf('ann')).toEqual(['one']);
    expect(withAnn().set('credentials home/key', is).pass().keysOf('ann')).toEqual([]);
  });

  test.each([
    ['deleting', ['one']],
    ['gone', ['one']],
    ['denied', []],
  ])('with Retain, whose object is %s, leaves %j', (is, keys) => {
    const world = withAnn('home', { reclaimPolicy: 'Retain' });
    expect(world.set('credentials home/key', is).settle().keysOf('ann')).toEqual(keys);
  });

  test('stays while its object is held or its Secret cannot be read', () => {
    expect(withAnn().set('credentials home/key', 'held').settle().keysOf('ann')).toEqual(['one']);
    const world = withAnn().credentials('home/key', 'ann', { is: 'unknown', message: '' }).settle();
    expect(world.keysOf('ann')).toEqual(['one']);
    expect(world.set('credentials home/key', 'gone').pass().keysOf('ann')).toEqual([]);
  });

  test.each([
    ['two', ['two']],
    [{ is: 'empty' }, []],
    [{ is: 'unusable', reason: 'SecretIncomplete', message: '' }, []],
  ])('is revoked when its Secret becomes %j', (key, keys) => {
    expect(withAnn().credentials('home/key', 'ann', key).pass().keysOf('ann')).toEqual(keys);
  });

  test('is generated only for an identity that exists', () => {
    const world = new World().credentials('home/key', 'ann', { is: 'empty' });
    expect(world.plan().unfilled).toEqual([]);
    expect(world.pass().reasonOf('credentials home/key')).toBe('IdentityMissing');
    expect(world.identity('home/ann').plan().unfilled).toHaveLength(1);
  });

  test('stays with its first object, and deleting the second revokes nothing', () => {
    const world = withAnn().identity('home/bob').credentials('home/copy', 'bob', 'one').pass();
    expect(world.reasonOf('credentials home/copy')).toBe('Conflict');
    world.set('credentials home/copy', 'deleting').pass();
    expect([world.keysOf('ann'), world.keysOf('bob')]).toEqual([['one'], []]);
  });

  test('of another user, or of the configSecret, is refused', () => {
    const world = withAnn().byHand('root', { credentials: [keyOf('root')], actions: ['Admin'] });
    world.staticUsers.accessKeys.add('ACCESS-static');
    for (const key of ['root', 'static']) {
      expect(world.credentials('home/key', 'ann', key).pass().reasonOf('credentials home/key')).toBe('Conflict');
    }
    expect([world.keysOf('ann'), world.keysOf('root')]).toEqual([[], ['root']]);
  });

  test('does not come back with a user that a Bucket still names', () => {
    const world = withAnn().bucket('home/photos', { access: [{ user: 'ann', actions: ['Read'] }] });
    world.pass().set('identities home/ann', 'deleting').settle();
    expect(world.users.has('ann')).toBe(false);
    expect(world.identity('home/ann').pass().users.get('ann')).toMatchObject({
      actions: ['Read:photos'],
      credentials: [keyOf('one')],
    });
  });

  test('is never given to anonymous', () => {
    const world = new World()
      .bucket('home/photos', { anonymousRead: true })
      .credentials('home/key', 'anonymous', 'one');
    expect(world.pass().keysOf('anonymous')).toEqual([]);
  });
});

describe('a name', () => {
  test('stays with its holder, and passes to another namespace without the keys', () => {
    const world = withAnn('a').identity('b/ann', { disabled: true }).pass();
    expect(world.reasonOf('identities b/ann')).toBe('Conflict');
    expect(world.users.get('ann').disabled).toBe(false);
    world.set('identities a/ann', 'deleting').settle();
    expect(world.reasonOf('identities b/ann')).toBe('Reconciled');
    expect([world.keysOf('ann'), world.reasonOf('credentials a/key')]).toEqual([[], 'Conflict']);
  });

  test('that is retained stays with its namespace', () => {
    const world = withAnn('a', { reclaimPolicy: 'Retain' })
      .set('identities a/ann', 'deleting')
      .identity('b/ann')
      .settle();
    expect([world.reasonOf('identities b/ann'), world.keysOf('ann')]).toEqual(['Conflict', ['one']]);
    expect(world.identity('a/ann').pass().reasonOf('identities a/ann')).toBe('Reconciled');
  });

  test("of another namespace takes that namespace's grant", () => {
    const world = withAnn('a')
      .policy('b/read')
      .credentials('b/key', 'ann', 'two')
      .binding('b/read', 'read', ['ann'])
      .pass();
    expect(world.users.get('ann')).toMatchObject({ credentials: [keyOf('one')], policyNames: [] });
    world.grants.push('S3Credentials b a/ann', 'S3PolicyBinding b a/ann');
    expect(world.pass().users.get('ann')).toMatchObject({
      credentials: [keyOf('one'), keyOf('two')],
      policyNames: ['read'],
    });
    world.grants = [];
    expect(world.pass().users.get('ann')).toMatchObject({ credentials: [keyOf('one')], policyNames: [] });
  });

  test.each(['root', 'anonymous', 'admin'])("such as %s belongs to the Seaweed's namespace", (name) => {
    const world = new World()
      .byHand('root', { actions: ['Admin'] })
      .identity(`a/${name}`)
      .pass();
    expect(world.reasonOf(`identities a/${name}`)).toBe('Conflict');
    expect(world.identity(`home/${name}`).pass().reasonOf(`identities home/${name}`)).toBe('Reconciled');
  });

  test.each(['live', 'deleting', 'denied'])('is not won by a %s object with a status from another Seaweed', (is) => {
    const world = new World().byHand('root', { actions: ['Admin'] });
    world.identity('a/root', {}, { metadata: { generation: 2 }, status: { identityName: 'root' } });
    expect(world.set('identities a/root', is).plan().users).toEqual([]);
  });

  test("of a policy that someone else's user has, or that the configSecret defines, is not free", () => {
    const world = new World()
      .byHand('root', { policyNames: ['later'] })
      .policy('a/later')
      .policy('home/fixed');
    world.staticUsers.policies.add('fixed');
    expect([...world.pass().policies]).toEqual([]);
  });

  test('that only a Bucket uses is free, until its user has anything else', () => {
    const named = () => new World().bucket('a/photos', { access: [{ user: 'ann', actions: ['Read'] }] }).pass();
    const reasonIn = (world) => world.identity('b/ann').pass().reasonOf('identities b/ann');
    expect(reasonIn(named())).toBe('Reconciled');
    expect(reasonIn(named().credentials('a/key', 'ann', 'one').pass())).toBe('Conflict');
    expect(reasonIn(named().byHand('ann', { actions: ['Admin'] }))).toBe('Conflict');
  });

  test('cannot change', () => {
    const world = withAnn().identity('home/ann', { name: 'bob' }).pass();
    expect([world.reasonOf('identities home/ann'), [...world.users.keys()]]).toEqual([
      'IdentityRenameNotSupported',
      ['ann'],
    ]);
  });
});

describe('a binding', () => {
  const bound = () => withAnn().policy('home/read').binding('home/read', 'read', ['ann', 'bob']).pass();

  test('attaches the subjects that exist, and waits for the others', () => {
    expect(bound().reasonOf('bindings home/read')).toBe('SubjectMissing');
    expect(bound().users.get('ann').policyNames).toEqual(['read']);
  });

  test('leaves what another binding attaches too', () => {
    const world = bound().binding('home/again', 'read', ['ann']).pass();
    expect(world.set('bindings home/read', 'deleting').pass().users.get('ann').policyNames).toEqual(['read']);
    expect(world.set('bindings home/again', 'gone').pass().users.get('ann').policyNames).toEqual([]);
  });

  test('keeps the last valid document of its policy', () => {
    const world = bound();
    const content = world.policies.get('read');
    world.policy('home/read', { statements: undefined, policyDocument: '{' }).pass();
    expect([world.reasonOf('policies home/read'), world.policies.get('read')]).toEqual(['InvalidPolicy', content]);
  });
});

describe("a Bucket's access", () => {
  const access = [{ user: 'ann', actions: ['Read', 'List'] }];

  test('is exactly its list, and leaves other actions alone', () => {
    const world = new World().byHand('ann', { actions: ['Write:photos', 'Write:other'] });
    world.bucket('home/photos', { access, anonymousRead: true }).pass();
    expect(world.users.get('ann').actions).toEqual(['Write:other', 'Read:photos', 'List:photos']);
    expect(world.users.get('anonymous').actions).toEqual(['Read:photos']);
    world.bucket('home/photos').pass();
    expect([...world.users].map(([name, { actions }]) => [name, actions])).toEqual([['ann', ['Write:other']]]);
  });

  test('becomes a policy for a user whose group has one, because weed then ignores its actions', () => {
    const world = new World().byHand('ann', {}).bucket('home/photos', { access });
    world.groups.push({ members: ['ann'], policyNames: ['staff'] });
    expect(world.pass().users.get('ann').policyNames).toEqual([expect.stringMatching(/^troupe-access-/)]);
  });

  test('stays with a retained bucket, until the next Bucket of that name', () => {
    const world = withAnn().bucket('home/photos', { access, reclaimPolicy: 'Retain' }).pass();
    expect(world.set('buckets home/photos', 'deleting').settle().users.get('ann').actions).toHaveLength(2);
    expect(world.bucket('b/photos').pass().users.get('ann').actions).toEqual([NO_ACCESS]);
  });

  test('goes to an owner only if nothing else says what the owner may do', () => {
    const world = withAnn().bucket('home/photos', { owner: 'ann' }).pass();
    expect(world.users.get('ann').actions).toContain('Write:photos');
    expect(world.bucket('home/photos', { owner: 'ann', access }).pass().users.get('ann').actions).not.toContain(
      'Write:photos',
    );
    world.bucket('home/photos', { owner: 'ann' }).policy('home/read').binding('home/read', 'read', ['ann']).pass();
    expect(world.users.get('ann')).toMatchObject({ actions: [NO_ACCESS], policyNames: ['read'] });
  });
});

describe('a lost grant', () => {
  const deny = { effect: 'Deny', actions: ['s3:DeleteObject'], resources: ['photos/*'] };
  const restricted = () =>
    withAnn()
      .policy('home/mixed', { statements: [...statements, deny] })
      .binding('home/mixed', 'mixed', ['ann'])
      .settle();

  test('takes away what a policy allows, and not what it denies', () => {
    const world = restricted().set('policies home/mixed', 'denied').settle();
    expect(JSON.parse(world.policies.get('mixed'))).toEqual(JSON.parse(policyTextOf({ statements: [deny] }).content));
    expect(world.users.get('ann').policyNames).toEqual(['mixed']);
  });

  test('detaches no policy that denies something, until the binding goes', () => {
    const world = restricted().set('bindings home/mixed', 'denied').settle();
    expect(world.users.get('ann').policyNames).toEqual(['mixed']);
    expect(world.set('bindings home/mixed', 'gone').pass().users.get('ann').policyNames).toEqual([]);
  });
});

describe('what the SeaweedFS operator made', () => {
  function takenOver() {
    const world = new World().byHand('ann', {
      credentials: [keyOf('one')],
      policyNames: ['read'],
      actions: ['Read:photos'],
    });
    world.policies.set('read', policyTextOf({ statements }).content);
    const annotations = { 'bucket.seaweed.seaweedfs.com/applied-access': 'ann' };
    return world
      .identity('a/ann', {}, { status: { identityName: 'ann' } })
      .policy('a/read', {}, { status: { policyName: 'read' } })
      .credentials('b/key', 'ann', 'one', {}, { status: { identityName: 'ann', accessKey: 'ACCESS-one' } })
      .binding('b/read', 'read', ['ann'], {}, { status: { policyName: 'read', attachedSubjects: ['ann'] } })
      .bucket('a/photos', {}, { metadata: { annotations }, status: { bucketName: 'photos' } });
  }

  test('keeps working, even across namespaces', () => {
    const world = takenOver().settle();
    expect([...world.objects.values()].map(({ reason }) => reason)).toEqual(Array(5).fill('Reconciled'));
    expect(world.users.get('ann')).toMatchObject({
      credentials: [keyOf('one')],
      policyNames: ['read'],
      actions: [NO_ACCESS],
    });
  });

  test('keeps working without a grant, until its object is deleted', () => {
    const world = takenOver();
    for (const uid of world.objects.keys()) world.set(uid, 'denied');
    const ann = { credentials: [keyOf('one')], policyNames: ['read'], disabled: false };
    expect(world.settle().users.get('ann')).toMatchObject(ann);
    world.objects.get('credentials b/key').object.metadata.deletionTimestamp = '2027-01-01T00:00:00Z';
    expect(world.pass().keysOf('ann')).toEqual([]);
  });

  test('is withdrawn if it loses a grant that it had after the take-over', () => {
    const world = takenOver().set('credentials b/key', 'denied').settle().set('credentials b/key', 'live').settle();
    expect(world.set('credentials b/key', 'denied').pass().keysOf('ann')).toEqual([]);
  });

  test('is withdrawn if its object was deleted before the first pass', () => {
    const world = takenOver().set('credentials b/key', 'deleting').set('bindings b/read', 'deleting').pass();
    expect(world.users.get('ann')).toMatchObject({ credentials: [], policyNames: [] });
  });

  test.each([
    { generation: 2 },
    { generation: 4, observedGeneration: 3, conditions: [{ type: 'Ready', status: 'True' }] },
  ])(
    'is withdrawn from another namespace, although deleting it made a new generation: %j',
    ({ generation, ...status }) => {
      const metadata = { generation, deletionTimestamp: '2027-01-01T00:00:00Z' };
      const world = new World().byHand('ann', { credentials: [keyOf('one')] });
      world.identity('a/ann', {}, { metadata, status: { ...status, identityName: 'ann' } });
      expect(world.set('identities a/ann', 'deleting').pass().users.has('ann')).toBe(false);
    },
  );

  test('stays with a namespace that has a key, even if its objects were edited and have since been unready', () => {
    const world = takenOver().credentials('a/key', 'ann', 'two', {}, { status: { accessKey: 'ACCESS-two' } });
    world.byHand('ann', { credentials: [keyOf('one'), keyOf('two')] });
    for (const { object } of world.objects.values()) object.metadata.generation = 2;
    expect([...world.settle().objects.values()].map(({ reason }) => reason)).toEqual(Array(6).fill('Reconciled'));
    expect(world.set('credentials b/key', 'deleting').pass().keysOf('ann')).toEqual(['two']);
  });

  test('keeps a secret key that was registered with its line end', () => {
    const key = { ...keyOf('one'), secretKey: 'secret-one\n' };
    const world = withAnn().byHand('ann', { credentials: [key] });
    world.credentials('home/key', 'ann', { is: 'filled', pair: pairOf('one'), asStored: key.secretKey });
    expect(world.plan().users).toEqual([]);
  });
});

describe('after any history of edits and crashes', () => {
  const id = (...names) =>
    fc.tuple(fc.constantFrom('home', 'a'), fc.constantFrom(...names)).map((parts) => parts.join('/'));
  const user = fc.constantFrom('ann', 'bob', 'anonymous', 'root');
  const call = (method, ...args) => fc.tuple(fc.constant(method), ...args);
  const ids = {
    identities: id('ann', 'bob'),
    credentials: id('x', 'y'),
    policies: id('read'),
    bindings: id('x', 'y'),
    buckets: fc.constantFrom('home/photos', 'a/films'),
  };

  function historyOf(...policies) {
    const reclaimPolicy = fc.constantFrom(...policies);
    const access = fc.uniqueArray(fc.record({ user, actions: fc.subarray(['Read', 'Write']) }), {
      selector: (each) => each.user,
    });
    const uid = fc.constantFrom(...LISTS).chain((list) => ids[list].map((each) => `${list} ${each}`));
    const step = fc.oneof(
      call('identity', ids.identities, fc.record({ reclaimPolicy, disabled: fc.boolean() })),
      call(
        'credentials',
        ids.credentials,
        user,
        fc.constantFrom('one', 'two', 'root', { is: 'empty' }),
        fc.record({ reclaimPolicy }),
      ),
      call('policy', ids.policies, fc.record({ reclaimPolicy })),
      call(
        'binding',
        ids.bindings,
        fc.constant('read'),
        fc.uniqueArray(user, { minLength: 1 }),
        fc.record({ reclaimPolicy }),
      ),
      call('bucket', ids.buckets, fc.record({ reclaimPolicy, access, anonymousRead: fc.boolean(), owner: user })),
      call('set', uid, fc.constantFrom('deleting', 'gone', 'held', 'denied')),
      call('pass', fc.nat(3)),
      call('pass'),
    );
    return fc.array(step, { maxLength: 40, size: 'max' });
  }

  function holds(property, ...policies) {
    const check = (history) => {
      const world = new World().byHand('root', { credentials: [keyOf('own')], actions: ['Admin'] });
      for (const [method, ...args] of history) world[method](...args);
      property(world);
    };
    fc.assert(fc.property(historyOf(...policies), check), { seed: 23, numRuns: 200 });
  }

  test('the passes come to rest', () =>
    holds(
      (world) => {
        const { users, policies, after } = world.settle().plan();
        expect({ users, policies, after }).toEqual({ users: [], policies: [], after: world.inventory });
      },
      'Delete',
      'Retain',
    ));

  test('no user is without actions, no key has two users, and the inventory has no key', () =>
    holds(
      (world) => {
        const users = [...world.pass().users.values()];
        const keys = users.flatMap(({ credentials }) => credentials.map(({ accessKey }) => accessKey));
        expect(users.filter(({ actions }) => actions.length === 0)).toEqual([]);
        expect(keys).toEqual([...new Set(keys)]);
        expect(JSON.stringify(world.inventory)).not.toMatch(/ACCESS|secret/);
      },
      'Delete',
      'Retain',
    ));

  test('losing every object leaves exactly what was made by hand', () =>
    holds((world) => {
      world.objects.clear();
      expect([...world.pass().users]).toEqual([
        ['root', { ...NO_RIGHTS, credentials: [keyOf('own')], actions: ['Admin'] }],
      ]);
      expect([...world.policies]).toEqual([]);
    }, 'Delete'));
});

describe('a policy document', () => {
  const statement = { Effect: 'Allow', Action: 's3:GetObject', Resource: 'arn:aws:s3:::photos/*' };
  const json = (changes) =>
    JSON.stringify({ Version: '2012-10-17', Statement: [{ ...statement, ...changes }] }, null, 2);

  test('reads alike with a byte order mark, CRLF, a single statement, or as statements', () => {
    const clean = policyTextOf({ policyDocument: json() });
    expect(JSON.parse(clean.content).Statement).toEqual([statement]);
    expect(policyTextOf({ policyDocument: `\uFEFF${json().replaceAll('\n', '\r\n')}\r\n` })).toEqual(clean);
    expect(policyTextOf({ policyDocument: JSON.stringify({ Statement: statement }) })).toEqual(clean);
    expect(policyTextOf({ statements })).toEqual(clean);
  });

  test.each([
    [json().slice(0, -1), 'is not valid JSON'],
    ['[]', 'must be a JSON object'],
    ['{}', 'Statement: is required'],
    [json({ NotResource: '*' }), 'Statement[0]: weed would skip NotResource'],
    [json({ NotAction: 's3:PutObject' }), 'weed would skip NotAction'],
    [json({ Effect: 'deny' }), 'Effect: must be Allow or Deny'],
    [json({ Resource: 'photos/*' }), 'Resource[0]: must be "*" or an ARN'],
    [json({ Action: 'GetObject' }), 'must be an action'],
    [json({ Principal: { AWS: 'ann' } }), 'Principal: must be "*" or absent'],
    [json({ Condition: { StringEqualsIfExists: { 's3:prefix': 'a' } } }), 'weed would skip StringEqualsIfExists'],
    [json({ Condition: { StringEquals: { 'aws:SourceVpc': 'a' } } }), 'weed would skip aws:SourceVpc'],
    [json().replace('"Effect"', '"Effect": "Deny", "Effect"'), 'the same field twice'],
    [json({ Sid: 'x'.repeat(70_000) }), 'at most 64 KiB'],
    [' ', 'exactly one of'],
  ])('is refused with the cause: %#', (policyDocument, cause) => {
    expect(policyTextOf({ policyDocument }).problem).toContain(cause);
  });
});

describe('a Secret', () => {
  const read = (data) => {
    const encoded = Object.entries(data).map(([field, text]) => [field, Buffer.from(text).toString('base64')]);
    return pairIn(Object.fromEntries(encoded), { accessKey: 'id', secretKey: 'key' }, 'home/key');
  };

  test('reads as a clean one with line ends or a byte order mark', () => {
    expect(read({ id: '\uFEFFABC\r\n', key: 'a/b+c\n' }).pair).toEqual({ accessKey: 'ABC', secretKey: 'a/b+c' });
  });

  test('takes a generated pair as it is', () => {
    const pair = generatePair();
    expect(read({ id: pair.accessKey, key: pair.secretKey }).pair).toEqual(pair);
  });

  test.each([
    [{ id: 'HIDDEN' }, 'SecretIncomplete'],
    [{ id: '\n', key: 'HIDDEN' }, 'SecretIncomplete'],
    [{ id: 'HIDDEN/1', key: 'HIDDEN' }, 'SecretInvalid'],
    [{ id: 'HIDDEN', key: 'HIDDEN\nHIDDEN' }, 'SecretInvalid'],
  ])('that holds %j is %s, and is not quoted', (data, reason) => {
    expect(read(data)).toMatchObject({ reason, message: expect.not.stringContaining('HIDDEN') });
  });

  test.each([
    [{ type: 'Opaque' }, 'filled'],
    [{ type: 'kubernetes.io/basic-auth' }, 'filled'],
    [{ type: 'servicebinding.io/s3' }, 'filled'],
    [{ type: 'kubernetes.io/service-account-token' }, 'unusable'],
    [{ type: 'kubernetes.io/tls' }, 'unusable'],
    [{ type: 'bootstrap.kubernetes.io/token' }, 'unusable'],
    [{ metadata: { ownerReferences: [{ kind: 'Seaweed' }] } }, 'unusable'],
  ])('that has another purpose is neither used nor written to: %j', async (fields, is) => {
    const written = [];
    const get = async () => ({ metadata: {}, data: {}, ...fields });
    const patch = async (_, live, { data }) => (written.push(data), { ...live, data });
    const secrets = new KeySecrets({ get, patch });
    await secrets.fill({ spec: {}, object: { metadata: { namespace: 'home', name: 'key', uid: 'uid' } } });
    expect([secrets.states.get('uid').is, written.length]).toEqual([is, is === 'filled' ? 1 : 0]);
  });
});

describe('a gateway that is not ready and cannot be asked', () => {
  test.each([
    [{ running: {} }, true, 'GatewayUnreachable'],
    [{ waiting: {} }, true, undefined],
    [{ running: {} }, false, undefined],
  ])('is waited for only if it could come back without the change: %j, %s', async (state, hasConfigFile, reason) => {
    const api = {
      portForward: () => Promise.reject(new PortForwardFailed('the node does not answer')),
      get: async () => ({ status: { containerStatuses: [{ name: 's3', state }] } }),
    };
    const gateway = { pod: { name: 'store-s3-0' }, isReady: false, hasConfigFile };
    const lag = await lagOfAll(api, [gateway], { users: { revision: 1 } }, false);
    expect(lag.users?.reason).toBe(reason);
  });
});

describe('a gateway without users', () => {
  const DAY = 86_400_000;

  test.each([
    ['a new Seaweed', true, 0, {}],
    ['an old Seaweed', false, DAY, {}],
    ['an old Seaweed with its first Bucket', true, DAY, { photos: [] }],
    ['a Seaweed whose Bucket adopts objects', false, 0, { photos: ['file'] }],
    ['a Seaweed with another bucket', false, 0, { photos: [], films: [] }],
  ])('of %s is closed: %s', async (_, expected, now, files) => {
    const namesIn = (folder) => (folder === '/buckets' ? Object.keys(files) : files[folder.split('/')[2]]);
    const filer = {
      configuration: async () => ({ bucketsFolder: '/buckets' }),
      list: async (folder) => namesIn(folder).map((name) => ({ name })),
    };
    const seaweed = { metadata: { creationTimestamp: new Date(0).toISOString() }, spec: { s3: {} } };
    const objects = {
      buckets: files.photos ? [{ object: { metadata: { uid: 'uid' } } }] : [],
      owned: new Map([['uid', 'photos']]),
    };
    let isClosed = false;
    const markers = { closeGateways: async () => (isClosed = true) };
    const warnings = await closeIfUnused({ client: { filer }, seaweed, now }, objects, markers);
    expect([isClosed, warnings.length]).toEqual([expected, expected ? 0 : 1]);
  });
});
