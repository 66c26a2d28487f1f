import { render, type VNode } from 'preact';
import type { Viewer } from '../src/api/console/wire.js';
import { usePolled } from './data/api.js';
import { takeOidcAnswer } from './data/oidc.js';
import { keepRenewing } from './data/renewal.js';
import { become, startSession, useSession } from './data/session.js';
import { applyTheme } from './data/theme.js';
import { SignInPage } from './pages/sign-in.js';
import { Await, Notice } from './parts/notice.js';
import { Shell } from './shell.js';

function SignedIn(): VNode {
  const loaded = usePolled<Viewer>('api/viewer', { until: () => true });
  return (
    <>
      <Await loaded={loaded} what="the console">
        {(viewer) => <Shell viewer={viewer} />}
      </Await>
      {loaded.failure && (
        <p class="notice">
          <button onClick={() => become({ is: 'out' })}>Use another token</button>
        </p>
      )}
    </>
  );
}

function Console(): VNode {
  const session = useSession();
  if (session.is === 'returning') return <Notice icon="turning" title="Signing in" />;
  return session.is === 'in' ? <SignedIn key={session.credential.id} /> : <SignInPage why={session.why} />;
}

applyTheme();
takeOidcAnswer();
startSession();
keepRenewing();
render(<Console />, document.body);
