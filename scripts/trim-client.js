// Importing @kubernetes/client-node loads a generated client for every API, which costs each replica about 50 MB and a
// second. Troupe uses its KubeConfig alone, so the build keeps only what that reaches.
import path from 'node:path';
import { bundle } from './bundle.js';

/** The generated classes set static fields, which would otherwise keep every one of them in. */
const generatedIsPure = {
  name: 'generated-is-pure',
  setup: (build) =>
    build.onResolve({ filter: /^\./ }, ({ path: file, resolveDir }) => {
      const resolved = path.join(resolveDir, file);
      return /client-node.dist.gen\b/.test(resolved) ? { path: resolved, sideEffects: false } : undefined;
    }),
};

await bundle({
  entryPoints: ['src/adapters/kubernetes/client-node.ts'],
  outfile: 'dist/adapters/kubernetes/client-node.js',
  licences: 'dist/adapters/kubernetes/client-node.licences.txt',
  platform: 'node',
  format: 'esm',
  plugins: [generatedIsPure],
  banner: { js: "import { createRequire } from 'node:module';\nconst require = createRequire(import.meta.url);" },
});
