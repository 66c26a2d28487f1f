import { digestOf } from '../../resources/hash.js';
import type { Addon, Install } from '../../resources/ocm/addon.js';
import { configKeyOf, fingerprintOf, type Pinned, pinnedIn } from '../../resources/ocm/references.js';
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

const essenceOf = ({ secret, comparisons }: Measurement): unknown[] => [secret, comparisons.map(({ text }) => text)];

/** Changes with what the stage asks, or whom. Throws `InvalidField`. */
export function measurementDigestOf(addon: Addon, placement: string): string | undefined {
  const measurement = measurementsOf(addon).get(placement);
  return measurement && digestOf(essenceOf(measurement));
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
  const id = digestOf([addon.metadata.uid, fingerprintOf(configs), ...essenceOf(measurement), strategy.minSuccessMs]);
  return { question: { ...measurement, id }, verdict: stored?.id === id ? stored : undefined, configs, good, affected };
}

/** An install's own configs may name one of the revision's, and then change with it. */
function hasEditOf(good: readonly Pinned[], { status }: Install): boolean {
  const hashes = new Map(good.map((config) => [configKeyOf(config), config.hash]));
  return pinnedIn(status?.configReferences).some((each) => (hashes.get(configKeyOf(each)) ?? each.hash) !== each.hash);
}

/** An install that the revision does not change had its soak long before, and what was measured then says nothing of it. */
export function isMeasuredOn(cluster: string, install: Install | undefined, measured: Measured): boolean {
  if (measured.affected?.has(cluster) === false) return false;
  if (!install?.spec.configs?.length) return true;
  return hasChange(install, measured.good, measured.configs) || hasEditOf(measured.good, install);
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
