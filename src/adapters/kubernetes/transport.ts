import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { isIP } from 'node:net';
import type { Readable } from 'node:stream';
import tls from 'node:tls';
import type { Dial } from '../../kube/relay.js';
import { MIB } from '../../resources/size.js';
import { type Cancel, withSlack } from '../../system/clock.js';
import { unlessAborted } from '../../system/signals.js';
import { Pool } from '../streams/pool.js';
import type { Credentials } from './credentials.js';
import { deadline } from './deadline.js';

export interface TransportTimings {
  readonly connectMs: number;
  readonly pingEveryMs: number;
  /** Lengthens the time between pings. */
  readonly pingRestMs?: () => number;
  readonly pongWithinMs: number;
}

export function pingIntervalMs({ pingEveryMs, pingRestMs }: TransportTimings): number {
  return Math.max(pingEveryMs, pingRestMs?.() ?? 0);
}

export interface TransportRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body: string | undefined;
  readonly signal: AbortSignal;
}

export interface TransportReply {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Readable;
}

/** A connection that is ready. `send` puts the request on it at once, with no wait in which a lock could be lost. */
export interface Channel {
  /** Whether a peer that falls silent is noticed without a request timing out. */
  readonly pings: boolean;
  send(request: TransportRequest): Promise<TransportReply>;
}

const WINDOW_BYTES = 4 * MIB;
/** The kernel finds a host or a route that is gone, at no cost to this process, however rare the pings. */
const KEEP_ALIVE_MS = 10_000;

/** The caller lost interest. A missed deadline aborts with an error of its own. */
const isCancellation = (reason: unknown): boolean => reason instanceof Error && reason.name === 'AbortError';

class Http2Channel implements Channel {
  readonly pings = true;
  #streams = 0;
  #answeredAt = -Infinity;

  constructor(
    readonly session: http2.ClientHttp2Session,
    socket: tls.TLSSocket,
    timings: TransportTimings,
  ) {
    let cancel: Cancel | undefined;
    const schedulePing = (ms = pingIntervalMs(timings)): void => {
      cancel?.();
      const timer = setTimeout(pingIfIdle, withSlack(ms)).unref();
      cancel = () => clearTimeout(timer);
    };
    // An answered request proves as much as a ping.
    const pingIfIdle = (): void => {
      if (session.destroyed) return;
      const remainingMs = this.#answeredAt + pingIntervalMs(timings) - performance.now();
      if (remainingMs > 0 && !session.closed) schedulePing(remainingMs);
      else ping();
    };
    const ping = (): void => {
      const heard = socket.bytesRead;
      // Any bytes show life: the answer itself may be queued behind a large reply.
      const own = deadline(timings.pongWithinMs, () => {
        if (socket.bytesRead > heard) schedulePing();
        else session.destroy(new Error('the connection fell silent'));
      });
      cancel = own;
      // A session that is closing cannot ping, so the deadline ends it and its watches move to a new one.
      if (session.closed) return;
      session.ping((error) => {
        if (!error && cancel === own) schedulePing();
      });
    };
    schedulePing();
    session.on('close', () => cancel?.());
  }

  get hasRoom(): boolean {
    const { closed, destroyed } = this.session;
    return !closed && !destroyed && this.#streams < (this.session.remoteSettings.maxConcurrentStreams ?? 100);
  }

  send({ method, path, headers, body, signal }: TransportRequest): Promise<TransportReply> {
    return new Promise((resolve, reject) => {
      const stream = this.session.request(
        { ':method': method, ':path': path, ...headers },
        { signal, endStream: !body },
      );
      this.#streams++;
      let isAnswered = false;
      stream.on('error', reject).on('close', () => {
        this.#streams--;
        if (!isAnswered) reject(new Error('the connection closed before the server answered'));
      });
      stream.on('response', (head) => {
        isAnswered = true;
        this.#answeredAt = performance.now();
        resolve({ status: head[':status'] ?? 0, headers: head, body: stream });
      });
      if (body) stream.end(body);
    });
  }
}

class Http1Channel implements Channel {
  readonly pings = false;

  constructor(
    private readonly server: URL,
    readonly agent: http.Agent,
  ) {}

  send({ body, ...request }: TransportRequest): Promise<TransportReply> {
    const reply = new Promise<TransportReply>((resolve, reject) => {
      (this.server.protocol === 'https:' ? https : http)
        .request(this.server, { ...request, agent: this.agent })
        .on('response', (reply) => resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply }))
        .on('error', (error) => {
          // Whatever cut or silenced this connection has probably done the same to those that are idle.
          if (!request.signal.aborted || !isCancellation(request.signal.reason)) this.dropIdle();
          reject(error);
        })
        .end(body);
    });
    // A request that still waits for a proxy's tunnel does not heed its signal.
    return unlessAborted(reply, request.signal);
  }

  dropIdle(): void {
    for (const socket of Object.values(this.agent.freeSockets).flat()) socket?.destroy();
  }
}

/**
 * Kept-alive connections to one server. One HTTP/2 connection carries everything until the server's stream limit is
 * reached. Servers and proxies without HTTP/2 get a pool of HTTP/1.1 connections, and so does a tunnel.
 */
export class Transport {
  readonly #sessions = new Set<Http2Channel>();
  readonly #tunnel: Pool | undefined;
  #http1: Http1Channel | undefined;
  #dialling: Promise<void> | undefined;
  #certificate = '';
  #credentials: Credentials | undefined;
  #closed = false;

  constructor(
    private readonly server: URL,
    private readonly timings: TransportTimings,
    dial?: Dial,
  ) {
    this.#tunnel = dial && new Pool(dial);
  }

  /** A channel with room for one more request, if one is open. */
  ready(credentials: Credentials): Channel | undefined {
    if (this.#closed) throw new Error('the connection is closed');
    // Dialling may wait for the tunnel agent, and that wait must come before the gate.
    if (this.#tunnel) return this.#tunnel.hasIdle ? new Http1Channel(this.server, this.#tunnel) : undefined;
    this.#followCertificate(credentials);
    for (const channel of this.#sessions) if (channel.hasRoom) return channel;
    return this.#http1;
  }

  dial(credentials: Credentials): Promise<void> {
    return (this.#dialling ??= this.#open(credentials).finally(() => (this.#dialling = undefined)));
  }

  close(): void {
    this.#closed = true;
    // What awaits a reply runs while nghttp2 still reads its last frame. Destroying the session there frees that stream,
    // nghttp2 then writes to it, and Node crashes some time later.
    for (const { session } of this.#sessions) setImmediate(() => session.destroy());
    this.#http1?.agent.destroy();
    this.#tunnel?.destroy();
  }

  /** Certificates are exchanged once per connection, so a renewed one, or a new authority, needs new connections. */
  #followCertificate(credentials: Credentials): void {
    if (credentials === this.#credentials) return;
    this.#credentials = credentials;
    const certificate = `${String(credentials.tls.cert)} ${String(credentials.tls.ca)}`;
    if (certificate === this.#certificate) return;
    this.#certificate = certificate;
    for (const { session } of this.#sessions) session.close();
    this.#http1?.dropIdle();
    this.#http1 = undefined;
  }

  async #open(credentials: Credentials): Promise<void> {
    if (this.#tunnel) return this.#tunnel.prepare();
    if (credentials.proxy || this.server.protocol === 'http:') {
      const agent = credentials.proxy ?? new http.Agent({ keepAlive: true });
      // A proxy's agent was made before any command ran, so it lacks a certificate that one has issued.
      Object.assign(Reflect.get(agent, 'options') as object, credentials.tls);
      this.#http1 = new Http1Channel(this.server, agent);
      return;
    }
    const host = this.server.hostname.replace(/^\[|\]$/g, '');
    const socket = tls.connect({
      host,
      port: Number(this.server.port || 443),
      ...(!isIP(host) && { servername: host }),
      ...credentials.tls,
      ALPNProtocols: ['h2', 'http/1.1'],
    });
    const attempt = new AbortController();
    const { signal } = attempt;
    const cancel = deadline(this.timings.connectMs, (timeout) => attempt.abort(timeout));
    try {
      await once(socket.setNoDelay(), 'secureConnect', { signal });
      if (socket.alpnProtocol === 'h2') await this.#startSession(socket.setKeepAlive(true, KEEP_ALIVE_MS), signal);
      else {
        socket.destroy();
        this.#http1 = new Http1Channel(this.server, new https.Agent({ keepAlive: true, ...credentials.tls }));
      }
    } catch (error) {
      socket.destroy();
      throw signal.aborted ? signal.reason : error;
    } finally {
      cancel();
    }
    if (this.#closed) this.close();
  }

  async #startSession(socket: tls.TLSSocket, signal: AbortSignal): Promise<void> {
    const session = http2.connect(this.server.origin, {
      createConnection: () => socket,
      maxSessionMemory: 256,
      settings: { initialWindowSize: WINDOW_BYTES },
    });
    // Each stream reports the same error to its own caller.
    session.on('error', () => undefined);
    await once(session, 'remoteSettings', { signal });
    session.setLocalWindowSize(WINDOW_BYTES);
    const channel = new Http2Channel(session, socket, this.timings);
    if (!channel.hasRoom) throw new Error('the server accepts no requests on a new connection');
    this.#sessions.add(channel);
    session.on('close', () => this.#sessions.delete(channel));
  }
}
