import type { VNode } from 'preact';
import { useEffect, useRef } from 'preact/hooks';
import { signIn } from '../data/session.js';
import { Callout } from '../parts/indicators.js';

export function SignInPage({ why }: { readonly why: string | undefined }): VNode {
  const field = useRef<HTMLInputElement>(null);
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
        <label class="stack">
          Token
          <input ref={field} type="password" required autocomplete="off" />
        </label>
        <button class="solid">Sign in</button>
        <p class="muted">
          Use any token that the hub accepts, or make one. You get the rights that you have on the hub.
        </p>
        <code class="command">troupe token create</code>
      </form>
    </main>
  );
}
