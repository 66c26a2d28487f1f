import { render, type VNode } from 'preact';
import type { Viewer } from '../src/api/console/wire.js';
import { usePolled } from './data/api.js';
import { signOut, startSession, useSession } from './data/session.js';
import { applyTheme } from './data/theme.js';
import { SignInPage } from './pages/sign-in.js';
import { Await } from './parts/notice.js';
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
          <button onClick={signOut}>Use another token</button>
        </p>
      )}
    </>
  );
}

function Console(): VNode {
  const session = useSession();
  return session.is === 'in' ? <SignedIn key={session.token} /> : <SignInPage why={session.why} />;
}

applyTheme();
startSession();
render(<Console />, document.body);
