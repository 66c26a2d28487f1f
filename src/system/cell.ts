import * as nact from 'nact';
import type { Logger } from 'pino';
import type { ActorContext, ActorEvent, ActorKind, Behaviour } from './actor.js';
import { type Address, addressOf } from './address.js';
import { type Backoff, backoffMs } from './backoff.js';
import { type Clock, pause, settleWithin } from './clock.js';
import type { Envelope } from './envelope.js';
import { messageOf, TryAgain } from './errors.js';
import { CRASHES_BEFORE_SET_ASIDE, type EventEntry, Mailbox, type MailboxEntry } from './mailbox.js';
import { Outbox } from './outbox.js';
import type { Meter, SetAside } from './ports.js';
import { childOf } from './signals.js';
import { type Author, codeOf, currentSpan, type Ending, type Observer, Span, untraced, within } from './tracing.js';
import { WorkQueue } from './work-queue.js';

const RESTART: Backoff = { firstMs: 200, longestMs: 30_000 };
/** An actor that has run this long without a crash starts its backoff from the beginning. */
const STEADY_MS = 60_000;
/** How long a stopping actor waits for writes in flight. */
const DRAIN_MS = 500;
const LETTERS_PER_TURN = 200;
const LONGEST_CAUSE = 1000;

/** nact's own type for a reference has no members, and so checks nothing. */
type ActorRef = object;

export interface CellOptions {
  readonly kind: ActorKind;
  readonly key: string;
  readonly epoch: number;
  readonly parent: ActorRef;
  readonly clock: Clock;
  readonly log: Logger;
  readonly meter: Meter;
  readonly observer: Observer | undefined;
  /** Why it starts. What it does first belongs to that trace. */
  readonly cause: Span;
  readonly isEntitled: () => boolean;
  readonly send: (envelope: Envelope) => void;
  readonly setAside: (entry: SetAside) => void;
}

/** What an actor has yet to deal with. */
export interface Load {
  readonly kind: string;
  readonly unread: number;
  readonly setAside: number;
  readonly waiting: number;
  readonly failing: number;
}

/** One run of a behaviour, from its start to its stop or crash. */
interface Life {
  readonly ending: AbortController;
  readonly queues: Pick<WorkQueue, 'drained' | 'isIdle' | 'waiting' | 'failing'>[];
  behaviour?: Behaviour<unknown>;
  /** An event did not fit in the mailbox, so the actor has to restart and read its caches. */
  hasLostEvents?: true;
}

/**
 * Houses one actor for as long as this replica holds its lock.
 *
 * nact runs the turns one at a time and applies the crash policy. Its own mailbox is unbounded and cannot merge
 * messages, so it only ever holds one wake-up, and the mail waits in ours.
 */
export class Cell {
  readonly address: Address;
  readonly epoch: number;
  readonly outbox: Outbox;
  readonly mailbox = new Mailbox();
  readonly #log: Logger;
  readonly #author: Author | undefined;
  readonly #ref: ActorRef;
  readonly #stopping = childOf();
  #cause: Span | undefined;
  #life: Life | undefined;
  #ended: Promise<void> = Promise.resolve();
  #wakeIsDue = false;
  #crashes = { count: 0, lastAt: -Infinity };

  constructor(private readonly options: CellOptions) {
    this.address = addressOf(options.kind.kind, options.key);
    this.epoch = options.epoch;
    this.outbox = new Outbox(this.address, options.epoch, options.observer);
    this.#author = options.observer && { actor: this.address, kind: options.kind.kind, observer: options.observer };
    this.#cause = options.cause;
    this.#log = options.log.child({ actor: this.address });
    // nact allows few characters in a name.
    const name = Buffer.from(this.address).toString('base64url');
    this.#ref = nact.spawn(options.parent, () => this.#turn(), name, {
      onCrash: async (_wake, error, { reset }) => {
        await this.#recover(error);
        return reset;
      },
    });
    this.#wake();
  }

  get isStopping(): boolean {
    return this.#stopping.signal.aborted;
  }

  get isIdle(): boolean {
    return !this.#wakeIsDue && (this.#life?.queues.every((queue) => queue.isIdle) ?? true);
  }

  get load(): Load {
    const { unread, setAside } = this.mailbox;
    const total = (count: 'waiting' | 'failing'): number =>
      this.#life?.queues.reduce((sum, queue) => sum + queue[count], 0) ?? 0;
    return { kind: this.options.kind.kind, unread, setAside, waiting: total('waiting'), failing: total('failing') };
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
    if (!this.isStopping) nact.stop(this.#ref);
    this.#stopping.abort(new TryAgain('the actor has stopped'));
    return this.#endLife();
  }

  #wake(): void {
    if (this.#wakeIsDue || this.isStopping) return;
    this.#wakeIsDue = true;
    untraced(() => nact.dispatch(this.#ref, 'wake'));
  }

  async #turn(): Promise<void> {
    this.#wakeIsDue = false;
    const life = this.#life ?? this.#beginLife();
    for (let read = 0; read < LETTERS_PER_TURN && !this.isStopping; read++) {
      if (life.hasLostEvents) throw new Error('the mailbox is full of events');
      const entry = this.mailbox.take();
      if (!entry) return;
      await (entry.is === 'event' ? this.#readEvent(entry, life) : this.#read(entry, life));
    }
    this.#wake();
  }

  async #readEvent({ event, cause }: EventEntry, { behaviour }: Life): Promise<void> {
    const span = this.#author && Span.begin(cause, { is: 'message', name: event.is, detail: event.key }, this.#author);
    let failure: string | undefined;
    try {
      await Promise.resolve(within(span ?? cause, () => behaviour?.receive?.(event)));
    } catch (error) {
      failure = codeOf(error);
      throw error;
    } finally {
      span?.end({ failure }, 'waiting');
    }
  }

  async #read(letter: MailboxEntry, { behaviour }: Life): Promise<void> {
    const { envelope } = letter;
    const { kind, meter, setAside } = this.options;
    const fields = { from: envelope.from, topic: envelope.topic };
    const parsed = kind.schema.safeParse(envelope.message);
    if (!parsed.success) {
      meter.count('unreadable-mail', kind.kind);
      this.#log.warn(fields, 'ignored a message that this release does not know');
      return;
    }
    const span = this.#spanFor(envelope);
    let ending: Ending | undefined;
    try {
      ending = span?.isKept ? kind.outline?.(parsed.data) : undefined;
      // A handler that is asynchronous against the rules still crashes its actor, and not the process.
      await Promise.resolve(within(span, () => behaviour?.receive?.(parsed.data)));
      letter.crashes = 0;
    } catch (error) {
      ending = { ...ending, failure: codeOf(error) };
      if (++letter.crashes === CRASHES_BEFORE_SET_ASIDE) {
        meter.count('set-aside', kind.kind);
        within(span, () => this.#log.error(fields, 'set aside a message that keeps crashing the actor'));
        setAside({ envelope, cause: messageOf(error).slice(0, LONGEST_CAUSE), at: new Date().toISOString() });
        // The cause of the crashes is out of the way, so the actor need not wait long.
        this.#crashes.count = 0;
      }
      throw error;
    } finally {
      span?.author?.observer.time(kind.kind, 'receive', span.end(ending));
    }
  }

  /** Mail without a trace only repeats what was said long ago. It is recorded if something comes of it. */
  #spanFor({ from, trace }: Envelope): Span | undefined {
    if (!this.#author) return undefined;
    const cause = Span.carriedIn(trace);
    const span = Span.begin(cause, { is: 'message', name: `from ${from}` }, this.#author);
    if (cause) span.keep();
    return span;
  }

  async #recover(error: unknown): Promise<void> {
    const { clock, meter, kind } = this.options;
    const count = clock.now() - this.#crashes.lastAt > STEADY_MS ? 1 : this.#crashes.count + 1;
    this.#crashes = { count, lastAt: clock.now() };
    const restartInMs = Math.round(backoffMs(RESTART, count));
    meter.count('crash', kind.kind);
    this.#log.error({ err: error, restartInMs }, 'the actor crashed');
    await this.#endLife();
    await pause(restartInMs, this.#stopping.signal, clock);
    this.mailbox.rewind();
    this.#wake();
  }

  #beginLife(): Life {
    const life: Life = { ending: childOf(this.#stopping.signal), queues: [] };
    this.#life = life;
    const cause = this.#cause;
    this.#cause = undefined;
    life.behaviour = within(cause, () => this.options.kind.start(this.#contextOf(life)));
    return life;
  }

  #endLife(): Promise<void> {
    const life = this.#life;
    if (!life) return this.#ended;
    this.#life = undefined;
    this.outbox.clear();
    life.ending.abort(new TryAgain('the actor has stopped'));
    const drained = Promise.all(life.queues.map((queue) => queue.drained()));
    this.#ended = settleWithin(DRAIN_MS, drained, this.options.clock)
      .then(() => life.behaviour?.stop?.())
      .catch((error: unknown) => this.#log.error({ err: error }, 'the actor failed while stopping'));
    return this.#ended;
  }

  #contextOf(life: Life): ActorContext<ActorEvent> {
    const { signal } = life.ending;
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
        if (this.mailbox.putEvent(event, currentSpan()) === 'full') life.hasLostEvents = true;
        this.#wake();
      },
      queue: (work) => {
        const onFailure = (): void => meter.count('failed-work', kind.kind);
        const queue = new WorkQueue(work, { clock, log, signal, mayRun: isEntitled, onFailure, author: this.#author });
        life.queues.push(queue);
        return queue;
      },
    };
  }
}
