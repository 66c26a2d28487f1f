import http from 'node:http';
import https from 'node:https';
import { TLSSocket } from 'node:tls';
import { dial, type Route } from '../streams/dial.js';
import { Pool } from '../streams/pool.js';
import {
  type Channel,
  type TransportReply,
  type TransportRequest,
  type TransportTimings,
  Unanswered,
} from './channel.js';
import { Http2Channel } from './http2-channel.js';
import type { Profile } from './kubeconfig.js';

/** The caller lost interest. A missed deadline aborts with an error of its own. */
const isCancellation = (reason: unknown): boolean => reason instanceof Error && reason.name === 'AbortError';

class Http1Channel implements Channel {
  readonly pings = false;

  constructor(
    private readonly server: URL,
    private readonly pool: Pool,
  ) {}

  send({ method, path, headers, body, signal }: TransportRequest): Promise<TransportReply> {
    return new Promise((resolve, reject) => {
      (this.server.protocol === 'https:' ? https : http)
        .request(this.server, { method, path, headers, signal, agent: this.pool })
        .on('response', (reply) => resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply }))
        .on('error', (cause) => {
          // Whatever cut or silenced this connection has probably done the same to those that are idle.
          if (!signal.aborted || !isCancellation(signal.reason)) this.pool.dropIdle();
          reject(new Unanswered(cause.message, { cause }));
        })
        .end(body);
    });
  }
}

/**
 * Kept-alive connections to one server. One HTTP/2 connection carries everything until the server's stream limit is
 * reached. A server without HTTP/2 gets a pool of HTTP/1.1 connections, and so does a tunnel.
 */
export class Transport {
  readonly #sessions = new Set<Http2Channel>();
  #pool: Pool | undefined;
  #dialling: Promise<void> | undefined;
  #route: Route | undefined;
  #closed = false;

  constructor(
    private readonly profile: Profile,
    private readonly timings: TransportTimings,
  ) {}

  /** A channel with room for one more request, if one is open. */
  ready(route: Route): Channel | undefined {
    if (this.#closed) throw new Error('the connection is closed');
    this.#follow(route);
    for (const channel of this.#sessions) if (channel.hasRoom) return channel;
    return this.#pool?.hasIdle ? new Http1Channel(route.server, this.#pool) : undefined;
  }

  dial(route: Route): Promise<void> {
    // Over HTTP/1.1 each request needs a connection, and must not wait for the handshakes of others. A tunnel has none.
    if (this.#pool && !this.profile.dial) return this.#pool.prepare();
    return (this.#dialling ??= this.#open(route).finally(() => (this.#dialling = undefined)));
  }

  close(): void {
    this.#closed = true;
    // What awaits a reply runs while nghttp2 still reads its last frame. Destroying the session there frees that stream,
    // nghttp2 then writes to it, and Node crashes some time later.
    for (const { session } of this.#sessions) setImmediate(() => session.destroy());
    this.#pool?.destroy();
  }

  /** Certificates are exchanged once per connection, so a renewed one, or a new authority, needs new connections. */
  #follow(route: Route): void {
    if (route === this.#route) return;
    this.#route = route;
    for (const channel of this.#sessions) channel.drain();
    this.#pool?.dropIdle();
    this.#pool = route.server.protocol === 'http:' ? this.#poolFor(route) : undefined;
  }

  #poolFor(route: Route): Pool {
    return new Pool(this.profile.dial ?? (() => dial(route, this.timings.connectMs)), route.server.protocol);
  }

  async #open(route: Route): Promise<void> {
    if (this.#pool) return this.#pool.prepare();
    const socket = await dial(route, this.timings.connectMs, ['h2', 'http/1.1']);
    if (socket instanceof TLSSocket && socket.alpnProtocol === 'h2') {
      const channel = await Http2Channel.start(route.server, socket, this.timings);
      this.#sessions.add(channel);
      channel.session.on('close', () => this.#sessions.delete(channel));
    } else {
      this.#pool = this.#poolFor(route);
      this.#pool.hold(socket);
    }
    if (this.#closed) this.close();
  }
}
