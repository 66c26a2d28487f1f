import { ConfigMaps, Deployments, Jobs, Services, StatefulSets } from '../kinds.js';
import { COMPONENT, type Labels, SUSPENDED } from '../labels.js';
import type { Child } from '../render/child.js';
import { RETAIN_CLAIMS } from '../render/components.js';
import { SAVE } from '../render/migration.js';
import type { ValidSeaweed } from '../spec/schema.js';
import { filerSetIn, filerSetOf } from './filer.js';
import type { Migration } from './migration.js';
import { componentOf, type LiveChild, type ObservedState, sizeOf } from './observed-state.js';

// How the children differ from the spec while the filers' metadata is being migrated.

/** Includes the ConfigMap, because with a new filer.toml the old filers would open another store after a crash. */
const definesFilers = ({ kind, labels }: Child): boolean =>
  labels[COMPONENT] === 'filer' && (kind === StatefulSets || kind === ConfigMaps);

/** The old filers' StatefulSet, which keeps its pod template, and its size unless one is given. */
function oldFilersOf(seaweed: ValidSeaweed, observed: ObservedState, replicas?: number): Child[] {
  const { filer } = seaweed.spec;
  const live = filerSetIn(seaweed, observed);
  const set = filerSetOf(seaweed, filer ?? { replicas: 1 });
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
function withoutClients(child: Child, { name }: ValidSeaweed): Child {
  const { kind, fields } = child;
  if (kind === Deployments) return { ...child, fields: { ...fields, replicas: 0 } };
  if (kind !== Services || child.name !== `${name}-filer`) return child;
  return { ...child, fields: { ...fields, selector: { ...(fields.selector as Labels), [SUSPENDED]: 'true' } } };
}

export function childrenDuring(
  migration: Migration,
  seaweed: ValidSeaweed,
  observed: ObservedState,
  all: Child[],
): Child[] {
  const { is } = migration;
  const children = is === 'stopping' || is === 'loading' ? all.map((child) => withoutClients(child, seaweed)) : all;
  if (is !== 'saving' && is !== 'stopping') return children;
  const oldFilers = oldFilersOf(seaweed, observed, is === 'stopping' ? migration.replicas : undefined);
  return [...children.filter((child) => !definesFilers(child)), ...oldFilers];
}

/** Whether a migration still needs a live object that would otherwise be pruned. */
export function isNeededBy({ is }: Migration, { kind, live }: LiveChild): boolean {
  if (componentOf(live) === 'filer') return is === 'saving' || is === 'stopping';
  return is === 'stopping' && kind === Jobs && componentOf(live) === SAVE;
}
