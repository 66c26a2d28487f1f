import { describe, expect, test } from 'vitest';
import { DaemonSets, Jobs, Services, StatefulSets } from '../../src/seaweed/kinds.js';
import { updateOf } from '../../src/seaweed/plan/changes.js';
import { ineffectiveFieldsOf } from '../../src/seaweed/plan/conditions.js';
import { hasPendingChange } from '../../src/seaweed/plan/plan.js';
import { claimResizingOf, sharedDiskProblems } from '../../src/seaweed/plan/storage.js';
import { drainJobOf } from '../../src/seaweed/render/jobs.js';
import { NOW, observedOf, owner, planned, running, setIn, stored } from '../support/seaweed-plan.js';
import { rendered, seaweedOf } from '../support/seaweed.js';

const group = { replicas: 1, rack: 'r', dataCenter: 'd' };

function endDrain(observed, type, agoMs, [set, ordinal] = ['s-volume', 2]) {
  const conditions = [{ type, status: 'True', lastTransitionTime: new Date(NOW - agoMs).toISOString() }];
  observed.set(Jobs, { ...stored(drainJobOf(seaweedOf(), set, ordinal)), status: { conditions } });
  return observed;
}

describe('scaling in', () => {
  const [three, one] = [3, 1].map((replicas) => ({ volume: { replicas } }));

  test.each([1, 0])('to %i keeps every server and its Service, and drains the highest', (replicas) => {
    const plan = planned({ volume: { replicas } }, running(three));
    expect([plan.size(), plan.jobs, plan.gone]).toEqual([3, ['s-volume-2-drain'], []]);
    expect(plan.ready.condition.status).toBe('False');
  });

  test('lets one server go when its Job has succeeded', () => {
    const plan = planned(one, endDrain(running(three), 'Complete', 1000));
    expect([plan.size(), plan.gone]).toEqual([2, ['Service s-volume-2', 'Job s-volume-2-drain']]);
  });

  test.each([
    ['has just failed', 'Failed', 1000, []],
    ['failed a while ago', 'Failed', 31_000, ['Job s-volume-2-drain']],
    ['succeeded so long ago that new volumes may have come', 'Complete', 121_000, ['Job s-volume-2-drain']],
  ])('keeps a server whose Job %s', (_, type, agoMs, gone) => {
    const plan = planned(one, endDrain(running(three), type, agoMs));
    expect([plan.size(), plan.gone]).toEqual([3, gone]);
  });

  test('starts no drain while a pod is still stopping, or the masters have no quorum', () => {
    const [stopping, headless] = [running(three), running(three)];
    setIn(stopping, 's-volume').status.replicas = 4;
    setIn(headless, 's-master').status.readyReplicas = 0;
    for (const plan of [planned(one, stopping), planned(one, headless)]) {
      expect([plan.size(), plan.jobs]).toEqual([3, []]);
    }
  });

  test('brings back every server of a StatefulSet that is deleted meanwhile', () => {
    const observed = running(three);
    observed.delete({ kind: StatefulSets, name: 's-volume' });
    expect(planned(one, observed).size()).toBe(3);
  });

  test('takes back servers that were added by hand, but drains those that have a disk', () => {
    const observed = running(one, {
      claims: [{ metadata: { name: 'mount0-s-volume-1' }, spec: {}, status: { phase: 'Bound' } }],
    });
    setIn(observed, 's-volume').spec.replicas = 5;
    const plan = planned(one, observed);
    expect([plan.size(), plan.jobs]).toEqual([2, ['s-volume-1-drain']]);
  });

  test('drains removed groups one at a time, leaves their pods alone, and then takes all that they had', () => {
    const observed = running({ volumeTopology: { a: group, b: group, c: group } });
    const after = { volumeTopology: { a: group } };
    const plan = planned(after, observed);
    expect([plan.jobs, plan.gone, plan.child('s-volume-b').template]).toEqual([['s-volume-b-0-drain'], [], undefined]);
    expect(planned(after, endDrain(observed, 'Complete', 0, ['s-volume-b', 0])).size('s-volume-b')).toBe(0);
    Object.assign(setIn(observed, 's-volume-b'), { status: {} }).spec.replicas = 0;
    expect(planned(after, observed).gone).toEqual(
      expect.arrayContaining(['Service s-volume-b-peer', 'Service s-volume-b-0', 'StatefulSet s-volume-b']),
    );
  });

  test('never deletes a DaemonSet, which cannot be drained by name', () => {
    const plan = planned(one, running({ volume: { kind: 'DaemonSet', hostPath: [{ path: '/a' }] } }));
    expect([plan.gone, plan.conflicts]).toEqual([[], [expect.stringContaining('DaemonSet s-volume')]]);
  });
});

describe('waiting for a quorum of masters', () => {
  const mastersOnly = (ready) => {
    const master = stored(rendered({ master: { replicas: 3 } })['StatefulSet s-master']);
    return observedOf([{ kind: StatefulSets, live: { ...master, status: { readyReplicas: ready } } }]);
  };

  test.each([
    [1, false, undefined],
    [2, false, 1],
    [0, true, 1],
  ])('with %i of 3 masters ready and concurrentStart %s gives %s volume server', (ready, concurrentStart, size) => {
    expect(planned({ master: { replicas: 3, concurrentStart } }, mastersOnly(ready)).size()).toBe(size);
  });

  test('does not keep what has started from being repaired', () => {
    const observed = running();
    setIn(observed, 's-master').status.readyReplicas = 0;
    observed.delete({ kind: Services, name: 's-volume-0' });
    expect(planned({}, observed).children.map(({ name }) => name)).toContain('s-volume-0');
  });
});

describe('a pod template', () => {
  const [child, changed] = [{}, { version: '5' }].map((changes) => rendered(changes)['StatefulSet s-volume']);
  const movedOn = { metadata: { ...owner.metadata, generation: 2 }, status: { observedGeneration: 1 } };
  const foreign = () => {
    const live = stored(changed);
    delete live.metadata.labels;
    return live;
  };

  test("that is someone else's is adopted as it is, unless the spec has moved on since", () => {
    expect(updateOf(child, foreign(), owner, true).changes.spec).toBeUndefined();
    expect(updateOf(child, foreign(), movedOn, true).writesTemplate).toBe(true);
  });

  test.each([
    [false, undefined, false],
    [false, 2, false],
    [true, 1, false],
    [false, 1, true],
  ])(
    'awaits generation 2 (%s) when %s was observed, and it has a template hash (%s)',
    (awaits, observedGeneration, hasHash) => {
      const seaweed = { metadata: { ...owner.metadata, generation: 2 }, status: { observedGeneration } };
      const observed = observedOf([{ kind: StatefulSets, live: hasHash ? stored(child) : foreign() }], { seaweed });
      expect(hasPendingChange(planned({}, observed), observed)).toBe(awaits);
    },
  );

  test('keeps the ConfigMap that it mounts, though the spec has no config, until it is replaced', () => {
    const observed = running({ master: { config: 'a = 1' } });
    expect(planned({}, observed).gone).toEqual([]);
    observed.set(StatefulSets, stored(rendered()['StatefulSet s-master']));
    expect(planned({}, observed).gone).toEqual(['ConfigMap s-master']);
  });

  test('keeps a change that had to wait for the quorum', () => {
    const live = foreign();
    const { changes, writesTemplate } = updateOf(child, live, movedOn, false);
    live.metadata.labels = changes.metadata.labels;
    expect([writesTemplate, updateOf(child, live, owner, true).writesTemplate]).toEqual([false, true]);
  });

  test('keeps the annotation of kubectl rollout restart', () => {
    const live = stored(child);
    const annotations = { 'kubectl.kubernetes.io/restartedAt': 'now' };
    live.spec.template.metadata.annotations = annotations;
    expect(updateOf(child, live, owner, true)).toBeUndefined();
    expect(updateOf(changed, live, owner, true).changes.spec.template.metadata.annotations).toEqual(annotations);
  });
});

describe('disks', () => {
  const filerWith = (persistence) => ({ filer: { replicas: 1, persistence } });

  test.each([
    ['a database', '[postgres]\nenabled = true', 1],
    ['its pod', undefined, 0],
  ])('are given to a filer with metadata in %s at once or after a save, never by taking it over', (_, config, made) => {
    const observed = running({ filer: { replicas: 1, config } });
    const after = { filer: { replicas: 1, config, persistence: { enabled: true } } };
    expect(planned(after, observed).replaced).toHaveLength(made);
    delete setIn(observed, 's-filer').metadata.labels;
    const { replaced, conflicts } = planned(after, observed);
    expect([replaced, conflicts]).toEqual([[], [expect.stringContaining('s-filer')]]);
  });

  test.each([
    ['StatefulSet', 'DaemonSet', '/a/', 1],
    ['DaemonSet', 'StatefulSet', '/a', 1],
    ['StatefulSet', 'DaemonSet', '/b', 0],
    ['DaemonSet', 'DaemonSet', '/a', 0],
  ])('of a %s in /a are never shared with a %s in %s', (before, after, path, problems) => {
    const observed = running({ volume: { kind: before, hostPath: [{ path: '/a' }] } });
    const { wanted } = planned({ volume: { kind: after, hostPath: [{ path }] } }, observed);
    expect(sharedDiskProblems(wanted, observed)).toEqual(
      Array(problems).fill(expect.stringMatching(/^spec.volume.kind: /)),
    );
  });

  test.each([
    ['storageClassName', { storageClassName: 'fast' }],
    ['selector', { storageSelector: { matchLabels: { a: 'b' } } }],
    ['labels', { storageLabels: { a: 'b' } }],
    ['annotations', { storageAnnotations: { a: 'b' } }],
  ])('cannot change their %s, which is reported', (field, volume) => {
    const problemsAfter = (observed) => claimResizingOf(planned({ volume }, observed).children, observed).problems;
    expect(problemsAfter(running())).toEqual([`the ${field} of the claims of s-volume cannot change`]);
    expect(problemsAfter(running({ volume }))).toEqual([]);
  });

  test.each([
    [{ volumeServerDiskCount: 2 }, {}, 's-volume'],
    [
      { volume: { hostPath: [{ path: '/a' }, { path: '/b' }] } },
      { volume: { hostPath: [{ path: '/a' }] } },
      's-volume',
    ],
    [{}, { master: { persistence: { enabled: true } } }, 's-master'],
    [filerWith({ enabled: true, existingClaim: 'names' }), filerWith({ enabled: true }), 's-filer'],
  ])('that would change from %j to %j leave the pods alone', (before, after, name) => {
    const plan = planned(after, running(before));
    expect([plan.child(name).template, plan.replaced, plan.conflicts]).toEqual([
      undefined,
      [],
      [expect.stringContaining(name)],
    ]);
  });

  test.each([
    ['2Gi', 'growing', 'Bound', '2Gi', undefined],
    ['1024Mi', 'growing', 'Bound', undefined, undefined],
    ['2Gi', 'rigid', 'Bound', undefined, 'rigid does not allow volume expansion'],
    ['2Gi', undefined, 'Bound', undefined, 'no storage class'],
    ['2Gi', 'growing', 'Pending', undefined, 'not bound'],
    ['1G', 'growing', 'Bound', undefined, 'cannot shrink from 1Gi to 1G'],
  ])('of 1Gi that are to have %s, in the class %s and %s', (storage, storageClassName, phase, to, why) => {
    const spec = { storageClassName, resources: { requests: { storage: '1Gi' } } };
    const claims = [{ metadata: { name: 'mount0-s-volume-0' }, spec, status: { phase } }];
    const storageClasses = [
      { metadata: { name: 'growing' }, allowVolumeExpansion: true },
      { metadata: { name: 'rigid' } },
    ];
    const observed = running({}, { claims, storageClasses });
    const { children } = planned({ volume: { requests: { storage } } }, observed);
    const { expansions, problems } = claimResizingOf(children, observed);
    expect([expansions[0]?.to, problems.at(-1)]).toEqual([to, why && expect.stringContaining(why)]);
  });
});

test.each([
  ['True', {}],
  ['False', { readyReplicas: 0 }],
  ['False', { updatedReplicas: 0 }],
  ['False', { observedGeneration: 0 }],
])('Ready is %s when a workload reports %j', (status, report) => {
  const spec = { volume: { replicas: 4 }, volumeTopology: { a: group, b: group } };
  const observed = running(spec);
  Object.assign(setIn(observed, 's-volume-b').status, report);
  const { condition, counts } = planned(spec, observed).ready;
  expect([condition.status, counts.volume.replicas]).toEqual([status, 2]);
});

test.each([
  ['spec.filer.configSecret', { filer: { replicas: 1, configSecret: { name: 'store' } } }],
  ['the pods of spec.volume', { volumeTopology: { a: group } }],
])('a field that has no effect here is named: %s', (field, changes) => {
  const observed = running();
  expect(ineffectiveFieldsOf(planned(changes, observed))).toEqual([expect.stringContaining(field)]);
});

test.each([
  ['True', { numberReady: 2, updatedNumberScheduled: 2 }],
  ['False', { numberReady: 1, updatedNumberScheduled: 2 }],
  ['False', { numberReady: 2, updatedNumberScheduled: 1 }],
])('Ready is %s when a DaemonSet that should have two pods reports %j', (status, report) => {
  const spec = { volume: { kind: 'DaemonSet', hostPath: [{ path: '/a' }] } };
  const observed = running(spec);
  const daemonSet = observed.get({ kind: DaemonSets, name: 's-volume' });
  daemonSet.status = { observedGeneration: 1, desiredNumberScheduled: 2, ...report };
  const { condition, counts } = planned(spec, observed).ready;
  expect([condition.status, counts.volume]).toEqual([status, { replicas: 2, readyReplicas: report.numberReady }]);
});
