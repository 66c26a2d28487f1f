import type { Fault, Health } from '../../domain/cluster/health.js';
import type { Connection } from '../../kube/api.js';
import type { Condition } from '../../resources/conditions.js';
import { Namespaces } from '../../resources/core.js';
import { KubeconfigRefused } from '../../resources/kubeconfig.js';
import type { ActorContext } from '../../system/actor.js';
import { backoffMs, jittered } from '../../system/backoff.js';
import { childOf } from '../../system/signals.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { ClusterComponent, Member } from './component.js';
import { faultIn, unreachableAt } from './faults.js';

const PROBE_TIMEOUT_MS = 5000;
/** One lost probe is not an outage. */
const FAILURE_THRESHOLD = 3;
const PROBES_PER_VERSION_CHECK = 6;
/** How long a replaced connection waits for the components to sync on its successor. */
const OVERLAP_MS = 30_000;

/** One set of credentials, with the results of its probes. */
interface Probed {
  readonly connection: Connection;
  readonly closing: AbortController;
  failures: number;
  fault?: Fault | undefined;
  probes: number;
  version: string;
  id: string;
  member?: Member;
}

export interface MemberConnectionOptions {
  readonly context: ActorContext;
  readonly components: readonly ClusterComponent[];
  readonly probeIntervalMs: number;
  /** The time between probes that succeed, if it differs. */
  readonly currentIntervalMs?: () => number;
  /** The availability that the hub shows, which after a hand-over is what the previous owner found. */
  readonly published: () => Condition | undefined;
  readonly onChange: () => void;
}

function close(probed: Probed | undefined): void {
  probed?.closing.abort();
  probed?.connection.close();
}

/** The connection to one member: probes it, and replaces it only with one that has proved to work. */
export class MemberConnection {
  #active: Probed | undefined;
  #candidate: Probed | undefined;
  #refusal: Fault | undefined;
  #offers = 0;
  #replaced: { readonly probed: Probed; readonly until: number }[] = [];
  readonly #probes: WorkQueue<'active' | 'candidate' | 'replaced'>;

  constructor(private readonly options: MemberConnectionOptions) {
    this.#probes = options.context.queue({
      name: 'probe',
      concurrency: 3,
      polls: true,
      run: (role) => (role === 'replaced' ? Promise.resolve(this.#closeReplaced()) : this.#check(role)),
    });
  }

  get health(): Health {
    const [active, newer] = [this.#active, this.#refusal ?? this.#candidate?.fault];
    if (active && !active.fault) {
      return { is: 'up', id: active.id, server: active.connection.server, version: active.version, newer };
    }
    const fault = newer ?? active?.fault;
    return fault ? { is: 'down', fault } : { is: 'unknown' };
  }

  /** The member, if it is up and was reached with the credentials that were offered last. */
  get verifiedMember(): Member | undefined {
    return this.#candidate || this.#refusal || this.#active?.fault ? undefined : this.#active?.member;
  }

  /** Tries new credentials. `open` may throw `KubeconfigRefused`. */
  offer(open: () => Connection): void {
    close(this.#candidate);
    this.#candidate = this.#refusal = undefined;
    this.#offers++;
    try {
      this.#candidate = {
        connection: open(),
        closing: childOf(this.options.context.signal),
        failures: 0,
        probes: 0,
        version: '',
        id: '',
      };
      const probed = this.#candidate;
      probed.connection.onReturn?.(() => this.#probes.add(probed === this.#active ? 'active' : 'candidate'));
      this.#probes.add('candidate');
    } catch (error) {
      if (!(error instanceof KubeconfigRefused)) throw error;
      this.#refusal = { reason: 'KubeconfigRefused', message: error.message };
    }
  }

  /** Something else on the connection has failed, so the next probe does not wait for its turn. */
  probeNow(): void {
    if (this.#active?.failures === 0) this.#probes.add('active');
  }

  disconnect(): void {
    if (this.#active) for (const component of this.options.components) component.deleted();
    [this.#active, this.#candidate, ...this.#replaced.map(({ probed }) => probed)].forEach(close);
    this.#active = this.#candidate = this.#refusal = undefined;
    this.#replaced = [];
  }

  #nextProbeMs(): number {
    return jittered(this.options.currentIntervalMs?.() ?? this.options.probeIntervalMs);
  }

  #inRole(role: 'active' | 'candidate'): Probed | undefined {
    return role === 'active' ? this.#active : this.#candidate;
  }

  async #check(role: 'active' | 'candidate'): Promise<Outcome> {
    const probed = this.#inRole(role);
    if (!probed) return settled;
    const { probeIntervalMs, onChange } = this.options;
    const before = JSON.stringify(this.health);
    const id = await this.#probe(probed).catch((error: unknown) => this.#recordFailure(probed, error));
    if (probed !== this.#inRole(role) || probed.closing.signal.aborted) return settled;
    const promoted = id !== undefined && role === 'candidate';
    if (promoted) this.#promote(probed, id);
    if (promoted || JSON.stringify(this.health) !== before) onChange();
    if (id === undefined) return revisit(backoffMs({ firstMs: 500, longestMs: probeIntervalMs }, probed.failures));
    return role === 'active' ? revisit(this.#nextProbeMs()) : settled;
  }

  /** `/version` answers anyone, so reading a namespace is what proves the credentials. */
  async #probe(probed: Probed): Promise<string> {
    const api = probed.connection.api.within({
      signal: probed.closing.signal,
      timeoutMs: PROBE_TIMEOUT_MS,
      urgent: true,
    });
    const system = await api.get(Namespaces, { name: 'kube-system' });
    if (!system) throw new Error('it has no namespace kube-system, so the URL may not lead to an API server');
    if (probed.failures > 0 || probed.probes++ % PROBES_PER_VERSION_CHECK === 0) probed.version = await api.version();
    probed.failures = 0;
    probed.fault = undefined;
    return (probed.id = system.metadata.uid);
  }

  #recordFailure(probed: Probed, error: unknown): undefined {
    const { server } = probed.connection;
    const published = this.options.published();
    const fault = faultIn(error, server);
    const isTrusted = probed === this.#active || (!this.#active && published?.status === 'True');
    // The wording of a network error varies from try to try and from owner to owner, and each new one would be a write.
    if (++probed.failures < (isTrusted ? FAILURE_THRESHOLD : 1) || probed.fault?.reason === fault.reason) {
      return undefined;
    }
    const isInherited = this.#offers === 1 && !this.#active && fault.reason === 'Unreachable';
    probed.fault =
      isInherited && published?.message.startsWith(unreachableAt(server))
        ? { ...fault, message: published.message }
        : fault;
    return undefined;
  }

  #promote(probed: Probed, id: string): void {
    const { context, components } = this.options;
    const previous = this.#active;
    this.#active = probed;
    this.#candidate = undefined;
    const { signal } = probed.closing;
    const member: Member = {
      id,
      signal,
      relay: probed.connection.relay,
      api: probed.connection.api.within({ signal, assertEntitled: context.assertEntitled, cluster: context.key }),
    };
    probed.member = member;
    for (const component of components) component[previous ? 'updated' : 'added'](member);
    context.log.info({ server: probed.connection.server }, previous ? 'switched to new credentials' : 'connected');
    this.#probes.addAfter('active', this.#nextProbeMs());
    if (!previous) return;
    this.#replaced.push({ probed: previous, until: context.clock.now() + OVERLAP_MS });
    this.#probes.add('replaced');
  }

  #closeReplaced(): Outcome {
    const { components, context } = this.options;
    const synced = components.every((component) => component.synced());
    const done = this.#replaced.filter(({ until }) => synced || context.clock.now() > until);
    for (const { probed } of done) close(probed);
    this.#replaced = this.#replaced.filter((each) => !done.includes(each));
    return this.#replaced.length > 0 ? revisit(200) : settled;
  }
}
