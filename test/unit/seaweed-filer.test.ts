import { describe, expect, test } from 'vitest';
import { ConfigMaps, Deployments, Jobs, Services, StatefulSets } from '../../src/seaweed/kinds.js';
import { updateOf } from '../../src/seaweed/plan/changes.js';
import { filerDurableCondition } from '../../src/seaweed/plan/conditions.js';
import { operatorIn, runsOperator } from '../../src/seaweed/plan/operator.js';
import { filerHasPendingChange } from '../../src/seaweed/plan/plan.js';
import { lifetimeOf } from '../../src/seaweed/spec/durability.js';
import { NOW, observedOf, owner, planned, running, setIn, stored } from '../support/seaweed-plan.js';
import { containerOf, scriptOf } from '../support/seaweed.js';

const FILERS = 's-filer';
const TEMPLATE_HASH = 'troupe.dev/template';
const leveldb = (dir) => `[leveldb2]\nenabled = true\ndir = "${dir}"`;
const POSTGRES = '[postgres]\nenabled = true';
const specOf = (filer, more) => ({ filer: { replicas: 2, config: leveldb('/data/db'), ...filer }, ...more });
const [BEFORE, AFTER] = [specOf({}, { s3: {} }), specOf({ maxMB: 8 }, { s3: {} })];

const claimAt = (step, metadata) => ({
  metadata: {
    name: 's-filer-save',
    labels: { 'app.kubernetes.io/component': 'filer-save' },
    annotations: { 'troupe.dev/migration': JSON.stringify({ version: 1, id: 'one', step }) },
    ...metadata,
  },
  spec: {},
});

function addPods(observed, states) {
  const { spec } = setIn(observed, FILERS).spec.template;
  for (const [i, state] of states.entries()) {
    const status = { phase: 'Running', containerStatuses: [{ name: 'filer', state }] };
    observed.related.filerPods.push({ metadata: { name: `${FILERS}-${i}` }, spec, status });
  }
  const readyReplicas = states.filter(({ waiting }) => !waiting).length;
  Object.assign(setIn(observed, FILERS).status, { replicas: states.length, readyReplicas });
  return observed;
}

const ended = (type, agoMs = 0) => ({
  conditions: [{ type, status: 'True', lastTransitionTime: new Date(NOW - agoMs).toISOString() }],
});

function addJob(observed, spec, status) {
  observed.set(Jobs, { ...stored(planned(spec, observed).migration.progress.job), status });
  return observed;
}

/** Applies a plan, after which every pod is ready. */
function applyPlan(spec, observed) {
  for (const child of planned(spec, observed).children) observed.set(child.kind, stored(child));
  return observed;
}

/** Whether the plan stops no filer, and changes nothing that one would start from. */
function leavesFilers(plan, observed) {
  const writes = [StatefulSets, ConfigMaps].map((kind) => {
    const [child, live] = [plan.child(FILERS, kind), observed.get({ kind, name: FILERS })];
    const { spec, data } = (child && live && updateOf(child, live, observed.owner, true)?.changes) ?? {};
    return data ?? spec?.template ?? spec?.replicas;
  });
  const isRemoved = plan.replaced.length > 0 || plan.gone.some((id) => id.includes(FILERS) && !id.startsWith('Job'));
  return !isRemoved && writes.every((write) => write === undefined);
}

describe('a new filer', () => {
  const made = (filer, more, storageClasses = []) =>
    planned(specOf(filer, { master: { concurrentStart: true }, ...more }), observedOf([], { storageClasses }));

  test.each([
    [{ config: undefined }, '/data'],
    [{}, '/data'],
    [{ persistence: { resources: { requests: { storage: '9Gi' } } } }, '/data'],
    [{ config: leveldb('/var/lib/names') }, '/var/lib/names'],
    [{ config: '[sqlite]\nenabled = true\ndbFile = "/db/names.db"' }, '/db'],
    [{ config: undefined, configSecret: { name: 'c', key: 'k' } }, '/data'],
    [{ config: POSTGRES }, undefined],
    [{ persistence: { enabled: false } }, undefined],
    [{ volumes: [{ name: 'v', nfs: {} }], volumeMounts: [{ name: 'v', mountPath: '/data' }] }, undefined],
  ])('with %j gets a claim at %s', (filer, mountPath) => {
    const plan = made(filer);
    const set = plan.child(FILERS);
    const mount = containerOf(set).volumeMounts.find(({ name }) => name === FILERS);
    expect([set.claims.length, mount?.mountPath]).toEqual([mountPath ? 1 : 0, mountPath]);
    expect(filerDurableCondition(plan)[0].status === 'False').toBe(filer.persistence?.enabled === false);
  });

  const DEFAULT = { name: 'other', annotations: { 'storageclass.kubernetes.io/is-default-class': 'true' } };
  test.each([
    ['disks', 'example.com/disks', []],
    [undefined, 'example.com/disks', [{ metadata: DEFAULT }]],
    [undefined, 'kubernetes.io/no-provisioner', []],
  ])("asks for the class %s when the volume servers' has the provisioner %s, beside %j", (name, provisioner, more) => {
    const plan = made({}, { volume: { storageClassName: 'disks' } }, [
      { metadata: { name: 'disks' }, provisioner },
      ...more,
    ]);
    expect(plan.child(FILERS).claims[0].spec.storageClassName).toBe(name);
  });

  test('keeps its claim, and so restarts without a save, whatever becomes of its store', () => {
    const observed = applyPlan(specOf({}, { master: { concurrentStart: true } }), observedOf([]));
    expect(leavesFilers(planned(specOf(), observed), observed)).toBe(true);
    for (const filer of [{ maxMB: 8 }, { config: POSTGRES }, { config: leveldb('/elsewhere') }]) {
      const plan = planned(specOf(filer), observed);
      expect([plan.migration.is, plan.conflicts, plan.child(FILERS).claims.length]).toEqual(['none', [], 1]);
      expect(filerDurableCondition(plan)[0].status).toBe('True');
    }
  });
});

test('a database in a filer.toml that weed skips for its byte order mark makes no filer durable', () => {
  expect([POSTGRES, `\uFEFF${POSTGRES}`].map((config) => lifetimeOf({ config }))).toEqual(['durable', 'container']);
});

describe('a filer that is not durable', () => {
  const saving = () => running(BEFORE, { claims: [claimAt('saving')] });
  const stepAfter = (spec, observed) => planned(spec, observed).migration.next?.step;

  test.each([
    ['by Troupe', () => {}],
    [
      'by a replica that died before it had completed the template hash',
      ({ metadata: { labels } }) => (labels[TEMPLATE_HASH] = labels[TEMPLATE_HASH].replace(/\.\w+$/, '')),
    ],
    ['by the SeaweedFS operator', (set) => delete set.metadata.labels],
  ])('and was made %s stays as it is while its spec does', (_, prepare) => {
    const observed = running(BEFORE);
    prepare(setIn(observed, FILERS));
    const plan = planned(BEFORE, observed);
    expect([leavesFilers(plan, observed), plan.migration, plan.conflicts]).toEqual([true, { is: 'none' }, []]);
    expect(filerDurableCondition(plan)[0].status).toBe('False');
  });

  test.each([[{ replicas: 3 }], [{ service: { type: 'NodePort' } }]])('needs no save for %j', (filer) => {
    const plan = planned(specOf(filer), running(specOf()));
    expect([plan.migration, plan.child(FILERS).claims]).toEqual([{ is: 'none' }, []]);
  });

  test.each([
    ['a new image', specOf({}, { version: '5' })],
    ['a new pod template', specOf({ nodeSelector: { a: 'b' } })],
    ['other masters', specOf({}, { master: { replicas: 3, concurrentStart: true } })],
    ['a claim', specOf({ persistence: { enabled: true } })],
    ['an existing claim', specOf({ persistence: { enabled: true, existingClaim: 'names' } })],
    ['a database', specOf({ config: POSTGRES })],
    ['another directory', specOf({ config: leveldb('/data/other') })],
    ['any other change to its config', specOf({ config: `${leveldb('/data/db')}\n# a comment` })],
    ['no configuration', specOf({ config: undefined })],
    ['fewer replicas', specOf({ replicas: 1 })],
    ['its removal', {}],
    ['the repair of an edit', specOf(), (set) => (set.spec.template.spec.hostname = 'edited')],
  ])('stays, until it is saved, through %s', (_, spec, edit) => {
    for (const claims of [[], [claimAt('done')], [claimAt('saving')]]) {
      const observed = running(specOf(), { claims });
      edit?.(setIn(observed, FILERS));
      const plan = planned(spec, observed);
      expect([leavesFilers(plan, observed), plan.migration.is, plan.ready.condition.status]).toEqual([
        true,
        'saving',
        'False',
      ]);
    }
  });

  test('is not called durable for the claim that it has yet to get', () => {
    expect(filerDurableCondition(planned(AFTER, saving()))[0].status).toBe('False');
  });

  test('is taken to be one when its store is unknown and it has no claim', () => {
    const secret = { config: undefined, configSecret: { name: 'c', key: 'k' } };
    expect(stepAfter(specOf({ ...secret, maxMB: 8 }), running(specOf(secret)))).toBe('saving');
  });

  test('that has yet to be adopted does not lose a change that waits for the save', () => {
    const seaweed = { metadata: { ...owner.metadata, generation: 2 }, status: { observedGeneration: 1 } };
    const observed = running(BEFORE, { seaweed });
    delete setIn(observed, FILERS).metadata.labels;
    const plan = planned(AFTER, observed);
    expect([leavesFilers(plan, observed), filerHasPendingChange(plan, observed)]).toEqual([true, true]);
  });

  test('whose StatefulSet was deleted without its pods gets no new one until they are saved', () => {
    const observed = addPods(saving(), [{}, {}]);
    observed.delete({ kind: StatefulSets, name: FILERS });
    expect(planned(BEFORE, observed).child(FILERS)).toBeUndefined();
    addJob(observed, BEFORE, { ready: 1 }).related.claims[0] = claimAt('stopping');
    expect(planned(BEFORE, observed).size(FILERS)).toBe(0);
  });

  test('is replaced at once if no pod of it runs, and is otherwise saved from those that do', () => {
    const crashed = { waiting: {} };
    expect(planned(AFTER, addPods(running(BEFORE), [crashed, crashed])).replaced).toHaveLength(1);
    const script = scriptOf(planned(AFTER, addPods(saving(), [crashed, {}])).migration.progress.job);
    expect([script.includes('s-filer-0'), script.includes('s-filer-1')]).toEqual([false, true]);

    const onEmptyDir = { volumes: [{ name: 'v', emptyDir: {} }], volumeMounts: [{ name: 'v', mountPath: '/data' }] };
    const observed = addPods(running(specOf(onEmptyDir)), [crashed, crashed]);
    expect(stepAfter(specOf({ ...onEmptyDir, maxMB: 8 }), observed)).toBe('saving');
  });

  test.each([
    ['is copying', {}, undefined],
    ['has failed', ended('Failed'), undefined],
    ['has failed, and still counts as ready', { ...ended('Failed'), ready: 1 }, undefined],
    ['ended so long ago that files have been written since', ended('Complete', 121_000), undefined],
    ['follows its changes', { ready: 1 }, 'stopping'],
    ['has just seen it stop', ended('Complete'), 'stopping'],
  ])('whose Job %s is told to stop (%j: %s) only once that is on record', (_, status, step) => {
    const observed = addJob(saving(), AFTER, status);
    expect([stepAfter(AFTER, observed), leavesFilers(planned(AFTER, observed), observed)]).toEqual([step, true]);
  });

  test('is left running when the change is undone during the save', () => {
    const observed = addJob(saving(), AFTER, { ready: 1 });
    const plan = planned(BEFORE, observed);
    expect([plan.migration.next.step, plan.jobs, leavesFilers(plan, observed)]).toEqual(['done', [], true]);
  });

  test('is saved again if its Job died before it was told to stop', () => {
    const observed = addJob(saving(), AFTER, ended('Failed'));
    observed.related.claims[0] = claimAt('stopping');
    expect([stepAfter(AFTER, observed), leavesFilers(planned(AFTER, observed), observed)]).toEqual(['saving', true]);
  });

  test('stops with the followed pod last, keeps its claims and its Job, and is replaced only when all have ended', () => {
    const spec = { ...AFTER, enablePVReclaim: true };
    const observed = addJob(addPods(saving(), [{}, {}]), spec, { ready: 1 });
    observed.related.claims[0] = claimAt('stopping');
    for (const replicas of [1, 0, 0]) {
      const plan = planned(spec, observed);
      const { fields, template } = plan.child(FILERS);
      expect([fields.replicas, fields.persistentVolumeClaimRetentionPolicy.whenScaled]).toEqual([replicas, 'Retain']);
      expect([template, plan.gone, plan.migration.next]).toEqual([undefined, [], undefined]);
      setIn(observed, FILERS).spec.replicas = replicas;
      observed.related.filerPods.pop();
    }
    observed.all(Jobs, 'filer-save')[0].status = ended('Complete');
    expect(stepAfter(spec, observed)).toBe('loading');
  });
});

describe('a save', () => {
  const loading = (spec = AFTER) => applyPlan(spec, running(BEFORE, { claims: [claimAt('loading')] }));
  const hasClients = (plan) =>
    plan.child('s-s3', Deployments).fields.replicas > 0 ||
    !plan.child(FILERS, Services).fields.selector['troupe.dev/suspended'];

  test('is loaded into filers that have a claim, once they are ready', () => {
    const plan = planned(AFTER, running(BEFORE, { claims: [claimAt('loading')] }));
    expect([plan.replaced.length, plan.child(FILERS).claims.length, plan.jobs]).toEqual([1, 1, []]);
    const observed = loading();
    expect(planned(AFTER, observed).jobs).toEqual([expect.stringMatching(/^s-filer-load-/)]);
    setIn(observed, FILERS).status.readyReplicas = 1;
    expect(planned(AFTER, observed).jobs).toEqual([]);
  });

  test.each([
    [{}, undefined],
    [ended('Failed'), undefined],
    [ended('Failed', 31_000), undefined],
    [ended('Complete'), 'done'],
  ])('keeps clients away while its load has the status %j', (status, step) => {
    const plan = planned(AFTER, addJob(loading(), AFTER, status));
    expect([hasClients(plan), plan.migration.next?.step, plan.ready.condition.status]).toEqual([false, step, 'False']);
  });

  test('is loaded again into filers that are restarted meanwhile', () => {
    const observed = addJob(loading(), AFTER, ended('Complete'));
    const plan = planned(specOf({ maxMB: 9 }, { s3: {} }), observed);
    expect([plan.migration.next, plan.gone]).toEqual([undefined, [expect.stringMatching(/^Job s-filer-load-/)]]);
  });

  test('is kept while the spec has no filer', () => {
    const plan = planned({}, running(specOf(), { claims: [claimAt('loading')] }));
    expect([plan.migration, plan.gone]).toEqual([{ is: 'kept' }, expect.arrayContaining(['StatefulSet s-filer'])]);
  });

  test.each([
    ['loading', {}, 'loading'],
    ['stopping', {}, 'stopping'],
    ['done', {}, 'none'],
    ['loading', { deletionTimestamp: 'now' }, 'none'],
  ])('that is %s, on a claim with %j, leaves a Seaweed that is made again at: %s', (step, metadata, state) => {
    expect(planned(AFTER, observedOf([], { claims: [claimAt(step, metadata)] })).migration.is).toBe(state);
  });

  test("is never written to someone else's claim", () => {
    const { migration } = planned(
      AFTER,
      running(BEFORE, { claims: [{ metadata: { name: 's-filer-save' }, spec: {} }] }),
    );
    expect(migration).toEqual({ is: 'saving', progress: { is: 'waiting', why: expect.stringContaining('else') } });
  });
});

describe('the SeaweedFS operator', () => {
  test.each([
    [true, 'a', 14_000],
    [false, 'a', 16_000],
    [false, '', 0],
  ])('is running (%s) when %j renewed its Lease %i ms ago', (isRunning, holderIdentity, agoMs) => {
    const spec = { holderIdentity, leaseDurationSeconds: 15, renewTime: new Date(NOW - agoMs).toISOString() };
    expect(Boolean(operatorIn([{ metadata: { name: 'l', namespace: 'ns' }, spec }], [], NOW))).toBe(isRunning);
  });

  test.each([
    [true, 'chrislusf/seaweedfs-operator:1.0.36', 1, 0],
    [true, 'mirror:5000/seaweedfs-operator@sha256:0', 0, 1],
    [false, 'chrislusf/seaweedfs-operator', 0, 0],
    [false, 'seaweedfs-operator/docs', 1, 1],
    [false, 'chrislusf/seaweedfs:4.18', 1, 1],
  ])('is running (%s) when a Deployment of %s wants %i pods and has %i', (isRunning, image, replicas, pods) => {
    const spec = { replicas, template: { spec: { containers: [{ name: 'manager', image }] } } };
    expect(runsOperator({ spec, status: { replicas: pods } })).toBe(isRunning);
  });
});
