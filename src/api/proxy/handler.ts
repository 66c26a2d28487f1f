import type { IncomingMessage } from 'node:http';
import { failureReply, type ReplyTo, serve } from '../../adapters/streams/serve.js';
import { deliveryModeOf } from '../../domain/delivery-mode.js';
import { ApiError, type KubeApi } from '../../kube/api.js';
import type { Relay } from '../../kube/relay.js';
import { PROXY_PATH } from '../../operations/proxy-kubeconfig.js';
import { conditionOf } from '../../resources/conditions.js';
import { type Access, accessTo } from '../../resources/identity.js';
import { CLUSTER_AVAILABLE, ManagedClusters } from '../../resources/ocm/cluster.js';
import { pause, systemClock } from '../../system/clock.js';
import type { Call, RawHandler } from '../contract.js';
import { HttpError } from '../errors.js';
import { FairSemaphore, REQUESTS_PER_USER, type SemaphoreLimits } from '../fair-semaphore.js';
import type { PeerRouter } from '../peers/router.js';
import { asCaller, forCaller, targetOf } from './rules.js';

/** A fail-over takes less. */
const HAND_OVER_MS = 8000;
const LOOK_EVERY_MS = 250;
const LOOKS_PER_READ = 8;

/** Over all clusters, each of which has limits of its own. A request never waits, since those ahead may be watches. */
export const PROXY_REQUESTS: SemaphoreLimits = {
  ...REQUESTS_PER_USER,
  atOnce: 2000,
  inAll: 4000,
  withinMs: 0,
  refusal: 'a replica takes 2000 open requests to clusters from a user, and 4000 in all',
};

export const proxyAccess = (name: string): Access => ({
  ...accessTo(ManagedClusters, 'get', { name }),
  subresource: 'proxy',
});

/** Throws unless some replica is, or is about to be, connected to the cluster. */
async function assertExpected(hub: KubeApi, name: string): Promise<void> {
  // The hub's own status would read as if it were about the caller.
  const cluster = await hub.get(ManagedClusters, { name }).catch(() => {
    throw new ApiError(503, `no replica answers for the cluster ${name}, and the hub does not say why`);
  });
  if (!cluster) throw new ApiError(404, `there is no cluster named ${name}`);
  if (!deliveryModeOf(cluster).isDirect) {
    throw new ApiError(503, `Troupe has no connection to ${name}, which runs OCM's agent`);
  }
  const available = conditionOf(cluster, CLUSTER_AVAILABLE);
  // The condition's message is for those who may read the ManagedCluster.
  if (available?.status !== 'True') {
    throw new ApiError(503, `the cluster ${name} is not available (${available?.reason ?? 'not probed yet'})`);
  }
}

/** `/k8s/clusters/NAME`: a member's API, as the caller. */
export function proxyMount(peerRouter: Pick<PeerRouter, 'relayTo'>, hub: KubeApi): RawHandler {
  const semaphore = new FairSemaphore(systemClock, PROXY_REQUESTS);
  const awaitOwner = async (cluster: string, signal: AbortSignal): Promise<Relay> => {
    const until = performance.now() + HAND_OVER_MS;
    for (let looks = 0; performance.now() < until && !signal.aborted; looks++) {
      if (looks % LOOKS_PER_READ === 0) await assertExpected(hub.within({ signal }), cluster);
      await pause(LOOK_EVERY_MS, signal);
      const relay = await peerRouter.relayTo(cluster);
      if (relay) return relay;
    }
    throw new ApiError(503, `no replica that this one can reach runs the cluster ${cluster}; see --advertise`);
  };

  const pass = async (call: Call, incoming: IncomingMessage, to: ReplyTo): Promise<void> => {
    const target = targetOf(call.url);
    if (!target) throw new HttpError('NotFound', `the path must begin ${PROXY_PATH}/NAME, with a cluster's name`);
    const { cluster, path } = target;
    call.note({ cluster });
    await call.authorize(proxyAccess(cluster));
    await semaphore.acquire(call.caller.user, call.signal);
    const forward: Relay = async (request) => {
      const outgoing = asCaller({ ...request, path }, call.caller);
      const relay = (await peerRouter.relayTo(cluster)) ?? (await awaitOwner(cluster, request.signal));
      call.signal.throwIfAborted();
      return relay(outgoing);
    };
    const home = `${new URL(call.base).pathname.replace(/\/$/, '')}${PROXY_PATH}/${cluster}`;
    await serve(incoming, to, async (request) => {
      const reply = await forward(request).catch(failureReply);
      call.audit(reply.is === 'switch' ? 101 : reply.status);
      return { ...reply, headers: forCaller(reply.headers, home, request.headers) };
    });
  };

  return {
    path: PROXY_PATH,
    speaksKubernetes: true,
    clusterOf: (url) => targetOf(url)?.cluster,
    request: pass,
    upgrade: (call, incoming, socket, head) => pass(call, incoming, { socket, head }),
  };
}
