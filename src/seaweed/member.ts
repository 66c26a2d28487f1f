import {
  type ActorContext,
  childOf,
  type ClusterComponent,
  installCrd,
  ManagedClusters,
  type Member,
  metadataOf,
  type Outcome,
  revisit,
  settled,
  type Setup,
  Warnings,
  type WorkQueue,
} from '../index.js';
import { HUB, type SeaweedActors } from './actors.js';
import { Seaweeds } from './kinds.js';
import { OPT_IN } from './marks.js';
import { refusalIn } from './writer.js';

const Namespaces = metadataOf({ group: '', version: 'v1', kind: 'Namespace', plural: 'namespaces', namespaced: false });
const RETRY_MS = 30_000;

/** Installs the CRD on a member that has opted in, and keeps its site open for as long as it has. */
export class SeaweedsOnMember implements ClusterComponent {
  #member: Member | undefined;
  #site: AbortController | undefined;
  /** Most members never opt in, and they pay for no queue. */
  #work: WorkQueue | undefined;

  constructor(
    private readonly context: ActorContext,
    private readonly setup: Setup,
    private readonly actors: SeaweedActors,
  ) {
    setup.watch(ManagedClusters).subscribe(() => this.#follow(), context.signal, context.key);
  }

  added(member: Member): void {
    this.updated(member);
  }

  updated(member: Member): void {
    this.deleted();
    this.#member = member;
    this.#follow();
  }

  deleted(): void {
    this.#member = undefined;
    this.#follow();
  }

  synced(): boolean {
    return true;
  }

  #follow(): void {
    const cluster = this.setup.watch(ManagedClusters).get(this.context.key);
    if (this.#member && cluster?.metadata.labels?.[OPT_IN] === 'true') {
      if (!this.#site) this.#enqueue();
    } else {
      this.#site?.abort();
      this.#site = undefined;
    }
  }

  #enqueue(): void {
    this.#work ??= this.context.queue({ name: 'serve Seaweeds', run: () => this.#serve() });
    this.#work.add('site');
  }

  async #serve(): Promise<Outcome> {
    const { key, log } = this.context;
    const member = this.#member;
    const hub = this.setup.hub.within(this.context);
    const cluster = this.setup.watch(ManagedClusters).get(key);
    if (!member || cluster?.metadata.labels?.[OPT_IN] !== 'true') return settled;
    // A list, because that is the right which the clusters controller has.
    const [system] = await hub.list(Namespaces, { fieldSelector: 'metadata.name=kube-system' });
    if (system?.metadata.uid === member.id) {
      log.info('this member is the hub, whose Seaweeds have their actors already');
      return settled;
    }

    const warn = (message: string): Promise<void> =>
      new Warnings(hub, log).give({ kind: ManagedClusters, object: cluster, reason: 'SeaweedUnavailable', message });
    // Without the right to install the CRD, Seaweeds can still be run if someone else has.
    const refusal = await installCrd(member.api, Seaweeds, log).then(() => undefined, refusalIn);
    if (refusal) await warn(`The CRD of Seaweeds cannot be installed: ${refusal}`);
    if (member === this.#member && !this.#site) {
      const { signal } = (this.#site = childOf(member.signal));
      // No cluster can have a dot in its name.
      this.actors.open(key === HUB ? `${key}.member` : key, {
        api: member.api.within({ signal }),
        signal,
        onProblem: (resource, cause) => {
          log.warn({ resource, cause }, 'cannot watch the member for Seaweeds');
          if (cause.includes('forbidden')) void warn(`Seaweeds cannot be run: ${cause}`);
          // The CRD may have been deleted.
          else if (resource === Seaweeds.plural) this.#enqueue();
        },
      });
      // The label may have gone in the meantime.
      this.#follow();
    }
    return refusal ? revisit(RETRY_MS) : settled;
  }
}
