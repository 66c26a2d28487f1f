import { generateKeyPairSync } from 'node:crypto';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { connect } from 'node:net';
import { once } from 'node:events';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { freePort, Processes } from '../../src/cli/dev/processes.js';
import { locateTool } from '../../src/cli/dev/programs.js';
import { expanded, rendered, scriptOf } from '../support/seaweed.js';

describe.concurrent('on the real SeaweedFS', () => {
  const folder = mkdtempSync(path.join(tmpdir(), 'troupe-admin-'));
  const processes = new Processes(folder);
  const PATH = `${path.dirname(locateTool('weed', console.log))}${path.delimiter}${process.env.PATH}`;
  const PASSWORD = `p w'"$HOME-x`;
  const at = {};

  /** An address in weed's form, with a gRPC port of its own. */
  async function freeAddress() {
    const [http, grpc] = [await freePort(), await freePort()];
    return { http, text: `127.0.0.1:${http}.${grpc}`, flags: `-port=${http} -port.grpc=${grpc}` };
  }

  /** Runs a container's script with local addresses, and with `files` in the place of /etc/sw. */
  function start(name, script, files = {}) {
    const home = path.join(folder, name);
    mkdirSync(home);
    for (const [file, text] of Object.entries(files)) {
      mkdirSync(path.dirname(path.join(home, file)), { recursive: true });
      writeFileSync(path.join(home, file), text);
    }
    const local = expanded(script, { POD_NAME: name })
      .replace(/s-(master|filer|admin)[-\w.]*:\d+/g, (_, component) => at[component].text)
      .replace(/^weed /, 'exec weed ')
      .replace(/\/etc\/sw|(?<==)\/data/g, home);
    return processes.start(name, ['/bin/sh', '-ec', `cd "$HOME"\n${local}`], { PATH, HOME: home });
  }

  const adminScript = (more) =>
    `${scriptOf(rendered({ admin: { credentialsSecret: { name: 'login' }, metricsPort: 9327 } })['StatefulSet s-admin'])} ${more}`;
  const request = (route, options) =>
    fetch(`http://127.0.0.1:${at.admin.http}${route}`, { redirect: 'manual', ...options });
  const cookieOf = (reply) => reply.headers.getSetCookie().at(-1)?.split(';')[0] ?? '';

  /** Resolves with a function that calls the admin's API in that session. */
  async function logIn(username, password) {
    const form = await request('/login');
    const [, token] = /name="csrf_token" value="([^"]+)"/.exec(await form.text());
    const body = new URLSearchParams({ username, password, csrf_token: token });
    const cookie = cookieOf(await request('/login', { method: 'POST', body, headers: { cookie: cookieOf(form) } }));
    return (route, method, json) =>
      request(`/api/plugin/${route}`, { method, headers: { cookie }, body: JSON.stringify(json) });
  }

  let admin;
  beforeAll(async () => {
    for (const component of ['master', 'volume', 'filer', 'admin']) at[component] = await freeAddress();
    start('master', `weed master -ip=127.0.0.1 ${at.master.flags} -peers=none -mdir=. -telemetry=false`);
    start('volume', `weed volume -ip=127.0.0.1 ${at.volume.flags} -mserver=s-master:1 -dir=. -max=10`);
    const filer = start('filer', `weed filer -ip=127.0.0.1 ${at.filer.flags} -master=s-master:1 -localSocket=socket`);
    await filer.until('answers', async () => (await fetch(`http://127.0.0.1:${at.filer.http}/`)).ok);
    admin = start('admin', adminScript(at.admin.flags), {
      'admin/adminPassword': `\uFEFF${PASSWORD}\r\n`,
      'admin/readOnlyUser': 'guest\n',
      'admin/readOnlyPassword': 'look',
    });
    await admin.until('answers', async () => (await request('/health')).ok);
  });
  afterAll(async () => {
    await processes.close();
    rmSync(folder, { recursive: true, force: true });
  });

  test("the admin lets in only the Secret's users, and has no password in its command line or log", async () => {
    const statusFor = async (user, password, ...call) => (await (await logIn(user, password))(...call)).status;
    expect(await statusFor('admin', PASSWORD, 'workers')).toBe(200);
    expect(await statusFor('admin', '', 'workers')).toBe(401);
    expect(await statusFor('guest', 'look', 'workers')).toBe(200);
    expect(await statusFor('guest', 'look', 'job-types/vacuum/run', 'POST')).toBe(403);
    const commandLine = readFileSync(`/proc/${admin.pid}/cmdline`, 'utf8');
    expect(commandLine).toMatch(/^weed\0/);
    expect(commandLine + admin.log()).not.toContain(PASSWORD);
    expect(await (await request('/metrics')).text()).toContain('go_goroutines');
  });

  test.each([
    ['absent', {}],
    ['blank', { 'admin/adminUser': 'root', 'admin/adminPassword': '\n' }],
  ])('the admin does not start when its password is %s', async (name, files) => {
    const refused = start(name, adminScript('-h'), files);
    await refused.exited;
    expect([refused.exitCode, refused.log()]).toEqual([
      1,
      expect.stringMatching(/^error: the Secret login is missing/),
    ]);
  });

  test('a worker becomes ready, and runs the jobs that the admin gives it', async () => {
    const metricsPort = await freePort();
    const settings = { metricsPort, maxDetect: 1, maxExecute: 2, persistence: { enabled: true, existingClaim: 'c' } };
    const command = scriptOf(rendered({ admin: {}, worker: settings })['Deployment s-worker']);
    const worker = start('worker', `${command} -metricsIp=127.0.0.1`);
    await worker.until('is ready', async () => (await fetch(`http://127.0.0.1:${metricsPort}/ready`)).ok);
    const topology = async () => (await fetch(`http://127.0.0.1:${at.master.http}/dir/status`)).text();
    await worker.until('has a server to work on', async () => (await topology()).includes(`:${at.volume.http}`));
    const api = await logIn('admin', PASSWORD);
    // weed's default script sleeps for 15 s.
    const script = { string_value: 'volume.deleteEmpty -quietFor=24h -apply' };
    await api('job-types/admin_script/config', 'PUT', { admin_config_values: { script } });
    await api('job-types/admin_script/run', 'POST');
    expect(await (await api('jobs')).json()).toContainEqual(
      expect.objectContaining({ job_type: 'admin_script', worker_id: 'worker', state: 'job_state_succeeded' }),
    );
  });

  test('an SFTP gateway starts with its users and host keys', async () => {
    const port = await freePort();
    const sftp = {
      ...{ port, authMethods: 'password', maxAuthTries: 2, extraArgs: ['-ip.bind=127.0.0.1 -localSocket=socket'] },
      ...{ userStoreSecret: { name: 'users', key: 'users.json' }, hostKeysSecret: { name: 'keys' } },
    };
    const key = generateKeyPairSync('ed25519').privateKey.export({ type: 'pkcs8', format: 'pem' });
    const script = scriptOf(rendered({ filer: { replicas: 1 }, sftp })['Deployment s-sftp']);
    const gateway = start('sftp', script, { 'users.json': '[]', 'ssh/key': key });
    const greeting = await gateway.until('greets', async () => {
      const socket = connect(port, '127.0.0.1');
      return String(await once(socket, 'data').finally(() => socket.destroy()));
    });
    expect(greeting).toMatch(/^SSH-2\.0-/);
  });
});
