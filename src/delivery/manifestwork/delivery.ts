import type { AddonContext } from '../../actors/addon/context.js';
import { validExecutorIn } from '../../domain/executor.js';
import { clusterInputsOf } from '../../domain/install/cluster-inputs.js';
import { carries, type WorkSummary } from '../../domain/install/works.js';
import { asManifest, idOfManifest, type Manifest } from '../../domain/manifest.js';
import type { Redact } from '../../domain/redact.js';
import { claimsUsedBy, isSecret } from '../../domain/removal/data.js';
import { isRolledBack } from '../../domain/rollout/record.js';
import { RENDERED } from '../../resources/marks.js';
import { annotationOf, controllerOf, type Stored } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { hasChart, pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import { CONFIG_HASHES, ManifestWorks, type WorkSpec } from '../../resources/ocm/work.js';
import type { TemplateInput } from '../../sources/revisions.js';
import { render, type Rendering } from '../../sources/template/render.js';
import { splitIntoWorks, withLiveCrds, type WorkManifest, workSpecOf } from './layout.js';
import { AgentReleases } from './on-agent.js';
import { WorkRemoval } from './removal.js';
import { hookWorkOf } from './summary.js';
import { isAsWanted, WorkWriter } from './writer.js';

/** The works that an install should have, by name. */
export type WorkSet = ReadonlyMap<string, WorkSpec>;

/** What to write for one install, and what to say of it meanwhile. */
export interface WorkDraft {
  readonly works?: WorkSet | undefined;
  /** The objects that its works do not have yet, or that mount another claim than before. */
  readonly arriving?: readonly Manifest[];
  /** Why its revision needs an approval. */
  readonly held?: string | undefined;
  readonly problem?: string | undefined;
  /** Why it is not done, whatever the agent says of its works. */
  readonly pending?: string | undefined;
  readonly redact?: Redact;
}

/** Writes an add-on's ManifestWorks, for clusters that run OCM's agent. */
export class Works {
  /** What each cluster's works were last found right for. While that holds, nothing needs rendering. */
  readonly #checked = new Map<string, string>();
  readonly writer: WorkWriter;
  readonly removal: WorkRemoval;
  readonly charts: AgentReleases;

  constructor(private readonly ctx: AddonContext) {
    this.writer = new WorkWriter(ctx);
    this.charts = new AgentReleases(ctx, this);
    this.removal = new WorkRemoval(ctx, this.writer, this.charts);
  }

  async render(
    install: Install,
    cluster: Stored,
  ): Promise<{ blueprint: TemplateInput; rendering: Rendering } | undefined> {
    const { name } = this.ctx;
    const blueprint = await this.#blueprintOf(install);
    if (blueprint) validExecutorIn(blueprint.template.agentSpec);
    return blueprint && { blueprint, rendering: render(blueprint, { addon: name, cluster, by: 'agent' }) };
  }

  /** It has no works if they are right as they stand, or cannot be known. Throws `RenderError`. */
  async draft(install: Install, cluster: ManagedCluster): Promise<WorkDraft> {
    const live = this.ctx.worksOn(cluster.metadata.name);
    if (this.#checked.get(cluster.metadata.name) === this.signatureOf(install, cluster)) return {};
    const configs = pinnedIn(install.status?.configReferences);
    // Another manager's works are adopted as they stand until their hashes change, so a take-over restarts nothing.
    const areForeign = live.length > 0 && live.every((work) => carries(work, configs) && !annotationOf(work, RENDERED));
    // OCM's manager leaves a template's executor out of its works, though.
    if (areForeign && !(await this.#blueprintOf(install))?.template.agentSpec.executor) return {};
    const { blueprint, rendering } = (await this.render(install, cluster)) ?? {};
    return blueprint && rendering ? this.layOut(install, cluster, rendering.objects, blueprint.template.agentSpec) : {};
  }

  /** The works that hold these objects and no others, unless those that would leave may not yet. */
  async layOut(
    install: Install,
    cluster: ManagedCluster,
    objects: readonly Manifest[],
    settings: WorkSpec,
  ): Promise<WorkDraft> {
    const live = this.ctx.worksOn(cluster.metadata.name);
    const configs = pinnedIn(install.status?.configReferences);
    const housed = await this.manifestsIn(live);
    const { addon, name } = this.ctx;
    const isRollback = addon !== undefined && isRolledBack(addon, revisionOf(install)?.template ?? '');
    // Works that already carry these configs keep their CRDs too, or the downgrade would follow the rollback's end.
    const keepsCrds = isRollback || (live.length > 0 && live.every((work) => carries(work, configs)));
    const manifests = keepsCrds ? withLiveCrds(objects, housed) : objects;

    const running = housed.map(({ manifest }) => manifest);
    const wanted = new Set(manifests.map(idOfManifest));
    if (running.some((manifest) => !wanted.has(idOfManifest(manifest)))) {
      const held = this.removal.whyHeld({ install, cluster }, running, manifests);
      const pending = held ? undefined : await this.removal.beforePruning(install, cluster, manifests);
      if (held ?? pending) return { held, pending };
    }
    const homes = new Map(housed.map(({ work, manifest }) => [idOfManifest(manifest), work]));
    const mounted = new Set(running.flatMap(claimsUsedBy));
    const mountsMore = (manifest: Manifest): boolean => claimsUsedBy(manifest).some((claim) => !mounted.has(claim));
    const shares = [...splitIntoWorks(name, manifests, homes)];
    return {
      works: new Map(shares.map(([name, share]) => [name, workSpecOf(share, settings)])),
      arriving: manifests.filter((manifest) => !homes.has(idOfManifest(manifest)) || mountsMore(manifest)),
    };
  }

  /** Whether `write` would change nothing. */
  areWritten(install: Install, wanted: WorkSet): boolean {
    const live = this.ctx.worksOn(install.metadata.namespace ?? '');
    const isRight = (work: WorkSummary): boolean => isAsWanted(work, install, wanted.get(work.metadata.name) ?? {});
    return live.length === wanted.size && live.every(isRight);
  }

  async write(install: Install, cluster: ManagedCluster, { works: wanted, arriving = [] }: WorkDraft): Promise<void> {
    if (!wanted) return;
    const { name } = cluster.metadata;
    const live = this.ctx.worksOn(name);
    const isLimited = [...wanted.values()].some(({ executor }) => executor);
    await this.removal.kept.takeBack(install, arriving, isLimited);
    // Later works first, so that an object which no longer fits has its new place before it leaves the old.
    for (const [work, spec] of [...wanted].reverse()) await this.writer.put(install, work, spec);
    await this.writer.remove(live.filter((work) => !wanted.has(work.metadata.name)));
    this.#checked.set(name, this.signatureOf(install, cluster));
  }

  /** Has the agent run the pre-delete hooks, again if they fail. Resolves with why they are not done, if they are not. */
  async runHooks(install: Install, cluster: ManagedCluster): Promise<string | undefined> {
    if (hasChart(install)) return this.charts.runDeleteHooks(install, cluster);
    const { blueprint, rendering } = (await this.render(install, cluster)) ?? {};
    if (!blueprint || !rendering?.hooks.length) return undefined;
    const name = hookWorkOf(this.ctx.name);
    const work = this.ctx.works.get({ name, namespace: cluster.metadata.name });
    // A work left from an earlier install says nothing about this one.
    const isStale = work !== undefined && controllerOf(work)?.uid !== install.metadata.uid;
    if (work?.workloads === 'ready' && !isStale) return undefined;
    if (!work) await this.writer.put(install, name, workSpecOf(rendering.hooks, blueprint.template.agentSpec, true));
    else if (isStale || work.workloads === 'failed') await this.writer.remove([work]);
    return `the agent has not reported the hooks in ${name} as complete`;
  }

  /** Deletes the install's works, once `removal` has no objection. */
  async remove(install: Install, cluster: string): Promise<void> {
    this.#checked.delete(cluster);
    await this.writer.remove(this.ctx.worksOn(cluster, { hooks: true }));
    if (!hasChart(install) || this.writer.retentionOf(install) === 'everything') return;
    // What is kept may be installed over again, and then its generated values are wanted.
    const kept = await this.removal.kept.records.get(cluster, this.ctx.name);
    if (!kept?.objects.some(isSecret)) await this.charts.forget(cluster);
  }

  /** Changes with anything that could make the cluster's works wrong. */
  signatureOf(install: Install, cluster: ManagedCluster): string {
    const stamps = this.ctx
      .worksOn(cluster.metadata.name)
      .map(({ metadata }) => [metadata.uid, metadata.generation, metadata.annotations?.[CONFIG_HASHES]]);
    return JSON.stringify([revisionOf(install)?.revision, clusterInputsOf(cluster), stamps]);
  }

  async manifestsIn(works: readonly WorkSummary[]): Promise<WorkManifest[]> {
    const housed: WorkManifest[] = [];
    for (const { metadata } of works) {
      const manifests = (await this.ctx.api.get(ManifestWorks, metadata))?.spec?.workload?.manifests ?? [];
      housed.push(...manifests.map((manifest, i) => ({ work: metadata.name, manifest: asManifest(manifest, i) })));
    }
    return housed;
  }

  async #blueprintOf(install: Install): Promise<TemplateInput | undefined> {
    const hashes = revisionOf(install);
    return hashes && this.ctx.revisions.blueprint(this.ctx.name, hashes);
  }
}
