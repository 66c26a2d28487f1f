import { execFile, spawn, spawnSync } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { until } from '../support/fleet.js';
import { CHECKOUT, installPackage } from '../support/package.js';

// Everything here uses the packed package, installed outside the checkout.

const project = mkdtempSync(path.join(tmpdir(), 'troupe-package-'));
const node = (...args) => promisify(execFile)(process.execPath, args, { cwd: project });
let troupe;

beforeAll(async () => void (troupe = await installPackage(project)));
afterAll(() => rmSync(project, { recursive: true, force: true }));

test('it brings the chart, and no development tool', () => {
  const has = (file) => existsSync(path.join(project, 'node_modules', file));
  expect(['troupe/deploy/chart/rights.yaml', 'typescript', 'vitest'].map(has)).toEqual([true, false, false]);
});

test.for([
  ['licences.txt', /@kubernetes\/client-node [^]*Apache License/],
  ['web/licences.txt', /preact [^]*MIT License/],
])('it brings the licences of what it bundles: %s', ([file, notice]) => {
  expect(readFileSync(path.join(project, 'node_modules/troupe/dist', file), 'utf8')).toMatch(notice);
});

test('the library imports, with types that are complete and catch a mistake', async () => {
  const source = `
    import { createServer, ManagedClusters, type ObjectOf, type ServerConfig } from 'troupe';

    export const config: ServerConfig = { name: 'mine', globalSetup: ({ log }) => log.info('ready') };
    export const accepts = ({ spec }: ObjectOf<typeof ManagedClusters>): boolean => spec?.hubAcceptsClient ?? false;
    // @ts-expect-error A name is text.
    export const wrong: ServerConfig = { name: 1 };
    // @ts-expect-error The types of what Troupe depends on are there too.
    export const alsoWrong: ServerConfig = { name: 'mine', globalSetup: ({ log }) => log.shout() };
    console.log(typeof createServer, ManagedClusters.plural);`;
  writeFileSync(path.join(project, 'main.ts'), source);
  const tsc = path.join(CHECKOUT, 'node_modules/typescript/bin/tsc');
  const { stdout } = await node(
    tsc,
    '--strict',
    '--module',
    'nodenext',
    '--lib',
    'es2023',
    '--skipDefaultLibCheck',
    'main.ts',
  ).catch((failure) => failure);
  expect(stdout).toBe('');
  expect((await node('main.js')).stdout).toBe('function managedclusters\n');
});

describe('troupe dev', () => {
  const folder = mkdtempSync(path.join(project, 'fleet-'));
  let dev;
  let output = '';
  afterAll(() => dev?.kill());

  test('starts `troupe run`, delivers the examples, and prints a link that signs in', async () => {
    dev = spawn(troupe, ['dev'], { cwd: project, env: { ...process.env, TMPDIR: folder } });
    for (const stream of [dev.stdout, dev.stderr]) stream.on('data', (text) => (output += text));
    await until('the tour has ended', () => output.includes('Ctrl-C') || dev.exitCode !== null, 150_000);
    expect(output).toMatch(
      /Hello from east[^]*Hello from west[^]*On staging, which is not selected[^]*Hello, east[^]*Howdy, west[^]*export KUBECONFIG=/,
    );
    expect(output).toContain('hello is available on staging');

    const [, replica, token] = /(http:\S+)\/console\/#token=(\S+)/.exec(output);
    const viewer = await fetch(`${replica}/console/api/viewer`, { headers: { authorization: `Bearer ${token}` } });
    expect(await viewer.json()).toMatchObject({ user: 'admin', isAdministrator: true });
    expect(await (await fetch(`${replica}/console/`)).text()).toContain('<script');
  });

  test("the README's commands work as they are written", async () => {
    const cwd = path.join(project, 'node_modules/troupe');
    const [pasted] = /^ +export KUBECONFIG=[^]*?\n\n/m.exec(output);
    const [, commands] = /^## Promote a release[^]*?```sh\n([^]*?)\n```/m.exec(
      readFileSync(`${cwd}/README.md`, 'utf8'),
    );
    let transcript = '';
    for (const line of commands.split('\n')) {
      const script = `shopt -s expand_aliases\n${pasted}${line}`;
      const {
        code = 0,
        stdout,
        stderr,
      } = await promisify(execFile)('bash', ['-c', script], { cwd }).catch((failure) => failure);
      transcript += `$ ${line.split('#')[0]}\n${stdout}${stderr}`;
      expect(code, transcript).toBe(Number(/exits with (\d)/.exec(line)?.[1] ?? 0));
    }
    expect(transcript).toMatch(
      /4 of 4 ready[^]*AwaitingApproval[^]*3 clusters would change[^]*revision 2: 4 of 4 ready[^]*TooManyFailures[^]*nginx:no-such-tag[^]*revision 2 \(3 undone\): 4 of 4 ready/,
    );
  });

  test('leaves nothing behind when it is interrupted', async () => {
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

  test('with neither the servers nor an installer, says in one message what to install', () => {
    const empty = mkdtempSync(path.join(project, 'empty-'));
    const { status, stderr } = spawnSync(process.execPath, [troupe, 'dev', '--exit'], {
      env: { PATH: empty, XDG_CACHE_HOME: empty },
      encoding: 'utf8',
    });
    expect(status).toBe(1);
    expect(stderr).toMatch(/^troupe: a local fleet needs etcd, kube-apiserver.*Install micromamba.*\n$/);
  });
});
