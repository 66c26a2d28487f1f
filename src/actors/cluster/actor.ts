import { type Connect, type Connection, ignoring, type KubeApi, KubeconfigRefused } from '../../resources/api.js';
import { isTrue, withVerdicts } from '../../resources/conditions.js';
import { Namespaces, Secrets } from '../../resources/core.js';
import { clusterNameProblem, isForgotten, isPushed, REMOTE_SECRET_LABEL, sourceNoteOf } from '../../resources/marks.js';
import { isDeleting, type Stored } from '../../resources/meta.js';
import { CLUSTER_AVAILABLE, type ManagedCluster, ManagedClusters } from '../../resources/ocm/cluster.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import { Delivery, type DeliveryOptions } from '../delivery/delivery.js';
import { Warnings } from '../shared/events.js';
import { type Hub, outlineOf, type SecretOutline } from '../shared/hub.js';
import type { Index } from '../shared/index-by.js';
import { settleStatus } from '../shared/status.js';
import { forget } from './forget.js';
import { type Health, Link } from './link.js';
import type { Order } from './messages.js';
import { type Entry, recordChanges, verdictsFor } from './record.js';
import { clusterLabelsOf, winnerAmong } from './sources.js';
import { Survey } from './survey.js';

export const LOCAL_CLUSTER = 'local';
const OBJECT_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;

export interface ClusterOptions extends DeliveryOptions {
  readonly hub: Hub;
  readonly connect: Connect;
  /** Given with `--local-cluster`. */
  readonly connectToHub: (() => Connection) | undefined;
  readonly probeIntervalMs: number;
  /** How long a Secret must be gone before its cluster is forgotten, so that replacing it loses nothing. */
  readonly graceMs: number;
}

/** Keeps one cluster's ManagedCluster true to its Secret and its health, and houses its components. */
export class ClusterActor implements Behaviour<Order> {
  readonly #name: string;
  readonly #api: KubeApi;
  readonly #warnings: Warnings;
  readonly #work: WorkQueue;
  readonly #survey: Survey;
  readonly #delivery: Delivery;
  readonly #link: Link;
  /** What the link was last offered: a Secret as it was read, or the hub itself. */
  #source: SecretOutline | 'hub' | undefined;
  #missingSince: number | undefined;

  constructor(
    private readonly context: ActorContext,
    private readonly options: ClusterOptions,
    private readonly secretsByKey: Index<SecretOutline>,
  ) {
    const { hub, probeIntervalMs } = options;
    this.#name = context.key;
    this.#api = hub.api.within(context);
    this.#warnings = new Warnings(this.#api, context.log);
    this.#work = context.queue({ name: 'record cluster', run: () => this.#reconcile() });
    this.#survey = new Survey(context, () => this.nudge());
    this.#delivery = new Delivery(context, options);
    this.#link = new Link({
      context,
      probeIntervalMs,
      components: [this.#survey, this.#delivery],
      wasUp: () => isTrue(hub.clusters.get(this.#name), CLUSTER_AVAILABLE),
      onChange: () => {
        this.#delivery.setReachable(this.#link.health.is === 'up');
        this.nudge();
      },
    });
    hub.clusters.subscribe(() => this.nudge(), context.signal, this.#name);
    hub.namespaces.subscribe(() => this.nudge(), context.signal, this.#name);
    this.nudge();
  }

  nudge(): void {
    this.#work.add('record');
  }

  receive(order: Order): void {
    this.#delivery.take(order);
  }

  stop(): void {
    this.#link.disconnect();
  }

  async #reconcile(): Promise<Outcome> {
    const { hub, connectToHub } = this.options;
    const live = hub.clusters.get(this.#name);
    const secrets = this.secretsByKey.get(this.#name);
    if (live && !isPushed(live)) {
      this.#disconnect();
      await this.#ignore(secrets, `the ManagedCluster exists already, and is not annotated troupe.dev/delivery: push`);
      return settled;
    }
    if (live && (isForgotten(live) || isDeleting(live))) {
      this.#disconnect();
      return isForgotten(live) ? forget(live, hub, this.#api) : settled;
    }
    if (connectToHub && this.#name === LOCAL_CLUSTER) {
      if (this.#source !== 'hub') this.#link.offer(connectToHub);
      this.#source = 'hub';
      await this.#ignore(secrets, 'that name belongs to the hub itself');
      return this.#record(live, { secret: undefined, labels: {}, health: this.#link.health, accepted: true });
    }
    const incumbent = sourceNoteOf(live)?.secret ?? (this.#source === 'hub' ? undefined : this.#source?.metadata.name);
    const winner = winnerAmong(secrets, incumbent);
    if (!winner) return this.#withoutSecret(live);
    this.#missingSince = undefined;
    await this.#ignore(
      secrets.filter((secret) => secret !== winner),
      `the Secret ${winner.metadata.name} provides that cluster`,
    );
    return this.#withSecret(live, winner);
  }

  async #withSecret(live: ManagedCluster | undefined, winner: SecretOutline): Promise<Outcome> {
    const nameProblem = clusterNameProblem(this.#name, this.options.hub.namespace);
    const secret = await this.#load(winner, nameProblem);
    const { health } = this.#link;
    const fault = health.is === 'up' ? health.newer : health.is === 'down' ? health.fault : undefined;
    if (fault) {
      await this.#warnings.give({
        kind: Secrets,
        object: secret,
        reason: fault.reason,
        message: `Key ${this.#name}: ${fault.message}`,
      });
    }
    if (!OBJECT_NAME.test(this.#name)) return settled;
    return this.#record(live, {
      secret: secret.metadata.name,
      labels: clusterLabelsOf(secret),
      health,
      accepted: !nameProblem,
    });
  }

  /** Reads the Secret itself, which the cache does not hold, and offers its kubeconfig if that has changed. */
  async #load(outline: SecretOutline, nameProblem: string | undefined): Promise<SecretOutline> {
    const before = this.#source === 'hub' ? undefined : this.#source;
    if (before?.metadata.resourceVersion === outline.metadata.resourceVersion) return before;
    const secret = await this.#api.get(Secrets, outline.metadata);
    const kubeconfig = secret?.data?.[this.#name];
    if (!secret || kubeconfig === undefined) throw new TryAgain('the Secret has changed');
    const source = outlineOf(secret);
    if (source.digests.get(this.#name) !== before?.digests.get(this.#name)) {
      this.#link.offer(() => {
        if (nameProblem) throw new KubeconfigRefused(nameProblem);
        return this.options.connect(Buffer.from(kubeconfig, 'base64'));
      });
    }
    return (this.#source = source);
  }

  async #withoutSecret(live: ManagedCluster | undefined): Promise<Outcome> {
    const { hub, graceMs } = this.options;
    this.#disconnect();
    if (!live) return settled;
    const note = sourceNoteOf(live);
    if (!note) {
      const message = `No Secret in ${hub.namespace} labelled ${REMOTE_SECRET_LABEL}=true has the key ${this.#name}`;
      await this.#writeStatus(live, { is: 'down', fault: { reason: 'KubeconfigRefused', message } });
      return settled;
    }
    this.#missingSince ??= this.context.clock.now();
    const remainingMs = this.#missingSince + graceMs - this.context.clock.now();
    if (remainingMs > 0) return revisit(remainingMs);
    const secret = note.secret
      ? await this.#api.get(Secrets, { namespace: hub.namespace, name: note.secret })
      : undefined;
    if (secret?.metadata.labels?.[REMOTE_SECRET_LABEL] === 'true' && secret.data?.[this.#name] !== undefined) {
      throw new TryAgain('the cache of Secrets is behind');
    }
    this.context.log.info('forgetting the cluster, whose Secret is gone; the member is left as it is');
    return forget(live, hub, this.#api);
  }

  async #record(live: ManagedCluster | undefined, entry: Entry): Promise<Outcome> {
    const { hub } = this.options;
    // A cluster is published with the verdict of its first probe, or a Placement could pick one that is down.
    if (!live && entry.health.is === 'unknown') return settled;
    if (entry.accepted && !hub.namespaces.get(this.#name)) {
      const namespace = await this.#api.create(Namespaces, { metadata: { name: this.#name } }).catch(ignoring(409));
      if (namespace) hub.namespaces.learn(namespace);
    }
    const changes = recordChanges(live, entry, new Date());
    let cluster = live;
    if (!cluster)
      cluster = await this.#api.create(ManagedClusters, {
        ...changes,
        metadata: { ...changes?.metadata, name: this.#name },
      });
    else if (changes) cluster = await this.#api.patch(ManagedClusters, cluster, changes);
    await this.#writeStatus(hub.clusters.learn(cluster), entry.health);
    return settled;
  }

  async #writeStatus(cluster: ManagedCluster, health: Health): Promise<void> {
    const status = {
      conditions: withVerdicts(cluster.status?.conditions, verdictsFor(health), new Date()),
      ...(health.is === 'up' && { version: { kubernetes: health.version }, ...this.#survey.findings }),
    };
    this.options.hub.clusters.learn(await settleStatus(this.#api, ManagedClusters, cluster, status));
  }

  async #ignore(secrets: readonly Stored[], why: string): Promise<void> {
    for (const object of secrets) {
      await this.#warnings.give({
        kind: Secrets,
        object,
        reason: 'KeyIgnored',
        message: `Key ${this.#name} is ignored: ${why}`,
      });
    }
  }

  #disconnect(): void {
    this.#source = undefined;
    this.#link.disconnect();
  }
}
