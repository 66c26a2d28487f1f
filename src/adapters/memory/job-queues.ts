import type { Cancel, Clock } from '../../system/clock.js';
import { JOB_RETRY_MS, type JobQueue, type JobQueues, type Retry } from '../../system/ports.js';

function openQueue(clock: Clock, run: (id: string) => Promise<Retry | undefined>): JobQueue {
  /** With a timer, unless it is running or next in line. */
  const jobs = new Map<string, Cancel | undefined>();
  let [line, isClosed] = [Promise.resolve(), false];
  const attempt = async (id: string): Promise<void> => {
    const retry = isClosed ? undefined : await run(id).catch(() => ({ afterMs: JOB_RETRY_MS }));
    if (retry && !isClosed) {
      jobs.set(
        id,
        clock.after(retry.afterMs, () => start(id)),
      );
    } else jobs.delete(id);
  };
  const start = (id: string): void => {
    jobs.get(id)?.();
    jobs.set(id, undefined);
    line = line.then(() => attempt(id));
  };
  return {
    add(id) {
      if (!jobs.has(id)) start(id);
      return Promise.resolve();
    },
    retryNow() {
      for (const [id, timer] of jobs) if (timer) start(id);
      return Promise.resolve();
    },
    close() {
      isClosed = true;
      for (const cancel of jobs.values()) cancel?.();
      return Promise.resolve();
    },
  };
}

/** A queue ends with its worker, so there is nothing to sweep. */
export function memoryJobQueues(clock: Clock): JobQueues {
  return { open: (_owner, run) => openQueue(clock, run), sweep: () => Promise.resolve() };
}
