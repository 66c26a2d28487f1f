import { ConfigMaps, DaemonSets, type Live, ServiceMonitors, StatefulSets } from '../kinds.js';
import { BALANCE_SCHEDULE, COMPONENT } from '../labels.js';
import { type Child, idOf } from '../render/child.js';
import { childrenOf } from '../render/children.js';
import { balancerOf } from '../render/jobs.js';
import { LOAD, SAVE } from '../render/migration.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { hasTemplateHash, isGenerationObserved } from './changes.js';
import { filerSetIn, filerSetOf, type FilerState, filerStateOf, withFilerDefaults } from './filer.js';
import { childrenDuring, isNeededBy } from './migration-children.js';
import { isSaved, type Migration, migrationOf } from './migration.js';
import { componentOf, type LiveChild, type ObservedState } from './observed-state.js';
import { type Scaling, scalingOf, withoutWorkers } from './scaling.js';
import { diskConflict, isFirstDisk } from './storage.js';

/** The children of any other component, such as the SeaweedFS operator's `backup-mirror`, are left alone. */
const COMPONENTS = [
  ...['master', 'volume', 'filer', 'filer-grpc', 's3', 'sftp', 'admin', 'worker', 'ingress'],
  ...['drain', 'balance', SAVE, LOAD],
];

export interface DesiredState extends Scaling {
  /** Includes the defaults that depend on the live objects. */
  readonly seaweed: ValidSeaweed;
  readonly filers: FilerState;
  readonly migration: Migration;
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
  /** Why pods cannot be given what the spec asks for. */
  readonly conflicts: readonly string[];
}

export const quorumOf = ({ spec }: ValidSeaweed): number => Math.floor(spec.master.replicas / 2) + 1;

export function desiredStateOf(validated: ValidSeaweed, observed: ObservedState, now: number): DesiredState {
  const filers = filerStateOf(validated, observed);
  const seaweed = withFilerDefaults(validated, observed, filers.is === 'changed' || isSaved(validated, observed));
  const readyMasters = observed.get({ kind: StatefulSets, name: `${seaweed.name}-master` })?.status?.readyReplicas ?? 0;
  const hasQuorum = readyMasters >= quorumOf(seaweed);
  const { pools, drain } = scalingOf(seaweed, observed, { now, hasQuorum });
  const migration = migrationOf({ seaweed, observed, filers, now, hasQuorum });
  const schedule = observed.owner.metadata.annotations?.[BALANCE_SCHEDULE];
  const children = childrenOf(seaweed, pools);
  const all = [
    ...childrenDuring(migration, seaweed, observed, drain ? children.map(withoutWorkers) : children),
    // Balancing would move volumes back to the server that is being emptied.
    ...(schedule === undefined ? [] : [balancerOf(seaweed, schedule, drain !== undefined)]),
    ...[migration.progress, drain].flatMap((progress) => (progress && progress.is !== 'waiting' ? progress.job : [])),
  ];
  const mayStartDependents = hasQuorum || Boolean(seaweed.spec.master.concurrentStart);
  const wanted = all.filter(({ kind }) => kind !== ServiceMonitors || observed.related.hasMonitors);
  const lacksMonitors = wanted.length < all.length;
  return { seaweed, filers, migration, pools, drain, wanted, mayStartDependents, lacksMonitors };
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

/** The StatefulSet that follows a save. It is dry-run before each step, so that no filer stops for an invalid one. */
export function upcomingChildrenOf({ seaweed, migration }: DesiredState): Child[] {
  const { filer } = seaweed.spec;
  return migration.is === 'saving' && migration.next && filer ? [filerSetOf(seaweed, filer)] : [];
}

/** Only filers are recreated. Masters would lose their quorum, and volume servers their host paths. */
function mayReplace(child: Child, live: Live, { filers, migration }: DesiredState): boolean {
  if (child.labels[COMPONENT] !== 'filer') return false;
  // Its metadata has been saved, or it has none.
  if (migration.is === 'loading' || filers.is === 'changed') return true;
  // A filer that is not yet adopted is not recreated, because adoption must restart nothing.
  return filers.is === 'safe' && hasTemplateHash(live) && isFirstDisk(child, live);
}

export function planOf(desired: DesiredState, observed: ObservedState): Plan {
  const { wanted, mayStartDependents, migration } = desired;
  // A missing quorum only stops a component from being created. One that exists is still repaired.
  const started = new Set([
    'master',
    ...wanted.filter((child) => observed.get(child)).map(({ labels }) => labels[COMPONENT]),
  ]);
  const due = wanted.filter(({ labels }) => mayStartDependents || started.has(labels[COMPONENT]));

  const replaced: LiveChild[] = [];
  const conflicts: string[] = [];
  const children = due.map((child) => {
    const live = observed.get(child);
    const conflict = live && diskConflict(child, live);
    if (!live || !conflict) return child;
    if (!mayReplace(child, live, desired)) conflicts.push(conflict);
    else if (mayStartDependents && observed.owns(live)) {
      replaced.push({ kind: child.kind, live });
      return child;
    }
    return { ...child, template: undefined };
  });

  const ids = new Set(wanted.map(idOf));
  const unwanted = observed
    .owned()
    .filter(({ kind, live }) => !ids.has(idOf({ kind, name: live.metadata.name })))
    .filter(({ live }) => COMPONENTS.includes(componentOf(live) ?? '') && !live.metadata.deletionTimestamp)
    .filter((child) => !isNeededBy(migration, child))
    // Older versions of the SeaweedFS operator mount one whether or not there is a `config`.
    .filter(({ kind, live }) => kind !== ConfigMaps || !observed.isMounted(live));
  for (const { live } of unwanted.filter(({ kind }) => kind === DaemonSets)) {
    conflicts.push(`Troupe cannot drain the DaemonSet ${live.metadata.name}: evacuate its servers, and then delete it`);
  }
  return { children, replaced, conflicts, obsolete: unwanted.filter(({ kind }) => kind !== DaemonSets) };
}
