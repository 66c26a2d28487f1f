import { pruningRetentionOf } from '../../domain/addon/spec.js';
import { waiting } from '../../domain/install/errors.js';
import { isOffline } from '../../domain/install/progress.js';
import { identityOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { deletesData, isSecret, mayBeData, mayBringData } from '../../domain/removal/data.js';
import { isDeleting } from '../../resources/meta.js';
import type { ManifestWork } from '../../resources/ocm/work.js';
import type { AdopterOf } from '../adopters.js';
import type { InstallContext } from '../context.js';
import { announceLeaving, recordOnHub } from './kept.js';
import { manifestsOf, orphanedIn, staysWithAgent, whyUnconfirmed } from './retention.js';
import { isHookWork } from './summary.js';
import type { WorkWriter } from './writer.js';

/** The generated Secrets that may be passwords to data. A work marks those for its own data, but not for data kept earlier. */
async function passwordsAmong(context: InstallContext, manifests: readonly Manifest[]): Promise<Set<string>> {
  const { hub, addon, cluster, artifacts, keptRecords } = context;
  const secrets = deletesData(hub.addons.get(addon))
    ? []
    : manifests.filter((each) => isSecret(each) && !deletesData(each));
  if (secrets.length === 0) return new Set();
  const record = await artifacts.summarize(recordOnHub(context));
  const generated = secrets
    .map(idOfManifest)
    .filter((id) => (record.is === 'found' ? record.generated.has(id) : record.is === 'damaged'));
  const hasData = generated.length > 0 && (manifests.some(mayBringData) || (await keptRecords.get(cluster, addon)));
  return new Set(hasData ? generated : []);
}

/**
 * Comes before any object leaves a ManifestWork: tells the work agent what must stay, and puts that on record. It throws
 * until that agent has confirmed. `staying` is what the works have afterwards, and is absent for an uninstall.
 */
export async function prepareRemoval(
  writer: WorkWriter,
  adopterOf: AdopterOf | undefined,
  staying?: readonly Manifest[],
): Promise<void> {
  const { context, store } = writer;
  const read = (): Promise<ManifestWork[]> => {
    const works = store.on(context.cluster, { hooks: !staying }).filter((work) => !isDeleting(work));
    return Promise.all(works.map(({ metadata }) => writer.read(metadata)));
  };
  const wanted = new Set(staying?.map(idOfManifest));
  const all = (await read()).flatMap(manifestsOf);
  const ids = new Set(all.map(idOfManifest).filter((id) => !wanted.has(id)));
  const passwords = await passwordsAmong(context, all);
  const isLeaving = (manifest: Manifest): boolean => ids.has(idOfManifest(manifest));
  const isAdopted = (manifest: Manifest): boolean => adopterOf?.(identityOf(manifest)) !== undefined;
  const isPassword = (manifest: Manifest): boolean => passwords.has(idOfManifest(manifest));
  const isOrphan = (manifest: Manifest): boolean =>
    isLeaving(manifest) && (isAdopted(manifest) || isPassword(manifest));
  const isKeptWhole = writer.retention === 'everything';
  const pruning = pruningRetentionOf(context.hub.addons.get(context.addon));
  const isPruned = (manifest: Manifest): boolean => isLeaving(manifest) && !staysWithAgent(manifest, pruning);
  await writer.protect({ isOrphan, isPruned: staying && isKeptWhole ? isPruned : undefined });

  const [works, cluster] = [await read(), context.managedCluster];
  // A cluster that is being detached while it is away will never answer.
  const unconfirmed = isDeleting(cluster) && isOffline(cluster) ? undefined : works.map(whyUnconfirmed).find(Boolean);
  if (unconfirmed) throw waiting(unconfirmed);
  if (isKeptWhole && !staying) return;

  const orphans = works.flatMap((work) => manifestsOf(work).filter(orphanedIn(work))).filter(isLeaving);
  const own = orphans.filter((manifest) => !isAdopted(manifest));
  const isData = (manifest: Manifest): boolean => mayBeData(manifest) || isPassword(manifest);
  const applied = works.filter((work) => !isHookWork(work, context.addon)).flatMap(manifestsOf);
  await announceLeaving(context, {
    deleted: applied.filter((manifest) => isLeaving(manifest) && !orphans.includes(manifest)),
    data: own.filter(isData),
    left: own.filter((manifest) => !isData(manifest)),
    adopted: orphans.filter(isAdopted),
    staying,
  });
}
