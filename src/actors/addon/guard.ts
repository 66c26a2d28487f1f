import { z } from 'zod';
import { APPROVE_REMOVAL, HELD_REMOVAL, RECENT_REMOVALS } from '../../resources/marks.js';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';
import { digestOf, examples } from '../shared/status.js';

const WINDOW_MS = 10 * 60_000;
const BUCKET_MS = 30_000;
/** Starts the id of a hold that was caused by its size. */
const MASS = 'many-';

export interface GuardSettings {
  readonly enabled: boolean;
  readonly graceMs: number;
  /** Removal is held when more than this many installs would go, and more than `share` of them. */
  readonly count: number;
  readonly share: number;
}

export interface Candidate {
  readonly cluster: string;
  readonly uid: string;
  /** Whether its grace is over. */
  readonly due: boolean;
  /** Why its being unselected cannot be taken at face value. */
  readonly doubt: string | undefined;
}

export interface Ruling {
  /** To be removed once they are due. */
  readonly allowed: readonly Candidate[];
  readonly hold: { readonly id: string; readonly message: string; readonly clusters: readonly string[] } | undefined;
  /** To be written to the add-on before anything is removed. */
  readonly annotations: Readonly<Record<string, string | null>>;
}

const recentSchema = z.object({ version: z.literal(1), counts: z.array(z.tuple([z.number(), z.number()])) });

function recorded(counts: readonly [number, number][], more: number, now: number): string {
  const merged = new Map(counts);
  const bucket = Math.ceil(now / BUCKET_MS) * BUCKET_MS;
  merged.set(bucket, (merged.get(bucket) ?? 0) + more);
  return JSON.stringify({ version: 1, counts: [...merged] });
}

export interface GuardInput {
  readonly addon: Stored;
  readonly candidates: readonly Candidate[];
  /** The installs that have not been allowed to go, candidates included. */
  readonly installs: number;
  readonly settings: GuardSettings;
  readonly now: number;
}

/** Decides which removals go ahead and which are held. All that it remembers is on the add-on, so a hold survives a move. */
export function judgeRemovals({ addon, candidates, installs, settings, now }: GuardInput): Ruling {
  const due = candidates.filter((candidate) => candidate.due);
  const standing = annotationOf(addon, HELD_REMOVAL);
  const lifted: Ruling['annotations'] = standing === undefined ? {} : { [HELD_REMOVAL]: null, [APPROVE_REMOVAL]: null };
  if (!settings.enabled || candidates.length === 0) return { allowed: due, hold: undefined, annotations: lifted };
  // Decisions that are being rewritten unselect clusters for a moment, which is no reason for a hold.
  if (due.length === 0 && standing === undefined) return { allowed: [], hold: undefined, annotations: {} };

  const counts = (readStored(recentSchema, annotationOf(addon, RECENT_REMOVALS))?.counts ?? []).filter(
    ([at]) => now - at < WINDOW_MS,
  );
  const gone = counts.reduce((sum, [, count]) => sum + count, 0);
  const plain = candidates.filter(({ doubt }) => !doubt);
  const going = gone + plain.length;
  // Once held for its size, a set stays held as it shrinks: mending labels one by one must not set the last few free.
  const isMass =
    plain.length > 0 &&
    ((going > settings.count && going > settings.share * (installs + gone)) || Boolean(standing?.startsWith(MASS)));
  const held = isMass ? candidates : candidates.filter(({ doubt }) => doubt);
  const allowed = isMass ? [] : due.filter(({ doubt }) => !doubt);
  const record: Ruling['annotations'] =
    allowed.length > 0 ? { [RECENT_REMOVALS]: recorded(counts, allowed.length, now) } : {};
  if (held.length === 0) return { allowed, hold: undefined, annotations: { ...lifted, ...record } };

  const id = `${isMass ? MASS : 'doubt-'}${digestOf(held.map(({ uid }) => uid).sort()).slice(0, 10)}`;
  if (annotationOf(addon, APPROVE_REMOVAL) === id) {
    return {
      allowed: [...held, ...allowed],
      hold: undefined,
      annotations: { [HELD_REMOVAL]: null, [APPROVE_REMOVAL]: null, [RECENT_REMOVALS]: null },
    };
  }
  const clusters = held.map(({ cluster }) => cluster).sort();
  const why = isMass ? 'too many installs would go within 10 minutes' : (held[0]?.doubt ?? '');
  const message = `Removal from ${held.length} clusters (${examples(clusters)}) is held, because ${why}. To go ahead: kubectl annotate --overwrite clustermanagementaddon ${addon.metadata.name} ${APPROVE_REMOVAL}=${id}`;
  return { allowed, hold: { id, message, clusters }, annotations: { [HELD_REMOVAL]: id, ...record } };
}
