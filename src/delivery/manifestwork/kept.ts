import { adopts } from '../../domain/addon/spec.js';
import { identityOf, idOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { claimsMadeFor, claimsUsedBy, isData, isSecret, mayBringData } from '../../domain/removal/data.js';
import { type KeptObject, keptWith, leftNote, stillKept, unmarked, useBy } from '../../domain/removal/kept.js';
import { metadataOf } from '../../resources/kind.js';
import { isDeleting } from '../../resources/meta.js';
import { ADDON_NAME_LABEL, ManifestWorks } from '../../resources/ocm/work.js';
import type { RecordLocation } from '../../sources/source.js';
import type { InstallContext } from '../context.js';
import { recordIn, type RecordSecret, removeRecord } from '../records.js';
import { manifestsOf } from './retention.js';

/** The objects that leave an install's works, by what the work agent does with them. */
interface Leaving {
  readonly deleted: readonly Manifest[];
  /** Orphans that are data, and the other orphans. */
  readonly data: readonly Manifest[];
  readonly left: readonly Manifest[];
  readonly adopted: readonly Manifest[];
  /** What the works have afterwards. Absent for an uninstall. */
  readonly staying: readonly Manifest[] | undefined;
}

/** A source's record of an install is kept on the hub, since only the work agent reaches the cluster. */
export const recordOnHub = ({ api, hub, cluster, addon }: InstallContext, owner = addon): RecordSecret =>
  recordIn(api, hub.namespace, cluster, owner);

export async function otherRecordsOn(context: InstallContext): Promise<Map<string, RecordLocation>> {
  const { api, hub, cluster, addon, keptRecords } = context;
  const kept = await keptRecords.list(cluster);
  const installs = await api.list(metadataOf(hub.addonApi.installs), { namespace: cluster });
  const others = [...kept.map((each) => each.addon), ...installs.map(({ metadata }) => metadata.name)];
  return new Map(others.filter((other) => other !== addon).map((other) => [other, recordOnHub(context, other)]));
}

/** The work agent lets several works have one object, and what another add-on still has is in use. */
async function manifestsOfOthers({ api, addon, cluster }: InstallContext): Promise<Manifest[]> {
  const works = await api.list(ManifestWorks, { namespace: cluster, labelSelector: `${ADDON_NAME_LABEL}!=${addon}` });
  return works.filter((work) => !isDeleting(work)).flatMap(manifestsOf);
}

/** Puts what stays on record, and names it in Events. */
export async function announceLeaving(context: InstallContext, leaving: Leaving): Promise<void> {
  const { deleted, data, left, adopted, staying } = leaving;
  const before = (await context.keptRecords.get(context.cluster, context.addon))?.objects ?? [];
  const sets = [...data, ...left, ...deleted.filter((manifest) => !isData(manifest))];
  const added: KeptObject[] = [
    ...data.map(identityOf),
    ...sets.flatMap((set) => claimsMadeFor(set).map((claim) => ({ ...claim, of: idOfManifest(set) }))),
    // Until its adopter has applied a Secret, only this add-on's release record knows the generated values in it.
    ...adopted.filter(isSecret).map((secret) => ({ ...identityOf(secret), inUse: true })),
  ];
  const isUninstall = staying === undefined;
  if (added.length > 0 || (isUninstall && deleted.length > 0 && before.length > 0)) {
    const use = useBy([...(staying ?? []), ...(await manifestsOfOthers(context))]);
    const objects = stillKept(keptWith(unmarked(before), added), use);
    const hub = isUninstall && objects.some(isSecret) ? [recordOnHub(context).ref] : [];
    await context.announceKept(objects, deleted.map(identityOf), { member: [], hub });
  }
  const note = leftNote({
    'left as their manifests ask, or because the hub cannot see what they hold': left.map(identityOf),
    'left to the add-on that adopts them': adopted.map(identityOf),
  });
  await context.warnOfLeft(note, isUninstall ? 'Removed from' : 'Pruned on');
}

/**
 * Takes these objects off the record of what any add-on has kept on the cluster, because they are in use again. The work
 * agent may still refuse an executor, so an add-on that has one never deletes another add-on's record of generated values.
 */
export async function takeBack(
  context: InstallContext,
  added: readonly Manifest[],
  { hasRecord, hasExecutor }: { readonly hasRecord: boolean; readonly hasExecutor: boolean },
): Promise<void> {
  const { hub, addon, cluster, keptRecords } = context;
  const mayTakeData = (each: Manifest): boolean =>
    hasRecord ||
    mayBringData(each) ||
    claimsUsedBy(each).length > 0 ||
    (isSecret(each) && adopts(hub.addons.get(addon)));
  if (!added.some(mayTakeData)) return;
  for (const kept of await keptRecords.list(cluster)) {
    const objects = stillKept(kept.objects, useBy(added));
    const record = recordOnHub(context, kept.addon);
    const others = kept.records.hub.filter((each) => idOf(each) !== idOf(record.ref));
    const isOwn = kept.addon === addon;
    if (!isOwn && !hasExecutor && objects.length === 0 && others.length < kept.records.hub.length) {
      await removeRecord(record);
    }
    await keptRecords.put({ ...kept, objects, ...(isOwn && { records: { member: [], hub: others } }) });
  }
}
