import type { IncomingHttpHeaders, IncomingMessage, ServerResponse } from 'node:http';
import type { Duplex } from 'node:stream';
import type { Logger } from 'pino';
import type { z } from 'zod';
import type { KubeApi } from '../kube/api.js';
import type { Access, Identity } from '../resources/identity.js';
import type { Kind } from '../resources/kind.js';
import type { Stored } from '../resources/meta.js';

/** The API token behind a request. */
export interface TokenInfo {
  readonly id: string;
  /** The tokens that it was made with, oldest first. It stops working when any of them does. */
  readonly parents: readonly string[];
}

export interface Caller extends Identity {
  /** Present when the token is good for this one cluster's proxy and nothing else. */
  readonly cluster?: string | undefined;
  /** Absent for a token of the hub's. */
  readonly token?: TokenInfo | undefined;
  /** In epoch milliseconds, where it is known. */
  readonly expiresAt?: number | undefined;
  /** Whether a ServiceAccount's token ends sooner than that if a pod, Secret or node is deleted. */
  readonly isBound?: boolean | undefined;
  /** Aborts when the token is revoked or expires, when a right that `authorize` found is lost, and with the request. */
  readonly signal: AbortSignal;
}

/** What is known of any request, authenticated or not. */
export interface CallInfo {
  /** The path and query as they were sent, still encoded, less the prefix that the API is mounted under. */
  readonly url: string;
  /** The API's address as the client knows it, with any prefix and no final slash. */
  readonly base: string;
  /** @internal The connection's address, or its /64 in IPv6. */
  readonly client: string;
  readonly log: Logger;
  /** Aborts when the request is over, the client has gone or the server stops. */
  readonly signal: AbortSignal;
  /** Adds fields to the request's audit line. */
  note(details: Readonly<Record<string, unknown>>): void;
  /** Writes the audit line now. Otherwise it is written when the request ends, which for a stream is late. */
  audit(status: number): void;
}

/** One request with a valid token. Its `signal` is the caller's. */
export interface Call extends CallInfo {
  readonly caller: Caller;
  /** The hub, with exactly the caller's rights. */
  readonly hub: KubeApi;
  /** Asks the hub, by a SubjectAccessReview. */
  may(access: Access): Promise<boolean>;
  /** Throws a 403 unless the caller may. While the request lasts, the hub is asked again. */
  authorize(access: Access): Promise<void>;
}

/** What is known of a request before its body is read. */
export interface Head {
  readonly params: Readonly<Record<string, string | undefined>>;
  readonly query: URLSearchParams;
  readonly headers: IncomingHttpHeaders;
}

export interface BodyLimit {
  /** For YAML, if that is less than `bytes`. */
  readonly yamlBytes?: number;
  readonly bytes: number;
  /** Tells the sender of a larger body what to do. */
  readonly remedy?: string;
}

export interface Input extends Head {
  /** Parsed from JSON or YAML, and not yet checked. */
  readonly body: unknown;
}

/** For an answer that is not a 200 with an object. Text and bytes are sent as they are, with the given `content-type`. */
export class Reply {
  constructor(
    readonly status: number,
    readonly body?: unknown,
    readonly headers: Readonly<Record<string, string>> = {},
  ) {}
}

/** @internal A file below a folder, as an answer. No name leads out of the folder. */
export class FileReply extends Reply {
  constructor(
    readonly folder: string,
    readonly name: string,
    headers: Reply['headers'],
  ) {
    super(200, undefined, headers);
  }
}

export type Method = 'GET' | 'POST' | 'PUT' | 'PATCH' | 'DELETE';

export interface Route<V extends CallInfo = Call> {
  readonly method: Method;
  /** Such as `/v1/reports/:name`. A final `*` takes the rest of the path, as `params['*']`. */
  readonly path: string;
  /** Puts the route in the OpenAPI document. */
  readonly description?: string;
  /** The body, for that document. The handler still checks it. */
  readonly input?: z.ZodType;
  /** Lets in tokens that are scoped to one cluster, which are otherwise refused. */
  readonly admitsScoped?: boolean;
  /** Throws to refuse a request with its body unread. Otherwise it gives the body's limit, which is 2 MiB without it. */
  beforeBody?(call: V & Head): BodyLimit | Promise<BodyLimit>;
  /** What it returns is sent as JSON or YAML, nothing as a 204. What it throws becomes a typed error. */
  handle(call: V & Input): unknown;
}

/** A caller can be given this as `POST /v1/PLURAL/ID?action=NAME` if they can read the object. */
export interface Action<T extends Stored = Stored, I = unknown> {
  readonly kind: Kind<T>;
  readonly name: string;
  readonly description: string;
  /** Checks the body. A request without one gives it `{}`. */
  readonly input?: z.ZodType<I>;
  /** Whether the object, as it is now, offers the action. */
  available?(object: T): boolean;
  /** For an action that is safe to repeat, or explains its own refusals. Otherwise the answer is then a 404. */
  readonly runsWhenUnavailable?: boolean;
  /** If it returns nothing, the answer is the object as it then is. */
  run(call: Call, object: T, input: I): unknown;
}

/**
 * Everything at and below a path, with the body unread and unlimited. Each authenticated request is audited, and
 * its connection is cut when the caller's signal aborts. What a handler throws before it answers becomes an error reply.
 */
export interface RawHandler<V extends CallInfo = Call> {
  /** Such as `/k8s/clusters`. */
  readonly path: string;
  /** Sends errors as Kubernetes `Status` objects, which kubectl can show. */
  readonly speaksKubernetes?: boolean;
  /** The cluster that a request is for. Without this, tokens that are scoped to one cluster are refused. */
  clusterOf?(url: string): string | undefined;
  request?(call: V, request: IncomingMessage, response: ServerResponse): Promise<void> | void;
  upgrade?(call: V, request: IncomingMessage, socket: Duplex, head: Buffer): Promise<void> | void;
}

/** A read-only collection at `/v1/PLURAL` that is computed, not stored. It gets filters, sorting and paging. */
export interface View {
  readonly id: string;
  readonly plural: string;
  readonly description: string;
  /** The fields of an item, for filters and the documents. It must have `id`. */
  readonly item: z.ZodObject;
  /** Must check the caller's rights. */
  list(call: Call): Promise<readonly { readonly id: string }[]>;
}

/** What the `apiSetup` hook can add to the API. */
export interface ApiSetup {
  /** Adds a route that needs a token. Beyond that, the handler decides: it uses `call.hub` or `call.authorize`. */
  route(route: Route): void;
  /** Adds a route that anyone can call. */
  openRoute(route: Route<CallInfo>): void;
  action<T extends Stored, I = unknown>(action: Action<T, I>): void;
}
