import { ApiError, type KubeApi } from '../../resources/api.js';
import { groupOf, type KindName } from '../../resources/kind.js';
import { isDeleting } from '../../resources/meta.js';
import { examples } from '../common/status.js';
import { describe } from '../templates/manifest.js';
import { concurrently } from './concurrently.js';
import type { Entry } from './inventory.js';
import type { Observed } from './live.js';
import { type Site, waiting } from './site.js';
import { byStage, STAGE, stageOf } from './stages.js';
import { isStillUsed } from './usage.js';

/** How long a custom resource may take to go before the operator that would finalize it is deleted anyway. */
const FINALIZING_MS = 2 * 60_000;

/** The entry's kind at any version that the member still serves. Nothing means that its CRD is gone. */
async function kindOf(api: KubeApi, { apiVersion, kind }: Entry): Promise<KindName | undefined> {
  return (
    (await api.discover(apiVersion, kind)) ??
    (await api.discoverAll()).find((each) => each.kind === kind && each.group === groupOf(apiVersion))
  );
}

/** Stricter than what makes an object ours to update: where the uid is known, a namesake is never deleted. */
function isOurs({ addon, cluster }: Site, entry: Entry, live: Observed): boolean {
  const isLabelled = live.addon === addon && live.cluster === cluster;
  if (entry.uid === undefined) return isLabelled;
  return entry.uid === live.metadata.uid && (isLabelled || live.addon === undefined);
}

async function removeOne(site: Site, entry: Entry, staying: readonly Entry[]): Promise<'gone' | 'left' | 'finalizing'> {
  const kind = await kindOf(site.api, entry);
  const live = kind && (await site.live.read(kind, entry));
  if (!kind || !live) return 'gone';
  if (!isOurs(site, entry, live) || live.kept) return 'left';
  if (!isDeleting(live)) {
    if (stageOf(entry) === STAGE.container && (await isStillUsed(site, entry, staying))) return 'left';
    await site.api.remove(kind, live).catch((error: unknown) => {
      const isRefusal = error instanceof ApiError && !error.routine;
      throw isRefusal ? waiting(`${describe(entry)} could not be deleted: ${error.message}`) : error;
    });
  }
  if (stageOf(entry) !== STAGE.custom) return 'gone';
  const since = (await site.live.read(kind, entry))?.metadata.deletionTimestamp;
  if (since === undefined) return 'gone';
  return Date.now() - Date.parse(since) < FINALIZING_MS ? 'finalizing' : 'left';
}

/**
 * Deletes the listed objects that are still the add-on's own, last stage first. Resolves with a note on those that it
 * had to leave, orphans aside. It can be repeated.
 */
export async function removeObjects(
  site: Site,
  entries: readonly Entry[],
  wanted: readonly Entry[] = [],
): Promise<string | undefined> {
  const stays = ({ orphan, borrowed }: Entry): boolean => Boolean(orphan ?? borrowed);
  const removable = entries.filter((entry) => !stays(entry));
  const staying = [...wanted, ...entries.filter(stays)];
  const left: Entry[] = [];
  for (const stage of byStage(removable, (entry) => entry).reverse()) {
    const results = await concurrently(stage, (entry) => removeOne(site, entry, staying));
    const finalizing = stage[results.indexOf('finalizing')];
    if (finalizing) throw waiting(`${describe(finalizing)} is being finalized`);
    left.push(...stage.filter((_, index) => results[index] === 'left'));
  }
  if (left.length === 0) return undefined;
  return `left because they are in use, are marked to keep, are stuck or have changed hands: ${examples(left.map(describe))}`;
}
