import http from 'node:http';
import https from 'node:https';
import { ApiError } from '../../kube/api.js';
import type { RawHeaders, RawReply, RawRequest } from '../../kube/relay.js';
import { exchange, headersWhere } from '../streams/exchange.js';
import { KEEP_ALIVE, Pool } from '../streams/pool.js';
import type { Credentials, CredentialSource } from './credentials.js';
import type { Profile } from './kubeconfig.js';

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
  readonly #pool: http.Agent;

  constructor(
    private readonly profile: Profile,
    private readonly credentials: CredentialSource,
  ) {
    const { dial, server } = profile;
    this.#pool = dial ? new Pool(dial) : new (server.protocol === 'https:' ? https : http).Agent(KEEP_ALIVE);
  }

  async relay(request: RawRequest, isRetry = false): Promise<RawReply> {
    const { server } = this.profile;
    const credentials = await this.credentials.current();
    const reply = await exchange(
      server,
      { ...credentials.tls, agent: credentials.proxy ?? this.#pool },
      {
        ...request,
        path: server.pathname.replace(/\/+$/, '') + request.path,
        headers: signed(request.headers, credentials),
      },
    );
    if (reply.is === 'switch' || reply.status !== 401) return reply;
    // This is not about the caller's token, and some gateways repeat the credential in their complaint.
    reply.body.destroy();
    if (this.credentials.discard(credentials) && !isRetry && !request.body) return this.relay(request, true);
    throw new ApiError(502, "the cluster rejected Troupe's credentials (401 Unauthorized)");
  }

  close(): void {
    this.#pool.destroy();
  }
}
