import * as nact from 'nact';
import type { ActorCell, ActorRef } from './actor-cell.js';
import type { Clock } from './clock.js';
import { yielding } from './yielding.js';

/** nact copies a parent's map of children for each crash that it handles, so no parent gets more than this. */
const SHARD_SIZE = 100;

interface Shard {
  readonly ref: ActorRef;
  readonly children: Map<ActorRef, ActorCell>;
}

/** The nact parents of one kind of actor, below the Supervisor. Each restarts the child that crashed, and no other. */
export class ActorGroup {
  /** Each kind has its own, so that an add-on's work does not wait behind that of a thousand clusters. */
  readonly clock: Clock;
  readonly #shards: Shard[] = [];

  constructor(
    private readonly supervisor: ActorRef,
    private readonly name: string,
    clock: Clock,
  ) {
    this.clock = yielding(clock);
  }

  spawn(create: (parent: ActorRef) => ActorCell): ActorCell {
    const shard = this.#shards.find(({ children }) => children.size < SHARD_SIZE) ?? this.#addShard();
    const cell = create(shard.ref);
    shard.children.set(cell.ref, cell);
    return cell;
  }

  /** Call it only when the cell has stopped: nact neither cancels nor awaits a running handler. */
  remove({ ref }: ActorCell): void {
    nact.stop(ref);
    for (const { children } of this.#shards) children.delete(ref);
  }

  #addShard(): Shard {
    const children = new Map<ActorRef, ActorCell>();
    const ref = nact.spawn(this.supervisor, () => undefined, `${this.name}.${this.#shards.length}`, {
      onCrash: async (_message, error, { resetChild, resume }, child) => {
        const cell = child && children.get(child);
        await cell?.prepareRestart(error);
        return cell && !cell.isStopping ? resetChild : resume;
      },
    });
    const shard = { ref, children };
    this.#shards.push(shard);
    return shard;
  }
}
