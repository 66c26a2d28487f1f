import type { VNode } from 'preact';
import type { AddonColumn, RolloutDetail } from '../../src/api/console/wire.js';
import { Approve } from '../dialogs/approve.js';
import { Pause, Resume } from '../dialogs/pause.js';
import { Promote } from '../dialogs/promote.js';
import { Undo } from '../dialogs/undo.js';
import { type OpenDialog, undoOffer } from '../model/actions.js';
import { ActionButton } from './action-button.js';
import { Icon } from './icon.js';

export function ActionDialog({ addon, dialog }: { readonly addon: AddonColumn; readonly dialog: OpenDialog }): VNode {
  if (dialog.is === 'undo') return <Undo addon={addon} {...dialog} />;
  if (dialog.is === 'promote') return <Promote addon={addon} {...dialog} />;
  const Dialog = { pause: Pause, resume: Resume, approve: Approve }[dialog.is];
  return <Dialog addon={addon} {...dialog} />;
}

interface ButtonsProps {
  readonly addon: AddonColumn;
  readonly detail: RolloutDetail | undefined;
  readonly open: (dialog: OpenDialog) => void;
}

/** The actions on a whole add-on. Anyone may review a removal: it is the button in that dialog which needs the right. */
export function Buttons({ addon, detail, open }: ButtonsProps): VNode {
  const undo = detail && undoOffer(addon, {}, detail);
  // With several Placements, what does not apply to all of them may still apply to one.
  const hasChoice = addon.placements.length > 1 && addon.revision > 1;
  return (
    <div class="row wrap push">
      <ActionButton opens={{ is: addon.paused ? 'resume' : 'pause' }}>
        <Icon name={addon.paused ? 'play' : 'pause'} />
        {addon.paused ? 'Resume' : 'Pause'}
      </ActionButton>
      <ActionButton
        opens={undo && { is: 'undo' }}
        refusal={undo?.is === 'withdrawn' && !hasChoice ? undo.why : undefined}
      >
        <Icon name="undo" />
        Undo
      </ActionButton>
      {addon.held && (
        <button class="solid" onClick={() => open({ is: 'approve' })}>
          Review removal
        </button>
      )}
    </div>
  );
}
