import type { VNode } from 'preact';
import { useEffect, useRef, useState } from 'preact/hooks';
import type { SignInOptions } from '../../src/api/identity/sign-in-wire.js';
import { usePolled } from '../data/api.js';
import { beginOidc } from '../data/oidc.js';
import { signIn } from '../data/session.js';
import { Callout } from '../parts/indicators.js';

function Provider({ provider, consoleUrl }: NonNullable<SignInOptions['oidc']>): VNode {
  const [isLeaving, setLeaving] = useState(false);
  const leave = (): void => {
    setLeaving(true);
    void beginOidc().finally(() => setLeaving(false));
  };
  // The provider returns to that address only, and a tab's storage does not follow it there.
  if (new URL(consoleUrl).origin !== location.origin) {
    return (
      <p>
        To sign in with {provider}, open <a href={consoleUrl + location.hash}>{consoleUrl}</a>.
      </p>
    );
  }
  return (
    <button type="button" class="solid" disabled={isLeaving} onClick={leave}>
      <span class="clip">Continue with {provider}</span>
    </button>
  );
}

export function SignInPage({ why }: { readonly why: string | undefined }): VNode {
  const field = useRef<HTMLInputElement>(null);
  const oidc = usePolled<SignInOptions>('api/sign-in', { until: () => true }).value?.oidc;
  useEffect(() => field.current?.focus(), []);
  const submit = (event: Event): void => {
    event.preventDefault();
    signIn(field.current?.value.trim() ?? '');
  };
  return (
    <main>
      <form class="card padded stack sign-in" onSubmit={submit}>
        <div class="row">
          <img src="icon.svg" alt="" width={28} height={28} />
          <h1>Sign in to Troupe</h1>
        </div>
        {why && (
          <Callout tone="bad" icon="failed" role="alert">
            <p>{why}</p>
          </Callout>
        )}
        {oidc && <Provider {...oidc} />}
        <label class="stack">
          Token
          <input ref={field} type="password" required autocomplete="off" />
        </label>
        <button class={oidc ? undefined : 'solid'}>Sign in</button>
        <p class="muted">
          Use any token that the hub accepts, or make one. You get the rights that you have on the hub.
        </p>
        <code class="command">troupe token create</code>
      </form>
    </main>
  );
}
