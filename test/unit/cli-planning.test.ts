import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { bar } from '../../src/cli/commands/progress.js';
import { effectLines, nextSteps } from '../../src/cli/commands/views.js';
import { addonReportOf } from '../../src/operations/addon-report.js';
import { Contents } from '../../src/operations/contents.js';
import { explain } from '../../src/operations/explanation.js';
import { objectChanges } from '../../src/operations/field-changes.js';
import { heldRemovalOf } from '../../src/domain/removal/held.js';
import { unscheduledIn } from '../../src/operations/planning.js';
import { preview } from '../../src/operations/preview.js';
import { configRights, essentialRights } from '../../src/operations/rights.js';
import { chartAddon, chartObject } from '../support/charts.js';
import { after, app, applied, cluster, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';
import { BROKEN } from '../support/planning.js';

const NO_REVISIONS = { get: async () => undefined };
const CONFIG = { group: o.ADDON, resource: 'addondeploymentconfigs', namespace: 'default' };
const TEMPLATE = { group: o.ADDON, resource: 'addontemplates' };

const diff = (view, ...objects) =>
  preview(view, applied(view, objects), NO_REVISIONS, new Contents(NO_REVISIONS, { namespace: 'troupe-system' }));
const gist = async (...args) =>
  (await diff(...args)).effects.map(({ cluster, is, held, wait, note }) =>
    [cluster, is, held, wait, note].filter(Boolean).join(' '),
  );

function using(template, options) {
  const addon = o.addon('app', options);
  addon.spec.defaultConfigs[0].name = template;
  return addon;
}

describe('diff', () => {
  test('finds nothing in what is applied already, or in a new name for the same content', async () => {
    expect(await gist(hubWith(), app('1'), o.addon('app'), cluster('a', 'prod'))).toEqual([]);
    expect(await gist(hubWith(), using('next'), o.template('next', [o.marker('app', '1')]))).toEqual([]);
  });

  test('shows a change once for the clusters that share it', async () => {
    expect(effectLines((await diff(hubWith(), app('2'))).effects, 'table')).toEqual([
      '',
      '2 clusters would change app: a, b',
      '  ~ ConfigMap default/app-a',
      '      data.version: "1" → "2"',
    ]);
  });

  test('follows a Placement, a label on a Secret and a new Secret to the clusters that gain and lose', async () => {
    expect(await gist(hubWith(), o.placement('app', o.selecting({ env: 'test' })))).toEqual([
      'a lose the removal would be held for approval',
      'b lose the removal would be held for approval',
      'c gain',
    ]);
    expect(await gist(hubWith(), cluster('b', 'test'), cluster('d', 'prod'))).toEqual(['b lose', 'd gain']);
  });

  test('says that a large removal would be held, and that a paused add-on would wait', async () => {
    const large = hubWith(...Array.from({ length: 10 }, (_, i) => cluster(`more-${i}`, 'prod')));
    expect(await gist(large, o.placement('app', o.selecting({ env: 'typo' })))).toContain(
      'a lose the removal would be held for approval',
    );
    const paused = o.addon('app', { annotations: { 'troupe.dev/paused': 'true' } });
    expect(await gist(after(hubWith(), [paused]), app('2'))).toContain('a change the add-on is paused');
  });

  test('shows what the end of a pause lets through', async () => {
    const [paused, resumed] = ['true', 'false'].map((value) => ({ annotations: { 'troupe.dev/paused': value } }));
    expect(await gist(after(hubWith(), [using('app', paused)]), using('app', resumed))).toEqual([]);
    const waiting = after(hubWith(), [o.template('next', [o.marker('app', '2')]), using('next', paused)]);
    expect(await gist(waiting, using('next', resumed))).toEqual(['a change', 'b change']);
    expect(await gist(waiting, using('next', paused))).toEqual([]);
  });

  test('says what a fix would prune on a cluster whose configs cannot be rendered', async () => {
    const broken = o.template('broken', [o.marker('app', '{{UNDEFINED}}')]);
    const failed = after(hubWith(), [broken, using('broken')], BROKEN);
    const [{ objects, note }] = (await diff(failed, o.template('fix', [o.marker('other', '1')]), using('fix'))).effects;
    expect(objects.map(({ is, object }) => `${is} ${object}`)).toEqual([
      'created ConfigMap default/other-a',
      'deleted ConfigMap default/app-a',
    ]);
    expect(note).toContain('compared with revision 1');
  });

  test("fills in the CRD's defaults, as the hub would", async () => {
    const { effects } = await diff(
      hubWith(),
      o.deploymentConfig('default/c', {}),
      o.addon('app', { configs: [{ ...CONFIG, name: 'c' }] }),
    );
    expect(effects[0].objects.map(({ is, object }) => `${is} ${object}`)).toEqual([
      'created ConfigMap open-cluster-management-agent-addon/app-a',
      'deleted ConfigMap default/app-a',
    ]);
  });

  test.each([
    [app('{{UNDEFINED}}'), /^app on a, b: the template uses \{\{UNDEFINED\}\}/],
    [o.addon('app', { configs: [{ ...CONFIG, name: 'absent' }] }), /default\/absent does not exist/],
    [o.placement('app', { numberOfClusters: -1 }), /^Placement default\/app: spec.numberOfClusters/],
  ])('reports what the controller would refuse, and no loss for it', async (object, message) => {
    const { problems, effects } = await diff(hubWith(), object);
    expect(problems[0]).toMatch(message);
    expect(effects.filter(({ is }) => is === 'lose')).toEqual([]);
  });

  test.each([
    [o.placement('app', { predicate: [] }), 'f: spec.predicate: there is no such field'],
    [o.placement('app', { numberOfClusters: 'two' }), 'f: spec.numberOfClusters: '],
    [o.addon('app', { rolloutStrategy: { type: 'Slowly' } }), 'rolloutStrategy.type: it must be one of All,'],
    [{ ...app('2'), kind: 'AddonTemplate' }, 'f: kind: it is spelled AddOnTemplate'],
    [{ kind: 'Placement' }, 'f: apiVersion: it is missing'],
    [o.template('App', []), 'f: metadata.name: a name has lower-case letters'],
    [o.deploymentConfig('My Team/c', {}), 'f: metadata.namespace: no namespace can'],
    [{ ...o.placement('app'), spec: undefined, sepc: {} }, 'f: sepc: there is no such field'],
    [{ ...cluster('a', 'prod'), metadata: { name: 'a', lables: {} } }, 'f: metadata.lables: there is no such field'],
    [{ ...o.placement('app'), apiVersion: `${o.ADDON}/v1beta1` }, `the group of a Placement is "${o.CLUSTER}"`],
    [{ ...app('2'), apiVersion: 'addon.open-cluster-managment.io/v1alpha1' }, 'f: apiVersion: the group of'],
  ])('refuses what the hub would refuse', (object, message) => {
    expect(() => applied(hubWith(), [object])).toThrow(message);
  });

  test("leaves out another project's kind of the same name", () => {
    expect(applied(hubWith(), [o.manifest('example.com/v1', 'Placement', 'x')]).ignored).toEqual(['Placement (f)']);
  });

  test('shows no value of a Secret, wherever that is, nor a password in a URL', () => {
    const objectsWith = (word) => ({
      objects: [
        o.secret('n/s', { key: word, [word === 'hunter2' ? 'old' : 'new']: word }, { annotations: { copy: word } }),
        o.manifest('x/v1', 'Bundle', 'b', { items: word === 'hunter2' ? [] : [o.secret('n/inner', { key: word })] }),
        o.configMap('n/c', { proxy: `http://user:${word}@proxy.invalid` }),
      ],
    });
    const changes = objectChanges(objectsWith('hunter2'), objectsWith('hunter3'));
    expect(changes).toHaveLength(3);
    expect(JSON.stringify(changes)).not.toContain('hunter');
  });
});

describe('explain', () => {
  test("gives the scheduler's reason for a cluster that is not selected", () => {
    expect(explain(hubWith(), 'app', 'c')).toMatchObject({
      state: 'Absent',
      placements: [{ selects: false, why: expect.stringMatching(/^its labels do not match spec.predicates\[0\]/) }],
    });
    expect(() => explain(hubWith(), 'app', 'z')).toThrow('there is no cluster "z"');
  });

  test('says which config won, and over which', () => {
    const addon = o.addon('app', { placements: ['app', 'all'] });
    addon.spec.installStrategy.placements.forEach(
      (each) => (each.configs = [{ ...TEMPLATE, name: `for-${each.name}` }]),
    );
    const templates = ['for-app', 'for-all', 'own'].map((name) => o.template(name, [o.marker('app', name)]));
    const view = hubWith(
      o.placement('all', {}),
      addon,
      ...templates,
      o.install('app', 'b', { configs: [{ ...TEMPLATE, name: 'own' }] }),
    );
    const verdicts = (name) =>
      explain(view, 'app', name).configs.map(({ config, wins, why }) => `${config} ${wins ? 'wins' : why}`);
    expect(verdicts('a')).toEqual([
      'addontemplates/app overridden by the Placement default/all',
      'addontemplates/for-app that Placement does not govern this cluster',
      'addontemplates/for-all wins',
    ]);
    expect([verdicts('b').at(-1), explain(view, 'app', 'b').given[0].name]).toEqual(['addontemplates/own wins', 'own']);
  });
});

describe('the report on an add-on', () => {
  const reportOn = (view) => addonReportOf(view, view.addons.get('app'));

  test('is not done the moment after a template was edited, before the controller has seen it', () => {
    expect(reportOn(hubWith()).phase).toBe('done');
    expect(reportOn(applied(hubWith(), [app('2')]).view)).toMatchObject({ phase: 'under-way', revision: 2, ready: 0 });
  });

  test('knows that the decisions are behind the moment after a cluster was added or relabelled', () => {
    const unscheduled = (...objects) => {
      const { view } = applied(hubWith(), objects);
      return unscheduledIn(view, view.addons.get('app'));
    };
    expect(unscheduled(cluster('d', 'test'))).toEqual([]);
    expect(unscheduled(cluster('d', 'prod'))).toEqual(['default/app']);
    expect(unscheduled(cluster('b', 'test'))).toEqual(['default/app']);
  });

  test('ends well after an undo, and says why if the way back fails or the Placement is gone', () => {
    const undo = o.addon('app', { annotations: { 'troupe.dev/undo': '2 to 1' } });
    const undone = after(after(after(hubWith(), [app('2')], BROKEN), [undo]), []);
    expect(reportOn(undone)).toMatchObject({ reason: 'Undone', phase: 'done' });
    expect(reportOn({ ...undone, placements: new Map() })).toMatchObject({
      reason: 'PlacementMissing',
      phase: 'stuck',
    });
    expect(reportOn({ ...undone, decisions: new Map() }).phase).toBe('under-way');
    const failing = reportOn(after(after(hubWith(), [app('2')], BROKEN), [undo], BROKEN));
    expect([failing.reason, failing.phase, nextSteps(failing)]).toEqual([
      'TooManyFailures',
      'stuck',
      ['troupe explain app a', 'troupe rollout history app'],
    ]);
  });

  test('puts the cluster that halted the rollout first, with its revision and the cause', () => {
    const slowly = o.addon('app', { rolloutStrategy: { type: 'Progressive', progressive: { maxConcurrency: 1 } } });
    expect(reportOn(after(hubWith(), [slowly, app('2')], BROKEN))).toMatchObject({
      phase: 'stuck',
      clusters: [
        { cluster: 'a', state: 'Failed', revision: 2, why: 'refused' },
        { cluster: 'b', state: 'Waiting', revision: 1, why: 'It keeps its configs, because the rollout has halted' },
      ],
    });
  });

  test('does not wait for ever when only tolerated failures are left', () => {
    const tolerant = o.addon('app', { rolloutStrategy: { type: 'All', all: { maxFailures: 2 } } });
    expect(reportOn(after(hubWith(), [tolerant, app('2')], BROKEN))).toMatchObject({
      reason: 'Progressing',
      phase: 'stuck',
    });
  });

  test('has a bar in which one failure among thousands shows', () => {
    const clusters = [{ state: 'Failed' }, ...Array(4999).fill({ state: 'Ready' })];
    expect(bar({ clusters, ready: 4999 })).toBe(`${'█'.repeat(23)}▓`);
  });
});

test('a hold on a deleted add-on does not promise to lift by itself', () => {
  const addon = o.addon('app', { annotations: { 'troupe.dev/held-removal': 'many-1' } });
  expect(heldRemovalOf(addon, []).remedy).toContain('lifts by itself');
  addon.metadata.deletionTimestamp = '2030-01-01T00:00:00Z';
  expect(heldRemovalOf(addon, []).remedy).toContain('troupe.dev/keep-on-removal=true');
});

test.each(['clusters', 'placements', 'addons'])(
  'doctor asks for no right that the chart does not give to %s',
  (controller) => {
    const rights = load(readFileSync('deploy/chart/rights.yaml', 'utf8'));
    const isGiven = ({ verb, group, resource, subresource, namespace, name }) =>
      [rights.always, rights[controller]]
        .flatMap(({ clusterWide = [], namespaced = [] }) => [...clusterWide, ...(namespace ? namespaced : [])])
        .some(
          (rule) =>
            rule.verbs.includes(verb) &&
            rule.apiGroups.includes(group) &&
            rule.resources.includes(subresource ? `${resource}/${subresource}` : resource) &&
            (rule.resourceNames?.includes(name) ?? true),
        );
    const asked = [...essentialRights([controller], 'home'), ...configRights([controller])];
    expect(asked.filter((access) => !isGiven(access))).toEqual([]);
  },
);

describe('a fetched source', () => {
  const addon = chartAddon('app');
  const chart = (name, spec) =>
    chartObject(name, {
      repository: 'https://charts.invalid',
      chart: 'app',
      version: '1.0.0',
      namespace: 'app',
      ...spec,
    });
  const values = (kind, name) => o.manifest('v1', kind, name, {});
  const live = chart('app', { valuesFrom: [{ kind: 'Secret', name: 'words' }] });

  test.each([
    ['itself', chart('app'), true],
    ['an object that it refers to', values('Secret', 'words'), true],
    ['another source', chart('other'), false],
    ['an object of another name', values('Secret', 'other'), false],
    ['an object of another kind', values('ConfigMap', 'words'), false],
  ])('is resolved afresh only if the files affect it: %s', async (_, object, isAffected) => {
    const { sourceInputs } = applied(hubWith(), [object]);
    expect(await sourceInputs.affect({ get: async () => live }, addon, [])).toBe(isAffected);
  });

  test.each(['spec.defaultConfigs: the Chart app: it cannot be pulled', 'worded in another way'])(
    "that cannot be used is reported in the controller's own words: %s",
    (message) => {
      const { view } = applied(hubWith(), [addon]);
      const status = { conditions: [{ type: 'Ready', status: 'False', reason: 'Invalid', message }] };
      expect(addonReportOf(view, { ...view.addons.get('app'), status })).toMatchObject({ reason: 'Invalid', message });
    },
  );
});
