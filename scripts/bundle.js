import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import path from 'node:path';
import { fileURLToPath } from 'node:url';
import { build } from 'esbuild';

const ROOT = fileURLToPath(new URL('..', import.meta.url));

function noticesOf(folder) {
  const read = (file) => readFileSync(path.resolve(ROOT, folder, file), 'utf8');
  const { name, version, license } = JSON.parse(read('package.json'));
  const files = readdirSync(path.resolve(ROOT, folder)).filter((file) => /^(licen[cs]e|notice)/i.test(file));
  return [`${name} ${version} (${license})`, ...files.map(read)];
}

/** Runs esbuild, and writes the licences of the packages that it has copied from to the file `licences`. */
export async function bundle({ licences, ...options }) {
  const { metafile } = await build({ ...options, absWorkingDir: ROOT, bundle: true, metafile: true });
  const folders = Object.values(metafile.outputs)
    .flatMap(({ inputs }) => Object.keys(inputs))
    .flatMap((input) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(input)?.[0] ?? []);
  writeFileSync(path.resolve(ROOT, licences), [...new Set(folders)].sort().flatMap(noticesOf).join('\n\n'));
}
