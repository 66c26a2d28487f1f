import { gzipSync } from 'node:zlib';
import type { TemplateRequest, TemplateResult } from '../../sources/helm/program.js';

// `helm template` has no flag for the release's revision, and `helm upgrade` does not print `crds/`. So one more template
// goes in front of the chart, and sets the revision in the `.Release` that all of the chart's templates share.

const BLOCK = 512;
/** Helm renders the deepest path first, and ignores the name of the archive's top folder. */
const PATH = { folder: `chart/templates${'/t'.repeat(64)}`, name: 'troupe.yaml' };
const APIS = '# APIs built into Helm: ';
const REPORT = new RegExp(`^---\\n# Source: .*/t/${PATH.name}\\n${APIS}(.*)\\n`, 'm');

/** One file of a tar archive, in the ustar format. */
function tarEntry({ folder, name }: typeof PATH, text: string): Buffer {
  const size = Buffer.byteLength(text);
  const entry = Buffer.alloc(BLOCK * (1 + Math.ceil(size / BLOCK)));
  entry.write(name, 0);
  entry.write(size.toString(8), 124);
  // The checksum's own field counts as spaces, and the type that follows it is that of a plain file.
  entry.write(`${' '.repeat(8)}0`, 148);
  entry.write('ustar\u000000', 257);
  entry.write(folder, 345);
  entry.write(entry.reduce((sum, byte) => sum + byte, 0).toString(8), 148);
  entry.write(text, BLOCK);
  return entry;
}

/** The archive to give to helm. Two gzip streams in a row unpack as one, so the chart's own stays as it is. */
export function withPrelude({ archive, releaseRevision, apiVersions }: TemplateRequest): Buffer {
  const release = { Revision: releaseRevision, IsInstall: releaseRevision === 1, IsUpgrade: releaseRevision > 1 };
  const settings = Object.entries(release).map(([key, value]) => `{{- $_ := set .Release "${key}" ${value} -}}`);
  const report = apiVersions.length === 0 ? `${APIS}{{ join " " .Capabilities.APIVersions }}` : '';
  return Buffer.concat([gzipSync(tarEntry(PATH, settings.join('') + report)), Buffer.from(archive.content, 'base64')]);
}

/** What helm has printed, without what the prelude has. */
export function resultIn(printed: string, { apiVersions }: TemplateRequest): TemplateResult {
  const builtIn = apiVersions.length === 0 ? REPORT.exec(printed)?.[1] : undefined;
  if (builtIn === undefined) return { output: printed, apiVersions };
  // A copy, since a part of a string keeps all of it alive.
  return { output: printed.replace(REPORT, ''), apiVersions: structuredClone(builtIn.split(' ')) };
}
