import { actionFor } from '../../../domain/install/action.js';
import { Superseded } from '../../../domain/install/errors.js';
import { noteSettlesInMs } from '../../../domain/install/metadata.js';
import { HOSTED } from '../../../domain/install/status.js';
import type { Addon } from '../../../resources/ocm/addon.js';
import { type Outcome, revisit, settled } from '../../../system/work-queue.js';
import { InstallRecord, noteOn, type ReconcileContext } from './record.js';
import { discard, orphan, remove, withdraw } from './remove.js';
import { create, sync } from './sync.js';

const HOSTED_NOTE = {
  reason: 'HostedModeUnsupported',
  message: 'Troupe does not render templates in hosted mode, and leaves this install and its ManifestWorks untouched',
};

/** The half of an add-on that sees one cluster. It works out what should become of the install there, and does that. */
export class InstallReconciler {
  readonly record: InstallRecord;

  constructor(
    private readonly cluster: string,
    private readonly dependencies: Omit<ReconcileContext, 'record'>,
    enqueue: () => void,
  ) {
    this.record = new InstallRecord(dependencies.ctx, cluster, enqueue);
  }

  reconcile(addon: Addon): Promise<Outcome> {
    return this.record.renders.run(() => this.#reconcile(addon).catch(unlessSuperseded));
  }

  async #reconcile(addon: Addon): Promise<Outcome> {
    const context = { record: this.record, ...this.dependencies };
    const observed = context.ctx.observe(this.cluster, addon);
    const action = actionFor(observed);
    context.assignments.noteAction(observed, action);
    if (!['sync', 'remove', 'withdraw'].includes(action)) context.record.push.dismiss();

    const { install } = observed;
    if (!install) {
      if (action === 'create') await create(context, observed);
      else if (observed.selection.isSettled) await context.identities.revoke(this.cluster);
      return settled;
    }
    const installed = { ...observed, install };
    switch (action) {
      case 'sync': {
        const waitMs = noteSettlesInMs(installed, Date.now());
        const outcome = await sync(context, installed);
        return waitMs > 0 ? revisit(waitMs + 1) : outcome;
      }
      case 'remove':
        return remove(context, installed);
      case 'withdraw':
        return withdraw(context, installed);
      case 'orphan':
        return orphan(context, installed);
      case 'discard':
        return discard(context, installed);
      case 'hosted':
        await noteOn(context.ctx, install, HOSTED, HOSTED_NOTE);
        return settled;
      case 'create':
      case 'ignore':
        return settled;
    }
  }
}

/** The watch is behind, and enqueues the install again when it has caught up. */
function unlessSuperseded(error: unknown): Outcome {
  if (error instanceof Superseded) return settled;
  throw error;
}
