import { ignoring } from '../../resources/api.js';
import { controllerReference, metadataOf, ownersWith } from '../../resources/kind.js';
import { RENDERED } from '../../resources/marks.js';
import { annotationOf, controllerOf, isDeleting, type Stored } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { hasChart, pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import {
  ADDON_NAME_LABEL,
  CONFIG_HASHES,
  type ManifestWork,
  ManifestWorks,
  type WorkSpec,
} from '../../resources/ocm/work.js';
import { TryAgain } from '../../system/errors.js';
import { AgentReleases } from '../charts/on-agent.js';
import type { Conceal } from '../charts/values.js';
import type { Blueprint } from '../common/revisions.js';
import { digestOf, replacing } from '../common/status.js';
import { asManifest, identityOf, idOf, type Manifest } from '../templates/manifest.js';
import { clusterInputsOf, render, type Rendering } from '../templates/render.js';
import { isRolledBack } from './rollout-state.js';
import type { Scene } from './scene.js';
import { type Housed, shareOut, withLiveCrds, workSpecOf } from './work-layout.js';
import { carries, hashesOf, hookWorkOf, outlineWork, type WorkOutline } from './work-outline.js';

/** The works that an install should have, by name. */
export type WorkSet = ReadonlyMap<string, WorkSpec>;

/** What to write for one install, and what to say of it meanwhile. */
export interface WorkDraft {
  readonly works?: WorkSet | undefined;
  /** Whether it has hooks for which its deletion must wait. */
  readonly hasHooks?: boolean;
  readonly problem?: string | undefined;
  /** Why it is not done, whatever the agent says of its works. */
  readonly pending?: string | undefined;
  readonly conceal?: Conceal;
}

/** What Troupe stamps on a work: the digest of the spec, and the generation that the spec became. */
const stampOf = (spec: WorkSpec, generation: number): string => `v1 ${digestOf(spec)} ${generation}`;

function isAsWanted(work: WorkOutline, install: Install, spec: WorkSpec): boolean {
  const isStamped = annotationOf(work, RENDERED) === stampOf(spec, work.metadata.generation ?? 0);
  return isStamped && carries(work, pinnedIn(install.status?.configReferences));
}

/** Writes an add-on's ManifestWorks, for clusters that run OCM's agent. */
export class Works {
  /** What each cluster's works were last found right for. While that holds, nothing needs rendering. */
  readonly #checked = new Map<string, string>();
  readonly charts: AgentReleases;

  constructor(private readonly scene: Scene) {
    this.charts = new AgentReleases(scene, this);
  }

  async render(install: Install, cluster: Stored): Promise<{ blueprint: Blueprint; rendering: Rendering } | undefined> {
    const { name, revisions } = this.scene;
    const hashes = revisionOf(install);
    const blueprint = hashes && (await revisions.blueprint(name, hashes));
    return blueprint && { blueprint, rendering: render(blueprint, { addon: name, cluster, by: 'agent' }) };
  }

  /** Nothing comes back if the works are right as they stand, or cannot be known. Throws `RenderError`. */
  async wanted(install: Install, cluster: ManagedCluster): Promise<WorkSet | undefined> {
    const live = this.scene.worksOn(cluster.metadata.name);
    if (this.#checked.get(cluster.metadata.name) === this.signatureOf(install, cluster)) return undefined;
    const configs = pinnedIn(install.status?.configReferences);
    // Another manager's works are adopted as they stand until their hashes change, so a take-over restarts nothing.
    if (live.length > 0 && live.every((work) => carries(work, configs) && !annotationOf(work, RENDERED))) {
      return undefined;
    }
    const { blueprint, rendering } = (await this.render(install, cluster)) ?? {};
    return blueprint && rendering && this.layOut(install, cluster, rendering.objects, blueprint.template.agentSpec);
  }

  async layOut(install: Install, cluster: Stored, objects: readonly Manifest[], settings: WorkSpec): Promise<WorkSet> {
    const live = this.scene.worksOn(cluster.metadata.name);
    const configs = pinnedIn(install.status?.configReferences);
    const housed = await this.manifestsIn(live);
    const { addon, name } = this.scene;
    const isRollback = addon !== undefined && isRolledBack(addon, revisionOf(install)?.template ?? '');
    // Works that already carry these configs keep their CRDs too, or the downgrade would follow the rollback's end.
    const keepsCrds = isRollback || (live.length > 0 && live.every((work) => carries(work, configs)));
    const manifests = keepsCrds ? withLiveCrds(objects, housed) : objects;
    const shares = shareOut(
      name,
      manifests,
      new Map(housed.map(({ work, manifest }) => [idOf(identityOf(manifest)), work])),
    );
    return new Map([...shares].map(([name, manifests]) => [name, workSpecOf(manifests, settings)]));
  }

  /** Whether `write` would change nothing. */
  areWritten(install: Install, wanted: WorkSet): boolean {
    const live = this.scene.worksOn(install.metadata.namespace ?? '');
    const isRight = (work: WorkOutline): boolean => isAsWanted(work, install, wanted.get(work.metadata.name) ?? {});
    return live.length === wanted.size && live.every(isRight);
  }

  async write(install: Install, cluster: ManagedCluster, wanted: WorkSet | undefined): Promise<void> {
    const live = this.scene.worksOn(cluster.metadata.name);
    if (!wanted) {
      for (const work of live) await this.#adopt(work, install);
      return;
    }
    // Later works first, so that an object which no longer fits has its new place before it leaves the old.
    for (const [name, spec] of [...wanted].reverse()) await this.put(install, name, spec);
    for (const work of live) {
      if (!wanted.has(work.metadata.name) && !isDeleting(work)) await this.scene.api.remove(ManifestWorks, work);
    }
    this.#checked.set(cluster.metadata.name, this.signatureOf(install, cluster));
  }

  async put(install: Install, name: string, spec: WorkSpec): Promise<void> {
    const { api, works, hub } = this.scene;
    const ref = { name, namespace: install.metadata.namespace };
    const configs = pinnedIn(install.status?.configReferences);
    const owner = controllerReference(hub.dialect.installs, install);
    const outline = works.get(ref);
    if (outline && isDeleting(outline)) throw new TryAgain(`the ManifestWork ${name} is still being deleted`);
    if (outline && isAsWanted(outline, install, spec)) return this.#adopt(outline, install);
    const metadataAt = (generation: number): object => ({
      labels: { [ADDON_NAME_LABEL]: this.scene.name },
      annotations: { [CONFIG_HASHES]: JSON.stringify(hashesOf(configs)), [RENDERED]: stampOf(spec, generation) },
    });
    const update = async (live: ManifestWork | undefined): Promise<ManifestWork> => {
      if (!live) throw new TryAgain(`the ManifestWork ${name} is gone`);
      const changes = {
        metadata: { ...metadataAt((live.metadata.generation ?? 0) + 1), ownerReferences: ownersWith(live, owner) },
        spec: replacing(live.spec, spec),
      };
      const written = await api.patch(ManifestWorks, live, changes);
      // A spec that turns out to be the same gets no new generation.
      return written.metadata.generation === live.metadata.generation
        ? api.patch(ManifestWorks, written, { metadata: { ...metadataAt(live.metadata.generation ?? 0) } })
        : written;
    };
    const created = outline
      ? undefined
      : await api
          .create(metadataOf(ManifestWorks), { metadata: { ...ref, ...metadataAt(1), ownerReferences: [owner] }, spec })
          .catch(ignoring(409));
    works.learn(outlineWork(created ? { ...created, spec } : await update(await api.get(ManifestWorks, ref))));
  }

  /** Whether the install's template has pre-delete hooks. It is false while that cannot be known. */
  async hasHooks(install: Install, cluster: Stored): Promise<boolean> {
    const hashes = revisionOf(install);
    const blueprint = hashes && (await this.scene.revisions.blueprint(this.scene.name, hashes));
    const mayHave = blueprint?.template.agentSpec.workload?.manifests?.some(
      ({ kind }) => kind === 'Job' || kind === 'Pod',
    );
    return Boolean(mayHave && (await this.render(install, cluster))?.rendering.hooks.length);
  }

  /** Has the agent run the pre-delete hooks, again if they fail. Resolves with why they are not done, if they are not. */
  async runHooks(install: Install, cluster: ManagedCluster): Promise<string | undefined> {
    if (hasChart(install)) return this.charts.runDeleteHooks(install, cluster);
    const { blueprint, rendering } = (await this.render(install, cluster)) ?? {};
    if (!blueprint || !rendering?.hooks.length) return undefined;
    const name = hookWorkOf(this.scene.name);
    const work = this.scene.works.get({ name, namespace: cluster.metadata.name });
    // A work left from an earlier install says nothing about this one.
    const isStale = work !== undefined && controllerOf(work)?.uid !== install.metadata.uid;
    if (work?.workloads === 'ready' && !isStale) return undefined;
    if (!work) await this.put(install, name, workSpecOf(rendering.hooks, blueprint.template.agentSpec, true));
    else if ((isStale || work.workloads === 'failed') && !isDeleting(work)) {
      await this.scene.api.remove(ManifestWorks, work);
    }
    return `the agent has not reported the hooks in ${name} as complete`;
  }

  /** Deletes the cluster's works. With `keep`, the agent is first told to leave their objects. */
  async remove(cluster: string, keep: boolean): Promise<void> {
    const { api } = this.scene;
    this.#checked.delete(cluster);
    for (const work of this.scene.worksOn(cluster, { hooks: true })) {
      if (isDeleting(work)) continue;
      const orphaning = { spec: { deleteOption: { propagationPolicy: 'Orphan', selectivelyOrphans: null } } };
      await api.remove(ManifestWorks, keep ? await api.patch(ManifestWorks, work, orphaning) : work);
    }
    // What is kept may be installed over again, and then its generated values are wanted.
    if (!keep && hasChart(this.scene.installOn(cluster))) await this.charts.forget(cluster);
  }

  /** A work whose install was deleted and made again would otherwise be collected. */
  async #adopt(work: WorkOutline, install: Install): Promise<void> {
    const ownerReferences = ownersWith(work, controllerReference(this.scene.hub.dialect.installs, install));
    if (!ownerReferences || isDeleting(work)) return;
    this.scene.works.learn(
      outlineWork(await this.scene.api.patch(ManifestWorks, work, { metadata: { ownerReferences } })),
    );
  }

  /** Changes with anything that could make the cluster's works wrong. */
  signatureOf(install: Install, cluster: ManagedCluster): string {
    const stamps = this.scene
      .worksOn(cluster.metadata.name)
      .map(({ metadata }) => [metadata.uid, metadata.generation, metadata.annotations?.[CONFIG_HASHES]]);
    return JSON.stringify([revisionOf(install)?.revision, clusterInputsOf(cluster), stamps]);
  }

  async manifestsIn(works: readonly WorkOutline[]): Promise<Housed[]> {
    const housed: Housed[] = [];
    for (const { metadata } of works) {
      const manifests = (await this.scene.api.get(ManifestWorks, metadata))?.spec?.workload?.manifests ?? [];
      housed.push(...manifests.map((manifest, i) => ({ work: metadata.name, manifest: asManifest(manifest, i) })));
    }
    return housed;
  }
}
