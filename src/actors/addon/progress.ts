import { conditionOf, isTrue } from '../../resources/conditions.js';
import { isPushed } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import { HOSTING_CLUSTER, type Install } from '../../resources/ocm/addon.js';
import { CLUSTER_AVAILABLE, type ManagedCluster } from '../../resources/ocm/cluster.js';
import { fingerprintOf, pinnedIn } from '../../resources/ocm/references.js';
import { isSame } from '../shared/status.js';
import type { Stage } from './rollout.js';

export const CONFIGURED = 'Configured';
export const APPLIED = 'ManifestApplied';
export const PROGRESSING = 'Progressing';
export const AVAILABLE = 'Available';

/** A cluster with an agent has no such condition until the agent first reports. */
export function isOffline(cluster: ManagedCluster): boolean {
  return (
    !isTrue(cluster, CLUSTER_AVAILABLE) && (isPushed(cluster) || conditionOf(cluster, CLUSTER_AVAILABLE) !== undefined)
  );
}

export function isHosted(install: Install | undefined): boolean {
  return Boolean(annotationOf(install, HOSTING_CLUSTER));
}

const fingerprints = new WeakMap<Install, string>();

/** The fingerprint of the configs that the install has been given. */
export function givenTo(install: Install): string {
  const fingerprint = fingerprints.get(install) ?? fingerprintOf(pinnedIn(install.status?.configReferences));
  fingerprints.set(install, fingerprint);
  return fingerprint;
}

/** Whether the configs that it has been given were once fully applied. A return to older ones has to earn that again. */
export function hasSucceeded(install: Install): boolean {
  const progress = conditionOf(install, PROGRESSING);
  const references = install.status?.configReferences ?? [];
  if (references.length > 0 && (progress?.status === 'True' || progress?.reason === 'Failed')) return false;
  return references.every(({ desiredConfig, lastAppliedConfig }) => isSame(desiredConfig, lastAppliedConfig));
}

/** How far an install has come with the configs that it has been given. The times are the hub's, so they survive a move. */
export function stageOf(install: Install): Stage {
  const timeOf = (type: string): number => Date.parse(conditionOf(install, type)?.lastTransitionTime ?? '') || 0;
  if (!hasSucceeded(install)) {
    return conditionOf(install, PROGRESSING)?.reason === 'Failed'
      ? { is: 'failed' }
      : { is: 'progressing', since: timeOf(CONFIGURED) || Date.now() };
  }
  if (isTrue(install, AVAILABLE)) return { is: 'succeeded', since: Math.max(timeOf(PROGRESSING), timeOf(AVAILABLE)) };
  const isUnhealthy = conditionOf(install, AVAILABLE)?.status === 'False';
  return { is: 'succeeded', since: timeOf(PROGRESSING), unhealthySince: isUnhealthy ? timeOf(AVAILABLE) : undefined };
}

/** Whether add-ons that depend on this install may go ahead. */
export function isDependable(install: Install | undefined): boolean {
  if (!install || install.metadata.deletionTimestamp || !isTrue(install, AVAILABLE)) return false;
  return conditionOf(install, PROGRESSING)?.status !== 'True';
}
