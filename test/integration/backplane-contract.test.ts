import { describe, expect, test } from 'vitest';
import { memoryBackplane } from '../../src/adapters/memory/backplane.js';
import { bullQueuesOf } from '../../src/adapters/redis/bull-queues.js';
import { until } from '../../src/cli/dev/processes.js';
import { systemClock } from '../../src/system/clock.js';
import { Inspector } from '../../src/system/inspector.js';
import { DEAD_LETTER_LIMIT, STEP_BYTES_KEPT } from '../../src/system/ports.js';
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

const step = (trace, id, fields) => ({ trace, id, is: 'work', name: 'work', replica: 'a', at: 1, ms: 1, ...fields });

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
    for (let i = 0; i <= DEAD_LETTER_LIMIT; i++) {
      await transport.addDeadLetter({ envelope: envelope(), cause: `${i}`, at: '' });
    }
    const causes = (await transport.readDeadLetters()).map(({ cause }) => Number(cause));
    expect([causes.length, causes[0], causes.at(-1)]).toEqual([DEAD_LETTER_LIMIT, DEAD_LETTER_LIMIT, 1]);
    await transport.dropDeadLetters(({ cause }) => Number(cause) > 2);
    expect((await transport.readDeadLetters()).map(({ cause }) => cause)).toEqual(['2', '1']);
  });

  test.concurrent('an onlooker sees who runs what, and that a silent replica runs nothing', async () => {
    const backplane = await open();
    const inspector = new Inspector(backplane);
    await backplane.registry.acquire('a', ['probe/y', 'probe/x']);
    await backplane.registry.renew({ ...peer('b', []), drained: true, startedAt: 'then' }, '');
    expect(await inspector.replicas()).toEqual([
      { replica: 'host-a', session: 'a', state: 'working', actors: { probe: 2 } },
      { replica: 'host-b', session: 'b', state: 'drained', actors: {}, startedAt: 'then' },
    ]);
    expect(await inspector.actors()).toMatchObject([
      { id: 'probe/x', kind: 'probe', replica: 'host-a' },
      { id: 'probe/y' },
    ]);
    await until('both are lost', async () => (await inspector.replicas()).every(({ state }) => state === 'lost'));
    expect(await inspector.actors()).toEqual([]);
  });

  test.concurrent('mail and instructions count as a backlog until they are read', async () => {
    const { transport } = await open();
    const instruction = { instruction: 'drain.v1', drained: true };
    await transport.send('a', [envelope(), envelope()]);
    await transport.send('a', [instruction]);
    await until('the mail has aged', async () => (await transport.backlog('a')).oldestMs > 20);
    expect([(await transport.backlog('a')).depth, await transport.backlog('b')]).toEqual([2, { depth: 0 }]);
    const got = [];
    const subscription = transport.listen('a', async (batch) => void got.push(...batch));
    redis.defer(() => subscription.close());
    await until('nothing waits', async () => (await transport.backlog('a')).depth === 0);
    expect(got).toEqual([envelope(), envelope(), instruction]);
  });

  test.concurrent('steps from several batches make one trace, and those of an unknown form are skipped', async () => {
    const backplane = await implementations[name]();
    await backplane.traces.record([step('abc1', 'child', { parent: 'root', at: 5, replica: 'b', failure: '500' })]);
    for (let i = 0; i < 150; i++) await backplane.traces.record([step('def2', `${i}`, { at: 9 })]);
    await backplane.traces.record([step('abc1', 'new', { is: 'novelty' }), step('abc1', 'root', { is: 'event' })]);
    const inspector = new Inspector(backplane);
    expect(await inspector.traces()).toMatchObject([
      { id: 'def2', steps: 150 },
      { id: 'abc1', steps: 2, failures: 1, ms: 5, replicas: ['a', 'b'] },
    ]);
    expect((await inspector.trace('abc')).timeline).toMatchObject([
      { id: 'root', depth: 0 },
      { id: 'child', depth: 1 },
    ]);
    expect(await inspector.trace('bc1')).toBeUndefined();
  });

  test.concurrent('only the newest steps are kept, by their size', async () => {
    const { traces } = await implementations[name]();
    const detail = 'x'.repeat(STEP_BYTES_KEPT / 32);
    for (let i = 0; i < 40; i++) await traces.record([step('t', `${i}`, { detail })]);
    const ids = (await traces.steps()).map(({ id }) => Number(id));
    expect([ids.length, ids[0], ids.at(-1)]).toEqual([31, 9, 39]);
  });

  test.concurrent('BullMQ has a queue for each replica and each recurring job, if there is a Redis', async () => {
    const backplane = await open();
    const subscription = await backplane.scheduler.every('sweep', 60_000, () => {});
    redis.defer(() => subscription.close());
    await backplane.registry.leave('b');
    const titles = (await bullQueuesOf(backplane)).map(({ title }) => title);
    expect(titles).toEqual(name === 'redis' ? ['mail for host-a', 'job sweep'] : []);
  });

  test.concurrent('a job is retried after the wait that it asks for, is not added twice, and then ends', async () => {
    const { jobs } = await implementations[name]();
    const attempts = [];
    const queue = jobs.open('probe/a', async (id) => {
      attempts.push([id, performance.now()]);
      return id === '1' && attempts.length < 3 ? { afterMs: 300, why: 'not yet' } : undefined;
    });
    redis.defer(() => queue.close());
    await queue.add('1');
    await queue.add('1');
    await until('it has had three attempts', () => attempts.length >= 3);
    await queue.add('2');
    await until('the next has run', () => attempts.length >= 4);
    expect(attempts.map(([id]) => id)).toEqual(['1', '1', '1', '2']);
    expect(attempts[1][1] - attempts[0][1]).toBeGreaterThan(250);
  });

  test.concurrent('a job that hangs holds up no other queue, and a backoff can be cut short', async () => {
    const { jobs } = await implementations[name]();
    let attempts = 0;
    const hanging = jobs.open('probe/a', () => new Promise(() => {}));
    const failing = jobs.open('probe/b', async () => ({ afterMs: 3_600_000, why: `attempt ${++attempts}` }));
    for (const queue of [hanging, failing]) {
      redis.defer(() => queue.close());
      await queue.add('job');
    }
    await until('it is tried again', () => failing.retryNow().then(() => attempts >= 2));
  });

  test.concurrent("an actor's queue is listed, if there is a Redis, until nobody runs the actor", async () => {
    const backplane = await open();
    await backplane.registry.acquire('a', ['probe/kept']);
    for (const owner of ['probe/kept', 'probe/gone']) {
      const queue = backplane.jobs.open(owner, async () => ({ afterMs: 3_600_000, why: 'later' }));
      await queue.add('job');
      await queue.close();
    }
    await backplane.jobs.sweep();
    const titles = (await bullQueuesOf(backplane)).map(({ title }) => title);
    expect(titles.filter((title) => title.startsWith('probe'))).toEqual(name === 'redis' ? ['probe kept'] : []);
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
