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
