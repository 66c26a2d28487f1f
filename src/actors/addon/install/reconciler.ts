import { actionFor } from '../../../domain/install/action.js';
import { Superseded } from '../../../domain/install/errors.js';
import { noteSettlesInMs } from '../../../domain/install/metadata.js';
import { HOSTED } from '../../../domain/install/status.js';
import type { Addon } from '../../../resources/ocm/addon.js';
import { type Outcome, revisit, settled } from '../../../system/work-queue.js';
import type { Report } from '../messages.js';
import { create, keep } from './keep.js';
import { type Dependencies, InstallRecord, noteOn, type Pass } from './record.js';
import { deleteOnceCleared, discard, orphan, withdraw } from './remove.js';

const HOSTED_NOTE = {
  reason: 'HostedModeUnsupported',
  message: 'Troupe does not render templates in hosted mode, and leaves this install and its ManifestWorks untouched',
};

/** The half of an add-on that sees one cluster. It works out what should become of the install there, and does that. */
export class InstallReconciler {
  readonly #pass: Pass;

  constructor(
    private readonly cluster: string,
    dependencies: Dependencies,
    enqueue: () => void,
  ) {
    this.#pass = { ...dependencies, record: new InstallRecord(dependencies.ctx, cluster, enqueue) };
  }

  /** Whether it has nothing left to tell a ClusterActor. */
  get isIdle(): boolean {
    return !this.#pass.record.push.isActive;
  }

  take(report: Report): void {
    this.#pass.record.push.take(report);
  }

  reconcile(addon: Addon): Promise<Outcome> {
    return this.#pass.record.renders.run(() => this.#reconcile(addon).catch(unlessSuperseded));
  }

  close(): void {
    this.#pass.record.renders.close();
  }

  async #reconcile(addon: Addon): Promise<Outcome> {
    const pass = this.#pass;
    const observed = pass.ctx.observe(this.cluster, addon);
    const action = actionFor(observed);
    pass.assignments.noteAction(observed, action);
    if (!['keep', 'unwanted', 'withdraw'].includes(action)) pass.record.push.dismiss();

    const { install } = observed;
    if (!install) {
      if (action === 'create') await create(pass, observed);
      else if (observed.selection.isSettled) await pass.identities.revoke(this.cluster);
      return settled;
    }
    const installed = { ...observed, install };
    switch (action) {
      case 'keep': {
        const waitMs = noteSettlesInMs(installed, Date.now());
        const outcome = await keep(pass, installed);
        return waitMs > 0 ? revisit(waitMs + 1) : outcome;
      }
      case 'unwanted':
        return deleteOnceCleared(pass, installed);
      case 'withdraw':
        return withdraw(pass, installed);
      case 'release':
        return orphan(pass, installed);
      case 'discard':
        return discard(pass, installed);
      case 'hosted':
        await noteOn(pass.ctx, install, HOSTED, HOSTED_NOTE);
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
