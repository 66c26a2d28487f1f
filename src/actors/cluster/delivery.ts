import { isDeepStrictEqual } from 'node:util';
import { type Office, Posting, Superseded } from '../../delivery/push/delivery.js';
import { HubClient } from '../../delivery/push/hub-client.js';
import { InventoryStore } from '../../delivery/push/inventory.js';
import { LiveObjects } from '../../delivery/push/live.js';
import { clusterInputsOf } from '../../domain/install/cluster-inputs.js';
import type { DeliveryState } from '../../domain/install/delivery-state.js';
import { DeliveryError, invalid } from '../../domain/install/errors.js';
import { RenderError } from '../../domain/manifest.js';
import type { GuardSettings } from '../../domain/removal/guard.js';
import type { HubAddress } from '../../kube/api.js';
import { Warnings } from '../../kube/events.js';
import type { Hub } from '../../kube/hub.js';
import { AgentCredentials } from '../../registration/agent-credentials.js';
import { shortened } from '../../resources/conditions.js';
import type { ChartRenderer } from '../../sources/helm/renderer.js';
import { RenderPending, Renders } from '../../sources/renders.js';
import type { Revisions } from '../../sources/revisions.js';
import type { ActorContext } from '../../system/actor.js';
import { jittered } from '../../system/backoff.js';
import { isRoutine, messageOf } from '../../system/errors.js';
import type { Pacer } from '../../system/pacer.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import { addonMail } from '../addon/messages.js';
import type { ClusterComponent, Member } from './component.js';
import type { Order } from './messages.js';

/** Watches do the work. These are for what a watch cannot see. */
const RECHECK_MS = { healthy: 5 * 60_000, unhealthy: 15_000, withdrawing: 2000 };
/** In a large fleet, a healthy add-on is looked at no more often than at every so many probes. */
const PROBES_PER_RECHECK = 6;

export interface DeliveryOptions {
  readonly hub: Hub;
  readonly revisions: Revisions;
  readonly renderer: ChartRenderer;
  readonly hubAddress: HubAddress;
  readonly hookDeadlineMs: number;
  readonly guard: GuardSettings;
  /** Shared by all of a replica's clusters. Each add-on has a lane. */
  readonly pacer: Pacer;
  /** How long a healthy cluster is left alone, which grows with their number. */
  readonly restMs: () => number;
}

type StandingOrder = Exclude<Order, { is: 'dismiss' }>;

interface Connected {
  readonly member: Member;
  readonly live: LiveObjects;
  readonly claims: Map<string, string>;
  readonly inventories: Map<string, InventoryStore>;
  readonly postings: Map<string, Posting>;
}

function nextLook(order: StandingOrder, state: DeliveryState, restMs: number): Outcome {
  if (state.is === 'withdrawn') return settled;
  if (order.is === 'withdraw') return revisit(RECHECK_MS.withdrawing);
  const isHealthy = state.is === 'applied' && state.health === 'healthy';
  return revisit(
    jittered(isHealthy ? Math.max(RECHECK_MS.healthy, PROBES_PER_RECHECK * restMs) : RECHECK_MS.unhealthy),
  );
}

/** Carries out the AddonActors' orders on one member, and reports back. Add-ons do not wait for one another. */
export class DeliveryComponent implements ClusterComponent {
  readonly #orders = new Map<string, StandingOrder>();
  readonly #office: Office;
  readonly #work: WorkQueue;
  readonly #restMs: () => number;
  #connected: Connected | undefined;
  #reachable = false;
  #running = 0;

  constructor(
    private readonly context: ActorContext,
    { hub, revisions, renderer, hubAddress, hookDeadlineMs, guard, pacer, restMs }: DeliveryOptions,
  ) {
    this.#restMs = restMs;
    const hubApi = hub.api.within(context);
    const enqueue = (addon: string): void => this.#work.add(addon);
    const renders = new Renders(renderer, context.signal, enqueue);
    this.#work = context.queue({
      name: 'deliver',
      concurrency: 16,
      run: (addon) => renders.run(addon, () => pacer.run(addon, context.signal, () => this.#carryOut(addon))),
    });
    const keyring = new AgentCredentials(context, { api: hubApi, namespace: hub.namespace, hubAddress }, (addon) => {
      this.#connected?.postings.get(addon)?.doubt();
      this.#work.add(addon);
    });
    const warnings = new Warnings(hubApi, context.log);
    const isStanding = (order: StandingOrder): boolean => isDeepStrictEqual(order, this.#orders.get(order.addon));
    this.#office = {
      context,
      hub,
      hubApi,
      revisions,
      renderer,
      renders,
      keyring,
      hookDeadlineMs,
      guard,
      warnings,
      enqueue,
      isStanding,
    };
    hub.clusters.subscribe(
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
    this.#connected = { member, live, claims: new Map(), inventories: new Map(), postings: new Map() };
    this.#revisitAll();
  }

  /** Nothing read over the old connection is carried over, since the new one may lead to another cluster. */
  updated(member: Member): void {
    this.added(member);
  }

  deleted(): void {
    this.#connected = undefined;
    this.#reachable = false;
    for (const addon of this.#orders.keys()) this.#office.keyring.drop(addon);
  }

  synced(): boolean {
    return this.#running === 0;
  }

  #revisitAll(): void {
    for (const addon of this.#orders.keys()) this.#work.add(addon);
  }

  #dismiss(addon: string): void {
    this.#orders.delete(addon);
    this.#letGo(addon);
    // A pass without an order asks for no render, which cancels any.
    this.#work.add(addon);
    this.context.retract(addonMail, addon, `cluster/${this.context.key}`);
  }

  #letGo(addon: string): void {
    this.#office.keyring.drop(addon);
    this.#connected?.postings.delete(addon);
    this.#connected?.inventories.delete(addon);
    this.#connected?.live.narrow(addon, []);
  }

  async #carryOut(addon: string): Promise<Outcome> {
    const order = this.#orders.get(addon);
    if (!order || !this.#connected || !this.#reachable) return settled;
    const { member } = this.#connected;
    const posting = this.#postingOf(addon, this.#connected);
    this.#running++;
    try {
      const state = await (order.is === 'deliver' ? posting.deliver(order) : posting.withdraw(order.uid));
      this.#report(order, state);
      return nextLook(order, state, this.#restMs());
    } catch (error) {
      posting.doubt();
      if (error instanceof Superseded || member.signal.aborted) return settled;
      if (error instanceof RenderPending) {
        if (!error.isBrief) this.#report(order, { is: 'waiting', message: error.message });
        return settled;
      }
      const halt = error instanceof RenderError ? invalid(error.message) : error;
      if (halt instanceof DeliveryError) this.#report(order, halt.state);
      else if (!isRoutine(error)) this.#report(order, { is: 'waiting', message: messageOf(error) });
      throw halt;
    } finally {
      this.#running--;
      // A pass that outlasts its dismissal may have started watches and renewals again.
      if (!this.#orders.has(addon)) this.#letGo(addon);
    }
  }

  #postingOf(addon: string, { member: { api, signal }, live, claims, inventories, postings }: Connected): Posting {
    const known = postings.get(addon);
    if (known) return known;
    const cluster = this.context.key;
    const inventory = new InventoryStore(api, cluster, addon);
    const hub = new HubClient(addon, this.#office);
    const base = { addon, cluster, ownApi: api, signal, hub, objects: live, claims, inventory, inventories };
    const posting = new Posting(base, this.#office);
    inventories.set(addon, inventory);
    postings.set(addon, posting);
    return posting;
  }

  #report(order: StandingOrder, state: DeliveryState): void {
    if (this.#orders.get(order.addon) !== order) return;
    const cluster = this.context.key;
    const revision = order.is === 'deliver' ? order.revision : undefined;
    const brief = 'message' in state ? { ...state, message: shortened(state.message) } : state;
    this.context.tell(addonMail, order.addon, {
      topic: `cluster/${cluster}`,
      message: { is: 'report', cluster, uid: order.uid, revision, state: brief },
    });
  }
}
