import { UNDO } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { InvalidField } from '../../resources/selectors.js';
import { type DesiredRevision, isUsable } from './desired-revision.js';
import { areSame, configsIn, type History } from './history.js';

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
