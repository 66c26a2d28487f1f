import { isForgotten } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { byKind, fingerprintOf, isChart, isPackage, type Pinned } from '../../resources/ocm/references.js';
import { isSame } from '../common/status.js';
import { whyUnrenderable } from './configs.js';
import type { Controls } from './controls.js';
import { type Course, type Sources, withOwnConfigs } from './course.js';
import { whyTooManyConfigs } from './limits.js';
import { givenTo, isOffline, stageOf } from './progress.js';
import { type Obstacle, type RolloutStep, stepRollout, type Target, type TargetGroup } from './rollout.js';
import { isPaused, usesTemplates } from './spec.js';

/** What the rollout wants for one cluster. A cluster without a turn is left with what it has. */
export interface Turn {
  readonly wanted: readonly Pinned[];
  readonly fingerprint: string;
  /** The install's own configs, as they were when this was decided. */
  readonly own: Install['spec']['configs'];
  /** Why it may not take the wanted configs yet. */
  readonly wait: string | undefined;
}

export const isSameTurn = (before: Turn | undefined, turn: Turn): boolean =>
  before?.fingerprint === turn.fingerprint && before.wait === turn.wait && isSame(before.own, turn.own);

/** The state of the clusters. */
export interface FleetFacts {
  readonly installs: ReadonlyMap<string, Install>;
  /** The turns of the last plan, some of which may be being taken just now. */
  readonly previous: ReadonlyMap<string, Turn>;
  readonly now: number;
  readonly clusterNamed: (name: string) => ManagedCluster | undefined;
  readonly hasNamespace: (cluster: string) => boolean;
  readonly isReady: (dependency: string, cluster: string) => boolean;
}

/** The clusters that one Placement governs, in its decision groups. */
export interface Audience {
  readonly groups: readonly (Omit<TargetGroup, 'targets'> & { readonly clusters: readonly string[] })[];
  /** False while the decisions may lack some clusters. */
  readonly isWhole: boolean;
}

export interface Setting extends Sources, FleetFacts {
  readonly controls: Controls;
  readonly audience: Audience;
}

/** One look at a Placement's clusters on one course. */
export interface Round {
  readonly step: RolloutStep;
  /** Whether one cluster's turn depends on the others. */
  readonly isPaced: boolean;
  readonly isProven: boolean;
  readonly turns: Map<string, Turn>;
  readonly offline: readonly string[];
  /** Why some cluster cannot be rendered, if one cannot. */
  readonly problem: string | undefined;
}

/** The configs that a cluster should have, and what is wrong with them. */
interface Goal extends Pick<Turn, 'wanted' | 'fingerprint'> {
  readonly flaw: string | undefined;
}

function goalOf(wanted: readonly Pinned[], { addon, whyMissing }: Setting): Goal {
  const isRendered = usesTemplates(addon) || wanted.some(isPackage);
  return {
    wanted,
    fingerprint: fingerprintOf(wanted),
    flaw: isRendered ? whyUnrenderable(wanted, whyMissing) : undefined,
  };
}

function ownGoalOf(install: Install, course: Course, setting: Setting): Goal {
  const flaw = whyTooManyConfigs(install.spec.configs);
  return flaw
    ? { ...goalOf(course.configs, setting), flaw }
    : goalOf(withOwnConfigs(course, install, setting), setting);
}

/** A chart is joined by the values in the cluster's own namespace. */
function withClusterValues(goal: Goal, cluster: string, setting: Setting): Goal {
  const chart = goal.flaw ? undefined : goal.wanted.find(isChart);
  const values = chart && setting.clusterValuesOf?.(chart, cluster);
  return values ? goalOf(byKind([...goal.wanted, values]), setting) : goal;
}

/** Whether it was told to start. It may be doing so just now, so its slot stays taken. */
function isGranted(cluster: string, { fingerprint }: Goal, { previous }: Setting): boolean {
  const before = previous.get(cluster);
  return before?.fingerprint === fingerprint && before.wait === undefined;
}

const blocking = (why: string): Obstacle => ({ why, passable: false });
const passable = (why: string): Obstacle => ({ why, passable: true });

/** Why this cluster cannot take any configs just now. The rollout goes on without it. */
function whyAbsent(cluster: string, goal: Goal, setting: Setting): string | undefined {
  const [record, install] = [setting.clusterNamed(cluster), setting.installs.get(cluster)];
  if (!record) return 'there is no such ManagedCluster';
  if (isDeleting(record) || isForgotten(record) || (install && isDeleting(install))) return 'it is being removed';
  if (isPaused(record)) return 'the cluster is paused';
  if (isOffline(record) && !isGranted(cluster, goal, setting)) return 'the cluster is offline';
  return install || setting.hasNamespace(cluster) ? undefined : 'the cluster has no namespace on the hub';
}

/** Why the cluster could not start even if a slot were free. */
function obstacleFor(cluster: string, goal: Goal, course: Course, setting: Setting): Obstacle | undefined {
  const { controls, audience, installs, isReady } = setting;
  if (course.problem) return blocking(course.problem);
  if (controls.paused) return blocking('the add-on is paused');
  const excuse = goal.flaw ?? whyAbsent(cluster, goal, setting);
  if (excuse) return passable(excuse);

  if (installs.get(cluster)?.status?.configReferences?.length) {
    if (course.isRollback) return undefined;
    if (!controls.window.open) return blocking('the maintenance window is closed');
    // The clusters that are not in sight may be the canaries, or the ones that have failed.
    if (!audience.isWhole && course.strategy.type !== 'All') {
      return blocking("the Placement's decisions are incomplete");
    }
  }
  if (course.undecidedGroup) return blocking(`the mandatory group ${course.undecidedGroup} is not decided yet`);
  const awaited = controls.dependencies.find((dependency) => !isReady(dependency, cluster));
  return awaited ? blocking(`the add-on ${awaited}, which it depends on, is not available here`) : undefined;
}

function targetOf(cluster: string, goal: Goal, course: Course, setting: Setting): Target {
  const [record, install] = [setting.clusterNamed(cluster), setting.installs.get(cluster)];
  const offline = record !== undefined && isOffline(record);
  if (install && !goal.flaw && givenTo(install) === goal.fingerprint) {
    return { cluster, offline, stage: stageOf(install, setting.now) };
  }
  const obstacle = obstacleFor(cluster, goal, course, setting);
  return { cluster, offline, stage: { is: 'to-apply', granted: isGranted(cluster, goal, setting), obstacle } };
}

function whyWaiting({ cluster, stage }: Target, { standings, halt }: RolloutStep): string | undefined {
  if (stage.is !== 'to-apply' || standings.get(cluster) !== 'waiting') return undefined;
  return stage.obstacle?.why ?? (halt ? 'the rollout has halted' : 'its turn in the rollout has not come');
}

/** Gives each cluster its turn on a course. A `proven` course has been followed to the end before. */
export function follow(course: Course, proven: boolean, setting: Setting): Round {
  const { audience, installs, now } = setting;
  const common = goalOf(course.configs, setting);
  const groups = audience.groups.map(({ clusters, ...group }) => ({
    ...group,
    targets: clusters.map((cluster) => {
      const install = installs.get(cluster);
      const own = install?.spec.configs;
      const named = install && own?.length ? ownGoalOf(install, course, setting) : common;
      const goal = withClusterValues(named, cluster, setting);
      const { stage, offline } = targetOf(cluster, goal, course, setting);
      return { cluster, stage, offline, goal, own };
    }),
  }));
  const step = stepRollout({ strategy: course.strategy, groups, proven, now });

  const all = groups.flatMap(({ targets }) => targets).sort((a, b) => (a.cluster < b.cluster ? -1 : 1));
  const turns = all.map((target): [string, Turn] => {
    const { wanted, fingerprint } = target.goal;
    return [target.cluster, { wanted, fingerprint, own: target.own, wait: whyWaiting(target, step) }];
  });
  const flawed = all.find(({ goal }) => goal.flaw);
  return {
    step,
    isPaced: course.strategy.type !== 'All',
    isProven: proven,
    turns: new Map(turns),
    offline: all.filter(({ offline }) => offline).map(({ cluster }) => cluster),
    problem:
      flawed &&
      `${flawed.own?.length ? 'spec.configs of ' : ''}the install on ${flawed.cluster}: ${flawed.goal.flaw ?? ''}`,
  };
}
