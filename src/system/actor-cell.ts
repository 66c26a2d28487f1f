import * as nact from 'nact';
import type { Logger } from 'pino';
import type { ActorContext, ActorEvent, ActorKind, Behaviour } from './actor.js';
import { type Address, addressOf } from './address.js';
import { type Backoff, backoffMs } from './backoff.js';
import { type Clock, pause, settleWithin } from './clock.js';
import type { DeadLetter, Envelope } from './envelope.js';
import { messageOf, TryAgain } from './errors.js';
import { CRASHES_BEFORE_DEAD_LETTER, type EventEntry, Mailbox, type MailEntry } from './mailbox.js';
import { Outbox } from './outbox.js';
import type { Meter } from './ports.js';
import { childOf } from './signals.js';
import { type Author, codeOf, currentSpan, type Ending, type Observer, Span, untraced, within } from './tracing.js';
import { WorkQueue } from './work-queue.js';

const RESTART: Backoff = { firstMs: 200, longestMs: 30_000 };
/** An actor that has run this long without a crash starts its backoff from the beginning. */
const STEADY_MS = 60_000;
/** How long a stopping actor waits for writes in flight. */
const DRAIN_MS = 500;
const MESSAGES_PER_TURN = 200;
const LONGEST_CAUSE = 1000;

/** nact's own type for a reference has no members, and so checks nothing. */
export type ActorRef = object;

/** What every part of the runtime is given. */
export interface Instruments {
  readonly clock: Clock;
  readonly log: Logger;
  readonly meter: Meter;
  readonly observer?: Observer | undefined;
}

export interface ActorCellOptions extends Instruments {
  readonly kind: ActorKind;
  readonly key: string;
  readonly epoch: number;
  /** Why it starts. What it does first belongs to that trace. */
  readonly cause: Span;
  readonly isEntitled: () => boolean;
  readonly send: (envelope: Envelope) => void;
  readonly onDeadLetter: (letter: DeadLetter) => void;
}

/** What an actor has yet to deal with. */
export interface Load {
  readonly kind: string;
  readonly unread: number;
  readonly deadLetters: number;
  readonly waiting: number;
  readonly failing: number;
}

/** One run of a behaviour, from its start to its stop or crash. */
interface Incarnation {
  readonly stopping: AbortController;
  readonly queues: Pick<WorkQueue, 'drained' | 'isIdle' | 'waiting' | 'failing'>[];
  behaviour?: Behaviour<unknown>;
  /** An event did not fit in the mailbox, so the actor has to restart and read its caches. */
  hasLostEvents?: true;
}

/**
 * One actor's place in nact's tree, for as long as this replica holds its lock. A crash escalates to its ActorGroup.
 *
 * nact's own mailbox is unbounded and cannot merge messages, so it holds at most one request to read ours.
 */
export class ActorCell {
  readonly address: Address;
  readonly epoch: number;
  readonly ref: ActorRef;
  readonly outbox: Outbox;
  readonly mailbox = new Mailbox();
  readonly #log: Logger;
  readonly #author: Author | undefined;
  readonly #stopping = childOf();
  #cause: Span | undefined;
  #incarnation: Incarnation | undefined;
  #ended: Promise<void> = Promise.resolve();
  #wakeIsDue = false;
  #crashes = { count: 0, lastAt: -Infinity };

  constructor(
    parent: ActorRef,
    private readonly options: ActorCellOptions,
  ) {
    this.address = addressOf(options.kind.kind, options.key);
    this.epoch = options.epoch;
    this.outbox = new Outbox(this.address, options.epoch, options.observer);
    this.#author = options.observer && { actor: this.address, kind: options.kind.kind, observer: options.observer };
    this.#cause = options.cause;
    this.#log = options.log.child({ actor: this.address });
    // nact allows few characters in a name.
    const name = Buffer.from(this.address).toString('base64url');
    this.ref = nact.spawn(parent, () => this.#turn(), name, {
      onCrash: (_message, _error, { escalate, resume }) => (this.isStopping ? resume : escalate),
    });
    this.#wake();
  }

  get isStopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  get isIdle(): boolean {
    return !this.#wakeIsDue && (this.#incarnation?.queues.every((queue) => queue.isIdle) ?? true);
  }

  get load(): Load {
    const { unread, deadLetters } = this.mailbox;
    const total = (count: 'waiting' | 'failing'): number =>
      this.#incarnation?.queues.reduce((sum, queue) => sum + queue[count], 0) ?? 0;
    return { kind: this.options.kind.kind, unread, deadLetters, waiting: total('waiting'), failing: total('failing') };
  }

  retry(topic: string): void {
    this.mailbox.retry(topic);
    this.#wake();
  }

  accept(envelope: Envelope): void {
    const { clock, meter, kind } = this.options;
    const result = this.mailbox.put(envelope, clock.now());
    if (result === 'accepted') this.#wake();
    if (result !== 'full') return;
    meter.count('full-mailbox', kind.kind);
    this.#log.error({ from: envelope.from, topic: envelope.topic }, 'the mailbox is full; a message was dropped');
  }

  /** Stops taking mail and writing at once, and resolves when what was in flight has ended. */
  stop(): Promise<void> {
    this.#stopping.abort(new TryAgain('the actor has stopped'));
    return this.#endIncarnation();
  }

  /** Ends the incarnation that crashed, and waits out the backoff. The next turn starts a new one. */
  async prepareRestart(error: unknown): Promise<void> {
    const { clock, meter, kind } = this.options;
    const count = clock.now() - this.#crashes.lastAt > STEADY_MS ? 1 : this.#crashes.count + 1;
    this.#crashes = { count, lastAt: clock.now() };
    const restartInMs = Math.round(backoffMs(RESTART, count));
    meter.count('crash', kind.kind);
    this.#log.error({ err: error, restartInMs }, 'the actor crashed');
    await this.#endIncarnation();
    await pause(restartInMs, this.#stopping.signal, clock);
    this.mailbox.rewind();
    this.#wake();
  }

  #wake(): void {
    if (this.#wakeIsDue || this.isStopping) return;
    this.#wakeIsDue = true;
    untraced(() => nact.dispatch(this.ref, 'read mailbox'));
  }

  async #turn(): Promise<void> {
    this.#wakeIsDue = false;
    // nact still runs a turn that was due when its tree was stopped.
    if (this.isStopping) return;
    const incarnation = this.#incarnation ?? this.#start();
    for (let read = 0; read < MESSAGES_PER_TURN && !incarnation.stopping.signal.aborted; read++) {
      if (incarnation.hasLostEvents) throw new Error('the mailbox is full of events');
      const entry = this.mailbox.take();
      if (!entry) return;
      const result = entry.is === 'event' ? this.#readEvent(entry, incarnation) : this.#readMail(entry, incarnation);
      // A handler that is asynchronous against the rules still crashes its actor, and not the process.
      if (result instanceof Promise) await result;
    }
    this.#wake();
  }

  /** Events are the hot path, and a promise for each would cost more than reading it. */
  #readEvent({ event, cause }: EventEntry, { behaviour }: Incarnation): unknown {
    const detail = event.key === undefined ? event.is : `${event.is} ${event.key}`;
    const span = this.#author && Span.begin(cause, { is: 'message', name: 'event', detail }, this.#author);
    let failure: string | undefined;
    try {
      return within<unknown>(span ?? cause, () => behaviour?.receive?.(event));
    } catch (error) {
      failure = codeOf(error);
      throw error;
    } finally {
      span?.end({ failure }, 'waiting');
    }
  }

  async #readMail(entry: MailEntry, { behaviour }: Incarnation): Promise<void> {
    const { envelope } = entry;
    const { kind, meter, onDeadLetter } = this.options;
    const fields = { from: envelope.from, topic: envelope.topic };
    const parsed = kind.schema.safeParse(envelope.message);
    if (!parsed.success) {
      meter.count('unreadable-mail', kind.kind);
      this.#log.warn(fields, 'ignored a message that this version does not know');
      return;
    }
    const cause = Span.carriedIn(envelope.trace);
    const span = this.#author && Span.begin(cause, { is: 'message', name: `from ${envelope.from}` }, this.#author);
    // Mail without a trace only repeats what was said long ago. It is recorded if something comes of it.
    if (cause) span?.keep();
    let ending: Ending | undefined;
    try {
      ending = span?.isKept ? kind.outline?.(parsed.data) : undefined;
      await Promise.resolve(within(span, () => behaviour?.receive?.(parsed.data)));
      entry.crashes = 0;
    } catch (error) {
      ending = { ...ending, failure: codeOf(error) };
      if (++entry.crashes === CRASHES_BEFORE_DEAD_LETTER) {
        meter.count('set-aside', kind.kind);
        within(span, () => this.#log.error(fields, 'set aside a message that keeps crashing the actor'));
        onDeadLetter({ envelope, cause: messageOf(error).slice(0, LONGEST_CAUSE), at: new Date().toISOString() });
        // The cause of the crashes is out of the way, so the actor need not wait long.
        this.#crashes.count = 0;
      }
      throw error;
    } finally {
      span?.author?.observer.time(kind.kind, 'receive', span.end(ending));
    }
  }

  #start(): Incarnation {
    const incarnation: Incarnation = { stopping: childOf(this.#stopping.signal), queues: [] };
    this.#incarnation = incarnation;
    const cause = this.#cause;
    this.#cause = undefined;
    incarnation.behaviour = within(cause, () => this.options.kind.start(this.#contextOf(incarnation)));
    return incarnation;
  }

  #endIncarnation(): Promise<void> {
    const incarnation = this.#incarnation;
    if (!incarnation) return this.#ended;
    this.#incarnation = undefined;
    this.outbox.clear();
    incarnation.stopping.abort(new TryAgain('the actor has stopped'));
    const drained = Promise.all(incarnation.queues.map((queue) => queue.drained()));
    this.#ended = settleWithin(DRAIN_MS, drained, this.options.clock)
      .then(() => incarnation.behaviour?.stop?.())
      .catch((error: unknown) => this.#log.error({ err: error }, 'the actor failed while stopping'));
    return this.#ended;
  }

  #contextOf(incarnation: Incarnation): ActorContext<ActorEvent> {
    const { signal } = incarnation.stopping;
    const { key, kind, clock, meter, isEntitled, send } = this.options;
    const log = this.#log;
    return {
      key,
      log,
      clock,
      signal,
      assertEntitled: () => {
        signal.throwIfAborted();
        if (!isEntitled()) throw new TryAgain('this replica cannot be sure that it still holds the lock');
      },
      tell: (protocol, recipient, fact) => {
        const envelope = signal.aborted ? undefined : this.outbox.state(addressOf(protocol.kind, recipient), fact);
        if (envelope) send(envelope);
      },
      retract: (protocol, recipient, topic) => {
        if (!signal.aborted) this.outbox.retract(addressOf(protocol.kind, recipient), topic);
      },
      notify: (event) => {
        if (signal.aborted) return;
        if (this.mailbox.putEvent(event, currentSpan()) === 'full') incarnation.hasLostEvents = true;
        this.#wake();
      },
      queue: (work) => {
        const onFailure = (): void => meter.count('failed-work', kind.kind);
        const queue = new WorkQueue(work, { clock, log, signal, mayRun: isEntitled, onFailure, author: this.#author });
        incarnation.queues.push(queue);
        return queue;
      },
    };
  }
}
