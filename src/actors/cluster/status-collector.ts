import {
  type Claim,
  claimOf,
  type MemberStatus,
  memberStatusOf,
  type NodeResources,
  resourcesOf,
} from '../../domain/cluster/member-status.js';
import { Cache } from '../../kube/cache.js';
import { isSame } from '../../resources/compare.js';
import { Nodes } from '../../resources/core.js';
import { apiVersionOf, type Kind } from '../../resources/kind.js';
import type { Stored } from '../../resources/meta.js';
import { ClusterClaims } from '../../resources/ocm/cluster.js';
import type { ActorContext } from '../../system/actor.js';
import { type Backoff, backoffMs, jittered } from '../../system/backoff.js';
import { pause } from '../../system/clock.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { ClusterComponent, Member } from './component.js';

/** In a hand-over many clusters start at once, and their add-ons come first. */
const HAND_OVER_DELAY_MS = 4000;
/** How often a member without the ClusterClaim CRD is asked again: in the end, at every third probe. */
const CLAIM_DISCOVERY: Backoff = { firstMs: 1000, longestMs: 30_000 };

export interface StatusEvent {
  readonly is: 'member status changed' | 'member watch failed';
}

interface StatusCollectorOptions {
  /** Whether the hub already has a status, as it does after a hand-over. */
  readonly isKnown: () => boolean;
  /** The time between the cluster's probes. */
  readonly currentIntervalMs: () => number;
}

/** Watches a member's nodes and ClusterClaims for its ManagedCluster's status. */
export class StatusCollector implements ClusterComponent {
  #member: Member | undefined;
  #nodes: Cache<NodeResources> | undefined;
  #claims: Cache<Claim> | undefined;
  /** The member has said that it has no such CRD, so claims from before are stale. */
  #lacksClaims = false;
  #discoveries = 0;
  readonly #discovery: WorkQueue;

  constructor(
    private readonly context: ActorContext<StatusEvent>,
    private readonly options: StatusCollectorOptions,
  ) {
    this.#discovery = context.queue({ name: 'discover claims', run: () => this.#discoverClaims() });
  }

  /** What is not known is left out, so that the hub keeps what it last heard. */
  get status(): MemberStatus {
    const nodes = this.#nodes?.synced ? this.#nodes.values() : undefined;
    const claims = this.#claims?.synced ? this.#claims.values() : this.#lacksClaims ? [] : undefined;
    return memberStatusOf(nodes, claims);
  }

  added(member: Member): void {
    const begin = (): void => {
      if (this.#member === member) this.updated(member);
    };
    this.#member = member;
    if (this.options.isKnown()) void pause(jittered(HAND_OVER_DELAY_MS), member.signal, this.context.clock).then(begin);
    else begin();
  }

  updated(member: Member): void {
    this.#member = member;
    this.#claims = undefined;
    this.#lacksClaims = false;
    this.#discoveries = 0;
    this.#nodes = this.#watch(member, Nodes, resourcesOf);
    this.#nodes.subscribe(({ before, after }) => {
      if (!isSame(before?.resources, after?.resources)) this.context.notify({ is: 'member status changed' });
    }, member.signal);
    this.#discovery.add('claims');
  }

  deleted(): void {
    this.#member = this.#nodes = this.#claims = undefined;
    this.#lacksClaims = false;
  }

  synced(): boolean {
    return this.#nodes !== undefined && (this.#nodes.synced || this.#nodes.problem !== undefined);
  }

  #watch<T extends Stored, V extends Stored>({ api }: Member, kind: Kind<T>, project: (object: T) => V): Cache<V> {
    const onState = (cause: string | undefined): void => {
      if (cause) this.context.log.warn({ resource: kind.plural, cause }, 'cannot watch the member');
      this.context.notify({ is: cause ? 'member watch failed' : 'member status changed' });
    };
    return Cache.watch(api, { kind, project, onState });
  }

  async #discoverClaims(): Promise<Outcome> {
    const member = this.#member;
    if (!member || this.#claims) return settled;
    // An outage is the probe's to report.
    const served = await member.api.discover(apiVersionOf(ClusterClaims), ClusterClaims.kind).catch(() => 'unknown');
    if (member !== this.#member) return settled;
    if (served === undefined && !this.#lacksClaims) {
      this.#lacksClaims = true;
      this.context.notify({ is: 'member status changed' });
    }
    if (typeof served !== 'object') {
      const stretch = Math.max(1, (3 * this.options.currentIntervalMs()) / CLAIM_DISCOVERY.longestMs);
      return revisit(stretch * backoffMs(CLAIM_DISCOVERY, ++this.#discoveries));
    }
    this.#claims = this.#watch(member, ClusterClaims, claimOf);
    this.#claims.subscribe(() => this.context.notify({ is: 'member status changed' }), member.signal);
    return settled;
  }
}
