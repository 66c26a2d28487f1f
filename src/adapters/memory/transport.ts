import type { DeadLetter } from '../../system/envelope.js';
import {
  type Backlog,
  DEAD_LETTER_LIMIT,
  type SessionId,
  type Subscription,
  type Transport,
} from '../../system/ports.js';

type Receive = (batch: readonly unknown[]) => Promise<void>;

export class MemoryTransport implements Transport {
  readonly #listeners = new Map<SessionId, Receive>();
  readonly #waiting = new Map<SessionId, { readonly batch: readonly unknown[]; readonly sentAt: number }[]>();
  #deadLetters: DeadLetter[] = [];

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

  backlog(session: SessionId): Promise<Backlog> {
    const waiting = this.#waiting.get(session) ?? [];
    return Promise.resolve({ depth: waiting.length, oldestMs: waiting[0] && Date.now() - waiting[0].sentAt });
  }

  sweep(): Promise<void> {
    for (const session of this.#waiting.keys()) if (!this.isAlive(session)) this.#waiting.delete(session);
    return Promise.resolve();
  }

  addDeadLetter(entry: DeadLetter): Promise<void> {
    this.#deadLetters = [entry, ...this.#deadLetters].slice(0, DEAD_LETTER_LIMIT);
    return Promise.resolve();
  }

  readDeadLetters(): Promise<DeadLetter[]> {
    return Promise.resolve(this.#deadLetters);
  }

  dropDeadLetters(isDropped: (entry: DeadLetter) => boolean): Promise<void> {
    this.#deadLetters = this.#deadLetters.filter((entry) => !isDropped(entry));
    return Promise.resolve();
  }
}
