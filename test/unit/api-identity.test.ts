import { describe, expect, test } from 'vitest';
import { addressOf, clientOf } from '../../src/api/address.js';
import { Authenticator } from '../../src/api/identity/authenticator.js';
import { lifetimeOf, liftProtocolToken } from '../../src/api/identity/bearer.js';
import { tokenLimitsFor } from '../../src/api/identity/token-limits.js';
import { sha256 } from '../../src/resources/hash.js';
import { impersonationOf } from '../../src/resources/identity.js';
import { childOf } from '../../src/system/signals.js';
import { VirtualClock } from '../support/virtual-time.js';

const ann = { user: 'ann', groups: [], extra: {} };
const API_TOKEN = `trp_${'a'.repeat(16)}_${'b'.repeat(64)}`;

/** A hub that knows the token "good" and one API token, on a clock that the test moves. */
function setUp({ lifeMs = 3_600_000 } = {}) {
  const clock = new VirtualClock();
  const spec = {
    ...ann,
    version: 1,
    sha256: sha256(API_TOKEN),
    expiresAt: new Date(Date.now() + lifeMs).toISOString(),
  };
  const hub = {
    ...{ reviews: 0, isRevoked: false, isSilent: false },
    within: () => hub,
    get: (_, { name }) =>
      hub.isSilent ? new Promise(() => {}) : Promise.resolve(hub.isRevoked ? undefined : { metadata: { name }, spec }),
    async review(_, { token }) {
      hub.reviews++;
      return { status: { authenticated: token === 'good' && !hub.isRevoked, user: { username: 'ann' } } };
    },
  };
  const authenticator = new Authenticator(hub, clock);
  const statusOf = (token, client = 'one') => {
    const request = childOf();
    const outcome = authenticator.authenticate(token, client, request.signal).then(
      () => 200,
      ({ status }) => status,
    );
    return outcome.finally(() => request.abort());
  };
  const stream = async (token) => (await authenticator.authenticate(token, 'one', childOf().signal)).caller.signal;
  return { clock, hub, statusOf, stream };
}

describe('the authenticator', () => {
  test("a hub token's review is reused for ten seconds and no longer, and a request leaves no timer", async () => {
    const { clock, hub, statusOf } = setUp();
    await Promise.all([statusOf('good'), statusOf('good')]);
    hub.isRevoked = true;
    await clock.advance(9999);
    expect([await statusOf('good'), hub.reviews, clock.pendingTimers]).toEqual([200, 1, 0]);
    await clock.advance(1);
    expect(await statusOf('good')).toBe(401);
  });

  test.each([
    ['an API token is revoked', API_TOKEN, 'isRevoked', 401],
    ['the hub falls silent about an API token', API_TOKEN, 'isSilent', 503],
    ['a hub token is revoked', 'good', 'isRevoked', 401],
  ])('a stream ends within ten seconds when %s', async (_, token, event, status) => {
    const { clock, hub, stream } = setUp();
    const signal = await stream(token);
    await clock.advance(120_000);
    expect(signal.aborted).toBe(false);
    hub[event] = true;
    await clock.advance(10_000);
    expect(signal.reason.status).toBe(status);
  });

  test('a stream ends when its token expires', async () => {
    const { clock, hub, stream } = setUp({ lifeMs: 8000 });
    const signal = await stream(API_TOKEN);
    hub.isSilent = true;
    await clock.advance(8000);
    expect(signal.reason.message).toBe('the token has expired');
  });

  test('a burst of requests with a good token that is new is no failure, and costs one review', async () => {
    const { hub, statusOf } = setUp();
    const statuses = await Promise.all(Array.from({ length: 1000 }, () => statusOf('good')));
    expect([new Set(statuses), hub.reviews]).toEqual([new Set([200]), 1]);
  });

  test('past 60 failures a minute, guesses are slowed and bounded, and harm neither proven tokens nor other clients', async () => {
    const { clock, hub, statusOf } = setUp();
    await statusOf('good');
    const guesses = Array.from({ length: 1000 }, (_, i) => statusOf(`guess-${i}`));
    await clock.advance(0);
    expect(hub.reviews).toBe(1 + 60 + 1);
    expect([await statusOf('good'), await statusOf('guess', 'another')]).toEqual([200, 401]);
    await clock.advance(10_000);
    const statuses = await Promise.all(guesses);
    expect([401, 429].map((each) => statuses.filter((status) => status === each).length)).toEqual([60, 940]);
    expect(hub.reviews).toBeLessThan(330);
    await clock.advance(50_000);
    expect(await statusOf('guess')).toBe(401);
  });
});

describe('the expiry and scope of a new token', () => {
  const now = Date.parse('2030-01-01T00:00:00Z');
  const bearer = { ...ann, token: { id: 'p', parents: [] }, expiresAt: now + 3_600_000, cluster: 'east' };

  const brief = { ...ann, expiresAt: now + 600_000 };
  const RIGHT = 'create longlivedtokens.auth.troupe.dev';

  test("end with the maker's hub token, and say so", () => {
    expect(tokenLimitsFor(brief, {}, now)).toEqual({
      expiresAt: '2030-01-01T00:10:00Z',
      notice: expect.stringContaining(RIGHT),
    });
    expect(tokenLimitsFor(brief, { ttl: '10m' }, now)).toEqual({ expiresAt: '2030-01-01T00:10:00Z' });
  });

  test.each([
    ['expires sooner', brief, { ttl: '10m1s' }],
    ['does not say when it expires', ann, { ttl: '1s' }],
    ['ends with the pod', { ...brief, isBound: true }, {}],
  ])('take a right if the hub token %s', (why, creator, request) => {
    expect(() => tokenLimitsFor(creator, request, now)).toThrow(new RegExp(`${why}.*${RIGHT}`));
    expect(tokenLimitsFor({ ...creator, mayOutlive: true }, request, now).notice).toBeUndefined();
  });

  test('are 30 days unless asked, and up to 90, for one who has that right', () => {
    const expiries = [{}, { ttl: '90d' }, { ttl: '1h30m' }].map(
      (request) => tokenLimitsFor({ ...brief, mayOutlive: true }, request, now).expiresAt,
    );
    expect(expiries).toEqual(['2030-01-31T00:00:00Z', '2030-04-01T00:00:00Z', '2030-01-01T01:30:00Z']);
  });

  test('inherit the end and the cluster of the token that made it', () => {
    expect(tokenLimitsFor(bearer, {}, now)).toEqual({
      expiresAt: '2030-01-01T01:00:00Z',
      cluster: 'east',
      parents: ['p'],
      notice: expect.stringContaining('a hub token'),
    });
  });

  test.each([
    [ann, { ttl: '2160h1s' }, '90 days at most'],
    [ann, { ttl: '0' }, 'a second at least'],
    [ann, { ttl: '-1h' }, 'not a duration'],
    [bearer, { ttl: '61m' }, 'expires sooner'],
    [{ ...bearer, mayOutlive: true }, { ttl: '61m' }, 'expires sooner'],
    [bearer, { cluster: 'west' }, 'only for east'],
    [{ ...bearer, token: { id: 'p', parents: ['a', 'b', 'c'] } }, {}, 'chain'],
  ])('are never longer or wider than allowed (%#)', (creator, request, message) => {
    expect(() => tokenLimitsFor(creator, request, now)).toThrow(message);
  });
});

describe("a hub token's lifetime", () => {
  const jwt = (claims) => `head.${Buffer.from(JSON.stringify(claims)).toString('base64url')}.signature`;

  test.each([
    [{ exp: 5, 'kubernetes.io': { namespace: 'a' } }, false],
    ...['pod', 'secret', 'node'].map((kind) => [{ exp: 5, 'kubernetes.io': { [kind]: { name: 'a' } } }, true]),
  ])('is read from the claims %j', (claims, isBound) => {
    expect(lifetimeOf(jwt(claims))).toEqual({ expiresAt: 5000, isBound });
  });

  test.each(['opaque', jwt({}), jwt({ exp: 1e300 }), `{"unsigned":"${jwt({ exp: 5 })}"}`])(
    'is unknown for %s',
    (token) => {
      expect(lifetimeOf(token)).toEqual({});
    },
  );
});

test('a name that a header would change is not impersonated', () => {
  for (const group of ['system:masters ', ' system:masters', 'a\r\nb', '']) {
    expect(() => impersonationOf({ ...ann, groups: [group] })).toThrow('cannot be impersonated');
  }
  expect(impersonationOf({ ...ann, extra: { 'Example.com/a': ['b'] } })['impersonate-extra-%45xample.com%2fa']).toEqual(
    ['b'],
  );
});

test("a browser's token leaves the subprotocols", () => {
  const headers = { 'sec-websocket-protocol': 'v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.Z29vZA' };
  liftProtocolToken({ headers });
  expect(headers).toEqual({ authorization: 'Bearer good', 'sec-websocket-protocol': 'v5.channel.k8s.io' });
});

test('an IPv6 client is its /64', () => {
  const addresses = ['::ffff:192.0.2.1', '2001:db8::1', '2001:db8:0:0:1:2:3:4', '2001:db8:0:1::1'];
  expect(addresses.map(clientOf)).toEqual(['192.0.2.1', '2001:db8:0:0::/64', '2001:db8:0:0::/64', '2001:db8:0:1::/64']);
});

test.each([
  [{ url: '/v1' }, {}, 'http://in:1'],
  [{ url: '/t/v1' }, { prefix: '/t' }, 'http://in:1/t'],
  [{ url: '/v1', originalUrl: '/t/v1' }, {}, 'http://in:1/t'],
  [{ url: '/v1', headers: { 'x-forwarded-host': 'out, in', 'x-forwarded-proto': 'https' } }, {}, 'https://out'],
  [{ url: '/v1', headers: { host: 'in', 'x-forwarded-host': 'a/"b' } }, {}, 'http://in'],
  [{ url: '/v1', headers: { host: 'in', 'x-forwarded-host': 'out:99999' } }, {}, 'http://in'],
  [{ url: '/v1', headers: { host: 'in', 'x-forwarded-prefix': `/${'a'.repeat(300)}` } }, {}, 'http://in'],
  [{ url: '/v1', headers: { 'x-forwarded-host': 'out' } }, { publicUrl: new URL('https://set/t/') }, 'https://set/t'],
])('links lead back the way that the request came (%#)', (request, location, base) => {
  expect(addressOf({ socket: {}, headers: { host: 'in:1' }, ...request }, location)).toEqual({ url: '/v1', base });
});
