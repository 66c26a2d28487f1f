import { load, loadAll } from 'js-yaml';
import { describe, expect, test } from 'vitest';
import { ownOrigin } from '../../src/api/peers/address.js';
import { asCaller, forCaller, targetOf } from '../../src/api/proxy/rules.js';
import { authenticateAgent } from '../../src/api/tunnel/authentication.js';
import { exposesTokens, RUN_FLAGS } from '../../src/cli/settings.js';
import { agentManifest } from '../../src/operations/agent-manifest.js';
import { proxyKubeconfig } from '../../src/operations/proxy-kubeconfig.js';
import { ownRootFor } from '../../src/operations/server-address.js';
import { digestOfPassword, newPassword } from '../../src/resources/tunnel.js';
import { loopbackCertificate } from '../support/certificate.js';
import { get } from '../support/relays.js';
import { readAsKubectl } from '../support/yaml.js';

const ANN = { user: 'ann', groups: ['system:masters', 'system:authenticated'] };
const sent = (headers, caller = ANN) => asCaller(get('/api', { headers }), caller).headers;

describe('what reaches a member', () => {
  test("is the caller's prefixed identity, and no header of theirs that could name another", () => {
    const names = ['authorization', 'cookie', 'impersonate-user', 'impersonate-group', 'impersonate-uid'];
    names.push('impersonate-extra-scopes', 'x-remote-user', 'x-remote-group', 'x-any-configured-name', 'audit-id');
    expect(sent({ ...Object.fromEntries(names.map((name) => [name, ['admin']])), accept: ['*/*'] })).toEqual({
      accept: ['*/*'],
      via: ['1.1 troupe'],
      'impersonate-user': ['hub:ann'],
      'impersonate-group': ['hub:system:masters', 'system:authenticated'],
    });
  });

  test("holds no token among a WebSocket's protocols", () => {
    const offered = ['v5.channel.k8s.io, base64url.bearer.authorization.k8s.io.abc', 'v4.channel.k8s.io'];
    expect(sent({ 'sec-websocket-protocol': offered })['sec-websocket-protocol']).toEqual([
      'v5.channel.k8s.io, v4.channel.k8s.io',
    ]);
  });

  test('names a user in UTF-8, and never one whose name HTTP would change', () => {
    const [name] = sent({}, { user: 'zoë 张', groups: [] })['impersonate-user'];
    expect(Buffer.from(name, 'latin1').toString()).toBe('hub:zoë 张');
    for (const user of ['ann ', 'ann\t', 'ann\r\nimpersonate-group: a']) {
      expect(() => sent({}, { user, groups: [] })).toThrow('cannot be impersonated');
    }
  });

  test.each(['/../two', '/api/%2e%2E/x', '/api/..%2ftwo', '/a/.%252e/b', '/a\\..\\b', '/..;/two', '/api/..'])(
    'stays below its URL, unlike %s',
    (path) => expect(() => asCaller(get(path), ANN)).toThrow('must not hold ".."'),
  );

  test('may have dots in a name or a query', () => {
    const path = '/api/v1/configmaps/a..b?command=cd%20/../';
    expect(asCaller(get(path), ANN).path).toBe(path);
  });

  test('is never a request to repeat its own headers', () => {
    expect(() => asCaller(get('/', { method: 'TRACE' }), ANN)).toThrow('TRACE is not passed on');
  });

  test('is no other upgrade than those of Kubernetes', () => {
    expect(() => asCaller(get('/', { upgrade: 'h2c' }), ANN)).toThrow('only upgrades');
  });

  test("is refused by a second Troupe, which would otherwise act as the first one's token", () => {
    expect(() => sent(sent({}))).toThrow("through another's");
  });

  test('is chosen by a whole name in the path', () => {
    expect(targetOf('/k8s/clusters/east?a=/b')).toEqual({ cluster: 'east', path: '/?a=/b' });
    for (const rest of ['', '/', '/e%61st/api', '/../x', '//east']) {
      expect(targetOf(`/k8s/clusters${rest}`)).toBeUndefined();
    }
  });
});

describe('what a member answers', () => {
  const answered = (headers) => forCaller(headers, '/k8s/clusters/east', {});

  test("cannot set cookies or run scripts on Troupe's origin", () => {
    const headers = answered({ 'set-cookie': ['a=b'], 'content-security-policy': ['script-src *'] });
    expect(headers['set-cookie']).toBeUndefined();
    expect(headers['content-security-policy']).toEqual(["sandbox; default-src 'none'"]);
  });

  test('redirects only within the cluster', () => {
    expect(answered({ location: ['/openapi/v3?hash=1'] }).location).toEqual(['/k8s/clusters/east/openapi/v3?hash=1']);
    for (const to of ['/../west/api', '/%2e%2e/west', '//example.invalid', 'https://example.invalid', '../../v1']) {
      expect(answered({ location: [to] }).location).toBeUndefined();
    }
  });
});

describe('a tunnel agent', () => {
  const [token, key, other] = [newPassword(), newPassword(), newPassword()];
  const [early, late] = [new Date('2030-01-01T00:59:59Z'), new Date('2030-01-01T01:00:00Z')];
  const waiting = { version: 1, token: { digest: digestOfPassword(token), expiresAt: '2030-01-01T01:00:00Z' } };
  const joined = { version: 1, agentKey: digestOfPassword(key) };

  test.each([
    ['with a fresh token', { key, token }, waiting, early, 'register'],
    ['with an expired token', { key, token }, waiting, late, 'refused'],
    ["with another cluster's token", { key, token: other }, waiting, early, 'refused'],
    ['with a token and no key', { token }, waiting, early, 'refused'],
    ['with the stored digest for a key', { key: joined.agentKey }, joined, early, 'refused'],
    ['with its key, long after', { key, token }, joined, late, 'known'],
    ['with a spent token and a new key', { key: other, token }, joined, early, 'refused'],
    ['with its key, while a new token waits', { key }, { ...joined, ...waiting }, early, 'known'],
    ['with a new token and a new key', { key: other, token }, { ...joined, ...waiting }, early, 'register'],
    ['for a cluster that is not registered', { key, token }, undefined, early, 'refused'],
  ])('%s', (_, claim, admission, now, ruling) => expect(authenticateAgent(claim, admission, now).is).toBe(ruling));
});

describe('generated files', () => {
  const { cert, key } = loopbackCertificate();
  const server = new URL('https://troupe.example.com/base/');
  const install = { cluster: 'no', server, image: 'troupe:1', certificateAuthority: key + cert };

  test('take the certificates from a PEM file, and never its key', () => {
    const [, , , secret] = loadAll(agentManifest(install, 'token'));
    const { clusters } = load(proxyKubeconfig({ ...install, clusters: ['east'], token: 'token' }));
    expect([secret.data['ca.crt'], clusters[0].cluster['certificate-authority-data']].map(atob)).toEqual([cert, cert]);
    expect(clusters[0].cluster.server).toBe('https://troupe.example.com/base/k8s/clusters/east');
  });

  test('take a certificate that was pasted with indentation and CRLF, and name one that is damaged', () => {
    const kubeconfig = (certificateAuthority) =>
      load(proxyKubeconfig({ server, certificateAuthority, clusters: ['east'], token: 'token' }));
    expect(kubeconfig(cert.replaceAll('\n', ' \r\n    '))).toEqual(kubeconfig(cert));
    expect(() => kubeconfig(cert + cert.replace(/\n.*\n/, '\n'))).toThrow('number 2 is damaged');
  });

  test.each(['no', '1e3', '007', 'null'])("keep the name %s as text in kubectl's YAML", (name) => {
    const text = proxyKubeconfig({ server, clusters: [name], token: 'token' });
    expect(readAsKubectl(text)['current-context']).toBe(name);
  });

  test('are refused for an address that is not https', () => {
    const plain = new URL('http://troupe.example.com');
    expect(() => agentManifest({ ...install, server: plain }, 'token')).toThrow('cannot verify');
    expect(() => proxyKubeconfig({ server: plain, clusters: ['a'], token: 'token' })).toThrow('sends no token');
  });

  test("trust the replica's own certificate only at an address that it names", () => {
    expect(ownRootFor(new URL('https://127.0.0.1:8443'), cert)).toBe(cert);
    expect(ownRootFor(server, cert)).toBeUndefined();
  });
});

describe("a replica's address", () => {
  const lo = [{ address: '127.0.0.1', family: 'IPv4', internal: true }];
  const [v4, v6, linkLocal] = [
    { address: '10.1.2.3', family: 'IPv4' },
    { address: 'fd00::3', family: 'IPv6' },
    { address: 'fe80::1', family: 'IPv6' },
  ];

  test.each([
    ['127.0.0.1', undefined, [v4], 'http://127.0.0.1:8080'],
    [undefined, undefined, [linkLocal, v6, v4], 'http://10.1.2.3:8080'],
    [undefined, undefined, [linkLocal, v6], 'http://[fd00::3]:8080'],
    ['0.0.0.0', undefined, [v6], 'http://127.0.0.1:8080'],
    [undefined, 'fd00::9', [v4], 'http://[fd00::9]:8080'],
    [undefined, 'troupe-0.troupe:9000', [v4], 'http://troupe-0.troupe:9000'],
  ])('with the host %s and --advertise %s', (host, flag, eth0, origin) => {
    const advertised = RUN_FLAGS.advertise.parse(flag, '--advertise');
    expect(ownOrigin({ host, port: 8080, isSecure: false }, advertised, () => ({ lo, eth0 }))).toBe(origin);
  });

  test.each(['', ':8080', '0.0.0.0', 'a:0', 'http://a', 'a b'])('cannot be %j', (text) => {
    expect(() => RUN_FLAGS.advertise.parse(text, '--advertise')).toThrow('--advertise');
  });
});

test.each([
  [{ listen: { host: '127.0.0.1' } }, false],
  [{ listen: { host: '::1' } }, false],
  [{ listen: {} }, true],
  [{ listen: { host: '0.0.0.0' } }, true],
  [{ listen: {}, tlsCert: 'tls.crt' }, false],
  [{ listen: {}, api: 'off' }, false],
])('tokens are exposed only by an API without TLS that listens beyond loopback (%#)', (settings, isExposed) => {
  expect(exposesTokens({ api: 'on', ...settings })).toBe(isExposed);
});

test("a member's redirect cannot hide its way out behind a tab", () => {
  expect(forCaller({ location: ['/.\t./west/api'] }, '/k8s/clusters/east', {}).location).toBeUndefined();
});
