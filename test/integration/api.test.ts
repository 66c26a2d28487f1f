import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { dump } from 'js-yaml';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { createToken, listTokens, purgeTokens } from '../../src/api/identity/tokens.js';
import { createServer, customKind, HttpError } from '../../src/index.js';
import { whoAmI } from '../../src/kube/reviews.js';
import { ApiTokens } from '../../src/resources/tokens.js';
import { clientOf, grant, hubTokenOf, serviceAccount } from '../support/api.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { readAsKubectl } from '../support/yaml.js';

const fleet = useFleet({ members: 0, flags: ['--log-level', 'warn'] });
const DAY_MS = 86_400_000;

const Widgets = customKind({
  ...{ group: 'example.com', versions: ['v1'], kind: 'Widget', plural: 'widgets', namespaced: true },
  description: 'A widget.',
  body: { type: z.string().optional(), spec: z.object({ size: z.int().min(0), locked: z.boolean().optional() }) },
});
const widget = (key, size, fields) => o.manifest('example.com/v1', 'Widget', key, { spec: { size }, ...fields });
const onWidgets = (...verbs) => [{ apiGroups: ['example.com'], resources: ['widgets'], verbs }];
const LONG_LIVED = [{ apiGroups: ['auth.troupe.dev'], resources: ['longlivedtokens'], verbs: ['create'] }];
const onPlacements = (...verbs) => [{ apiGroups: [o.CLUSTER], resources: ['placements'], verbs }];

function apiSetup(api) {
  api.route({
    method: 'GET',
    path: '/v1/greeting/:to',
    handle: ({ caller, params }) => ({ from: caller.user, ...params }),
  });
  api.route({ method: 'GET', path: '/v1/broken', handle: () => Promise.reject(new Error('a private detail')) });
  api.openRoute({ method: 'GET', path: '/about', handle: () => ({ open: true }) });
  api.action({
    ...{ kind: Widgets, name: 'grow', description: 'Adds to the size.', input: z.strictObject({ by: z.int() }) },
    available: ({ spec }) => !spec.locked,
    async run({ hub }, live, { by }) {
      if (by > 9) throw new HttpError('MaxLimitExceeded', 'too much', { field: 'by' });
      await hub.patch(Widgets, live, { spec: { size: live.spec.size + by } });
    },
  });
}

const stops = [];
/** A library user's server on the same hub, mounted under a prefix of another HTTP server. */
async function mounted(config) {
  const server = createServer({
    ...{ name: 'widgets', kubeconfig: fleet.hub.file, log: pino({ level: 'silent' }), schemas: [Widgets] },
    ...{ enableApi: true, enableControllers: false, apiPrefix: '/inner', apiSetup, ...config },
  });
  const outer = createHttpServer(server.handler).on('upgrade', server.upgrade);
  stops.push(() => server.stop().then(() => outer.close().closeAllConnections()));
  await Promise.all([server.start(), once(outer.listen(0, '127.0.0.1'), 'listening')]);
  return `http://127.0.0.1:${outer.address().port}/inner`;
}

let troupe, library, admin, libraryAdmin;
beforeAll(async () => {
  [troupe, library] = [fleet.replicas[0].url, await mounted()];
  [admin, libraryAdmin] = [troupe, library].map((base) => clientOf(base, fleet.lab.adminToken));
});
afterAll(() => Promise.all(stops.map((stop) => stop())));

const user = async (base, name, ...rights) => clientOf(base, await hubTokenOf(fleet.hub, name, ...rights));
const fault = ({ status, body }) => [status, body.code, body.fieldName].filter(Boolean).join(' ');
const ids = ({ body }) => body.data.map(({ id }) => id);
const mint = async (client, request) => (await client.post('/v1/tokens', request)).body;
const auditLines = () =>
  fleet.replicas[0].child
    .log()
    .split('\n')
    .filter((line) => line.includes('"audit":true'));

describe.concurrent('the REST API', () => {
  test('nothing answers without a good token, nor says which paths exist', async () => {
    const paths = [
      '/v1',
      '/v1/schemas',
      '/v1/openapi.json',
      '/v1/actors',
      '/v1/placements',
      '/v1/subscribe',
      '/nothing',
    ];
    for (const token of [undefined, 'wrong', `trp_${'0'.repeat(16)}_${'0'.repeat(64)}`]) {
      for (const path of paths) expect(fault(await clientOf(troupe, token).get(path)), path).toBe('401 Unauthorized');
    }
    await expect(clientOf(troupe, 'wrong').subscribe('')).rejects.toThrow('401');
    expect((await clientOf(troupe).get(`/v1?token=${admin.token}`, undefined, { cookie: admin.token })).status).toBe(
      401,
    );
  });

  test('an object is created, read, replaced, patched and deleted by its links', async () => {
    const made = await libraryAdmin.post('/v1/widgets', {
      metadata: { name: 'life', namespace: 'default' },
      spec: { size: 1 },
      _type: 'own',
    });
    expect(made).toMatchObject({ status: 201, body: { id: 'default:life', type: 'widget', _type: 'own' } });
    expect(made.headers.get('location')).toBe(`${library}/v1/widgets/default:life`);
    const { body: read } = await libraryAdmin.get(made.body.links.self);
    expect((await libraryAdmin.put(read.links.update, { ...read, spec: { size: 2 } })).body.spec).toEqual({ size: 2 });
    expect(fault(await libraryAdmin.put(read.links.update, { ...read, spec: { size: 3 } }))).toBe('409 Conflict');
    await libraryAdmin.patch(read.links.self, { spec: { locked: true } });
    await libraryAdmin.delete(`${read.links.remove}?dryRun=true`);
    expect(await fleet.hub.get(widget('default/life'))).toMatchObject({ type: 'own', spec: { size: 2, locked: true } });
    expect((await libraryAdmin.delete(read.links.remove)).status).toBe(204);
    expect(fault(await libraryAdmin.get(read.links.self))).toBe('404 NotFound');
  });

  test('a bad object is refused with the field that is at fault', async () => {
    await fleet.hub.put(widget('default/taken', 1));
    const create = async (object) => fault(await libraryAdmin.post('/v1/widgets', object));
    expect(await create(widget('default/bad', 'big'))).toBe('422 InvalidType spec.size');
    expect(await create(widget('default/bad', -1))).toBe('422 InvalidFormat spec.size');
    expect(await create(widget('default/bad'))).toBe('422 MissingRequired spec.size');
    expect(await create(widget('default/bad', 1, { spec: { size: 1, sise: 1 } }))).toBe('422 UnknownField spec.sise');
    expect(await create(widget('default/Bad', 1))).toBe('422 InvalidFormat metadata.name');
    expect(await create(widget('bad', 1))).toBe('422 MissingRequired metadata.namespace');
    expect(await create(widget('default/bad', 1, { labels: { a: 1 } }))).toBe('422 InvalidType metadata.labels.a');
    expect(await create(o.configMap('default/bad'))).toBe('422 InvalidOption apiVersion');
    expect(await create(widget('default/taken', 1))).toBe('409 AlreadyExists metadata.name');
    expect(await create('{"spec":')).toBe('422 InvalidBodyContent');
    const replace = async (object) => fault(await libraryAdmin.put('/v1/widgets/default:taken', object));
    expect(await replace(widget('default/taken', 2))).toBe('422 MissingRequired metadata.resourceVersion');
    expect(await replace(widget('default/other', 2))).toBe('422 InvalidFormat metadata.name');
    expect(fault(await libraryAdmin.get('/v1/widgets/default:..%2F..%2Fsecrets'))).toBe('404 NotFound');
    expect(fault(await libraryAdmin.delete('/v1/widgets'))).toBe('405 MethodNotAllowed');
  });

  test('a delete whose options would be ignored deletes nothing', async () => {
    await fleet.hub.put(widget('default/kept', 1));
    const path = '/v1/widgets/default:kept';
    expect(fault(await libraryAdmin.delete(`${path}?orphan=true`))).toBe('422 UnknownField orphan');
    expect(fault(await libraryAdmin.delete(path, { propagationPolicy: 'Orphan' }))).toBe('422 InvalidBodyContent');
    expect(fault(await libraryAdmin.delete(`${path}?resourceVersion=1`))).toBe('409 Conflict');
    expect((await libraryAdmin.delete(`${path}?cascade=orphan`)).body.metadata.finalizers).toEqual(['orphan']);
  });

  test('YAML goes in and out, small or large, and a body ends at 2 MiB', async () => {
    const yaml = { 'content-type': 'application/yaml', accept: 'application/yaml' };
    for (const note of ['no', 'x'.repeat(100_000)]) {
      const object = o.placement(`yaml-${note.length}`, {}, { annotations: { note } });
      const { body } = await admin.post('/v1/placements', dump(object), yaml);
      expect(readAsKubectl(body).metadata.annotations).toEqual({ note });
    }
    const padded = (size) => JSON.stringify(o.placement('padded', {})).padEnd(size);
    expect((await admin.post('/v1/placements?dryRun=true', padded(2 ** 21))).status).toBe(201);
    expect(fault(await admin.post('/v1/placements', padded(2 ** 21 + 1)))).toBe('413 BodyTooLarge');
    expect(fault(await admin.post('/v1/placements', 'a=b', { 'content-type': 'text/plain' }))).toBe(
      '415 UnsupportedMediaType',
    );
  });

  test('a caller who may not make a change is refused before its body is parsed', async () => {
    const nobody = await user(library, 'nobody');
    const junk = '{'.repeat(100_000);
    const refused = await Promise.all([
      nobody.post('/v1/widgets?namespace=default', junk),
      nobody.put('/v1/widgets/default:any', junk),
      nobody.patch('/v1/widgets/default:any', junk),
      nobody.delete('/v1/widgets/default:any', junk),
      nobody.post('/v1/widgets/default:any?action=grow', junk),
      clientOf(troupe, nobody.token).post('/v1/charts', junk),
    ]);
    expect(refused.map(fault)).toEqual(refused.map(() => '403 PermissionDenied'));
  });

  test('an action reads 32 KiB at most from one who may only read its object', async () => {
    const token = await hubTokenOf(
      fleet.hub,
      'onlooker',
      ...grant('onlooker', [{ apiGroups: [o.ADDON], resources: ['*'], verbs: ['get'] }]),
    );
    const act = () => clientOf(troupe, token).post('/v1/clustermanagementaddons/any?action=pause', '{'.repeat(100_000));
    await until('the body is refused as too large', async () => (await act()).status === 413);
  });

  test.for(['tokens', 'kubeconfigs', 'tunnels', 'placements'])(
    '/v1/%s reads 32 KiB at most from one who has shown no right',
    async (path) => {
      const { body } = await (await user(troupe, `small-${path}`)).post(`/v1/${path}`, '{}'.padEnd(32 * 1024 + 1));
      expect(body).toMatchObject({ status: 413, message: expect.stringContaining('32 KiB') });
    },
  );

  test('one who may create in a single namespace names it in the URL to send a large object', async () => {
    await fleet.hub.put(o.namespace('own'));
    const client = await user(library, 'tenant', ...grant('tenant', onWidgets('create'), 'own'));
    const large = widget('own/large', 1, { annotations: { note: 'x'.repeat(100_000) } });
    await until(
      'a small one is made',
      async () => (await client.post('/v1/widgets', widget('own/small', 1))).status === 201,
    );
    expect((await client.post('/v1/widgets', large)).body.message).toContain('?namespace=NAME');
    expect((await client.post('/v1/widgets?namespace=own', large)).status).toBe(201);
    expect(fault(await client.post('/v1/widgets?namespace=own', widget('default/astray', 1)))).toBe(
      '422 InvalidFormat metadata.namespace',
    );
  });

  test('a subscriber that sends more than 4 KiB at once is cut off', async () => {
    const feed = await admin.subscribe('resourceTypes=placements');
    feed.socket.send('x'.repeat(4097));
    expect(await feed.closed).toMatch(/^(1009|1006) /);
  });

  test("pages cover a collection that is larger than the hub's batch, in any order", async () => {
    await fleet.hub.put(o.namespace('many'));
    const names = Array.from({ length: 520 }, (_, i) => `w${String(i).padStart(3, '0')}`);
    const create = (name, i) =>
      fleet.hub.api.create(Widgets, widget(`many/${name}`, i, { labels: { odd: `${i % 2}` } }));
    await Promise.all(names.map(create));
    const walk = async (query) => {
      const [found, totals] = [[], new Set()];
      for (let next = `/v1/widgets?namespace=many&${query}`; next;) {
        const { body } = await libraryAdmin.get(next);
        found.push(...body.data.map(({ metadata }) => metadata.name));
        totals.add(body.pagination.total);
        ({ next } = body.pagination);
      }
      return [found, ...totals];
    };
    expect(await walk('limit=170')).toEqual([names, 520]);
    expect(await walk('limit=300&sort=spec.size&order=desc')).toEqual([names.toReversed(), 520]);
    expect(await walk('labels.odd=1&spec.size_in=9&spec.size_in=10&spec.size_in=511')).toEqual([['w009', 'w511'], 2]);

    const { next } = (await libraryAdmin.get('/v1/widgets?namespace=many&limit=505&fields=spec')).body.pagination;
    const forgotten = new URL(next);
    const marker = JSON.parse(Buffer.from(forgotten.searchParams.get('marker'), 'base64url'));
    forgotten.searchParams.set('marker', Buffer.from(JSON.stringify({ ...marker, cursor: 'x' })).toString('base64url'));
    expect((await libraryAdmin.get(forgotten.href)).body.data[0]).toEqual({
      id: 'many:w505',
      type: 'widget',
      spec: { size: 505 },
    });
    expect(fault(await libraryAdmin.get('/v1/widgets?colour=red'))).toBe('422 UnknownField colour');
    expect(fault(await libraryAdmin.get('/v1/widgets?labelSelector=a%20b'))).toBe('422 InvalidFormat labelSelector');
  });

  test("every call has exactly the caller's rights, by either kind of token", async () => {
    await fleet.hub.put(o.namespace('mine'), widget('mine/a', 1), widget('default/theirs', 1));
    const byHub = await user(library, 'narrow', ...grant('narrow', onWidgets('get', 'list', 'watch'), 'mine'));
    for (const client of [byHub, clientOf(library, (await mint(byHub)).token)]) {
      const listed = await client.get('/v1/widgets?namespace=mine');
      expect([ids(listed), Object.keys(listed.body.data[0].links), listed.body.createTypes]).toEqual([
        ['mine:a'],
        ['self'],
        {},
      ]);
      const refused = await Promise.all([
        client.get('/v1/widgets', undefined, { 'impersonate-user': 'admin', 'impersonate-group': 'system:masters' }),
        client.get('/v1/widgets/default:theirs'),
        client.get('/v1/actors'),
        client.post('/v1/widgets', widget('mine/b', 1)),
        client.patch('/v1/widgets/mine:a', { spec: { size: 2 } }),
        client.post('/v1/widgets/mine:a?action=grow', { by: 1 }),
        client.delete('/v1/widgets/mine:a'),
      ]);
      expect(refused.map(fault)).toEqual(refused.map(() => '403 PermissionDenied'));
      await expect(client.subscribe('resourceTypes=widget')).rejects.toThrow('403');
    }
  });

  test('a subscription carries the changes that the caller may see, until the right is taken away', async () => {
    await fleet.hub.put(o.namespace('watched'), widget('watched/before', 1));
    const rights = grant('watcher', onWidgets('list', 'watch'), 'watched');
    const feed = await (await user(library, 'watcher', ...rights)).subscribe('namespace=watched');
    expect(feed.socket.protocol).toBe('troupe.v1');
    await fleet.hub.put(widget('default/unseen', 1), widget('watched/seen', 1));
    await fleet.hub.delete(widget('watched/before'));
    await until('both changes arrive', () => feed.changes().length === 2);
    expect(feed.changes()).toEqual(['resource.change watched:seen', 'resource.remove watched:before']);
    await fleet.hub.delete(rights[1]);
    expect(await feed.closed).toMatch(/^1008 PermissionDenied/);
    await expect(admin.subscribe('resourceTypes=nothing')).rejects.toThrow('404');
  });

  test('a subscription to everything leaves out an optional kind that the hub does not serve', async () => {
    const absent = { ...Widgets, kind: 'Absentee', plural: 'absentees', optional: true };
    const base = await mounted({ customizeSchemas: (schemas) => schemas.set(absent.plural, absent) });
    const client = clientOf(base, fleet.lab.adminToken);
    const feed = await client.subscribe('name=noticed');
    await fleet.hub.put(widget('default/noticed', 1));
    await until('the change arrives', () => feed.changes().includes('resource.change default:noticed'));
    await expect(client.subscribe('resourceTypes=absentees')).rejects.toThrow('404');
  });

  test("a library user's routes and actions are served, and described with the custom kind", async () => {
    expect((await libraryAdmin.get('/v1/greeting/you')).body).toEqual({ from: 'admin', to: 'you' });
    expect((await clientOf(library).get('/v1/greeting/you')).status).toBe(401);
    expect((await clientOf(library).get('/healthz')).body).toBe('ok\n');
    expect((await clientOf(library).get('/about')).body).toEqual({ open: true });
    expect(await libraryAdmin.get('/v1/broken')).toMatchObject({
      status: 500,
      body: { message: expect.not.stringContaining('private') },
    });

    await fleet.hub.put(widget('default/plant', 1), widget('default/stone', 1, { spec: { size: 1, locked: true } }));
    const { grow } = (await libraryAdmin.get('/v1/widgets/default:plant')).body.actions;
    expect((await libraryAdmin.post(grow, { by: 2 })).body.spec.size).toBe(3);
    expect(fault(await libraryAdmin.post(grow))).toBe('422 MissingRequired by');
    expect(fault(await libraryAdmin.post(grow, { by: 10 }))).toBe('422 MaxLimitExceeded by');
    expect(fault(await libraryAdmin.post(`${grow}n`))).toBe('422 InvalidAction action');
    expect(fault(await libraryAdmin.post(grow.replace('plant', 'stone'), { by: 1 }))).toBe('404 ActionNotAvailable');

    const schema = (await libraryAdmin.get('/v1/schemas/widget')).body;
    expect(schema).toMatchObject({
      pluralName: 'widgets',
      resourceActions: { grow: {} },
      collectionFilters: { 'spec.size': {} },
    });
    const { paths, components, servers } = (await libraryAdmin.get('/v1/openapi.json')).body;
    expect(servers).toEqual([{ url: library }]);
    expect(paths['/v1/widgets/{id}'].post.parameters[0].schema.enum).toEqual(['grow']);
    expect(components.schemas.widget.properties.spec.required).toEqual(['size']);
  });

  test('every collection that the root links to can be listed, and every reference in the document resolves', async () => {
    const { body: schemas } = await admin.get((await admin.get('/v1')).body.links.schemas);
    expect(schemas.data.map(({ pluralName }) => pluralName)).toEqual(
      expect.arrayContaining(['managedclusteraddons', 'actors']),
    );
    for (const { links } of schemas.data) {
      expect((await admin.get(links.collection)).body.type, links.collection).toBe('collection');
    }
    expect((await admin.get('/v1/apitokens')).status).toBe(404);
    const { body: document } = await admin.get('/v1/openapi.json');
    const references = [...JSON.stringify(document).matchAll(/"\$ref":"#\/(?:components\/schemas\/)?(.*?)"/g)];
    expect(new Set(references.map(([, name]) => name))).toEqual(new Set(Object.keys(document.components.schemas)));
    const [actor] = (await admin.get('/v1/actors?id=singleton/api-tokens')).body.data;
    expect((await admin.get(actor.links.self)).body).toMatchObject({ kind: 'singleton', replica: 'replica-0' });
  });

  test('an add-on is paused and resumed by its actions, and each change has an audit line', async () => {
    await fleet.publish('steered', [o.marker('steered')], { placements: [] });
    const path = '/v1/clustermanagementaddons/steered';
    const offered = async () => Object.keys((await admin.get(path)).body.actions);
    expect(await offered()).toEqual(['pause']);
    expect((await admin.post(`${path}?action=pause`)).body.changed).toBe(true);
    expect((await admin.post(`${path}?action=pause`)).body.changed).toBe(false);
    expect(await offered()).toEqual(['resume']);
    expect((await admin.post(`${path}?action=resume`)).body.changed).toBe(true);
    expect(fault(await admin.post(`${path}?action=undo`))).toBe('409 Conflict');
    expect(fault(await admin.post(`${path}?action=approve`, { id: 'unseen' }))).toBe('409 Conflict');
    const lines = () =>
      auditLines()
        .map((line) => JSON.parse(line))
        .filter((line) => line.path === path);
    await until('all are audited', () => lines().length === 5);
    expect(lines().map(({ user: who, action, status }) => `${who} ${action} ${status}`)).toEqual(
      ['pause 200', 'pause 200', 'resume 200', 'undo 409', 'approve 409'].map((rest) => `admin ${rest}`),
    );
  });

  test("a promotion records the caller's name, and the other actions take a Placement", async () => {
    await fleet.hub.put(o.placement('promoted', {}));
    await fleet.publish('promoted', [o.marker('promoted')], {
      annotations: { 'troupe.dev/stages': 'promoted:approve' },
    });
    const act = (action, body) => admin.post(`/v1/clustermanagementaddons/promoted?action=${action}`, body);
    const annotation = async (name) =>
      (await fleet.hub.get(o.addon('promoted'))).metadata.annotations[`troupe.dev/${name}`];
    await fleet.hub.expectCondition(o.addon('promoted'), 'Ready', { status: 'False', reason: 'AwaitingApproval' });
    const { id } = JSON.parse(await annotation('stage-state')).stages['default/promoted'].wait;
    expect(fault(await act('promote', { stage: 'promoted', id: '1-00000000' }))).toBe('409 Conflict');
    expect((await act('promote', { stage: 'promoted', id })).body).toMatchObject({ changed: true, revision: 1 });
    await act('pause', { placement: 'promoted' });
    expect(await Promise.all(['approve-stage', 'paused-placements'].map(annotation))).toEqual([
      `promoted=${id} by admin`,
      'promoted',
    ]);
  });

  test('an action is refused if the add-on is not as its caller expects', async () => {
    await fleet.publish('guarded', [o.marker('guarded')], { placements: [] });
    const act = (action, expected) => admin.post(`/v1/clustermanagementaddons/guarded?action=${action}`, { expected });
    const { uid } = (await fleet.hub.get(o.addon('guarded'))).metadata;
    expect(fault(await act('pause', { uid: 'another' }))).toBe('409 Conflict');
    expect((await act('pause', { uid, paused: false })).body.changed).toBe(true);
    expect(fault(await act('resume', { revison: 1 }))).toMatch(/^422 UnknownField/);
    for (const action of ['resume', 'undo']) {
      const { status, body } = await act(action, { revision: 7 });
      expect([status, body.message]).toEqual([409, expect.stringContaining('not 7')]);
    }
    expect((await act('resume', { uid, generation: 1, undo: '' })).body.changed).toBe(true);
  });

  test('a server that has no right of its own to an object serves it to a caller who has', async () => {
    const rule = (group, resources, ...verbs) => ({ apiGroups: [group], resources, verbs });
    const rights = grant('front', [
      rule('authentication.k8s.io', ['tokenreviews'], 'create'),
      rule('authorization.k8s.io', ['subjectaccessreviews'], 'create'),
      rule('', ['users', 'groups', 'serviceaccounts'], 'impersonate'),
      rule('authentication.k8s.io', ['*'], 'impersonate'),
      rule('', ['serviceaccounts'], 'get'),
      rule('auth.troupe.dev', ['apitokens'], 'get', 'list', 'create', 'delete'),
      rule('apiextensions.k8s.io', ['customresourcedefinitions'], 'get'),
    ]);
    const token = await hubTokenOf(fleet.hub, 'front', ...rights);
    const base = await mounted({ kubeconfig: fleet.lab.write('front', fleet.hub.kubeconfig({ user: { token } })) });
    const maker = await user(base, 'maker', ...grant('maker', onWidgets('create', 'get')));
    expect((await maker.post('/v1/widgets', widget('default/made', 1))).status).toBe(201);
    expect((await clientOf(base, (await mint(maker)).token).get('/v1/widgets/default:made')).status).toBe(200);
  });

  test('a replica that only observes reads for its callers and changes nothing', async () => {
    await fleet.hub.put(widget('default/observed', 1));
    const observer = clientOf(await mounted({ observeOnly: true }), fleet.lab.adminToken);
    expect((await observer.get('/v1/widgets/default:observed')).status).toBe(200);
    const writes = [
      observer.delete('/v1/widgets/default:observed'),
      observer.post('/v1/widgets/default:observed?action=grow', { by: 1 }),
      observer.post('/v1/tokens'),
    ];
    for (const { body } of await Promise.all(writes)) expect(body.message).toMatch('only observes');
    expect((await fleet.hub.get(widget('default/observed'))).spec.size).toBe(1);
  });
});

describe.concurrent('API tokens', () => {
  test('a token lasts 30 days, and neither the hub nor the log holds it', async () => {
    const owner = await user(troupe, 'hashed', ...grant('hashed', LONG_LIVED));
    const made = await mint(owner, { description: 'ci' });
    expect(Math.round((Date.parse(made.expiresAt) - Date.now()) / DAY_MS)).toBe(30);
    expect(fault(await owner.post('/v1/tokens', { ttl: '91d' }))).toBe('422 MaxLimitExceeded ttl');
    expect(fault(await owner.post('/v1/tokens', { user: 'admin' }))).toBe('422 UnknownField user');
    const whoami = (await clientOf(library, made.token).get('/v1/whoami')).body;
    expect(whoami).toMatchObject({ user: 'system:serviceaccount:default:hashed', tokenId: made.id });
    const altered = made.token.slice(0, -1) + (made.token.endsWith('0') ? '1' : '0');
    expect((await clientOf(troupe, altered).get('/v1/whoami')).status).toBe(401);

    await until('it is audited', () => auditLines().some((line) => line.includes(made.id)));
    const record = await fleet.hub.api.get(ApiTokens, { name: made.id });
    const everything = JSON.stringify([record, (await owner.get('/v1/tokens')).body]) + fleet.replicas[0].child.log();
    for (const secret of [made.token.split('_')[2], owner.token]) expect(everything).not.toContain(secret);
    await expect(fleet.hub.api.patch(ApiTokens, record, { spec: { user: 'admin' } })).rejects.toThrow(
      'cannot be changed',
    );
  });

  test('without the right to long-lived tokens, a token ends with the hub token that made it', async () => {
    const owner = await user(troupe, 'brief');
    const { expiresAt } = (await owner.get('/v1/whoami')).body;
    const made = await mint(owner);
    expect(made).toMatchObject({ expiresAt, notice: expect.stringContaining('longlivedtokens') });
    const longer = await owner.post('/v1/tokens', { ttl: '2h' });
    expect([fault(longer), longer.body.message]).toEqual([
      '403 PermissionDenied ttl',
      expect.stringContaining('create longlivedtokens.auth.troupe.dev'),
    ]);

    await fleet.hub.put(...grant('brief', LONG_LIVED));
    await until('the right counts', async () => (await owner.post('/v1/tokens', { ttl: '2h' })).status === 201);
    expect((await mint(clientOf(troupe, made.token))).expiresAt).toBe(expiresAt);
  });

  test('a hub token that ends with an object makes no token without that right', async () => {
    await fleet.hub.put(serviceAccount('bound'), o.secret('default/bound'));
    const spec = { boundObjectRef: { apiVersion: 'v1', kind: 'Secret', name: 'bound' } };
    const { status } = await fleet.hub.request('POST', '/api/v1/namespaces/default/serviceaccounts/bound/token', {
      spec,
    });
    expect(await mint(clientOf(troupe, status.token))).toMatchObject({
      status: 403,
      message: expect.stringContaining('bound to'),
    });
  });

  test("users see and revoke their own tokens, and administrators anyone's", async () => {
    const [ann, bob] = [await user(troupe, 'ann'), await user(troupe, 'bob')];
    const [anns, bobs] = [await mint(ann), await mint(bob)];
    expect(ids(await ann.get('/v1/tokens'))).toEqual([anns.id]);
    expect(fault(await ann.delete(bobs.links.remove))).toBe('404 NotFound');
    expect(ids(await admin.get(`/v1/tokens?user=${bobs.user}`))).toEqual([bobs.id]);
    expect((await admin.delete(bobs.links.remove)).status).toBe(204);
    expect((await clientOf(troupe, bobs.token).get('/v1')).status).toBe(401);
  });

  test('a revocation on another replica ends the streams of the token, and of those made with it', async () => {
    const owner = await user(library, 'streamer', ...grant('streamer', onPlacements('list', 'watch')));
    const parent = await mint(owner, { ttl: '30m' });
    const child = await mint(clientOf(troupe, parent.token));
    expect(child).toMatchObject({ parent: parent.id, expiresAt: parent.expiresAt });
    const feeds = await Promise.all([parent, child].map(({ token }) => clientOf(troupe, token).subscribe('')));
    await owner.delete(parent.links.remove);
    for (const { closed } of feeds) expect(await closed).toBe('1008 Unauthorized: the token has been revoked');
    expect((await clientOf(troupe, child.token).get('/v1')).status).toBe(401);
  });

  test('a token for one cluster can only say who it is and revoke itself', async () => {
    const [wide, scoped] = [await mint(admin), await mint(admin, { cluster: 'one' })];
    const client = clientOf(troupe, scoped.token);
    const refused = [
      client.get('/v1/managedclusters'),
      client.get('/v1/tokens'),
      client.post('/v1/tokens'),
      client.delete(wide.links.remove),
    ];
    expect((await Promise.all(refused)).map(fault)).toEqual(refused.map(() => '403 PermissionDenied'));
    await expect(client.subscribe('')).rejects.toThrow('403');
    expect((await client.get('/v1/whoami')).body.cluster).toBe('one');
    expect((await client.delete(scoped.links.remove)).status).toBe(204);
  });

  test('a user has 50 tokens at most, however many requests race on two replicas', async () => {
    const owner = await user(troupe, 'greedy');
    const clients = [owner, clientOf(library, owner.token)];
    const replies = await Promise.all(Array.from({ length: 56 }, (_, i) => clients[i % 2].post('/v1/tokens')));
    expect(replies.map(fault).sort()).toEqual([...Array(50).fill('201'), ...Array(6).fill('422 MaxLimitExceeded')]);
    expect(ids(await owner.get('/v1/tokens'))).toHaveLength(50);
  });

  test('a client that fails too often is told so, and a good token that is new still gets in', async () => {
    const base = await mounted();
    const statuses = [];
    for (let i = 0; i < 62; i++) statuses.push((await clientOf(base, `guess-${i}`).get('/v1')).status);
    expect(statuses).toEqual([...Array(60).fill(401), 429, 429]);
    expect((await (await user(base, 'bystander')).get('/v1')).status).toBe(200);
  });

  test('tokens that have expired, or whose ServiceAccount is gone or made anew, stop working and are purged', async () => {
    const { api } = fleet.hub;
    const me = { ...(await whoAmI(api)), user: 'José', mayOutlive: true };
    const [kept, brief] = [await createToken(api, me), await createToken(api, me, { ttl: '1s' })];
    const [gone, renewed] = [await mint(await user(troupe, 'gone')), await mint(await user(troupe, 'renewed'))];
    for (const name of ['gone', 'renewed']) await fleet.hub.delete(serviceAccount(name));
    await fleet.hub.put(serviceAccount('renewed'));
    await until('one has expired', () => Date.now() > Date.parse(brief.expiresAt));
    for (const { token } of [brief, gone, renewed]) expect((await clientOf(troupe, token).get('/v1')).status).toBe(401);

    for (const { user: owner } of [me, gone, renewed]) await purgeTokens(api, owner);
    for (const { id } of [brief, gone, renewed]) expect(await api.get(ApiTokens, { name: id })).toBeUndefined();
    expect((await listTokens(api, me.user)).map(({ id }) => id)).toEqual([kept.id]);
    const powerless = await createToken(api, {
      user: 'Zoë 李',
      groups: [],
      extra: { 'Example.com/Scope': ['a'] },
      mayOutlive: true,
    });
    expect((await clientOf(troupe, powerless.token).get('/v1/placements')).body.message).toMatch(
      'User "Zoë 李" cannot list',
    );
  });
});

test('the singleton purges without being asked', async () => {
  const { id } = await mint(await user(troupe, 'swept'));
  await fleet.hub.delete(serviceAccount('swept'));
  await mounted({ enableControllers: true });
  await until('the token is purged', async () => !(await fleet.hub.api.get(ApiTokens, { name: id })));
});

test('a large YAML body of too many values is refused, and the replica goes on', async () => {
  const { body } = await admin.post('/v1/placements', `[${'{},'.repeat(600_000)}]`, {
    'content-type': 'application/yaml',
  });
  expect(body).toMatchObject({ status: 422, message: expect.stringContaining('limit of 200,000') });
  expect((await admin.get('/v1/whoami')).status).toBe(200);
});
