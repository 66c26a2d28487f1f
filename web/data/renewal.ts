import type { IssuedTokens } from '../../src/api/identity/sign-in-wire.js';
import { failureOf, signInStep } from './http.js';
import { askForUpdates, heldCredential, revoke, session, update } from './session.js';
import type { Credential, OidcState } from './token.js';

/** A hidden tab's timers may be a minute late. */
const AHEAD_MS = 120_000;
const RETRY_MS = 5000;
const UPDATES_WITHIN_MS = 1000;
/** A timer that is set for more than 24 days fires at once. */
const LONGEST_TIMER_MS = 86_400_000;

/** Counted from when the tokens were asked for, so that the expiry is never later than the real one. */
export function oidcStateOf(user: string, { expiresInMs, refreshToken }: IssuedTokens, askedAt: number): OidcState {
  const expiresAt = askedAt + expiresInMs;
  return { user, refreshToken, expiresAt, renewAt: expiresAt - Math.min(AHEAD_MS, expiresInMs / 2) };
}

async function spend(held: Credential, oidc: OidcState, refreshToken: string): Promise<void> {
  const askedAt = Date.now();
  try {
    const tokens = await signInStep('renew', { refreshToken });
    const current = heldCredential();
    if (current?.id !== held.id) revoke(tokens.refreshToken);
    else update(current, { token: tokens.idToken, oidc: oidcStateOf(oidc.user, tokens, askedAt) });
  } catch (error) {
    const failure = failureOf(error);
    const retry = failure.status === 401 ? { refreshToken: undefined } : { renewAt: Date.now() + RETRY_MS };
    if (heldCredential() === held) update(held, { oidc: { ...oidc, ...retry, problem: failure.message } });
    // A laptop that has just woken has no network yet, which must not end the sign-in.
    if (failure.status === 0) throw failure;
  }
}

/** Many providers end a sign-in whose refresh token is used twice, so tabs take turns, and first ask for a newer copy. */
async function renew(held: Credential): Promise<void> {
  const { id, oidc } = held;
  const refreshToken = oidc?.refreshToken;
  if (!refreshToken) return;
  await navigator.locks.request(`troupe.renewal.${id}`, async () => {
    if (heldCredential() !== held) return;
    askForUpdates();
    await new Promise((resolve) => setTimeout(resolve, UPDATES_WITHIN_MS));
    if (heldCredential() === held) await spend(held, oidc, refreshToken);
  });
}

/** The token to send. One that has expired, as after a laptop's sleep, is renewed first if it can be. */
export async function currentToken(): Promise<string | undefined> {
  const held = heldCredential();
  if (held?.oidc && held.oidc.expiresAt <= Date.now()) await renew(held);
  const current = heldCredential();
  return current?.id === held?.id ? current?.token : undefined;
}

/** Renews an ID token shortly before it expires, for as long as the tab is signed in. */
export function keepRenewing(): void {
  let timer: number | undefined;
  const schedule = (): void => {
    clearTimeout(timer);
    const held = heldCredential();
    if (!held?.oidc?.refreshToken) return;
    const waitMs = Math.min(held.oidc.renewAt - Date.now(), LONGEST_TIMER_MS);
    timer = setTimeout(() => void renew(held).catch(() => undefined), waitMs);
  };
  session.listeners.add(schedule);
  schedule();
}
