import type { AddonContext } from '../../actors/addon/context.js';
import { adopts } from '../../domain/addon/spec.js';
import { describe, identityOf, idOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { claimsMadeFor, claimsUsedBy, isData, isSecret, mayBringData } from '../../domain/removal/data.js';
import {
  type KeptData,
  keptMessage,
  type KeptObject,
  keptWith,
  leftNote,
  stillKept,
  unmarked,
  useBy,
} from '../../domain/removal/kept.js';
import { examples } from '../../resources/examples.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { hasChart, revisionOf } from '../../resources/ocm/references.js';
import { ADDON_NAME_LABEL, ManifestWorks } from '../../resources/ocm/work.js';
import { redactorFor } from '../../sources/helm/inputs.js';
import { releaseRecordIn, removeRecord } from '../../sources/helm/record.js';
import { KeptRecords } from '../kept-records.js';
import { manifestsOf } from './retention.js';

/** The objects that leave an install's works, by what the agent does with them. */
export interface Leaving {
  readonly deleted: readonly Manifest[];
  /** Orphans that are data, and the other orphans. */
  readonly data: readonly Manifest[];
  readonly left: readonly Manifest[];
  readonly adopted: readonly Manifest[];
  /** What the works have afterwards. Absent for an uninstall. */
  readonly staying: readonly Manifest[] | undefined;
}

function dataIn({ deleted, data, left, adopted }: Leaving): KeptObject[] {
  const sets = [...data, ...left, ...deleted.filter((manifest) => !isData(manifest))];
  return [
    ...data.map(identityOf),
    ...sets.flatMap((set) => claimsMadeFor(set).map((claim) => ({ ...claim, of: idOfManifest(set) }))),
    // Until its adopter has a Secret, only this add-on's release record knows the generated values in it.
    ...adopted.filter(isSecret).map((secret) => ({ ...identityOf(secret), inUse: true })),
  ];
}

/** Keeps the record of the data that one add-on has left on clusters with OCM's agent. */
export class KeptByAgents {
  readonly records: KeptRecords;

  constructor(private readonly ctx: AddonContext) {
    this.records = new KeptRecords(ctx.api, ctx.hub.namespace);
  }

  /** Puts what stays on record, and names it in Events. */
  async announce(install: Install, leaving: Leaving): Promise<void> {
    const { ctx } = this;
    const [addon, cluster] = [ctx.name, install.metadata.namespace ?? ''];
    const redact = await redactorFor(ctx.revisions, addon, revisionOf(install));
    const before = (await this.records.get(cluster, addon))?.objects ?? [];
    const added = dataIn(leaving);
    const isUninstall = leaving.staying === undefined;
    if (added.length > 0 || (isUninstall && leaving.deleted.length > 0 && before.length > 0)) {
      const use = useBy([...(leaving.staying ?? []), ...(await this.#othersOn(cluster))]);
      const objects = stillKept(keptWith(unmarked(before), added), use);
      const release = isUninstall && objects.some(isSecret) ? [this.#releaseRecordOf(cluster, addon)] : [];
      const records = { member: [], hub: [this.records.identityOf({ cluster, addon }), ...release] };
      const deleted = examples(leaving.deleted.map(identityOf).map(describe), 4) || undefined;
      const kept: KeptData = { version: 1, addon, cluster, objects, deleted, records };
      await this.records.put(kept);
      if (objects.length > 0) await ctx.warn('DataKept', keptMessage(kept, redact));
    }
    const left = leftNote({
      'left as their manifests ask, or because the hub cannot see what they hold': leaving.left.map(identityOf),
      'left to the add-on that adopts them': leaving.adopted.map(identityOf),
    });
    if (left) {
      await ctx.warn('LeftBehind', `${isUninstall ? 'Removed from' : 'Pruned on'} ${cluster}, but ${redact(left)}`);
    }
  }

  /**
   * Strikes these objects from what any add-on has kept on the install's cluster, because they are in use again. The
   * agent has yet to judge an executor, so one that `isLimited` never costs another add-on its generated values.
   */
  async takeBack(install: Install, arriving: readonly Manifest[], isLimited: boolean): Promise<void> {
    const { api, addon, name } = this.ctx;
    const cluster = install.metadata.namespace ?? '';
    const mayTakeData = (each: Manifest): boolean =>
      hasChart(install) || mayBringData(each) || claimsUsedBy(each).length > 0 || (adopts(addon) && isSecret(each));
    if (!arriving.some(mayTakeData)) return;
    for (const record of await this.records.list(cluster)) {
      const objects = stillKept(record.objects, useBy(arriving));
      const release = this.#releaseRecordOf(cluster, record.addon);
      const others = record.records.hub.filter((each) => idOf(each) !== idOf(release));
      const isOwn = record.addon === name;
      if (!isOwn && !isLimited && objects.length === 0 && others.length < record.records.hub.length) {
        await removeRecord({ api, ref: release });
      }
      await this.records.put({ ...record, objects, ...(isOwn && { records: { member: [], hub: others } }) });
    }
  }

  /** The agent lets several works have one object, and what another add-on still has is in use. */
  async #othersOn(cluster: string): Promise<Manifest[]> {
    const labelSelector = `${ADDON_NAME_LABEL}!=${this.ctx.name}`;
    const works = await this.ctx.api.list(ManifestWorks, { namespace: cluster, labelSelector });
    return works.filter((work) => !isDeleting(work)).flatMap(manifestsOf);
  }

  #releaseRecordOf(cluster: string, addon: string): KeptObject {
    return releaseRecordIn(this.ctx.hub.namespace, cluster, addon);
  }
}
