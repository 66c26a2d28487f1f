import { once } from 'node:events';
import { createServer as createHttpServer } from 'node:http';
import { fileURLToPath } from 'node:url';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { z } from 'zod';
import { CUSTOM_KINDS } from '../../src/actors/singleton/crds.js';
import { dropStrayIdentities, STRAY_AGE_MS, StrayRevisions } from '../../src/actors/singleton/strays.js';
import { actorPerObject, createServer, customKind, installCrd, settled } from '../../src/index.js';
import { ConfigMaps } from '../../src/resources/core.js';
import { OWN_ADDON_API } from '../../src/resources/ocm/addon-api.js';
import { Revisions } from '../../src/sources/revisions.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ members: 0, replicas: 0, redis: true });
const log = pino({ enabled: false });
const servers = [];

beforeAll(() => fleet.hub.put(o.namespace('troupe-system')));
afterAll(() => Promise.all(servers.map((server) => server.stop())));

function serverOf(name, config) {
  servers.push(createServer({ name, kubeconfig: fleet.hub.file, log, ...config }));
  return servers.at(-1);
}

const kindOf = (kind, spec = { size: z.number().optional() }) =>
  customKind({
    ...{ group: 'test.example', versions: ['v1'], kind, plural: `${kind.toLowerCase()}s`, namespaced: true },
    description: 'For a test.',
    body: { spec: z.object(spec).optional() },
  });
const objectOf = (kind, name, spec) => o.manifest('test.example/v1', kind, `default/${name}`, { spec });
const leaseOf = (name) => o.manifest('coordination.k8s.io/v1', 'Lease', `troupe-system/${name}-controllers`);

describe.concurrent('the library', () => {
  test('the example keeps its ConfigMap right, and its process ends by itself once the server stops', async () => {
    const { hub, lab } = fleet;
    const file = fileURLToPath(new URL('../../examples/library/greeter.js', import.meta.url));
    const child = lab.processes.start('greeter', [process.execPath, file], {
      KUBECONFIG: hub.file,
      REDIS_URL: fleet.redis.url,
    });
    const greeting = o.manifest('example.com/v1', 'Greeting', 'default/world', { spec: { who: 'world' } });
    await hub.put(greeting);
    await hub.expect(greeting, 'is answered', ({ status }) => status?.said === 'Hello, world');
    await hub.put(o.configMap('default/world', { said: 'Goodbye' }));
    await hub.expect(o.configMap('default/world'), 'is repaired', ({ data }) => data.said === 'Hello, world');
    await child.stop('SIGTERM');
    expect(child.exitCode).toBe(0);
  });

  test('a controller or a singleton that returns `receive` gets its own events', async () => {
    const received = [];
    const listening = (context) => {
      context.notify({ is: 'started', key: context.key });
      return { receive: ({ key }) => received.push(key) };
    };
    const config = { replicaId: 'here', controllers: { each: listening }, singletons: { one: listening } };
    await serverOf('notified', config).start();
    await until('both have read their event', () => received.length === 2);
    expect(received.sort()).toEqual(['each/here', 'one']);
  });

  test('hooks run in the stated order, each for the config and then for its modules', async () => {
    const steps = [];
    const Step = kindOf('Step');
    const hooksOf = (who) => ({
      clients: [async ({ hub }) => (steps.push(`${who} client ${(await hub.list(Step)).length}`), {})],
      ...Object.fromEntries(
        ['preStart', 'apiSetup', 'globalSetup', 'customizeSchemas'].map((hook) => [
          hook,
          () => steps.push(`${who} ${hook}`),
        ]),
      ),
    });
    await serverOf('ordered', {
      ...hooksOf('own'),
      modules: { more: hooksOf('more') },
      schemas: [Step],
      enableApi: true,
      singletonSetup: () => steps.push('singletonSetup'),
      singletons: { one: () => steps.push('singleton'), two: () => steps.push('singleton') },
    }).start();
    await until('both singletons run', () => steps.length === 13);
    const hooks = ['client 0', 'customizeSchemas', 'globalSetup', 'apiSetup', 'preStart'];
    expect(steps).toEqual([
      ...hooks.flatMap((hook) => [`own ${hook}`, `more ${hook}`]),
      ...['singletonSetup', 'singleton', 'singleton'],
    ]);
  });

  test('a failed start closes its clients in reverse, gives its Lease back and runs no controller', async () => {
    const events = [];
    const client = (name) => () => ({ close: () => events.push(`closed ${name}`) });
    const server = serverOf('failing', {
      clients: [client('first'), client('second')],
      controllers: { early: () => events.push('controller') },
      singletons: { early: () => events.push('singleton') },
      preStart: () => fleet.hub.expect(leaseOf('failing')).then(() => Promise.reject(new Error('no good'))),
    });
    const waiting = expect(server.ready()).rejects.toThrow('no good');
    await expect(server.start()).rejects.toThrow('no good');
    await waiting;
    expect(events).toEqual(['closed second', 'closed first']);
    expect(await fleet.hub.get(leaseOf('failing'))).toBeUndefined();
    await expect(server.start()).rejects.toThrow('only once');
  });

  test('a start and a wait for readiness can be cancelled, and a start that runs out of time says why', async () => {
    const stuck = { clients: [() => ({ synced: false, problems: () => ['the ledger is away'] })] };
    const [cancelled, cancel] = [serverOf('cancelled', stuck), new AbortController()];
    const [starting, waiting] = [
      cancelled.start(cancel.signal),
      cancelled.ready(AbortSignal.abort(new Error('bored'))),
    ];
    await expect(waiting).rejects.toThrow('bored');
    await until('it waits for its client', () => cancelled.problems().includes('the ledger is away'));
    cancel.abort(new Error('enough'));
    await expect(starting).rejects.toThrow('enough');
    await expect(serverOf('late', { ...stuck, startWithinMs: 1000 }).start()).rejects.toThrow(
      /not started within 1 s: .*the ledger is away/,
    );
  });

  test('controllers run on every replica, and each singleton, actor and cluster component on one', async () => {
    const running = new Set();
    const Part = kindOf('Part');
    const note = (what, replicaId, { signal }) => {
      running.add(`${what} ${replicaId}`);
      signal.addEventListener('abort', () => running.delete(`${what} ${replicaId}`));
      return settled;
    };
    const placesOf = (what) => [...running].filter((entry) => entry.startsWith(what)).map((entry) => entry.at(-1));
    const replicas = ['a', 'b'].map((replicaId) =>
      serverOf('spread', {
        replicaId,
        redis: { url: fleet.redis.url },
        schemas: [Part],
        controllers: { each: (context) => note('controller', replicaId, context) },
        singletons: { only: (context) => note('singleton', replicaId, context) },
        actors: [actorPerObject({ kind: Part, reconcile: async (_, __, c) => note(`part ${c.key}`, replicaId, c) })],
        clusterComponents: [
          (context) => ({
            added(member) {
              note('component', replicaId, member);
              const metadata = { name: `visited-${context.key}`, namespace: 'default' };
              void member.api.apply(ConfigMaps, { metadata }).catch(() => {});
            },
            updated() {},
            deleted() {},
            synced: () => true,
          }),
        ],
      }),
    );
    await Promise.all(replicas.map((server) => server.start()));
    await fleet.hub.put(o.remoteSecret('east', { east: fleet.hub.kubeconfig() }));
    await fleet.hub.put(...['p', 'q', 'r', 's'].map((name) => objectOf('Part', name)));
    const counts = () => ['controller', 'singleton', 'part', 'component'].map((what) => placesOf(what).length).join();
    await until('everything is spread', () => counts() === '2,1,4,1' && new Set(placesOf('part')).size === 2);
    await fleet.hub.expect(o.configMap('default/visited-east'));

    await replicas[0].stop();
    await until('the survivor runs it all', () => counts() === '1,1,4,1');
    expect(new Set(placesOf(''))).toEqual(new Set(['b']));
  });

  test('no more work of one kind runs at once than the concurrency allows', async () => {
    const Task = kindOf('Task');
    const [begun, releases] = [[], []];
    const reconcile = ({ metadata }) => (begun.push(metadata.name), new Promise((done) => releases.push(done)));
    const server = serverOf('limited', {
      schemas: [Task],
      concurrency: 2,
      preStart: () => fleet.hub.put(...['a', 'b', 'c', 'd', 'e'].map((name) => objectOf('Task', name))),
      actors: [actorPerObject({ kind: Task, reconcile })],
    });
    await server.start();
    for (const count of [2, 3, 4, 5]) {
      await until(`${count} have begun`, () => begun.length >= count);
      // A round trip, in which any more that could begin would.
      await fleet.hub.get(objectOf('Task', 'a'));
      expect(begun).toHaveLength(count);
      releases.shift()(settled);
    }
  });

  test('a controller or singleton that rejects runs again', async () => {
    const runs = { controller: 0, singleton: 0 };
    const shaky = (what) => async () => {
      if (++runs[what] < 3) throw new Error('not yet');
    };
    await serverOf('shaky', { controllers: { a: shaky('controller') }, singletons: { b: shaky('singleton') } }).start();
    await until('both have got through', () => runs.controller === 3 && runs.singleton === 3);
  });

  test('the API serves nothing until preStart has run', async () => {
    const statuses = [];
    const note = async () => statuses.push((await fetch(`http://127.0.0.1:${host.address().port}/about`)).status);
    const server = serverOf('early', {
      ...{ enableControllers: false, enableApi: true, preStart: note },
      apiSetup: (api) => api.openRoute({ method: 'GET', path: '/about', handle: () => ({}) }),
    });
    const host = createHttpServer(server.handler).listen(0, '127.0.0.1');
    await once(host, 'listening');
    await server.start();
    await note();
    host.close();
    expect(statuses).toEqual([503, 200]);
  });

  test('only an actor can write', async () => {
    const draft = { metadata: { name: 'unlocked', namespace: 'default' } };
    const server = serverOf('gated', { globalSetup: ({ hub }) => hub.create(ConfigMaps, draft) });
    await expect(server.start()).rejects.toThrow('without a lock');
  });

  test('with controllers off, CRDs and hooks are set up and nothing runs; with the API off, only status is served', async () => {
    const events = [];
    const server = serverOf('passive', {
      enableControllers: false,
      schemas: [kindOf('Idle')],
      ...Object.fromEntries(['globalSetup', 'apiSetup'].map((hook) => [hook, () => events.push(hook)])),
      controllers: { never: () => events.push('controller') },
      singletons: { never: () => events.push('singleton') },
    });
    const host = createHttpServer(server.handler).listen(0, '127.0.0.1');
    await once(host, 'listening');
    const statusOf = async (path) => (await fetch(`http://127.0.0.1:${host.address().port}${path}`)).status;
    expect([await statusOf('/healthz'), await statusOf('/readyz')]).toEqual([200, 503]);
    await server.start();
    await server.ready();
    await fleet.hub.put(objectOf('Idle', 'one'));
    expect([await statusOf('/readyz'), await statusOf('/v1/idles')]).toEqual([200, 404]);
    expect(events).toEqual(['globalSetup']);
    expect(await fleet.hub.get(leaseOf('passive'))).toBeUndefined();
    host.close();
  });

  test('a schema that has changed upgrades its CRD, and one that has not writes nothing', async () => {
    const crd = o.manifest('apiextensions.k8s.io/v1', 'CustomResourceDefinition', 'growns.test.example');
    const generationAfter = async (spec) => {
      await installCrd(fleet.hub.api, kindOf('Grown', spec), log);
      await fleet.hub.expectCondition(crd, 'Established');
      return (await fleet.hub.get(crd)).metadata;
    };
    const first = await generationAfter();
    expect(await generationAfter()).toEqual(first);
    expect((await generationAfter({ colour: z.string() })).generation).toBe(first.generation + 1);
  });

  test.each([
    [{ name: 'Not A Label' }, 'name must be'],
    [{ concurrency: 0 }, 'concurrency must be'],
    [{ singletons: { crds() {} } }, 'more than one singleton named crds'],
    [{ schemas: [kindOf('Twin'), kindOf('Twin')] }, 'more than one schema named twins'],
    [{ kubeconfig: '/no/such/file' }, '/no/such/file'],
  ])('a bad config is refused with its cause: %#', (config, cause) => {
    expect(() => serverOf('bad', config)).toThrow(cause);
  });
});

test("housekeeping drops only Troupe's own old identities whose add-on or cluster is gone, with their install", async () => {
  const { hub } = fleet;
  await Promise.all(CUSTOM_KINDS.map((kind) => installCrd(hub.api, kind, log)));
  const account = (addon, cluster, maker = 'troupe') => {
    const labels = {
      'app.kubernetes.io/managed-by': maker,
      'troupe.dev/agent-addon': addon,
      'troupe.dev/agent-cluster': cluster,
    };
    return o.manifest('v1', 'ServiceAccount', `${cluster}/${addon}-${maker}`, { labels });
  };
  const roleRef = { apiGroup: 'rbac.authorization.k8s.io', kind: 'ClusterRole', name: 'view' };
  const binding = { ...account('gone', 'here'), apiVersion: `${roleRef.apiGroup}/v1`, kind: 'RoleBinding', roleRef };
  await hub.put(o.namespace('here'), o.namespace('away'), o.managedCluster('here'), o.addon('kept'));
  await hub.put(o.install('orphaned', 'here'), account('orphaned', 'here'), account('gone', 'here', 'someone'));
  await hub.put(account('kept', 'here'), account('kept', 'away'), account('gone', 'here'), binding);

  // Caches that know of nothing, as ones that are behind would.
  const view = { addonApi: OWN_ADDON_API, addons: new Map(), clusters: new Map() };
  expect(await dropStrayIdentities(hub.api, view, Date.now())).toEqual([]);
  expect(await dropStrayIdentities(hub.api, view, Date.now() + STRAY_AGE_MS)).toEqual([
    'RoleBinding here/gone-troupe',
    'ServiceAccount away/kept-troupe',
    'ServiceAccount here/gone-troupe',
  ]);
  expect(await hub.get(binding)).toBeUndefined();
});

test('housekeeping drops revisions only once their add-on and its installs have been gone for ten minutes', async () => {
  const { hub } = fleet;
  await Promise.all(CUSTOM_KINDS.map((kind) => installCrd(hub.api, kind, log)));
  const revisions = new Revisions(hub.api, 'troupe-system');
  for (const name of ['alive', 'unowned', 'restored', 'deleted']) await revisions.save(hub.api, name, { name });
  await hub.put(o.addon('alive'), o.install('unowned', 'default'));

  const strays = new StrayRevisions(hub.api, { addonApi: OWN_ADDON_API, addons: new Map() }, revisions);
  expect([await strays.sweep(0), await strays.sweep(STRAY_AGE_MS - 1)]).toEqual([[], []]);
  await hub.put(o.addon('restored'));
  expect(await strays.sweep(STRAY_AGE_MS)).toEqual(['deleted']);
  expect(await revisions.owners()).toEqual(new Set(['alive', 'unowned', 'restored']));
});
