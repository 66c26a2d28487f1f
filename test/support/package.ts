import { execFile } from 'node:child_process';
import { copyFileSync, mkdirSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';

export const CHECKOUT = fileURLToPath(new URL('../..', import.meta.url));

// `npm test` describes the checkout in variables, which would make an npm that it starts act on the checkout too.
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(config_local_prefix|package_)/.test(name)),
);
const npm = (args, cwd) => promisify(execFile)('npm', [...args, '--ignore-scripts', '--loglevel=error'], { cwd, env });

/** Packs the built checkout, installs that in a new project at `folder`, and resolves with the path of its `troupe`. */
export async function installPackage(folder) {
  mkdirSync(folder, { recursive: true });
  const [{ filename }] = JSON.parse((await npm(['pack', '--json', '--pack-destination', folder], CHECKOUT)).stdout);
  const project = { name: 'user', private: true, type: 'module', dependencies: { troupe: `file:${filename}` } };
  writeFileSync(path.join(folder, 'package.json'), JSON.stringify(project));
  // This pins the versions, so that no one else's release can fail the tests. npm drops all that the package does not need.
  copyFileSync(path.join(CHECKOUT, 'package-lock.json'), path.join(folder, 'package-lock.json'));
  await npm(['install', '--prefer-offline', '--no-audit', '--no-fund'], folder);
  return path.join(folder, 'node_modules/.bin/troupe');
}
