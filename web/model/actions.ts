import type { Hold, RevisionLine, RolloutDetail } from '../../src/api/console/wire.js';

// The bodies of actions. Each carries what its dialog showed, and the replica refuses it if that has changed.

export interface UndoRequest {
  /** The add-on as it was shown when the dialog opened. */
  readonly seen: RolloutDetail;
  readonly to: RevisionLine;
  /** Whether the viewer picked `to` from the history. */
  readonly isChosen: boolean;
}

export type UndoOffer =
  { readonly is: 'offered'; readonly request: UndoRequest } | { readonly is: 'refused'; readonly why: string };

/** What the Undo button does. */
export function defaultUndoOf(seen: RolloutDetail): UndoOffer {
  const { undo, revisions } = seen;
  if (undo.is !== 'allowed') return { is: 'refused', why: undo.why };
  const to = revisions.find(({ revision }) => revision === undo.to);
  return to && revisions.at(-1)?.undoneTo === undefined
    ? { is: 'offered', request: { seen, to, isChosen: false } }
    : { is: 'refused', why: 'it is undone already. The history has the other revisions' };
}

/** Naming a revision overrides the replica's objections, so only a chosen one is named. `expected` fixes the other. */
export function undoInputOf({ seen, to, isChosen }: UndoRequest): object {
  return { toRevision: isChosen ? to.revision : undefined, expected: seen.state };
}

export function approvalOf({ id, clusters, paused }: Hold): object {
  return { id, clusters: clusters.map(({ name, keepsObjects }) => ({ name, keepsObjects })), expected: { paused } };
}
