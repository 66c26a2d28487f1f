import type { Address } from '../../system/address.js';
import type { Clock } from '../../system/clock.js';
import type { Lock, Peer, Registry, Renewal, RosterSnapshot, SessionId } from '../../system/ports.js';

export class MemoryRegistry implements Registry {
  readonly #sessions = new Map<SessionId, { readonly peer: Peer; readonly expiresAt: number }>();
  readonly #locks = new Map<Address, Lock>();
  readonly #listeners: (() => void)[] = [];
  #version = 0;
  #epoch = 0;
  /** No session can be older than this process, so the first wait is skipped. */
  #opensAt = -Infinity;

  constructor(
    readonly lifetimeMs: number,
    private readonly clock: Clock,
  ) {}

  join(peer: Peer): Promise<Renewal> {
    return Promise.resolve(this.#extend(peer, ''));
  }

  renew(peer: Peer, knownVersion: string): Promise<Renewal> {
    return Promise.resolve(this.isAlive(peer.session) ? this.#extend(peer, knownVersion) : { is: 'void' });
  }

  acquire(session: SessionId, addresses: readonly Address[]): Promise<ReadonlyMap<Address, number>> {
    const mayTake = this.isAlive(session) && this.clock.now() >= this.#opensAt;
    const taken = mayTake
      ? addresses.filter((address) => (this.#locks.get(address)?.session ?? session) === session)
      : [];
    const epoch = ++this.#epoch;
    for (const address of taken) this.#locks.set(address, { session, epoch });
    if (taken.length > 0) this.#changed();
    return Promise.resolve(new Map(taken.map((address) => [address, epoch])));
  }

  release(session: SessionId, epochs: ReadonlyMap<Address, number>): Promise<void> {
    this.#free((lock, address) => lock.session === session && lock.epoch === epochs.get(address));
    return Promise.resolve();
  }

  leave(session: SessionId): Promise<void> {
    this.#finish(session);
    return Promise.resolve();
  }

  onChange(listener: () => void): void {
    this.#listeners.push(listener);
  }

  isAlive(session: SessionId): boolean {
    return this.#sessions.has(session);
  }

  snapshot(): Promise<RosterSnapshot> {
    const now = this.clock.now();
    const peers = [...this.#sessions.values()].map(({ peer, expiresAt }) => ({ ...peer, expired: expiresAt <= now }));
    return Promise.resolve({ peers, locks: new Map(this.#locks) });
  }

  /** Loses all state, as a Redis that restarts empty does. */
  reset(): void {
    this.#sessions.clear();
    this.#locks.clear();
    this.#opensAt = this.clock.now() + this.lifetimeMs;
    this.#version++;
  }

  #extend(peer: Peer, knownVersion: string): Renewal {
    const now = this.clock.now();
    const before = this.#sessions.get(peer.session)?.peer;
    this.#sessions.set(peer.session, { peer, expiresAt: now + this.lifetimeMs });
    if (JSON.stringify(before) !== JSON.stringify(peer)) this.#changed();
    for (const [session, { expiresAt }] of this.#sessions) if (expiresAt <= now) this.#finish(session);

    const [version, opensInMs] = [String(this.#version), Math.max(0, this.#opensAt - now)];
    if (version === knownVersion) return { is: 'held', opensInMs };
    const peers = [...this.#sessions.values()].map((session) => session.peer);
    return { is: 'held', opensInMs, roster: { version, peers, locks: new Map(this.#locks) } };
  }

  #finish(session: SessionId): void {
    this.#sessions.delete(session);
    this.#free((lock) => lock.session === session);
  }

  #free(isFreed: (lock: Lock, address: Address) => boolean): void {
    for (const [address, lock] of this.#locks) if (isFreed(lock, address)) this.#locks.delete(address);
    this.#changed();
  }

  #changed(): void {
    this.#version++;
    for (const listener of this.#listeners) listener();
  }
}
