import { isPushed, WITHDRAW_FINALIZER } from '../../resources/marks.js';
import { finalizersWithout, hasFinalizer, isDeleting } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import { awaitsAgentHooks, hasHookFinalizer } from './departures.js';
import { fateOf, type Situation } from './fate.js';
import type { GuardSettings } from './guard.js';
import { isManaged, usesTemplates } from './spec.js';

function needsFarewell({ addon, cluster, install }: Situation): boolean {
  return (
    (cluster !== undefined && isPushed(cluster)) ||
    (install !== undefined && usesTemplates(addon) && hasHookFinalizer(install))
  );
}

function isUnfinished({ install, ...situation }: Situation): boolean {
  return (
    install !== undefined &&
    (fateOf({ ...situation, install }) !== 'ignore' || awaitsAgentHooks({ ...situation, install }))
  );
}

/**
 * The finalizers that the add-on should have, if those are not the ones it has. Ours keeps its actor alive for as long
 * as an install has something to withdraw or a hook to run, and lets the guard hold the deletion of a large add-on.
 */
export function finalizersFor(
  addon: Addon,
  guard: GuardSettings,
  situations: () => readonly Situation[],
): string[] | undefined {
  const isActive = isManaged(addon) && !isDeleting(addon);
  if (isActive === hasFinalizer(addon, WITHDRAW_FINALIZER)) return undefined;
  const all = situations();
  if (!isActive) return all.some(isUnfinished) ? undefined : finalizersWithout(addon, WITHDRAW_FINALIZER);
  const isNeeded = all.some(needsFarewell) || (guard.enabled && all.length > guard.count);
  return isNeeded ? [...(addon.metadata.finalizers ?? []), WITHDRAW_FINALIZER] : undefined;
}
