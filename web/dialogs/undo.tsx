import type { VNode } from 'preact';
import type { AddonColumn, RolloutDetail } from '../../src/api/console/wire.js';
import { useRollout } from '../data/controls.js';
import { undoOffer } from '../model/actions.js';
import { ActionChanges, useChanges } from '../parts/changes.js';
import { Callout, Facts } from '../parts/indicators.js';
import { Await } from '../parts/notice.js';
import { Confirm } from './confirm.js';
import { newestOf, Revision, StillPaused } from './facts.js';

function Effect({ detail, to }: { readonly detail: RolloutDetail; readonly to: number }): VNode {
  const line = detail.revisions.find(({ revision }) => revision === to);
  const isTakenBack = detail.state.revision === to;
  return (
    <>
      <Facts of={{ ...newestOf(detail), 'Clusters return to': line && <Revision of={line} /> }} />
      <p>
        {isTakenBack
          ? 'This takes the undo back: the spec’s revision is rolled out again.'
          : 'The spec is not edited. The undo holds until the add-on’s configs change, even if a GitOps tool applies them again.'}
      </p>
      {detail.isSpecInvalid && !isTakenBack && (
        <Callout tone="warn" icon="alert">
          <p>
            The add-on is invalid, and this does not fix it. It takes clusters off revision {detail.state.revision}.
          </p>
        </Callout>
      )}
      {detail.state.paused && <StillPaused what="The add-on" />}
    </>
  );
}

interface UndoProps {
  readonly addon: AddonColumn;
  readonly toRevision?: number | undefined;
}

export function Undo({ addon, toRevision }: UndoProps): VNode {
  const loaded = useRollout({ toRevision: toRevision?.toString() });
  const target = loaded.value?.undo;
  const to = target?.is === 'allowed' ? target.to : undefined;
  const query = to === undefined ? undefined : ({ of: 'undo', toRevision } as const);
  const changes = useChanges(addon.name, query, JSON.stringify(loaded.value?.state));
  return (
    <Confirm
      action="undo"
      title={`Undo ${addon.name}?`}
      offer={loaded.value && undoOffer(loaded.value, toRevision)}
      button={to === undefined ? 'Undo' : `Return to revision ${to}`}
    >
      <Await loaded={loaded} what="what an undo would do">
        {(detail) => to !== undefined && <Effect detail={detail} to={to} />}
      </Await>
      {to !== undefined && <ActionChanges loaded={changes} />}
    </Confirm>
  );
}
