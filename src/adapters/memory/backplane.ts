import type { Cancel, Clock } from '../../system/clock.js';
import type { Backplane, JobScheduler } from '../../system/ports.js';
import { MemoryRegistry } from './registry.js';
import { MemoryTraceStore } from './trace-store.js';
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

/** The same ports as Redis provides, for one replica alone. */
export function memoryBackplane(lifetimeMs: number, clock: Clock): Backplane & { readonly registry: MemoryRegistry } {
  const registry = new MemoryRegistry(lifetimeMs, clock);
  const transport = new MemoryTransport((session) => registry.isAlive(session));
  const traces = new MemoryTraceStore();
  return { registry, transport, scheduler: memoryScheduler(clock), traces, close: () => Promise.resolve() };
}
