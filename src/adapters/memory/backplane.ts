import type { Cancel, Clock } from '../../system/clock.js';
import { type Backplane, type JobScheduler, STEP_BYTES_KEPT, type TraceStore } from '../../system/ports.js';
import { packSteps, type Step, unpackSteps } from '../../system/steps.js';
import { memoryJobQueues } from './job-queues.js';
import { MemoryRegistry } from './registry.js';
import { MemoryTransport } from './transport.js';

function memoryScheduler(clock: Clock): JobScheduler {
  return {
    every(_name, periodMs, job) {
      let cancel: Cancel;
      const tick = (): void => {
        cancel = clock.after(periodMs, tick);
        job();
      };
      cancel = clock.after(0, tick);
      const close = (): Promise<void> => {
        cancel();
        return Promise.resolve();
      };
      return Promise.resolve({ close });
    },
  };
}

class MemoryTraceStore implements TraceStore {
  /** Text takes a fraction of the room that its objects would, and gives the collector nothing to walk. */
  readonly #batches: string[] = [];
  #bytes = 0;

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

/** The same ports as Redis provides, for one replica alone. */
export function memoryBackplane(lifetimeMs: number, clock: Clock): Backplane & { readonly registry: MemoryRegistry } {
  const registry = new MemoryRegistry(lifetimeMs, clock);
  const transport = new MemoryTransport((session) => registry.isAlive(session));
  const traces = new MemoryTraceStore();
  const [scheduler, jobs] = [memoryScheduler(clock), memoryJobQueues(clock)];
  return { registry, transport, scheduler, jobs, traces, close: () => Promise.resolve() };
}
