// Bundles the server and the web console into dist. The types there come from tsc.
import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

process.chdir(fileURLToPath(new URL('..', import.meta.url)));
const manifestIn = (folder) => JSON.parse(readFileSync(path.join(folder, 'package.json'), 'utf8'));

function noticesOf(folder) {
  const { name, version, license } = manifestIn(folder);
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(path.join(folder, file), 'utf8'))];
}

/** Runs esbuild, and writes the licences of the packages that it has copied from beside the output. */
async function bundle(options) {
  const { metafile } = await build({
    ...options,
    absWorkingDir: process.cwd(),
    bundle: true,
    metafile: true,
    target: 'es2023',
  });
  const folders = Object.values(metafile.outputs)
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []);
  writeFileSync(
    path.join(options.outdir, 'licences.txt'),
    [...new Set(folders)].sort().flatMap(noticesOf).join('\n\n'),
  );
}

/** The client's generated classes set static fields, which would otherwise keep every one of them in. */
const generatedIsPure = {
  name: 'generated-is-pure',
  setup: (build) =>
    build.onResolve({ filter: /^\./ }, ({ path: file, resolveDir }) => {
      const resolved = path.join(resolveDir, file);
      return /client-node.dist.gen\b/.test(resolved) ? { path: resolved, sideEffects: false } : undefined;
    }),
};

rmSync('dist/chunks', { recursive: true, force: true });
await bundle({
  // The integration tests load the last two by themselves.
  entryPoints: ['index', 'cli/main', 'api/yaml-worker', 'adapters/kubernetes/client-node', 'adapters/programs/run'].map(
    (name) => `src/${name}.ts`,
  ),
  outdir: 'dist',
  platform: 'node',
  format: 'esm',
  // What is imported on demand stays in a chunk of its own.
  splitting: true,
  chunkNames: 'chunks/[name]-[hash]',
  sourcemap: true,
  // The devDependencies that src imports are bundled, because Troupe uses a small part of each. Importing all of the
  // Kubernetes client costs about 50 MB and a second.
  external: Object.keys(manifestIn('.').dependencies),
  plugins: [generatedIsPure],
  // Some of the client's dependencies are CommonJS.
  banner: {
    js: "import { createRequire as requireFor } from 'node:module';\nconst require = requireFor(import.meta.url);",
  },
});

await bundle({
  entryPoints: [
    'web/index.html',
    'web/icon.svg',
    'web/queues.ts',
    { in: 'web/main.tsx', out: 'console' },
    { in: 'web/styles/index.css', out: 'console' },
    { in: 'web/styles/queues.css', out: 'queues' },
  ],
  loader: { '.html': 'copy', '.svg': 'copy' },
  outdir: 'dist/web',
  minify: true,
});
