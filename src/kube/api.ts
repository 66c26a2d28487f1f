import type { Duplex } from 'node:stream';
import type { Subject } from '../resources/identity.js';
import type { Kind, KindName } from '../resources/kind.js';
import type { KubeconfigAuthor } from '../resources/kubeconfig.js';
import type { Ref, Stored } from '../resources/meta.js';
import type { StatusCause } from '../resources/status.js';
import type { Relay } from './relay.js';

export interface Query {
  readonly namespace?: string | undefined;
  readonly labelSelector?: string | undefined;
  readonly fieldSelector?: string;
  /** Lets a list, or a watch's first, come from the server's cache, which costs it far less and may be behind for a moment. */
  readonly mayLag?: boolean;
}

/** An object to create. The kind supplies `apiVersion` and `kind`. */
export interface Draft {
  readonly metadata: Ref & Readonly<Record<string, unknown>>;
  readonly [field: string]: unknown;
}

/** A JSON merge patch. */
export interface Changes {
  readonly metadata?: Readonly<Record<string, unknown>>;
  readonly [field: string]: unknown;
}

export interface WriteOptions {
  /** Has the server refuse a field that the kind does not have, as it always does in an apply. */
  readonly strict?: boolean;
}

/** Applies under another name than Troupe's. Without `force`, a field that another manager has set otherwise is a conflict. */
export interface FieldManager {
  readonly name: string;
  readonly force: boolean;
}

export interface Write extends WriteOptions {
  readonly verb: 'apply' | 'create' | 'update';
  readonly manager?: FieldManager | undefined;
}

export type WatchEvent<T> =
  /** A full listing begins. Its objects count only once `listed` follows. */
  | { readonly is: 'listing' }
  | { readonly is: 'listed'; readonly version: string }
  | { readonly is: 'put'; readonly object: T }
  | { readonly is: 'removed'; readonly object: Stored }
  | { readonly is: 'malformed'; readonly object: Stored; readonly problem: string }
  | { readonly is: 'connected' }
  /** `isUnserved` if the server has no such route. */
  | { readonly is: 'failed'; readonly problem: string; readonly isUnserved?: boolean };

/** The server answered, and refused. */
export class ApiError extends Error {
  /** Losing a race for an object is part of normal work. */
  readonly routine: boolean;
  /** Whether it says which object it is about. A 404 that does not is about the route. */
  namesObject = false;
  /** The server's word for it, such as `AlreadyExists`. */
  reason: string | undefined;
  causes: readonly StatusCause[] = [];

  constructor(
    readonly code: number,
    message: string,
    readonly retryAfterMs?: number,
  ) {
    super(message);
    this.routine = code === 409;
  }
}

/** The kind may have objects, but the server does not serve them, or not where they were asked for. It may be worth asking again. */
export class KindUnavailable extends ApiError {
  constructor(message: string) {
    super(503, message);
  }
}

/** The connection to a pod could not be made, or has broken. */
export class PortForwardFailed extends Error {}

export function hasCode(error: unknown, ...codes: number[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

export function hasCause(error: unknown, reason: string): boolean {
  return error instanceof ApiError && error.causes.some((cause) => cause.reason === reason);
}

/** For `.catch`: takes these answers as "nothing", and throws everything else. */
export function ignoring(...codes: number[]): (error: unknown) => undefined {
  return (error) => {
    if (hasCode(error, ...codes)) return undefined;
    throw error;
  };
}

export interface Scope {
  /** Ends reads, watches and writes not yet sent. A write that has been sent is left to finish. */
  readonly signal: AbortSignal;
  /** The gate: called just before each write leaves, and stops it by throwing. Without one, no write is sent. */
  readonly assertEntitled?: () => void;
  readonly timeoutMs?: number;
  /** Goes past the requests that wait their turn, as a probe must when they are stuck. */
  readonly urgent?: boolean;
  /** Names the member in traces. Without it, the server is taken for the hub. */
  readonly cluster?: string;
  /** Impersonates someone, so that the server allows exactly what it would allow them. */
  readonly as?: Subject | undefined;
}

export interface ServedApi {
  readonly apiVersion: string;
  /** Absent while the server behind an aggregated API does not answer. */
  readonly kinds: readonly string[] | undefined;
}

/** As the server words them. On EKS, `minor` ends with a plus. */
export interface ServerVersion {
  readonly gitVersion: string;
  readonly major: string;
  readonly minor: string;
}

export interface SoughtKind {
  /** The version to try first. */
  readonly apiVersion: string;
  readonly kind: string;
  /** Saves a list of all CRDs. */
  readonly plural?: string;
}

export interface IssuedToken {
  readonly token: string;
  readonly expiresAt: number;
}

/**
 * One API server.
 *
 * Guarantees: every read is uncached and checked against the kind's schema; every change to an existing object carries
 * the version it was based on; every request has a deadline; an object is absent, or a request fails with 404, only if a
 * version that is served says so or the whole kind is gone. Any other 404 is a `KindUnavailable`.
 */
export interface KubeApi {
  /** Settings that the scope leaves out are inherited. */
  within(scope: Scope): KubeApi;
  get<T extends Stored>(kind: Kind<T>, ref: Ref): Promise<T | undefined>;
  list<T extends Stored>(kind: Kind<T>, query?: Query): Promise<T[]>;
  /** Lists, then follows changes until the scope ends, whatever fails in between. */
  watch<T extends Stored>(kind: Kind<T>, query: Query, listener: (event: WatchEvent<T>) => void): void;
  create<T extends Stored>(kind: Kind<T>, draft: Draft, options?: WriteOptions): Promise<T>;
  /** Replaces the whole object, on condition of the version in it. It takes only the right to `patch`. */
  update<T extends Stored>(kind: Kind<T>, object: Draft, options?: WriteOptions): Promise<T>;
  patch<T extends Stored>(kind: Kind<T>, live: Stored, changes: Changes): Promise<T>;
  patchStatus<T extends Stored>(kind: Kind<T>, live: Stored, status: object | null): Promise<T>;
  /** Sends the whole object, with the version in it, to a subresource such as a CSR's `approval`. */
  putSubresource(kind: KindName, object: Stored, subresource: string): Promise<void>;
  /** A new token for a ServiceAccount. The server may choose another lifetime; `expiresAt` is in epoch milliseconds. */
  requestToken(account: Ref, seconds: number): Promise<IssuedToken>;
  /** Server-side apply, which takes over conflicting fields. `live` is the object as last seen, if it exists. */
  apply<T extends Stored>(kind: Kind<T>, draft: Draft, live: Stored | undefined, manager?: FieldManager): Promise<T>;
  /** Asks whether the server would accept a write, by default an apply, and stores nothing. */
  dryRun(kind: KindName, draft: Draft, write?: Write): Promise<void>;
  /** Puts a question such as a TokenReview. It stores nothing, so it needs no gate. The answer is unchecked. */
  review(kind: KindName, spec?: object): Promise<unknown>;
  /** Succeeds if the object is already gone. */
  remove(kind: KindName, live: Stored): Promise<void>;
  /**
   * One TCP connection to a port of a pod, until it is destroyed or the scope ends. Anything that is sent on it may be a
   * write, so every chunk passes the gate. The stream fails with the gate's error, or with `PortForwardFailed`.
   */
  portForward(pod: Ref, port: number): Promise<Duplex>;
  /** The kind as this server serves it, if it does. An answer is cached until a request for the kind fails; a miss asks again. */
  discover(apiVersion: string, kind: string): Promise<KindName | undefined>;
  /** Nothing means that the kind has no objects. Throws `KindUnavailable` if it may have some that cannot be read. */
  discoverAnyVersion(kind: SoughtKind): Promise<KindName | undefined>;
  /** Every kind that is served at one API version, as of now. It is one small request. */
  discoverKinds(apiVersion: string): Promise<KindName[]>;
  /** Every kind that can be listed and deleted, at the first version that serves it, the preferred one first. It fails rather than leave one out. */
  discoverAll(): Promise<KindName[]>;
  /** Every version of every group. */
  servedApis(): Promise<ServedApi[]>;
  version(): Promise<string>;
  fullVersion(): Promise<ServerVersion>;
}

export interface Connection {
  readonly server: string;
  readonly api: KubeApi;
  /** Adds the credentials to a request that is not Troupe's own, and so passes no gate. */
  readonly relay: Relay;
  /** Calls back when a server that was away may be back, if that can be known without asking it. */
  readonly onReturn?: ((listener: () => void) => void) | undefined;
  close(): void;
}

/** How an add-on agent on a member reaches the hub. */
export interface HubAddress {
  readonly server: string;
  /** `--hub-url`, or else the address that Troupe uses itself, which may work only inside the hub. */
  readonly origin: 'flag' | 'in-cluster' | 'kubeconfig';
  /** In PEM. Nothing means that the system's authorities apply. */
  readonly certificateAuthority: () => Promise<string | undefined>;
  readonly tlsServerName?: string | undefined;
  readonly insecure: boolean;
}

/** A credential command or file has failed. The message never quotes what it gave. */
export class CredentialsUnavailable extends Error {}

/** Opens a connection from an untrusted kubeconfig, or throws `KubeconfigRefused`. It does no I/O yet. */
export type Connect = (kubeconfig: Uint8Array, author: KubeconfigAuthor) => Connection;

/** Above this many, one list is cheaper than a read of each. */
const READS_BEFORE_LISTING = 20;

/** Those of the named objects that exist, of a kind without namespaces. */
export async function getByName(api: KubeApi, kind: Kind, names: ReadonlySet<string>): Promise<Stored[]> {
  const isNamed = ({ metadata }: Stored): boolean => names.has(metadata.name);
  if (names.size > READS_BEFORE_LISTING) return (await api.list(kind)).filter(isNamed);
  return (await Promise.all([...names].map((name) => api.get(kind, { name })))).filter((each) => each !== undefined);
}
