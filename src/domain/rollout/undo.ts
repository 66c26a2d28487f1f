import { UNDO } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { checked, InvalidField } from '../../resources/selectors.js';
import { type DesiredRevision, isUsable } from './desired-revision.js';
import { areSame, configsIn, type History, lastRevisionWith } from './history.js';
import type { RolloutRecord } from './record.js';
import type { Entered, StageRecord } from './stage-record.js';
import { entriesIn, isNameOf, placementNamedIn } from './stages.js';

const FIELD = `annotation ${UNDO}`;

/** A request to run the revision `to` for as long as the spec asks for the revision `from`. */
export interface Undo {
  readonly from: number;
  /** Equal to `from` in a request that exempts one Placement from an earlier request. */
  readonly to: number;
  /** Absent if it is for all of them. */
  readonly placement?: string | undefined;
}

export const undoTextOf = ({ from, to, placement }: Undo): string =>
  `${from} to ${to}${placement ? ` on ${placement}` : ''}`;

function undoFrom(text: string): Undo | undefined {
  const [, from, to, placement] = /^(\d{1,9})\s+to\s+(\d{1,9})(?:\s+on\s+(\S+))?$/.exec(text) ?? [];
  const undo = { from: Number(from), to: Number(to), placement };
  return undo.to < undo.from || (placement && undo.to === undo.from) ? undo : undefined;
}

/** Nothing comes back for a request that is merely left over. */
function checkedUndo(text: string, addon: Addon, history: History): Undo | undefined {
  const undo = undoFrom(text);
  if (!undo) {
    const problem = `${JSON.stringify(text.slice(0, 64))} is not a revision and an earlier one`;
    throw new InvalidField(FIELD, `${problem}, such as "3 to 2" or "3 to 2 on staging"`);
  }
  const { from, to, placement } = undo;
  // Once the add-on has moved on, the history may forget both revisions, and the Placement.
  const isPast = from < (history.at(-1)?.revision ?? 0);
  const unknown = [from, to].find((number) => !history.some(({ revision }) => revision === number));
  if (unknown !== undefined && !isPast) throw new InvalidField(FIELD, `the history has no revision ${unknown}`);
  if (placement === undefined) return undo;

  const resolved = (): Undo => ({ from, to, placement: placementNamedIn(addon, placement, FIELD) });
  const known = history.at(-1)?.courses.flatMap(({ placements }) => placements) ?? [];
  const wasRemoved = known.filter((key) => isNameOf(key, placement)).length === 1;
  return isPast || wasRemoved ? checked(resolved).value : resolved();
}

/** Throws `InvalidField` for a request that cannot be met, since going on with the bad revision would be worse. */
export function undosOf(addon: Addon, history: History): Undo[] {
  return entriesIn(annotationOf(addon, UNDO)).flatMap((text) => checkedUndo(text, addon, history) ?? []);
}

/** Of those that apply to the Placement, the last counts. */
export const undoOn = (undos: readonly Undo[], placement: string): Undo | undefined =>
  undos.findLast((undo) => (undo.placement ?? placement) === placement);

export const cancels = (undo: Undo | undefined, revision: number): boolean =>
  undo !== undefined && undo.to === undo.from && undo.from >= revision;

/** The undo that the controller has taken up for a Placement, if it has. */
export const undoFollowedIn = (record: RolloutRecord | undefined): Undo | undefined =>
  record?.rejected && undoFrom(record.rejected.attempt);

/**
 * The configs that the undo returns this Placement to, if it is in force. It ends for each Placement on its own, when that is
 * first given other configs, so that a fix for staging does not roll the bad revision out to production.
 */
export function undoConfigsFor(
  undo: Undo | undefined,
  desired: Pick<DesiredRevision, 'placement' | 'configs' | 'problem'>,
  history: History,
): Pinned[] | undefined {
  const [from, to] = [undo?.from, undo?.to].map((number) => history.find(({ revision }) => revision === number));
  if (!from || !to) return undefined;
  const undone =
    from.courses.find(({ placements }) => placements.includes(desired.placement)) ??
    from.courses.find(({ configs }) => areSame(configs, desired.configs));
  if (!undone) return undefined;
  const since = history.slice(history.indexOf(from)).map((entry) => configsIn(entry, desired.placement));
  // A spec that is broken for a while has not moved on.
  const hasMovedOn = [...since, isUsable(desired) ? desired.configs : undefined].some(
    (configs) => configs && !areSame(configs, undone.configs),
  );
  // A Placement that is newer than the revision goes where those with the same configs go.
  const back = [desired.placement, ...undone.placements].map((each) => configsIn(to, each)).find(Boolean);
  return hasMovedOn || !back || areSame(back, undone.configs) ? undefined : back;
}

/** The newest revision that an undo may give a stage. A later one would get past its gate. */
export function reachedBy(
  placement: string,
  { stage, record }: { readonly stage: StageRecord; readonly record: RolloutRecord | undefined },
  history: History,
): number {
  return stage.entered?.revision ?? lastRevisionWith(history, placement, record?.good ?? []) ?? 0;
}

/** As `undoConfigsFor`, for a stage that waits for a newer revision. */
export function formerUndoConfigsFor(
  undo: Undo | undefined,
  placement: string,
  entered: Entered,
  history: History,
): Pinned[] | undefined {
  if (!undo || undo.to >= entered.revision || undo.from < entered.revision) return undefined;
  const to = history.find(({ revision }) => revision === undo.to);
  const back = to && configsIn(to, placement);
  return back && !areSame(back, entered.configs) ? back : undefined;
}
