import type { VNode } from 'preact';
import type { AddonColumn, PlacementRollout } from '../../src/api/console/wire.js';
import { useRollout } from '../data/controls.js';
import { onceCompared, placementIn, promotionOffer } from '../model/actions.js';
import { ActionChanges, useChanges } from '../parts/changes.js';
import { Facts } from '../parts/indicators.js';
import { Confirm } from './confirm.js';
import { Revision, StillPaused } from './facts.js';

function Effect({
  of: { name, running, wanted, paused },
  revision,
}: {
  readonly of: PlacementRollout;
  readonly revision: number;
}): VNode {
  const cause = useRollout().value?.revisions.find((line) => line.revision === revision)?.cause;
  return (
    <>
      <Facts
        of={{
          'The stage has': running ? <Revision {...running} /> : 'no revision yet',
          'It gets': <Revision revision={revision} version={wanted} />,
          Cause: cause,
        }}
      />
      <p>The approval is for this revision and this stage, and is recorded under your name.</p>
      {paused && <StillPaused what={`The stage ${name}`} />}
    </>
  );
}

export function Promote({ addon, placement: key }: { readonly addon: AddonColumn; readonly placement: string }): VNode {
  const placement = placementIn(addon, key);
  const awaited = placement?.stage?.awaited;
  const changes = useChanges(addon.name, awaited && { of: 'promotion', stage: key, id: awaited.id });
  return (
    <Confirm
      action="promote"
      title={`Promote ${addon.name} to ${placement?.name ?? key}?`}
      offer={onceCompared(promotionOffer(addon, key), changes, 'promote')}
      button={awaited ? `Promote revision ${awaited.revision}` : 'Promote'}
    >
      {awaited && (
        <>
          <Effect of={placement} revision={awaited.revision} />
          <ActionChanges loaded={changes} />
        </>
      )}
    </Confirm>
  );
}
