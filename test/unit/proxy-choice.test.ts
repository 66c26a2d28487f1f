import { expect, test } from 'vitest';
import { proxyFromEnvironment } from '../../src/adapters/streams/proxy-choice.js';

const chosen = (server, env) => proxyFromEnvironment(new URL(server), env)?.href;
const isProxied = (host, env) => Boolean(chosen(`https://${host}`, { HTTPS_PROXY: 'proxy:3128', ...env }));

test("the server's scheme chooses the variable, and upper case comes first", () => {
  const env = { HTTPS_PROXY: 'socks5://a', https_proxy: 'b', HTTP_PROXY: '', http_proxy: 'me:pw@c:3128' };
  expect([chosen('https://east', env), chosen('http://east', env)]).toEqual(['socks5://a', 'http://me:pw@c:3128/']);
  expect(chosen('https://east', { HTTP_PROXY: 'a', ALL_PROXY: 'b' })).toBeUndefined();
});

test.each([
  ['*', ['a.example', '192.0.2.1'], []],
  ['corp.example', ['corp.example', 'a.b.corp.example:6443'], ['notcorp.example', 'corp.example.org']],
  ['.corp.example', ['a.corp.example'], ['corp.example']],
  ['*.corp.example', ['a.corp.example'], ['corp.example']],
  [' other , CORP.example:443,,', ['corp.example'], ['corp.example:6443', 'east.']],
  ['192.0.2.1', ['192.0.2.1:6443'], ['192.0.2.11']],
  ['192.0.2.1:6443', ['192.0.2.1:6443'], ['192.0.2.1']],
  ['192.0.2.9/25', ['192.0.2.127'], ['192.0.2.128', 'east', '[2001:db8::1]']],
  ['2001:db8::/64', ['[2001:db8::1]'], ['[2001:db8:1::1]', '192.0.2.1']],
  ['2001:DB8:0::1,[2001:db8::2]:6443', ['[2001:db8::1]', '[2001:db8::2]:6443'], ['[2001:db8::2]']],
  ['192.0.2.0/33,192.0.2.0/,/8,:443', [], ['192.0.2.0', 'east']],
])('NO_PROXY=%s exempts what it does in Go', (list, exempt, proxied) => {
  for (const name of ['NO_PROXY', 'no_proxy']) {
    expect([...exempt, ...proxied].filter((host) => isProxied(host, { [name]: list }))).toEqual(proxied);
  }
});

test('loopback and the cluster that Troupe runs in are never proxied', () => {
  const hosts = ['localhost', '127.0.0.2', '[::1]', '192.0.2.1', 'kubernetes.default.svc', 'a.b.svc', '192.0.2.2'];
  expect(hosts.filter((host) => isProxied(host, { KUBERNETES_SERVICE_HOST: '192.0.2.1' }))).toEqual(['192.0.2.2']);
});

test('a proxy that cannot be used is named without its password, and only where it would apply', () => {
  const env = { HTTPS_PROXY: 'ftp://me:hunter2@proxy' };
  expect(() => chosen('https://east', env)).toThrow(/^HTTPS_PROXY is not an http, https or socks5 URL$/);
  expect(chosen('https://localhost', env)).toBeUndefined();
});
