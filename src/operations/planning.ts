import { configIn, specHashOf, whyOversized } from '../domain/addon/configs.js';
import { whyTooLarge } from '../domain/addon/limits.js';
import { Selection, viewOf } from '../domain/addon/selection.js';
import { placementsOf } from '../domain/addon/spec.js';
import { isDependable } from '../domain/install/progress.js';
import {
  clustersIn,
  type Decisions,
  isScheduledElsewhere,
  placementKeyOf,
  readDecisions,
} from '../domain/placement/decisions.js';
import { compilePolicy } from '../domain/placement/policy.js';
import { schedule, type Schedule } from '../domain/placement/schedule.js';
import { MANUAL } from '../domain/rollout/desired-revision.js';
import {
  areSame,
  configsIn,
  type HistoryEntry,
  historyOf,
  lastGoodIn,
  lastRevisionWith,
} from '../domain/rollout/history.js';
import { configsAt } from '../domain/rollout/input-log.js';
import { type Plan, planRollouts } from '../domain/rollout/plan.js';
import { rolloutRecordsOf } from '../domain/rollout/record.js';
import { keyOf } from '../resources/meta.js';
import type { Addon, Install } from '../resources/ocm/addon.js';
import type { Placement, PlacementScore } from '../resources/ocm/placement.js';
import type { Pinned } from '../resources/ocm/references.js';
import { checked } from '../resources/selectors.js';
import { SpecLabels } from '../sources/spec-labels.js';
import type { HubView } from './hub-view.js';
import { isFetched, type SourceFacts, statedSources } from './source-facts.js';

// Runs the controller's own planners on a view of the hub, so that what is shown cannot differ from what is done.

export interface Planned {
  /** Why the controller does not plan it. The plan is then that of an empty spec. */
  readonly tooLarge?: string;
  readonly view: HubView;
  readonly addon: Addon;
  readonly plan: Plan;
  readonly selection: Selection;
  /** By cluster. */
  readonly installs: ReadonlyMap<string, Install>;
  readonly sources: SourceFacts;
}

export interface Assumptions {
  readonly decide?: (view: HubView, placement: Placement) => Decisions;
  readonly sources?: SourceFacts | undefined;
}

/** What the Placement's decisions say, whoever wrote them. */
export function decisionsIn(view: Pick<HubView, 'decisions'>, placement: Placement): Decisions {
  const key = keyOf(placement.metadata);
  const own = [...view.decisions.values()].filter((decision) => placementKeyOf(decision) === key);
  return readDecisions(placement, own);
}

/** What Troupe's scheduler would decide now. Throws `InvalidField` if the Placement is misconfigured. */
export function scheduleIn(view: HubView, placement: Placement): Schedule {
  const scoreOf = (namespace: string, name: string): PlacementScore | undefined =>
    view.scores.get(keyOf({ namespace, name }));
  const bound = [...view.bindings.values()]
    .filter(({ metadata }) => metadata.namespace === placement.metadata.namespace)
    .map(({ metadata, spec }) => spec?.clusterSet ?? metadata.name);
  const [selected, elsewhere] = [new Set<string>(), new Map<string, number>()];
  for (const decision of view.decisions.values()) {
    for (const cluster of clustersIn(decision)) {
      if (placementKeyOf(decision) === keyOf(placement.metadata)) selected.add(cluster);
      else elsewhere.set(cluster, (elsewhere.get(cluster) ?? 0) + 1);
    }
  }
  return schedule(compilePolicy(placement, scoreOf), {
    clusters: [...view.clusters.values()],
    boundSets: [...new Set(bound)].flatMap((name) => view.clusterSets.get(name) ?? []),
    selected,
    otherSelections: () => elsewhere,
    scoreOf,
    now: Date.now(),
  });
}

/** The add-on's Placements whose decisions do not yet follow from the clusters as they are now. */
export function unscheduledIn(view: HubView, addon: Addon): string[] {
  const namesIn = (groups: readonly string[][] | undefined): string | undefined => groups?.flat().sort().join();
  return placementsOf(addon)
    .map(keyOf)
    .filter((key) => {
      const placement = view.placements.get(key);
      if (!placement || isScheduledElsewhere(placement)) return false;
      const { value } = checked(() => scheduleIn(view, placement));
      const due = namesIn(value?.groups.map(({ clusters }) => clusters.map(({ name }) => name)));
      return due !== undefined && due !== namesIn(decisionsIn(view, placement).groups.map(({ clusters }) => clusters));
    });
}

export function installsIn(view: HubView, addon: Addon): Install[] {
  return [...view.installs.values()].filter(({ metadata }) => metadata.name === addon.metadata.name);
}

export function planIn(view: HubView, addon: Addon, assumptions: Assumptions = {}): Planned {
  const tooLarge = whyTooLarge(addon);
  if (tooLarge) return { ...planIn(view, { ...addon, spec: {} }, assumptions), addon, tooLarge };
  const own = installsIn(view, addon);
  const { decide = decisionsIn, sources = statedSources(addon, own) } = assumptions;
  const selection = new Selection(addon, (key) => {
    const placement = view.placements.get(key);
    return viewOf(placement, placement && decide(view, placement));
  });
  const installs = new Map(own.map((install) => [install.metadata.namespace ?? '', install]));
  const specs = new SpecLabels(view);
  const plan = planRollouts({
    addon,
    selection,
    installs,
    previous: new Map(),
    now: Date.now(),
    clusterNamed: (name) => view.clusters.get(name),
    hasNamespace: (name) => view.namespaces?.has(name) ?? true,
    addonNamed: (name) => view.addons.get(name),
    placementNamed(key) {
      const placement = view.placements.get(key);
      // Its status describes the decisions on the hub, not assumed ones.
      return placement && assumptions.decide ? { ...placement, status: undefined } : placement;
    },
    isReady: (name, namespace) => isDependable(view.installs.get(keyOf({ namespace, name }))),
    whyMissing: (reference) => whyOversized(view, reference) ?? sources.whyMissing?.(reference),
    statedProblemOf: (reference) => (isFetched(reference) ? sources.complaint : undefined),
    sourceRecords: sources.sourceRecords,
    clusterConfigsOf: sources.clusterConfigsOf,
    labelKeysOf: (reference) => specs.labelKeysOf(reference) ?? sources.labelKeysOf?.(reference) ?? [],
    setsRegistries: (reference) => (sources.setsRegistries?.(reference) ?? false) || specs.setsRegistries(reference),
    hashOf: (reference) => {
      if (isFetched(reference)) return sources.hashOf(reference);
      const config = configIn(view, reference);
      return config ? specHashOf(config) : '';
    },
  });
  return { view, addon, plan, selection, installs, sources };
}

/** With stages, a revision can be good in one Placement without ever having been rolled out to the end. */
export function lastGoodEntryFor(addon: Addon, placement: string): HistoryEntry | undefined {
  const history = historyOf(addon);
  const [good, newest] = [rolloutRecordsOf(addon).get(placement)?.good ?? [], history.at(-1)];
  const isNewest = areSame(good, (newest && configsIn(newest, placement)) ?? []);
  const revision = isNewest ? undefined : lastRevisionWith(history, placement, good);
  return history.find((entry) => entry.revision === revision) ?? lastGoodIn(history);
}

/** What the add-on's last good revision came to for the install. */
export function lastGoodOn(
  addon: Addon,
  install: Install | undefined,
  placement = MANUAL,
): { readonly revision: number; readonly configs: readonly Pinned[] } | undefined {
  const good = lastGoodEntryFor(addon, placement);
  const configs = good && configsIn(good, placement);
  return configs && install && { revision: good.revision, configs: configsAt(configs, install) };
}
