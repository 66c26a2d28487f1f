// Installs the dependencies unless they are current, so that `npm start` and `npm test` work on a fresh clone.
import { spawnSync } from 'node:child_process';
import { existsSync, statSync } from 'node:fs';

const { npm_config_global: isGlobal, npm_config_install_links: copiesLinks } = process.env;
if (isGlobal === 'true' && copiesLinks !== 'true' && /_cacache.tmp.git-clone/.test(process.cwd())) {
  // It would report success.
  console.error('Add --install-links. Without it, npm links a global package to a clone that it then deletes.');
  process.exit(1);
}

const changedAt = (file) => statSync(file, { throwIfNoEntry: false })?.mtimeMs ?? 0;
const isStale = changedAt('node_modules/.package-lock.json') < changedAt('package-lock.json');

if (isStale || !existsSync('node_modules/typescript')) {
  console.error('Installing dependencies');
  // A global install from git passes its own --global on to this one.
  const flags = ['--global=false', '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  process.exit(spawnSync('npm', ['ci', ...flags], { stdio: ['ignore', 2, 2] }).status ?? 1);
}
