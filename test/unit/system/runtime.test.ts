import { describe, expect, onTestFinished, test } from 'vitest';
import { memoryBackplane } from '../../../src/adapters/memory/backplane.js';
import { Metrics } from '../../../src/adapters/telemetry/metrics.js';
import { pause } from '../../../src/system/clock.js';
import { MAILBOX_LIMIT } from '../../../src/system/mailbox.js';
import { Runtime } from '../../../src/system/runtime.js';
import { settled } from '../../../src/system/work-queue.js';
import { CALLBACKS_PER_TURN } from '../../../src/system/yielding.js';
import { envelope, isEntitled, probeKind, recordingLog } from '../../support/actors.js';
import { ProcessClock, VirtualClock } from '../../support/virtual-time.js';

const names = (count) => Array.from({ length: count }, (_, i) => `key-${i}`);
const never = new AbortController().signal;

function setUp() {
  const clock = new VirtualClock();
  const backplane = memoryBackplane(3000, clock);
  const [troubles, { log, lines }] = [[], recordingLog()];
  const meter = { count: (trouble) => troubles.push(trouble) };

  function start(kinds, options = {}) {
    const own = new ProcessClock(clock);
    const runtime = new Runtime({ replica: 'same-name', backplane, clock: own, log, meter, ...options });
    const stop = () => Promise.all([runtime.stop(), clock.advance(1000)]);
    onTestFinished(() => (own.thaw(), stop()));
    runtime.start();
    for (const kind of kinds) runtime.host(kind);
    return { runtime, stop, freeze: () => own.freeze(), thaw: () => own.thaw() };
  }

  /** A sender on one replica and the recipient `a` on another. */
  async function correspond(recipient, options) {
    const sender = probeKind('sender', ['a']);
    const replicas = [start([sender], options), start([recipient])];
    await clock.advance(100);
    const tell = (topic, message) => sender.lives[0].context.tell(recipient, 'a', { topic, message });
    return { tell, replicas };
  }

  return { clock, backplane, troubles, lines, start, correspond };
}

describe('ownership', () => {
  test('scaling to 1, 3, 5 and 2 replicas leaves each actor with one owner and the load even', async () => {
    const { clock, start } = setUp();
    const [keys, replicas] = [names(500), []];
    for (const size of [1, 3, 5, 2]) {
      keys.splice(0, 10, ...names(10).map((key) => `${key}-at-${size}`));
      while (replicas.length < size) replicas.push(start([probeKind('probe', keys)]));
      while (replicas.length > size) await replicas.shift().stop();
      await clock.advance(1000);
      const shares = replicas.map(({ runtime }) => runtime.addresses());
      expect(shares.flat().sort()).toEqual(keys.map((key) => `probe/${key}`).sort());
      for (const { length } of shares) expect(Math.abs(length - 500 / size)).toBeLessThanOrEqual(100 / size);
      expect(replicas[0].runtime.unowned()).toEqual([]);
    }
  });

  test.each([
    ['until the work of its share is done', 700, 1000],
    ['for two seconds at most', 60_000, 2100],
  ])('a replica that joins is settling %s', async (_, workMs, settledAfterMs) => {
    const { clock, start } = setUp();
    const working = () => ({
      ...probeKind('probe', names(4)),
      start(context) {
        const run = () => pause(workMs, context.signal, context.clock).then(() => settled);
        context.queue({ name: 'work', run }).add('all');
        return {};
      },
    });
    start([working()]);
    await clock.advance(1000);
    const { runtime } = start([working()]);
    await clock.advance(500);
    expect([runtime.addresses().length, runtime.isSettling()]).toEqual([2, true]);
    await clock.advance(settledAfterMs - 500);
    expect(runtime.isSettling()).toBe(false);
  });

  test('a frozen replica stops writing before another starts, and rejoins when it wakes', async () => {
    const { clock, start } = setUp();
    const [first, second] = [probeKind('probe', names(2)), probeKind('probe', names(2))];
    const [frozen] = [start([first]), start([second])];
    await clock.advance(1000);
    const [{ context: stale }] = first.living();
    frozen.freeze();
    await clock.advance(2500);
    expect([isEntitled(stale), second.living().length]).toEqual([false, 1]);
    await clock.advance(1100);
    expect(second.living()).toHaveLength(2);
    frozen.thaw();
    await clock.advance(1000);
    expect([isEntitled(stale), first.living().length, second.living().length]).toEqual([false, 1, 1]);
  });

  test('the next owner starts as soon as the work in flight has ended, and no sooner', async () => {
    const { clock, start } = setUp();
    const first = probeKind('probe', ['a']);
    const second = probeKind('probe', ['a']);
    const leaving = start([first]);
    await clock.advance(100);
    start([second]);
    await clock.advance(100);
    first.lives[0].context.queue({ name: 'write', run: () => pause(300, never, clock).then(() => settled) }).add('x');
    await clock.advance(0);
    await leaving.stop();
    expect(second.lives[0].startedAt).toBeGreaterThanOrEqual(500);
    expect(second.lives[0].startedAt).toBeLessThan(550);
  });

  test('after a reset, actors are reported unowned for one session lifetime, and the replica says why', async () => {
    const { clock, backplane, start } = setUp();
    const { runtime } = start([probeKind('probe', names(2))]);
    const metrics = new Metrics();
    metrics.expect({ kind: 'probe' });
    metrics.watch({ runtime: () => runtime, isReady: () => true });
    const gauge = () => metrics.registry.getSingleMetricAsString('troupe_unowned_actors');
    await clock.advance(100);
    backplane.registry.reset();
    await clock.advance(2900);
    expect(runtime.problem).toMatch(/Redis is new or was reset/);
    expect(await gauge()).toContain('{kind="probe"} 2');
    await clock.advance(700);
    expect(runtime.problem).toBeUndefined();
    expect(await gauge()).toContain('{kind="probe"} 0');
  });

  test('an actor that its rightful replica has not heard of is taken by one that has', async () => {
    const { clock, start } = setUp();
    const informed = probeKind('probe', names(10));
    start([probeKind('probe', [])]);
    start([informed]);
    await clock.advance(6000);
    expect([informed.living().length, informed.lives.length]).toEqual([10, 10]);
  });

  test('a replica that may not write gives its actors up only if another may, and says so', async () => {
    const { clock, lines, start } = setUp();
    const may = [true, true];
    const kinds = may.map(() => probeKind('probe', names(4)));
    kinds.forEach((kind, i) => start([kind], { mayWrite: () => may[i] }));
    const writers = () => kinds.map((kind) => kind.living().filter((life) => isEntitled(life.context)).length);
    await clock.advance(1000);
    may.fill(false);
    await clock.advance(10_000);
    expect([writers(), kinds.map((kind) => kind.living().length)].join(' ')).toBe('0,0 2,2');
    may[1] = true;
    await clock.advance(7000);
    expect(writers()).toEqual([0, 4]);
    expect(lines.filter(({ msg }) => msg.startsWith('giving up the actors'))).toHaveLength(1);
  });

  test('thousands of actors are started in slices, with renewals in between', async () => {
    const { clock, backplane, start } = setUp();
    const { runtime } = start([probeKind('probe', names(2000))]);
    const counts = [0];
    const renew = backplane.registry.renew.bind(backplane.registry);
    backplane.registry.renew = (...args) => (counts.push(runtime.addresses().length), renew(...args));
    await clock.advance(1000);
    expect(counts.at(-1)).toBe(2000);
    expect(Math.max(...counts.slice(1).map((count, i) => count - counts[i]))).toBeLessThanOrEqual(500);
  });

  test("actors' timers that are due together leave room for other work", async () => {
    const { clock, start } = setUp();
    const woken = [];
    const sleep = (context) => context.clock.after(5000 - clock.now(), () => woken.push(context.key));
    start([probeKind('probe', names(100), { start: sleep })]);
    await clock.advance(4000);
    clock.after(1000, () => woken.push('other work'));
    await clock.advance(2000);
    expect(woken).toHaveLength(101);
    expect(woken.indexOf('other work')).toBeLessThanOrEqual(CALLBACKS_PER_TURN.most);
  });

  test('a replica keeps its session while every turn of its event loop takes over a second', async () => {
    const { clock, backplane, lines, start } = setUp();
    let turnMs = 1;
    const untilTurnAfter = (ms) => ms + turnMs - ((clock.now() + ms) % turnMs);
    const busy = { now: () => clock.now(), after: (ms, callback) => clock.after(untilTurnAfter(ms), callback) };
    const renew = backplane.registry.renew.bind(backplane.registry);
    backplane.registry.renew = (peer, version) =>
      renew(peer, version).finally(() => peer.replica === 'busy' && pause(0, never, busy));
    start([]);
    start([], { replica: 'busy', clock: busy });
    await clock.advance(5000);
    turnMs = 1200;
    await clock.advance(30_000);
    turnMs = 1;
    await clock.advance(5000);
    expect(lines.filter(({ msg }) => msg === 'joined')).toHaveLength(2);
  });

  test('a session that lapses while its renewal is unanswered names Redis as the cause', async () => {
    const { clock, backplane, start } = setUp();
    const { runtime } = start([]);
    await clock.advance(5000);
    expect(runtime.problem).toBeUndefined();
    const [renew, answer] = [backplane.registry.renew.bind(backplane.registry), new AbortController()];
    backplane.registry.renew = (...args) => pause(60_000, answer.signal, clock).then(() => renew(...args));
    await clock.advance(backplane.registry.lifetimeMs);
    answer.abort();
    expect(runtime.problem).toBe('no session is held: Redis has not answered yet');
  });

  test('joins whose replies are lost leave no phantom peers', async () => {
    const { clock, backplane, start } = setUp();
    const { registry } = backplane;
    const join = registry.join.bind(registry);
    registry.join = (peer) => join(peer).then(() => Promise.reject(new Error('no answer')));
    const { runtime } = start([]);
    await clock.advance(2000);
    expect(runtime.problem).toBe('no session is held: no answer');
    expect((await join({ session: 'observer', replica: '', kinds: [], able: true })).roster.peers).toHaveLength(2);
  });

  test('stopping leaves no actor, lock, session or timer behind', async () => {
    const { clock, backplane, correspond } = setUp();
    const probe = probeKind('probe', ['a', 'b']);
    const { tell, replicas } = await correspond(probe);
    tell('topic', 'hello');
    for (const replica of replicas) await replica.stop();
    expect(probe.lives.map(({ stopped, context }) => stopped && context.signal.aborted)).toEqual([true, true]);
    expect(replicas.flatMap(({ runtime }) => runtime.addresses())).toEqual([]);
    expect(clock.pendingTimers).toBe(0);
    const { roster } = await backplane.registry.join({ session: 'observer', replica: '', kinds: [], able: true });
    expect([roster.peers.length, roster.locks.size]).toEqual([1, 0]);
  });
});

describe('crashes', () => {
  const allergic = () =>
    probeKind('probe', ['a'], {
      receive(message) {
        if (message.startsWith('poison')) throw new Error('cannot stomach it');
      },
    });

  test('an actor that cannot start is restarted with a backoff that doubles up to 30 s, and harms no other', async () => {
    const { clock, start } = setUp();
    const probe = probeKind('probe', ['bad', 'good'], { start: ({ key }) => key === 'bad' && JSON.parse('') });
    start([probe]);
    await clock.advance(200_000);
    const starts = probe.lives.filter((life) => life.context.key === 'bad').map((life) => life.startedAt);
    expect(starts.length).toBeGreaterThan(10);
    for (let i = 1; i < starts.length; i++) {
      const ceiling = Math.min(30_000, 200 * 2 ** (i - 1));
      expect(starts[i] - starts[i - 1]).toBeGreaterThanOrEqual(ceiling / 2);
      expect(starts[i] - starts[i - 1]).toBeLessThanOrEqual(ceiling);
    }
    expect(probe.lives).toHaveLength(starts.length + 1);
  });

  test('among hundreds of actors of one kind, only those that crash are restarted', async () => {
    const { clock, start } = setUp();
    const probe = probeKind('probe', names(600), { receive: () => JSON.parse('') });
    start([probe]);
    await clock.advance(1000);
    const crashing = [0, 300, 599].map((i) => probe.lives[i].context);
    for (const context of crashing) context.notify({ is: 'changed' });
    await clock.advance(1000);
    expect(probe.living()).toHaveLength(600);
    expect(new Set(probe.lives.slice(600).map(({ context }) => context.key))).toEqual(
      new Set(crashing.map(({ key }) => key)),
    );
  });

  test('an actor that is no longer wanted while it waits to restart is not started again', async () => {
    const { clock, start } = setUp();
    const keys = ['a'];
    const probe = probeKind('probe', keys, { start: () => JSON.parse('') });
    let changed;
    const { runtime } = start([{ ...probe, onKeysChanged: (listener) => (changed = listener) }]);
    await clock.advance(50);
    keys.pop();
    changed();
    await clock.advance(5000);
    expect([probe.lives.length, runtime.addresses()]).toEqual([1, []]);
  });

  test('the Supervisor outlives a kind whose keys cannot be read, and tries again', async () => {
    const { clock, start, troubles } = setUp();
    const probe = probeKind('probe', []);
    start([{ ...probe, keys: () => (clock.now() < 1000 ? JSON.parse('') : ['a']) }]);
    await clock.advance(4000);
    expect([probe.living().length, new Set(troubles)]).toEqual([1, new Set(['failed-work'])]);
  });

  test('a message that crashes its actor three times is set aside, and the actor carries on', async () => {
    const { clock, backplane, troubles, lines, correspond } = setUp();
    const probe = allergic();
    const { tell } = await correspond(probe);
    tell('before', 'one');
    tell('bad', 'poison');
    tell('after', 'two');
    await clock.advance(2000);
    expect(probe.living()[0].received).toEqual(['one', 'two']);
    expect(troubles).toEqual(['crash', 'crash', 'set-aside', 'crash']);
    expect(lines).toContainEqual(expect.objectContaining({ actor: 'probe/a', from: 'sender/a', topic: 'bad' }));
    expect(await backplane.transport.readDeadLetters()).toMatchObject([
      { cause: 'cannot stomach it', envelope: { to: 'probe/a', message: 'poison' } },
    ]);

    tell('bad', 'mended');
    await clock.advance(100);
    expect(probe.living()[0].received).toEqual(['one', 'two', 'mended']);
  });

  test('many bad messages, or one that keeps being replaced, never drive the backoff up', async () => {
    const { clock, correspond } = setUp();
    const probe = allergic();
    const { tell } = await correspond(probe);
    for (const topic of names(20)) tell(topic, 'poison');
    tell('good', 'one');
    await clock.advance(20 * 1400);
    expect(probe.living()[0]?.received).toEqual(['one']);
    for (const suffix of names(20)) {
      tell('key-0', `poison ${suffix}`);
      await clock.advance(300);
      expect(probe.living()[0]?.received).toEqual(['one']);
    }
  });
});

describe('mail', () => {
  test('a burst goes in batches, and holds only the newest message of each topic', async () => {
    const { clock, backplane, correspond } = setUp();
    const [probe, sizes] = [probeKind('probe', ['a']), []];
    const send = (to, batch) => (sizes.push(batch.length), backplane.transport.send(to, batch));
    const transport = { send, listen: (...args) => backplane.transport.listen(...args) };
    const { tell } = await correspond(probe, { backplane: { ...backplane, transport } });
    for (const message of ['old', 'new']) for (const topic of names(1200)) tell(topic, message);
    await clock.advance(1000);
    expect(sizes).toEqual([500, 500, 200]);
    expect(new Set(probe.lives[0].received)).toEqual(new Set(['new']));
  });

  test('a fact reaches a recipient that started afresh while the last send was unanswered', async () => {
    const { clock, backplane, correspond } = setUp();
    const keys = ['a'];
    const probe = { ...probeKind('probe', keys), onKeysChanged: (listener) => (probe.changed = listener) };
    const send = (to, batch) => backplane.transport.send(to, batch).then(() => pause(1000, never, clock));
    const transport = { send, listen: (...args) => backplane.transport.listen(...args) };
    const { tell } = await correspond(probe, { backplane: { ...backplane, transport } });
    tell('topic', 'hello');
    for (const change of [() => keys.pop(), () => keys.push('a')]) {
      await clock.advance(200);
      change();
      probe.changed();
    }
    await clock.advance(3000);
    expect(probe.lives.map(({ received }) => received)).toEqual([['hello'], ['hello']]);
  });

  test('envelopes and messages from a newer version are counted and skipped, and the rest are read', async () => {
    const { clock, backplane, troubles, lines, start } = setUp();
    const probe = probeKind('probe', ['a']);
    start([probe]);
    await clock.advance(100);
    await backplane.transport.send(lines.find(({ msg }) => msg === 'joined').session, [
      envelope({ format: 2 }),
      null,
      envelope({ to: 'future/a' }),
      envelope({ topic: 'future', message: { is: 'new' } }),
      envelope({ addedLater: true }),
    ]);
    await clock.advance(100);
    expect(probe.lives.map(({ received }) => received)).toEqual([['hello']]);
    expect(troubles).toEqual(Array(3).fill('unreadable-mail'));
  });
});

describe('events', () => {
  async function running(options) {
    const { clock, start, troubles } = setUp();
    const probe = probeKind('probe', ['a'], options);
    start([probe]);
    await clock.advance(100);
    return { clock, troubles, lives: probe.lives, notify: probe.lives[0].context.notify };
  }

  test('are read in a later turn, and the unread of one type and key merge into the newest', async () => {
    const { clock, lives, notify } = await running();
    notify({ is: 'changed', key: 'x', count: 1 });
    notify({ is: 'changed', key: 'y' });
    notify({ is: 'deleted', key: 'x' });
    notify({ is: 'changed', key: 'x', count: 2 });
    expect(lives[0].received).toEqual([]);
    await clock.advance(0);
    expect(lives[0].received).toEqual([
      { is: 'changed', key: 'y' },
      { is: 'deleted', key: 'x' },
      { is: 'changed', key: 'x', count: 2 },
    ]);
  });

  test('are not replayed after a crash, and none is taken from the context that crashed', async () => {
    const { clock, lives, notify, troubles } = await running({ receive: ({ is }) => is === 'bad' && JSON.parse('') });
    for (const is of ['read', 'bad', 'unread']) notify({ is });
    await clock.advance(1000);
    notify({ is: 'late' });
    await clock.advance(1000);
    expect(lives.map(({ received }) => received)).toEqual([[{ is: 'read' }], []]);
    expect(troubles).toEqual(['crash']);
  });

  test('restart the actor when an asynchronous handler rejects', async () => {
    const { clock, start, troubles } = setUp();
    const probe = probeKind('probe', ['a']);
    const receive = () => Promise.reject(new Error('late'));
    start([{ ...probe, start: (context) => ({ ...probe.start(context), receive }) }]);
    await clock.advance(100);
    probe.lives[0].context.notify({ is: 'changed' });
    await clock.advance(1000);
    expect([troubles, probe.lives.length]).toEqual([['crash'], 2]);
  });

  test('that overflow the mailbox restart the actor, so that no change is missed', async () => {
    const { clock, lives, notify } = await running();
    for (const key of names(2 * MAILBOX_LIMIT + 1)) notify({ is: 'changed', key });
    await clock.advance(1000);
    expect(lives.map(({ stopped }) => stopped)).toEqual([true, false]);
  });
});
