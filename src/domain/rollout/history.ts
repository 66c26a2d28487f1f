import { z } from 'zod';
import { ROLLOUT_HISTORY } from '../../resources/marks.js';
import { annotationOf, annotationReader, keyOf, readStored, timestampOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { fingerprintOf, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { commitSchema } from '../addon/source-records.js';
import { followsPlacements, statedDefaultsOf } from '../addon/spec.js';
import { describeCommits } from '../commit.js';
import { MANUAL } from './desired-revision.js';
import { pinnedSchema, rolloutRecordsOf } from './record.js';

/** Revisions that nothing uses any more, kept for each add-on. */
export const HISTORY = 10;
/** A change to a cluster may join a revision for this long after the one before it. */
export const JOIN_MS = 60_000;
const CHANGE_CAUSE = 'kubernetes.io/change-cause';
const CAUSE_LIMIT = 200;
/** All of an object's annotations share 256 KiB. */
const SIZE_LIMIT = 64 * 1024;
/** Only an edit by hand makes more entries than Troupe keeps, and trimming them takes quadratic time. */
const MOST_READ = 10 * HISTORY;

/**
 * An outcome only moves to the right, so a cluster that flaps causes no writes. The one exception is a revocation.
 * `partial`: it ended well on every cluster that could take it.
 */
const OUTCOMES = ['started', 'halted', 'rolled-back', 'partial', 'completed'] as const;

const failureSchema = z.object({
  reason: z.enum(['TooManyFailures', 'ClusterOffline', 'Undone']),
  message: z.string(),
});

const entrySchema = z.object({
  revision: z.number(),
  at: z.string().optional(),
  cause: z.string().optional(),
  /** Those that its Sources were at. */
  commits: z.array(commitSchema).optional(),
  /** What it changes in clusters' labels and values. */
  edits: z
    .object({
      summary: z.string(),
      /** Present if that is the same on every cluster. */
      digest: z.string().optional(),
      /** Present if it changes nothing else: until when other clusters may join it. */
      until: z.string().optional(),
    })
    .optional(),
  /** The stages that it entered on someone's approval. */
  approvals: z.array(z.object({ placement: z.string(), by: z.string().optional(), at: z.string() })).optional(),
  outcome: z.enum(OUTCOMES),
  /** What was wrong when it halted, was rolled back or was undone. */
  failure: failureSchema.optional(),
  /** The clusters that a partial rollout ended without. */
  skipped: z.string().optional(),
  /** The revision that `troupe.dev/undo` last returned to from this one. */
  undoneTo: z.number().optional(),
  /** Groups of Placements, each with the configs that they share. */
  courses: z.array(z.object({ placements: z.array(z.string()), configs: z.array(pinnedSchema) })),
});

const historySchema = z.object({ version: z.literal(1), entries: z.array(entrySchema) });

/** What the add-on asked for at one time, and how that went. */
export type HistoryEntry = z.infer<typeof entrySchema>;
/** Oldest first. */
export type History = readonly HistoryEntry[];

export type Failure = z.infer<typeof failureSchema>;
export type Result = Pick<HistoryEntry, 'outcome' | 'failure' | 'skipped'>;
type LateResult = Result & Pick<HistoryEntry, 'undoneTo'>;

/** Configs that were good for a Placement, and have failed their probation. */
export interface Revocation {
  readonly placement: string;
  readonly configs: readonly Pinned[];
  readonly failure: Failure;
}

/** What the add-on asks for now, and how that is going. */
export interface CurrentRevision extends Result, Pick<HistoryEntry, 'undoneTo' | 'at' | 'cause' | 'commits' | 'edits'> {
  /** By Placement. */
  readonly configs: ReadonlyMap<string, readonly Pinned[]>;
}

export const areSame = (a: readonly Pinned[], b: readonly Pinned[]): boolean => fingerprintOf(a) === fingerprintOf(b);

export function configsIn({ courses }: HistoryEntry, placement: string): Pinned[] | undefined {
  return courses.find(({ placements }) => placements.includes(placement))?.configs;
}

function groupedByConfigs(byPlacement: CurrentRevision['configs']): HistoryEntry['courses'] {
  const courses: HistoryEntry['courses'] = [];
  for (const [placement, configs] of byPlacement) {
    const shared = courses.find((each) => areSame(each.configs, configs));
    if (shared) shared.placements.push(placement);
    else courses.push({ placements: [placement], configs: [...configs] });
  }
  return courses;
}

/** A new Placement for configs that the entry has already is no new revision. */
export function continues(entry: HistoryEntry, wanted: CurrentRevision['configs']): boolean {
  return [...wanted].every(([placement, configs]) => {
    const before = configsIn(entry, placement);
    return before ? areSame(before, configs) : entry.courses.some((each) => areSame(each.configs, configs));
  });
}

export const hasEndedWell = ({ outcome }: Result): boolean => outcome === 'partial' || outcome === 'completed';

export const changesOnlyClusters = ({ edits }: Pick<HistoryEntry, 'edits'>): boolean => edits?.until !== undefined;

/** What brought a revision about, as far as that is known. */
export function causeOf({
  commits,
  cause,
  edits,
}: Pick<HistoryEntry, 'commits' | 'cause' | 'edits'>): string | undefined {
  if (changesOnlyClusters({ edits })) return edits?.summary;
  return [describeCommits(commits), cause, edits?.summary].filter(Boolean).join(', ') || undefined;
}

/** Its configs as people know them, by group of Placements. */
export function withoutGenerations({ courses }: HistoryEntry): HistoryEntry['courses'] {
  const byPlacement = courses.flatMap(({ placements, configs }) =>
    placements.map((placement) => [placement, sharedIn(configs)] as const),
  );
  return groupedByConfigs(new Map(byPlacement));
}

/** What people are told about a revision, besides its outcome. */
export const notesOn = ({ failure, skipped }: Omit<Result, 'outcome'>): string[] =>
  [failure?.message, skipped].flatMap((note) => note ?? []);

/** A cause is recorded once, because an install's message changes with every restart of a pod. */
function nextResult(last: HistoryEntry, { outcome, failure, skipped, undoneTo }: LateResult): Result {
  if (OUTCOMES.indexOf(outcome) > OUTCOMES.indexOf(last.outcome)) return { outcome, failure, skipped };
  if (last.failure?.reason === 'Undone' && undoneTo === undefined) return { ...last, failure: undefined };
  if (!failure || last.failure?.reason === 'TooManyFailures') return last;
  const isUndoneNow = undoneTo !== undefined && last.undoneTo === undefined;
  const saysMore = last.failure?.reason === 'ClusterOffline' && failure.reason === 'TooManyFailures';
  return isUndoneNow || saysMore ? { ...last, failure } : last;
}

/** The number that the revision with these configs has, or is about to get. */
export function revisionWith(history: History, configs: CurrentRevision['configs']): number {
  const last = history.at(-1);
  return (last?.revision ?? 0) + (last && continues(last, configs) ? 0 : 1);
}

/** The history with what has become of an older revision, in a stage that still has it. */
export function withLateResult(history: History, revision: number, result: LateResult): History {
  return history.map((entry) => {
    if (entry.revision !== revision) return entry;
    const { undoneTo = entry.undoneTo } = result;
    return { ...entry, ...nextResult(entry, { ...result, undoneTo }), undoneTo };
  });
}

/** The history with the current revision as its last entry. */
export function withCurrent(history: History, current: CurrentRevision): History {
  const { configs, ...facts } = current;
  const last = history.at(-1);
  // A spec that cannot be used has no revision and no outcome, but an undo goes ahead all the same.
  if (configs.size === 0) return last ? history.with(-1, { ...last, undoneTo: facts.undoneTo }) : history;
  if (!last || !continues(last, configs)) {
    return [...history, { revision: (last?.revision ?? 0) + 1, ...facts, courses: groupedByConfigs(configs) }];
  }
  const isWider = [...configs.keys()].some((placement) => !configsIn(last, placement));
  const courses = isWider ? groupedByConfigs(configs) : last.courses;
  return [...history.slice(0, -1), { ...last, ...nextResult(last, current), undoneTo: facts.undoneTo, courses }];
}

/** The history once more clusters have joined its newest revision, which is then under way again. */
export function reopened(history: History, configs: CurrentRevision['configs'], edits: HistoryEntry['edits']): History {
  const last = history.at(-1);
  if (!last) return history;
  const before = last.courses.flatMap((group) => group.placements.map((each) => [each, group.configs] as const));
  const courses = groupedByConfigs(new Map([...before, ...configs]));
  const result = hasEndedWell(last) && { outcome: 'started' as const, skipped: undefined };
  return history.with(-1, { ...last, ...result, edits, courses });
}

const hasConfigs = (entry: HistoryEntry, placement: string, configs: readonly Pinned[]): boolean =>
  areSame(configsIn(entry, placement) ?? [], configs);

/** Takes back the outcome of the revision that brought these configs, and of those that changed only other Placements. */
export function withRevocation(history: History, { placement, configs, failure }: Revocation): History {
  const last = history.findLastIndex((entry) => hasConfigs(entry, placement, configs));
  const before = history.findLastIndex((entry, at) => at < last && !hasConfigs(entry, placement, configs));
  return history.map((entry, at) =>
    at > before && at <= last && entry.outcome !== 'rolled-back'
      ? { ...entry, outcome: 'halted', failure, skipped: undefined }
      : entry,
  );
}

/** The newest revision that has these configs for the Placement, and that ended well if any did. */
export function lastRevisionWith(history: History, placement: string, configs: readonly Pinned[]): number | undefined {
  const entries = configs.length > 0 ? history.filter((entry) => hasConfigs(entry, placement, configs)) : [];
  return (entries.findLast(hasEndedWell) ?? entries.at(-1))?.revision;
}

/** What is noted about a revision when it is first seen. */
export function originOf(addon: Addon, now: number): Pick<HistoryEntry, 'at' | 'cause'> {
  return { at: timestampOf(new Date(now)), cause: annotationOf(addon, CHANGE_CAUSE)?.slice(0, CAUSE_LIMIT) };
}

/** An add-on that has not changed since before histories were kept has its last good configs and its status to go by. */
function impliedHistoryOf(addon: Addon): History {
  const stated: [string, Pinned[]][] = followsPlacements(addon)
    ? (addon.status?.installProgressions ?? []).map((each) => [keyOf(each), pinnedIn(each.configReferences)])
    : [[MANUAL, statedDefaultsOf(addon)]];
  const wanted = new Map(stated.filter(([, configs]) => configs.length > 0 && configs.every(({ hash }) => hash)));
  const records = [...rolloutRecordsOf(addon)].filter(([, { good }]) => good.length > 0);
  const good = new Map([...wanted, ...records.map(([placement, record]) => [placement, record.good] as const)]);
  const before = records.length > 0 ? withCurrent([], { configs: good, outcome: 'completed' }) : [];
  const outcome = records.some(([, { rejected }]) => rejected) ? 'rolled-back' : 'started';
  return withCurrent(before, { configs: wanted, outcome });
}

// Earlier releases cannot read an outcome that they do not know, so `partial` is stored as `started` with `skipped`.
const toStored = (entry: HistoryEntry): HistoryEntry =>
  entry.outcome === 'partial' ? { ...entry, outcome: 'started' } : entry;
const fromStored = (entry: HistoryEntry): HistoryEntry =>
  entry.outcome === 'started' && entry.skipped ? { ...entry, outcome: 'partial' } : entry;

const storedHistoryOf = annotationReader(ROLLOUT_HISTORY, (text) =>
  readStored(historySchema, text)?.entries.slice(-MOST_READ).map(fromStored),
);

export function historyOf(addon: Addon): History {
  return storedHistoryOf(addon) ?? impliedHistoryOf(addon);
}

export function historyTextOf(entries: History): string | null {
  const text = JSON.stringify(historySchema.parse({ version: 1, entries: entries.map(toStored) }));
  return entries.length > 0 && text.length <= SIZE_LIMIT ? text : null;
}

/** The newest earlier revision that was rolled out to the end, and not undone afterwards. */
export function lastGoodIn(history: History): HistoryEntry | undefined {
  const last = history.at(-1);
  const differs = ({ courses }: HistoryEntry): boolean => JSON.stringify(courses) !== JSON.stringify(last?.courses);
  return history.findLast((entry) => hasEndedWell(entry) && entry.undoneTo === undefined && differs(entry));
}

/** Whether it changed only clusters, and the next did so too, right afterwards. */
function isWithinRun(entry: HistoryEntry, next: HistoryEntry | undefined): boolean {
  return changesOnlyClusters(next ?? {}) && Date.parse(next?.at ?? '') <= Date.parse(entry.edits?.until ?? '');
}

/**
 * Drops entries until the rest fit: first those within a run of changes to clusters, so that the revision before the run
 * stays, and then the oldest. The last, the last good and the `needed` ones always stay.
 */
export function trimmed(history: History, needed: readonly (number | undefined)[]): History {
  const kept = [history.at(-1)?.revision, lastGoodIn(history)?.revision, ...needed];
  const isSpare = ({ revision }: HistoryEntry): boolean => !kept.includes(revision);
  const spare =
    history.find((entry, at) => isSpare(entry) && isWithinRun(entry, history[at + 1])) ?? history.find(isSpare);
  if (!spare || (history.length <= HISTORY && historyTextOf(history) !== null)) return history;
  return trimmed(history.toSpliced(history.indexOf(spare), 1), needed);
}

export function hashesIn(history: History): string[] {
  return history.flatMap(({ courses }) => courses.flatMap(({ configs }) => configs.map(({ hash }) => hash)));
}
