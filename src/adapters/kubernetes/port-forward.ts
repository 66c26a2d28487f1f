import type { OutgoingHttpHeaders } from 'node:http';
import { Duplex } from 'node:stream';
import { WebSocket } from 'ws';
import { ApiError, PortForwardFailed, type Scope } from '../../kube/api.js';
import { impersonationOf } from '../../resources/identity.js';
import type { Ref } from '../../resources/meta.js';
import { MIB } from '../../resources/size.js';
import { childOf, onAbort, unlessAborted } from '../../system/signals.js';
import { causeOf } from '../streams/cause.js';
import { deadline } from './deadline.js';
import { objectPath } from './paths.js';
import type { Endpoint } from './relay.js';
import { refusalIn } from './replies.js';
import { passGate, type Requester } from './requester.js';

// The container runtime's own WebSocket protocol, which the API server and the kubelet pass on. The first byte of a
// message names its channel, and each channel from the runtime begins with the number of the port.

const PROTOCOL = 'v4.channel.k8s.io';
const [DATA, ERRORS] = [0, 1];
const PORT_BYTES = 2;
const LONGEST_MESSAGE = 4 * MIB;
const LONGEST_ERROR = 500;
const IDLE_MS = 300_000;
const PODS = { group: '', version: 'v1', kind: 'Pod', plural: 'pods', namespaced: true };

/** The same for the same cause. The runtime's own message names the sandbox, and a new local port at each try. */
function runtimeCauseIn(text: string): string {
  const known = /connection refused|connection reset by peer|broken pipe/.exec(text)?.[0];
  return known ?? text.replace(/\S+->/g, '').trim().slice(0, LONGEST_ERROR);
}

/** The TCP connection that a WebSocket carries. The protocol cannot close one direction, so `end()` sends nothing. */
class ForwardedSocket extends Duplex {
  readonly #idle: NodeJS.Timeout;
  /** By channel. */
  readonly #portBytesLeft = [PORT_BYTES, PORT_BYTES];

  constructor(
    private readonly webSocket: WebSocket,
    private readonly scope: Scope,
  ) {
    super({ allowHalfOpen: false });
    this.#idle = setTimeout(() => this.#fail(`nothing has been sent or received for ${IDLE_MS / 1000} s`), IDLE_MS);
    webSocket.on('message', (message: Buffer) => this.#receive(message));
    webSocket.on('error', (error) => this.#fail(causeOf(error)));
    webSocket.on('close', () => this.push(null));
    // The error may come before the caller listens. It is then in `errored`.
    this.on('error', () => undefined);
  }

  override _read(): void {
    this.webSocket.resume();
  }

  override _write(chunk: Buffer, _: string, done: (error?: Error) => void): void {
    try {
      passGate(this.scope);
    } catch (error) {
      done(error as Error);
      return;
    }
    this.#idle.refresh();
    this.webSocket.send(Buffer.concat([Buffer.of(DATA), chunk]), (error) =>
      done(error ? new PortForwardFailed('the connection was closed') : undefined),
    );
  }

  override _destroy(error: Error | null, done: (error: Error | null) => void): void {
    clearTimeout(this.#idle);
    this.webSocket.removeAllListeners('message').terminate();
    done(error);
  }

  #receive(message: Buffer): void {
    const [channel = DATA] = message;
    const skipped = Math.min(this.#portBytesLeft[channel] ?? 0, message.length - 1);
    if (skipped > 0) this.#portBytesLeft[channel] = (this.#portBytesLeft[channel] ?? 0) - skipped;
    const payload = message.subarray(1 + skipped);
    if (payload.length === 0) return;
    this.#idle.refresh();
    if (channel === ERRORS) this.#fail(runtimeCauseIn(payload.toString('utf8', 0, 4 * LONGEST_ERROR)));
    else if (channel === DATA && !this.push(payload)) this.webSocket.pause();
  }

  #fail(cause: string): void {
    this.destroy(new PortForwardFailed(cause));
  }
}

function handshake({ url, agent, headers }: Endpoint, scope: Scope, signal: AbortSignal): Promise<Duplex> {
  return new Promise((resolve, reject) => {
    const webSocket = new WebSocket(url, PROTOCOL, {
      agent,
      headers: headers as OutgoingHttpHeaders,
      perMessageDeflate: false,
      maxPayload: LONGEST_MESSAGE,
    });
    onAbort(signal, () => webSocket.terminate());
    webSocket.on('error', (error) => reject(new PortForwardFailed(causeOf(error))));
    webSocket.on('unexpected-response', (_, body) => {
      const reply = { status: body.statusCode ?? 502, headers: body.headers, body };
      void refusalIn(reply, headers.authorization?.[0])
        .catch((error: unknown) => error)
        .then((error) => reject(error instanceof ApiError ? error : new PortForwardFailed(causeOf(error))));
    });
    webSocket.on('open', () => resolve(new ForwardedSocket(webSocket, scope)));
  });
}

/** Rejects with an `ApiError` if the API server refuses. A port that is closed shows only later, as the stream's error. */
export async function portForward(requester: Requester, scope: Scope, pod: Ref, port: number): Promise<Duplex> {
  if (!Number.isInteger(port) || port < 1 || port > 65_535) throw new RangeError(`${port} is not a port`);
  scope.signal.throwIfAborted();
  passGate(scope);
  const path = `${objectPath(PODS, pod)}/portforward?ports=${port}`;
  const own = Object.entries({ 'user-agent': 'troupe', ...(scope.as && impersonationOf(scope.as)) });
  const headers = Object.fromEntries(own.map(([name, value]) => [name, [value].flat()]));
  const lifetime = childOf(scope.signal);
  const { signal } = lifetime;
  const cancel = deadline(scope.timeoutMs ?? requester.limits.requestMs, ({ message }) =>
    lifetime.abort(new PortForwardFailed(message)),
  );
  try {
    const endpoint = await unlessAborted(requester.relayer.endpoint(path, headers), signal);
    const socket = await unlessAborted(handshake(endpoint, scope, signal), signal);
    onAbort(signal, () => socket.destroy(signal.reason as Error));
    return socket.once('close', () => lifetime.abort());
  } catch (error) {
    lifetime.abort();
    throw error;
  } finally {
    cancel();
  }
}
