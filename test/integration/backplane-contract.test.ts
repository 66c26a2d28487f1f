import { describe, expect, test } from 'vitest';
import { memoryBackplane } from '../../src/adapters/memory/backplane.js';
import { until } from '../../src/cli/dev/processes.js';
import { systemClock } from '../../src/system/clock.js';
import { SET_ASIDE_LIMIT } from '../../src/system/ports.js';
import { envelope } from '../support/actors.js';
import { LIFETIME_MS, useRedisLab } from '../support/redis.js';

const redis = useRedisLab();

const implementations = {
  async memory() {
    const backplane = memoryBackplane(LIFETIME_MS, systemClock);
    return { ...backplane, loseState: () => backplane.registry.reset() };
  },
  async redis() {
    const { url, admin } = await redis.server();
    return { ...(await redis.backplane(url)), loseState: () => admin.flushall() };
  },
};

const peer = (session, kinds = ['probe']) => ({ session, replica: `host-${session}`, kinds, able: true });

describe.each(Object.keys(implementations))('the %s backplane', (name) => {
  /** A backplane of the test's own that gives out locks, with the sessions `a` and `b`. */
  async function open() {
    const backplane = await implementations[name]();
    const { registry } = backplane;
    await until('locks are given out', async () => (await registry.join(peer('a'))).opensInMs === 0);
    await registry.join(peer('b'));
    const roster = async (session = 'a') => (await registry.renew(peer(session), '')).roster;
    return { ...backplane, roster };
  }

  test.concurrent('an address has one holder, however many ask at once', async () => {
    const { registry, roster } = await open();
    const addresses = Array.from({ length: 250 }, (_, i) => `probe/näme with space/${i}`);
    const [a, b] = await Promise.all([registry.acquire('a', addresses.slice(50)), registry.acquire('b', addresses)]);
    expect([...a.keys(), ...b.keys()].sort()).toEqual(addresses.toSorted());
    expect((await roster()).locks.get(addresses[0])).toEqual({ session: 'b', epoch: b.get(addresses[0]) });
  });

  test.concurrent('only its holder frees a lock, and a late release does not free a newer one', async () => {
    const { registry, roster } = await open();
    const first = await registry.acquire('a', ['probe/x']);
    const second = await registry.acquire('a', ['probe/x']);
    expect(second.get('probe/x')).toBeGreaterThan(first.get('probe/x'));
    await registry.release('a', first);
    await registry.release('b', second);
    expect((await roster()).locks.size).toBe(1);
    await registry.release('a', second);
    expect((await registry.acquire('b', ['probe/x'])).get('probe/x')).toBeGreaterThan(second.get('probe/x'));
  });

  test.concurrent('a session that leaves frees its locks at once, and can neither renew nor take any', async () => {
    const { registry, roster } = await open();
    await registry.acquire('b', ['probe/x']);
    await registry.leave('b');
    expect(await registry.renew(peer('b'), '')).toEqual({ is: 'void' });
    expect((await registry.acquire('b', ['probe/y'])).size).toBe(0);
    expect(await roster()).toMatchObject({ peers: [peer('a')], locks: new Map() });
  });

  test.concurrent('a silent session loses its locks, but not before its lifetime is over', async () => {
    const { registry, roster } = await open();
    await registry.acquire('b', ['probe/x']);
    const renewedAt = performance.now();
    await roster('b');
    await until('the lock is free', async () => (await roster()).locks.size === 0);
    // Redis counts in whole milliseconds.
    expect(performance.now() - renewedAt).toBeGreaterThan(LIFETIME_MS - 2);
    expect(await registry.renew(peer('b'), '')).toEqual({ is: 'void' });
  });

  test.concurrent('lost state voids every session, and no lock is given out for one lifetime', async () => {
    const { registry, roster, loseState } = await open();
    const before = await registry.acquire('a', ['probe/x']);
    const lostAt = performance.now();
    await loseState();
    expect(await registry.renew(peer('a'), '')).toEqual({ is: 'void' });
    await registry.join(peer('c'));
    const acquire = async () => (await roster('c'), await registry.acquire('c', ['probe/x'])).get('probe/x');
    expect(await until('the lock is given out', acquire)).toBeGreaterThan(before.get('probe/x'));
    expect(performance.now() - lostAt).toBeGreaterThan(LIFETIME_MS - 2);
  });

  test.concurrent('the roster is sent only when it has changed, and a change is hinted', async () => {
    const { registry, roster } = await open();
    const { version } = await roster();
    expect(await registry.renew(peer('a'), version)).toEqual({ is: 'held', opensInMs: 0 });
    let hints = 0;
    registry.onChange(() => hints++);
    await registry.renew(peer('b', ['other']), '');
    expect((await registry.renew(peer('a'), version)).roster.peers).toContainEqual(peer('b', ['other']));
    await until('the hint arrives', () => hints > 0);
  });

  test.concurrent('mail waits for its listener, and a sweep drops only that of ended sessions', async () => {
    const { registry, transport } = await open();
    await registry.leave('b');
    for (const session of ['a', 'b']) await transport.send(session, [envelope({ message: 'early' })]);
    await transport.sweep();
    const got = { a: [], b: [] };
    for (const session of ['a', 'b']) {
      const subscription = transport.listen(session, async (batch) => void got[session].push(...batch));
      redis.defer(() => subscription.close());
      await transport.send(session, [envelope({ message: 'late' })]);
    }
    await until('the late mail arrives', () => [got.a, got.b].every((all) => all.at(-1)?.message === 'late'));
    expect(got).toEqual({
      a: [envelope({ message: 'early' }), envelope({ message: 'late' })],
      b: [envelope({ message: 'late' })],
    });
  });

  test.concurrent('only the newest messages that were set aside are kept, newest first', async () => {
    const { transport } = await implementations[name]();
    for (let i = 0; i <= SET_ASIDE_LIMIT; i++) {
      await transport.setAside({ envelope: envelope(), cause: `${i}`, at: '' });
    }
    const causes = (await transport.readSetAside()).map(({ cause }) => Number(cause));
    expect([causes.length, causes[0], causes.at(-1)]).toEqual([SET_ASIDE_LIMIT, SET_ASIDE_LIMIT, 1]);
  });

  test.concurrent('a recurring job recurs, and follows its newest subscriber', async () => {
    const { scheduler } = await implementations[name]();
    const runs = [0, 0];
    for (const i of [0, 1]) {
      const subscription = await scheduler.every('job', 100, () => runs[i]++);
      await until('it has run three times', () => runs[i] >= 3);
      await subscription.close();
      runs[i] = 0;
    }
    expect(runs[0]).toBe(0);
  });
});
