import { type Connection, KubeconfigRefused } from '../../kube/api.js';
import type { Condition } from '../../resources/conditions.js';
import { Namespaces } from '../../resources/core.js';
import type { ActorContext } from '../../system/actor.js';
import { backoffMs, jittered } from '../../system/backoff.js';
import { childOf } from '../../system/signals.js';
import { type Outcome, revisit, settled, type WorkQueue } from '../../system/work-queue.js';
import type { ClusterComponent, Member } from './component.js';
import { type Fault, faultIn, unreachableAt } from './faults.js';

const PROBE_TIMEOUT_MS = 5000;
/** One lost probe is not an outage. */
const STRIKES = 3;
const PROBES_PER_VERSION_CHECK = 6;
/** How long a replaced connection waits for the components to sync on its successor. */
const OVERLAP_MS = 30_000;

export type Health =
  | { readonly is: 'unknown' }
  | { readonly is: 'down'; readonly fault: Fault }
  /** `newer` says why newer credentials than those in use were not taken. `id` is the uid of `kube-system`. */
  | {
      readonly is: 'up';
      readonly id: string;
      readonly server: string;
      readonly version: string;
      readonly newer?: Fault | undefined;
    };

interface Line {
  readonly connection: Connection;
  readonly ending: AbortController;
  failures: number;
  fault?: Fault | undefined;
  probes: number;
  version: string;
  id: string;
  member?: Member;
}

export interface LinkOptions {
  readonly context: ActorContext;
  readonly components: readonly ClusterComponent[];
  readonly probeIntervalMs: number;
  /** The time between probes that succeed, if that is not the same. */
  readonly restMs?: () => number;
  /** The availability that the hub shows, which after a hand-over is the previous owner's finding. */
  readonly shown: () => Condition | undefined;
  readonly onChange: () => void;
}

function close(line: Line | undefined): void {
  line?.ending.abort();
  line?.connection.close();
}

/** The connection to one member: probes it, and replaces it only with one that has proved to work. */
export class Link {
  #active: Line | undefined;
  #candidate: Line | undefined;
  #refusal: Fault | undefined;
  #offers = 0;
  #replaced: { readonly line: Line; readonly until: number }[] = [];
  readonly #probes: WorkQueue<'active' | 'candidate' | 'replaced'>;

  constructor(private readonly options: LinkOptions) {
    this.#probes = options.context.queue({
      name: 'probe',
      concurrency: 3,
      polls: true,
      run: (role) => (role === 'replaced' ? Promise.resolve(this.#retire()) : this.#check(role)),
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
  get proven(): Member | undefined {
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
        ending: childOf(this.options.context.signal),
        failures: 0,
        probes: 0,
        version: '',
        id: '',
      };
      const line = this.#candidate;
      line.connection.onReturn?.(() => this.#probes.add(line === this.#active ? 'active' : 'candidate'));
      this.#probes.add('candidate');
    } catch (error) {
      if (!(error instanceof KubeconfigRefused)) throw error;
      this.#refusal = { reason: 'KubeconfigRefused', message: error.message };
    }
  }

  /** Something else on the connection has failed, so the next probe does not wait for its turn. */
  doubt(): void {
    if (this.#active?.failures === 0) this.#probes.add('active');
  }

  disconnect(): void {
    if (this.#active) for (const component of this.options.components) component.deleted();
    [this.#active, this.#candidate, ...this.#replaced.map(({ line }) => line)].forEach(close);
    this.#active = this.#candidate = this.#refusal = undefined;
    this.#replaced = [];
  }

  #restMs(): number {
    return jittered(this.options.restMs?.() ?? this.options.probeIntervalMs);
  }

  #line(role: 'active' | 'candidate'): Line | undefined {
    return role === 'active' ? this.#active : this.#candidate;
  }

  async #check(role: 'active' | 'candidate'): Promise<Outcome> {
    const line = this.#line(role);
    if (!line) return settled;
    const { probeIntervalMs, onChange } = this.options;
    const before = JSON.stringify(this.health);
    const id = await this.#probe(line).catch((error: unknown) => this.#strike(line, error));
    if (line !== this.#line(role) || line.ending.signal.aborted) return settled;
    const promoted = id !== undefined && role === 'candidate';
    if (promoted) this.#promote(line, id);
    if (promoted || JSON.stringify(this.health) !== before) onChange();
    if (id === undefined) return revisit(backoffMs({ firstMs: 500, longestMs: probeIntervalMs }, line.failures));
    return role === 'active' ? revisit(this.#restMs()) : settled;
  }

  /** `/version` answers anyone, so reading a namespace is what proves the credentials. */
  async #probe(line: Line): Promise<string> {
    const api = line.connection.api.within({ signal: line.ending.signal, timeoutMs: PROBE_TIMEOUT_MS, urgent: true });
    const system = await api.get(Namespaces, { name: 'kube-system' });
    if (!system) throw new Error('it has no namespace kube-system, so the URL may not lead to an API server');
    if (line.failures > 0 || line.probes++ % PROBES_PER_VERSION_CHECK === 0) line.version = await api.version();
    line.failures = 0;
    line.fault = undefined;
    return (line.id = system.metadata.uid);
  }

  #strike(line: Line, error: unknown): undefined {
    const { server } = line.connection;
    const shown = this.options.shown();
    const fault = faultIn(error, server);
    const isTrusted = line === this.#active || (!this.#active && shown?.status === 'True');
    // The wording of a network error varies from try to try and from owner to owner, and each new one would be a write.
    if (++line.failures < (isTrusted ? STRIKES : 1) || line.fault?.reason === fault.reason) return undefined;
    const isInherited = this.#offers === 1 && !this.#active && fault.reason === 'Unreachable';
    line.fault =
      isInherited && shown?.message.startsWith(unreachableAt(server)) ? { ...fault, message: shown.message } : fault;
    return undefined;
  }

  #promote(line: Line, id: string): void {
    const { context, components } = this.options;
    const previous = this.#active;
    this.#active = line;
    this.#candidate = undefined;
    const { signal } = line.ending;
    const member: Member = {
      id,
      signal,
      relay: line.connection.relay,
      api: line.connection.api.within({ signal, assertEntitled: context.assertEntitled, cluster: context.key }),
    };
    line.member = member;
    for (const component of components) component[previous ? 'updated' : 'added'](member);
    context.log.info({ server: line.connection.server }, previous ? 'switched to new credentials' : 'connected');
    this.#probes.addAfter('active', this.#restMs());
    if (!previous) return;
    this.#replaced.push({ line: previous, until: context.clock.now() + OVERLAP_MS });
    this.#probes.add('replaced');
  }

  #retire(): Outcome {
    const { components, context } = this.options;
    const synced = components.every((component) => component.synced());
    const done = this.#replaced.filter(({ until }) => synced || context.clock.now() > until);
    for (const { line } of done) close(line);
    this.#replaced = this.#replaced.filter((each) => !done.includes(each));
    return this.#replaced.length > 0 ? revisit(200) : settled;
  }
}
