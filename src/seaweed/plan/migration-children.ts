import { ConfigMaps, Deployments, Jobs, Services, StatefulSets } from '../kinds.js';
import { COMPONENT, type Labels, SUSPENDED } from '../marks.js';
import type { Child } from '../render/child.js';
import { RETAIN_CLAIMS } from '../render/components.js';
import { SAVE } from '../render/migration.js';
import type { Store } from '../spec/schema.js';
import { filerSetIn, filerSetOf } from './filer.js';
import type { Migration } from './migration.js';
import { componentOf, type Found, type Scene, sizeOf } from './scene.js';

// How the children differ from the spec while the filers' metadata is being migrated.

/**
 * The StatefulSet and ConfigMap of the old filers. With a new filer.toml they would open another store after a crash.
 */
const definesFilers = ({ kind, labels }: Child): boolean =>
  labels[COMPONENT] === 'filer' && (kind === StatefulSets || kind === ConfigMaps);

/** The old filers' StatefulSet, which keeps its pod template, and its size unless one is given. */
function oldFilersOf(store: Store, scene: Scene, replicas?: number): Child[] {
  const { filer } = store.spec;
  const live = filerSetIn(store, scene);
  const set = filerSetOf(store, filer ?? { replicas: 1 });
  const sized = (size: number): Child => ({
    ...set,
    // This is no scale-in, so `enablePVReclaim` does not apply.
    fields: { replicas: size, persistentVolumeClaimRetentionPolicy: RETAIN_CLAIMS },
  });
  if (live) return [{ ...sized(replicas ?? sizeOf(live)), template: undefined, claims: [] }];
  // To stop orphaned pods, create a StatefulSet with zero replicas, which adopts them.
  return filer && replicas === 0 ? [sized(0)] : [];
}

/**
 * Blocks clients, which would see files missing and have their writes overwritten by the load. The S3 gateway is scaled
 * to zero, because it gets the filers' addresses from the masters and so bypasses the Service.
 */
function withoutClients(child: Child, { name }: Store): Child {
  const { kind, fields } = child;
  if (kind === Deployments) return { ...child, fields: { ...fields, replicas: 0 } };
  if (kind !== Services || child.name !== `${name}-filer`) return child;
  return { ...child, fields: { ...fields, selector: { ...(fields.selector as Labels), [SUSPENDED]: 'true' } } };
}

export function childrenDuring(migration: Migration, children: readonly Child[], store: Store, scene: Scene): Child[] {
  const jobs = 'progress' in migration && migration.progress.is !== 'waiting' ? [migration.progress.job] : [];
  const others = children.filter((child) => !definesFilers(child));
  switch (migration.is) {
    case 'none':
    case 'kept':
      return [...children];
    case 'saving':
      return [...others, ...oldFilersOf(store, scene), ...jobs];
    case 'stopping':
      return [...others.map((child) => withoutClients(child, store)), ...oldFilersOf(store, scene, migration.replicas)];
    case 'loading':
      return [...children.map((child) => withoutClients(child, store)), ...jobs];
  }
}

/** Whether a migration still needs a live object that would otherwise be pruned. */
export function isNeededBy({ is }: Migration, { kind, live }: Found): boolean {
  if (componentOf(live) === 'filer') return is === 'saving' || is === 'stopping';
  return is === 'stopping' && kind === Jobs && componentOf(live) === SAVE;
}
