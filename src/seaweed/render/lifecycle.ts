import { type Common, withoutUndefined } from '../spec/schema.js';
import type { Fields } from './child.js';
import { inShell } from './command.js';

// How a server is probed and stopped. The SeaweedFS operator's probes make a volume server wait 90 s to be ready, and
// keep a dead one ready for hours.

/** A volume server listens only once it has reached a master and loaded the index of every volume. */
const LONGEST_START_SECONDS = 3600;
const PERIOD_SECONDS = 2;
/** Long enough for kube-proxy to stop sending new connections to a gateway, which exits as soon as it is told to. */
const GATEWAY_STOP_DELAY_SECONDS = 5;

/**
 * The kubelet signals only the container's first process. Debian's shell stays that process and passes nothing on, so
 * weed would be killed, with its files open, at the end of the grace period.
 */
const SIGNAL_WEED =
  'for p in /proc/[0-9]*; do [ $p != /proc/1 ] && [ $p/root -ef / ] && read -r name < $p/comm && [ "$name" = weed ] && kill ${p#/proc/}; done; true';

/** The user's own timings still win. */
function probesOf(component: string, settings: Common, container: Fields): Fields {
  const { readinessProbe, livenessProbe } = container as Record<string, Fields | undefined>;
  if (!readinessProbe || !livenessProbe) return {};
  const longestStart = LONGEST_START_SECONDS + (settings.livenessProbe?.initialDelaySeconds ?? 0);
  // Unlike /cluster/status, this fails while the master knows of no leader.
  const leaderCheck = component === 'master' && {
    httpGet: { ...(readinessProbe.httpGet as Fields), path: '/cluster/healthz' },
  };
  return {
    startupProbe: {
      ...livenessProbe,
      initialDelaySeconds: 0,
      periodSeconds: PERIOD_SECONDS,
      failureThreshold: Math.ceil(longestStart / PERIOD_SECONDS),
    },
    readinessProbe: {
      ...readinessProbe,
      ...leaderCheck,
      ...{ initialDelaySeconds: 0, timeoutSeconds: 5, periodSeconds: PERIOD_SECONDS, failureThreshold: 5 },
      // A volume server that asks a follower first joins the leader 3 s after it starts to listen.
      successThreshold: component === 'volume' ? 3 : 1,
      ...withoutUndefined(settings.readinessProbe ?? {}),
    },
  };
}

/** The fields that replace the operator's in a main container. */
export function lifecycleOf(component: string, settings: Common, container: Fields): Fields {
  const stop = component === 's3' ? `sleep ${GATEWAY_STOP_DELAY_SECONDS}; ${SIGNAL_WEED}` : SIGNAL_WEED;
  return { ...probesOf(component, settings, container), lifecycle: { preStop: { exec: { command: inShell(stop) } } } };
}
