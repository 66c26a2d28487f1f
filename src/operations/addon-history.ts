import { type HistoryEntry, historyOf } from '../domain/rollout/history.js';
import { keyOf } from '../resources/meta.js';
import type { Addon } from '../resources/ocm/addon.js';
import type { Pinned } from '../resources/ocm/references.js';

export interface PastRevision extends HistoryEntry {
  /** The spec asks for it. */
  readonly wanted: boolean;
}

/** `addontemplates/hello@1a2b3c4d` */
export function describeConfig(config: Pinned): string {
  return `${config.resource}/${keyOf(config)}@${config.hash.slice(0, 8) || 'missing'}`;
}

/** The revisions that an undo can choose from, oldest first. */
export function revisionsOf(addon: Addon): PastRevision[] {
  return historyOf(addon).map((entry, at, all) => ({ ...entry, wanted: at === all.length - 1 }));
}
