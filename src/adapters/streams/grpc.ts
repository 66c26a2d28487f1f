import http2 from 'node:http2';
import { Duplex } from 'node:stream';
import { connect as connectTls, type ConnectionOptions } from 'node:tls';
import { MIB } from '../../resources/size.js';
import { deadline } from '../kubernetes/deadline.js';
import { causeOf } from './cause.js';

// gRPC's own library for Node can only dial an address, and a port-forward has none.

/** A flag for compression, and the length. */
const PREFIX_BYTES = 5;
const LONGEST_MESSAGE = 32 * MIB;
const WINDOW = MIB;

/** The server has answered a call with a status other than OK. The connection can still be used. */
export class GrpcError extends Error {
  constructor(
    readonly code: number,
    message: string,
  ) {
    super(message);
  }
}

/** The connection has ended. A call that was under way may have been carried out. */
export class GrpcDisconnected extends Error {
  constructor(
    readonly reason: 'closed' | 'tls' | 'protocol' | 'timeout',
    message: string,
  ) {
    super(message);
  }
}

export interface GrpcCall {
  /** `PACKAGE.SERVICE/METHOD`. */
  readonly method: string;
  readonly request: Uint8Array;
  readonly metadata?: Readonly<Record<string, string>>;
  readonly timeoutMs: number;
}

/**
 * The same bytes, on a stream that neither ends nor fails. If a stream that is not a real socket ends while HTTP/2 or TLS
 * has something to write to it, Node fails an assertion, which ends the process.
 */
function withoutEnd(stream: Duplex): Duplex {
  const endless = new Duplex({
    read: () => stream.resume(),
    write(chunk: Buffer, _, done) {
      if (stream.writable) stream.write(chunk, () => done());
      else done();
    },
  });
  stream.on('data', (chunk) => {
    if (!endless.push(chunk)) stream.pause();
  });
  return endless;
}

function framed(message: Uint8Array): Buffer {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  prefix.writeUInt32BE(message.length, 1);
  return Buffer.concat([prefix, message]);
}

async function* messagesIn(body: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  let [chunks, size, needed]: [Buffer[], number, number] = [[], 0, PREFIX_BYTES];
  for await (const chunk of body) {
    chunks.push(chunk);
    if ((size += chunk.length) < needed) continue;
    let unread = Buffer.concat(chunks);
    for (;;) {
      needed = PREFIX_BYTES + (unread.length < PREFIX_BYTES ? 0 : unread.readUInt32BE(1));
      if (unread[0]) throw new Error('its reply is compressed, or is not gRPC');
      if (needed > LONGEST_MESSAGE) throw new Error(`its reply is larger than ${LONGEST_MESSAGE / MIB} MiB`);
      if (unread.length < needed) break;
      yield unread.subarray(PREFIX_BYTES, needed);
      unread = unread.subarray(needed);
    }
    [chunks, size] = [[unread], unread.length];
  }
  if (size > 0) throw new Error('its reply was cut short');
}

function errorIn({ 'grpc-status': code, 'grpc-message': text = '' }: http2.IncomingHttpHeaders): Error | undefined {
  if (code === undefined) return new GrpcDisconnected('protocol', 'its reply has no gRPC status');
  // The decoder of query strings leaves bad escapes alone.
  const message = new URLSearchParams(`m=${String(text).replace(/[+&]/g, encodeURIComponent)}`).get('m') ?? '';
  return code === '0' ? undefined : new GrpcError(Number(code), message);
}

/**
 * A gRPC client on one connection that is already open. The caller encodes and decodes the messages.
 *
 * Guarantees: it never reconnects or repeats a call. Once the connection has ended, every call throws the first cause:
 * the stream's own error, or a `GrpcDisconnected`.
 */
export class GrpcConnection {
  readonly #streams: Duplex[] = [];
  readonly #session: http2.ClientHttp2Session;
  #failure: Error | undefined;

  constructor(
    private readonly socket: Duplex,
    tls?: ConnectionOptions,
  ) {
    const plain = this.#follow(socket, (error) => error);
    const secure = tls && connectTls({ ...tls, socket: plain, ALPNProtocols: ['h2'] });
    const stream = secure ? this.#follow(secure, (error) => new GrpcDisconnected('tls', causeOf(error))) : plain;
    const settings = { enablePush: false, initialWindowSize: WINDOW };
    this.#session = http2.connect('http://localhost', { settings, createConnection: () => stream });
    this.#session.setLocalWindowSize(WINDOW);
    this.#session.on('error', (error) => this.#end(new GrpcDisconnected('protocol', causeOf(error))));
    this.#session.on('close', () => this.close());
    if (socket.destroyed) this.close();
  }

  /** Yields the messages of the reply, which count only if it then returns. A call that takes too long ends the connection. */
  async *call({ method, request, metadata, timeoutMs }: GrpcCall): AsyncGenerator<Uint8Array> {
    if (this.#failure) throw this.#failure;
    const cancel = deadline(timeoutMs, ({ message }) => this.#end(new GrpcDisconnected('timeout', message)));
    let status: http2.IncomingHttpHeaders = {};
    try {
      const stream = this.#session.request({
        ...metadata,
        ...{ ':method': 'POST', ':path': `/${method}`, 'content-type': 'application/grpc', te: 'trailers' },
      });
      const keep = (headers: http2.IncomingHttpHeaders): void => void (status = headers);
      stream.on('response', keep).on('trailers', keep).end(framed(request));
      yield* messagesIn(stream);
    } catch (error) {
      throw this.#end(new GrpcDisconnected('protocol', causeOf(error)));
    } finally {
      cancel();
    }
    const error = errorIn(status);
    if (error) throw error instanceof GrpcError ? error : this.#end(error);
  }

  close(): void {
    this.#end(new GrpcDisconnected('closed', 'the connection was closed'));
  }

  #follow(stream: Duplex, explain: (error: Error) => Error): Duplex {
    stream.on('error', (error) => this.#end(explain(error)));
    for (const event of ['end', 'close']) stream.on(event, () => this.close());
    const endless = withoutEnd(stream);
    this.#streams.push(stream, endless);
    return endless;
  }

  #end(cause: Error): Error {
    if (this.#failure) return this.#failure;
    this.#failure = this.socket.errored ?? cause;
    this.socket.destroy();
    // Node must not destroy a session while it is still reading a frame of it.
    setImmediate(() => {
      this.#session.destroy();
      for (const stream of this.#streams.reverse()) stream.destroy();
    });
    return this.#failure;
  }
}
