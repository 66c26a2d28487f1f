import { isDeepStrictEqual } from 'node:util';
import { isTrue, shortened } from '../../resources/conditions.js';
import { metadataOf } from '../../resources/kind.js';
import { isCleared, isForgotten } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { DEFAULT_INSTALL_NAMESPACE } from '../../resources/ocm/configs.js';
import { revisionOf } from '../../resources/ocm/references.js';
import type { WorkSpec } from '../../resources/ocm/work.js';
import { isLabelValue } from '../../resources/selectors.js';
import { pause } from '../../system/clock.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import type { DeliveryState } from '../addon/messages.js';
import { APPLIED, hasSucceeded } from '../addon/progress.js';
import { isPaused } from '../addon/spec.js';
import { type Errand, HookAtWork, PushedRelease } from '../charts/pushed.js';
import type { ChartRenderer } from '../charts/renderer.js';
import { RenderPending } from '../charts/renders.js';
import { type ChartBlueprint, chartBlueprint, chartRevisionSchema } from '../charts/revision.js';
import type { DeliverOrder } from '../cluster/messages.js';
import { credentialsOf } from '../identity/credentials.js';
import type { Keyring } from '../identity/keyring.js';
import type { Blueprint, Hashes } from '../common/revisions.js';
import { digestOf } from '../common/status.js';
import { type Manifest, RenderError } from '../templates/manifest.js';
import { clusterInputsOf, render, type Rendering } from '../templates/render.js';
import { Application, type Shipment } from './apply.js';
import { validExecutorIn } from './executor.js';
import { Denied } from './executor-api.js';
import { guardShipment } from './guard.js';
import type { HubSideOptions } from './hub-side.js';
import { ignoredFieldsIn } from './ignored-fields.js';
import { inspect } from './inspect.js';
import { type Inventory, lostInventory } from './inventory.js';
import { shortenKept, stillThere } from './kept.js';
import { Halt, invalid, type Site, waiting } from './site.js';
import { type SiteBase, siteFor } from './site-base.js';
import { withdraw, type Withdrawal } from './withdraw.js';

/** So many repairs mean a fight with another controller. Each further one waits first, though not for long. */
const FIGHT = { repairs: 20, withinMs: 60_000, pauseMs: 2000 };
/** The inventory is not watched. Reading it again now and then is what notices that someone has deleted it. */
const INVENTORY_TRUST_MS = 60_000;

/** What the postings of one cluster share. */
export interface Office extends HubSideOptions {
  readonly keyring: Keyring;
  readonly renderer: ChartRenderer;
  /** Whether no other order has come since this one. */
  readonly isStanding: (order: DeliverOrder) => boolean;
  readonly hookDeadlineMs: number;
}

interface Target {
  readonly revision: string;
  readonly source: Hashes;
  readonly rollback: boolean;
}

interface Rendered {
  readonly blueprint: Blueprint;
  readonly rendering: Rendering;
}

/** The hub no longer says what the order says. A newer order is on its way. */
export class Superseded extends Error {}

/** Whether the ordered revision cannot begin for now, so that the one that is running still needs its repairs. */
function stopsRevision(error: unknown): boolean {
  if (error instanceof RenderPending) return !error.isBrief;
  return error instanceof Halt ? !(error instanceof HookAtWork) : error instanceof RenderError;
}

const wasApplied = ({ status }: Install): boolean =>
  isTrue({ status }, APPLIED) || (status?.configReferences?.some((each) => each.lastAppliedConfig) ?? false);

const installNamespacesOf = ({ config }: Blueprint): string[] =>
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
    private readonly site: SiteBase,
    private readonly office: Office,
  ) {
    this.#release = new PushedRelease(site, office);
  }

  /** The next pass takes nothing for granted. */
  doubt(): void {
    this.#checked = undefined;
    this.#inventoryReadAt = -Infinity;
  }

  async deliver(order: DeliverOrder): Promise<DeliveryState> {
    const state = await this.#deliver(order).catch(async (error: unknown) => {
      const isRunning = error instanceof Denied && (await this.site.inventory.read()).revision === order.revision;
      throw isRunning ? this.#unverified(error, error) : error;
    });
    return 'message' in state ? { ...state, message: this.#release.conceal(state.message) } : state;
  }

  async #deliver(order: DeliverOrder): Promise<DeliveryState> {
    const { site, office } = this;
    if (!isLabelValue(site.addon)) {
      throw invalid("the add-on's name labels its objects, so it may have 63 characters at most");
    }
    await this.#refreshInventory();
    const inventory = await site.inventory.read();
    const cluster = office.hub.clusters.get(site.cluster);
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
      const denied = await this.#tendRunning(order, error instanceof Halt && error.state.is === 'held');
      throw denied ? this.#unverified(error, denied) : error;
    }
    const uncredentialed = office.keyring.problemOf(site.addon);
    if (uncredentialed) throw waiting(uncredentialed);
    const applied = await site.inventory.read();
    site.objects.narrow(site.addon, applied.objects);
    return (await this.#inspect(applied)).state;
  }

  /** Adds to a refusal that the executor of what is running may not read or repair it. */
  #unverified(error: unknown, { message }: Denied): unknown {
    const halt = error instanceof RenderError ? invalid(error.message) : error;
    if (!(halt instanceof Halt) || halt.state.is !== 'refused') return error;
    return new Halt({ ...halt.state, unverified: shortened(this.#release.conceal(message)) });
  }

  async #inspect(inventory: Inventory): ReturnType<typeof inspect> {
    const spec = await this.#specOf(inventory, inventory.source);
    const { state, intact } = await inspect(siteFor(this.site, spec.executor), inventory);
    const ignored = ignoredFieldsIn(spec);
    return { intact, state: { ...state, ...(ignored.length > 0 && { ignored }) } };
  }

  /** How a revision is to be applied. Of one that the hub has lost, the inventory still knows the executor. */
  async #specOf({ executor }: Inventory, source: Hashes | undefined): Promise<WorkSpec> {
    if (!source) return { executor };
    const [{ revisions }, { addon }] = [this.office, this.site];
    const blueprint = await revisions.blueprint(addon, { template: source.template });
    if (blueprint) return blueprint.template.agentSpec;
    const chart = await revisions.content(addon, source.template, chartRevisionSchema);
    return { executor: chart ? chart.executor : executor };
  }

  async withdraw(uid: string): Promise<DeliveryState> {
    if (this.#withdrawn?.uid === uid) return this.#withdrawn.state;
    const { site, office } = this;
    const [install, cluster] = await Promise.all([
      site.hub.readInstall(),
      office.hubApi.get(ManagedClusters, { name: site.cluster }),
    ]);
    const isConfirmed =
      install?.metadata.uid === uid && isDeleting(install) && isCleared(install) && cluster && !isForgotten(cluster);
    if (!isConfirmed) throw new Superseded();
    this.doubt();
    site.inventory.expire();
    const inventory = await site.inventory.read();
    const { executor } = await this.#specOf(inventory, inventory.source ?? revisionOf(install));
    const state = await withdraw(siteFor(site, executor), {
      hooksFor: (source) => this.#hooksOf(source ?? revisionOf(install)),
      hookDeadlineMs: office.hookDeadlineMs,
      isChart: async (source) => Boolean(source && (await this.#chartOf(source))),
      mayBeChart: (source) => this.#mayBeChart(source),
      release: this.#release,
      wasApplied: wasApplied(install),
    });
    if (state.is === 'withdrawn') {
      this.#withdrawn = { uid, state };
      office.context.log.info({ addon: site.addon, left: state.left }, 'withdrawn');
    }
    return state;
  }

  async #refreshInventory(): Promise<void> {
    const { site } = this;
    const now = this.office.context.clock.now();
    if (now - this.#inventoryReadAt < INVENTORY_TRUST_MS) return;
    site.inventory.expire();
    this.#inventoryReadAt = now;
    const inventory = await site.inventory.read();
    const kept = await stillThere(site, inventory.kept ?? []);
    if (kept.length === (inventory.kept?.length ?? 0)) return;
    await shortenKept(site, site.inventory, kept, true);
    await site.inventory.write({ ...inventory, kept });
  }

  async #bring(target: Target, order: DeliverOrder, goal: Errand['goal'] = 'ordered'): Promise<void> {
    const { site, office } = this;
    const { revision, source } = await site.inventory.read();
    const isRepair = revision === target.revision;
    if (isRepair) await this.#calmDown();
    let confirmed: Promise<unknown> | undefined;
    const confirm = async (): Promise<void> => {
      await (confirmed ??= Promise.all([this.#confirmDelivery(order, source), isRepair && this.#confirmNotPaused()]));
    };
    const chart = await this.#chartOf(target.source);
    const mayFollowChart = chart !== undefined || (await this.#mayBeChart(source));
    const basics = { ...target, adopt: order.adopt, mayFollowChart, confirm };
    if (chart) {
      office.keyring.drop(site.addon);
      return this.#release.bring({
        blueprint: chart,
        cluster: site.hub.cluster,
        shipment: basics,
        goal,
        apply: this.#apply.bind(this),
        assertWanted() {
          if (!office.isStanding(order)) throw new Superseded();
        },
      });
    }
    const { blueprint, rendering, site: acting } = await this.#prepare(target.source);
    const shipment = {
      ...basics,
      manifests: [...rendering.objects, ...(await office.keyring.manifestsOf(site.addon))],
      spec: blueprint.template.agentSpec,
      namespaces: installNamespacesOf(blueprint),
    };
    await guardShipment(acting, shipment);
    return this.#apply(acting, shipment);
  }

  async #apply(site: Site, shipment: Shipment, first?: (manifest: Manifest) => boolean): Promise<void> {
    const { office } = this;
    const inventory = await site.inventory.read();
    const isRepair = inventory.revision === shipment.revision;
    const application = new Application(site, shipment, inventory);
    try {
      await (first ? application.begin(first) : application.run());
    } finally {
      const { applied, left } = application;
      const fields = { addon: site.addon, revision: shipment.revision };
      if (applied > 0) office.context.log.info({ ...fields, objects: applied }, isRepair ? 'repaired' : 'applied');
      if (left) await site.hub.warn('LeftBehind', `Pruned on ${site.cluster}, but ${this.#release.conceal(left)}`);
      if (applied > 0 && isRepair) {
        this.#repairedAt = [...this.#repairedAt, office.context.clock.now()].slice(-FIGHT.repairs);
      }
    }
  }

  /** A revision that cannot begin leaves the previous one running, and that one is still kept right, if it may be. */
  async #tendRunning(order: DeliverOrder, isHeld: boolean): Promise<Denied | undefined> {
    try {
      const { revision, source } = await this.site.inventory.read();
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
    log.warn({ addon: this.site.addon }, "something else keeps changing the add-on's objects");
    await pause(FIGHT.pauseMs, signal, clock);
  }

  /** Renders, and has the credentials that the result needs kept fresh. */
  async #prepare(source: Hashes): Promise<Rendered & { readonly site: Site }> {
    const rendered = await this.#render(source);
    const { registration = [], agentSpec } = rendered.blueprint.template;
    const site = siteFor(this.site, validExecutorIn(agentSpec));
    const agent = { addon: site.addon, cluster: site.cluster };
    this.office.keyring.hold(site.addon, site.api, credentialsOf(agent, registration, rendered.rendering.namespace));
    return { ...rendered, site };
  }

  async #render(source: Hashes): Promise<Rendered> {
    const { addon } = this.site;
    const blueprint = await this.office.revisions.blueprint(addon, source);
    if (!blueprint) throw waiting('the hub does not hold the content of this revision');
    return { blueprint, rendering: render(blueprint, { addon, cluster: this.site.hub.cluster, by: 'push' }) };
  }

  #chartOf(source: Hashes): Promise<ChartBlueprint | undefined> {
    return chartBlueprint(this.office.revisions, this.site.addon, source);
  }

  /** A revision that the hub has lost is not known to be a template's. */
  async #mayBeChart(source: Hashes | undefined): Promise<boolean> {
    return source !== undefined && !(await this.office.revisions.blueprint(this.site.addon, source));
  }

  async #owesHooks(source: Hashes): Promise<boolean> {
    const chart = await this.#chartOf(source);
    return chart !== undefined && this.#release.owesHooks(chart, this.site.hub.cluster);
  }

  async #hooksOf(source: Hashes | undefined): ReturnType<Withdrawal['hooksFor']> {
    if (!source) return { manifests: [], namespaces: [] };
    try {
      const { blueprint, rendering } = await this.#render(source);
      return { manifests: rendering.hooks, namespaces: installNamespacesOf(blueprint) };
    } catch (error) {
      if (error instanceof Halt || error instanceof RenderError) return { problem: error.message };
      throw error;
    }
  }

  /** A hotfix can follow a pause more quickly than the order that tells of the pause does. */
  async #confirmNotPaused(): Promise<void> {
    const subjects = await Promise.all([
      this.site.hub.readAddon(),
      this.office.hubApi.get(metadataOf(ManagedClusters), { name: this.site.cluster }),
    ]);
    if (subjects.some(isPaused)) throw new TryAgain('it has just been paused');
  }

  /** `running` is what the inventory says that the member has. */
  async #confirmDelivery(order: DeliverOrder, running: Hashes | undefined): Promise<void> {
    const { site } = this;
    const { uid, revision, template, config, values } = order;
    const install = await site.hub.readInstall();
    const isCurrent =
      install?.metadata.uid === uid &&
      !isDeleting(install) &&
      isDeepStrictEqual(revisionOf(install), { revision, template, config, ...(values && { values }) });
    if (!isCurrent) throw new Superseded();
    // At the same revision, the inventory is made again with nothing missing.
    if (!running && wasApplied(install) && !hasSucceeded(install)) {
      await site.hub.warn('LeftBehind', `Upgrading on ${site.cluster}, but ${lostInventory(site)}`);
    }
  }
}
