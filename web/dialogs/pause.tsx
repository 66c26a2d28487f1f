import type { VNode } from 'preact';
import type { AddonColumn } from '../../src/api/console/wire.js';
import { useRollout } from '../data/controls.js';
import { pauseOffer, resumeOffer, subjectOf } from '../model/actions.js';
import { Facts } from '../parts/indicators.js';
import { Await } from '../parts/notice.js';
import { Confirm } from './confirm.js';
import { newestOf } from './facts.js';

interface PauseProps {
  readonly addon: AddonColumn;
  readonly placement?: string | undefined;
}

export function Pause({ addon, placement }: PauseProps): VNode {
  return (
    <Confirm
      action="pause"
      title={`Pause ${subjectOf(addon, placement)}?`}
      offer={pauseOffer(addon, placement)}
      button="Pause"
    >
      <p>
        Nothing is installed, upgraded, repaired or removed until it is resumed, so a hotfix on a cluster stays in
        place.
      </p>
      {placement !== undefined && <p>The other Placements go on, except stages that have to wait for this one.</p>}
    </Confirm>
  );
}

export function Resume({ addon, placement }: PauseProps): VNode {
  const loaded = useRollout();
  const offer = loaded.value && resumeOffer(addon, placement, loaded.value);
  return (
    <Confirm action="resume" title={`Resume ${subjectOf(addon, placement)}?`} offer={offer} button="Resume">
      <Await loaded={loaded} what="the revision that would be rolled out">
        {(detail) => <Facts of={{ ...newestOf(detail), Undo: detail.state.undo }} />}
      </Await>
      <p>The rollout and any removals go on, and what was changed by hand on a cluster is repaired.</p>
      {placement === undefined && loaded.value?.state.pausedPlacements && (
        <p>This also ends the pause of {loaded.value.state.pausedPlacements}.</p>
      )}
    </Confirm>
  );
}
