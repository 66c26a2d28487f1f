import { whyTooLarge } from '../../../domain/addon/limits.js';
import { isManaged, isPaused } from '../../../domain/addon/spec.js';
import {
  type AddonObservation,
  addonStatusOf,
  observeAddon,
  type Problem,
  problemOf,
  unplannedStatusOf,
} from '../../../domain/addon/status.js';
import { whyDeletionWaits } from '../../../domain/removal/finalizer.js';
import type { Cache } from '../../../kube/cache.js';
import { settleStatus } from '../../../kube/status.js';
import { DELETION_WAITS } from '../../../resources/marks.js';
import { isDeleting, mapChanges, type Stored } from '../../../resources/meta.js';
import type { Addon } from '../../../resources/ocm/addon.js';
import { fingerprintOf } from '../../../resources/ocm/references.js';
import { type Outcome, revisit, settled } from '../../../system/work-queue.js';
import type { AddonContext } from '../context.js';
import { type AddonMetrics, addonMetricsOf } from '../gauges.js';
import type { CurrentPlan } from './planner.js';

/** A watch that is back within this long is not worth a condition and an Event. */
const BLIP_MS = 2000;

/** An add-on that is being deleted is not planned, so its size is no obstacle. */
export const whyNotPlanned = (addon: Addon): string | undefined => (isDeleting(addon) ? undefined : whyTooLarge(addon));

/** Writes the add-on's status, and the Events that go with it. */
export class StatusWriter {
  /** The last error of each task and install that is failing. */
  readonly failures = new Map<string, string>();
  /** The halt that each Placement's last Event was about. */
  readonly #warnedOf = new Map<string, string>();
  /** What was last written. It is worked out only if metrics ask, and then only once. */
  #rolloutMetrics: () => AddonMetrics | undefined = () => undefined;

  constructor(private readonly ctx: AddonContext) {}

  get rolloutMetrics(): AddonMetrics | undefined {
    const { addon } = this.ctx;
    return addon && isManaged(addon) ? this.#rolloutMetrics() : undefined;
  }

  async write(cached: Addon, currentPlan: () => CurrentPlan | undefined): Promise<Outcome> {
    const { api, hub } = this.ctx;
    if (!isManaged(cached)) return settled;
    const unreadable = this.#unreadable();
    const patienceMs = unreadable ? BLIP_MS - unreadable.failingForMs : 0;
    if (patienceMs > 0) return revisit(patienceMs);

    const problem = this.#problemOf(cached, unreadable);
    if (problem) await this.ctx.warn(problem.reason, problem.message);
    const addon = await this.#explainDeletion(cached);
    const current = currentPlan();
    const observation =
      current && current.generation === addon.metadata.generation
        ? observeAddon(addon, { ...current, problem }, (cluster) => this.ctx.installOn(cluster))
        : undefined;
    let rolloutMetrics: AddonMetrics | undefined;
    this.#rolloutMetrics = () => (rolloutMetrics ??= addonMetricsOf(addon, observation, problem));
    const status = observation
      ? addonStatusOf(addon, observation, hub.addonApi, new Date())
      : unplannedStatusOf(addon, problem, hub.addonApi, new Date());
    hub.addons.learn(await settleStatus(api, hub.addonApi.addons, addon, status));
    if (observation) await this.#warnOfRollouts(observation);
    return settled;
  }

  /** Says ahead of time, and again once it is deleted, why the add-on would not go by itself. */
  async #explainDeletion(addon: Addon): Promise<Addon> {
    const { ctx } = this;
    if (!ctx.synced) return addon;
    const why = whyDeletionWaits(addon, ctx.installs.size, ctx.options.guard);
    if (why && isDeleting(addon) && isPaused(addon)) await ctx.warn('DeletionWaiting', why);
    const annotations = mapChanges(addon.metadata.annotations, { [DELETION_WAITS]: why ?? null });
    return annotations ? ctx.patchAddon(addon, { annotations }) : addon;
  }

  #unreadable(): Cache<Stored> | undefined {
    const { installs, works, hub } = this.ctx;
    const shared = hub.watch('clusters', 'placements', 'decisions', 'templates', 'deploymentConfigs');
    return [installs, works.cache, ...shared].find((cache) => cache.problem) as Cache<Stored> | undefined;
  }

  #problemOf(addon: Addon, unreadable: Cache<Stored> | undefined): Problem | undefined {
    if (unreadable) {
      return { reason: 'HubUnreadable', message: `Cannot read ${unreadable.kind.plural}: ${unreadable.problem ?? ''}` };
    }
    const excess = whyNotPlanned(addon);
    if (excess) return { reason: 'Invalid', message: excess };
    const [failure] = [...this.failures].sort();
    return failure && { reason: 'Failing', message: failure.join(': ') };
  }

  async #warnOfRollouts(observation: AddonObservation): Promise<void> {
    for (const rollout of observation.plan.rollouts) {
      const problem = problemOf(rollout, observation);
      // A halt's message changes with every cluster that fails, and one Event is enough for all of them.
      const halt =
        problem && problem.reason === rollout.step.halt?.reason
          ? `${problem.reason} ${fingerprintOf(rollout.configs)}`
          : '';
      const isRepeated = halt !== '' && this.#warnedOf.get(rollout.placement) === halt;
      if (halt) this.#warnedOf.set(rollout.placement, halt);
      else this.#warnedOf.delete(rollout.placement);
      if (problem && !isRepeated) await this.ctx.warn(problem.reason, problem.message);
    }
  }
}
