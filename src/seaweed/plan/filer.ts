import { isSame } from '../../index.js';
import { ConfigMaps, type Live, type LiveContainer, type LivePodSpec, type Pod, StatefulSets } from '../kinds.js';
import { type Child, ordinals } from '../render/child.js';
import { filerChildren } from '../render/components.js';
import {
  defaultMountPathOf,
  type FilerStorage,
  isConfigMount,
  lifetimeOf,
  metadataStoreOf,
} from '../spec/durability.js';
import { poolsOf } from '../spec/pools.js';
import type { Filer, Persistence, ValidSeaweed } from '../spec/schema.js';
import { checkedSize } from '../spec/size.js';
import { adoptionConflict, hasTemplateHash, needsRestart } from './changes.js';
import { type ObservedState, ordinalIn, sizeOf } from './observed-state.js';
import { diskConflict } from './storage.js';

// Works out where the running filers keep their metadata, and whether applying the spec would lose it. The location is
// read from the live objects, because the spec describes only the desired state.

const DEFAULT_CLASS = 'storageclass.kubernetes.io/is-default-class';
const NO_PROVISIONER = 'kubernetes.io/no-provisioner';

export const filerSetIn = ({ name }: ValidSeaweed, observed: ObservedState): Live | undefined =>
  observed.get({ kind: StatefulSets, name: `${name}-filer` });

export function filerSetOf(seaweed: ValidSeaweed, filer: Filer): Child {
  const set = filerChildren(seaweed, filer).find(({ kind }) => kind === StatefulSets);
  if (!set) throw new Error('a filer was rendered without a StatefulSet');
  return set;
}

const containerIn = (pod: LivePodSpec | undefined): LiveContainer | undefined =>
  pod?.containers?.find(({ name }) => name === 'filer') ?? pod?.containers?.[0];

function storageIn(pod: LivePodSpec, observed: ObservedState): FilerStorage {
  const { env, volumeMounts = [] } = containerIn(pod) ?? {};
  const configMap = observed.get({ kind: ConfigMaps, name: `${observed.owner.metadata.name}-filer` });
  const volume = configMap && pod.volumes?.find((each) => each.configMap?.name === configMap.metadata.name);
  const own = volumeMounts.find((mount) => isConfigMount(mount) && mount.name === volume?.name);
  return {
    env,
    config: own && configMap?.data?.['filer.toml'],
    volumes: pod.volumes,
    volumeMounts: volumeMounts.filter((mount) => mount !== own),
  };
}

/** The pods of a StatefulSet that was deleted with `--cascade=orphan`. A new one would adopt and restart them. */
const orphansIn = ({ related: { filerPods } }: ObservedState): Pod[] =>
  filerPods.filter(({ metadata }) => !metadata.ownerReferences?.length && !metadata.deletionTimestamp);

/** The storage of the filers that exist, if they would lose their metadata by stopping. */
function nonDurableIn(seaweed: ValidSeaweed, observed: ObservedState): FilerStorage | undefined {
  const { filer } = seaweed.spec;
  const set = filerSetIn(seaweed, observed);
  // Troupe never changes a StatefulSet that has another owner, and deletes only one that the Seaweed owns.
  const { owner } = observed;
  if (set && (filer ? adoptionConflict(filerSetOf(seaweed, filer), set, owner) : !observed.owns(set))) return undefined;
  const pods = set ? [set.spec?.template?.spec] : filer ? orphansIn(observed).map(({ spec }) => spec) : [];
  return pods.flatMap((pod) => (pod ? storageIn(pod, observed) : [])).find((it) => lifetimeOf(it) !== 'durable');
}

/** With no default StorageClass the claim would never bind, so it uses the volume servers' class if that is dynamic. */
function fallbackClassOf({ name, spec }: ValidSeaweed, observed: ObservedState): string | undefined {
  const classes = observed.related.storageClasses;
  if (classes.some(({ metadata }) => metadata.annotations?.[DEFAULT_CLASS] === 'true')) return undefined;
  const dynamic = classes.filter(({ provisioner }) => provisioner !== NO_PROVISIONER);
  return poolsOf(name, spec)
    .map(({ settings }) => settings.storageClassName)
    .find((wanted) => dynamic.some(({ metadata }) => metadata.name === wanted));
}

/** Enables persistence if the spec does not say and the store needs it. A filer that has a claim keeps it. */
function durableByDefault(seaweed: ValidSeaweed, filer: Filer, observed: ObservedState): Filer {
  const { persistence = {} } = filer;
  if (persistence.enabled !== undefined) return filer;
  const { volumeClaimTemplates: [claim] = [], template } = filerSetIn(seaweed, observed)?.spec ?? {};
  const mount = containerIn(template?.spec)?.volumeMounts?.find(({ name }) => name === claim?.metadata.name);
  const stays = mount && lifetimeOf({ ...filer, persistence: { enabled: true, ...mount } }) === 'durable';
  const mountPath = stays ? mount.mountPath : (defaultMountPathOf(filer) ?? mount?.mountPath);
  if (!mountPath) return filer;
  const storageClassName = claim ? claim.spec.storageClassName : fallbackClassOf(seaweed, observed);
  return {
    ...filer,
    persistence: {
      ...{ subPath: mount?.subPath, storageClassName, ...persistence },
      enabled: true,
      mountPath: persistence.mountPath || mountPath,
    },
  };
}

/** The filer settings that match the live StatefulSet. A StatefulSet without a claim is not given the default one. */
const asRendered = (seaweed: ValidSeaweed, filer: Filer, set: Live, observed: ObservedState): Filer =>
  set.spec?.volumeClaimTemplates?.length ? durableByDefault(seaweed, filer, observed) : filer;

/** Adds the default claim, unless only that would restart the filers. `restarts` says that they restart anyway. */
export function withFilerDefaults(seaweed: ValidSeaweed, observed: ObservedState, restarts: boolean): ValidSeaweed {
  const { filer } = seaweed.spec;
  if (!filer) return seaweed;
  const set = filerSetIn(seaweed, observed);
  const kept = set && !restarts ? asRendered(seaweed, filer, set, observed) : undefined;
  const isKept = set && kept && !needsRestart(filerSetOf(seaweed, kept), set, observed.owner);
  return { ...seaweed, spec: { ...seaweed.spec, filer: isKept ? kept : durableByDefault(seaweed, filer, observed) } };
}

/** The storage class and size for a claim that is to hold the filers' metadata. */
export function claimSettingsOf(seaweed: ValidSeaweed, observed: ObservedState): Persistence {
  const { storageClassName, resources } = seaweed.spec.filer?.persistence ?? {};
  return { storageClassName: storageClassName ?? fallbackClassOf(seaweed, observed), resources };
}

/** Whether applying the spec stops a filer, or changes its config so that it would open another store on restart. */
function isDisruptive(seaweed: ValidSeaweed, running: FilerStorage, observed: ObservedState): boolean {
  const { filer } = seaweed.spec;
  const set = filerSetIn(seaweed, observed);
  if (!filer || !set || filer.replicas < sizeOf(set)) return true;
  const wanted = filerSetOf(seaweed, asRendered(seaweed, filer, set, observed));
  if (needsRestart(wanted, set, observed.owner)) return true;
  if (hasTemplateHash(set) && wanted.claims?.length && diskConflict(wanted, set)) return true;
  const [before, after] = [metadataStoreOf(running), metadataStoreOf({ ...running, config: filer.config })];
  return Boolean(filer.config?.trim()) && running.config !== undefined && !isSame(before, after);
}

/** Whether the pod's status proves that it holds no metadata. Without such proof, it is assumed to hold some. */
function isEmpty({ spec, status }: Pod, running: FilerStorage): boolean {
  if (status?.phase === 'Pending' && !status.containerStatuses) return true;
  const { state } = status?.containerStatuses?.find(({ name }) => name === containerIn(spec)?.name) ?? {};
  // An emptyDir outlives a container that has crashed.
  return Boolean(state?.waiting ?? state?.terminated) && (status?.phase === 'Pending' || lifetimeOf(running) !== 'pod');
}

/** The ordinals of the filers that may hold metadata. */
function sourcesIn(seaweed: ValidSeaweed, running: FilerStorage, observed: ObservedState): number[] {
  const ordinalOf = ({ metadata }: Pod): number[] => ordinalIn(metadata.name, `${seaweed.name}-filer-`);
  const set = filerSetIn(seaweed, observed);
  const holding = observed.related.filerPods.filter((pod) => !isEmpty(pod, running));
  if (!set || holding.length > 0) return holding.flatMap(ordinalOf).sort((a, b) => a - b);
  // Skip the save only if the StatefulSet's status agrees that no filer is running.
  const { observedGeneration, replicas = 0, readyReplicas = 0 } = set.status ?? {};
  const agrees = observedGeneration === set.metadata.generation && replicas <= observed.related.filerPods.length;
  return agrees && readyReplicas === 0 ? [] : ordinals(checkedSize(set.metadata.name, sizeOf(set)));
}

export type FilerState =
  /** There is no filer, or it keeps its metadata through a restart. */
  | { readonly is: 'safe' }
  | {
      /** The filer is not durable. `changed` means that the spec asks for a restart. */
      readonly is: 'unchanged' | 'changed';
      readonly storage: FilerStorage;
      readonly sources: readonly number[];
    };

export function filerStateOf(seaweed: ValidSeaweed, observed: ObservedState): FilerState {
  const running = nonDurableIn(seaweed, observed);
  if (!running) return { is: 'safe' };
  const sources = sourcesIn(seaweed, running, observed);
  return { is: isDisruptive(seaweed, running, observed) ? 'changed' : 'unchanged', storage: running, sources };
}
