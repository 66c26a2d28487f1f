import { once } from 'node:events';
import http2 from 'node:http2';
import type { Socket } from 'node:net';
import { MIB } from '../../resources/size.js';
import { type Cancel, withSlack } from '../../system/clock.js';
import {
  type Channel,
  pingIntervalMs,
  type TransportReply,
  type TransportRequest,
  type TransportTimings,
  Unanswered,
  Unprocessed,
} from './channel.js';
import { deadline } from './deadline.js';

const WINDOW_BYTES = 4 * MIB;

/** One HTTP/2 connection. After a GOAWAY it takes no new requests, and closes when those that it has are done. */
export class Http2Channel implements Channel {
  readonly pings = true;
  readonly #open = new Map<http2.ClientHttp2Stream, TransportRequest['onDrained']>();
  #answeredAt = -Infinity;
  /** The last stream that the server may act on. */
  #lastStream = Infinity;
  #draining: NodeJS.Timeout | undefined;

  private constructor(
    readonly session: http2.ClientHttp2Session,
    socket: Socket,
    private readonly timings: TransportTimings,
  ) {
    session.on('goaway', (_code: number, lastStream: number) => {
      this.#lastStream = lastStream;
      this.#limitDraining();
    });
    session.on('close', () => clearTimeout(this.#draining));
    this.#keepPinging(socket);
  }

  static async start(server: URL, socket: Socket, timings: TransportTimings): Promise<Http2Channel> {
    const session = http2.connect(server.origin, {
      createConnection: () => socket,
      maxSessionMemory: 256,
      // Each warning is a header, and Node drops a reply that has more than 128.
      maxHeaderListPairs: 1000,
      settings: { initialWindowSize: WINDOW_BYTES },
    });
    // Each stream reports the same error to its own caller.
    session.on('error', () => undefined);
    const attempt = new AbortController();
    const cancel = deadline(timings.connectMs, (timeout) => attempt.abort(timeout));
    session.once('close', () => attempt.abort(new Error('the connection closed before the server answered')));
    try {
      await once(session, 'remoteSettings', { signal: attempt.signal });
      session.setLocalWindowSize(WINDOW_BYTES);
      const channel = new Http2Channel(session, socket, timings);
      if (!channel.hasRoom) throw new Error('the server accepts no requests on a new connection');
      return channel;
    } catch (error) {
      socket.destroy();
      throw attempt.signal.aborted ? attempt.signal.reason : error;
    } finally {
      cancel();
    }
  }

  get hasRoom(): boolean {
    const { closed, destroyed } = this.session;
    return !closed && !destroyed && this.#open.size < (this.session.remoteSettings.maxConcurrentStreams ?? 100);
  }

  /** As if the server had sent a GOAWAY. */
  drain(): void {
    this.#limitDraining();
    this.session.close();
  }

  send({ method, path, headers, body, signal, onDrained }: TransportRequest): Promise<TransportReply> {
    return new Promise((resolve, reject) => {
      const stream = this.session.request(
        { ':method': method, ':path': path, ...headers },
        { signal, endStream: !body },
      );
      this.#open.set(stream, onDrained);
      let isAnswered = false;
      const fail = (cause?: Error): void => {
        if (isAnswered) return;
        const message = cause?.message ?? 'the connection closed before the server answered';
        reject(new (this.#wasRefused(stream) ? Unprocessed : Unanswered)(message, { cause }));
      };
      stream.on('error', fail).on('close', () => {
        this.#open.delete(stream);
        fail();
      });
      stream.on('response', (head) => {
        isAnswered = true;
        this.#answeredAt = performance.now();
        resolve({ status: head[':status'] ?? 0, headers: head, body: stream });
      });
      if (body) stream.end(body);
    });
  }

  #wasRefused({ id = 0, rstCode }: http2.ClientHttp2Stream): boolean {
    // A session that ends in an error gives its own code to every stream, processed or not.
    return id > this.#lastStream || (rstCode === http2.constants.NGHTTP2_REFUSED_STREAM && !this.session.destroyed);
  }

  /** Requests end by their deadlines. Watches could keep the connection for an hour, each a different one. */
  #limitDraining(): void {
    this.#draining ??= setTimeout(() => {
      for (const onDrained of this.#open.values()) onDrained?.();
    }, this.timings.drainMs).unref();
  }

  #keepPinging(socket: Socket): void {
    const { session, timings } = this;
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
      if (remainingMs > 0) schedulePing(remainingMs);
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
      const onAnswer = (error: Error | null): void => {
        if (!error && cancel === own) schedulePing();
      };
      // Node sends no ping after a GOAWAY. Settings that change nothing must be acknowledged just the same.
      if (session.closed) session.settings({}, onAnswer);
      else session.ping(onAnswer);
    };
    schedulePing();
    session.on('close', () => cancel?.());
  }
}
