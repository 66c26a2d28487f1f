import { z } from 'zod';
import { hasPause } from '../../domain/addon/pause.js';
import { isManaged, isPaused } from '../../domain/addon/spec.js';
import { historyOf } from '../../domain/rollout/history.js';
import type { KubeApi } from '../../kube/api.js';
import { approveRemoval, undoRollout } from '../../operations/addon-controls.js';
import { expectedSchema } from '../../operations/addon-preconditions.js';
import { readHeldRemoval } from '../../operations/held-removal.js';
import { pauseAddon, resumeAddon } from '../../operations/pausing.js';
import { awaitedApprovalsOf, promote } from '../../operations/promotion.js';
import { HELD_REMOVAL, STAGE_STATE } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import { Addons } from '../../resources/ocm/addon.js';
import type { ApiSetup } from '../contract.js';
import { HttpError } from '../errors.js';

const guarded = z.strictObject({
  expected: expectedSchema.optional().describe('What the caller saw. The action is refused if that has changed.'),
});

const placementName = z.string().max(400).describe('A Placement of the add-on: NAME, or NAMESPACE/NAME.');
const scoped = guarded.extend({ placement: placementName.optional() });

const shownUndos = z
  .array(z.strictObject({ from: z.int(), to: z.int(), placement: z.string().max(400).optional() }))
  .describe('What the caller expects as `undos` in the reply. The undo is refused if it would come to anything else.');

const shownClusters = z.array(z.strictObject({ name: z.string(), keepsObjects: z.boolean() }));

/** A hold's id follows an edit only once the controller has seen it, so the list is compared as well. */
async function assertHoldsJust(hub: KubeApi, addon: string, shown: z.infer<typeof shownClusters>): Promise<void> {
  const held = await readHeldRemoval(hub, addon);
  if (!held) return;
  const keeps = new Map(shown.map(({ name, keepsObjects }) => [name, keepsObjects]));
  const refusal = (change: string): Error =>
    new HttpError('Conflict', `the removal of ${addon} has changed: ${change}`);
  if (keeps.size !== held.clusters.length || held.clusters.some(({ name }) => !keeps.has(name))) {
    throw refusal('it covers other clusters now');
  }
  const changed = held.clusters.find(({ name, keepsObjects }) => keeps.get(name) !== keepsObjects);
  if (changed) {
    throw refusal(`its objects on ${changed.name} would now ${changed.keepsObjects ? 'stay' : 'be deleted'}`);
  }
}

/** The CLI's controls. Each patches the add-on as the caller, and says itself why it does not apply. */
export function addAddonActions(api: ApiSetup): void {
  const common = { kind: Addons, runsWhenUnavailable: true };
  api.action({
    ...common,
    name: 'pause',
    description: "Stops every change to the add-on, on all clusters or on one Placement's.",
    input: scoped,
    available: (addon) => isManaged(addon) && !isPaused(addon),
    run(call, { metadata }, request) {
      call.note({ placement: request.placement });
      return pauseAddon(call.hub, metadata.name, request);
    },
  });
  api.action({
    ...common,
    name: 'resume',
    description: "Ends every pause of the add-on, or one Placement's.",
    input: scoped,
    available: (addon) => isManaged(addon) && hasPause(addon),
    run(call, { metadata }, request) {
      call.note({ placement: request.placement });
      return resumeAddon(call.hub, metadata.name, request);
    },
  });
  api.action({
    ...common,
    name: 'promote',
    description: `Approves a revision for a stage that waits for it. The id is in the annotation ${STAGE_STATE}.`,
    input: guarded.extend({ stage: placementName, id: z.string().max(200) }),
    available: (addon) => isManaged(addon) && awaitedApprovalsOf(addon).length > 0,
    run(call, { metadata }, request) {
      call.note({ stage: request.stage, approval: request.id });
      return promote(call.hub, metadata.name, { ...request, by: call.caller.user });
    },
  });
  api.action({
    ...common,
    name: 'undo',
    description: "Returns to the last good revision, or to the given one, on all clusters or on one Placement's.",
    input: scoped.extend({ toRevision: z.int().min(1).optional(), undos: shownUndos.optional() }),
    available: (addon) => isManaged(addon) && !isDeleting(addon) && historyOf(addon).length > 1,
    async run(call, { metadata }, { toRevision, placement, undos, expected }) {
      const undone = await undoRollout(call.hub, metadata.name, { toRevision, placement, shown: undos }, expected);
      call.note({ fromRevision: undone.from, toRevision: undone.to, placement });
      return undone;
    },
  });
  api.action({
    ...common,
    name: 'approve',
    description: `Lets a held removal go ahead. Its id is in the annotation ${HELD_REMOVAL}.`,
    input: guarded.extend({ id: z.string().max(200), clusters: shownClusters.optional() }),
    available: (addon) => annotationOf(addon, HELD_REMOVAL) !== undefined,
    async run(call, { metadata }, { id, clusters, expected }) {
      call.note({ removal: id });
      if (clusters) await assertHoldsJust(call.hub, metadata.name, clusters);
      return approveRemoval(call.hub, metadata.name, id, expected);
    },
  });
}
