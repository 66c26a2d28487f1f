import { once } from 'node:events';
import http from 'node:http';
import { pino } from 'pino';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { createServer } from '../../dist/index.js';
import { createOwnToken, revokeToken } from '../../src/api/identity/tokens.js';
import { Lab } from '../../src/cli/dev/lab.js';
import { locatePrograms } from '../../src/cli/dev/programs.js';
import { clientOf, hubTokenOf } from '../support/api.js';
import { launchBrowser, openPage } from '../support/browser.js';
import { press, sees } from '../support/console.js';
import { NODE_ARGS, until } from '../support/fleet.js';
import * as o from '../support/objects.js';
import { startBalancer, TestProvider } from '../support/oidc-provider.js';
import { TestServer } from '../support/server.js';

const RBAC = 'rbac.authorization.k8s.io/v1';
const SECRET = 'a secret+with/odd=characters';
const DEEP_LINK = '#/rollouts?addon=web';

/** The hub trusts the client `troupe` of the first provider, and nothing else. */
const [provider, stranger] = [new TestProvider(), new TestProvider()];
const closers = [];
let lab, hub, browser, replicas, front, otherAudience, otherIssuer;

/** A console in this process, for a public client. Its address is known before the provider is. */
async function reserveConsole() {
  const listener = http.createServer();
  await once(listener.listen(0, '127.0.0.1'), 'listening');
  const url = `http://127.0.0.1:${listener.address().port}`;
  const client = { client_id: 'public', token_endpoint_auth_method: 'none', redirect_uris: [`${url}/console/`] };
  async function start({ issuer, tls }) {
    const caFile = lab.write(`${listener.address().port}.crt`, tls.cert);
    const oidc = {
      issuer: new URL(issuer),
      clientId: 'public',
      scopes: ['openid'],
      consoleUrl: `${url}/console/`,
      caFile,
    };
    const log = pino({ level: 'silent' });
    const server = createServer({
      name: 'api',
      kubeconfig: hub.file,
      enableApi: true,
      enableControllers: false,
      log,
      oidc,
    });
    listener.on('request', server.handler);
    closers.push(() => server.stop().then(() => listener.close().closeAllConnections()));
    await server.start();
    await server.ready();
  }
  return { url, client, start };
}

beforeAll(async () => {
  lab = new Lab(locatePrograms(console.log), [process.execPath, ...NODE_ARGS]);
  // A sign-in always ends on another replica than it began on.
  front = await startBalancer((path) => replicas[/\/(finish|renew)$/.test(path) ? 1 : 0]);
  [otherAudience, otherIssuer] = [await reserveConsole(), await reserveConsole()];
  const confidential = { client_id: 'troupe', client_secret: SECRET, redirect_uris: [`${front.url}/console/`] };
  await Promise.all([provider.start([confidential, otherAudience.client]), stranger.start([otherIssuer.client])]);
  stranger.fault = (request) => request.destroy();
  const ca = lab.write('provider.crt', provider.tls.cert);
  const trust = {
    'issuer-url': provider.issuer,
    'client-id': 'troupe',
    'ca-file': ca,
    'username-claim': 'email',
    'groups-claim': 'groups',
  };
  const hubFlags = Object.fromEntries(Object.entries(trust).map(([name, value]) => [`oidc-${name}`, value]));
  const launching = launchBrowser();
  hub = new TestServer(lab, await lab.startApiServer('hub', hubFlags));
  const flags = [
    ...['--public-url', front.url, '--log-level', 'debug', '--oidc-issuer-url', provider.issuer, '--oidc-ca', ca],
    ...['--oidc-client-id', 'troupe', '--oidc-client-secret-file', lab.write('secret', `${SECRET}\n`)],
    ...['--oidc-scopes', 'email,groups'],
  ];
  const start = async (id, more) => lab.ready(await lab.startReplica(id, hub, [...flags, ...more]));
  replicas = await Promise.all([start('first', []), start('second', ['--api-only'])]);
  await Promise.all([otherAudience.start(provider), otherIssuer.start(stranger)]);
  await hub.put(
    o.manifest(RBAC, 'ClusterRole', 'readers', {
      rules: [{ apiGroups: [o.ADDON, o.CLUSTER], resources: ['*'], verbs: ['get', 'list', 'watch'] }],
    }),
    o.manifest(RBAC, 'ClusterRoleBinding', 'readers', {
      roleRef: { kind: 'ClusterRole', name: 'readers' },
      subjects: [{ kind: 'Group', name: 'readers' }],
    }),
  );
  browser = await launching;
});

afterAll(async () => {
  await browser?.close();
  await Promise.all(closers.map((close) => close()));
  for (const each of [front, provider, stranger, hub]) each?.close();
  await lab?.close();
});

/** The first tab of a new profile. The test fails if the console crashes, breaks its policy or calls another host. */
async function open({ onTestFinished }, hash = '', { url } = front) {
  const { page, complaints } = await openPage(browser, `${url}/console/${hash}`, { ignoreHTTPSErrors: true });
  onTestFinished(async () => {
    await page.context().close();
    expect(complaints.filter((each) => ![provider, stranger].some(({ issuer }) => each.startsWith(issuer)))).toEqual(
      [],
    );
  });
  return page;
}

async function newTab(page, hash = '') {
  const tab = await page.context().newPage();
  await tab.goto(`${front.url}/console/${hash}`);
  return tab;
}

const leave = (page) => page.getByRole('button', { name: /^Continue with 127/ }).click();
const isIn = (page, user) => sees(page.getByRole('banner'), user);
const isOut = (page) => page.getByLabel('Token').waitFor();
const warns = (page, text) => sees(page.getByRole('alert'), text);
const eventsOf = (account) => provider.events.filter((event) => event.startsWith(`${account} `));

async function logIn(page, account) {
  await leave(page);
  await page.getByLabel('Account').fill(account);
  await press(page, 'Allow');
}

async function signedIn(context, account, hash) {
  const page = await open(context, hash);
  await logIn(page, account);
  await isIn(page, `${account}@example.com`);
  return page;
}

async function paste(page, token) {
  await page.getByLabel('Token').fill(token);
  await press(page, 'Sign in');
}

/** Nothing marks that a tab has ignored a message. It would have acted on one long before this many round trips end. */
async function staysOut(page) {
  await isOut(page);
  await page.evaluate(async () => {
    for (let i = 0; i < 10; i++) await (await fetch('icon.svg')).text();
  });
  expect(await page.getByLabel('Token').isVisible()).toBe(true);
}

describe.concurrent('OIDC', () => {
  test("returns to the link that was opened, with the rights of the user's group, and leaves no code behind", async (context) => {
    const page = await open(context, DEEP_LINK);
    const referrers = [];
    page.on('request', (request) => referrers.push(request.headers().referer ?? ''));
    await logIn(page, 'ada');
    await isIn(page, 'ada@example.com');
    await sees(page, 'Live');
    expect(page.url()).toBe(`${front.url}/console/${DEEP_LINK}`);
    expect(await page.getByRole('link', { name: 'Rollouts' }).first().getAttribute('aria-current')).toBe('page');
    const { entries } = await (await page.context().newCDPSession(page)).send('Page.getNavigationHistory');
    expect([...referrers, ...entries.map(({ url }) => url)].join()).not.toContain('code=');
    expect(await page.evaluate(() => JSON.stringify({ ...localStorage }))).toBe('{}');
    await page.reload();
    await isIn(page, 'ada@example.com');
  });

  test('two tabs outlive their ID token, and spend each refresh token once', async (context) => {
    const page = await signedIn(context, 'brief-bo');
    const tab = await newTab(page);
    await isIn(tab, 'brief-bo@example.com');
    await until('it is renewed twice', () => eventsOf('brief-bo').filter((each) => /refresh/.test(each)).length >= 2);
    for (const each of [page, tab]) {
      await each.reload();
      await sees(each, 'Live');
    }
    expect(eventsOf('brief-bo')).not.toContain('brief-bo revoked');
  });

  test('a renewal that fails is tried again, and the stream moves to the new token while the old one is good', async (context) => {
    const page = await open(context);
    await page.clock.install();
    await logIn(page, 'cy');
    await sees(page, 'Live');
    await page.route('**/renew', (route) => route.fulfill({ status: 502, json: { message: 'away' } }), { times: 1 });
    const renewal = page.waitForResponse((reply) => reply.url().endsWith('/renew') && reply.ok());
    const bearers = [];
    page.on('request', (request) => request.url().endsWith('/fleet') && bearers.push(request.headers().authorization));
    await page.clock.fastForward('58:30');
    const { idToken } = await (await renewal).json();
    await until('the stream has the new token', () => bearers.includes(`Bearer ${idToken}`), 20_000);
  });

  test('without a refresh token, the expiry ends the stream and offers a sign-in that keeps the view', async (context) => {
    const page = await signedIn(context, 'brief-di-once', DEEP_LINK);
    await warns(page, 'Your sign-in has expired.');
    await leave(page);
    await isIn(page, 'brief-di-once@example.com');
    expect(page.url()).toBe(`${front.url}/console/${DEEP_LINK}`);
  });

  test('a sign-in that the provider has ended is not renewed, and the page says why', async (context) => {
    const page = await open(context);
    await page.route('**/finish', async (route) => {
      const response = await route.fetch();
      const { refreshToken } = await response.json();
      await clientOf(front.url).post('/console/api/sign-in/revoke', { refreshToken });
      await route.fulfill({ response });
    });
    await logIn(page, 'brief-ed');
    await warns(page, /has expired, and could not be renewed: .* issued no token: invalid_grant/);
  });

  test('signing out revokes the refresh token, and the provider asks again who is there', async (context) => {
    const page = await signedIn(context, 'flo');
    await press(page, 'Sign out');
    await until('the token is revoked', () => eventsOf('flo').includes('flo revoked'));
    await page.reload();
    await staysOut(page);
    await leave(page);
    await page.getByLabel('Account').waitFor();
  });

  test('a user who declines is told so', async (context) => {
    const page = await open(context, DEEP_LINK);
    await leave(page);
    await press(page, 'Decline');
    await warns(page, /The sign-in was declined at 127.*: access_denied \(it said no\)/);
    expect(page.url()).toBe(`${front.url}/console/${DEEP_LINK}`);
  });

  test("the answer to one tab's sign-in is of no use in another", async (context) => {
    const [first, second] = [await open(context), await open(context)];
    await first.route('**/finish', () => {});
    const finishing = first.waitForRequest('**/finish');
    await logIn(first, 'gus');
    const answer = `${front.url}/console/?${(await finishing).postDataJSON().query}`;
    await second.goto(answer);
    await warns(second, 'That sign-in was not begun in this tab');
    await leave(second);
    await second.getByLabel('Account').waitFor();
    await second.goto(answer);
    await warns(second, 'This answer belongs to another sign-in');
    await paste(second, lab.adminToken);
    await isIn(second, 'admin');
    await second.goto(answer);
    await isIn(second, 'admin');
    expect(eventsOf('gus')).toEqual([]);
  });

  test('a hub that expects another audience is quoted', async (context) => {
    const page = await open(context, '', otherAudience);
    await logIn(page, 'hal');
    await warns(page, /the hub does not accept the ID token.*The hub says: .*expected audience "troupe"/);
  });

  test('a provider that is down stops no token, and one that the hub does not trust is named', async (context) => {
    const page = await open(context, '', otherIssuer);
    await leave(page);
    await warns(page, `The identity provider ${new URL(stranger.issuer).host} cannot be reached`);
    expect((await fetch(`${otherIssuer.url}/readyz`)).status).toBe(200);
    await paste(page, lab.adminToken);
    await press(page, 'Sign out');
    stranger.fault = undefined;
    const api = clientOf(otherIssuer.url);
    await until(
      'it is back',
      async () => (await api.post('/console/api/sign-in/begin', { reauthenticate: false })).status === 200,
    );
    await logIn(page, 'ivy');
    await warns(page, `It must trust the issuer ${stranger.issuer} and the audience public`);
  });

  test('at another address, the page links to the same view at the public one', async (context) => {
    const page = await open(context, DEEP_LINK, replicas[1]);
    expect(await page.getByRole('link').getAttribute('href')).toBe(`${front.url}/console/${DEEP_LINK}`);
  });
});

describe.concurrent('tabs', () => {
  const asAdmin = async (context) => {
    const page = await open(context, `#token=${lab.adminToken}`);
    await isIn(page, 'admin');
    return page;
  };

  test("a tab whose token was revoked takes no other tab's, when a third opens or after a reload", async (context) => {
    const { id, token } = await until('tokens are served', () => createOwnToken(hub.api));
    const admin = await asAdmin(context);
    const revoked = await newTab(admin, `#token=${token}`);
    await sees(revoked, 'Live');
    await revokeToken(hub.api, id);
    await warns(revoked, 'The token was not accepted');
    await isIn(await newTab(admin), 'admin');
    await staysOut(revoked);
    await revoked.reload();
    await staysOut(revoked);
  });

  test('signing out reaches every tab, and none of them follows the next sign-in', async (context) => {
    const first = await asAdmin(context);
    const second = await newTab(first, `#token=${await hubTokenOf(hub, 'jo')}`);
    await isIn(second, 'default:jo');
    await press(first, 'Sign out');
    await isOut(second);
    await paste(first, lab.adminToken);
    await isIn(await newTab(first), 'admin');
    await staysOut(second);
    await second.reload();
    await staysOut(second);
  });

  test('a tab that was on another site during the sign-out comes back signed out', async (context) => {
    const first = await asAdmin(context);
    const away = await newTab(first);
    await isIn(away, 'admin');
    await away.goto(`${replicas[0].url}/healthz`);
    await press(first, 'Sign out');
    await away.goBack();
    await staysOut(away);
  });

  test('a new tab does not choose between two identities, and changes neither', async (context) => {
    const first = await asAdmin(context);
    const second = await newTab(first, `#token=${await hubTokenOf(hub, 'kim')}`);
    await isIn(second, 'default:kim');
    await warns(await newTab(first), 'Your other tabs are signed in with different identities');
    await Promise.all([first.reload(), second.reload()]);
    await Promise.all([isIn(first, 'admin'), isIn(second, 'default:kim')]);
  });
});

test('a sign-in is audited, and no code, token or secret is logged', async (context) => {
  await signedIn(context, 'lu');
  const logs = () => replicas.map(({ child }) => child.log()).join();
  await until('it is audited', () => /"user":"lu@example.com".*"path":"\/console\/api\/sign-in\/finish"/.test(logs()));
  expect(provider.secrets.length).toBeGreaterThanOrEqual(4);
  expect([SECRET, ...provider.secrets].filter((secret) => logs().includes(secret))).toEqual([]);
});
