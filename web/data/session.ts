import { useLayoutEffect, useState } from 'preact/hooks';
import { storedToken } from './token.js';

export type Session = { readonly is: 'in'; readonly token: string } | { readonly is: 'out'; readonly why?: string };

/** A new tab asks the open ones for their token, so that a link from a colleague needs no second sign-in. */
type TabMessage = { readonly is: 'asking' | 'leaving' } | { readonly is: 'sharing'; readonly token: string };

const tabs = new BroadcastChannel('troupe');
const tell = (message: TabMessage): void => tabs.postMessage(message);
const listeners = new Set<(session: Session) => void>();
let session: Session = { is: 'out' };

function become(next: Session): void {
  session = next;
  storedToken.set(next.is === 'in' ? next.token : undefined);
  for (const listener of listeners) listener(next);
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
  if (session.is !== 'in' || session.token !== token) return;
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
    else if (data.is === 'asking' && session.is === 'in') tell({ is: 'sharing', token: session.token });
    else if (data.is === 'sharing' && session.is === 'out') signIn(data.token);
  };
  if (session.is === 'out') tell({ is: 'asking' });
}

export function useSession(): Session {
  const [current, setCurrent] = useState(session);
  useLayoutEffect(() => {
    listeners.add(setCurrent);
    return () => void listeners.delete(setCurrent);
  }, []);
  return current;
}
