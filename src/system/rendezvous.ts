import type { SessionId } from './ports.js';

/** How far a replica's load may stray from even before actors move. */
const TOLERANCE = 0.15;

/** FNV-1a with a final mix. It only has to be well spread and the same on every replica. */
function affinity(key: string, session: SessionId): number {
  const text = `${session}/${key}`;
  let hash = 0x811c9dc5;
  for (let i = 0; i < text.length; i++) hash = Math.imul(hash ^ text.charCodeAt(i), 0x01000193);
  hash = Math.imul(hash ^ (hash >>> 16), 0x85ebca6b);
  hash = Math.imul(hash ^ (hash >>> 13), 0xc2b2ae35);
  return (hash ^ (hash >>> 16)) >>> 0;
}

interface Share {
  readonly session: SessionId;
  readonly keys: string[];
}

function highest<T>(items: readonly T[], score: (item: T) => number): T {
  return items.reduce((best, item) => (score(item) > score(best) ? item : best));
}

/**
 * Says where each actor of one kind belongs: rendezvous hashing, with the load held between two bounds.
 *
 * An actor stays with its holder unless a bound forces it to move, because a move costs connections and caches.
 * The result does not depend on the order of the input, so replicas that see the same facts agree.
 */
export function assign(
  keys: readonly string[],
  sessions: readonly SessionId[],
  holderOf: (key: string) => SessionId | undefined,
): Map<string, SessionId> {
  if (sessions.length === 0) return new Map();
  const even = keys.length / sessions.length;
  const most = Math.max(Math.ceil(even), Math.floor(even * (1 + TOLERANCE)));
  const least = Math.min(Math.floor(even), Math.ceil(even * (1 - TOLERANCE)));

  const shares = sessions.toSorted().map((session): Share => ({ session, keys: [] }));
  const free: string[] = [];
  for (const key of keys.toSorted()) {
    const holder = holderOf(key);
    const share = shares.find(({ session }) => session === holder);
    (share && share.keys.length < most ? share.keys : free).push(key);
  }

  const shortfall = (): number => shares.reduce((sum, share) => sum + Math.max(0, least - share.keys.length), 0);
  while (free.length < shortfall()) free.push(...highest(shares, (share) => share.keys.length).keys.splice(-1));

  for (const [placed, key] of free.sort().entries()) {
    const bound = free.length - placed > shortfall() ? most : least;
    const open = shares.filter((share) => share.keys.length < bound);
    highest(open, ({ session }) => affinity(key, session)).keys.push(key);
  }
  return new Map(shares.flatMap(({ session, keys }) => keys.map((key) => [key, session] as const)));
}
