import { ConfigMaps, DaemonSets, ServiceMonitors, StatefulSets } from '../kinds.js';
import { BALANCE_SCHEDULE, COMPONENT } from '../marks.js';
import type { Child } from '../render/child.js';
import { childrenOf, idOf } from '../render/children.js';
import { balancerOf } from '../render/jobs.js';
import type { Store } from '../spec/schema.js';
import { isCarriedOut, isStamped } from './changes.js';
import { type Scaling, scalingOf } from './scaling.js';
import { componentOf, type Found, type Scene } from './scene.js';
import { diskConflict, isFirstDisk } from './storage.js';

/** The children of any other component, such as the SeaweedFS operator's `admin`, are left alone. */
const COMPONENTS = ['master', 'volume', 'filer', 'filer-grpc', 's3', 'ingress', 'drain', 'balance'];

export interface Intent extends Scaling {
  /** Everything that should exist once the masters have a quorum. */
  readonly wanted: readonly Child[];
  readonly isGateOpen: boolean;
}

export interface Plan {
  /** What to create or keep up now, in order. */
  readonly children: readonly Child[];
  /** What has to go before it can be made as it should be. */
  readonly replaced: readonly Found[];
  readonly surplus: readonly Found[];
  /** Why pods cannot be given what the spec asks for. */
  readonly conflicts: readonly string[];
}

export const quorumOf = ({ spec }: Store): number => Math.floor(spec.master.replicas / 2) + 1;

export function intentOf(store: Store, scene: Scene, now: number): Intent {
  const readyMasters = scene.get({ kind: StatefulSets, name: `${store.name}-master` })?.status?.readyReplicas ?? 0;
  const hasQuorum = readyMasters >= quorumOf(store);
  const { pools, drain } = scalingOf(store, scene, { now, hasQuorum });
  const schedule = scene.seaweed.metadata.annotations?.[BALANCE_SCHEDULE];
  const wanted = [
    ...childrenOf(store, pools),
    // Balancing would move volumes back to the server that is being emptied.
    ...(schedule === undefined ? [] : [balancerOf(store, schedule, drain !== undefined)]),
    ...(drain && drain.is !== 'waiting' ? [drain.job] : []),
  ];
  return { pools, drain, wanted, isGateOpen: hasQuorum || Boolean(store.spec.master.concurrentStart) };
}

/** Whether only the status still tells that a workload, which is yet to be adopted, is behind the spec. */
export function awaitsChange({ wanted }: Intent, scene: Scene): boolean {
  const workloads = wanted.flatMap((child) => (child.template && scene.get(child)) ?? []);
  return !isCarriedOut(scene.seaweed) && !workloads.every(isStamped);
}

export function planOf({ wanted, isGateOpen }: Intent, scene: Scene): Plan {
  // The gate keeps a component from starting. One that has started is still repaired when the quorum is lost.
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
    // Only a filer is made again: masters would lose their quorum, and volume servers their host paths. One that has
    // not been adopted is not, because taking over restarts nothing.
    const mayReplace = child.labels[COMPONENT] === 'filer' && isStamped(live);
    if (!mayReplace || !isFirstDisk(child, live)) conflicts.push(conflict);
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
    // Older versions of the SeaweedFS operator mount one whether or not there is a `config`.
    .filter(({ kind, live }) => kind !== ConfigMaps || !scene.isMounted(live));
  for (const { live } of unwanted.filter(({ kind }) => kind === DaemonSets)) {
    conflicts.push(`Troupe cannot drain the DaemonSet ${live.metadata.name}: evacuate its servers, and then delete it`);
  }
  return { children, replaced, conflicts, surplus: unwanted.filter(({ kind }) => kind !== DaemonSets) };
}
