// Importing @kubernetes/client-node loads a generated client for every API, which costs each replica about 50 MB and a
// second. Troupe uses its KubeConfig alone, so the build keeps only what that reaches.
import { bundle } from './bundle.js';

await bundle({
  entryPoints: ['src/adapters/kubernetes/client-node.ts'],
  outfile: 'dist/adapters/kubernetes/client-node.js',
  licences: 'dist/adapters/kubernetes/client-node.licences.txt',
  platform: 'node',
  format: 'esm',
  banner: { js: "import { createRequire } from 'node:module';\nconst require = createRequire(import.meta.url);" },
});
