import { once } from 'node:events';
import http from 'node:http';
import http2 from 'node:http2';
import https from 'node:https';
import { isIP } from 'node:net';
import type { Readable } from 'node:stream';
import tls from 'node:tls';
import type { Credentials } from './credentials.js';

export interface WireTimings {
  readonly connectMs: number;
  readonly pingEveryMs: number;
  readonly pongWithinMs: number;
}

export interface WireRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: http.OutgoingHttpHeaders;
  readonly body: string | undefined;
  readonly signal: AbortSignal;
}

export interface WireReply {
  readonly status: number;
  readonly headers: http.IncomingHttpHeaders;
  readonly body: Readable;
}

/** A connection that is ready. `send` puts the request on it at once, with no wait in which a lock could be lost. */
export interface Channel {
  /** Whether a peer that falls silent is noticed without a request timing out. */
  readonly pings: boolean;
  send(request: WireRequest): Promise<WireReply>;
}

const WINDOW_BYTES = 4 * 1024 * 1024;

class Http2Channel implements Channel {
  readonly pings = true;
  #streams = 0;

  constructor(
    readonly session: http2.ClientHttp2Session,
    { pingEveryMs, pongWithinMs }: WireTimings,
  ) {
    let timer: NodeJS.Timeout;
    const ping = (): void => {
      if (session.destroyed) return;
      timer = setTimeout(() => session.destroy(new Error('the connection fell silent')), pongWithinMs).unref();
      // A session that is closing cannot ping, so the timer ends it and its watches move to a new one.
      if (session.closed) return;
      session.ping((error) => {
        if (error) return;
        clearTimeout(timer);
        timer = setTimeout(ping, pingEveryMs).unref();
      });
    };
    timer = setTimeout(ping, pingEveryMs).unref();
    session.on('close', () => clearTimeout(timer));
  }

  get hasRoom(): boolean {
    const { closed, destroyed } = this.session;
    return !closed && !destroyed && this.#streams < (this.session.remoteSettings.maxConcurrentStreams ?? 100);
  }

  send({ method, path, headers, body, signal }: WireRequest): Promise<WireReply> {
    return new Promise((resolve, reject) => {
      const stream = this.session.request(
        { ...headers, ':method': method, ':path': path },
        { signal, endStream: !body },
      );
      this.#streams++;
      stream.on('error', reject).on('close', () => {
        this.#streams--;
        reject(new Error('the connection closed before the server answered'));
      });
      stream.on('response', (head) => resolve({ status: head[':status'] ?? 0, headers: head, body: stream }));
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

  send({ body, ...request }: WireRequest): Promise<WireReply> {
    return new Promise((resolve, reject) => {
      (this.server.protocol === 'https:' ? https : http)
        .request(this.server, { ...request, agent: this.agent })
        .on('response', (reply) => resolve({ status: reply.statusCode ?? 0, headers: reply.headers, body: reply }))
        .on('error', reject)
        .end(body);
    });
  }
}

/**
 * Kept-alive connections to one server. One HTTP/2 connection carries everything until the server's stream limit is
 * reached. Servers and proxies without HTTP/2 get a pool of HTTP/1.1 connections.
 */
export class Wire {
  readonly #sessions = new Set<Http2Channel>();
  #http1: Http1Channel | undefined;
  #dialling: Promise<void> | undefined;
  #certificate = '';
  #closed = false;

  constructor(
    private readonly server: URL,
    private readonly timings: WireTimings,
  ) {}

  /** A channel with room for one more request, if one is open. */
  ready(credentials: Credentials): Channel | undefined {
    if (this.#closed) throw new Error('the connection is closed');
    this.#followCertificate(credentials);
    for (const channel of this.#sessions) if (channel.hasRoom) return channel;
    return this.#http1;
  }

  dial(credentials: Credentials): Promise<void> {
    return (this.#dialling ??= this.#open(credentials).finally(() => (this.#dialling = undefined)));
  }

  close(): void {
    this.#closed = true;
    for (const { session } of this.#sessions) session.destroy();
    this.#http1?.agent.destroy();
  }

  /** A client certificate is shown once per connection, so a renewed one needs new connections. */
  #followCertificate({ tls: { cert } }: Credentials): void {
    const certificate = String(cert);
    if (certificate === this.#certificate) return;
    this.#certificate = certificate;
    for (const { session } of this.#sessions) session.close();
    this.#http1 = undefined;
  }

  async #open(credentials: Credentials): Promise<void> {
    if (credentials.proxy || this.server.protocol === 'http:') {
      this.#http1 = new Http1Channel(this.server, credentials.proxy ?? new http.Agent({ keepAlive: true }));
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
    const signal = AbortSignal.timeout(this.timings.connectMs);
    try {
      await once(socket.setNoDelay(), 'secureConnect', { signal });
      if (socket.alpnProtocol === 'h2') await this.#startSession(socket, signal);
      else {
        socket.destroy();
        this.#http1 = new Http1Channel(this.server, new https.Agent({ keepAlive: true, ...credentials.tls }));
      }
    } catch (error) {
      socket.destroy();
      throw signal.aborted ? new Error(`no answer within ${this.timings.connectMs / 1000} s`) : error;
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
    const channel = new Http2Channel(session, this.timings);
    if (!channel.hasRoom) throw new Error('the server accepts no requests on a new connection');
    this.#sessions.add(channel);
    session.on('close', () => this.#sessions.delete(channel));
  }
}
