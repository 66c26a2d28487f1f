import { randomBytes } from 'node:crypto';
import type { AddonContext } from '../../actors/addon/context.js';
import { adopts, isPaused } from '../../domain/addon/spec.js';
import { APPLY_ORDER, applyOrderOf } from '../../domain/apply-order.js';
import { carries, type WorkSummary } from '../../domain/install/works.js';
import { idOfManifest, ignoringRenderErrors, type Manifest, NAMESPACE, RenderError } from '../../domain/manifest.js';
import { mayBringData } from '../../domain/removal/data.js';
import { isRolledBack } from '../../domain/rollout/record.js';
import { isSame } from '../../resources/compare.js';
import { metadataOf } from '../../resources/kind.js';
import { ADOPT } from '../../resources/marks.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { ManagedCluster } from '../../resources/ocm/cluster.js';
import { pinnedIn, revisionOf } from '../../resources/ocm/references.js';
import type { ManifestConfig } from '../../resources/ocm/work.js';
import { asOrphan, objectsOf, valuesFor } from '../../sources/helm/inputs.js';
import { agentConfigsFor, generatedSecretsOf, presentAfter, withGeneratedMarks } from '../../sources/helm/passwords.js';
import {
  type RecordLocation,
  ReleaseRecord,
  releaseRecordIn,
  removeRecord,
  type RenderedChart,
} from '../../sources/helm/record.js';
import { nameOf, Release, type Wanted } from '../../sources/helm/release.js';
import { chartInput, type ChartInput, type ChartRevision } from '../../sources/helm/revision.js';
import { TryAgain } from '../../system/errors.js';
import { type Hindrance, hooksFor } from '../hooks.js';
import type { WorkDraft, Works } from './delivery.js';
import { WorkHooks } from './hooks.js';

const hindered = ({ is, message }: Hindrance): WorkDraft =>
  is === 'failed' ? { problem: message } : { pending: message };

function awaitingAgent(hooks: string, works: readonly WorkSummary[]): string {
  const refusal = works.find(({ applied }) => applied?.status === 'False')?.applied;
  return `The ${hooks} hooks wait for the agent to apply the ManifestWorks${refusal ? `: ${refusal.message}` : ''}`;
}

/** One add-on's charts on the clusters that run OCM's agent. Their records are kept on the hub. */
export class AgentReleases {
  /** What each cluster's works were last found right for, with no hook left to run. */
  readonly #settled = new Map<string, string>();

  constructor(
    private readonly ctx: AddonContext,
    private readonly works: Works,
  ) {}

  /** Takes the hooks one step on, and says which works to write. The install must carry the revision already. */
  async advance(install: Install, cluster: ManagedCluster): Promise<WorkDraft> {
    const signature = this.works.signatureOf(install, cluster);
    if (this.#settled.get(cluster.metadata.name) === signature) return {};
    const draft = await this.#paced(() => this.#advanceConcealing(install, cluster));
    const isSettled = !draft.works && !draft.pending && !draft.problem && !draft.held;
    if (isSettled) this.#settled.set(cluster.metadata.name, signature);
    return draft;
  }

  #paced<T>(pass: () => Promise<T>): Promise<T> {
    const { options, name, context } = this.ctx;
    return options.renderer.pacer.run(name, context.signal, pass);
  }

  async #advanceConcealing(install: Install, cluster: ManagedCluster): Promise<WorkDraft> {
    if (isPaused(this.ctx.addon)) throw new TryAgain('it was paused while the pass waited for its turn');
    const revision = revisionOf(install);
    const blueprint = revision && (await chartInput(this.ctx.revisions, this.ctx.name, revision));
    if (!blueprint) return { pending: 'the hub does not hold the content of this revision' };
    const { values, redact } = valuesFor(blueprint, cluster);
    try {
      const draft = await this.#advance(install, cluster, {
        revision: revision.revision,
        addon: this.ctx.name,
        blueprint,
        cluster,
        values,
      });
      return {
        ...draft,
        held: draft.held && redact(draft.held),
        pending: draft.pending && redact(draft.pending),
        redact,
      };
    } catch (error) {
      throw error instanceof RenderError ? new RenderError(redact(error.message)) : error;
    }
  }

  /** Runs the delete hooks around the deletion of the works. Resolves with why they are not over, if they are not. */
  runDeleteHooks(install: Install, cluster: ManagedCluster): Promise<string | undefined> {
    return this.#paced(() => this.#runDeleteHooks(install, cluster));
  }

  async #runDeleteHooks(install: Install, cluster: ManagedCluster): Promise<string | undefined> {
    const { release } = await this.#open(install, cluster);
    const edition = await release.beginDeletion();
    if (!edition) return undefined;
    const before = await release.phase('pre', edition).advance();
    if (before || release.phase('post', edition).isOver) return before?.message;
    const works = this.ctx.worksOn(cluster.metadata.name);
    await this.works.writer.remove(works);
    if (works.length > 0) return 'the agent has not yet deleted what the post-delete hooks follow';
    return (await release.phase('post', edition).advance())?.message;
  }

  /** Says in which Secrets the release has, or has had, generated values. If its record cannot be read, any may. */
  async generatedSecretsOn(cluster: string): Promise<(secret: Manifest) => boolean> {
    const record = await ReleaseRecord.read(this.#placeOf(cluster)).catch(ignoringRenderErrors);
    await record?.disown();
    const ids = new Set(record?.editions.flatMap(generatedSecretsOf));
    return (secret) => !record || ids.has(idOfManifest(secret));
  }

  async forget(cluster: string): Promise<void> {
    this.#settled.delete(cluster);
    await removeRecord(this.#placeOf(cluster));
  }

  async #advance(install: Install, cluster: ManagedCluster, wanted: Wanted): Promise<WorkDraft> {
    const { ctx, works } = this;
    const { blueprint } = wanted;
    const live = ctx.worksOn(cluster.metadata.name);
    const configs = pinnedIn(install.status?.configReferences);
    const areCurrent = live.length > 0 && live.every((work) => carries(work, configs));
    const areApplied = areCurrent && live.every(({ applied }) => applied?.status === 'True');
    const rollback = ctx.addon !== undefined && isRolledBack(ctx.addon, revisionOf(install)?.template ?? '');

    const { executor } = blueprint.chart;
    const { release, record } = await this.#open(install, cluster, blueprint.chart);
    const inherited = await this.#inheritance(cluster.metadata.name, blueprint.chart, record);
    const edition = await release.edition(
      wanted,
      inherited?.deployed && { version: '', pieces: inherited.deployed.pieces },
    );
    if (live.length === 0 && !inherited && !release.isInstalled(blueprint.chart)) this.#assertNoAdoption(edition);
    const housed = (await works.manifestsIn(live)).map(({ manifest }) => manifest);
    const objects = this.#objectsOf(edition, blueprint, cluster, housed);
    const isAnother = record.progress !== undefined && record.progress.release !== nameOf(blueprint.chart);
    const held = works.removal.whyHeld(
      { install, cluster },
      housed,
      objects,
      isAnother ? nameOf(blueprint.chart) : undefined,
    );
    if (held) return { held };
    const manifestConfigs = await this.#configsFor(objects, edition, record, inherited);
    const isTakenOver = inherited !== undefined && inherited.progress?.event !== 'delete';
    await release.begin(wanted, { isApplied: areCurrent || isTakenOver, rollback });

    const before = release.phase('pre', edition);
    // Whatever an earlier template left in the works stays until the hooks are over.
    const first = [...housed, ...objects.filter((object) => applyOrderOf(object) === APPLY_ORDER.container)];
    if (!before.isOver && release.event === 'install' && !areApplied && first.length > 0) {
      const ground = [...new Map(first.map((manifest) => [idOfManifest(manifest), manifest])).values()];
      return {
        ...(await works.layOut(install, cluster, ground, { executor })),
        pending: awaitingAgent(before.name, live),
      };
    }
    const hindrance = await before.advance();
    if (hindrance) return hindered(hindrance);

    const draft = await works.layOut(install, cluster, objects, { manifestConfigs, executor });
    if (!draft.works) return draft;
    if (!works.areWritten(install, draft.works)) {
      // What the agent has said of the works so far is not about these.
      return { ...draft, pending: areCurrent ? 'Its ManifestWorks are being written' : undefined };
    }
    if (!areApplied) {
      // The agent may answer before the status is written, and that must not complete a revision with hooks to run.
      const { isOver, name } = release.phase('post', edition);
      return { ...draft, pending: isOver ? undefined : awaitingAgent(name, live) };
    }
    await release.applied(edition);
    const after = await release.phase('post', edition).advance();
    return after ? hindered(after) : {};
  }

  /**
   * The record of another add-on that has, or had, this release on the cluster. The agent would overwrite its generated
   * values with new ones, and only that record knows them.
   */
  async #inheritance(cluster: string, chart: ChartRevision, own: ReleaseRecord): Promise<ReleaseRecord | undefined> {
    if (own.progress) return undefined;
    const { api, hub, name, addon } = this.ctx;
    const kept = await this.works.removal.kept.records.list(cluster);
    const installs = await api.list(metadataOf(hub.addonApi.installs), { namespace: cluster });
    const others = new Set([...kept.map((each) => each.addon), ...installs.map(({ metadata }) => metadata.name)]);
    for (const other of [...others].filter((each) => each !== name)) {
      const record = await ReleaseRecord.read(this.#placeOf(cluster, other)).catch(ignoringRenderErrors);
      if (record?.progress?.release !== nameOf(chart) || !record.deployed) continue;
      if (chart.executor && record.deployed.generates && !isSame(record.deployed.executor, chart.executor)) {
        throw new RenderError(
          `the add-on ${other} has installed the release ${nameOf(chart)} with other rights, and the hub cannot tell whether this executor may read its generated values`,
        );
      }
      if (adopts(addon)) return record;
      throw new RenderError(
        `the add-on ${other} has installed the release ${nameOf(chart)}. To take it over, annotate this add-on ${ADOPT}: "true"`,
      );
    }
    return undefined;
  }

  /** It must come before the revision begins, while the record still says what the cluster had. */
  async #configsFor(
    objects: readonly Manifest[],
    { key, generated = [] }: RenderedChart,
    record: ReleaseRecord,
    inherited: ReleaseRecord | undefined,
  ): Promise<ManifestConfig[]> {
    let apply = record.agentApply;
    if (generated.length === 0 && !apply) return [];
    if (apply?.edition !== key || record.progress?.event === 'delete') {
      const before = (inherited ?? record).deployed;
      const present = presentAfter(apply?.present ?? [], before && { generated, ...before });
      apply = { edition: key, fieldManager: `work-agent-${randomBytes(4).toString('hex')}`, present };
      await record.noteAgentApply(apply);
    }
    return agentConfigsFor(objects, generated, apply);
  }

  /** Helm's release cannot be seen from the hub, so an adoption that depends on seeing it is not attempted. */
  #assertNoAdoption({ pieces, generates }: RenderedChart): void {
    if (!adopts(this.ctx.addon)) return;
    if (!generates && ['pre-install', 'post-install'].every((phase) => hooksFor(phase, pieces).length === 0)) return;
    throw new RenderError(
      `${ADOPT} cannot keep the chart's generated values or skip its install hooks on a cluster that only its agent reaches. Push to the cluster, or remove the annotation to install afresh`,
    );
  }

  #objectsOf(
    { pieces, generated = [] }: RenderedChart,
    blueprint: ChartInput,
    cluster: ManagedCluster,
    housed: readonly Manifest[],
  ): Manifest[] {
    // A claim that this revision drops is kept, and so is its password for as long as that is rendered.
    const hasData = [...pieces.map(({ manifest }) => manifest), ...housed].some(mayBringData);
    const rendered = objectsOf(pieces, blueprint, { addon: this.ctx.name, cluster, by: 'agent' });
    const objects = withGeneratedMarks(rendered, generated, hasData);
    // The agent would demand of an executor the right to create the namespace, even if that exists.
    if (blueprint.chart.executor) return objects;
    const namespace = { apiVersion: 'v1', kind: NAMESPACE, metadata: { name: blueprint.chart.namespace } };
    return objects.some((object) => idOfManifest(object) === idOfManifest(namespace))
      ? objects
      : [asOrphan(namespace), ...objects];
  }

  #placeOf(cluster: string, addon = this.ctx.name): RecordLocation {
    const { api, hub } = this.ctx;
    return { api, ref: releaseRecordIn(hub.namespace, cluster, addon) };
  }

  /** Without a `chart`, hooks are those of the edition that is deployed. */
  async #open(
    install: Install,
    cluster: ManagedCluster,
    chart?: ChartRevision,
  ): Promise<{ release: Release; record: ReleaseRecord }> {
    const { ctx, works } = this;
    const { name } = cluster.metadata;
    let housed: ReturnType<Works['manifestsIn']> | undefined;
    const record = await ReleaseRecord.read(this.#placeOf(name));
    ctx.options.renderer.pacer.weigh(ctx.name, record.size);
    await record.disown();
    const release = new Release({
      record,
      runner: new WorkHooks(ctx, works, install, { record, executor: (chart ?? record.deployed)?.executor }),
      deadlineMs: ctx.options.hookDeadlineMs,
      render: ctx.renders.sourceFor(name),
      kubeVersion: () => Promise.resolve(cluster.status?.version?.kubernetes),
      apis: () => Promise.resolve([]),
      standing: async (wanted) => {
        housed ??= works.manifestsIn(ctx.worksOn(name, { hooks: true }));
        return (await housed).find(({ manifest }) => idOfManifest(manifest) === idOfManifest(wanted))?.manifest;
      },
    });
    return { release, record };
  }
}
