import { conditionOf, isTrue } from '../../resources/conditions.js';
import { contentOf } from '../../resources/hash.js';
import { ROLLOUT_STATE } from '../../resources/marks.js';
import { isDeleting, mapChanges, type Stored } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { isDeploymentConfig, isTemplate, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { TryAgain } from '../../system/errors.js';
import { childOf } from '../../system/signals.js';
import type { Cache } from '../shared/cache.js';
import { isSame, settleStatus } from '../shared/status.js';
import { addonStatusOf, type Overview, type Trouble, troubleOf } from './addon-status.js';
import { specHashOf } from './configs.js';
import { type Plan, planRollouts, type Turn } from './plan.js';
import { AVAILABLE, isDependable, PROGRESSING } from './progress.js';
import { rolloutStateOf } from './rollout-state.js';
import { type Scene, watchInstalls } from './scene.js';
import type { Selection } from './selection.js';
import { dependenciesOf, usesTemplates } from './spec.js';

/** A saved revision is looked for again after this long, in case someone has deleted it. */
export const REVISION_TRUST_MS = 5 * 60_000;

/** Gathers the planner's input, stores what a plan needs before it is followed, and reports on the add-on. */
export class Rollouts {
  #current: { readonly plan: Plan; readonly selection: Selection; readonly generation: number | undefined } | undefined;
  readonly #savedAt = new Map<string, number>();
  readonly #dependencies = new Map<string, { readonly installs: Cache<Install>; readonly ending: AbortController }>();

  constructor(
    private readonly scene: Scene,
    private readonly listeners: { readonly onTurn: (cluster: string) => void; readonly replan: () => void },
  ) {}

  turnOf(cluster: string): Turn | undefined {
    return this.#current?.plan.turns.get(cluster);
  }

  /** Takes back every turn, so that nothing starts on the strength of a spec that has changed since. */
  suspend(): void {
    this.#current = undefined;
  }

  /** Resolves with when to plan again if nothing happens. */
  async plan(addon: Addon): Promise<number> {
    const { hub } = this.scene;
    const selection = this.scene.selectionOf(addon);
    this.#followDependencies(addon);
    const isUninformed =
      selection.keysWhere(({ is }) => is === 'unheard').length > 0 ||
      [...this.#dependencies.values()].some(({ installs }) => !installs.synced);
    if (isDeleting(addon) || isUninformed) {
      this.suspend();
      return Infinity;
    }
    const previous = this.#current?.plan.turns ?? new Map<string, Turn>();
    const used = new Map<string, { cache: Cache<Stored>; config: Stored }>();
    const plan = planRollouts({
      addon,
      selection,
      previous,
      installs: this.scene.installsByCluster(),
      now: Date.now(),
      clusterNamed: (name) => hub.clusters.get(name),
      addonNamed: (name) => hub.addons.get(name),
      placementNamed: (key) => hub.placements.get(key),
      isReady: (name, namespace) => isDependable(this.#dependencies.get(name)?.installs.get({ namespace, name })),
      hashOf: (reference) => {
        const found = this.#find(reference);
        if (found) used.set(specHashOf(found.config), found);
        return found ? specHashOf(found.config) : '';
      },
    });

    await this.#save(used, plan);
    const annotations = mapChanges(addon.metadata.annotations, { [ROLLOUT_STATE]: rolloutStateOf(plan.memories) });
    if (annotations) await this.scene.amend(addon, { annotations });
    this.#current = { plan, selection, generation: addon.metadata.generation };
    for (const [cluster, turn] of plan.turns) {
      const before = previous.get(cluster);
      if (before?.fingerprint !== turn.fingerprint || before.wait !== turn.wait || !isSame(before.own, turn.own))
        this.listeners.onTurn(cluster);
    }
    return plan.recheckAt;
  }

  async report(addon: Addon, trouble: Trouble | undefined): Promise<void> {
    if (!this.#current || this.#current.generation !== addon.metadata.generation) return;
    const { api, hub, warnings } = this.scene;
    const { plan, selection } = this.#current;
    const isUnavailable = (install: Install | undefined): boolean =>
      (usesTemplates(addon) || Boolean(conditionOf(install, AVAILABLE))) && !isTrue(install, AVAILABLE);
    const overview: Overview = {
      plan,
      selection,
      trouble,
      unavailable: [...plan.turns.keys()].filter((cluster) => isUnavailable(this.scene.installOn(cluster))).sort(),
      failureOn: (cluster) => conditionOf(this.scene.installOn(cluster), PROGRESSING)?.message,
    };
    hub.addons.learn(
      await settleStatus(api, hub.dialect.addons, addon, addonStatusOf(addon, overview, hub.dialect, new Date())),
    );
    for (const rollout of plan.rollouts) {
      const found = troubleOf(rollout, overview);
      if (found) await warnings.give({ kind: hub.dialect.addons, object: addon, ...found });
    }
  }

  #find(reference: Pinned): { cache: Cache<Stored>; config: Stored } | undefined {
    const { templates, deploymentConfigs } = this.scene.hub;
    const cache = (
      isTemplate(reference) ? templates : isDeploymentConfig(reference) ? deploymentConfigs : undefined
    ) as Cache<Stored> | undefined;
    const config = cache?.get(cache.kind.namespaced ? reference : reference.name);
    return cache && config && { cache, config };
  }

  async #save(used: ReadonlyMap<string, { cache: Cache<Stored>; config: Stored }>, plan: Plan): Promise<void> {
    const { api, revisions, name, context } = this.scene;
    for (const hash of this.#savedAt.keys()) if (!used.has(hash)) this.#savedAt.delete(hash);
    const unsaved = [...used].filter(
      ([hash]) => context.clock.now() - (this.#savedAt.get(hash) ?? -Infinity) > REVISION_TRUST_MS,
    );
    for (const [hash, { cache, config }] of unsaved) {
      // A replica whose cache is behind would otherwise roll a cluster back to what it last saw.
      const live = await api.get(cache.kind, config.metadata);
      if (!live || specHashOf(live) !== hash) throw new TryAgain('a config has changed');
      await revisions.save(api, name, contentOf(config));
    }
    if (unsaved.length === 0) return;
    await revisions.prune(api, name, () => {
      const references = this.scene.installs.values().flatMap(({ status }) => status?.configReferences ?? []);
      const turns = [...(this.#current?.plan.turns.values() ?? [])].flatMap(({ wanted }) => wanted);
      const pinned = [...pinnedIn(references), ...turns, ...[...plan.memories.values()].flatMap(({ good }) => good)];
      return new Set([
        ...used.keys(),
        ...pinned.map(({ hash }) => hash),
        ...references.map(({ lastAppliedConfig }) => lastAppliedConfig?.specHash ?? ''),
      ]);
    });
    for (const [hash] of unsaved) this.#savedAt.set(hash, context.clock.now());
  }

  #followDependencies(addon: Addon): void {
    const { api, hub, context } = this.scene;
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
