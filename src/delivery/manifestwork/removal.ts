import type { AddonContext } from '../../actors/addon/context.js';
import { pruningRetentionOf } from '../../domain/addon/spec.js';
import { isOffline } from '../../domain/install/progress.js';
import { identityOf, idOfManifest, type Manifest } from '../../domain/manifest.js';
import { deletesData, isSecret, mayBeData, mayBringData } from '../../domain/removal/data.js';
import { isApproved, whyHeldByManifests } from '../../domain/removal/held-revision.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import type { ManifestWork } from '../../resources/ocm/work.js';
import { preview } from '../../sources/preview.js';
import { type AdopterOf, Adopters, carriesOn, unlessUnknown } from '../adopters.js';
import { KeptByAgents } from './kept.js';
import type { AgentReleases } from './on-agent.js';
import { manifestsOf, orphanedIn, staysWithAgent, whyUnconfirmed } from './retention.js';
import { isHookWork } from './summary.js';
import type { WorkWriter } from './writer.js';

interface Removal {
  readonly install: Install;
  readonly cluster: ManagedCluster;
  readonly adopterOf: AdopterOf | undefined;
  /** What the works are to have afterwards. Absent for an uninstall. */
  readonly staying?: readonly Manifest[];
}

/** Everything that comes before an object leaves a ManifestWork, by pruning or by an uninstall. */
export class WorkRemoval {
  readonly kept: KeptByAgents;
  readonly #adopters: Adopters;

  constructor(
    private readonly ctx: AddonContext,
    private readonly writer: WorkWriter,
    private readonly charts: AgentReleases,
  ) {
    const { api, context, options } = ctx;
    this.kept = new KeptByAgents(ctx);
    this.#adopters = new Adopters(ctx.name, {
      ...options,
      api,
      renderOn: (cluster) => ctx.renders.sourceFor(cluster),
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
    if (running.length === 0 || !this.ctx.options.guard.enabled || isApproved(install, cluster)) return undefined;
    return whyHeldByManifests(running, wanted, newRelease);
  }

  /** Resolves with why all but these objects may not be pruned yet. Otherwise what stays of the others is on record. */
  async beforePruning(
    install: Install,
    cluster: ManagedCluster,
    staying: readonly Manifest[],
  ): Promise<string | undefined> {
    const adopterOf = await this.#adopters.beforePruning(cluster, revisionOf(install)?.revision ?? '');
    return this.#prepare({ install, cluster, adopterOf, staying });
  }

  /** The same for all of them. `carriesOn` says that nothing is really being uninstalled. */
  async beforeUninstalling(
    install: Install,
    cluster: ManagedCluster,
  ): Promise<{ pending: string | undefined; carriesOn: boolean }> {
    const { name, revisions, renders } = this.ctx;
    const renderers = { revisions, render: renders.sourceFor(cluster.metadata.name) };
    const adopterOf = await this.#adopters.on(cluster);
    const pending = await this.#prepare({ install, cluster, adopterOf });
    // Not from the works, which are gone if an earlier pass was cut short.
    const given = pinnedIn(install.status?.configReferences);
    const rendered = adopterOf && (await preview(renderers, name, given, cluster).catch(unlessUnknown(name)));
    const objects = rendered?.objects.map(identityOf) ?? [];
    return { pending, carriesOn: carriesOn(objects, (object) => adopterOf?.(object) !== undefined) };
  }

  async #prepare({ install, cluster, adopterOf, staying }: Removal): Promise<string | undefined> {
    const { ctx, writer } = this;
    const { name } = cluster.metadata;
    const read = async (): Promise<ManifestWork[]> => {
      const works = ctx.worksOn(name, { hooks: !staying }).filter((work) => !isDeleting(work));
      return Promise.all(works.map(({ metadata }) => writer.read(metadata)));
    };
    const wanted = new Set(staying?.map(idOfManifest));
    const all = (await read()).flatMap(manifestsOf);
    const ids = new Set(all.map(idOfManifest).filter((id) => !wanted.has(id)));
    const isLeaving = (manifest: Manifest): boolean => ids.has(idOfManifest(manifest));
    const isAdopted = (manifest: Manifest): boolean => adopterOf?.(identityOf(manifest)) !== undefined;
    const isPassword = await this.#passwordsAmong(install, all);
    const isOrphan = (manifest: Manifest): boolean =>
      isLeaving(manifest) && (isAdopted(manifest) || isPassword(manifest));
    const isKeptWhole = writer.retentionOf(install) === 'everything';
    const isPruned = (manifest: Manifest): boolean =>
      isLeaving(manifest) && !staysWithAgent(manifest, pruningRetentionOf(ctx.addon));
    await writer.protect(install, { isOrphan, isPruned: staying && isKeptWhole ? isPruned : undefined });

    const works = await read();
    // A cluster that is being detached while it is away will never answer.
    const unconfirmed = isDeleting(cluster) && isOffline(cluster) ? undefined : works.map(whyUnconfirmed).find(Boolean);
    if (unconfirmed || (isKeptWhole && !staying)) return unconfirmed;
    const orphans = works.flatMap((work) => manifestsOf(work).filter(orphanedIn(work))).filter(isLeaving);
    const own = orphans.filter((manifest) => !isAdopted(manifest));
    const isData = (manifest: Manifest): boolean => mayBeData(manifest) || isPassword(manifest);
    const applied = works.filter((work) => !isHookWork(work, ctx.name)).flatMap(manifestsOf);
    await this.kept.announce(install, {
      deleted: applied.filter((manifest) => isLeaving(manifest) && !orphans.includes(manifest)),
      data: own.filter(isData),
      left: own.filter((manifest) => !isData(manifest)),
      adopted: orphans.filter(isAdopted),
      staying,
    });
    return undefined;
  }

  /** A work marks the generated Secrets that open its own data. This also finds those that open data kept earlier. */
  async #passwordsAmong(install: Install, manifests: readonly Manifest[]): Promise<(manifest: Manifest) => boolean> {
    const cluster = install.metadata.namespace ?? '';
    const secrets = deletesData(this.ctx.addon) ? [] : manifests.filter((each) => isSecret(each) && !deletesData(each));
    const generated = secrets.length > 0 ? secrets.filter(await this.charts.generatedSecretsOn(cluster)) : [];
    const hasData =
      generated.length > 0 && (manifests.some(mayBringData) || (await this.kept.records.get(cluster, this.ctx.name)));
    const ids = new Set(hasData ? generated.map(idOfManifest) : []);
    return (manifest) => ids.has(idOfManifest(manifest));
  }
}
