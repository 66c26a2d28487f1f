import * as nact from 'nact';
import type { Logger } from 'pino';
import type { ActorKind } from './actor.js';
import { type Address, addressOf } from './address.js';
import { jittered } from './backoff.js';
import { Cell, type Load } from './cell.js';
import type { Clock } from './clock.js';
import { messageOf } from './errors.js';
import type { Instruction } from './instruction.js';
import { RESYNC_MS } from './mailbox.js';
import type { Backplane, Meter, Roster, SessionId } from './ports.js';
import { Router } from './router.js';
import { type ActorSpec, Sharder, UNCLAIMED_MS } from './sharding.js';
import { childOf } from './signals.js';
import { currentSpan, type Observer, Span } from './tracing.js';
import { type Outcome, revisit, settled, WorkQueue } from './work-queue.js';
import { yielding } from './yielding.js';

/** Activations are taken in slices, so that a large fail-over never starves the heartbeat. */
const LOCKS_PER_PASS = 250;
const RETRY_MS = 250;
/** A pass looks at every actor, and each lock that it takes makes every replica read the roster. So it rests. */
const REST_MS_PER_LOCK = 0.1;
/** Actors that start within this long of each other, for no change on the hub, share one trace. */
const WAVE_MS = 30_000;
const CAUSES_KEPT = 1000;

export interface SupervisorOptions {
  readonly session: SessionId;
  readonly backplane: Backplane;
  readonly clock: Clock;
  readonly log: Logger;
  readonly meter: Meter;
  readonly observer?: Observer | undefined;
  readonly kinds: ReadonlyMap<string, ActorKind>;
  readonly holdsSession: () => boolean;
  readonly isEntitled: () => boolean;
  readonly onLocksChanged: () => void;
  readonly onDrain: (drained: boolean) => void;
}

/** Runs the actors that belong to one session: takes their locks, spawns them, and hands them over. */
export class Supervisor {
  readonly #cells = new Map<Address, Cell>();
  /** Locks whose actors have stopped, with their epochs. */
  readonly #vacated = new Map<Address, number>();
  /** One for each kind, so that an add-on's work does not wait behind that of a thousand clusters. */
  readonly #clocks = new Map<string, Clock>();
  readonly #root = nact.start();
  readonly #stopping = childOf();
  readonly #post: Router;
  readonly #tasks: WorkQueue<'rebalance' | 'resync'>;
  readonly #sharder: Sharder;
  /** The changes that may have called for new actors, by the object that each is about. */
  #causes = new Map<string, Span>();
  #wave: Span | undefined;
  #view: { roster: Roster; open: boolean } | undefined;
  #restsUntil = -Infinity;
  #spawning: Promise<unknown> = Promise.resolve();

  constructor(private readonly options: SupervisorOptions) {
    const { backplane, clock, log, meter, holdsSession } = options;
    this.#sharder = new Sharder(options.session);
    this.#post = new Router({
      ...options,
      transport: backplane.transport,
      cells: this.#cells,
      spawned: () => this.#spawning,
      obey: (instruction) => this.#obey(instruction),
    });
    this.#tasks = new WorkQueue(
      { name: 'supervise', polls: true, run: (task) => (task === 'rebalance' ? this.#rebalance() : this.#resync()) },
      {
        clock,
        log,
        signal: this.#stopping.signal,
        mayRun: holdsSession,
        onFailure: () => meter.count('failed-work', 'supervisor'),
      },
    );
    this.#tasks.add('resync');
  }

  private get session(): SessionId {
    return this.options.session;
  }

  addresses(): Address[] {
    return [...this.#cells.keys()];
  }

  get unsent(): number {
    return this.#post.unsent;
  }

  loads(): Load[] {
    return [...this.#cells.values()].map((cell) => cell.load);
  }

  /** The actors that should exist and whose locks nobody holds. */
  unowned(): Address[] {
    return [...this.options.kinds.values()]
      .flatMap((kind) => [...new Set(kind.keys())].map((key) => addressOf(kind.kind, key)))
      .filter((address) => !this.#cells.has(address) && !this.#view?.roster.locks.has(address));
  }

  /** Whether every actor that belongs here has arrived, and has nothing left to do. */
  get isAtRest(): boolean {
    const roster = this.#view?.roster;
    const offered = roster?.peers.find(({ session }) => session === this.session)?.kinds;
    if (!roster || offered?.length !== this.options.kinds.size) return false;
    return [...this.#rolesHere(roster).keys()].every((address) => this.#cells.get(address)?.isIdle);
  }

  follow(roster: Roster, open: boolean): void {
    this.#view = { roster, open };
    this.#post.follow(roster);
    this.reconsider();
  }

  reconsider(): void {
    this.#tasks.add('rebalance');
  }

  onKeysChanged(): void {
    const cause = currentSpan();
    if (cause?.began && this.#causes.size < CAUSES_KEPT) this.#causes.set(cause.subject, cause);
    this.reconsider();
  }

  /** Resolves once no actor of this session is writing. Ending the session is left to the caller. */
  async stop(): Promise<void> {
    this.#stopping.abort();
    this.#post.close().catch((error: unknown) => {
      this.options.log.debug({ cause: messageOf(error) }, 'the mail queue did not close cleanly');
    });
    await Promise.all([...this.#cells.values()].map((cell) => cell.stop()));
    this.#cells.clear();
    nact.stop(this.#root);
  }

  #obey(order: Instruction): void {
    if (order.instruction === 'drain.v1') {
      this.options.onDrain(order.drained);
      return;
    }
    const cell = this.#cells.get(order.address);
    if (!cell || cell.isStopping) return;
    if (order.instruction === 'retry.v1') cell.retry(order.topic);
    else if (cell.epoch === order.epoch) {
      this.options.log.info({ actor: cell.address }, 'restarting the actor, as an operator asked');
      // The new lock has a new epoch, which makes every sender repeat its facts.
      this.#handOver(cell);
    }
  }

  async #rebalance(): Promise<Outcome> {
    const now = this.options.clock.now();
    if (now < this.#restsUntil) return revisit(this.#restsUntil - now);
    const causes = this.#causes;
    this.#causes = new Map();
    if (!this.#view?.open) return settled;
    const { roster } = this.#view;
    this.#restsUntil = now + Math.min(RETRY_MS, Math.floor(roster.locks.size * REST_MS_PER_LOCK));
    const mine = this.#rolesHere(roster);
    for (const cell of this.#cells.values()) if (!mine.has(cell.address) && !cell.isStopping) this.#handOver(cell);

    const claims = new Map<Address, ActorSpec>();
    for (const [address, role] of mine) {
      const isFree = (roster.locks.get(address)?.session ?? this.session) === this.session;
      if (isFree && !this.#cells.has(address) && claims.size < LOCKS_PER_PASS) claims.set(address, role);
    }
    // A lock without a cell is left over from a call that failed after it had taken effect.
    for (const [address, { session, epoch }] of roster.locks) {
      const isLeftOver = session === this.session && !this.#cells.has(address) && !mine.has(address);
      if (isLeftOver) this.#vacated.set(address, epoch);
    }
    if (claims.size + this.#vacated.size === 0) {
      return this.#sharder.isProvisional ? revisit(UNCLAIMED_MS / 4) : settled;
    }

    await this.#release();
    const spawning = this.#claim(claims, causes);
    this.#spawning = spawning.catch(() => undefined);
    await spawning;
    this.options.onLocksChanged();
    return revisit(RETRY_MS);
  }

  #rolesHere({ peers, locks }: Roster): Map<Address, ActorSpec> {
    return this.#sharder.owned({
      kinds: this.options.kinds.values(),
      peers,
      // The roster may not show the newest locks of this session yet.
      holderOf: (address) => (this.#cells.has(address) ? this.session : locks.get(address)?.session),
      now: this.options.clock.now(),
    });
  }

  #handOver(cell: Cell): void {
    void cell.stop().then(() => {
      this.options.log.debug({ actor: cell.address }, 'actor stopped');
      this.#cells.delete(cell.address);
      this.#vacated.set(cell.address, cell.epoch);
      this.reconsider();
    });
  }

  async #release(): Promise<void> {
    if (this.#vacated.size === 0) return;
    const epochs = new Map(this.#vacated);
    await this.options.backplane.registry.release(this.session, epochs);
    for (const address of epochs.keys()) this.#vacated.delete(address);
  }

  async #claim(claims: ReadonlyMap<Address, ActorSpec>, causes: ReadonlyMap<string, Span>): Promise<void> {
    if (claims.size === 0) return;
    const epochs = await this.options.backplane.registry.acquire(this.session, [...claims.keys()]);
    if (this.#stopping.signal.aborted) return;
    for (const [address, role] of claims) {
      const epoch = epochs.get(address);
      if (epoch !== undefined) this.#cells.set(address, this.#spawn(role, epoch, this.#causeOf(role, causes)));
    }
    this.#post.repeat((to) => epochs.has(to));
  }

  /** A key need not be the name of the object that calls for it, as a cluster's is not its Secret's. */
  #causeOf({ key }: ActorSpec, causes: ReadonlyMap<string, Span>): Span {
    const [only] = causes.size === 1 ? causes.values() : [];
    const cause = causes.get(key) ?? only;
    if (cause) return cause;
    if (!this.#wave || Date.now() - this.#wave.at > WAVE_MS) this.#wave = Span.event('actors', 'started');
    return this.#wave;
  }

  #spawn({ kind, key }: ActorSpec, epoch: number, cause: Span): Cell {
    const { log, meter, observer, isEntitled, backplane } = this.options;
    const clock = this.#clocks.get(kind.kind) ?? yielding(this.options.clock);
    this.#clocks.set(kind.kind, clock);
    log.debug({ actor: addressOf(kind.kind, key), epoch }, 'actor started');
    observer?.started(kind.kind);
    return new Cell({
      ...{ kind, key, epoch, clock, log, meter, observer, cause, isEntitled },
      parent: this.#root,
      send: (envelope) => this.#post.send(envelope),
      setAside: (entry) => {
        backplane.transport.setAside(entry).catch((error: unknown) => {
          log.warn({ cause: messageOf(error) }, 'could not store a message that was set aside');
        });
      },
    });
  }

  #resync(): Promise<Outcome> {
    for (const cell of this.#cells.values()) cell.mailbox.expire(this.options.clock.now());
    this.#post.repeat(() => true);
    return Promise.resolve(revisit(jittered(RESYNC_MS)));
  }
}
