import { type Live, type Pod, WORKLOADS } from '../kinds.js';
import { COMPONENT } from '../labels.js';
import { componentOf, type ObservedState } from '../plan/observed-state.js';
import { countsOf, isObserved } from '../plan/workload.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { isSameSecurity, type Stamp, stampOf, stampOn } from './pods.js';

// How far the pods are with the security that they were given.

/** Masters come first, because they are the first to get any change. */
const SERVERS = ['master', 'volume', 'filer', 's3', 'sftp', 'admin', 'worker'];

export const serversIn = (observed: ObservedState): Live[] =>
  SERVERS.flatMap((component) => WORKLOADS.flatMap((kind) => observed.all(kind, component)));

export const stampIn = (workload: Live): Stamp => stampOn(workload.spec?.template);

/** Masters alone take no request that a key could refuse. */
export const isServing = (servers: readonly Live[]): boolean =>
  servers.some((each) => componentOf(each) !== 'master' && countsOf(each).ready > 0);

function isRolledOut(workload: Live): boolean {
  const { pods, ready, updated } = countsOf(workload);
  const wanted = workload.spec?.replicas ?? pods;
  return (
    (isObserved(workload) || workload.spec?.replicas === 0) && updated >= Math.max(pods, wanted) && ready >= wanted
  );
}

export const isRunning = ({ status }: Pod): boolean => status?.phase !== 'Succeeded' && status?.phase !== 'Failed';

/** The workloads that are not ready with `seaweed.security`. Failing that, the old pods that are still terminating. */
export function laggardsIn(seaweed: ValidSeaweed, observed: ObservedState): string[] {
  const has = (stamp: Stamp, component = ''): boolean => isSameSecurity(stamp, stampOf(seaweed, component));
  const workloads = serversIn(observed).filter((each) => !has(stampIn(each), componentOf(each)) || !isRolledOut(each));
  const terminating = observed.related.pods.filter((pod) => {
    const component = pod.metadata.labels?.[COMPONENT] ?? '';
    return (
      SERVERS.includes(component) && pod.metadata.deletionTimestamp && isRunning(pod) && !has(stampOn(pod), component)
    );
  });
  return (workloads.length > 0 ? workloads : terminating).map(({ metadata }) => metadata.name);
}
