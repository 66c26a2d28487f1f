import { z } from 'zod';
import { ROLLOUT_HISTORY } from '../../resources/marks.js';
import { annotationOf, annotationReader, keyOf, readStored, timestampOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { fingerprintOf, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { followsPlacements, statedDefaultsOf } from '../addon/spec.js';
import { MANUAL } from './desired-revision.js';
import { pinnedSchema, rolloutRecordsOf } from './record.js';

/** Revisions that nothing uses any more, kept for each add-on. */
export const HISTORY = 10;
const CHANGE_CAUSE = 'kubernetes.io/change-cause';
const CAUSE_LIMIT = 200;
/** All of an object's annotations share 256 KiB. */
const SIZE_LIMIT = 64 * 1024;
/** Only an edit by hand makes more entries than Troupe keeps, and trimming them takes quadratic time. */
const MOST_READ = 10 * HISTORY;

/** An outcome only moves to the right, so a cluster that flaps causes no writes. */
const OUTCOMES = ['started', 'halted', 'rolled-back', 'completed'] as const;

const entrySchema = z.object({
  revision: z.number(),
  at: z.string().optional(),
  cause: z.string().optional(),
  outcome: z.enum(OUTCOMES),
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

/** What the add-on asks for now, and how that is going. */
export interface CurrentRevision extends Pick<HistoryEntry, 'outcome' | 'undoneTo' | 'at' | 'cause'> {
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
function continues(entry: HistoryEntry, { configs: wanted }: CurrentRevision): boolean {
  return [...wanted].every(([placement, configs]) => {
    const before = configsIn(entry, placement);
    return before ? areSame(before, configs) : entry.courses.some((each) => areSame(each.configs, configs));
  });
}

/** The history with the current revision as its last entry. */
export function withCurrent(history: History, current: CurrentRevision): History {
  const { configs, ...facts } = current;
  const last = history.at(-1);
  if (configs.size === 0) return history;
  if (!last || !continues(last, current)) {
    return [...history, { revision: (last?.revision ?? 0) + 1, ...facts, courses: groupedByConfigs(configs) }];
  }
  const outcome = OUTCOMES.indexOf(facts.outcome) > OUTCOMES.indexOf(last.outcome) ? facts.outcome : last.outcome;
  const isWider = [...configs.keys()].some((placement) => !configsIn(last, placement));
  const courses = isWider ? groupedByConfigs(configs) : last.courses;
  return [...history.slice(0, -1), { ...last, outcome, undoneTo: facts.undoneTo, courses }];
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
  const records = [...rolloutRecordsOf(addon)];
  const good = new Map([...wanted, ...records.map(([placement, record]) => [placement, record.good] as const)]);
  const before = records.length > 0 ? withCurrent([], { configs: good, outcome: 'completed' }) : [];
  const outcome = records.some(([, { rejected }]) => rejected) ? 'rolled-back' : 'started';
  return withCurrent(before, { configs: wanted, outcome });
}

const storedHistoryOf = annotationReader(ROLLOUT_HISTORY, (text) =>
  readStored(historySchema, text)?.entries.slice(-MOST_READ),
);

export function historyOf(addon: Addon): History {
  return storedHistoryOf(addon) ?? impliedHistoryOf(addon);
}

export function historyTextOf(entries: History): string | null {
  const text = JSON.stringify(historySchema.parse({ version: 1, entries }));
  return entries.length > 0 && text.length <= SIZE_LIMIT ? text : null;
}

/** The newest earlier revision that was rolled out to the end, and not undone afterwards. */
export function lastGoodIn(history: History): HistoryEntry | undefined {
  const last = history.at(-1);
  const differs = ({ courses }: HistoryEntry): boolean => JSON.stringify(courses) !== JSON.stringify(last?.courses);
  return history.findLast((entry) => entry.outcome === 'completed' && entry.undoneTo === undefined && differs(entry));
}

/** Drops the oldest entries until the rest fit. The last, the last good and the `needed` ones stay. */
export function trimmed(history: History, needed: readonly number[]): History {
  const kept = [history.at(-1)?.revision, lastGoodIn(history)?.revision, ...needed];
  const spare = history.find(({ revision }) => !kept.includes(revision));
  if (!spare || (history.length <= HISTORY && historyTextOf(history) !== null)) return history;
  return trimmed(history.toSpliced(history.indexOf(spare), 1), needed);
}

export function hashesIn(history: History): string[] {
  return history.flatMap(({ courses }) => courses.flatMap(({ configs }) => configs.map(({ hash }) => hash)));
}
