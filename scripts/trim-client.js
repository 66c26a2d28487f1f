// Importing @kubernetes/client-node loads a generated client for every API, which costs each replica about 50 MB and a
// second. Troupe uses its KubeConfig alone, so the build keeps only what that reaches, with the licences.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { build } from 'esbuild';

const outfile = 'dist/adapters/kubernetes/client-node.js';

const { metafile } = await build({
  entryPoints: ['src/adapters/kubernetes/client-node.ts'],
  outfile,
  bundle: true,
  platform: 'node',
  format: 'esm',
  metafile: true,
  banner: { js: "import { createRequire } from 'node:module';\nconst require = createRequire(import.meta.url);" },
});

const folders = Object.keys(metafile.outputs[outfile].inputs).flatMap(
  (file) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(file)?.[0] ?? [],
);
const notices = [...new Set(folders)].sort().map((folder) => {
  const { name, version, license } = JSON.parse(readFileSync(`${folder}/package.json`, 'utf8'));
  const files = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map((file) => readFileSync(`${folder}/${file}`, 'utf8'))];
});
writeFileSync(outfile.replace(/js$/, 'licences.txt'), notices.flat().join('\n\n'));
