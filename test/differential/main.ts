import { parseArgs } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import { generated } from './generate/series.js';
import { historyIn } from './history.js';
import { toJson } from './json.js';
import { faultsOf, notesOf, summaryOf } from './report.js';
import { REPORTED } from './reported/index.js';
import { type Rig, startRig } from './rig.js';
import { runSeries, type StepResult } from './run.js';
import { APPLIERS, narrowed, runsAlone, type Series } from './series.js';

const SIDE_BY_SIDE = 3;

const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
const { values, positionals: folders } = parseArgs({
  options: { seed: text, count: text, reported: text, adopt: text, object: text, print: flag, verbose: flag },
  allowPositionals: true,
});

function chosen(): Series[] {
  const { reported, adopt } = values;
  const number = z.coerce.number().int().nonnegative();
  const seed = number.default(Date.now() % 1_000_000).parse(values.seed);
  const count = number.default(reported || folders.length > 0 ? 0 : 20).parse(values.count);
  const adoption = adopt ? { from: z.enum(APPLIERS).extract(['helm3', 'helm4']).parse(adopt), at: 1 } : undefined;
  return [
    ...REPORTED.filter(({ name }) => reported && new RegExp(reported).test(name)),
    ...Array.from({ length: count }, (_, index) => generated(seed + index)),
    ...folders.map((folder) => ({ ...historyIn(folder), adoption })),
  ];
}

async function report(rig: Rig, series: Series): Promise<StepResult[]> {
  const steps = await runSeries(rig, series);
  const faults = faultsOf(series, steps);
  const adoption = series.adoption ? `, adopted from ${series.adoption.from} at step ${series.adoption.at}` : '';
  console.log(`${faults.length > 0 ? 'FAILED' : 'ok'} ${series.name} (${series.source}${adoption})`);
  for (const line of faults) console.log(`  FAULT ${line}`);
  for (const line of values.verbose ? notesOf(series, steps) : []) console.log(`  note ${line}`);
  if (faults.length > 0) process.exitCode = 1;
  return steps;
}

async function run(all: readonly Series[]): Promise<void> {
  process.env.GOGC ??= '400';
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
  const [rig, limit] = [await startRig(), pLimit(SIDE_BY_SIDE)];
  const results = await Promise.all(all.filter((each) => !runsAlone(each)).map((each) => limit(report, rig, each)));
  for (const each of all.filter(runsAlone)) results.push(await report(rig, each));
  console.log(summaryOf(results.flat()));
  if (process.exitCode) console.log(`The logs are in ${rig.lab.folder}`);
  await rig.close({ keepLogs: Boolean(process.exitCode) });
}

const all = chosen().map((series) => (values.object ? narrowed(series, values.object) : series));
if (all.length === 0) throw new Error('no series is chosen');
if (values.print) console.log(toJson(all, 1));
else await run(all);
