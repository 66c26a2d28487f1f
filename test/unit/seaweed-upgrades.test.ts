import { describe, expect, test } from 'vitest';
import { ConfigMaps, CronJobs, Deployments, Jobs, StatefulSets } from '../../src/seaweed/kinds.js';
import { draftOf, templateHashOf, updateOf } from '../../src/seaweed/plan/changes.js';
import { ineffectiveFieldsOf } from '../../src/seaweed/plan/conditions.js';
import { desiredStateOf, planOf } from '../../src/seaweed/plan/plan.js';
import { readinessOf } from '../../src/seaweed/plan/readiness.js';
import { NOW, owner, running, setIn, stored } from '../support/seaweed-plan.js';
import { containerOf, rendered, seaweedOf } from '../support/seaweed.js';

const group = { replicas: 2, rack: 'r', dataCenter: 'd' };
const DURABLE = { replicas: 1, persistence: { enabled: true } };
const BASE = { master: { replicas: 3 }, volume: { replicas: 3 }, filer: DURABLE, s3: {} };
const NEXT = { ...BASE, version: '5' };
const [OLD_IMAGE, NEW_IMAGE] = ['chrislusf/seaweedfs:4.18', 'chrislusf/seaweedfs:5'];
const ago = (ms) => new Date(NOW - ms).toISOString();

function merged(target, patch) {
  if (typeof patch !== 'object' || Array.isArray(patch)) return patch;
  const result = { ...target };
  for (const [key, value] of Object.entries(patch)) {
    result[key] = value === null ? undefined : merged(result[key], value);
  }
  return JSON.parse(JSON.stringify(result));
}

/** Plans one reconcile, and applies it to `observed`. `written` names the workloads that got a pod template. */
function reconcile(changes, observed, { inputs, events } = {}) {
  const desired = desiredStateOf({ ...seaweedOf(changes), inputs }, observed, NOW);
  const plan = planOf(desired, observed);
  const written = [];
  for (const child of plan.children) {
    const live = observed.get(child);
    const update = live && updateOf(child, live, owner, !child.isWaiting);
    if (live && !update) continue;
    const next = merged(live, live ? update.changes : draftOf(child, owner));
    if (!live || update.changes.spec) next.metadata.generation = (live?.metadata.generation ?? 0) + 1;
    if (live ? update.writesTemplate : child.template) {
      next.metadata.labels['troupe.dev/template'] = templateHashOf(child, next);
      written.push(child.name);
    }
    observed.set(child.kind, next);
  }
  for (const { kind, live } of plan.obsolete) observed.delete({ kind, name: live.metadata.name });
  const deleted = plan.restarted.map(({ metadata }) => metadata.name);
  return { desired, written, deleted, ready: readinessOf(desired, observed, events).condition };
}

const workloadIn = (observed, name) => setIn(observed, name) ?? observed.get({ kind: Deployments, name });
const imageIn = (observed, name) => workloadIn(observed, name).spec.template.spec.containers[0].image;

/** Stands in for the workload's controller. By default every pod is updated and ready. */
function report(observed, name, status) {
  const live = workloadIn(observed, name);
  const { replicas } = live.spec;
  const counts = { replicas, readyReplicas: replicas, updatedReplicas: replicas };
  live.status = { observedGeneration: live.metadata.generation, ...counts, updateRevision: 'new', ...status };
}

const STATES = {
  ready: { ready: true, state: { running: {} } },
  unready: { state: { running: {} } },
  pulling: { state: { waiting: { reason: 'ErrImagePull', message: 'no such tag: not found' } } },
  crashing: {
    state: { waiting: { reason: 'CrashLoopBackOff' } },
    lastState: { terminated: { exitCode: 255, reason: 'Error', message: 'password = hunter2' } },
  },
};

function podOf(name, { metadata, spec }, state, { revision, ageMs = 0 } = {}) {
  const conditions = [{ type: 'Ready', status: state.ready ? 'True' : 'False', lastTransitionTime: ago(ageMs) }];
  const labels = { ...metadata.labels, 'controller-revision-hash': revision };
  return {
    metadata: { name, labels, creationTimestamp: ago(ageMs) },
    spec: { ...spec, nodeName: 'node' },
    status: { phase: 'Running', conditions, containerStatuses: [{ name: spec.containers[0].name, ...state }] },
  };
}

/** Gives a StatefulSet pods such as "old ready" and "new crashing", in the order of their ordinals. */
function setPods(observed, name, states, { ageMs, before = BASE } = {}) {
  const templates = { old: rendered(before)[`StatefulSet ${name}`].template, new: setIn(observed, name).spec.template };
  const pods = states.map((text, i) => {
    const [revision, state] = text.split(' ');
    return podOf(`${name}-${i}`, templates[revision], STATES[state], { revision, ageMs });
  });
  observed.related.pods = [...observed.related.pods.filter((pod) => !pod.metadata.name.startsWith(name)), ...pods];
  const count = (pattern) => states.filter((text) => pattern.test(text)).length;
  report(observed, name, { readyReplicas: count(/ ready/), updatedReplicas: count(/^new/) });
}

/** A Seaweed whose last master cannot pull the new image. */
function stuck(before = BASE, related = {}) {
  const observed = running(before, related);
  reconcile({ ...before, version: '5' }, observed);
  setPods(observed, 's-master', ['old ready', 'old ready', 'new pulling']);
  return observed;
}

/** The workloads in the order in which they are written, if each then becomes healthy. */
function orderOf(changes, observed, context) {
  const order = [];
  for (let step = reconcile(changes, observed, context); step.written.length > 0;) {
    order.push(step.written.join());
    expect(step.ready.status).toBe('False');
    expect(reconcile(changes, observed, context).written).toEqual([]);
    for (const name of step.written) report(observed, name);
    step = reconcile(changes, observed, context);
  }
  return order;
}

describe('an upgrade', () => {
  test('goes to masters, each group of volume servers, filers and then the rest, and leaves nothing behind', () => {
    const before = { ...BASE, volume: { replicas: 0 }, volumeTopology: { a: group, b: group }, admin: {} };
    const [observed, after] = [running(before), { ...before, version: '5' }];
    expect(orderOf(after, observed)).toEqual(['s-master', 's-volume-a', 's-volume-b', 's-filer', 's-admin,s-s3']);
    expect([reconcile(after, observed).ready.status, observed.all(ConfigMaps, 'previous')]).toEqual(['True', []]);
    expect(observed.owned().filter(({ live }) => live.metadata.labels['troupe.dev/upgrade'])).toEqual([]);
  });

  test.each([
    ['an earlier generation', { observedGeneration: 1 }],
    ['old pods', { updatedReplicas: 2 }],
    ['a mere quorum', { readyReplicas: 2 }],
  ])('does not take %s for healthy masters', (_, status) => {
    const observed = running(BASE);
    reconcile(NEXT, observed);
    report(observed, 's-master', status);
    expect(reconcile(NEXT, observed).written).toEqual([]);
  });

  test('does not take a pod for healthy that is ready between two crashes', () => {
    const observed = stuck();
    setPods(observed, 's-master', Array(3).fill('new ready'));
    Object.assign(observed.related.pods[0].status.containerStatuses[0], {
      state: { running: { startedAt: ago(2000) } },
      lastState: { terminated: { exitCode: 2, startedAt: ago(20_000), finishedAt: ago(12_000) } },
    });
    expect(reconcile(NEXT, observed)).toMatchObject({ written: [], ready: { reason: 'UpgradeStalled' } });
  });

  test('starts again at the masters when the spec changes halfway', () => {
    const observed = running(BASE);
    reconcile(NEXT, observed);
    report(observed, 's-master');
    expect(reconcile(NEXT, observed).written).toEqual(['s-volume']);
    expect(orderOf({ ...BASE, version: '6' }, observed)).toEqual(['s-master', 's-volume', 's-filer', 's-s3']);
  });

  test('that is undone restarts only what it had reached', () => {
    const observed = stuck();
    observed.related.pods = [];
    expect(orderOf(BASE, observed)).toEqual(['s-master']);
  });

  test('goes on with the group that is short of a server, before it stops one in another', () => {
    const before = { volume: { replicas: 0 }, volumeTopology: { a: group, b: group } };
    const observed = running(before);
    report(observed, 's-volume-b', { readyReplicas: 1 });
    const after = { ...before, volume: { replicas: 0, version: '5' } };
    expect(orderOf(after, observed)).toEqual(['s-volume-b', 's-volume-a']);
  });

  test('of a healthy filer waits for an unhealthy volume server and names it, but reaches a broken filer', () => {
    const [observed, after] = [running(BASE), { ...BASE, filer: { ...DURABLE, maxMB: 8 } }];
    setPods(observed, 's-volume', ['new ready', 'new crashing', 'new ready']);
    const message = expect.stringMatching(/s-filer waits, because s-volume is not healthy.*pod s-volume-1 exited/);
    expect(reconcile(after, observed)).toMatchObject({ written: [], ready: { reason: 'UpgradeWaiting', message } });
    report(observed, 's-filer', { readyReplicas: 0 });
    expect(reconcile(after, observed).written).toEqual(['s-filer']);
  });

  test.each([
    [{ type: 'OnDelete' }, 'OnDelete'],
    [{ type: 'RollingUpdate', rollingUpdate: { partition: 2 } }, 'partition 2'],
  ])('waits at a workload with the strategy %j, which it keeps', (updateStrategy, words) => {
    const observed = running(BASE);
    setIn(observed, 's-master').spec.updateStrategy = updateStrategy;
    reconcile(NEXT, observed);
    setPods(observed, 's-master', ['old ready', 'old ready', 'new ready']);
    const ready = { reason: 'UpgradeWaiting', message: expect.stringContaining(words) };
    expect(reconcile(NEXT, observed)).toMatchObject({ written: [], deleted: [], ready });
    expect(setIn(observed, 's-master').spec.updateStrategy).toEqual(updateStrategy);
  });
});

test.each([
  [5000, 60_000, 'False'],
  [21_000, 60_000, 'True'],
  [5000, 1000, 'True'],
  [-3_600_000, 60_000, 'True'],
])(
  'with masters ready for %i ms and volume servers for %i ms, which must have joined them, Ready is %s',
  (mastersMs, volumesMs, status) => {
    const observed = running(BASE);
    setPods(observed, 's-master', Array(3).fill('new ready'), { ageMs: mastersMs });
    setPods(observed, 's-volume', Array(3).fill('new ready'), { ageMs: volumesMs });
    expect(reconcile(BASE, observed).ready.status).toBe(status);
  },
);

describe('an upgrade that has stopped', () => {
  const probeFailed = { reason: 'Unhealthy', message: 'Readiness probe failed: statuscode: 503' };
  const events = [{ ...probeFailed, type: 'Warning', involvedObject: { fieldPath: 'spec.containers{master}' } }];

  test.each([
    ['pulling', 0, 'UpgradeStalled', /ErrImagePull.*pod s-master-2 cannot pull chrislusf\/seaweedfs:5/],
    ['crashing', 0, 'UpgradeStalled', /CrashLoopBackOff.*pod s-master-2 exited with code 255/],
    ['unready', 10_000, 'NotReady', /s-master is in progress/],
    ['unready', 121_000, 'UpgradeStalled', /pod s-master-2 is not ready: Readiness probe failed/],
  ])('at a pod that is %s after %i ms reports %s, and never its output', (state, ageMs, reason, message) => {
    const observed = stuck();
    setPods(observed, 's-master', ['old ready', 'old ready', `new ${state}`], { ageMs });
    const { ready } = reconcile(NEXT, observed, { events });
    expect(ready).toMatchObject({ reason, message: expect.stringMatching(message) });
    expect(ready.message).not.toContain('hunter2');
  });

  test('gives its image to nothing that is broken, added or scaled up', () => {
    const observed = stuck({ ...BASE, s3: undefined });
    report(observed, 's-filer', { readyReplicas: 0 });
    expect(reconcile({ ...NEXT, volume: { replicas: 4 } }, observed).written).toEqual([]);
    expect([setIn(observed, 's-volume').spec.replicas, imageIn(observed, 's-volume')]).toEqual([4, OLD_IMAGE]);
  });

  test('adds no pod to the workload where it failed', () => {
    const [observed, volume] = [running(BASE), { replicas: 3, version: '5' }];
    reconcile({ ...BASE, volume }, observed);
    setPods(observed, 's-volume', ['old ready', 'old ready', 'new pulling']);
    reconcile({ ...BASE, volume: { ...volume, replicas: 5 } }, observed);
    expect(setIn(observed, 's-volume').spec.replicas).toBe(3);
  });

  test('repairs edited and deleted workloads to what they ran before, and still upgrades them later', () => {
    const observed = stuck();
    setIn(observed, 's-volume').spec.template.spec.containers[0].image = 'edited';
    observed.delete({ kind: Deployments, name: 's-s3' });
    expect(reconcile(NEXT, observed).written).toEqual(['s-volume', 's-s3']);
    expect(['s-volume', 's-s3'].map((name) => imageIn(observed, name))).toEqual([OLD_IMAGE, OLD_IMAGE]);
    setPods(observed, 's-master', Array(3).fill('new ready'));
    expect(orderOf(NEXT, observed)).toEqual(['s-volume', 's-filer', 's-s3']);
  });

  test('stays stopped when the failed workload is deleted and made again', () => {
    const observed = stuck({ ...BASE, master: { replicas: 3, concurrentStart: true } });
    const after = { ...NEXT, master: { replicas: 3, concurrentStart: true } };
    report(observed, 's-volume', { readyReplicas: 0 });
    observed.delete({ kind: StatefulSets, name: 's-master' });
    expect([reconcile(after, observed).written, reconcile(after, observed).written]).toEqual([['s-master'], []]);
  });

  test('still repairs a deleted workload that it does not change', () => {
    const [observed, after] = [running(BASE), { ...BASE, master: { replicas: 3, version: '5' } }];
    reconcile(after, observed);
    observed.delete({ kind: StatefulSets, name: 's-filer' });
    expect(reconcile(after, observed).written).toEqual(['s-filer']);
  });

  test('starts no drain, migration or balancing', () => {
    const before = { ...BASE, filer: { replicas: 1 } };
    const annotations = { 'troupe.dev/balance-schedule': '@daily' };
    const observed = running(before, { seaweed: { metadata: { ...owner.metadata, annotations } } });
    reconcile(before, observed);
    const { desired } = reconcile({ ...before, version: '5', volume: { replicas: 2 } }, observed);
    expect([desired.drain.is, desired.migration.progress.is, desired.migration.next]).toEqual([
      'waiting',
      'waiting',
      undefined,
    ]);
    const { suspend, jobTemplate } = observed.get({ kind: CronJobs, name: 's-balance' }).spec;
    expect([suspend, jobTemplate.spec.template.spec.containers[0].image]).toEqual([true, OLD_IMAGE]);
  });
});

describe('old pods', () => {
  test.each([
    [['old ready', 'old ready', 'old pulling'], 0, ['s-master-2']],
    [['old crashing', 'old crashing', 'new ready'], 0, ['s-master-1']],
    [['old pulling', 'old pulling', 'new unready'], 0, ['s-master-0', 's-master-1']],
    [['old pulling', 'old pulling', 'new pulling'], 0, []],
    [['old ready', 'old ready', 'new ready'], 0, []],
    [['old crashing', 'old ready', 'new crashing'], 61_000, []],
    [['old crashing', 'old ready', 'new unready'], 0, []],
    [['old unready', 'old unready', 'new ready'], 20_000, []],
    [['old unready', 'old unready', 'new unready'], 61_000, ['s-master-1']],
  ])('among %j for %i ms are deleted: %j', (states, ageMs, deleted) => {
    const observed = stuck();
    setPods(observed, 's-master', states, { ageMs });
    expect(reconcile(NEXT, observed).deleted).toEqual(deleted);
  });

  test('are never deleted in a rollout that Troupe did not start', () => {
    const observed = running(BASE);
    setPods(observed, 's-master', ['old crashing', 'old ready', 'new ready']);
    expect(reconcile(BASE, observed).deleted).toEqual([]);
  });

  test('that are down are replaced before the controller may stop one that is up', () => {
    const observed = running(BASE);
    const strategy = () => setIn(observed, 's-master').spec.updateStrategy.type;
    setPods(observed, 's-master', ['old crashing', 'old ready', 'old ready']);
    reconcile(NEXT, observed);
    setPods(observed, 's-master', ['old crashing', 'old ready', 'old ready']);
    expect([reconcile(NEXT, observed).deleted, strategy()]).toEqual([['s-master-0'], 'OnDelete']);
    setPods(observed, 's-master', ['new ready', 'old ready', 'old ready']);
    expect([reconcile(NEXT, observed).deleted, strategy()]).toEqual([[], 'RollingUpdate']);
  });

  test('of masters all go at once when their number changes', () => {
    const [observed, after] = [running(BASE), { ...BASE, master: { replicas: 5 } }];
    reconcile(after, observed);
    setPods(observed, 's-master', [...Array(3).fill('old ready'), 'new unready', 'new unready']);
    expect(reconcile(after, observed).deleted).toEqual(['s-master-0', 's-master-1', 's-master-2']);
  });
});

describe('the only master', () => {
  function onTrial() {
    const observed = running();
    setPods(observed, 's-master', ['old ready'], { before: {} });
    reconcile({ version: '5' }, observed);
    setPods(observed, 's-master', ['old ready'], { before: {} });
    const [job] = observed.all(Jobs, 'trial');
    job.metadata.creationTimestamp = ago(0);
    const addPod = (state) => {
      const pod = podOf('s-master-try-x', job.spec.template, state);
      pod.metadata.labels['job-name'] = job.metadata.name;
      observed.related.pods.push(pod);
    };
    return {
      observed,
      job,
      addPod,
      partition: () => setIn(observed, 's-master').spec.updateStrategy.rollingUpdate.partition,
    };
  }

  test.each([
    ['cannot be pulled', STATES.pulling, 1, /cannot pull chrislusf\/seaweedfs:5/],
    ['has no weed', { state: { terminated: { exitCode: 127 } } }, 1, /exited with code 127/],
    ['works', { state: { terminated: { exitCode: 0 } } }, 0, /in progress/],
  ])('gets the new template at once, and keeps its pod unless the image works: it %s', (_, state, kept, message) => {
    const { observed, addPod, partition } = onTrial();
    expect([imageIn(observed, 's-master'), partition()]).toEqual([NEW_IMAGE, 1]);
    addPod(state);
    expect([reconcile({ version: '5' }, observed).ready.message, partition()]).toEqual([
      expect.stringMatching(message),
      kept,
    ]);
  });

  test('does not wait for a Job that finds no node', () => {
    const { observed, job, partition } = onTrial();
    job.metadata.creationTimestamp = ago(31_000);
    reconcile({ version: '5' }, observed);
    expect(partition()).toBe(0);
  });

  test('spares the only volume server a trial of the image that it has rolled out', () => {
    const { observed } = onTrial();
    setPods(observed, 's-volume', ['old ready'], { before: {} });
    report(observed, 's-master');
    const { written, desired } = reconcile({ version: '5' }, observed);
    expect([written, [...desired.trials.keys()]]).toEqual([['s-volume'], []]);
  });

  test('has its old template and no Job when the change is undone', () => {
    const { observed, partition } = onTrial();
    reconcile({}, observed);
    expect([imageIn(observed, 's-master'), partition(), observed.all(Jobs, 'trial')]).toEqual([OLD_IMAGE, 0, []]);
  });
});

describe('a changed config', () => {
  const withConfig = (config) => ({ ...BASE, master: { replicas: 3, config }, filer: { ...DURABLE, config } });
  const configSecret = { name: 'store', key: 'file' };
  const SECRETS = { ...BASE, master: { replicas: 3, configSecret }, s3: { configSecret } };
  const reading = (data, more) => ({
    inputs: { secrets: new Map(data && [['store', data]]), forbidden: [], configs: {}, ...more },
  });

  test('restarts its readers in order, and reaches a ConfigMap only in its turn', () => {
    const observed = running(withConfig('a = 1'));
    const filerConfig = () => observed.get({ kind: ConfigMaps, name: 's-filer' }).data['filer.toml'];
    expect([reconcile(withConfig('a = 2'), observed).written, filerConfig()]).toEqual([['s-master'], 'a = 1']);
    observed.delete({ kind: ConfigMaps, name: 's-filer' });
    expect([reconcile(withConfig('a = 2'), observed).written, filerConfig()]).toEqual([[], 'a = 1']);
    report(observed, 's-master');
    expect([reconcile(withConfig('a = 2'), observed).written, filerConfig()]).toEqual([['s-filer'], 'a = 2']);
  });

  test('in a Secret restarts nothing when it is first read, nor for another key, and then its readers in order', () => {
    const observed = running(SECRETS);
    expect(orderOf(SECRETS, observed, reading({ file: btoa('a = 1') }))).toEqual([]);
    expect(orderOf(SECRETS, observed, reading({ file: btoa('a = 1'), other: 'key' }))).toEqual([]);
    expect(orderOf(SECRETS, observed, reading({ file: btoa('a = 2') }))).toEqual(['s-master', 's-s3']);
  });

  test('in a Secret that is gone or may not be read restarts nothing', () => {
    const observed = running(SECRETS);
    reconcile(SECRETS, observed, reading({ file: btoa('a = 1') }));
    expect(reconcile(SECRETS, observed, reading()).written).toEqual([]);
    const { written, desired } = reconcile(SECRETS, observed, reading(undefined, { forbidden: ['store'] }));
    expect([written, ineffectiveFieldsOf(desired)]).toEqual([[], [expect.stringContaining('right to get secrets')]]);
    expect(reconcile(SECRETS, observed, reading({ file: btoa('a = 1') })).written).toEqual([]);
  });

  test.each([
    [undefined, 'the Secret store does not exist'],
    [{ file: btoa('a = 1\npassword = hunter2') }, 'the key file of the Secret store is not valid TOML at line 2.'],
    [{ other: 'key' }, 'the Secret store has no key file'],
  ])('stops no pod for a Secret with the data %j', (data, words) => {
    const { written, ready } = reconcile(SECRETS, running(BASE), reading(data));
    expect([written, ready.message]).toEqual([[], expect.stringContaining(words)]);
  });

  test.each([
    ['[postgres\nenabled = true', /spec.master.config is not valid TOML at line \d/],
    ['\uFEFFa = 1', /byte order mark/],
  ])('that weed would skip, such as %j, reaches no pod and no ConfigMap', (config, message) => {
    const observed = running(withConfig('a = 1'));
    const { written, ready } = reconcile(withConfig(config), observed);
    const { data } = observed.get({ kind: ConfigMaps, name: 's-master' });
    expect([written, data, ready.message]).toEqual([[], { 'master.toml': 'a = 1' }, expect.stringMatching(message)]);
  });

  test.each([
    ['[postgres\nenabled = true', /s-filer is not started, because spec.filer.config is not valid TOML/],
    ['\uFEFF[postgres]\nenabled = true', /s-filer is not started, because .* byte order mark/],
  ])('that weed would skip, such as %j, starts no new filer', (config, message) => {
    const observed = running({ ...BASE, filer: undefined, s3: undefined });
    const { written, ready } = reconcile({ ...BASE, filer: { replicas: 1, config }, s3: undefined }, observed);
    expect([written, ready.status, ready.message]).toEqual([[], 'False', expect.stringMatching(message)]);
  });

  test('that pods already run with holds up no other change, although it is not TOML', () => {
    expect(reconcile({ ...withConfig('['), version: '5' }, running(withConfig('['))).written).toEqual(['s-master']);
  });

  test('is noticed in its ConfigMap if no digest was recorded before', () => {
    const observed = running(withConfig('a = 1'));
    delete setIn(observed, 's-filer').metadata.labels['input.troupe.dev/filer-config'];
    const after = { ...withConfig('a = 1'), filer: { ...DURABLE, config: 'a = 2' } };
    expect(orderOf(after, observed, reading({}, { configs: { filer: 'a = 1' } }))).toEqual(['s-filer']);
  });
});

test.each(['StatefulSet s-master', 'StatefulSet s-volume', 'StatefulSet s-filer', 'Deployment s-s3'])(
  'the probes of %s notice a start or a failure within 10 s, and allow an hour to start',
  (id) => {
    const { startupProbe: start, readinessProbe: ready } = containerOf(rendered(BASE)[id]);
    const startedIn = start.initialDelaySeconds + start.periodSeconds + ready.initialDelaySeconds;
    expect(startedIn + ready.periodSeconds * ready.successThreshold).toBeLessThanOrEqual(10);
    expect(ready.periodSeconds * ready.failureThreshold).toBeLessThanOrEqual(10);
    expect(start.periodSeconds * start.failureThreshold).toBe(3600);
  },
);

test('clients reach only the ready ones among several filers, which still find each other before they are ready', () => {
  const children = rendered({ filer: { replicas: 2 } });
  const [clients, peers] = ['s-filer', 's-filer-peer'].map((name) => children[`Service ${name}`]);
  expect([clients.fields.publishNotReadyAddresses, clients.annotations]).toEqual([undefined, undefined]);
  expect(peers.fields.publishNotReadyAddresses).toBe(true);
});

describe('an upgrade of Troupe', () => {
  const secret = { name: 'store', key: 'file' };
  const SPECS = {
    plain: { filer: { replicas: 1 }, s3: {} },
    configured: {
      annotations: { a: 'b' },
      hostNetwork: true,
      master: { replicas: 3, config: 'a = 1', persistence: { enabled: true }, livenessProbe: { periodSeconds: 7 } },
      volume: {
        readinessProbe: { periodSeconds: 5 },
        sidecars: [{ name: 'other', image: 'other' }],
        metricsPort: 9325,
      },
      filer: { replicas: 2, configSecret: secret, s3: { configSecret: secret } },
    },
    grouped: {
      volumeTopology: { a: { replicas: 1, rack: 'r', dataCenter: 'd' } },
      filer: { replicas: 1, config: 'a = 1' },
      s3: { configSecret: secret },
    },
    'on every node': { volume: { kind: 'DaemonSet', hostPath: [{ path: '/a' }] } },
  };

  // Earlier releases wrote these hashes, and no digests. If one changes, every such pod restarts.
  test.each([
    ['plain', ['080fa2ecdcf9dc93', '493844b31c520ee5', '23b5002b07ba67f9', '57deeb33fc5a2963']],
    ['configured', ['e5826be910ced0fe', '4e32156c9aaa5703', '6bcf72b45b119a50']],
    ['grouped', ['080fa2ecdcf9dc93', 'a7f2ca3e29b217c8', '1dee75491d3bb691', '68fb5d07c3afbec7']],
    ['on every node', ['080fa2ecdcf9dc93', '77b6fb5db25aba17']],
  ])('restarts no pod of a Seaweed that is %s', (name, hashes) => {
    const observed = running(SPECS[name]);
    const workloads = Object.values(rendered(SPECS[name])).filter(({ template }) => template);
    for (const [i, child] of workloads.entries()) {
      const live = stored(child);
      const [version, , liveHash] = live.metadata.labels['troupe.dev/template'].split('.');
      live.metadata.labels = { ...child.labels, 'troupe.dev/template': [version, hashes[i], liveHash].join('.') };
      observed.set(child.kind, live);
    }
    const inputs = { secrets: new Map([['store', { file: btoa('a = 1') }]]), forbidden: [], configs: {} };
    const { written, desired } = reconcile(SPECS[name], observed, { inputs });
    expect([written, desired.migration.is]).toEqual([[], 'none']);
  });
});
