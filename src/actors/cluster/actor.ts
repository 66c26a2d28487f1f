import { deliveryModeOf } from '../../domain/delivery-mode.js';
import { type Connect, type Connection, ignoring, type KubeApi, KubeconfigRefused } from '../../kube/api.js';
import { Warnings } from '../../kube/events.js';
import type { Hub } from '../../kube/hub.js';
import { settleStatus } from '../../kube/status.js';
import { conditionOf, withVerdicts } from '../../resources/conditions.js';
import { Namespaces, Secrets } from '../../resources/core.js';
import {
  clusterNameProblem,
  isForgotten,
  REGISTERED_FROM,
  REMOTE_SECRET_LABEL,
  sourceNoteOf,
} from '../../resources/marks.js';
import { isDeleting, keyOf, type Stored } from '../../resources/meta.js';
import { CLUSTER_AVAILABLE, type ManagedCluster, ManagedClusters } from '../../resources/ocm/cluster.js';
import type { ActorContext, Behaviour } from '../../system/actor.js';
import { messageOf, TryAgain } from '../../system/errors.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { ComponentsFor } from './component.js';
import { DeliveryComponent, type DeliveryOptions } from './delivery.js';
import type { Fault } from './faults.js';
import { forget } from './forget.js';
import { clusterLabelsOf, clustersIn, formatNamed, TUNNELS } from './formats.js';
import { type Health, Link } from './link.js';
import type { Order } from './messages.js';
import { mayName, type Origin, originIn, originOf, winnerAmong } from './precedence.js';
import { type Entry, recordChanges, taintChanges, verdictsFor } from './record.js';
import { Renewal, type RenewalOptions } from './renewal.js';
import { outlineOf, type SecretOutline, type Sources } from './sources.js';
import { Survey } from './survey.js';

export const LOCAL_CLUSTER = 'local';
const OBJECT_NAME = /^(?=.{1,253}$)[a-z0-9]([-a-z0-9]*[a-z0-9])?(\.[a-z0-9]([-a-z0-9]*[a-z0-9])?)*$/;
/** How often a cluster looks again at a source that is switched off or cannot be read. */
const SOURCE_POLL_MS = 5000;

export interface ClusterOptions extends DeliveryOptions, Pick<RenewalOptions, 'tokenIn'> {
  readonly hub: Hub;
  readonly sources: Sources;
  readonly connect: Connect;
  readonly connectThroughTunnel: (cluster: string) => Connection;
  /** Given with `--local-cluster`. */
  readonly connectToHub: (() => Connection) | undefined;
  readonly componentsFor: ComponentsFor;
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
  readonly #delivery: DeliveryComponent;
  readonly #link: Link;
  readonly #renewal: Renewal;
  /** What the link was last offered: a Secret as it was read, or the hub itself. */
  #source: SecretOutline | 'hub' | undefined;
  #missingSince: number | undefined;

  constructor(
    private readonly context: ActorContext,
    private readonly options: ClusterOptions,
  ) {
    const { hub, probeIntervalMs, restMs, tokenIn } = options;
    this.#name = context.key;
    this.#api = hub.api.within(context);
    this.#warnings = new Warnings(this.#api, context.log);
    this.#work = context.queue({ name: 'record cluster', run: () => this.#reconcile() });
    this.#survey = new Survey(context, {
      restMs,
      onChange: () => this.enqueue(),
      onTrouble: () => this.#link.doubt(),
      isKnown: () => hub.clusters.get(this.#name)?.status?.version !== undefined,
    });
    this.#delivery = new DeliveryComponent(context, options);
    this.#renewal = new Renewal(context, { hub: this.#api, warnings: this.#warnings, tokenIn });
    this.#link = new Link({
      context,
      probeIntervalMs,
      restMs,
      components: [this.#survey, this.#delivery, ...options.componentsFor(context)],
      shown: () => conditionOf(hub.clusters.get(this.#name), CLUSTER_AVAILABLE),
      onChange: () => {
        this.#delivery.setReachable(this.#link.health.is === 'up');
        this.enqueue();
      },
    });
    hub.clusters.subscribe(() => this.enqueue(), context.signal, this.#name);
    hub.namespaces.subscribe(() => this.enqueue(), context.signal, this.#name);
    this.enqueue();
  }

  enqueue(): void {
    this.#work.add('record');
  }

  receive(order: Order): void {
    this.#delivery.take(order);
  }

  stop(): void {
    this.#link.disconnect();
  }

  async #reconcile(): Promise<Outcome> {
    const { hub, sources, connectToHub } = this.options;
    const live = hub.clusters.get(this.#name);
    const secrets = sources.naming(this.#name);
    if (live && !deliveryModeOf(live).isDirect) {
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
      return this.#record(live, { origin: undefined, labels: {}, health: this.#link.health, accepted: true });
    }
    const recorded = originIn(sourceNoteOf(live), hub.namespace);
    const home = recorded && sources.find(recorded.format, recorded.namespace)?.cache;
    // Until its source has been read, the Secret in use is unknown, not gone, and nothing may take its place.
    if (live && recorded && home && !home.synced) {
      if (!home.problem) return revisit(200);
      return this.#stranded(live, `The Secrets in ${recorded.namespace} cannot be read: ${home.problem}`);
    }
    // The same holds for the unread keys of a Secret that has too many.
    const provider = recorded && home?.get({ namespace: recorded.namespace, name: recorded.secret });
    if (live && provider?.excess && !provider.digests.has(this.#name)) {
      return this.#stranded(live, `Its key is not read: ${provider.excess}`);
    }
    const winner = await this.#choose(secrets, live, recorded);
    if (!winner) return this.#withoutSecret(live, recorded);
    this.#missingSince = undefined;
    return this.#withSecret(live, winner);
  }

  /** Picks the Secret that provides the cluster, and tells the others why they do not. */
  async #choose(
    secrets: SecretOutline[],
    live: Stored | undefined,
    recorded: Origin | undefined,
  ): Promise<SecretOutline | undefined> {
    const { namespace: ownNamespace, namespaces } = this.options.hub;
    const incumbent = recorded ?? (typeof this.#source === 'object' ? originOf(this.#source) : undefined);
    const standing = {
      ownNamespace,
      hubNamespace: namespaces.get(this.#name),
      isRegistered: live !== undefined,
      incumbent,
    };
    const entitled = secrets.filter((secret) => mayName(secret, standing));
    await this.#ignore(
      secrets.filter((secret) => !entitled.includes(secret)),
      `that name is taken on the hub; the annotation ${REGISTERED_FROM} on the namespace of that name hands it over`,
    );
    const winner = winnerAmong(entitled, standing);
    if (winner) {
      const others = entitled.filter((secret) => secret !== winner);
      await this.#ignore(others, `the Secret ${keyOf(winner.metadata)} provides that cluster`);
    }
    return winner;
  }

  async #withSecret(live: ManagedCluster | undefined, winner: SecretOutline): Promise<Outcome> {
    const nameProblem = clusterNameProblem(this.#name, this.options.hub.namespace);
    const secret = await this.#load(winner, nameProblem);
    const { health, proven } = this.#link;
    this.#renewal.follow(secret, proven);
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
      origin: originOf(secret),
      labels: clusterLabelsOf(secret.metadata.labels, secret.format),
      health,
      accepted: !nameProblem,
    });
  }

  /** Reads the Secret itself, which the cache does not hold, and offers its kubeconfig if that has changed. */
  async #load(outline: SecretOutline, nameProblem: string | undefined): Promise<SecretOutline> {
    const before = this.#source === 'hub' ? undefined : this.#source;
    if (before?.metadata.resourceVersion === outline.metadata.resourceVersion) return before;
    const { format } = outline;
    const secret = await this.#api.get(Secrets, outline.metadata);
    const content = secret && clustersIn(secret, format).get(this.#name);
    if (!secret || !content) throw new TryAgain('the Secret has changed');
    // The keys of one Secret share its outline.
    const source =
      secret.metadata.resourceVersion === outline.metadata.resourceVersion ? outline : outlineOf(secret, format);
    if (source.digests.get(this.#name) !== before?.digests.get(this.#name) || format !== before?.format) {
      this.#link.offer(() => {
        if (nameProblem) throw new KubeconfigRefused(nameProblem);
        if (content instanceof KubeconfigRefused) throw content;
        const { connect, connectThroughTunnel } = this.options;
        return format === TUNNELS ? connectThroughTunnel(this.#name) : connect(content, format.author);
      });
    }
    return (this.#source = source);
  }

  async #withoutSecret(live: ManagedCluster | undefined, origin: Origin | undefined): Promise<Outcome> {
    const { hub, sources, graceMs } = this.options;
    this.#disconnect();
    if (!live) return settled;
    if (!sourceNoteOf(live)) {
      const message = `No Secret in ${hub.namespace} labelled ${REMOTE_SECRET_LABEL}=true has the key ${this.#name}`;
      await this.#markDown(live, { reason: 'KubeconfigRefused', message });
      return settled;
    }
    this.#missingSince ??= this.context.clock.now();
    const remainingMs = this.#missingSince + graceMs - this.context.clock.now();
    if (remainingMs > 0) return revisit(remainingMs);
    const source = origin && sources.find(origin.format, origin.namespace);
    if (origin && !source) {
      const doubt = await this.#isStillNamed(origin).then(
        (named) => (named ? `--${origin.format}-secrets does not name that namespace` : undefined),
        (error: unknown) => `it cannot be read: ${messageOf(error)}`,
      );
      if (doubt) return this.#stranded(live, `Its Secret is ${origin.namespace}/${origin.secret}, but ${doubt}`);
    } else if (source?.cache.problem || (origin && (await this.#isStillNamed(origin)))) {
      throw new TryAgain('the cache of Secrets is behind');
    }
    this.context.log.info('forgetting the cluster, whose Secret is gone; the member is left as it is');
    return forget(live, hub, this.#api);
  }

  /** Asks the hub itself. A format from a later release cannot be read, so its Secret counts while it exists. */
  async #isStillNamed({ format: formatName, namespace, secret: name }: Origin): Promise<boolean> {
    const secret = await this.#api.get(Secrets, { namespace, name });
    const format = formatNamed(formatName);
    return secret !== undefined && (!format || clustersIn(secret, format).has(this.#name));
  }

  /** Keeps a cluster whose Secret is out of sight, with everything on it, and says so. */
  async #stranded(live: ManagedCluster, message: string): Promise<Outcome> {
    await this.#markDown(live, { reason: 'SourceUnavailable', message });
    return revisit(SOURCE_POLL_MS);
  }

  async #markDown(live: ManagedCluster, fault: Fault): Promise<void> {
    const health: Health = { is: 'down', fault };
    const changes = taintChanges(live, health, new Date());
    const cluster = changes ? await this.#api.patch(ManagedClusters, live, changes) : live;
    await this.#writeStatus(this.options.hub.clusters.learn(cluster), health);
  }

  async #createNamespace(origin: Origin | undefined): Promise<void> {
    const { hub } = this.options;
    const annotations =
      origin && origin.namespace !== hub.namespace ? { [REGISTERED_FROM]: origin.namespace } : undefined;
    const namespace = await this.#api
      .create(Namespaces, { metadata: { name: this.#name, annotations } })
      .catch(ignoring(409));
    // Whose it is decides who may have the name.
    if (!namespace) throw new TryAgain('the cache of namespaces is behind');
    hub.namespaces.learn(namespace);
  }

  async #record(live: ManagedCluster | undefined, entry: Entry): Promise<Outcome> {
    const { hub } = this.options;
    // A cluster is published with the verdict of its first probe, or a Placement could pick one that is down.
    if (!live && entry.health.is === 'unknown') return settled;
    if (entry.accepted && !hub.namespaces.get(this.#name)) await this.#createNamespace(entry.origin);
    const changes = recordChanges(live, entry, new Date());
    let cluster = live;
    if (!cluster) {
      cluster = await this.#api.create(ManagedClusters, {
        ...changes,
        metadata: { ...changes?.metadata, name: this.#name },
      });
    } else if (changes) cluster = await this.#api.patch(ManagedClusters, cluster, changes);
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
    this.#renewal.follow(undefined, undefined);
    this.#link.disconnect();
  }
}
