import { expect, test } from 'vitest';
import { unfitness } from '../../src/adapters/redis/fitness.js';
import { redisSettings } from '../../src/adapters/redis/settings.js';

const read = (url, flags) => redisSettings({ url, prefix: 'troupe', ...flags });

test.each([
  ['redis://cache', { host: 'cache', port: 6379, db: 0, tls: undefined }],
  ['redis://[::1]:7000/2/', { host: '::1', port: 7000, db: 2 }],
  ['rediss://me:p%40ss@cache', { username: 'me', password: 'p@ss', tls: {} }],
  ['redis://:a@b/c@cache', { username: undefined, password: 'a@b/c', host: 'cache' }],
  [
    'rediss+sentinel://a,b:1/main/4',
    { name: 'main', db: 4, enableTLSForSentinelMode: true, sentinels: [{ host: 'a', port: 26_379 }, { port: 1 }] },
  ],
])('%s is understood', (url, options) => expect(read(url).options).toMatchObject(options));

test.each([
  'cache:6379',
  'http://:hunter2@cache',
  'redis://:hunter2@cache:70000',
  'redis://:hunter2@a,b',
  'redis://:hunter2@cache/first',
  'redis://:hunter2%@cache',
  'redis://hunter2@cache',
  'redis+sentinel://:hunter2@a,b',
])('%s is refused without repeating the password', (url) => {
  expect(() => read(url)).toThrow(/^--redis must have the form (?!.*hunter2)/);
});

test('flags that the URL would leave unused are refused', () => {
  expect(() => read('redis://cache', { ca: Buffer.from('') })).toThrow(/--redis-ca needs a rediss/);
  expect(() => read('redis://cache', { sentinelPassword: 'x' })).toThrow(/--redis-sentinel-password needs/);
});

test('the identity of a deployment ignores credentials and the order of Sentinels, but not the prefix', () => {
  expect(read('redis://me:hunter2@cache').identity).toBe(read('redis://cache:6379/0').identity);
  expect(read('redis+sentinel://a,b/main').identity).toBe(read('redis+sentinel://b,a/main').identity);
  expect(read('redis://cache', { prefix: 'other' }).identity).not.toBe(read('redis://cache').identity);
});

test('Redis Cluster is refused', () => {
  expect(unfitness('maxmemory_policy:noeviction\r\ncluster_enabled:1\r\n', false)).toMatch(/Cluster is not supported/);
});

test('a server that does not say which run it is, is refused', () => {
  expect(unfitness('role:master\r\n', false)).toMatch(/no run_id/);
  expect(unfitness('run_id:0a\r\nrole:master\r\n', false)).toBeUndefined();
});

test('a Redis older than 6.2 is refused, with both versions named', () => {
  const problemWith = (version) => unfitness(`redis_version:${version}\r\nrun_id:0a\r\n`, false);
  expect(problemWith('6.0.16')).toBe('its version is 6.0.16, and Troupe needs 6.2.0 or later');
  expect(['6.2.0', '10.0.1'].map(problemWith)).toEqual([undefined, undefined]);
});
