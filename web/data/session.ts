import { Shared, useShared } from './shared.js';
import { storedToken } from './token.js';

export type Session = { readonly is: 'in'; readonly token: string } | { readonly is: 'out'; readonly why?: string };

/** A new tab asks the open ones for their token, so that a link from a colleague needs no second sign-in. */
type TabMessage = { readonly is: 'asking' | 'leaving' } | { readonly is: 'sharing'; readonly token: string };

const tabs = new BroadcastChannel('troupe');
const tell = (message: TabMessage): void => tabs.postMessage(message);
const session = new Shared<Session>({ is: 'out' });

function become(next: Session): void {
  storedToken.set(next.is === 'in' ? next.token : undefined);
  session.set(next);
}

export function signIn(token: string): void {
  const isSendable = /^[\x21-\x7e]+$/.test(token);
  become(isSendable ? { is: 'in', token } : { is: 'out', why: 'A token has no spaces, and only ASCII characters.' });
}

export function signOut(): void {
  become({ is: 'out' });
  tell({ is: 'leaving' });
}

/** An answer may come late, for a token that has been replaced since. */
export function noteRefusal(token: string | undefined): void {
  if (session.value.is !== 'in' || session.value.token !== token) return;
  become({ is: 'out', why: 'The token was not accepted. It may have expired or been revoked.' });
}

/** A browser sends no fragment to any server. The token leaves the address bar before anything is drawn. */
function takeLink(): void {
  const token = new URLSearchParams(location.hash.slice(1)).get('token');
  if (token === null) return;
  history.replaceState(null, '', '#/fleet');
  signIn(token);
}

export function startSession(): void {
  const token = storedToken.get();
  if (token !== undefined) signIn(token);
  takeLink();
  addEventListener('hashchange', takeLink);
  tabs.onmessage = ({ data }: MessageEvent<TabMessage>) => {
    if (data.is === 'leaving') become({ is: 'out' });
    else if (data.is === 'asking' && session.value.is === 'in') tell({ is: 'sharing', token: session.value.token });
    else if (data.is === 'sharing' && session.value.is === 'out') signIn(data.token);
  };
  if (session.value.is === 'out') tell({ is: 'asking' });
}

export const useSession = (): Session => useShared(session);
