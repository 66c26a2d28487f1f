import * as oidc from 'openid-client';
import { z } from 'zod';
import { sendRequest } from '../../adapters/streams/request.js';
import { authorityInFile } from '../../operations/server-address.js';
import { sha256 } from '../../resources/hash.js';
import { InvalidField } from '../../resources/selectors.js';
import { MIB, sizeOf } from '../../resources/size.js';
import type { Clock } from '../../system/clock.js';
import { messageOf } from '../../system/errors.js';
import { HttpError } from '../errors.js';
import { clientSecretIn, type OidcSettings } from './oidc-settings.js';
import type { IssuedTokens, SignInSteps } from './sign-in-wire.js';

const ANSWER = { withinMs: 10_000, mostBytes: MIB };
/** Short, so that a browser is not sent to a provider that has gone down. A failure is kept as long. */
const DISCOVERY_REUSE_MS = 3000;

/**
 * The state and the nonce derive from PKCE's verifier, which only the tab that began knows. So any replica can check
 * them, and a code is useless to anyone else even if the provider ignores PKCE.
 */
const checksOf = (verifier: string): { state: string; nonce: string } => ({
  state: sha256(`state ${verifier}`),
  nonce: sha256(`nonce ${verifier}`),
});

/** The body is preferred, because providers disagree on how a secret is encoded in the header. */
function authenticationWith(secretFile: string | undefined): oidc.ClientAuth {
  if (secretFile === undefined) return oidc.None();
  const secret = clientSecretIn(secretFile, '--oidc-client-secret-file');
  return (server, ...request) => {
    const takesBody = server.token_endpoint_auth_methods_supported?.includes('client_secret_post');
    (takesBody ? oidc.ClientSecretPost : oidc.ClientSecretBasic)(secret)(server, ...request);
  };
}

function issued(tokens: oidc.TokenEndpointResponse & oidc.TokenEndpointResponseHelpers): IssuedTokens {
  const [idToken, claims] = [tokens.id_token, tokens.claims()];
  if (!idToken || !claims) throw new HttpError('Unauthorized', 'the identity provider gave no new ID token');
  return { idToken, refreshToken: tokens.refresh_token, expiresInMs: claims.exp * 1000 - Date.now() };
}

/** What the library reports when discovery names another issuer. */
const otherIssuer = z.object({ attribute: z.literal('issuer'), body: z.object({ issuer: z.string() }) });

const wordsOf = ({ error, error_description: more }: { error?: string; error_description?: string }): string =>
  more ? `${error} (${more})` : (error ?? 'it gave no reason');

/** None has a `cause`, which would be logged: the library's errors hold codes and tokens. */
function refusalOf(error: unknown, provider: string): HttpError {
  const refused = (message: string): HttpError => new HttpError('Unauthorized', message);
  if (error instanceof HttpError) return error;
  if (error instanceof InvalidField) return new HttpError('Unavailable', error.message);
  if (error instanceof oidc.AuthorizationResponseError) {
    const what = error.error === 'access_denied' ? 'the sign-in was declined at' : 'the sign-in was refused by';
    return refused(`${what} ${provider}: ${wordsOf(error)}`);
  }
  // The fault is the client's, as while its secret is being replaced, so a tab must keep its refresh token and try again.
  const notClient = `${provider} does not accept Troupe's client ID and secret`;
  if (error instanceof oidc.WWWAuthenticateChallengeError) return new HttpError('BadGateway', notClient);
  if (error instanceof oidc.ResponseBodyError) {
    return error.error === 'invalid_client'
      ? new HttpError('BadGateway', `${notClient}: ${wordsOf(error)}`)
      : refused(`${provider} issued no token: ${wordsOf(error)}`);
  }
  const cause = error instanceof oidc.ClientError ? error.cause : undefined;
  if (cause instanceof HttpError) return cause;
  const named = otherIssuer.safeParse(cause).data?.body.issuer;
  if (named) return new HttpError('BadGateway', `${provider} calls itself ${named}, and --oidc-issuer-url differs`);
  const detail =
    cause instanceof Response
      ? `${messageOf(error)}, with status ${cause.status}`
      : messageOf(cause instanceof Error ? cause : error);
  return new HttpError('BadGateway', `the answer of ${provider} is not usable: ${detail}`);
}

/** An OpenID provider, for one client. It keeps nothing of any sign-in. Each method rejects only with an `HttpError`. */
export class OidcProvider {
  #discovery: Promise<oidc.Configuration> | undefined;

  constructor(
    private readonly settings: OidcSettings,
    private readonly clock: Clock,
    private readonly signal: AbortSignal,
  ) {}

  begin(reauthenticate: boolean): Promise<SignInSteps['begin']['output']> {
    return this.#use(async (configuration) => {
      const verifier = oidc.randomPKCECodeVerifier();
      const url = oidc.buildAuthorizationUrl(configuration, {
        redirect_uri: this.settings.consoleUrl,
        scope: this.settings.scopes.join(' '),
        code_challenge: await oidc.calculatePKCECodeChallenge(verifier),
        code_challenge_method: 'S256',
        ...checksOf(verifier),
        ...(reauthenticate && { prompt: 'login' }),
      });
      return { url: url.href, verifier };
    });
  }

  /** `issuer` is spelt as in the token, which is how the hub must have it. */
  finish(query: string, verifier: string): Promise<IssuedTokens & { readonly issuer: string }> {
    return this.#use(async (configuration) => {
      const callback = Object.assign(new URL(this.settings.consoleUrl), { search: query });
      const { state, nonce } = checksOf(verifier);
      if (callback.searchParams.get('state') !== state) {
        throw new HttpError('Unauthorized', 'this answer belongs to another sign-in than the one that this tab began');
      }
      const checks = { pkceCodeVerifier: verifier, expectedState: state, expectedNonce: nonce };
      const tokens = issued(await oidc.authorizationCodeGrant(configuration, callback, checks));
      return { ...tokens, issuer: configuration.serverMetadata().issuer };
    });
  }

  renew(refreshToken: string): Promise<IssuedTokens> {
    return this.#use(async (configuration) => {
      const tokens = issued(await oidc.refreshTokenGrant(configuration, refreshToken));
      return { ...tokens, refreshToken: tokens.refreshToken ?? refreshToken };
    });
  }

  /** Does nothing if the provider has no way to revoke a token. */
  revoke(refreshToken: string): Promise<void> {
    return this.#use(async (configuration) => {
      if (!configuration.serverMetadata().revocation_endpoint) return;
      await oidc.tokenRevocation(configuration, refreshToken, { token_type_hint: 'refresh_token' });
    });
  }

  async #use<T>(work: (configuration: oidc.Configuration) => Promise<T>): Promise<T> {
    try {
      this.#discovery ??= this.#discover().finally(() => {
        this.clock.after(DISCOVERY_REUSE_MS, () => (this.#discovery = undefined));
      });
      return await work(await this.#discovery);
    } catch (error) {
      throw refusalOf(error, this.settings.issuer.host);
    }
  }

  async #discover(): Promise<oidc.Configuration> {
    const { issuer, clientId, clientSecretFile, caFile } = this.settings;
    const ca = caFile && authorityInFile(caFile, '--oidc-ca');
    return oidc.discovery(issuer, clientId, undefined, authenticationWith(clientSecretFile), {
      [oidc.customFetch]: (url, options) => this.#fetch(new URL(url), options, ca),
    });
  }

  async #fetch(url: URL, { body, headers }: oidc.CustomFetchOptions, ca: string | undefined): Promise<Response> {
    const form = body instanceof URLSearchParams ? body.toString() : undefined;
    const method = form === undefined ? 'GET' : 'POST';
    const failure = (what: string): HttpError =>
      new HttpError('BadGateway', `the identity provider ${url.host} ${what}`);
    const reply = await sendRequest({ ...ANSWER, method, url, headers, body: form, ca, signal: this.signal }).catch(
      (error: unknown) => Promise.reject(failure(`cannot be reached: ${messageOf(error)}`)),
    );
    const { status } = reply;
    if (reply.isCut) throw failure(`sent more than ${sizeOf(ANSWER.mostBytes)}`);
    // These may pass, and so must not be taken for a refusal of the token.
    if (status === 429 || status >= 500) throw failure(`answered with status ${status}`);
    const replyHeaders = Object.entries(reply.headers).map(([name, values = []]) => [name, values.join(', ')]);
    return new Response(reply.body.length > 0 ? reply.body : null, { status, headers: replyHeaders });
  }
}
