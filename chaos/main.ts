import { randomInt } from 'node:crypto';
import path from 'node:path';
import { Command } from 'commander';
import { Lab } from '../src/cli/dev/lab.js';
import { locatePrograms } from '../src/cli/dev/programs.js';
import { duration, type Flag, readFlags, wholeNumber, withFlags } from '../src/cli/flags.js';
import { interruption } from '../src/cli/interruption.js';
import { messageOf } from '../src/system/errors.js';
import { FAULTS } from './faults.js';
import { formatReport, type Report } from './report.js';
import { Rig } from './rig.js';
import { type Plan, runChaos } from './run.js';
import { Workload } from './workload.js';

const SEEDS = 2 ** 32;
const DEFAULT_FAULTS = 2 * FAULTS.length;

function optional(parse: Flag<number>['parse']): Flag<number | undefined>['parse'] {
  return (text, flag) => (text === undefined ? undefined : parse(text, flag));
}

const FLAGS = {
  seed: { value: '<N>', help: 'chooses the faults (default: random)', parse: optional(wholeNumber(SEEDS)) },
  faults: {
    value: '<N>',
    help: `stop after this many faults (default without --duration: ${DEFAULT_FAULTS})`,
    parse: optional(wholeNumber(100_000)),
  },
  duration: { value: '<DURATION>', help: 'start no fault after this long', parse: optional(duration(1000)) },
} satisfies Record<string, Flag<unknown>>;

function readPlan(): Plan {
  const command = new Command('npm run chaos --').description('Inflicts faults on real Troupe replicas, on loopback.');
  const { seed = randomInt(SEEDS), faults, duration } = readFlags(withFlags(command, FLAGS).parse(), FLAGS);
  return { seed, faults: faults ?? (duration ? Infinity : DEFAULT_FAULTS), durationMs: duration ?? Infinity };
}

async function runIn(lab: Lab, plan: Plan): Promise<Report> {
  const rig = await Rig.start(lab);
  const workload = new Workload(rig);
  await workload.start();
  return runChaos(rig, workload, plan, console.log);
}

async function main(): Promise<boolean> {
  const plan = readPlan();
  // npm runs a script in the package's folder.
  const lab = new Lab(locatePrograms(console.log), [process.execPath, path.resolve('dist/cli/main.js')]);
  console.log(`Seed ${plan.seed}. Logs are in ${lab.folder}, and stay there unless the run passes.`);
  let passed = false;
  try {
    const report = await Promise.race([runIn(lab, plan), interruption()]);
    if (typeof report === 'string') throw new Error(`interrupted by ${report}`);
    console.log(`\n${formatReport(report)}`);
    passed = report.violations.length === 0;
    return passed;
  } finally {
    await lab.close({ keepLogs: !passed });
  }
}

const passed = await main().catch((error: unknown) => console.error(`chaos: ${messageOf(error)}`));
process.exit(passed ? 0 : 1);
