import { spawnSync } from 'node:child_process';
import path from 'node:path';
import { cached, cacheFolder, isExecutable, onPath } from './cache.js';

const SERVERS = ['etcd', 'kube-apiserver', 'kube-controller-manager', 'kubectl', 'redis-server'] as const;
const SERVER_PACKAGES = ['kubernetes-server=1.34', 'kubernetes-client=1.34', 'etcd', 'redis-server'];
const TOOL_PACKAGES = {
  helm: 'kubernetes-helm',
  git: 'git',
  kustomize: 'kustomize',
  sshd: 'openssh',
  gpg: 'gnupg',
  flux: 'flux',
  cosign: 'cosign',
  crane: 'crane',
  weed: 'seaweedfs',
  'docker-compose': 'docker-compose',
  actionlint: 'actionlint',
  prometheus: 'prometheus',
} as const;
const INSTALLERS = ['micromamba', 'mamba', 'conda'];
export const DOWNLOAD_MS = 30 * 60_000;

/** The path of each program that a local fleet needs. */
export type Programs = Readonly<Record<(typeof SERVERS)[number], string>>;
export type Say = (line: string) => void;

/** Programs that are installed together, in one folder of the cache. */
export interface Bundle<N extends string> {
  readonly folder: string;
  readonly title: string;
  readonly names: readonly N[];
  readonly packages: readonly string[];
}

/** The folder with the bundle's programs, which are installed once, from conda-forge. */
export function fromCondaForge(bundle: Bundle<string>, say: Say, env = process.env): string {
  const { names, packages } = bundle;
  const install = (prefix: string): void => {
    // A shell that has activated one of them often has it only as a function, and names the program in a variable.
    const installer = [...INSTALLERS.map((name) => onPath(name, env)), env.MAMBA_EXE, env.CONDA_EXE].find(
      (file) => file && isExecutable(file),
    );
    if (!installer) {
      const missing = names.filter((name) => !onPath(name, env)).join(', ') || bundle.title;
      throw new Error(
        `a local fleet needs ${missing}. Install micromamba (https://mamba.readthedocs.io), mamba or conda, with which Troupe fetches them, or put them on PATH`,
      );
    }
    say(`Installing ${bundle.title} from conda-forge into ${cacheFolder(env)} (only this once)`);
    const args = ['create', '--yes', '--quiet', '--prefix', prefix, '--override-channels', '--channel', 'conda-forge'];
    const { status } = spawnSync(installer, [...args, ...packages], {
      stdio: ['ignore', 'ignore', 'inherit'],
      env,
      timeout: DOWNLOAD_MS,
    });
    if (status === 0) return;
    throw new Error(
      `${path.basename(installer)} could not install ${packages.join(' ')}. Put ${names.join(', ')} on PATH instead`,
    );
  };
  return cached({ name: bundle.folder, programs: names, install }, env);
}

/** Takes the programs from `PATH` if all are there, and otherwise from conda-forge. */
export function locate<N extends string>(bundle: Bundle<N>, say: Say, env = process.env): Record<N, string> {
  const folder = bundle.names.every((name) => onPath(name, env)) ? undefined : fromCondaForge(bundle, say, env);
  const files = bundle.names.map((name) => [name, folder ? path.join(folder, name) : onPath(name, env)]);
  return Object.fromEntries(files) as Record<N, string>;
}

export function locatePrograms(say: Say, env = process.env): Programs {
  const title = 'etcd, Kubernetes and Redis';
  return locate({ folder: 'servers', title, names: SERVERS, packages: SERVER_PACKAGES }, say, env);
}

export function locateTool(name: keyof typeof TOOL_PACKAGES, say: Say, env = process.env): string {
  return locate({ folder: name, title: name, names: [name], packages: [TOOL_PACKAGES[name]] }, say, env)[name];
}

/** The path of each program that renders add-ons, by the name of its flag. */
export type Tools = Readonly<Record<'helm' | 'git' | 'kustomize', string>>;

export function locateTools(say: Say): Tools {
  return { helm: locateTool('helm', say), git: locateTool('git', say), kustomize: locateTool('kustomize', say) };
}
