import { ConfigMaps, DaemonSets, type Live, type Pod, type Seaweed, ServiceMonitors, StatefulSets } from '../kinds.js';
import { BALANCE_SCHEDULE, COMPONENT } from '../labels.js';
import { type Child, idOf } from '../render/child.js';
import { childrenOf } from '../render/children.js';
import { masterChildren } from '../render/components.js';
import { balancerOf } from '../render/jobs.js';
import { LOAD, SAVE } from '../render/migration.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { hasTemplateHash, isGenerationObserved, needsRestart } from './changes.js';
import { filerSetIn, filerSetOf, type FilerState, filerStateOf, withFilerDefaults } from './filer.js';
import { belongsTo, leftoversIn } from './leftovers.js';
import { childrenDuring, isNeededBy } from './migration-children.js';
import { isSaved, type Migration, migrationOf } from './migration.js';
import { componentOf, type LiveChild, type ObservedState, sizeOf } from './observed-state.js';
import { type Turn, turnOf, turnsOf } from './order.js';
import { PREVIOUS, recordsOf, whileWaiting } from './previous.js';
import { asRolling, podsToReplace, withRestartPhase } from './restart.js';
import { type Scaling, scalingOf, withoutWorkers } from './scaling.js';
import { diskConflict, isFirstDisk } from './storage.js';
import { type Trial, trialsOf } from './trial.js';
import { isComponent, isUpgrading, workloadsOf } from './workload.js';

/** The children of any other component, such as the SeaweedFS operator's `backup-mirror`, are left alone. */
const COMPONENTS = [
  ...['master', 'volume', 'filer', 'filer-grpc', 's3', 'sftp', 'admin', 'worker', 'ingress'],
  ...['drain', 'balance', 'trial', PREVIOUS, SAVE, LOAD],
];

export interface DesiredState extends Scaling {
  /** Includes the defaults that depend on the live objects. */
  readonly seaweed: ValidSeaweed;
  readonly filers: FilerState;
  readonly migration: Migration;
  /** The workloads, in the order of an upgrade. */
  readonly turns: readonly Turn[];
  /** By the name of the workload whose new image is being tried. */
  readonly trials: ReadonlyMap<string, Trial>;
  readonly now: number;
  /** Workloads that are neither wanted nor deleted. */
  readonly leftovers: readonly LiveChild[];
  /** Everything that should exist once the masters have a quorum. */
  readonly wanted: readonly Child[];
  /** Whether the components other than the masters may be created or restarted. */
  readonly mayStartDependents: boolean;
  /** The spec asks for ServiceMonitors, which are left out because the cluster does not serve them. */
  readonly lacksMonitors: boolean;
}

export interface Plan {
  /** What to create or update now, in order. */
  readonly children: readonly Child[];
  /** What has to be deleted and created again, because an immutable field changes. */
  readonly replaced: readonly LiveChild[];
  readonly obsolete: readonly LiveChild[];
  /** Old pods that their StatefulSet would not replace, or not soon enough. */
  readonly restarted: readonly Pod[];
  /** Why pods cannot be given what the spec asks for. */
  readonly conflicts: readonly string[];
}

export const quorumOf = ({ spec }: ValidSeaweed): number => Math.floor(spec.master.replicas / 2) + 1;

/** The CronJob has the masters' image, so it gets a new one only after they have run it. */
function balancersOf(seaweed: ValidSeaweed, observed: ObservedState, turns: Turn[], isDraining: boolean): Child[] {
  const schedule = observed.owner.metadata.annotations?.[BALANCE_SCHEDULE];
  if (schedule === undefined) return [];
  const isHeld = isUpgrading(turns.filter((turn) => isComponent(turn, 'master', 'volume')));
  // Balancing would move volumes back to the server that is being emptied.
  const balancer = balancerOf(seaweed, schedule, isDraining || isHeld);
  return [{ ...balancer, isWaiting: isHeld }];
}

export function desiredStateOf(validated: ValidSeaweed, observed: ObservedState, now: number): DesiredState {
  const filers = filerStateOf(validated, observed);
  const seaweed = withFilerDefaults(validated, observed, filers.is === 'changed' || isSaved(validated, observed));
  const readyMasters = observed.get({ kind: StatefulSets, name: `${seaweed.name}-master` })?.status?.readyReplicas ?? 0;
  const hasQuorum = readyMasters >= quorumOf(seaweed);
  const mayStartDependents = hasQuorum || Boolean(seaweed.spec.master.concurrentStart);
  // Jobs have the spec's image, so none starts before the masters have run that.
  const upgrading =
    isUpgrading(workloadsOf(masterChildren(seaweed), observed, now)) && 'the masters are upgraded first';
  const blocker = hasQuorum ? upgrading || undefined : 'the masters have no quorum';
  const { pools, drain } = scalingOf(seaweed, observed, { now, blocker });
  const children = childrenOf(seaweed, pools);

  const workloads = workloadsOf(children, observed, now);
  const filerWait = turnsOf(workloads, mayStartDependents).find((turn) => isComponent(turn, 'filer'))?.wait;
  const migration = migrationOf({ seaweed, observed, filers, now, blocker: filerWait?.why ?? blocker });
  // The filers' upgrade ends when they have their metadata back.
  const isLoading = migration.is === 'stopping' || migration.is === 'loading';
  const turns = turnsOf(
    workloads.map((each) =>
      isLoading && isComponent(each, 'filer') ? { ...each, isRolling: true, isHealthy: false } : each,
    ),
    mayStartDependents,
  );
  // A migration's Jobs try the filers' image themselves.
  const triable = turns.filter((turn) => migration.is === 'none' || !isComponent(turn, 'filer'));
  const trials = trialsOf(seaweed, triable, observed, now);

  const all = [
    ...childrenDuring(migration, seaweed, observed, drain ? children.map(withoutWorkers) : children),
    ...balancersOf(seaweed, observed, turns, drain !== undefined),
    ...[migration.progress, drain].flatMap((progress) => (progress && progress.is !== 'waiting' ? progress.job : [])),
    ...[...trials.values()].flatMap(({ job }) => job ?? []),
  ];
  const wanted = all.filter(({ kind }) => kind !== ServiceMonitors || observed.related.hasMonitors);
  const lacksMonitors = wanted.length < all.length;
  const leftovers = leftoversIn(observed, wanted);
  return {
    seaweed,
    filers,
    migration,
    pools,
    drain,
    turns,
    trials,
    now,
    leftovers,
    wanted,
    mayStartDependents,
    lacksMonitors,
  };
}

/** Whether an unadopted workload has a pending change, of which the old `observedGeneration` is the only record. */
export function hasPendingChange(desired: DesiredState, observed: ObservedState): boolean {
  const workloads = desired.wanted.flatMap((child) => (child.template && observed.get(child)) ?? []);
  const isPending = !isGenerationObserved(observed.owner) && !workloads.every(hasTemplateHash);
  return isPending || filerHasPendingChange(desired, observed);
}

/** The same check for filers that are not durable, whose change takes several reconciles. */
export function filerHasPendingChange({ seaweed, filers }: DesiredState, observed: ObservedState): boolean {
  const set = filerSetIn(seaweed, observed);
  return filers.is === 'changed' && !isGenerationObserved(observed.owner) && set !== undefined && !hasTemplateHash(set);
}

/** Whether the API server has accepted every pod template of this generation in a dry run. */
function isValidated({ metadata, status }: Seaweed): boolean {
  const ready = status?.conditions?.find(({ type }) => type === 'Ready');
  return ready?.observedGeneration === metadata.generation && !['InvalidSpec', 'Blocked'].includes(ready?.reason ?? '');
}

/**
 * The workloads that are written later, and are dry-run now so that no pod stops for an invalid spec: those that wait
 * for their turn, and before each step of a save, the StatefulSet that follows it.
 */
export function upcomingChildrenOf({ seaweed, migration, turns }: DesiredState, owner: Seaweed): Child[] {
  const { filer } = seaweed.spec;
  const waiting = isValidated(owner) ? [] : turns.filter(({ wait }) => wait).map(({ child }) => child);
  return [...waiting, ...(migration.is === 'saving' && migration.next && filer ? [filerSetOf(seaweed, filer)] : [])];
}

/** Only filers are recreated. Masters would lose their quorum, and volume servers their host paths. */
function mayReplace(child: Child, live: Live, { filers, migration }: DesiredState): boolean {
  if (child.labels[COMPONENT] !== 'filer') return false;
  // Its metadata has been saved, or it has none.
  if (migration.is === 'loading' || filers.is === 'changed') return true;
  // A filer that is not yet adopted is not recreated, because adoption must restart nothing.
  return filers.is === 'safe' && hasTemplateHash(live) && isFirstDisk(child, live);
}

/** What is written for a child, given whose turn it is. */
function inTurn(child: Child, { turns, trials, now }: DesiredState, observed: ObservedState): Child[] {
  const isReadOutOfTurn =
    child.kind === ConfigMaps && turns.some((turn) => turn.child.name === child.name && turn.wait);
  if (isReadOutOfTurn) return [];
  const turn = turnOf(child, turns);
  if (!turn || !child.template) return [child];
  if (turn.wait) return whileWaiting(child, observed);
  if (!turn.live) return [isUpgrading(turns) ? asRolling(child) : child];
  const writesTemplate = needsRestart(child, turn.live, observed.owner);
  return [
    ...(turn.isBehind ? recordsOf(child, observed) : []),
    withRestartPhase(child, turn, turn.live, { writesTemplate, isOnTrial: trials.has(child.name), now }),
  ];
}

/** Masters keep their number too, because their pods name each other. */
function withPodsAsTheyAre(child: Child, live: Live): Child {
  const replicas = child.labels[COMPONENT] === 'master' && { replicas: sizeOf(live) };
  return { ...child, fields: { ...child.fields, ...replicas }, template: undefined };
}

export function planOf(desired: DesiredState, observed: ObservedState): Plan {
  const { wanted, mayStartDependents, migration, turns, leftovers, now } = desired;
  // A missing quorum only stops a component from being created. One that exists is still repaired.
  const started = new Set([
    'master',
    ...wanted.filter((child) => observed.get(child)).map(({ labels }) => labels[COMPONENT]),
  ]);
  const due = wanted.filter(({ labels }) => mayStartDependents || [...started, 'trial'].includes(labels[COMPONENT]));

  const replaced: LiveChild[] = [];
  const conflicts: string[] = [];
  const children = due.flatMap((child) => {
    const live = observed.get(child);
    const conflict = live && diskConflict(child, live);
    if (!live || !conflict) return inTurn(child, desired, observed);
    if (!mayReplace(child, live, desired)) conflicts.push(conflict);
    else if (mayStartDependents && observed.owns(live) && !turnOf(child, turns)?.wait) {
      replaced.push({ kind: child.kind, live });
      return asRolling(child);
    }
    return withPodsAsTheyAre(child, live);
  });

  const ids = new Set([...wanted, ...children].map(idOf));
  const unwanted = observed
    .owned()
    .filter(({ kind, live }) => !ids.has(idOf({ kind, name: live.metadata.name })))
    .filter(({ live }) => COMPONENTS.includes(componentOf(live) ?? '') && !live.metadata.deletionTimestamp)
    .filter((child) => !isNeededBy(migration, child) && !belongsTo(leftovers, child.live))
    // Older versions of the SeaweedFS operator mount one whether or not there is a `config`.
    .filter(({ kind, live }) => kind !== ConfigMaps || !observed.isMounted(live));
  for (const { live } of unwanted.filter(({ kind }) => kind === DaemonSets)) {
    conflicts.push(`Troupe cannot drain the DaemonSet ${live.metadata.name}: evacuate its servers, and then delete it`);
  }
  const restarted = turns.flatMap((turn) => podsToReplace(turn, now));
  return { children, replaced, restarted, conflicts, obsolete: unwanted.filter(({ kind }) => kind !== DaemonSets) };
}
