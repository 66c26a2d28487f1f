// Installs the dependencies unless they are current, so that `npm start` and `npm test` work on a fresh clone.
import { spawnSync } from 'node:child_process';
import { statSync } from 'node:fs';

const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;

if (changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json')) {
  console.log('Installing dependencies');
  const flags = ['--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  process.exit(spawnSync('npm', ['ci', ...flags], { stdio: 'inherit' }).status ?? 1);
}
