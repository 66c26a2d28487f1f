import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { Command } from 'commander';
import { afterAll, afterEach, beforeAll, describe, expect, test } from 'vitest';
import { OidcProvider } from '../../src/api/identity/oidc-provider.js';
import { clientSecretIn } from '../../src/api/identity/oidc-settings.js';
import { serveSignIn, SIGN_IN_STEPS } from '../../src/api/identity/sign-in.js';
import { readFlags, withFlags } from '../../src/cli/flags.js';
import { oidcOf } from '../../src/cli/oidc-flags.js';
import { RUN_FLAGS } from '../../src/cli/settings.js';
import { childOf } from '../../src/system/signals.js';
import { TestProvider } from '../support/oidc-provider.js';

const folder = mkdtempSync(path.join(tmpdir(), 'troupe-oidc-'));
afterAll(() => rmSync(folder, { recursive: true }));

function write(name, content) {
  writeFileSync(path.join(folder, name), content);
  return path.join(folder, name);
}

describe('the flags', () => {
  const GOOD = {
    'oidc-issuer-url': 'https://id.example',
    'oidc-client-id': 'troupe',
    'public-url': 'https://a.example/t/',
  };

  function settingsFrom(flags) {
    const args = Object.entries(flags).flatMap(([name, value]) => (value === undefined ? [] : `--${name}=${value}`));
    return oidcOf(
      readFlags(withFlags(new Command().exitOverride(), RUN_FLAGS).parse(args, { from: 'user' }), RUN_FLAGS),
    );
  }

  test.each([
    [{ 'oidc-issuer-url': 'http://id.example' }, /--oidc-issuer-url.*https/],
    [
      { 'oidc-issuer-url': 'https://id.example/.well-known/openid-configuration' },
      /--oidc-issuer-url.*the issuer itself/,
    ],
    [{ 'oidc-issuer-url': undefined }, /--oidc-client-id.*needs --oidc-issuer-url/],
    [{ 'oidc-client-id': undefined }, /needs --oidc-client-id/],
    [{ 'oidc-client-id': '' }, /--oidc-client-id/],
    [{ 'public-url': undefined }, /needs --public-url/],
    [{ 'public-url': 'http://a.example' }, /needs an https --public-url/],
    [{ api: 'off' }, /--api=off/],
    [{ 'oidc-scopes': '"email"' }, /--oidc-scopes.*not a scope/],
    [{ 'oidc-ca': write('not.crt', 'text') }, /--oidc-ca.*no PEM certificate/],
    [{ 'oidc-client-secret-file': write('empty', '\n') }, /--oidc-client-secret-file.*empty/],
    [{ 'oidc-client-secret-file': write('two', 'a\nb') }, /--oidc-client-secret-file.*one line/],
  ])('%o stops the start, and is named', (flags, message) => {
    expect(() => settingsFrom({ ...GOOD, ...flags })).toThrow(message);
  });

  test('the redirect address keeps the prefix, and openid is always asked for', () => {
    expect(settingsFrom({ ...GOOD, 'oidc-scopes': 'email groups, offline_access' })).toMatchObject({
      consoleUrl: 'https://a.example/t/console/',
      scopes: ['openid', 'email', 'groups', 'offline_access'],
    });
  });

  test.each(['s3\n', 's3\r\n', '\ufeffs3', Buffer.from('\ufeffs3\r\n', 'utf16le')])(
    'a secret saved as %j is read',
    (content) => {
      expect(clientSecretIn(write('saved', content), 'flag')).toBe('s3');
    },
  );
});

describe('the provider', () => {
  const consoleUrl = 'https://a.example/console/';
  const server = new TestProvider();
  const timers = [];
  const clock = { after: (_, callback) => timers.push(callback) };
  const settings = (changes) => ({
    ...{ issuer: new URL(server.issuer), clientId: 'troupe', scopes: ['openid'], consoleUrl },
    ...{ caFile: write('ca.crt', server.tls.cert), clientSecretFile: write('secret', 'right') },
    ...changes,
  });
  const providerWith = (changes) => new OidcProvider(settings(changes), clock, childOf().signal);
  const failureOf = (work) =>
    work.then(expect.unreachable, ({ status, message, cause }) => cause ?? `${status} ${message}`);
  const answering =
    (status, body, type = 'application/json') =>
    (_, response) =>
      response.writeHead(status, { 'content-type': type }).end(body);

  beforeAll(() => server.start([{ client_id: 'troupe', client_secret: 'right', redirect_uris: [consoleUrl] }]));
  afterEach(() => void (server.fault = undefined));
  afterAll(() => server.close());

  test('is not trusted without its authority', async () => {
    expect(await failureOf(providerWith({ caFile: undefined }).begin(false))).toMatch(
      /^502 .*certificate is not trusted/,
    );
  });

  test('a wrong secret is named and ends no sign-in, and a corrected file counts without a restart', async () => {
    const provider = providerWith({ clientSecretFile: write('rotated', 'wrong') });
    expect(await failureOf(provider.renew('unknown'))).toMatch(/^502 .*invalid_client/);
    write('rotated', 'right');
    for (const timer of timers.splice(0)) timer();
    expect(await failureOf(provider.renew('unknown'))).toMatch(/^401 .*invalid_grant/);
  });

  test.each([
    [answering(503, '{"error":"temporarily_unavailable"}'), 'answered with status 503'],
    [answering(429, '{"error":"slow_down"}'), 'answered with status 429'],
    [answering(200, '<html>', 'text/html'), 'content-type'],
    [answering(200, ' '.repeat(2 ** 20 + 1)), 'sent more than 1 MiB'],
    [(request) => request.destroy(), 'cannot be reached'],
  ])('an outage is not taken for a refusal of the refresh token (%#)', async (fault, cause) => {
    const provider = providerWith();
    await provider.begin(false);
    server.fault = fault;
    expect(await failureOf(provider.renew('any'))).toMatch(new RegExp(`^502 .*${cause}`));
  });

  test('an issuer URL that is not what the provider calls itself is told the right one', async () => {
    server.fault = answering(200, '{"issuer":"https://id.example/realm"}');
    expect(await failureOf(providerWith().begin(false))).toMatch(/calls itself https:\/\/id.example\/realm/);
  });

  test('an ID token from another sign-in is refused, even if the provider ignores PKCE', async () => {
    const provider = providerWith();
    const [mine, other] = [await provider.begin(false), await provider.begin(false)];
    const paramsOf = ({ url }) => Object.fromEntries(new URL(url).searchParams);
    const finishWith = ({ nonce }) => {
      const now = Math.floor(Date.now() / 1000);
      const parts = [{ alg: 'PS256' }, { iss: server.issuer, aud: 'troupe', sub: 'a', iat: now, exp: now + 60, nonce }];
      const idToken = `${parts.map((part) => Buffer.from(JSON.stringify(part)).toString('base64url')).join('.')}.c2ln`;
      server.fault = answering(200, JSON.stringify({ token_type: 'bearer', access_token: 'a', id_token: idToken }));
      return provider.finish(`code=c&iss=${server.issuer}&state=${paramsOf(mine).state}`, mine.verifier);
    };
    expect(await failureOf(finishWith(paramsOf(other)))).toMatch(/"nonce"/);
    expect((await finishWith(paramsOf(mine))).expiresInMs).toBeGreaterThan(0);
  });

  test('a flood from one address is cut short, asks the provider once, and leaves room for others', async () => {
    const routes = new Map();
    serveSignIn({ openRoute: (route) => routes.set(route.path, route) }, settings(), childOf().signal);
    const step = (client, name, body) =>
      routes.get(`/console/api/sign-in/${name}`).handle({ client, body, signal: childOf().signal });
    let asked = 0;
    server.fault = (...exchange) => {
      asked++;
      answering(200, JSON.stringify({ issuer: server.issuer, authorization_endpoint: server.issuer }))(...exchange);
    };
    const allowed = SIGN_IN_STEPS.atOnce + SIGN_IN_STEPS.longestQueue;
    const clients = [...Array(allowed + 5).fill('flood'), 'other'];
    const outcomes = await Promise.allSettled(
      clients.map((client) => step(client, 'begin', { reauthenticate: false })),
    );
    expect(outcomes.slice(allowed - 1).map(({ reason }) => reason?.status)).toEqual([
      undefined,
      429,
      429,
      429,
      429,
      429,
      undefined,
    ]);
    expect(asked).toBe(1);
  });
});
