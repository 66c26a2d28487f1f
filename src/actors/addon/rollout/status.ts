import { whyTooLarge } from '../../../domain/addon/limits.js';
import { isManaged, isPaused } from '../../../domain/addon/spec.js';
import {
  addonStatusOf,
  type Overview,
  overviewOf,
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
import { type Reading, readingOf } from '../gauges.js';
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
  #reading: () => Reading | undefined = () => undefined;

  constructor(private readonly ctx: AddonContext) {}

  get reading(): Reading | undefined {
    const { addon } = this.ctx;
    return addon && isManaged(addon) ? this.#reading() : undefined;
  }

  async write(cached: Addon, currentPlan: () => CurrentPlan | undefined): Promise<Outcome> {
    const { api, hub } = this.ctx;
    if (!isManaged(cached)) return settled;
    const unreadable = this.#unreadable();
    const patienceMs = unreadable ? BLIP_MS - unreadable.failingForMs : 0;
    if (patienceMs > 0) return revisit(patienceMs);

    const trouble = this.#problemOf(cached, unreadable);
    if (trouble) await this.ctx.warn(trouble.reason, trouble.message);
    const addon = await this.#explainDeletion(cached);
    const overview = this.#overviewOf(addon, currentPlan(), trouble);
    let reading: Reading | undefined;
    this.#reading = () => (reading ??= readingOf(addon, overview, trouble));
    const status = overview
      ? addonStatusOf(addon, overview, hub.addonApi, new Date())
      : unplannedStatusOf(addon, trouble, hub.addonApi, new Date());
    hub.addons.learn(await settleStatus(api, hub.addonApi.addons, addon, status));
    if (overview) await this.#warnOfRollouts(overview);
    return settled;
  }

  #overviewOf(addon: Addon, current: CurrentPlan | undefined, trouble: Problem | undefined): Overview | undefined {
    if (!current || current.generation !== addon.metadata.generation) return undefined;
    return overviewOf(addon, { ...current, trouble }, (cluster) => this.ctx.installOn(cluster));
  }

  /** Says ahead of time, and again once it is deleted, why the add-on would not go by itself. */
  async #explainDeletion(addon: Addon): Promise<Addon> {
    const { ctx } = this;
    if (!ctx.synced) return addon;
    const why = whyDeletionWaits(addon, ctx.installs.size, ctx.guard);
    if (why && isDeleting(addon) && isPaused(addon)) await ctx.warn('DeletionWaiting', why);
    const annotations = mapChanges(addon.metadata.annotations, { [DELETION_WAITS]: why ?? null });
    return annotations ? ctx.patchAddon(addon, { annotations }) : addon;
  }

  #unreadable(): Cache<Stored> | undefined {
    const { installs, works, hub } = this.ctx;
    const caches = [
      installs,
      works.cache,
      ...hub.watch('clusters', 'placements', 'decisions', 'templates', 'deploymentConfigs'),
    ];
    return caches.find((cache) => cache.problem) as Cache<Stored> | undefined;
  }

  #problemOf(addon: Addon, unreadable: Cache<Stored> | undefined): Problem | undefined {
    if (unreadable)
      return { reason: 'HubUnreadable', message: `Cannot read ${unreadable.kind.plural}: ${unreadable.problem ?? ''}` };
    const excess = whyNotPlanned(addon);
    if (excess) return { reason: 'Invalid', message: excess };
    const [failure] = [...this.failures].sort();
    return failure && { reason: 'Failing', message: failure.join(': ') };
  }

  async #warnOfRollouts(overview: Overview): Promise<void> {
    for (const rollout of overview.plan.rollouts) {
      const problem = problemOf(rollout, overview);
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
