import { ADOPT, DELETE_DATA, KEEP_ON_REMOVAL, PAUSED, ROLLBACK, WINDOW } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { checked, InvalidField } from '../../resources/selectors.js';
import { checkDependencies } from '../addon/dependencies.js';
import { dependenciesOf, isPaused } from '../addon/spec.js';
import { historyOf } from './history.js';
import { type Undo, undoOf } from './undo.js';
import { ALWAYS_OPEN, windowAt, type WindowState } from './window.js';

/** What an add-on's annotations say about its rollouts. */
export interface Controls {
  readonly paused: boolean;
  readonly rollsBack: boolean;
  readonly undo: Undo | undefined;
  readonly window: WindowState;
  readonly dependencies: readonly string[];
  /** The first annotation that cannot be used, and why. Nothing starts while there is one. */
  readonly problem: string | undefined;
}

const SWITCHES = [
  { annotation: ROLLBACK, on: 'auto', off: 'off' },
  ...[PAUSED, ADOPT, KEEP_ON_REMOVAL, DELETE_DATA].map((annotation) => ({ annotation, on: 'true', off: 'false' })),
];

function checkSwitches(addon: Addon): void {
  for (const { annotation, on, off } of SWITCHES) {
    const value = annotationOf(addon, annotation) ?? off;
    if (value === on || value === off) continue;
    throw new InvalidField(`annotation ${annotation}`, `${JSON.stringify(value)} is not "${on}" or "${off}"`);
  }
}

export const rollsBack = (addon: Addon): boolean => annotationOf(addon, ROLLBACK) === 'auto';

export function controlsOf(addon: Addon, addonNamed: (name: string) => Addon | undefined, now: number): Controls {
  const undo = checked(() => undoOf(addon, historyOf(addon)));
  const { value: window = ALWAYS_OPEN, problem } = checked(() => {
    checkSwitches(addon);
    checkDependencies(addon, addonNamed);
    const written = annotationOf(addon, WINDOW);
    return written === undefined ? ALWAYS_OPEN : windowAt(written, now);
  });
  return {
    paused: isPaused(addon),
    rollsBack: rollsBack(addon),
    undo: undo.value,
    window,
    dependencies: dependenciesOf(addon),
    problem: problem ?? undo.problem,
  };
}
