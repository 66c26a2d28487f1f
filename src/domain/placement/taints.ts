import type { ManagedCluster, Taint } from '../../resources/ocm/cluster.js';
import type { Toleration } from '../../resources/ocm/placement.js';

/** When the toleration stops covering the taint: never (`Infinity`), at a time, or it never did (`-Infinity`). */
function toleratedUntil(taint: Taint, { key, operator, value = '', effect, tolerationSeconds }: Toleration): number {
  const matches =
    (!key || key === taint.key) &&
    (!effect || effect === taint.effect) &&
    (operator === 'Exists' || value === (taint.value ?? ''));
  if (!matches) return -Infinity;
  // OCM's webhook sets `timeAdded` on every taint. Without it, `tolerationSeconds` has no start and never expires.
  const addedAt = tolerationSeconds === undefined ? NaN : Date.parse(taint.timeAdded ?? '');
  return Number.isNaN(addedAt) ? Infinity : addedAt + (tolerationSeconds ?? 0) * 1000;
}

/** The taint that excludes the cluster soonest, and from when. */
export function firstUntoleratedTaint(
  cluster: ManagedCluster,
  tolerations: readonly Toleration[],
  isSelected: boolean,
): { taint: Taint; from: number } | undefined {
  return (cluster.spec?.taints ?? [])
    .filter(({ effect }) => effect === 'NoSelect' || (effect === 'NoSelectIfNew' && !isSelected))
    .map((taint) => ({
      taint,
      from: Math.max(-Infinity, ...tolerations.map((toleration) => toleratedUntil(taint, toleration))),
    }))
    .sort((a, b) => Number(a.from > b.from) - Number(a.from < b.from))[0];
}
