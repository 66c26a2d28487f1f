import type { WorkDraft, Works } from '../../delivery/manifestwork/delivery.js';
import { adopts, hasSource, isPaused } from '../../domain/addon/spec.js';
import { deliveryModeOf } from '../../domain/delivery-mode.js';
import { hasOwnWorks, isOwnedBy, needsWithdrawal, type ObservedState } from '../../domain/install/action.js';
import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { metadataChanges } from '../../domain/install/metadata.js';
import { hasSucceeded, isOffline } from '../../domain/install/progress.js';
import {
  type Evidence,
  type InstallFacts,
  installStatusOf,
  starts,
  withAssignment,
} from '../../domain/install/status.js';
import { RenderError } from '../../domain/manifest.js';
import { isApproved } from '../../domain/removal/held-revision.js';
import type { Assignment } from '../../domain/rollout/plan.js';
import { isRolledBack } from '../../domain/rollout/record.js';
import { ApiError, ignoring } from '../../kube/api.js';
import { settleStatus } from '../../kube/status.js';
import { isSame } from '../../resources/compare.js';
import { metadataOf } from '../../resources/kind.js';
import { APPROVED_REVISION, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { hasFinalizer, isDeleting, mapChanges } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { hasChart, revisionOf } from '../../resources/ocm/references.js';
import { RenderPending } from '../../sources/renders.js';
import { isRoutine, messageOf, TryAgain } from '../../system/errors.js';
import type { Agents } from './agents.js';
import type { AddonContext } from './context.js';
import type { Orders } from './orders.js';

export type Existing = ObservedState & { readonly install: Install };
export type Removing = InstallFacts['removing'];

/** The parts through which an AddonActor acts on each cluster. */
export interface Crew {
  readonly ctx: AddonContext;
  readonly orders: Orders;
  readonly works: Works;
  readonly agents: Agents;
  readonly assignmentOf: (cluster: string) => Assignment | undefined;
  /** What a person has approved for that cluster, and its install does not say yet. */
  readonly approvalOn: (cluster: string) => string | undefined;
}

/** An install with a finalizer needs its add-on to outlive it, or nothing would be left to withdraw it. */
function awaitsAddonFinalizer(observed: ObservedState): boolean {
  return needsWithdrawal(observed) && !hasFinalizer(observed.addon, WITHDRAW_FINALIZER);
}

const isRefusal = (error: unknown): boolean =>
  error instanceof ApiError && error.code < 500 && error.code !== 429 && !isRoutine(error);

/** A chart's works can be applied while its hooks are still to run. */
function undraftedOf(install: Install, paused: boolean): WorkDraft {
  return paused && hasChart(install) && !hasSucceeded(install) ? { pending: 'It is paused' } : {};
}

/** Creates installs and keeps them: their metadata, their status, and their order or their works. */
export class Upkeep {
  /** Why the hub refused a cluster's works, and at which revision. */
  readonly #refusals = new Map<string, { readonly revision: string | undefined; readonly problem: string }>();

  constructor(private readonly crew: Crew) {}

  async create(observed: ObservedState): Promise<void> {
    const { api, hub, installs, name } = this.crew.ctx;
    if (awaitsAddonFinalizer(observed)) return;
    const metadata = { ...metadataChanges(observed, hub.addonApi.addons), name, namespace: observed.name };
    const install = await api.create(hub.addonApi.installs, { metadata, spec: {} }).catch(ignoring(409));
    if (install) installs.learn(install);
  }

  async keep(observed: Existing, removing?: Removing): Promise<void> {
    const { ctx, agents, works, assignmentOf } = this.crew;
    const { addon, name, cluster } = observed;
    if (awaitsAddonFinalizer(observed) && !isDeleting(addon)) return;
    let install = await this.#recordApproval(await this.#settleMetadata(observed));
    if (hasOwnWorks(observed)) await works.writer.protect(install);
    const planned = removing || isDeleting(install) ? undefined : assignmentOf(name);
    const paused = isPaused(addon) || isPaused(cluster);
    // A turn may have been given just before the install's own configs changed, or a pause began.
    const isOutdated = !isSame(planned?.own, install.spec.configs) || (paused && starts(install, planned));
    const assignment = isOutdated ? undefined : planned;
    // One write says it all, once the rollout has looked at this install.
    if (!cluster || (!assignment && !removing && !install.status?.conditions)) return;

    const { addonApi } = ctx.hub;
    const upcoming = withAssignment(install, { assignment, addonApi });
    const isRendered = hasSource(addon) || revisionOf(upcoming) !== undefined;
    const writesWorks = isRendered && !deliveryModeOf(cluster).isDirect && !paused && !isDeleting(install);
    const enrolment = await agents.enrol(addon, upcoming, cluster);
    // An agent that runs is not replaced by one that would lack its rights.
    const refusal = enrolment.problem;
    const draft =
      writesWorks && !(refusal && ctx.worksOn(name).length > 0)
        ? await this.#draftWorks(install, upcoming, cluster)
        : undraftedOf(upcoming, paused);
    const { pending, held, problem = refusal } = draft;
    const evidence: Evidence =
      isRendered && deliveryModeOf(cluster).isDirect
        ? {
            state: refusal ? { is: 'refused', reason: 'Invalid', message: refusal } : this.#heardFrom(name, upcoming),
          }
        : {
            works: ctx.worksOn(name),
            state: problem
              ? { is: 'refused', reason: 'Invalid', message: problem }
              : held
                ? { is: 'held', message: held }
                : pending
                  ? { is: 'waiting', message: pending }
                  : undefined,
          };
    const status = installStatusOf(install, {
      assignment,
      isRendered,
      evidence,
      removing,
      offline: isOffline(cluster),
      addonApi,
      now: new Date(),
    });
    // The revision is on the install before anyone is told of it, so no hand-over can take a cluster back.
    install = ctx.installs.learn(await settleStatus(ctx.api, addonApi.installs, install, enrolment.amend(status)));

    this.#order({ ...observed, install }, paused, refusal);
    if (writesWorks) await this.#writeWorks(install, cluster, draft);
    if (refusal) throw new Error(refusal);
  }

  async #recordApproval(install: Install): Promise<Install> {
    const { api, hub, installs } = this.crew.ctx;
    const approval = this.crew.approvalOn(install.metadata.namespace ?? '');
    const annotations = approval && mapChanges(install.metadata.annotations, { [APPROVED_REVISION]: approval });
    return annotations
      ? installs.learn(await api.patch(hub.addonApi.installs, install, { metadata: { annotations } }))
      : install;
  }

  async #settleMetadata(observed: Existing): Promise<Install> {
    const { api, hub, installs } = this.crew.ctx;
    const { addon, install } = observed;
    const metadata =
      isDeleting(addon) || isDeleting(install) ? undefined : metadataChanges(observed, hub.addonApi.addons);
    if (!metadata) return install;
    // An install loses its owner when the add-on is deleted with `--cascade=orphan`, which the cache may not show yet.
    const live = isOwnedBy(install, addon) ? addon : await api.get(metadataOf(hub.addonApi.addons), addon.metadata);
    if (live?.metadata.uid !== addon.metadata.uid || isDeleting(live)) {
      throw new TryAgain('the add-on is being deleted');
    }
    return installs.learn(await api.patch(hub.addonApi.installs, install, { metadata }));
  }

  #order({ addon, name, cluster, install }: Existing, paused: boolean, refusal: string | undefined): void {
    const { orders } = this.crew;
    const revision = revisionOf(install);
    if (!revision || !cluster || !deliveryModeOf(cluster).isDirect || isDeleting(install)) {
      orders.dismiss(name);
      return;
    }
    const settings = {
      paused,
      adopt: adopts(addon),
      approved: isApproved(install, cluster),
      refusal,
      rollback: isRolledBack(addon, revision.template),
    };
    orders.give(install, {
      is: 'deliver',
      addon: addon.metadata.name,
      uid: install.metadata.uid,
      ...revision,
      ...settings,
    });
  }

  /** Health counts only for the install and the revision that it was observed on. */
  #heardFrom(cluster: string, install: Install): DeliveryState | undefined {
    const report = this.crew.ctx.reports.get(cluster);
    const isCurrent = report?.uid === install.metadata.uid && report.revision === revisionOf(install)?.revision;
    return isCurrent ? report.state : undefined;
  }

  async #draftWorks(recorded: Install, install: Install, cluster: ManagedCluster): Promise<WorkDraft> {
    const { works } = this.crew;
    const refusal = this.#refusals.get(cluster.metadata.name);
    const problem = refusal?.revision === revisionOf(install)?.revision ? refusal?.problem : undefined;
    try {
      // Hooks are writes, so they wait for the pass that follows the recording of their revision.
      if (hasChart(install) && recorded !== install) return { pending: 'Its configs are on their way' };
      const draft = await (hasChart(install) ? works.charts.advance(install, cluster) : works.draft(install, cluster));
      return { ...draft, problem: draft.problem ?? problem };
    } catch (error) {
      if (error instanceof RenderPending && !error.isBrief) return { pending: error.message };
      if (error instanceof RenderError) return { problem: error.message };
      throw error;
    }
  }

  async #writeWorks(install: Install, cluster: ManagedCluster, draft: WorkDraft): Promise<void> {
    const { works } = this.crew;
    const { name } = cluster.metadata;
    try {
      await works.write(install, cluster, draft);
    } catch (error) {
      if (!isRefusal(error)) throw error;
      const problem = (draft.redact?.(messageOf(error)) ?? messageOf(error)).slice(0, 300);
      this.#refusals.set(name, { revision: revisionOf(install)?.revision, problem });
      throw draft.redact ? new Error(problem) : error;
    }
    if (this.#refusals.delete(name)) throw new TryAgain('the works were accepted, and the status should say so');
  }
}
