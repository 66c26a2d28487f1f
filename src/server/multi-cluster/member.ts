import type { ClusterComponent, Member } from '../../actors/cluster/component.js';
import { installCrd, unserved } from '../../actors/singleton/crds.js';
import { ApiError } from '../../kube/api.js';
import { Warnings } from '../../kube/events.js';
import { Namespaces } from '../../resources/core.js';
import type { Stored } from '../../resources/meta.js';
import { ManagedClusters } from '../../resources/ocm/cluster.js';
import type { ActorContext } from '../../system/actor.js';
import { pause } from '../../system/clock.js';
import { childOf } from '../../system/signals.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { Setup } from '../config.js';
import { HUB, type OperatorActors } from './actors.js';
import type { MultiClusterOperator, Watches } from './operator.js';

const RETRY_MS = 30_000;
/** A new CRD is served after a moment. One that never is must not hold back the others. */
const UNTIL_SERVED = { tries: 20, pauseMs: 250 };

function refusalIn(error: unknown): string {
  if (error instanceof ApiError && !error.routine) return error.message;
  throw error;
}

/** Installs an operator's CRDs on a member that has opted in, and watches it until it opts out. */
export class OperatorOnMember<W extends Watches, Task extends string> implements ClusterComponent {
  #member: Member | undefined;
  #watching: AbortController | undefined;
  // Both are created on first use, because most members never opt in.
  #work: WorkQueue | undefined;
  #perCluster: { start(watches: W): void } | undefined;

  constructor(
    private readonly context: ActorContext,
    private readonly setup: Setup,
    private readonly operator: MultiClusterOperator<W, Task>,
    private readonly actors: OperatorActors<W, Task>,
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

  /** The ManagedCluster, if it has the label. */
  #optedIn(): Stored | undefined {
    const cluster = this.setup.watch(ManagedClusters).get(this.context.key);
    return cluster?.metadata.labels?.[this.operator.label] === 'true' ? cluster : undefined;
  }

  #syncOptIn(): void {
    if (this.#member && this.#optedIn()) {
      if (!this.#watching) this.#enqueue();
    } else {
      this.#watching?.abort();
      this.#watching = undefined;
    }
  }

  #enqueue(): void {
    this.#work ??= this.context.queue({ name: `start the ${this.operator.name} controller`, run: () => this.#start() });
    this.#work.add('watches');
  }

  async #start(): Promise<Outcome> {
    const { log } = this.context;
    const { name, schemas } = this.operator;
    const member = this.#member;
    if (!member || !this.#optedIn()) return settled;
    // A role that is limited to this name may list Namespaces, but not get them.
    const [system] = await this.setup.hub
      .within(this.context)
      .list(Namespaces, { fieldSelector: 'metadata.name=kube-system' });
    if (system?.metadata.uid === member.id) {
      log.info({ controller: name }, 'this member is the hub, whose objects have their actors already');
      return settled;
    }

    // A CRD that may not be installed may have been installed by someone else.
    const installs = schemas.map((kind) => installCrd(member.api, kind, log).then(() => undefined, refusalIn));
    const refusal = (await Promise.all(installs)).find(Boolean);
    if (refusal) await this.#warn(`A CRD of the ${name} controller cannot be installed: ${refusal}`);
    for (let i = 0; !refusal && i < UNTIL_SERVED.tries && (await unserved(member.api, schemas)).length > 0; i++) {
      await pause(UNTIL_SERVED.pauseMs, member.signal);
    }
    // The credentials or the label may have changed in the meantime.
    if (member === this.#member && this.#optedIn() && !this.#watching) this.#watch(member);
    return refusal ? revisit(RETRY_MS) : settled;
  }

  #watch(member: Member): void {
    const { key, log } = this.context;
    const { name, schemas } = this.operator;
    const { signal } = (this.#watching = childOf(member.signal));
    // A member named like the hub gets a suffix. It cannot collide, because cluster names have no dots.
    const watches = this.actors.watchCluster(key === HUB ? `${key}.member` : key, {
      api: member.api.within({ signal }),
      signal,
      onProblem: (resource, cause) => {
        log.warn({ resource, cause }, `the ${name} controller cannot watch the member`);
        if (cause.includes('forbidden')) void this.#warn(`The ${name} controller needs another permission: ${cause}`);
        // The CRD may have been deleted.
        else if (schemas.some(({ plural }) => plural === resource)) this.#enqueue();
      },
    });
    (this.#perCluster ??= this.operator.perCluster?.(this.context))?.start(watches);
  }

  async #warn(message: string): Promise<void> {
    const object = this.#optedIn();
    const reason = `${this.operator.name.replace(/(?:^|-)(.)/g, (_, first: string) => first.toUpperCase())}Unavailable`;
    const warnings = new Warnings(this.setup.hub.within(this.context), this.context.log);
    if (object) await warnings.give({ kind: ManagedClusters, object, reason, message });
  }
}
