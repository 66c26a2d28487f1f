import { useEffect, useState } from 'preact/hooks';
import { noteRefusal } from './session.js';
import { storedToken } from './token.js';

const ANSWER_MS = 20_000;
const POLL_MS = 5000;

export class Failure extends Error {
  /** `status` is 0 if there was no answer. */
  constructor(
    readonly status: number,
    message: string,
  ) {
    super(message);
  }
}

export const failureOf = (error: unknown): Failure =>
  error instanceof Failure ? error : new Failure(0, 'the replica does not answer');

/** Paths are relative to the console's page, which may be under any prefix. */
export async function request(path: string, init: RequestInit): Promise<Response> {
  const token = storedToken.get();
  const headers = { authorization: `Bearer ${token ?? ''}`, 'content-type': 'application/json' };
  const response = await fetch(path, { ...init, headers });
  if (response.ok) return response;
  if (response.status === 401) noteRefusal(token);
  const said = (await response.json().catch(() => null)) as { message?: string } | null;
  throw new Failure(response.status, said?.message ?? `the answer was HTTP ${response.status}`);
}

export type Action = 'pause' | 'resume' | 'undo' | 'approve';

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
  /** It is read again at once when this changes. */
  readonly when?: unknown;
  /** Ends the polling. */
  readonly until?: (value: T) => boolean;
}

/** Reads a path, and again every few seconds while the tab is in view. */
export function usePolled<T>(path: string, { when, until }: Refresh<T> = {}): Loaded<T> {
  const [loaded, setLoaded] = useState<Loaded<T> & { readonly path: string }>({ path });
  useEffect(() => {
    const lifetime = new AbortController();
    let timer: number | undefined;
    const read = async (): Promise<void> => {
      try {
        const signal = AbortSignal.any([lifetime.signal, AbortSignal.timeout(ANSWER_MS)]);
        const value = (await (await request(path, { signal })).json()) as T;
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
      later();
    };
    const later = (): void => {
      timer = setTimeout(() => (document.hidden ? later() : void read()), POLL_MS);
    };
    void read();
    return () => {
      lifetime.abort();
      clearTimeout(timer);
    };
  }, [path, when]);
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
