import type { Helm } from '../sources/helm/program.js';
import { FolderBuilder } from '../sources/repository/build/builder.js';
import type { RepositoryAccess } from '../sources/repository/follower.js';
import { Repositories } from '../sources/repository/repositories.js';
import { GitProgram } from './git/program.js';
import { HelmProgram } from './helm/program.js';
import { KustomizeProgram } from './kustomize/program.js';
import { OciRegistry } from './oci/registry.js';
import { ProgramPool } from './programs/pool.js';

/** Each is a name or a path. */
export type ProgramNames = Readonly<Partial<Record<'helm' | 'git' | 'kustomize', string>>>;

export type SourcePrograms = RepositoryAccess & { readonly helm: Helm };

/** What sources need of the outside world. The programs share one pool. */
export function sourceProgramsOf(names: ProgramNames): SourcePrograms {
  const { helm = 'helm', git = 'git', kustomize = 'kustomize' } = names;
  const pool = new ProgramPool();
  return {
    helm: new HelmProgram(helm, pool),
    repositories: new Repositories({ git: new GitProgram(git, pool), oci: new OciRegistry() }),
    builder: new FolderBuilder(new KustomizeProgram(kustomize, pool)),
  };
}
