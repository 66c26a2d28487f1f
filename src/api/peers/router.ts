import { EventEmitter } from 'node:events';
import type { Duplex } from 'node:stream';
import type { ClusterComponent } from '../../actors/cluster/component.js';
import { emptyReply } from '../../adapters/streams/serve.js';
import { ApiError } from '../../kube/api.js';
import type { RawReply, RawRequest, Relay, Tunnel } from '../../kube/relay.js';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { childOf, onAbort } from '../../system/signals.js';
import { ServedCluster } from '../proxy/served.js';
import { TunnelSessions } from '../tunnel/sessions.js';
import type { ReplicaContext } from './key.js';
import { type Directory, Peers } from './peers.js';

/** Long enough for a tunnel agent to dial again, and shorter than a probe, so that the probe learns the cause. */
const ARRIVAL_MS = 3000;
const TUNNEL_UPGRADE = 'troupe-tunnel/1';

/**
 * Routes requests between replicas. A request goes to the replica that runs its cluster,
 * which alone has the credentials; that one's connections go to the replica that holds the cluster's tunnel.
 *
 * Replicas ask each other `/runs/NAME` and `/holds/NAME`, use `/clusters/NAME/…` and `/tunnels/NAME`, and tell of
 * `/arrivals/NAME`.
 */
export class PeerRouter {
  readonly peers: Peers;
  readonly sessions: TunnelSessions;
  readonly #served = new Map<string, ServedCluster>();
  readonly #arrivals = new EventEmitter().setMaxListeners(0);

  constructor(private readonly options: ReplicaContext & { readonly directory: Directory }) {
    this.peers = new Peers({ ...options, relay: (request) => this.#answer(request) });
    this.sessions = new TunnelSessions({
      ...options,
      onArrival: (cluster) => {
        this.#noteArrival(cluster);
        this.peers.announce(`/arrivals/${cluster}`);
      },
    });
  }

  /** Serves a cluster for as long as its actor runs here. */
  componentFor(cluster: string): ClusterComponent {
    return new ServedCluster(cluster, this.#served);
  }

  /** The way to a cluster, if some replica is connected to it. */
  async relayTo(cluster: string): Promise<Relay | undefined> {
    const here = this.#served.get(cluster);
    if (here) return (request) => here.relay(request);
    const owner = await this.peers.find(`/runs/${cluster}`);
    if (!owner) return undefined;
    return (request) =>
      owner.relay({ ...request, path: `/clusters/${cluster}${request.path}` }).catch((error: unknown) => {
        throw new ApiError(503, `the replica that runs the cluster ${cluster} went away: ${messageOf(error)}`);
      });
  }

  tunnelTo(cluster: string): Tunnel {
    const event = `arrival ${cluster}`;
    const onArrival = (listener: () => void, until: AbortSignal): void => {
      this.#arrivals.on(event, listener);
      onAbort(until, () => this.#arrivals.off(event, listener));
    };
    const dial = async (): Promise<Duplex> => {
      const waiting = childOf(this.options.signal);
      onArrival(() => waiting.abort(), waiting.signal);
      const arrival = pause(ARRIVAL_MS, waiting.signal);
      try {
        const socket = (await this.#openTunnel(cluster)) ?? (await arrival.then(() => this.#openTunnel(cluster)));
        if (!socket) throw new Error('its agent is not connected');
        return socket;
      } finally {
        waiting.abort();
      }
    };
    return { dial, onArrival };
  }

  async #openTunnel(cluster: string): Promise<Duplex | undefined> {
    const here = this.sessions.open(cluster);
    if (here) return here;
    const holder = await this.peers.find(`/holds/${cluster}`);
    if (!holder) return undefined;
    const request = { method: 'GET', path: `/tunnels/${cluster}`, headers: {}, upgrade: TUNNEL_UPGRADE };
    // Whoever dials closes the connection, and so does the holder's departure.
    const reply = await holder.relay({ ...request, signal: childOf().signal }).catch(() => undefined);
    if (reply?.is === 'switch') return reply.socket;
    reply?.body.resume();
    return undefined;
  }

  #noteArrival(cluster: string): void {
    this.peers.forget(`/holds/${cluster}`);
    this.#arrivals.emit(`arrival ${cluster}`);
  }

  async #answer(request: RawRequest): Promise<RawReply> {
    const [, topic, cluster = '', path = ''] = /^\/(\w+)\/([^/]+)(.*)$/s.exec(request.path) ?? [];
    const served = this.#served.get(cluster);
    switch (topic) {
      case 'runs':
        return emptyReply(served ? 204 : 404);
      case 'holds':
        return emptyReply(this.sessions.has(cluster) ? 204 : 404);
      case 'arrivals':
        this.#noteArrival(cluster);
        return emptyReply(204);
      case 'clusters':
        if (!served) throw new ApiError(503, `the cluster ${cluster} is moving to another replica`, 1000);
        return await served.relay({ ...request, path });
      case 'tunnels': {
        const socket = request.upgrade === TUNNEL_UPGRADE ? this.sessions.open(cluster) : undefined;
        if (!socket) return emptyReply(404);
        onAbort(request.signal, () => socket.destroy());
        return { is: 'switch', protocol: TUNNEL_UPGRADE, headers: {}, socket };
      }
      default:
        return emptyReply(404);
    }
  }
}
