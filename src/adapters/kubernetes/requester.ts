import type { Readable } from 'node:stream';
import pLimit, { type LimitFunction } from 'p-limit';
import { ApiError, hasCode, type Scope } from '../../kube/api.js';
import { impersonationOf, type Subject } from '../../resources/identity.js';
import { toJson } from '../../resources/json.js';
import type { SizeLimits } from '../../resources/size.js';
import { type Backoff, backoffMs } from '../../system/backoff.js';
import { pause } from '../../system/clock.js';
import { unlessAborted } from '../../system/signals.js';
import { currentTrace } from '../../system/tracing.js';
import { type Channel, type TransportTimings, Unanswered, Unprocessed } from './channel.js';
import { type Credentials, CredentialSource, type CredentialTimings } from './credentials.js';
import { deadline } from './deadline.js';
import type { Profile } from './kubeconfig.js';
import { Relayer } from './relay.js';
import { decompressed, parseReply, refusalIn, textOf } from './replies.js';
import { Transport } from './transport.js';

export interface Limits extends TransportTimings, CredentialTimings {
  /** Requests in flight, watches aside. */
  readonly concurrency: number;
  /** Holds requests back further, within that bound. */
  readonly pace?: { run<T>(signal: AbortSignal, request: () => Promise<T>): Promise<T> };
  readonly requestMs: number;
  readonly reply?: SizeLimits;
  /** A watch that carries nothing for this long is opened again. */
  readonly watchSilenceMs: number;
}

export const DEFAULT_LIMITS: Limits = {
  concurrency: 16,
  requestMs: 30_000,
  connectMs: 5000,
  pingEveryMs: 10_000,
  pongWithinMs: 5000,
  drainMs: 60_000,
  watchSilenceMs: 75_000,
  rereadMs: 30_000,
  commandMs: 20_000,
};

export interface Call {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string | ((channel: Channel) => string);
  readonly accept?: string | undefined;
  readonly contentType?: string;
  readonly body?: object;
  readonly reply?: SizeLimits;
  /** Of a watch: ends it, so that it resumes on a newer connection. */
  readonly onDrained?: () => void;
}

type Sending = Call & { readonly gzip?: boolean };

const THROTTLED_RETRIES = 3;
/** A busy connection loses many requests to each GOAWAY, so the same one can be unlucky several times. */
const UNPROCESSED_RETRIES = 12;
const UNANSWERED_RETRIES = 2;
const RESEND: Backoff = { firstMs: 4, longestMs: 500 };

/** A write that got no answer may have been carried out, so only its caller can decide what comes next. */
function resendsFor(error: unknown, { method }: Call): number {
  if (error instanceof Unprocessed) return UNPROCESSED_RETRIES;
  return error instanceof Unanswered && method === 'GET' ? UNANSWERED_RETRIES : 0;
}

/** An API server that is starting or stopping says when to ask again. Whoever is in a hurry wants to know at once. */
function asksToWait({ code, retryAfterMs }: ApiError, { method }: Call, { urgent }: Scope): boolean {
  return code === 429 || (code >= 500 && retryAfterMs !== undefined && method === 'GET' && !urgent);
}

/** Whom the kubeconfig itself impersonates must not mix with whom a request does. */
function headersFor({ headers }: Credentials, as: Subject | undefined): Credentials['headers'] {
  if (!as) return headers;
  return { ...(headers.authorization && { authorization: headers.authorization }), ...impersonationOf(as) };
}

/** Throws unless a write may leave now. */
export function passGate(scope: Scope): void {
  if (!scope.assertEntitled) throw new Error('a write was attempted without a lock');
  scope.assertEntitled();
}

/** Sends requests to one server. Every write among them passes the gate in `#send`. */
export class Requester {
  readonly relayer: Relayer;
  readonly #credentials: CredentialSource;
  readonly #transport: Transport;
  readonly #limit: LimitFunction;
  readonly #prefix: string;
  readonly #compresses: boolean;

  constructor(
    profile: Profile,
    readonly limits: Limits,
  ) {
    this.#credentials = new CredentialSource(profile, limits);
    this.#transport = new Transport(profile, limits);
    this.relayer = new Relayer(profile, this.#credentials, limits.connectMs);
    this.#compresses = !profile.cluster['disable-compression'];
    this.#limit = pLimit(limits.concurrency);
    this.#prefix = profile.server.pathname.replace(/\/+$/, '');
  }

  /** Resolves with the parsed reply. A throttled request is sent again after the time that the server asks for. */
  async json(call: Call, scope: Scope): Promise<unknown> {
    for (let retries = 0; ; retries++) {
      try {
        const exchange = (): Promise<unknown> => this.#exchange(call, scope);
        const paced = (): Promise<unknown> => this.limits.pace?.run(scope.signal, exchange) ?? exchange();
        return await (scope.urgent ? exchange() : this.#limit(paced));
      } catch (error) {
        if (!(error instanceof ApiError) || !asksToWait(error, call, scope) || retries === THROTTLED_RETRIES) {
          throw error;
        }
        await pause((error.retryAfterMs ?? 1000) * (1 + Math.random() / 4), scope.signal);
      }
    }
  }

  /** Resolves with the body of a long reply, once it has begun. Only the signal ends it. */
  stream(call: Call, signal: AbortSignal, as?: Subject): Promise<Readable> {
    return this.#open(call, { signal, as }, signal);
  }

  close(): void {
    this.#transport.close();
    this.relayer.close();
  }

  async #exchange(call: Call, scope: Scope): Promise<unknown> {
    scope.signal.throwIfAborted();
    const request = new AbortController();
    const follow = (): void => request.abort(scope.signal.reason);
    if (call.method === 'GET') scope.signal.addEventListener('abort', follow);
    const cancel = deadline(scope.timeoutMs ?? this.limits.requestMs, (timeout) => request.abort(timeout));
    try {
      // The server compresses only large replies. Streams do not ask, since a gateway might hold their events back.
      const sending = { ...call, gzip: this.#compresses && call.method === 'GET' };
      const limits = call.reply ?? this.limits.reply;
      return parseReply(await textOf(await this.#open(sending, scope, request.signal), limits?.bytes), limits);
    } catch (error) {
      // Ends a stream that is still open. If the request was aborted already, that reason stays.
      request.abort(error);
      throw request.signal.reason;
    } finally {
      cancel();
      scope.signal.removeEventListener('abort', follow);
    }
  }

  async #open(call: Sending, scope: Scope, signal: AbortSignal): Promise<Readable> {
    for (let resends = 0, isRenewed = false; ;) {
      signal.throwIfAborted();
      const credentials = this.#credentials.fresh ?? (await unlessAborted(this.#credentials.current(), signal));
      try {
        return await this.#send(call, credentials, scope, signal);
      } catch (error) {
        if (resends < resendsFor(error, call)) await pause(backoffMs(RESEND, ++resends), signal);
        else if (!isRenewed && hasCode(error, 401) && this.#credentials.discard(credentials)) isRenewed = true;
        else throw error;
      }
    }
  }

  async #send(call: Sending, credentials: Credentials, scope: Scope, signal: AbortSignal): Promise<Readable> {
    const { method, path, accept, contentType, body, onDrained, gzip } = call;
    const payload = body && toJson(body);
    const headers = {
      'user-agent': 'troupe',
      accept: accept ?? 'application/json',
      ...(gzip && { 'accept-encoding': 'gzip' }),
      ...headersFor(credentials, scope.as),
      ...currentTrace(),
      // Over HTTP/1.1 Node gives a DELETE's body no length, and the server would miss its preconditions.
      ...(payload && {
        'content-type': contentType ?? 'application/json',
        'content-length': Buffer.byteLength(payload),
      }),
    };
    let channel: Channel | undefined;
    while (!(channel = this.#transport.ready(credentials.route))) {
      await unlessAborted(this.#transport.dial(credentials.route), signal);
    }

    scope.signal.throwIfAborted();
    if (method !== 'GET') passGate(scope);
    const target = this.#prefix + (typeof path === 'string' ? path : path(channel));
    const reply = decompressed(await channel.send({ method, path: target, headers, body: payload, signal, onDrained }));
    if (reply.status < 200 || reply.status >= 300) throw await refusalIn(reply, credentials.headers.authorization);
    return reply.body;
  }
}
