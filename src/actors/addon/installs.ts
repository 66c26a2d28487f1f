import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { Agents } from './agents.js';
import { Departures, noteOn } from './departures.js';
import { type Fate, fateOf } from './fate.js';
import { noteSettlesInMs } from './install-metadata.js';
import { HOSTED } from './install-status.js';
import { Orders } from './orders.js';
import type { Turn } from './plan.js';
import type { Removals } from './removals.js';
import type { Scene } from './scene.js';
import { type Crew, type Existing, Upkeep } from './upkeep.js';
import { Works } from './works.js';

const HOSTED_NOTE = {
  reason: 'HostedModeUnsupported',
  message: 'Troupe does not render templates in hosted mode, and leaves this install and its ManifestWorks untouched',
};

export interface InstallsOptions {
  readonly scene: Scene;
  readonly removals: Removals;
  readonly turnOf: (cluster: string) => Turn | undefined;
  readonly nudge: (cluster: string) => void;
  readonly reviewRemovals: () => void;
}

/** Looks at one cluster at a time, and carries out its install's fate. */
export class Installs {
  readonly #crew: Crew;
  readonly #upkeep: Upkeep;
  readonly #departures: Departures;

  constructor(private readonly options: InstallsOptions) {
    const { scene, removals, turnOf, nudge } = options;
    const works = new Works(scene);
    const approvalOn = (cluster: string): string | undefined => removals.revisions.approvalOn(cluster);
    this.#crew = {
      scene,
      works,
      turnOf,
      approvalOn,
      orders: new Orders(scene),
      agents: new Agents(scene, works, nudge),
    };
    this.#upkeep = new Upkeep(this.#crew);
    this.#departures = new Departures(this.#crew, this.#upkeep, removals);
  }

  reconcile(name: string): Promise<Outcome> {
    return this.options.scene.renders.run(name, () => this.#reconcile(name));
  }

  async #reconcile(name: string): Promise<Outcome> {
    const { scene, removals, reviewRemovals } = this.options;
    const { addon, synced } = scene;
    if (!addon || !synced) return settled;
    const situation = scene.situationOn(name, addon);
    const { install, selection } = situation;
    const fate = fateOf(situation);
    if (fate === 'unwanted' ? !removals.isWatching(name) : removals.reprieve(name)) reviewRemovals();
    if (removals.revisions.hasChanged(situation)) reviewRemovals();
    if (!['keep', 'unwanted', 'withdraw'].includes(fate)) this.#crew.orders.dismiss(name);

    if (install) return this.#carryOut(fate, { ...situation, install });
    if (fate === 'create') await this.#upkeep.create(situation);
    else if (selection.unsettled.length === 0) await this.#crew.agents.revoke(name);
    return settled;
  }

  async #carryOut(fate: Fate, existing: Existing): Promise<Outcome> {
    switch (fate) {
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
        await noteOn(this.#crew.scene, existing.install, HOSTED, HOSTED_NOTE);
        return settled;
      case 'create':
      case 'ignore':
        return settled;
    }
  }
}
