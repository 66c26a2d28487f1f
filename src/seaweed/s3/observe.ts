import { ignoring, keyOf, type KubeApi, metadataOf } from '../../index.js';
import type { ClusterContext } from '../context.js';
import { Namespaces } from '../kinds.js';
import { refusalIn } from '../writer.js';
import { assess, type Assessed, hasFinalizer, isDeleting, type Listed, withinLimit } from './assess.js';
import { Grants, type Permission, type Permits, permitsOf, readGrant, selectsByLabel } from './grants.js';
import { S3_KINDS } from './kinds.js';
import { type SeaweedRef, seaweedOf } from './references.js';

// Watches only trigger a pass. What is missing here loses its keys, so every read is uncached.

const Crds = metadataOf({
  group: 'apiextensions.k8s.io',
  version: 'v1',
  kind: 'CustomResourceDefinition',
  plural: 'customresourcedefinitions',
  namespaced: false,
});

export interface Observed {
  /** Oldest first. */
  readonly objects: readonly Assessed[];
  readonly permits: Permits;
  /** Why a list is missing, if one is. The rest then only says which objects to tell. */
  readonly refusal: string | undefined;
}

const orderOf = ({ object: { metadata } }: Listed): string => `${metadata.creationTimestamp ?? ''} ${keyOf(metadata)}`;

/** Deleting a CRD deletes all of its objects, and whoever uninstalls an operator does not ask for their data to go. */
async function keepingDataOfDeletedCrd(api: KubeApi, assessed: Assessed): Promise<Assessed> {
  const { kind, referrer } = assessed;
  if (!kind.holdsData || referrer.is !== 'deleting' || referrer.reclaimPolicy === 'Retain') return assessed;
  const crd = await api.get(Crds, { name: `${kind.plural}.${kind.group}` }).catch(ignoring(403));
  return crd && isDeleting(crd) ? { ...assessed, referrer: { ...referrer, reclaimPolicy: 'Retain' } } : assessed;
}

/** Reads the objects that refer to a Seaweed, and the grants that they depend on. */
export async function observe(seaweed: SeaweedRef, { api, warnings, watches }: ClusterContext): Promise<Observed> {
  const refusals: string[] = [];
  // A kind that does not exist has no objects.
  const listed = <T>(list: Promise<T[]>): Promise<T[]> =>
    list.catch(ignoring(404)).then(
      (objects = []) => objects,
      (error: unknown) => (refusals.push(refusalIn(error)), []),
    );

  const permissions: Permission[] = [];
  for (const object of await listed(api.list(Grants))) {
    const grant = readGrant(object);
    if (grant.is === 'valid') permissions.push(grant.permission);
    else await warnings.give({ kind: Grants, object, reason: 'InvalidSpec', message: grant.message });
  }

  const isShared =
    watches.s3.hasForeignReferrers(seaweed) || permissions.some(({ namespace }) => namespace === seaweed.namespace);
  const query = { namespace: isShared ? undefined : seaweed.namespace };
  const lists = await Promise.all(
    S3_KINDS.map(async (kind) => (await listed(api.list(kind, query))).map((object) => ({ kind, object }))),
  );
  const referrers = lists
    .flat()
    .filter(({ kind, object }) => keyOf(seaweedOf(kind, object)) === keyOf(seaweed))
    // One that is deleted and has lost its finalizer only waits for someone else's.
    .filter(({ kind, object }) => !isDeleting(object) || hasFinalizer(kind, object))
    .sort((a, b) => (orderOf(a) < orderOf(b) ? -1 : 1));

  const needsLabels = referrers.length > 0 && permissions.some(selectsByLabel);
  if (needsLabels) watches.s3.watchNamespaces();
  const namespaces = needsLabels ? await listed(api.list(Namespaces)) : [];
  const labels = new Map(namespaces.map(({ metadata }) => [metadata.name, metadata.labels ?? {}]));

  const [refusal] = refusals.sort();
  const permits = permitsOf(permissions, labels);
  const objects: Assessed[] = [];
  // An object is not told that it lacks a grant which Troupe may have failed to read.
  for (const each of referrers) {
    objects.push(await keepingDataOfDeletedCrd(api, assess(each, refusal ? () => true : permits)));
  }
  return { objects: withinLimit(objects), permits, refusal };
}
