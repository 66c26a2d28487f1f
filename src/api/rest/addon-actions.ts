import { z } from 'zod';
import { isManaged, isPaused } from '../../actors/addon/spec.js';
import { approveRemoval, pauseAddon, resumeAddon, undoRollout } from '../../operations/addon-controls.js';
import { revisionsOf } from '../../operations/addon-history.js';
import { HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import { Addons } from '../../resources/ocm/addon.js';
import type { ApiSetup } from '../contract.js';

/** The CLI's controls. Each patches the add-on as the caller, and says itself why it does not apply. */
export function addAddonActions(api: ApiSetup): void {
  const common = { kind: Addons, runsWhenUnavailable: true };
  api.action({
    ...common,
    name: 'pause',
    description: 'Stops every change to the add-on, on all clusters.',
    available: (addon) => isManaged(addon) && !isPaused(addon),
    run: ({ hub }, { metadata }) => pauseAddon(hub, metadata.name),
  });
  api.action({
    ...common,
    name: 'resume',
    description: 'Ends a pause.',
    available: (addon) => isManaged(addon) && isPaused(addon),
    run: ({ hub }, { metadata }) => resumeAddon(hub, metadata.name),
  });
  api.action({
    ...common,
    name: 'undo',
    description: 'Returns to the last good revision, or to the given one.',
    input: z.strictObject({ toRevision: z.int().min(1).optional() }),
    available: (addon) => isManaged(addon) && !isDeleting(addon) && revisionsOf(addon).length > 1,
    async run(call, { metadata }, { toRevision }) {
      const undone = await undoRollout(call.hub, metadata.name, toRevision);
      call.note({ fromRevision: undone.from, toRevision: undone.to });
      return undone;
    },
  });
  api.action({
    ...common,
    name: 'approve',
    description: `Lets a held removal go ahead. Its id is in the annotation ${HELD_REMOVAL}.`,
    input: z.strictObject({ id: z.string().max(200) }),
    available: (addon) => annotationOf(addon, HELD_REMOVAL) !== undefined,
    run(call, { metadata }, { id }) {
      call.note({ removal: id });
      return approveRemoval(call.hub, metadata.name, id);
    },
  });
}
