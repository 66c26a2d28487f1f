import { LRUCache } from 'lru-cache';
import type { KubeApi } from '../../kube/api.js';
import { reviewAccess, reviewToken } from '../../kube/reviews.js';
import { sha256 } from '../../resources/hash.js';
import type { Access, Identity } from '../../resources/identity.js';
import { type Clock, pause } from '../../system/clock.js';
import { childOf, onAbort } from '../../system/signals.js';
import type { Caller } from '../contract.js';
import { HttpError } from '../errors.js';
import { lifetimeOf } from './bearer.js';
import { FailureLimiter } from './failure-limiter.js';
import type { Creator } from './token-limits.js';
import { checkToken, TOKEN_PREFIX } from './tokens.js';

/** How old the hub's review of a token may be: to accept a request, to be reused by open ones, and to keep one open. */
const AGES = {
  hub: { acceptMs: 10_000, reuseMs: 5000, trustMs: 60_000 },
  api: { acceptMs: 0, reuseMs: 2000, trustMs: 9000 },
};
const RECHECK_EVERY_MS = 2000;
const RIGHTS_REUSE_MS = 5000;
const CACHE_SIZE = 10_000;

interface Answer<T> {
  /** When the hub was asked. */
  readonly at: number;
  readonly value: Promise<T>;
}

interface Verification {
  /** When the hub was asked. */
  readonly at: number;
  readonly bearer: Creator;
}

/** A caller who stays authenticated for as long as their token, and the rights in `relyOn`, hold. */
export interface Authentication {
  readonly caller: Caller;
  relyOn(access: Access): void;
}

const agesOf = (token: string): (typeof AGES)['hub'] => AGES[token.startsWith(TOKEN_PREFIX) ? 'api' : 'hub'];

export function denial({ user }: Identity, { verb, group, resource, subresource, namespace, name }: Access): HttpError {
  const what = [resource, subresource].filter(Boolean).join('/') + (group ? `.${group}` : '');
  const where = `${name ? ` "${name}"` : ''}${namespace ? ` in the namespace ${namespace}` : ''}`;
  return new HttpError('PermissionDenied', `${user} may not ${verb} ${what}${where} on the hub`);
}

export function unanswered(cause: unknown): never {
  throw new HttpError('Unavailable', "the hub did not say who may do what, and the replica's log says why", { cause });
}

/** Finds out from the hub who is calling and what they may do. It keeps hashes of tokens, never tokens. */
export class Authenticator {
  readonly #limiter: FailureLimiter<Verification>;
  readonly #tokens = new LRUCache<string, Answer<Creator | undefined>>({ max: CACHE_SIZE });
  readonly #rights = new LRUCache<string, Answer<boolean>>({ max: CACHE_SIZE });
  /** Tokens that worked when last tried. They never wait behind a client's failures. */
  readonly #proven = new LRUCache<string, true>({ max: CACHE_SIZE });

  constructor(
    private readonly hub: KubeApi,
    private readonly clock: Clock,
  ) {
    this.#limiter = new FailureLimiter(clock);
  }

  /** Throws a 401 or a 429 unless the token is good. `signal` must abort when the request is over. */
  async authenticate(token: string, client: string, signal: AbortSignal): Promise<Authentication> {
    const digest = sha256(token);
    const check = async (): Promise<Verification | undefined> => {
      const { at, value } = this.#ask(token, agesOf(token).acceptMs);
      const bearer = await value.catch(unanswered);
      return bearer && (bearer.expiresAt ?? Infinity) > Date.now() ? { at, bearer } : undefined;
    };
    const found = await (this.#proven.get(digest) ? check() : this.#limiter.pace(client, digest, check));
    if (!found) {
      this.#proven.delete(digest);
      throw this.#limiter.fail(client);
    }
    this.#proven.set(digest, true);
    const ending = childOf(signal);
    const caller = { ...found.bearer, signal: ending.signal };
    const rights: Access[] = [];
    void this.#supervise({ token, caller, rights, ending }, found.at);
    return { caller, relyOn: (access) => void rights.push(access) };
  }

  /** Counts a failure of some other credential against the client, and gives the answer to it. */
  fail(client: string): HttpError {
    return this.#limiter.fail(client);
  }

  /** Never cached: a right that was just given or taken counts at once. */
  may(who: Identity, access: Access): Promise<boolean> {
    return reviewAccess(this.hub, who, access).catch(unanswered);
  }

  /** Ends a long request when the hub says no, and also when it has said nothing for too long. */
  async #supervise(
    { token, caller, rights, ending }: { token: string; caller: Caller; rights: Access[]; ending: AbortController },
    checkedAt: number,
  ): Promise<void> {
    const { reuseMs, trustMs } = agesOf(token);
    const end = (reason: HttpError): void => ending.abort(reason);
    const trustFrom = (at: number): (() => void) => {
      const [trusted, left] = [at + trustMs - this.clock.now(), (caller.expiresAt ?? Infinity) - Date.now()];
      return left <= trusted
        ? this.clock.after(left, () => end(new HttpError('Unauthorized', 'the token has expired')))
        : this.clock.after(trusted, () => end(new HttpError('Unavailable', 'the hub no longer confirms the token')));
    };
    let cancel = trustFrom(checkedAt);
    onAbort(ending.signal, () => cancel());

    const confirm = async (): Promise<HttpError | undefined> => {
      const { at, value } = this.#ask(token, reuseMs);
      if (!(await value)) return new HttpError('Unauthorized', 'the token has been revoked');
      for (const access of rights) {
        const key = JSON.stringify([sha256(token), access]);
        const right = this.#reuse(this.#rights, key, RIGHTS_REUSE_MS, () => this.may(caller, access));
        if (!(await right.value)) return denial(caller, access);
      }
      cancel();
      if (!ending.signal.aborted) cancel = trustFrom(at);
      return undefined;
    };
    for (;;) {
      await pause(RECHECK_EVERY_MS, ending.signal, this.clock);
      if (ending.signal.aborted) return;
      const objection = await confirm().catch(() => undefined);
      if (objection) end(objection);
    }
  }

  #ask(token: string, maxAgeMs: number): Answer<Creator | undefined> {
    return this.#reuse(this.#tokens, sha256(token), maxAgeMs, async () => {
      // It skips the request queue, where many waiting lists could make a good token look unconfirmed.
      const hub = this.hub.within({ signal: childOf().signal, urgent: true, timeoutMs: 10_000 });
      if (token.startsWith(TOKEN_PREFIX)) return checkToken(hub, token);
      const verdict = await reviewToken(hub, token);
      return verdict.is === 'accepted' ? { ...verdict.identity, ...lifetimeOf(token) } : undefined;
    });
  }

  /** Only a positive answer is cached: what was refused may be allowed a moment later. */
  #reuse<T>(answers: LRUCache<string, Answer<T>>, key: string, maxAgeMs: number, ask: () => Promise<T>): Answer<T> {
    const known = answers.get(key);
    if (known && this.clock.now() - known.at < maxAgeMs) return known;
    const answer = { at: this.clock.now(), value: ask() };
    const forget = (): boolean => answers.peek(key) === answer && answers.delete(key);
    answers.set(key, answer);
    answer.value.then((value) => value || forget(), forget);
    return answer;
  }
}
