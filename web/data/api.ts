import { useEffect, useRef, useState } from 'preact/hooks';
import { type Failure, failureIn, failureOf } from './http.js';
import { currentToken } from './renewal.js';
import { noteRefusal } from './session.js';

export { Failure, failureOf } from './http.js';

const ANSWER_MS = 20_000;
const POLL_MS = 5000;

/** Paths are relative to the console's page, which may be under any prefix. */
export async function request(path: string, init: RequestInit): Promise<Response> {
  const token = await currentToken();
  const headers = { authorization: `Bearer ${token ?? ''}`, 'content-type': 'application/json' };
  const response = await fetch(path, { ...init, headers });
  if (response.ok) return response;
  if (response.status === 401) noteRefusal(token);
  throw await failureIn(response);
}

export async function read<T>(path: string, ...signals: AbortSignal[]): Promise<T> {
  const signal = AbortSignal.any([...signals, AbortSignal.timeout(ANSWER_MS)]);
  return (await (await request(path, { signal })).json()) as T;
}

export type Action = 'pause' | 'resume' | 'undo' | 'approve' | 'promote';

export async function sendAction(addon: string, action: Action, input: object = {}): Promise<void> {
  await request(`../v1/clustermanagementaddons/${encodeURIComponent(addon)}?action=${action}`, {
    method: 'POST',
    body: JSON.stringify(input),
    signal: AbortSignal.timeout(ANSWER_MS),
  });
}

/** With both, the value is the last that was had. With neither, it is on its way. */
export interface Loaded<T> {
  readonly value?: T | undefined;
  readonly failure?: Failure | undefined;
}

interface Refresh<T> {
  /** It is read again when this changes. A read that is under way ends first, or constant change would let none finish. */
  readonly when?: unknown;
  /** Ends the polling. */
  readonly until?: (value: T) => boolean;
}

/** Reads a path, and again every few seconds while the tab is in view. Without a path it reads nothing. */
export function usePolled<T>(path: string | undefined, { when, until }: Refresh<T> = {}): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T> & { readonly path: string | undefined }>({ path });
  const refresh = useRef<() => void>(undefined);
  useEffect(() => refresh.current?.(), [when]);
  useEffect(() => {
    if (path === undefined) return;
    const lifetime = new AbortController();
    let timer: number | undefined;
    const poll = async (): Promise<void> => {
      let next = later;
      clearTimeout(timer);
      refresh.current = () => (next = () => void poll());
      try {
        const value = await read<T>(path, lifetime.signal);
        lifetime.signal.throwIfAborted();
        setLoaded({ path, value });
        if (until?.(value)) return;
      } catch (error) {
        if (lifetime.signal.aborted) return;
        const failure = failureOf(error);
        setLoaded((last) => ({
          path,
          failure,
          value: last.path === path && failure.status !== 403 ? last.value : undefined,
        }));
      }
      refresh.current = () => void poll();
      next();
    };
    const later = (): void => {
      timer = setTimeout(() => (document.hidden ? later() : void poll()), POLL_MS);
    };
    void poll();
    return () => {
      refresh.current = undefined;
      lifetime.abort();
      clearTimeout(timer);
    };
  }, [path]);
  return loaded.path === path ? loaded : {};
}

/** The value once it has stopped changing, so that typing, or a held arrow key, makes one request. */
export function useSettled<T>(value: T, afterMs: number): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), afterMs);
    return () => clearTimeout(timer);
  }, [value, afterMs]);
  return settled;
}
