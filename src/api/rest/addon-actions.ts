import { z } from 'zod';
import { isManaged, isPaused } from '../../domain/addon/spec.js';
import { historyOf } from '../../domain/rollout/history.js';
import type { KubeApi } from '../../kube/api.js';
import { approveRemoval, pauseAddon, resumeAddon, undoRollout } from '../../operations/addon-controls.js';
import { expectedSchema } from '../../operations/addon-preconditions.js';
import { readHeldRemoval } from '../../operations/held-removal.js';
import { HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import { Addons } from '../../resources/ocm/addon.js';
import type { ApiSetup } from '../contract.js';
import { HttpError } from '../errors.js';

const guarded = z.strictObject({
  expected: expectedSchema.optional().describe('What the caller saw. The action is refused if that has changed.'),
});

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
    description: 'Stops every change to the add-on, on all clusters.',
    input: guarded,
    available: (addon) => isManaged(addon) && !isPaused(addon),
    run: ({ hub }, { metadata }, { expected }) => pauseAddon(hub, metadata.name, expected),
  });
  api.action({
    ...common,
    name: 'resume',
    description: 'Ends a pause.',
    input: guarded,
    available: (addon) => isManaged(addon) && isPaused(addon),
    run: ({ hub }, { metadata }, { expected }) => resumeAddon(hub, metadata.name, expected),
  });
  api.action({
    ...common,
    name: 'undo',
    description: 'Returns to the last good revision, or to the given one.',
    input: guarded.extend({ toRevision: z.int().min(1).optional() }),
    available: (addon) => isManaged(addon) && !isDeleting(addon) && historyOf(addon).length > 1,
    async run(call, { metadata }, { toRevision, expected }) {
      const undone = await undoRollout(call.hub, metadata.name, toRevision, expected);
      call.note({ fromRevision: undone.from, toRevision: undone.to });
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
