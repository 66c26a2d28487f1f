import {
  type ActorContext,
  childOf,
  type ClusterComponent,
  installCrd,
  ManagedClusters,
  type Member,
  type Outcome,
  revisit,
  settled,
  type Setup,
  Warnings,
  type WorkQueue,
} from '../index.js';
import { HUB, type SeaweedActors } from './actors.js';
import { Namespaces } from './kinds.js';
import { OPT_IN } from './labels.js';
import { OtherKinds } from './other-kinds.js';
import { SEAWEED_KINDS } from './s3/kinds.js';
import { refusalIn } from './writer.js';

const RETRY_MS = 30_000;

/** Installs the CRDs on a member that has opted in, and watches its Seaweeds until it opts out. */
export class SeaweedsOnMember implements ClusterComponent {
  #member: Member | undefined;
  #watches: AbortController | undefined;
  /** Created on first use, because most members never opt in. */
  #work: WorkQueue | undefined;
  #otherKinds: OtherKinds | undefined;

  constructor(
    private readonly context: ActorContext,
    private readonly setup: Setup,
    private readonly actors: SeaweedActors,
  ) {
    setup.watch(ManagedClusters).subscribe(() => this.#syncOptIn(), context.signal, context.key);
  }

  added(member: Member): void {
    this.updated(member);
  }

  updated(member: Member): void {
    this.deleted();
    this.#member = member;
    this.#syncOptIn();
  }

  deleted(): void {
    this.#member = undefined;
    this.#syncOptIn();
  }

  synced(): boolean {
    return true;
  }

  #syncOptIn(): void {
    const cluster = this.setup.watch(ManagedClusters).get(this.context.key);
    if (this.#member && cluster?.metadata.labels?.[OPT_IN] === 'true') {
      if (!this.#watches) this.#enqueue();
    } else {
      this.#watches?.abort();
      this.#watches = undefined;
    }
  }

  #enqueue(): void {
    this.#work ??= this.context.queue({ name: 'start watching Seaweeds', run: () => this.#startWatching() });
    this.#work.add('watches');
  }

  async #startWatching(): Promise<Outcome> {
    const { key, log } = this.context;
    const member = this.#member;
    const hub = this.setup.hub.within(this.context);
    const cluster = this.setup.watch(ManagedClusters).get(key);
    if (!member || cluster?.metadata.labels?.[OPT_IN] !== 'true') return settled;
    // The clusters controller may list Namespaces, but not get them.
    const [system] = await hub.list(Namespaces, { fieldSelector: 'metadata.name=kube-system' });
    if (system?.metadata.uid === member.id) {
      log.info('this member is the hub, whose Seaweeds have their actors already');
      return settled;
    }

    const warn = (message: string): Promise<void> =>
      new Warnings(hub, log).give({ kind: ManagedClusters, object: cluster, reason: 'SeaweedUnavailable', message });
    // If Troupe may not install a CRD, it still works with one that someone else has installed.
    const installs = SEAWEED_KINDS.map((kind) => installCrd(member.api, kind, log).then(() => undefined, refusalIn));
    const refusal = (await Promise.all(installs)).find(Boolean);
    if (refusal) await warn(`A CRD of the seaweed controller cannot be installed: ${refusal}`);
    if (member === this.#member && !this.#watches) {
      const { signal } = (this.#watches = childOf(member.signal));
      // A member named like the hub gets a suffix. It cannot collide, because cluster names have no dots.
      const watches = this.actors.watchCluster(key === HUB ? `${key}.member` : key, {
        api: member.api.within({ signal }),
        signal,
        onProblem: (resource, cause) => {
          log.warn({ resource, cause }, 'cannot watch the member for Seaweeds');
          if (cause.includes('forbidden')) void warn(`The seaweed controller needs another permission: ${cause}`);
          // The CRD may have been deleted.
          else if (SEAWEED_KINDS.some(({ plural }) => plural === resource)) this.#enqueue();
        },
      });
      if (watches) (this.#otherKinds ??= new OtherKinds(this.context)).start(watches);
      // The label may have gone in the meantime.
      this.#syncOptIn();
    }
    return refusal ? revisit(RETRY_MS) : settled;
  }
}
