import { digestOf } from '../../resources/hash.js';
import { timestampOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { sharedIn } from '../addon/configs.js';
import { type PlacementContext, planPlacement } from './assignments.js';
import { type DesiredRevision, isUsable, returningTo } from './desired-revision.js';
import { describeEdits, digestOfEdit, type Edit } from './edits.js';
import { type Generation, generationIn, includes, withGeneration } from './generation.js';
import { areSame, configsIn, continues, type History, type HistoryEntry, JOIN_MS, reopened } from './history.js';
import { entryAt, type InputLog, withEntry } from './input-log.js';
import { type InputReview, reviewInputs } from './input-review.js';
import { isGood, type RolloutRecord } from './record.js';

// Makes revisions of the changes to clusters' labels and values. The add-on's history is written first, then each install's
// log, and then its configs. After a crash in between, the same changes are found again.

/** How many undos and rollbacks of single clusters are remembered. The changes behind older ones take their turn again. */
const MOST_SKIPPED = 100;

type Return = NonNullable<Generation['carries']>['by'];

/** One Placement, before its clusters' changes are taken into account. */
export interface PlacementState {
  /** What the spec asks for. */
  readonly spec: DesiredRevision;
  /** That, with the generation that it has so far. */
  readonly desired: DesiredRevision;
  readonly record: RolloutRecord | undefined;
  /** What its clusters run instead, if an undo or a rollback is in force. */
  readonly back: { readonly by: Return; readonly configs: readonly Pinned[] } | undefined;
  readonly context: PlacementContext;
}

/** What an undo or a rollback still keeps from the clusters, although their labels or values have made revisions since. */
export interface TakenBack {
  readonly by: Return;
  /** The spec's configs. */
  readonly hasConfigs: boolean;
  /** The changes to these clusters. */
  readonly clusters: readonly string[];
}

export interface RevisedPlacement extends PlacementState, Pick<InputReview, 'logs' | 'current'> {
  /** Whether it has changes that only a whole plan may make a revision of. */
  readonly hasEdits: boolean;
  readonly takenBack: TakenBack | undefined;
}

interface Reviewed extends PlacementState, InputReview {
  readonly hasEdits: boolean;
  /** Whether what was taken back is asked for again. */
  readonly isReleased: boolean;
}

/** An undo ends with other configs, and a rollback with any change to the spec. */
const askedOf = (by: Return, { configs }: DesiredRevision, addon: Addon): string =>
  digestOf(by === 'undo' ? configs : [configs, addon.spec]);

function isCarriedOn(configs: readonly Pinned[], spec: DesiredRevision, context: PlacementContext): boolean {
  const [{ carries }, { addon, controls }] = [generationIn(configs), context];
  if (!carries || (carries.by === 'undo' && !controls.mayBeUndone)) return false;
  return carries.asked === askedOf(carries.by, spec, addon);
}

/** The spec's revision with the Placement's newest generation. A new Placement goes with those that have the same configs. */
export function withLastGeneration(
  spec: DesiredRevision,
  { history, record }: { history: History; record: RolloutRecord | undefined },
  context: PlacementContext,
): DesiredRevision {
  const own = history.map((entry) => configsIn(entry, spec.placement));
  const alike = history
    .at(-1)
    ?.courses.find(({ configs }) => areSame(sharedIn(configs), spec.configs) || isCarriedOn(configs, spec, context));
  const last = own.at(-1) ?? alike?.configs ?? own.findLast(Boolean) ?? record?.good ?? [];
  if (generationIn(last).revision === 0 || spec.configs.length === 0) return spec;
  return {
    ...spec,
    configs: isCarriedOn(last, spec, context) ? last : withGeneration(spec.configs, generationIn(last)),
  };
}

/** Going back comes first, since it waits for no window and no other cluster. */
function isGoingBack({ desired, back, context }: PlacementState): boolean {
  if (!back) return false;
  const { step, assignments } = planPlacement(returningTo(back.configs, desired), true, context);
  return [...assignments].some(
    ([name, { wait }]) =>
      wait === 'addon-paused' || wait === 'placement-paused' || step.statuses.get(name) === 'starting',
  );
}

function reviewed(state: PlacementState, history: History): Reviewed {
  const { spec, desired, back, context } = state;
  const running = back?.configs ?? desired.configs;
  const { revision, carries } = generationIn(desired.configs);
  const review = reviewInputs({ revision, running, isBehindSpec: !areSame(sharedIn(running), spec.configs) }, context);
  const canRevise = isUsable(spec) && spec.configs.length > 0;
  const last = history.findLast((entry) => configsIn(entry, spec.placement));
  const hasMovedOn = !areSame(sharedIn((last && configsIn(last, spec.placement)) ?? []), spec.configs);
  const hasEnded = carries !== undefined && !back && !isCarriedOn(desired.configs, spec, context);
  const isReleased = canRevise && hasEnded && (hasMovedOn || review.withheld.length > 0);
  const hasEdits = canRevise && review.edits.size > 0;
  const edits = hasEdits && !isGoingBack(state) ? review.edits : new Map();
  // It is used in plans of the desired configs, and may have been worked out for those that were gone back to.
  const current = back ? new Map() : review.current;
  return { ...state, ...review, current, edits, isReleased, hasEdits: hasEdits || isReleased };
}

/** A change to one cluster ends no undo and no rollback for the others. It is rolled out on top of what they returned to. */
function configsAfterEdits(state: Reviewed, revision: number): Pinned[] {
  const { spec, desired, back, withheld, logs, context } = state;
  const running = back?.configs ?? desired.configs;
  const [newest, inForce] = [generationIn(desired.configs), generationIn(running)];
  const carried = isCarriedOn(desired.configs, spec, context) ? newest.carries : undefined;
  const carries = carried ?? (back && { by: back.by, asked: askedOf(back.by, spec, context.addon) });
  if (!carries || (withheld.length === 0 && areSame(sharedIn(running), spec.configs))) {
    return withGeneration(spec.configs, { revision });
  }
  const sinces = new Set([...logs.values()].flatMap((log) => log.map(({ since }) => since)));
  const skipped = [...(inForce.skipped ?? []), [inForce.revision, newest.revision] as [number, number]]
    .filter((range) => [...sinces].some((since) => !includes({ revision: Infinity, skipped: [range] }, since)))
    .slice(-MOST_SKIPPED);
  return withGeneration(running, { revision, skipped, carries });
}

const editsIn = ({ edits, logs }: Reviewed): Edit[] =>
  [...edits].map(([cluster, after]) => ({ cluster, before: logs.get(cluster)?.at(-1) ?? after, after }));

/**
 * Whether the changes belong to the newest revision, as when a script relabels one cluster after another. Once that has
 * ended, only the same change does. And none does once someone has asked to undo it, or in a stage whose approver
 * may have looked at it already.
 */
function joins(last: HistoryEntry, placements: readonly Reviewed[], now: number): boolean {
  const { revision, outcome, edits } = last;
  if (!edits?.until || now > Date.parse(edits.until)) return false;
  const isUnderWay = outcome === 'started' || outcome === 'halted';
  return placements.every((state) => {
    const { desired, record, logs, isReleased, context } = state;
    if (isReleased || context.controls.undo?.from === revision) return false;
    if (state.edits.size > 0 && context.controls.stage?.needsApproval) return false;
    if (state.edits.size > 0 && isGood(record, desired.configs) && !record?.probation) {
      if (generationIn(desired.configs).revision === revision) return false;
    }
    return editsIn(state).every(
      (edit) =>
        logs.get(edit.cluster)?.at(-1)?.since !== revision && (isUnderWay || digestOfEdit(edit) === edits.digest),
    );
  });
}

/** The generations that an undo or a rollback of this Placement may return to. */
export function generationsOf(placement: string, history: History, record: RolloutRecord | undefined): Generation[] {
  const all = [...history.map((entry) => configsIn(entry, placement)), record?.good, record?.probation?.previous];
  return all.flatMap((configs) => (configs ? [generationIn(configs)] : []));
}

function revised(state: Reviewed, revision: number, history: History): Reviewed {
  const { spec, desired, record, edits, isReleased } = state;
  if (edits.size === 0 && !isReleased) return state;
  const isJoining = generationIn(desired.configs).revision === revision;
  const configs = isJoining ? desired.configs : configsAfterEdits(state, revision);
  const needed = generationsOf(spec.placement, history, record);
  const logs = new Map(state.logs);
  for (const [cluster, inputs] of edits) {
    logs.set(cluster, withEntry(logs.get(cluster) ?? [], { ...inputs, since: revision }, needed));
  }
  // It was good without these clusters, and has to prove itself again.
  const unproven = isJoining && isGood(record, configs) && record?.probation && { good: record.probation.previous };
  return { ...state, desired: { ...desired, configs }, record: unproven || record, logs };
}

/** All that the revision changes. The logs have it, so a change that is found twice is counted once. */
function editsOf(revision: number, { logs, desired, withheld, isReleased }: Reviewed, before: Generation): Edit[] {
  if (generationIn(desired.configs).revision !== revision) return [];
  const released = new Set(isReleased ? withheld : []);
  return [...logs].flatMap(([cluster, log]: [string, InputLog]) => {
    const after = log.at(-1);
    const was = released.has(cluster) ? entryAt(log, before) : after?.since === revision && log.at(-2);
    return was && after ? [{ cluster, before: was, after }] : [];
  });
}

function takenBackIn({ spec, desired, withheld, context }: Reviewed): TakenBack | undefined {
  const { carries } = generationIn(desired.configs);
  if (!carries || !isCarriedOn(desired.configs, spec, context)) return undefined;
  const hasConfigs = !areSame(sharedIn(desired.configs), spec.configs);
  return hasConfigs || withheld.length > 0 ? { by: carries.by, hasConfigs, clusters: withheld } : undefined;
}

const byPlacement = (placements: readonly PlacementState[]): Map<string, readonly Pinned[]> =>
  new Map(
    placements
      .filter(({ desired }) => isUsable(desired) && desired.configs.length > 0)
      .map(({ desired }) => [desired.placement, desired.configs]),
  );

export interface Revised {
  readonly placements: readonly RevisedPlacement[];
  /** By Placement, for those whose spec can be used. */
  readonly asked: ReadonlyMap<string, readonly Pinned[]>;
  readonly history: History;
  /** For the revision that begins, if one does. */
  readonly edits: HistoryEntry['edits'];
}

/** Gives each Placement whose clusters have changed a new generation. */
export function withEdits(placements: readonly PlacementState[], history: History, now: number): Revised {
  const found = placements.map((state) => reviewed(state, history));
  const last = history.at(-1);
  const isUnchanged = last !== undefined && continues(last, byPlacement(found));
  const isEdited = found.some(({ edits, isReleased }) => edits.size > 0 || isReleased);
  const isJoined = isEdited && isUnchanged && joins(last, found, now);
  const revision = (last?.revision ?? 0) + (isJoined ? 0 : 1);
  const next = found.map((state) => revised(state, revision, history));
  const all = isEdited
    ? next.flatMap((state, i) => editsOf(revision, state, generationIn(found[i]?.desired.configs ?? [])))
    : [];
  const digests = new Set(all.map(digestOfEdit));
  const edits = all[0] && {
    summary: describeEdits(all),
    digest: digests.size === 1 ? digestOfEdit(all[0]) : undefined,
    until: isUnchanged ? timestampOf(new Date(now + JOIN_MS)) : undefined,
  };
  const asked = byPlacement(next);
  return {
    placements: next.map((state) => ({ ...state, takenBack: takenBackIn(state) })),
    asked,
    history: isJoined ? reopened(history, asked, edits) : history,
    edits,
  };
}
