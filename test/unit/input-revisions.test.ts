import { describe, expect, test } from 'vitest';
import { labelsIn, pinAsFound, pinAtFirst, REGISTRIES } from '../../src/domain/install/pinned-labels.js';
import { causeOf, historyOf } from '../../src/domain/rollout/history.js';
import { updatePlan } from '../../src/domain/rollout/incremental.js';
import { formerValuesIn, planRollouts } from '../../src/domain/rollout/plan.js';
import { undoTargetOf } from '../../src/domain/rollout/undo-target.js';
import { clusterConfig, revisionOf } from '../../src/resources/ocm/references.js';
import { BROKEN, CRASHING, HEALTHY, Planning } from '../support/planning.js';
import { STAGES, withStages } from '../support/stages.js';

const [UNDO, LOG, UNPINNED] = ['undo', 'input-log', 'unpinned-labels'].map((name) => `troupe.dev/${name}`);
const MIRRORS = 'open-cluster-management.io/image-registries';
const AUTO = { 'troupe.dev/rollback': 'auto' };
const CLOSED = { 'troupe.dev/window': '0 0 1 6 * 1h' };
const oneByOne = (settings) => ({ type: 'Progressive', progressive: { maxConcurrency: 1, ...settings } });

/** Its template reads the label `tag`, and each cluster may have values. */
class Labelled extends Planning {
  /** The labels that the template reads, by its hash. */
  keys = {};
  values = {};
  installWrites = 0;

  get input() {
    const own = (name) =>
      this.values[name] === undefined ? [] : [clusterConfig('clustervalues', name, this.values[name])];
    return {
      ...super.input,
      labelKeysOf: ({ resource, hash }) => (resource === 'addontemplates' ? (this.keys[hash] ?? ['tag']) : []),
      clusterConfigsOf: (_, { metadata }) => own(metadata.name),
    };
  }

  note(cluster, annotations) {
    const { metadata, ...install } = this.installs.get(cluster);
    this.installs.set(cluster, {
      ...install,
      metadata: { ...metadata, annotations: { ...metadata.annotations, ...annotations } },
    });
  }

  write(cluster, evidence, assignment = this.plan.assignments.get(cluster)) {
    const log = assignment?.log?.text;
    if (log && log !== this.installs.get(cluster).metadata.annotations?.[LOG]) {
      this.installWrites++;
      this.note(cluster, { [LOG]: log });
    }
    super.write(cluster, evidence, assignment);
  }

  set(labels, ...clusters) {
    for (const name of clusters) {
      const { metadata } = this.clusters.get(name);
      metadata.labels = Object.fromEntries(
        Object.entries({ ...metadata.labels, ...labels }).filter(([, value]) => value),
      );
    }
  }

  label(tag, ...clusters) {
    this.set({ tag }, ...clusters);
    this.step();
    return this.tags;
  }

  undo(to) {
    this.annotate({ [UNDO]: undoTargetOf(this.addon, { toRevision: to }).annotation ?? undefined });
    this.step();
    return this.tags;
  }

  restart() {
    this.plan = undefined;
  }

  given(read) {
    return [...this.installs.keys()]
      .sort()
      .map((name) => read(revisionOf(this.installs.get(name)) ?? {}) ?? '-')
      .join('');
  }

  pinned(key) {
    return this.given(({ labels = '' }) => labelsIn(labels).get(key));
  }

  get tags() {
    return this.pinned('tag');
  }

  get versions() {
    return this.given(({ template }) => template?.slice(1));
  }

  get history() {
    return historyOf(this.addon).map((entry) => [entry.revision, entry.outcome, causeOf(entry) ?? []].flat().join(' '));
  }
}

function running({ clusters = ['a', 'b', 'c'], prepare = () => undefined, ...options } = {}) {
  const fleet = new Labelled(clusters, {
    rolloutStrategy: oneByOne(),
    ...options,
    annotations: { ...options.annotations },
  });
  for (const name of fleet.clusters.keys()) {
    fleet.set({ tag: '1' }, name);
    fleet.note(name, { [UNPINNED]: '{"version":1,"labels":{}}' });
  }
  prepare(fleet);
  fleet.finish().step(3600);
  fleet.writes = 0;
  return fleet;
}

describe('a changed label', () => {
  test('goes to the mandatory group first, and waits for its health and its soak', () => {
    const rolloutStrategy = oneByOne({ mandatoryDecisionGroups: [{ groupName: 'canary' }], minSuccessTime: '1m' });
    const fleet = running({ clusters: { canary: ['c'], rest: ['a', 'b'] }, rolloutStrategy });
    expect(fleet.label('2', 'a', 'b', 'c')).toBe('112');
    fleet.report(HEALTHY, 'c');
    expect(fleet.tags).toBe('112');
    fleet.step(62);
    expect(fleet.tags).toBe('212');
    expect(fleet.finish().history).toEqual(['1 completed', '2 completed label tag=2 on a, b, c']);
  });

  test.each([
    ['a closed window', CLOSED, /^WindowClosed/],
    ['a pause', { 'troupe.dev/paused': 'true' }, /^Paused/],
  ])('waits for %s', (_, annotations, ready) => {
    const fleet = running();
    fleet.annotate(annotations);
    expect([fleet.label('2', 'a'), fleet.ready]).toEqual(['111', expect.stringMatching(ready)]);
  });

  test('that a new cluster lacked does not wait for the window', () => {
    const fleet = running();
    fleet.annotate(CLOSED);
    fleet.decide('app', { '': ['a', 'b', 'c', 'd'] });
    fleet.step();
    fleet.report(BROKEN, 'd');
    expect(fleet.label('2', 'a', 'd')).toBe('1112');
  });

  test('halts at maxFailures', () => {
    const fleet = running();
    fleet.label('2', 'a', 'b', 'c');
    fleet.report(BROKEN, 'a');
    expect([fleet.tags, fleet.history.at(-1)]).toEqual(['211', '2 halted label tag=2 on a, b, c']);
  });

  test.each([
    [
      'has failed',
      (fleet) => {
        fleet.decide('app', { '': ['a', 'b', 'c', 'd'] });
        fleet.step();
        fleet.report(BROKEN, 'd');
      },
    ],
    ['is offline', (fleet) => fleet.setOnline('c', false)],
  ])('is not blamed for another cluster that %s', (_, harm) => {
    const fleet = running({ annotations: AUTO });
    harm(fleet);
    expect(fleet.label('2', 'a')).toMatch(/^211/);
    fleet.report(HEALTHY, 'a');
    expect(fleet.history.at(-1)).toBe('2 completed label tag=2 on a');
  });

  test('is not good before a cluster has run it', () => {
    const fleet = running({ annotations: AUTO });
    fleet.setOnline('a', false);
    fleet.label('2', 'a');
    fleet.setOnline('a', true);
    fleet.step(3600);
    fleet.report(BROKEN, 'a');
    expect(fleet.tags).toBe('111');
  });

  test('that no render reads, and a cluster that joins or leaves, write nothing and end no undo', () => {
    const fleet = running();
    fleet.label('2', 'a');
    fleet.undo();
    [fleet.finish().writes, fleet.installWrites] = [0, 0];
    fleet.set({ other: 'x' }, 'a', 'b');
    fleet.decide('app', { '': ['a', 'b', 'd'] });
    fleet.set({ tag: '4' }, 'd');
    fleet.installs.delete('c');
    expect([fleet.finish().tags, fleet.writes, fleet.installWrites]).toEqual(['114', 0, 0]);
  });

  test("makes no revision of another Placement's clusters", () => {
    const fleet = running({ prepare: withStaging });
    fleet.label('2', 'a');
    fleet.finish().label('3', 's');
    expect([fleet.undo(), fleet.history.length]).toEqual(['2111', 3]);
  });

  test('that waits when its cluster goes to another Placement can be rolled back there', () => {
    const fleet = running({ prepare: withStaging, annotations: AUTO });
    fleet.annotate(CLOSED);
    fleet.label('2', 'a');
    fleet.decide('staging', { '': ['a', 's'] });
    fleet.step();
    fleet.annotate({ 'troupe.dev/window': undefined });
    fleet.step();
    expect(fleet.tags).toBe('2111');
    fleet.report(BROKEN, 'a');
    expect([fleet.tags, fleet.history.at(-1)]).toEqual(['1111', '2 rolled-back label tag=2 on a']);
  });

  test('takes a whole plan, and one that no render reads does not', () => {
    const fleet = running();
    const merges = (labels) => {
      fleet.set(labels, 'a');
      const installs = new Map([['a', fleet.installs.get('a')]]);
      return updatePlan(fleet.plan, planRollouts({ ...fleet.input, installs, only: ['a'] }), ['a']) !== undefined;
    };
    expect([merges({ other: 'x' }), merges({ tag: '2' })]).toEqual([true, false]);
  });
});

function withStaging(fleet) {
  fleet.addon.spec.installStrategy.placements.push({ name: 'staging', namespace: 'default' });
  fleet.decide('staging', { '': ['s'] });
  fleet.set({ tag: '1' }, 's');
}

describe('the registries annotation', () => {
  const annotate = (fleet, value) => {
    fleet.clusters.get('a').metadata.annotations[MIRRORS] = value;
    fleet.step();
    return fleet.pinned(REGISTRIES);
  };

  test('that an install begins with is no config of it, and its removal waits', () => {
    const fleet = running({
      prepare(each) {
        each.keys.v1 = [];
        each.clusters.get('a').metadata.annotations[MIRRORS] = 'm';
        each.note('a', { [UNPINNED]: pinAtFirst(each.clusters.get('a')) });
      },
    });
    fleet.annotate(CLOSED);
    annotate(fleet, undefined);
    expect([fleet.configsOn('a'), fleet.history.at(-1)]).toEqual([['v1'], '2 started image registries removed on a']);
    fleet.annotate({ 'troupe.dev/window': undefined });
    expect(fleet.finish().configsOn('a')).toEqual(['v1', '{"version":1,"labels":{}}']);
  });

  test('waits too, on an add-on that reads no label and has had no pin', () => {
    const fleet = running({ prepare: ({ keys }) => (keys.v1 = []) });
    expect(fleet.configsOn('a')).toEqual(['v1']);
    fleet.annotate(CLOSED);
    expect(annotate(fleet, 'm')).toBe('---');
    fleet.annotate({ 'troupe.dev/window': undefined });
    expect([fleet.finish().pinned(REGISTRIES), fleet.history.at(-1)]).toEqual([
      'm--',
      '2 completed image registries added on a',
    ]);
    fleet.undo();
    expect(fleet.configsOn('a')).toEqual(['v1']);
  });
});

describe('relabelling one cluster after another', () => {
  const clusters = Array.from({ length: 40 }, (_, i) => `c${String(i).padStart(2, '0')}`);
  const all = (tag) => tag.repeat(clusters.length);
  const large = (annotations) => running({ clusters, rolloutStrategy: { type: 'All' }, annotations });

  test('is one revision, which one undo takes back, and the records do not grow with it', () => {
    const fleet = large();
    for (const cluster of clusters) {
      fleet.label('2', cluster);
      fleet.report(HEALTHY, cluster);
      fleet.step(2);
    }
    expect(fleet.history).toEqual(['1 completed', '2 completed label tag=2 on c00, c01, c02, c03, c04 and 35 more']);
    expect(JSON.stringify(fleet.addon.metadata.annotations)).not.toContain('c39');
    expect(fleet.undo()).toBe(all('1'));
  });

  test('with other values each keeps the revision before it in the history', () => {
    const fleet = large();
    for (const [i, cluster] of clusters.entries()) {
      fleet.label(`x${i}`, cluster);
      fleet.report(HEALTHY, cluster);
    }
    expect(fleet.undo(1)).toBe(all('1'));
  });

  test('is rolled back as a whole if a later cluster fails, and then tried on no other', () => {
    const fleet = large(AUTO);
    fleet.label('2', 'c00');
    fleet.report(HEALTHY, 'c00');
    fleet.label('2', 'c01');
    fleet.report(BROKEN, 'c01');
    for (const cluster of clusters.slice(2)) expect(fleet.label('2', cluster)).toBe(all('1'));
    expect(fleet.history).toHaveLength(2);
  });

  test.each([
    ['on the same cluster', '3', 'a', 0],
    ['to another value', '3', 'b', 0],
    ['minutes later', '2', 'b', 120],
  ])('makes another revision %s', (_, tag, cluster, seconds) => {
    const fleet = running();
    fleet.label('2', 'a');
    fleet.report(HEALTHY, 'a');
    fleet.step(seconds);
    fleet.label(tag, cluster);
    expect([fleet.history.length, fleet.undo()]).toEqual([3, '211']);
  });

  test('does not join a revision that has been undone', () => {
    const fleet = running();
    fleet.label('2', 'a');
    fleet.undo();
    fleet.report(HEALTHY, 'a');
    expect([fleet.label('2', 'b'), fleet.history.length]).toEqual(['121', 3]);
  });
});

describe.each([
  ['an undo', {}, (fleet) => fleet.undo(), 'Undone'],
  ['a rollback', AUTO, (fleet) => fleet.report(BROKEN, 'a'), 'RolledBack'],
])('%s', (_, annotations, takeBack, reason) => {
  function after(change, options) {
    const fleet = running({ annotations, ...options });
    change(fleet);
    takeBack(fleet);
    return fleet.finish();
  }
  const relabel = (fleet) => fleet.label('2', 'a', 'b', 'c');

  test('returns to the former labels at once, through a closed window and a restart', () => {
    const fleet = running({ annotations });
    relabel(fleet);
    fleet.annotate(CLOSED);
    takeBack(fleet);
    expect(fleet.tags).toBe('111');
    fleet.restart();
    expect([fleet.finish().tags, fleet.ready]).toEqual(['111', expect.stringMatching(`^${reason}`)]);
  });

  test('returns to values that were deleted, which are kept for that', () => {
    const fleet = running({ annotations, prepare: (each) => (each.values = { a: 'x', b: 'y' }) });
    fleet.values = {};
    fleet.step();
    const given = () => fleet.given(({ values }) => values);
    expect([given(), fleet.history.at(-1)]).toEqual(['-y-', '2 started values removed on a, b']);
    expect(formerValuesIn(fleet.plan, fleet.installs)).toContain('x');
    takeBack(fleet);
    expect(given()).toBe('xy-');
  });

  test('holds for the other clusters when one is relabelled, also if that is taken back in turn', () => {
    const fleet = after(relabel);
    expect(fleet.label('3', 'b')).toBe('131');
    expect(fleet.finish().ready).toMatch(new RegExp(`^${reason}: The labels or values of a, c stay`));
    expect(fleet.label('4', 'a')).toBe('431');
    takeBack(fleet);
    expect(fleet.finish().tags).toBe('131');
    fleet.label('5', 'c');
    expect(fleet.finish().tags).toBe('135');
  });

  test('is over once every label is as it was', () => {
    const fleet = after(relabel);
    for (const cluster of ['a', 'b', 'c']) expect(fleet.label('1', cluster)).toBe('111');
    expect(fleet.finish().ready).toMatch(/^Completed/);
    expect(fleet.history).toHaveLength(3);
  });

  test('ends with other configs, and the labels then take their turn', () => {
    const fleet = after(relabel);
    fleet.label('3', 'b');
    fleet.finish().publish('v2');
    expect([fleet.tags, fleet.finish().tags, fleet.ready]).toEqual(['231', '232', expect.stringMatching(/^Completed/)]);
  });

  test("of the add-on's configs holds when a label changes, which is paced on the former configs", () => {
    const fleet = after((each) => each.publish('v2'));
    expect([fleet.label('2', 'b', 'c'), fleet.versions]).toEqual(['121', '111']);
    expect([fleet.finish().tags, fleet.versions]).toEqual(['122', '111']);
    expect(fleet.ready).toMatch(`${reason}: The configs that the spec asks for stay`);
    expect(fleet.status().installProgressions[0].configReferences).toEqual([
      expect.not.objectContaining({ lastKnownGoodConfig: expect.objectContaining({ specHash: 'v2' }) }),
    ]);
    expect(fleet.publish('v3')).toBe('311');
  });

  test('to configs that read another label goes back with that label as it was', () => {
    const fleet = running({ annotations });
    fleet.keys.v2 = ['other'];
    fleet.set({ other: 'x' }, 'a', 'b', 'c');
    fleet.publish('v2');
    fleet.label(undefined, 'a');
    fleet.annotate(CLOSED);
    takeBack(fleet);
    expect([fleet.finish().versions, fleet.tags]).toEqual(['111', '111']);
  });
});

test('an undo that is taken back rolls out what it held, also after further changes', () => {
  const fleet = running();
  fleet.label('2', 'a', 'b');
  fleet.undo();
  fleet.finish().label('3', 'c');
  fleet.finish().annotate({ [UNDO]: undefined });
  fleet.step();
  expect([fleet.tags, fleet.finish().tags]).toEqual(['213', '223']);
  expect(fleet.history.at(-1)).toBe('4 completed label tag=2 on a, b');
});

test('a late crash loop takes a label back', () => {
  const fleet = running({ annotations: AUTO });
  fleet.label('2', 'a');
  fleet.report(HEALTHY, 'a');
  fleet.step(120);
  fleet.report(CRASHING, 'a');
  expect([fleet.tags, fleet.history.at(-1)]).toEqual(['111', '2 rolled-back label tag=2 on a']);
});

test.each([
  [5, ['2 completed label tag=2 on a, b']],
  [600, ['2 started label tag=2 on a, b', '3 completed label tag=2 on a']],
])("an outage of %i s between the add-on's write and an install's loses no change", (seconds, revisions) => {
  const fleet = running();
  fleet.set({ tag: '2' }, 'a', 'b');
  fleet.think();
  fleet.write('b');
  fleet.restart();
  fleet.step(seconds);
  expect([fleet.finish().tags, fleet.history.slice(1)]).toEqual(['221', revisions]);
  expect(fleet.undo()).toBe('111');
});

test('a log keeps no more than the history can return to', () => {
  const fleet = running();
  for (let tag = 2; tag < 40; tag++) {
    fleet.label(`${tag}`, 'a');
    fleet.finish();
  }
  expect(JSON.parse(fleet.installs.get('a').metadata.annotations[LOG]).entries.length).toBeLessThanOrEqual(11);
  expect(fleet.undo(30)).toBe('3011');
});

test('an add-on that has lost its records does not go back to labels from before that', () => {
  const fleet = running({ annotations: AUTO });
  fleet.label('2', 'a');
  fleet.finish().addon.metadata.annotations = { ...AUTO };
  fleet.finish().publish('v2');
  fleet.report(BROKEN, 'a');
  expect([fleet.versions, fleet.tags]).toEqual(['111', '211']);
});

test('values that change on an install from before labels were pinned can be undone', () => {
  const fleet = new Labelled(['a']);
  [fleet.keys.v1, fleet.values.a] = [[], 'x'];
  expect(fleet.finish().installWrites).toBe(0);
  fleet.values.a = 'y';
  fleet.finish().undo();
  expect(fleet.given(({ values }) => values)).toBe('x');
});

test('an install from before labels were pinned keeps its configs, and its next change waits', () => {
  const fleet = new Labelled(['a', 'b'], { rolloutStrategy: oneByOne() });
  fleet.keys.v1 = [];
  fleet.set({ tag: '1' }, 'a', 'b');
  fleet.finish().writes = 0;
  delete fleet.keys.v1;
  fleet.step();
  for (const name of fleet.installs.keys()) {
    expect(fleet.plan.assignments.get(name).readsLabels).toBe(true);
    fleet.note(name, { [UNPINNED]: pinAsFound(fleet.clusters.get(name), true).pin });
  }
  expect([fleet.finish().configsOn('a'), fleet.writes, fleet.installWrites]).toEqual([['v1'], 0, 0]);
  expect(fleet.label('2', 'a', 'b')).toBe('2-');
  fleet.undo();
  expect(['a', 'b'].map((name) => fleet.configsOn(name))).toEqual([['v1'], ['v1']]);
});

test.for([
  { readsLabels: true, tag: '1', mustBeNoted: true },
  { readsLabels: undefined, tag: '1', mustBeNoted: true },
  { readsLabels: false, tag: '2', mustBeNoted: false },
])(
  'an install from before labels were pinned keeps those that it was found with, unless it reads none ($readsLabels)',
  ({ readsLabels, ...expected }) => {
    const cluster = (tag) => ({ metadata: { name: 'a', labels: { tag } } });
    const found = pinAsFound(cluster('1'), undefined);
    expect(found.mustBeNoted).toBe(false);
    const { pin, mustBeNoted } = pinAsFound(cluster('2'), readsLabels, found.pin);
    expect({ tag: labelsIn(pin).get('tag'), mustBeNoted }).toEqual(expected);
  },
);

describe('with stages', () => {
  const Staged = withStages(Labelled);
  function staged(clusters = { dev: ['a'], prod: ['b', 'c'] }) {
    const fleet = new Staged(clusters);
    for (const name of fleet.clusters.keys()) {
      fleet.set({ tag: '1' }, name);
      fleet.note(name, { [UNPINNED]: '{"version":1,"labels":{}}' });
    }
    fleet.finish().annotate({ [STAGES]: 'dev, prod:approve' });
    fleet.step(3600);
    return fleet;
  }

  test('a label or a value waits for the earlier stages and for an approval', () => {
    const fleet = staged();
    fleet.values.c = 'large';
    expect([fleet.label('2', 'a', 'b'), fleet.finish().tags]).toEqual(['211', '211']);
    expect(fleet.given(({ values }) => values?.[0])).toBe('---');
    fleet.approve('prod');
    expect([fleet.tags, fleet.given(({ values }) => values?.[0])]).toEqual(['221', '--l']);
  });

  test('a change to a cluster is not covered by the approval of an earlier one', () => {
    const fleet = staged();
    fleet.label('2', 'b');
    const { id } = fleet.stage('prod').wait;
    fleet.label('2', 'c');
    fleet.annotate({ 'troupe.dev/approve-stage': `prod=${id}` });
    expect(fleet.finish().tags).toBe('111');
    fleet.approve('prod');
    expect(fleet.tags).toBe('122');
  });

  test('a label that is set back needs no approval, and neither does one of another stage', () => {
    const fleet = staged();
    fleet.label('2', 'b');
    fleet.label('1', 'b');
    fleet.label('2', 'a');
    expect([fleet.finish().tags, fleet.ready]).toEqual(['211', 'Completed: Up to date on 3 clusters']);
  });

  test('a label that was rolled back in one stage is not let into the next by a change to another cluster', () => {
    const fleet = staged({ dev: ['a', 'b'], prod: ['c'] });
    fleet.annotate({ ...AUTO, [STAGES]: 'dev, prod' });
    fleet.label('2', 'a', 'c');
    fleet.report(BROKEN, 'a');
    fleet.finish().label('3', 'b');
    expect(fleet.finish().tags).toBe('131');
  });

  test('a stage whose labels have changed since still halts a later one when their configs fail', () => {
    const fleet = staged();
    fleet.entry('prod').rolloutStrategy = oneByOne();
    fleet.publish('v2');
    fleet.finish().approve('prod');
    fleet.label('2', 'a');
    fleet.heal('a');
    fleet.report(CRASHING, 'a');
    expect(fleet.heal('b')).toBe('221');
  });

  test('a waiting stage keeps its labels, however often they change meanwhile', () => {
    const fleet = staged();
    fleet.publish('v2');
    for (let tag = 2; tag < 30; tag++) fleet.label(String(tag), 'b');
    fleet.restart();
    expect([fleet.finish().versions, fleet.tags]).toEqual(['211', '111']);
  });

  test('an undo of one Placement that a label carries on leaves the other, and can be taken back', () => {
    const fleet = staged();
    fleet.publish('v2');
    fleet.finish().approve('prod');
    fleet.finish().ask({ placement: 'dev' });
    fleet.label('2', 'a');
    expect([fleet.finish().versions, fleet.tags]).toEqual(['122', '211']);
    fleet.ask({ placement: 'dev', toRevision: 3 });
    expect([fleet.finish().versions, fleet.tags]).toEqual(['222', '211']);
  });
});
