import type { Logger } from 'pino';
import type { Address } from './address.js';
import type { Cell } from './cell.js';
import type { Clock } from './clock.js';
import { compareEnvelopes, type Envelope, envelopeSchema } from './envelope.js';
import type { Lock, Meter, Roster, SessionId, Subscription, Transport } from './ports.js';
import { childOf } from './signals.js';
import { type Outcome, revisit, settled, WorkQueue } from './work-queue.js';

const BATCH_SIZE = 500;
const MOST_HOPS = 3;

export interface PostOptions {
  readonly session: SessionId;
  readonly transport: Transport;
  readonly clock: Clock;
  readonly log: Logger;
  readonly meter: Meter;
  readonly cells: ReadonlyMap<Address, Cell>;
  readonly holdsSession: () => boolean;
  /** Settles once the locks being acquired have their cells. Peers may learn of a lock before its holder does. */
  readonly spawned: () => Promise<unknown>;
}

/**
 * Carries one session's mail: straight to a local cell, or in batches to the session that holds the recipient's lock.
 * Mail for an actor that nobody runs is dropped, because standing facts are repeated when it starts.
 */
export class Post {
  #locks: ReadonlyMap<Address, Lock> = new Map();
  readonly #pending = new Map<SessionId, Map<string, Envelope>>();
  readonly #closing = childOf();
  readonly #flushes: WorkQueue;
  readonly #subscription: Subscription;

  constructor(private readonly options: PostOptions) {
    const { session, transport, clock, log, meter, holdsSession } = options;
    this.#flushes = new WorkQueue(
      { name: 'send mail', concurrency: 8, run: (to) => this.#flush(to) },
      {
        clock,
        log,
        signal: this.#closing.signal,
        mayRun: holdsSession,
        onFailure: () => meter.count('failed-work', 'post'),
      },
    );
    this.#subscription = transport.listen(session, (batch) => this.#receive(batch));
  }

  send(envelope: Envelope): void {
    const cell = this.options.cells.get(envelope.to);
    if (cell && !cell.isStopping) {
      cell.accept(envelope);
      return;
    }
    const holder = this.#locks.get(envelope.to)?.session;
    if (holder === undefined || holder === this.options.session) return;
    const pending = this.#pending.get(holder) ?? new Map<string, Envelope>();
    const slot = `${envelope.to} ${envelope.topic}`;
    const waiting = pending.get(slot);
    if (!waiting || compareEnvelopes(envelope, waiting) > 0) this.#pending.set(holder, pending.set(slot, envelope));
    this.#flushes.add(holder);
  }

  /** Takes the new routes, and repeats standing facts to each actor that has started afresh. */
  follow({ locks, peers }: Roster): void {
    const before = this.#locks;
    if (locks === before) return;
    this.#locks = locks;
    for (const session of this.#pending.keys()) {
      if (!peers.some((peer) => peer.session === session)) this.#pending.delete(session);
    }
    this.repeat((to) => locks.get(to)?.epoch !== before.get(to)?.epoch);
  }

  repeat(isWanted: (to: Address) => boolean): void {
    for (const cell of this.options.cells.values()) {
      for (const envelope of cell.outbox.standing(isWanted)) this.send(envelope);
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#subscription.close();
  }

  async #flush(to: SessionId): Promise<Outcome> {
    const pending = this.#pending.get(to);
    if (!pending?.size) return settled;
    const batch = [...pending].slice(0, BATCH_SIZE);
    await this.options.transport.send(
      to,
      batch.map(([, envelope]) => envelope),
    );
    for (const [slot, envelope] of batch) if (pending.get(slot) === envelope) pending.delete(slot);
    return pending.size > 0 ? revisit(0) : settled;
  }

  async #receive(batch: readonly unknown[]): Promise<void> {
    const { spawned, meter, log } = this.options;
    await spawned();
    for (const item of batch) {
      const { data: envelope } = envelopeSchema.safeParse(item);
      if (!envelope) {
        meter.count('unreadable-mail', 'post');
        log.warn('ignored an envelope that this release does not know');
      } else if (envelope.hops < MOST_HOPS) {
        this.send({ ...envelope, hops: envelope.hops + 1 });
      }
    }
  }
}
