import { conditionOf } from '../../resources/conditions.js';
import { isDeleting } from '../../resources/meta.js';
import { retentionOf } from '../addon/spec.js';
import { deselectionRiskOf, type Installed, type ObservedState } from '../install/action.js';
import { APPLIED } from '../install/progress.js';
import { type Candidate, type HeldRevision, subjectOf } from './guard.js';
import { approvalFor, isApproved, isRevisionHeld } from './held-revision.js';

/** The install's revision, if its delivery has found that it needs an approval, and it has none. */
export function heldRevisionOf({
  name,
  install,
  cluster,
}: Pick<ObservedState, 'name' | 'install' | 'cluster'>): HeldRevision | undefined {
  if (!install || !cluster || !isRevisionHeld(install) || isApproved(install, cluster)) return undefined;
  return { cluster: name, subject: approvalFor(install, cluster), why: conditionOf(install, APPLIED)?.message ?? '' };
}

export function candidateOf(observed: Installed, due: boolean): Candidate {
  const { name, addon, install } = observed;
  return {
    cluster: name,
    subject: subjectOf(install, retentionOf(addon, install)),
    due,
    deselected: !isDeleting(addon) && !isDeleting(install),
    risk: deselectionRiskOf(observed, install),
  };
}
