import { type Address, kindOf } from './address.js';
import { grouped } from './grouped.js';
import type { Backlog, Backplane, RosterSnapshot, SessionId } from './ports.js';
import { concerns, narrowed, summaryOf, type Timeline, type TraceSummary, treeOf } from './steps.js';
import { namesTrace } from './trace-id.js';

/**
 * - `idle`: it offers to run no actor, because it is starting, only serves the API, or has given its actors up because it cannot reach the hub.
 * - `unable`: it has actors and may not write, because it cannot renew the hub's Leases.
 * - `draining`: it was told to give up its actors, and still has some.
 * - `standing-in`: it is drained, and works all the same because no other replica can.
 * - `lost`: its session has expired, and no replica is left to clear it away.
 */
export type ReplicaState = 'working' | 'idle' | 'unable' | 'draining' | 'drained' | 'standing-in' | 'lost';

export interface ReplicaView {
  readonly replica: string;
  readonly session: SessionId;
  readonly state: ReplicaState;
  /** How many actors it runs, by kind. */
  readonly actors: Readonly<Record<string, number>>;
  /** Unknown for a replica whose entry cannot be read. */
  readonly startedAt: string | undefined;
}

export interface ActorView {
  readonly id: Address;
  readonly kind: string;
  readonly replica: string;
  readonly session: SessionId;
  readonly epoch: number;
}

export type QueueView = Pick<ReplicaView, 'replica' | 'session'> & Backlog;

export interface TraceQuery {
  /** A trace's id, an actor's address, or the name of a cluster, an add-on or another object. Case is ignored. */
  readonly about?: string | undefined;
  readonly failedOnly?: boolean | undefined;
  readonly limit?: number | undefined;
}

const DEFAULT_TRACES = 50;

function stateOf({ expired, drained, able, kinds }: RosterSnapshot['peers'][number], isEmpty: boolean): ReplicaState {
  if (expired) return 'lost';
  if (kinds.length === 0) return drained ? (isEmpty ? 'drained' : 'draining') : 'idle';
  if (!able) return 'unable';
  return drained ? 'standing-in' : 'working';
}

/** Answers an operator's questions from the backplane alone, so it works while the hub is down. It writes nothing. */
export class Inspector {
  constructor(private readonly backplane: Backplane) {}

  async replicas(): Promise<ReplicaView[]> {
    const { peers, locks } = await this.backplane.registry.snapshot();
    const views = peers.map((peer): ReplicaView => {
      const { replica, session, startedAt } = peer;
      const held = [...locks].flatMap(([address, lock]) => (lock.session === session ? address : []));
      const actors = Object.fromEntries([...grouped(held.sort(), kindOf)].map(([kind, { length }]) => [kind, length]));
      return { replica, session, state: stateOf(peer, held.length === 0), actors, startedAt };
    });
    return views.sort((a, b) => a.replica.localeCompare(b.replica, 'en', { numeric: true }));
  }

  /** The actors that run, by address. The locks of a lost replica are not actors that run. */
  async actors(): Promise<ActorView[]> {
    const { peers, locks } = await this.backplane.registry.snapshot();
    const names = new Map(peers.filter(({ expired }) => !expired).map(({ session, replica }) => [session, replica]));
    const views = [...locks].flatMap(([id, { session, epoch }]) => {
      const replica = names.get(session);
      return replica === undefined ? [] : [{ id, kind: kindOf(id), replica, session, epoch }];
    });
    return views.sort((a, b) => (a.id < b.id ? -1 : 1));
  }

  async queues(): Promise<QueueView[]> {
    const { transport } = this.backplane;
    const replicas = await this.replicas();
    return Promise.all(
      replicas.map(async ({ replica, session }) => ({ replica, session, ...(await transport.backlog(session)) })),
    );
  }

  /** The newest first. This reads every step that is kept, so it is not for polling several times a second. */
  async traces({ about, failedOnly, limit = DEFAULT_TRACES }: TraceQuery = {}): Promise<TraceSummary[]> {
    return [...grouped(await this.backplane.traces.steps(), ({ trace }) => trace)]
      .filter(
        ([id, steps]) => about === undefined || namesTrace(about, id) || steps.some((step) => concerns(step, about)),
      )
      .map(([id, steps]) => summaryOf(id, steps))
      .filter(({ failures }) => !failedOnly || failures > 0)
      .sort((a, b) => b.at - a.at)
      .slice(0, limit);
  }

  /** The start of an id will do; of several traces that share it, this is the one last heard of. */
  async trace(id: string, about?: string): Promise<Timeline | undefined> {
    const start = id.toLowerCase();
    const found = await this.backplane.traces.steps(start);
    const whole = found.findLast(({ trace }) => trace.startsWith(start))?.trace;
    if (whole === undefined) return undefined;
    const steps = found.filter(({ trace }) => trace === whole);
    return { ...summaryOf(whole, steps), timeline: treeOf(about === undefined ? steps : narrowed(steps, about)) };
  }
}
