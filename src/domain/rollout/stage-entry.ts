import type { Install } from '../../resources/ocm/addon.js';
import { type Pinned, pinnedIn, revisionFrom, revisionOf } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { assignedFingerprintOf } from '../install/progress.js';
import { type Approval, approvalIdOf } from './approvals.js';
import { type Assignment, type PlacementContext, type PlacementPlan, planPlacement } from './assignments.js';
import { isUsable } from './desired-revision.js';
import { generationIn } from './generation.js';
import { areSame, configsIn, type History, type HistoryEntry, lastRevisionWith } from './history.js';
import { hasGeneration } from './input-log.js';
import type { RevisedPlacement } from './input-revisions.js';
import { isGood } from './record.js';
import { type StageSummary, waitAfter } from './stage-gate.js';
import { type Entered, type StageRecord, stageRecordsOf, type StageWait } from './stage-record.js';
import { isNameOf } from './stages.js';

// Which revision a stage has. Only the newest one enters.

export interface Entry extends Pick<StageRecord, 'entered' | 'wait'> {
  /** The approval on which the newest revision enters just now. */
  readonly approval?: Approval | undefined;
}

export interface Revisions {
  readonly history: History;
  /** The number of the newest revision, which the history may not have yet. */
  readonly revision: number;
}

export const contextOf = ({ context, logs, current }: RevisedPlacement): PlacementContext => ({
  ...context,
  logs,
  current,
});

/** The newest revision, as if no cluster could start. */
export const planAtGate = (state: RevisedPlacement): PlacementPlan =>
  planPlacement({ ...state.desired, gate: 'not-entered' }, false, contextOf(state));

const givenTo = (install: Install | undefined): readonly Pinned[] =>
  sharedIn(pinnedIn(install?.status?.configReferences));

const runs = (install: Install | undefined, configs: readonly Pinned[]): boolean =>
  install !== undefined &&
  areSame(givenTo(install), sharedIn(configs)) &&
  hasGeneration(install, generationIn(configs));

/**
 * What a Placement has that just became a stage, was renamed or has lost its records: its last good revision, or the older
 * one that all its clusters run. Nothing if they are in the middle of a rollout.
 */
function impliedEntry({ desired, record, context }: RevisedPlacement, history: History): Entered | undefined {
  const installs = context.governed.groups
    .flatMap(({ clusters }) => clusters.map((cluster) => context.installs.get(cluster)))
    .filter((install) => !install?.spec.configs?.length);
  if (record?.good.length) {
    const { good, rejected } = record;
    const isAtRest = context.governed.isWhole && installs.every((each) => !givenTo(each)[0] || runs(each, good));
    const revision = lastRevisionWith(history, desired.placement, good) ?? 0;
    return rejected || isAtRest ? { revision, configs: good } : undefined;
  }
  const given = [...givenTo(installs[0])];
  if (!context.governed.isWhole || given.length === 0) return undefined;
  const known = history.flatMap(({ revision, courses }) => courses.map(({ configs }) => ({ revision, configs })));
  const common = [...known, { revision: 0, configs: given }].find(({ configs }) =>
    installs.every((install) => runs(install, configs)),
  );
  return common && !areSame(common.configs, desired.configs) ? common : undefined;
}

/** As when a commit changes only another stage's overlay. Installs with configs of their own are no evidence of that. */
function changesNoCluster(state: RevisedPlacement): boolean {
  const { installs, governed } = state.context;
  const assignments = [...planAtGate(state).assignments];
  const isUnchanged = ([cluster, { wanted, fingerprint }]: [string, Assignment]): boolean => {
    const [install, rendered] = [installs.get(cluster), revisionFrom(wanted)];
    if (!install) return false;
    return rendered
      ? revisionOf(install)?.revision === rendered.revision
      : assignedFingerprintOf(install) === fingerprint;
  };
  return governed.isWhole && assignments.some(([, { own }]) => !own?.length) && assignments.every(isUnchanged);
}

/** What keeps the newest revision out of the stage, an approval aside. */
function obstacleTo({ desired, back }: RevisedPlacement, earlier: readonly StageSummary[]): StageWait | undefined {
  if (!isUsable(desired)) return { is: (desired.problem ?? desired.missing) ? 'invalid' : 'unhashed' };
  return back?.by === 'undo' ? { is: 'undone' } : waitAfter(earlier);
}

/** Configs that were taken back, and that the spec asks for again after others, are a new revision. */
function isNewest({ revision, configs }: Entered, { desired, record }: RevisedPlacement, history: History): boolean {
  const differs = (entry: HistoryEntry): boolean =>
    entry.revision > revision && !areSame(configsIn(entry, desired.placement) ?? configs, configs);
  return areSame(configs, desired.configs) && !(record?.rejected && history.some(differs));
}

/** The revision that the stage has after this plan, and why that is not the newest, if it is not. */
export function entryTo(
  state: RevisedPlacement,
  earlier: readonly StageSummary[],
  { history, revision }: Revisions,
): Entry {
  const { desired, record, context } = state;
  const { placement, configs } = desired;
  const entered = stageRecordsOf(context.addon).get(placement)?.entered ?? impliedEntry(state, history);
  const newest = { revision, configs: [...configs] };
  // Without configs there is no revision, and nothing that an install could wait for.
  if (!entered && configs.length === 0) return { entered: { revision: 0, configs: [] } };
  // Neither is there for clusters that have gone back to these very configs.
  if (isGood(record, configs) && (!entered || record?.rejected)) return { entered: newest };
  if (entered && isNewest(entered, state, history)) return { entered };

  const wait = obstacleTo(state, earlier);
  if (wait) return { entered, wait };
  if (!context.controls.stage?.needsApproval) return { entered: newest };
  const id = approvalIdOf(revision, placement, configs);
  const approval = context.controls.approvals.find((each) => each.id === id && isNameOf(placement, each.stage));
  if (approval ?? changesNoCluster(state)) return { entered: newest, approval };
  return { entered, wait: { is: 'approval', id } };
}
