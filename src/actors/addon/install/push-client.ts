import type { DeliveryRequest } from '../../../delivery/delivery.js';
import type { DeliveryState } from '../../../domain/install/delivery-state.js';
import type { Install } from '../../../resources/ocm/addon.js';
import { settled } from '../../../system/work-queue.js';
import { clusterMail, type ClusterMessage } from '../../cluster/messages.js';
import type { AddonContext } from '../context.js';
import type { Report } from '../messages.js';
import type { Delivered, DeliveryClient, Withdrawal } from './client.js';

/**
 * Sends one install's requests to its ClusterActor, where `actors/cluster/delivery.ts` runs the `Installer`. It waits for no
 * answer: it gives the last report, and each new report enqueues the install again.
 */
export class PushClient implements DeliveryClient {
  readonly noEvidence = { state: undefined };
  /** The uid of the install that the ClusterActor has a request for. */
  #uid: string | undefined;
  #report: Report | undefined;

  constructor(
    private readonly ctx: AddonContext,
    private readonly cluster: string,
  ) {}

  get isActive(): boolean {
    return this.#uid !== undefined;
  }

  take(report: Report): void {
    this.#report = report;
  }

  deliver(install: Install, request: DeliveryRequest & { readonly approved: boolean }): Promise<Delivered> {
    this.#send(install, { is: 'deliver', addon: this.ctx.name, ...request });
    return Promise.resolve({
      evidence: { state: this.#stateOf(install, request.revision), renderNote: null },
      outcome: settled,
    });
  }

  withdraw(install: Install, paused: boolean): Promise<Withdrawal> {
    const state = this.#stateOf(install, undefined);
    if (state?.is === 'withdrawn') return Promise.resolve({ is: 'withdrawn', left: state.left });
    if (paused) this.dismiss();
    else this.#send(install, { is: 'withdraw', addon: this.ctx.name, uid: install.metadata.uid });
    const note = state && 'message' in state ? { reason: 'Withdrawing', message: state.message } : undefined;
    return Promise.resolve({ is: 'under way', note, outcome: settled });
  }

  /** Said once and not repeated. If it is lost, the ClusterActor finds out from the hub before its next write. */
  dismiss(): void {
    const { actor, name, installs } = this.ctx;
    const uid = this.#uid;
    if (uid === undefined) return;
    this.#uid = this.#report = undefined;
    const version = this.ctx.installOn(this.cluster)?.metadata.resourceVersion ?? installs.position;
    actor.tell(clusterMail, this.cluster, {
      topic: this.#topic,
      version,
      message: { is: 'dismiss', addon: name, uid },
    });
    actor.retract(clusterMail, this.cluster, this.#topic);
  }

  get #topic(): string {
    return `addon/${this.ctx.name}`;
  }

  #send({ metadata: { uid, resourceVersion } }: Install, message: ClusterMessage): void {
    this.#uid = uid;
    this.ctx.actor.tell(clusterMail, this.cluster, { topic: this.#topic, version: resourceVersion, message });
  }

  /** A report counts only for the install and the revision that it was observed on. */
  #stateOf(install: Install, revision: string | undefined): DeliveryState | undefined {
    const report = this.#report;
    return report?.uid === install.metadata.uid && report.revision === revision ? report.state : undefined;
  }
}
