import { randomUUID } from 'node:crypto';
import { gzipSync } from 'node:zlib';
import { pino } from 'pino';
import { describe, expect, onTestFinished, test } from 'vitest';
import { unlessUnknown } from '../../src/delivery/adopters.js';
import { HelmFailure } from '../../src/sources/helm/program.js';
import { ReleasePacer } from '../../src/sources/helm/release-pacer.js';
import { ChartRenderer } from '../../src/sources/helm/renderer.js';
import { RenderPending, Renders, withRenders } from '../../src/sources/renders.js';
import { childOf } from '../../src/system/signals.js';
import { WorkQueue } from '../../src/system/work-queue.js';
import * as o from '../support/objects.js';
import { VirtualClock } from '../support/virtual-time.js';

const MINUTE = 60_000;
const names = (count) => Array.from({ length: count }, (_, i) => `c${i}`);
const tooSlow = () => new HelmFailure('exceeded', 'helm did not finish within the limit of 30 s');

/** A renderer whose helm finishes each run when the test says, and installs that pass again when they are enqueued. */
function setUp() {
  const [clock, runs, lifetime] = [new VirtualClock(), [], new AbortController()];
  const helm = {
    template: (request, signal) =>
      new Promise((resolve, reject) => {
        const run = { ...request, signal, isOver: false };
        const end = (settle) => (value) => ((run.isOver = true), settle(value));
        run.print = (data = {}) =>
          end(resolve)({ output: JSON.stringify(o.configMap('a', data)), apiVersions: request.apiVersions });
        run.fail = end(reject);
        signal.addEventListener('abort', () => run.fail(signal.reason));
        runs.push(run);
      }),
  };
  const renderer = new ChartRenderer(helm, clock);
  const [wanted, outcomes] = [new Map(), new Map()];
  const world = { isListening: true };
  const byInstall = new Map();
  const rendersOf = (install) => {
    const enqueue = () => world.isListening && setImmediate(pass, install);
    return (
      byInstall.get(install) ??
      byInstall.set(install, new Renders({ clock, signal: lifetime.signal }, enqueue)).get(install)
    );
  };
  const pass = (install) =>
    rendersOf(install)
      .during(async () => wanted.get(install)?.((request) => renderer.render(rendersOf(install), request)))
      .catch((error) => error)
      .then((outcome) => outcomes.set(install, outcome));
  lifetime.signal.addEventListener('abort', () => byInstall.forEach((renders) => renders.close()));
  onTestFinished(() => lifetime.abort());

  const requestOf = (addon, cluster, { values = { cluster: '{{CLUSTER_NAME}}' }, files = '' } = {}) => {
    const archive = { digest: addon + files, content: gzipSync(files).toString('base64') };
    const layers = [{ values }];
    const input = {
      chart: { archive, releaseName: addon, namespace: 'web', layers },
      overrides: [],
      clusterLayers: [],
    };
    return { addon, input, cluster: { metadata: { name: cluster } }, apiVersions: [] };
  };
  const running = () => runs.filter(({ isOver }) => !isOver);
  const want = async (install, ask) => {
    wanted.set(install, ask);
    await pass(install);
  };
  return Object.assign(world, {
    ...{ clock, runs, running, outcomes, renderer, lifetime, requestOf, want, pass },
    async ask(addon, clusters, options) {
      for (const each of clusters) await want(`${addon}/${each}`, (render) => render(requestOf(addon, each, options)));
    },
    /** Waits until so many have been started in all, and for whatever follows at once. */
    async started(count) {
      await expect.poll(() => runs.length, { interval: 1 }).toBeGreaterThanOrEqual(count);
      for (let i = 0; i < 3; i++) await clock.advance(0);
      expect(runs).toHaveLength(count);
    },
  });
}

describe('renders', () => {
  test('clusters with the same input share one run, and so does one that comes later', async () => {
    const { ask, started, runs, outcomes } = setUp();
    await ask('app', names(50), { values: {} });
    await started(1);
    runs[0].print();
    await started(1);
    await ask('app', ['late'], { values: {} });
    expect(new Set(outcomes.values()).size).toBe(1);
    expect(outcomes.get('app/late').objects).toHaveLength(1);
  });

  test('an add-on has one under way until one has succeeded, and then two, however many clusters wait', async () => {
    const { ask, started, runs, running } = setUp();
    await ask('app', names(200));
    await ask('other', ['c0']);
    await started(2);
    runs.find(({ releaseName }) => releaseName === 'app').print();
    await started(4);
    expect(running().map(({ releaseName }) => releaseName)).toEqual(['other', 'app', 'app']);
  });

  test('a wait goes into the status once it has lasted 5 s', async () => {
    const { ask, clock, outcomes } = setUp();
    await ask('app', ['c0']);
    expect(outcomes.get('app/c0')).toMatchObject({ isBrief: true });
    await clock.advance(5000);
    expect(outcomes.get('app/c0')).toMatchObject({ isBrief: false, message: 'It waits for helm to render the chart' });
  });

  test('one that a newer revision replaces is stopped, and those that wait never start', async () => {
    const { ask, started, runs } = setUp();
    await ask('app', names(20));
    await started(1);
    await ask('app', names(20).reverse(), { files: 'mended' });
    await started(2);
    expect(runs.map(({ signal }) => signal.aborted)).toEqual([true, false]);
  });

  test('a cluster that gains an API while it waits keeps its render', async () => {
    const { want, requestOf, started, runs, outcomes } = setUp();
    const serving = (apiVersions) => (render) => render({ ...requestOf('app', 'c0'), apiVersions });
    await want('c0', serving(['a.io/v1']));
    await started(1);
    await want('c0', serving(['a.io/v1', 'b.io/v1']));
    runs[0].print();
    await started(1);
    expect(outcomes.get('c0').apiVersions).toEqual(['a.io/v1']);
  });

  test('a shared one goes on until the last cluster stops asking for it', async () => {
    const { ask, want, started, runs, clock } = setUp();
    await ask('app', names(2), { values: {} });
    await started(1);
    await want('app/c0', undefined);
    expect(runs[0].signal.aborted).toBe(false);
    await want('app/c1', undefined);
    expect([runs[0].signal.aborted, clock.pendingTimers]).toEqual([true, 0]);
  });

  test('an actor that stops leaves no run and no timer', async () => {
    const { ask, started, running, lifetime, clock } = setUp();
    await ask('app', names(5));
    await started(1);
    lifetime.abort();
    await started(1);
    expect([running(), clock.pendingTimers]).toEqual([[], 0]);
  });

  test('a failure is tried again ever less often, and other input at once', async () => {
    const { ask, started, runs, running, clock, outcomes } = setUp();
    await ask('app', ['c0']);
    await started(1);
    const startedAt = [];
    while (clock.now() < 60 * MINUTE) {
      for (const run of running()) {
        startedAt.push(clock.now());
        run.fail(new HelmFailure('refused', 'no such value'));
      }
      await clock.advance(0);
      expect(outcomes.get('app/c0').message).toBe('helm template failed: no such value');
      await clock.advance(30_000);
    }
    expect(startedAt[1]).toBeGreaterThanOrEqual(2 * MINUTE);
    expect(startedAt.length).toBeGreaterThanOrEqual(4);
    expect(startedAt.length).toBeLessThanOrEqual(6);
    const before = runs.length;
    await ask('app', ['c0'], { values: { mended: true } });
    await started(before + 1);
  });

  test('a helm that could not be started is tried again within seconds, though a cluster has yet to hear', async () => {
    const world = setUp();
    const { ask, started, runs, clock } = world;
    await ask('app', ['c0'], { values: {} });
    await started(1);
    world.isListening = false;
    runs[0].fail(new HelmFailure('unavailable', 'helm could not be started'));
    await clock.advance(2000);
    await ask('app', ['c1'], { values: {} });
    await started(2);
  });

  test("one cluster past helm's limits holds up no other, and two in a row put the rest off", async () => {
    const { ask, started, runs, clock, outcomes } = setUp();
    await ask('app', names(20));
    await started(1);
    runs[0].fail(tooSlow());
    await started(2);
    runs[1].fail(tooSlow());
    await started(2);
    expect(outcomes.get('app/c1').message).toMatch(/^helm template failed: helm did not finish/);
    expect(outcomes.get('app/c19').message).toMatch(/put off.*did not finish within the limit of 30 s/);
    await clock.advance(2 * MINUTE);
    await started(3);
    runs[2].print();
    await started(5);
  });

  test('mended values do not wait out the backoff of the broken ones', async () => {
    const { ask, started, runs } = setUp();
    await ask('app', names(3));
    for (const i of [0, 1]) {
      await started(i + 1);
      runs[i].fail(tooSlow());
    }
    await started(2);
    await ask('app', names(3), { values: { mended: true } });
    await started(3);
  });

  test.each([
    [new HelmFailure('refused', 'no such value'), 'nothing'],
    [tooSlow(), 'unknown'],
    [new Error('ENOSPC'), 'unknown'],
  ])('before a delete, an adopter whose render ends in "%s" counts as %s', async (error, expected) => {
    const { ask, started, runs, outcomes } = setUp();
    await ask('app', ['c0']);
    await started(1);
    runs[0].fail(error);
    await started(1);
    const verdict = Promise.reject(outcomes.get('app/c0')).catch(unlessUnknown('app'));
    expect(
      await verdict.then(
        () => 'nothing',
        () => 'unknown',
      ),
    ).toBe(expected);
  });

  test('a pass that fails after each private render backs off all the same', async () => {
    const {
      renderer,
      requestOf,
      running,
      runs,
      clock,
      lifetime: { signal },
    } = setUp();
    const renders = new Renders({ clock, signal }, () => queue.add('c0'));
    const pass = async (key) => {
      renderer.render(renders, { ...requestOf('app', key), isPrivate: true });
      throw new Error('exceeded quota');
    };
    const around = { clock, signal, log: pino({ enabled: false }), mayRun: () => true, onFailure() {} };
    const queue = new WorkQueue({ name: 'deliver', run: (key) => renders.run(() => pass(key)) }, around);
    queue.add('c0');
    await expect.poll(() => clock.advance(0).then(() => runs.length)).toBe(1);
    while (clock.now() < MINUTE) {
      for (const run of running()) run.print();
      await clock.advance(100);
    }
    expect(queue.failing).toBe(1);
    expect(runs.length).toBeLessThan(15);
  });

  test('none starts while large results lie unread', async () => {
    const world = setUp();
    const { ask, started, runs, pass } = world;
    await ask('app', names(20));
    world.isListening = false;
    const large = { text: 'x'.repeat(5 * 1024 * 1024) };
    await started(1);
    runs[0].print(large);
    await started(3);
    runs[1].print(large);
    runs[2].print(large);
    await started(3);
    await pass('app/c0');
    await pass('app/c1');
    await started(5);
  });

  test('a private render is shared with no other cluster, and is not remembered', async () => {
    const { want, requestOf, started, runs, outcomes, pass } = setUp();
    const own = (cluster) => (render) => render({ ...requestOf('app', cluster, { values: {} }), isPrivate: true });
    for (const cluster of names(2)) await want(cluster, own(cluster));
    for (const i of [0, 1]) {
      await started(i + 1);
      runs[i].print({ password: randomUUID() });
    }
    await started(2);
    expect(outcomes.get('c0').objects).not.toEqual(outcomes.get('c1').objects);
    await pass('c0');
    expect(outcomes.get('c0')).toBeInstanceOf(RenderPending);
  });

  test('a caller without a work queue waits for all that it asks for', async () => {
    const { renderer, requestOf, started, runs } = setUp();
    const both = withRenders(async (renders) =>
      names(2).map((each) => renderer.render(renders, requestOf('app', each))),
    );
    for (const i of [0, 1]) {
      await started(i + 1);
      runs[i].print({ i: String(i) });
    }
    expect((await both).map(({ objects }) => objects[0].manifest.data.i)).toEqual(['0', '1']);
  });
});

test.each([
  [undefined, 2],
  [100 * 1024, 100],
  [3 * 1024 * 1024, 4],
  [16 * 1024 * 1024, 2],
])('with releases of %s bytes, %i of 100 passes run at once', async (size, expected) => {
  const [clock, { signal }] = [new VirtualClock(), childOf()];
  const pacer = new ReleasePacer(clock);
  await pacer.run('app', signal, async () => size && pacer.noteSize('app', size));
  let running = 0;
  for (let i = 0; i < 100; i++) void pacer.run('app', signal, () => new Promise(() => running++));
  await clock.advance(0);
  expect(running).toBe(expected);
});
