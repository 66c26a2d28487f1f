import { existsSync, readdirSync, readFileSync } from 'node:fs';
import path from 'node:path';
import { load } from 'js-yaml';
import semver from 'semver';
import type { JsonObject } from './json.js';
import type { Packaged, Series } from './series.js';

/** A series from a folder with archives `CHART-VERSION.tgz`, oldest first, and perhaps a `values.yaml` for all of them. */
export function historyIn(folder: string): Series {
  const file = path.join(folder, 'values.yaml');
  const values = (existsSync(file) ? (load(readFileSync(file, 'utf8')) ?? {}) : {}) as JsonObject;
  const steps = readdirSync(folder).flatMap((name): Packaged[] => {
    const [, chart, version] = /^(.+?)-(v?\d+\.\d+\.\d+.*)\.tgz$/.exec(name) ?? [];
    return chart && version ? [{ is: 'packaged', chart, version, archive: path.resolve(folder, name), values }] : [];
  });
  const [first] = steps.sort((a, b) => semver.compare(a.version, b.version));
  if (!first) throw new Error(`${folder} has no archive called CHART-VERSION.tgz`);
  return { name: first.chart, source: 'chart', steps: [...steps, { is: 'uninstall' }] };
}
