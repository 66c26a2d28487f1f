import type { Instruments, Load } from './actor-cell.js';
import type { ActorEvent, ActorKind } from './actor.js';
import type { Address } from './address.js';
import { Membership, type SessionState } from './membership.js';
import { type Backplane, type Peer, PROTOCOL, type SessionId } from './ports.js';
import { childOf } from './signals.js';
import { Supervisor } from './supervisor.js';
import { currentSpan } from './tracing.js';

const SETTLING_MS = 2000;
const GIVE_UP_AFTER_MS = 5000;

export interface RuntimeOptions extends Instruments {
  readonly replica: string;
  readonly backplane: Backplane;
  /** A further condition for writing, beside holding the lock. */
  readonly mayWrite?: () => boolean;
  /** Called when the session or its roster has changed. */
  readonly onSessionChange?: () => void;
}

/** One replica's share of the actor system: a session, and a supervisor that lasts as long as that session does. */
export class Runtime {
  readonly #kinds = new Map<string, ActorKind>();
  readonly #membership: Membership;
  readonly #stopping = childOf();
  readonly #startedAt = new Date().toISOString();
  #drain: 'no' | 'yes' | 'standing in' = 'no';
  #address: string | undefined;
  #supervisor: Supervisor | undefined;
  /** Since when another replica may write and this one may not. */
  #unableSince: number | undefined;
  #givesUp = false;
  #wasEverAble = false;
  #settlesBy = -Infinity;

  constructor(private readonly options: RuntimeOptions) {
    this.#membership = new Membership({
      ...options,
      registry: options.backplane.registry,
      offer: () => this.#offer(),
      onChange: () => this.#followMembership(),
    });
  }

  start(): void {
    this.#membership.start();
  }

  /** Offers to run actors of this kind. Call it only once `kind.keys()` is complete. */
  host<M, E extends ActorEvent>(kind: ActorKind<M, E>): void {
    this.#kinds.set(kind.kind, kind);
    this.#settlesBy = this.options.clock.now() + SETTLING_MS;
    kind.onKeysChanged?.(
      () => this.#supervisor?.tell({ is: 'keys changed', cause: currentSpan() }),
      this.#stopping.signal,
    );
    this.#membership.refresh();
  }

  /** Tells the other replicas at once that `mayWrite` has changed. */
  refresh(): void {
    this.#membership.refresh();
  }

  /** Puts this replica's address in the roster. */
  advertise(address: string): void {
    this.#address = address;
    this.#membership.refresh();
  }

  /** The addresses in the roster, this replica's included. */
  advertised(): string[] {
    return this.session?.peers.flatMap(({ address }) => address ?? []) ?? [];
  }

  get session(): SessionState | undefined {
    return this.#membership.session;
  }

  /** Why this replica cannot work, if it cannot. */
  get problem(): string | undefined {
    return this.#membership.problem;
  }

  /**
   * Whether it has just joined and is still taking over its share. A rolling update that stopped the next replica now
   * would pile one hand-over on another. The bound keeps a slow cluster from prolonging it.
   */
  isSettling(): boolean {
    if (!this.#otherPeers()?.length || this.options.clock.now() >= this.#settlesBy) return false;
    if (!this.#supervisor?.isIdle) return true;
    this.#settlesBy = -Infinity;
    return false;
  }

  /** The actors that run here. */
  addresses(): Address[] {
    return this.#supervisor?.addresses() ?? [];
  }

  /** The actors that, as far as this replica knows, run nowhere. Without a session it knows of none. */
  unowned(): Address[] {
    return this.#supervisor?.unowned() ?? [];
  }

  loads(): Load[] {
    return this.#supervisor?.loads() ?? [];
  }

  get unsent(): number {
    return this.#supervisor?.unsent ?? 0;
  }

  get isDrained(): boolean {
    return this.#drain !== 'no';
  }

  async stop(): Promise<void> {
    this.#stopping.abort();
    await this.#supervisor?.stop();
    await this.#membership.leave();
  }

  #otherPeers(): Peer[] | undefined {
    const { session } = this;
    return session?.peers.filter((peer) => peer.session !== session.id);
  }

  /** A replica that cannot write gives its actors up, but only if another can: an outage for all moves nothing. */
  #offer(): Omit<Peer, 'session' | 'replica'> {
    const able = this.options.mayWrite?.() ?? true;
    const anotherIsAble = this.#otherPeers()?.some((peer) => peer.able);
    const now = this.options.clock.now();
    this.#unableSince = !able && anotherIsAble ? (this.#unableSince ?? now) : undefined;
    const givesUp = now - (this.#unableSince ?? now) > GIVE_UP_AFTER_MS;
    if (givesUp && !this.#givesUp && this.#wasEverAble) {
      this.options.log.warn('giving up the actors, because this replica may not write and another may');
    }
    this.#givesUp = givesUp;
    const offersNothing = givesUp || (!able && !this.#wasEverAble);
    this.#wasEverAble ||= able;
    return {
      able,
      kinds: offersNothing ? [] : this.#offeredKinds(),
      drained: this.isDrained,
      startedAt: this.#startedAt,
      address: this.#address,
      protocol: PROTOCOL,
    };
  }

  /** A drained replica goes on with the kinds that nobody else offers, so no drain ever stops the work. */
  #offeredKinds(): string[] {
    const kinds = [...this.#kinds.keys()];
    if (this.#drain === 'no') return kinds;
    const others = this.#otherPeers()?.filter(({ drained }) => !drained);
    // Until the roster is known, offering nothing moves nothing.
    if (!others) return [];
    const abandoned = kinds.filter((kind) => !others.some((peer) => peer.kinds.includes(kind)));
    if (abandoned.length > 0 && this.#drain === 'yes') {
      this.options.log.warn({ kinds: abandoned }, 'running actors although drained, because no other replica can');
    }
    this.#drain = abandoned.length > 0 ? 'standing in' : 'yes';
    return abandoned;
  }

  #setDrained(drained: boolean): void {
    if (drained === this.isDrained) return;
    this.#drain = drained ? 'yes' : 'no';
    this.options.log.info(drained ? 'giving up the actors, as an operator asked' : 'taking actors again');
    this.#membership.refresh();
  }

  #followMembership(): void {
    if (this.#stopping.signal.aborted) return;
    this.options.onSessionChange?.();
    const { session } = this;
    if (!session) {
      // The next session may be on a server whose replicas may not write. It takes no actors until it may.
      this.#wasEverAble = false;
      void this.#supervisor?.stop();
      this.#supervisor = undefined;
      return;
    }
    this.#supervisor ??= this.#supervise(session.id);
    this.#supervisor.tell({ is: 'roster changed', roster: session });
  }

  #supervise(session: SessionId): Supervisor {
    const { mayWrite = () => true } = this.options;
    const holdsSession = (): boolean => this.#membership.holds(session);
    return new Supervisor({
      ...this.options,
      session,
      kinds: this.#kinds,
      holdsSession,
      isEntitled: () => holdsSession() && mayWrite(),
      onDrain: (drained) => this.#setDrained(drained),
      onLocksChanged: () => this.#membership.refresh(),
    });
  }
}
