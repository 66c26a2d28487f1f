import { UNDO } from '../../resources/marks.js';
import { annotationOf, isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { type HistoryEntry, historyOf, lastGoodIn } from './history.js';
import { undoTextOf } from './undo.js';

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
  if (outcome !== 'completed' || undoneTo !== undefined) return undefined;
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
