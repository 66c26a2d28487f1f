import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import { ADDON_NAME_LABEL, type ManifestWork, ManifestWorks } from '../../resources/ocm/work.js';
import { recordNameOf, removeRecord } from '../charts/record.js';
import { ignoringRenderErrors, preview } from '../common/preview.js';
import { examples } from '../common/status.js';
import { type AdopterOf, Adopters, carriesOn } from '../removal/adopters.js';
import { claimsMadeFor, isSecret, mayBeData, mayBringData } from '../removal/data.js';
import { isApproved, whyHeldByManifests } from '../removal/held-revision.js';
import { type KeptData, keptMessage, type KeptObject, keptWith, leftNote, stillKept } from '../removal/kept.js';
import { KeptRecords } from '../removal/kept-records.js';
import { describe, identityOf, idOf, idOfManifest, type Manifest } from '../templates/manifest.js';
import { isOffline } from './progress.js';
import type { Scene } from './scene.js';
import { adopts } from './spec.js';
import { isRetentionApplied, manifestsOf, orphanedIn } from './work-retention.js';
import type { WorkWriter } from './work-writer.js';

/** Objects that leave an install's works, by what the agent does with them. */
interface Outcome {
  readonly deleted: readonly Manifest[];
  readonly orphaned: readonly Manifest[];
  readonly adopted: readonly Manifest[];
}

function outcomeOf(
  works: readonly ManifestWork[],
  leaving: readonly Manifest[],
  adopterOf: AdopterOf | undefined,
): Outcome {
  const staying = new Set(works.flatMap((work) => manifestsOf(work).filter(orphanedIn(work)).map(idOfManifest)));
  const adopted = leaving.filter((manifest) => adopterOf?.(identityOf(manifest)));
  const rest = leaving.filter((manifest) => !adopted.includes(manifest));
  return {
    adopted,
    orphaned: rest.filter((manifest) => staying.has(idOfManifest(manifest))),
    deleted: rest.filter((manifest) => !staying.has(idOfManifest(manifest))),
  };
}

const namesOf = (manifests: readonly Manifest[]): string => examples(manifests.map(identityOf).map(describe), 4);

/** Everything that comes before an object leaves a ManifestWork, by pruning or by an uninstall. */
export class WorkRemoval {
  readonly records: KeptRecords;
  readonly #adopters: Adopters;

  constructor(
    private readonly scene: Scene,
    private readonly writer: WorkWriter,
  ) {
    const { api, hub, context, options } = scene;
    this.records = new KeptRecords(api, hub.namespace);
    this.#adopters = new Adopters(scene.name, {
      ...options,
      api,
      clock: context.clock,
      graceMs: options.guard.graceMs,
    });
  }

  /** Why the install may not go from `running` to `wanted` without an approval, if it may not. */
  whyHeld(
    { install, cluster }: { readonly install: Install; readonly cluster: ManagedCluster },
    running: readonly Manifest[],
    wanted: readonly Manifest[],
    newRelease?: string,
  ): string | undefined {
    if (running.length === 0 || !this.scene.options.guard.enabled || isApproved(install, cluster)) return undefined;
    return whyHeldByManifests(running, wanted, newRelease);
  }

  /** Resolves with why these objects may not be pruned yet. Otherwise what stays of them is on record. */
  async beforePruning(
    install: Install,
    cluster: ManagedCluster,
    leaving: readonly Manifest[],
  ): Promise<string | undefined> {
    const adopterOf = await this.#adopters.beforePruning(cluster, revisionOf(install)?.revision ?? '');
    return this.#prepare(install, cluster, { adopterOf, leaving });
  }

  /** The same for all of them. `carriesOn` says that nothing is really being uninstalled. */
  async beforeUninstalling(
    install: Install,
    cluster: ManagedCluster,
  ): Promise<{ pending: string | undefined; carriesOn: boolean }> {
    const { name, options } = this.scene;
    const adopterOf = await this.#adopters.on(cluster);
    const pending = await this.#prepare(install, cluster, { adopterOf });
    // Not from the works, which are gone if an earlier pass was cut short.
    const given = pinnedIn(install.status?.configReferences);
    const rendered = adopterOf && (await preview(options, name, given, cluster).catch(ignoringRenderErrors));
    const objects = rendered?.objects.map(identityOf) ?? [];
    return { pending, carriesOn: carriesOn(objects, (object) => adopterOf?.(object) !== undefined) };
  }

  /** Strikes these objects from what any add-on has kept on the cluster, because they are in use again. */
  async takeBack(cluster: string, arriving: readonly Manifest[]): Promise<void> {
    const { api, addon, name } = this.scene;
    if (!arriving.some((each) => mayBringData(each) || (isSecret(each) && adopts(addon)))) return;
    const ids = new Set(arriving.map(idOfManifest));
    for (const record of await this.records.list(cluster)) {
      const objects = stillKept(record.objects, ids);
      const release = this.#releaseRecordOf(cluster, record.addon);
      const others = record.records.hub.filter((each) => idOf(each) !== idOf(release));
      const isSuperseded = record.addon !== name && objects.length === 0 && others.length < record.records.hub.length;
      if (isSuperseded) await removeRecord({ api, ref: release });
      await this.records.put({
        ...record,
        objects,
        ...(record.addon === name && { records: { member: [], hub: others } }),
      });
    }
  }

  async #prepare(
    install: Install,
    cluster: ManagedCluster,
    { adopterOf, leaving }: { readonly adopterOf: AdopterOf | undefined; readonly leaving?: readonly Manifest[] },
  ): Promise<string | undefined> {
    const { name } = cluster.metadata;
    const ids = leaving && new Set(leaving.map(idOfManifest));
    const isLeaving = (manifest: Manifest): boolean => ids?.has(idOfManifest(manifest)) ?? true;
    await this.writer.protect(
      install,
      adopterOf && ((manifest) => isLeaving(manifest) && adopterOf(identityOf(manifest)) !== undefined),
    );
    const works: ManifestWork[] = [];
    for (const { metadata } of this.scene.worksOn(name)) {
      if (!isDeleting({ metadata })) works.push(await this.writer.read(metadata));
    }
    // A cluster that is being detached while it is away will never answer.
    const unconfirmed =
      isDeleting(cluster) && isOffline(cluster) ? undefined : works.find((work) => !isRetentionApplied(work));
    if (unconfirmed) {
      return `the agent has yet to apply what must stay of the ManifestWork ${unconfirmed.metadata.name}`;
    }
    const objects = works.flatMap(manifestsOf).filter(isLeaving);
    const outcome = outcomeOf(works, objects, adopterOf);
    const isKeptWhole = !leaving && this.writer.retentionOf(install) === 'everything';
    if (!isKeptWhole) await this.#announce(name, outcome, leaving === undefined);
    return undefined;
  }

  /** The agent lets several works have one object, and what another add-on still has is in use. */
  async #unhoused(cluster: string, objects: readonly KeptObject[]): Promise<KeptObject[]> {
    if (objects.length === 0) return [];
    const labelSelector = `${ADDON_NAME_LABEL}!=${this.scene.name}`;
    const works = await this.scene.api.list(ManifestWorks, { namespace: cluster, labelSelector });
    return stillKept(
      objects,
      new Set(
        works
          .filter((work) => !isDeleting(work))
          .flatMap(manifestsOf)
          .map(idOfManifest),
      ),
    );
  }

  #releaseRecordOf(cluster: string, addon: string): KeptObject {
    return {
      apiVersion: 'v1',
      kind: 'Secret',
      namespace: this.scene.hub.namespace,
      name: recordNameOf(cluster, addon),
    };
  }

  async #announce(cluster: string, { deleted, orphaned, adopted }: Outcome, isUninstall: boolean): Promise<void> {
    const { name: addon } = this.scene;
    const made = [...deleted, ...orphaned].flatMap((set) => claimsMadeFor(set).map((claim) => ({ ...claim, set })));
    const lasting = made.filter(({ set }) => orphaned.includes(set) || !mayBeData(set));
    const data = await this.#unhoused(cluster, [
      ...orphaned.filter(mayBeData).map(identityOf),
      ...lasting.map(({ set, ...claim }) => ({ ...claim, of: idOfManifest(set) })),
      // Until its adopter has a Secret, only this add-on's release record knows the generated values in it.
      ...adopted.filter(isSecret).map(identityOf),
    ]);
    if (data.length > 0) {
      const objects = keptWith((await this.records.get(cluster, addon))?.objects ?? [], data);
      const release = this.#releaseRecordOf(cluster, addon);
      const own = [
        this.records.identityOf({ cluster, addon }),
        ...(isUninstall && objects.some(isSecret) ? [release] : []),
      ];
      const records = { member: [], hub: own };
      const kept: KeptData = { version: 1, addon, cluster, objects, deleted: namesOf(deleted) || undefined, records };
      await this.records.put(kept);
      await this.scene.warn('DataKept', keptMessage(kept));
    }
    const left = leftNote({
      'left as their manifests ask, or because the hub cannot see what they hold': orphaned
        .filter((each) => !mayBeData(each))
        .map(identityOf),
      'left to the add-on that adopts them': adopted.map(identityOf),
    });
    if (left) {
      await this.scene.warn('LeftBehind', `${isUninstall ? 'Removed from' : 'Pruned on'} ${cluster}, but ${left}`);
    }
  }
}
