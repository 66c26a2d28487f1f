import { conditionOf } from '../../resources/conditions.js';
import { examples } from '../../resources/examples.js';
import type { Install } from '../../resources/ocm/addon.js';
import { MENDING_MS, sinceApplied } from '../health/health.js';
import type { DeliveryState } from './delivery-state.js';
import { AVAILABLE, CONFIGURED, hasSucceeded, isCrashing, PROBATION_MS, PROGRESSING, timeOf } from './progress.js';
import type { Problem, WorkSummary } from './works.js';

// What is wrong with an install behind OCM's agent, by the feedback of its works.

/**
 * The agent cannot report on pods. What shows of a crash loop is a workload that was available and then has no ready pod
 * for this long. The kubelet's backoff exceeds it at the fifth crash.
 */
export const DOWN_MS = 2 * 60_000;

export interface WorkHealth {
  /** Absent if nothing is known to be wrong. */
  readonly state?: DeliveryState;
  /** When time alone may change that. */
  readonly until?: number;
}

const FROZEN =
  "is Complete, so the work agent applies no change to it. Remove the add-on's conditionRules for that condition";

const since = (install: Install, type: string): number => timeOf(install, type) ?? 0;

const listed = (problems: readonly Problem[]): string =>
  examples(
    problems.map(({ object, health, readiness }) => `${object}: ${health.why}${readiness ? ` (${readiness})` : ''}`),
    3,
  );

const crashing = (message: string): DeliveryState => ({ is: 'applied', health: 'failed', crashing: true, message });

/** When a workload that stays down counts as crashing. A slow starter gets twice as long as the revision took. */
function crashingAt(install: Install, changedAt: number): number {
  const available = conditionOf(install, AVAILABLE);
  if (!hasSucceeded(install) || available?.status !== 'False') return Infinity;
  const completedAt = since(install, PROGRESSING);
  const patience = Math.max(DOWN_MS, 2 * (completedAt - since(install, CONFIGURED)));
  const at = Math.max(since(install, AVAILABLE), changedAt) + patience;
  return at < completedAt + PROBATION_MS ? at : Infinity;
}

function unhealthy(found: readonly Problem[], install: Install, changedAt: number, now: number): WorkHealth {
  const down = found.filter(({ isDown }) => isDown);
  const deadline = down.length > 0 ? crashingAt(install, changedAt) : Infinity;
  if (deadline <= now && now < since(install, PROGRESSING) + PROBATION_MS) {
    return { state: crashing(`Its pods were ready, and stopped being so soon afterwards. ${listed(down)}`) };
  }
  const appliedAt = since(install, CONFIGURED);
  const problems = found.flatMap((problem) => {
    const health = sinceApplied(problem.health, appliedAt, now);
    return health.is === 'healthy' ? [] : [{ ...problem, health }];
  });
  const failures = problems.filter(({ health }) => health.is === 'failed');
  const isInherited = found.filter(({ health }) => health.is === 'failed').length > failures.length;
  const until = Math.min(isInherited ? appliedAt + MENDING_MS : Infinity, deadline > now ? deadline : Infinity);
  const state: DeliveryState =
    failures.length > 0
      ? { is: 'applied', health: 'failed', message: listed(failures) }
      : { is: 'applied', health: 'pending', message: listed(problems) };
  return { state, ...(until < Infinity && { until }) };
}

/** `works` carry the install's configs. */
export function workHealthOf(works: readonly WorkSummary[], install: Install, now: number): WorkHealth {
  const frozen = works.find(({ isFrozen }) => isFrozen);
  if (frozen && !hasSucceeded(install)) {
    return {
      state: { is: 'refused', reason: 'Invalid', message: `The ManifestWork ${frozen.metadata.name} ${FROZEN}` },
    };
  }
  if (works.some(({ applied }) => applied?.status !== 'True')) return {};
  const answers = works.flatMap(({ feedback }) => (feedback?.is === 'read' ? [feedback] : []));
  const problems = answers.flatMap(({ problems }) => problems);
  const changedAt = Math.max(0, ...answers.map(({ changedAt }) => changedAt));
  if (isCrashing(install)) {
    const state = crashing(conditionOf(install, AVAILABLE)?.message ?? '');
    if (problems.length > 0) return { state };
    // Between two crashes the pods look healthy.
    return now < changedAt + DOWN_MS ? { state, until: changedAt + DOWN_MS } : {};
  }
  return problems.length > 0 ? unhealthy(problems, install, changedAt, now) : {};
}
