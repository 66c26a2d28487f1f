import { z } from 'zod';
import type { Address } from './address.js';
import type { DeadLetter, Envelope, Instruction } from './envelope.js';
import type { Step } from './steps.js';

/** One run of one replica. A restarted process, or one that lost its session, is a new session. */
export type SessionId = string;

/** What a replica states about itself in the roster. */
export const peerSchema = z.object({
  replica: z.string(),
  /** The kinds of actor that it is ready to run. */
  kinds: z.array(z.string()),
  /** False while something other than its session keeps it from writing. */
  able: z.boolean(),
  /** Whether an operator has told it to give up its actors. Absent if its entry cannot be read. */
  drained: z.boolean().optional(),
  startedAt: z.string().optional(),
  /** Where other replicas can connect to it. The runtime only carries this, and vouches for nothing. */
  address: z.string().optional(),
  /** The `PROTOCOL` of its version. */
  protocol: z.number().optional(),
});

export type Peer = Readonly<z.infer<typeof peerSchema> & { session: SessionId }>;

/** Rises when replicas have to treat those of earlier versions differently. */
export const PROTOCOL = 2;

/** A peer that cannot be read states nothing at all, and is of a later version. */
export const namesLeasesByAddress = ({ protocol, startedAt }: Peer): boolean =>
  protocol === undefined && startedAt !== undefined;

export interface Lock {
  readonly session: SessionId;
  /** Rises with every acquisition, so a change tells senders that the actor has started afresh. */
  readonly epoch: number;
}

export interface Roster {
  /** Differs whenever the peers or the locks do. */
  readonly version: string;
  /** Names the running server that keeps this roster, by whatever address it is reached. Absent for one in memory. */
  readonly server?: string | undefined;
  readonly peers: readonly Peer[];
  readonly locks: ReadonlyMap<Address, Lock>;
}

export type Renewal =
  | { readonly is: 'void' }
  | {
      readonly is: 'held';
      /** Absent when the caller already knows this version. */
      readonly roster?: Roster;
      /** Above zero while the registry is too new to give out locks. */
      readonly opensInMs: number;
    };

/**
 * Sessions and the locks that name them.
 *
 * Guarantees: an address has one holder; a lock is freed only by its holder or by the end of its session; a session
 * ends no sooner than `lifetimeMs` after its last renewal, by the registry's clock. A registry that has lost its state
 * voids every session, and gives out no lock for `lifetimeMs`.
 *
 * Caveat: a call that fails may still have taken effect.
 */
export interface Registry {
  readonly lifetimeMs: number;
  join(peer: Peer): Promise<Renewal>;
  renew(peer: Peer, knownVersion: string): Promise<Renewal>;
  /** Takes those that are free or already this session's, and returns their new epochs. */
  acquire(session: SessionId, addresses: readonly Address[]): Promise<ReadonlyMap<Address, number>>;
  /** Frees those that this session still holds at the given epoch. */
  release(session: SessionId, epochs: ReadonlyMap<Address, number>): Promise<void>;
  leave(session: SessionId): Promise<void>;
  /** It needs no session, and changes no session or lock. */
  snapshot(): Promise<RosterSnapshot>;
  /** A hint that the roster has changed. It may be lost: renewals find the change too. */
  onChange(listener: () => void): void;
}

export interface Subscription {
  close(): Promise<void>;
}

export const DEAD_LETTER_LIMIT = 1000;

/**
 * Mail between replicas: one queue per session.
 *
 * Guarantees: a batch that `send` accepted reaches the session's listener at least once, unless the session ends.
 * Caveat: batches may be late, repeated or out of order, and may come from another version.
 */
export interface Transport {
  send(to: SessionId, batch: readonly (Envelope | Instruction)[]): Promise<void>;
  backlog(session: SessionId): Promise<Backlog>;
  listen(session: SessionId, receive: (batch: readonly unknown[]) => Promise<void>): Subscription;
  /** Drops the queues of sessions that have ended. */
  sweep(): Promise<void>;
  /** Keeps the newest `DEAD_LETTER_LIMIT` entries for an operator to read. */
  addDeadLetter(letter: DeadLetter): Promise<void>;
  readDeadLetters(): Promise<DeadLetter[]>;
  dropDeadLetters(isDropped: (letter: DeadLetter) => boolean): Promise<void>;
}

/** Recurring jobs. A job keeps its rhythm when the actor that runs it moves. */
export interface JobScheduler {
  every(name: string, periodMs: number, job: () => void): Promise<Subscription>;
}

/** `why` is shown with the job, so it must hold nothing secret. */
export interface Retry {
  readonly afterMs: number;
  readonly why: string;
}

/** After an attempt that has thrown. */
export const JOB_RETRY_MS = 2000;

export interface JobQueue extends Subscription {
  /** Does nothing while there is a job with this id. */
  add(id: string): Promise<void>;
  /** Ends the backoff of the jobs that wait for a retry. */
  retryNow(): Promise<void>;
}

/**
 * Jobs that are retried, in a queue for each actor that asks for one. A job is only an id, without a colon.
 *
 * Guarantees: a job is tried until an attempt gives no `Retry`; a slow job holds up only its own queue.
 * Caveat: jobs may be lost, repeated or forged, so their owner has to know what is really to be done.
 */
export interface JobQueues {
  open(owner: Address, run: (id: string) => Promise<Retry | undefined>): JobQueue;
  /** Drops the queues of actors that nobody runs. */
  sweep(): Promise<void>;
}

export interface RosterSnapshot {
  /** An expired session stays until another replica's renewal clears it away. */
  readonly peers: readonly (Peer & { readonly expired: boolean })[];
  readonly locks: ReadonlyMap<Address, Lock>;
}

/** The batches of mail that one session has not read yet. */
export interface Backlog {
  readonly depth: number;
  readonly oldestMs: number | undefined;
}

export const STEP_BYTES_KEPT = 8 * 1024 * 1024;

export interface TraceStore {
  /** Keeps the newest `STEP_BYTES_KEPT` of all replicas' steps. */
  record(steps: readonly Step[]): Promise<void>;
  /** The oldest first. With `containing`, steps in which that text does not occur may be left out. */
  steps(containing?: string): Promise<Step[]>;
}

/** Everything that replicas share. Redis provides it, or memory for a lone replica. */
export interface Backplane {
  readonly registry: Registry;
  readonly transport: Transport;
  readonly scheduler: JobScheduler;
  readonly jobs: JobQueues;
  readonly traces: TraceStore;
  close(): Promise<void>;
}

export const FAILURE_KINDS = ['crash', 'failed-work', 'unreadable-mail', 'set-aside', 'full-mailbox'] as const;
export type FailureKind = (typeof FAILURE_KINDS)[number];

export interface Meter {
  count(failure: FailureKind, kind: string): void;
}
