import type { VNode } from 'preact';
import { useContext, useState } from 'preact/hooks';
import type { AddonColumn, RolloutDetail } from '../../src/api/console/wire.js';
import { isFailing } from '../../src/domain/reasons.js';
import { examples } from '../../src/resources/examples.js';
import { useRollout } from '../data/controls.js';
import { onceCompared, placementIn, subjectOf, type UndoChoice, undoOffer } from '../model/actions.js';
import { causesOf } from '../model/causes.js';
import { failedPlacementOf, versionOf } from '../model/placements.js';
import { ActionChanges, Cells, useChanges } from '../parts/changes.js';
import { Callout, Facts } from '../parts/indicators.js';
import { Await } from '../parts/notice.js';
import { Confirm } from './confirm.js';
import { newestOf, Revision, StillPaused } from './facts.js';

type Target = Extract<RolloutDetail['undo'], { readonly is: 'allowed' }>;

interface EffectProps {
  readonly addon: AddonColumn;
  readonly detail: RolloutDetail;
  readonly target: Target;
}

function Effect({ addon, detail, target: { from, to, undos, moved } }: EffectProps): VNode {
  const returns = undos.map(({ to: revision, placement }) => {
    const who =
      placement === undefined ? 'Clusters return' : `${placementIn(addon, placement)?.name ?? placement} returns`;
    return [`${who} to`, <Revision revision={revision} version={versionOf(detail, revision, placement)} />] as const;
  });
  const staying = addon.placements.filter(({ key }) => !moved.includes(key)).map(({ name }) => name);
  const paused = addon.placements.filter(({ key, paused }) => paused && moved.includes(key)).map(({ name }) => name);
  // The changes below say what is wrong on the clusters now, so a note that only repeats that is left out.
  const current = causesOf(useContext(Cells)).filter(({ state, why }) => isFailing(state) && why);
  const { notes: all = [] } = detail.revisions.find(({ revision }) => revision === from) ?? {};
  const notes = all.filter((note) => !current.some(({ why }) => note.includes(why)));
  return (
    <>
      <Facts
        of={{
          ...newestOf(detail),
          ...Object.fromEntries(returns),
          'Not changed': examples(staying),
          [`Revision ${from}`]: notes.length > 0 && notes.map((note) => <p key={note}>{note}</p>),
        }}
      />
      <p>
        {from === to
          ? `This takes the undo back: revision ${to} is rolled out again.`
          : 'The spec is not edited. The undo holds until the add-on’s configs change, even if a GitOps tool applies them again.'}
      </p>
      {detail.isSpecInvalid && from !== to && (
        <Callout tone="warn" icon="alert">
          <p>The add-on is invalid, and this does not fix it. It takes clusters off revision {from}.</p>
        </Callout>
      )}
      {(addon.paused || paused.length > 0) && (
        <StillPaused what={addon.paused ? 'The add-on' : `The add-on on ${examples(paused)}`} />
      )}
    </>
  );
}

/** The Placement is chosen when the dialog opens. After that only the viewer changes it. */
export function Undo({ addon, toRevision, ...opened }: UndoChoice & { readonly addon: AddonColumn }): VNode {
  const installs = useContext(Cells);
  const [placement, choose] = useState(() => opened.placement ?? failedPlacementOf(addon, installs));
  const loaded = useRollout({ toRevision: toRevision?.toString(), placement });
  const offer = loaded.value && undoOffer(addon, { toRevision, placement }, loaded.value);
  const target = offer?.is === 'offered' && loaded.value?.undo.is === 'allowed' ? loaded.value.undo : undefined;
  const version = JSON.stringify([loaded.value?.state, target]);
  const changes = useChanges(addon.name, target && { of: 'undo', toRevision, placement }, version);
  const isOneRevision = target?.undos.every(({ to }) => to === target.to);
  return (
    <Confirm
      action="undo"
      title={`Undo ${subjectOf(addon, placement)}?`}
      offer={offer && onceCompared(offer, changes, 'undo')}
      choice={placement}
      button={target && isOneRevision ? `Return to revision ${target.to}` : 'Undo'}
    >
      {(addon.placements.length > 1 || placement !== undefined) && (
        <label class="row">
          Placement
          <select value={placement ?? ''} onChange={(event) => choose(event.currentTarget.value || undefined)}>
            <option value="">All Placements</option>
            {addon.placements.map(({ key, name }) => (
              <option key={key} value={key}>
                {name}
              </option>
            ))}
          </select>
        </label>
      )}
      <Await loaded={loaded} what="the revision to return to">
        {(detail) => target && <Effect {...{ addon, detail, target }} />}
      </Await>
      {target && <ActionChanges loaded={changes} />}
    </Confirm>
  );
}
