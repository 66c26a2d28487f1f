import { useEffect, useState } from 'preact/hooks';
import type { FleetUpdate } from '../../src/api/console/wire.js';
import { type Fleet, NO_FLEET, withChanges } from '../model/fleet.js';
import { Failure, failureOf, type Loaded, request } from './api.js';
import { useToken } from './session.js';

const SILENCE_MS = 15_000;
const RETRY_MS = { first: 500, longest: 8000 };

export interface Feed extends Loaded<Fleet> {
  /** Whether the value is being kept up to date. */
  readonly isLive: boolean;
  /** When it last was. */
  readonly liveAt?: number | undefined;
}

async function* linesOf(body: ReadableStream<Uint8Array>, onData: () => void): AsyncGenerator<string> {
  const [reader, decoder] = [body.getReader(), new TextDecoder()];
  for (let rest = '', chunk; !(chunk = await reader.read()).done;) {
    onData();
    const lines = (rest + decoder.decode(chunk.value, { stream: true })).split('\n');
    rest = lines.pop() ?? '';
    yield* lines;
  }
}

/** Follows one connection until it ends or falls silent, and rejects then. */
async function listen(
  signal: AbortSignal,
  onUpdate: (fleet: Fleet | undefined, problem?: string) => void,
): Promise<never> {
  const silence = new AbortController();
  let timer: number | undefined;
  const expectData = (): void => {
    clearTimeout(timer);
    timer = setTimeout(() => silence.abort(), SILENCE_MS);
  };
  try {
    expectData();
    const { body } = await request('api/fleet', { signal: AbortSignal.any([signal, silence.signal]) });
    let fleet: Fleet | undefined;
    for await (const line of body ? linesOf(body, expectData) : []) {
      const { changes, problem } = JSON.parse(line) as FleetUpdate;
      if (changes) fleet = withChanges(fleet ?? NO_FLEET, changes);
      onUpdate(fleet, problem);
    }
    throw new Failure(0, 'the replica ended the connection');
  } finally {
    clearTimeout(timer);
  }
}

async function follow(signal: AbortSignal, change: (step: (feed: Feed) => Feed) => void): Promise<void> {
  let waitMs = RETRY_MS.first;
  const onUpdate = (fleet: Fleet | undefined, problem?: string): void => {
    waitMs = RETRY_MS.first;
    const failure = problem ? new Failure(503, `the replica cannot follow the hub: ${problem}`) : undefined;
    const isLive = fleet !== undefined && !failure;
    change((last) => ({ value: fleet ?? last.value, failure, isLive, liveAt: isLive ? Date.now() : last.liveAt }));
  };
  for (;;) {
    const failure = await listen(signal, onUpdate).catch(failureOf);
    if (signal.aborted) return;
    change((last) => ({ ...(failure.status !== 403 && last), failure, isLive: false }));
    await new Promise((resolve) => setTimeout(resolve, waitMs * (0.5 + Math.random())));
    waitMs = Math.min(2 * waitMs, RETRY_MS.longest);
  }
}

/** A hidden tab closes its stream, because a browser allows all its tabs only six connections to one host. */
export function useFeed(): Feed {
  const [feed, setFeed] = useState<Feed>({ isLive: false });
  // A stream ends when its token expires, so a renewed token gets a new one before that.
  const token = useToken();
  useEffect(() => {
    let lifetime: AbortController | undefined;
    const restart = (): void => {
      lifetime?.abort();
      lifetime = new AbortController();
      if (document.hidden) setFeed((last) => ({ ...last, isLive: false }));
      else void follow(lifetime.signal, setFeed);
    };
    restart();
    document.addEventListener('visibilitychange', restart);
    return () => {
      lifetime?.abort();
      document.removeEventListener('visibilitychange', restart);
    };
  }, [token]);
  return feed;
}
