import { UNDO } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { InvalidField } from '../../resources/selectors.js';
import { type DesiredRevision, isUsable } from './desired-revision.js';
import { areSame, configsIn, hasEndedWell, type History, type HistoryEntry, historyOf, lastGoodIn } from './history.js';

/** A request to run the revision `to` for as long as the spec asks for the revision `from`. */
export interface Undo {
  readonly from: number;
  readonly to: number;
}

export const undoTextOf = ({ from, to }: Undo): string => `${from} to ${to}`;

/** Throws `InvalidField` for a request that cannot be met, since going on with the bad revision would be worse. */
export function undoOf(addon: Addon, history: History): Undo | undefined {
  const text = annotationOf(addon, UNDO);
  if (text === undefined) return undefined;
  const refusal = (problem: string): Error => new InvalidField(`annotation ${UNDO}`, problem);
  const [, from = NaN, to = NaN] = /^(\d{1,9}) to (\d{1,9})$/.exec(text)?.map(Number) ?? [];
  if (!(to < from)) {
    throw refusal(`${JSON.stringify(text.slice(0, 64))} is not a revision and an earlier one, such as "3 to 2"`);
  }
  const newest = history.at(-1)?.revision ?? 0;
  const unknown = [from, to].find((number) => !history.some(({ revision }) => revision === number));
  // Once the add-on has moved on, the history may forget both.
  if (unknown !== undefined && from >= newest) throw refusal(`the history has no revision ${unknown}`);
  return { from, to };
}

/**
 * The configs that the undo returns this Placement to, if it is in force. It ends for each Placement on its own, when that is
 * first given other configs, so that a fix for staging does not roll the bad revision out to production.
 */
export function undoConfigsFor(
  undo: Undo | undefined,
  desired: DesiredRevision,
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

/** The revisions between which an undo would go, or why it is refused. */
export type UndoTarget =
  | { readonly is: 'allowed'; readonly from: number; readonly to: number }
  | { readonly is: 'refused' | 'unknown-revision'; readonly why: string };

const refused = (why: string): UndoTarget => ({ is: 'refused', why });

/** What the status says is wrong with the spec. Such a spec gets no revision, so the newest one is from before it. */
export function whyInvalid({ status }: Addon): string | undefined {
  const conditions = [status, ...(status?.installProgressions ?? [])].flatMap((each) => each?.conditions ?? []);
  return conditions.find(({ reason }) => reason === 'Invalid')?.message;
}

/** The edit that someone wants undone may have made no revision. Going back would then downgrade a healthy fleet. */
function whyNothingToUndo(addon: Addon, { revision, outcome, undoneTo }: HistoryEntry): string | undefined {
  if (!hasEndedWell({ outcome }) || undoneTo !== undefined) return undefined;
  const { name, generation = 0 } = addon.metadata;
  const [unchanged, further] = [`nothing has changed since revision ${revision}`, 'name a revision to go further back'];
  if (whyInvalid(addon)) return `the spec of ${name} is invalid, so ${unchanged}. Fix the spec, or ${further}`;
  return (addon.status?.observedGeneration ?? generation) < generation
    ? `no replica has reported on the newest spec of ${name}, and ${unchanged}. Try again, or ${further}`
    : undefined;
}

/** Without `toRevision` it leads to the last good revision, and an undo that is in force stays as it is. */
export function undoTargetOf(addon: Addon, toRevision?: number): UndoTarget {
  const { name } = addon.metadata;
  const history = historyOf(addon);
  const current = history.at(-1);
  if (isDeleting(addon)) return refused(`the add-on ${name} is being deleted`);
  if (!current || history.length === 1) return refused(`the add-on ${name} has no earlier revision`);
  const refusal = toRevision === undefined ? whyNothingToUndo(addon, current) : undefined;
  if (refusal) return refused(refusal);

  const from = current.revision;
  const isInForce = (to: number): boolean => annotationOf(addon, UNDO) === undoTextOf({ from, to });
  const revisions = history.map(({ revision }) => revision);
  const to = toRevision ?? revisions.find(isInForce) ?? lastGoodIn(history)?.revision;
  const choice = `choose one of ${revisions.join(', ')}`;
  if (to === undefined) return refused(`no earlier revision of ${name} was rolled out to the end: ${choice}`);
  return revisions.includes(to)
    ? { is: 'allowed', from, to }
    : { is: 'unknown-revision', why: `the add-on ${name} has no revision ${to}: ${choice}` };
}
