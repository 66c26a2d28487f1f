import { setMaxListeners } from 'node:events';

/** A controller that also aborts with its parent. Unlike `AbortSignal.any`, it leaves nothing on the parent. */
export function childOf(parent?: AbortSignal): AbortController {
  const child = new AbortController();
  setMaxListeners(0, child.signal);
  if (parent?.aborted) child.abort(parent.reason);
  else if (parent) {
    const follow = (): void => child.abort(parent.reason);
    parent.addEventListener('abort', follow);
    child.signal.addEventListener('abort', () => parent.removeEventListener('abort', follow));
  }
  return child;
}

/** Stops waiting when the signal aborts. The work goes on, since others may be waiting for it too. */
export function unlessAborted<T>(work: Promise<T>, signal: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const abort = (): void => reject(signal.reason as Error);
    onAbort(signal, abort);
    work.then(resolve, reject).finally(() => signal.removeEventListener('abort', abort));
  });
}

export function onAbort(signal: AbortSignal, callback: () => void): void {
  if (signal.aborted) callback();
  else signal.addEventListener('abort', callback, { once: true });
}

/** Keeps one task, such as a watch, for each wanted key: aborts the others, and then starts those that are missing. */
export function keepRunning<W, T extends { readonly lifetime: AbortController }>(
  running: Map<string, T>,
  wanted: ReadonlyMap<string, W>,
  start: (spec: W, key: string) => T,
): void {
  for (const [key, { lifetime }] of running) {
    if (wanted.has(key)) continue;
    lifetime.abort();
    running.delete(key);
  }
  for (const [key, spec] of wanted) if (!running.has(key)) running.set(key, start(spec, key));
}
