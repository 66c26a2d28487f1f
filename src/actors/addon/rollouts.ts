import type { Selection } from '../../domain/addon/selection.js';
import { dependenciesOf, placementsOf } from '../../domain/addon/spec.js';
import {
  addonStatusOf,
  type Overview,
  overviewOf,
  type Problem,
  problemOf,
  unplannedStatusOf,
} from '../../domain/addon/status.js';
import { isDependable } from '../../domain/install/progress.js';
import { isSameAssignment } from '../../domain/rollout/assignments.js';
import { hashesIn, HISTORY } from '../../domain/rollout/history.js';
import { amend, type Amendment } from '../../domain/rollout/incremental.js';
import { scheduledGroupsOf } from '../../domain/rollout/mandatory-groups.js';
import { type Assignment, type Plan, type PlanInput, planRollouts, recordsOf } from '../../domain/rollout/plan.js';
import type { Cache } from '../../kube/cache.js';
import { settleStatus } from '../../kube/status.js';
import { isSame } from '../../resources/compare.js';
import { isDeleting, keyOf } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { fingerprintOf, pinnedIn } from '../../resources/ocm/references.js';
import { TryAgain } from '../../system/errors.js';
import { childOf } from '../../system/signals.js';
import { Catalogue, type Found } from './catalogue.js';
import { type AddonContext, watchInstalls } from './context.js';
import { type Reading, readingOf } from './gauges.js';

/** A saved revision is looked for again after this long, in case someone has deleted it. */
export const REVISION_TRUST_MS = 5 * 60_000;

interface Current {
  readonly plan: Plan;
  readonly selection: Selection;
  readonly generation: number | undefined;
}

/** Gathers the planner's input, stores what a plan needs before it is followed, and reports on the add-on. */
export class Rollouts {
  /** What was last reported. It is worked out only if metrics ask, and then only once. */
  reading: () => Reading | undefined = () => undefined;
  #current: Current | undefined;
  /** The turns last given. They outlast `suspend`, because a write that one of them began may still be under way. */
  #lastTurns: ReadonlyMap<string, Assignment> = new Map();
  /** The halt that each Placement's last Event was about. */
  readonly #warnedOf = new Map<string, string>();
  #suspensions = 0;
  readonly #savedAt = new Map<string, number>();
  readonly #dependencies = new Map<string, { readonly installs: Cache<Install>; readonly ending: AbortController }>();
  readonly #catalogue: Catalogue;

  constructor(
    private readonly ctx: AddonContext,
    private readonly listeners: { readonly onTurn: (cluster: string) => void; readonly replan: () => void },
  ) {
    this.#catalogue = new Catalogue(ctx, listeners.replan);
    // Only its status says that an edit to a Placement has left a mandatory group empty: no new decisions need follow.
    ctx.hub.placements.subscribe(({ key, before, after }) => {
      const isNamed = ctx.addon !== undefined && placementsOf(ctx.addon).map(keyOf).includes(key);
      if (isNamed && !isSame(scheduledGroupsOf(before), scheduledGroupsOf(after))) listeners.replan();
    }, ctx.context.signal);
  }

  assignmentOf(cluster: string): Assignment | undefined {
    return this.#current?.plan.assignments.get(cluster);
  }

  /** Takes back every turn, so that nothing starts on the strength of a spec that has changed since. */
  suspend(): void {
    this.#suspensions++;
    this.#current = undefined;
  }

  /** Resolves with when to plan again if nothing happens. */
  async plan(addon: Addon): Promise<number> {
    const suspensions = this.#suspensions;
    const isSurveyed = !isDeleting(addon) && (await this.#catalogue.survey(addon));
    const selection = this.ctx.selectionOf(addon);
    this.#followDependencies(addon);
    const isUninformed =
      selection.keysWhere(({ is }) => is === 'unheard').length > 0 ||
      [...this.#dependencies.values()].some(({ installs }) => !installs.synced);
    if (!isSurveyed || isUninformed) {
      this.suspend();
      return Infinity;
    }
    const used = new Map<string, Found>();
    const plan = planRollouts(this.#inputOf(addon, selection, this.ctx.installsByCluster(), used));
    await this.#save(used, plan);
    const annotations = recordsOf(addon, plan);
    if (annotations) await this.ctx.amend(addon, { annotations });
    if (suspensions !== this.#suspensions) throw new TryAgain('the add-on changed while it was being planned');
    const announced = this.#current?.plan.assignments;
    this.#current = { plan, selection, generation: addon.metadata.generation };
    this.#lastTurns = plan.assignments;
    for (const [cluster, assignment] of plan.assignments) {
      if (!isSameAssignment(announced?.get(cluster), assignment)) this.listeners.onTurn(cluster);
    }
    return plan.recheckAt;
  }

  /** Brings the plan up to date with these clusters alone. Nothing comes back if it takes a whole plan. */
  amend(addon: Addon, clusters: readonly string[]): Amendment | undefined {
    const current = this.#current;
    if (!current || current.generation !== addon.metadata.generation || Date.now() >= current.plan.recheckAt) {
      return undefined;
    }
    const selection = this.ctx.selectionOf(addon);
    const installs = new Map<string, Install>();
    for (const cluster of clusters) {
      const install = this.ctx.installOn(cluster);
      if (install) installs.set(cluster, install);
    }
    const used = new Map<string, Found>();
    const part = planRollouts({ ...this.#inputOf(addon, selection, installs, used), only: clusters });
    // No turn may name a config that is not stored.
    if (![...used.keys()].every((hash) => this.#savedAt.has(hash))) return undefined;
    const amendment = amend(current.plan, part, clusters);
    if (amendment) this.#current = { ...current, plan: amendment.plan, selection };
    for (const cluster of amendment?.reassigned ?? []) this.listeners.onTurn(cluster);
    return amendment;
  }

  async report(addon: Addon, trouble: Problem | undefined): Promise<void> {
    const { api, hub } = this.ctx;
    const overview = this.#overviewOf(addon, trouble);
    let reading: Reading | undefined;
    this.reading = () => (reading ??= readingOf(addon, overview, trouble));
    const status = overview
      ? addonStatusOf(addon, overview, hub.addonApi, new Date())
      : unplannedStatusOf(addon, trouble, hub.addonApi, new Date());
    hub.addons.learn(await settleStatus(api, hub.addonApi.addons, addon, status));
    if (overview) await this.#warn(addon, overview);
  }

  /** `used` gets the configs that the planner asks about. */
  #inputOf(addon: Addon, selection: Selection, installs: PlanInput['installs'], used: Map<string, Found>): PlanInput {
    const { hub } = this.ctx;
    return {
      addon,
      selection,
      previous: this.#lastTurns,
      installs,
      now: Date.now(),
      clusterNamed: (name) => hub.clusters.get(name),
      hasNamespace: (name) => hub.namespaces.get(name) !== undefined,
      addonNamed: (name) => hub.addons.get(name),
      placementNamed: (key) => hub.placements.get(key),
      isReady: (name, namespace) => isDependable(this.#dependencies.get(name)?.installs.get({ namespace, name })),
      ...this.#catalogue.lookups(used),
    };
  }

  #overviewOf(addon: Addon, trouble: Problem | undefined): Overview | undefined {
    if (!this.#current || this.#current.generation !== addon.metadata.generation) return undefined;
    const { ctx } = this;
    return overviewOf(
      addon,
      { ...this.#current, trouble },
      (cluster) => ctx.installOn(cluster),
      (cluster) => ctx.availability.get(cluster),
    );
  }

  async #warn(addon: Addon, overview: Overview): Promise<void> {
    const { hub, warnings } = this.ctx;
    for (const rollout of overview.plan.rollouts) {
      const trouble = problemOf(rollout, overview);
      // A halt's message changes with every cluster that fails, and one Event is enough for all of them.
      const halt =
        trouble && trouble.reason === rollout.step.halt?.reason
          ? `${trouble.reason} ${fingerprintOf(rollout.configs)}`
          : '';
      const isRepeated = halt !== '' && this.#warnedOf.get(rollout.placement) === halt;
      if (halt) this.#warnedOf.set(rollout.placement, halt);
      else this.#warnedOf.delete(rollout.placement);
      if (trouble && !isRepeated) await warnings.give({ kind: hub.addonApi.addons, object: addon, ...trouble });
    }
  }

  async #save(used: ReadonlyMap<string, Found>, plan: Plan): Promise<void> {
    const { api, revisions, name, context } = this.ctx;
    for (const hash of this.#savedAt.keys()) if (!used.has(hash)) this.#savedAt.delete(hash);
    const unsaved = [...used].filter(
      ([hash]) => context.clock.now() - (this.#savedAt.get(hash) ?? -Infinity) > REVISION_TRUST_MS,
    );
    let hasGrown = false;
    for (const [, { content, isCurrent }] of unsaved) {
      if (!(await isCurrent())) throw new TryAgain('a config has changed');
      if (await revisions.save(api, name, content)) hasGrown = true;
    }
    // Pruning only as the history grows keeps a restart or a hand-over from writing anything.
    if (hasGrown) {
      const inUse = (): Set<string> => new Set([...used.keys(), ...this.#hashesInUse(plan)]);
      // What an undo may return to counts towards the unused revisions that are kept.
      const recorded = new Set(hashesIn(plan.history));
      for (const hash of inUse()) recorded.delete(hash);
      const kept = (): Set<string> => new Set([...inUse(), ...hashesIn(plan.history)]);
      await revisions.prune(api, name, kept, Math.max(0, HISTORY - recorded.size));
    }
    for (const [hash] of unsaved) this.#savedAt.set(hash, context.clock.now());
  }

  /** What installs name or last ran, what they may be about to name, and what a rollback would return to. */
  #hashesInUse({ records }: Plan): string[] {
    const references = this.ctx.installs.values().flatMap(({ status }) => status?.configReferences ?? []);
    const pinned = [
      ...pinnedIn(references),
      ...[...this.#lastTurns.values()].flatMap(({ wanted }) => wanted),
      ...[...records.values()].flatMap(({ good }) => good),
    ];
    return [...pinned.map(({ hash }) => hash), ...references.flatMap((each) => each.lastAppliedConfig?.specHash ?? [])];
  }

  #followDependencies(addon: Addon): void {
    const { api, hub, context } = this.ctx;
    const wanted = dependenciesOf(addon).filter((name) => hub.addons.get(name));
    for (const [name, { ending }] of this.#dependencies) {
      if (wanted.includes(name)) continue;
      ending.abort();
      this.#dependencies.delete(name);
    }
    for (const name of wanted.filter((each) => !this.#dependencies.has(each))) {
      const ending = childOf(context.signal);
      const installs = watchInstalls(api.within({ signal: ending.signal }), hub, name, this.listeners.replan);
      installs.subscribe(({ before, after }) => {
        if (isDependable(before) !== isDependable(after)) this.listeners.replan();
      }, ending.signal);
      this.#dependencies.set(name, { installs, ending });
    }
  }
}
