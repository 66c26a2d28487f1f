import { createHmac } from 'node:crypto';
import {
  ApiError,
  GrpcConnection,
  GrpcDisconnected,
  GrpcError,
  keyOf,
  type KubeApi,
  PortForwardFailed,
  type Ref,
} from '../../index.js';
import { FilerRefusal, FilerUnreachable, type RefusalCode } from './errors.js';
import type { Security } from './pod-security.js';
import { build, decode, encode, type Method } from './protobuf.js';

const CALL_MS = 30_000;
const LONGEST_CAUSE = 500;
/** Long enough for any difference between the clocks. */
const TOKEN_SECONDS = 3600;

// The status codes of gRPC.
const [UNIMPLEMENTED, UNAUTHENTICATED] = [12, 16];
const REFUSALS: Readonly<Record<number, RefusalCode>> = {
  3: 'InvalidArgument',
  5: 'NotFound',
  6: 'AlreadyExists',
  9: 'FailedPrecondition',
};
/** The filer has no status code for this, only these words. */
const NO_ENTRY = 'filer: no entry is found in filer store';

/** One certificate serves every pod and need not name any, so only its authority is checked, as weed itself does. */
const BY_AUTHORITY = { rejectUnauthorized: true, allowPartialTrustChain: true, checkServerIdentity: () => undefined };

function adminToken(signingKey: string): string {
  const claims = { exp: Math.floor(Date.now() / 1000) + TOKEN_SECONDS };
  const encoded = (part: object): string => Buffer.from(JSON.stringify(part)).toString('base64url');
  const signed = `${encoded({ alg: 'HS256', typ: 'JWT' })}.${encoded(claims)}`;
  return `${signed}.${createHmac('sha256', signingKey).update(signed).digest('base64url')}`;
}

/** Calls to one weed process, over one port-forward. Errors of the gate and of the scope are passed on as they are. */
export class Channel {
  readonly #keys = new Set<string>();
  #hasAnswered = false;

  private constructor(
    private readonly pod: string,
    private readonly connection: GrpcConnection,
    private readonly security: Security,
  ) {}

  static async open(api: KubeApi, pod: Ref, port: number, security: Security): Promise<Channel> {
    const socket = await api.portForward(pod, port).catch((error: unknown) => {
      if (!(error instanceof ApiError || error instanceof PortForwardFailed)) throw error;
      const reason = error instanceof ApiError && error.code === 403 ? 'Forbidden' : 'ConnectionFailed';
      throw new FilerUnreachable(reason, `Troupe cannot forward a port to the pod ${keyOf(pod)}: ${error.message}`);
    });
    const { tls } = security;
    return new Channel(keyOf(pod), new GrpcConnection(socket, tls && { ...tls, ...BY_AUTHORITY }), security);
  }

  /** Keeps these out of error messages, in which weed repeats keys. */
  conceal(keys: readonly string[]): void {
    for (const key of keys) if (key) this.#keys.add(key);
  }

  async call<Request extends object, Reply>(
    method: Method<Request, Reply>,
    request: Partial<Request>,
    timeoutMs?: number,
  ): Promise<Reply> {
    let last: Reply | undefined;
    for await (const reply of this.stream(method, request, timeoutMs)) last = reply;
    if (!last) throw this.#failure(`its reply to ${method.name} is empty`);
    return last;
  }

  async *stream<Request extends object, Reply>(
    method: Method<Request, Reply>,
    fields: Partial<Request>,
    timeoutMs = CALL_MS,
  ): AsyncGenerator<Reply> {
    const { signingKey } = this.security;
    const metadata = { ...(signingKey && { authorization: `Bearer ${adminToken(signingKey)}` }) };
    const request = encode(method.request, build(method.request, fields));
    try {
      for await (const bytes of this.connection.call({ method: method.path, request, metadata, timeoutMs })) {
        this.#hasAnswered = true;
        yield decode(method.reply, bytes);
      }
    } catch (error) {
      throw this.#explain(error, method.name);
    }
  }

  refusal(code: RefusalCode, method: string, cause: string): FilerRefusal {
    const longestFirst = [...this.#keys].sort((a, b) => b.length - a.length);
    // Go's parser quotes the file of identities that it cannot read, whose keys are not known here.
    const unquoted = cause.replace(/(?<=\bproto:).*/s, ' [redacted]');
    const redacted = longestFirst.reduce((text, key) => text.replaceAll(key, '[redacted]'), unquoted);
    return new FilerRefusal(code, `weed refused ${method}: ${redacted.slice(0, LONGEST_CAUSE)}`);
  }

  close(): void {
    this.connection.close();
  }

  #explain(error: unknown, method: string): unknown {
    if (error instanceof PortForwardFailed) {
      const hasHungUp = /reset by peer|broken pipe/.test(error.message);
      return this.#disconnection({ reason: hasHungUp ? 'closed' : 'protocol', message: error.message });
    }
    if (error instanceof GrpcDisconnected) return this.#disconnection(error);
    if (!(error instanceof GrpcError)) return error;
    if (error.code === UNIMPLEMENTED) {
      return new FilerUnreachable('WeedTooOld', `weed in the pod ${this.pod} is too old: it has no ${method} call`);
    }
    if (error.code === UNAUTHENTICATED) {
      const cause = this.security.signingKey
        ? 'rejects the token. It may have started with another jwt.filer_signing.key than the one that it has now'
        : 'asks for a token, but Troupe finds no jwt.filer_signing.key in its Secrets, ConfigMaps or environment';
      return new FilerUnreachable('TokenRejected', `The pod ${this.pod} ${cause}`);
    }
    const code = REFUSALS[error.code] ?? (error.message === NO_ENTRY ? 'NotFound' : 'Failed');
    return this.refusal(code, method, error.message);
  }

  /** A server that disagrees about TLS often hangs up without a word. */
  #disconnection({ reason, message }: Pick<GrpcDisconnected, 'reason' | 'message'>): FilerUnreachable {
    const tlsFailure = (cause: string): FilerUnreachable =>
      new FilerUnreachable('TLSFailed', `TLS with the pod ${this.pod} failed: ${cause}`);
    if (reason === 'tls') return tlsFailure(message);
    if (reason !== 'closed' || this.#hasAnswered) return this.#failure(message);
    return this.security.tls
      ? tlsFailure('it hung up at once. It may have started without TLS, or with another authority')
      : this.#failure('it hung up at once. If it uses TLS, mount its security.toml from a Secret or a ConfigMap');
  }

  #failure(cause: string): FilerUnreachable {
    return new FilerUnreachable('ConnectionFailed', `Troupe cannot talk to the pod ${this.pod}: ${cause}`);
  }
}
