import type { Envelope } from '../../system/envelope.js';
import {
  type SessionId,
  SET_ASIDE_LIMIT,
  type SetAside,
  type Subscription,
  type Transport,
} from '../../system/ports.js';

type Receive = (batch: readonly unknown[]) => Promise<void>;

export class MemoryTransport implements Transport {
  readonly #listeners = new Map<SessionId, Receive>();
  readonly #waiting = new Map<SessionId, Envelope[]>();
  #setAside: SetAside[] = [];

  constructor(private readonly isAlive: (session: SessionId) => boolean) {}

  send(to: SessionId, batch: readonly Envelope[]): Promise<void> {
    const receive = this.#listeners.get(to);
    if (receive) void receive(batch);
    else this.#waiting.set(to, [...(this.#waiting.get(to) ?? []), ...batch]);
    return Promise.resolve();
  }

  listen(session: SessionId, receive: Receive): Subscription {
    this.#listeners.set(session, receive);
    const waiting = this.#waiting.get(session);
    this.#waiting.delete(session);
    if (waiting) void receive(waiting);
    return {
      close: () => {
        this.#listeners.delete(session);
        return Promise.resolve();
      },
    };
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
}
