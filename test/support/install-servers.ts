import { locatePrograms, locateTool } from '../../src/cli/dev/programs.js';
import { locateHelm } from '../differential/helm-versions.js';
import { locateChromium } from './chromium.js';

export function setup() {
  locatePrograms(console.log);
  for (const tool of [
    'helm',
    'git',
    'kustomize',
    'sshd',
    'gpg',
    'flux',
    'cosign',
    'crane',
    'weed',
    'docker-compose',
    'actionlint',
    'prometheus',
  ]) {
    locateTool(tool, console.log);
  }
  for (const major of [3, 4]) locateHelm(major);
  try {
    locateChromium(console.log);
  } catch (error) {
    // The console's tests then fail with this message, and the others can still run.
    console.error(error.message);
  }
}
