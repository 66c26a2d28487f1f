import { parseArgs } from 'node:util';
import pLimit from 'p-limit';
import { z } from 'zod';
import { generated } from './generate/series.js';
import { historyIn } from './history.js';
import { toJson } from './json.js';
import { faultsOf, notesOf, summaryOf } from './report.js';
import { REPORTED } from './reported/index.js';
import { startRig } from './rig.js';
import { runSeries, type StepResult } from './run.js';
import { APPLIERS, narrowed, type Series } from './series.js';

const [text, flag] = [{ type: 'string' }, { type: 'boolean' }] as const;
const { values } = parseArgs({
  options: {
    seed: text,
    count: text,
    reported: text,
    chart: text,
    adopt: text,
    object: text,
    print: flag,
    verbose: flag,
  },
});
const number = z.coerce.number().int().nonnegative();
const seed = number.default(Date.now() % 1_000_000).parse(values.seed);
const count = number.default(20).parse(values.count);

function chosen(): Series[] {
  const { chart, reported, adopt } = values;
  if (chart)
    return [{ ...historyIn(chart), ...(adopt && { adoption: { from: z.enum(APPLIERS).parse(adopt), at: 1 } }) }];
  if (reported) return REPORTED.filter(({ name }) => new RegExp(reported).test(name));
  return Array.from({ length: count }, (_, index) => generated(seed + index));
}

async function run(all: readonly Series[]): Promise<void> {
  process.env.GOGC ??= '400';
  for (const signal of ['SIGINT', 'SIGTERM']) process.once(signal, () => process.exit(130));
  const rig = await startRig();
  const limit = pLimit(3);
  const report = async (series: Series): Promise<StepResult[]> => {
    const steps = await runSeries(rig, series);
    const faults = faultsOf(series, steps);
    const adoption = series.adoption ? `, adopted from ${series.adoption.from} at step ${series.adoption.at}` : '';
    console.log(`${faults.length > 0 ? 'FAILED' : 'ok'} ${series.name} (${series.source}${adoption})`);
    for (const line of faults) console.log(`  FAULT ${line}`);
    for (const line of values.verbose ? notesOf(series, steps) : []) console.log(`  note ${line}`);
    if (faults.length > 0) process.exitCode = 1;
    return steps;
  };
  const results = await Promise.all(all.map((series) => limit(report, series)));
  console.log(summaryOf(results.flat()));
  if (process.exitCode) console.log(`The logs are in ${rig.lab.folder}`);
  await rig.close({ keepLogs: Boolean(process.exitCode) });
}

const all = chosen().map((series) => (values.object ? narrowed(series, values.object) : series));
if (all.length === 0) throw new Error('no series is chosen');
if (values.print) console.log(toJson(all, 1));
else await run(all);
