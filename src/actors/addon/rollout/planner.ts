import type { Selection } from '../../../domain/addon/selection.js';
import { dependenciesOf } from '../../../domain/addon/spec.js';
import { describeCommits } from '../../../domain/commit.js';
import { isDependable } from '../../../domain/install/progress.js';
import { type Assignment, isSameAssignment } from '../../../domain/rollout/assignments.js';
import { hashesIn, HISTORY, type History, historyOf } from '../../../domain/rollout/history.js';
import { type PlanUpdate, updatePlan } from '../../../domain/rollout/incremental.js';
import { formerValuesIn, type Plan, type PlanInput, planRollouts, recordsOf } from '../../../domain/rollout/plan.js';
import { fallbacksIn } from '../../../domain/rollout/record.js';
import { enteredIn } from '../../../domain/rollout/stage-record.js';
import type { Cache } from '../../../kube/cache.js';
import { isDeleting, type Stored } from '../../../resources/meta.js';
import type { Addon, Install } from '../../../resources/ocm/addon.js';
import { pinnedIn } from '../../../resources/ocm/references.js';
import { ConfigResolver } from '../../../sources/config-resolver.js';
import type { Resolved } from '../../../sources/source.js';
import { TryAgain } from '../../../system/errors.js';
import { childOf, keepRunning } from '../../../system/signals.js';
import { mark } from '../../../system/tracing.js';
import { type AddonContext, watchInstalls } from '../context.js';

/** A saved revision is looked for again after this long, in case someone has deleted it. */
export const REVISION_TRUST_MS = 5 * 60_000;

export interface CurrentPlan {
  readonly plan: Plan;
  readonly selection: Selection;
  readonly generation: number | undefined;
}

function traceCommits(before: History, history: History): void {
  const { revision, commits } = history.at(-1) ?? {};
  if (!commits || revision === before.at(-1)?.revision) return;
  mark('begin revision', `${revision ?? 0} at ${describeCommits(commits)}`);
}

/** Gathers the input of the rollout rules, and stores what a plan needs before it is followed. */
export class Planner {
  #current: CurrentPlan | undefined;
  /** They outlast `discardPlan`, because a write that one of them began may still be under way. */
  #lastAssignments: ReadonlyMap<string, Assignment> = new Map();
  #discards = 0;
  readonly #savedAt = new Map<string, number>();
  readonly #dependencies = new Map<string, { readonly installs: Cache<Install>; readonly lifetime: AbortController }>();
  readonly #configs: ConfigResolver;

  constructor(
    private readonly ctx: AddonContext,
    private readonly onAssigned: (cluster: string) => void,
  ) {
    const { actor: context, api, hub, options } = ctx;
    const onChange = (): void => context.notify({ is: 'config changed' });
    const { revisions, sources } = options.artifacts;
    this.#configs = new ConfigResolver(sources, {
      context,
      api,
      revisions,
      store: hub,
      addonApi: hub.addonApi,
      mayFetch: true,
      onChange,
    });
  }

  get current(): CurrentPlan | undefined {
    return this.#current;
  }

  discardPlan(): void {
    this.#discards++;
    this.#current = undefined;
  }

  /** Resolves with when to plan again if nothing happens. */
  async planAll(addon: Addon): Promise<number> {
    const discards = this.#discards;
    const clusters = (): Stored[] => this.ctx.observeAll(addon).flatMap(({ cluster }) => cluster ?? []);
    const isResolved = !isDeleting(addon) && (await this.#configs.refresh(addon, this.ctx.installs.values(), clusters));
    const selection = this.ctx.selectionOf(addon);
    this.#followDependencies(addon);
    const isUninformed =
      selection.keysWhere(({ is }) => is === 'pending').length > 0 ||
      [...this.#dependencies.values()].some(({ installs }) => !installs.synced);
    if (!isResolved || isUninformed) {
      this.discardPlan();
      return Infinity;
    }
    const used = new Map<string, Resolved>();
    const plan = planRollouts(this.#inputOf(addon, selection, this.ctx.installsByCluster(), used));
    await this.#save(used, plan);
    const annotations = recordsOf(addon, plan);
    if (annotations) {
      await this.ctx.patchAddon(addon, { annotations });
      traceCommits(historyOf(addon), plan.history);
    }
    if (discards !== this.#discards) throw new TryAgain('the add-on changed while it was being planned');
    const announced = this.#current?.plan.assignments;
    this.#current = { plan, selection, generation: addon.metadata.generation };
    this.#lastAssignments = plan.assignments;
    for (const [cluster, assignment] of plan.assignments) {
      if (!isSameAssignment(announced?.get(cluster), assignment)) this.onAssigned(cluster);
    }
    return plan.recheckAt;
  }

  /** Brings the plan up to date with these clusters alone. Nothing comes back if it takes a whole plan. */
  planSome(addon: Addon, clusters: readonly string[]): PlanUpdate | undefined {
    const current = this.#configs.dependsOnClusters ? undefined : this.#current;
    if (!current || current.generation !== addon.metadata.generation || Date.now() >= current.plan.recheckAt) {
      return undefined;
    }
    const selection = this.ctx.selectionOf(addon);
    const installs = new Map<string, Install>();
    for (const cluster of clusters) {
      const install = this.ctx.installOn(cluster);
      if (install) installs.set(cluster, install);
    }
    const used = new Map<string, Resolved>();
    const part = planRollouts({ ...this.#inputOf(addon, selection, installs, used), only: clusters });
    // No assignment may name a config that is not stored.
    if (![...used.keys()].every((hash) => this.#savedAt.has(hash))) return undefined;
    const update = updatePlan(current.plan, part, clusters);
    if (update) this.#current = { ...current, plan: update.plan, selection };
    for (const cluster of update?.reassigned ?? []) this.onAssigned(cluster);
    return update;
  }

  /** `used` gets the configs that the planner asks about. */
  #inputOf(
    addon: Addon,
    selection: Selection,
    installs: PlanInput['installs'],
    used: Map<string, Resolved>,
  ): PlanInput {
    const { hub } = this.ctx;
    return {
      addon,
      selection,
      previous: this.#lastAssignments,
      installs,
      now: Date.now(),
      clusterNamed: (name) => hub.clusters.get(name),
      hasNamespace: (name) => hub.namespaces.get(name) !== undefined,
      addonNamed: (name) => hub.addons.get(name),
      placementNamed: (key) => hub.placements.get(key),
      isReady: (name, namespace) => isDependable(this.#dependencies.get(name)?.installs.get({ namespace, name })),
      ...this.#configs.lookups((hash, resolved) => used.set(hash, resolved)),
    };
  }

  async #save(used: ReadonlyMap<string, Resolved>, plan: Plan): Promise<void> {
    const { api, name, actor: context, options } = this.ctx;
    const { revisions } = options.artifacts;
    for (const hash of this.#savedAt.keys()) if (!used.has(hash)) this.#savedAt.delete(hash);
    const unsaved = [...used].filter(
      ([hash]) => context.clock.now() - (this.#savedAt.get(hash) ?? -Infinity) > REVISION_TRUST_MS,
    );
    let hasGrown = false;
    for (const [, { content, isCurrent }] of unsaved) {
      if (isCurrent && !(await isCurrent())) throw new TryAgain('a config has changed');
      if (await revisions.save(api, name, content)) hasGrown = true;
    }
    // Pruning only as the history grows keeps a restart or a hand-over from writing anything.
    if (hasGrown) {
      const inUse = (): Set<string> => new Set([...used.keys(), ...this.#hashesInUse(plan)]);
      // What an undo may return to counts towards the unused revisions that are kept.
      const recorded = new Set(hashesIn(plan.history));
      for (const hash of inUse()) recorded.delete(hash);
      const kept = (): Set<string> => new Set(this.#configs.withParts([...inUse(), ...hashesIn(plan.history)]));
      await revisions.prune(api, name, kept, Math.max(0, HISTORY - recorded.size));
    }
    for (const [hash] of unsaved) this.#savedAt.set(hash, context.clock.now());
  }

  /** What installs name or last ran, what they may be about to name, and what a rollback would return to. */
  #hashesInUse(plan: Plan): string[] {
    const references = this.ctx.installs.values().flatMap(({ status }) => status?.configReferences ?? []);
    const pinned = [
      ...pinnedIn(references),
      ...[...this.#lastAssignments.values()].flatMap(({ wanted }) => wanted),
      ...fallbacksIn(plan.records),
      ...enteredIn(plan.stages),
    ];
    return [
      ...pinned.map(({ hash }) => hash),
      ...references.flatMap((each) => each.lastAppliedConfig?.specHash ?? []),
      ...formerValuesIn(plan, this.ctx.installsByCluster()),
    ];
  }

  #followDependencies(addon: Addon): void {
    const { api, hub, actor: context } = this.ctx;
    const onChange = (): void => context.notify({ is: 'dependency changed' });
    const wanted = dependenciesOf(addon).filter((name) => hub.addons.get(name));
    keepRunning(this.#dependencies, new Map(wanted.map((name) => [name, name])), (name) => {
      const lifetime = childOf(context.signal);
      const installs = watchInstalls(api.within({ signal: lifetime.signal }), hub, name, onChange);
      installs.subscribe(({ before, after }) => {
        if (isDependable(before) !== isDependable(after)) onChange();
      }, lifetime.signal);
      return { installs, lifetime };
    });
  }
}
