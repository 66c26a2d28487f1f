import { spawnSync } from 'node:child_process';
import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import path from 'node:path';
import { dump, load } from 'js-yaml';
import { expect, onTestFinished, test } from 'vitest';
import { locateTool } from '../../src/cli/dev/programs.js';

const WORKFLOW = '.github/workflows/ci.yaml';
const { jobs, permissions } = load(readFileSync(WORKFLOW, 'utf8'));
const OPTIONS = { encoding: 'utf8', timeout: 60_000 };

const jobsBefore = (name) => (jobs[name].needs ?? []).flatMap((each) => [each, ...jobsBefore(each)]);

test('actionlint finds no fault in the workflow', () => {
  const { status, stdout, stderr } = spawnSync(locateTool('actionlint', console.log), [WORKFLOW], OPTIONS);
  expect([stdout + stderr, status]).toEqual(['', 0]);
});

test('a job gets a secret or a right to write only on a tag, after the tests and the check of the version', () => {
  expect(permissions).toEqual({ contents: 'read' });
  expect(jobs.version.if).toBe("github.ref_type == 'tag'");
  const privileged = Object.keys(jobs).filter((name) => /"write|secrets\./.test(JSON.stringify(jobs[name])));
  expect(privileged).toEqual(['image', 'chart', 'package']);
  for (const name of privileged) {
    expect(jobsBefore(name)).toEqual(expect.arrayContaining(['test', 'version']));
    // A condition such as always() would run it after a failure.
    expect(jobs[name].if).toBeUndefined();
  }
});

test.for([
  ['v1.2.3', {}, 0, /^1\.2\.3\n$/],
  ['1.2.3', {}, 1, /needs "v1\.2\.3"/],
  ['v1.2.4', { version: '1.2.4', appVersion: '1.2.4' }, 1, /version in package\.json/],
  ['v1.2.3', { version: '1.2.2' }, 1, /the version in Chart\.yaml/],
  ['v1.2.3', { appVersion: '1.2.2' }, 1, /appVersion in Chart\.yaml/],
])('a tag is released only if the package and the chart have its version: %s, %j', ([tag, chart, code, output]) => {
  const cwd = mkdtempSync(path.join(tmpdir(), 'troupe-release-'));
  onTestFinished(() => rmSync(cwd, { recursive: true }));
  mkdirSync(path.join(cwd, 'deploy/chart'), { recursive: true });
  writeFileSync(path.join(cwd, 'package.json'), JSON.stringify({ version: '1.2.3' }));
  writeFileSync(path.join(cwd, 'deploy/chart/Chart.yaml'), dump({ version: '1.2.3', appVersion: '1.2.3', ...chart }));
  const script = path.resolve('scripts/release-version.js');
  const { status, stdout, stderr } = spawnSync(process.execPath, [script, tag], { ...OPTIONS, cwd });
  expect([status, stdout + stderr]).toEqual([code, expect.stringMatching(output)]);
});
