import path from 'node:path';
import { fromCondaForge } from '../../src/cli/dev/programs.js';

/** A helm on `PATH` could be of either version, so both come from conda-forge. */
export function locateHelm(major: 3 | 4): string {
  const bundle = {
    folder: `helm${major}`,
    title: `Helm ${major}`,
    names: ['helm'],
    packages: [`kubernetes-helm=${major}`],
  };
  return path.join(fromCondaForge(bundle, console.log), 'helm');
}
