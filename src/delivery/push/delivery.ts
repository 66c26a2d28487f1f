import { isDeepStrictEqual } from 'node:util';
import type { DeliverOrder } from '../../actors/cluster/messages.js';
import { isPaused } from '../../domain/addon/spec.js';
import { validExecutorIn } from '../../domain/executor.js';
import { clusterInputsOf } from '../../domain/install/cluster-inputs.js';
import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { DeliveryError, invalid, waiting } from '../../domain/install/errors.js';
import { APPLIED, hasSucceeded } from '../../domain/install/progress.js';
import { type Manifest, RenderError } from '../../domain/manifest.js';
import type { AgentCredentials } from '../../registration/agent-credentials.js';
import { credentialsOf } from '../../registration/credentials.js';
import { isTrue, shortened } from '../../resources/conditions.js';
import { digestOf } from '../../resources/hash.js';
import { metadataOf } from '../../resources/kind.js';
import { isCleared, isForgotten } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { DEFAULT_INSTALL_NAMESPACE } from '../../resources/ocm/configs.js';
import { revisionOf } from '../../resources/ocm/references.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import { isLabelValue } from '../../resources/selectors.js';
import type { ChartRenderer } from '../../sources/helm/renderer.js';
import { chartInput, type ChartInput, chartRevisionSchema } from '../../sources/helm/revision.js';
import { RenderPending } from '../../sources/renders.js';
import type { RevisionHashes, TemplateInput } from '../../sources/revisions.js';
import { render, type Rendering } from '../../sources/template/render.js';
import { pause } from '../../system/clock.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { Applier, type ApplySet } from './apply.js';
import { Denied } from './executor-api.js';
import { guardApplySet } from './guard.js';
import type { HubClientOptions } from './hub-client.js';
import { ignoredFieldsIn } from './ignored-fields.js';
import { inspect } from './inspect.js';
import { type Inventory, lostInventory } from './inventory.js';
import { shortenKept, stillThere } from './kept.js';
import { type Errand, HookAtWork, PushedRelease } from './pushed.js';
import { type TargetBase, targetFor } from './target-base.js';
import type { Target } from './target.js';
import { withdraw, type Withdrawal } from './withdraw.js';

/** So many repairs mean a fight with another controller. Each further one waits first, though not for long. */
const FIGHT = { repairs: 20, withinMs: 60_000, pauseMs: 2000 };
/** The inventory is not watched. Reading it again now and then is what notices that someone has deleted it. */
const INVENTORY_TRUST_MS = 60_000;

/** What the postings of one cluster share. */
export interface Office extends HubClientOptions {
  readonly keyring: AgentCredentials;
  readonly renderer: ChartRenderer;
  /** Whether no other order has come since this one. */
  readonly isStanding: (order: DeliverOrder) => boolean;
  readonly hookDeadlineMs: number;
}

interface Wanted {
  readonly revision: string;
  readonly source: RevisionHashes;
  readonly rollback: boolean;
}

interface Rendered {
  readonly blueprint: TemplateInput;
  readonly rendering: Rendering;
}

/** The hub no longer says what the order says. A newer order is on its way. */
export class Superseded extends Error {}

/** Whether the ordered revision cannot begin for now, so that the one that is running still needs its repairs. */
function stopsRevision(error: unknown): boolean {
  if (error instanceof RenderPending) return !error.isBrief;
  return error instanceof DeliveryError ? !(error instanceof HookAtWork) : error instanceof RenderError;
}

const wasApplied = ({ status }: Install): boolean =>
  isTrue({ status }, APPLIED) || (status?.configReferences?.some((each) => each.lastAppliedConfig) ?? false);

const installNamespacesOf = ({ config }: TemplateInput): string[] =>
  [DEFAULT_INSTALL_NAMESPACE, config?.agentInstallNamespace || []].flat();

/** One add-on on one member, for as long as the connection lasts: it turns each order into a state to report. */
export class Posting {
  /** What the objects were last compared with. While it holds, nothing needs rendering. */
  #checked: string | undefined;
  #inventoryReadAt = -Infinity;
  #repairedAt: number[] = [];
  /** Once the inventory is gone, only this knows what the withdrawal left behind. */
  #withdrawn: { readonly uid: string; readonly state: DeliveryState } | undefined;
  readonly #release: PushedRelease;

  constructor(
    private readonly target: TargetBase,
    private readonly office: Office,
  ) {
    this.#release = new PushedRelease(target, office);
  }

  /** The next pass takes nothing for granted. */
  doubt(): void {
    this.#checked = undefined;
    this.#inventoryReadAt = -Infinity;
  }

  async deliver(order: DeliverOrder): Promise<DeliveryState> {
    const state = await this.#deliver(order).catch(async (error: unknown) => {
      const isRunning = error instanceof Denied && (await this.target.inventory.read()).revision === order.revision;
      throw isRunning ? this.#unverified(error, error) : error;
    });
    return 'message' in state ? { ...state, message: this.#release.redact(state.message) } : state;
  }

  async #deliver(order: DeliverOrder): Promise<DeliveryState> {
    const { target, office } = this;
    if (!isLabelValue(target.addon)) {
      throw invalid("the add-on's name labels its objects, so it may have 63 characters at most");
    }
    await this.#refreshInventory();
    const inventory = await target.inventory.read();
    const cluster = office.hub.clusters.get(target.cluster);
    const inputs = digestOf([order.revision, cluster && clusterInputsOf(cluster)]);
    const source = { template: order.template, config: order.config, values: order.values };
    // Credentials expire during a pause too. A template that cannot be rendered has none.
    if (order.paused && this.#checked === undefined) {
      await this.#prepare(inventory.source ?? source).catch(() => undefined);
    }
    const isHalfDone = order.paused && (await this.#owesHooks(source));
    if (inventory.revision === order.revision && !isHalfDone && (order.paused || this.#checked === inputs)) {
      const { state, intact } = await this.#inspect(inventory);
      if (intact || order.paused) return state;
    }
    if (order.paused) return { is: 'waiting', message: 'It is paused' };

    // Set first, so that a doubt raised during the pass is not lost.
    this.#checked = inputs;
    try {
      if (order.refusal && inventory.revision && inventory.revision !== order.revision) throw invalid(order.refusal);
      await this.#bring({ revision: order.revision, source, rollback: order.rollback }, order);
    } catch (error) {
      if (!stopsRevision(error)) throw error;
      const denied = await this.#tendRunning(order, error instanceof DeliveryError && error.state.is === 'held');
      throw denied ? this.#unverified(error, denied) : error;
    }
    const uncredentialed = office.keyring.problemOf(target.addon);
    if (uncredentialed) throw waiting(uncredentialed);
    const applied = await target.inventory.read();
    target.objects.narrow(target.addon, applied.objects);
    return (await this.#inspect(applied)).state;
  }

  /** Adds to a refusal that the executor of what is running may not read or repair it. */
  #unverified(error: unknown, { message }: Denied): unknown {
    const halt = error instanceof RenderError ? invalid(error.message) : error;
    if (!(halt instanceof DeliveryError) || halt.state.is !== 'refused') return error;
    return new DeliveryError({ ...halt.state, unverified: shortened(this.#release.redact(message)) });
  }

  async #inspect(inventory: Inventory): ReturnType<typeof inspect> {
    const spec = await this.#specOf(inventory, inventory.source);
    const { state, intact } = await inspect(targetFor(this.target, spec.executor), inventory);
    const ignored = ignoredFieldsIn(spec);
    return { intact, state: { ...state, ...(ignored.length > 0 && { ignored }) } };
  }

  /** How a revision is to be applied. Of one that the hub has lost, the inventory still knows the executor. */
  async #specOf({ executor }: Inventory, source: RevisionHashes | undefined): Promise<WorkSpec> {
    if (!source) return { executor };
    const [{ revisions }, { addon }] = [this.office, this.target];
    const blueprint = await revisions.blueprint(addon, { template: source.template });
    if (blueprint) return blueprint.template.agentSpec;
    const chart = await revisions.content(addon, source.template, chartRevisionSchema);
    return { executor: chart ? chart.executor : executor };
  }

  async withdraw(uid: string): Promise<DeliveryState> {
    if (this.#withdrawn?.uid === uid) return this.#withdrawn.state;
    const { target, office } = this;
    const [install, cluster] = await Promise.all([
      target.hub.readInstall(),
      office.hubApi.get(ManagedClusters, { name: target.cluster }),
    ]);
    const isConfirmed =
      install?.metadata.uid === uid && isDeleting(install) && isCleared(install) && cluster && !isForgotten(cluster);
    if (!isConfirmed) throw new Superseded();
    this.doubt();
    target.inventory.expire();
    const inventory = await target.inventory.read();
    const { executor } = await this.#specOf(inventory, inventory.source ?? revisionOf(install));
    const state = await withdraw(targetFor(target, executor), {
      hooksFor: (source) => this.#hooksOf(source ?? revisionOf(install)),
      hookDeadlineMs: office.hookDeadlineMs,
      isChart: async (source) => Boolean(source && (await this.#chartOf(source))),
      mayBeChart: (source) => this.#mayBeChart(source),
      release: this.#release,
      wasApplied: wasApplied(install),
    });
    if (state.is === 'withdrawn') {
      this.#withdrawn = { uid, state };
      office.context.log.info({ addon: target.addon, left: state.left }, 'withdrawn');
    }
    return state;
  }

  async #refreshInventory(): Promise<void> {
    const { target } = this;
    const now = this.office.context.clock.now();
    if (now - this.#inventoryReadAt < INVENTORY_TRUST_MS) return;
    target.inventory.expire();
    this.#inventoryReadAt = now;
    const inventory = await target.inventory.read();
    const kept = await stillThere(target, inventory.kept ?? []);
    if (kept.length === (inventory.kept?.length ?? 0)) return;
    await shortenKept(target, target.inventory, kept, true);
    await target.inventory.write({ ...inventory, kept });
  }

  async #bring(wanted: Wanted, order: DeliverOrder, goal: Errand['goal'] = 'ordered'): Promise<void> {
    const { target, office } = this;
    const { revision, source } = await target.inventory.read();
    const isRepair = revision === wanted.revision;
    if (isRepair) await this.#calmDown();
    let confirmed: Promise<unknown> | undefined;
    const confirm = async (): Promise<void> => {
      await (confirmed ??= Promise.all([this.#confirmDelivery(order, source), isRepair && this.#confirmNotPaused()]));
    };
    const chart = await this.#chartOf(wanted.source);
    const mayFollowChart = chart !== undefined || (await this.#mayBeChart(source));
    const basics = { ...wanted, adopt: order.adopt, mayFollowChart, confirm };
    if (chart) {
      office.keyring.drop(target.addon);
      return this.#release.bring({
        blueprint: chart,
        cluster: target.hub.cluster,
        applySet: basics,
        goal,
        apply: this.#apply.bind(this),
        assertWanted() {
          if (!office.isStanding(order)) throw new Superseded();
        },
      });
    }
    const { blueprint, rendering, target: acting } = await this.#prepare(wanted.source);
    const applySet = {
      ...basics,
      manifests: [...rendering.objects, ...(await office.keyring.manifestsOf(target.addon))],
      spec: blueprint.template.agentSpec,
      namespaces: installNamespacesOf(blueprint),
    };
    await guardApplySet(acting, applySet);
    return this.#apply(acting, applySet);
  }

  async #apply(target: Target, applySet: ApplySet, first?: (manifest: Manifest) => boolean): Promise<void> {
    const { office } = this;
    const inventory = await target.inventory.read();
    const isRepair = inventory.revision === applySet.revision;
    const application = new Applier(target, applySet, inventory);
    try {
      await (first ? application.begin(first) : application.run());
    } finally {
      const { applied, left } = application;
      const fields = { addon: target.addon, revision: applySet.revision };
      if (applied > 0) office.context.log.info({ ...fields, objects: applied }, isRepair ? 'repaired' : 'applied');
      if (left) await target.hub.warn('LeftBehind', `Pruned on ${target.cluster}, but ${this.#release.redact(left)}`);
      if (applied > 0 && isRepair) {
        this.#repairedAt = [...this.#repairedAt, office.context.clock.now()].slice(-FIGHT.repairs);
      }
    }
  }

  /** A revision that cannot begin leaves the previous one running, and that one is still kept right, if it may be. */
  async #tendRunning(order: DeliverOrder, isHeld: boolean): Promise<Denied | undefined> {
    try {
      const { revision, source } = await this.target.inventory.read();
      if (revision && source && (revision !== order.revision || isHeld)) {
        await this.#bring(
          { revision, source, rollback: false },
          order,
          revision === order.revision ? 'deployed' : 'running',
        );
      }
    } catch (error) {
      if (error instanceof Superseded) throw error;
      if (error instanceof RenderPending) return undefined;
      if (error instanceof Denied) return error;
      // The status is taken by the reason why the new revision cannot begin.
      const fields = { addon: order.addon, cause: messageOf(error) };
      this.office.context.log.warn(fields, 'cannot repair the revision that is running');
    }
    return undefined;
  }

  async #calmDown(): Promise<void> {
    const { clock, log, signal } = this.office.context;
    if (this.#repairedAt.filter((at) => clock.now() - at < FIGHT.withinMs).length < FIGHT.repairs) return;
    log.warn({ addon: this.target.addon }, "something else keeps changing the add-on's objects");
    await pause(FIGHT.pauseMs, signal, clock);
  }

  /** Renders, and has the credentials that the result needs kept fresh. */
  async #prepare(source: RevisionHashes): Promise<Rendered & { readonly target: Target }> {
    const rendered = await this.#render(source);
    const { registration = [], agentSpec } = rendered.blueprint.template;
    const target = targetFor(this.target, validExecutorIn(agentSpec));
    const agent = { addon: target.addon, cluster: target.cluster };
    this.office.keyring.hold(
      target.addon,
      target.api,
      credentialsOf(agent, registration, rendered.rendering.namespace),
    );
    return { ...rendered, target };
  }

  async #render(source: RevisionHashes): Promise<Rendered> {
    const { addon } = this.target;
    const blueprint = await this.office.revisions.blueprint(addon, source);
    if (!blueprint) throw waiting('the hub does not hold the content of this revision');
    return { blueprint, rendering: render(blueprint, { addon, cluster: this.target.hub.cluster, by: 'push' }) };
  }

  #chartOf(source: RevisionHashes): Promise<ChartInput | undefined> {
    return chartInput(this.office.revisions, this.target.addon, source);
  }

  /** A revision that the hub has lost is not known to be a template's. */
  async #mayBeChart(source: RevisionHashes | undefined): Promise<boolean> {
    return source !== undefined && !(await this.office.revisions.blueprint(this.target.addon, source));
  }

  async #owesHooks(source: RevisionHashes): Promise<boolean> {
    const chart = await this.#chartOf(source);
    return chart !== undefined && this.#release.owesHooks(chart, this.target.hub.cluster);
  }

  async #hooksOf(source: RevisionHashes | undefined): ReturnType<Withdrawal['hooksFor']> {
    if (!source) return { manifests: [], namespaces: [] };
    try {
      const { blueprint, rendering } = await this.#render(source);
      return { manifests: rendering.hooks, namespaces: installNamespacesOf(blueprint) };
    } catch (error) {
      if (error instanceof DeliveryError || error instanceof RenderError) return { problem: error.message };
      throw error;
    }
  }

  /** A hotfix can follow a pause more quickly than the order that tells of the pause does. */
  async #confirmNotPaused(): Promise<void> {
    const subjects = await Promise.all([
      this.target.hub.readAddon(),
      this.office.hubApi.get(metadataOf(ManagedClusters), { name: this.target.cluster }),
    ]);
    if (subjects.some(isPaused)) throw new TryAgain('it has just been paused');
  }

  /** `running` is what the inventory says that the member has. */
  async #confirmDelivery(order: DeliverOrder, running: RevisionHashes | undefined): Promise<void> {
    const { target } = this;
    const { uid, revision, template, config, values } = order;
    const install = await target.hub.readInstall();
    const isCurrent =
      install?.metadata.uid === uid &&
      !isDeleting(install) &&
      isDeepStrictEqual(revisionOf(install), { revision, template, config, ...(values && { values }) });
    if (!isCurrent) throw new Superseded();
    // At the same revision, the inventory is made again with nothing missing.
    if (!running && wasApplied(install) && !hasSucceeded(install)) {
      await target.hub.warn('LeftBehind', `Upgrading on ${target.cluster}, but ${lostInventory(target)}`);
    }
  }
}
