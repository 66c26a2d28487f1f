import { describe, expect, test } from 'vitest';
import { healthy, pending } from '../../src/domain/health/health.js';
import { causeOf } from '../../src/domain/health/pod-cause.js';
import { diagnose, PATIENCE_MS, podsInTheWay, withDiagnosis, worstAmong } from '../../src/domain/health/workload.js';
import { selectorText } from '../../src/resources/selectors.js';

const START = Date.parse('2026-01-01T00:00:00Z');
const at = (seconds) => START + seconds * 1000;
const stamp = (seconds) => new Date(at(seconds)).toISOString();

function pod(status, { name = 'web-0', phase = 'Running', restartPolicy = 'Always', container, ...metadata } = {}) {
  const conditions = [{ type: 'Ready', status: status.ready ? 'True' : 'False' }];
  return {
    metadata: { name, creationTimestamp: stamp(0), ...metadata },
    spec: { restartPolicy, containers: [{ name: 'app', image: 'app:2', ...container }] },
    status: { phase, conditions, containerStatuses: [{ name: 'app', ...status }] },
  };
}

const waiting = (reason, message) => ({ state: { waiting: { reason, message } } });
const ran = (from, to, more) => ({
  terminated: { exitCode: 3, reason: 'Error', startedAt: stamp(from), finishedAt: stamp(to), ...more },
});
const backingOff = (more) => ({ ...waiting('CrashLoopBackOff'), lastState: ran(10, 15, more), restartCount: 2 });
const upAgain = (since, lastState) => ({ state: { running: { startedAt: stamp(since) } }, lastState, ready: true });
const event = (reason, message) => ({
  metadata: {},
  involvedObject: { fieldPath: 'spec.containers{app}' },
  reason,
  message,
  lastTimestamp: stamp(30),
});

describe('a pull that fails', () => {
  const resolving = 'failed to pull and unpack image "r.example/app:2": failed to resolve reference "r.example/app:2"';
  const request = `${resolving}: failed to do request: Head "https://r.example/v2/app/manifests/2"`;

  test.each([
    ['image-missing', `rpc error: code = NotFound desc = ${resolving}`, 'r.example/app:2: not found'],
    ['image-missing', 'rpc error: code = Unknown desc =', 'reading manifest 2 in r.example/app: manifest unknown'],
    ['image-refused', resolving, 'pull access denied, repository does not exist or may require authorization'],
    ['image-refused', request, 'dial tcp: lookup r.example: no such host'],
    ['blocked', request, 'dial tcp 192.0.2.1:443: i/o timeout'],
    ['image-refused', request, 'dial tcp 192.0.2.1:443: connect: network is unreachable'],
    ['blocked', resolving, 'unexpected status from HEAD request: 503 Service Unavailable'],
    ['blocked', resolving, 'unexpected status from HEAD request: 429 Too Many Requests'],
  ])('is %s after "%s: %s"', (is, context, error) => {
    expect(causeOf(pod(waiting('ErrImagePull', `${context}: ${error}`)), [], START)).toMatchObject({
      is,
      why: `ErrImagePull: container app of pod web-0 cannot pull app:2: ${error}`,
    });
  });

  test("takes the registry's answer, and its time, from the Event if the status has none", () => {
    const events = [
      event('Failed', 'Failed to pull image "app:2": app:2: not found'),
      event('Failed', 'Error: ErrImagePull'),
    ];
    const status = waiting('ImagePullBackOff', 'Back-off pulling image "app:2"');
    expect(causeOf(pod(status), events, START)).toMatchObject({ is: 'image-missing', at: at(30) });
  });
});

describe('a container that has crashed', () => {
  test('is named with its exit code, and without what it printed', () => {
    expect(causeOf(pod(backingOff({ message: 'password=hunter2' })), [], at(20))).toEqual({
      is: 'crashing',
      isDown: true,
      restarts: 2,
      at: at(10),
      why: 'CrashLoopBackOff: container app of pod web-0 exited with code 3 (Error), and has been restarted 2 times',
    });
  });

  test.each([
    [{ httpGet: {} }, /restarted 2 times: Liveness probe failed: hunter2$/],
    [{ exec: {} }, /restarted 2 times: Liveness probe failed$/],
  ])('names the probe %j that had it killed, but not the output of a command', (livenessProbe, why) => {
    const events = [event('Unhealthy', 'Liveness probe failed: hunter2')];
    expect(causeOf(pod(backingOff(), { container: { livenessProbe } }), events, at(20)).why).toMatch(why);
  });

  test.each([
    ['has yet to outlast its last run', upAgain(20, ran(10, 15)), 54, 'crashing'],
    ['has outlasted its last run', upAgain(20, ran(10, 15)), 56, undefined],
    ['had run for long', upAgain(1000, ran(0, 999)), 1001, undefined],
  ])('and %s', (_, status, now, is) => {
    expect(causeOf(pod(status), [], at(now))?.is).toBe(is);
  });

  test('in its postStart hook is named without the command or its output', () => {
    const failing = waiting('PostStartHookError', 'Exec lifecycle hook ([login hunter2]) failed');
    const causes = [failing, { ...backingOff(), ...failing }].map((status) => causeOf(pod(status), [], at(20)));
    expect(causes.map(({ is }) => is)).toEqual(['blocked', 'crashing']);
    expect(JSON.stringify(causes)).not.toContain('hunter2');
  });

  test("is left to its Job's own limit", () => {
    expect(causeOf(pod(backingOff(), { restartPolicy: 'OnFailure' }), [], at(20)).is).toBe('blocked');
  });

  test('is found among the init containers too, where a success is none', () => {
    const withInit = (status) => {
      const base = pod(waiting('PodInitializing'), { phase: 'Pending' });
      return { ...base, status: { ...base.status, initContainerStatuses: [{ name: 'setup', ...status }] } };
    };
    expect(causeOf(withInit(backingOff()), [], at(20)).why).toMatch(/container setup of pod web-0 exited with code 3/);
    expect(causeOf(withInit({ state: ran(0, 1, { exitCode: 0 }) }), [], at(20)).is).toBe('starting');
  });
});

describe('a workload', () => {
  const SLOW = pending('0 of 1 pods are available');
  const crash = (isDown) => ({ is: 'crashing', isDown, restarts: 2, at: START, why: 'it crashes' });
  /** Its health after each of these causes, found at these milliseconds. */
  function healthsAfter(reported, ...findings) {
    let diagnosis;
    return findings.map(([cause, now]) => withDiagnosis(reported, (diagnosis = diagnose(cause, diagnosis, now))).is);
  }

  test('fails at once for an image that does not exist, and never for what may still come', () => {
    expect(healthsAfter(SLOW, [{ is: 'image-missing', at: START }, 0])).toEqual(['failed']);
    expect(healthsAfter(SLOW, [{ is: 'blocked' }, 0], [{ is: 'blocked' }, 1e9])).toEqual(['pending', 'pending']);
  });

  test('fails for a refused image only once that has lasted', () => {
    const refused = { is: 'image-refused', at: START, since: Infinity };
    expect(healthsAfter(SLOW, [{ ...refused, since: 0 }, PATIENCE_MS])).toEqual(['failed']);
    expect(healthsAfter(SLOW, [refused, 0], [refused, PATIENCE_MS - 1], [refused, PATIENCE_MS])).toEqual([
      'pending',
      'pending',
      'failed',
    ]);
  });

  test('fails for a crash loop when a container is down after that time, and is not healthy between two crashes', () => {
    const findings = [
      [crash(true), 0],
      [crash(false), PATIENCE_MS],
      [crash(true), PATIENCE_MS],
      [crash(false), PATIENCE_MS],
    ];
    expect(healthsAfter(healthy, ...findings)).toEqual(['pending', 'pending', 'failed', 'failed']);
  });

  test('does not fail if one pod after another crashes once', () => {
    const once = { ...crash(true), restarts: 0 };
    expect(healthsAfter(SLOW, [once, 0], [once, 9 * PATIENCE_MS])).toEqual(['pending', 'pending']);
  });

  test('does not count the time for which it had another cause', () => {
    expect(healthsAfter(SLOW, [{ is: 'starting' }, 0], [crash(true), PATIENCE_MS])).toEqual(['pending', 'pending']);
  });

  test('is explained by its worst pod, and not by one that was evicted and replaced', () => {
    const starting = pod(waiting('ContainerCreating'), { name: 'new', phase: 'Pending' });
    const evicted = { ...starting, metadata: { name: 'evicted' }, status: { phase: 'Failed', reason: 'Evicted' } };
    const worst = (...pods) => worstAmong(pods, at(20)).pod.metadata.name;
    expect([worst(starting, pod(backingOff())), worst(evicted, starting), worst(evicted)]).toEqual([
      'web-0',
      'new',
      'evicted',
    ]);
  });

  test('has its pods listed by its whole selector', () => {
    const matchExpressions = [
      { key: 'b', operator: 'NotIn', values: ['1', '2'] },
      { key: 'c', operator: 'Exists' },
      { key: 'd', operator: 'DoesNotExist' },
    ];
    expect(selectorText({ matchLabels: { a: '1' }, matchExpressions })).toBe('a=1,b notin (1,2),c,!d');
  });
});

describe("a StatefulSet's outdated pod", () => {
  const of = (hash, status, more) => pod(status, { labels: { 'controller-revision-hash': hash }, ...more });
  const slow = { state: { running: {} } };
  const beside = ({ status, ...rest }, list, other) => ({
    ...rest,
    status: { ...status, [list]: [...(status[list] ?? []), other] },
  });

  test.each([
    [true, 'is unready, and of a template that was given up', of('bad', slow)],
    [true, 'keeps crashing', of('good', backingOff())],
    [true, 'has never started', of('good', waiting('ImagePullBackOff'), { phase: 'Pending' })],
    [
      false,
      'is restoring in an init container',
      beside(of('good', waiting('PodInitializing'), { phase: 'Pending' }), 'initContainerStatuses', slow),
    ],
    [
      false,
      'is recovering beside a container that crashes',
      beside(of('good', backingOff()), 'containerStatuses', slow),
    ],
    [
      false,
      'is slow above a standing partition',
      of('bad', slow, { name: 'web-1' }),
      { rollingUpdate: { partition: 1 } },
    ],
    [
      false,
      'is below a partition that counts from a later ordinal',
      of('bad', backingOff(), { name: 'web-5' }),
      { rollingUpdate: { partition: 2 } },
      { start: 5 },
    ],
    [false, 'is ready', of('bad', { ...slow, ready: true })],
    [false, 'is slow to start under the template that worked', of('good', slow)],
    [false, 'was made after the revision was applied', of('bad', slow, { creationTimestamp: stamp(61) })],
    [false, 'is below the partition', of('bad', slow), { rollingUpdate: { partition: 1 } }],
    [false, 'is updated only on deletion', of('bad', slow), { type: 'OnDelete' }],
  ])('is replaced (%s) if it %s', (isReplaced, _, outdated, updateStrategy = {}, ordinals = {}) => {
    const set = { spec: { updateStrategy, ordinals }, status: { currentRevision: 'good' } };
    expect(podsInTheWay(set, { current: [], outdated: [outdated] }, at(60))).toHaveLength(Number(isReplaced));
  });
});
