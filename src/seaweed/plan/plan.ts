import { ConfigMaps, DaemonSets, type Live, ServiceMonitors, StatefulSets } from '../kinds.js';
import { BALANCE_SCHEDULE, COMPONENT } from '../marks.js';
import type { Child } from '../render/child.js';
import { childrenOf, idOf } from '../render/children.js';
import { balancerOf } from '../render/jobs.js';
import { LOAD, SAVE } from '../render/migration.js';
import type { Store } from '../spec/schema.js';
import { isCarriedOut, isStamped } from './changes.js';
import { filerSetIn, filerSetOf, type FilerState, filerStateOf, withFilerDefaults } from './filer.js';
import { childrenDuring, isNeededBy } from './migration-children.js';
import { isSaved, type Migration, migrationOf } from './migration.js';
import { type Scaling, scalingOf } from './scaling.js';
import { componentOf, type Found, type Scene } from './scene.js';
import { diskConflict, isFirstDisk } from './storage.js';

/** The children of any other component, such as the SeaweedFS operator's `admin`, are left alone. */
const COMPONENTS = ['master', 'volume', 'filer', 'filer-grpc', 's3', 'ingress', 'drain', 'balance', SAVE, LOAD];

export interface Intent extends Scaling {
  /** Includes the defaults that depend on the live objects. */
  readonly store: Store;
  readonly filers: FilerState;
  readonly migration: Migration;
  /** Everything that should exist once the masters have a quorum. */
  readonly wanted: readonly Child[];
  readonly isGateOpen: boolean;
}

export interface Plan {
  /** What to create or update now, in order. */
  readonly children: readonly Child[];
  /** What has to be deleted and created again, because an immutable field changes. */
  readonly replaced: readonly Found[];
  readonly surplus: readonly Found[];
  /** Why pods cannot be given what the spec asks for. */
  readonly conflicts: readonly string[];
}

export const quorumOf = ({ spec }: Store): number => Math.floor(spec.master.replicas / 2) + 1;

export function intentOf(written: Store, scene: Scene, now: number): Intent {
  const filers = filerStateOf(written, scene);
  const store = withFilerDefaults(written, scene, filers.is === 'changed' || isSaved(written, scene));
  const readyMasters = scene.get({ kind: StatefulSets, name: `${store.name}-master` })?.status?.readyReplicas ?? 0;
  const hasQuorum = readyMasters >= quorumOf(store);
  const { pools, drain } = scalingOf(store, scene, { now, hasQuorum });
  const migration = migrationOf({ store, scene, filers, now, hasQuorum });
  const schedule = scene.seaweed.metadata.annotations?.[BALANCE_SCHEDULE];
  const wanted = [
    ...childrenDuring(migration, childrenOf(store, pools), store, scene),
    // Balancing would move volumes back to the server that is being emptied.
    ...(schedule === undefined ? [] : [balancerOf(store, schedule, drain !== undefined)]),
    ...(drain && drain.is !== 'waiting' ? [drain.job] : []),
  ];
  const isGateOpen = hasQuorum || Boolean(store.spec.master.concurrentStart);
  return { store, filers, migration, pools, drain, wanted, isGateOpen };
}

/**
 * Whether a workload that is not yet adopted has a pending change. Only the old `observedGeneration` records that, so
 * it must not advance.
 */
export function awaitsChange(intent: Intent, scene: Scene): boolean {
  const workloads = intent.wanted.flatMap((child) => (child.template && scene.get(child)) ?? []);
  return (!isCarriedOut(scene.seaweed) && !workloads.every(isStamped)) || filerAwaitsChange(intent, scene);
}

/** The same check for filers that are not durable, whose change takes several reconciles. */
export function filerAwaitsChange({ store, filers }: Intent, scene: Scene): boolean {
  const set = filerSetIn(store, scene);
  return filers.is === 'changed' && !isCarriedOut(scene.seaweed) && set !== undefined && !isStamped(set);
}

/** The StatefulSet that follows a save. It is dry-run before each step, so that no filer stops for an invalid one. */
export function upcomingOf({ store, migration }: Intent): Child[] {
  return migration.is === 'saving' && migration.next && store.spec.filer ? [filerSetOf(store, store.spec.filer)] : [];
}

/** Only filers are recreated. Masters would lose their quorum, and volume servers their host paths. */
function mayReplace(child: Child, live: Live, { filers, migration }: Intent): boolean {
  if (child.labels[COMPONENT] !== 'filer') return false;
  // Its metadata has been saved, or it has none.
  if (migration.is === 'loading' || filers.is === 'changed') return true;
  // A filer that is not yet adopted is not recreated, because adoption must restart nothing.
  return filers.is === 'safe' && isStamped(live) && isFirstDisk(child, live);
}

export function planOf(intent: Intent, scene: Scene): Plan {
  const { wanted, isGateOpen, migration } = intent;
  // A missing quorum only stops a component from being created. One that exists is still repaired.
  const started = new Set([
    'master',
    ...wanted.filter((child) => scene.get(child)).map(({ labels }) => labels[COMPONENT]),
  ]);
  const due = wanted
    .filter(({ labels }) => isGateOpen || started.has(labels[COMPONENT]))
    .filter(({ kind }) => kind !== ServiceMonitors || scene.hasMonitors);

  const replaced: Found[] = [];
  const conflicts: string[] = [];
  const children = due.map((child) => {
    const live = scene.get(child);
    const conflict = live && diskConflict(child, live);
    if (!live || !conflict) return child;
    if (!mayReplace(child, live, intent)) conflicts.push(conflict);
    else if (isGateOpen && scene.owns(live)) {
      replaced.push({ kind: child.kind, live });
      return child;
    }
    return { ...child, template: undefined };
  });

  const ids = new Set(wanted.map(idOf));
  const unwanted = scene
    .owned()
    .filter(({ kind, live }) => !ids.has(idOf({ kind, name: live.metadata.name })))
    .filter(({ live }) => COMPONENTS.includes(componentOf(live) ?? '') && !live.metadata.deletionTimestamp)
    .filter((found) => !isNeededBy(migration, found))
    // Older versions of the SeaweedFS operator mount one whether or not there is a `config`.
    .filter(({ kind, live }) => kind !== ConfigMaps || !scene.isMounted(live));
  for (const { live } of unwanted.filter(({ kind }) => kind === DaemonSets)) {
    conflicts.push(`Troupe cannot drain the DaemonSet ${live.metadata.name}: evacuate its servers, and then delete it`);
  }
  return { children, replaced, conflicts, surplus: unwanted.filter(({ kind }) => kind !== DaemonSets) };
}
