import { describe, expect, test } from 'vitest';
import { FaultyProxy } from '../../chaos/proxy.js';
import { redisSettings } from '../../src/adapters/redis/settings.js';
import { LeaseKeeper } from '../../src/kube/lease-keeper.js';
import { LEASE_MS } from '../../src/kube/leases.js';
import { systemClock } from '../../src/system/clock.js';
import { Runtime } from '../../src/system/runtime.js';
import { isEntitled, probeKind, silent as log } from '../support/actors.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { useRedisLab } from '../support/redis.js';

const RIGHTS = ['on', '>hunter2', '~*', '&*', '+@all'];
const KEYS = ['a', 'b', 'c', 'd'];
const fleet = useFleet({ members: 0, replicas: 0 });
const redis = useRedisLab();

const serverFor = (users, options) =>
  redis.server(
    users.flatMap((user) => ['--user', user, ...RIGHTS]),
    options,
  );
const runIdOf = async ({ admin }) => /run_id:(\w+)/.exec(await admin.info('server'))[1];

async function proxyTo({ port }) {
  const proxy = await FaultyProxy.to(port);
  redis.defer(() => proxy.close());
  return proxy;
}

/**
 * Replicas with two Leases. Time passes for the Leases only when a test says so, so whatever happens without that has not
 * waited for one to be abandoned.
 */
class Deployment {
  now = 0;
  /** The actors that had two writers when one of them started, or when a replica gained the Leases. */
  overlaps = [];
  #replicas = [];

  constructor(name) {
    this.controllers = [`${name}-1`, `${name}-2`];
  }

  get writers() {
    return this.#replicas.flatMap((replica) => replica.writes());
  }

  leaseOf(controller, spec) {
    return o.manifest('coordination.k8s.io/v1', 'Lease', `default/troupe-${controller}`, spec && { spec });
  }

  lease() {
    return fleet.hub.get(this.leaseOf(this.controllers[1]));
  }

  async start(user, { port }) {
    const url = `redis://${user}:hunter2@127.0.0.1:${port}`;
    const { identity } = redisSettings({ url, prefix: 'troupe' });
    const check = () => this.overlaps.push(...this.writers.filter((key, i, all) => all.indexOf(key) !== i));
    const [backplane, kind] = [await redis.backplane(url), probeKind('probe', KEYS, { start: check })];
    const leaseKeeper = new LeaseKeeper({
      ...{ api: fleet.hub.api, namespace: 'default', controllers: this.controllers, identity, log },
      clock: { ...systemClock, now: () => this.now },
      session: () => runtime.session,
    });
    const runtime = new Runtime({
      ...{ replica: user, backplane, clock: systemClock, log, meter: { count() {} } },
      mayWrite: () => leaseKeeper.held,
      onSessionChange: () => leaseKeeper.refresh(),
    });
    const ending = new AbortController();
    const keeping = leaseKeeper.keep(ending.signal, () => (check(), runtime.refresh()));
    // It leaves the Leases as a killed replica does.
    const stop = () => (ending.abort(), Promise.all([keeping, runtime.stop()]));
    redis.defer(stop);
    runtime.start();
    runtime.host(kind);
    const writes = () => kind.living().flatMap(({ context }) => (isEntitled(context) ? context.key : []));
    this.#replicas.push({ writes });
    return { leaseKeeper, runtime, stop, writes };
  }

  async shares(...replicas) {
    await until('they share the actors', () =>
      replicas.every(({ writes }) => writes().length === KEYS.length / replicas.length),
    );
    expect(this.overlaps).toEqual([]);
  }
}

const waits = ({ leaseKeeper, runtime }, pattern) =>
  until(
    `it says ${pattern}, though its Redis gives out locks`,
    () => runtime.session?.isOpen && pattern.test(leaseKeeper.problem),
  );

describe.concurrent('the Leases name the Redis server', () => {
  test('when the address leads to a new server only one side works, until all have moved there', async () => {
    const deployment = new Deployment('moved');
    const [old, next] = [await serverFor(['a', 'b']), await serverFor(['b'])];
    const proxy = await proxyTo(old);
    const [a, b] = [await deployment.start('a', proxy), await deployment.start('b', proxy)];
    await deployment.shares(a, b);

    proxy.redirect(next.port);
    await waits(
      b,
      new RegExp(`another Redis server.*held by .*${await runIdOf(old)}.*reaches .*${await runIdOf(next)}`),
    );
    await deployment.shares(a);
    expect(b.runtime.addresses()).toEqual([]);

    await next.admin.acl('SETUSER', 'a', ...RIGHTS);
    await deployment.shares(a, b);
    const lease = await deployment.lease();
    expect(lease.spec.holderIdentity).toBe(`Redis run ${await runIdOf(next)}/0#troupe`);
    expect(JSON.stringify(lease)).not.toContain('hunter2');
  });

  test('a restart of Redis waits for no replica that has stopped, and two addresses are one deployment', async () => {
    const deployment = new Deployment('restarted');
    const users = ['a', 'b', 'c', 'd'];
    const server = await serverFor(users);
    const addresses = [server, await proxyTo(server)];
    const [a, b, killed, stopped] = await Promise.all(users.map((user, i) => deployment.start(user, addresses[i % 2])));
    await deployment.shares(a, b, killed, stopped);
    const { id } = killed.runtime.session;
    await killed.stop();
    await until('the others take its session off', async () => !JSON.stringify(await deployment.lease()).includes(id));

    await server.child.stop();
    await stopped.stop();
    await stopped.leaseKeeper.release();
    const { holderIdentity } = (await deployment.lease()).spec;
    await serverFor(users, { port: server.port });
    await until('the Lease has moved', async () => (await deployment.lease()).spec.holderIdentity !== holderIdentity);
    await deployment.shares(a, b);
  });

  test('a session that nobody can account for keeps a new server waiting until the Leases are abandoned', async () => {
    const deployment = new Deployment('silent');
    const proxy = await proxyTo(await serverFor(['a']));
    const a = await deployment.start('a', proxy);
    await deployment.shares(a);
    await a.stop();
    proxy.redirect((await serverFor(['b'])).port);
    const b = await deployment.start('b', proxy);
    await waits(b, /another Redis server/);
    deployment.now += LEASE_MS;
    await deployment.shares(b);
  });

  test('while Redis is away the Leases are renewed, so no other deployment takes them', async () => {
    const deployment = new Deployment('away');
    const server = await serverFor(['a']);
    const a = await deployment.start('a', server);
    await deployment.shares(a);
    await server.child.stop();
    await until('it has no session', () => a.runtime.problem);
    const { renewTime } = (await deployment.lease()).spec;
    await until('it renews', async () => (await deployment.lease()).spec.renewTime !== renewTime);
    expect(deployment.writers).toEqual([]);
  });

  test('they name the address while, and only while, a replica that states no protocol shares the server', async () => {
    const deployment = new Deployment('mixed');
    const server = await serverFor(['a']);
    const address = `redis://127.0.0.1:${server.port}/0#troupe`;
    await fleet.hub.put(...deployment.controllers.map((each) => deployment.leaseOf(each, { holderIdentity: address })));
    const holder = async () => (await deployment.lease()).spec.holderIdentity;
    const a = await deployment.start('a', server);
    await waits(a, /another deployment/);

    const { registry } = await redis.backplane(server.url);
    const joinFirstRelease = async (session) => {
      await registry.join({ session, replica: 'old', kinds: [], able: true, startedAt: '2020-01-01T00:00:00Z' });
      await server.admin.zadd('troupe:sessions', Date.now() + 600_000, session);
    };
    await joinFirstRelease('upgraded');
    await deployment.shares(a);
    expect(await holder()).toBe(address);
    await registry.leave('upgraded');
    await until('they name the server', async () => (await holder()).includes(await runIdOf(server)));
    await joinFirstRelease('rolled-back');
    await until('they name the address', async () => (await holder()) === address);
  });
});
