import { isDeepStrictEqual } from 'node:util';
import type { Fact } from './actor.js';
import type { Address } from './address.js';
import { type Envelope, ENVELOPE_FORMAT } from './envelope.js';
import { carriedTrace, isStale, type Observer } from './tracing.js';
import { compareVersions } from './versions.js';

/** The facts that one actor has stated and not retracted. */
export class Outbox {
  readonly #facts = new Map<Address, Map<string, Envelope>>();
  #sequence = 0;

  constructor(
    private readonly from: Address,
    private readonly epoch: number,
    private readonly observer?: Observer,
  ) {}

  /**
   * Returns the envelope to send, or nothing if the fact is unchanged. The same message at a newer version is sent
   * again, because the recipient may hold a version in between from this actor's previous owner.
   */
  state(to: Address, { topic, version = '', message }: Fact<unknown>): Envelope | undefined {
    const topics = this.#facts.get(to) ?? new Map<string, Envelope>();
    const current = topics.get(topic);
    if (current && isDeepStrictEqual(current.message, message)) {
      if (compareVersions(version, current.version) <= 0) return undefined;
      const restated = { ...current, version };
      topics.set(topic, restated);
      return restated;
    }
    const { from, epoch } = this;
    const order = { version, epoch, sequence: ++this.#sequence };
    const envelope: Envelope = {
      format: ENVELOPE_FORMAT,
      from,
      to,
      topic,
      ...order,
      hops: 0,
      trace: carriedTrace(this.observer),
      message,
    };
    this.#facts.set(to, topics.set(topic, envelope));
    return envelope;
  }

  retract(to: Address, topic: string): void {
    const topics = this.#facts.get(to);
    topics?.delete(topic);
    if (topics?.size === 0) this.#facts.delete(to);
  }

  clear(): void {
    this.#facts.clear();
  }

  *facts(isWanted: (to: Address) => boolean): Iterable<Envelope> {
    for (const [to, topics] of this.#facts) {
      if (!isWanted(to)) continue;
      for (const [topic, envelope] of topics) {
        if (isStale(envelope.trace)) topics.set(topic, { ...envelope, trace: {} });
      }
      yield* topics.values();
    }
  }
}
