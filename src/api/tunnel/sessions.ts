import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import { type WebSocket, WebSocketServer } from 'ws';
import type { Upgrade } from '../../adapters/streams/serve.js';
import { ApiError, type KubeApi } from '../../kube/api.js';
import { Cache, whole } from '../../kube/cache.js';
import { type Secret, Secrets } from '../../resources/core.js';
import {
  clusterOfTunnelSecret,
  registrationData,
  registrationIn,
  TUNNEL_LABEL,
  tunnelSecretName,
} from '../../resources/tunnel.js';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { onAbort } from '../../system/signals.js';
import type { ReplicaContext } from '../peers/key.js';
import { authenticateAgent } from './authentication.js';
import { hubEnd, REGISTRATION_HEADER, SOCKET_OPTIONS } from './transport.js';

/** A tunnel agent's old and new pod overlap, and a dead tunnel takes seconds to notice. */
const TUNNELS_PER_CLUSTER = 4;
const SYNC_MS = 2000;

interface TunnelSession {
  readonly keyDigest: string;
  readonly webSocket: WebSocket;
  readonly open: () => Duplex | undefined;
}

export interface TunnelSessionOptions extends ReplicaContext {
  readonly onArrival: (cluster: string) => void;
}

/** The tunnels that end on this replica, whichever replicas run their clusters. */
export class TunnelSessions {
  /** Newest first. */
  readonly #byCluster = new Map<string, TunnelSession[]>();
  readonly #server = new WebSocketServer({ ...SOCKET_OPTIONS, noServer: true, clientTracking: false });
  readonly #api: KubeApi;
  #secrets: Cache<Secret> | undefined;

  constructor(private readonly options: TunnelSessionOptions) {
    // Any replica may spend a token. The Secret's version decides between two that try.
    this.#api = options.hub.within({ signal: options.signal, assertEntitled: () => undefined });
    onAbort(options.signal, () => this.#byCluster.forEach((_, cluster) => this.#close(cluster)));
  }

  has(cluster: string): boolean {
    return this.#byCluster.has(cluster);
  }

  /** A new connection to the cluster's agent, if its tunnel ends here. */
  open(cluster: string): Duplex | undefined {
    return this.#byCluster.get(cluster)?.[0]?.open();
  }

  /** Takes an agent's connection, or throws the `ApiError` to answer it with. */
  async accept(cluster: string, incoming: IncomingMessage, { socket, head }: Upgrade): Promise<void> {
    const keyDigest = await this.#authenticate(cluster, incoming);
    this.options.signal.throwIfAborted();
    if (registrationIn(this.#secretOf(cluster))?.agentKey !== keyDigest) {
      throw new ApiError(503, 'the registration has just changed');
    }
    this.#server.handleUpgrade(incoming, socket, head, (webSocket) => {
      this.#keep(cluster, { keyDigest, webSocket, open: hubEnd({ webSocket, socket }) });
    });
  }

  async #authenticate(cluster: string, { headers, headersDistinct }: IncomingMessage): Promise<string> {
    const secrets = await this.#synced();
    const secret = this.#secretOf(cluster);
    const key = /^Bearer (.+)$/.exec(headers.authorization ?? '')?.[1];
    const token = headersDistinct[REGISTRATION_HEADER]?.[0];
    const decision = authenticateAgent({ key, token }, registrationIn(secret), new Date());
    if (decision.is === 'refused') throw new ApiError(401, decision.why);
    if (decision.is === 'register' && secret) {
      const data = registrationData({ version: 1, agentKey: decision.keyDigest });
      const spent = await this.#api.patch(Secrets, secret, { data }).catch((error: unknown) => {
        throw new ApiError(503, `the registration cannot be recorded: ${messageOf(error)}`);
      });
      secrets.learn(spent);
      this.options.log.info({ cluster }, 'a tunnel agent used its registration token');
    }
    return decision.keyDigest;
  }

  #keep(cluster: string, session: TunnelSession): void {
    const { log, onArrival } = this.options;
    const all = [session, ...(this.#byCluster.get(cluster) ?? [])];
    this.#byCluster.set(cluster, all);
    session.webSocket.once('close', () => {
      const others = this.#byCluster.get(cluster)?.filter((each) => each !== session) ?? [];
      if (others.length > 0) this.#byCluster.set(cluster, others);
      else this.#byCluster.delete(cluster);
      log.info({ cluster }, 'a tunnel closed');
    });
    for (const { webSocket } of all.slice(TUNNELS_PER_CLUSTER)) webSocket.terminate();
    log.info({ cluster }, 'a tunnel opened');
    onArrival(cluster);
  }

  #secretOf(cluster: string): Secret | undefined {
    return this.#secrets?.get({ namespace: this.options.namespace, name: tunnelSecretName(cluster) });
  }

  /** Watched only once a tunnel agent has dialled. With a cache, failed attempts cost the hub nothing, and tunnels survive its outages. */
  async #synced(): Promise<Cache<Secret>> {
    const { signal } = this.options;
    const secrets = (this.#secrets ??= this.#watch());
    for (let waited = 0; !secrets.synced && waited < SYNC_MS; waited += 20) await pause(20, signal);
    if (secrets.synced) return secrets;
    throw new ApiError(503, "this replica has not read the hub's registrations yet");
  }

  #watch(): Cache<Secret> {
    const { namespace, signal } = this.options;
    const query = { namespace, labelSelector: `${TUNNEL_LABEL}=true` };
    const secrets = Cache.watch(this.#api, { kind: Secrets, query, project: whole });
    secrets.subscribe(({ before, after, object }) => {
      const currentKey = registrationIn(after)?.agentKey;
      const cluster = clusterOfTunnelSecret(object.metadata.name);
      if (cluster !== undefined && currentKey !== registrationIn(before)?.agentKey) this.#close(cluster, currentKey);
    }, signal);
    return secrets;
  }

  #close(cluster: string, exceptKey?: string): void {
    for (const { keyDigest, webSocket } of this.#byCluster.get(cluster) ?? []) {
      if (keyDigest !== exceptKey) webSocket.terminate();
    }
  }
}
