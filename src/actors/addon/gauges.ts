import type { AddonObservation, Problem } from '../../domain/addon/problems.js';
import { whyNotReady, whyNotReadyWithoutPlan } from '../../domain/addon/readiness.js';
import type { AddonReason, InstallState } from '../../domain/reasons.js';
import { HELD_REMOVAL } from '../../resources/marks.js';
import { annotationOf } from '../../resources/meta.js';
import type { Addon } from '../../resources/ocm/addon.js';
import type { Gauge } from '../../system/actor.js';

/** What an add-on's status last said. Foreign CRDs have no room for most of it, so it is not read back from the hub. */
export interface AddonMetrics {
  /** The reason of its Ready condition. */
  readonly state: AddonReason;
  /** By the value of the `state` label. */
  readonly clusters: ReadonlyMap<string, number>;
}

function labelOf({ is, reason }: InstallState): string {
  if (reason === 'assigned') return 'starting';
  return is === 'Ready' ? 'done' : is === 'TimedOut' ? 'timed-out' : is.toLowerCase();
}

export function addonMetricsOf(
  addon: Addon,
  observation: AddonObservation | undefined,
  problem: Problem | undefined,
): AddonMetrics {
  const clusters = new Map<string, number>();
  observation?.plan.assignments.forEach((_, cluster) => {
    const label = labelOf(observation.stateOn(cluster));
    clusters.set(label, (clusters.get(label) ?? 0) + 1);
  });
  if (observation) return { state: whyNotReady(addon, observation)?.reason ?? 'Completed', clusters };
  if (annotationOf(addon, HELD_REMOVAL)) return { state: 'RemovalHeld', clusters };
  return { state: whyNotReadyWithoutPlan(addon, problem)?.reason ?? 'Progressing', clusters };
}

/** Each add-on is reported by the replica that runs it. No label names a cluster. */
export function rolloutGauges(
  running: ReadonlyMap<string, { readonly rolloutMetrics: AddonMetrics | undefined }>,
): Gauge[] {
  // If there are more add-ons than a gauge may have series, those that are done are the ones left out.
  const allMetrics = (): (AddonMetrics & { readonly addon: string })[] =>
    [...running]
      .flatMap(([addon, { rolloutMetrics }]) => (rolloutMetrics ? [{ addon, ...rolloutMetrics }] : []))
      .sort((a, b) => Number(a.state === 'Completed') - Number(b.state === 'Completed'));
  return [
    {
      name: 'troupe_rollout_state',
      help: '1 for the state that each add-on is in: the reason of its Ready condition.',
      labels: ['addon', 'state'],
      read: () => allMetrics().map(({ addon, state }) => [{ addon, state }, 1]),
    },
    {
      name: 'troupe_rollout_clusters',
      help: "Each add-on's clusters, by the state of its install.",
      labels: ['addon', 'state'],
      read: () =>
        allMetrics().flatMap(({ addon, clusters }) =>
          [...clusters].map(([state, count]) => [{ addon, state }, count] as const),
        ),
    },
  ];
}
