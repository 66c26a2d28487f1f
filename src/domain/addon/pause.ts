import { PAUSED_PLACEMENTS } from '../../resources/marks.js';
import { memoized } from '../../resources/memoized.js';
import { annotationOf, type Stored } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { checked } from '../../resources/selectors.js';
import type { Wait } from '../reasons.js';
import { entriesIn, placementNamedIn } from '../rollout/stages.js';
import { selectionNoteOf } from './selection-note.js';
import { isPaused } from './spec.js';

/** By `NAMESPACE/NAME`. Throws `InvalidField` for an entry that is not one Placement of the add-on. */
export function pausedPlacementsOf(addon: Addon): Set<string> {
  const entries = entriesIn(annotationOf(addon, PAUSED_PLACEMENTS));
  return new Set(entries.map((entry) => placementNamedIn(addon, entry, `annotation ${PAUSED_PLACEMENTS}`)));
}

/** A mistyped name could be meant for any Placement, so it pauses them all. */
const pauseOf = memoized((addon: Addon): 'all' | ReadonlySet<string> =>
  isPaused(addon) ? 'all' : (checked(() => pausedPlacementsOf(addon)).value ?? 'all'),
);

/** Whether the Placement is paused, by name or with the whole add-on. */
export function isPlacementPaused(addon: Addon, placement: string): boolean {
  const pause = pauseOf(addon);
  return pause === 'all' || pause.has(placement);
}

/** What a cluster of a paused Placement waits for. */
export const pauseWaitOf = (addon: Addon): Wait => (pauseOf(addon) === 'all' ? 'addon-paused' : 'placement-paused');

/** Whether the add-on or any of its Placements is paused. */
export function hasPause(addon: Addon): boolean {
  const pause = pauseOf(addon);
  return pause === 'all' || pause.size > 0;
}

/**
 * Whether the Placement that governs the install is paused. `claims` are those that select its cluster now. Without any,
 * the one that governed it last decides, and if that is unknown it could be any.
 */
export function isPausedOn(addon: Addon, install: Stored | undefined, claims: readonly string[] = []): boolean {
  const placement = claims.at(-1) ?? selectionNoteOf(install)?.placements.at(-1);
  return placement === undefined ? hasPause(addon) : isPlacementPaused(addon, placement);
}
