import type { ActorCell, Instruments } from './actor-cell.js';
import type { Address } from './address.js';
import { compareEnvelopes, type Envelope, envelopeSchema, type Instruction, instructionSchema } from './envelope.js';
import type { Backplane, Lock, Roster, SessionId, Subscription } from './ports.js';
import { childOf } from './signals.js';
import { type Outcome, revisit, settled, WorkQueue } from './work-queue.js';

const BATCH_SIZE = 500;
const MOST_HOPS = 3;

export interface SessionOptions extends Instruments {
  readonly session: SessionId;
  readonly backplane: Backplane;
  readonly holdsSession: () => boolean;
}

interface RouterOptions extends SessionOptions {
  readonly cells: ReadonlyMap<Address, ActorCell>;
  /** Settles once the locks being acquired have their cells. Peers may learn of a lock before its holder does. */
  readonly spawned: () => Promise<void> | undefined;
  readonly onInstruction: (instruction: Instruction) => void;
}

/** Mail that waits for one session: an envelope for each recipient and topic. */
type Pending = Map<string, Envelope>;

function keepNewest(pending: Pending, envelope: Envelope): void {
  const slot = `${envelope.to} ${envelope.topic}`;
  const waiting = pending.get(slot);
  if (!waiting || compareEnvelopes(envelope, waiting) > 0) pending.set(slot, envelope);
}

function takeBatch(pending: Pending): Envelope[] {
  const batch: Envelope[] = [];
  for (const [slot, envelope] of pending) {
    pending.delete(slot);
    if (batch.push(envelope) === BATCH_SIZE) break;
  }
  return batch;
}

/**
 * Carries one session's mail: straight to a local cell, or in batches to the session that holds the recipient's lock.
 * Mail for an actor that nobody runs is dropped, because facts are repeated when it starts.
 */
export class Router {
  #locks: ReadonlyMap<Address, Lock> = new Map();
  readonly #pending = new Map<SessionId, Pending>();
  readonly #closing = childOf();
  readonly #flushes: WorkQueue;
  readonly #subscription: Subscription;

  constructor(private readonly options: RouterOptions) {
    const { session, backplane, clock, log, meter, holdsSession } = options;
    const onFailure = (): void => meter.count('failed-work', 'post');
    this.#flushes = new WorkQueue(
      { name: 'send mail', concurrency: 8, run: (to) => this.#flush(to) },
      { clock, log, signal: this.#closing.signal, mayRun: holdsSession, onFailure },
    );
    this.#subscription = backplane.transport.listen(session, (batch) => this.#receive(batch));
  }

  /** How many messages wait to be sent to other replicas. */
  get unsent(): number {
    return [...this.#pending.values()].reduce((sum, { size }) => sum + size, 0);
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
    this.#pending.set(holder, pending);
    keepNewest(pending, envelope);
    this.#flushes.add(holder);
  }

  /** Takes the new routes, and repeats facts to each actor that has started afresh. */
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
      for (const envelope of cell.outbox.facts(isWanted)) this.send(envelope);
    }
  }

  close(): Promise<void> {
    this.#closing.abort();
    return this.#subscription.close();
  }

  async #flush(to: SessionId): Promise<Outcome> {
    const pending = this.#pending.get(to);
    if (!pending?.size) return settled;
    // Taken out before it is sent: a fact that is repeated meanwhile is meant for a newer cell, and must go again.
    const batch = takeBatch(pending);
    try {
      await this.options.backplane.transport.send(to, batch);
    } catch (error) {
      for (const envelope of batch) keepNewest(pending, envelope);
      throw error;
    }
    return pending.size > 0 ? revisit(0) : settled;
  }

  async #receive(batch: readonly unknown[]): Promise<void> {
    const { spawned, onInstruction, meter, log } = this.options;
    await spawned();
    let unreadable = 0;
    for (const item of batch) {
      const { data: envelope } = envelopeSchema.safeParse(item);
      const instruction = envelope ? undefined : instructionSchema.safeParse(item).data;
      if (instruction) onInstruction(instruction);
      else if (!envelope) {
        meter.count('unreadable-mail', 'post');
        unreadable++;
      } else if (envelope.hops < MOST_HOPS) {
        this.send({ ...envelope, hops: envelope.hops + 1 });
      }
    }
    if (unreadable > 0) log.warn({ count: unreadable }, 'ignored envelopes that this version does not know');
  }
}
