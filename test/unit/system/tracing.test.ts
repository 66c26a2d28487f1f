import { describe, expect, onTestFinished, test } from 'vitest';
import { RequestTracer } from '../../../src/adapters/kubernetes/request-tracer.js';
import { memoryBackplane } from '../../../src/adapters/memory/backplane.js';
import { Metrics } from '../../../src/adapters/telemetry/metrics.js';
import { openTelemetry } from '../../../src/adapters/telemetry/tracing.js';
import { ApiError } from '../../../src/kube/api.js';
import { ConfigMaps } from '../../../src/resources/core.js';
import { Inspector } from '../../../src/system/inspector.js';
import { Outbox } from '../../../src/system/outbox.js';
import { Runtime } from '../../../src/system/runtime.js';
import { narrowed, treeOf } from '../../../src/system/steps.js';
import { LATE_FAILURES, STEPS_PER_TRACE, TraceWriter } from '../../../src/system/trace-writer.js';
import { currentSpan, currentTrace, Span, within } from '../../../src/system/tracing.js';
import { revisit, settled, stalled } from '../../../src/system/work-queue.js';
import { envelope, probeKind, recordingLog, silent } from '../../support/actors.js';
import { VirtualClock } from '../../support/virtual-time.js';

const change = (name, version = 1) => Span.event('Thing', `${name} changed`, `${name} ${version}`);
const step = (id, fields) => ({ trace: 't', id, is: 'work', name: 'work', replica: 'a', at: 1, ms: 1, ...fields });

function setUp() {
  const clock = new VirtualClock();
  const backplane = memoryBackplane(3000, clock);
  const [inspector, trail, { log, lines }] = [new Inspector(backplane), new RequestTracer(), recordingLog()];

  function start(replica, ...kinds) {
    const metrics = new Metrics();
    const observer = openTelemetry({ replica, traces: backplane.traces, clock, log, metrics });
    const runtime = new Runtime({ replica, backplane, clock, log, meter: metrics, observer });
    metrics.watch({ runtime: () => runtime, isReady: () => true });
    const stop = () => Promise.all([runtime.stop(), clock.advance(1000)]);
    onTestFinished(stop);
    runtime.start();
    for (const kind of kinds) runtime.host(kind);
    return { runtime, stop, metric: (name) => metrics.registry.getSingleMetricAsString(name) };
  }

  /** An actor of its own kind, whose work is `run`, on a replica of its own. */
  async function worker(name, run, more) {
    let queue;
    const begin = (context) => (queue = context.queue({ name: 'work', run: (key) => run(key, context), ...more }));
    const kind = probeKind(name, ['a'], { start: begin, receive: (message) => queue.add(message) });
    const replica = start(`${name}-host`, kind);
    await clock.advance(100);
    return { ...replica, kind, enqueue: (cause, key = 'key') => within(cause, () => queue.add(key)) };
  }

  const write = (
    name,
    { cluster, method = 'PATCH', send = async () => ({ metadata: { resourceVersion: '7' } }) } = {},
  ) => trail.write({ kind: ConfigMaps, ref: { name }, method, path: `/${name}?a=b`, cluster }, send);

  async function drawn(cause) {
    await clock.advance(500);
    const { timeline = [] } = (await inspector.trace(cause.traceId)) ?? {};
    return timeline.map(({ depth, name, failure }) => `${' '.repeat(depth)}${name}${failure ? ` !${failure}` : ''}`);
  }

  const instruct = async (name, instruction) => {
    const { session } = (await inspector.replicas()).find(({ replica }) => replica === name);
    await backplane.transport.send(session, [instruction]);
    await clock.advance(2000);
  };
  return { clock, backplane, inspector, trail, lines, start, worker, write, drawn, instruct };
}

describe('a trace', () => {
  test('goes from an event, through a message to another replica, to the request and its header', async () => {
    const { worker, write, drawn, inspector } = setUp();
    let header;
    const send = async () => (header = currentTrace().traceparent);
    const far = await worker('far', () => write('map', { cluster: 'east', send }).then(() => settled));
    const near = await worker(
      'near',
      async (_, { tell }) => (tell(far.kind, 'a', { topic: 't', message: 'go' }), settled),
    );
    const cause = change('x');
    near.enqueue(cause);
    expect(await drawn(cause)).toEqual(['Thing', ' work', '  from near/a', '   work', '    PATCH /map']);
    const { replicas, timeline } = await inspector.trace(cause.traceId);
    expect(replicas).toEqual(['far-host', 'near-host']);
    expect(timeline.at(-1)).toMatchObject({ actor: 'far/a', detail: 'on east' });
    expect(header).toBe(`00-${cause.traceId}-${timeline.at(-1).id}-01`);
    expect(await far.metric('troupe_handling_seconds')).toContain('_count{kind="far",work="receive"} 1');
  });

  test('shows the event that an actor read, but only if something follows from it', async () => {
    const { start, clock, write, drawn, backplane } = setUp();
    let queue;
    const run = async (key) => (key === 'busy' && (await write('map')), settled);
    const kind = probeKind('probe', ['a'], {
      start: (context) => (queue = context.queue({ name: 'work', run })),
      receive: ({ key }) => queue.add(key),
    });
    start('host', kind);
    await clock.advance(100);
    const [idle, busy] = [change('idle'), change('busy')];
    within(idle, () => kind.lives[0].context.notify({ is: 'thing changed', key: 'idle' }));
    expect([await drawn(idle), await backplane.traces.steps()]).toEqual([[], []]);
    within(busy, () => kind.lives[0].context.notify({ is: 'thing changed', key: 'busy' }));
    kind.lives[0].context.notify({ is: 'thing changed', key: 'busy' });
    expect(await drawn(busy)).toEqual(['Thing', ' event', '  work', '   PATCH /map']);
  });

  test('marks a stall as a failure once', async () => {
    const { worker, drawn } = setUp();
    const { enqueue } = await worker('probe', async () => stalled('Invalid'));
    const [first, second] = [change('x'), change('x', 2)];
    enqueue(first);
    expect(await drawn(first)).toEqual(['Thing', ' work !Invalid']);
    enqueue(second);
    expect(await drawn(second)).toEqual([]);
  });

  test('has one id on every replica that sees its event', () => {
    expect(change('x').traceId).toBe(change('x').traceId);
    expect(change('x').traceId).not.toBe(change('x', 2).traceId);
  });

  test('leaves out idle passes, and does not exist if they are all there is', async () => {
    const { worker, write, drawn, backplane } = setUp();
    const actor = await worker('probe', async (key) => {
      if (key === 'plan') actor.enqueue(currentSpan(), 'write');
      if (key === 'write') await write('map');
      return settled;
    });
    const [idle, busy] = [change('idle'), change('busy')];
    actor.enqueue(idle, 'nothing');
    expect([await drawn(idle), await backplane.traces.steps()]).toEqual([[], []]);
    actor.enqueue(busy, 'plan');
    expect(await drawn(busy)).toEqual(['Thing', ' work', '  PATCH /map']);
  });

  test('follows the newest change that a pass serves, and not an event on a member', async () => {
    const { worker, write, drawn } = setUp();
    const { enqueue } = await worker('probe', () => write('map').then(() => settled));
    const older = change('older');
    await expect.poll(() => Date.now() > older.began).toBe(true);
    const causes = [change('newer'), older, Span.event('Pod', 'x changed on east')];
    for (const cause of causes) enqueue(cause);
    expect(
      [await drawn(causes[0]), await drawn(causes[1]), await drawn(causes[2])].map((lines) => lines.length),
    ).toEqual([3, 0, 0]);
  });

  test.each([
    ['takes in an early revisit', 15_000, {}, 3],
    ['leaves out a late revisit', 300_000, {}, 0],
    ['leaves out a routine poll', 15_000, { polls: true }, 0],
  ])('%s', async (_, afterMs, work, steps) => {
    const { worker, write, drawn, clock } = setUp();
    let runs = 0;
    const { enqueue } = await worker(
      'probe',
      async () => (++runs === 1 ? revisit(afterMs) : (await write('map'), settled)),
      work,
    );
    const cause = change('x');
    enqueue(cause);
    await clock.advance(100);
    enqueue(Span.event('Pod', 'x changed on east'));
    expect([(await drawn(cause)).length, runs]).toEqual([steps, 2]);
  });

  test('has no failure for a create that finds its namespace missing, if the work goes on', async () => {
    const { worker, write, drawn } = setUp();
    const send = () => Promise.reject(new ApiError(404, 'namespaces "new" not found'));
    const actor = await worker('probe', () => write('map', { send, method: 'POST' }).catch(() => settled));
    const cause = change('x');
    actor.enqueue(cause);
    expect(await drawn(cause)).toEqual(['Thing', ' work', '  POST /map']);
  });

  test('has the first three of a run of failures, by their code and never their text, and then the success', async () => {
    const { worker, write, drawn, clock, backplane } = setUp();
    let isRefused = true;
    const send = async () => (isRefused ? Promise.reject(new ApiError(422, 'Invalid value: "hunter2"')) : {});
    const actor = await worker('probe', () => write('map', { send }).then(() => settled));
    const cause = change('x');
    actor.enqueue(cause);
    await clock.advance(30_000);
    expect(await actor.metric('troupe_failing_work')).toContain('{kind="probe"} 1');
    isRefused = false;
    await clock.advance(30_000);
    const failure = [' work !422', '  PATCH /map !422'];
    expect(await drawn(cause)).toEqual(['Thing', ...failure, ...failure, ...failure, ' work']);
    expect(JSON.stringify(await backplane.traces.steps())).not.toContain('hunter2');
    expect(await actor.metric('troupe_failing_work')).toContain('{kind="probe"} 0');
  });

  test("goes on through the watch's report of its own write, whether that comes before the reply or after", async () => {
    const { worker, write, trail, clock } = setUp();
    const seen = [];
    const emit = trail.follow({ kind: ConfigMaps }, () => seen.push(currentSpan().traceId));
    const report = (resourceVersion) =>
      within(undefined, () => emit({ is: 'put', object: { metadata: { name: 'map', uid: 'u', resourceVersion } } }));
    const send = async () => (report('7'), { metadata: { resourceVersion: '7' } });
    const { enqueue } = await worker('probe', () => write('map', { send }).then(() => settled));
    const cause = change('x');
    enqueue(cause);
    await clock.advance(100);
    for (const version of ['7', '8']) report(version);
    expect(seen.map((id) => id === cause.traceId)).toEqual([true, true, false]);
  });

  test('takes in the start of an actor that its change calls for', async () => {
    const { start, write, drawn, clock } = setUp();
    let notify;
    const keys = [];
    const begin = ({ queue, key }) => queue({ name: 'work', run: () => write(key).then(() => settled) }).add('');
    start('a', { ...probeKind('probe', keys, { start: begin }), onKeysChanged: (listener) => (notify = listener) });
    await clock.advance(100);
    const causes = ['x', 'y'].map((key) => within(change(key), () => (keys.push(key), notify(), currentSpan())));
    expect([(await drawn(causes[0])).at(-1), (await drawn(causes[1])).at(-1)]).toEqual(['  PATCH /x', '  PATCH /y']);
  });

  test('is not added to by a fact that is repeated long afterwards', () => {
    const outbox = new Outbox('sender/a', 1, { record() {} });
    const { trace } = within(change('x'), () => outbox.state('probe/a', { topic: 't', message: 1 }));
    expect([...outbox.facts(() => true)][0].trace.traceparent).toContain(change('x').traceId);
    trace.sent = String(Date.now() - 61_000);
    expect([...outbox.facts(() => true)][0].trace).toEqual({});
  });

  test.each([
    ['with a traceparent alone', { traceparent: `00-${'a'.repeat(32)}-${'b'.repeat(16)}-01` }, ['a'.repeat(32)]],
    ['with a header that cannot be read', { traceparent: 'nonsense', began: 'x' }, []],
  ])('does no harm in mail %s', async (_, trace, traces) => {
    const { worker, backplane, inspector, clock } = setUp();
    const { kind } = await worker('probe', async () => settled);
    await backplane.transport.send((await inspector.replicas())[0].session, [envelope({ trace })]);
    await clock.advance(500);
    expect([kind.lives[0].received, (await inspector.traces()).map(({ id }) => id)]).toEqual([['hello'], traces]);
  });

  test('can be as deep as a long rollout, and be narrowed to one cluster', () => {
    const steps = Array.from({ length: 20_000 }, (_, i) => step(`${i}`, { parent: `${i - 1}`, detail: `c${i}` }));
    expect(treeOf(steps).at(-1)).toMatchObject({ id: '19999', depth: 19_999 });
    const request = step('request', { is: 'request', parent: '2' });
    expect(
      narrowed([...steps, request], 'cluster/c2')
        .map(({ id }) => id)
        .sort(),
    ).toEqual(['0', '1', '2', 'request']);
  });
});

describe('the trace writer', () => {
  function writerOn(record) {
    const clock = new VirtualClock();
    return { clock, writer: new TraceWriter({ traces: { record }, clock, log: silent }) };
  }

  test('writes in batches, and keeps the start and the failures of a huge trace', async () => {
    const batches = [];
    const { writer, clock } = writerOn(async (batch) => batches.push(batch));
    for (let i = 0; i < 20_000; i++) writer.add(step(`${i}`, { failure: i >= 10_000 ? '500' : undefined }));
    writer.add(step('other', { trace: 'other' }));
    await clock.advance(500);
    const steps = batches.flat();
    expect([batches.length, steps.length]).toEqual([12, STEPS_PER_TRACE + 1 + LATE_FAILURES + 1]);
    expect(steps.slice(STEPS_PER_TRACE - 1, STEPS_PER_TRACE + 2)).toMatchObject([
      { id: '1999' },
      { is: 'note' },
      { id: '10000' },
    ]);
    expect(clock.pendingTimers).toBe(0);
  });

  test('drops what the backplane does not take, and carries on', async () => {
    const written = [];
    const { writer } = writerOn(async ([{ id }]) =>
      id === 'lost' ? Promise.reject(new Error('away')) : written.push(id),
    );
    for (const id of ['lost', 'kept']) {
      writer.add(step(id));
      await writer.flush();
    }
    expect(written).toEqual(['kept']);
  });
});

describe("an operator's instruction", () => {
  const keys = ['a', 'b', 'c', 'd'];
  const drain = (drained) => ({ instruction: 'drain.v1', drained });
  const statesIn = async (inspector) =>
    (await inspector.replicas()).map(({ state, actors }) => `${state} ${actors.probe ?? 0}`);

  test('to drain outlasts a reset of Redis, and can be taken back', async () => {
    const { start, clock, inspector, instruct, backplane } = setUp();
    for (const name of ['a', 'b']) start(name, probeKind('probe', keys));
    await clock.advance(2000);
    await instruct('a', drain(true));
    expect(await statesIn(inspector)).toEqual(['drained 0', 'working 4']);
    backplane.registry.reset();
    await clock.advance(6000);
    expect(await statesIn(inspector)).toEqual(['drained 0', 'working 4']);
    await instruct('a', drain(false));
    expect(await statesIn(inspector)).toEqual(['working 2', 'working 2']);
  });

  test('to drain never stops the work: the replica stands in while no other can, and says so', async () => {
    const { start, clock, inspector, instruct, lines } = setUp();
    const [, other] = ['a', 'b'].map((name) => start(name, probeKind('probe', keys)));
    await clock.advance(2000);
    await instruct('a', drain(true));
    await other.stop();
    await clock.advance(2000);
    expect(await statesIn(inspector)).toEqual(['standing-in 4']);
    expect(lines.filter(({ msg }) => msg.includes('although drained'))).toHaveLength(1);
    start('c', probeKind('probe', keys));
    await clock.advance(2000);
    expect(await statesIn(inspector)).toEqual(['drained 0', 'working 4']);
    await instruct('c', drain(true));
    expect(await statesIn(inspector)).toEqual(['standing-in 2', 'standing-in 2']);
  });

  test('to restart does so once, however often it arrives, and the actor hears its facts again', async () => {
    const { worker, inspector, instruct, clock } = setUp();
    const [far, near] = [await worker('far', async () => settled), await worker('near', async () => settled)];
    near.kind.lives[0].context.tell(far.kind, 'a', { topic: 't', message: 'fact' });
    await clock.advance(100);
    const [{ id: address, epoch }] = await inspector.actors();
    for (let i = 0; i < 2; i++) await instruct('far-host', { instruction: 'restart.v1', address, epoch });
    expect(far.kind.lives).toMatchObject([{ stopped: true }, { stopped: false, received: ['fact'] }]);
  });

  test('to retry gives a message that was set aside one more try', async () => {
    const { start, clock, instruct, backplane } = setUp();
    let isBroken = true;
    const probe = probeKind('probe', ['a'], { receive: () => isBroken && JSON.parse('') });
    const { metric } = start('a', probe);
    await clock.advance(100);
    probe.lives[0].context.tell(probe, 'a', { topic: 't', message: 'hard' });
    await clock.advance(5000);
    const retry = () => instruct('a', { instruction: 'retry.v1', address: 'probe/a', topic: 't' });
    await retry();
    expect(await backplane.transport.readDeadLetters()).toHaveLength(2);
    expect(await metric('troupe_set_aside_messages')).toContain('{kind="probe"} 1');
    isBroken = false;
    await retry();
    expect(probe.lives.at(-1).received).toEqual(['hard']);
    expect(await metric('troupe_set_aside_messages')).toContain('{kind="probe"} 0');
  });

  test('that this version does not know is ignored', async () => {
    const { start, clock, instruct, inspector, lines } = setUp();
    start('a', probeKind('probe', keys));
    await clock.advance(100);
    await instruct('a', { instruction: 'drain.v2' });
    expect([await statesIn(inspector), lines.at(-1).msg]).toEqual([
      ['working 4'],
      expect.stringContaining('does not know'),
    ]);
  });
});
