import { z } from 'zod';
import type { RawHeaders } from '../../kube/relay.js';
import { isLoopback } from '../../resources/hosts.js';
import { MIB, sizeOf } from '../../resources/size.js';
import { RepositoryFailure } from '../../sources/repository/ports.js';
import { isCertificateError } from '../../system/errors.js';
import { causeOf } from '../streams/cause.js';
import { dial } from '../streams/dial.js';
import { exchange } from '../streams/exchange.js';
import { Pool } from '../streams/pool.js';
import { proxyFromEnvironment } from '../streams/proxy-choice.js';
import type { Access } from './access.js';
import { jsonIn, parsed } from './documents.js';
import type { Location } from './location.js';

const CONNECT_MS = 10_000;
const MOST_REDIRECTS = 5;
const REDIRECTS = [301, 302, 303, 307, 308];
const ERROR_BYTES = 64 * 1024;

export interface Request {
  readonly method: 'GET' | 'HEAD';
  readonly accept?: string;
  /** Of the body. */
  readonly limit: number;
  /** The statuses that mean that there is no such thing. */
  readonly absent?: readonly number[];
}

export interface Reply {
  /** Where it came from, after any redirects. */
  readonly url: URL;
  readonly status: number;
  readonly headers: RawHeaders;
  /** In pieces, since joining a large one would stall the process. */
  readonly body: readonly Buffer[];
}

const token = z.string().regex(/^[!-~]*$/);
const tokenReply = z.object({ token: token.nullish(), access_token: token.nullish() });
/** Only the code is quoted. The message may hold a request's id, or repeat its credentials. */
const errorReply = z.object({ errors: z.array(z.object({ code: z.string().regex(/^[A-Z_]{1,40}$/) })) });

function bearerChallengeIn({ headers }: Reply): Map<string, string> | undefined {
  const [, parameters] = /(?:^|,)\s*Bearer\s(.*)/i.exec(headers['www-authenticate']?.join(',') ?? '') ?? [];
  if (parameters === undefined) return undefined;
  const pairs = [...parameters.matchAll(/\b(realm|service)=(?:"([^"]*)"|([^\s,]*))/gi)];
  return new Map(pairs.reverse().map(([, name = '', quoted, bare = '']) => [name.toLowerCase(), quoted ?? bare]));
}

/**
 * Requests to one registry, on behalf of one repository in it.
 *
 * Guarantees: the password goes only to the registry and to the token service that it names, and a token only to the
 * registry. Once TLS is in use, no redirect or token service leaves it.
 */
export class Connection {
  readonly #pools = new Map<string, Pool>();
  #origin: URL;
  #authorization: string | undefined;

  constructor(
    private readonly location: Location,
    private readonly access: Access,
    private readonly options: { plainHttp: boolean; environment: NodeJS.ProcessEnv; signal: AbortSignal },
  ) {
    this.#origin = new URL(`${options.plainHttp ? 'http' : 'https'}://${location.host}`);
  }

  /** Resolves with status 200, or with nothing for what is absent. A path is taken from the registry's root. */
  async send(target: string | URL, request: Request): Promise<Reply | undefined> {
    let reply = await this.#first(target, request);
    if (reply.status === 401 && reply.url.origin === this.#origin.origin) {
      this.#authorization = await this.#authorizationFor(reply);
      if (this.#authorization) reply = await this.#toRegistry(target, request);
    }
    if (reply.status === 200) return reply;
    if ((request.absent ?? [404]).includes(reply.status)) return undefined;
    throw this.#refusal(reply);
  }

  close(): void {
    for (const pool of this.#pools.values()) pool.destroy();
  }

  /** A registry on this machine may do without TLS, as it may for docker and flux. */
  async #first(target: string | URL, request: Request): Promise<Reply> {
    const mayLackTls =
      this.#pools.size === 0 && this.#origin.protocol === 'https:' && isLoopback(this.#origin.hostname);
    try {
      return await this.#toRegistry(target, request);
    } catch (error) {
      const cause = error instanceof RepositoryFailure ? error.cause : undefined;
      if (!mayLackTls || !cause || isCertificateError(cause) || this.access.authority) throw error;
      this.#origin = new URL(`http://${this.location.host}`);
      return this.#toRegistry(target, request);
    }
  }

  #toRegistry(target: string | URL, request: Request): Promise<Reply> {
    return this.#follow(new URL(target, this.#origin), request, this.#origin, this.#authorization);
  }

  async #authorizationFor(reply: Reply): Promise<string | undefined> {
    const challenge = bearerChallengeIn(reply);
    if (!challenge) return this.access.basic;
    const url = linkFrom(reply, challenge.get('realm') ?? '');
    const service = challenge.get('service');
    if (service) url.searchParams.set('service', service);
    url.searchParams.set('scope', `repository:${this.location.repository}:pull`);
    const answer = await this.#follow(url, { method: 'GET', limit: MIB }, url, this.access.basic);
    if (answer.status !== 200) throw this.#refusal(answer);
    const given = jsonIn(Buffer.concat(answer.body), tokenReply, `the token from ${url.host}`);
    return `Bearer ${given.token || (given.access_token ?? '')}`;
  }

  async #follow(start: URL, request: Request, trusted: URL, authorization: string | undefined): Promise<Reply> {
    for (let url = start, redirects = 0; redirects <= MOST_REDIRECTS; redirects++) {
      const reply = await this.#exchange(url, request, url.origin === trusted.origin ? authorization : undefined);
      const [next] = reply.headers.location ?? [];
      if (!REDIRECTS.includes(reply.status) || !next) return reply;
      url = linkFrom(reply, next);
    }
    throw new RepositoryFailure(`${start.host} redirects more than ${MOST_REDIRECTS} times`);
  }

  async #exchange(url: URL, { method, accept = '*/*', limit }: Request, authorization?: string): Promise<Reply> {
    const { signal } = this.options;
    const headers = {
      accept: [accept],
      'user-agent': ['troupe'],
      ...(authorization && { authorization: [authorization] }),
    };
    try {
      const request = { method, path: url.pathname + url.search, headers, signal };
      const reply = await exchange(new URL(url.origin), { agent: this.#poolFor(url) }, request);
      if (reply.is !== 'answer') throw new Error('it switched protocols');
      const body: Buffer[] = [];
      let size = 0;
      for await (const chunk of reply.body as AsyncIterable<Buffer>) {
        size += chunk.length;
        if (reply.status !== 200 && size > ERROR_BYTES) break;
        if (reply.status === 200 && size > limit) {
          throw new RepositoryFailure(`${url.host} sent more than the limit of ${sizeOf(limit)} in one answer`);
        }
        body.push(chunk);
      }
      return { url, status: reply.status, headers: reply.headers, body };
    } catch (error) {
      signal.throwIfAborted();
      if (error instanceof RepositoryFailure) throw error;
      throw new RepositoryFailure(`cannot reach ${url.host}: ${causeOf(error)}`, { cause: error });
    }
  }

  #poolFor(server: URL): Pool {
    const known = this.#pools.get(server.origin);
    if (known) return known;
    const { authority } = this.access;
    const proxy = proxyFromEnvironment(server, this.options.environment);
    const open = (ca?: string): ReturnType<typeof dial> =>
      dial({ server, proxy, tls: { ca, rejectUnauthorized: true } }, CONNECT_MS);
    // A registry with an authority of its own may keep its blobs in a store with a public one.
    const trustingEither = (): ReturnType<typeof dial> =>
      open(authority).catch((error: unknown) => {
        if (authority && isCertificateError(error) && server.origin !== this.#origin.origin) return open();
        throw error;
      });
    const pool = new Pool(trustingEither, server.protocol);
    this.#pools.set(server.origin, pool);
    return pool;
  }

  #refusal({ url, status, body }: Reply): RepositoryFailure {
    const code = parsed(Buffer.concat(body), errorReply)?.errors[0]?.code;
    const answer = `${url.host} answered with status ${status}${code ? ` (${code})` : ''}`;
    if (status === 429) return new RepositoryFailure(`${answer}: too many requests`);
    if (status !== 401 && status !== 403) return new RepositoryFailure(answer);
    const cause = this.access.basic ? 'the credentials are refused for' : 'credentials are needed for';
    return new RepositoryFailure(`${answer}: ${cause} ${this.location.repository}, or it does not exist`);
  }
}

/** Where a reply points. Its path and query are never quoted, since they may hold a signature. */
export function linkFrom({ url: from }: Reply, link: string): URL {
  const url = link ? URL.parse(link, from.href) : null;
  if (url?.protocol === 'https:' || url?.protocol === from.protocol) return url;
  const fault = url?.protocol === 'http:' ? `${url.host} without TLS` : 'something that is not an HTTP URL';
  throw new RepositoryFailure(`${from.host} points to ${fault}`);
}
