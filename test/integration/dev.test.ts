import { spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { CLI, until } from '../support/fleet.js';

function scratchFolder() {
  const folder = mkdtempSync(path.join(tmpdir(), 'troupe-dev-'));
  onTestFinished(() => rmSync(folder, { recursive: true, force: true }));
  return folder;
}

test('the tour delivers the example, stays up, and leaves nothing behind when interrupted', async () => {
  const folder = scratchFolder();
  const dev = spawn(process.execPath, [CLI, 'dev'], { env: { ...process.env, TMPDIR: folder } });
  onTestFinished(() => dev.kill());
  let output = '';
  for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (text) => (output += text));
  await until('the tour has ended', () => output.includes('Ctrl-C') || dev.exitCode !== null, 150_000);
  expect(output).toMatch(
    /Hello from east[^]*Hello from west[^]*On staging, which is not selected[^]*Hello, east[^]*Howdy, west[^]*export KUBECONFIG=/,
  );

  const [, replica, token] = /(http:\S+)\/console\/#token=(\S+)/.exec(output);
  const viewer = await fetch(`${replica}/console/api/viewer`, { headers: { authorization: `Bearer ${token}` } });
  expect(await viewer.json()).toMatchObject({ user: 'admin', isAdministrator: true });

  // Every server and replica has a file of the fleet on its command line.
  const processes = () =>
    spawnSync('ps', ['-Aww', '-o', 'args'], { encoding: 'utf8' })
      .stdout.split('\n')
      .filter((line) => line.includes(folder));
  expect(processes().filter((line) => line.includes('kube-apiserver'))).toHaveLength(5);
  dev.kill('SIGINT');
  expect(await once(dev, 'exit')).toEqual([0, null]);
  expect([processes(), readdirSync(folder)]).toEqual([[], []]);
});

test('with neither the servers nor an installer, one message says what to install', () => {
  const folder = scratchFolder();
  const { status, stderr } = spawnSync(process.execPath, [CLI, 'dev', '--exit'], {
    env: { PATH: folder, XDG_CACHE_HOME: folder },
    encoding: 'utf8',
  });
  expect(status).toBe(1);
  expect(stderr).toMatch(/^troupe: a local fleet needs etcd, kube-apiserver.*Install micromamba.*\n$/);
});
