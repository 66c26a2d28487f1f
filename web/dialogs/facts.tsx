import type { VNode } from 'preact';
import type { RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';
import { Callout } from '../parts/indicators.js';

// What several dialogs say.

export function StillPaused({ what }: { readonly what: string }): VNode {
  return (
    <Callout tone="warn" icon="pause">
      <p>{what} is paused, so nothing moves there until it is resumed.</p>
    </Callout>
  );
}

export function Revision({ of: { revision, versions } }: { readonly of: RevisionLine }): VNode {
  return (
    <>
      revision {revision} <code class="muted">{versions.join(', ')}</code>
    </>
  );
}

/** The newest revision, under the label that is true of it. */
export function newestOf({ revisions, isSpecInvalid }: RolloutDetail): Record<string, VNode | undefined> {
  const newest = revisions.at(-1);
  return {
    [isSpecInvalid ? 'The last valid spec asked for' : 'The spec asks for']: newest && <Revision of={newest} />,
  };
}
