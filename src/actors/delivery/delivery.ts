import { isDeepStrictEqual } from 'node:util';
import type { HubAddress, KubeApi } from '../../resources/api.js';
import { shortened } from '../../resources/conditions.js';
import { isCleared, isForgotten } from '../../resources/marks.js';
import { isDeleting } from '../../resources/meta.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import { DEFAULT_INSTALL_NAMESPACE } from '../../resources/ocm/configs.js';
import { revisionOf } from '../../resources/ocm/references.js';
import { isLabelValue } from '../../resources/selectors.js';
import type { ActorContext } from '../../system/actor.js';
import { jittered } from '../../system/backoff.js';
import { isRoutine, messageOf, TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import { addonMail, type DeliveryState } from '../addon/messages.js';
import type { ClusterComponent, Member } from '../cluster/component.js';
import type { DeliverOrder, Order } from '../cluster/messages.js';
import { credentialsOf } from '../identity/credentials.js';
import { Keyring } from '../identity/keyring.js';
import type { Hub } from '../shared/hub.js';
import type { Blueprint, Hashes, Revisions } from '../shared/revisions.js';
import { digestOf } from '../shared/status.js';
import { RenderError } from '../templates/manifest.js';
import { clusterInputsOf, render, type Rendering } from '../templates/render.js';
import { Application } from './apply.js';
import { inspect } from './inspect.js';
import { InventoryFile } from './inventory.js';
import { LiveObjects } from './live.js';
import { Halt, invalid, type Site, waiting } from './site.js';
import { withdraw, type Withdrawal } from './withdraw.js';

/** Watches do the work. These are for what a watch cannot see. */
const RECHECK_MS = { healthy: 5 * 60_000, unhealthy: 15_000, withdrawing: 2000 };
/** More repairs in a minute than this means a fight with another controller, which is slowed down. */
const REPAIRS_PER_MINUTE = 20;

export interface DeliveryOptions {
  readonly hub: Hub;
  readonly revisions: Revisions;
  readonly hubAddress: HubAddress;
  readonly hookDeadlineMs: number;
}

interface Posting {
  readonly site: Site;
  /** What the objects were last compared with. While it holds, nothing needs rendering. */
  checked?: string;
  repairs: number[];
}

interface Connected {
  readonly member: Member;
  readonly live: LiveObjects;
  readonly claims: Map<string, string>;
  readonly postings: Map<string, Posting>;
}

/** The hub no longer says what the order says. A newer order is on its way. */
class Superseded extends Error {}

/** Carries out the AddonActors' orders on one member, and reports back. Add-ons do not wait for one another. */
export class Delivery implements ClusterComponent {
  readonly #orders = new Map<string, Exclude<Order, { is: 'dismiss' }>>();
  readonly #hubApi: KubeApi;
  readonly #work: WorkQueue;
  readonly #keyring: Keyring;
  #connected: Connected | undefined;
  #reachable = false;
  #running = 0;

  constructor(
    private readonly context: ActorContext,
    private readonly options: DeliveryOptions,
  ) {
    this.#hubApi = options.hub.api.within(context);
    this.#work = context.queue({ name: 'deliver', concurrency: 4, run: (addon) => this.#carryOut(addon) });
    const issuer = { api: this.#hubApi, namespace: options.hub.namespace, hubAddress: options.hubAddress };
    this.#keyring = new Keyring(context, issuer, (addon) => {
      const posting = this.#connected?.postings.get(addon);
      if (posting) posting.checked = undefined;
      this.#work.add(addon);
    });
    options.hub.clusters.subscribe(
      ({ before, after }) => {
        if (after && !isDeepStrictEqual(before && clusterInputsOf(before), clusterInputsOf(after))) this.#revisitAll();
      },
      context.signal,
      context.key,
    );
  }

  take(order: Order): void {
    if (order.is === 'dismiss') {
      if (this.#orders.get(order.addon)?.uid === order.uid) this.#dismiss(order.addon);
      return;
    }
    this.#orders.set(order.addon, order);
    this.#work.add(order.addon);
  }

  setReachable(reachable: boolean): void {
    if (reachable && !this.#reachable) this.#revisitAll();
    this.#reachable = reachable;
  }

  added(member: Member): void {
    const live = new LiveObjects(member, this.context.key, (addon) => this.#work.add(addon));
    this.#connected = { member, live, claims: new Map(), postings: new Map() };
    this.#revisitAll();
  }

  /** Nothing read over the old connection is carried over, since the new one may lead to another cluster. */
  updated(member: Member): void {
    this.added(member);
  }

  deleted(): void {
    this.#connected = undefined;
    this.#reachable = false;
    for (const addon of this.#orders.keys()) this.#keyring.drop(addon);
  }

  synced(): boolean {
    return this.#running === 0;
  }

  #revisitAll(): void {
    for (const addon of this.#orders.keys()) this.#work.add(addon);
  }

  #dismiss(addon: string): void {
    this.#orders.delete(addon);
    this.#keyring.drop(addon);
    this.#connected?.postings.delete(addon);
    this.context.retract(addonMail, addon, `cluster/${this.context.key}`);
  }

  async #carryOut(addon: string): Promise<Outcome> {
    const order = this.#orders.get(addon);
    if (!order || !this.#connected || !this.#reachable) return settled;
    const { member } = this.#connected;
    const posting = this.#postingOf(addon, this.#connected);
    this.#running++;
    try {
      const state = await (order.is === 'deliver'
        ? this.#deliver(order, posting)
        : this.#withdraw(order, posting.site));
      this.#report(order, state);
      if (state.is === 'withdrawn') return settled;
      if (order.is === 'withdraw') return revisit(RECHECK_MS.withdrawing);
      return revisit(
        jittered(state.is === 'applied' && state.health === 'healthy' ? RECHECK_MS.healthy : RECHECK_MS.unhealthy),
      );
    } catch (error) {
      posting.site.inventory.expire();
      posting.checked = undefined;
      if (error instanceof Superseded || member.signal.aborted) return settled;
      const halt = error instanceof RenderError ? invalid(error.message) : error;
      if (halt instanceof Halt) this.#report(order, halt.state);
      else if (!isRoutine(error)) this.#report(order, { is: 'waiting', message: messageOf(error) });
      throw halt;
    } finally {
      this.#running--;
    }
  }

  #postingOf(addon: string, { member: { api }, live, claims, postings }: Connected): Posting {
    const cluster = this.context.key;
    const posting = postings.get(addon) ?? {
      site: { addon, cluster, api, live, claims, inventory: new InventoryFile(api, cluster, addon) },
      repairs: [],
    };
    postings.set(addon, posting);
    return posting;
  }

  #report(order: Exclude<Order, { is: 'dismiss' }>, state: DeliveryState): void {
    if (this.#orders.get(order.addon) !== order) return;
    const cluster = this.context.key;
    const revision = order.is === 'deliver' ? order.revision : undefined;
    const brief = 'message' in state ? { ...state, message: shortened(state.message) } : state;
    this.context.tell(addonMail, order.addon, {
      topic: `cluster/${cluster}`,
      message: { is: 'report', cluster, uid: order.uid, revision, state: brief },
    });
  }

  async #deliver(order: DeliverOrder, posting: Posting): Promise<DeliveryState> {
    const { site } = posting;
    if (!isLabelValue(order.addon))
      throw invalid("the add-on's name labels its objects, so it may have 63 characters at most");
    const cluster = this.options.hub.clusters.get(site.cluster);
    const inputs = digestOf([order.revision, cluster && clusterInputsOf(cluster)]);
    const inventory = await site.inventory.read();
    // Credentials expire during a pause too. A template that cannot be rendered has none.
    if (order.paused && posting.checked === undefined) await this.#prepare(order, site).catch(() => undefined);
    if (inventory.revision === order.revision && (order.paused || posting.checked === inputs)) {
      const { state, intact } = await inspect(site, inventory);
      if (intact || order.paused) return state;
      const now = this.context.clock.now();
      posting.repairs = [...posting.repairs.filter((at) => now - at < 60_000), now].slice(-REPAIRS_PER_MINUTE - 1);
      if (posting.repairs.length > REPAIRS_PER_MINUTE) throw waiting('something else keeps changing its objects');
    }
    if (order.paused) return { is: 'waiting', message: 'It is paused' };

    const { blueprint, rendering } = await this.#prepare(order, site);
    const application = new Application(
      site,
      {
        revision: order.revision,
        manifests: [...rendering.objects, ...(await this.#keyring.manifestsOf(order.addon))],
        spec: blueprint.template.agentSpec,
        namespaces: [DEFAULT_INSTALL_NAMESPACE, blueprint.config?.agentInstallNamespace ?? []].flat(),
        adopt: order.adopt,
        rollback: order.rollback,
        confirm: () => this.#confirmDelivery(order),
      },
      inventory,
    );
    await application.run();
    const uncredentialed = this.#keyring.problemOf(order.addon);
    if (uncredentialed) throw waiting(uncredentialed);
    posting.checked = inputs;
    if (application.applied > 0)
      this.context.log.info({ addon: order.addon, revision: order.revision, objects: application.applied }, 'applied');
    return (await inspect(site, await site.inventory.read())).state;
  }

  /** Renders the order, and has the credentials that it needs kept fresh. */
  async #prepare(order: DeliverOrder, site: Site): Promise<{ blueprint: Blueprint; rendering: Rendering }> {
    const { blueprint, rendering } = await this.#render(order.addon, order);
    const agent = { addon: site.addon, cluster: site.cluster };
    this.#keyring.hold(
      site.addon,
      site.api,
      credentialsOf(agent, blueprint.template.registration ?? [], rendering.namespace),
    );
    return { blueprint, rendering };
  }

  async #render(addon: string, hashes: Hashes): Promise<{ blueprint: Blueprint; rendering: Rendering }> {
    const blueprint = await this.options.revisions.blueprint(addon, hashes);
    if (!blueprint) throw waiting('the hub does not hold the content of this revision');
    const cluster = this.options.hub.clusters.get(this.context.key);
    if (!cluster) throw new TryAgain('the ManagedCluster is not there yet');
    return { blueprint, rendering: render(blueprint, { addon, cluster, by: 'push' }) };
  }

  async #confirmDelivery({ addon, uid, revision, template, config }: DeliverOrder): Promise<void> {
    const install = await this.#hubApi.get(this.options.hub.dialect.installs, {
      namespace: this.context.key,
      name: addon,
    });
    const isCurrent =
      install?.metadata.uid === uid &&
      !isDeleting(install) &&
      isDeepStrictEqual(revisionOf(install), { revision, template, config });
    if (!isCurrent) throw new Superseded();
  }

  async #withdraw({ addon, uid }: Extract<Order, { is: 'withdraw' }>, site: Site): Promise<DeliveryState> {
    const [install, cluster] = await Promise.all([
      this.#hubApi.get(this.options.hub.dialect.installs, { namespace: site.cluster, name: addon }),
      this.#hubApi.get(ManagedClusters, { name: site.cluster }),
    ]);
    const isConfirmed =
      install?.metadata.uid === uid && isDeleting(install) && isCleared(install) && cluster && !isForgotten(cluster);
    if (!isConfirmed) throw new Superseded();
    const state = await withdraw(site, {
      hooks: await this.#hooksOf(addon, revisionOf(install)),
      hookDeadlineMs: this.options.hookDeadlineMs,
    });
    if (state.is === 'withdrawn') this.context.log.info({ addon, left: state.left }, 'withdrawn');
    return state;
  }

  async #hooksOf(addon: string, hashes: Hashes | undefined): Promise<Withdrawal['hooks']> {
    try {
      return hashes ? (await this.#render(addon, hashes)).rendering.hooks : [];
    } catch (error) {
      if (error instanceof Halt || error instanceof RenderError) return { problem: error.message };
      throw error;
    }
  }
}
