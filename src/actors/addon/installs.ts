import { ApiError, ignoring } from '../../resources/api.js';
import { withVerdicts } from '../../resources/conditions.js';
import { metadataOf } from '../../resources/kind.js';
import {
  ADOPT,
  CLEARED,
  isCleared,
  isForgotten,
  isPushed,
  SELECTED_BY,
  WITHDRAW_FINALIZER,
} from '../../resources/marks.js';
import { annotationOf, finalizersWithout, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { type ManagedCluster, ManagedClusters } from '../../resources/ocm/cluster.js';
import { revisionOf } from '../../resources/ocm/references.js';
import { isRoutine, messageOf, TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled } from '../../system/work-queue.js';
import { clusterMail, type Order } from '../cluster/messages.js';
import { isSame, settleStatus } from '../shared/status.js';
import { RenderError } from '../templates/manifest.js';
import { dependentsOf } from './dependencies.js';
import { fateOf, isOwnedBy, type Situation } from './fate.js';
import { metadataChanges, noteFor } from './install-metadata.js';
import { type Evidence, HOSTED, type InstallFacts, installStatusOf, REMOVING, withTurn } from './install-status.js';
import type { Turn } from './plan.js';
import { isOffline } from './progress.js';
import type { Removals } from './removals.js';
import { isRolledBack } from './rollout-state.js';
import type { Scene } from './scene.js';
import { isPaused, keepsOnRemoval, usesTemplates } from './spec.js';
import { Works, type WorkSet } from './works.js';

const DEPENDENTS_POLL_MS = 1000;

type Existing = Situation & { readonly install: Install };
type Removing = InstallFacts['removing'];

export interface InstallsOptions {
  readonly scene: Scene;
  readonly removals: Removals;
  readonly turnOf: (cluster: string) => Turn | undefined;
  readonly reviewRemovals: () => void;
}

/** Carries out what is decided for each cluster: its install, the install's status, and its order or its works. */
export class Installs {
  readonly #scene: Scene;
  readonly #works: Works;
  readonly #ordered = new Map<string, string>();
  /** Why a cluster's works were refused. */
  readonly #workProblems = new Map<string, string>();

  constructor(private readonly options: InstallsOptions) {
    this.#scene = options.scene;
    this.#works = new Works(options.scene);
  }

  async reconcile(name: string): Promise<Outcome> {
    const { addon, synced } = this.#scene;
    if (!addon || !synced) return settled;
    const situation = this.#scene.situationOn(name, addon);
    const { install } = situation;
    const fate = fateOf(situation);
    if (fate === 'unwanted' ? !this.options.removals.isWatching(name) : this.options.removals.reprieve(name))
      this.options.reviewRemovals();
    if (!install || !['keep', 'unwanted', 'withdraw'].includes(fate)) this.#dismiss(name);
    if (!install) return fate === 'create' ? this.#create(situation) : settled;

    const existing = { ...situation, install };
    switch (fate) {
      case 'keep':
        return this.#keep(existing, undefined);
      case 'unwanted':
        return this.#remove(existing);
      case 'withdraw':
        return this.#withdraw(existing);
      case 'release':
        return this.#release(install);
      case 'discard':
        return this.#discard(existing);
      case 'hosted':
        return this.#note(install, HOSTED, {
          reason: 'HostedModeUnsupported',
          message:
            'Troupe does not render templates in hosted mode, and leaves this install and its ManifestWorks untouched',
        });
      default:
        return settled;
    }
  }

  /** A pushed install needs its add-on to outlive it, or nothing would be left to withdraw it. */
  #awaitsFinalizer({ addon, cluster }: Situation): boolean {
    return cluster !== undefined && isPushed(cluster) && !hasFinalizer(addon, WITHDRAW_FINALIZER);
  }

  async #create(situation: Situation): Promise<Outcome> {
    const { api, hub, installs } = this.#scene;
    if (this.#awaitsFinalizer(situation)) return settled;
    const metadata = {
      ...metadataChanges(situation, hub.dialect.addons),
      name: this.#scene.name,
      namespace: situation.name,
    };
    const install = await api.create(hub.dialect.installs, { metadata, spec: {} }).catch(ignoring(409));
    if (install) installs.learn(install);
    return settled;
  }

  async #keep(situation: Existing, removing: Removing): Promise<Outcome> {
    const { api, hub, installs } = this.#scene;
    const { addon, name, cluster } = situation;
    let { install } = situation;
    const metadata =
      isDeleting(addon) || isDeleting(install) || this.#awaitsFinalizer(situation)
        ? undefined
        : metadataChanges(situation, hub.dialect.addons);
    if (metadata) {
      // An install loses its owner when the add-on is deleted with `--cascade=orphan`, which the cache may not show yet.
      const live = isOwnedBy(install, addon) ? addon : await api.get(metadataOf(hub.dialect.addons), addon.metadata);
      if (live?.metadata.uid !== addon.metadata.uid || isDeleting(live))
        throw new TryAgain('the add-on is being deleted');
      install = installs.learn(await api.patch(hub.dialect.installs, install, { metadata }));
    }
    if (!cluster || this.#awaitsFinalizer(situation)) return settled;

    const planned = removing || isDeleting(install) ? undefined : this.options.turnOf(name);
    const turn = planned && isSame(planned.own, install.spec.configs) ? planned : undefined;
    const upcoming = withTurn(install, { turn, dialect: hub.dialect });
    const templated = usesTemplates(addon) || revisionOf(upcoming) !== undefined;
    // One write says it all, once the rollout has looked at this install.
    if (!turn && !removing && !install.status?.conditions) return settled;
    const paused = isPaused(addon) || isPaused(cluster);
    const writesWorks = templated && !isPushed(cluster) && !paused && !isDeleting(install);
    const { works, problem } = writesWorks ? await this.#draftWorks(upcoming, cluster) : {};

    const evidence: Evidence =
      templated && isPushed(cluster)
        ? this.#heardFrom(name, upcoming)
        : { from: 'works', works: this.#scene.worksOn(name), problem };
    const status = installStatusOf(install, {
      turn,
      templated,
      evidence,
      removing,
      offline: isOffline(cluster),
      dialect: hub.dialect,
      now: new Date(),
    });
    // The revision is on the install before anyone is told of it, so no hand-over can take a cluster back.
    install = installs.learn(await settleStatus(api, hub.dialect.installs, install, status));

    const revision = revisionOf(install);
    if (revision && isPushed(cluster) && !isDeleting(install)) {
      const settings = {
        paused,
        adopt: annotationOf(addon, ADOPT) === 'true',
        rollback: isRolledBack(addon, revision.template),
      };
      this.#order(install, {
        is: 'deliver',
        addon: addon.metadata.name,
        uid: install.metadata.uid,
        ...revision,
        ...settings,
      });
    } else this.#dismiss(name);
    if (writesWorks) await this.#writeWorks(install, cluster, works);
    return settled;
  }

  #heardFrom(cluster: string, install: Install): Evidence {
    const report = this.#scene.reports.get(cluster);
    const isCurrent = report?.uid === install.metadata.uid && report.revision === revisionOf(install)?.revision;
    return { from: 'member', state: isCurrent ? report.state : undefined };
  }

  async #draftWorks(
    install: Install,
    cluster: ManagedCluster,
  ): Promise<{ works?: WorkSet | undefined; problem?: string | undefined }> {
    try {
      return {
        works: await this.#works.wanted(install, cluster),
        problem: this.#workProblems.get(`${cluster.metadata.name} ${revisionOf(install)?.revision ?? ''}`),
      };
    } catch (error) {
      if (error instanceof RenderError) return { problem: error.message };
      throw error;
    }
  }

  async #writeWorks(install: Install, cluster: ManagedCluster, works: WorkSet | undefined): Promise<void> {
    const attempt = `${cluster.metadata.name} ${revisionOf(install)?.revision ?? ''}`;
    try {
      await this.#works.write(install, cluster, works);
    } catch (error) {
      if (error instanceof ApiError && error.code < 500 && error.code !== 429 && !isRoutine(error))
        this.#workProblems.set(attempt, messageOf(error).slice(0, 300));
      throw error;
    }
    if (this.#workProblems.delete(attempt)) throw new TryAgain('the works were accepted, and the status should say so');
  }

  async #remove(situation: Existing): Promise<Outcome> {
    const { api, hub, installs, context } = this.#scene;
    const { addon, name, cluster } = situation;
    let { install } = situation;
    if (!isCleared(install)) {
      const clearance = this.options.removals.clearanceOf(install);
      if (clearance.is === 'spared') return this.#release(install);
      if (clearance.is !== 'cleared') return this.#keep(situation, this.#whyNotYet(situation, clearance.is === 'held'));
      const dependent = await this.#dependentOn(situation);
      if (dependent !== undefined) {
        await this.#keep(situation, {
          reason: 'WaitingForDependents',
          message: `The add-on ${dependent} depends on it, and has to be removed first`,
        });
        return revisit(DEPENDENTS_POLL_MS);
      }
      const annotations = {
        [CLEARED]: install.metadata.uid,
        ...(cluster && { [SELECTED_BY]: noteFor(situation, cluster) }),
      };
      install = installs.learn(await api.patch(hub.dialect.installs, install, { metadata: { annotations } }));
    }
    if (isDeleting(install)) return settled;
    context.log.info({ cluster: name }, 'removing an install');
    if (usesTemplates(addon)) await this.#works.remove(name, keepsOnRemoval(addon) || keepsOnRemoval(install));
    await api.remove(hub.dialect.installs, install);
    return settled;
  }

  /** The grace alone is not worth a write. */
  #whyNotYet({ addon, cluster }: Existing, isHeld: boolean): Removing {
    if (isHeld)
      return { reason: 'Held', message: "Its removal is held. The add-on's Events say why, and how to approve it" };
    if (isPaused(addon) || isPaused(cluster))
      return { reason: 'Paused', message: 'Its removal waits while the add-on or the cluster is paused' };
    return cluster && isPushed(cluster) && isOffline(cluster)
      ? { reason: 'ClusterOffline', message: 'Its removal waits until the cluster is reachable again, or is forgotten' }
      : undefined;
  }

  async #dependentOn({ addon, name }: Existing): Promise<string | undefined> {
    const { api, hub } = this.#scene;
    for (const dependent of dependentsOf(addon, hub.addons.values(), (other) => hub.addons.get(other))) {
      if (await api.get(metadataOf(hub.dialect.installs), { namespace: name, name: dependent })) return dependent;
    }
    return undefined;
  }

  async #withdraw(situation: Existing): Promise<Outcome> {
    const { addon, name, install } = situation;
    const { uid } = install.metadata;
    const report = this.#scene.reports.get(name);
    const state = report?.uid === uid && report.revision === undefined ? report.state : undefined;
    if (state?.is === 'withdrawn') {
      const warning = {
        kind: this.#scene.hub.dialect.addons,
        object: addon,
        reason: 'LeftBehind',
        message: `Removed from ${name}, but ${state.left ?? ''}`,
      };
      if (state.left) await this.#scene.warnings.give(warning);
      return this.#release(install);
    }
    this.#order(install, { is: 'withdraw', addon: addon.metadata.name, uid });
    const removing = this.#whyNotYet(situation, false) ?? (state && { reason: 'Withdrawing', message: state.message });
    return removing ? this.#note(install, REMOVING, removing) : settled;
  }

  async #release(install: Install): Promise<Outcome> {
    const { api, hub, installs } = this.#scene;
    if (!hasFinalizer(install, WITHDRAW_FINALIZER)) return settled;
    const metadata = { finalizers: finalizersWithout(install, WITHDRAW_FINALIZER) };
    const released = await api.patch(hub.dialect.installs, install, { metadata }).catch(ignoring(404));
    if (released) installs.learn(released);
    return settled;
  }

  async #discard({ name, install }: Existing): Promise<Outcome> {
    const { api, hub } = this.#scene;
    const cluster = await api.get(metadataOf(ManagedClusters), { name });
    if (cluster && !isForgotten(cluster)) throw new TryAgain('the cluster has been registered again');
    await api.remove(hub.dialect.installs, install);
    return settled;
  }

  async #note(install: Install, type: string, note: NonNullable<Removing>): Promise<Outcome> {
    const { api, hub, installs } = this.#scene;
    const conditions = withVerdicts(install.status?.conditions, [{ type, status: 'True', ...note }], new Date());
    installs.learn(await settleStatus(api, hub.dialect.installs, install, { conditions }));
    return settled;
  }

  #order({ metadata: { namespace = '', uid, resourceVersion } }: Install, message: Order): void {
    this.#ordered.set(namespace, uid);
    this.#scene.context.tell(clusterMail, namespace, {
      topic: `addon/${this.#scene.name}`,
      version: resourceVersion,
      message,
    });
  }

  /** Said once and not kept standing. If it is lost, the ClusterActor finds out from the hub before its next write. */
  #dismiss(cluster: string): void {
    const { context, name, installs, reports } = this.#scene;
    const uid = this.#ordered.get(cluster);
    if (uid === undefined) return;
    this.#ordered.delete(cluster);
    reports.delete(cluster);
    const topic = `addon/${name}`;
    const version = this.#scene.installOn(cluster)?.metadata.resourceVersion ?? installs.position;
    context.tell(clusterMail, cluster, { topic, version, message: { is: 'dismiss', addon: name, uid } });
    context.retract(clusterMail, cluster, topic);
  }
}
