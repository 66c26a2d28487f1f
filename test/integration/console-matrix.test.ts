import { beforeAll, describe, expect, test, vi } from 'vitest';
import { STATES } from '../../src/domain/reasons.js';
import { hasCode } from '../../src/kube/api.js';
import { ManagedClusters } from '../../src/resources/ocm/cluster.js';
import { runCli } from '../support/cli.js';
import { cell, go, press, sees, useConsole } from '../support/console.js';
import { until, useFleet } from '../support/fleet.js';
import { cutTexts, faintParts } from '../support/legibility.js';
import * as o from '../support/objects.js';

const fleet = useFleet({ members: 0, redis: true });
const { signIn, rollOut } = useConsole(fleet);

const LABELS = {
  a: { env: 'prod', tier: 'web', rank: '7', 'example.com/zone': 'in' },
  b: { env: 'production', tier: 'db', rank: '12' },
  c: { 'legacy-env': 'prod' },
  d: { env: 'Prod', tier: '' },
  envoy: {},
  dns: { env: 'dev' },
};

/** The longest that clusters, and add-ons that are pushed, may have. */
const LONG = 'long-'.repeat(12);
const LONG_CLUSTERS = [`${LONG}m01`, `${LONG}m02`];
const LONG_ADDON = `${LONG}w01`;
const STAGED_ADDON = `${LONG}w02`;
const LONG_STAGE = `${LONG}p01`;
const LONGEST_ADDON = `${LONG}w.`.repeat(4).padEnd(253, 'w');

beforeAll(async () => {
  const { hub } = fleet;
  await hub.put(...Object.entries(LABELS).map(([name, labels]) => o.managedCluster(name, { labels })));
  await Promise.all([rollOut('dns', 1), fleet.register(LONG_STAGE, LONG_CLUSTERS, hub)]);
  const refused = o.configMap('default/long-{{CLUSTER_NAME}}', { 'not a key': '1' });
  await fleet.publish(LONG_ADDON, [o.marker('long')], { placements: [LONG_STAGE] });
  await fleet.publish(STAGED_ADDON, [o.marker('staged')], {
    placements: ['dns', LONG_STAGE],
    annotations: { 'troupe.dev/stages': `dns, ${LONG_STAGE}:approve` },
  });
  await hub.expectCondition(o.addon(LONG_ADDON), 'Ready');
  await hub.put(o.template(LONG_ADDON, [refused]));
  await hub.put(o.addon(LONGEST_ADDON, { placements: ['missing'] }));
  for (const name of LONG_CLUSTERS) {
    await hub.expectCondition(o.install(LONG_ADDON, name), 'ManifestApplied', { status: 'False' });
  }
});

const search = (page, text) => page.getByRole('searchbox').fill(text);
const rowsOf = (page) => page.getByRole('rowheader').locator('span:first-child').allTextContents();
const becomes = (read, expected, message) =>
  vi.waitFor(async () => expect(await read(), message).toEqual(expected), { timeout: 45_000, interval: 20 });
const cursorOf = (page) => page.getByRole('grid').getAttribute('aria-activedescendant');

async function selectedByHub(labelSelector) {
  try {
    return (await fleet.hub.api.list(ManagedClusters, { labelSelector })).map(({ metadata }) => metadata.name).sort();
  } catch (error) {
    if (hasCode(error, 400)) return 'refused';
    throw error;
  }
}

/** Opens each page in turn, and calls `look` once it has drawn the text. */
async function tour(page, look) {
  const [cluster] = LONG_CLUSTERS;
  const stops = [
    ['fleet', cluster],
    [`fleet?cluster=${cluster}&addon=${LONG_ADDON}`, 'Conditions'],
    [`fleet?cluster=${cluster}`, 'Labels'],
    [`fleet?q=${LONG}x`, 'No cluster matches'],
    [`fleet?q=${LONG}x in (`, 'closing parenthesis'],
    ['rollouts', 'Why'],
    [`rollouts?addon=${LONG_ADDON}`, 'Changes on 2 clusters'],
    [`rollouts?addon=${STAGED_ADDON}`, 'Needed for each revision'],
    [`rollouts?addon=${LONGEST_ADDON}`, 'History'],
    [`rollouts?addon=${LONG}none`, 'There is no add-on'],
    [LONG, 'Page not found'],
    ['replicas', 'Started'],
    [`traces?q=${cluster}&failed=only`, 'Took'],
  ];
  for (const [route, text] of stops) {
    await go(page, route);
    await sees(page.locator('main'), text);
    await look(route);
  }
  await page.getByRole('table').getByRole('link').first().click();
  await page.getByRole('list', { name: 'Timeline' }).locator('summary').first().click();
  await look('a trace');

  for (const [addon, action] of [
    [LONG_ADDON, 'Undo'],
    [STAGED_ADDON, `Promote to ${LONG_STAGE}`],
  ]) {
    await go(page, `rollouts?addon=${addon}`);
    await page.getByRole('heading', { name: addon, exact: true }).waitFor();
    await page.getByRole('button', { name: action, exact: true }).first().click();
    await sees(page.getByRole('dialog').getByRole('region', { name: 'Changes' }), cluster);
    await look(action);
    await page.keyboard.press('Escape');
  }
}

describe.concurrent('on a fleet', () => {
  test('a selector finds the clusters that the API server finds, and is refused if it refuses', async (context) => {
    const page = await signIn(context);
    const selectors = [
      ...['env=prod', 'env==prod', ' env = prod ', 'env!=prod', 'env=Prod', 'ENV=prod', 'env=pro', 'tier=', 'tier!='],
      ...['env in (prod,dev)', 'env in(prod, Prod)', 'env notin (prod, dev)', 'tier in ()', 'tier in (web,)'],
      ...['env', '!env', '! env', 'env,!tier', 'env=prod, tier=web', 'tier,env notin (prod),rank>8', 'rank<8'],
      ...['example.com/zone', 'example.com/zone=in', 'example.com/zone in (in)'],
      ...['env in', 'env in (', 'env in (prod', 'env in prod', 'env not in (prod)', 'env in (a b)', 'env=prod)'],
      ...['env=prod,', ',env', 'env,,tier', '=prod', '!', 'env!', '!env=prod', 'env===prod', 'env=prod*', 'env=a=b'],
      ...['env="prod"', 'env:prod', 'env=-a', 'a/b/c=d', 'rank>x', `env=${'x'.repeat(64)}`],
    ];
    const shown = async () => {
      const isRefused = await page.getByText('The search is incomplete or invalid').isVisible();
      return isRefused ? 'refused' : (await rowsOf(page)).sort();
    };
    for (const selector of selectors) {
      await search(page, selector);
      await becomes(shown, await selectedByHub(selector), selector);
    }
  });

  test('a click on a label finds only the clusters that have exactly that label', async (context) => {
    const page = await signIn(context);
    await go(page, 'fleet?cluster=a');
    await page.getByRole('link', { name: 'env=prod', exact: true }).click();
    await becomes(() => rowsOf(page), ['a']);
    await search(page, 'env=pro');
    await sees(page, 'The values of “env” in this fleet are “dev”, “prod”, “Prod”, “production”.');
    await search(page, 'env in (prod');
    await sees(page, '“env in (prod” needs a closing parenthesis.');
    expect(await page.getByRole('button', { name: /^Failing/ }).innerText()).toBe('Failing');
  });

  test('a cluster that is named like an add-on is found, and so is the add-on', async (context) => {
    const page = await signIn(context);
    await search(page, 'DNS');
    await becomes(() => rowsOf(page), ['dns', 'dns-0']);
    await press(page, 'Take it as an add-on');
    await cell(page, 'dns on envoy').waitFor();
    expect(await page.getByRole('columnheader').count()).toBe(2);

    await go(page, 'rollouts?addon=dns');
    await page.getByRole('link', { name: 'In the matrix' }).click();
    await cell(page, 'dns on envoy').waitFor();
  });

  test.for([
    ['light', 1360],
    ['dark', 390],
  ])('on every page, names are whole and all stands out: %s, %i wide', async ([colorScheme, width], context) => {
    const page = await signIn(context, { colorScheme, viewport: { width, height: 900 } });
    const look = async (where, frame = page) => {
      const { faint, checked } = await frame.evaluate(faintParts);
      context.expect.soft(faint, where).toEqual([]);
      expect(checked, where).toBeGreaterThan(3);
    };
    await tour(page, async (route) => {
      const { cut, checked } = await page.evaluate(cutTexts, 'long-long-');
      context.expect.soft(cut, route).toEqual([]);
      expect(checked, route).toBeGreaterThan(0);
      await look(route);
    });

    await page.setViewportSize({ width: 1360, height: 900 });
    await go(page, 'queues');
    const board = page.frameLocator('iframe');
    await sees(board, 'mail for replica-0');
    await look('the queues', page.frames()[1]);
    await board.getByRole('link', { name: 'mail for replica-0' }).first().click();
    await board.getByRole('link', { name: 'LATEST', exact: true }).waitFor();
    await look('a queue', page.frames()[1]);

    // No real fleet has every state at once. When this stream ends, the banner for a lost connection is shown too.
    const changes = {
      clusters: { put: STATES.map((name) => ({ name, labels: {}, paused: true, outage: 'away' })), gone: [] },
      addons: { put: [{ name: 'web', reason: 'Paused', message: 'Paused', unlisted: 0 }], gone: [] },
      installs: STATES.map((state) => ({ addon: 'web', cell: { state, why: '', version: 'v1' }, clusters: [state] })),
    };
    await page.route('**/api/fleet', (route) => route.fulfill({ body: `${JSON.stringify({ changes })}\n` }));
    await go(page, 'fleet');
    await page.reload();
    await sees(page, 'You are looking at the fleet as it was');
    await cell(page, 'web on Failed').hover();
    await look('every state');

    await press(page, 'Sign out');
    await page.getByRole('navigation').waitFor({ state: 'detached' });
    await look('signing in');
  });

  test('the keys work before any click, and after a click on something else', async (context) => {
    const page = await signIn(context);
    await page.getByRole('grid').waitFor();
    for (const key of ['ArrowDown', 'ArrowRight']) await page.keyboard.press(key);
    await becomes(() => cursorOf(page), 'cell-1-1');
    await press(page, 'Switch between light and dark');
    for (const key of ['ArrowDown', 'Enter']) await page.keyboard.press(key);
    await sees(page.getByRole('complementary'), 'dns on c');

    await page.waitForURL(/cluster=c/);
    await page.reload();
    await page.getByRole('complementary').waitFor();
    await page.keyboard.press('Escape');
    await page.getByRole('complementary').waitFor({ state: 'detached' });

    for (const key of ['/', 'Escape', '3']) await page.keyboard.press(key);
    await page.getByRole('heading', { name: 'Replicas', exact: true }).waitFor();
  });

  test('an address that names no page, add-on or trace says so', async (context) => {
    const page = await signIn(context);
    await go(page, 'foo');
    await sees(page, 'Page not found');
    await becomes(() => page.title(), 'Page not found · Troupe');
    expect(await page.getByRole('grid').count()).toBe(0);
    await go(page, 'Replicas/');
    await page.getByRole('heading', { name: 'Replicas', exact: true }).waitFor();
    await go(page, 'fleet?cluster=a&addon=mail');
    await sees(page, 'There is no add-on mail');
    await go(page, 'traces?id=.');
    await sees(page, 'There is no such trace');
    await go(page, '?q=envoy');
    await becomes(() => rowsOf(page), ['envoy']);
  });

  test('Bull Board is taken off the page as soon as it fails to list the queues', async (context) => {
    const page = await signIn(context);
    // Only Bull Board's own requests have a query.
    await page.route(/api\/queues\?/, (route) => route.fulfill({ status: 503 }));
    await Promise.all([page.waitForEvent('framedetached'), go(page, 'queues')]);
  });

  test('Back returns to a search, however soon a link was followed', async (context) => {
    const page = await signIn(context);
    await page.getByRole('searchbox').evaluate((field) => {
      Object.assign(field, { value: 'envoy' }).dispatchEvent(new Event('input'));
      document.querySelector('nav a[href$=replicas]').click();
    });
    await page.getByRole('heading', { name: 'Replicas', exact: true }).waitFor();
    await page.goBack();
    await becomes(() => rowsOf(page), ['envoy']);
  });

  test('an unknown trace id leaves the search in place, and Back works', async (context) => {
    const page = await signIn(context);
    await go(page, 'traces');
    await page.getByRole('table').waitFor();
    await page.getByRole('searchbox').pressSequentially('0123456789abcdef');
    await sees(page, 'No trace with this id is kept');
    expect(await page.getByRole('searchbox').inputValue()).toBe('0123456789abcdef');

    await search(page, 'dns');
    await page.locator('td a[href$="q=dns"]').first().click();
    await page.getByRole('list', { name: 'Timeline' }).waitFor();
    await go(page, 'traces?id=0123456789ab');
    await sees(page, 'not among those that are kept');
    await page.getByRole('searchbox').waitFor();
    await page.goBack();
    await page.getByRole('list', { name: 'Timeline' }).waitFor();
    await page.goBack();
    await page.getByRole('table').waitFor();
    expect(await page.getByRole('searchbox').inputValue()).toBe('dns');
  });

  test('traces are found by name, address and id in any case, also by the CLI', async (context) => {
    const trace = async (what) => {
      const { stdout } = await runCli(['trace', what, '--redis', fleet.redis.url, '-o', 'json']);
      return JSON.parse(stdout);
    };
    const [page, [{ id }]] = await Promise.all([signIn(context), trace('Cluster/DNS-0')]);
    expect(await trace(id.toUpperCase())).toMatchObject({ id });
    for (const q of ['DNS-0', 'Cluster/Dns-0']) {
      await go(page, `traces?q=${q}`);
      await page.locator(`td a[href*="${id}"][href$="${encodeURIComponent(q)}"]`).waitFor();
    }
    await search(page, ` ${id.slice(0, 20).toUpperCase()} `);
    await sees(page, id);
  });
});

test('while Redis is frozen no page says that there is nothing, and the queues come back', async (context) => {
  const [watching, arriving, reading] = await Promise.all([signIn(context), signIn(context), signIn(context)]);
  await watching.clock.install();
  const poll = () => watching.clock.fastForward(5000);
  await go(watching, 'queues');
  await sees(watching.frameLocator('iframe'), 'mail for replica-0');
  fleet.redis.child.signal('SIGSTOP');
  try {
    await go(reading, 'rollouts?addon=dns');
    for (const what of ['queues', 'replicas', 'traces']) {
      await go(arriving, what);
      await sees(arriving.getByRole('alert'), `Cannot load the ${what}`);
      await sees(arriving.getByRole('alert'), 'Redis cannot be read');
    }
    await sees(reading, 'Unknown. Redis cannot be read');
    await poll();
    await sees(watching.getByRole('alert'), 'Cannot load the queues');
    expect(await watching.locator('iframe').count()).toBe(0);
  } finally {
    fleet.redis.child.signal('SIGCONT');
  }
  const headers = { authorization: `Bearer ${fleet.lab.adminToken}` };
  await until(
    'Redis is back',
    async () => (await fetch(`${fleet.replicas[0].url}/console/api/replicas`, { headers })).ok,
  );
  await poll();
  await sees(watching.frameLocator('iframe'), 'mail for replica-0');
});
