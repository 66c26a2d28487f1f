import type { Duplex, Readable } from 'node:stream';

/** By lower-case name. Values stay apart, since `a, b` is one group to an API server. */
export type RawHeaders = Readonly<Record<string, readonly string[] | undefined>>;

/** Someone else's HTTP request, to be passed on unread. */
export interface RawRequest {
  readonly method: string;
  /** With its query, and still encoded. */
  readonly path: string;
  /** None that concern only one hop. */
  readonly headers: RawHeaders;
  readonly body?: Readable | undefined;
  /** The protocol to switch to. Such a request has no body. */
  readonly upgrade?: string | undefined;
  /** Ends the request, and its reply. */
  readonly signal: AbortSignal;
}

export type RawReply =
  | { readonly is: 'answer'; readonly status: number; readonly headers: RawHeaders; readonly body: Readable }
  | { readonly is: 'switch'; readonly protocol: string; readonly headers: RawHeaders; readonly socket: Duplex };

/**
 * Passes a request on, and resolves when its reply begins. A refusal by the far end is a reply like any other.
 *
 * Guarantees: nothing is gathered in memory, so a slow reader slows its own sender, and nobody else.
 */
export type Relay = (request: RawRequest) => Promise<RawReply>;

/** Opens a connection that is ready for HTTP/1.1. */
export type Dial = () => Promise<Duplex>;

/** The way to a cluster whose tunnel agent has dialled in. */
export interface Tunnel {
  readonly dial: Dial;
  /** Calls back whenever the tunnel agent has connected anew. */
  onArrival(listener: () => void, until: AbortSignal): void;
}
