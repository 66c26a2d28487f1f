import { z } from 'zod';
import { DELETE_DATA, GENERATED } from '../../resources/marks.js';
import { DELETION_ORPHAN } from '../../resources/ocm/addon.js';
import { memberOf } from '../../resources/values.js';
import { isBuiltIn } from '../apply-order.js';
import {
  annotated,
  groupKindOf,
  type Identity,
  identityOf,
  idOf,
  idOfManifest,
  type Manifest,
  type TypeMeta,
} from '../manifest.js';

// What counts as data, as far as an object's own content can tell.

const RESOURCE_POLICY = 'helm.sh/resource-policy';

const CLAIM = { apiVersion: 'v1', kind: 'PersistentVolumeClaim' };
export const VOLUME_KINDS = [
  CLAIM,
  { apiVersion: 'v1', kind: 'PersistentVolume' },
  { apiVersion: 'snapshot.storage.k8s.io/v1', kind: 'VolumeSnapshot' },
  { apiVersion: 'snapshot.storage.k8s.io/v1', kind: 'VolumeSnapshotContent' },
];

/** A StatefulSet may ask for any number of replicas, and a list of their claims has to end somewhere. */
const MOST_REPLICAS = 200;

interface Annotated {
  readonly metadata: { readonly annotations?: Readonly<Record<string, string>> | undefined };
}

export interface ClaimTemplates {
  readonly names: readonly string[];
  readonly ordinals: { readonly start: number; readonly count: number };
  /** Whether Kubernetes deletes the claims along with their StatefulSet. */
  readonly cascade: boolean;
}

const statefulSet = z.object({
  spec: z.object({
    replicas: z.number().catch(1),
    ordinals: z.object({ start: z.number() }).catch({ start: 0 }),
    volumeClaimTemplates: z.array(z.object({ metadata: z.object({ name: z.string() }) })).min(1),
    persistentVolumeClaimRetentionPolicy: z.object({ whenDeleted: z.string() }).catch({ whenDeleted: 'Retain' }),
  }),
});

const VOLUMES = new Set(VOLUME_KINDS.map(groupKindOf));

export const isVolume = (object: TypeMeta): boolean => VOLUMES.has(groupKindOf(object));
export const isSecret = (object: TypeMeta): boolean => groupKindOf(object) === 'Secret';

/** On a manifest or an add-on. */
export const deletesData = (object: Annotated | undefined): boolean =>
  object?.metadata.annotations?.[DELETE_DATA] === 'true';

export const isMarkedToKeep = ({ metadata }: Annotated): boolean =>
  metadata.annotations?.[RESOURCE_POLICY]?.trim().toLowerCase() === 'keep';

/** Whether its own annotations say that it is never deleted. */
export const isOrphan = (manifest: Annotated): boolean =>
  DELETION_ORPHAN in (manifest.metadata.annotations ?? {}) || isMarkedToKeep(manifest);

export function claimTemplatesOf(type: TypeMeta, object: unknown): ClaimTemplates | undefined {
  const spec = groupKindOf(type) === 'StatefulSet.apps' ? statefulSet.safeParse(object).data?.spec : undefined;
  return (
    spec && {
      names: spec.volumeClaimTemplates.map(({ metadata }) => metadata.name),
      ordinals: { start: spec.ordinals.start, count: spec.replicas },
      cascade: spec.persistentVolumeClaimRetentionPolicy.whenDeleted === 'Delete',
    }
  );
}

export function isClaimOf(set: Identity, { names }: ClaimTemplates, claim: Identity): boolean {
  const stem = /^(.+)-\d+$/.exec(claim.name)?.[1];
  return (
    claim.kind === CLAIM.kind &&
    claim.namespace === set.namespace &&
    names.some((name) => stem === `${name}-${set.name}`)
  );
}

/** The claims that Kubernetes makes for the replicas that a StatefulSet's manifest asks for. */
export function claimsMadeFor(manifest: Manifest): Identity[] {
  const templates = claimTemplatesOf(manifest, manifest);
  if (!templates) return [];
  const [{ namespace, name }, { start, count }] = [identityOf(manifest), templates.ordinals];
  return templates.names.flatMap((template) =>
    Array.from({ length: Math.min(count, MOST_REPLICAS) }, (_, i) => ({
      ...CLAIM,
      namespace,
      name: `${template}-${name}-${start + i}`,
    })),
  );
}

/** The ids of the claims that a manifest's pods mount. */
export function claimsUsedBy(manifest: Manifest): string[] {
  const namespace = manifest.metadata.namespace || 'default';
  const claimsIn = (value: unknown): string[] =>
    Object.entries(typeof value === 'object' && value !== null ? value : {}).flatMap(([key, member]) =>
      key === 'claimName' && typeof member === 'string'
        ? idOf({ ...CLAIM, namespace, name: member })
        : claimsIn(member),
    );
  return claimsIn(manifest.spec);
}

/** Whether it is a SeaweedFS Bucket whose objects are deleted with it. */
export const deletesBucket = (type: TypeMeta, object: unknown): boolean =>
  groupKindOf(type) === 'Bucket.seaweed.seaweedfs.com' &&
  memberOf(memberOf(object, 'spec'), 'reclaimPolicy') === 'Delete';

/** Whether deleting its object is sure to delete data. */
export function isData(manifest: Manifest): boolean {
  const opensData = isSecret(manifest) && manifest.metadata.annotations?.[GENERATED] === 'true';
  const cascades = Boolean(claimTemplatesOf(manifest, manifest)?.cascade) || deletesBucket(manifest, manifest);
  return isVolume(manifest) || opensData || cascades;
}

/** Whether deleting it may delete data. Only the cluster knows what a custom resource owns. */
export const mayBeData = (manifest: Manifest): boolean => isData(manifest) || !isBuiltIn(manifest);

/** Whether an install with this manifest may have data. */
export const mayBringData = (manifest: Manifest): boolean =>
  !deletesData(manifest) && (mayBeData(manifest) || claimTemplatesOf(manifest, manifest) !== undefined);

const REFERENCE = /^(configMap|secret)(Ref|KeyRef)?$/;

/** The ids of the ConfigMaps and Secrets that a workload mounts or takes variables from. */
export function configsUsedBy({ metadata: { namespace }, spec }: Manifest): string[] {
  const usedIn = (value: unknown): string[] =>
    Object.entries(typeof value === 'object' && value !== null ? value : {}).flatMap(([key, member]) => {
      const name = memberOf(member, 'secretName') ?? memberOf(member, 'name');
      if (!REFERENCE.test(key) || typeof name !== 'string') return usedIn(member);
      return idOf({ apiVersion: 'v1', kind: key.startsWith('secret') ? 'Secret' : 'ConfigMap', namespace, name });
    });
  return usedIn(memberOf(spec, 'template'));
}

/** Marks the generated Secrets as data, if the install has any other. This is for ManifestWorks, where only manifests are known. */
export function withGeneratedMarks(
  objects: readonly Manifest[],
  generated: readonly { readonly id: string }[],
  hasData = objects.some(mayBringData),
): Manifest[] {
  const ids = new Set(hasData ? generated.map(({ id }) => id) : []);
  return objects.map((each) => (ids.has(idOfManifest(each)) ? annotated(each, { [GENERATED]: 'true' }) : each));
}

export const asOrphan = (manifest: Manifest): Manifest => annotated(manifest, { [DELETION_ORPHAN]: '' });
