import type { Addon, Install } from '../../resources/ocm/addon.js';
import { type Pinned, pinnedIn } from '../../resources/ocm/references.js';
import { checked } from '../../resources/selectors.js';
import { historyOf } from '../rollout/history.js';
import { fallbacksIn, rolloutRecordsOf } from '../rollout/record.js';
import { enteredIn, stageRecordsOf } from '../rollout/stage-record.js';
import { undosOf } from '../rollout/undo.js';
import { unhashed } from './configs.js';
import { recordedIn, sourceRecordsOf } from './source-records.js';
import { defaultConfigsOf, placementsOf, statedDefaultsOf } from './spec.js';

/** Everything that has been pinned for the add-on, most recently wanted first. */
export function pinnedFor(addon: Addon, installs: readonly Install[]): Pinned[] {
  return [
    ...recordedIn(sourceRecordsOf(addon)),
    ...(addon.status?.installProgressions ?? []).flatMap(({ configReferences }) => pinnedIn(configReferences)),
    ...statedDefaultsOf(addon),
    ...installs.flatMap(({ status }) => pinnedIn(status?.configReferences)),
    ...fallbacksIn(rolloutRecordsOf(addon)),
    ...enteredIn(stageRecordsOf(addon)),
    ...historyOf(addon)
      .toReversed()
      .flatMap(({ courses }) => courses.flatMap(({ configs }) => configs)),
  ];
}

/** Those of them that a plan may assign: what installs and stages have, and what a rollback or an undo returns to. */
export function assignableFor(addon: Addon, installs: readonly Install[]): Pinned[] {
  const history = historyOf(addon);
  const targets = checked(() => undosOf(addon, history)).value?.map(({ to }) => to);
  const entries = history.filter((entry) => entry === history.at(-1) || targets?.includes(entry.revision));
  return [
    ...installs.flatMap(({ status }) => pinnedIn(status?.configReferences)),
    ...fallbacksIn(rolloutRecordsOf(addon)),
    ...enteredIn(stageRecordsOf(addon)),
    ...entries.flatMap(({ courses }) => courses.flatMap(({ configs }) => configs)),
  ];
}

/** The configs that the add-on or its installs ask for. */
export function configsNamedBy(addon: Addon, installs: readonly Install[]): Pinned[] {
  const own = [...placementsOf(addon), ...installs.map(({ spec }) => spec)].flatMap(({ configs = [] }) => configs);
  return unhashed([...defaultConfigsOf(addon), ...own]);
}
