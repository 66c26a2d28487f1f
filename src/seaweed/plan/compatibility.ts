import type { LivePodSpec } from '../kinds.js';
import type { Workload } from './workload.js';

// Some changes cannot be rolled out one pod at a time, because old and new pods cannot work together.

const hasTls = (pod: LivePodSpec | undefined): boolean => pod?.volumes?.some(({ name }) => name === 'sw-tls') ?? false;
const canTalk = (a: LivePodSpec | undefined, b: LivePodSpec | undefined): boolean => hasTls(a) === hasTls(b);

/** How many masters a master's command names. */
function peerCountOf(pod: LivePodSpec | undefined): number | undefined {
  const { name, command = [] } = pod?.containers?.[0] ?? {};
  return name === 'master' ? / -peers=(\S+)/.exec(command.join(' '))?.[1]?.split(',').length : undefined;
}

/** Masters that disagree on the number of peers could elect two leaders. */
export function areIncompatible(a: LivePodSpec | undefined, b: LivePodSpec | undefined): boolean {
  const [peersOfA, peersOfB] = [peerCountOf(a), peerCountOf(b)];
  return !canTalk(a, b) || (peersOfA !== undefined && peersOfB !== undefined && peersOfA !== peersOfB);
}

export const switchesTls = ({ child, live, isPending }: Workload): boolean =>
  isPending && !canTalk(child.template?.spec, live?.spec?.template?.spec);
