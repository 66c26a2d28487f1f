// Prints the folder that holds a major version of Node, from conda-forge.
// Usage: PATH="$(node scripts/node-folder.js 24):$PATH" npm test
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const [major = ''] = process.argv.slice(2);
if (!/^\d+$/.test(major)) {
  console.error('usage: node scripts/node-folder.js MAJOR_VERSION');
  process.exit(2);
}

// Node 20 cannot import TypeScript.
const entryPoints = [fileURLToPath(new URL('../src/cli/dev/programs.ts', import.meta.url))];
const { outputFiles } = await build({ entryPoints, bundle: true, platform: 'node', format: 'esm', write: false });
const { fromCondaForge } = await import(`data:text/javascript,${encodeURIComponent(outputFiles[0].text)}`);

const bundle = { folder: `node-${major}`, title: `Node ${major}`, names: ['node'], packages: [`nodejs=${major}`] };
try {
  console.log(fromCondaForge(bundle, console.error));
} catch (error) {
  console.error(error.message);
  process.exit(1);
}
