import type { IncomingMessage } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import { WebSocket } from 'ws';
import { z } from 'zod';
import { deadline } from '../../adapters/kubernetes/deadline.js';
import { addressOf } from '../../adapters/kubernetes/kubeconfig.js';
import { textOf } from '../../adapters/kubernetes/replies.js';
import { dial } from '../../adapters/streams/dial.js';
import { Pool } from '../../adapters/streams/pool.js';
import { proxyFromEnvironment } from '../../adapters/streams/proxy-choice.js';
import { relayServer } from '../../adapters/streams/serve.js';
import { ApiError, type Connection, ignoring, type KubeApi } from '../../kube/api.js';
import type { Relay } from '../../kube/relay.js';
import { Namespaces, Secrets } from '../../resources/core.js';
import { readStored } from '../../resources/meta.js';
import { isPassword, newPassword } from '../../resources/tunnel.js';
import { type Backoff, backoffMs } from '../../system/backoff.js';
import { pause } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { childOf, onAbort } from '../../system/signals.js';
import { agentEnd, REGISTRATION_HEADER, SOCKET_OPTIONS, TUNNEL_PATH, TUNNEL_PROTOCOL } from './transport.js';

const KEY_SECRET = 'troupe-agent-key';
const REDIAL: Backoff = { firstMs: 250, longestMs: 10_000 };
/** The first try is short, since a load balancer may still lead to the replica that died. */
const HANDSHAKE_MS = { first: 3000, later: 10_000 };
/** A tunnel that breaks sooner counts as a failure, so that one which always does is dialled less and less often. */
const STEADY_MS = 5000;

export interface TunnelAgentOptions {
  readonly cluster: string;
  /** Tried in turn. */
  readonly servers: readonly URL[];
  /** Chooses the proxy, if there is one. */
  readonly environment?: NodeJS.ProcessEnv;
  /** Both are asked for at each dial, since a pod's files are replaced while it runs. */
  readonly certificateAuthority: () => string | undefined;
  readonly registrationToken: () => string | undefined;
  /** The agent's own API server, and the namespace there in which it keeps its key. */
  readonly member: Connection;
  readonly namespace: string;
  readonly log: Logger;
  readonly signal: AbortSignal;
}

/** The key is stored before it is shown, so a crash cannot lose one that the hub has already accepted. */
async function keyIn(api: KubeApi, namespace: string): Promise<string> {
  const metadata = { namespace, name: KEY_SECRET };
  let secret = await api.get(Secrets, metadata);
  if (!secret) {
    const draft = { metadata, data: { key: Buffer.from(newPassword()).toString('base64') } };
    secret = await api.create(Secrets, draft).catch(ignoring(404));
    if (!secret) await api.create(Namespaces, { metadata: { name: namespace } });
    secret ??= await api.create(Secrets, draft);
  }
  const key = Buffer.from(secret.data?.key ?? '', 'base64').toString();
  if (isPassword(key)) return key;
  throw new Error('it is damaged; delete it, and register the cluster again');
}

async function refusalIn(reply: IncomingMessage): Promise<Error> {
  const said = readStored(z.object({ message: z.string() }), await textOf(reply, 4096).catch(() => undefined));
  return new Error(`the hub answered ${reply.statusCode ?? 0}: ${said?.message ?? 'is that the address of Troupe?'}`);
}

/** Keeps a tunnel open to the hub, and passes what comes through it to one API server. */
export class TunnelAgent {
  readonly #accept: (connection: Duplex) => void;
  #key: string | undefined;

  constructor(private readonly options: TunnelAgentOptions) {
    const relay: Relay = (request) =>
      request.path.startsWith('/')
        ? options.member.relay(request).catch((error: unknown) => {
            if (error instanceof ApiError) throw error;
            throw new ApiError(503, `the agent cannot reach its API server: ${messageOf(error)}`);
          })
        : Promise.reject(new ApiError(400, 'the agent serves its own API server, and no other address'));
    this.#accept = relayServer(relay);
  }

  /** Resolves only when the signal aborts. */
  async run(): Promise<void> {
    const { servers, log, signal } = this.options;
    let [failures, lastCause] = [0, ''];
    for (let dials = 0; !signal.aborted; dials++) {
      const server = addressOf(servers[dials % servers.length] as URL);
      const attempt = childOf(signal);
      try {
        const limitMs = failures <= 1 ? HANDSHAKE_MS.first : HANDSHAKE_MS.later;
        const openMs = await this.#hold(server, limitMs, attempt.signal);
        if (!attempt.signal.aborted) log.warn({ server }, 'the tunnel closed; dialling again');
        [failures, lastCause] = [openMs < STEADY_MS ? failures + 1 : 0, ''];
      } catch (error) {
        const cause = messageOf(error);
        if (cause !== lastCause && !attempt.signal.aborted) log.warn({ server, cause }, 'cannot open the tunnel');
        [failures, lastCause] = [failures + 1, cause];
      }
      attempt.abort();
      await pause(backoffMs(REDIAL, failures), signal);
    }
  }

  async #credentials(signal: AbortSignal): Promise<Record<string, string>> {
    const { member, namespace, registrationToken } = this.options;
    // Agents take no locks. Of two that start together, one is refused the Secret and reads the other's.
    const api = member.api.within({ signal, assertEntitled: () => undefined });
    this.#key ??= await keyIn(api, namespace).catch((error: unknown) => {
      throw new Error(`cannot keep a key in the Secret ${namespace}/${KEY_SECRET}: ${messageOf(error)}`);
    });
    const token = registrationToken();
    return { authorization: `Bearer ${this.#key}`, ...(token && { [REGISTRATION_HEADER]: token }) };
  }

  /** Dials and serves. Resolves, when the tunnel has closed, with how long it was open. */
  async #hold(server: string, handshakeMs: number, signal: AbortSignal): Promise<number> {
    const { cluster, certificateAuthority, environment = {}, log } = this.options;
    const [headers, ca] = [await this.#credentials(signal), certificateAuthority()];
    const url = new URL(server);
    const route = { server: url, proxy: proxyFromEnvironment(url, environment), tls: { ca, rejectUnauthorized: true } };
    const agent = new Pool(() => dial(route, handshakeMs), url.protocol);
    onAbort(signal, () => agent.destroy());
    const options = { ...SOCKET_OPTIONS, headers, agent, followRedirects: false };
    const webSocket = new WebSocket(`${server}${TUNNEL_PATH}/${cluster}`, TUNNEL_PROTOCOL, options);
    onAbort(signal, () => webSocket.terminate());
    return new Promise((resolve, reject) => {
      const cancel = deadline(handshakeMs, () => reject(new Error('the hub did not answer in time')));
      webSocket.once('close', cancel).on('error', reject);
      webSocket.on('unexpected-response', (_, reply) => void refusalIn(reply).then(reject));
      webSocket.once('upgrade', ({ socket }) => {
        // The hub speaks first, so nothing may come between opening and listening.
        webSocket.once('open', () => {
          cancel();
          agentEnd({ webSocket, socket }, this.#accept);
          log.info({ server }, 'the tunnel is open');
          const since = performance.now();
          webSocket.once('close', () => resolve(performance.now() - since));
        });
      });
    });
  }
}
