import { digestOf } from '../../resources/hash.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { fingerprintOf, type Pinned } from '../../resources/ocm/references.js';
import { progressOf } from '../install/progress.js';
import { type DesiredRevision, isUsable } from '../rollout/desired-revision.js';
import { hasChange } from '../rollout/failure.js';
import type { RolloutStep } from '../rollout/step.js';
import { mayBeMeasured, type Measurement, measurementsOf } from './spec.js';
import { type Verdict, verdictsOf } from './verdict.js';

/** A revision that has to pass a stage's measurement. */
export interface Measured {
  /** Absent while the spec cannot be used. Nothing is asked then, and no more soaks pass. */
  readonly question: (Measurement & { readonly id: string }) | undefined;
  readonly verdict: Verdict | undefined;
  readonly configs: readonly Pinned[];
  readonly good: readonly Pinned[];
  /** The clusters that it changes, if it changes only their labels or values. */
  readonly affected: ReadonlySet<string> | undefined;
}

/** For a revision that is not good yet. */
export function measuredOf(
  desired: DesiredRevision,
  { addon, good = [], affected }: { readonly addon: Addon } & Partial<Pick<Measured, 'good' | 'affected'>>,
): Measured | undefined {
  const { placement, configs, strategy } = desired;
  if (!mayBeMeasured(addon, placement)) return undefined;
  const stored = verdictsOf(addon).get(placement);
  const measurement = isUsable(desired) ? measurementsOf(addon).get(placement) : undefined;
  if (!measurement) return { question: undefined, verdict: stored, configs, good, affected };
  const texts = measurement.comparisons.map(({ text }) => text);
  const id = digestOf([addon.metadata.uid, fingerprintOf(configs), measurement.secret, texts, strategy.minSuccessMs]);
  return { question: { ...measurement, id }, verdict: stored?.id === id ? stored : undefined, configs, good, affected };
}

/** An install that the revision does not change had its soak long before, and what was measured then says nothing of it. */
export function isMeasuredOn(cluster: string, install: Install | undefined, measured: Measured): boolean {
  if (measured.affected?.has(cluster) === false) return false;
  return !install?.spec.configs?.length || hasChange(install, measured.good, measured.configs);
}

/** The times at which the installs that wait for the measurement succeeded. */
export function soaksIn(
  { statuses }: RolloutStep,
  measured: Measured,
  installOn: (cluster: string) => Install | undefined,
): number[] {
  return [...statuses].flatMap(([cluster, status]) => {
    const install = status === 'soaking' || status === 'timed-out' ? installOn(cluster) : undefined;
    const progress = install && isMeasuredOn(cluster, install, measured) ? progressOf(install, Infinity) : undefined;
    return progress?.is === 'succeeded' ? progress.since : [];
  });
}
