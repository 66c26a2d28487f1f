import { type Live, type Pod, WORKLOADS } from '../kinds.js';
import { COMPONENT } from '../labels.js';
import { componentOf, type ObservedState } from '../plan/observed-state.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { isSameSecurity, type Stamp, stampOf, stampOn } from './pods.js';

// How far the pods are with the security that they were given.

/** Masters come first, because they are the first to get any change. */
const SERVERS = ['master', 'volume', 'filer', 's3', 'sftp', 'admin', 'worker'];

export const serversIn = (observed: ObservedState): Live[] =>
  SERVERS.flatMap((component) => WORKLOADS.flatMap((kind) => observed.all(kind, component)));

export const stampIn = (workload: Live): Stamp => stampOn(workload.spec?.template);

const readyIn = ({ status }: Live): number => status?.readyReplicas ?? status?.numberReady ?? 0;

/** Masters alone take no request that a key could refuse. */
export const isServing = (servers: readonly Live[]): boolean =>
  servers.some((each) => componentOf(each) !== 'master' && readyIn(each) > 0);

function isRolledOut(workload: Live): boolean {
  const { metadata, spec, status = {} } = workload;
  const wanted = status.desiredNumberScheduled ?? spec?.replicas ?? 1;
  const pods = Math.max(wanted, status.replicas ?? 0);
  const updated = status.updatedReplicas ?? status.updatedNumberScheduled ?? 0;
  return (
    pods === 0 || (status.observedGeneration === metadata.generation && updated >= pods && readyIn(workload) >= wanted)
  );
}

export const isRunning = ({ status }: Pod): boolean => status?.phase !== 'Succeeded' && status?.phase !== 'Failed';

/** The workloads that are not ready with `seaweed.security`. Failing that, the old pods that are still terminating. */
export function laggardsIn(seaweed: ValidSeaweed, servers: readonly Live[], pods: readonly Pod[]): string[] {
  const has = (stamp: Stamp, component = ''): boolean => isSameSecurity(stamp, stampOf(seaweed, component));
  const workloads = servers.filter((each) => !has(stampIn(each), componentOf(each)) || !isRolledOut(each));
  const terminating = pods.filter((pod) => {
    const component = pod.metadata.labels?.[COMPONENT] ?? '';
    return (
      SERVERS.includes(component) && pod.metadata.deletionTimestamp && isRunning(pod) && !has(stampOn(pod), component)
    );
  });
  return (workloads.length > 0 ? workloads : terminating).map(({ metadata }) => metadata.name);
}
