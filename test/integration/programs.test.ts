import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { afterAll, describe, expect, test } from 'vitest';
import { POOL_LIMITS, ProgramPool } from '../../src/adapters/programs/pool.js';
import { runProgram } from '../../src/adapters/programs/run.js';
import { until } from '../support/fleet.js';

const MIB = 1024 * 1024;
const LIMITS = { ms: 60_000, memoryBytes: 256 * MIB, outputBytes: MIB, fileBytes: MIB };
const cwd = mkdtempSync(path.join(tmpdir(), 'troupe-programs-'));
afterAll(() => rmSync(cwd, { recursive: true }));

const never = new AbortController().signal;
const shell = (script, ...args) => ({
  program: 'sh',
  args: ['-c', script, 'sh', ...args],
  cwd,
  env: { PATH: process.env.PATH },
});
const run = (command, limits = {}, signal = never) => runProgram(command, { ...LIMITS, ...limits }, signal);

/** Starts a child of its own, writes the ids of both to the file, and waits. */
const lingering = (file) => shell('sleep 600 & echo $$ $! > "$1.new"; mv "$1.new" "$1"; wait', file);
async function idsIn(file) {
  await until('the program has started', () => existsSync(path.join(cwd, file)));
  return readFileSync(path.join(cwd, file), 'utf8').trim().split(' ');
}

/** One that has ended, and only waits to be reaped, has no command line. */
function isRunning(id) {
  try {
    return readFileSync(`/proc/${id}/cmdline`).length > 0;
  } catch {
    return false;
  }
}
const ended = (ids) => until('they have ended', () => !ids.some(isRunning));

describe('a confined program', () => {
  test('gets its input and its arguments as they are, and its status comes back', async () => {
    const odd = `$(touch x) "; ' \`id\` *`;
    const exit = await run({ ...shell('cat; printf %s "$1" >&2; exit 3', odd), input: 'é\n' });
    expect(exit).toEqual({ is: 'exited', status: 3, stdout: 'é\n', stderr: odd });
  });

  test('is stopped at its limits on time, output and the size of a file', async () => {
    expect(await run(shell('sleep 600'), { ms: 50 })).toMatchObject({ is: 'exceeded', limit: 'ms' });
    expect(await run(shell('yes'))).toMatchObject({ is: 'exceeded', limit: 'outputBytes' });
    expect((await run(shell('yes > big'))).status).not.toBe(0);
    expect(readFileSync(path.join(cwd, 'big')).length).toBe(MIB);
  });

  test('keeps only the start and the end of what it complains of', async () => {
    const { stderr } = await run(shell('{ echo first; yes | head -c 20000000; echo last; } >&2'));
    expect(stderr).toMatch(/^first\n[y\n]+last\n$/);
    expect(stderr.length).toBeLessThan(MIB / 4);
  });

  test('is stopped with what it has started when it is no longer wanted', async () => {
    const ending = new AbortController();
    const exit = run(lingering('aborted'), {}, ending.signal);
    const ids = await idsIn('aborted');
    expect(ids.map(isRunning)).toEqual([true, true]);
    ending.abort(new Error('superseded'));
    await expect(exit).rejects.toThrow('superseded');
    await ended(ids);
  });

  test('leaves nothing running when it ends', async () => {
    const { stdout } = await run(shell('sleep 600 & echo $!'));
    await ended([stdout.trim()]);
  });

  test('does not outlive a replica that is killed', async () => {
    const module = new URL('../../dist/adapters/programs/run.js', import.meta.url);
    const call = `runProgram(${JSON.stringify(lingering('orphaned'))}, ${JSON.stringify(LIMITS)}, new AbortController().signal)`;
    const replica = spawn(process.execPath, ['--input-type=module', '-e', `(await import('${module}')).${call}`]);
    const ids = await idsIn('orphaned');
    expect(ids.map(isRunning)).toEqual([true, true]);
    replica.kill('SIGKILL');
    await once(replica, 'exit');
    await ended(ids);
  });
});

describe('the pool', () => {
  const exited = { is: 'exited', status: 0 };
  const task = (workload, subject) => ({ workload, subject, signal: never });

  test('gives runaways their second try one at a time, and ordinary work passes them', async () => {
    const [pool, releases] = [new ProgramPool(), []];
    const runaway = (limits) => {
      const exit = { is: 'exceeded', limit: 'ms', limits };
      if (limits.ms < POOL_LIMITS.large.render.ms) return Promise.resolve(exit);
      return new Promise((resolve) => releases.push(() => resolve(exit)));
    };
    const runaways = ['a', 'b', 'c', 'd'].map((subject) => pool.run(task('render', subject), runaway));
    expect(await pool.run(task('render', 'good'), async () => exited)).toBe(exited);
    for (const [i, outcome] of runaways.entries()) {
      await until('the next has its turn', () => releases.length > i);
      expect(releases).toHaveLength(i + 1);
      releases[i]();
      expect((await outcome).limits).toEqual(POOL_LIMITS.large.render);
    }
  });

  test('lets what is known to succeed with more memory take turns with the runaways', async () => {
    const [pool, order, releases] = [new ProgramPool(), [], []];
    const needing = (name) => (limits) => {
      if (limits.memoryBytes < POOL_LIMITS.large.render.memoryBytes) {
        return Promise.resolve({ is: 'exceeded', limit: 'memoryBytes', limits });
      }
      order.push(name);
      return name === 'big'
        ? Promise.resolve(exited)
        : new Promise((resolve) => releases.push(() => resolve({ ...exited, status: 1 })));
    };
    await pool.run(task('render', 'big'), needing('big'));
    const runs = ['a', 'b', 'c', 'd'].map((name) => pool.run(task('render', name), needing(name)));
    await until('the first is running', () => releases.length === 1);
    runs.push(pool.run(task('render', 'big'), needing('big')));
    for (let i = 0; i < 4; i++) (await until('the next is running', () => releases[i]))();
    await Promise.all(runs);
    expect(order).toEqual(['big', 'a', 'b', 'big', 'c', 'd']);
  });

  test('lets no repository that hangs delay a render, and does not try it again with more memory', async () => {
    const [pool, releases] = [new ProgramPool(), []];
    const hanging = (limits) =>
      new Promise((resolve) => releases.push(() => resolve({ is: 'exceeded', limit: 'ms', limits })));
    const fetches = ['a', 'b', 'c', 'd'].map((subject) => pool.run(task('fetch', subject), hanging));
    expect(await pool.run(task('render', 'good'), async () => exited)).toBe(exited);
    for (const release of releases) release();
    await Promise.all(fetches);
    expect(releases).toHaveLength(4);
  });
});
