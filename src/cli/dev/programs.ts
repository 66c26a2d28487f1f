import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';

const NAMES = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl', 'redis-server'] as const;
const PACKAGES = ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd', 'redis-server'];
const INSTALLERS = ['micromamba', 'mamba', 'conda'];

/** The path of each program that a local fleet needs. */
export type Programs = Readonly<Record<(typeof NAMES)[number], string>>;

function find(name: string, folders: readonly string[]): string | undefined {
  return folders
    .map((folder) => path.join(folder, name))
    .find((file) => {
      try {
        accessSync(file, constants.X_OK);
        return true;
      } catch {
        return false;
      }
    });
}

function findAll(folders: readonly string[]): Programs | undefined {
  const found = NAMES.map((name) => [name, find(name, folders)]);
  return found.every(([, file]) => file) ? (Object.fromEntries(found) as Programs) : undefined;
}

/** Takes the programs from `PATH` if all are there. Otherwise they are installed once, from conda-forge. */
export function locatePrograms(say: (line: string) => void, env = process.env): Programs {
  const onPath = (env.PATH ?? '').split(path.delimiter).filter(Boolean);
  const prefix = path.join(env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'troupe', 'servers');
  const present = findAll(onPath) ?? findAll([path.join(prefix, 'bin')]);
  if (present) return present;

  // A shell that has activated one of them often has it only as a function, and names the program in a variable.
  const installer = [...INSTALLERS.map((name) => find(name, onPath)), env.MAMBA_EXE, env.CONDA_EXE].find(
    (file) => file && existsSync(file),
  );
  if (!installer) {
    const missing = NAMES.filter((name) => !find(name, onPath)).join(', ');
    throw new Error(
      `a local fleet needs ${missing}. Install micromamba (https://mamba.readthedocs.io), mamba or conda, with which Troupe fetches them, or put them on PATH`,
    );
  }
  say(`Installing etcd, Kubernetes and Redis from conda-forge into ${prefix} (only this once)`);
  rmSync(prefix, { recursive: true, force: true });
  const args = [
    'create',
    '--yes',
    '--quiet',
    '--prefix',
    prefix,
    '--override-channels',
    '--channel',
    'conda-forge',
    ...PACKAGES,
  ];
  const { status } = spawnSync(installer, args, { stdio: ['ignore', 'ignore', 'inherit'], env });
  const installed = status === 0 ? findAll([path.join(prefix, 'bin')]) : undefined;
  if (installed) return installed;
  rmSync(prefix, { recursive: true, force: true });
  throw new Error(
    `${path.basename(installer)} could not install ${PACKAGES.join(' ')}. Put ${NAMES.join(', ')} on PATH instead`,
  );
}
