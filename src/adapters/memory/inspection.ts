import type { Instruction } from '../../system/instruction.js';
import {
  type Backlog,
  type Inspection,
  type RosterSnapshot,
  type SessionId,
  STEP_BYTES_KEPT,
} from '../../system/ports.js';
import { packSteps, type Step, unpackSteps } from '../../system/steps.js';
import type { MemoryRegistry } from './registry.js';
import type { MemoryTransport } from './transport.js';

export class MemoryInspection implements Inspection {
  /** Text takes a fraction of the room that its objects would, and gives the collector nothing to walk. */
  readonly #batches: string[] = [];
  #bytes = 0;

  constructor(
    private readonly registry: MemoryRegistry,
    private readonly transport: MemoryTransport,
  ) {}

  snapshot(): Promise<RosterSnapshot> {
    return Promise.resolve(this.registry.snapshot());
  }

  backlog(session: SessionId): Promise<Backlog> {
    return Promise.resolve(this.transport.backlog(session));
  }

  instruct(session: SessionId, instructions: readonly Instruction[]): Promise<void> {
    return this.transport.send(session, instructions);
  }

  record(steps: readonly Step[]): Promise<void> {
    const batch = packSteps(steps);
    this.#batches.push(batch);
    this.#bytes += batch.length;
    while (this.#bytes > STEP_BYTES_KEPT) this.#bytes -= this.#batches.shift()?.length ?? 0;
    return Promise.resolve();
  }

  steps(containing = ''): Promise<Step[]> {
    return Promise.resolve(this.#batches.filter((batch) => batch.includes(containing)).flatMap(unpackSteps));
  }
}
