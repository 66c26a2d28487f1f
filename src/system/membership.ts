import type { Logger } from 'pino';
import { type Clock, pause } from './clock.js';
import { messageOf } from './errors.js';
import type { Peer, Registry, Roster, SessionId } from './ports.js';

const HEARTBEATS_PER_LIFETIME = 6;
/** The share of a lifetime for which a renewal is trusted. The rest allows for clock drift and writes in flight. */
const TRUSTED_SHARE = 5 / 6;
/** The least time between renewals that hints bring forward, however many arrive. */
const MIN_GAP_MS = 10;

const newSession = (): SessionId => crypto.randomUUID().replaceAll('-', '').slice(-16);

export interface SessionState extends Roster {
  readonly id: SessionId;
  /** When its last renewal began: the registry cannot have started its own count any earlier, and the roster is no older. */
  readonly renewedAt: number;
  /** Whether the registry gives out locks yet. */
  readonly isOpen: boolean;
  /** Whether it cannot have expired. */
  readonly isTrusted: boolean;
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
  private current: Omit<SessionState, 'isTrusted'> | undefined;
  /** Kept until a join succeeds: each join that failed after taking effect would otherwise leave a peer that does not exist. */
  #nextSession = newSession();
  #failure: string | undefined;
  #wakeUp = new AbortController();
  #loop: Promise<void> | undefined;
  readonly #stopping = new AbortController();

  constructor(private readonly options: MembershipOptions) {}

  get session(): SessionState | undefined {
    return this.current && { isTrusted: this.holds(this.current.id), ...this.current };
  }

  /** Whether the session cannot have expired. This is the test behind "no lock, no write". */
  holds(id: SessionId): boolean {
    const { clock, registry } = this.options;
    return this.current?.id === id && clock.now() < this.current.renewedAt + registry.lifetimeMs * TRUSTED_SHARE;
  }

  /** Why this replica cannot work, if it cannot. */
  get problem(): string | undefined {
    const { session } = this;
    if (!session?.isTrusted) return `no session is held: ${this.#failure ?? 'Redis has not answered yet'}`;
    return session.isOpen ? undefined : 'Redis is new or was reset: waiting until sessions from before have expired';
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
    const session = this.current;
    this.current = undefined;
    this.options.onChange();
    if (!session) return;
    await this.options.registry.leave(session.id).catch((error: unknown) => {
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
    const { registry, clock, log, replica, offer, onChange } = this.options;
    const before = this.current;
    const id = before?.id ?? this.#nextSession;
    const peer: Peer = { session: id, replica, ...offer() };
    const renewedAt = clock.now();
    const renewal = await (before ? registry.renew(peer, before.version) : registry.join(peer));
    if (renewal.is === 'void') {
      log.warn({ session: id }, 'the session expired or Redis was reset; joining again');
      this.#nextSession = newSession();
      this.current = undefined;
      onChange();
      this.refresh();
      return;
    }
    const roster = renewal.roster ?? before;
    if (!roster) throw new Error('the registry sent no roster to a new session');
    if (!before) log.info({ session: id, locksOpenInMs: renewal.opensInMs }, 'joined');
    const isOpen = renewal.opensInMs <= 0;
    const isUnchanged = this.holds(id) && !renewal.roster && before?.isOpen === isOpen;
    this.current = { ...roster, id, renewedAt, isOpen };
    if (!isUnchanged) onChange();
  }
}
