import { spawnSync } from 'node:child_process';
import { accessSync, constants, existsSync, rmSync } from 'node:fs';
import { homedir } from 'node:os';
import path from 'node:path';

const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl', 'redis-server'] as const;
const SERVER_PACKAGES = ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd', 'redis-server'];
const TOOL_PACKAGES = { helm: 'kubernetes-helm', weed: 'seaweedfs', 'docker-compose': 'docker-compose' } as const;
const INSTALLERS = ['micromamba', 'mamba', 'conda'];

/** The path of each program that a local fleet needs. */
export type Programs = Readonly<Record<(typeof SERVERS)[number], string>>;
export type Say = (line: string) => void;

/** Programs that are installed together, in one folder of the cache. */
interface Bundle<N extends string> {
  readonly folder: string;
  readonly title: string;
  readonly names: readonly N[];
  readonly packages: readonly string[];
}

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

function findAll<N extends string>(names: readonly N[], folders: readonly string[]): Record<N, string> | undefined {
  const found = names.map((name) => [name, find(name, folders)]);
  return found.every(([, file]) => file) ? (Object.fromEntries(found) as Record<N, string>) : undefined;
}

/** Takes the programs from `PATH` if all are there. Otherwise they are installed once, from conda-forge. */
function locate<N extends string>(bundle: Bundle<N>, say: Say, env: NodeJS.ProcessEnv): Record<N, string> {
  const { names, packages } = bundle;
  const onPath = (env.PATH ?? '').split(path.delimiter).filter(Boolean);
  const prefix = path.join(env.XDG_CACHE_HOME || path.join(homedir(), '.cache'), 'troupe', bundle.folder);
  const present = findAll(names, onPath) ?? findAll(names, [path.join(prefix, 'bin')]);
  if (present) return present;

  // A shell that has activated one of them often has it only as a function, and names the program in a variable.
  const installer = [...INSTALLERS.map((name) => find(name, onPath)), env.MAMBA_EXE, env.CONDA_EXE].find(
    (file) => file && existsSync(file),
  );
  if (!installer) {
    const missing = names.filter((name) => !find(name, onPath)).join(', ');
    throw new Error(
      `a local fleet needs ${missing}. Install micromamba (https://mamba.readthedocs.io), mamba or conda, with which Troupe fetches them, or put them on PATH`,
    );
  }
  say(`Installing ${bundle.title} from conda-forge into ${prefix} (only this once)`);
  rmSync(prefix, { recursive: true, force: true });
  const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
  const { status } = spawnSync(installer, [...args, ...packages], { stdio: ['ignore', 'ignore', 'inherit'], env });
  const installed = status === 0 ? findAll(names, [path.join(prefix, 'bin')]) : undefined;
  if (installed) return installed;
  rmSync(prefix, { recursive: true, force: true });
  throw new Error(
    `${path.basename(installer)} could not install ${packages.join(' ')}. Put ${names.join(', ')} on PATH instead`,
  );
}

export function locatePrograms(say: Say, env = process.env): Programs {
  const title = 'etcd, Kubernetes and Redis';
  return locate({ folder: 'servers', title, names: SERVERS, packages: SERVER_PACKAGES }, say, env);
}

export function locateTool(name: keyof typeof TOOL_PACKAGES, say: Say, env = process.env): string {
  return locate({ folder: name, title: name, names: [name], packages: [TOOL_PACKAGES[name]] }, say, env)[name];
}
