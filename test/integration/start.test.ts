import { spawnSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, expect, test } from 'vitest';
import { kubeconfigFor } from '../../src/cli/dev/lab.js';
import { CLI } from '../support/fleet.js';

const folder = mkdtempSync(path.join(tmpdir(), 'troupe-'));
afterAll(() => rmSync(folder, { recursive: true }));
const KUBECONFIG = path.join(folder, 'hub');
writeFileSync(KUBECONFIG, kubeconfigFor({ name: 'hub', url: 'https://127.0.0.1:1', certificate: '' }, {}));

test.each([
  ['--nonsense', ['--nonsense=hunter2'], {}],
  ['--probe-interval', ['--probe-interval', 'often'], {}],
  ['TROUPE_CONTROLLERS', [], { TROUPE_CONTROLLERS: 'nonsense' }],
  ['--hub-url', ['--hub-url', 'https://me:hunter2@127.0.0.1'], {}],
  ['TROUPE_REDIS', [], { TROUPE_REDIS: 'http://:hunter2@127.0.0.1:1' }],
  ['--kubeconfig', ['--kubeconfig', path.join(folder, 'absent')], {}],
])('a bad %s stops the start, is named, and shows no password', (name, args, variables) => {
  const options = { env: { KUBECONFIG, ...variables }, encoding: 'utf8', timeout: 60_000 };
  const { status, stdout, stderr } = spawnSync(process.execPath, [CLI, 'run', ...args], options);
  expect([status, stderr]).toEqual([1, expect.stringContaining(name)]);
  expect(stdout + stderr).not.toContain('hunter2');
});

test("a command's error is all that it prints, with no warning from Node", () => {
  const args = [CLI, 'status', '--kubeconfig', path.join(folder, 'absent')];
  const { stderr } = spawnSync(process.execPath, args, { env: {}, encoding: 'utf8', timeout: 60_000 });
  expect(stderr).toMatch(/^troupe: cannot use the kubeconfig .*\n$/);
});
