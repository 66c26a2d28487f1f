import { override, slotOf, unhashed } from '../domain/addon/configs.js';
import type { Commit } from '../domain/addon/source-records.js';
import { defaultConfigsOf, followsPlacements, isManaged, placementsOf, pruningRulesOf } from '../domain/addon/spec.js';
import { sentences } from '../domain/install/cause.js';
import { labelsIn, renderedConfigsOf, withLabels } from '../domain/install/pinned-labels.js';
import { isScheduledElsewhere } from '../domain/placement/decisions.js';
import type { StateName } from '../domain/reasons.js';
import { areSame } from '../domain/rollout/history.js';
import { placementNameIn } from '../domain/rollout/stages.js';
import { ApiError } from '../kube/api.js';
import { isSame } from '../resources/compare.js';
import type { Condition } from '../resources/conditions.js';
import { keyOf } from '../resources/meta.js';
import {
  isDeploymentConfig,
  isOverride,
  isSource,
  type Pinned,
  pinnedIn,
  revisionFrom,
} from '../resources/ocm/references.js';
import { checked, type Labels } from '../resources/selectors.js';
import { commitsAt, installReportsOf, stagesIn } from './addon-report.js';
import type { Contents } from './contents.js';
import type { ObjectChange } from './effects.js';
import { addonIn, type HubView } from './hub-view.js';
import { outcomeOf } from './outcome.js';
import { explainOverrides, type RuleExplanation } from './override-rules.js';
import { scopeNameOf, type StageReport } from './placement-report.js';
import { lastGoodOn, planIn, type Planned, scheduleIn } from './planning.js';
import type { SourceFacts } from './source-facts.js';

export interface PlacementExplanation {
  readonly placement: string;
  readonly selects: boolean;
  /** Its configs and its rollout apply, because it is the last that selects the cluster. */
  readonly governs: boolean;
  readonly why: string;
}

export interface ConfigExplanation {
  readonly config: string;
  /** Where it is named. */
  readonly from: string;
  readonly wins: boolean;
  readonly why: string;
}

/** Why an add-on is on a cluster or is not. It names configs, and holds nothing of their content. */
export interface Explanation {
  readonly addon: string;
  readonly cluster: string;
  readonly labels: Labels;
  readonly state: StateName | 'Absent';
  readonly why: string;
  readonly revision: number | undefined;
  /** Those of that revision, if it is from a Source. */
  readonly commits: readonly Commit[] | undefined;
  readonly placements: readonly PlacementExplanation[];
  /** What `--placement` takes for the one that governs it, if the add-on has several. */
  readonly scope: string | undefined;
  /** That Placement, if it is a stage. */
  readonly stage: StageReport | undefined;
  readonly configs: readonly ConfigExplanation[];
  /** What it should run, and what it has been given. */
  readonly wanted: readonly Pinned[];
  readonly given: readonly Pinned[];
  /** Why it should run something other than what the spec names. */
  readonly detour: string | undefined;
  readonly conditions: readonly Condition[];
}

function whyChosen(view: HubView, key: string, cluster: string, selects: boolean): string {
  const placement = view.placements.get(key);
  if (!placement) return 'the Placement does not exist';
  if (isScheduledElsewhere(placement)) return 'another scheduler decides';
  const { value: schedule, problem = '' } = checked(() => scheduleIn(view, placement));
  if (!schedule) return `the Placement is misconfigured, so its last decisions stand: ${problem}`;
  const why = schedule.explain(cluster);
  const wouldSelect = schedule.groups.some(({ clusters }) => clusters.some(({ name }) => name === cluster));
  if (wouldSelect === selects) return why;
  return `its decisions say so, but Troupe's scheduler would ${selects ? 'drop' : 'select'} it: ${why}`;
}

/** The levels at which configs are named, from the most general to the most specific. */
function explainConfigs({ addon, installs }: Planned, cluster: string, placement: string): ConfigExplanation[] {
  const entries = placementsOf(addon);
  const governing = entries.findLast((entry) => keyOf(entry) === placement);
  const levels = [
    { from: "the add-on's defaults", configs: unhashed(defaultConfigsOf(addon)), applies: true },
    ...entries.map((entry) => ({
      from: `the Placement ${keyOf(entry)}`,
      configs: unhashed(entry.configs),
      applies: entry === governing,
    })),
    { from: "the install's spec.configs", configs: unhashed(installs.get(cluster)?.spec.configs), applies: true },
  ];
  const winners = levels.reduce<Pinned[]>((won, level) => (level.applies ? override(won, level.configs) : won), []);
  return levels.flatMap(({ from, configs, applies }) =>
    configs.map((config): ConfigExplanation => {
      const named = { config: `${config.resource}/${keyOf(config)}`, from };
      const ofKind = (other: Pinned): boolean => slotOf(other) === slotOf(config);
      if (!applies) return { ...named, wins: false, why: 'that Placement does not govern this cluster' };
      if (!winners.includes(config)) {
        const winner = levels.findLast((level) => level.applies && level.configs.some(ofKind))?.from;
        return { ...named, wins: false, why: winner === from ? 'it is named twice' : `overridden by ${winner ?? ''}` };
      }
      const isShadowed = (isSource(config) || isDeploymentConfig(config)) && winners.find(ofKind) !== config;
      if (isShadowed) return { ...named, wins: false, why: 'only the first of its kind is rendered' };
      return { ...named, wins: true, why: 'nothing more specific names this kind' };
    }),
  );
}

function whyAbsent({ addon }: Planned): string {
  if (!isManaged(addon)) return 'the add-on manages its own installs, and has made none here';
  if (!followsPlacements(addon)) return 'its install strategy is Manual, and nobody has made an install here';
  return 'no Placement of the add-on selects the cluster';
}

export function explain(view: HubView, name: string, cluster: string, sources?: SourceFacts): Explanation {
  const planned = planIn(view, addonIn(view, name), { sources });
  if (planned.tooLarge) throw new Error(`the add-on ${name} is invalid: ${planned.tooLarge}`);
  const { plan, selection, installs } = planned;
  const [record, install] = [view.clusters.get(cluster), installs.get(cluster)];
  if (!record && !install) throw new ApiError(404, `there is no cluster ${JSON.stringify(cluster)}`);
  const rollout = plan.rollouts.find(({ assignments }) => assignments.has(cluster));
  const report = installReportsOf(planned).find((each) => each.cluster === cluster);
  const placements = [...selection.views.keys()].map((placement) => {
    const selects = selection.selects(cluster, placement);
    const governs = placement === rollout?.placement;
    return { placement, selects, governs, why: whyChosen(view, placement, cluster, selects) };
  });
  const undone = rollout?.undoneTo !== undefined && `the rollout was undone to revision ${rollout.undoneTo}`;
  const { why, cause } = rollout?.record?.rejected ?? {};
  return {
    addon: name,
    cluster,
    labels: record?.metadata.labels ?? {},
    state: report?.state ?? 'Absent',
    why: report?.why ?? whyAbsent(planned),
    revision: report?.revision,
    commits: commitsAt(plan.history, report?.revision),
    placements,
    scope: rollout && scopeNameOf(planned, rollout.placement),
    stage:
      rollout && stagesIn(planned).find(({ stage }) => stage === placementNameIn(planned.addon, rollout.placement)),
    configs: rollout ? explainConfigs(planned, cluster, rollout.placement) : [],
    wanted: plan.assignments.get(cluster)?.wanted ?? [],
    given: pinnedIn(install?.status?.configReferences),
    detour: why && sentences(undone || `it was rolled back, because ${why}`, cause),
    conditions: install?.status?.conditions ?? [],
  };
}

export interface RulesOnCluster {
  /** Those of the Overrides that it has been given, judged by the labels that were pinned with them. */
  readonly given: readonly RuleExplanation[];
  /** Those that it is due to get, if they come out differently. */
  readonly wanted: readonly RuleExplanation[] | undefined;
}

export async function rulesOn(view: HubView, found: Explanation, { revisions }: Contents): Promise<RulesOnCluster> {
  const record = view.clusters.get(found.cluster);
  const rulesOf = (configs: readonly Pinned[]): Promise<RuleExplanation[]> => {
    const pin = revisionFrom(configs)?.labels;
    const labels = record && pin ? withLabels(record, labelsIn(pin)).metadata.labels : found.labels;
    return explainOverrides(revisions, found.addon, configs.filter(isOverride), labels ?? {});
  };
  const [given, wanted] = await Promise.all([rulesOf(found.given), rulesOf(found.wanted)]);
  return { given, wanted: isSame(given, wanted) ? undefined : wanted };
}

/** What a cluster has been given that the last good revision did not have. */
export interface RevisionChanges {
  readonly since: number;
  readonly objects: readonly ObjectChange[];
  readonly note: string | undefined;
}

/** On a cluster that is not ready, what has changed is the likeliest cause. */
export async function changesOn(
  view: HubView,
  found: Explanation,
  contents: Contents,
): Promise<RevisionChanges | undefined> {
  const { addon, cluster, state, placements } = found;
  const install = view.installs.get(keyOf({ namespace: cluster, name: addon }));
  const good = lastGoodOn(addonIn(view, addon), install, placements.find(({ governs }) => governs)?.placement);
  if (!good || state === 'Ready') return undefined;
  const [former, given] = [good.configs, renderedConfigsOf(install)];
  if (areSame(former, given)) return undefined;
  const record = view.clusters.get(cluster);
  const [before, after] = await Promise.all([former, given].map((each) => contents.runningOn(addon, each, record)));
  const rules = pruningRulesOf(addonIn(view, addon), record);
  const outcome = before && after && outcomeOf(before, after, rules);
  return outcome && { since: good.revision, objects: outcome.objects, note: outcome.note };
}
