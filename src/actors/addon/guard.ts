import { z } from 'zod';
import { APPROVE_REMOVAL, HELD_REMOVAL, RECENT_REMOVALS } from '../../resources/marks.js';
import { annotationOf, readStored, type Stored } from '../../resources/meta.js';
import { digestOf, examples } from '../common/status.js';

const WINDOW_MS = 10 * 60_000;
/** Removals are counted by the half minute, which bounds the annotation. */
const BUCKET_MS = 30_000;

export interface GuardSettings {
  readonly enabled: boolean;
  readonly graceMs: number;
  /** Removal is held when more than this many installs would go, and more than `share` of them. */
  readonly count: number;
  readonly share: number;
}

/** An install that is unwanted, and has not been allowed to go. */
export interface Candidate {
  readonly cluster: string;
  readonly uid: string;
  /** Whether its grace is over. */
  readonly due: boolean;
  /** Why its being unselected cannot be taken at face value. */
  readonly doubt: string | undefined;
}

export interface Hold {
  readonly id: string;
  readonly message: string;
  readonly clusters: readonly string[];
}

type Annotations = Readonly<Record<string, string | null>>;

export interface Ruling {
  /** To be removed once they are due. */
  readonly allowed: readonly Candidate[];
  readonly hold: Hold | undefined;
  /** To be written to the add-on before anything is removed. */
  readonly annotations: Annotations;
}

export interface GuardInput {
  readonly addon: Stored;
  readonly candidates: readonly Candidate[];
  /** The installs that have not been allowed to go, candidates included. */
  readonly installs: number;
  readonly settings: GuardSettings;
  readonly now: number;
}

/** The first word of a hold's id. */
type Cause = 'many' | 'doubt';

const recentSchema = z.object({ version: z.literal(1), counts: z.array(z.tuple([z.number(), z.number()])) });

/** How many installs went in each bucket of the window. */
function recentRemovals({ addon, now }: GuardInput): Map<number, number> {
  const counts = readStored(recentSchema, annotationOf(addon, RECENT_REMOVALS))?.counts ?? [];
  return new Map(counts.filter(([at]) => now - at < WINDOW_MS));
}

function recording(input: GuardInput, allowed: number): Annotations {
  if (allowed === 0) return {};
  const counts = recentRemovals(input);
  const bucket = Math.ceil(input.now / BUCKET_MS) * BUCKET_MS;
  counts.set(bucket, (counts.get(bucket) ?? 0) + allowed);
  return { [RECENT_REMOVALS]: JSON.stringify({ version: 1, counts: [...counts] }) };
}

function areTooMany(input: GuardInput, going: number): boolean {
  const { addon, installs, settings } = input;
  if (going === 0) return false;
  // Once held for its size, a set stays held as it shrinks: mending labels one by one must not set the last few free.
  if (annotationOf(addon, HELD_REMOVAL)?.startsWith('many' satisfies Cause)) return true;
  const gone = [...recentRemovals(input).values()].reduce((sum, count) => sum + count, 0);
  return gone + going > settings.count && gone + going > settings.share * (installs + gone);
}

const setIdOf = (uids: readonly string[]): string => digestOf(uids.toSorted()).slice(0, 10);

/** Whether the hold with this id is on exactly these installs. */
export function isHoldOn(id: string, uids: readonly string[]): boolean {
  return id.split('-')[1] === setIdOf(uids);
}

function holdOn(addon: Stored, held: readonly Candidate[], cause: Cause): Hold {
  const set = `${cause}-${setIdOf(held.map(({ uid }) => uid))}`;
  const standing = annotationOf(addon, HELD_REMOVAL);
  // The last part is new each time that a set is held, so an approval left lying about cannot release a later hold.
  const id = standing?.startsWith(set) ? standing : `${set}-${digestOf(addon.metadata.resourceVersion).slice(0, 6)}`;
  const clusters = held.map(({ cluster }) => cluster).sort();
  const doubts = [...new Set(held.flatMap(({ doubt }) => doubt ?? []))].sort();
  const why = cause === 'many' ? 'too many installs would go within 10 minutes' : examples(doubts, 2);
  const command = `kubectl annotate --overwrite clustermanagementaddon ${addon.metadata.name} ${APPROVE_REMOVAL}=${id}`;
  const count = clusters.length === 1 ? '1 cluster' : `${clusters.length} clusters`;
  const message = `Removal from ${count} (${examples(clusters)}) is held, because ${why}. To go ahead: ${command}`;
  return { id, message, clusters };
}

/** Decides which removals go ahead and which are held. All that it remembers is on the add-on, so a hold survives a move. */
export function judgeRemovals(input: GuardInput): Ruling {
  const { addon, candidates, settings } = input;
  const due = candidates.filter((candidate) => candidate.due);
  const isHolding = annotationOf(addon, HELD_REMOVAL) !== undefined;
  const lifted: Annotations = isHolding ? { [HELD_REMOVAL]: null, [APPROVE_REMOVAL]: null } : {};
  // Decisions that are being rewritten unselect clusters for a moment, which is no reason to begin a hold.
  if (!settings.enabled || (due.length === 0 && !isHolding)) {
    return { allowed: due, hold: undefined, annotations: lifted };
  }

  const doubted = candidates.filter(({ doubt }) => doubt);
  const cause = areTooMany(input, candidates.length - doubted.length) ? 'many' : 'doubt';
  const held = cause === 'many' ? candidates : doubted;
  const allowed = cause === 'many' ? [] : due.filter(({ doubt }) => !doubt);
  const record = recording(input, allowed.length);
  if (held.length === 0) return { allowed, hold: undefined, annotations: { ...lifted, ...record } };

  const hold = holdOn(addon, held, cause);
  if (annotationOf(addon, APPROVE_REMOVAL) !== hold.id) {
    return { allowed, hold, annotations: { [HELD_REMOVAL]: hold.id, ...record } };
  }
  // Whoever approves a large removal has seen what led up to it, so the count starts again.
  const counted = cause === 'many' ? { [RECENT_REMOVALS]: null } : record;
  return { allowed: [...held, ...allowed], hold: undefined, annotations: { ...lifted, ...counted } };
}
