import { ignoring } from '../../resources/api.js';
import { withVerdicts } from '../../resources/conditions.js';
import { metadataOf } from '../../resources/kind.js';
import { CLEARED, isCleared, isForgotten, isPushed, SELECTED_BY, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { hasFinalizer, isDeleting, type Stored } from '../../resources/meta.js';
import { type Install, PRE_DELETE } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { settleStatus } from '../common/status.js';
import { RenderError } from '../templates/manifest.js';
import { dependentsOf } from './dependencies.js';
import { isOwnedBy } from './fate.js';
import { noteFor } from './install-metadata.js';
import { REMOVING } from './install-status.js';
import { isHosted, isOffline } from './progress.js';
import type { Removals } from './removals.js';
import type { Scene } from './scene.js';
import { isManaged, isPaused, keepsOnRemoval, usesTemplates } from './spec.js';
import type { Crew, Existing, Removing, Upkeep } from './upkeep.js';

const DEPENDENTS_POLL_MS = 1000;
/** OCM's manager holds an install with hooks by a finalizer of the annotation's name. */
const HOOK_FINALIZERS = [WITHDRAW_FINALIZER, PRE_DELETE];

export const hasHookFinalizer = (install: Stored): boolean =>
  HOOK_FINALIZERS.some((finalizer) => hasFinalizer(install, finalizer));

/** Whether it is a deleted install on a cluster with an agent, whose hooks are ours to run. */
export function awaitsAgentHooks({ addon, cluster, install }: Existing): boolean {
  const isHeld = isDeleting(install) && hasHookFinalizer(install);
  return isHeld && isManaged(addon) && usesTemplates(addon) && !isHosted(install) && !(cluster && isPushed(cluster));
}

/** The grace alone is not worth a write. */
function whyNotYet({ addon, cluster }: Existing): Removing {
  if (isPaused(addon) || isPaused(cluster)) {
    return { reason: 'Paused', message: 'Its removal waits while the add-on or the cluster is paused' };
  }
  if (!cluster || !isPushed(cluster) || !isOffline(cluster)) return undefined;
  return {
    reason: 'ClusterOffline',
    message: 'Its removal waits until the cluster is reachable again, or is forgotten',
  };
}

/** It would be put back at once, so it keeps what it has. */
const comesBack = ({ addon, selection, name, cluster }: Existing): boolean =>
  !isDeleting(addon) && selection.selects(name) && cluster !== undefined && !isForgotten(cluster);

export async function noteOn(
  { api, hub, installs }: Scene,
  install: Install,
  type: string,
  note: NonNullable<Removing>,
): Promise<void> {
  const conditions = withVerdicts(install.status?.conditions, [{ type, status: 'True', ...note }], new Date());
  installs.learn(await settleStatus(api, hub.dialect.installs, install, { conditions }));
}

/** Every way in which an install goes. Only `withdraw` and the deletion of works take anything off a cluster. */
export class Departures {
  constructor(
    private readonly crew: Crew,
    private readonly upkeep: Upkeep,
    private readonly removals: Removals,
  ) {}

  /** Keeps an unwanted install until the guard has cleared it. Then it is marked as cleared, and deleted. */
  async remove(situation: Existing): Promise<Outcome> {
    const { api, hub, installs, context } = this.crew.scene;
    const { name, cluster } = situation;
    let { install } = situation;
    if (!isCleared(install)) {
      const clearance = this.removals.clearanceOf(install);
      if (clearance.is === 'spared') return this.release(situation);
      const held = {
        reason: 'Held',
        message: "Its removal is held. The add-on's Events say why, and how to approve it",
      };
      const dependent = clearance.is === 'cleared' ? await this.#awaitedDependent(situation) : undefined;
      if (clearance.is !== 'cleared' || dependent) {
        await this.upkeep.keep(situation, dependent ?? (clearance.is === 'held' ? held : whyNotYet(situation)));
        return dependent ? revisit(DEPENDENTS_POLL_MS) : settled;
      }
      const annotations = {
        [CLEARED]: install.metadata.uid,
        ...(cluster && { [SELECTED_BY]: noteFor(situation, cluster) }),
      };
      install = installs.learn(await api.patch(hub.dialect.installs, install, { metadata: { annotations } }));
    }
    if (isDeleting(install)) return settled;
    context.log.info({ cluster: name }, 'removing an install');
    // With a finalizer there may be hooks, which need the works and the agent's rights.
    if (!hasHookFinalizer(install)) await this.#dismantle(situation);
    await api.remove(hub.dialect.installs, install);
    return settled;
  }

  async withdraw(situation: Existing): Promise<Outcome> {
    const { scene, orders } = this.crew;
    const { addon, name, install } = situation;
    const { uid } = install.metadata;
    const report = scene.reports.get(name);
    const state = report?.uid === uid && report.revision === undefined ? report.state : undefined;
    if (state?.is === 'withdrawn') {
      if (state.left) await this.#recordLeft(situation, state.left);
      return this.release(situation);
    }
    orders.give(install, { is: 'withdraw', addon: addon.metadata.name, uid });
    const removing = whyNotYet(situation) ?? (state && { reason: 'Withdrawing', message: state.message });
    if (removing) await noteOn(scene, install, REMOVING, removing);
    return settled;
  }

  /** Runs the hooks through a ManifestWork until they succeed or their deadline passes. Then the works go. */
  async runAgentHooks(situation: Existing): Promise<Outcome> {
    const { scene, works } = this.crew;
    const { addon, cluster, install } = situation;
    // The garbage collector deletes a restored install whose owner has a new uid, which nobody meant as an uninstall.
    if (comesBack(situation) || !isOwnedBy(install, addon)) return this.release(situation, HOOK_FINALIZERS);
    // The works' watch can be ahead of the installs', and then hooks that are over would look as if they had never run.
    const live = await scene.api.get(metadataOf(scene.hub.dialect.installs), install.metadata);
    if (live?.metadata.uid !== install.metadata.uid || !hasHookFinalizer(live)) return settled;
    if (cluster && !keepsOnRemoval(addon) && !keepsOnRemoval(install)) {
      const remainingMs =
        Date.parse(install.metadata.deletionTimestamp ?? '') + scene.options.hookDeadlineMs - Date.now();
      const unfinished = await works.runHooks(install, cluster).catch((error: unknown) => {
        if (error instanceof RenderError || remainingMs <= 0) return messageOf(error);
        throw error;
      });
      if (unfinished && remainingMs > 0) {
        await noteOn(scene, install, REMOVING, { reason: 'RunningHooks', message: `Waiting, because ${unfinished}` });
        return revisit(remainingMs + 50);
      }
      if (unfinished) {
        await this.#recordLeft(situation, `pre-delete hooks did not finish by their deadline (${unfinished})`);
      }
    }
    await this.#dismantle(situation);
    return this.release(situation, HOOK_FINALIZERS);
  }

  /** Takes our finalizer off, and leaves the cluster as it is. */
  async release(situation: Existing, ours: readonly string[] = [WITHDRAW_FINALIZER]): Promise<Outcome> {
    const { scene, agents } = this.crew;
    const { install, name } = situation;
    const finalizers = install.metadata.finalizers?.filter((finalizer) => !ours.includes(finalizer)) ?? [];
    if (finalizers.length === (install.metadata.finalizers?.length ?? 0)) return settled;
    if (isDeleting(install) && !comesBack(situation)) await agents.revoke(name, install);
    const released = await scene.api
      .patch(scene.hub.dialect.installs, install, { metadata: { finalizers } })
      .catch(ignoring(404));
    if (released) scene.installs.learn(released);
    return settled;
  }

  /** Deletes the install of a cluster that is being forgotten. */
  async discard({ name, install }: Existing): Promise<Outcome> {
    const { api, hub } = this.crew.scene;
    const cluster = await api.get(metadataOf(ManagedClusters), { name });
    if (cluster && !isForgotten(cluster)) throw new TryAgain('the cluster has been registered again');
    await api.remove(hub.dialect.installs, install);
    return settled;
  }

  /** A hub need not run the garbage collector. */
  async #dismantle({ addon, name, install }: Existing): Promise<void> {
    if (!usesTemplates(addon)) return;
    await this.crew.works.remove(name, keepsOnRemoval(addon) || keepsOnRemoval(install));
    await this.crew.agents.revoke(name, install);
  }

  async #awaitedDependent({ addon, name }: Existing): Promise<Removing> {
    const { api, hub } = this.crew.scene;
    for (const dependent of dependentsOf(addon, hub.addons.values(), (other) => hub.addons.get(other))) {
      if (await api.get(metadataOf(hub.dialect.installs), { namespace: name, name: dependent })) {
        return {
          reason: 'WaitingForDependents',
          message: `The add-on ${dependent} depends on it, and has to be removed first`,
        };
      }
    }
    return undefined;
  }

  #recordLeft({ addon, name }: Existing, left: string): Promise<void> {
    const { warnings, hub } = this.crew.scene;
    return warnings.give({
      kind: hub.dialect.addons,
      object: addon,
      reason: 'LeftBehind',
      message: `Removed from ${name}, but ${left}`,
    });
  }
}
