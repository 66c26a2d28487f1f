import { Works } from '../../delivery/manifestwork/delivery.js';
import { type Action, actionFor } from '../../domain/install/action.js';
import { noteSettlesInMs } from '../../domain/install/metadata.js';
import { HOSTED } from '../../domain/install/status.js';
import type { Assignment } from '../../domain/rollout/plan.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { Agents } from './agents.js';
import type { AddonContext } from './context.js';
import { Departures, noteOn } from './departures.js';
import { Orders } from './orders.js';
import type { Removals } from './removals.js';
import { type Crew, type Existing, Upkeep } from './upkeep.js';

const HOSTED_NOTE = {
  reason: 'HostedModeUnsupported',
  message: 'Troupe does not render templates in hosted mode, and leaves this install and its ManifestWorks untouched',
};

export interface InstallsOptions {
  readonly ctx: AddonContext;
  readonly removals: Removals;
  readonly assignmentOf: (cluster: string) => Assignment | undefined;
  readonly enqueue: (cluster: string) => void;
  readonly reviewRemovals: () => void;
}

/** Looks at one cluster at a time, and carries out its install's fate. */
export class Installs {
  readonly #crew: Crew;
  readonly #upkeep: Upkeep;
  readonly #departures: Departures;

  constructor(private readonly options: InstallsOptions) {
    const { ctx, removals, assignmentOf, enqueue } = options;
    const works = new Works(ctx);
    const approvalOn = (cluster: string): string | undefined => removals.revisions.approvalOn(cluster);
    this.#crew = {
      ctx,
      works,
      assignmentOf,
      approvalOn,
      orders: new Orders(ctx),
      agents: new Agents(ctx, works, enqueue),
    };
    this.#upkeep = new Upkeep(this.#crew);
    this.#departures = new Departures(this.#crew, this.#upkeep, removals);
  }

  reconcile(name: string): Promise<Outcome> {
    return this.options.ctx.renders.run(name, () => this.#reconcile(name));
  }

  async #reconcile(name: string): Promise<Outcome> {
    const { ctx, removals, reviewRemovals } = this.options;
    const { addon, synced } = ctx;
    if (!addon || !synced) return settled;
    const observed = ctx.situationOn(name, addon);
    const { install, selection } = observed;
    const action = actionFor(observed);
    if (action === 'unwanted' ? !removals.isWatching(name) : removals.reprieve(name)) reviewRemovals();
    if (removals.revisions.hasChanged(observed)) reviewRemovals();
    if (!['keep', 'unwanted', 'withdraw'].includes(action)) this.#crew.orders.dismiss(name);

    if (install) return this.#carryOut(action, { ...observed, install });
    if (action === 'create') await this.#upkeep.create(observed);
    else if (selection.unsettled.length === 0) await this.#crew.agents.revoke(name);
    return settled;
  }

  async #carryOut(action: Action, existing: Existing): Promise<Outcome> {
    switch (action) {
      case 'unwanted':
        return this.#departures.remove(existing);
      case 'withdraw':
        return this.#departures.withdraw(existing);
      case 'release':
        return this.#departures.release(existing);
      case 'discard':
        return this.#departures.discard(existing);
      case 'keep': {
        const waitMs = noteSettlesInMs(existing, Date.now());
        await this.#upkeep.keep(existing);
        return waitMs > 0 ? revisit(waitMs + 1) : settled;
      }
      case 'hosted':
        await noteOn(this.#crew.ctx, existing.install, HOSTED, HOSTED_NOTE);
        return settled;
      case 'create':
      case 'ignore':
        return settled;
    }
  }
}
