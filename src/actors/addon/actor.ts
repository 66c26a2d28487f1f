import { whyTooLarge } from '../../domain/addon/limits.js';
import { clustersOf } from '../../domain/addon/selection.js';
import { dependenciesOf, isManaged, isPaused, placementsOf } from '../../domain/addon/spec.js';
import type { Problem } from '../../domain/addon/status.js';
import type { Decisions } from '../../domain/placement/decisions.js';
import { finalizersFor, whyDeletionWaits } from '../../domain/removal/finalizer.js';
import type { Cache, Change } from '../../kube/cache.js';
import { isSame } from '../../resources/compare.js';
import { metadataOf } from '../../resources/kind.js';
import {
  DELETION_WAITS,
  HELD_REMOVAL,
  RECENT_REMOVALS,
  ROLLOUT_HISTORY,
  ROLLOUT_STATE,
} from '../../resources/marks.js';
import { isDeleting, keyOf, mapChanges, type Stored } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { isRoutine, messageOf, TryAgain } from '../../system/errors.js';
import { compareVersions } from '../../system/versions.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import { AddonContext, type AddonOptions } from './context.js';
import type { Reading } from './gauges.js';
import { Installs } from './installs.js';
import type { AddonMessage } from './messages.js';
import { Removals } from './removals.js';
import { REVISION_TRUST_MS, Rollouts } from './rollouts.js';

const INSTALL_CONCURRENCY = 32;
/** The add-on's status changes with every install, so it is written at most this often. */
const REPORT_EVERY_MS = { usual: 500, backlog: 1500 };
/** A watch that is back within this long is not worth a condition and an Event. */
const BLIP_MS = 2000;
/** A whole plan, or a review of removals, looks at every install, so the rest that follows it grows with them. */
const REST_MS_PER_INSTALL = 0.05;
/** While clusters queue for their turn anyway, their changes are planned in batches this far apart. */
const BACKLOG_REST_MS = 100;

/** Work on the add-on itself. One at a time, so that its writes never conflict. */
type Task = 'plan' | 'removals' | 'report';

/** What users decide about an add-on or a Placement, as opposed to what Troupe records on it. */
function intentOf(object: Stored | undefined): unknown {
  const { uid, generation, deletionTimestamp, finalizers, annotations } = object?.metadata ?? {};
  const recorded = [ROLLOUT_STATE, ROLLOUT_HISTORY, HELD_REMOVAL, RECENT_REMOVALS, DELETION_WAITS];
  const decided = Object.entries(annotations ?? {}).filter(([key]) => !recorded.includes(key));
  return [uid, generation, deletionTimestamp, finalizers, Object.fromEntries(decided)];
}

/** What the planner reads of that record. An add-on's own manager writes its hashes into the status. */
function recordOf(addon: Addon | undefined): unknown {
  const { defaultConfigReferences, defaultconfigReferences, installProgressions } = addon?.status ?? {};
  const references = installProgressions?.map((each) => [keyOf(each), each.configReferences]);
  return [addon?.metadata.annotations, defaultConfigReferences, defaultconfigReferences, references];
}

/** Keeps one add-on's installs true to its Placements, and rolls its configs out to them. */
export class AddonActor implements Behaviour<AddonMessage> {
  readonly #ctx: AddonContext;
  readonly #removals: Removals;
  readonly #rollouts: Rollouts;
  readonly #installs: Installs;
  readonly #tasks: WorkQueue<Task>;
  readonly #clusters: WorkQueue;
  readonly #restUntil = new Map<Task, number>();
  /** The last error of each chore and cluster that is failing. */
  readonly #errors = new Map<string, string>();
  /** The clusters that have changed since the last plan. */
  readonly #changed = new Set<string>();
  /** Until then, a plan need only look at those. */
  #wholePlanDueAt = -Infinity;
  #installsHaveChanged = false;
  /** The few clusters that were selected last. They pass a rollout to the many. */
  #newcomers: ReadonlySet<string> = new Set();
  #caughtUp = false;

  constructor(
    private readonly context: ActorContext,
    options: AddonOptions,
  ) {
    this.#tasks = context.queue({ name: 'manage add-on', run: (task) => this.#noting(task, () => this.#do(task)) });
    this.#clusters = context.queue({
      name: 'reconcile install',
      concurrency: INSTALL_CONCURRENCY,
      run: async (cluster) =>
        this.#caughtUp ? this.#noting(`cluster ${cluster}`, () => this.#installs.reconcile(cluster)) : settled,
    });
    const enqueue = (cluster: string): void => this.#enqueue(cluster);
    const onWatchState = (cause: string | undefined): void => {
      if (cause) context.log.warn({ cause }, 'cannot watch the hub');
      this.#revisitAll();
    };
    const ctx = new AddonContext(context, options, onWatchState, enqueue);
    this.#ctx = ctx;
    this.#removals = new Removals(ctx, enqueue);
    this.#rollouts = new Rollouts(ctx, { onTurn: enqueue, replan: () => this.#replan() });
    this.#installs = new Installs({
      ctx,
      removals: this.#removals,
      assignmentOf: (cluster) => this.#rollouts.assignmentOf(cluster),
      enqueue,
      reviewRemovals: () => this.#tasks.add('removals'),
    });
    this.#subscribe();
  }

  get reading(): Reading | undefined {
    const { addon } = this.#ctx;
    return addon && isManaged(addon) ? this.#rollouts.reading() : undefined;
  }

  receive(message: AddonMessage): void {
    if (message.is === 'decisions') this.#takeDecisions(message);
    else {
      this.#ctx.reports.set(message.cluster, message);
      this.#enqueue(message.cluster);
    }
  }

  #takeDecisions(decisions: Decisions): void {
    const before = this.#ctx.decisions.get(decisions.placement);
    this.#ctx.decisions.set(decisions.placement, decisions);
    if (before?.uid !== decisions.uid) {
      this.#revisitAll();
      return;
    }
    const [was, is] = [clustersOf(before), clustersOf(decisions)];
    const gained = [...is].filter((cluster) => !was.has(cluster));
    if (gained.length > 0) this.#newcomers = new Set(gained.length <= INSTALL_CONCURRENCY ? gained : []);
    for (const cluster of gained) this.#touch(cluster);
    const hasOnlyGrown = gained.length > 0 && was.size + gained.length === is.size;
    if (hasOnlyGrown && before.complete && decisions.complete && this.#removals.isIdle) return;
    this.#removals.noteFleetSize();
    for (const cluster of was) if (!is.has(cluster)) this.#enqueue(cluster);
    if (decisions.complete && !before.complete) {
      for (const cluster of this.#ctx.installsByCluster().keys()) if (!is.has(cluster)) this.#enqueue(cluster);
    }
    this.#replan();
    this.#tasks.add('removals');
  }

  #subscribe(): void {
    const { hub, installs, works } = this.#ctx;
    const { signal } = this.context;
    const replan = (): void => this.#replan();
    installs.subscribe(({ object }) => {
      this.#installsHaveChanged = true;
      this.#touch(object.metadata.namespace ?? '');
    }, signal);
    works.subscribe(({ object }) => this.#enqueue(object.metadata.namespace ?? ''), signal);
    hub.clusters.subscribe(({ key }) => this.#touchIfConcerned(key), signal);
    hub.namespaces.subscribe(({ key }) => this.#touchIfConcerned(key), signal);
    hub.onProblem(() => this.#tasks.add('report'), signal);
    hub.templates.subscribe(replan, signal);
    hub.deploymentConfigs.subscribe(replan, signal);
    hub.addons.subscribe((change) => this.#onAddon(change), signal);
    hub.placements.subscribe(({ key, before, after }) => {
      const { addon } = this.#ctx;
      if (!addon || !placementsOf(addon).map(keyOf).includes(key)) return;
      if (before?.metadata.uid !== after?.metadata.uid || after?.metadata.deletionTimestamp) this.#revisitAll();
      else if (!isSame(intentOf(before), intentOf(after))) replan();
    }, signal);
  }

  #onAddon({ key, before, after }: Change<Addon>): void {
    const { addon, name } = this.#ctx;
    if (isSame(intentOf(before), intentOf(after))) {
      if (key !== name) return;
      if (isSame(recordOf(before), recordOf(after))) this.#tasks.add('report');
      else this.#replan();
    } else if (key === name) {
      this.#rollouts.suspend();
      this.#revisitAll();
    } else if (addon && dependenciesOf(addon).length > 0) this.#replan();
  }

  #replan(): void {
    this.#wholePlanDueAt = -Infinity;
    this.#tasks.add('plan');
  }

  #touchIfConcerned(cluster: string): void {
    const { addon } = this.#ctx;
    if (addon && (this.#ctx.installOn(cluster) || this.#ctx.selectionOf(addon).selects(cluster))) {
      this.#touch(cluster);
    }
  }

  #enqueue(cluster: string): void {
    this.#clusters.add(cluster, { urgent: this.#newcomers.has(cluster) });
  }

  #touch(cluster: string): void {
    this.#enqueue(cluster);
    this.#changed.add(cluster);
    this.#tasks.add('plan');
    if (this.#removals.isWatching(cluster)) this.#tasks.add('removals');
  }

  #revisitAll(): void {
    const { addon } = this.#ctx;
    this.#removals.noteFleetSize();
    this.#replan();
    this.#tasks.add('removals');
    for (const { name } of addon ? this.#ctx.observations(addon) : []) this.#enqueue(name);
  }

  /** Keeps failures where the add-on's status and Events will show them. */
  async #noting(subject: string, work: () => Promise<Outcome>): Promise<Outcome> {
    try {
      const outcome = await work();
      if (outcome.is !== 'suspended' && this.#errors.delete(subject)) this.#tasks.add('report');
      return outcome;
    } catch (error) {
      if (!isRoutine(error) && subject !== 'report') {
        this.#errors.set(subject, messageOf(error));
        this.#tasks.add('report');
      }
      throw error;
    }
  }

  async #do(task: Task): Promise<Outcome> {
    const { clock } = this.context;
    const restMs = (this.#restUntil.get(task) ?? 0) - clock.now();
    if (restMs > 0) return revisit(restMs);
    if (!this.#caughtUp) await this.#catchUp();
    const { addon, synced } = this.#ctx;
    if (!addon) return settled;
    if (task === 'report') return this.#report(addon);
    if (!synced || this.#whyTooLarge) {
      this.#tasks.add('report');
      return settled;
    }
    if (task === 'plan') return this.#plan(addon);
    const outcome = await this.#removals.review(addon);
    this.#rest('removals');
    return outcome;
  }

  /** An add-on that is being deleted is not planned, so its size is no obstacle. */
  get #whyTooLarge(): string | undefined {
    const { addon } = this.#ctx;
    return addon && !isDeleting(addon) ? whyTooLarge(addon) : undefined;
  }

  get #hasBacklog(): boolean {
    return this.#clusters.waiting > INSTALL_CONCURRENCY;
  }

  #rest(task: Task, ms = this.#ctx.installs.size * REST_MS_PER_INSTALL): void {
    this.#restUntil.set(task, this.context.clock.now() + ms);
  }

  /** The last owner may have acted on a newer add-on than this replica has seen. */
  async #catchUp(): Promise<void> {
    const { api, hub, name } = this.#ctx;
    const live = await api.get(metadataOf(hub.addonApi.addons), { name });
    const cached = this.#ctx.addon?.metadata.resourceVersion ?? '';
    if (!live || compareVersions(cached, live.metadata.resourceVersion) < 0) {
      throw new TryAgain('the cache of add-ons is behind');
    }
    this.#caughtUp = true;
    this.#revisitAll();
  }

  async #plan(addon: Addon): Promise<Outcome> {
    const finalizers = finalizersFor(addon, () => this.#ctx.observations(addon));
    // The change brings about another pass.
    if (finalizers) await this.#ctx.amend(addon, { finalizers });
    if (finalizers || !isManaged(addon)) return settled;
    const { clock } = this.context;
    const [changed, installsHaveChanged] = [[...this.#changed], this.#installsHaveChanged];
    this.#changed.clear();
    this.#installsHaveChanged = false;
    const amendment = clock.now() < this.#wholePlanDueAt ? this.#rollouts.amend(addon, changed) : undefined;
    const recheckAt = amendment?.plan.recheckAt ?? (await this.#planWhole(addon));
    if (amendment && this.#hasBacklog) this.#rest('plan', BACKLOG_REST_MS);
    if (!amendment || amendment.hasMoved || installsHaveChanged) this.#tasks.add('report');
    return revisit(Math.max(0, Math.min(recheckAt - Date.now(), this.#wholePlanDueAt - clock.now())) + 10);
  }

  async #planWhole(addon: Addon): Promise<number> {
    this.#wholePlanDueAt = this.context.clock.now() + REVISION_TRUST_MS + 1000;
    try {
      const recheckAt = await this.#rollouts.plan(addon);
      this.#rest('plan');
      return recheckAt;
    } catch (error) {
      this.#wholePlanDueAt = -Infinity;
      throw error;
    }
  }

  async #report(addon: Addon): Promise<Outcome> {
    const { hub, warnings } = this.#ctx;
    if (!isManaged(addon)) return settled;
    const unreadable = this.#unreadable();
    const patienceMs = unreadable ? BLIP_MS - unreadable.failingForMs : 0;
    if (patienceMs > 0) return revisit(patienceMs);
    const trouble = this.#trouble(unreadable);
    if (trouble) await warnings.give({ kind: hub.addonApi.addons, object: addon, ...trouble });
    await this.#rollouts.report(await this.#explainDeletion(addon), trouble);
    this.#rest('report', REPORT_EVERY_MS[this.#hasBacklog ? 'backlog' : 'usual']);
    return settled;
  }

  /** Says ahead of time, and again once it is deleted, why the add-on would not go by itself. */
  async #explainDeletion(addon: Addon): Promise<Addon> {
    const ctx = this.#ctx;
    if (!ctx.synced) return addon;
    const why = whyDeletionWaits(addon, ctx.installs.size, ctx.options.guard);
    if (why && isDeleting(addon) && isPaused(addon)) await ctx.warn('DeletionWaiting', why);
    const annotations = mapChanges(addon.metadata.annotations, { [DELETION_WAITS]: why ?? null });
    return annotations ? ctx.amend(addon, { annotations }) : addon;
  }

  #unreadable(): Cache<Stored> | undefined {
    const { installs, works, hub } = this.#ctx;
    const caches = [
      installs,
      works,
      ...hub.watch('clusters', 'placements', 'decisions', 'templates', 'deploymentConfigs'),
    ];
    return caches.find((cache) => cache.problem) as Cache<Stored> | undefined;
  }

  #trouble(unreadable: Cache<Stored> | undefined): Problem | undefined {
    if (unreadable) {
      return { reason: 'HubUnreadable', message: `Cannot read ${unreadable.kind.plural}: ${unreadable.problem ?? ''}` };
    }
    const excess = this.#whyTooLarge;
    if (excess) return { reason: 'Invalid', message: excess };
    const [failure] = [...this.#errors].sort();
    return failure && { reason: 'Failing', message: failure.join(': ') };
  }
}
