import { isSame } from '../../resources/compare.js';
import { isForgotten } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { byKind, fingerprintOf, isSource, type Pinned } from '../../resources/ocm/references.js';
import { whyUnrenderable } from '../addon/configs.js';
import { whyTooManyConfigs } from '../addon/limits.js';
import { hasSource, isPaused } from '../addon/spec.js';
import { assignedFingerprintOf, isOffline, progressOf } from '../install/progress.js';
import type { Controls } from './controls.js';
import { type ConfigContext, type DesiredRevision, withOwnConfigs } from './desired-revision.js';
import { type Blocker, type RolloutStep, stepRollout, type Target, type TargetGroup } from './step.js';

/** What the rollout wants for one cluster. A cluster without a turn is left with what it has. */
export interface Assignment {
  readonly wanted: readonly Pinned[];
  readonly fingerprint: string;
  /** The install's own configs, as they were when this was decided. */
  readonly own: Install['spec']['configs'];
  /** Why it may not take the wanted configs yet. */
  readonly wait: string | undefined;
}

export const isSameAssignment = (before: Assignment | undefined, assignment: Assignment): boolean =>
  before?.fingerprint === assignment.fingerprint &&
  before.wait === assignment.wait &&
  isSame(before.own, assignment.own);

/** The state of the clusters. */
export interface FleetState {
  readonly installs: ReadonlyMap<string, Install>;
  /** The turns of the last plan, some of which may be being taken just now. */
  readonly previous: ReadonlyMap<string, Assignment>;
  readonly now: number;
  readonly clusterNamed: (name: string) => ManagedCluster | undefined;
  readonly hasNamespace: (cluster: string) => boolean;
  readonly isReady: (dependency: string, cluster: string) => boolean;
}

/** The clusters that one Placement governs, in its decision groups. */
export interface Governed {
  readonly groups: readonly (Omit<TargetGroup, 'targets'> & { readonly clusters: readonly string[] })[];
  /** False while the decisions may lack some clusters. */
  readonly isWhole: boolean;
}

export interface PlacementContext extends ConfigContext, FleetState {
  readonly controls: Controls;
  readonly governed: Governed;
}

/** One look at a Placement's clusters on one course. */
export interface PlacementPlan {
  readonly step: RolloutStep;
  /** Whether one cluster's turn depends on the others. */
  readonly isPaced: boolean;
  readonly isProven: boolean;
  readonly assignments: Map<string, Assignment>;
  readonly offline: readonly string[];
  /** Why some cluster cannot be rendered, if one cannot. */
  readonly problem: string | undefined;
}

/** The configs that a cluster should have, and what is wrong with them. */
interface Goal extends Pick<Assignment, 'wanted' | 'fingerprint'> {
  readonly flaw: string | undefined;
}

function goalOf(wanted: readonly Pinned[], { addon, whyMissing }: PlacementContext): Goal {
  const isRendered = hasSource(addon) || wanted.some(isSource);
  return {
    wanted,
    fingerprint: fingerprintOf(wanted),
    flaw: isRendered ? whyUnrenderable(wanted, whyMissing) : undefined,
  };
}

function ownGoalOf(install: Install, desired: DesiredRevision, setting: PlacementContext): Goal {
  const flaw = whyTooManyConfigs(install.spec.configs);
  return flaw
    ? { ...goalOf(desired.configs, setting), flaw }
    : goalOf(withOwnConfigs(desired, install, setting), setting);
}

/** A source is joined by the values in the cluster's own namespace. */
function withClusterValues(goal: Goal, cluster: string, setting: PlacementContext): Goal {
  const source = goal.flaw ? undefined : goal.wanted.find(isSource);
  const values = source && setting.clusterValuesOf?.(source, cluster);
  return values ? goalOf(byKind([...goal.wanted, values]), setting) : goal;
}

/** Whether it was told to start. It may be doing so just now, so its slot stays taken. */
function isGranted(cluster: string, { fingerprint }: Goal, { previous }: PlacementContext): boolean {
  const before = previous.get(cluster);
  return before?.fingerprint === fingerprint && before.wait === undefined;
}

const blocking = (why: string): Blocker => ({ why, passable: false });
const passable = (why: string): Blocker => ({ why, passable: true });

/** Why this cluster cannot take any configs just now. The rollout goes on without it. */
function whyAbsent(cluster: string, goal: Goal, setting: PlacementContext): string | undefined {
  const [record, install] = [setting.clusterNamed(cluster), setting.installs.get(cluster)];
  if (!record) return 'there is no such ManagedCluster';
  if (isDeleting(record) || isForgotten(record) || (install && isDeleting(install))) return 'it is being removed';
  if (isPaused(record)) return 'the cluster is paused';
  if (isOffline(record) && !isGranted(cluster, goal, setting)) return 'the cluster is offline';
  return install || setting.hasNamespace(cluster) ? undefined : 'the cluster has no namespace on the hub';
}

/** Why the cluster could not start even if a slot were free. */
function obstacleFor(
  cluster: string,
  goal: Goal,
  desired: DesiredRevision,
  setting: PlacementContext,
): Blocker | undefined {
  const { controls, governed, installs, isReady } = setting;
  if (desired.problem) return blocking(desired.problem);
  if (controls.paused) return blocking('the add-on is paused');
  const excuse = goal.flaw ?? whyAbsent(cluster, goal, setting);
  if (excuse) return passable(excuse);

  if (installs.get(cluster)?.status?.configReferences?.length) {
    if (desired.isRollback) return undefined;
    if (!controls.window.open) return blocking('the maintenance window is closed');
    // The clusters that are not in sight may be the canaries, or the ones that have failed.
    if (!governed.isWhole && desired.strategy.type !== 'All') {
      return blocking("the Placement's decisions are incomplete");
    }
  }
  if (desired.undecidedGroup) return blocking(`the mandatory group ${desired.undecidedGroup} is not decided yet`);
  const awaited = controls.dependencies.find((dependency) => !isReady(dependency, cluster));
  return awaited ? blocking(`the add-on ${awaited}, which it depends on, is not available here`) : undefined;
}

function targetOf(cluster: string, goal: Goal, desired: DesiredRevision, setting: PlacementContext): Target {
  const [record, install] = [setting.clusterNamed(cluster), setting.installs.get(cluster)];
  const offline = record !== undefined && isOffline(record);
  if (install && !goal.flaw && assignedFingerprintOf(install) === goal.fingerprint) {
    return { cluster, offline, stage: progressOf(install, setting.now) };
  }
  const blocker = obstacleFor(cluster, goal, desired, setting);
  return { cluster, offline, stage: { is: 'to-apply', granted: isGranted(cluster, goal, setting), blocker } };
}

function whyWaiting({ cluster, stage }: Target, { statuses, halt }: RolloutStep): string | undefined {
  if (stage.is !== 'to-apply' || statuses.get(cluster) !== 'waiting') return undefined;
  return stage.blocker?.why ?? (halt ? 'the rollout has halted' : 'its turn in the rollout has not come');
}

/** Gives each cluster its turn on a course. A `proven` course has been followed to the end before. */
export function planPlacement(desired: DesiredRevision, proven: boolean, setting: PlacementContext): PlacementPlan {
  const { governed, installs, now } = setting;
  const common = goalOf(desired.configs, setting);
  const groups = governed.groups.map(({ clusters, ...group }) => ({
    ...group,
    targets: clusters.map((cluster) => {
      const install = installs.get(cluster);
      const own = install?.spec.configs;
      const named = install && own?.length ? ownGoalOf(install, desired, setting) : common;
      const goal = withClusterValues(named, cluster, setting);
      const { stage, offline } = targetOf(cluster, goal, desired, setting);
      return { cluster, stage, offline, goal, own };
    }),
  }));
  const step = stepRollout({ strategy: desired.strategy, groups, proven, now });

  const all = groups.flatMap(({ targets }) => targets).sort((a, b) => (a.cluster < b.cluster ? -1 : 1));
  const assignments = all.map((target): [string, Assignment] => {
    const { wanted, fingerprint } = target.goal;
    return [target.cluster, { wanted, fingerprint, own: target.own, wait: whyWaiting(target, step) }];
  });
  const flawed = all.find(({ goal }) => goal.flaw);
  return {
    step,
    isPaced: desired.strategy.type !== 'All',
    isProven: proven,
    assignments: new Map(assignments),
    offline: all.filter(({ offline }) => offline).map(({ cluster }) => cluster),
    problem:
      flawed &&
      `${flawed.own?.length ? 'spec.configs of ' : ''}the install on ${flawed.cluster}: ${flawed.goal.flaw ?? ''}`,
  };
}
