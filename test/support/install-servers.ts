import { locatePrograms, locateTool } from '../../src/cli/dev/programs.js';

export function setup() {
  locatePrograms(console.log);
  for (const tool of ['helm', 'weed', 'docker-compose']) locateTool(tool, console.log);
}
