import { examples } from '../../resources/examples.js';
import * as marks from '../../resources/marks.js';
import type { Addon } from '../../resources/ocm/addon.js';

/** The annotations that Troupe writes on an add-on for its own use. */
export const RECORDS: readonly string[] = [
  marks.ROLLOUT_STATE,
  marks.ROLLOUT_HISTORY,
  marks.SOURCE_STATE,
  marks.STAGE_STATE,
  marks.MEASUREMENT_STATE,
  marks.MISSING_INSTALLS,
  marks.HELD_REMOVAL,
  marks.RECENT_REMOVALS,
  marks.DELETION_WAITS,
];

const SETTINGS: readonly string[] = [
  marks.PAUSED,
  marks.PAUSED_PLACEMENTS,
  marks.ROLLBACK,
  marks.UNDO,
  marks.WINDOW,
  marks.STAGES,
  marks.APPROVE_STAGE,
  marks.MEASUREMENTS,
  marks.DEPENDS_ON,
  marks.ADOPT,
  marks.KEEP_ON_REMOVAL,
  marks.DELETE_DATA,
  marks.APPROVE_REMOVAL,
];

/** Kubernetes allows capitals in an annotation's prefix. */
const OWN_PREFIX = /^troupe\.dev\//i;

/**
 * The keys with Troupe's prefix that mean nothing on an add-on. They do not make it invalid: that would stop the rollouts of an
 * add-on that has run with one for long, or that has a record from a newer replica.
 */
export function unknownAnnotationsOf(addon: Addon | undefined): string[] {
  return Object.keys(addon?.metadata.annotations ?? {})
    .filter((key) => OWN_PREFIX.test(key) && !SETTINGS.includes(key) && !RECORDS.includes(key))
    .sort();
}

export function describeUnknown(keys: readonly string[]): string {
  const [noun, verb] = keys.length === 1 ? ['annotation', 'has'] : ['annotations', 'have'];
  return `the ${noun} ${examples(keys)} ${verb} no effect, because Troupe knows no such setting of an add-on. Check the spelling`;
}
