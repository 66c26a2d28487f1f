import { isForgotten, WINDOW } from '../../resources/marks.js';
import { annotationOf, isDeleting, keyOf } from '../../resources/meta.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import type { Placement } from '../../resources/ocm/placement.js';
import { fingerprintOf, isTemplate, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { InvalidField } from '../../resources/selectors.js';
import { digestOf } from '../shared/status.js';
import { override, problemWith, unhashed, withHashesFrom, withoutDuplicates } from './configs.js';
import { checkDependencies } from './dependencies.js';
import { givenTo, isHosted, isOffline, stageOf } from './progress.js';
import { type Memory, memoriesOf } from './rollout-state.js';
import { type RolloutStep, type Stage, stepRollout, type TargetGroup } from './rollout.js';
import type { Selection } from './selection.js';
import { defaultConfigsOf, dependenciesOf, followsPlacements, isPaused, placementsOf, usesTemplates } from './spec.js';
import { adopts, ALL_AT_ONCE, compileStrategy, rollsBack, type Strategy } from './strategy.js';
import { windowAt } from './window.js';

/** Stands for a Placement where an add-on has none. */
export const MANUAL = '';

export interface PlanInput {
  readonly addon: Addon;
  readonly selection: Selection;
  readonly installs: ReadonlyMap<string, Install>;
  readonly previous: ReadonlyMap<string, Turn>;
  readonly now: number;
  readonly clusterNamed: (name: string) => ManagedCluster | undefined;
  readonly addonNamed: (name: string) => Addon | undefined;
  readonly placementNamed: (key: string) => Placement | undefined;
  /** The hash of a template or deployment config as it is now. Empty if there is no such thing. */
  readonly hashOf: (config: Pinned) => string;
  readonly isReady: (dependency: string, cluster: string) => boolean;
}

/** What the rollout wants for one cluster. A cluster without a turn is left with what it has. */
export interface Turn {
  readonly wanted: readonly Pinned[];
  readonly fingerprint: string;
  /** The install's own configs, as they were when this was decided. */
  readonly own: Install['spec']['configs'];
  /** Why it may not take the wanted configs yet. */
  readonly wait: string | undefined;
}

export interface Rollout {
  readonly placement: string;
  /** What the spec asks for, even while that is rolled back. */
  readonly configs: readonly Pinned[];
  readonly selected: number;
  readonly offline: readonly string[];
  readonly step: RolloutStep;
  readonly problem: string | undefined;
  readonly rejected: string | undefined;
}

export interface Plan {
  readonly defaults: readonly Pinned[];
  readonly rollouts: readonly Rollout[];
  readonly turns: ReadonlyMap<string, Turn>;
  readonly memories: ReadonlyMap<string, Memory>;
  readonly windowIsClosed: boolean;
  readonly recheckAt: number;
}

interface Course {
  readonly configs: readonly Pinned[];
  readonly strategy: Strategy;
  readonly problem: string | undefined;
  readonly rollback: boolean;
}

type Draft = Omit<Turn, 'wait'> & { readonly obstacle: string | undefined };

function problemOf(check: () => unknown): string | undefined {
  try {
    check();
    return undefined;
  } catch (error) {
    if (error instanceof InvalidField) return error.message;
    throw error;
  }
}

/** Works out, without any I/O, which configs every cluster should have and whose turn it is. */
class Planner {
  readonly #templated: boolean;
  readonly #problem: string | undefined;
  readonly #governed = new Map<string, Set<string>>();
  readonly #memories: Map<string, Memory>;
  readonly #turns = new Map<string, Turn>();
  #window = { open: true, changesAt: Infinity };
  #rollsBack = false;

  constructor(private readonly input: PlanInput) {
    const { addon, selection, installs, now } = input;
    this.#templated = usesTemplates(addon);
    this.#memories = new Map([...memoriesOf(addon)].filter(([key]) => key === MANUAL || selection.views.has(key)));
    this.#problem = problemOf(() => {
      const window = annotationOf(addon, WINDOW);
      if (window !== undefined) this.#window = windowAt(window, now);
      this.#rollsBack = rollsBack(addon);
      adopts(addon);
      checkDependencies(addon, input.addonNamed);
    });
    for (const cluster of followsPlacements(addon) ? selection.clusters : installs.keys()) {
      const install = installs.get(cluster);
      const governor = followsPlacements(addon) ? selection.claimsOn(cluster, install).at(-1) : MANUAL;
      if (governor === undefined || (this.#templated && isHosted(install))) continue;
      this.#governed.set(governor, (this.#governed.get(governor) ?? new Set<string>()).add(cluster));
    }
  }

  plan(): Plan {
    const { addon, selection } = this.input;
    const written = pinnedIn(addon.status?.defaultConfigReferences ?? addon.status?.defaultconfigReferences);
    const defaults = this.#hashed(withoutDuplicates(unhashed(defaultConfigsOf(addon))), written, this.#templated);
    const rollouts = (followsPlacements(addon) ? [...selection.views.keys()] : [MANUAL]).map((key) =>
      this.#rollOut(key, defaults),
    );
    const recheckAt = Math.min(this.#window.changesAt, ...rollouts.map(({ step }) => step.recheckAt));
    return {
      defaults,
      rollouts,
      turns: this.#turns,
      memories: this.#memories,
      windowIsClosed: !this.#window.open,
      recheckAt,
    };
  }

  #hashed(configs: readonly Pinned[], written: readonly Pinned[], templated: boolean): Pinned[] {
    return templated
      ? configs.map((config) => ({ ...config, hash: this.input.hashOf(config) }))
      : withHashesFrom(configs, written);
  }

  #courseOf(placement: string, defaults: readonly Pinned[]): Course {
    const { addon, placementNamed } = this.input;
    const index = placementsOf(addon).findLastIndex((entry) => keyOf(entry) === placement);
    const entry = placementsOf(addon)[index];
    const written = pinnedIn(
      addon.status?.installProgressions?.find((each) => keyOf(each) === placement)?.configReferences,
    );
    const configs = this.#hashed(
      override(defaults, unhashed(entry?.configs)),
      [...written, ...(written.length > 0 ? [] : defaults)],
      this.#templated,
    );
    const field = `spec.installStrategy.placements[${index}].rolloutStrategy`;
    let strategy = ALL_AT_ONCE;
    const problem = problemOf(() => {
      strategy = compileStrategy({
        written: entry?.rolloutStrategy,
        field,
        placement: placementNamed(placement),
        rollsBack: this.#rollsBack,
      });
    });
    return { configs, strategy, problem: this.#problem ?? problem, rollback: false };
  }

  #rollOut(placement: string, defaults: readonly Pinned[]): Rollout {
    const course = this.#courseOf(placement, defaults);
    const { configs } = course;
    const memory = this.#memories.get(placement);
    const proven = memory !== undefined && fingerprintOf(memory.good) === fingerprintOf(configs);
    const attempt = digestOf([configs, this.input.addon.spec]);
    // A rejection outlasts a spec that is broken or incomplete for a while.
    const isUsable = !course.problem && configs.every(({ hash }) => hash);
    let rejected = memory?.rejected?.attempt === attempt || !isUsable ? memory?.rejected : undefined;

    let result = rejected ? undefined : this.#follow(placement, course, proven);
    if (memory && !proven && isUsable && this.#rollsBack && result?.step.halt?.reason === 'TooManyFailures') {
      rejected = { attempt, why: result.step.halt.message };
    }
    if (memory && rejected)
      result = this.#follow(
        placement,
        { ...course, configs: memory.good, strategy: ALL_AT_ONCE, rollback: true },
        true,
      );
    result ??= this.#follow(placement, course, proven);

    if (!rejected && isUsable && result.step.finished && configs.length > 0)
      this.#memories.set(placement, { good: [...configs] });
    else if (memory) this.#memories.set(placement, { good: memory.good, rejected });
    const missing = this.#templated && configs.some(({ hash }) => !hash) ? problemWith(configs) : undefined;
    return {
      placement,
      configs,
      ...result,
      problem: course.problem ?? missing ?? result.problem,
      rejected: rejected?.why,
    };
  }

  #follow(
    placement: string,
    course: Course,
    proven: boolean,
  ): Pick<Rollout, 'step' | 'selected' | 'offline' | 'problem'> {
    const { selection, installs, clusterNamed, now } = this.input;
    const view = selection.views.get(placement);
    const governed = this.#governed.get(placement) ?? new Set();
    const decided =
      placement === MANUAL
        ? [{ name: '', index: 0, clusters: [...governed] }]
        : view?.is === 'decided'
          ? view.decisions.groups
          : [];
    const shared = { wanted: course.configs, fingerprint: fingerprintOf(course.configs) };
    const drafts = new Map<string, Draft>();
    const offline: string[] = [];
    let problem: string | undefined;

    const groups = decided.map(({ name, index, clusters }): TargetGroup => {
      const targets = clusters
        .filter((cluster) => governed.has(cluster))
        .map((cluster) => {
          const [install, record] = [installs.get(cluster), clusterNamed(cluster)];
          const own = install?.spec.configs;
          const { wanted, fingerprint } = own?.length ? this.#withOwn(course.configs, install) : shared;
          const unusable = this.#templated || wanted.some(isTemplate) ? problemWith(wanted) : undefined;
          const stage =
            install && givenTo(install) === fingerprint && !unusable
              ? stageOf(install)
              : this.#toApply(cluster, course, fingerprint, unusable);
          problem ??= unusable && `on ${cluster}, ${unusable}`;
          drafts.set(cluster, {
            wanted,
            fingerprint,
            own,
            obstacle: stage.is === 'to-apply' ? stage.obstacle?.why : undefined,
          });
          const isAway = record !== undefined && isOffline(record);
          if (isAway) offline.push(cluster);
          return { cluster, stage, offline: isAway };
        });
      return { name, index, size: clusters.length, targets };
    });

    const step = stepRollout({ strategy: course.strategy, groups, proven, now });
    const queued = step.halt ? 'the rollout has halted' : 'its turn in the rollout has not come';
    for (const [cluster, { obstacle, ...turn }] of drafts) {
      this.#turns.set(cluster, {
        ...turn,
        wait: step.standings.get(cluster) === 'waiting' ? (obstacle ?? queued) : undefined,
      });
    }
    return { step, selected: groups.reduce((sum, { size }) => sum + size, 0), offline: offline.sort(), problem };
  }

  #withOwn(general: readonly Pinned[], install: Install | undefined): Pick<Turn, 'wanted' | 'fingerprint'> {
    const own = unhashed(install?.spec.configs);
    const wanted = override(
      general,
      this.#hashed(own, pinnedIn(install?.status?.configReferences), this.#templated || own.some(isTemplate)),
    );
    return { wanted, fingerprint: fingerprintOf(wanted) };
  }

  #toApply(cluster: string, course: Course, fingerprint: string, unusable: string | undefined): Stage {
    const { addon, installs, previous, clusterNamed, isReady } = this.input;
    const [install, record, before] = [installs.get(cluster), clusterNamed(cluster), previous.get(cluster)];
    const granted = before?.fingerprint === fingerprint && before.wait === undefined;
    const blocked = (why: string, passable: boolean): Stage => ({
      is: 'to-apply',
      granted,
      obstacle: { why, passable },
    });
    if (course.problem) return blocked(course.problem, false);
    if (isPaused(addon)) return blocked('the add-on is paused', false);
    if (unusable) return blocked(unusable, true);
    if (!record || isDeleting(record) || isForgotten(record) || (install && isDeleting(install)))
      return blocked('it is being removed', true);
    if (isPaused(record)) return blocked('the cluster is paused', true);
    // One that was told to start may be starting just now, so its slot stays taken.
    if (isOffline(record) && !granted) return blocked('the cluster is offline', true);
    if (course.rollback && install?.status?.configReferences?.length) return { is: 'to-apply', granted };
    if (!this.#window.open && install?.status?.configReferences?.length)
      return blocked('the maintenance window is closed', false);
    const awaited = dependenciesOf(addon).find((dependency) => !isReady(dependency, cluster));
    return awaited === undefined
      ? { is: 'to-apply', granted }
      : blocked(`the add-on ${awaited}, which it depends on, is not available here`, false);
  }
}

export function planRollouts(input: PlanInput): Plan {
  return new Planner(input).plan();
}
