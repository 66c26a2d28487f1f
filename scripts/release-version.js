// Prints the version that a tag releases, and fails if the package or the chart in this folder has another.
import { readFileSync } from 'node:fs';
import { load } from 'js-yaml';

const [tag = ''] = process.argv.slice(2);
const { version } = JSON.parse(readFileSync('package.json', 'utf8'));
const chart = load(readFileSync('deploy/chart/Chart.yaml', 'utf8'));
const stated = {
  'version in package.json': version,
  'version in Chart.yaml': chart.version,
  'appVersion in Chart.yaml': chart.appVersion,
};

const differing = Object.entries(stated).filter(([, each]) => tag !== `v${each}`);
for (const [where, each] of differing) console.error(`The tag is "${tag}", but the ${where} needs "v${each}"`);
if (differing.length > 0) process.exit(1);
console.log(version);
