import type { Install } from '../../resources/ocm/addon.js';
import { clusterMail, type Order } from '../cluster/messages.js';
import type { AddonContext } from './context.js';

/** What one AddonActor has told each ClusterActor. */
export class Orders {
  /** The uid of the install that each cluster has an order for. */
  readonly #standing = new Map<string, string>();
  readonly #topic: string;

  constructor(private readonly ctx: AddonContext) {
    this.#topic = `addon/${ctx.name}`;
  }

  give({ metadata: { namespace: cluster = '', uid, resourceVersion } }: Install, message: Order): void {
    this.#standing.set(cluster, uid);
    this.ctx.context.tell(clusterMail, cluster, { topic: this.#topic, version: resourceVersion, message });
  }

  /** Said once and not kept standing. If it is lost, the ClusterActor finds out from the hub before its next write. */
  dismiss(cluster: string): void {
    const { context, name, installs, reports } = this.ctx;
    const uid = this.#standing.get(cluster);
    if (uid === undefined) return;
    this.#standing.delete(cluster);
    reports.delete(cluster);
    const version = this.ctx.installOn(cluster)?.metadata.resourceVersion ?? installs.position;
    context.tell(clusterMail, cluster, { topic: this.#topic, version, message: { is: 'dismiss', addon: name, uid } });
    context.retract(clusterMail, cluster, this.#topic);
  }
}
