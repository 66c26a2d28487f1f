import { dependentsOf } from '../../domain/addon/dependencies.js';
import { isPaused, retentionOf } from '../../domain/addon/spec.js';
import { deliveryModeOf } from '../../domain/delivery-mode.js';
import { finalizersOf, hasOwnWorks } from '../../domain/install/action.js';
import { finalizersWithOurs, noteFor } from '../../domain/install/metadata.js';
import { isOffline } from '../../domain/install/progress.js';
import { REMOVING } from '../../domain/install/status.js';
import { RenderError } from '../../domain/manifest.js';
import { ignoring } from '../../kube/api.js';
import { settleStatus } from '../../kube/status.js';
import { withVerdicts } from '../../resources/conditions.js';
import { metadataOf } from '../../resources/kind.js';
import { CLEARED, CLEARED_AT, isCleared, isForgotten, KEEP_ON_REMOVAL, SELECTED_BY } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { type ManagedCluster, ManagedClusters } from '../../resources/ocm/cluster.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import type { AddonContext } from './context.js';
import type { Removals } from './removals.js';
import type { Crew, Existing, Removing, Upkeep } from './upkeep.js';

const DEPENDENTS_POLL_MS = 1000;

const PAUSED = { reason: 'Paused', message: 'Its removal waits while the add-on or the cluster is paused' };

/** The grace alone is not worth a write. */
function whyNotYet({ addon, cluster }: Existing): Removing {
  if (isPaused(addon) || isPaused(cluster)) return PAUSED;
  if (!cluster || !deliveryModeOf(cluster).isDirect || !isOffline(cluster)) return undefined;
  return {
    reason: 'ClusterOffline',
    message: 'Its removal waits until the cluster is reachable again, or is forgotten',
  };
}

/** It would be put back at once, so it keeps what it has. */
const comesBack = ({ addon, selection, name, cluster }: Existing): boolean =>
  !isDeleting(addon) && selection.selects(name) && cluster !== undefined && !isForgotten(cluster);

export async function noteOn(
  { api, hub, installs }: AddonContext,
  install: Install,
  type: string,
  note: NonNullable<Removing>,
): Promise<void> {
  const conditions = withVerdicts(install.status?.conditions, [{ type, status: 'True', ...note }], new Date());
  installs.learn(await settleStatus(api, hub.addonApi.installs, install, { conditions }));
}

/** Every way in which an install goes. Only `withdraw` takes anything off a cluster. */
export class Departures {
  constructor(
    private readonly crew: Crew,
    private readonly upkeep: Upkeep,
    private readonly removals: Removals,
  ) {}

  /** Keeps an unwanted install until the guard has cleared it. Then it is marked as cleared, and deleted. */
  async remove(observed: Existing): Promise<Outcome> {
    const { api, hub, installs, context } = this.crew.ctx;
    const { name, cluster } = observed;
    let { install } = observed;
    if (!isCleared(install)) {
      const clearance = this.removals.clearanceOf(install);
      if (clearance.is === 'spared') return this.release(observed);
      const held = {
        reason: 'Held',
        message: "Its removal is held. The add-on's Events say why, and how to approve it",
      };
      const dependent = clearance.is === 'cleared' ? await this.#awaitedDependent(observed) : undefined;
      if (clearance.is !== 'cleared' || dependent) {
        await this.upkeep.keep(observed, dependent ?? (clearance.is === 'held' ? held : whyNotYet(observed)));
        return dependent ? revisit(DEPENDENTS_POLL_MS) : settled;
      }
      const annotations = {
        [CLEARED]: install.metadata.uid,
        [CLEARED_AT]: new Date().toISOString(),
        ...(cluster && { [SELECTED_BY]: noteFor(observed, cluster) }),
      };
      const metadata = { annotations, finalizers: finalizersWithOurs(observed) };
      install = installs.learn(await api.patch(hub.addonApi.installs, install, { metadata }));
    }
    if (isDeleting(install)) return settled;
    context.log.info({ cluster: name }, 'removing an install');
    await api.remove(hub.addonApi.installs, install);
    return settled;
  }

  async withdraw(observed: Existing): Promise<Outcome> {
    const { ctx, orders } = this.crew;
    const { addon, name, cluster, install } = observed;
    const { uid } = install.metadata;
    const report = ctx.reports.get(name);
    const state = report?.uid === uid && report.revision === undefined ? report.state : undefined;
    if (state?.is === 'withdrawn') {
      if (state.left) await this.#recordLeft(observed, state.left);
      return this.#unfinalize(observed);
    }
    const removing = whyNotYet(observed) ?? (state && { reason: 'Withdrawing', message: state.message });
    if (removing === PAUSED) orders.dismiss(name);
    else if (cluster && hasOwnWorks(observed)) return this.#withdrawWorks(observed, cluster);
    else orders.give(install, { is: 'withdraw', addon: addon.metadata.name, uid });
    if (removing) await noteOn(ctx, install, REMOVING, removing);
    return settled;
  }

  /** Has the agent leave what must stay, then run the hooks until they succeed or their deadline passes. Then the works go. */
  async #withdrawWorks(observed: Existing, cluster: ManagedCluster): Promise<Outcome> {
    const { ctx, works } = this.crew;
    const { addon, name, install } = observed;
    // The works' watch can be ahead of the installs', and then hooks that are over would look as if they had never run.
    const live = await ctx.api.get(ctx.hub.addonApi.installs, install.metadata);
    if (live?.metadata.uid !== install.metadata.uid || finalizersOf({ ...observed, install: live }).length === 0) {
      return settled;
    }
    const { pending, carriesOn } = await works.removal.beforeUninstalling(install, cluster);
    if (pending) {
      await noteOn(ctx, install, REMOVING, { reason: 'WaitingForAgent', message: `Waiting, because ${pending}` });
      return settled;
    }
    const isKeptWhole = retentionOf(addon, install) === 'everything';
    if (isKeptWhole) await this.#recordStaying(observed);
    else if (!carriesOn) {
      // An install may have been deleted long before its removal was approved.
      const times = [install.metadata.deletionTimestamp, annotationOf(install, CLEARED_AT)];
      const began = Math.max(...times.map((time) => Date.parse(time ?? '') || 0));
      const remainingMs = began + ctx.options.hookDeadlineMs - Date.now();
      const unfinished = await works.runHooks(install, cluster).catch((error: unknown) => {
        if (error instanceof RenderError || remainingMs <= 0) return messageOf(error);
        throw error;
      });
      if (unfinished && remainingMs > 0) {
        await noteOn(ctx, install, REMOVING, { reason: 'RunningHooks', message: `Waiting, because ${unfinished}` });
        return revisit(remainingMs + 50);
      }
      if (unfinished) {
        await this.#recordLeft(observed, `pre-delete hooks did not finish by their deadline (${unfinished})`);
      }
    }
    await works.remove(install, name);
    return this.#unfinalize(observed);
  }

  /** Lets the install go, and leaves the cluster as it is. */
  async release(observed: Existing): Promise<Outcome> {
    const { install, name } = observed;
    if (finalizersOf(observed).length === 0) return settled;
    if (!isDeleting(install)) await this.crew.works.writer.unprotect(name);
    else if (!comesBack(observed)) await this.#recordStaying(observed);
    return this.#unfinalize(observed);
  }

  async #unfinalize(observed: Existing): Promise<Outcome> {
    const { ctx, agents } = this.crew;
    const { install, name } = observed;
    const ours = finalizersOf(observed);
    const finalizers = install.metadata.finalizers?.filter((finalizer) => !ours.includes(finalizer));
    if (isDeleting(install) && !comesBack(observed)) await agents.revoke(name, install);
    const released = await ctx.api
      .patch(ctx.hub.addonApi.installs, install, { metadata: { finalizers } })
      .catch(ignoring(404));
    if (released) ctx.installs.learn(released);
    return settled;
  }

  /** Deletes the install of a cluster that is being forgotten. */
  async discard({ name, install }: Existing): Promise<Outcome> {
    const { api, hub } = this.crew.ctx;
    const cluster = await api.get(metadataOf(ManagedClusters), { name });
    if (cluster && !isForgotten(cluster)) throw new TryAgain('the cluster has been registered again');
    await api.remove(hub.addonApi.installs, install);
    return settled;
  }

  async #awaitedDependent({ addon, name }: Existing): Promise<Removing> {
    const { api, hub } = this.crew.ctx;
    for (const dependent of dependentsOf(addon, hub.addons.values(), (other) => hub.addons.get(other))) {
      if (await api.get(metadataOf(hub.addonApi.installs), { namespace: name, name: dependent })) {
        return {
          reason: 'WaitingForDependents',
          message: `The add-on ${dependent} depends on it, and has to be removed first`,
        };
      }
    }
    return undefined;
  }

  #recordStaying(observed: Existing): Promise<void> {
    const { addon, cluster, install } = observed;
    if (!cluster && this.crew.ctx.worksOn(observed.name).length > 0) {
      return this.#recordLeft(
        observed,
        'its ManagedCluster is gone. If an agent still runs there, it deletes all but the data',
      );
    }
    const why =
      cluster && isForgotten(cluster)
        ? 'the cluster is forgotten'
        : retentionOf(addon, install) === 'everything'
          ? `of ${KEEP_ON_REMOVAL}`
          : 'its install was not deleted in order to uninstall it';
    return this.#recordLeft(observed, `all the objects of ${addon.metadata.name} stay there, because ${why}`);
  }

  #recordLeft({ name }: Existing, left: string): Promise<void> {
    return this.crew.ctx.warn('LeftBehind', `Removed from ${name}, but ${left}`);
  }
}
