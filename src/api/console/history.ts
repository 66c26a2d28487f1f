import {
  causeOf,
  hasEndedWell,
  type HistoryEntry,
  historyOf,
  notesOn,
  withoutGenerations,
} from '../../domain/rollout/history.js';
import { inForceOn } from '../../domain/rollout/in-force.js';
import { placementNameIn } from '../../domain/rollout/stages.js';
import { undoTargetOf } from '../../domain/rollout/undo-target.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { versionOf } from './version.js';
import type { RevisionLine } from './wire.js';

function whyNoReturn(addon: Addon, entry: HistoryEntry, isInForce: boolean): string | undefined {
  const target = undoTargetOf(addon, { toRevision: entry.revision });
  if (target.is !== 'allowed') return target.why;
  if (target.moves.length > 0) return undefined;
  if (isInForce) return 'it is in force';
  return entry.outcome === 'rolled-back' && entry.revision === target.from
    ? 'it was rolled back, and is tried again only once the spec changes'
    : 'that would change no cluster';
}

/** Oldest first. */
export function revisionLinesOf(addon: Addon): RevisionLine[] {
  const history = historyOf(addon);
  const placements = history.at(-1)?.courses.flatMap((group) => group.placements) ?? [];
  const inForce = new Map(placements.map((placement) => [placement, inForceOn(addon, placement)]));
  return history.map((entry, index): RevisionLine => {
    const { revision, outcome, at, undoneTo, approvals = [] } = entry;
    const on = placements.filter((placement) => inForce.get(placement) === revision);
    const earlier = history.slice(0, index);
    const good = earlier.findLast((each) => hasEndedWell(each) && each.undoneTo === undefined);
    return {
      ...{ revision, outcome, at, undoneTo },
      cause: causeOf(entry),
      notes: notesOn(entry),
      versions: withoutGenerations(entry).map(({ configs }) => versionOf(configs)),
      since: (good ?? earlier.at(-1))?.revision,
      inForce: on.length > 0 && on.length === placements.length ? 'all' : on.map((key) => placementNameIn(addon, key)),
      whyNoReturn: whyNoReturn(addon, entry, on.length > 0),
      approvals: approvals.map(({ placement, ...rest }) => ({ stage: placementNameIn(addon, placement), ...rest })),
    };
  });
}
