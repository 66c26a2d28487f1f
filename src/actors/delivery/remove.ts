import { z } from 'zod';
import type { KubeApi } from '../../resources/api.js';
import { Crds } from '../../resources/core.js';
import { builtInKind, groupOf, type KindName, metadataOf } from '../../resources/kind.js';
import { isDeleting, type Stored } from '../../resources/meta.js';
import { CRD, describe, groupKindOf, idOf, NAMESPACE } from '../templates/manifest.js';
import { type Entry, INVENTORY_NAMESPACE } from './inventory.js';
import type { Observed } from './live.js';
import { byStage, CUSTOM_STAGE, stageOf } from './parcels.js';
import { type Site, waiting } from './site.js';

/** How long a custom resource may take to go before the operator that would finalize it is deleted anyway. */
const FINALIZING_MS = 2 * 60_000;

const Definitions = builtInKind({ ...Crds, metadataOnly: false } as KindName, {
  spec: z.object({
    group: z.string(),
    scope: z.string(),
    names: z.object({ kind: z.string(), plural: z.string() }),
    versions: z.array(z.object({ name: z.string(), served: z.boolean() })),
  }),
});

/** What Kubernetes itself puts in a namespace, or derives from other objects. */
function isFurniture({ kind }: KindName, { metadata: { name } }: Stored): boolean {
  return (kind === 'ServiceAccount' && name === 'default') || (kind === 'ConfigMap' && name === 'kube-root-ca.crt');
}

const DERIVED = new Set(['Event', 'Endpoints', 'EndpointSlice', 'Lease']);

async function isOccupied(api: KubeApi, namespace: string): Promise<boolean> {
  if (namespace === 'default' || namespace === INVENTORY_NAMESPACE || namespace.startsWith('kube-')) return true;
  const kinds = (await api.discoverAll()).filter(({ namespaced, kind }) => namespaced && !DERIVED.has(kind));
  for (const kind of kinds) {
    // What has an owner goes with it, or has an owner that is counted here, unless the owner is outside the namespace.
    const isDependent = ({ metadata }: Stored): boolean =>
      metadata.ownerReferences?.some((owner) => kinds.some((each) => each.kind === owner.kind)) ?? false;
    const objects = await api.list(metadataOf(kind), { namespace });
    if (objects.some((object) => !isDeleting(object) && !isFurniture(kind, object) && !isDependent(object)))
      return true;
  }
  return false;
}

/** Deleting a namespace or a CRD deletes everything in it, so any doubt counts as use. */
async function isStillUsed({ api, inventory }: Site, entry: Entry): Promise<boolean> {
  const others = (await inventory.others()).flatMap(({ objects }) => objects);
  if (others.some((other) => idOf(other) === idOf(entry))) return true;
  if (groupKindOf(entry) === NAMESPACE) {
    return others.some(({ namespace }) => namespace === entry.name) || isOccupied(api, entry.name).catch(() => true);
  }
  const { spec } = (await api.get(Definitions, entry)) ?? {};
  const version = spec?.versions.find(({ served }) => served)?.name;
  if (!spec || !version) return true;
  const kind = metadataOf({ group: spec.group, version, ...spec.names, namespaced: spec.scope === 'Namespaced' });
  return api.list(kind).then(
    (objects) => objects.length > 0,
    () => true,
  );
}

/** The entry's kind at any version that the member still serves. Nothing means that its CRD is gone. */
export async function kindOf(api: KubeApi, { apiVersion, kind }: Entry): Promise<KindName | undefined> {
  return (
    (await api.discover(apiVersion, kind)) ??
    (await api.discoverAll()).find((each) => each.kind === kind && each.group === groupOf(apiVersion))
  );
}

function isOurs({ addon, cluster }: Site, entry: Entry, live: Observed): boolean {
  const isLabelled = live.addon === addon && live.cluster === cluster;
  return entry.uid === undefined
    ? isLabelled
    : entry.uid === live.metadata.uid && (isLabelled || live.addon === undefined);
}

async function removeOne(site: Site, entry: Entry): Promise<'gone' | 'left' | 'finalizing'> {
  if (entry.orphan || entry.borrowed) return 'gone';
  const kind = await kindOf(site.api, entry);
  const live = kind && (await site.live.read(kind, entry));
  if (!kind || !live) return 'gone';
  if (!isOurs(site, entry, live)) return 'left';
  if (!isDeleting(live)) {
    if ([NAMESPACE, CRD].includes(groupKindOf(entry)) && (await isStillUsed(site, entry))) return 'left';
    await site.api.remove(kind, live);
  }
  if (stageOf(entry) !== CUSTOM_STAGE) return 'gone';
  const since = (await site.live.read(kind, entry))?.metadata.deletionTimestamp;
  return since === undefined ? 'gone' : Date.now() - Date.parse(since) < FINALIZING_MS ? 'finalizing' : 'left';
}

/**
 * Deletes the listed objects that are still the add-on's own, last stage first. Resolves with those that it had to
 * leave, orphans aside.
 */
export async function removeObjects(
  site: Site,
  entries: readonly Entry[],
  onDone?: (entry: Entry) => void,
): Promise<Entry[]> {
  const left: Entry[] = [];
  for (const stage of byStage(entries, stageOf).reverse()) {
    let finalizing: Entry | undefined;
    for (const entry of stage) {
      const result = await removeOne(site, entry);
      if (result === 'left') left.push(entry);
      if (result === 'finalizing') finalizing = entry;
      else onDone?.(entry);
    }
    if (finalizing) throw waiting(`${describe(finalizing)} is being finalized`);
  }
  return left;
}
