import { type Identity, idOf, ignoringRenderErrors, type Manifest, plainIdentity } from '../../domain/manifest.js';
import { isSecret, isVolume } from '../../domain/removal/data.js';
import { type KeptData, keptMessage, keptWith, stillKept, type Use, useBy } from '../../domain/removal/kept.js';
import { concurrently } from '../../kube/concurrently.js';
import { isSame } from '../../resources/compare.js';
import { metadataOf } from '../../resources/kind.js';
import { isDeleting } from '../../resources/meta.js';
import { isHook } from '../../sources/helm/output.js';
import { generatedSecretsOf } from '../../sources/helm/passwords.js';
import { ReleaseRecord, releaseRecordIn, removeRecord, type RenderedChart } from '../../sources/helm/record.js';
import { dataAmong } from './data.js';
import { type Entry, INVENTORY_NAMESPACE, inventoryRefOf, InventoryStore, type KeptEntry } from './inventory.js';
import { kindOf } from './live.js';
import type { Target } from './target.js';

// The data that stays when its install lets go of it: choosing it, keeping it on record, and taking it back.

export const releaseRecordOf = (cluster: string, addon: string): Identity =>
  releaseRecordIn(INVENTORY_NAMESPACE, cluster, addon);

/** Those whose content was drawn at random or set on the member, so that no manifest could make them again. */
async function generatedAmong(
  { api, live }: Target,
  secrets: readonly Entry[],
  editions: readonly RenderedChart[] | undefined,
): Promise<Entry[]> {
  const ids = new Set(editions?.flatMap(generatedSecretsOf));
  // A chart whose record is lost or damaged may have generated any of them.
  const isUnknown = editions?.length === 0;
  const generated = await concurrently(secrets, async (entry) => {
    const kind = await kindOf(api, entry);
    const seen = kind && (await live.read(kind, entry));
    return seen && (isUnknown || ids.has(idOf(entry)) || seen.filledIn || entry.fixed) ? [entry] : [];
  });
  return generated.flat();
}

export interface Holdings {
  readonly leaving: readonly Entry[];
  /** The install's other objects. */
  readonly staying: readonly Entry[];
  readonly kept: readonly KeptEntry[];
  /** Unless a template is known to have rendered those that are leaving. */
  readonly mayBeChart: boolean;
}

/** Those of the leaving objects that must stay, and the volumes that they have made. */
export async function dataToKeep(
  target: Target,
  { leaving, staying, kept, mayBeChart }: Holdings,
): Promise<KeptEntry[]> {
  const secrets = leaving.filter((entry) => isSecret(entry) && !entry.borrowed && !entry.disposable);
  const holders = await dataAmong(target, secrets.length > 0 ? [...leaving, ...staying] : leaving);
  const place = { api: target.ownApi, ref: releaseRecordOf(target.cluster, target.addon) };
  const readEditions = async (): Promise<readonly RenderedChart[]> =>
    (await ReleaseRecord.read(place).catch(ignoringRenderErrors))?.editions ?? [];
  const editions = mayBeChart && secrets.length > 0 ? await readEditions() : undefined;
  // No inventory lists a chart's hooks.
  const hasHookVolume = editions?.some(({ pieces }) => pieces.some((each) => isHook(each) && isVolume(each.manifest)));
  const hasData = holders.length > 0 || kept.length > 0 || hasHookVolume;
  const going = holders.filter(({ entry }) => leaving.includes(entry));
  const listed = new Set(staying.map(idOf));
  const made = going.flatMap(({ entry, volumes }) =>
    volumes
      .filter((volume) => !listed.has(idOf(volume)))
      .map((volume) => ({ ...volume, of: idOf(entry), borrowed: true })),
  );
  const own = [
    ...going.filter(({ isData }) => isData).map(({ entry, live }) => ({ ...entry, uid: live.metadata.uid })),
    ...(hasData ? await generatedAmong(target, secrets, editions) : []),
  ];
  return keptWith<KeptEntry>(
    made,
    own.map((entry) => ({ ...plainIdentity(entry), uid: entry.uid, orphan: entry.orphan })),
  );
}

/** Tells the hub what is kept, before the inventory says so and before anything is deleted. */
export async function announceKept(
  { hub, cluster, addon }: Target,
  objects: readonly KeptEntry[],
  { deleted, isUninstall }: { readonly deleted: string | undefined; readonly isUninstall: boolean },
): Promise<void> {
  const inventory = { apiVersion: 'v1', kind: 'ConfigMap', ...inventoryRefOf(cluster, addon) };
  const member = isUninstall ? [inventory, ...(objects.some(isSecret) ? [releaseRecordOf(cluster, addon)] : [])] : [];
  const records = { member, hub: [hub.keptRecords.identityOf({ cluster, addon })] };
  const kept: KeptData = { version: 1, addon, cluster, objects: [...objects], deleted, records };
  await hub.keptRecords.put(kept);
  if (objects.length > 0) await hub.warn('DataKept', keptMessage(kept, await hub.redactor()));
}

/** Cuts an inventory's kept data down to `objects` on the hub. The member's records of a live install are not to be deleted. */
export async function shortenKept(
  { hub }: Pick<Target, 'hub'>,
  { cluster, addon }: InventoryStore,
  objects: readonly KeptEntry[],
  isInstalled: boolean,
): Promise<void> {
  const record = await hub.keptRecords.get(cluster, addon);
  if (!record) return;
  const records = isInstalled ? { ...record.records, member: [] } : record.records;
  await hub.keptRecords.put({ ...record, objects: [...objects], records });
}

/** Strikes these objects from what other add-ons have kept, or their records would advise deleting data that is in use. */
async function takeFromNeighbours(target: Target, use: Use): Promise<void> {
  for (const { cluster, addon, inventory } of await target.inventory.neighbours('any cluster name')) {
    if (!inventory?.kept || isSame(stillKept(inventory.kept, use), inventory.kept)) continue;
    const file = new InventoryStore(target.ownApi, cluster, addon);
    const current = await file.read();
    const kept = stillKept(current.kept ?? [], use);
    await shortenKept(target, file, kept, current.source !== undefined);
    if (kept.length > 0 || current.source) {
      await file.write({ ...current, kept });
      continue;
    }
    if (current.kept?.some(isSecret)) await removeRecord({ api: target.ownApi, ref: releaseRecordOf(cluster, addon) });
    await file.remove();
  }
}

interface Arrival {
  readonly wanted: readonly Manifest[];
  /** Those of the wanted that may take data which another add-on has kept. */
  readonly taking: readonly Manifest[];
  /** Whether the member had the add-on before this pass, and not just its kept data. */
  readonly wasInstalled: boolean;
  /** Called before anything is written. */
  readonly confirm: () => Promise<void>;
}

/** Data that is in use again is no longer on record as kept. Resolves with what still is. */
export async function takeBack(
  target: Target,
  kept: readonly KeptEntry[],
  { wanted, taking, wasInstalled, confirm }: Arrival,
): Promise<readonly KeptEntry[]> {
  if (taking.length > 0) {
    await confirm();
    await takeFromNeighbours(target, useBy(taking));
  }
  if (kept.length === 0) return kept;
  const rest = stillKept(kept, useBy(wanted));
  if (!wasInstalled || !isSame(rest, kept)) {
    await confirm();
    await shortenKept(target, target.inventory, rest, true);
  }
  return rest;
}

/** Those that nobody has deleted. */
export async function stillThere({ ownApi }: Pick<Target, 'ownApi'>, kept: readonly KeptEntry[]): Promise<KeptEntry[]> {
  const present = await concurrently(kept, async (entry) => {
    const kind = await kindOf(ownApi, entry);
    const live = kind && (await ownApi.get(metadataOf(kind), entry));
    return live && !isDeleting(live) && live.metadata.uid === (entry.uid ?? live.metadata.uid) ? [entry] : [];
  });
  return present.flat();
}
