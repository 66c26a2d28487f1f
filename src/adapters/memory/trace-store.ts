import { STEP_BYTES_KEPT, type TraceStore } from '../../system/ports.js';
import { packSteps, type Step, unpackSteps } from '../../system/steps.js';

export class MemoryTraceStore implements TraceStore {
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
