import type { Logger } from 'pino';
import { type Clock, pause } from './clock.js';
import { messageOf } from './errors.js';
import type { Peer, Registry, Renewal, Roster, SessionId } from './ports.js';

const HEARTBEATS_PER_LIFETIME = 6;
/** The share of a lifetime for which a renewal is trusted. The rest allows for clock drift and writes in flight. */
const TRUSTED_SHARE = 5 / 6;
/** The least time between renewals that hints bring forward, however many arrive. */
const MIN_GAP_MS = 10;

const newSession = (): SessionId => crypto.randomUUID().replaceAll('-', '').slice(-16);

export type MembershipState =
  | { readonly is: 'outside' }
  | {
      readonly is: 'member';
      readonly session: SessionId;
      /** When the last renewal began: the registry cannot have started its own count any earlier. */
      readonly renewedAt: number;
      readonly roster: Roster;
      /** Whether the registry gives out locks yet. */
      readonly open: boolean;
    };

export interface SessionState {
  readonly id: SessionId;
  readonly server: Roster['server'];
  /** Whether it cannot have expired. */
  readonly isTrusted: boolean;
  /** When its last renewal began. What follows is no older than that. */
  readonly renewedAt: number;
  readonly isOpen: boolean;
  readonly peers: readonly Peer[];
}

export interface MembershipOptions {
  readonly replica: string;
  readonly registry: Registry;
  readonly clock: Clock;
  readonly log: Logger;
  readonly offer: () => Omit<Peer, 'session' | 'replica'>;
  /** Called when the session or the roster has changed. */
  readonly onChange: () => void;
}

/** Keeps this replica's session alive, and knows for how long it can be sure of it. */
export class Membership {
  #state: MembershipState = { is: 'outside' };
  /** Kept until a join succeeds: each join that failed after taking effect would otherwise leave a peer that does not exist. */
  #nextSession = newSession();
  #failure: string | undefined;
  #wakeUp = new AbortController();
  #loop: Promise<void> | undefined;
  readonly #stopping = new AbortController();

  constructor(private readonly options: MembershipOptions) {}

  get state(): MembershipState {
    return this.#state;
  }

  /** Whether the session cannot have expired. This is the test behind "no lock, no write". */
  holds(session: SessionId): boolean {
    const state = this.#state;
    const { clock, registry } = this.options;
    if (state.is === 'outside' || state.session !== session) return false;
    return clock.now() < state.renewedAt + registry.lifetimeMs * TRUSTED_SHARE;
  }

  get session(): SessionState | undefined {
    if (this.#state.is === 'outside') return undefined;
    const { session: id, renewedAt, roster, open: isOpen } = this.#state;
    return { id, server: roster.server, isTrusted: this.holds(id), renewedAt, isOpen, peers: roster.peers };
  }

  /** Why this replica cannot work, if it cannot. */
  get problem(): string | undefined {
    const state = this.#state;
    if (state.is === 'outside' || !this.holds(state.session)) {
      return `no session is held: ${this.#failure ?? 'Redis has not answered yet'}`;
    }
    return state.open ? undefined : 'Redis is new or was reset: waiting until sessions from before have expired';
  }

  start(): void {
    this.options.registry.onChange(() => this.refresh());
    this.#loop = this.#keepAlive();
  }

  /** Renews now instead of at the next heartbeat. */
  refresh(): void {
    this.#wakeUp.abort();
  }

  /** Ends the session, which frees its locks. If the registry is away, the session expires by itself. */
  async leave(): Promise<void> {
    this.#stopping.abort();
    this.refresh();
    await this.#loop;
    const state = this.#state;
    this.#setState({ is: 'outside' });
    if (state.is === 'outside') return;
    await this.options.registry.leave(state.session).catch((error: unknown) => {
      this.options.log.warn({ cause: messageOf(error) }, 'could not end the session; it will expire');
    });
  }

  async #keepAlive(): Promise<void> {
    const { registry, clock, log } = this.options;
    while (!this.#stopping.signal.aborted) {
      this.#wakeUp = new AbortController();
      const dueAt = clock.now() + registry.lifetimeMs / HEARTBEATS_PER_LIFETIME;
      try {
        await this.#heartbeat();
        if (this.#failure) log.info('the session registry answers again');
        this.#failure = undefined;
      } catch (error) {
        const cause = messageOf(error);
        if (cause !== this.#failure) log.warn({ cause }, 'cannot renew the session; work pauses until it can');
        this.#failure = cause;
      }
      // A late heartbeat sets no timer: each would cost another turn of an event loop that is already slow.
      if (clock.now() < dueAt) await pause(MIN_GAP_MS, this.#stopping.signal, clock);
      if (clock.now() < dueAt) await pause(dueAt - clock.now(), this.#wakeUp.signal, clock);
    }
  }

  async #heartbeat(): Promise<void> {
    const { registry, clock, replica, offer } = this.options;
    const before = this.#state;
    const session = before.is === 'member' ? before.session : this.#nextSession;
    const peer: Peer = { session, replica, ...offer() };
    const renewedAt = clock.now();
    const renewal = await (before.is === 'member' ? registry.renew(peer, before.roster.version) : registry.join(peer));
    this.#accept(renewal, session, renewedAt);
  }

  #accept(renewal: Renewal, session: SessionId, renewedAt: number): void {
    const { log } = this.options;
    const before = this.#state;
    if (renewal.is === 'void') {
      log.warn({ session }, 'the session expired or Redis was reset; joining again');
      this.#nextSession = newSession();
      this.#setState({ is: 'outside' });
      this.refresh();
      return;
    }
    const roster = renewal.roster ?? (before.is === 'member' ? before.roster : undefined);
    if (!roster) throw new Error('the registry sent no roster to a new session');
    if (before.is === 'outside') log.info({ session, locksOpenInMs: renewal.opensInMs }, 'joined');
    this.#setState({ is: 'member', session, renewedAt, roster, open: renewal.opensInMs <= 0 });
  }

  #setState(state: MembershipState): void {
    const before = this.#state;
    const unchanged =
      before.is === 'member' &&
      state.is === 'member' &&
      this.holds(state.session) &&
      before.roster === state.roster &&
      before.open === state.open;
    this.#state = state;
    if (!unchanged) this.options.onChange();
  }
}
