import { clustersOf } from '../../domain/addon/selection.js';
import { dependenciesOf } from '../../domain/addon/spec.js';
import type { Decisions } from '../../domain/placement/decisions.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { onAbort } from '../../system/signals.js';
import { type Outcome, settled, type WorkQueue } from '../../system/work-queue.js';
import { AddonContext, type AddonOptions } from './context.js';
import { subscribe } from './events.js';
import { AgentIdentities } from './identities.js';
import { InstallReconciler } from './install/reconciler.js';
import type { AddonEvent, AddonMessage } from './messages.js';
import { RolloutController } from './rollout/controller.js';

const INSTALL_CONCURRENCY = 32;

/**
 * Keeps one add-on's installs true to its Placements, and rolls its revisions out to them. It works out what each message
 * concerns, and passes that to the rollout controller or to the install reconciler of one cluster.
 */
export class AddonActor implements Behaviour<AddonMessage | AddonEvent> {
  readonly rollout: RolloutController;
  readonly #decisions = new Map<string, Decisions>();
  readonly #ctx: AddonContext;
  readonly #identities: AgentIdentities;
  readonly #reconcilers = new Map<string, InstallReconciler>();
  readonly #queue: WorkQueue;
  /** The few clusters that were selected last. They go before a rollout to the many. */
  #newcomers: ReadonlySet<string> = new Set();

  constructor(actor: ActorContext<AddonEvent>, options: AddonOptions) {
    this.#queue = actor.queue({
      name: 'reconcile install',
      concurrency: INSTALL_CONCURRENCY,
      run: (cluster) => this.#reconcile(cluster),
    });
    const enqueue = (cluster: string): void => this.#enqueue(cluster);
    this.#ctx = new AddonContext(actor, options, this.#decisions);
    this.rollout = new RolloutController(this.#ctx, {
      enqueue,
      hasBacklog: () => this.#queue.waiting > INSTALL_CONCURRENCY,
    });
    this.#identities = new AgentIdentities(this.#ctx, enqueue);
    subscribe(this.#ctx);
    onAbort(actor.signal, () => this.#reconcilers.forEach(({ record }) => record.renders.close()));
  }

  receive(message: AddonMessage | AddonEvent): void {
    const { rollout } = this;
    const { addon } = this.#ctx;
    switch (message.is) {
      case 'decisions':
        this.#takeDecisions(message);
        break;
      case 'report':
        this.#reconcilerOn(message.cluster).record.push.take(message);
        this.#enqueue(message.cluster);
        break;
      case 'work changed':
        this.#enqueue(message.key);
        break;
      case 'install changed':
      case 'install deleted':
        if (message.is === 'install deleted') this.#identities.noteRemoval();
        rollout.installChanged(message.key);
        break;
      case 'cluster changed':
        if (addon && (this.#ctx.installOn(message.key) ?? this.#ctx.selectionOf(addon).selects(message.key))) {
          rollout.clusterChanged(message.key);
        }
        break;
      case 'spec changed':
        rollout.specChanged();
        break;
      case 'placement replaced':
      case 'own watch changed':
        rollout.resync();
        break;
      case 'other add-on changed':
        if (addon && dependenciesOf(addon).length > 0) rollout.replan();
        break;
      case 'placement changed':
      case 'config changed':
      case 'dependency changed':
      case 'record changed':
        rollout.replan();
        break;
      case 'status changed':
      case 'hub watch changed':
        rollout.updateStatus();
        break;
    }
  }

  #takeDecisions(decisions: Decisions): void {
    const before = this.#decisions.get(decisions.placement);
    this.#decisions.set(decisions.placement, decisions);
    if (before?.uid !== decisions.uid) {
      this.rollout.resync();
      return;
    }

    const [was, is] = [clustersOf(before), clustersOf(decisions)];
    const gained = [...is].filter((cluster) => !was.has(cluster));
    if (gained.length > 0) this.#newcomers = new Set(gained.length <= INSTALL_CONCURRENCY ? gained : []);
    for (const cluster of gained) this.rollout.clusterChanged(cluster);
    const hasOnlyGrown = gained.length > 0 && was.size + gained.length === is.size;
    if (hasOnlyGrown && before.complete && decisions.complete && !this.rollout.hasRemovals) return;

    this.rollout.selectionChanged();
    // Only complete decisions say that a cluster which they lack is unselected.
    const installed = decisions.complete && !before.complete ? this.#ctx.installsByCluster().keys() : [];
    for (const cluster of [...was, ...installed]) if (!is.has(cluster)) this.#enqueue(cluster);
  }

  #enqueue(cluster: string): void {
    this.#queue.add(cluster, { urgent: this.#newcomers.has(cluster) });
  }

  #reconcilerOn(cluster: string): InstallReconciler {
    const dependencies = { ctx: this.#ctx, assignments: this.rollout, identities: this.#identities };
    const reconciler =
      this.#reconcilers.get(cluster) ?? new InstallReconciler(cluster, dependencies, () => this.#enqueue(cluster));
    this.#reconcilers.set(cluster, reconciler);
    return reconciler;
  }

  async #reconcile(cluster: string): Promise<Outcome> {
    const { addon, synced } = this.#ctx;
    if (!addon || !synced || !this.rollout.isCaughtUp) return settled;
    const reconciler = this.#reconcilerOn(cluster);
    const outcome = await this.rollout.noteFailures(`cluster ${cluster}`, () => reconciler.reconcile(addon));
    if (!reconciler.record.push.isActive && !this.#ctx.installOn(cluster)) {
      reconciler.record.renders.close();
      this.#reconcilers.delete(cluster);
    }
    return outcome;
  }
}
