import { signInStep } from './http.js';
import { Shared, useShared } from './shared.js';
import { type Credential, type OidcState, slot, storedCredential } from './token.js';

export type Session =
  | { readonly is: 'in'; readonly credential: Credential }
  | { readonly is: 'out'; readonly why?: string | undefined }
  /** Back from the identity provider, and waiting for the token. */
  | { readonly is: 'returning' };

/**
 * A new tab asks the open ones for their credential, so that a link from a colleague needs no second sign-in. Only the
 * tab that asked takes the answer. Any other takes nothing but a newer copy of what it has.
 */
type TabMessage =
  | { readonly is: 'asking'; readonly question: string }
  | { readonly is: 'sharing'; readonly question?: string; readonly credential: Credential };

/** A tab that the browser has frozen answers when it wakes, which may be hours later. */
const ANSWERS_WITHIN_MS = 10_000;

/** These two hold nothing secret. Unlike a message, they also reach a tab that is closed or on another site now. */
const lastSignOut = slot<string>(localStorage, 'troupe.last-sign-out');
/** Whether the identity provider must ask who is there, though it may still know someone. */
export const mustReauthenticate = slot<boolean>(localStorage, 'troupe.reauthenticate');

export const session = new Shared<Session>({ is: 'out' });
const tabs = new BroadcastChannel('troupe.tabs');
const tell = (message: TabMessage): void => tabs.postMessage(message);
/** What this tab asked when it was new, until anything but an answer changes its session. */
let asked: { readonly question: string; readonly until: number } | undefined;

const randomId = (): string => crypto.getRandomValues(new Uint32Array(4)).join('-');
const isSignedOut = ({ after }: Credential): boolean => after !== (lastSignOut.get() ?? null);
const identityOf = ({ oidc, token }: Credential): string => oidc?.user ?? token;

export const heldCredential = (): Credential | undefined =>
  session.value.is === 'in' ? session.value.credential : undefined;

export function become(next: Session): void {
  asked = undefined;
  storedCredential.set(next.is === 'in' ? next.credential : 'signed out');
  session.set(next);
}

export function signIn(token: string, oidc?: OidcState): void {
  const credential = { id: randomId(), token, after: lastSignOut.get() ?? null, version: 0, oidc };
  const isSendable = /^[\x21-\x7e]+$/.test(token);
  become(
    isSendable ? { is: 'in', credential } : { is: 'out', why: 'A token has no spaces, and only ASCII characters.' },
  );
}

/** Signs out every tab of this browser, whoever it is signed in as. */
export function signOut(): void {
  lastSignOut.set(randomId());
  mustReauthenticate.set(true);
  followSignOut();
}

function followSignOut(): void {
  const held = heldCredential();
  if (!held || !isSignedOut(held)) return;
  become({ is: 'out' });
  revoke(held.oidc?.refreshToken);
}

/** Signing out does not depend on it: the token is forgotten here either way. */
export function revoke(refreshToken: string | undefined): void {
  if (refreshToken) signInStep('revoke', { refreshToken }).catch(() => undefined);
}

/** Replaces this tab's credential, and the copies in other tabs, with its next version. */
export function update(held: Credential, changes: Partial<Pick<Credential, 'token' | 'oidc'>>): void {
  const credential = { ...held, ...changes, version: held.version + 1 };
  become({ is: 'in', credential });
  tell({ is: 'sharing', credential });
}

/** A tab that was on another site has missed the updates of that time. */
export const askForUpdates = (): void => tell({ is: 'asking', question: randomId() });

function whyRefused({ oidc }: Credential): string {
  if (!oidc) return 'The token was not accepted. It may have expired or been revoked.';
  if (Date.now() < oidc.expiresAt) return 'The hub no longer accepts your sign-in.';
  return `Your sign-in has expired${oidc.problem ? `, and could not be renewed: ${oidc.problem}` : ''}.`;
}

/** An answer may come late, for a token that has been replaced since. */
export function noteRefusal(token: string | undefined): void {
  const held = heldCredential();
  if (held && held.token === token) become({ is: 'out', why: whyRefused(held) });
}

function takeShared(credential: Credential, question: string | undefined): void {
  if (isSignedOut(credential)) return;
  const [held, open] = [heldCredential(), asked];
  const isAnswer = open !== undefined && open.question === question && Date.now() < open.until;
  if (held ? held.id === credential.id && held.version < credential.version : isAnswer) {
    become({ is: 'in', credential });
    asked = open;
  } else if (held && isAnswer && identityOf(held) !== identityOf(credential)) {
    become({ is: 'out', why: 'Your other tabs are signed in with different identities. Choose one for this tab.' });
  }
}

/** A browser sends no fragment to any server. The token leaves the address bar before anything is drawn. */
function takeLink(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return;
  history.replaceState(null, '', '#/fleet');
  signIn(token);
}

export function startSession(): void {
  const stored = storedCredential.get();
  if (typeof stored === 'object') session.set({ is: 'in', credential: stored });
  followSignOut();
  takeLink();
  addEventListener('hashchange', takeLink);
  for (const event of ['storage', 'pageshow']) addEventListener(event, followSignOut);
  tabs.onmessage = ({ data }: MessageEvent<TabMessage>) => {
    const credential = heldCredential();
    if (data.is === 'sharing') takeShared(data.credential, data.question);
    else if (credential) tell({ is: 'sharing', question: data.question, credential });
  };
  if (storedCredential.get() !== undefined) return;
  asked = { question: randomId(), until: Date.now() + ANSWERS_WITHIN_MS };
  tell({ is: 'asking', question: asked.question });
}

export const useSession = (): Session => useShared(session);

export function useToken(): string | undefined {
  const current = useSession();
  return current.is === 'in' ? current.credential.token : undefined;
}
