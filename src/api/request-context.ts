import type { IncomingMessage } from 'node:http';
import type { Logger } from 'pino';
import { messageOf } from '../system/errors.js';
import { childOf } from '../system/signals.js';
import { addressOf, clientOf, type Location, pathOf } from './address.js';
import type { Call, CallInfo } from './contract.js';
import { HttpError, httpErrorOf } from './errors.js';
import type { HubAccess } from './hub-access.js';
import { type Authenticator, denial } from './identity/authenticator.js';
import { bearerOf } from './identity/bearer.js';

const LONGEST_AUDITED_TEXT = 1000;

export interface RequestDependencies extends Location {
  readonly hub: HubAccess;
  readonly authenticator: Authenticator;
  readonly log: Logger;
  readonly auditLog: Logger;
  readonly signal: AbortSignal;
}

/** The router's state for one request: who it is from, when it is over, and its audit line. */
export class RequestContext {
  readonly info: CallInfo;
  readonly #over: AbortController;
  readonly #address: string | undefined;
  readonly #details: Record<string, unknown> = {};
  #user: string | undefined;
  #audit: 'not due' | 'due' | 'written' = 'not due';

  constructor(
    private readonly request: IncomingMessage,
    private readonly dependencies: RequestDependencies,
  ) {
    this.#over = childOf(dependencies.signal);
    this.#address = request.socket.remoteAddress;
    this.info = {
      ...addressOf(request, dependencies),
      client: clientOf(this.#address),
      log: dependencies.log,
      signal: this.#over.signal,
      note: (details) => void Object.assign(this.#details, details),
      audit: (status) => this.#write(status),
    };
  }

  /** Whose quota the request counts against: its user's, or without one, its client address's. */
  get account(): string {
    return this.#user === undefined ? `address ${this.info.client}` : `user ${this.#user}`;
  }

  /** `allowsScope` says whether a token that is scoped to that cluster may be used here. */
  async authenticate(allowsScope: (cluster: string) => boolean, { audited }: { audited: boolean }): Promise<Call> {
    const { authenticator, hub } = this.dependencies;
    const authentication = await authenticator
      .authenticate(bearerOf(this.request), this.info.client, this.info.signal)
      .catch((error: unknown) => {
        // Only failures within the client's limit, or anyone could fill the log.
        if (error instanceof HttpError && error.status === 401) this.#audit = 'due';
        throw error;
      });
    const { caller } = authentication;
    this.#user = caller.user;
    this.info.note({ user: caller.user, groups: caller.groups, tokenId: caller.token?.id });
    if (audited) this.#audit = 'due';
    if (caller.cluster !== undefined && !allowsScope(caller.cluster)) {
      throw new HttpError('PermissionDenied', `this token is good only for /k8s/clusters/${caller.cluster}`);
    }
    // The end of a request that is over already would never be audited, nor its stream cut.
    caller.signal.throwIfAborted();
    return {
      ...this.info,
      caller,
      signal: caller.signal,
      hub: hub.as(caller),
      may: (access) => authenticator.may(caller, access),
      async authorize(access) {
        if (!(await authenticator.may(caller, access))) throw denial(caller, access);
        authentication.relyOn(access);
      },
    };
  }

  /** What to tell the client. What they are not told is logged. */
  explain(thrown: unknown): HttpError {
    const error = httpErrorOf(thrown);
    const { log, signal, url } = this.info;
    if (error.cause !== undefined && !signal.aborted) {
      const where = { method: this.request.method, path: pathOf(url) };
      if (error.code === 'ServerError') log.error({ ...where, err: error.cause }, 'a request failed');
      else log.warn({ ...where, cause: messageOf(error.cause) }, 'a request could not be served');
    }
    this.info.note({ error: error.code });
    return error;
  }

  /** `status` is 0 if the client left before there was an answer. */
  close(status: number): void {
    if (this.#audit === 'due') this.#write(status);
    this.#over.abort();
  }

  /** The query is left out, since that of an exec is a command line. */
  #write(status: number): void {
    if (this.#audit === 'written') return;
    this.#audit = 'written';
    const [{ method }, path] = [this.request, pathOf(this.info.url)];
    const line = { ...this.#details, audit: true, client: this.#address, method, path, status };
    const shortened = Object.entries<unknown>(line).map(
      ([key, value]) => [key, typeof value === 'string' ? value.slice(0, LONGEST_AUDITED_TEXT) : value] as const,
    );
    this.dependencies.auditLog.info(Object.fromEntries(shortened), 'audit');
  }
}
