import fc from 'fast-check';
import { marked } from 'marked';
import { describe, expect, test } from 'vitest';
import { markdownOf } from '../../src/cli/commands/markdown.js';
import { effectLines, orderLines } from '../../src/cli/commands/views.js';
import { turnsOf } from '../../src/domain/rollout/order.js';
import { stepRollout } from '../../src/domain/rollout/step.js';
import { ALL_AT_ONCE } from '../../src/domain/rollout/strategy.js';
import { Contents } from '../../src/operations/contents.js';
import { preview } from '../../src/operations/preview.js';
import { moveTogether } from '../../src/operations/working-copies.js';
import { after, app, applied, cluster, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';

const NO_REVISIONS = { get: async () => undefined };
const NOTHING = {
  effects: [],
  order: [],
  stageEdits: [],
  problems: [],
  warnings: [],
  ignored: [],
  unchecked: [],
  sources: [],
};

const diff = (view, ...objects) =>
  preview(view, applied(view, objects), NO_REVISIONS, new Contents(NO_REVISIONS, { namespace: 'troupe-system' }));
const range = (length, make) => Array.from({ length }, (_, i) => make(i));

describe('the order', () => {
  const orderOf = async (...args) => orderLines((await diff(...args)).order, 'table').slice(1);
  const byEnv = (env) => ({ groupName: env, groupClusterSelector: { labelSelector: { matchLabels: { env } } } });
  const grouped = o.placement('app', { decisionStrategy: { groupStrategy: { decisionGroups: [byEnv('test')] } } });
  const paced = (annotations) => {
    const progressive = { maxConcurrency: 1, minSuccessTime: '5m', mandatoryDecisionGroups: [{ groupName: 'test' }] };
    return o.addon('app', { rolloutStrategy: { type: 'Progressive', progressive }, annotations });
  };

  test('has the mandatory group first, and then the slots and the soak', async () => {
    expect(await orderOf(hubWith(), grouped, paced(), app('2'))).toEqual([
      'Order for app in the Placement default/app:',
      '  1. mandatory group test: c',
      '  2. 1 at a time: a, b',
      '  A cluster must stay available for 5m before the next one starts.',
    ]);
  });

  test('names what waits for a window, a dependency or a pause, and whether the others go on', async () => {
    const window = { 'troupe.dev/window': '0 0 29 2 * 1s' };
    expect((await orderOf(hubWith(), o.addon('app', { annotations: window }), app('2'))).at(-1)).toMatch(
      /^ {2}a, b would wait, because the maintenance window is closed until \d{4}-02-29T00:00:00Z\.$/,
    );
    const base = [o.addon('base', { placements: [] }), o.template('base', [o.marker('base')])];
    const needy = o.addon('app', { annotations: { 'troupe.dev/depends-on': 'base' } });
    expect((await orderOf(hubWith(), ...base, needy, app('2'))).at(-1)).toContain(
      'a, b would wait, because the add-on base',
    );
    const paused = (name) => o.managedCluster(name, { annotations: { 'troupe.dev/paused': 'true' } });
    expect((await orderOf(hubWith(), grouped, paced(), app('2'), paused('a'), paused('c'))).slice(-2)).toEqual([
      '  c would wait, because the cluster is paused.',
      '  a would wait, because the cluster is paused. The others would go on without it.',
    ]);
  });

  test('is the one in which the controller starts the clusters', () => {
    const fleets = fc.record({
      type: fc.constantFrom('All', 'Progressive', 'ProgressivePerGroup'),
      slots: fc.integer({ min: 1, max: 4 }),
      mandatory: fc.subarray([0, 1, 2, 3]),
      groupOf: fc.array(fc.nat(3), { minLength: 1, maxLength: 12 }),
    });
    const property = fc.property(fleets, ({ type, slots, mandatory, groupOf }) => {
      const first = mandatory.map((index) => ({ by: 'index', index }));
      const strategy = { ...ALL_AT_ONCE, type, maxConcurrency: () => slots, mandatory: first };
      const waves = [];
      const input = () => {
        const groups = range(4, (index) => {
          const names = groupOf.flatMap((group, at) => (group === index ? `c${(at * 7) % 13}` : []));
          const progressOf = (name) =>
            waves.flat().includes(name) ? { is: 'succeeded', since: 0 } : { is: 'to-apply' };
          const targets = names.map((name) => ({ cluster: name, progress: progressOf(name), offline: false }));
          return { name: '', index, size: names.length, targets };
        });
        return { strategy, groups, proven: false, now: 0 };
      };
      const told = turnsOf(input()).flatMap(({ clusters, slots }) => {
        const size = Math.min(slots, clusters.length);
        return range(Math.ceil(clusters.length / size), (i) => clusters.slice(i * size, (i + 1) * size).sort());
      });
      while (waves.flat().length < groupOf.length) {
        const starting = [...stepRollout(input()).statuses].filter(([, status]) => status === 'starting');
        expect(starting).not.toEqual([]);
        waves.push(starting.map(([name]) => name).sort());
      }
      expect(told).toEqual(waves);
    });
    fc.assert(property);
  });
});

test('200 clusters with 3 variants read as 3 changes, even if a cluster is named after its variant', async () => {
  const names = ['dev', ...range(199, (i) => `c${i}`)];
  const hub = hubWith(o.placement('app', {}), ...names.map((name, i) => cluster(name, ['dev', 'test', 'prod'][i % 3])));
  const withEnv = (version) =>
    o.template('app', [o.configMap('default/app', { v: `{{CLUSTER_LABEL:env}} ${version}` })]);
  const { effects } = await diff(after(hub, [withEnv(1)]), withEnv(2));
  const titles = effectLines(effects, 'table').flatMap((line) => /^\d+(?= clusters would)/.exec(line) ?? []);
  expect(titles.map(Number).sort()).toEqual([67, 68, 68]);
});

test('a revision that would wait is still said to be held, and all that it prunes is listed', async () => {
  const many = (name) =>
    o.template(
      'app',
      range(70, (i) => o.configMap(`default/${name}-${i}`)),
    );
  const paused = o.addon('app', { annotations: { 'troupe.dev/paused': 'true' } });
  const lines = effectLines((await diff(after(hubWith(), [many('old')]), paused, many('new'))).effects, 'table');
  expect(lines[2]).toContain('the revision would be held for approval, because it would prune 70');
  expect(lines.filter((line) => line.startsWith('  - ConfigMap default/old-'))).toHaveLength(70);
});

describe('Markdown', () => {
  const reportWith = (text) => {
    const objects = ['changed', 'deleted', 'kept'].map((is) => ({
      ...{ is, object: text, remark: text },
      fields: [{ path: text, from: text, to: text }],
    }));
    const steps = [{ groups: [text], mandatory: true, clusters: [text] }];
    const waiting = [{ why: text, skipped: false, clusters: [text] }];
    return {
      effects: [
        { addon: text, cluster: text, is: 'lose', objects, commands: [text], held: text, wait: text, note: text },
      ],
      order: [undefined, { stage: text, after: text, needsApproval: true }].map((gate) => ({
        addon: text,
        placement: text,
        gate,
        steps,
        soakSeconds: 0,
        waiting,
      })),
      stageEdits: [{ addon: text, from: text, to: text }],
      warnings: [text],
      ...{ problems: [text], ignored: [text], sources: [text], unchecked: [{ object: text, why: 'it is so' }] },
    };
  };
  const outsideCode = (report) =>
    marked.parse(markdownOf(report), { gfm: true }).replace(/<code\b[^>]*>[^<]*<\/code>/g, '');

  test("shows users' text only as code, whatever it holds", () => {
    const pieces = [
      '`',
      '```',
      '~~~',
      '\n',
      '\r',
      '\n\n',
      ' ',
      '    ',
      '\\',
      '*',
      '_',
      '|',
      '#1',
      '@team',
      ':x:',
      '&amp;',
    ];
    const markup = [
      '</code>',
      '</details>',
      '<!--',
      '<img src=x>',
      '[a](http://b)',
      'www.example.com',
      '$a$',
      '> ',
      '- ',
    ];
    const texts = fc.array(fc.constantFrom(...pieces, ...markup), { minLength: 1, maxLength: 8 });
    const expected = outsideCode(reportWith('x1'));
    expect(expected).toMatch(/<h4>Pruned[^]*<ol>[^]*<details><summary>[^]*<\/details>\s*<h4>Notes/);
    fc.assert(fc.property(texts, (parts) => void expect(outsideCode(reportWith(parts.join('')))).toBe(expected)));
  });

  test("needs no more backticks in a row than GitHub's parser takes", () => {
    expect(markdownOf(reportWith('`'.repeat(100)))).not.toMatch(/`{80}/);
  });

  const change = (i) => ({
    is: 'changed',
    object: `ConfigMap n/c${i}`,
    fields: [{ path: 'data.é', to: `"${'é'.repeat(80)}"` }],
  });
  const pruned = (name) => ({ is: 'deleted', object: `Deployment n/${name}`, fields: [] });
  const large = (clusters, objectsOf) => {
    const effects = range(clusters, (i) => ({ addon: 'app', cluster: `c${i}`, is: 'change', objects: objectsOf(i) }));
    effects.at(-1).held = 'the revision would be held for approval';
    const steps = effects.map(({ cluster }) => ({ groups: [], mandatory: false, clusters: [cluster] }));
    const markdown = markdownOf({ ...NOTHING, effects, order: [{ addon: 'app', steps, soakSeconds: 0, waiting: [] }] });
    expect(Buffer.byteLength(markdown)).toBeLessThan(65_536);
    const html = marked.parse(markdown);
    expect(html.split('<details>')).toHaveLength(html.split('</details>').length);
    return markdown;
  };

  test('is cut to fit a comment, and still names all that is pruned or held', () => {
    const markdown = large(200, (i) => [...range(50, (j) => change(i * 50 + j)), pruned(`old-${i}`)]);
    expect(markdown.match(/^- Deployment n\/old-\d+$/gm).length).toBeGreaterThanOrEqual(200);
    expect(markdown).toMatch(
      /`c199`\. \*\*Held:\*\*[^]*#### Order[^]*<details>[^]*more, for which a comment has no room/,
    );
  });

  test('counts what is pruned if its names alone would not fit', () => {
    expect(large(3, (i) => range(2000, (j) => pruned(`old-${i}-${j}`)))).toMatch(
      /`c2`\. \*\*Held:\*\*[^]*- Deployment: 2000 objects/,
    );
    expect(large(3000, (i) => [pruned(`old-${i}`)])).toMatch(
      /`app`: .* 3000 to prune, 0 to keep\. Held for approval: 1 install/,
    );
  });
});

test.each([
  ['another spelling of its address', { url: 'git@Example.com:team/repo' }, true],
  ['the branch that is the default', { ref: { branch: 'main' } }, true],
  ['another branch', { ref: { branch: 'stable' } }, false],
  ['a tag', { ref: { tag: 'v1' } }, false],
  ['another repository', { url: 'https://example.com/team/other.git' }, false],
])('a working copy also stands for a Source with %s: %j is %s', (_, git, isSo) => {
  const url = 'https://example.com/team/repo.git';
  const named = { spec: { git: { url } }, status: { head: { ref: 'refs/heads/main' } } };
  expect(moveTogether(named, { spec: { git: { url, ...git } } })).toBe(isSo);
});
