import * as nact from 'nact';
import { ActorCell, type ActorRef, type Load } from './actor-cell.js';
import { ActorGroup } from './actor-group.js';
import type { ActorKind } from './actor.js';
import { type Address, addressOf, kindOf } from './address.js';
import { backoffMs, jittered } from './backoff.js';
import type { Cancel } from './clock.js';
import type { DeadLetter, Instruction } from './envelope.js';
import { messageOf } from './errors.js';
import { RESYNC_MS } from './mailbox.js';
import type { SessionState } from './membership.js';
import type { Roster } from './ports.js';
import { Router, type SessionOptions } from './router.js';
import { type ActorSpec, Sharder, UNCLAIMED_MS } from './sharding.js';
import { Span, untraced } from './tracing.js';
import { RETRY } from './work-queue.js';

/** Locks are taken in slices, so that a large fail-over never starves the heartbeat. */
const LOCKS_PER_PASS = 250;
const RECHECK_MS = 250;
/** A pass looks at every actor, and each lock that it takes makes every replica read the roster, so passes are spaced. */
const GAP_MS_PER_LOCK = 0.1;
/** Actors that start within this long of each other, for no change on the hub, share one trace. */
const SHARED_TRACE_MS = 30_000;
const CAUSES_KEPT = 1000;

/** An actor to start once its lock is held, with the change that called for it. */
type Claims = ReadonlyMap<Address, ActorSpec & { readonly cause: Span }>;

type SupervisorMessage =
  | { readonly is: 'roster changed'; readonly roster: SessionState }
  | { readonly is: 'keys changed'; readonly cause: Span | undefined }
  | { readonly is: 'instruction'; readonly instruction: Instruction }
  | { readonly is: 'locks acquired'; readonly claims: Claims; readonly epochs: ReadonlyMap<Address, number> }
  | { readonly is: 'locks released'; readonly addresses: readonly Address[] }
  | { readonly is: 'rebalance failed'; readonly error: unknown }
  | { readonly is: 'actor stopped'; readonly cell: ActorCell }
  | { readonly is: 'rebalance' | 'resync' }
  | { readonly is: 'stop'; readonly done: () => void };

interface SupervisorOptions extends SessionOptions {
  readonly kinds: ReadonlyMap<string, ActorKind>;
  readonly isEntitled: () => boolean;
  readonly onLocksChanged: () => void;
  readonly onDrain: (drained: boolean) => void;
}

/**
 * The nact actor at the top of one session's tree: Supervisor → ActorGroup → ActorCell. It takes the locks of the actors
 * that belong here, spawns them, and hands them over. Its state changes only in its handler, which never waits: a call
 * to the registry answers with a message.
 */
export class Supervisor {
  readonly #system = nact.start();
  readonly #ref: ActorRef;
  readonly #router: Router;
  readonly #sharder: Sharder;
  /** nact reads one message in each turn of the event loop, so all that arrive meanwhile travel as one batch. */
  #unread: SupervisorMessage[] | undefined;
  #stopped: Promise<void> | undefined;

  readonly #groups = new Map<string, ActorGroup>();
  readonly #cells = new Map<Address, ActorCell>();
  /** Locks whose actors have stopped, with their epochs. */
  readonly #unusedLocks = new Map<Address, number>();
  /** The changes that may have called for new actors, by the object that each is about. */
  readonly #causes = new Map<string, Span>();
  readonly #timers = new Map<'rebalance' | 'resync', Cancel>();
  readonly #rebalancing = { isDue: false, notBefore: -Infinity, failures: 0 };
  /** The call to the registry that is in flight. Mail from other replicas waits until its answer has been handled. */
  #lockRequest: { readonly answered: Promise<void>; readonly resolve: () => void } | undefined;
  #sharedCause: Span | undefined;
  #roster: SessionState | undefined;

  constructor(private readonly options: SupervisorOptions) {
    this.#sharder = new Sharder(options.session);
    this.#ref = nact.spawn(this.#system, (_: unknown, batch: SupervisorMessage[]) => this.#read(batch), 'supervisor', {
      onCrash: (_message, error, { resume }) => {
        this.tell({ is: 'rebalance failed', error });
        return resume;
      },
    });
    this.#router = new Router({
      ...options,
      cells: this.#cells,
      spawned: () => this.#lockRequest?.answered,
      onInstruction: (instruction) => this.tell({ is: 'instruction', instruction }),
    });
    this.#tellAfter('resync', jittered(RESYNC_MS));
  }

  addresses(): Address[] {
    return [...this.#cells.keys()];
  }

  get unsent(): number {
    return this.#router.unsent;
  }

  loads(): Load[] {
    return [...this.#cells.values()].map((cell) => cell.load);
  }

  /** The actors that should exist and whose locks nobody holds. */
  unowned(): Address[] {
    return [...this.options.kinds.values()]
      .flatMap((kind) => [...new Set(kind.keys())].map((key) => addressOf(kind.kind, key)))
      .filter((address) => !this.#cells.has(address) && !this.#roster?.locks.has(address));
  }

  /** Whether every actor that belongs here has started, and has nothing left to do. */
  get isIdle(): boolean {
    const roster = this.#roster;
    const offered = roster?.peers.find(({ session }) => session === this.options.session)?.kinds;
    if (!roster || offered?.length !== this.options.kinds.size) return false;
    return [...this.#assigned(roster).keys()].every((address) => this.#cells.get(address)?.isIdle);
  }

  tell(message: SupervisorMessage): void {
    if (!this.#unread) untraced(() => nact.dispatch(this.#ref, (this.#unread = [])));
    this.#unread?.push(message);
  }

  /** Stops every actor's writes at once, and resolves when none is in flight. Ending the session is left to the caller. */
  stop(): Promise<void> {
    if (this.#stopped) return this.#stopped;
    this.#router.close().catch((error: unknown) => {
      this.options.log.debug({ cause: messageOf(error) }, 'the mail queue did not close cleanly');
    });
    const drained = Promise.all([...this.#cells.values()].map((cell) => cell.stop()));
    return (this.#stopped = drained.then(() => new Promise((done) => this.tell({ is: 'stop', done }))));
  }

  #read(batch: readonly SupervisorMessage[]): void {
    this.#unread = undefined;
    for (const message of batch) {
      try {
        if (!this.#stopped || message.is === 'stop') this.#receive(message);
      } catch (error) {
        // The rest of the batch must still be read: a lost `actor stopped` would keep its lock for the whole session.
        this.options.log.error({ err: error, message: message.is }, 'the supervisor could not handle a message');
      }
    }
    if (this.#rebalancing.isDue && !this.#lockRequest && !this.#stopped) this.#rebalance();
  }

  #receive(message: SupervisorMessage): void {
    switch (message.is) {
      case 'roster changed':
        this.#roster = message.roster;
        this.#router.follow(message.roster);
        this.#rebalancing.isDue = true;
        break;
      case 'keys changed':
        if (message.cause?.began && this.#causes.size < CAUSES_KEPT) {
          this.#causes.set(message.cause.subject, message.cause);
        }
        this.#rebalancing.isDue = true;
        break;
      case 'rebalance':
        this.#rebalancing.isDue = true;
        break;
      case 'instruction':
        this.#carryOut(message.instruction);
        break;
      case 'locks released':
        for (const address of message.addresses) this.#unusedLocks.delete(address);
        break;
      case 'locks acquired':
        this.#endLockRequest();
        this.#rebalancing.failures = 0;
        this.#spawnAll(message.claims, message.epochs);
        this.options.onLocksChanged();
        this.#tellAfter('rebalance', RECHECK_MS);
        break;
      case 'rebalance failed':
        this.#endLockRequest();
        this.#retryRebalance(message.error);
        break;
      case 'actor stopped':
        this.#remove(message.cell);
        this.#rebalancing.isDue = true;
        break;
      case 'resync':
        for (const cell of this.#cells.values()) cell.mailbox.expire(this.options.clock.now());
        this.#router.repeat(() => true);
        this.#tellAfter('resync', jittered(RESYNC_MS));
        break;
      case 'stop':
        for (const cancel of this.#timers.values()) cancel();
        this.#cells.clear();
        this.#endLockRequest();
        nact.stop(this.#system);
        message.done();
    }
  }

  #tellAfter(is: 'rebalance' | 'resync', ms: number): void {
    this.#timers.get(is)?.();
    const cancel = this.options.clock.after(ms, () => this.tell({ is }));
    this.#timers.set(is, cancel);
  }

  #carryOut(instruction: Instruction): void {
    if (instruction.instruction === 'drain.v1') {
      this.options.onDrain(instruction.drained);
      return;
    }
    const cell = this.#cells.get(instruction.address);
    if (!cell || cell.isStopping) return;
    if (instruction.instruction === 'retry.v1') cell.retry(instruction.topic);
    else if (cell.epoch === instruction.epoch) {
      this.options.log.info({ actor: cell.address }, 'restarting the actor, as an operator asked');
      // The new lock has a new epoch, which makes every sender repeat its facts.
      this.#handOver(cell);
    }
  }

  /** Stops the actors that belong elsewhere, and asks the registry for the locks of those that belong here. */
  #rebalance(): void {
    const { session, clock, holdsSession } = this.options;
    const waitMs = holdsSession() ? this.#rebalancing.notBefore - clock.now() : RECHECK_MS;
    if (waitMs > 0) {
      this.#tellAfter('rebalance', waitMs);
      return;
    }
    this.#rebalancing.isDue = false;
    if (!this.#roster?.isOpen) return;
    const { locks } = this.#roster;
    this.#rebalancing.notBefore = clock.now() + Math.min(RECHECK_MS, Math.floor(locks.size * GAP_MS_PER_LOCK));
    const assigned = this.#assigned(this.#roster);
    for (const cell of this.#cells.values()) if (!assigned.has(cell.address) && !cell.isStopping) this.#handOver(cell);

    const claims = new Map<Address, ActorSpec & { cause: Span }>();
    for (const [address, spec] of assigned) {
      const isFree = (locks.get(address)?.session ?? session) === session && !this.#cells.has(address);
      if (isFree && claims.size < LOCKS_PER_PASS) claims.set(address, { ...spec, cause: this.#causeOf(spec) });
    }
    this.#causes.clear();
    // A lock without a cell is left over from a call that failed after it had taken effect.
    for (const [address, lock] of locks) {
      const isLeftOver = lock.session === session && !this.#cells.has(address) && !assigned.has(address);
      if (isLeftOver) this.#unusedLocks.set(address, lock.epoch);
    }
    if (claims.size + this.#unusedLocks.size > 0) {
      let resolve = (): void => undefined;
      this.#lockRequest = { answered: new Promise((done) => (resolve = done)), resolve };
      void this.#request(new Map(this.#unusedLocks), claims);
    } else if (this.#sharder.isProvisional) this.#tellAfter('rebalance', UNCLAIMED_MS / 4);
  }

  #endLockRequest(): void {
    this.#lockRequest?.resolve();
    this.#lockRequest = undefined;
  }

  async #request(unused: ReadonlyMap<Address, number>, claims: Claims): Promise<void> {
    const { session, backplane } = this.options;
    try {
      if (unused.size > 0) {
        await backplane.registry.release(session, unused);
        this.tell({ is: 'locks released', addresses: [...unused.keys()] });
      }
      const addresses = [...claims.keys()];
      const epochs =
        claims.size > 0 ? await backplane.registry.acquire(session, addresses) : new Map<Address, number>();
      this.tell({ is: 'locks acquired', claims, epochs });
    } catch (error) {
      this.tell({ is: 'rebalance failed', error });
    }
  }

  #retryRebalance(error: unknown): void {
    const failures = ++this.#rebalancing.failures;
    this.options.meter.count('failed-work', 'supervisor');
    this.options.log.warn({ failures, cause: messageOf(error) }, 'rebalancing the actors failed and will be retried');
    this.#tellAfter('rebalance', backoffMs(RETRY, failures));
  }

  #assigned({ peers, locks }: Roster): Map<Address, ActorSpec> {
    return this.#sharder.assigned({
      kinds: this.options.kinds.values(),
      peers,
      // The roster may not show the newest locks of this session yet.
      holderOf: (address) => (this.#cells.has(address) ? this.options.session : locks.get(address)?.session),
      now: this.options.clock.now(),
    });
  }

  /** A key need not be the name of the object that calls for it, as a cluster's is not its Secret's. */
  #causeOf({ key }: ActorSpec): Span {
    const [only] = this.#causes.size === 1 ? this.#causes.values() : [];
    const cause = this.#causes.get(key) ?? only;
    if (cause) return cause;
    if (this.#sharedCause && Date.now() - this.#sharedCause.at <= SHARED_TRACE_MS) return this.#sharedCause;
    return (this.#sharedCause = Span.event('actors', 'started'));
  }

  #spawnAll(claims: Claims, epochs: ReadonlyMap<Address, number>): void {
    const { log, observer, backplane } = this.options;
    const send = this.#router.send.bind(this.#router);
    const onDeadLetter = (letter: DeadLetter): void => {
      backplane.transport.addDeadLetter(letter).catch((error: unknown) => {
        log.warn({ cause: messageOf(error) }, 'could not store a dead letter');
      });
    };
    for (const [address, claim] of claims) {
      const epoch = epochs.get(address);
      if (epoch === undefined) continue;
      const { kind } = claim.kind;
      const group =
        this.#groups.get(kind) ?? new ActorGroup(this.#ref, `kind-${this.#groups.size}`, this.options.clock);
      this.#groups.set(kind, group);
      const options = { ...this.options, ...claim, epoch, clock: group.clock, send, onDeadLetter };
      const cell = group.spawn((parent) => new ActorCell(parent, options));
      this.#cells.set(address, cell);
      log.debug({ actor: address, epoch }, 'actor started');
      observer?.started(kind);
    }
    if (epochs.size > 0) this.#router.repeat((to) => epochs.has(to));
  }

  #handOver(cell: ActorCell): void {
    void cell.stop().then(() => this.tell({ is: 'actor stopped', cell }));
  }

  #remove(cell: ActorCell): void {
    this.options.log.debug({ actor: cell.address }, 'actor stopped');
    this.#groups.get(kindOf(cell.address))?.remove(cell);
    this.#cells.delete(cell.address);
    this.#unusedLocks.set(cell.address, cell.epoch);
  }
}
