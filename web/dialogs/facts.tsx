import type { VNode } from 'preact';
import type { RolloutDetail } from '../../src/api/console/wire.js';
import { versionOf } from '../model/placements.js';
import { Callout } from '../parts/indicators.js';

// What several dialogs say.

export function StillPaused({ what }: { readonly what: string }): VNode {
  return (
    <Callout tone="warn" icon="pause">
      <p>{what} is paused, so nothing moves there until it is resumed.</p>
    </Callout>
  );
}

interface RevisionProps {
  readonly revision: number | undefined;
  readonly version: string | undefined;
}

export function Revision({ revision, version }: RevisionProps): VNode {
  return (
    <>
      {revision ? `revision ${revision}` : 'an earlier revision'} <code class="muted">{version}</code>
    </>
  );
}

function revisionIn(detail: RolloutDetail, number: number): VNode {
  return <Revision revision={number} version={versionOf(detail, number)} />;
}

/** The newest revision, under the label that is true of it. */
export function newestOf(detail: RolloutDetail): Record<string, VNode | false> {
  const { isSpecInvalid, state } = detail;
  const label = isSpecInvalid ? 'The last valid spec asked for' : 'The spec asks for';
  return { [label]: state.revision > 0 && revisionIn(detail, state.revision) };
}
