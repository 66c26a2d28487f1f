import type { IncomingHttpHeaders, OutgoingHttpHeaders } from 'node:http';
import type { Readable } from 'node:stream';

export interface TransportTimings {
  readonly connectMs: number;
  readonly pingEveryMs: number;
  /** Lengthens the time between pings. */
  readonly pingRestMs?: () => number;
  readonly pongWithinMs: number;
  /** How long a watch stays on a connection that takes no new requests. */
  readonly drainMs: number;
}

export function pingIntervalMs({ pingEveryMs, pingRestMs }: TransportTimings): number {
  return Math.max(pingEveryMs, pingRestMs?.() ?? 0);
}

export interface TransportRequest {
  readonly method: string;
  readonly path: string;
  readonly headers: OutgoingHttpHeaders;
  readonly body: string | undefined;
  readonly signal: AbortSignal;
  /** Asks a request that can resume, such as a watch, to end, so that its old connection can close. */
  readonly onDrained?: (() => void) | undefined;
}

export interface TransportReply {
  readonly status: number;
  readonly headers: IncomingHttpHeaders;
  readonly body: Readable;
}

/** The connection failed before a reply began. The server may have acted on the request. */
export class Unanswered extends Error {}

/** The server has said that it did not act on the request, so even a write can be sent again. */
export class Unprocessed extends Unanswered {}

/** A connection that is ready. `send` puts the request on it at once, with no wait in which a lock could be lost. */
export interface Channel {
  /** Whether a peer that falls silent is noticed without a request timing out. */
  readonly pings: boolean;
  /** Rejects with `Unanswered`. */
  send(request: TransportRequest): Promise<TransportReply>;
}
