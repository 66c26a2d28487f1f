import { sentence } from '../model/words.js';
import { failureOf, signInStep } from './http.js';
import { oidcStateOf } from './renewal.js';
import { become, mustReauthenticate, session, signIn } from './session.js';
import { slot, storedCredential } from './token.js';

/** The sign-in that this tab has left for. The view to return to stays here, so no link can name another. */
const attempt = slot<{ readonly verifier: string; readonly hash: string }>(sessionStorage, 'troupe.attempt');

function fail(error: unknown): void {
  become({ is: 'out', why: `${sentence(failureOf(error).message)}.` });
}

/** Leaves for the identity provider. Only a press of the button calls this. */
export async function beginOidc(): Promise<void> {
  try {
    const { url, verifier } = await signInStep('begin', { reauthenticate: mustReauthenticate.get() ?? false });
    if (session.value.is !== 'out') return;
    attempt.set({ verifier, hash: location.hash });
    location.assign(url);
  } catch (error) {
    // A token may have been pasted in the meantime.
    if (session.value.is === 'out') fail(error);
  }
}

async function finish(query: string, verifier: string): Promise<void> {
  const askedAt = Date.now();
  become({ is: 'returning' });
  try {
    const tokens = await signInStep('finish', { query, verifier });
    mustReauthenticate.set(undefined);
    signIn(tokens.idToken, oidcStateOf(tokens.user, tokens, askedAt));
  } catch (error) {
    // Otherwise the provider would go on answering for an account that the hub refuses.
    mustReauthenticate.set(true);
    fail(error);
  }
}

/** Takes the provider's answer, if the address has one. The code leaves the address bar before anything is drawn. */
export function takeOidcAnswer(): void {
  const [query, begun] = [new URLSearchParams(location.search), attempt.get()];
  if (!['code', 'state', 'error'].some((name) => query.has(name))) return;
  attempt.set(undefined);
  history.replaceState(null, '', location.pathname + (begun?.hash ?? ''));
  dispatchEvent(new HashChangeEvent('hashchange'));
  // An answer that this tab did not wait for signs nobody in, and nobody out.
  if (typeof storedCredential.get() === 'object') return;
  if (begun) void finish(query.toString(), begun.verifier);
  else become({ is: 'out', why: 'That sign-in was not begun in this tab. Sign in again.' });
}
