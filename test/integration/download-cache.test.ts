import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { promisify } from 'node:util';
import { expect, onTestFinished, test } from 'vitest';
import { locateChromium } from '../support/chromium.js';
import { until } from '../support/fleet.js';

/** Writes the program first, and the rest of the package only once the file `NAME.status` gives it a status to end with. */
const INSTALLER = `#!/bin/sh
while [ "$1" != --prefix ]; do shift; done
mkdir -p "$2/bin" && echo "$NAME" > "$2/bin/node" && chmod +x "$2/bin/node"
touch "$NAME.started"
for _ in $(seq 1200); do [ -s "$NAME.status" ] && break; sleep 0.05; done
echo "$NAME" > "$2/library"
exit "$(cat "$NAME.status")"
`;

/** An empty cache, and a stand-in for micromamba. */
function useCache() {
  const cwd = mkdtempSync(path.join(tmpdir(), 'troupe-cache-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  writeFileSync(path.join(cwd, 'micromamba'), INSTALLER, { mode: 0o755 });
  const env = { PATH: `${cwd}:${process.env.PATH}`, XDG_CACHE_HOME: cwd };
  const args = [path.resolve('scripts/node-folder.js'), '24'];
  const locate = async (NAME) =>
    (await promisify(execFile)(process.execPath, args, { cwd, env: { ...env, NAME } })).stdout.trim();
  const hasStarted = (name) => existsSync(path.join(cwd, `${name}.started`));
  const begin = async (name) => {
    const located = locate(name);
    await until(`${name} is half done`, () => hasStarted(name));
    return (status = 0) => {
      writeFileSync(path.join(cwd, `${name}.status`), String(status));
      return located;
    };
  };
  return { cwd, cache: path.join(cwd, 'troupe'), locate, hasStarted, begin };
}

const authorsOf = (bin) => ['node', '../library'].map((file) => readFileSync(path.join(bin, file), 'utf8').trim());

test('two processes that download at once both get the one whole copy, and a third downloads nothing', async () => {
  const { cache, locate, hasStarted, begin } = useCache();
  const [finishSlow, finishFast] = [await begin('slow'), await begin('fast')];
  const bin = await finishFast();
  expect([await finishSlow(), await locate('third'), hasStarted('third')]).toEqual([bin, bin, false]);
  expect(authorsOf(bin)).toEqual(['fast', 'fast']);
  expect(readdirSync(cache).sort()).toEqual([expect.stringMatching(/^\.node-24-/), 'node-24']);
});

test('a download that fails leaves nothing, and takes nothing from one that has succeeded', async () => {
  const { cache, begin } = useCache();
  const [finishFirst, finishSecond, finishGood] = [await begin('first'), await begin('second'), await begin('good')];
  await expect(finishFirst(1)).rejects.toThrow('micromamba could not install nodejs=24');
  const bin = await finishGood();
  await expect(finishSecond(1)).rejects.toThrow('micromamba could not install nodejs=24');
  expect(authorsOf(bin)).toEqual(['good', 'good']);
  expect(readdirSync(cache)).toHaveLength(2);
});

test('an entry that has lost its programs is downloaded again', async () => {
  const { cache, begin } = useCache();
  mkdirSync(path.join(cache, 'node-24/bin'), { recursive: true });
  const finish = await begin('again');
  expect(authorsOf(await finish())).toEqual(['again', 'again']);
});

test('a browser that is named or on PATH is used, and none is downloaded', () => {
  const { cwd, cache } = useCache();
  const [env, installed] = [{ PATH: cwd, XDG_CACHE_HOME: cwd }, path.join(cwd, 'google-chrome')];
  writeFileSync(installed, '', { mode: 0o755 });
  expect(locateChromium(console.log, env)).toBe(installed);
  expect(locateChromium(console.log, { ...env, CHROMIUM: '/opt/mine' })).toBe('/opt/mine');
  expect(existsSync(cache)).toBe(false);
});
