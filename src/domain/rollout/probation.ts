import { timestampOf } from '../../resources/meta.js';
import type { Install } from '../../resources/ocm/addon.js';
import type { Pinned } from '../../resources/ocm/references.js';
import { hasCrashed, PROBATION_MS, progressChangedAt, progressOf } from '../install/progress.js';
import type { PlacementContext } from './assignments.js';
import type { DesiredRevision } from './desired-revision.js';
import { failureFrom, hasChange } from './failure.js';
import { areSame, type Revocation } from './history.js';
import { isGood, type RolloutRecord } from './record.js';
import { NOT_STARTED, type RolloutStep, stepRollout, type Target } from './step.js';

// A revision is good as soon as its rollout ends, but a crash loop takes minutes to show. So the record keeps the revision
// before it. Failures are dated by the installs' own conditions, so a plan that comes late decides the same, and nothing
// has to be written when the time is up.

export interface RecordUpdate {
  readonly record: RolloutRecord | undefined;
  /** When it would change although nothing else has. */
  readonly recheckAt?: number;
}

export interface ProbationReview extends RecordUpdate {
  /** Whether a crash loop counts against the last good revision. Only a whole plan can tell what follows from it. */
  readonly isContested: boolean;
  readonly revocation?: Revocation;
}

/** Judges the last good revision again by the installs that have it, even if the spec has moved on. */
export function reviewProbation(
  record: RolloutRecord | undefined,
  { placement, strategy, problem }: DesiredRevision,
  { governed, installs, now }: PlacementContext,
): ProbationReview {
  // While a setting cannot be read, `maxFailures` may be unknown.
  if (!record?.probation || problem) return { record, isContested: false };
  const { good, probation } = record;
  const until = Date.parse(probation.until);
  const counts = (install: Install): boolean =>
    progressChangedAt(install) <= until && hasChange(install, probation.previous, good);
  const isCrashing = (cluster: string): boolean => {
    const install = installs.get(cluster);
    return install !== undefined && hasCrashed(install) && counts(install);
  };
  if (!governed.groups.some(({ clusters }) => clusters.some(isCrashing))) return { record, isContested: false };

  const targetOf = (cluster: string): Target => {
    const install = installs.get(cluster);
    return { cluster, offline: false, progress: install && counts(install) ? progressOf(install, now) : NOT_STARTED };
  };
  const groups = governed.groups.map(({ clusters, ...group }) => ({ ...group, targets: clusters.map(targetOf) }));
  const { halt, recheckAt } = stepRollout({ strategy, groups, proven: true, now });
  if (halt) {
    const revocation = { placement, configs: good, failure: failureFrom(halt, installs) };
    return { record: { good: probation.previous, revoked: good }, isContested: true, revocation };
  }
  // A crash loop that was tolerated must not roll the fleet back weeks later, when `maxFailures` has shrunk with it.
  const closesAt = until + PROBATION_MS;
  if (now >= closesAt) return { record: { good }, isContested: true };
  return { record, isContested: true, recheckAt: Math.min(recheckAt, closesAt) };
}

/** The record once the rollout of these configs has ended well. */
export function withCompleted(
  record: RolloutRecord | undefined,
  configs: readonly Pinned[],
  { statuses }: RolloutStep,
  { installs, now }: PlacementContext,
): RecordUpdate {
  const good = [...configs];
  if (isGood(record, good)) return { record: { good, probation: record?.probation } };
  if (!record?.revoked || !areSame(record.revoked, good)) {
    const probation = { previous: record?.good ?? [], until: timestampOf(new Date(now + PROBATION_MS)) };
    return { record: { good, probation } };
  }
  // A pod that crashes now and then looks healthy in between, so this time the probation comes first.
  let completedAt = 0;
  for (const [cluster, install] of installs) {
    if (statuses.get(cluster) === 'done') completedAt = Math.max(completedAt, progressChangedAt(install));
  }
  const recheckAt = completedAt + PROBATION_MS;
  return now < recheckAt ? { record, recheckAt } : { record: { good } };
}
