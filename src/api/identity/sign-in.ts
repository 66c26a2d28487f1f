import { z } from 'zod';
import { reviewToken } from '../../kube/reviews.js';
import { systemClock } from '../../system/clock.js';
import { childOf } from '../../system/signals.js';
import { SMALL_BODY } from '../bodies.js';
import type { CallInfo } from '../contract.js';
import { HttpError, parseInput } from '../errors.js';
import { FairSemaphore, type SemaphoreLimits } from '../fair-semaphore.js';
import type { ApiRouter } from '../router.js';
import { unanswered } from './authenticator.js';
import { OidcProvider } from './oidc-provider.js';
import type { OidcSettings } from './oidc-settings.js';
import type { SignInOptions, SignInSteps } from './sign-in-wire.js';

const PATH = '/console/api/sign-in';

/** Anyone can take a step, and each may ask the provider. The share is for each client address. */
export const SIGN_IN_STEPS: SemaphoreLimits = {
  atOnce: 8,
  inAll: 32,
  longestQueue: 200,
  withinMs: 10_000,
  refusal: 'too many sign-ins are in progress on this replica',
};

const beginning = z.strictObject({ reauthenticate: z.boolean() });
const callback = z.strictObject({ query: z.string(), verifier: z.string().regex(/^[\w-]{43,128}$/) });
const refresh = z.strictObject({ refreshToken: z.string().min(1) });

/** Whom the hub takes the bearer for. It is asked here because a later 401 could not name the cause. */
async function userOf(router: ApiRouter, idToken: string, issuer: string, clientId: string): Promise<string> {
  const verdict = await reviewToken(router.hub.own, idToken).catch(unanswered);
  if (verdict.is === 'accepted') return verdict.identity.user;
  const need = `It must trust the issuer ${issuer} and the audience ${clientId}`;
  const said = verdict.why ? `. The hub says: ${verdict.why}` : '';
  throw new HttpError('Unauthorized', `you signed in, but the hub does not accept the ID token. ${need}${said}`);
}

function serveSteps(router: ApiRouter, settings: OidcSettings, signal: AbortSignal): void {
  const semaphore = new FairSemaphore(systemClock, SIGN_IN_STEPS);
  const provider = new OidcProvider(settings, systemClock, signal);

  function step<S extends keyof SignInSteps>(
    name: S,
    schema: z.ZodType<SignInSteps[S]['input']>,
    take: (input: SignInSteps[S]['input'], info: CallInfo) => Promise<SignInSteps[S]['output']>,
  ): void {
    router.openRoute({
      method: 'POST',
      path: `${PATH}/${name}`,
      beforeBody: () => SMALL_BODY,
      async handle(info) {
        const input = parseInput(schema, info.body);
        // Not the request's signal: a client that leaves does not end the request to the provider.
        const held = childOf();
        try {
          await semaphore.acquire(info.client, held.signal);
          info.signal.throwIfAborted();
          return await take(input, info);
        } finally {
          held.abort();
        }
      },
    });
  }

  step('begin', beginning, ({ reauthenticate }) => provider.begin(reauthenticate));
  step('finish', callback, async ({ query, verifier }, info) => {
    const { issuer, ...tokens } = await provider.finish(query, verifier);
    const user = await userOf(router, tokens.idToken, issuer, settings.clientId);
    info.note({ user });
    info.audit(200);
    return { ...tokens, user };
  });
  // The hub is not asked here: if it were away, the only copy of a new refresh token would be lost.
  step('renew', refresh, ({ refreshToken }) => provider.renew(refreshToken));
  step('revoke', refresh, ({ refreshToken }) => provider.revoke(refreshToken).then(() => ({})));
}

/**
 * Lets the console sign people in with OIDC's authorization code flow. The tab keeps all the state, so each step may
 * reach another replica. The provider is not contacted until someone signs in.
 */
export function serveSignIn(router: ApiRouter, settings: OidcSettings | undefined, signal: AbortSignal): void {
  const options: SignInOptions = {
    oidc: settings && { provider: settings.issuer.host, consoleUrl: settings.consoleUrl },
  };
  router.openRoute({ method: 'GET', path: PATH, handle: () => options });
  if (settings) serveSteps(router, settings, signal);
}
