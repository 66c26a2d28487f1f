import { setTimeout as sleep } from 'node:timers/promises';
import { until } from '../src/cli/dev/processes.js';
import { messageOf } from '../src/system/errors.js';
import { Dice } from './dice.js';
import { type Fault, type FaultContext, FAULTS } from './faults.js';
import { CLUSTERS } from './manifests.js';
import { type Report, seconds, type Survival } from './report.js';
import { REPLICAS, type Rig } from './rig.js';
import type { Violation } from './witness.js';
import type { Workload } from './workload.js';

/** A wrong removal shows only after the removal grace, so the witnesses stay a little longer than that. */
const AFTERMATH_MS = 6000;
/** A replica learns of some faults only from its next heartbeat, and looks well until then. */
const NOTICE_MS = 700;

export interface Plan {
  readonly seed: number;
  /** The run ends at whichever limit comes first. */
  readonly faults: number;
  readonly durationMs: number;
}

async function deliverFor(workload: Workload, ms: number): Promise<void> {
  const end = performance.now() + ms;
  while (performance.now() < end) await workload.nextArrival();
}

async function recovery(rig: Rig, workload: Workload): Promise<void> {
  await deliverFor(workload, NOTICE_MS);
  await rig.ready();
  await until('the clusters are spread evenly', async () =>
    (await rig.actors('cluster')).every((count) => count === CLUSTERS.length / REPLICAS),
  );
  await workload.nextArrival();
}

async function survive(fault: Fault, context: FaultContext, workload: Workload): Promise<Survival> {
  const beganAt = performance.now();
  await fault.inflict(context);
  const since = fault.is === 'fail-over' ? beganAt : performance.now();
  await recovery(context.rig, workload);
  return { fault, delayMs: workload.longestDelayMs(since) };
}

/** Inflicts one fault after another on a running workload, and stops at the first that the fleet does not survive. */
export async function runChaos(rig: Rig, workload: Workload, plan: Plan, say: (line: string) => void): Promise<Report> {
  const dice = new Dice(plan.seed);
  await recovery(rig, workload);
  const calmSince = performance.now();
  await recovery(rig, workload);
  const calmDelayMs = workload.longestDelayMs(calmSince);

  const end = performance.now() + plan.durationMs;
  const survived: Survival[] = [];
  const failures: Violation[] = [];
  for (const fault of dice.deal(FAULTS)) {
    if (survived.length >= plan.faults || performance.now() >= end) break;
    try {
      const survival = await survive(fault, { rig, dice, victim: dice.between(0, REPLICAS) }, workload);
      say(`fault ${survived.push(survival)}: ${fault.name}, slowest change ${seconds(survival.delayMs)}`);
    } catch (error) {
      failures.push({ is: 'not survived', detail: `${fault.name}: ${messageOf(error)}` });
      break;
    }
  }
  await workload.stop();
  await sleep(AFTERMATH_MS);
  const violations = [...failures, ...workload.violations];
  const inflicted = survived.length + failures.length;
  return { inflicted, survived, changes: workload.published, calmDelayMs, violations };
}
