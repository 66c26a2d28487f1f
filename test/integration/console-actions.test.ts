import { describe, expect, test } from 'vitest';
import { go, MARKUP, press, sees, useConsole } from '../support/console.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const READ_IT = 'I have read it as it is now';

const fleet = useFleet({ members: 0, flags: ['--removal-grace=0s'] });
const { signIn, rollOut, annotate, annotationsOf, publish, accountToken, letRead } = useConsole(fleet);

const button = (scope, name, state) => scope.getByRole('button', { name, exact: true, ...state });
const disabled = (scope, name) => button(scope, name, { disabled: true }).waitFor();
const enabled = (scope, name) => button(scope, name, { disabled: false }).waitFor();
const region = (page, name) => page.getByRole('region', { name, exact: true });
const hasReason = (name, reason) => fleet.hub.expectCondition(o.addon(name), 'Ready', { reason });
const hasVersion = (name, cluster, version) =>
  fleet.hub.expect(o.markerOn(name, cluster), `has version ${version}`, ({ data }) => data.version === version);

/** The Placements NAME-dev and NAME-prod, each with one cluster of its own name. The spec lists production first. */
async function devAndProd(name, options) {
  const placements = [`${name}-prod`, `${name}-dev`];
  await Promise.all(placements.map((each) => fleet.register(each, [each], fleet.hub)));
  await fleet.publish(name, [o.marker(name)], { placements, ...options });
  await fleet.available(name, placements);
  await hasReason(name, 'Completed');
}

/** Revision 2 has come through NAME-dev, and waits for a person. */
async function awaitingApproval(name, options) {
  await devAndProd(name, options);
  await annotate(name, { 'troupe.dev/stages': `${name}-dev, ${name}-prod:approve` });
  await fleet.hub.expect(o.addon(name), 'has stages', ({ metadata }) => metadata.annotations['troupe.dev/stage-state']);
  await publish(name, '2');
  await hasReason(name, 'AwaitingApproval');
}

async function awaitedId(name) {
  return JSON.parse((await annotationsOf(name))['troupe.dev/stage-state']).stages[`default/${name}-prod`].wait.id;
}

/** What a screen reader is told of each button that the keyboard can reach. */
async function announced(page) {
  const { nodes } = await (await page.context().newCDPSession(page)).send('Accessibility.getFullAXTree');
  const has = ({ properties }, wanted) => properties.some(({ name, value }) => name === wanted && value.value);
  return Object.fromEntries(
    nodes
      .filter((node) => node.role?.value === 'button' && has(node, 'focusable'))
      .map((node) => [node.name.value, has(node, 'disabled') ? node.description?.value : 'enabled']),
  );
}

/** Presses the mouse on a button of the dialog, and lets go only once `change` is over. */
async function clickAcross(page, name, change) {
  await enabled(page.getByRole('dialog'), name);
  const confirm = page.getByRole('dialog').getByRole('button').last();
  await confirm.hover();
  await page.mouse.down();
  await change();
  await confirm.hover({ force: true });
  await page.mouse.up();
}

function actionsSentBy(page) {
  const sent = [];
  page.on('request', (request) => request.method() === 'POST' && sent.push(request.postDataJSON()));
  return sent;
}

describe.concurrent('a missing right', () => {
  const lacks = (name) =>
    `You may not change this add-on: system:serviceaccount:default:${name} may not patch clustermanagementaddons.${o.ADDON} "${name}" on the hub`;

  test('disables every action, and is named to the keyboard and to a screen reader', async (context) => {
    const [token] = await Promise.all([accountToken('view'), letRead('view'), awaitingApproval('view')]);
    const page = await signIn(context, { token });
    const sent = actionsSentBy(page);
    await go(page, 'rollouts?addon=view');
    await sees(page.getByRole('status'), lacks('view'));
    await disabled(page, 'Return to revision 1');
    const actions = [
      'Pause',
      'Undo',
      'Pause view-dev',
      'Undo view-dev',
      'Promote to view-prod',
      'Return to revision 1',
    ];
    expect(await announced(page)).toMatchObject(Object.fromEntries(actions.map((name) => [name, lacks('view')])));

    await button(page, 'Pause').focus();
    for (const key of ['Tab', 'Enter']) await page.keyboard.press(key);
    const hint = await button(page, 'Undo').evaluate((each) => getComputedStyle(each.parentElement, '::after').content);
    expect([JSON.parse(hint), await page.getByRole('dialog').count()]).toEqual([lacks('view'), 0]);

    await fleet.hub.put(o.placement('view-dev', o.selecting({ group: 'typo' })));
    await press(page, 'Review removal');
    await sees(page.getByRole('dialog'), 'Its objects are deleted on 1 cluster');
    await sees(page.getByRole('dialog'), lacks('view'));
    expect(await announced(page)).toMatchObject({ 'Remove from 1 cluster': lacks('view') });
    await button(page, 'Remove from 1 cluster').click({ force: true });
    await press(page, 'Cancel');
    expect(sent).toEqual([]);
  });

  test('is named in the same words if it is lost while the action is on its way', async (context) => {
    const role = (verbs) =>
      o.manifest(RBAC, 'ClusterRole', 'lost', {
        rules: [{ apiGroups: [o.ADDON, o.CLUSTER], resources: ['*'], verbs }],
      });
    const [token] = await Promise.all([accountToken('lost'), letRead('lost'), rollOut('lost', 1)]);
    await fleet.hub.put(role(['*']));
    const page = await signIn(context, { token });
    const dialog = page.getByRole('dialog');
    await go(page, 'rollouts?addon=lost');
    await press(page, 'Pause');
    const revoke = async (route) => {
      await fleet.hub.put(role(['get', 'list', 'watch']));
      const path = `${fleet.replicas[0].url}/console/api/rollouts/lost/rights`;
      const headers = { authorization: `Bearer ${token}` };
      await until('the hub has taken the right', async () => (await (await fetch(path, { headers })).json()).denial);
      await route.continue();
    };
    await page.route('**/v1/**', revoke, { times: 1 });
    const answered = page.waitForResponse('**/v1/**');
    await press(dialog, 'Pause');
    expect((await answered).status()).toBe(403);
    await sees(page.getByRole('status'), lacks('lost'));
    expect(await dialog.getByRole('alert').allTextContents()).toEqual([`${lacks('lost')}.`]);
    await disabled(dialog, 'Pause');
  });
});

describe.concurrent('an open dialog', () => {
  test('follows a new revision, and confirms it only once the viewer has read it', async (context) => {
    const [page] = await Promise.all([signIn(context), rollOut('new', 1)]);
    const [dialog, sent] = [page.getByRole('dialog'), actionsSentBy(page)];
    await publish('new', '2');
    await go(page, 'rollouts?addon=new');
    await sees(page.locator('.history li', { hasText: 'Revision 2' }), 'Completed');
    await press(page, 'Undo');
    await clickAcross(page, 'Return to revision 1', async () => {
      await publish('new', '3');
      await sees(page.locator('.history li', { hasText: 'Revision 3' }), 'Completed');
      await sees(dialog.getByRole('alert'), 'the newest revision and the revision to return to');
      await sees(dialog, 'Changes on 1 cluster');
    });
    await sees(dialog, 'revision 3');
    await disabled(dialog, 'Return to revision 2');
    await dialog.getByLabel(READ_IT).check();
    await enabled(dialog, 'Return to revision 2');

    // What was read is no longer what would be done.
    await annotate('new', { 'troupe.dev/paused': 'true' });
    await sees(dialog.getByRole('alert'), 'what is paused');
    await disabled(dialog, 'Return to revision 2');
    expect(sent).toEqual([]);
    await dialog.getByLabel(READ_IT).check();
    await press(dialog, 'Return to revision 2');
    await dialog.waitFor({ state: 'detached' });
    expect(await annotationsOf('new')).toMatchObject({ 'troupe.dev/undo': '3 to 2' });
  });

  test('says so when someone else has done its action', async (context) => {
    const [page] = await Promise.all([signIn(context), rollOut('else', 1)]);
    const dialog = page.getByRole('dialog');
    await publish('else', '2');
    await go(page, 'rollouts?addon=else');
    await sees(page.locator('.history li', { hasText: 'Revision 2' }), 'Completed');
    for (const [action, confirm, annotations, says] of [
      ['Pause', 'Pause', { 'troupe.dev/paused': 'true' }, 'The add-on else is paused already'],
      ['Resume', 'Resume', { 'troupe.dev/paused': null }, 'The add-on else was resumed already'],
      ['Undo', 'Return to revision 1', { 'troupe.dev/undo': '2 to 1' }, 'has returned to revision 1 already'],
    ]) {
      await press(page, action);
      await enabled(dialog, confirm);
      await annotate('else', annotations);
      await sees(dialog.getByRole('alert'), says);
      await disabled(dialog, action);
      await press(dialog, 'Close');
    }
  });

  test('follows what a held removal would delete, and says when it is over', async (context) => {
    const keep = 'troupe.dev/keep-on-removal';
    const [page] = await Promise.all([signIn(context), rollOut('held', 2, { annotations: { [keep]: 'true' } })]);
    const dialog = page.getByRole('dialog');
    await go(page, 'rollouts?addon=held');
    await fleet.hub.put(o.placement('held', o.selecting({ group: 'typo' })));
    await press(page, 'Review removal');
    await sees(dialog, 'Its objects stay on 2 clusters');
    await annotate('held', { [keep]: null });
    await sees(dialog, 'Its objects are deleted on 2 clusters');
    await sees(dialog.getByRole('alert'), 'what is deleted');
    await disabled(dialog, 'Remove from 2 clusters');
    await fleet.hub.put(o.placement('held', o.selecting({ group: 'held' })));
    await sees(dialog.getByRole('alert'), 'No removal of held is held any more');
  });
});

describe.concurrent('Placements', () => {
  test('are a pipeline, in which Promote approves the revision that it showed', async (context) => {
    const rolloutStrategy = { type: 'All', all: { minSuccessTime: '1s' } };
    const [page] = await Promise.all([signIn(context), awaitingApproval('app', { rolloutStrategy })]);
    const [dialog, sent] = [page.getByRole('dialog'), actionsSentBy(page)];
    await go(page, 'fleet?q=app');
    await sees(page.getByRole('columnheader', { name: /^app/ }), 'Awaiting approval');
    await go(page, 'rollouts');
    await sees(page.getByRole('row', { name: /^app/ }), 'Awaiting approval');

    await go(page, 'rollouts?addon=app');
    const [dev, prod] = ['dev', 'prod'].map((each) => region(page, `Stage app-${each}`));
    for (const text of [/^2 app@/, '1 of 1 cluster ready', /^1 s$/]) await sees(dev, text);
    for (const text of [/^1 app@/, 'For revision 2, because it needs an approval']) await sees(prod, text);
    const stages = page.getByRole('list', { name: 'Stages' }).getByRole('heading');
    expect(await stages.allTextContents()).toEqual(['app-dev', 'app-prod']);

    await press(prod, 'Promote to app-prod');
    const changes = region(dialog, 'Changes');
    for (const text of ['Changes on 1 cluster', /^app-prod$/, 'data.version', '"2"']) await sees(changes, text);
    await clickAcross(page, 'Promote revision 2', async () => {
      await publish('app', '3');
      await sees(changes, '"3"');
    });
    await disabled(dialog, 'Promote revision 3');
    const id = await awaitedId('app');
    await dialog.getByLabel(READ_IT).check();
    await press(dialog, 'Promote revision 3');
    await hasVersion('app', 'app-prod', '3');
    expect(sent).toEqual([{ stage: 'default/app-prod', id }]);
    await sees(prod, `Revision 3 by ${await page.locator('header .user').textContent()}`);

    await fleet.hub.put(o.template('app', [o.configMap('default/app-{{CLUSTER_NAME}}', { 'not a key': '4' })]));
    await sees(dev, 'not a key');
    await sees(prod, 'For revision 4, because the stage app-dev has failed');
    expect(await button(page, 'Promote to app-prod').count()).toBe(0);
  });

  test('show who else has approved while Promote was open', async (context) => {
    const [page] = await Promise.all([signIn(context), awaitingApproval('git')]);
    const dialog = page.getByRole('dialog');
    await go(page, 'rollouts?addon=git');
    // A replica that is busy with another comparison only delays the offer.
    const busy = (route) => route.fulfill({ status: 429, json: { message: 'it is busy' } });
    await page.route('**/changes?of=promotion*', busy, { times: 1 });
    await press(page, 'Promote to git-prod');
    await sees(dialog, 'data.version');
    await enabled(dialog, 'Promote revision 2');
    await annotate('git', { 'troupe.dev/approve-stage': `git-prod=${await awaitedId('git')} by ${MARKUP}` });
    await sees(dialog.getByRole('alert'), `Revision 2 was approved for git-prod already, by ${MARKUP}`);
    await disabled(dialog, 'Promote');
  });

  test('are not undone if a revision enters one of them while the undo is on its way', async (context) => {
    const [page] = await Promise.all([signIn(context), awaitingApproval('race')]);
    const dialog = page.getByRole('dialog');
    await go(page, 'rollouts?addon=race');
    await press(page, 'Undo');
    await sees(dialog, 'race-dev returns to');
    const promote = async (route) => {
      await annotate('race', { 'troupe.dev/approve-stage': `race-prod=${await awaitedId('race')}` });
      await hasReason('race', 'Completed');
      await route.continue();
    };
    await page.route('**/v1/**', promote, { times: 1 });
    await press(dialog, 'Return to revision 1');
    await sees(dialog.getByRole('alert'), 'Nothing was done');
    await sees(dialog.getByRole('alert'), 'the Placements that change');
    expect(await annotationsOf('race')).not.toHaveProperty(['troupe.dev/undo']);
  });

  test('are undone, paused and resumed one at a time, and Undo is for the one that failed', async (context) => {
    const template = (name, data) =>
      o.template(name, [o.configMap('default/fix-{{CLUSTER_NAME}}', data)], { addonName: 'fix' });
    const [page] = await Promise.all([signIn(context), devAndProd('fix')]);
    const dialog = page.getByRole('dialog');
    const [dev, prod] = ['dev', 'prod'].map((each) => region(page, `Placement fix-${each}`));
    const addon = o.addon('fix', { placements: ['fix-prod', 'fix-dev'] });
    const named = { 'fix-prod': template('hotfix', { version: 'hotfix' }), 'fix-dev': template('bad', { 'a b': '' }) };
    for (const placement of addon.spec.installStrategy.placements) {
      placement.configs = [{ group: o.ADDON, resource: 'addontemplates', name: named[placement.name].metadata.name }];
    }
    await fleet.hub.put(...Object.values(named));
    await fleet.hub.put(addon);
    await hasVersion('fix', 'fix-prod', 'hotfix');
    await go(page, 'rollouts?addon=fix');
    await sees(dev, 'Too many failures');
    await sees(page, /^Failing, because fix-dev failed\. On fix-dev: /);
    await sees(page.locator('.history'), /^fix-dev failed\. On fix-dev: /);

    await press(page, 'Undo');
    const changes = region(dialog, 'Changes');
    await sees(dialog, 'Undo fix on fix-dev?');
    await sees(changes, 'a valid config key must consist of');
    await enabled(dialog, 'Return to revision 1');
    expect(await changes.locator('.chip').allTextContents()).toEqual(['fix-dev']);
    await dialog.getByLabel('Placement').selectOption('All Placements');
    await sees(changes, '"hotfix"');
    await dialog.getByLabel('Placement').selectOption('fix-dev');
    await press(dialog, 'Return to revision 1');
    await sees(dev, 'Undone');
    await sees(dev, '1 of 1 cluster ready');
    await sees(prod, /^2 hotfix@/);
    expect((await annotationsOf('fix'))['troupe.dev/undo']).toMatch(/^2 to 1 on (default\/)?fix-dev$/);

    await annotate('fix', { 'troupe.dev/hold': 'true' });
    await sees(page, 'The annotation troupe.dev/hold has no effect');
    await press(prod, 'Pause fix-prod');
    await press(dialog, 'Pause');
    await sees(page, 'Paused on fix-prod');
    await enabled(dev, 'Pause fix-dev');
    expect(await annotationsOf('fix')).toMatchObject({ 'troupe.dev/paused-placements': 'fix-prod' });
    await press(prod, 'Resume fix-prod');
    await press(dialog, 'Resume');
    await enabled(prod, 'Pause fix-prod');
    expect(await annotationsOf('fix')).not.toHaveProperty(['troupe.dev/paused-placements']);
  });
});
