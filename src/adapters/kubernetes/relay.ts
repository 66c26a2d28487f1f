import { ApiError } from '../../kube/api.js';
import type { RawHeaders, RawReply, RawRequest } from '../../kube/relay.js';
import { dial, type Route } from '../streams/dial.js';
import { exchange, headersWhere } from '../streams/exchange.js';
import { Pool } from '../streams/pool.js';
import type { Credentials, CredentialSource } from './credentials.js';
import type { Profile } from './kubeconfig.js';

/** What an API server may pass on: to an aggregated API, a kubelet, a pod or a Service. */
const PASSED_ON = /^\/apis\/|^\/api\/v1\/[^?]+\/(proxy|log|exec|attach|portforward)([/?]|$)/;

export interface Endpoint {
  readonly url: string;
  readonly agent: Pool;
  readonly headers: RawHeaders;
}

/** A kubeconfig may impersonate too. Its groups must not be added to those of someone else. */
function signed(headers: RawHeaders, credentials: Credentials): RawHeaders {
  const own = Object.entries(credentials.headers)
    .filter(([name]) => name === 'authorization' || !headers['impersonate-user'])
    .map(([name, value]) => [name, [value ?? []].flat().map(String)] as const);
  return { ...headersWhere(headers, (name) => name !== 'authorization'), ...Object.fromEntries(own) };
}

/**
 * Sends other people's requests to one server, with Troupe's credentials. Each has a connection to itself, so none
 * takes a stream, a window or a turn from the controller's requests, or from another's.
 */
export class Relayer {
  #connections: { readonly route: Route; readonly pool: Pool } | undefined;

  constructor(
    private readonly profile: Profile,
    private readonly credentials: CredentialSource,
    private readonly connectMs: number,
  ) {}

  async relay(request: RawRequest, isRetry = false): Promise<RawReply> {
    const credentials = await this.credentials.current();
    const reply = await this.#send(request, credentials);
    if (reply.is === 'switch' || reply.status !== 401) return reply;
    if (PASSED_ON.test(request.path) && (await this.#areAccepted(credentials, request))) return reply;
    // This is not about the caller's token, and some gateways repeat the credential in their complaint.
    reply.body.destroy();
    if (this.credentials.discard(credentials) && !isRetry && !request.body) return this.relay(request, true);
    throw new ApiError(502, "the cluster rejected Troupe's credentials (401 Unauthorized)");
  }

  /** For a WebSocket client, which makes its own request. */
  async endpoint(path: string, headers: RawHeaders): Promise<Endpoint> {
    const credentials = await this.credentials.current();
    const { origin, pathname } = this.profile.server;
    const url = origin + pathname.replace(/\/+$/, '') + path;
    return { url, agent: this.#poolFor(credentials.route), headers: signed(headers, credentials) };
  }

  close(): void {
    this.#connections?.pool.destroy();
  }

  /** Nothing in a 401 says who sent it. So the same identity asks for what only the API server itself answers. */
  async #areAccepted(credentials: Credentials, { headers, signal }: RawRequest): Promise<boolean> {
    const identity = headersWhere(headers, (name) => name.startsWith('impersonate-'));
    const reply = await this.#send({ method: 'GET', path: '/api', headers: identity, signal }, credentials);
    if (reply.is === 'switch') return false;
    reply.body.resume();
    return reply.status !== 401 && reply.status < 500;
  }

  #send(request: RawRequest, credentials: Credentials): Promise<RawReply> {
    const { server } = this.profile;
    const path = server.pathname.replace(/\/+$/, '') + request.path;
    const outgoing = { ...request, path, headers: signed(request.headers, credentials) };
    return exchange(server, { agent: this.#poolFor(credentials.route) }, outgoing);
  }

  #poolFor(route: Route): Pool {
    if (this.#connections?.route !== route) {
      this.#connections?.pool.dropIdle();
      const pool = new Pool(this.profile.dial ?? (() => dial(route, this.connectMs)), route.server.protocol);
      this.#connections = { route, pool };
    }
    return this.#connections.pool;
  }
}
