import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { EXAMPLES } from '../../src/cli/dev/tour.js';
import { render } from '../support/chart.js';
import { chartAddon, chartObject, ChartShop, HELM, USABLE } from '../support/charts.js';
import { cell, go, MARKUP, press, sees, useConsole } from '../support/console.js';
import { until, useFleet } from '../support/fleet.js';
import { GitServer } from '../support/git.js';
import * as o from '../support/objects.js';
import { sourceAddon, sourceObject } from '../support/sources.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const IMAGE = 'spec.template.spec.containers[0].image';

const [shop, git] = [new ChartShop(), new GitServer()];
// The hub is also the member, which saves a server.
const fleet = useFleet({ members: 0, flags: ['--helm', HELM] });
const { signIn, rollOut, annotate, annotationsOf, publish, accountToken, letRead } = useConsole(fleet);
beforeAll(async () => {
  const [chart] = await Promise.all([render(), shop.open(), git.open(), fleet.lab.startWorkloads(fleet.hub)]);
  await fleet.hub.put(chart.find(({ metadata }) => metadata.name === 'troupe-viewer'));
});
afterAll(() => Promise.all([shop.close(), git.close()]));

/** The token of someone who has the role that Troupe's chart makes for viewers. */
async function viewerToken(name) {
  const roleRef = { kind: 'ClusterRole', name: 'troupe-viewer' };
  const subjects = [{ kind: 'ServiceAccount', name, namespace: 'default' }];
  await fleet.hub.put(o.manifest(RBAC, 'ClusterRoleBinding', `${name}-views`, { roleRef, subjects }));
  return accountToken(name);
}

const hasOutcome = (name, revision, outcome) =>
  until(`revision ${revision} of ${name} is ${outcome}`, async () => {
    const { entries = [] } = JSON.parse((await annotationsOf(name))?.['troupe.dev/rollout-history'] ?? '{}');
    return entries.some((entry) => entry.revision === revision && entry.outcome === outcome);
  });

/** What the replica sends, so that nothing is hidden only by the page. */
async function answerTo(token, name, query = 'of=revisions&from=1&to=2') {
  const url = `${fleet.replicas[0].url}/console/api/rollouts/${name}/changes?${query}`;
  return until('it is their turn', async () => {
    const reply = await fetch(url, { headers: { authorization: `Bearer ${token}` } });
    return reply.status !== 429 && { status: reply.status, text: await reply.text() };
  });
}

const changesIn = (scope) => scope.getByRole('region', { name: 'Changes' });
const line = (page, revision) => page.getByRole('listitem', { name: `Revision ${revision}` });
const canReturn = (page, revision, can) =>
  page.getByRole('button', { name: `Return to revision ${revision}`, disabled: !can }).waitFor();

async function showsChange(scope, field, from, to) {
  const changed = changesIn(scope).getByRole('listitem').getByRole('listitem').filter({ hasText: field });
  await sees(changed.getByRole('deletion'), from);
  await sees(changed.getByRole('insertion'), to);
}

describe.concurrent('the console', () => {
  test("gives a bad version's image and its pod's reason in the cell, the rollout and Undo", async (context) => {
    const { hub } = fleet;
    await hub.put(o.remoteSecret('east', { east: hub.kubeconfig() }, { env: 'prod' }));
    await hub.kubectl(['apply', '-f', EXAMPLES]);
    const [viewer, admin] = await Promise.all([
      signIn(context, { token: await viewerToken('onlooker') }),
      signIn(context),
      hasOutcome('hello', 1, 'completed'),
    ]);
    await hub.kubectl(['apply', '-f', path.join(EXAMPLES, 'bad-version')]);
    const reason = /ErrImagePull: .* cannot pull nginx:no-such-tag/;
    const showsImage = (scope, [from, to] = [/^"nginx:\d/, '"nginx:no-such-tag"']) =>
      showsChange(scope, IMAGE, from, to);

    await cell(viewer, /hello on east.*ErrImagePull/).click();
    const panel = viewer.getByRole('complementary');
    await sees(panel, reason);
    await sees(panel, 'Changed since revision 1, the last good one');
    await showsImage(panel);
    expect(await panel.getByText('withheld').count()).toBe(0);
    await go(viewer, 'rollouts?addon=hello');
    await sees(viewer, reason);
    await showsImage(viewer);

    await go(admin, 'rollouts?addon=hello');
    await admin.getByRole('button', { name: 'Undo', exact: true, disabled: false }).click();
    const dialog = admin.getByRole('dialog');
    await sees(changesIn(dialog), reason);
    await showsImage(dialog, ['"nginx:no-such-tag"', /^"nginx:\d/]);
    await press(dialog, 'Return to revision 1');

    await sees(line(viewer, 1), 'In force');
    await sees(viewer, '1 ready');
    await sees(line(viewer, 2), reason);
    await showsImage(viewer);
    await canReturn(admin, 1, false);
    await canReturn(admin, 2, true);
  });

  test('offers no return to the revision in force after a rollback, and shows what failed', async (context) => {
    const annotations = { 'troupe.dev/rollback': 'auto' };
    const [page] = await Promise.all([signIn(context), rollOut('back', 2, { annotations })]);
    await hasOutcome('back', 1, 'completed');
    await publish('back', '2');
    await hasOutcome('back', 2, 'completed');
    await fleet.hub.put(o.template('back', [o.configMap('default/back-{{CLUSTER_NAME}}', { 'bad key': MARKUP })]));
    await go(page, 'rollouts?addon=back');
    await sees(line(page, 3), 'Rolled back');
    await sees(line(page, 2), 'In force');
    await canReturn(page, 1, true);
    await canReturn(page, 2, false);
    await canReturn(page, 3, false);
    await sees(changesIn(page), 'Changes on 2 clusters');
    await sees(changesIn(page), MARKUP);
    expect(await page.locator('main img').count()).toBe(0);

    await page.getByRole('link', { name: 'Changes in revision 2' }).click();
    await showsChange(page, 'data.version', '"1"', '"2"');
    await page.getByLabel('from revision').selectOption('2');
    await page.getByLabel('to revision', { exact: false }).and(page.getByRole('combobox')).selectOption('1');
    await page.waitForURL(/addon=back&from=2&to=1$/);
    await page.reload();
    await showsChange(page, 'data.version', '"2"', '"1"');
    await go(page, 'rollouts?addon=back&from=1&to=99');
    await sees(page, 'The history has no revision 99');
  });

  test('says why a stage waits, what is in force on each, and who approved', async (context) => {
    await Promise.all(['dev', 'live'].map((name) => fleet.register(name, [name], fleet.hub)));
    const annotations = { 'troupe.dev/stages': 'dev, live:approve' };
    await fleet.publish('staged', [o.marker('staged')], { placements: ['dev', 'live'], annotations });
    const awaited = (revision) =>
      until(`revision ${revision} waits`, async () => {
        const state = (await annotationsOf('staged'))['troupe.dev/stage-state'];
        return new RegExp(`"id":"(${revision}-\\w+)"`).exec(state)?.[1];
      });
    const [page, first] = await Promise.all([signIn(context), awaited(1)]);
    const promotion = (id) => answerTo(fleet.lab.adminToken, 'staged', `of=promotion&stage=live&id=${id}`);
    expect(JSON.parse((await promotion(first)).text).groups).toMatchObject([{ is: 'gain', clusters: ['live'] }]);
    await annotate('staged', { 'troupe.dev/approve-stage': `live=${first} by ${MARKUP}` });
    await hasOutcome('staged', 1, 'completed');
    await publish('staged', '2');
    expect((await promotion(await awaited(2))).text).toContain('data.version');
    expect((await promotion(first)).status).toBe(409);

    await go(page, 'fleet?cluster=live&addon=staged');
    await sees(page.getByRole('complementary'), 'The stage live waits, because it needs an approval');
    await go(page, 'rollouts?addon=staged');
    await sees(line(page, 1), `Approved for live by ${MARKUP}`);
    await sees(line(page, 1), 'In force on live');
    await sees(line(page, 2), 'In force on dev');
    await canReturn(page, 1, true);
    await canReturn(page, 2, false);
    await annotate('staged', { 'troupe.dev/undo': '2 to 1 on dev' });
    await sees(line(page, 1), /^In force$/);
    await canReturn(page, 1, false);
  });

  test("shows of a template what the viewer's rights allow, and names the right that is missing", async (context) => {
    const version = (n) => [
      o.deployment('default/tiers', `app:${n}`, { replicas: 0 }),
      o.configMap('default/tiers', { setting: `plain-${n}` }),
      o.secret('default/tiers-digest', { password: `hidden-${n}` }),
    ];
    await fleet.register('tiers', ['tiers'], fleet.hub);
    await fleet.publish('tiers', version(1));
    await hasOutcome('tiers', 1, 'completed');
    await fleet.hub.put(o.template('tiers', version(2)));
    await Promise.all([hasOutcome('tiers', 2, 'completed'), letRead('reader'), letRead('author')]);
    const tokens = [fleet.lab.adminToken, await viewerToken('author'), await viewerToken('viewer')];
    tokens.push(await accountToken('reader'), await accountToken('stranger'));

    // The one with most rights asks first, so anything that the replica kept would show.
    const shown = [];
    for (const token of tokens) {
      const { status, text } = await answerTo(token, 'tiers');
      shown.push([status, ...['app:1', 'plain-1', 'tiers-digest', 'hidden-'].filter((each) => text.includes(each))]);
    }
    const all = [200, 'app:1', 'plain-1', 'tiers-digest'];
    expect(shown).toEqual([all, all, [200, 'app:1'], [200], [403]]);

    expect((await answerTo(tokens[2], 'tiers')).text).toContain('may not get secrets in the namespace troupe-system');
    const page = await signIn(context, { token: tokens[3] });
    await go(page, 'rollouts?addon=tiers&from=1&to=2');
    await sees(changesIn(page), 'may not get changes.troupe.dev "tiers"');
  });

  test('shows nothing of a chart with values from a Secret to one who may not read revisions', async () => {
    const files = { 'templates/app.yaml': o.deployment('default/fed', '{{ .Values.tag | upper }}', { replicas: 0 }) };
    await Promise.all([shop.publish('fed', '1.0.0', files), fleet.register('fed', ['fed'], fleet.hub)]);
    const values = (tag) => o.secret('default/fed', { 'values.yaml': `tag: ${tag}` }, USABLE);
    const valuesFrom = [{ kind: 'Secret', namespace: 'default', name: 'fed' }];
    const source = { repository: shop.urlOf('fed'), chart: 'fed', version: '1.0.0', namespace: 'default', valuesFrom };
    await fleet.hub.put(values('classified-1'), chartObject('fed', source), chartAddon('fed'));
    await hasOutcome('fed', 1, 'completed');
    await fleet.hub.put(values('classified-2'));
    await hasOutcome('fed', 2, 'completed');

    const [admin, viewer] = [
      await answerTo(fleet.lab.adminToken, 'fed'),
      await answerTo(await viewerToken('fed'), 'fed'),
    ];
    expect(JSON.parse(admin.text).groups[0].objects[0].fields).toEqual([
      { path: IMAGE, from: '(hidden)', to: '(hidden)' },
    ]);
    expect(viewer.text).toContain('the right to get secrets in the namespace troupe-system');
    expect(viewer.text).not.toMatch(/classified|Deployment/i);
  });

  test('compares two commits of a Source by the folder that each has for the cluster', async () => {
    const repository = git.repository('tracked');
    const commit = (n) =>
      repository.commit({ 'tracked/map.yaml': o.configMap('tracked', { n: `commit-${n}` }) }, `${n}`);
    const source = (ref) => sourceObject('tracked', { git: { url: repository.url, ref }, path: '{{CLUSTER_NAME}}' });
    const commits = [commit(1), commit(2)];
    await fleet.register('tracked', ['tracked'], fleet.hub);
    for (const [at, id] of commits.entries()) {
      await fleet.hub.put(source({ commit: id }), sourceAddon('tracked'));
      await hasOutcome('tracked', at + 1, 'completed');
    }
    const { groups } = JSON.parse((await answerTo(fleet.lab.adminToken, 'tracked', 'of=undo')).text);
    expect(groups).toMatchObject([{ objects: [{ fields: [{ from: '"commit-2"', to: '"commit-1"' }] }] }]);
  });
});
