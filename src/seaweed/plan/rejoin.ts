import { isComponent, isServing, readinessChangedAt, type Workload } from './workload.js';

// A new leader takes no writes until the volume servers have joined it, and no probe of weed's shows that.

/** weed itself allows them three heartbeats of 5 s. This is one more. */
const REJOIN_MS = 20_000;

/** How much longer volume servers may need to join, if they have been up since before a master became ready. */
export function rejoinWaitOf(workloads: readonly Workload[], now: number): number {
  const readyTimesOf = (component: string): number[] =>
    workloads
      .flatMap((each) => (isComponent(each, component) ? each.pods : []))
      .filter(isServing)
      .flatMap((pod) => readinessChangedAt(pod) ?? []);
  const lastMaster = Math.max(...readyTimesOf('master'));
  const mustRejoin = readyTimesOf('volume').some((time) => time < lastMaster);
  // A node's clock may be far ahead of Troupe's.
  return mustRejoin && Math.abs(now - lastMaster) < REJOIN_MS ? lastMaster + REJOIN_MS - now : 0;
}
