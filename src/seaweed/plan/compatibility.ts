import type { LivePodSpec } from '../kinds.js';
import { canTalk, stampOn } from '../security/pods.js';
import type { Workload } from './workload.js';

// Some changes cannot be rolled out one pod at a time, because old and new pods cannot work together.

/** A pod or a pod template. */
type PodLike = { readonly spec: LivePodSpec } | undefined;

/** How many masters a master's command names. */
function peerCountOf(pod: LivePodSpec | undefined): number | undefined {
  const { name, command = [] } = pod?.containers?.[0] ?? {};
  return name === 'master' ? / -peers=(\S+)/.exec(command.join(' '))?.[1]?.split(',').length : undefined;
}

/** Masters that disagree on the number of peers could elect two leaders. */
export function areIncompatible(a: PodLike, b: PodLike): boolean {
  const [peersOfA, peersOfB] = [peerCountOf(a?.spec), peerCountOf(b?.spec)];
  return (
    !canTalk(stampOn(a), stampOn(b)) || (peersOfA !== undefined && peersOfB !== undefined && peersOfA !== peersOfB)
  );
}

export const switchesTls = ({ child, live, isPending }: Workload): boolean =>
  isPending && !canTalk(stampOn(child.template), stampOn(live?.spec?.template));
