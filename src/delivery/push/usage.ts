import { definitionOf } from '../../domain/crd.js';
import { groupKindOf, idOf, NAMESPACE } from '../../domain/manifest.js';
import { ignoring, type KubeApi } from '../../kube/api.js';
import { Crds } from '../../resources/core.js';
import { type KindName, metadataOf } from '../../resources/kind.js';
import { isDeleting, type Stored } from '../../resources/meta.js';
import { type Entry, INVENTORY_NAMESPACE } from './inventory.js';
import type { Target } from './target.js';

/** Kinds that only report on other objects, and outlast them. */
const DERIVED = new Set(['Event', 'Endpoints', 'EndpointSlice', 'Lease']);

/** What Kubernetes itself puts in every namespace. */
function isCreatedByKubernetes({ kind }: KindName, { metadata: { name } }: Stored): boolean {
  return (kind === 'ServiceAccount' && name === 'default') || (kind === 'ConfigMap' && name === 'kube-root-ca.crt');
}

async function isOccupied(api: KubeApi, namespace: string): Promise<boolean> {
  if (namespace === 'default' || namespace === INVENTORY_NAMESPACE || namespace.startsWith('kube-')) return true;
  const namespaced = (await api.discoverAll()).filter((kind) => kind.namespaced && !DERIVED.has(kind.kind));
  const counted = new Set(namespaced.map(({ group, kind }) => (group ? `${kind}.${group}` : kind)));
  // Such an object's owner is in the namespace too: it is either counted itself, or gone and about to take it along.
  const isDependent = ({ metadata: { ownerReferences = [] } }: Stored): boolean =>
    ownerReferences.length > 0 && ownerReferences.every((owner) => counted.has(groupKindOf(owner)));
  for (const kind of namespaced) {
    // A kind may cease to be served meanwhile, not least because this same removal deletes its CRD.
    const objects = (await api.list(metadataOf(kind), { namespace }).catch(ignoring(404))) ?? [];
    if (objects.some((object) => !isDeleting(object) && !isCreatedByKubernetes(kind, object) && !isDependent(object))) {
      return true;
    }
  }
  return false;
}

async function hasInstances(api: KubeApi, crd: Entry, listed: readonly Entry[]): Promise<boolean> {
  const spec = definitionOf(await api.get({ ...Crds, metadataOnly: false }, crd));
  const version = spec?.versions.find(({ served }) => served)?.name;
  const plural = spec?.names.plural;
  if (!spec || !version || !plural) return true;
  if (listed.some((entry) => groupKindOf(entry) === `${spec.names.kind}.${spec.group}`)) return true;
  const kind = { group: spec.group, version, ...spec.names, plural, namespaced: spec.scope === 'Namespaced' };
  return (await api.list(metadataOf(kind))).length > 0;
}

/**
 * Deleting a namespace or a CRD deletes everything in it, so any doubt counts as use. `staying` is what remains of the
 * add-on's own inventory.
 */
export async function isStillUsed(
  { ownApi, inventory }: Target,
  container: Entry,
  staying: readonly Entry[],
): Promise<boolean> {
  const others = await inventory.others('any cluster name');
  if (others.some((other) => !other.inventory)) return true;
  const listed = [...staying, ...others.flatMap((other) => other.inventory?.objects ?? [])];
  if (listed.some((entry) => idOf(entry) === idOf(container))) return true;
  if (groupKindOf(container) !== NAMESPACE) return hasInstances(ownApi, container, listed).catch(() => true);
  if (listed.some(({ namespace }) => namespace === container.name)) return true;
  return isOccupied(ownApi, container.name).catch(() => true);
}
