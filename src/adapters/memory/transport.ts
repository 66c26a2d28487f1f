import {
  type Backlog,
  type SessionId,
  SET_ASIDE_LIMIT,
  type SetAside,
  type Subscription,
  type Transport,
} from '../../system/ports.js';

type Receive = (batch: readonly unknown[]) => Promise<void>;

export class MemoryTransport implements Transport {
  readonly #listeners = new Map<SessionId, Receive>();
  readonly #waiting = new Map<SessionId, { readonly batch: readonly unknown[]; readonly sentAt: number }[]>();
  #setAside: SetAside[] = [];

  constructor(private readonly isAlive: (session: SessionId) => boolean) {}

  send(to: SessionId, batch: readonly unknown[]): Promise<void> {
    const receive = this.#listeners.get(to);
    if (receive) void receive(batch);
    else this.#waiting.set(to, [...(this.#waiting.get(to) ?? []), { batch, sentAt: Date.now() }]);
    return Promise.resolve();
  }

  listen(session: SessionId, receive: Receive): Subscription {
    this.#listeners.set(session, receive);
    const waiting = this.#waiting.get(session);
    this.#waiting.delete(session);
    for (const { batch } of waiting ?? []) void receive(batch);
    return {
      close: () => {
        this.#listeners.delete(session);
        return Promise.resolve();
      },
    };
  }

  backlog(session: SessionId): Backlog {
    const waiting = this.#waiting.get(session) ?? [];
    return { depth: waiting.length, oldestMs: waiting[0] && Date.now() - waiting[0].sentAt };
  }

  sweep(): Promise<void> {
    for (const session of this.#waiting.keys()) if (!this.isAlive(session)) this.#waiting.delete(session);
    return Promise.resolve();
  }

  setAside(entry: SetAside): Promise<void> {
    this.#setAside = [entry, ...this.#setAside].slice(0, SET_ASIDE_LIMIT);
    return Promise.resolve();
  }

  readSetAside(): Promise<SetAside[]> {
    return Promise.resolve(this.#setAside);
  }

  dropSetAside(isDropped: (entry: SetAside) => boolean): Promise<void> {
    this.#setAside = this.#setAside.filter((entry) => !isDropped(entry));
    return Promise.resolve();
  }
}
