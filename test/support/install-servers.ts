import { locatePrograms } from '../../src/cli/dev/programs.js';

export function setup() {
  locatePrograms(console.log);
}
