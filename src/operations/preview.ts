import { describeUnknown, unknownAnnotationsOf } from '../domain/addon/annotations.js';
import { configIn, sharedIn } from '../domain/addon/configs.js';
import { pauseWaitOf } from '../domain/addon/pause.js';
import { configsNamedBy } from '../domain/addon/references.js';
import { whyStale } from '../domain/addon/source-records.js';
import { adopts, isManaged, isPaused, pruningRulesOf, retentionOf } from '../domain/addon/spec.js';
import { actionFor, isInstallPaused, type ObservedState } from '../domain/install/action.js';
import { clusterInputsOf } from '../domain/install/cluster-inputs.js';
import { RenderError } from '../domain/manifest.js';
import { type Decisions, isScheduledElsewhere } from '../domain/placement/decisions.js';
import { describeWait, isUnrenderable, type Wait } from '../domain/reasons.js';
import { candidateOf } from '../domain/removal/candidates.js';
import { decideRemovals, type GuardSettings } from '../domain/removal/guard.js';
import type { KubeApi } from '../kube/api.js';
import { concurrently } from '../kube/concurrently.js';
import { isSame } from '../resources/compare.js';
import { examples } from '../resources/examples.js';
import { isDeleting, keyOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import type { Placement } from '../resources/ocm/placement.js';
import {
  configKeyOf,
  fingerprintOf,
  isSource,
  type Pinned,
  pinnedIn,
  refersTo,
  revisionFrom,
} from '../resources/ocm/references.js';
import { checked } from '../resources/selectors.js';
import { Sources } from '../resources/source.js';
import { grouped } from '../system/grouped.js';
import { describeConfig } from './addon-report.js';
import { type Contents, NOTHING, type Rendered } from './contents.js';
import type { Effect, ObjectChange } from './effects.js';
import { objectChanges } from './field-changes.js';
import type { HubView } from './hub-view.js';
import { blockerOn, type Order, ordersIn, whyWaiting } from './order.js';
import { joined, type Outcome, outcomeOf, whyHeldBetween } from './outcome.js';
import type { Overlay } from './overlay.js';
import { decisionsIn, installsIn, planIn, type Planned, scheduleIn } from './planning.js';
import { renderRunning } from './running.js';
import { isFetched, type SourceFacts, SourceSurvey } from './source-facts.js';
import { isReleasedOn, isStageWait, lookingAhead, type StagesEdit, stagesEditOf } from './stage-preview.js';

/** The hub does not say how the replicas' guard is set, so the defaults are assumed. */
const DEFAULT_GUARD: GuardSettings = { enabled: true, graceMs: 0, count: 10, share: 0.25 };

const FORBIDDEN = 'you may not read the stored revisions to see whether that differs from what it has';

export interface Preview {
  readonly effects: readonly Effect[];
  readonly order: readonly Order[];
  readonly stageEdits: readonly StagesEdit[];
  /** What the controller would refuse or ignore, and does not today. */
  readonly problems: readonly string[];
  /** What it ignores already, of the add-ons that the change is about. */
  readonly warnings: readonly string[];
}

type ClusterEffect = Omit<Effect, 'addon' | 'cluster'>;

/** A cluster for which the add-on cannot be rendered. */
interface Failure {
  readonly cluster: string;
  readonly why: string;
}

const observedOn = ({ addon, selection, view, installs }: Planned, name: string): ObservedState => ({
  ...{ addon, selection, name },
  cluster: view.clusters.get(name),
  install: installs.get(name),
});

function heldIn(planned: Planned): ReadonlySet<string> {
  const candidates = [...planned.installs].flatMap(([cluster, install]) => {
    const observed = observedOn(planned, cluster);
    return actionFor(observed) === 'remove' ? [candidateOf({ ...observed, install }, true)] : [];
  });
  const { addon, installs } = planned;
  const input = { addon, candidates, revisions: [], installs: installs.size, settings: DEFAULT_GUARD, now: Date.now() };
  return new Set(decideRemovals(input).hold?.clusters);
}

function outcomeOn(planned: Planned, name: string, before: Rendered, after: Rendered): Outcome {
  return outcomeOf(before, after, pruningRulesOf(planned.addon, planned.view.clusters.get(name)));
}

/** An object that one add-on drops and another adopts on the same cluster is not deleted. */
function withAdoptions(effects: readonly Effect[], view: HubView): Effect[] {
  const adopters = new Map<string, string>();
  for (const { addon, cluster, objects = [] } of effects.filter((each) => adopts(view.addons.get(each.addon)))) {
    for (const { is, object } of objects) if (is === 'created') adopters.set(`${cluster} ${object}`, addon);
  }
  return effects.map((effect) => {
    const objects = effect.objects?.map((change): ObjectChange => {
      const adopter = change.is === 'deleted' && adopters.get(`${effect.cluster} ${change.object}`);
      return adopter ? { ...change, is: 'kept', remark: `${adopter} adopts it` } : change;
    });
    return { ...effect, objects };
  });
}

/** What a cluster should get. An add-on's own manager hashes its configs, so their content is compared too. */
function desiredOn({ plan, view }: Planned, cluster: string): unknown {
  const [wanted = [], record] = [plan.assignments.get(cluster)?.wanted, view.clusters.get(cluster)];
  const unhashed = wanted.map((config) => (view.templates.has(config.name) ? undefined : configIn(view, config)?.spec));
  const revision = wanted.every(({ hash }) => hash) ? revisionFrom(wanted)?.revision : undefined;
  return [revision ?? fingerprintOf(wanted), record && clusterInputsOf(record), unhashed];
}

/** An add-on's plans without the change and with it. */
interface Plans {
  readonly was: Planned | undefined;
  readonly is: Planned;
}

/** The waits that a file can end. */
const STOPS: readonly (Wait | undefined)[] = ['addon-paused', 'placement-paused', 'cluster-paused', 'window-closed'];

/** Whether a pause, a window or its stage keeps the cluster from its configs, and would no longer. */
function isLetGo(was: Planned | undefined, is: Planned, cluster: string): boolean {
  if (!was) return false;
  const [before, after] = [blockerOn(was, cluster), blockerOn(is, cluster)];
  if (!isStageWait(before)) return STOPS.includes(before) && (after === undefined || isStageWait(after));
  return isReleasedOn(was.plan, is.plan, cluster);
}

/** The clusters that should get something else, or would at last, in order. Their objects may still come out the same. */
function changingIn(was: Planned | undefined, is: Planned): string[] {
  const isAlike = (cluster: string): boolean =>
    was !== undefined &&
    [was, is].every(({ plan }) => plan.assignments.has(cluster)) &&
    !isLetGo(was, is, cluster) &&
    isSame(desiredOn(was, cluster), desiredOn(is, cluster));
  const clusters = new Set([...(was?.plan.assignments.keys() ?? []), ...is.plan.assignments.keys()]);
  return [...clusters].filter((cluster) => !isAlike(cluster)).sort();
}

function newProblems(was: Planned | undefined, is: Planned): string[] {
  const problemsOf = ({ plan, selection }: Planned): string[] => [
    ...plan.rollouts.flatMap(({ problem }) => problem ?? []),
    ...selection.missing.map((key) => `the Placement ${key} does not exist`),
  ];
  const known = was ? problemsOf(was) : [];
  return problemsOf(is).filter((problem) => !known.includes(problem));
}

class Previewer {
  readonly problems = new Set<string>();
  readonly warnings: string[] = [];
  readonly order: Order[] = [];
  readonly #decided = new Map<Placement, Decisions>();

  constructor(
    private readonly before: HubView,
    private readonly overlay: Overlay,
    private readonly hub: KubeApi,
    private readonly contents: Contents,
  ) {}

  get after(): HubView {
    return this.overlay.view;
  }

  /** The decisions are kept unless something that the scheduler reads has changed. */
  readonly decide = (view: HubView, placement: Placement): Decisions => {
    const decisions = this.#decided.get(placement) ?? this.#reschedule(placement) ?? decisionsIn(view, placement);
    this.#decided.set(placement, decisions);
    return decisions;
  };

  async effectsOf(addon: Addon): Promise<Effect[]> {
    const { name } = addon.metadata;
    const { was, is, isSurveyed } = await this.#plansOf(addon);
    // The last revision would stay in force, which must not read as no change.
    const fault = is.tooLarge ?? (isSurveyed ? whyStale(is.sources.sourceRecords) : undefined);
    if (fault) {
      this.problems.add(`${name}: ${fault}`);
      return [];
    }
    const problems = newProblems(was, is);
    const held = heldIn(is);
    const results = await concurrently(changingIn(was, is), async (cluster): Promise<Effect | Failure | undefined> => {
      const blocker = blockerOn(is, cluster);
      if (blocker && isUnrenderable(blocker)) {
        return problems.length > 0 ? undefined : { cluster, why: describeWait(blocker) };
      }
      try {
        const effect = is.plan.assignments.has(cluster)
          ? await this.#gainOrChange(was, is, cluster)
          : await this.#loss(is, cluster, held);
        return effect && { addon: name, cluster, ...effect };
      } catch (error) {
        if (error instanceof RenderError) return { cluster, why: error.message };
        throw error;
      }
    });
    const effects = results.filter((each) => each !== undefined && 'is' in each);
    const failures = results.filter((each) => each !== undefined && 'why' in each);
    for (const problem of problems) this.problems.add(`${name}: ${problem}`);
    for (const [why, alike] of grouped(failures, (each) => each.why)) {
      this.problems.add(`${name} on ${examples(alike.map(({ cluster }) => cluster))}: ${why}`);
    }
    const changing = effects.filter((effect) => effect.is !== 'lose').map(({ cluster }) => cluster);
    this.order.push(...ordersIn(is, new Set(changing)));
    return effects;
  }

  /** A misspelt key fails only the change that brings it, so that it cannot block the other changes of an add-on that runs. */
  checkAnnotations(addon: Addon, changesClusters: boolean): void {
    const { name } = addon.metadata;
    const live = this.before.addons.get(name);
    const [known, keys] = [unknownAnnotationsOf(live), unknownAnnotationsOf(addon)];
    if (keys.length === 0) return;
    const text = `${name}: ${describeUnknown(keys)}`;
    if (keys.some((key) => !known.includes(key))) this.problems.add(text);
    else if (changesClusters || addon !== live) this.warnings.push(text);
  }

  /** Sources are taken as the statuses have them, with no fetch, unless the change could alter what they come to. */
  async #plansOf(addon: Addon): Promise<Plans & { readonly isSurveyed: boolean }> {
    const { hub, contents, before, after } = this;
    const { sourceInputs } = this.overlay;
    const live = before.addons.get(addon.metadata.name);
    const plansWith = (sourcesBefore?: SourceFacts, sources?: SourceFacts): Plans => {
      const was = live && isManaged(live) ? planIn(before, live, { sources: sourcesBefore }) : undefined;
      const plan = (object: Addon): Planned => planIn(after, object, { decide: this.decide, sources });
      return { was, is: lookingAhead(was, plan(addon), plan) };
    };
    const stated = { ...plansWith(), isSurveyed: false };
    const installs = installsIn(after, addon);
    const fetched = configsNamedBy(addon, installs).filter(isFetched);
    const isEdited =
      (await sourceInputs.affect(hub, addon, installs)) ||
      fetched.some((config) => refersTo(config, Sources) && contents.workingCopies.has(config.name)) ||
      (stated.is.sources.pending && addon !== live);
    // A cluster's labels and variables choose its folder, its values and its Overrides' rules.
    const isMoved = changingIn(stated.was, stated.is).some((cluster) => stated.is.plan.assignments.has(cluster));
    if (!isEdited && !(isMoved && fetched.length > 0)) return stated;
    const sourcesBefore =
      live && (await new SourceSurvey(hub, contents).factsOf(live, installsIn(before, live), before));
    if (!isEdited && contents.revisions.isForbidden) return stated;
    const survey = new SourceSurvey(sourceInputs.over(hub), contents, { mayFetch: true });
    return { ...plansWith(sourcesBefore, await survey.factsOf(addon, installs, after)), isSurveyed: true };
  }

  #reschedule(placement: Placement): Decisions | undefined {
    const { before, after } = this;
    const key = keyOf(placement.metadata);
    const isFleetSame = (['clusters', 'clusterSets', 'bindings'] as const).every(
      (kind) => before[kind] === after[kind],
    );
    const live = before.placements.get(key);
    if (isScheduledElsewhere(placement) || (isFleetSame && live && isSame(live.spec, placement.spec))) return undefined;
    const { value, problem = '' } = checked(() => scheduleIn(after, placement));
    if (!value) this.problems.add(`Placement ${key}: ${problem}`);
    const groups = value?.groups.map(({ name, clusters }, index) => ({
      name,
      index,
      clusters: clusters.map((each) => each.name),
    }));
    return groups && { is: 'decisions', placement: key, uid: placement.metadata.uid, complete: true, groups };
  }

  async #running(planned: Planned, cluster: string): Promise<Rendered | undefined> {
    const { addon, installs, plan } = planned;
    const record = this.before.clusters.get(cluster);
    const placement = plan.rollouts.find(({ assignments }) => assignments.has(cluster))?.placement;
    const target = { addon, install: installs.get(cluster), placement };
    return record && renderRunning(target, (configs) => this.contents.render(addon.metadata.name, configs, record));
  }

  async #loss(is: Planned, cluster: string, held: ReadonlySet<string>): Promise<ClusterEffect | undefined> {
    const observed = observedOn(is, cluster);
    if (!observed.install || actionFor(observed) !== 'remove') return undefined;
    const keeps = retentionOf(is.addon, observed.install) === 'everything';
    const running = keeps ? NOTHING : await this.#running(is, cluster);
    const pause = isPaused(observed.cluster) ? 'cluster-paused' : pauseWaitOf(is.addon);
    return {
      is: 'lose',
      ...(running ? outcomeOn(is, cluster, running, NOTHING) : { objects: undefined }),
      held: held.has(cluster) ? 'the removal would be held for approval' : undefined,
      wait: isInstallPaused(observed) ? whyWaiting(is, pause) : undefined,
      note: joined(keeps && 'its objects would stay', running?.note),
    };
  }

  async #gainOrChange(was: Planned | undefined, is: Planned, cluster: string): Promise<ClusterEffect | undefined> {
    const { wanted = [] } = is.plan.assignments.get(cluster) ?? {};
    const earlier = was?.plan.assignments.get(cluster)?.wanted;
    const record = this.after.clusters.get(cluster);
    const objects = record && (await this.contents.render(is.addon.metadata.name, wanted, record));
    const given = pinnedIn(is.installs.get(cluster)?.status?.configReferences);
    const blocker = blockerOn(is, cluster);
    const wait = blocker && whyWaiting(is, blocker);
    if (given.length === 0 && !(earlier && is.installs.has(cluster) && !objects)) {
      return { is: 'gain', objects: objects && objectChanges(NOTHING, objects), wait, note: objects?.note };
    }
    const running = objects && (await this.#running(is, cluster));
    if (objects && running) {
      const outcome = outcomeOn(is, cluster, running, objects);
      const mayChange = outcome.objects.length > 0 || outcome.note !== undefined;
      return mayChange ? { is: 'change', ...outcome, held: whyHeldBetween(running, objects), wait } : undefined;
    }
    const isTouched = (config: Pinned): boolean =>
      !earlier?.some((each) => configKeyOf(each) === configKeyOf(config) && each.hash === config.hash) ||
      !isSame(configIn(this.before, config)?.spec, configIn(this.after, config)?.spec);
    if (!wanted.some(isTouched) && wanted.length === earlier?.length && !isLetGo(was, is, cluster)) return undefined;
    const configs = sharedIn(wanted).map(describeConfig).join(', ') || 'no configs';
    const isHidden = this.contents.revisions.isForbidden && wanted.some(isSource);
    return { is: 'change', objects: undefined, wait, note: joined(`it would get ${configs}`, isHidden && FORBIDDEN) };
  }
}

/** Which clusters would gain, lose or change what, once every rollout from one state of the hub to another has ended. */
export async function preview(before: HubView, overlay: Overlay, hub: KubeApi, contents: Contents): Promise<Preview> {
  const { view: after } = overlay;
  await overlay.sourceInputs.dropUnchanged(hub);
  const previewer = new Previewer(before, overlay, hub, contents.learn(before).learn(after));
  for (const [key, placement] of after.placements) {
    if (placement !== before.placements.get(key)) previewer.decide(after, placement);
  }
  const effects: Effect[] = [];
  for (const addon of after.addons.values()) {
    if (!isManaged(addon) || isDeleting(addon)) continue;
    const own = await previewer.effectsOf(addon);
    previewer.checkAnnotations(addon, own.length > 0);
    effects.push(...own);
  }
  const stageEdits = [...after.addons].flatMap(([name, addon]) => stagesEditOf(before.addons.get(name), addon) ?? []);
  return {
    effects: withAdoptions(effects, after),
    order: previewer.order,
    stageEdits,
    problems: [...previewer.problems],
    warnings: previewer.warnings,
  };
}
