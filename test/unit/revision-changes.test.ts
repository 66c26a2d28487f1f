import { afterEach, describe, expect, test, vi } from 'vitest';
import { changeReportLines } from '../../src/cli/commands/views.js';
import { historyOf } from '../../src/domain/rollout/history.js';
import { ApiError } from '../../src/kube/api.js';
import { Contents } from '../../src/operations/contents.js';
import { CHANGE_LIMITS, changesIn } from '../../src/operations/revision-changes.js';
import { withRenders } from '../../src/sources/renders.js';
import { after, app, cluster, hubWith } from '../support/hub-view.js';
import * as o from '../support/objects.js';

const NO_REVISIONS = { get: async () => undefined };
const range = (length, make) => Array.from({ length }, (_, i) => make(i));
const template = (...manifests) => o.template('app', manifests);
const running = (image, ...more) => template(o.deployment('default/app', image), ...more);
const configsOf = (view) => historyOf(view.addons.get('app')).at(-1).courses[0].configs;

/** From the revision of one view to that of another, on the hub as `now` has it. */
function changes(now, from, to, { compare = 'now-to', known = [from, to], hub = NO_REVISIONS, ...rest } = {}) {
  const contents = new Contents(hub, { namespace: 'troupe-system' });
  for (const view of known) contents.learn(view);
  if (rest.render) contents.render = rest.render;
  const moves = [{ placement: 'default/app', from: configsOf(from), to: configsOf(to) }];
  return changesIn(now, { addon: now.addons.get('app'), moves, compare, ...rest }, contents);
}
const lines = async (...args) => changeReportLines(await changes(...args), 'table');
const withInstall = (view, key, install) => ({ ...view, installs: new Map(view.installs).set(key, install) });

const first = hubWith(running('app:1'));
const second = after(first, [running('app:2')]);
const IMAGE = '      spec.template.spec.containers[0].image: ';

afterEach(() => vi.useRealTimers());

test('clusters that change alike are one group, with the changed fields', async () => {
  expect(await lines(first, first, second)).toEqual([
    '2 clusters would change app: a, b',
    '  ~ Deployment default/app',
    `${IMAGE}"app:1" → "app:2"`,
  ]);
});

describe('in the middle of a rollout', () => {
  const halfway = withInstall(second, 'b/app', first.installs.get('b/app'));

  test('an undo changes only the clusters that have moved', async () => {
    expect(await changes(halfway, second, first)).toMatchObject({ groups: [{ clusters: ['a'] }], unchanged: 1 });
  });

  test('a diff is of the two revisions, whatever the clusters have', async () => {
    const { groups } = await changes(halfway, second, first, { compare: 'from-to' });
    expect(groups).toMatchObject([{ clusters: ['a', 'b'], objects: [{ fields: [{ to: '"app:1"' }] }] }]);
  });

  test('a cluster is compared with what it has, and not with the revision that the move names', async () => {
    const third = after(second, [running('app:3')]);
    const shown = await lines(halfway, second, third, { known: [first, second, third] });
    expect(shown.filter((line) => line.startsWith(IMAGE))).toEqual([
      `${IMAGE}"app:2" → "app:3"`,
      `${IMAGE}"app:1" → "app:3"`,
    ]);
  });

  test('one cluster can be asked what it has been given since a revision', async () => {
    const since = (cluster) => changes(halfway, first, first, { compare: 'from-now', cluster });
    expect((await since('a')).groups).toMatchObject([{ clusters: ['a'] }]);
    expect((await since('b')).groups).toEqual([]);
  });
});

test('an install with a template of its own does not change', async () => {
  const configs = [{ group: o.ADDON, resource: 'addontemplates', name: 'own' }];
  const install = { ...first.installs.get('b/app'), spec: { configs } };
  const pinned = after(withInstall(first, 'b/app', install), [o.template('own', [o.deployment('default/app', 'own')])]);
  expect(await changes(pinned, first, second)).toMatchObject({ groups: [{ clusters: ['a'] }], unchanged: 1 });
});

test('an install that names the edited template itself gets the edit, and keeps it in an undo', async () => {
  const spec = { configs: [{ group: o.ADDON, resource: 'addontemplates', name: 'app' }] };
  const naming = (view) => withInstall(second, 'b/app', { ...view.installs.get('b/app'), spec });
  expect((await changes(naming(first), first, second)).groups).toMatchObject([{ clusters: ['b'] }]);
  expect((await changes(naming(second), second, first)).groups).toMatchObject([{ clusters: ['a'] }]);
});

test('a reader who may not see the configs is not told why they cannot be rendered', async () => {
  const broken = after(first, [running('{{PRIVATE}}')]);
  const [{ note }] = (await changes(first, first, broken, { maySee: async () => false })).groups;
  expect(note).toMatch(/^what it gets cannot be rendered\. To see why, you need the right to get secrets/);
});

test('a cluster with nothing yet gains the add-on', async () => {
  expect(await lines({ ...first, installs: new Map() }, first, first)).toEqual([
    '2 clusters would gain app: a, b',
    '  + Deployment default/app',
  ]);
});

test('without the right to list Placements, each install says what selected it', async () => {
  const note = JSON.stringify({ version: 1, placements: ['default/app'], cluster: '', addon: '' });
  const { metadata, ...install } = first.installs.get('a/app');
  const annotations = { 'troupe.dev/selected-by': note };
  const noted = withInstall(first, 'a/app', { ...install, metadata: { ...metadata, annotations } });
  const { groups } = await changes({ ...noted, placements: new Map(), decisions: new Map() }, first, second);
  expect(groups).toMatchObject([{ clusters: ['a'] }]);
});

test('data is named as kept or deleted, and no value of a Secret is shown', async () => {
  const claim = (name, annotations) => o.manifest('v1', 'PersistentVolumeClaim', `default/${name}`, { annotations });
  const claims = [claim('kept'), claim('lost', { 'troupe.dev/delete-data': 'true' })];
  const before = hubWith(template(o.secret('default/key', { password: 'old-word' }), ...claims));
  const shown = await lines(
    before,
    before,
    after(before, [template(o.secret('default/key', { password: 'new-word' }))]),
  );
  expect(shown).toEqual(
    expect.arrayContaining([
      '      stringData.password: (hidden) → (hidden)',
      '  = PersistentVolumeClaim default/kept (kept: data)',
      '  - PersistentVolumeClaim default/lost (with its data)',
    ]),
  );
  expect(shown.join()).not.toContain('-word');
});

test('content that cannot be read never looks like no change', async () => {
  const forbidden = { get: () => Promise.reject(new ApiError(403, 'no')) };
  const noteWith = async (hub) => (await changes(first, first, second, { known: [], hub })).groups[0].note;
  expect(await noteWith(forbidden)).toContain('the right to get secrets in the namespace troupe-system');
  expect(await noteWith(NO_REVISIONS)).toContain('the hub does not have the content');
  const broken = after(first, [running('{{NOTHING}}')]);
  expect((await changes(first, first, broken)).groups[0].note).toMatch(/^what it gets cannot be rendered: .*NOTHING/);
});

describe('a limit', () => {
  test('on clusters leaves out those that repeat another, and says so', async () => {
    const fleet = hubWith(...range(CHANGE_LIMITS.clusters + 10, (i) => cluster(`c${i}`, 'prod')), cluster('z', 'prod'));
    const behind = after(fleet, [app('0')]);
    const now = withInstall(fleet, 'z/app', behind.installs.get('z/app'));
    const next = after(fleet, [app('2')]);
    const report = await changes(now, fleet, next, { known: [behind, next] });
    expect(report.groups.map(({ clusters }) => clusters.length)).toEqual([CHANGE_LIMITS.clusters - 1, 1]);
    expect(changeReportLines(report, 'table').at(-1)).toMatch(/^This is partial: 13 more clusters get other configs/);
  });

  test('on size keeps every object that goes, a field of each that changes, and where long values differ', async () => {
    const wide = (value) => o.configMap('default/wide', Object.fromEntries(range(500, (i) => [`k${i}`, value])));
    const long = 'x'.repeat(5000);
    const going = range(CHANGE_LIMITS.objects + 1, (i) => o.configMap(`default/old-${i}`, {}));
    const before = hubWith(template(wide(`${long}1`), o.deployment('default/app', 'app:1'), ...going));
    const next = after(before, [template(wide(`${long}2`), o.deployment('default/app', 'app:2'))]);
    const [{ objects, note, held }] = (await changes(before, before, next)).groups;
    expect(objects.filter(({ is }) => is === 'deleted')).toHaveLength(going.length);
    expect(objects[0].fields[0].to).toMatch(/^…x{100}2"$/);
    expect(objects[1].fields).toMatchObject([{ to: '"app:2"' }]);
    expect(note).toBe('for its size, this leaves out 400 of the fields');
    expect(held).toContain('would be held for approval');
  });

  test('on time cancels the render that is under way', async () => {
    vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
    const cancel = vi.fn();
    const subscribe = () => {
      queueMicrotask(() => vi.advanceTimersByTime(CHANGE_LIMITS.ms));
      return { status: () => ({ is: 'waiting', program: 'helm' }), cancel };
    };
    const render = (...args) => withRenders(async (renders) => renders.resultOf('', subscribe), undefined, args[3]);
    expect(await changes(first, first, second, { render })).toEqual({ groups: [], omitted: ['a', 'b'], unchanged: 0 });
    expect(cancel).toHaveBeenCalledOnce();
  });
});
