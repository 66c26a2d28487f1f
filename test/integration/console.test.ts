import { get } from 'node:http';
import { describe, expect, test } from 'vitest';
import { createOwnToken, revokeToken } from '../../src/api/identity/tokens.js';
import { stated } from '../support/agent-clusters.js';
import { cell, go, MARKUP, press, sees, useConsole } from '../support/console.js';
import { until, useFleet } from '../support/fleet.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ members: 0, replicas: 2, flags: ['--removal-grace=0s', '--removal-hold-count=1'] });
const { signIn, rollOut, annotate, annotationsOf, publish, accountToken, letRead } = useConsole(fleet);

/** Confirms the open dialog, makes a change while the request is on its way, reads why it is refused, and closes the dialog. */
async function isRefused(page, button, { change, why }) {
  const dialog = page.getByRole('dialog');
  await page.route('**/v1/**', (route) => change().then(() => route.continue()), { times: 1 });
  await press(dialog, button);
  await sees(dialog.getByRole('alert').filter({ hasText: why }), 'Nothing was done');
  await dialog.getByRole('button', { disabled: true }).waitFor();
  await press(dialog, /^(Cancel|Close)$/);
}

/** Unlike `fetch`, this sends the path as it is written. */
function statusOf(path, token) {
  const { hostname, port } = new URL(fleet.replicas[1].url);
  const headers = token ? { authorization: `Bearer ${token}` } : {};
  return new Promise((resolve, reject) =>
    get({ hostname, port, path, headers }, (reply) => resolve(reply.destroy().statusCode)).on('error', reject),
  );
}

test('an empty hub says how to begin, and the token leaves the address bar', async (context) => {
  const page = await signIn(context);
  await sees(page, 'No clusters yet');
  expect(page.url()).toBe(`${fleet.replicas[0].url}/console/#/fleet`);
  await page.keyboard.press('2');
  await sees(page, 'No add-ons yet');
});

describe.concurrent('on a fleet', () => {
  test('a bad version is seen to halt, explained by keyboard, traced and undone', async (context) => {
    const rolloutStrategy = { type: 'Progressive', progressive: { maxConcurrency: 1 } };
    const [page] = await Promise.all([signIn(context), rollOut('web', 3, { rolloutStrategy })]);
    await sees(page, 'Live');
    await page.getByRole('searchbox').waitFor();
    await page.keyboard.press('/');
    await page.keyboard.type('web group=web');
    await cell(page, 'web on web-2. Ready').waitFor();

    await fleet.hub.put(o.template('web', [o.configMap('default/web-{{CLUSTER_NAME}}', { [MARKUP]: '2' })]));
    await cell(page, /web on web-2. Waiting.*the rollout has halted/).waitFor();
    await sees(page.getByRole('region', { name: 'Needs attention' }), 'Halted');
    for (const key of ['Enter', 'ArrowRight', 'Enter']) await page.keyboard.press(key);
    const details = page.getByRole('complementary');
    await sees(details, 'web on web-0');
    await sees(details, MARKUP);
    await sees(details, /^replica-[01]$/);
    expect(await page.locator('main img').count()).toBe(0);
    await page.keyboard.press('ArrowDown');
    await sees(details, 'web on web-1');
    await page.keyboard.press('Escape');
    await details.waitFor({ state: 'detached' });
    await press(page, 'Failing 1');
    await sees(page, /^1 of \d+ clusters$/);

    await go(page, 'traces?q=web-0&failed=only');
    await page
      .getByRole('link', { name: /changed/ })
      .first()
      .click();
    await sees(page.getByRole('list', { name: 'Timeline' }), '422');

    await go(page, 'rollouts?addon=web');
    await sees(page, '2 waiting');
    await press(page, 'Undo');
    await press(page.getByRole('dialog'), 'Return to revision 1');
    await sees(page, '3 ready');
    await fleet.hub.expectCondition(o.addon('web'), 'Ready', { reason: 'Undone' });
    await sees(page.getByRole('listitem').filter({ hasText: 'Revision 2' }), MARKUP);
  });

  test('a held removal shows what would go, and nothing goes until it is approved', async (context) => {
    const [page] = await Promise.all([signIn(context, { replica: fleet.replicas[1] }), rollOut('log', 2)]);
    await go(page, 'rollouts?addon=log');
    const dialog = page.getByRole('dialog');
    for (const action of ['Pause', 'Resume']) {
      await press(page, action);
      await press(dialog, action);
      const isPaused = ({ metadata }) => metadata.annotations['troupe.dev/paused'] === 'true';
      await fleet.hub.expect(o.addon('log'), `has had ${action}`, (live) => isPaused(live) === (action === 'Pause'));
    }

    await fleet.hub.put(o.placement('log', o.selecting({ group: 'typo' })));
    await press(page, 'Review removal');
    await sees(dialog, 'Its objects are deleted on 2 clusters');
    expect(await dialog.getByRole('listitem').allTextContents()).toEqual(['log-0', 'log-1']);
    await page.keyboard.press('Enter');
    await dialog.waitFor({ state: 'detached' });
    expect((await fleet.hub.get(o.addon('log'))).metadata.annotations).not.toHaveProperty([
      'troupe.dev/approve-removal',
    ]);

    await press(page, 'Review removal');
    await press(dialog, 'Remove from 2 clusters');
    for (const cluster of ['log-0', 'log-1']) await fleet.hub.expectGone(o.markerOn('log', cluster));
  });

  test('an undo or a resume is refused for a revision that its dialog did not show', async (context) => {
    const [page] = await Promise.all([signIn(context), rollOut('old', 1)]);
    const dialog = page.getByRole('dialog');
    const history = page.locator('.history');
    await annotate('old', { 'troupe.dev/paused': 'true' });
    await publish('old', '2');
    await go(page, 'rollouts?addon=old');
    await sees(history, 'Revision 2');

    await press(page, 'Undo');
    const release = (number) => () => publish('old', number).then(() => sees(history, `Revision ${number}`));
    await isRefused(page, 'Return to revision 1', { change: release('3'), why: 'it is at revision 3, not 2' });

    await press(page, 'Resume');
    await sees(dialog, 'revision 3');
    await isRefused(page, 'Resume', { change: release('4'), why: 'it is at revision 4, not 3' });
    expect(await annotationsOf('old')).toHaveProperty(['troupe.dev/paused']);
    expect(await annotationsOf('old')).not.toHaveProperty(['troupe.dev/undo']);
  });

  test('Undo does not downgrade a healthy fleet whose spec is invalid', async (context) => {
    const [page] = await Promise.all([signIn(context), rollOut('sound', 1)]);
    await publish('sound', '2');
    await go(page, 'rollouts?addon=sound');
    await sees(page.locator('.history li', { hasText: 'Revision 2' }), 'Completed');
    await press(page, 'Undo');
    const change = async () => {
      await fleet.hub.delete(o.template('sound', []));
      await fleet.hub.expectCondition(o.addon('sound'), 'Ready', { reason: 'Invalid' });
    };
    await isRefused(page, 'Return to revision 1', { change, why: 'nothing has changed since revision 2' });
    await page.getByTitle('The spec of sound is invalid').getByRole('button', { disabled: true }).waitFor();
    expect(await annotationsOf('sound')).not.toHaveProperty(['troupe.dev/undo']);

    await press(page, 'Return to revision 1');
    await sees(page.getByRole('dialog'), 'The add-on is invalid, and this does not fix it');
  });

  test('an approval is refused if objects would go that its dialog said would stay', async (context) => {
    const keep = 'troupe.dev/keep-on-removal';
    const [page] = await Promise.all([signIn(context), rollOut('kept', 2, { annotations: { [keep]: 'true' } })]);
    const dialog = page.getByRole('dialog');
    await go(page, 'rollouts?addon=kept');
    await fleet.hub.put(o.placement('kept', o.selecting({ group: 'typo' })));
    await press(page, 'Review removal');
    await sees(dialog, 'Its objects stay on 2 clusters');
    await sees(page, keep);
    const change = async () => {
      await annotate('kept', { [keep]: null });
      await page.getByText(keep, { exact: true }).waitFor({ state: 'detached' });
    };
    await isRefused(page, 'Remove from 2 clusters', { change, why: 'The removal of kept has changed' });
    expect(await annotationsOf('kept')).not.toHaveProperty(['troupe.dev/approve-removal']);

    await press(page, 'Review removal');
    await sees(dialog, 'Its objects are deleted on 2 clusters');
  });

  test('a viewer gets what the hub grants them, and no more', async (context) => {
    const [token] = await Promise.all([accountToken('reader'), rollOut('dns', 1)]);
    const open = ['viewer'];
    const guarded = ['fleet', 'detail?cluster=dns-0', 'rollouts/dns', 'holds/dns', 'replicas', 'traces', 'traces/0'];
    for (const path of [...open, ...guarded].map((each) => `/console/api/${each}`)) {
      expect([path, await statusOf(path)]).toEqual([path, 401]);
      expect([path, await statusOf(path, token)]).toEqual([path, path.endsWith('viewer') ? 200 : 403]);
    }
    const page = await signIn(context, { token });
    await sees(page, 'You may not see the fleet');

    await letRead('reader');
    await go(page, 'rollouts?addon=dns');
    await sees(page, 'You may not change this add-on');
    expect(await page.getByRole('button', { name: 'Pause' }).isDisabled()).toBe(true);
    await page.keyboard.press('3');
    await sees(page, 'You may not see the replicas');
    expect(await page.getByRole('link', { name: 'Queues' }).count()).toBe(0);
    for (const path of ['/console/queues/api/queues', '/console/queues/%61pi/queues']) {
      expect([await statusOf(path), await statusOf(path, token)]).toEqual([401, 403]);
    }
  });

  test('an administrator sees actors by replica, and queues that cannot be changed', async (context) => {
    const [page] = await Promise.all([signIn(context), rollOut('mail', 1)]);
    await go(page, 'replicas?q=addon/mail');
    await page
      .getByRole('region', { name: /^replica-[01]$/ })
      .getByRole('link', { name: 'mail' })
      .waitFor();
    expect(await page.getByRole('region').count()).toBe(2);

    await page.getByRole('link', { name: 'Queues' }).click();
    const board = page.frameLocator('iframe');
    await board.getByRole('link', { name: 'mail for replica-1' }).first().click();
    await board.getByRole('link', { name: 'LATEST', exact: true }).waitFor();
    const reply = await fetch(`${fleet.replicas[0].url}/console/queues/api/queues/pause`, {
      method: 'PUT',
      headers: { authorization: `Bearer ${fleet.lab.adminToken}` },
    });
    expect(reply.status).toBe(405);
  });

  test('a lost connection is announced and restored, and a revoked token signs out', async (context) => {
    const { hub } = fleet;
    const { id, token } = await until('tokens are served', () => createOwnToken(hub.api));
    const down = stated('ManagedClusterConditionAvailable', 'False', { message: MARKUP });
    await hub.put(o.managedCluster('far', { status: { conditions: [down] } }));
    const page = await signIn(context, { token, colorScheme: 'dark' });
    await go(page, 'fleet?show=offline&cluster=far');
    await sees(page.getByRole('complementary'), MARKUP);

    const scheme = () => page.evaluate(() => getComputedStyle(document.body).backgroundColor);
    const dark = await scheme();
    await press(page, 'Switch between light and dark');
    expect(await scheme()).not.toBe(dark);

    // A tab that comes back into sight connects anew.
    await page.route('**/api/fleet', (route) => route.abort());
    await page.evaluate(() => document.dispatchEvent(new Event('visibilitychange')));
    await sees(page.getByRole('alert'), 'You are looking at the fleet as it was');
    await hub.delete(o.managedCluster('far'));
    await page.unroute('**/api/fleet');
    await sees(page, 'There is no such cluster');
    await sees(page, 'Live');

    await revokeToken(hub.api, id);
    await sees(page.getByRole('alert'), 'The token was not accepted');
    await page.getByLabel('Token').fill(fleet.lab.adminToken);
    await page.keyboard.press('Enter');
    await sees(page, 'Live');
  });

  test('the last of 5,000 clusters is a key away, and only a screenful is drawn', async (context) => {
    const page = await signIn(context);
    await sees(page, 'Live');
    const clusters = Array.from({ length: 5000 }, (_, i) => `c${i}`);
    const addons = Array.from({ length: 20 }, (_, i) => `a${i}`);
    const changes = {
      clusters: { put: clusters.map((name) => ({ name, labels: {} })), gone: [] },
      addons: { put: addons.map((name) => ({ name, reason: 'Completed', message: '' })), gone: [] },
      installs: addons.map((addon) => ({ addon, cell: { state: 'Ready', why: '', version: '' }, clusters })),
    };
    // The fleet is sent once, and the attempt to reconnect is left waiting.
    await page.route('**/api/fleet', () => {});
    await page.route('**/api/fleet', (route) => route.fulfill({ body: `${JSON.stringify({ changes })}\n` }), {
      times: 1,
    });
    await page.reload();
    for (const key of ['Control+End', 'End']) await page.getByRole('grid').press(key);
    const last = await cell(page, 'a19 on c4999').elementHandle();
    await page.waitForFunction((element) => {
      const { x, y, width, height } = element.getBoundingClientRect();
      return element.contains(document.elementFromPoint(x + width / 2, y + height / 2));
    }, last);
    expect(await page.getByRole('row').count()).toBeLessThan(40);
  });

  test('only the files of the console are served, under a policy that allows no inline script', async () => {
    for (const path of [
      '/console/..%2findex.js',
      '/console/queues/static/..%2f..%2fpackage.json',
      '/console/none.js',
      '/console/queues/static/js',
    ]) {
      expect([path, await statusOf(path)]).toEqual([path, 404]);
    }
    for (const path of ['/console/', '/console/queues/']) {
      const policy = (await fetch(fleet.replicas[1].url + path)).headers.get('content-security-policy');
      expect(policy).toContain("default-src 'none'; script-src 'self';");
    }
  });
});
