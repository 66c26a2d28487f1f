import type { Readable } from 'node:stream';
import pLimit, { type LimitFunction } from 'p-limit';
import { z } from 'zod';
import { ApiError, hasCode, type Scope } from '../../resources/api.js';
import { readStored } from '../../resources/meta.js';
import { pause } from '../../system/clock.js';
import { childOf } from '../../system/signals.js';
import { currentTrace } from '../../system/tracing.js';
import { CredentialSource } from './credentials.js';
import type { Profile } from './kubeconfig.js';
import { type Channel, Wire, type WireReply, type WireTimings } from './wire.js';

export interface Limits extends WireTimings {
  /** Requests in flight, watches aside. */
  readonly concurrency: number;
  readonly requestMs: number;
  /** A watch that carries nothing for this long is opened again. Servers send a bookmark every minute. */
  readonly watchSilenceMs: number;
}

export const DEFAULT_LIMITS: Limits = {
  concurrency: 16,
  requestMs: 30_000,
  connectMs: 5000,
  pingEveryMs: 10_000,
  pongWithinMs: 5000,
  watchSilenceMs: 75_000,
};

export interface Call {
  readonly method: 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';
  readonly path: string | ((channel: Channel) => string);
  readonly accept?: string | undefined;
  readonly contentType?: string;
  readonly body?: object;
}

export const REPLY_LIMIT = 256 * 1024 * 1024;
const LONGEST_RETRY_AFTER_MS = 60_000;
const THROTTLED_RETRIES = 3;
const statusSchema = z.object({ message: z.string() });

async function textOf(body: Readable): Promise<string> {
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of body as AsyncIterable<Buffer>) {
    size += chunk.length;
    if (size > REPLY_LIMIT) throw new Error('the reply is larger than 256 MiB');
    chunks.push(chunk);
  }
  return Buffer.concat(chunks).toString();
}

export function parseReply(text: string): unknown {
  try {
    return JSON.parse(text);
  } catch {
    // The parser's own message quotes the text, which may be part of a Secret.
    throw new Error('the reply is not JSON: it was cut short, or this is not a Kubernetes API server');
  }
}

function retryAfterMs(header: string | undefined): number | undefined {
  const ms = Number(header) * 1000 || Date.parse(header ?? '') - Date.now();
  return ms > 0 ? Math.min(ms, LONGEST_RETRY_AFTER_MS) : undefined;
}

async function refusalIn({ status, headers, body }: WireReply): Promise<ApiError> {
  const message = readStored(statusSchema, await textOf(body))?.message ?? `the server answered with status ${status}`;
  return new ApiError(status, message, retryAfterMs(headers['retry-after']));
}

function orAbort<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    signal.addEventListener('abort', abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

/** Sends requests to one server. Every write that Troupe makes passes the gate in `#send`. */
export class Requester {
  readonly #credentials: CredentialSource;
  readonly #wire: Wire;
  readonly #limit: LimitFunction;
  readonly #prefix: string;

  constructor(
    profile: Profile,
    readonly limits: Limits,
  ) {
    this.#credentials = new CredentialSource(profile);
    this.#wire = new Wire(profile.server, limits);
    this.#limit = pLimit(limits.concurrency);
    this.#prefix = profile.server.pathname.replace(/\/+$/, '');
  }

  /** Resolves with the parsed reply. A throttled request is sent again after the time that the server asks for. */
  async json(call: Call, scope: Scope): Promise<unknown> {
    for (let retries = 0; ; retries++) {
      try {
        return await this.#limit(() => this.#exchange(call, scope));
      } catch (error) {
        if (!(error instanceof ApiError) || error.code !== 429 || retries === THROTTLED_RETRIES) throw error;
        await pause((error.retryAfterMs ?? 1000) * (1 + Math.random() / 4), scope.signal);
      }
    }
  }

  /** Resolves with the body of a long reply, once it has begun. Only the signal ends it. */
  stream(call: Call, signal: AbortSignal): Promise<Readable> {
    return this.#open(call, { signal }, signal);
  }

  close(): void {
    this.#wire.close();
  }

  async #exchange(call: Call, scope: Scope): Promise<unknown> {
    const timeoutMs = scope.timeoutMs ?? this.limits.requestMs;
    const request = childOf(call.method === 'GET' ? scope.signal : undefined);
    const timer = setTimeout(() => request.abort(new Error(`no answer within ${timeoutMs / 1000} s`)), timeoutMs);
    try {
      return parseReply(await textOf(await this.#open(call, scope, request.signal)));
    } catch (error) {
      throw request.signal.aborted ? request.signal.reason : error;
    } finally {
      clearTimeout(timer);
      request.abort();
    }
  }

  async #open(call: Call, scope: Scope, signal: AbortSignal): Promise<Readable> {
    try {
      return await this.#send(call, scope, signal);
    } catch (error) {
      if (!hasCode(error, 401) || !this.#credentials.renews) throw error;
      this.#credentials.discard();
      return this.#send(call, scope, signal);
    }
  }

  async #send({ method, path, accept, contentType, body }: Call, scope: Scope, signal: AbortSignal): Promise<Readable> {
    signal.throwIfAborted();
    const credentials = await orAbort(this.#credentials.current(), signal);
    const headers = {
      ...credentials.headers,
      ...currentTrace(),
      'user-agent': 'troupe',
      accept: accept ?? 'application/json',
      ...(body && { 'content-type': contentType ?? 'application/json' }),
    };
    const payload = body && JSON.stringify(body);
    let channel: Channel | undefined;
    while (!(channel = this.#wire.ready(credentials))) await orAbort(this.#wire.dial(credentials), signal);

    scope.signal.throwIfAborted();
    if (method !== 'GET') {
      if (!scope.assertEntitled) throw new Error('a write was attempted without a lock');
      scope.assertEntitled();
    }
    const target = this.#prefix + (typeof path === 'string' ? path : path(channel));
    const reply = await channel.send({ method, path: target, headers, body: payload, signal });
    if (reply.status < 200 || reply.status >= 300) throw await refusalIn(reply);
    return reply.body;
  }
}
