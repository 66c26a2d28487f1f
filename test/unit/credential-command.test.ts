import { once } from 'node:events';
import http from 'node:http';
import { afterAll, beforeAll, expect, test } from 'vitest';
import { memberConnector } from '../../src/adapters/kubernetes/connect.js';
import { until } from '../../src/cli/dev/processes.js';
import { CredentialsUnavailable } from '../../src/kube/api.js';

/** Gives the bearer token back as its version, so that a test can see what was sent. */
const mirror = http.createServer(({ headers }, response) => {
  response.end(JSON.stringify({ gitVersion: headers.authorization.replace('Bearer ', '') }));
});
const connections = [];
beforeAll(() => once(mirror.listen(0, '127.0.0.1'), 'listening'));
afterAll(() => [...connections, mirror].forEach((each) => each.close()));

const printing = (status) => `console.log(JSON.stringify({ kind: 'ExecCredential', status: ${status} }))`;

function connect(script, { command = process.execPath, env, limits } = {}) {
  const kubeconfig = {
    clusters: [{ name: 'c', cluster: { server: `http://127.0.0.1:${mirror.address().port}` } }],
    users: [{ name: 'u', user: { exec: { command, args: ['-e', script], env } } }],
    contexts: [{ name: 'x', context: { cluster: 'c', user: 'u' } }],
  };
  const environment = { HOME: '/home', CLOUD_ROLE: 'reader', TROUPE_REDIS: 'redis://:password@127.0.0.1' };
  const policy = { allowed: [`exec:${command}`, 'env:file', 'env:memory'], passed: ['CLOUD_ROLE'], environment };
  connections.push(memberConnector(policy, limits)(Buffer.from(JSON.stringify(kubeconfig)), 'operator'));
  return connections.at(-1).api;
}

test('a command inherits only plain and named variables', async () => {
  const script = printing(
    '{ token: Object.keys(process.env).filter((name) => !/^(__|NODE_V8)/.test(name)).sort().join() }',
  );
  const api = connect(script, { env: [{ name: 'AWS_PROFILE', value: 'prod' }] });
  expect(await api.version()).toBe('AWS_PROFILE,CLOUD_ROLE,HOME,KUBERNETES_EXEC_INFO');
});

test('a command gets its variables as they are written', async () => {
  const env = [
    { name: 'file', value: 'a' },
    { name: 'memory', value: 'b' },
  ];
  expect(await connect(printing('{ token: process.env.file + process.env.memory }'), { env }).version()).toBe('ab');
});

test('a command may leave a daemon behind', async () => {
  const daemon = `require('child_process').spawn('/bin/sleep', ['8'], { detached: true, stdio: ['ignore', 'ignore', 2] }).unref()`;
  expect(await connect(`${daemon}; ${printing("{ token: 'given' }")}`, { limits: { commandMs: 6000 } }).version()).toBe(
    'given',
  );
});

test('one run serves every request until its credential nears expiry', async () => {
  const lasting = connect(printing('{ token: String(process.pid) }'));
  const tokens = await Promise.all([lasting.version(), lasting.version()]);
  const brief = connect(printing('{ token: String(process.pid), expirationTimestamp: new Date(Date.now() + 1000) }'));
  const first = await brief.version();
  await until('the command has run again', async () => (await brief.version()) !== first);
  expect(new Set([...tokens, await lasting.version()]).size).toBe(1);
});

test.each([
  ['ended with status 2', "console.log('secret'); console.error('secret'); process.exit(2)"],
  ['printed no ExecCredential with a token or a client certificate', "console.log('secret')"],
  ['printed more than the limit of 1 MiB', "setInterval(() => console.log('secret'.repeat(100_000)))"],
  ['did not finish within the limit of 0.2 s', 'setInterval(() => {}, 1000)', { limits: { commandMs: 200 } }],
  ['could not be started', '', { command: '/absent/command' }],
])('a command that %s is reported without its output', async (problem, script, options) => {
  const error = await connect(script, options)
    .version()
    .catch((thrown) => thrown);
  expect(error).toBeInstanceOf(CredentialsUnavailable);
  expect(error.message).toBe(`the credential command "${options?.command ?? process.execPath}" ${problem}`);
});
